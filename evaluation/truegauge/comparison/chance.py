"""How predictions compare with chance, whatever metric a project is judged by."""

import math
from typing import NamedTuple

import numpy as np

from truegauge.arrays import Array, Floats
from truegauge.metrics.chances import effective_rows
from truegauge.metrics.predictions import Predictions


class Skill(NamedTuple):
    """1 for a perfect ranking, 0 for chance and -1 for the reverse. NaN where the truth has one value."""

    value: float
    error: float  # that chance alone gives it


def losses(predictions: Predictions) -> Floats:
    """Each row's Brier score, or else whether its class is wrong, or its squared error."""
    truth, classes = predictions.truth, predictions.n_classes
    if not classes:
        return np.asarray((predictions.predicted - truth) ** 2)
    if predictions.probabilities is None:
        return np.asarray(predictions.predicted != truth, float)
    return np.asarray(((predictions.probabilities - np.eye(classes)[truth]) ** 2).sum(axis=1) / 2)


def served_loss(predictions: Predictions) -> float:
    """The Brier score, or the RMSE."""
    mean = float(np.average(losses(predictions), weights=predictions.weights))
    return mean if predictions.n_classes else math.sqrt(mean)


def skill(predictions: Predictions) -> Skill:
    """2 AUC - 1 for two classes, Cohen's kappa for more, and Spearman's correlation for numbers."""
    if predictions.n_classes <= 2:
        return rank_skill(
            predictions.outputs[:, -1],
            predictions.truth,
            binary=predictions.n_classes == 2,
            weights=predictions.weights,
        )
    rows = predictions.effective_rows
    weights = _weights(predictions.weights, len(predictions))
    actual, predicted = (
        np.bincount(each, weights, predictions.n_classes) / weights.sum()
        for each in (predictions.truth, predictions.predicted)
    )
    if np.count_nonzero(actual) == 1:
        return Skill(math.nan, math.nan)
    by_chance = float(actual @ predicted)
    right = float(np.average(predictions.truth == predictions.predicted, weights=weights))
    return Skill(
        (right - by_chance) / (1 - by_chance), math.sqrt(max(by_chance, 1 / rows) / (1 - by_chance) / rows)
    )


def rank_skill(scores: Array, truth: Array, *, binary: bool, weights: Floats | None = None) -> Skill:
    weights = _weights(weights, len(truth))
    if len(truth) < 2 or np.ptp(truth[weights > 0]) == 0:
        return Skill(math.nan, math.nan)
    ranks = centred_ranks(scores, weights)
    if binary:
        positive, negative = weights[truth == 1], weights[truth != 1]
        value = 2 * (positive @ ranks[truth == 1]) / (positive.sum() * negative.sum())
        ones, zeros = effective_rows(positive), effective_rows(negative)
        return Skill(float(value), math.sqrt((ones + zeros + 1) / (3 * ones * zeros)))
    actual = centred_ranks(truth, weights)
    size = math.sqrt(float(weights @ ranks**2) * float(weights @ actual**2))
    value = float(weights @ (ranks * actual)) / size if size else 0.0
    return Skill(value, 1 / math.sqrt(effective_rows(weights) - 1))


def _weights(given: Floats | None, rows: int) -> Floats:
    return given if given is not None and given.any() else np.ones(rows)


def centred_ranks(values: Array, weights: Floats | None = None) -> Floats:
    """Half of the weight below each value, less half of that above it."""
    places = np.unique(values, return_inverse=True)[1]
    tied = np.bincount(places, weights)
    return np.asarray(np.cumsum(tied) - tied / 2 - tied.sum() / 2)[places]
