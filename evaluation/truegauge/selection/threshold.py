"""Scores at a decision threshold that was chosen on other rows."""

import numpy as np

from truegauge.arrays import Array, Ints
from truegauge.config.selection import ThresholdSetting
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.thresholds import MOST_PREDICTIONS, choose_threshold
from truegauge.validation.outcome import Validation, relabelled

_FOLDS = 5


def with_threshold(validation: Validation, goal: ThresholdSetting, units: Ints) -> Validation:
    """Each row is labelled by a threshold chosen on other rows, so that tuning flatters no score."""
    held_out = validation.out_of_sample
    if held_out.predictions.probabilities is None:  # every fit failed
        return validation
    fold_of = np.random.default_rng(validation.plan.seed).permutation(units.max() + 1) % _FOLDS
    folds = fold_of[units[held_out.rows]]
    others = (np.flatnonzero(folds != fold)[:MOST_PREDICTIONS] for fold in range(_FOLDS))
    thresholds = np.array([choose_threshold(held_out.predictions.take(rows), goal) for rows in others])

    def labels(predictions: Predictions) -> Array:
        assert predictions.probabilities is not None
        limit = thresholds[folds] if predictions is held_out.predictions else np.median(thresholds)
        return np.asarray(predictions.probabilities[:, 1] >= limit, np.intp)

    return relabelled(validation, labels)
