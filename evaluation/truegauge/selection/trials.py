"""Trying recipes on shared resamples, and dropping hopeless ones early."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from typing import Any

import numpy as np
from scipy.special import stdtrit

from truegauge.arrays import Array, Floats, Ints, Progress, silent
from truegauge.config.project import Settings
from truegauge.config.selection import ThresholdSetting
from truegauge.data.dataset import Dataset
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.score import influence
from truegauge.metrics.thresholds import MOST_PREDICTIONS, choose_threshold
from truegauge.models.recipe import Recipe
from truegauge.selection.building import build_estimator
from truegauge.selection.candidates import BLEND, BOOSTED, TREND, is_learner
from truegauge.selection.folds import MOST_RESAMPLES, Folds
from truegauge.validation.engine import fitter_for
from truegauge.validation.outcome import Validation, from_held_out, join, relabelled
from truegauge.validation.plan import Plan
from truegauge.validation.techniques import on_one_test_set, only_tests

_FIRST_STAGE = 3
_THRESHOLD_FOLDS = 5
_MORE_ROUNDS = 1.15
_CONFIDENCE = 0.9
_WORTHWHILE = 0.25  # the least gain worth racing for, in standard errors of the leader's score


@dataclass(frozen=True, eq=False)
class Trial:
    """One setting of one candidate. `value` is NaN where the metric is undefined, and `note` says why."""

    recipe: Recipe
    value: float  # for a dropped trial, the leader's value plus their difference on shared resamples
    resamples: int
    dropped: bool
    note: str | None
    influence: Floats = field(repr=False)  # how much each row, or group, moves the value

    @property
    def candidate(self) -> str:
        return self.recipe.candidate

    @property
    def params(self) -> dict[str, Any]:
        return self.recipe.params

    def to_dict(self) -> dict[str, Any]:
        return {
            "candidate": self.candidate,
            "params": self.params,
            "value": self.value if math.isfinite(self.value) else None,
            "resamples": self.resamples,
            "dropped": self.dropped,
        }


@dataclass(eq=False)
class Contest:
    """Every trial so far, and each candidate's best with its validation. The first metric decides."""

    dataset: Dataset
    plan: Plan
    metrics: tuple[Metric, ...]
    settings: Settings
    out_of_time: Callable[[], bool]
    trials: list[Trial] = field(default_factory=list)
    leaders: dict[str, tuple[Trial, Validation]] = field(default_factory=dict)
    fits: int = 0
    _folds: dict[tuple[str, ...], Folds] = field(default_factory=dict)  # by their spare columns

    @property
    def metric(self) -> Metric:
        return self.metrics[0]

    @property
    def units(self) -> Ints:
        groups = self.plan.resamples.groups
        return np.arange(len(self.dataset)) if groups is None else groups

    def distance(self, trial: Trial) -> float:
        """The trial's distance from the metric's ideal. An undefined score comes last."""
        return self.metric.distance(trial.value) if math.isfinite(trial.value) else math.inf

    def enter_validated(self, recipe: Recipe, validation: Validation) -> None:
        self.trials.append(self._record(recipe, self._labelled(validation)))

    def enter_dropped(self, recipe: Recipe, start: Validation, pacer: Validation) -> None:
        """A candidate that lost on the first resamples. On the others it counts as losing by as much."""
        scores = {}
        for metric in self.metrics:
            own, theirs = start.scores[metric.name], pacer.scores[metric.name]
            rest = theirs[len(own) :] + _mean(own - theirs[: len(own)])
            scores[metric.name] = np.r_[own, rest.clip(*metric.bounds)]
        whole = replace(start, evidence=replace(start.evidence, plan=self.plan, scores={"test": scores}))
        trial = self._dropped(recipe, start, pacer[self.metric.name].value, self._influence(pacer), pacer)
        self.trials.append(trial)
        self.leaders[recipe.candidate] = trial, whole

    def settle(self, recipe: Recipe, progress: Progress = silent) -> tuple[Recipe, Validation]:
        """The recipe, with the rounds of boosting that suit it, and its validation on every resample."""
        count = len(self.plan.resamples)
        if _stops_early(recipe) and self._shares(recipe):
            progress("Fitting", 0, count)
            with _or_else_by_the_engine():
                folds, learner = self._shared(recipe)
                rounds, held_out = folds.boost(learner)
                self.fits += count
                # More rows bear more rounds.
                params = recipe.params | {"n_estimators": round(rounds * _MORE_ROUNDS)}
                validation = from_held_out(self.plan, self.dataset.y, held_out, self.metrics)
                return recipe.model_copy(update={"params": params}), validation
        return recipe, self.run(recipe, 0, count, progress)

    def race(self, recipes: Sequence[Recipe], advance: Callable[[float], None]) -> None:
        """Each gets a few resamples. Then, most promising first, each goes on while it may take the lead.

        `advance` is told of each share of a trial that is done.
        """
        raced, starts = [], []
        for recipe in takewhile(lambda _: not self.out_of_time(), recipes):
            if self.can_race and not _stops_early(recipe):
                raced.append(recipe)
                starts.append(self.run(recipe, 0, _FIRST_STAGE))
                advance(0.5)
            else:
                self.enter_validated(*self.settle(recipe))
                advance(1)
        promise = [self.metric.distance(self._labelled(start)[self.metric.name].value) for start in starts]
        finished = {}
        for position in np.argsort(promise, kind="stable"):
            finished[position] = self._finish(raced[position], starts[position])
            advance(0.5)
        self.trials += [finished[position] for position in sorted(finished)]

    def validate(self, recipe: Recipe) -> Validation:
        return self._labelled(self.run(recipe, 0, len(self.plan.resamples)))

    def run(self, recipe: Recipe, start: int, stop: int, progress: Progress = silent) -> Validation:
        if self._shares(recipe):
            progress("Fitting", start, len(self.plan.resamples))
            with _or_else_by_the_engine():
                folds, learner = self._shared(recipe)
                held_out = folds.fit(learner, start, stop)
                self.fits += len(held_out)
                return from_held_out(self.plan.part(start, stop), self.dataset.y, held_out, self.metrics)
        data, where = self.dataset.using(recipe.columns), self.settings.validation
        fitter = fitter_for(build_estimator(recipe, data.schema), data, recipe.floor)
        plan = self.plan.part(start, stop)
        validation = fitter.run(plan, self.metrics, n_jobs=where.n_jobs, dask=where.dask, progress=progress)
        self.fits += validation.fits
        return validation

    def _shares(self, recipe: Recipe) -> bool:
        alone = is_learner(recipe) and recipe.candidate not in (BLEND, TREND) and not recipe.calibration
        few = only_tests(self.plan) and len(self.plan.resamples) <= MOST_RESAMPLES
        return alone and few and not self.settings.validation.dask

    def _shared(self, recipe: Recipe) -> tuple[Folds, Any]:
        data = self.dataset.using(recipe.columns)
        encoder, learner = build_estimator(recipe, data.schema)
        if recipe.columns not in self._folds:
            self._folds[recipe.columns] = Folds(data, self.plan, encoder, self.settings.validation.n_jobs)
        return self._folds[recipe.columns], learner

    def _labelled(self, validation: Validation) -> Validation:
        goal = self.settings.selection.threshold
        return validation if goal is None else with_threshold(validation, goal, self.units)

    def _finish(self, recipe: Recipe, so_far: Validation) -> Trial:
        leader, rival = self.leaders[recipe.candidate]
        while True:
            validation, done = self._labelled(so_far), so_far.fits
            if done == len(self.plan.resamples):
                return self._record(recipe, validation)
            if self._hopeless(validation, rival) or self.out_of_time():
                break
            so_far = join([so_far, self.run(recipe, done, 2 * done)], self.plan)
        return self._dropped(recipe, validation, leader.value, leader.influence, rival)

    def _dropped(
        self, recipe: Recipe, validation: Validation, lead: float, moves: Floats, rival: Validation
    ) -> Trial:
        """`lead` and `moves` are the rival's value and influence on all resamples."""
        done = validation.fits
        estimate, early = validation[self.metric.name], self._influence(rival, done)
        value = estimate.value + np.nan_to_num(lead - _mean(rival.scores[self.metric.name][:done]))
        # Few resamples are noisier than all of them, by about as much as they are for the leader.
        shrink = min(float(np.linalg.norm(moves) / (np.linalg.norm(early) or math.inf)), 1)
        terms = moves + (self._influence(validation) - early) * shrink
        return Trial(recipe, float(np.clip(value, *self.metric.bounds)), done, True, estimate.note, terms)

    def _record(self, recipe: Recipe, validation: Validation) -> Trial:
        estimate, resamples = validation[self.metric.name], len(self.plan.resamples)
        trial = Trial(recipe, estimate.value, resamples, False, estimate.note, self._influence(validation))
        leader = self.leaders.get(recipe.candidate)
        if leader is None or self.distance(trial) < self.distance(leader[0]):
            self.leaders[recipe.candidate] = trial, validation
        return trial

    @property
    def can_race(self) -> bool:
        """Whether trials may be dropped early. The estimate must be the mean of the resamples' scores."""
        pooled = on_one_test_set(self.plan) or self.plan.pooling == "row"
        return self.settings.search.racing and only_tests(self.plan) and not pooled

    def _hopeless(self, validation: Validation, rival: Validation) -> bool:
        """An uncorrected paired t-test: it asks who would win on all the resamples of these same rows."""
        metric, leader = self.metric, rival[self.metric.name]
        ours, theirs = validation.scores[metric.name], rival.scores[metric.name]
        shared = min(len(ours), len(theirs))
        gains = metric.shortfall(leader.value, leader.value + ours[:shared] - theirs[:shared])
        gains = gains[np.isfinite(gains)]
        if len(gains) < 2:
            return validation.failed == validation.fits
        reach = stdtrit(len(gains) - 1, _CONFIDENCE) * gains.std(ddof=1) / math.sqrt(len(gains))
        return bool(gains.mean() + reach <= _WORTHWHILE * np.nan_to_num(leader.standard_error))

    def _influence(self, validation: Validation, resamples: int | None = None) -> Floats:
        """Each unit's term in the mean score of the first resamples."""
        held_out, units = validation.out_of_sample, self.units
        # A user's metric gets its terms from a jackknife, which is too slow to repeat for every resample.
        if on_one_test_set(self.plan) or self.plan.pooling == "row" or self.metric.custom:
            rows, first = np.unique(held_out.rows[: held_out.sizes[:resamples].sum()], return_index=True)
            blocks = [(rows, held_out.predictions.take(first))]
        else:
            blocks = list(islice(held_out, resamples))
        terms = np.concatenate([influence(self.metric, predictions)[1] for _, predictions in blocks])
        tested = np.concatenate([rows for rows, _ in blocks])
        return np.bincount(units[tested], np.nan_to_num(terms), units.max() + 1) / len(blocks)


