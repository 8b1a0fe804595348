"""What a plan's fits produced, and how each technique turns that into an estimate."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from truegauge.arrays import Array, Floats, Ints, pick
from truegauge.metrics.groups import group_codes
from truegauge.metrics.metric import Batch, Metric
from truegauge.metrics.predictions import Predictions, joined
from truegauge.metrics.score import influence, no_information, score_batch, why_undefined
from truegauge.validation.intervals import Estimate, corrected_error, critical_value, interval, on_test_set
from truegauge.validation.plan import Plan

# The rows that a resample's model is scored on: those it left out, every row, or its own sample.
View = Literal["test", "all", "train"]

# A bootstrap model sees 63% of the rows and so scores a little low. On real tables, this much
# more width brings the interval's coverage to 95%.
_BOOTSTRAP_MARGIN = 1.15


@dataclass(frozen=True, eq=False)
class OutOfSample:
    """Resample after resample, end to end. On a large table only the first resamples are kept."""

    rows: Ints
    predictions: Predictions
    sizes: Ints  # of each resample; 0 where its fit failed

    @classmethod
    def join(cls, parts: Sequence["OutOfSample"]) -> "OutOfSample":
        # A part whose fits all failed cannot know whether the model gives probabilities.
        filled = [part.predictions for part in parts if len(part.rows)] or [parts[0].predictions]
        rows, sizes = (
            np.concatenate([getattr(part, field) for part in parts]) for field in ("rows", "sizes")
        )
        return cls(rows, joined(filled), sizes)

    @property
    def starts(self) -> Ints:
        return np.asarray(self.sizes.cumsum() - self.sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[tuple[Ints, Predictions]]:
        for start, size in zip(self.starts, self.sizes, strict=True):
            yield self.rows[start : start + size], self.predictions.take(slice(start, start + size))

    def pooled(self) -> tuple[Ints, Predictions]:
        """Each row's first prediction, in row order. A mean would be an ensemble, and flatter the model."""
        return self._pooled

    @cached_property
    def _pooled(self) -> tuple[Ints, Predictions]:
        rows, first = np.unique(self.rows, return_index=True)
        return rows, self.predictions.take(first)

    def by_row(self) -> Predictions:
        """All predictions, weighted so that each row counts once however often it was tested."""
        weights = 1 / np.bincount(self.rows)[self.rows]
        own, groups = self.predictions.weights, self.predictions.groups
        if groups is not None:  # a group that is tested again is another list, and not a longer one
            groups = group_codes(groups) * len(self) + np.arange(len(self)).repeat(self.sizes)
        return replace(self.predictions, weights=weights if own is None else weights * own, groups=groups)


@dataclass(frozen=True, eq=False)
class FitResults:
    """What the fits of a plan produced."""

    plan: Plan
    truth: Array
    scores: dict[View, dict[str, Floats]]  # by metric, one per resample
    out_of_sample: OutOfSample
    whole: Predictions | None  # by the model fitted on all rows, for those same rows

    def apparent(self, metric: Metric) -> float:
        return math.nan if self.whole is None else float(score_batch(metric, Batch.of(self.whole))[0])


@dataclass(frozen=True)
class Technique:
    combine: Callable[[FitResults, Metric], Estimate]
    views: tuple[View, ...] = ("test",)
    fits_all_rows: bool = False


def on_one_test_set(plan: Plan) -> bool:
    """Whether the predictions are scored together, once."""
    return plan.resamples.left_out is not None or len(plan.resamples) == 1


def only_tests(plan: Plan) -> bool:
    """Whether the estimate needs nothing but each resample's predictions for its test rows."""
    technique = TECHNIQUES[plan.technique]
    return technique.views == ("test",) and not technique.fits_all_rows


def _defined(scores: Floats) -> Floats:
    """The defined scores; none if they are the minority, which would misrepresent the rest."""
    defined = scores[np.isfinite(scores)]
    return defined if 2 * len(defined) >= len(scores) else defined[:0]


def _mean(scores: Floats) -> float:
    defined = _defined(scores)
    return float(defined.mean()) if len(defined) else math.nan


def _undefined(evidence: FitResults, metric: Metric) -> Estimate:
    return Estimate(math.nan, note=why_undefined(metric, evidence.out_of_sample.pooled()[1]))


def _held_out(evidence: FitResults, metric: Metric) -> Estimate:
    plan, scores = evidence.plan, evidence.scores["test"][metric.name]
    if on_one_test_set(plan):
        rows, predictions = evidence.out_of_sample.pooled()
        groups = plan.resamples.groups
        return on_test_set(metric, predictions, pick(groups, rows), plan.seed)
    defined, value = _defined(scores), _mean(scores)
    if plan.pooling == "row":
        value = float(score_batch(metric, Batch.of(evidence.out_of_sample.by_row()))[0])
    note = None
    if missing := np.isnan(scores).sum():
        note = f"in {missing} of {len(scores)} resamples, {_why(evidence, metric)}"
    if not math.isfinite(value) or len(defined) < 2:
        return Estimate(value, note=note or _undefined(evidence, metric).note)
    return _with_interval(evidence, metric, value, note)


