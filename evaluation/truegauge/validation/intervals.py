"""Estimates with their 95% intervals, and the results that hold one for each metric."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from truegauge.arrays import Floats, Ints
from truegauge.errors import unknown_name
from truegauge.estimators.resamples import bootstrap_counts
from truegauge.metrics.metric import Batch, Metric
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.score import influence, score_weighted, unseen_variance, why_undefined
from truegauge.result import Result
from truegauge.validation.spread import shared_by_neighbours
from truegauge.wording import alike, number

_CUSTOM_ROUNDS = 200
_NOTHING = 1e-9
# The best of many cuts is too high by about this many times its standard error to the power 4/3.
# That is the mean peak of a Brownian motion on a parabola, for scores that are about normal.
_FLATTERY = 2.0


@dataclass(frozen=True)
class Estimate:
    """A score and its 95% interval. What is undefined is NaN, and `note` says why."""

    value: float
    low: float = math.nan
    high: float = math.nan
    standard_error: float = math.nan
    note: str | None = None

    def to_dict(self) -> dict[str, float | str | None]:
        """The estimate as plain values, ready for JSON. What is undefined is None.

        Example:
            >>> import truegauge as tg
            >>> scored = tg.score([0, 0, 1, 1] * 25, [0.1, 0.6, 0.4, 0.9] * 25, metrics=["roc_auc", "brier"])
            >>> scored["roc_auc"].to_dict()["value"]
            0.75
        """
        numbers = {
            "value": self.value,
            "low": self.low,
            "high": self.high,
            "standard_error": self.standard_error,
        }
        return {key: value if math.isfinite(value) else None for key, value in numbers.items()} | {
            "note": self.note
        }

    def __str__(self) -> str:
        if math.isfinite(self.low):
            return "{} (95% interval {} to {})".format(*alike(self.value, self.low, self.high))
        return f"{number(self.value)} ({self.note})" if self.note else number(self.value)


def critical_value(degrees: float) -> float:
    return float(scipy.special.stdtrit(degrees, 0.975))


def corrected_error(scores: Floats, test_ratio: float) -> float:
    """Nadeau and Bengio's standard error of a mean over resamples that share their rows."""
    return float(scores.std(ddof=1)) * math.sqrt(1 / len(scores) + test_ratio)


def summed_error(terms: Floats, groups: Ints | None) -> tuple[float, float]:
    """The standard error from rows' influence terms, and its degrees of freedom."""
    if groups is None:
        return math.sqrt(terms @ terms), math.inf
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], terms)
    degrees = len(sums) - 1
    return (math.sqrt(sums @ sums * len(sums) / degrees) if degrees else math.nan), degrees


def wilson(share: Any, pull: Any) -> tuple[Any, Any]:
    """Wilson's interval of one share or of many. `pull` is the squared critical value over the cases."""
    middle = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return np.clip(middle - half, 0, share), np.clip(middle + half, share, 1)


def _cases(metric: Metric, rows: Predictions) -> float:
    if metric.cases:
        return metric.cases(rows)
    counts = np.unique(rows.truth, return_counts=True)[1]
    return len(rows) if metric.loss else int(counts.min())


def interval(metric: Metric, value: float, reach: float, rows: Predictions) -> tuple[float, float]:
    """About value ± reach, bent so as to respect the metric's bounds and skew."""
    normal, is_share = critical_value(math.inf), metric.bounds == (0, 1)
    at_an_end = value == metric.ideal == 1 or (metric.cases is not None and min(value, 1 - value) < _NOTHING)
    at_an_end |= value == 0 and metric.needs == "labels" and rows.chances is not None
    if is_share and at_an_end and (reach < _NOTHING or metric.cases):
        # No mistake was seen, or no success, which shows only that they are rare.
        low, high = wilson(value, normal**2 / _cases(metric, rows))
        return float(low), float(high)
    rests_on_few = metric.name == "average_precision" and rows.chances is not None
    if is_share and (metric.cases or metric.needs == "labels" or rests_on_few) and 0 < value < 1:
        # Wilson's interval, at the number of rows that this variance implies.
        low, high = wilson(value, reach**2 / (value * (1 - value)))
        flattery = _FLATTERY * (reach / normal) ** (4 / 3) if metric.is_maximum else 0
        return max(float(low) - flattery, 0), float(high)
    low, high = value - reach, value + reach
    room = metric.distance(value)
    is_loss = metric.better == "lower" and metric.bounds[0] == metric.ideal == 0
    if room > 0 and (is_loss or (metric.name == "r2" and not metric.custom)):
        # Losses are skewed: ± on a log scale, up to a factor of ten.
        factor = math.exp(min(reach / room, math.log(10)))
        near, far = room / factor, max(room * factor, room + reach)
        low, high = (near, far) if metric.better == "lower" else (1 - far, 1 - near)
    return max(low, metric.bounds[0]), min(high, metric.bounds[1])


