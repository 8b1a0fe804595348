"""`truegauge.compare`: whether one model is better than another."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import stdtr

from truegauge.arrays import Ints, pick
from truegauge.comparison.difference import Difference, by_resample, by_row
from truegauge.errors import InputError
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.result import Result
from truegauge.validation.outcome import Validation
from truegauge.validation.scored import Scored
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


def compare(
    first: Validation | Scored, second: Validation | Scored, *, metric: str | None = None
) -> Comparison:
    """Test whether the first of two models is the better, on the same rows.

    Resamples get the corrected resampled t-test. A single test set gets a paired test (DeLong's for AUC).

    Args:
        first: A result of `validate` or of `score`.
        second: A result of the same kind, with the same rows, technique and seed.
        metric: The metric to compare. By default the first result's first.

    Example:
        >>> import truegauge as tg
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.dummy import DummyRegressor
        >>> from sklearn.linear_model import Ridge
        >>> X, y = load_diabetes(return_X_y=True)
        >>> ridge, mean = tg.validate(Ridge(), X, y), tg.validate(DummyRegressor(), X, y)
        >>> tg.compare(ridge, mean, metric="rmse").verdict
        'better'
    """
    if isinstance(first, Scored) and isinstance(second, Scored):
        return _compare_scored(first, second, metric or first.metrics[0].name)
    if not (isinstance(first, Validation) and isinstance(second, Validation)):
        raise InputError(
            "compare takes two results of validate or two of score, such as compare(score(...), score(...))."
        )
    same_rows = np.array_equal(first.evidence.truth, second.evidence.truth)
    if not (same_rows and first.plan.resamples.same_as(second.plan.resamples)):
        raise InputError(
            f"The two results ({first.plan.label}, seed {first.plan.seed}; {second.plan.label}, seed "
            f"{second.plan.seed}) do not share their rows and resamples.",
            "Validate both with the same y, technique, groups and seed.",
        )
    name = metric or first.metrics[0].name
    second.metric(name)
    return compare_validations(first, second, first.metric(name))


def _compare_scored(first: Scored, second: Scored, name: str) -> Comparison:
    ours, theirs = (
        (each.predictions.truth, each.predictions.weights, each.groups) for each in (first, second)
    )
    if not all(np.array_equal(np.asarray(a), np.asarray(b)) for a, b in zip(ours, theirs, strict=True)):
        raise InputError(
            "The two results do not share their rows.", "Give both the same y, positive, groups and weights."
        )
    second.metric(name)
    return compare_predictions(first.predictions, second.predictions, first.metric(name), first.groups)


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
        return compare_predictions(first.take(in_a), second.take(in_b), metric, pick(groups, rows))
    count = len(shorter.resamples)
    scores_a, scores_b = a.scores[metric.name][:count], b.scores[metric.name][:count]
    found = by_resample(metric, scores_b, scores_a, shorter.resamples.test_ratio)
    return _judge(metric, found, "corrected resampled t-test")


def compare_predictions(
    a: Predictions, b: Predictions, metric: Metric, groups: Ints | None = None
) -> Comparison:
    """Two models on the same test rows."""
    test = "DeLong's test" if metric.name == "roc_auc" and groups is None else "paired test on the test rows"
    return _judge(metric, by_row(metric, b, a, groups), test)


def _judge(metric: Metric, found: Difference, test: str) -> Comparison:
    effect = found.effect(metric) if math.isfinite(found.shortfall) else math.nan
    error, n = found.error, found.pairs

    def unknown(reason: str) -> Comparison:
        return Comparison(metric.name, effect, math.nan, math.nan, math.nan, n, "inconclusive", reason)

    if not math.isfinite(effect + error):
        return unknown(f"Not enough evidence: there are too few pairs for which {metric.label} is defined.")
    if abs(effect) + error < _ROUNDING:
        return unknown(
            f"The two models have the same {metric.label} throughout, so there is nothing to test."
        )
    reach = found.reach()
    p_value = float(2 * stdtr(found.degrees, -abs(effect) / error)) if error else 0.0
    verdict: Literal["better", "worse", "inconclusive"] = "inconclusive"
    if abs(effect) > reach:
        verdict = "better" if found.shortfall < 0 else "worse"
    lead = "Neither model is clearly better" if verdict == "inconclusive" else f"The first model is {verdict}"
    what = f"{metric.label}'s distance from {metric.ideal:g}" if metric.better == "closer" else metric.label
    reason = (
        f"{lead}: {what}, first minus second, is {number(effect)} "
        f"(95% interval {span(effect - reach, effect + reach)}; {test}, p = {p_value:.2g})."
    )
    return Comparison(metric.name, effect, effect - reach, effect + reach, p_value, n, verdict, reason)
