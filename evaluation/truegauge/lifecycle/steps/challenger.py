"""A challenger's way to serving: its training, further looks at the gate, and its trial."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from truegauge.config.project import Settings
from truegauge.data.schema import Schema
from truegauge.experiments.trial import TrialPlan, TrialState, look_at_shadow, look_at_split
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.journal import Look, trial_of
from truegauge.lifecycle.policy.evidence import Compared, TrialEnded
from truegauge.lifecycle.policy.state import Challenger, State
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.retraining import challenge, gathering
from truegauge.lifecycle.retraining.evidence import meet_again
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.lifecycle.row_log import ClosedWindow, predictions_by
from truegauge.metrics.registry import metric_for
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
    selection = cycle.settings.selection.model_copy(update={"metric": production.metric})
    settings = cycle.settings.model_copy(update={"selection": selection})
    previous = None
    if settings.retrain.refresh == "auto" and state.previous and cycle.versions.loads(state.previous.version):
        previous = cycle.versions.predictor(state.previous.version)
    return RetrainStart(timeline, champion, state, settings, previous)


def judge_challenger(cycle: Cycle) -> None:
    production = cycle.production()
    challenger = production.state.challenger
    if challenger is None:
        return
    if challenger.stage == "gate" and challenger.looked < production.state.window:
        _look_at_gate(cycle, production, challenger)
    elif challenger.on_trial:
        with cycle.transaction():
            _look_at_trial(cycle, production, challenger)


def _look_at_gate(cycle: Cycle, production: Production, challenger: Challenger) -> None:
    """It meets the champion on the windows that have closed since it was trained."""
    state, versions, schema = production.state, cycle.versions, production.schema
    with cycle.transaction():
        timeline = gathering.after_window(
            cycle.log, state, schema, challenger.card.through, cycle.settings.retrain
        )
    comparison = None
    if timeline is not None and versions.loads(challenger.version):  # one that does not runs out of time
        new, old = versions.predictor(challenger.version), versions.predictor(production.champion)
        metric = metric_for(challenger.card.metric, schema, cycle.settings)
        comparison = meet_again(timeline, new, old, state, metric)
    cycle.tell(Compared(version=challenger.version, gate=comparison))


def _look_at_trial(cycle: Cycle, production: Production, challenger: Challenger) -> None:
    log, state, plan, version = cycle.log, production.state, production.trial_plan(), challenger.version
    if plan is None or challenger.stage != cycle.settings.promotion.mode:
        cycle.tell(TrialEnded(version=version, won=False, reason="promotion.mode was changed"))
        return
    start = log.first_scored_by(version)
    if start is None:
        return
    shared = [
        window
        for window in log.windows(log.window_of(start), state.window)
        if {str(production.champion), str(version)} <= set(window.scores)
        and not state.reaches_break(window.stop)
        and window.record.number not in state.excluded
    ]
    before = cycle.journal.recall(trial_of(version)) or TrialState()
    if len(shared) <= before.windows:
        return
    if challenger.stage == "shadow":
        old, new = _values(shared, plan, production.champion), _values(shared, plan, version)
        after = look_at_shadow(before, plan, champion=old, challenger=new)
    else:
        traffic = range(start, shared[-1].stop)
        after = _look_at_split(cycle, production, before, plan, version, traffic, len(shared))
    cycle.journal.remember(trial_of(version), after)
    run = f"trial of version {version}"
    cycle.journal.queue_look(
        Look(run=run, step=after.look, summary=after.summary, figures=after.figures, at=cycle.clock())
    )
    if after.concluded:
        cycle.tell(TrialEnded(version=version, won=after.outcome == "won", reason=after.summary))


def _look_at_split(
    cycle: Cycle,
    production: Production,
    before: TrialState,
    plan: TrialPlan,
    challenger: int,
    traffic: range,
    windows: int,
) -> TrialState:
    log, start, stop, unit = cycle.log, traffic.start, traffic.stop, plan.settings.unit
    rows = log.rows(start, stop, production)
    units = rows.extra[unit].to_numpy(object) if unit and rows.extra is not None else rows.ids
    assert units is not None  # `trial_plan` has checked
    arms = production.arms(units, challenger)
    served_by = np.where(arms == "challenger", challenger, production.champion)
    served = predictions_by(served_by, log.outputs(start, stop), rows)
    fit = log.fit_to_learn(start, stop, production.state.held)
    return look_at_split(
        before,
        plan,
        windows=windows,
        units=units[fit],
        arms=arms[fit],
        predictions=served.take(fit),
        business=rows.take(fit).extra,
    )


def _values(windows: list[ClosedWindow], plan: TrialPlan, version: int) -> dict[str, list[float | None]]:
    scores = [window.scores[str(version)] for window in windows]
    return {name: [window.get(name, (None,))[0] for window in scores] for name in plan.metrics}
