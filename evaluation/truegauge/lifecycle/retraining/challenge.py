"""Trains a challenger and takes it to the gate, for `evaluate`, a retrain and `replay` alike."""

import math
from dataclasses import dataclass, replace

from truegauge.comparison.difference import harm, why_too_few
from truegauge.config.project import Settings
from truegauge.data.dataset import Dataset
from truegauge.errors import InputError
from truegauge.lifecycle.policy import gate
from truegauge.lifecycle.policy.state import Card, Offer, Retrain, Span, State, Tracked
from truegauge.lifecycle.retraining import baseline, checks, evidence
from truegauge.lifecycle.retraining.ageing import fresh_lead
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.lifecycle.retraining.trainer import Trainer
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions, joined
from truegauge.metrics.registry import deciding_metric, get_metric, metric_for
from truegauge.metrics.score import score
from truegauge.models.model import Model
from truegauge.models.outputs import for_rows
from truegauge.models.predictor import Predictor
from truegauge.models.recipe import Recipe
from truegauge.models.version import Training, Version
from truegauge.monitoring.columns.drift import Profile, make_profile
from truegauge.monitoring.records import series
from truegauge.selection.findings import misses_minimum
from truegauge.selection.outcome import Selection
from truegauge.wording import number

_BACKTEST_WINDOWS = 4
_MEMORY = 0.9  # the weight that a window's verdict on recent rows keeps from one window to the next
_TYPICAL_ROWS = 5000
_LEAST_ERROR_KEPT = 0.85  # on its training rows, by a model that does not memorise them


@dataclass(frozen=True)
class TrainedModel:
    model: Model  # it has also learned the rows that it met the champion on
    training: Training
    selection: Selection | None
    offer: Offer

    @property
    def version(self) -> Version:
        return Version(self.model, self.training)

    @property
    def learned(self) -> Dataset:
        """Its training rows, with the columns that it reads."""
        return self.training.rows.using(self.model.schema.used)

    @property
    def profile(self) -> Profile:
        return make_profile(self.learned.plain, self.typical_predictions(), self.learned.texts)

    def typical_predictions(self) -> Predictions:
        """What drift is measured against: the model's own, unless it has memorised its training rows.

        The fits of the resamples each give other values, so on a few kinds of rows all would seem to move.
        """
        rows = self.training.rows
        if self.selection is None or self.offer.card.span != "all":
            return self.model.predict(rows.take(_typical(len(rows))))
        tested = self.selection.out_of_sample
        if not len(tested):
            return tested
        some = _typical(len(tested))
        own = self.model.predict(self.selection.dataset.take(self.selection.out_of_sample_rows[some]))
        return tested if _memorises(own, tested.take(some)) else own


def _typical(rows: int) -> slice:
    return slice(None, None, math.ceil(rows / _TYPICAL_ROWS))


def _memorises(own: Predictions, unseen: Predictions) -> bool:
    errors = "rmse" if not own.n_classes else "accuracy" if own.probabilities is None else "brier"
    metric = get_metric(errors)
    learned, new = (metric.distance(score(metric, each).value) for each in (own, unseen))
    return bool(learned < _LEAST_ERROR_KEPT * new)


def from_selection(
    selection: Selection,
    timeline: Timeline,
    champion: Version | None,
    state: State,
    settings: Settings,
    fits: Fits | None = None,
) -> TrainedModel:
    """The winner of a selection that ran on the whole timeline: a first model, or that of `evaluate`."""
    metric, numbers = selection.metric, timeline.numbers(state.window)
    trainer = Trainer(selection.model.recipe, timeline, settings, fits or Fits(), since=state.dropped_since)
    card = Card.of(
        deciding_metric(settings, timeline.dataset.schema.task),
        settings,
        baseline=baseline.from_selection(selection, settings),
    )
    if not numbers:
        model = selection.model
        training = Training(model.recipe, timeline.dataset, timeline.windows, trainer.test_on_history())
    else:
        trainer = _choose_span(trainer, numbers, state, metric)[0]
        if _may_start_at_change(trainer, numbers):
            fresh = replace(trainer, span="since_change")
            if _clearly_better(fresh, trainer, numbers[-1], metric):
                trainer = fresh
        settled = baseline.settled_windows(trainer, numbers, metric, state.fell_from)
        model, training = _fit(trainer, settled)
        card = card.but(through=numbers[-1], span=_span(trainer, numbers[-1]))
        # The selection's scores are mostly of the history, which may be another world by now.
        if state.alarms or card.span != "all" or len(numbers) >= settings.alarm.reference:
            card = card.but(baseline=baseline.from_windows(trainer, settled, metric))
    offer = Offer(card=card, description=_describe(training, card.span, timeline), blocked=selection.blocked)
    if not numbers and state.champion is not None:
        offer = offer.but(failed_check=_failed_on_history(selection, training))
    return TrainedModel(
        model, training, selection, _at_the_gate(offer, trainer, model, champion, state, metric)
    )


