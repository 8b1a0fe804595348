"""`truegauge.score`: the predictions of a model that is already fitted."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, Ints
from truegauge.config.selection import Threshold
from truegauge.data.build import task_for
from truegauge.data.frames import as_frame, as_series, plain_frame
from truegauge.data.served import class_columns
from truegauge.errors import InputError
from truegauge.estimators.libraries import Answers, both_classes
from truegauge.estimators.own_labels import in_positions, places_of
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import ranks_groups
from truegauge.metrics.score import PART_OF_A_GROUP
from truegauge.metrics.thresholds import flagged_by
from truegauge.validation import inputs
from truegauge.validation.inputs import MetricChoice, Target
from truegauge.validation.intervals import Estimate, Estimates, on_test_set
from truegauge.validation.spread import spread_of
from truegauge.wording import counted, listed

_ROUNDING = 0.02  # by which a row's probabilities may miss 1


@dataclass(frozen=True)
class SomeLabels:
    """Where only some rows have a label."""

    rows: int  # that had a chance of one
    out_of_reach: int  # that had none
    evenness: float
    splits_groups: bool


@dataclass(frozen=True, repr=False, eq=False)
class Scored(Estimates):
    """`scored["roc_auc"]` is that metric's Estimate."""

    predictions: Predictions
    metrics: tuple[Metric, ...]
    groups: Ints | None
    positive: Any
    labels: SomeLabels | None = None

    @property
    def summary(self) -> str:
        first, labels = self.metrics[0], self.labels
        figure = f"{first.label} is {self[first.name]}."
        if labels is None:
            return f"On {len(self.predictions):,} rows, {figure}{self._positive_note}"
        basis = (
            f"That rests on {counted(len(self.predictions), 'label')}, or "
            f"{self.predictions.effective_rows:,.0f} effective rows."
        )
        if labels.out_of_reach:
            basis += f" It leaves out {counted(labels.out_of_reach, 'row')} with no chance of a label."
        return f"On {labels.rows:,} rows, {figure} {basis}{self._positive_note}"

    def to_dict(self) -> dict[str, Any]:
        """The number of rows and every metric's estimate as plain values, ready for JSON.

        Example:
            >>> import truegauge as tg
            >>> scored = tg.score([0, 0, 1, 1] * 25, [0.1, 0.6, 0.4, 0.9] * 25, metrics=["roc_auc", "brier"])
            >>> scored.to_dict()["rows"]
            100
        """
        counts = {"rows": len(self.predictions)}
        if self.labels:
            effective = round(self.predictions.effective_rows)
            counts = {"rows": self.labels.rows, "labels": len(self.predictions), "effective_rows": effective}
        return counts | super().to_dict()

    def _estimate(self, metric: Metric) -> Estimate:
        if metric.by_group and self.labels and self.labels.splits_groups:
            return Estimate(math.nan, note=PART_OF_A_GROUP)
        rows, evenness = self.predictions, self.labels.evenness if self.labels else 0
        return on_test_set(metric, rows, self.groups, 0, heavy_tails=not rows.n_classes, evenness=evenness)


def score(
    y: Any,
    predictions: Any,
    *,
    metrics: MetricChoice | Sequence[MetricChoice] | None = None,
    task: str | None = None,
    positive: object = None,
    threshold: float | Mapping[str, float] | None = None,
    groups: Any = None,
    weights: Any = None,
    naive: Any = None,
    label_chance: Any = None,
) -> Scored:
    """A fitted model's metrics on rows that it did not learn from, with 95% intervals.

    Args:
        y: The true labels or numbers.
        predictions: Labels, numbers, or the positive class's probabilities. Or a column of probabilities
            for each class: named after it, or in the sorted order that `predict_proba` gives.
        metrics: Names or functions. By default, all the usual ones that the predictions allow.
        task: "binary", "multiclass" or "regression", if `y` leaves it open.
        positive: The class of interest among two. By default the one that sorts last.
        threshold: The probability from which the positive class is predicted. By default 0.5.
            Or a share to flag, as {"top": 0.02}, or `false_positive_cost` and `false_negative_cost`.
        groups: Each row's group, where the rows of a group share their errors or are ranked together.
        weights: Each row's weight.
        naive: Each row's naive forecast, for `relative_mae`.
        label_chance: Each row's probability of getting a label, where `y` is NaN for those that got none.
            The estimates are then for all the rows that had a chance.

    Example:
        >>> import truegauge as tg
        >>> scored = tg.score([0, 0, 1, 1] * 25, [0.1, 0.6, 0.4, 0.9] * 25, metrics=["roc_auc", "brier"])
        >>> print(scored["roc_auc"])
        0.7500 (95% interval 0.6510 to 0.8490)
    """
    if label_chance is not None:
        inputs.require_one_order(y=y, predictions=predictions, label_chance=label_chance)
    truth, labelled = (inputs.column(y, "y", None), None) if label_chance is None else _with_gaps_filled(y)
    table, asked = as_frame(predictions), inputs.listed_metrics(metrics)
    if np.ndim(predictions if table is None else table) == 2 and np.shape(predictions)[1] > 1:
        target, raw = _from_table(truth, predictions, positive)
    else:
        values = inputs.column(predictions, "predictions", len(truth))
        if asked and all(map(ranks_groups, asked)) and positive is None and threshold is None:
            # Only the order counts, so the scores may be on any scale.
            truth = truth.astype(np.intp) if truth.dtype.kind == "b" else truth
            task = task_for(asked, pd.Series(truth), task, positive, fewest=1)
        target, raw = _from_column(truth, values, task, positive)
    predicted, shares = in_positions(raw, target.labels)
    codes = None if groups is None else pd.factorize(inputs.column(groups, "groups", len(truth)))[0]
    row_weights, forecast = inputs.weights_of(weights, len(truth)), inputs.naive_of(naive, len(truth))
    rows = Predictions(target.y, predicted, shares, row_weights, target.n_classes, codes, forecast)
    goal = Threshold.parse(**threshold) if isinstance(threshold, Mapping) else threshold
    if goal is not None:
        if shares is None or target.task != "binary" or not (isinstance(goal, Threshold) or 0 <= goal <= 1):
            raise InputError(
                "`threshold` lies between 0 and 1, and applies to the probabilities of two classes."
            )
        rows = flagged_by(rows, goal)
    lacking = {"probabilities", "ranking"} if shares is None and target.n_classes else set()
    why = "these are labels. Pass probabilities"
    chosen = inputs.chosen_metrics(
        asked, target.task, lacking, why, groups=groups is not None, naive=naive is not None, threshold=goal
    )
    if labelled is None:
        return Scored(rows, tuple(chosen), codes, target.positive)
    chances = inputs.chances_of(label_chance, labelled)
    labels = _some_labels(rows, labelled, chances)
    rows = rows.take(labelled).by_chance(chances[labelled])
    return Scored(rows, tuple(chosen), rows.groups, target.positive, labels)


