"""Curves and the confusion matrix. A curve sets one class, by default the positive, against the rest."""

from typing import NamedTuple

import numpy as np

from truegauge.arrays import Floats
from truegauge.errors import InputError
from truegauge.metrics.predictions import Predictions, weights_of


class RocCurve(NamedTuple):
    false_positive_rate: Floats
    true_positive_rate: Floats
    threshold: Floats


class PrecisionRecallCurve(NamedTuple):
    recall: Floats
    precision: Floats
    threshold: Floats


class CalibrationCurve(NamedTuple):
    predicted: Floats
    observed: Floats
    weight: Floats


def threshold_counts(predictions: Predictions, positive: int = 1) -> tuple[Floats, Floats, Floats]:
    """Each distinct probability from the highest down, with the true and false positives at or above it."""
    scores, events, weights = _one_class(predictions, positive)
    thresholds, position = np.unique(-scores, return_inverse=True)
    true, false = (np.bincount(position, weights * side).cumsum(dtype=float) for side in (events, 1 - events))
    return -thresholds, true, false


def roc_curve(predictions: Predictions, positive: int = 1) -> RocCurve:
    """The curve from (0, 0) to (1, 1). A rate is NaN if its class has no rows."""
    thresholds, true, false = threshold_counts(predictions, positive)
    with np.errstate(invalid="ignore"):
        return RocCurve(np.r_[0, false] / false[-1], np.r_[0, true] / true[-1], np.r_[np.inf, thresholds])


def precision_recall_curve(predictions: Predictions, positive: int = 1) -> PrecisionRecallCurve:
    """One point per distinct probability, in order of rising recall."""
    thresholds, true, false = threshold_counts(predictions, positive)
    with np.errstate(invalid="ignore"):
        return PrecisionRecallCurve(true / true[-1], true / (true + false), thresholds)


def calibration_curve(predictions: Predictions, positive: int = 1, bins: int = 10) -> CalibrationCurve:
    """Mean probability and observed rate, in bins that hold about equally many rows."""
    scores, events, weights = _one_class(predictions, positive)
    position = np.searchsorted(np.quantile(scores, np.linspace(0, 1, bins + 1)[1:-1]), scores)
    weight, predicted, observed = (np.bincount(position, weights * each) for each in (1, scores, events))
    filled = weight > 0
    total = weight[filled].astype(float)
    return CalibrationCurve(predicted[filled] / total, observed[filled] / total, total)


def as_two_classes(predictions: Predictions) -> Predictions:
    """The predictions as a yes or no. With several classes, the event is that the likeliest is right."""
    if predictions.n_classes == 2 or predictions.probabilities is None:
        return predictions
    stated = predictions.probabilities.max(axis=1)
    right = (predictions.probabilities.argmax(axis=1) == predictions.truth) * 1
    return Predictions(right, right, np.c_[1 - stated, stated], predictions.weights, 2)


def confusion_matrix(predictions: Predictions) -> Floats:
    """Weights of rows, by true class down and predicted class across."""
    classes = predictions.n_classes
    cells = predictions.truth.astype(np.intp) * classes + predictions.predicted.astype(np.intp)
    return np.bincount(cells, predictions.weights, classes**2).reshape(classes, classes).astype(float)


def _one_class(predictions: Predictions, positive: int) -> tuple[Floats, Floats, Floats]:
    if predictions.probabilities is None:
        raise InputError("This curve needs predicted probabilities, and the model gives none.")
    weights = weights_of(predictions)
    kept = weights > 0
    return (
        predictions.probabilities[kept, positive],
        (predictions.truth[kept] == positive) * 1.0,
        weights[kept],
    )
