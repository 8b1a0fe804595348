"""Metrics that are a mean of each row's loss, or a function of such means."""

from collections.abc import Callable

import numpy as np

from truegauge.arrays import Array, Floats
from truegauge.metrics.batch import Batch, Measured

EPSILON = float(np.finfo(float).eps)
RowLoss = Callable[[Batch], Array]


def mean_loss(batch: Batch, loss: RowLoss) -> Measured:
    losses = loss(batch)
    value = batch.mean(losses)
    return Measured(value, lambda: (losses - value[:, None]) / batch.total[:, None])


def wrong(batch: Batch) -> Array:
    return np.asarray(batch.truth != batch.predicted, float)


def log_loss(batch: Batch) -> Array:
    given = batch.probability(0)
    for position in range(1, batch.n_classes):
        given = np.where(batch.truth == position, batch.probability(position), given)
    return np.asarray(-np.log(given.clip(EPSILON, 1 - EPSILON)))


def brier(batch: Batch) -> Array:
    positions = range(1 if batch.n_classes == 2 else 0, batch.n_classes)
    return np.asarray(sum((batch.probability(k) - (batch.truth == k)) ** 2 for k in positions))


def squared_error(batch: Batch) -> Array:
    return np.asarray((batch.truth - batch.predicted) ** 2)


def absolute_error(batch: Batch) -> Array:
    return np.asarray(np.abs(batch.truth - batch.predicted))


def relative_error(batch: Batch) -> Array:
    # Padding may hold a zero, which must not spoil the sets that leave it out.
    return np.where(batch.weights > 0, absolute_error(batch) / np.abs(batch.truth), 0)


def rmse(batch: Batch) -> Measured:
    squared = mean_loss(batch, squared_error)
    value = np.sqrt(squared.value)
    return Measured(value, lambda: squared.influence() / np.where(value > 0, 2 * value, 1)[:, None])


def centred(batch: Batch, values: Array) -> tuple[Floats, Floats]:
    """Deviations from each set's mean, and their sum of squares: NaN where the values are constant."""
    mean = batch.mean(values)
    deviations = values - mean[:, None]
    squares = batch.sum(deviations**2)
    return deviations, np.where(squares > batch.total * (1e-13 * mean) ** 2, squares, np.nan)


def r2(batch: Batch) -> Measured:
    errors = squared_error(batch)
    deviations, squares = centred(batch, batch.truth)
    unexplained = batch.sum(errors) / squares
    return Measured(
        1 - unexplained, lambda: (unexplained[:, None] * deviations**2 - errors) / squares[:, None]
    )
