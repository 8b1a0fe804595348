"""Trains a challenger and gathers the evidence for its gate, for the online flow and `replay` alike."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from truegauge.arrays import Array
from truegauge.config.project import Settings
from truegauge.data.dataset import Dataset
from truegauge.errors import InputError
from truegauge.metrics.predictions import Predictions, joined
from truegauge.metrics.registry import Metric, default_metric, get_metric
from truegauge.metrics.score import score
from truegauge.monitoring.windows import reference_scores
from truegauge.retraining import gate
from truegauge.retraining.state import ELSEWHERE, Card, Offer, Reading, Span, State
from truegauge.retraining.timeline import Fits, Rows, Timeline
from truegauge.selection.model import Model
from truegauge.selection.recipe import Recipe
from truegauge.selection.select import Selection, misses_minimum

_BACKTEST_WINDOWS = 4
_MEMORY = 0.9  # the weight that a window's verdict on recent rows keeps from one window to the next


@dataclass(frozen=True)
class Challenger:
    model: Model  # fitted on `rows`, which include the held-back window
    rows: Dataset
    selection: Selection | None
    offer: Offer


def metric_name(settings: Settings, dataset: Dataset) -> str:
    return settings.selection.metric or default_metric(dataset.schema.task)


def offer_selection(
    selection: Selection,
    timeline: Timeline,
    champion: Model | None,
    state: State,
    settings: Settings,
    fits: Fits | None = None,
) -> Offer:
    """The offer of a selection that ran on all of `timeline.dataset`: a first model, or `evaluate`."""
    dataset, metric, recipe = timeline.dataset, selection.metric, selection.model.recipe
    times = None if dataset.times is None else dataset.times[selection.out_of_sample_rows]
    card = Card(
        metric=metric_name(settings, dataset),
        baseline=_baseline(selection.out_of_sample, times, metric, settings),
        through=int(timeline.windows[-1]),
    )
    description = _describe(recipe, "all", len(dataset))
    offer = Offer(card=card, description=description, blocked=selection.blocked)
    serving = state.champion
    if champion is None or serving is None or serving.version == ELSEWHERE:
        return offer
    if champion.schema.task != dataset.schema.task or selection.blocked or not settings.retrain.gate:
        return offer
    for latest in timeline.numbers(state.window)[-1:]:
        if gate.can_score(champion, serving, timeline, latest):
            held = timeline.window(latest)
            old = champion.predict(timeline.take(held))
            new = (fits or Fits()).predict(timeline, recipe, range(held.start), held)
            return offer.but(gate=gate.paired(metric, old, new, serving.version, f"window {latest}"))
    shared = gate.on_resamples(metric, champion.recipe, recipe, dataset, serving.version, settings)
    return offer.but(gate=shared)


def challenge(
    timeline: Timeline, champion: Model, state: State, settings: Settings, fits: Fits | None = None
) -> Challenger:
    """Carry out `state.pending`, on the windows that have closed. The same rows give the same result."""
    retrain, serving = state.pending, state.champion
    assert retrain is not None and serving is not None
    numbers = timeline.numbers(state.window)
    if not numbers:
        raise InputError("No closed window holds a labelled row, so there is nothing new to learn from.")
    name = metric_name(settings, timeline.dataset)
    metric = get_metric(name, timeline.dataset.schema.task)
    work = _Work(timeline, numbers, metric, settings, fits or Fits(), retrain.since)
    latest, held = numbers[-1], timeline.window(numbers[-1])

    selection = work.select("all") if retrain.cause == "alarm" else None
    recipe = selection.model.recipe if selection else champion.recipe
    span, lead = work.choose_span(recipe, state.recent_lead, serving.card.through)
    if selection and (fresh := work.select_since_change()):
        rival = work.predict(fresh.model.recipe, "since_change", [latest])
        # A model of so few rows has seen little of the world, so a narrow win is not enough.
        if gate.clearly_better(metric, rival, work.predict(recipe, span, [latest]), settings.alarm.tolerance):
            selection, recipe, span = fresh, fresh.model.recipe, "since_change"

    new = work.predict(recipe, span, [latest])
    if gate.can_score(champion, serving, timeline, latest):
        old = champion.predict(timeline.take(held))
    else:
        old = work.predict(champion.recipe, "all" if serving.card.span == "all" else "recent", [latest])
    figures = gate.paired(metric, old, new, serving.version, f"window {latest}")

    rows = work.rows(span, latest)
    span = span if rows.start else "all"
    card = Card(metric=name, through=latest, span=span)
    if selection:
        card = card.but(baseline=work.baseline(recipe, span))
    else:
        card = card.but(baseline=serving.record[-settings.alarm.reference :], refreshes=serving.version)
    # The selection's own estimate is mostly about the time before the drop, so the latest window decides.
    blocked = misses_minimum(metric, score(metric, new).value, settings.selection.minimum_score)
    findings = selection.findings if selection else ()
    leaks = [each.message for each in findings if each.blocks_promotion and each.code != "below_minimum"]
    offer = Offer(
        card=card,
        cause=retrain.cause,
        retrain=retrain.number,
        description=_describe(recipe, span, len(rows)),
        gate=figures,
        blocked=leaks[0] if leaks else blocked,
        recent_lead=lead,
    )
    return Challenger(work.fits.model(timeline, recipe, rows), timeline.take(rows), selection, offer)


@dataclass(frozen=True)
class _Work:
    timeline: Timeline
    numbers: list[int]  # the closed windows
    metric: Metric
    settings: Settings
    fits: Fits
    since: int | None

    def rows(self, span: Span, through: int) -> Rows:
        """What a model learns from, up to a window. A stretch too thin to learn from gives way to all."""
        everything = range(self.timeline.start(through + 1))
        if span == "all":
            return everything
        if span == "recent":
            rows = self.timeline.recent(through, self.settings.retrain.recent_windows)
        else:
            rows = range(self.timeline.start(self.since or 0), everything.stop)
        return rows if self.timeline.learnable(rows) else everything

    def predict(self, recipe: Recipe, span: Span, windows: list[int]) -> Predictions:
        """Some consecutive windows, by a model that learned from the rows before them."""
        test = range(self.timeline.start(windows[0]), self.timeline.start(windows[-1] + 1))
        return self.fits.predict(self.timeline, recipe, self.rows(span, windows[0] - 1), test)

    def distance(self, recipe: Recipe, span: Span, windows: list[int]) -> float:
        return float(self.metric.distance(score(self.metric, self.predict(recipe, span, windows)).value))

    def choose_span(self, recipe: Recipe, lead: float, learned_through: int) -> tuple[Span, float]:
        """Recent rows or all: whichever has given the better models on the windows that followed."""
        if self.settings.retrain.history != "auto":
            return self.settings.retrain.history, lead
        unseen = [number for number in self.numbers if number > learned_through]
        windows = unseen[-_BACKTEST_WINDOWS:] or self.numbers[-1:]
        recent, everything = self.distance(recipe, "recent", windows), self.distance(recipe, "all", windows)
        # As a share, so that neither the metric's scale nor one wild stretch settles it for good.
        both = abs(everything) + abs(recent)
        verdict = (everything - recent) / both if both > 0 else 0.0
        lead = lead * _MEMORY ** len(unseen) + (verdict * len(windows) if math.isfinite(verdict) else 0.0)
        return "recent" if lead > 0 else "all", lead

    def select(self, span: Span) -> Selection:
        """Selection within the retrain's budget, blind to the held-back window."""
        search, budget = self.settings.search, self.settings.retrain.trials
        search = search.model_copy(update={"trials": min(search.trials or budget, budget)})
        settings = self.settings.model_copy(update={"search": search})
        return self.fits.selection(self.timeline, self.rows(span, self.numbers[-1] - 1), settings)

    def select_since_change(self) -> Selection | None:
        """After an abrupt change, another kind of model may suit the new rows."""
        if self.settings.retrain.history == "auto" and self.rows("since_change", self.numbers[-1] - 1).start:
            # Rows that are too few for the project's validation technique only rule out this contender.
            with suppress(InputError):
                return self.select("since_change")
        return None

    def baseline(self, recipe: Recipe, span: Span) -> tuple[Reading, ...]:
        """The recipe's scores one window ahead. Windows from before the change describe another world."""
        first = (self.since or 0) + (span == "since_change")
        windows = [number for number in self.numbers if number >= first][-self.settings.alarm.reference :]
        if span == "since_change":
            windows = [number for number in windows if self.rows(span, number - 1).start]
        windows = windows or self.numbers[-1:]
        predictions = joined([self.predict(recipe, span, [number]) for number in windows])
        start, times = self.timeline.start(windows[0]), self.timeline.dataset.times
        rows = np.arange(start, start + len(predictions))
        return _baseline(predictions, rows if times is None else times[rows], self.metric, self.settings)


def _baseline(
    predictions: Predictions, times: Array | None, metric: Metric, settings: Settings
) -> tuple[Reading, ...]:
    scores = reference_scores(predictions, times, metric, settings.production, settings.alarm.reference)
    return tuple(Reading(value=each.value, variance=each.variance) for each in scores)


def _describe(recipe: Recipe, span: Span, rows: int) -> str:
    which = {
        "all": "all {} rows",
        "recent": "the latest {} rows",
        "since_change": "the {} rows since the change",
    }
    return f"{recipe.candidate} on {which[span].format(f'{rows:,}')}"
