"""Seeded predictions of a model with some skill."""

import numpy as np

from truegauge.metrics.predictions import Predictions


def random_predictions(task, seed, *, rows=60, ties=False, weights=False, absent=False, graded=False):
    rng = np.random.default_rng(seed)
    weight = rng.uniform(0.2, 3, rows) if weights else None
    groups = np.arange(rows) // 5
    if task == "regression":
        predicted = rng.normal(10, 2, rows).round(0 if ties else 12)
        truth = predicted + rng.normal(0, 1, rows)
        truth = (truth - 10).round().clip(0) if graded else truth
        return Predictions(truth, predicted, None, weight, 0, groups, rng.normal(10, 2, rows))
    classes = 2 if task == "binary" else 4
    truth = rng.integers(classes - absent, size=rows)
    odds = np.exp((rng.normal(size=(rows, classes)) + np.eye(classes)[truth]).round(0 if ties else 12))
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    if classes == 2:
        probabilities[:, 1] = probabilities[:, 1].round(12)
        probabilities[:, 0] = 1 - probabilities[:, 1]
    return Predictions(truth, probabilities.argmax(axis=1), probabilities, weight, classes, groups)
