"""What a metric should be on some rows, if they turn out as similar labelled rows did.

With two classes it learns each row's chance of being positive. Otherwise it learns each row's loss.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import scipy
from threadpoolctl import ThreadpoolController

from truegauge.arrays import Array, Floats
from truegauge.metrics import losses
from truegauge.metrics.metric import Batch, Metric
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.score import Score, score, score_batch
from truegauge.monitoring.samples import Sample

_MOST_COLUMNS = 40
_DRAWN_ROWS = 4000  # outcomes that are drawn, where a metric's expectation has no formula
_NEIGHBOURS = 50
_SURE = 1e-4  # no chance is nearer than this to 0 or 1
_BLANK = -1e30


class Expectation:
    def __init__(self, metric: Metric, known: Sample) -> None:
        self._metric, self._known = metric, known
        self._binary = known.predictions.n_classes == 2
        self._categories = {
            name: column.value_counts().index
            for name, column in known.columns.select_dtypes(exclude="number").items()
        }
        if self._binary:
            self._line = _calibration(_log_odds(known), known.predictions.truth)
            target = known.predictions.truth - self._calibrated(known)
        else:
            target = row_loss(metric, known.predictions)
        matrix = self._matrix(known)
        self._columns = _most_telling(matrix, target)
        self._trees = _Trees(matrix[:, self._columns], target, positive=not self._binary)

    def per_row(self, rows: Sample) -> Floats:
        """The chance of the positive class, or else the expected loss."""
        learned = self._trees.predict(self._matrix(rows)[:, self._columns])
        return np.clip(self._calibrated(rows) + learned, _SURE, 1 - _SURE) if self._binary else learned

    def value(self, rows: Sample, per_row: Floats) -> float:
        """The expected metric. NaN where it is undefined."""
        metric = self._metric
        if self._binary and not metric.custom:
            return float(score_batch(metric, Batch.of(either_way(rows, per_row)))[0])
        if metric.name == "rmse" or metric.loss is not None:
            loss = float(np.average(per_row, weights=rows.weights))
            if metric.name == "rmse":
                return float(np.sqrt(loss))
            return metric.ideal - loss if metric.better == "higher" else loss
        copies = rows.take(np.tile(np.arange(len(rows)), max(_DRAWN_ROWS // len(rows), 1)))
        drawn = self._drawn(copies, np.resize(per_row, len(copies)))
        return float(score_batch(metric, Batch.of(drawn))[0])

    def score(self, rows: Sample) -> Score:
        """The expected metric, and the variance that chance alone will give the real one."""
        per_row = self.per_row(rows)
        value = self.value(rows, per_row)
        # A drawn truth may be next to zero, which MAPE divides by.
        variance = (
            np.nan
            if self._metric.name == "mape"
            else score(self._metric, self._drawn(rows, per_row)).variance
        )
        if not variance > 0:
            variance = score(self._metric, self._known.predictions).variance * len(self._known) / len(rows)
        return Score(value, float(np.nan_to_num(variance)))

    def _drawn(self, rows: Sample, per_row: Floats) -> Predictions:
        """Outcomes that might come. A row borrows that of a labelled row which was about as hard."""
        random, predictions, known = np.random.default_rng(0), rows.predictions, self._known.predictions
        if self._binary:
            return replace(predictions, truth=(random.random(len(rows)) < per_row).astype(np.intp))
        order = np.argsort(self._trees.fitted)
        hardness = self._trees.fitted[order]
        first, last = (np.searchsorted(hardness, per_row, side) for side in ("left", "right"))
        lent = order[
            random.integers((first - _NEIGHBOURS).clip(0), (last + _NEIGHBOURS).clip(max=len(order)))
        ]
        if not predictions.n_classes:
            return replace(predictions, truth=predictions.predicted + (known.truth - known.predicted)[lent])
        if predictions.probabilities is None or known.probabilities is None:
            right = (known.truth == known.predicted)[lent]
            return replace(predictions, truth=np.where(right, predictions.predicted, known.truth[lent]))
        # The class that the model ranks as high as it ranked the lender's true one.
        ranks = (np.argsort(-known.probabilities[lent], axis=1) == known.truth[lent, None]).argmax(axis=1)
        return replace(
            predictions, truth=np.argsort(-predictions.probabilities, axis=1)[np.arange(len(rows)), ranks]
        )

    def _calibrated(self, rows: Sample) -> Floats:
        return np.asarray(scipy.special.expit(self._line[0] + self._line[1] * _log_odds(rows)))

    def _matrix(self, rows: Sample) -> Floats:
        columns: list[Array] = [rows.output, rows.predictions.predicted]
        for name, column in rows.columns.items():
            known = self._categories.get(name)
            columns.append(column.to_numpy(float) if known is None else _codes(known, column))
        return np.asarray(np.nan_to_num(np.column_stack(columns), nan=_BLANK).clip(_BLANK, -_BLANK))


class _Trees:
    """A small booster. A loss is `positive`, and is learned in proportion."""

    def __init__(self, matrix: Floats, target: Floats, *, positive: bool) -> None:
        from sklearn.ensemble import HistGradientBoostingRegressor

        self._mean = float(target.mean())
        self._unit = self._mean if positive else 1.0  # the booster will not split on tiny sums
        self._booster = None
        if np.ptp(target) > 0:
            booster = HistGradientBoostingRegressor(
                loss="poisson" if positive else "squared_error",
                learning_rate=0.2 if positive else 0.15,
                max_iter=25 if positive else 20,
                max_leaf_nodes=8,
                min_samples_leaf=40,
                max_bins=32,
                max_features=0.4,
                random_state=0,
                early_stopping=False,
            )
            with _threads().limit(limits=1):
                self._booster = booster.fit(matrix, target / self._unit)
        self.fitted = self.predict(matrix) if positive else target

    def predict(self, matrix: Floats) -> Floats:
        if self._booster is None:
            return np.full(len(matrix), self._mean)
        with _threads().limit(limits=1):
            return np.asarray(self._booster.predict(matrix) * self._unit)


def row_loss(metric: Metric, predictions: Predictions) -> Floats:
    """The loss that the metric is a mean of, or else the plainest one of the task."""
    loss = metric.loss
    if loss is None and predictions.n_classes:
        loss = (
            losses.wrong
            if predictions.probabilities is None or not metric.needs_probabilities
            else losses.brier
        )
    elif loss is None:
        loss = losses.squared_error if metric.name in ("rmse", "r2") else losses.absolute_error
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(loss(Batch.of(predictions))[0], posinf=0.0))


def either_way(rows: Sample, chances: Floats) -> Predictions:
    """Each row twice: as a positive, then as a negative, weighted by the chance of each."""
    twice = rows.predictions.take(np.tile(np.arange(len(rows)), 2))
    weights = np.r_[chances, 1 - chances] * np.tile(rows.weights, 2)
    return replace(twice, truth=np.repeat([1, 0], len(rows)), weights=weights)


def _log_odds(rows: Sample) -> Floats:
    if rows.predictions.probabilities is None:
        return 2 * rows.output - 1
    return np.asarray(scipy.special.logit(rows.output.clip(_SURE, 1 - _SURE)))


def _calibration(log_odds: Floats, truth: Array) -> Floats:
    """A logistic regression's intercept and slope. A slight penalty keeps them finite."""
    design, line = np.column_stack([np.ones(len(truth)), log_odds]), np.zeros(2)
    for _ in range(25):
        chances = scipy.special.expit(design @ line)
        curvature = design.T @ (design * (chances * (1 - chances))[:, None]) + 0.1 * np.eye(2)
        step = np.linalg.solve(curvature, design.T @ (truth - chances) - 0.1 * line)
        line += step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 1e-6:
            break
    return line


def _codes(known: pd.Index, column: pd.Series) -> Array:
    """By how common each category is. A new one counts as the rarest."""
    codes = known.get_indexer(pd.Index(column))
    return np.where(codes < 0, len(known), codes)


def _most_telling(matrix: Floats, target: Floats) -> Array:
    """The model's outputs, and the columns whose upper half differs most in the target."""
    if matrix.shape[1] <= _MOST_COLUMNS:
        return np.arange(matrix.shape[1])
    upper = matrix > np.median(matrix, axis=0)
    strength = np.abs((target - target.mean()) @ upper) / np.sqrt(upper.sum(axis=0) + 1)
    strength[:2] = np.inf
    return np.sort(np.argsort(-strength)[:_MOST_COLUMNS])


@cache
def _threads() -> ThreadpoolController:
    """Threads make so small a fit slower, many times so on a busy machine."""
    return ThreadpoolController()
