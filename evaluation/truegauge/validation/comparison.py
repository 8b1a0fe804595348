"""Whether one model is better than another, from paired scores."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import stdtr

from truegauge.arrays import Floats, Ints
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.score import influence
from truegauge.result import Result
from truegauge.validation.intervals import corrected_error, critical_value, summed_error
from truegauge.validation.outcome import Validation
from truegauge.validation.techniques import on_one_test_set
from truegauge.wording import number, span

_ROUNDING = 1e-12


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """`effect` is the first model's score minus the second's, and `verdict` is about the first.

    For the calibration slope, the scores compared are the distances from 1.
    """

    metric: str
    effect: float
    low: float
    high: float
    p_value: float
    n: int  # resamples, or test rows
    verdict: Literal["better", "worse", "inconclusive"]
    reason: str

    @property
    def summary(self) -> str:
        return self.reason

    def to_frame(self) -> pd.DataFrame:
        """One row, with the difference, its 95% interval and the verdict.

        Example:
            >>> import truegauge as tg
            >>> y = [0, 0, 1, 1] * 25
            >>> new, old = tg.score(y, y), tg.score(y, [0, 1, 1, 1] * 25)
            >>> comparison = tg.compare(new, old, metric="accuracy")
            >>> comparison.to_frame()[["effect", "verdict"]]
                      effect verdict
            metric
            accuracy    0.25  better
        """
        return pd.DataFrame([vars(self)]).drop(columns="reason").set_index("metric")

    def to_dict(self) -> dict[str, Any]:
        """The comparison as plain values, ready for JSON.

        Example:
            >>> import truegauge as tg
            >>> y = [0, 0, 1, 1] * 25
            >>> new, old = tg.score(y, y), tg.score(y, [0, 1, 1, 1] * 25)
            >>> comparison = tg.compare(new, old, metric="accuracy")
            >>> comparison.to_dict()["effect"]
            0.25
        """
        return {key: None if pd.isna(value) else value for key, value in vars(self).items()}


def compare_validations(a: Validation, b: Validation, metric: Metric) -> Comparison:
    """The corrected resampled t-test on the resamples that both ran, or the paired test on one test set."""
    shorter = min(a.plan, b.plan, key=lambda plan: len(plan.resamples))
    if on_one_test_set(shorter):
        (rows_a, first), (rows_b, second) = a.out_of_sample.pooled(), b.out_of_sample.pooled()
        if len(shorter.resamples) == 1:
            (rows_a, first), (rows_b, second) = next(iter(a.out_of_sample)), next(iter(b.out_of_sample))
        rows, in_a, in_b = np.intersect1d(rows_a, rows_b, return_indices=True)
        if metric.name in a.unavailable + b.unavailable:
            in_a = in_b = rows = rows[:0]
        groups = shorter.resamples.groups
        return compare_predictions(
            first.take(in_a), second.take(in_b), metric, None if groups is None else groups[rows]
        )
    count = len(shorter.resamples)
    scores_a, scores_b = a.scores[metric.name][:count], b.scores[metric.name][:count]
    paired = np.isfinite(scores_a - scores_b)
    scores_a, scores_b = scores_a[paired], scores_b[paired]
    test = "corrected resampled t-test"
    if len(scores_a) < max(2, count / 2):
        return _judge(metric, math.nan, math.nan, 0, len(scores_a), test)
    differences = _oriented(metric, scores_a, scores_a.mean()) - _oriented(metric, scores_b, scores_b.mean())
    error = corrected_error(differences, shorter.resamples.test_ratio)
    return _judge(metric, float(differences.mean()), error, len(differences) - 1, len(differences), test)


def compare_predictions(
    a: Predictions, b: Predictions, metric: Metric, groups: Ints | None = None
) -> Comparison:
    """Two models on the same test rows. For AUC this is DeLong's test."""
    value_a, value_b, terms = paired_terms(metric, a, b)
    effect = _oriented(metric, value_a, value_a) - _oriented(metric, value_b, value_b)
    test = "DeLong's test" if metric.name == "roc_auc" and groups is None else "paired test on the test rows"
    if not math.isfinite(effect):
        return _judge(metric, math.nan, math.nan, 0, len(a), test)
    error, degrees = summed_error(terms, groups)
    return _judge(metric, effect, error, degrees, len(a), test)


def paired_terms(metric: Metric, a: Predictions, b: Predictions) -> tuple[float, float, Floats]:
    """Both values, and a term per row whose squares sum to the variance of one model's lead."""
    (value_a, terms_a), (value_b, terms_b) = influence(metric, a), influence(metric, b)
    if metric.name == "rmse" and not metric.custom and value_a + value_b > 0:
        # a - b is exactly (a² - b²) / (a + b). On its model's scale, an outlier hides its own noise.
        return value_a, value_b, 2 * (value_a * terms_a - value_b * terms_b) / (value_a + value_b)
    return value_a, value_b, _side(metric, value_a) * terms_a - _side(metric, value_b) * terms_b


def _side(metric: Metric, value: float) -> int:
    return -1 if metric.better == "closer" and value < metric.ideal else 1


def _oriented(metric: Metric, scores: Any, mean: float) -> Any:
    return _side(metric, mean) * (scores - metric.ideal) if metric.better == "closer" else scores


def _judge(metric: Metric, effect: float, error: float, degrees: float, n: int, test: str) -> Comparison:
    def unknown(reason: str) -> Comparison:
        return Comparison(metric.name, effect, math.nan, math.nan, math.nan, n, "inconclusive", reason)

    if not math.isfinite(effect + error):
        return unknown(f"Not enough evidence: there are too few pairs for which {metric.label} is defined.")
    if abs(effect) + error < _ROUNDING:
        return unknown(
            f"The two models have the same {metric.label} throughout, so there is nothing to test."
        )
    reach = critical_value(degrees) * error
    p_value = float(2 * stdtr(degrees, -abs(effect) / error)) if error else 0.0
    verdict: Literal["better", "worse", "inconclusive"] = "inconclusive"
    if abs(effect) > reach:
        verdict = "better" if (effect > 0) == (metric.better == "higher") else "worse"
    lead = "Neither model is clearly better" if verdict == "inconclusive" else f"The first model is {verdict}"
    what = f"{metric.label}'s distance from {metric.ideal:g}" if metric.better == "closer" else metric.label
    reason = (
        f"{lead}: {what}, first minus second, is {number(effect)} "
        f"(95% interval {span(effect - reach, effect + reach)}; {test}, p = {p_value:.2g})."
    )
    return Comparison(metric.name, effect, effect - reach, effect + reach, p_value, n, verdict, reason)
