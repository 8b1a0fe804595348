"""The decision threshold that meets a goal."""

from dataclasses import replace

import numpy as np

from truegauge.arrays import Array
from truegauge.config.selection import Threshold, ThresholdSetting
from truegauge.errors import InputError
from truegauge.metrics.curves import threshold_counts
from truegauge.metrics.predictions import Predictions

MOST_PREDICTIONS = 500_000


def choose_threshold(predictions: Predictions, goal: ThresholdSetting) -> float:
    """Halfway between the last probability that counts as positive and the first that does not."""
    if isinstance(goal, float):
        return goal
    if not len(predictions):
        return 0.5
    levels, true, false = threshold_counts(predictions)
    edges = np.r_[np.nextafter(levels[0], 2), (levels[:-1] + levels[1:]) / 2, levels[-1] / 2]
    return float(edges[_best_cut(np.r_[0, true], np.r_[0, false], Threshold() if goal == "f1" else goal)])


def _best_cut(true: Array, false: Array, goal: Threshold) -> int:
    """`true` and `false` count the positives predicted at each cut, from none to all."""
    events = true[-1]
    if goal.false_positive_cost and goal.false_negative_cost:
        return int((goal.false_positive_cost * false + goal.false_negative_cost * (events - true)).argmin())
    if goal.top:
        return int(np.abs(true + false - goal.top * (events + false[-1])).argmin())
    if goal.least_recall:
        return int((true >= goal.least_recall * events).argmax())
    if goal.least_precision:
        precision = true[1:] / (true + false)[1:]
        reached = precision >= min(goal.least_precision, precision.max())
        return 1 + int((true[1:] * reached).argmax())
    return 1 + int((true[1:] / (true + false + events)[1:]).argmax())


def flagged_by(predictions: Predictions, goal: ThresholdSetting) -> Predictions:
    """A test set's rows at a threshold that reads none of their labels, and so flatters no score.

    For costs, that is the best threshold if the probabilities are calibrated.
    """
    assert predictions.probabilities is not None
    if isinstance(goal, Threshold) and goal.costs:
        threshold = goal.costs[0] / sum(goal.costs)
    elif isinstance(goal, Threshold) and goal.top:
        threshold = choose_threshold(predictions, goal)
    elif isinstance(goal, Threshold | str):
        raise InputError(
            "This threshold would be tuned on the rows that test it.",
            "Give the threshold as a number (--threshold), as a share in `top`, or as the two costs.",
        )
    else:
        threshold = goal
    return replace(predictions, predicted=(predictions.probabilities[:, 1] >= threshold).astype(np.intp))