def retrain(
    timeline: Timeline,
    champion: Version,
    state: State,
    settings: Settings,
    fits: Fits | None = None,
    previous: Predictor | None = None,
) -> TrainedModel:
    """Carry out `state.pending`, on the windows that have closed. The same rows give the same result."""
    pending, serving = state.pending, state.champion
    assert pending is not None and serving is not None
    numbers = timeline.numbers(state.window)
    timeline = timeline.until(state.window)
    if not numbers:
        raise InputError(
            "There is nothing new to learn from: no closed window holds labels that can be used, or they are "
            "all of one class."
        )
    name, latest = deciding_metric(settings, timeline.dataset.schema.task), numbers[-1]
    metric = metric_for(name, timeline.dataset.schema, settings)
    # An adopted model has no recipe, so a selection always replaces this one.
    recipe = champion.training.recipe if champion.training else Recipe(candidate="")
    trainer = Trainer(recipe, timeline, settings, fits or Fits(), since=pending.since)

    selection = None
    if selects_again(pending, champion):
        trainer, selection = _select(trainer, latest)
    trainer, lead = _choose_span(trainer, numbers, state, metric)
    if selection and _may_start_at_change(trainer, numbers):
        trainer, selection = _since_change_if_better(trainer, selection, latest, metric)

    card = Card.of(name, settings, through=latest, span=_span(trainer, latest))
    if selection:
        settled = baseline.settled_windows(trainer, numbers, metric, state.fell_from)
        card = card.but(baseline=baseline.from_windows(trainer, settled, metric))
    else:
        settled = [latest]
        card = card.but(baseline=serving.record[-settings.alarm.reference :], refreshes=serving.version)
    model, training = _fit(trainer, settled)
    offer = Offer(
        card=card,
        cause=pending.cause,
        retrain=pending.number,
        description=_describe(training, card.span, timeline),
        blocked=_blocked(trainer, selection, latest, metric),
        recent_lead=lead,
        fresh_lead=fresh_lead(trainer, champion.model, previous, state)
        if settings.retrain.refresh == "auto"
        else None,
    )
    return TrainedModel(
        model, training, selection, _at_the_gate(offer, trainer, model, champion, state, metric)
    )


def selects_again(retrain: Retrain, champion: Version) -> bool:
    """Whether candidates compete. A refresh only refits the champion, if that has a recipe."""
    return retrain.cause == "alarm" or champion.training is None


def _at_the_gate(
    offer: Offer, trainer: Trainer, model: Model, champion: Version | None, state: State, metric: Metric
) -> Offer:
    serving = state.champion
    offer = offer.but(revision=state.revision)
    if serving is None or offer.blocked or not trainer.settings.retrain.gate:
        return offer
    if offer.card.through:
        offer = offer.but(failed_check=_failed_check(trainer, model, metric, offer.card.through))
    if champion is None:
        return _against_the_record(offer, serving, metric, trainer.settings)
    if state.coverage and offer.card.through and not offer.failed_check:
        offer = offer.but(
            holds_up=evidence.holds_up(trainer, champion, serving.version, metric, state.coverage)
        )
    return offer.but(gate=evidence.meet(trainer, champion, serving, metric))


def _failed_check(trainer: Trainer, model: Model, metric: Metric, latest: int) -> str | None:
    timeline = trainer.timeline
    shipped = model.predict(timeline.take(timeline.window(latest)))
    failure = checks.ships_worse(metric, shipped, trainer.ahead(latest))
    if failure:
        return failure
    # A weak signal takes several windows to show.
    parts = []
    for window in reversed(timeline.numbers(latest)[-_BACKTEST_WINDOWS:]):
        parts.append(trainer.ahead(window))
        failure = checks.no_better_than_chance(metric, joined(parts))
        if not failure:
            break
    return failure


def _failed_on_history(selection: Selection, training: Training) -> str | None:
    """Without production rows, its validation is all the evidence there is."""
    if why_too_few(selection.out_of_sample):  # the gate then leaves it to a person
        return None
    for finding in selection.findings:
        if finding.code == "underfitting":
            return finding.message
    if training.tested is None:
        return None
    rows = training.rows.take(training.tested.rows)
    tested = for_rows(training.tested.predictions, rows)
    return checks.ships_worse(selection.metric, selection.model.predict(rows), tested)


def _against_the_record(offer: Offer, serving: Tracked, metric: Metric, settings: Settings) -> Offer:
    """Nothing serves while the champion does not load, but that is no reason to settle for much less."""
    gone = f"Version {serving.version} can no longer be loaded, so they did not meet."
    if not offer.card.baseline or not serving.record or not serving.card.is_comparable_with(offer.card):
        return offer.but(unopposed=gone)
    latest = serving.record[-settings.alarm.reference :]
    old, new = (float(series(points)[0].mean()) for points in (latest, offer.card.baseline))
    if metric.distance(new) - metric.distance(old) <= harm(metric, old, settings.alarm.tolerance):
        return offer.but(unopposed=gone)
    return offer.but(
        blocked=f"{gone} Its {metric.label} of {number(new)} is well short of that one's {number(old)}."
    )


