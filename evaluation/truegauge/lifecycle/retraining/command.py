"""A challenger from the team's own training script. It is fitted once, without the latest window."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from truegauge.config.project import Settings
from truegauge.config.selection import ThresholdSetting
from truegauge.data.dataset import Dataset
from truegauge.data.table import Table
from truegauge.errors import InputError
from truegauge.lifecycle.policy.state import Card, Offer, Span, State
from truegauge.lifecycle.retraining import baseline, challenge, checks, evidence
from truegauge.lifecycle.retraining.ageing import lead
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.lifecycle.retraining.trainer import Trainer
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import deciding_metric, get_metric, metric_for
from truegauge.metrics.score import score
from truegauge.metrics.thresholds import choose_threshold
from truegauge.models.foreign import Foreign
from truegauge.models.outputs import by_name, for_rows
from truegauge.models.predictor import checked_score
from truegauge.models.recipe import Recipe
from truegauge.models.version import Version
from truegauge.selection.findings import SEPARABLE_AUC, misses_minimum
from truegauge.selection.leaks import leaks
from truegauge.selection.own_code import all_but_roles


@dataclass(frozen=True)
class CommandsModel:
    model: Foreign
    learned: Dataset
    held_back: Dataset  # the latest window
    tested: Predictions  # for that window
    offer: Offer


def retrain(
    timeline: Timeline,
    champion: Version,
    state: State,
    settings: Settings,
    train: Callable[[Dataset], Foreign],
) -> CommandsModel:
    """Carry out `state.pending`, with the gate and the checks that our own challengers meet."""
    pending, serving = state.pending, state.champion
    assert pending is not None and serving is not None
    numbers, timeline = timeline.numbers(state.window), timeline.until(state.window)
    if not numbers or not timeline.learnable(range(timeline.start(numbers[-1]))):
        raise InputError("There are too few labelled rows to learn from, as the latest window is kept back.")
    name, latest = deciding_metric(settings, timeline.dataset.schema.task), numbers[-1]
    metric = metric_for(name, timeline.dataset.schema, settings)
    span: Span = "recent" if settings.retrain.history == "recent" and len(numbers) > 1 else "all"
    rows = Trainer(Recipe(candidate=""), timeline, settings, Fits(), span).rows(latest - 1)
    columns = all_but_roles(timeline.dataset.schema)
    learned = timeline.in_time_order(rows).using(columns)
    held_back = timeline.take(timeline.window(latest)).using(columns)

    model = train(learned)
    tested = for_rows(by_name(checked_score(model, Table(held_back.X)), model.schema), held_back)
    goal = settings.selection.threshold
    if tested.probabilities is None and (metric.needs_probabilities or goal is not None):
        wanted_by = name if metric.needs_probabilities else "`threshold`"
        raise InputError(f"The command's model gives no probabilities, and {wanted_by} needs them.")
    if goal is not None and model.schema.task == "binary":
        model, tested = replace(model, threshold=choose_threshold(tested, goal)), _relabelled(tested, goal)

    card = Card.of(name, settings, origin="adopted", through=latest, span=span if rows.start else "all")
    if (
        pending.cause == "refresh"
        and isinstance(champion.model, Foreign)
        and champion.model.contract.rows == "typed"
    ):
        card = card.but(baseline=serving.record[-settings.alarm.reference :], refreshes=serving.version)
    else:
        card = card.but(baseline=baseline.points(tested, held_back.times, metric, settings))
    offer = Offer(
        card=card,
        cause=pending.cause,
        retrain=pending.number,
        revision=state.revision,
        description=f"the training command on {len(learned):,} rows",
        blocked=_blocked(learned, tested, metric, settings),
    )
    if settings.retrain.gate and not offer.blocked:
        offer = _at_the_gate(offer, timeline, tested, champion, state, metric)
    return CommandsModel(model, learned, held_back, tested, offer)


def beats(theirs: CommandsModel, ours: challenge.TrainedModel, settings: Settings) -> bool:
    """Whether the command's model is to be offered, where candidates have competed too."""
    if ours.offer.blocked or ours.offer.failed_check or ours.training.tested is None:
        return True
    if theirs.offer.blocked or theirs.offer.failed_check:
        return False
    tested, metric = ours.training.tested, metric_for(ours.offer.card.metric, theirs.model.schema, settings)
    on_latest = for_rows(tested.predictions[tested.folds == 0], theirs.held_back)
    return bool(metric.shortfall(score(metric, theirs.tested).value, score(metric, on_latest).value) <= 0)


def _relabelled(tested: Predictions, goal: ThresholdSetting) -> Predictions:
    """Each half of the rows by a threshold that was chosen on the other, so that it flatters no score."""
    is_odd = np.arange(len(tested)) % 2 == 1
    by_even, by_odd = (choose_threshold(tested.take(half), goal) for half in (~is_odd, is_odd))
    return replace(
        tested, predicted=(tested.outputs[:, 1] >= np.where(is_odd, by_even, by_odd)).astype(np.intp)
    )


def _blocked(learned: Dataset, tested: Predictions, metric: Metric, settings: Settings) -> str | None:
    is_binary = tested.n_classes == 2 and tested.probabilities is not None
    separable = is_binary and score(get_metric("roc_auc"), tested).value > SEPARABLE_AUC
    for finding in leaks(learned, separable=separable):
        if finding.blocks_promotion:
            return finding.message
    return misses_minimum(metric, score(metric, tested).value, settings.selection.minimum_score)


def _at_the_gate(
    offer: Offer, timeline: Timeline, tested: Predictions, champion: Version, state: State, metric: Metric
) -> Offer:
    """Where the champion has seen the latest window, or cannot read it, they meet on the next ones."""
    serving, latest = state.champion, offer.card.through
    assert serving is not None
    offer = offer.but(failed_check=checks.no_better_than_chance(metric, tested))
    if latest <= serving.card.through or not timeline.current:
        return offer
    rows = np.array(timeline.window(latest))
    unseen = evidence.unseen_by(champion, timeline, rows)
    with suppress(InputError):
        if unseen.any():
            test = evidence.Test(
                rows[unseen], timeline.scored_by(champion.model, rows[unseen]), tested.take(unseen)
            )
            offer = offer.but(fresh_lead=lead(test.champion, test.challenger, latest - serving.card.through))
            return offer.but(gate=evidence.compare(timeline, [test], metric, serving.version))
    return offer