def _with_gaps_filled(y: Any) -> tuple[Array, Array]:
    """A truth that can be typed like any other, and the rows in which it is real."""
    series = as_series(y, "y")
    labelled = series.notna().to_numpy()
    if not labelled.any():
        raise InputError("y has no label yet.", "Fill it in for the rows that were chosen.")
    given = inputs.column(series[labelled].convert_dtypes().tolist(), "y", None)
    truth = np.resize(given, len(series))
    truth[labelled] = given
    return truth, labelled


def _some_labels(rows: Predictions, labelled: Array, chances: Floats) -> SomeLabels:
    # The labels of a group may come together, which would look like a pattern.
    units = np.arange(len(rows)) if rows.groups is None else np.unique(rows.groups, return_index=True)[1]
    spread = spread_of(rows.take(units), labelled[units], chances[units])
    if spread.is_lopsided:
        warnings.warn(
            "Rows with some predictions have fewer labels than label_chance leads one to expect, so the "
            "estimates may be biased. Label the rest of the chosen rows, or correct the chances.",
            stacklevel=3,
        )
    splits = rows.groups is not None and bool(np.isin(rows.groups[~labelled], rows.groups[labelled]).any())
    within_reach = int(np.count_nonzero(chances))
    return SomeLabels(within_reach, len(rows) - within_reach, spread.evenness, splits)


def _from_table(truth: Array, predictions: Any, positive: object) -> tuple[Target, Answers]:
    table = plain_frame(predictions)
    shares = inputs.numbers(table.to_numpy(), "A table of predictions", "Give probabilities.")
    if len(shares) != len(truth) or (abs(shares.sum(axis=1) - 1) > _ROUNDING).any():
        raise InputError(f"A table of predictions needs {len(truth):,} rows of probabilities that sum to 1.")
    seen = np.unique(truth)
    worded = as_frame(predictions) is not None and all(isinstance(name, str) for name in table.columns)
    if worded and (places_of(seen, np.asarray(table.columns)) < 0).any():
        table = table.set_axis(list(class_columns(tuple(table.columns))), axis=1)
    named = (places_of(seen, np.asarray(table.columns)) >= 0).all()
    if not named and worded and not all(name.isdigit() for name in table.columns):
        raise InputError(
            f"The columns {listed(list(table.columns))} are not named after the classes "
            f"{listed(seen.tolist())}.",
            "Rename them, or pass an array in the classes' sorted order.",
        )
    if not named and len(seen) != table.shape[1]:
        raise InputError(
            f"y has {len(seen)} classes, and the predictions have {table.shape[1]} columns.",
            "Name the columns after their classes: pandas.DataFrame(probabilities, columns=model.classes_).",
        )
    classes = np.asarray(table.columns) if named else seen
    target = inputs.target(truth, True, positive, classes[places_of(classes, seen) < 0].astype(truth.dtype))
    return target, Answers(None, shares, classes.tolist())


def _from_column(truth: Array, values: Array, task: str | None, positive: object) -> tuple[Target, Answers]:
    seen = pd.unique(truth)
    fractions = values.dtype.kind == "f" and bool((values % 1 != 0).any())
    if not inputs.holds_classes(truth, task, positive) or (fractions and len(seen) > 2 and task is None):
        return inputs.target(truth, False, positive), Answers(
            inputs.numbers(values, "predictions", "Set `task`.")
        )
    if not fractions:
        others = pd.unique(values[places_of(values, seen) < 0])
        if len(seen) > 2 and values.dtype.kind in "iuf" and 0 in others and values.max() < len(seen):
            raise InputError(
                f"The predictions seem to number the classes from 0, but y has {listed(sorted(seen))}.",
                "Pass the labels themselves.",
            )
        # Beside two numbers, another number may be a different coding and not a third class.
        many = len(seen) > 2 or task == "multiclass" or (truth.dtype == object and positive is None)
        alike = (values.dtype == object) == (truth.dtype == object) and len(others) < len(pd.unique(values))
        target = inputs.target(truth, True, positive, others if many and alike else ())
        return target, Answers(values)
    target = inputs.target(truth, True, positive)
    if target.labels is None or target.task != "binary" or (abs(values - 0.5) > 0.5).any():
        raise InputError(
            "y holds classes, so predictions must be labels, or probabilities from 0 to 1: one column for "
            "the positive class of two, or one for each class.",
            'If y is a quantity, pass task="regression".',
        )
    raw = Answers(None, both_classes(values), target.labels.tolist())
    return target, raw._replace(values=target.labels[(values >= 0.5).astype(np.intp)])