def _fit(trainer: Trainer, tested_on: list[int]) -> tuple[Model, Training]:
    timeline, rows = trainer.timeline, trainer.rows(tested_on[-1])
    model = trainer.fits.model(timeline, trainer.recipe, rows)
    if band := model.recipe.band:  # the errors of the history may be long out of date
        band = band.renewed(joined([trainer.ahead(number) for number in tested_on]))
        model = replace(model, recipe=model.recipe.model_copy(update={"band": band}))
    windows = timeline.windows[rows.start : rows.stop]
    return model, Training(model.recipe, timeline.take(rows), windows, trainer.test_on_windows(tested_on))


def _select(trainer: Trainer, latest: int) -> tuple[Trainer, Selection]:
    """Selection within a retrain's budget, blind to the latest window."""
    search, budget = trainer.settings.search, trainer.settings.retrain.trials
    search = search.model_copy(update={"trials": min(search.trials or budget, budget)})
    settings = trainer.settings.model_copy(update={"search": search})
    selection = trainer.fits.selection(trainer.timeline, trainer.rows(latest - 1), settings)
    return replace(trainer, recipe=selection.model.recipe), selection


def _choose_span(trainer: Trainer, numbers: list[int], state: State, metric: Metric) -> tuple[Trainer, float]:
    """Recent rows or all: whichever has given the better models on the windows that followed."""
    wanted, lead = trainer.settings.retrain.history, state.recent_lead
    if wanted != "auto":
        return replace(trainer, span=wanted), lead
    learned_through = state.champion.card.through if state.champion else 0
    unseen = [number for number in numbers if number > learned_through]
    windows = unseen[-_BACKTEST_WINDOWS:] or numbers[-1:]

    def distance(span: Span) -> float:
        predictions = replace(trainer, span=span).ahead(windows[0], windows[-1])
        return float(metric.distance(score(metric, predictions).value))

    recent, everything = distance("recent"), distance("all")
    # As a share, so that neither the metric's scale nor one wild stretch settles it for good.
    both = abs(everything) + abs(recent)
    lead *= _MEMORY ** len(unseen)
    if math.isfinite(both) and both > 0:
        lead += (everything - recent) / both * len(windows)
    return replace(trainer, span="recent" if lead > 0 else "all"), lead


def _may_start_at_change(trainer: Trainer, numbers: list[int]) -> bool:
    since_change = replace(trainer, span="since_change").rows(numbers[-1] - 1)
    return trainer.settings.retrain.history == "auto" and since_change.start > 0 and bool(trainer.since)


def _since_change_if_better(
    trainer: Trainer, selection: Selection, latest: int, metric: Metric
) -> tuple[Trainer, Selection]:
    """After an abrupt change, another kind of model may suit the new rows."""
    try:
        fresh, chosen = _select(replace(trainer, span="since_change"), latest)
    except InputError:  # rows too few for the project's validation technique only rule out this contender
        return trainer, selection
    return (fresh, chosen) if _clearly_better(fresh, trainer, latest, metric) else (trainer, selection)


def _clearly_better(fresh: Trainer, usual: Trainer, window: int, metric: Metric) -> bool:
    """A model of few rows has seen little of the world, so a narrow win is not enough."""
    met = gate.compare(metric, usual.ahead(window), fresh.ahead(window), against=0, basis="")
    return gate.clearly_better(met, metric, usual.settings.alarm.tolerance)


def _blocked(trainer: Trainer, selection: Selection | None, latest: int, metric: Metric) -> str | None:
    for finding in selection.findings if selection else ():
        if finding.blocks_promotion and finding.code != "below_minimum":
            return finding.message
    # The selection's own estimate is mostly about the time before the drop, so the latest window decides.
    value = score(metric, trainer.ahead(latest)).value
    return misses_minimum(metric, value, trainer.settings.selection.minimum_score)


def _span(trainer: Trainer, through: int) -> Span:
    return trainer.span if trainer.rows(through).start else "all"


def _describe(training: Training, span: Span, timeline: Timeline) -> str:
    rows = f"{len(training.rows):,} rows"
    sampled = ""
    if timeline.sampled_from:
        sampled = f", with a sample of the {timeline.sampled_from:,} from production"
    which = {
        "all": rows if sampled else f"all {rows}",
        "recent": f"the latest {rows}",
        "since_change": f"the {rows} since the change",
    }
    return f"{training.recipe.candidate} on {which[span]}{sampled}"
