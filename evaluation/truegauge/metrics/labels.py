"""Metrics of predicted classes, all read from one table of counts."""

from typing import Literal

import numpy as np

from truegauge.arrays import Floats
from truegauge.metrics.batch import Batch, Measured, along

Ratio = Literal["precision", "recall", "f1"]

# Each is correct rows over a blend of predicted and actual rows. This is the predicted rows' share.
_BLEND = {"precision": 1.0, "recall": 0.0, "f1": 0.5}


def accuracy(batch: Batch) -> Measured:
    correct, _, actual = batch.counts
    value = correct.sum(axis=1) / actual.sum(axis=1)
    return Measured(value, lambda: ((batch.truth == batch.predicted) - value[:, None]) / batch.total[:, None])


def ratio(batch: Batch, kind: Ratio, macro: bool) -> Measured:
    """For the positive class, or the mean over the classes for which it is defined."""
    correct, predicted, actual = batch.counts
    blend = _BLEND[kind]
    base = blend * predicted + (1 - blend) * actual
    counted = base > 0
    if not macro:
        counted[:, 0] = False
    each = np.where(counted, correct / base, 0)
    classes = counted.sum(axis=1)

    def influence() -> Floats:
        gain = np.where(counted, 1 / (base * classes[:, None]), 0)
        loss = gain * each
        return np.asarray(
            along(gain, batch.truth) * (batch.truth == batch.predicted)
            - along(blend * loss, batch.predicted)
            - along((1 - blend) * loss, batch.truth)
        )

    return Measured(each.sum(axis=1) / classes, influence)


def f1_macro_harmonic(batch: Batch) -> Measured:
    precision, recall = ratio(batch, "precision", True), ratio(batch, "recall", True)
    both = precision.value + recall.value
    both[both == 0] = 1  # nothing is correct, and the score is 0

    def influence() -> Floats:
        by_precision, by_recall = (recall.value / both) ** 2, (precision.value / both) ** 2
        return 2 * (by_precision[:, None] * precision.influence() + by_recall[:, None] * recall.influence())

    return Measured(2 * precision.value * recall.value / both, influence)