def _stops_early(recipe: Recipe) -> bool:
    return is_learner(recipe, BOOSTED) and not recipe.params.get("n_estimators")


@contextmanager
def _or_else_by_the_engine() -> Iterator[None]:
    """Whatever fails here fails again there, where each resample's failure is counted and reported."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        yield


def _mean(scores: Floats) -> float:
    defined = scores[np.isfinite(scores)]
    return float(defined.mean()) if len(defined) else math.nan


def with_threshold(validation: Validation, goal: ThresholdSetting, units: Ints) -> Validation:
    """Each row is labelled by a threshold chosen on other rows, so that tuning flatters no score."""
    held_out = validation.out_of_sample
    if held_out.predictions.probabilities is None:  # every fit failed
        return validation
    fold_of = np.random.default_rng(validation.plan.seed).permutation(units.max() + 1) % _THRESHOLD_FOLDS
    folds = fold_of[units[held_out.rows]]
    others = (np.flatnonzero(folds != fold)[:MOST_PREDICTIONS] for fold in range(_THRESHOLD_FOLDS))
    thresholds = np.array([choose_threshold(held_out.predictions.take(rows), goal) for rows in others])

    def labels(predictions: Predictions) -> Array:
        assert predictions.probabilities is not None
        limit = thresholds[folds] if predictions is held_out.predictions else np.median(thresholds)
        return np.asarray(predictions.probabilities[:, 1] >= limit, np.intp)

    return relabelled(validation, labels)
