"""The decision threshold, chosen on out-of-sample predictions."""

import numpy as np

from truegauge.arrays import Array, Ints
from truegauge.config.selection import Threshold, ThresholdSetting
from truegauge.metrics.curves import threshold_counts
from truegauge.metrics.predictions import Predictions
from truegauge.validation.outcome import Validation, relabelled

_FOLDS = 5
_MOST_PREDICTIONS = 500_000


def choose_threshold(predictions: Predictions, goal: ThresholdSetting) -> float:
    """Halfway between the last probability that counts as positive and the first that does not."""
    if isinstance(goal, float):
        return goal
    if not len(predictions):
        return 0.5
    levels, true, false = threshold_counts(predictions.take(slice(_MOST_PREDICTIONS)))
    edges = np.r_[np.nextafter(levels[0], 2), (levels[:-1] + levels[1:]) / 2, levels[-1] / 2]
    return float(edges[_best_cut(np.r_[0, true], np.r_[0, false], Threshold() if goal == "f1" else goal)])


def _best_cut(true: Array, false: Array, goal: Threshold) -> int:
    """`true` and `false` count the positives predicted at each cut, from none to all."""
    events = true[-1]
    if goal.false_positive_cost and goal.false_negative_cost:
        return int((goal.false_positive_cost * false + goal.false_negative_cost * (events - true)).argmin())
    if goal.least_recall:
        return int((true >= goal.least_recall * events).argmax())
    if goal.least_precision:
        precision = true[1:] / (true + false)[1:]
        reached = precision >= min(goal.least_precision, precision.max())
        return 1 + int((true[1:] * reached).argmax())
    return 1 + int((true[1:] / (true + false + events)[1:]).argmax())


def with_threshold(validation: Validation, goal: ThresholdSetting, units: Ints) -> Validation:
    """Each row is labelled by a threshold chosen on other rows, so that tuning flatters no score."""
    held_out = validation.out_of_sample
    if held_out.predictions.probabilities is None:  # every fit failed
        return validation
    fold_of = np.random.default_rng(validation.plan.seed).permutation(units.max() + 1) % _FOLDS
    folds = fold_of[units[held_out.rows]]
    others = (np.flatnonzero(folds != fold)[:_MOST_PREDICTIONS] for fold in range(_FOLDS))
    thresholds = np.array([choose_threshold(held_out.predictions.take(rows), goal) for rows in others])

    def labels(predictions: Predictions) -> Array:
        assert predictions.probabilities is not None
        limit = thresholds[folds] if predictions is held_out.predictions else np.median(thresholds)
        return np.asarray(predictions.probabilities[:, 1] >= limit, np.intp)

    return relabelled(validation, labels)
