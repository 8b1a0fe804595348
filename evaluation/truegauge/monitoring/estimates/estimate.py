"""A window's score before its labels come.

It starts from the level of the latest labelled windows, and moves as far as the new rows look easier or
harder than theirs did. The project's own past errors say how much of that move to believe, and set the band.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from truegauge.arrays import Array, Floats
from truegauge.metrics.metric import Batch, Metric
from truegauge.metrics.score import score_batch
from truegauge.monitoring.estimates.expectation import Expectation
from truegauge.monitoring.estimates.track_record import Checked
from truegauge.monitoring.records import ExpectedScore
from truegauge.monitoring.samples import Sample, alike, together

WINDOWS_USED = 24
ERRORS_USED = 30
FEWEST_ROWS = 20
_FEWEST_LABELLED = 50

# Chosen on half of the public streams; docs/benchmarks/estimate.md says how.
_ROWS_LEARNED = 4000
_ROWS_HALF_LIFE, _LEVEL_HALF_LIFE = 16, 4  # in windows
_LEVEL_WINDOWS = 12
_TRUST = 16  # how much evidence it takes to discount a move
_FIRST_SWING = 0.2  # of the distance from the ideal: the error that is assumed until some are known,
_FIRST_WEIGHT = 2  # and as how many windows that assumption counts
_LATEST_ERRORS = 2
_DOUBT = 0.3  # of a move, which is added to the error


class Estimator:
    """`reference` is what the model predicted before it served, and `windows` what it has since.

    The last `fallen` of those belong to a standing drop. They alone then give the level.
    """

    def __init__(
        self, metric: Metric, reference: Sample | None, windows: Sequence[Sample], fallen: int = 0
    ) -> None:
        self._metric, self._level_windows = metric, min(fallen or _LEVEL_WINDOWS, _LEVEL_WINDOWS)
        self._reference, self._windows = reference, list(filter(_has_weight, windows[-WINDOWS_USED:]))
        self._fitted: _Fitted | None = None

    def estimate(self, rows: Sample, count: int, past: Sequence[Checked]) -> ExpectedScore | str:
        """For a window of `count` rows, of which `rows` is a sample; or the reason why there is none."""
        if self._metric.why_no_sample:
            return f"An estimate works from a sample of the rows, and {self._metric.why_no_sample}."
        try:
            return self._estimate(rows, count, past)
        except Exception as error:  # a user's metric may fail in any way, and no estimate is worth an alarm
            what = "The metric's function" if self._metric.custom else "The calculation"
            return f"{what} raised {type(error).__name__} on simulated outcomes."

    def _estimate(self, rows: Sample, count: int, past: Sequence[Checked]) -> ExpectedScore | str:
        if count < FEWEST_ROWS:
            return f"The window has fewer than {FEWEST_ROWS} rows."
        if not _has_weight(rows):
            return "All its rows have a weight of 0."
        known = [*self._reference_windows(count), *self._windows][-WINDOWS_USED:]
        if sum(map(len, known)) < _FEWEST_LABELLED:
            return f"Fewer than {_FEWEST_LABELLED} labelled predictions of this model are known."
        if self._fitted is None:
            self._fitted = _Fitted.of(self._metric, alike([*known, rows])[:-1], self._level_windows)
        fitted, metric = self._fitted, self._metric
        if not len(fitted.real):
            return f"The {metric.label} is undefined in the labelled windows."
        expected = fitted.expectation.score(alike([rows, fitted.example])[0])
        if not math.isfinite(expected.value):
            return f"The {metric.label} would be undefined in this window."

        scale = _Scale(metric, float(fitted.real.mean()))
        real, modelled = scale.to(fitted.real), scale.to(fitted.expected)
        level = float(np.average(real, weights=fitted.weights))
        move = float(scale.to(expected.value) - np.average(modelled, weights=fitted.weights))
        past = [each for each in past if each.estimate.metric == metric.name][-ERRORS_USED:]
        value = level + _belief(scale, past) * move

        variance = expected.variance * len(rows) / count
        chance = scale.variance(expected.value, variance)
        swing, freedom = _swing(scale, real - modelled, chance, past)
        reach = scipy.special.stdtrit(freedom, 0.975) * math.sqrt(chance + swing + (_DOUBT * move) ** 2)
        return ExpectedScore(
            metric=metric.name,
            value=scale.back(value),
            low=scale.back(value - reach),
            high=scale.back(value + reach),
            level=scale.back(level),
            modelled=scale.back(level + move),
            variance=variance,
        )

    def _reference_windows(self, size: int) -> list[Sample]:
        """They stand in for the labelled windows that are still missing."""
        if self._reference is None or len(self._windows) == WINDOWS_USED:
            return []
        size = max([size, *map(len, self._windows[-1:]), 4 * _FEWEST_LABELLED])
        count = min(max(len(self._reference) // size, 1), _LEVEL_WINDOWS)
        return [self._reference.take(rows) for rows in np.array_split(np.arange(len(self._reference)), count)]


@dataclass(frozen=True)
class _Fitted:
    expectation: Expectation
    example: Sample  # has the columns and classes that it knows
    # Of the latest labelled windows in which the metric is defined.
    real: Floats
    expected: Floats
    weights: Floats

    @classmethod
    def of(cls, metric: Metric, known: Sequence[Sample], level_windows: int) -> "_Fitted":
        ages = np.arange(len(known))[::-1]
        wanted = 0.5 ** (ages / _ROWS_HALF_LIFE) * [len(each) for each in known]
        wanted *= min(_ROWS_LEARNED / wanted.sum(), 1)
        learned = together([each.thinned(math.ceil(rows)) for each, rows in zip(known, wanted, strict=True)])
        expectation = Expectation(metric, learned)

        latest = known[-level_windows:]
        per_row = np.split(
            expectation.per_row(together(latest)), np.cumsum([len(each) for each in latest])[:-1]
        )
        expected = np.array([expectation.value(*pair) for pair in zip(latest, per_row, strict=True)])
        real = np.array([score_batch(metric, Batch.of(each.predictions))[0] for each in latest])
        weights = 0.5 ** (ages[-len(latest) :] / _LEVEL_HALF_LIFE) * [len(each) for each in latest]
        defined = np.isfinite(real + expected)
        return cls(expectation, learned.take(slice(1)), real[defined], expected[defined], weights[defined])


@dataclass(frozen=True)
class _Scale:
    """A loss moves in proportion, so it is estimated in logarithms."""

    metric: Metric
    usual: float

    @property
    def _logarithmic(self) -> bool:
        return self.metric.better == "lower" and self.metric.bounds[0] == 0 and self.usual > 0

    def to(self, values: Array | float) -> Floats:
        return np.log(np.maximum(values, self.usual / 100)) if self._logarithmic else np.asarray(values)

    def back(self, value: float) -> float:
        return float(np.clip(np.exp(min(value, 700)) if self._logarithmic else value, *self.metric.bounds))

    def variance(self, value: float, variance: float) -> float:
        return variance / max(value, self.usual / 100) ** 2 if self._logarithmic else variance

    @property
    def distance(self) -> float:
        """From the usual level to the ideal."""
        return 1.0 if self._logarithmic else abs(float(self.metric.distance(self.usual)))


def _has_weight(rows: Sample) -> bool:
    return rows.weights is None or bool(rows.weights.any())


def _belief(scale: _Scale, past: Sequence[Checked]) -> float:
    """The share of earlier moves that came true. It stays at 1 until the evidence says otherwise."""
    if not past:
        return 1.0
    figures = [(each.estimate.level, each.estimate.modelled, each.real) for each in past]
    levels, modelled, real = scale.to(np.array(figures)).T
    moves, changes = modelled - levels, real - levels
    prior = _TRUST * np.mean((changes - moves) ** 2) + 1e-300
    return float(np.clip((moves @ changes + prior) / (moves @ moves + prior), 0, 1))


def _swing(scale: _Scale, residuals: Floats, chance: float, past: Sequence[Checked]) -> tuple[float, float]:
    """The variance of an estimate's error beyond chance, and its degrees of freedom."""
    # Until errors are known, the labelled windows show how far the score strays from what is expected.
    seen = len(residuals) - 1
    strayed = max(2 * float(np.var(residuals, ddof=1)) - chance, 0) if seen else 0.0
    assumed = (_FIRST_SWING * scale.distance) ** 2
    first = (assumed * 2 * _FIRST_WEIGHT + strayed * seen) / (2 * _FIRST_WEIGHT + seen)
    beyond = np.array(
        [
            float(scale.to(each.real) - scale.to(each.estimate.value)) ** 2
            - scale.variance(each.estimate.value, each.estimate.variance)
            for each in past
        ]
    )

    def pooled(errors: Floats) -> float:
        return (first * _FIRST_WEIGHT + max(float(errors.sum()), 0)) / (_FIRST_WEIGHT + len(errors))

    # A rough stretch widens the band at once, and a calm one narrows it slowly.
    return max(pooled(beyond), pooled(beyond[-_LATEST_ERRORS:])), 2 * _FIRST_WEIGHT + len(past)