def on_test_set(
    metric: Metric,
    predictions: Predictions,
    groups: Ints | None,
    seed: int,
    *,
    heavy_tails: bool = False,
    evenness: float = 0,
) -> Estimate:
    """The estimate from one prediction per row. For AUC this is DeLong's interval.

    With `heavy_tails`, a variance that rests on a few rows gets Satterthwaite's degrees of freedom.
    `evenness` is that of the labels' `LabelSpread`.
    """
    value, terms = influence(metric, predictions)
    if not math.isfinite(value):
        return Estimate(math.nan, note=why_undefined(metric, predictions))
    error, degrees = summed_error(terms, groups)
    if not math.isfinite(error):
        return Estimate(value, note="too few test rows or groups for an interval")
    if metric.custom:
        return Estimate(value, *bootstrap_interval(metric, predictions, _CUSTOM_ROUNDS, seed, groups))
    if predictions.chances is not None:
        avoided = evenness * shared_by_neighbours(predictions, terms) if groups is None else 0
        error = math.sqrt(error**2 - avoided + unseen_variance(metric, Batch.of(predictions))[0])
    if heavy_tails and terms.any():
        degrees = min(degrees, 2 / np.sum((terms**2 / (terms @ terms)) ** 2))
    # The interval allows for one more rare loss than was seen, in the heaviest row.
    weights = predictions.weights
    unseen = metric.rare_loss * (1 / len(predictions) if weights is None else weights.max() / weights.sum())
    reach = critical_value(degrees) * math.hypot(error, unseen)
    return Estimate(value, *interval(metric, value, reach, predictions), error)


def bootstrap_interval(
    metric: Metric, predictions: Predictions, rounds: int, seed: int, groups: Ints | None = None
) -> tuple[float, float, float]:
    """The percentile interval and standard error, from resampling stored predictions."""
    units = np.arange(len(predictions)) if groups is None else np.unique(groups, return_inverse=True)[1]
    counts = bootstrap_counts(units.max() + 1, rounds, np.random.default_rng(seed))
    scores = score_weighted(metric, predictions, counts if groups is None else counts[:, units])
    scores = scores[np.isfinite(scores)]
    if 2 * len(scores) < rounds:
        return math.nan, math.nan, math.nan
    low, high = np.quantile(scores, [0.025, 0.975])
    return float(low), float(high), float(scores.std(ddof=1))


class Estimates(Result):
    metrics: tuple[Metric, ...]
    positive: Any  # the caller's label for the positive class, where there are two

    @abstractmethod
    def _estimate(self, metric: Metric) -> Estimate: ...

    @cached_property
    def _estimates(self) -> dict[str, Estimate]:
        return {}

    def __getitem__(self, name: str) -> Estimate:
        if name not in self._estimates:
            self._estimates[name] = self._estimate(self.metric(name))
        return self._estimates[name]

    def __iter__(self) -> Iterator[str]:
        return (metric.name for metric in self.metrics)

    def metric(self, name: str) -> Metric:
        """The definition of one of this result's metrics. For its estimate, use `result[name]`.

        Args:
            name: The metric's name.

        Example:
            >>> import truegauge as tg
            >>> scored = tg.score([0, 0, 1, 1] * 25, [0.1, 0.6, 0.4, 0.9] * 25, metrics=["roc_auc", "brier"])
            >>> scored.metric("brier").better
            'lower'
        """
        by_name = {metric.name: metric for metric in self.metrics}
        if name not in by_name:
            raise unknown_name("metric of this result", name, by_name)
        return by_name[name]

    def to_frame(self) -> pd.DataFrame:
        """A row for each metric, with its value and 95% interval.

        Example:
            >>> import truegauge as tg
            >>> scored = tg.score([0, 0, 1, 1] * 25, [0.1, 0.6, 0.4, 0.9] * 25, metrics=["roc_auc", "brier"])
            >>> scored.to_frame()[["value", "low", "high"]].round(3)
                     value    low   high
            metric
            roc_auc  0.750  0.651  0.849
            brier    0.185  0.154  0.223
        """
        table = pd.DataFrame([vars(self[name]) for name in self], pd.Index(list(self), name="metric"))
        return table.assign(note=table["note"].fillna(""))

    def to_dict(self) -> dict[str, Any]:
        return {"metrics": {name: self[name].to_dict() for name in self}, "positive": self.positive}

    @property
    def _positive_note(self) -> str:
        return "" if self.positive is None else f" The positive class is {self.positive!r}."
