"""Metrics that are a function of sums of each row's loss, and the calibration slope."""

import numpy as np

from truegauge.arrays import Array, Floats
from truegauge.metrics.metric import Batch, Measured, RowLoss

EPSILON = float(np.finfo(float).eps)

_MOST_STEPS = 40
_LAST_STEP = 1e-6  # Newton's error after a step is about the square of that step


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


def pinball(batch: Batch, quantile: float) -> Array:
    short = batch.truth - batch.predicted
    return np.asarray(np.maximum(quantile * short, (quantile - 1) * short))


def cost(batch: Batch, false_positive: float, false_negative: float) -> Array:
    return np.asarray(wrong(batch) * np.where(batch.truth == 1, false_negative, false_positive))


def _ratio_of_sums(batch: Batch, above: Array, below: Array) -> Measured:
    total = batch.sum(below)
    value = batch.sum(above) / total
    return Measured(value, lambda: (above - value[:, None] * below) / total[:, None])


def wape(batch: Batch) -> Measured:
    return _ratio_of_sums(batch, absolute_error(batch), np.abs(batch.truth))


def bias(batch: Batch) -> Measured:
    return _ratio_of_sums(batch, batch.predicted - batch.truth, np.abs(batch.truth))


def relative_mae(batch: Batch) -> Measured:
    """On the rows that have a naive forecast, which the first of a series do not."""
    assert batch.naive is not None
    known = np.isfinite(batch.naive)
    naive_errors = np.where(known, np.abs(batch.truth - batch.naive), 0)
    return _ratio_of_sums(batch, known * absolute_error(batch), naive_errors)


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


def calibration_slope(batch: Batch) -> Measured:
    return _logistic_slope(batch) if batch.n_classes else _linear_slope(batch)


def _linear_slope(batch: Batch) -> Measured:
    x, squares = centred(batch, batch.predicted)
    y = batch.truth - batch.mean(batch.truth)[:, None]
    slope = batch.sum(x * y) / squares
    return Measured(slope, lambda: x * (y - slope[:, None] * x) / squares[:, None])


def _logistic_slope(batch: Batch) -> Measured:
    log_odds = np.log(np.maximum(batch.probability(1), EPSILON) / np.maximum(batch.probability(0), EPSILON))
    x = log_odds - batch.mean(log_odds)[:, None]
    positive = np.broadcast_to(batch.truth == 1, x.shape)
    intercept, slope = _newton(x, positive, batch.weights)

    def influence() -> Floats:
        chance = 1 / (1 + np.exp(-intercept[:, None] - slope[:, None] * x))
        curvature = batch.weights * chance * (1 - chance)
        offset = x - (np.vecdot(curvature, x) / curvature.sum(axis=1))[:, None]
        return np.asarray(offset * (positive - chance) / np.vecdot(curvature, offset**2)[:, None])

    return Measured(slope, influence)


def _overlap(x: Floats, positive: Array, weights: Floats) -> Array:
    """Whether the classes' scores overlap. If not, the likelihood has no maximum."""
    present = weights > 0
    first, second = (np.where(present & side, x, np.nan) for side in (positive, ~positive))
    lowest, highest = np.fmin.reduce, np.fmax.reduce
    return np.asarray((lowest(first, 1) < highest(second, 1)) & (lowest(second, 1) < highest(first, 1)))


def _newton(x: Floats, positive: Array, weights: Floats) -> tuple[Floats, Floats]:
    """The intercept and slope. Steps start from zero, where curvature is greatest, so none overshoots."""
    fitted = np.full((2, len(x)), np.nan)
    active = np.flatnonzero(_overlap(x, positive, weights))
    x, weights, positive = x[active], weights[active], positive[active]
    weighted_x = weights * x
    weighted_xx = weighted_x * x
    events, events_x = np.vecdot(weights, positive), np.vecdot(weighted_x, positive)
    intercept, slope = np.zeros((2, len(active)))
    for _ in range(_MOST_STEPS):
        if not len(active):
            break
        chance = np.exp(-slope[:, None] * x - intercept[:, None])
        chance += 1
        np.reciprocal(chance, out=chance)
        by_intercept, by_slope = events - np.vecdot(weights, chance), events_x - np.vecdot(weighted_x, chance)
        chance *= 1 - chance
        a, b, c = (np.vecdot(moment, chance) for moment in (weights, weighted_x, weighted_xx))
        step = (a * by_slope - b * by_intercept) / (a * c - b * b)
        shift = (by_intercept - b * step) / a
        intercept, slope = intercept + shift, slope + step
        done = np.abs(step) + np.abs(shift) <= _LAST_STEP * (1 + np.abs(slope))
        fitted[:, active[done]] = intercept[done], slope[done]
        if 2 * done.sum() >= len(done):
            active, x, weights, weighted_x, weighted_xx, events, events_x, intercept, slope = (
                each[~done]
                for each in (active, x, weights, weighted_x, weighted_xx, events, events_x, intercept, slope)
            )
    return fitted[0], fitted[1]
