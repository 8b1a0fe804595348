"""Gathers what a retrain starts from, and trains its challenger."""

from collections.abc import Callable
from typing import NamedTuple

from truegauge.config.project import Settings
from truegauge.data.schema import Schema
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.policy.state import State
from truegauge.lifecycle.production import with_metric
from truegauge.lifecycle.retraining import challenge, gathering
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.models.predictor import Predictor
from truegauge.models.version import Version


class RetrainStart(NamedTuple):
    """What a retrain starts from, whoever carries it out."""

    timeline: Timeline
    champion: Version
    state: State
    settings: Settings
    previous: Predictor | None = None  # the champion before, where it sets the pace of refreshes


def train_challenger(
    cycle: Cycle, retrain: int, fits_for: Callable[[Schema, bool], Fits]
) -> challenge.TrainedModel | None:
    """Carry out that retrain. None if a person has stepped in since it was asked for.

    `fits_for` is told the champion's columns, and whether candidates will compete.
    """
    start = prepare_retrain(cycle, retrain)
    return None if start is None else train_candidates(start, fits_for)


def train_candidates(start: RetrainStart, fits_for: Callable[[Schema, bool], Fits]) -> challenge.TrainedModel:
    assert start.state.pending is not None
    compete = challenge.selects_again(start.state.pending, start.champion)
    fits = fits_for(start.timeline.dataset.schema, compete)
    return challenge.retrain(
        start.timeline, start.champion, start.state, start.settings, fits, start.previous
    )


def prepare_retrain(cycle: Cycle, retrain: int) -> RetrainStart | None:
    production = cycle.production()
    champion = cycle.versions.with_evidence(production.champion)
    schema = production.record.columns.with_keys_of(production.schema)
    history, cells = cycle.versions.history(production.champion, schema)
    with cycle.transaction():
        state = cycle.state()
        timeline = gathering.with_history(cycle.log, state, history, cells, cycle.settings.retrain)
    if state.pending is None or state.pending.number != retrain or state.serving != production.champion:
        return None
    settings = with_metric(production.settings, production.metric)
    previous = None
    if settings.retrain.refresh == "auto" and state.previous and cycle.versions.loads(state.previous.version):
        previous = cycle.versions.predictor(state.previous.version)
    return RetrainStart(timeline, champion, state, settings, previous)