def _why(evidence: FitResults, metric: Metric) -> str:
    tests = zip(evidence.scores["test"][metric.name], evidence.out_of_sample.sizes, strict=False)
    if (
        all(size == 0 for value, size in tests if math.isnan(value))
        and not evidence.out_of_sample.sizes.all()
    ):
        return "the fit failed or left no rows to test"
    return str(_undefined(evidence, metric).note)


def _with_interval(evidence: FitResults, metric: Metric, value: float, note: str | None) -> Estimate:
    """The spread of the test scores, placed around `value`."""
    plan, scores = evidence.plan, _defined(evidence.scores["test"][metric.name])
    if not math.isfinite(value):
        return Estimate(math.nan, note=note or _undefined(evidence, metric).note)
    value = min(max(value, metric.bounds[0]), metric.bounds[1])
    if len(scores) < 2:
        return Estimate(value, note=note or "too few resamples for an interval")
    error = corrected_error(scores, plan.resamples.test_ratio)
    if plan.technique == "rolling":  # the next block will differ from the mean as each past block did
        spread = corrected_error(scores, 1)
    elif plan.technique.startswith("bootstrap"):
        spread = _BOOTSTRAP_MARGIN * error
    else:
        spread = math.sqrt(error**2 + _class_share_variance(evidence, metric))
    reach = critical_value(len(scores) - 1) * spread
    rows = Predictions(evidence.truth, evidence.truth, groups=plan.resamples.groups)
    return Estimate(value, *interval(metric, value, reach, rows), error, note)


def _class_share_variance(evidence: FitResults, metric: Metric) -> float:
    """Stratified splits all have the table's class shares, which hides that those shares are a sample too."""
    predictions, resamples = evidence.out_of_sample.pooled()[1], evidence.plan.resamples
    if not predictions.n_classes or metric.custom or resamples.given or resamples.groups is not None:
        return 0.0
    sums = np.bincount(predictions.truth, influence(metric, predictions)[1])
    variance = (sums**2 / np.maximum(np.bincount(predictions.truth), 1)).sum()
    return float(np.nan_to_num(variance)) * len(predictions) / resamples.rows


def _ordinary(evidence: FitResults, metric: Metric) -> Estimate:
    value = _mean(evidence.scores["all"][metric.name])
    if math.isnan(value):
        return _undefined(evidence, metric)
    return Estimate(value, note="no sound interval: each model is scored on rows that it was fitted on")


def _optimism(evidence: FitResults, metric: Metric) -> Estimate:
    optimism = _mean(evidence.scores["train"][metric.name] - evidence.scores["all"][metric.name])
    return _with_interval(evidence, metric, evidence.apparent(metric) - optimism, None)


def _point632(evidence: FitResults, metric: Metric) -> Estimate:
    held_out = _held_out(evidence, metric)
    return _with_interval(
        evidence, metric, 0.368 * evidence.apparent(metric) + 0.632 * held_out.value, held_out.note
    )


def _point632_plus(evidence: FitResults, metric: Metric) -> Estimate:
    held_out, apparent = _held_out(evidence, metric), evidence.apparent(metric)
    value = 0.368 * apparent + 0.632 * held_out.value
    if evidence.whole is not None:
        chance = no_information(metric, evidence.whole)
        sign = 1 if metric.better == "lower" else -1  # so that larger is worse, as for an error rate
        excess, most = sign * (held_out.value - apparent), sign * (chance - apparent)
        if excess > 0 and most > 0:
            overfitting = min(excess / most, 1)
            value += sign * min(excess, most) * 0.368 * 0.632 * overfitting / (1 - 0.368 * overfitting)
    return _with_interval(evidence, metric, value, held_out.note)


def _jackknife(evidence: FitResults, metric: Metric) -> Estimate:
    without = evidence.scores["train"][metric.name]
    count = len(without)
    value = count * evidence.apparent(metric) - (count - 1) * float(without.mean())
    if math.isnan(value):
        return _undefined(evidence, metric)
    error = math.sqrt((count - 1) * without.var())
    reach = critical_value(count - 1) * error
    note = "this describes the score on the training rows, not on unseen ones"
    return Estimate(value, value - reach, value + reach, error, note)


_HELD_OUT = Technique(_held_out)
TECHNIQUES = {
    "holdout": _HELD_OUT,
    "repeated_holdout": _HELD_OUT,
    "kfold": _HELD_OUT,
    "repeated_kfold": _HELD_OUT,
    "leave_one_out": _HELD_OUT,
    "jackknife": Technique(_jackknife, ("test", "train"), fits_all_rows=True),
    "bootstrap_ordinary": Technique(_ordinary, ("test", "all")),
    "bootstrap_optimism": Technique(_optimism, ("test", "all", "train"), fits_all_rows=True),
    "bootstrap_oos": _HELD_OUT,
    "bootstrap_632": Technique(_point632, fits_all_rows=True),
    "bootstrap_632plus": Technique(_point632_plus, fits_all_rows=True),
    "rolling": _HELD_OUT,
}
