"""How predictions compare with chance, whatever metric a project is judged by."""

import math
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from truegauge.arrays import Array, Floats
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
        return rank_skill(predictions.outputs[:, -1], predictions.truth, binary=predictions.n_classes == 2)
    rows = len(predictions)
    actual, predicted = (
        np.bincount(each, minlength=predictions.n_classes) / rows
        for each in (predictions.truth, predictions.predicted)
    )
    if actual.max() == 1:
        return Skill(math.nan, math.nan)
    by_chance, right = float(actual @ predicted), float(np.mean(predictions.truth == predictions.predicted))
    return Skill(
        (right - by_chance) / (1 - by_chance), math.sqrt(max(by_chance, 1 / rows) / (1 - by_chance) / rows)
    )


def rank_skill(scores: Array, truth: Array, *, binary: bool) -> Skill:
    rows = len(truth)
    if rows < 2 or np.ptp(truth) == 0:
        return Skill(math.nan, math.nan)
    ranks = rankdata(scores) - (rows + 1) / 2
    if binary:
        pairs = int(truth.sum()) * int(rows - truth.sum())
        return Skill(float(2 * ranks[truth == 1].sum() / pairs), math.sqrt((rows + 1) / (3 * pairs)))
    actual = rankdata(truth) - (rows + 1) / 2
    size = math.sqrt(float(ranks @ ranks) * float(actual @ actual))
    return Skill(float(ranks @ actual) / size if size else 0.0, 1 / math.sqrt(rows - 1))
