"""Metrics of how well each group's rows are ranked, as a search's results are.

Tied scores count as the mean over all their orders. A group weighs as much as its mean row.
"""

from collections.abc import Callable

import numpy as np
import scipy

from truegauge.arrays import Array, Floats, Ints
from truegauge.metrics.metric import Batch, Measured


class Lists:
    """The rows of every set's groups in one flat array, each group from its highest score down."""

    def __init__(self, batch: Batch) -> None:
        shape = batch.weights.shape
        scores = batch.probability(1) if batch.n_classes else batch.predicted
        cells = np.flatnonzero(batch.weights)
        codes = batch.group_codes + np.arange(shape[0])[:, None] * (batch.group_codes.max() + 2)
        keys, scores, gains = (
            np.broadcast_to(each, shape).ravel()[cells] for each in (codes, scores, batch.truth)
        )
        order = np.lexsort((-scores, keys))
        keys, scores = keys[order], scores[order]
        opens_group = np.diff(keys, prepend=-2) != 0
        opens_tie = opens_group | (np.diff(scores, prepend=np.nan) != 0)
        self.cells, self.gains = cells[order], gains[order].astype(float)
        self.starts, self.group = np.flatnonzero(opens_group), opens_group.cumsum() - 1
        self._tie_starts, self._tie = np.flatnonzero(opens_tie), opens_tie.cumsum() - 1
        self.rank = np.arange(len(cells)) - self.starts[self.group] + 1

    def by_group(self, values: Array) -> Floats:
        return np.bincount(self.group, values, len(self.starts)).astype(float)

    def in_tie(self, values: Array | None = None) -> Array:
        """For each row, the sum over the rows that it ties with, or their number."""
        return np.asarray(np.bincount(self._tie, values)[self._tie])

    def place_in_tie(self) -> Ints:
        return np.asarray(np.arange(len(self._tie)) - self._tie_starts[self._tie])

    def relevant_above(self) -> Ints:
        """For each row, how many relevant rows of its group have a higher score."""
        before = np.r_[0, np.cumsum(self.gains > 0)]
        return np.asarray(before[self._tie_starts[self._tie]] - before[self.starts[self.group]])


def ndcg(lists: Lists, depth: float) -> Floats:
    discounts = (lists.rank <= depth) / np.log2(lists.rank + 1)
    best = lists.gains[np.lexsort((-lists.gains, lists.group))]
    shared = lists.in_tie(lists.gains) / lists.in_tie()
    return lists.by_group(shared * discounts) / lists.by_group(best * discounts)


def average_precision(lists: Lists, depth: float) -> Floats:
    """McSherry and Najork's formula for ties. It divides by all the relevant rows, as trec_eval does."""
    relevant = lists.gains > 0
    tied, hits = lists.in_tie(), lists.in_tie(relevant)
    found = lists.relevant_above() + 1 + lists.place_in_tie() * (hits - 1) / np.maximum(tied - 1, 1)
    precisions = (lists.rank <= depth) * hits / tied * found / lists.rank
    return lists.by_group(precisions) / lists.by_group(relevant)


def reciprocal_rank(lists: Lists, depth: float) -> Floats:
    tied, hits, place = lists.in_tie(), lists.in_tie(lists.gains > 0), lists.place_in_tie()
    first = (lists.relevant_above() == 0) & (hits > 0) & (place + hits <= tied) & (lists.rank <= depth)
    tied, hits, place = tied[first], hits[first], place[first]
    # The chance that the first relevant row is at this place: the others must all come after it.
    chances = np.zeros(len(first))
    chances[first] = np.exp(_log_choose(tied - place - 1, hits - 1) - _log_choose(tied, hits))
    return lists.by_group(chances / lists.rank)


def _log_choose(count: Array, chosen: Array) -> Floats:
    return np.asarray(
        scipy.special.gammaln(count + 1)
        - scipy.special.gammaln(chosen + 1)
        - scipy.special.gammaln(count - chosen + 1)
    )


def mean_over_groups(batch: Batch, of_group: Callable[[Lists, float], Floats], depth: float) -> Measured:
    """The mean over the groups that have a relevant row."""
    lists, (sets, width) = Lists(batch), batch.weights.shape
    judged = lists.by_group(lists.gains > 0) > 0
    values = np.where(judged, np.minimum(of_group(lists, depth), 1), 0)
    weights = judged * lists.by_group(batch.weights.ravel()[lists.cells]) / np.bincount(lists.group)
    owner = lists.cells[lists.starts] // width
    total = np.bincount(owner, weights, sets)
    unfit = batch.sum((batch.truth < 0) | (batch.group_codes < 0)) > 0
    value = np.where(unfit, np.nan, np.bincount(owner, weights * values, sets) / total)

    def influence() -> Floats:
        # A group's first row carries all its influence, so any sum of squares over rows is one over groups.
        first = np.minimum.reduceat(lists.cells, lists.starts)
        result = np.zeros(sets * width)
        result[first] = weights * (values - value[owner]) / total[owner] / batch.weights.ravel()[first]
        return result.reshape(sets, width)

    return Measured(value, influence)
