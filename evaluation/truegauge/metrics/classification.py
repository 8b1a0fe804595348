"""Metrics of predicted classes, from one table of counts, and of how the probabilities rank the rows."""

from functools import partial
from typing import Literal

import numpy as np

from truegauge.arrays import Array, Floats
from truegauge.metrics.metric import Batch, Measured, along, average

Ratio = Literal["precision", "recall", "f1"]

# Each is correct rows over a blend of predicted and actual rows. This is the predicted rows' share.
_BLEND = {"precision": 1.0, "recall": 0.0, "f1": 0.5}


def accuracy(batch: Batch) -> Measured:
    correct, _, actual = batch.counts
    value = correct.sum(axis=1) / actual.sum(axis=1)
    return Measured(value, lambda: ((batch.truth == batch.predicted) - value[:, None]) / batch.total[:, None])


def ratio(batch: Batch, kind: Ratio, macro: bool) -> Measured:
    """Precision, recall or F1 of the positive class, or its mean over the classes where it is defined."""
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


class ScoreOrder:
    """Each set's rows from the highest score down."""

    def __init__(self, scores: Floats) -> None:
        self.order = np.argsort(-scores, axis=1)
        ordered = along(scores, self.order)
        opens = np.ones(ordered.shape, bool)
        np.not_equal(ordered[:, 1:], ordered[:, :-1], out=opens[:, 1:])
        self.ties: tuple[Array, Array] | None = None  # where each row's run of equal scores starts and ends
        if not opens.all():
            starts = np.flatnonzero(opens)
            lengths = np.diff(starts, append=opens.size)
            starts %= len(opens[0])
            first, last = (edge.repeat(lengths).reshape(opens.shape) for edge in (starts, starts + lengths))
            self.ties = first, last

    def sort(self, values: Array) -> Array:
        return along(values, self.order)

    def unsort(self, values: Floats) -> Floats:
        restored = np.empty_like(values)
        np.put_along_axis(restored, self.order, values, axis=1)
        return restored

    def above(self, weights: Floats) -> tuple[Floats, Floats]:
        """The sorted weights summed over higher scores, and over higher or equal ones."""
        running = np.zeros((len(weights), weights.shape[1] + 1))
        np.cumsum(weights, axis=1, out=running[:, 1:])
        if self.ties is None:
            return running[:, :-1], running[:, 1:]
        return along(running, self.ties[0]), along(running, self.ties[1])


def _positive_classes(batch: Batch) -> range:
    return range(1 if batch.n_classes == 2 else 0, batch.n_classes)


def roc_auc(batch: Batch, pairs: bool = False) -> Measured:
    """Each class against the rest, or against each other class; ties count a half."""
    parts = []
    for position in _positive_classes(batch):
        ranking = ScoreOrder(batch.probability(position))
        truth, weights = ranking.sort(batch.truth), ranking.sort(batch.weights)
        others = [other for other in range(batch.n_classes) if other != position] if pairs else [None]
        for other in others:
            value = _area(ranking, truth, weights, position, other)
            parts.append(Measured(value, partial(_delong, ranking, truth, weights, position, other, value)))
    return average(parts)


def _sides(truth: Array, position: int, other: int | None) -> tuple[Array, Array]:
    return truth == position, truth != position if other is None else truth == other


def _area(ranking: ScoreOrder, truth: Array, weights: Floats, position: int, other: int | None) -> Floats:
    positive, negative = (weights * side for side in _sides(truth, position, other))
    higher, level = ranking.above(positive)
    wins = np.vecdot(negative, higher) + np.vecdot(negative, level)
    return np.asarray(wins / (2 * level[:, -1] * negative.sum(axis=1)))


def _delong(
    ranking: ScoreOrder, truth: Array, weights: Floats, position: int, other: int | None, area: Floats
) -> Floats:
    """Placement values, scaled so that the usual variance of an influence is exactly DeLong's."""
    positive, negative = _sides(truth, position, other)
    rows = np.count_nonzero(weights, axis=1, keepdims=True)
    influence = np.zeros_like(weights)
    for own, opposite, sign in ((negative, positive, 1), (positive, negative, -1)):
        higher, level = ranking.above(weights * opposite)
        share_above = (higher + level) / (2 * level[:, -1:])
        own_weights = weights * own
        count = np.count_nonzero(own_weights, axis=1, keepdims=True)
        scale = np.sqrt(count / np.maximum(count - 1, 1) * (rows - 1) / rows)
        placement = sign * (share_above - 0.5) + (0.5 - area[:, None])
        influence += own * placement * (scale / own_weights.sum(axis=1, keepdims=True))
    return ranking.unsort(influence)


def average_precision(batch: Batch) -> Measured:
    return average([_average_precision(batch, position) for position in _positive_classes(batch)])


def _average_precision(batch: Batch, position: int) -> Measured:
    ranking = ScoreOrder(batch.probability(position))
    is_positive, weights = ranking.sort(batch.truth) == position, ranking.sort(batch.weights)
    positive = weights * is_positive
    found, flagged = ranking.above(positive)[1], ranking.above(weights)[1]
    flagged = np.where(flagged > 0, flagged, 1)
    precision = found / flagged
    if batch.chances is not None:
        # The rows that a label stands for do not share its rank. Counted there, they would flatter it.
        others = positive * (1 - ranking.sort(batch.chances))
        precision = (found - others) / (flagged - others)
    value = np.vecdot(positive, precision) / found[:, -1]

    def at_or_below(terms: Floats) -> Floats:
        return np.asarray(terms.sum(axis=1, keepdims=True) - ranking.above(terms)[0])

    def influence() -> Floats:
        gain = is_positive * (precision - value[:, None] + at_or_below(positive / flagged))
        return ranking.unsort((gain - at_or_below(positive * precision / flagged)) / found[:, -1:])

    return Measured(value, influence)
