"""Metrics at one cut through the ranked rows: a team's capacity, a false-positive rate, or the widest gap."""

from typing import NamedTuple

import numpy as np

from truegauge.arrays import Floats
from truegauge.metrics.classification import ScoreOrder
from truegauge.metrics.metric import Batch, Measured, along

_ROUNDING = 1 + 1e-12


class Amount(NamedTuple):
    """A share of some rows, or a count of them."""

    size: float
    is_share: bool

    def of(self, total: Floats) -> Floats:
        return self.size * total if self.is_share else np.minimum(self.size, total)


class _Cut:
    """The highest scores, down to where a budget is spent. Every row counts against it, or only negatives."""

    def __init__(self, batch: Batch, amount: Amount, *, of_negatives: bool) -> None:
        self.ranking = ScoreOrder(batch.probability(1))
        self.weights = self.ranking.sort(batch.weights)
        self.positive = self.ranking.sort(batch.truth) == 1
        self._of_negatives = of_negatives
        self._counted = ~self.positive if of_negatives else np.ones_like(self.positive)
        self._spent = self.weights * self._counted
        self._higher, self._level = self.ranking.above(self._spent)
        self.total = self._level[:, -1:]
        self.budget = amount.of(self.total)
        self.flagged = self._flagged(self.budget)
        self.found = self._found(self.flagged)

    def _flagged(self, budget: Floats) -> Floats:
        """How much of each row is above the cut. Tied rows share the last places, but never a threshold."""
        return self._within(budget) if self._of_negatives else self._shared(budget)

    def _within(self, budget: Floats) -> Floats:
        return (self._level <= budget * _ROUNDING).astype(float)

    def _shared(self, budget: Floats) -> Floats:
        tied = self._level - self._higher
        return np.where(tied > 0, (budget - self._higher) / tied, self._within(budget)).clip(0, 1)

    def _found(self, flagged: Floats) -> Floats:
        return np.asarray(np.vecdot(self.weights * self.positive, flagged)[:, None])

    def gain(self) -> Floats:
        """What each row adds to the positives found, less those that it pushes below the cut."""
        # The one row at the cut says little of what lies there, so a band around it stands in.
        row_weight = np.vecdot(self._spent, self._spent)[:, None] / self.total
        rows = np.minimum(self.budget, self.total - self.budget) / row_weight
        reach = row_weight * (rows + 1) ** (2 / 3)
        low, high = np.maximum(self.budget - reach, 0), np.minimum(self.budget + reach, self.total)
        slope = (self._found(self._flagged(high)) - self._found(self._flagged(low))) / (high - low)
        # A threshold rests on the first negative that it leaves out, so that one moves it too.
        placing = self._shared(self.budget + row_weight) if self._of_negatives else self.flagged
        share = np.vecdot(self._spent, placing)[:, None] / self.total
        return np.asarray(self.positive * self.flagged - slope * self._counted * (placing - share))


def precision_top(batch: Batch, amount: Amount) -> Measured:
    cut = _Cut(batch, amount, of_negatives=False)
    value = np.minimum(cut.found / cut.budget, 1)
    return Measured(value[:, 0], lambda: cut.ranking.unsort(cut.gain() / cut.budget - value / cut.total))


def recall_at(batch: Batch, amount: Amount, of_negatives: bool) -> Measured:
    cut = _Cut(batch, amount, of_negatives=of_negatives)
    positives = np.vecdot(cut.weights, cut.positive)[:, None]
    value = np.where(cut.total > 0, np.minimum(cut.found / positives, 1), np.nan)
    return Measured(value[:, 0], lambda: cut.ranking.unsort((cut.gain() - value * cut.positive) / positives))


def ks(batch: Batch) -> Measured:
    """The two-sample Kolmogorov-Smirnov statistic of the classes' scores."""
    ranking = ScoreOrder(batch.probability(1))
    weights, positive = ranking.sort(batch.weights), ranking.sort(batch.truth) == 1
    true, false = (ranking.above(weights * side)[1] for side in (positive, ~positive))
    positives, negatives = true[:, -1:], false[:, -1:]
    gaps = true / positives - false / negatives
    widest = np.abs(gaps).argmax(axis=1, keepdims=True)
    gap = along(gaps, widest)

    def influence() -> Floats:
        true_above, false_above = along(true, widest), along(false, widest)
        flagged = true + false <= true_above + false_above
        of_positive = (flagged - true_above / positives) / positives
        of_negative = (false_above / negatives - flagged) / negatives
        return ranking.unsort(np.sign(gap) * np.where(positive, of_positive, of_negative))

    return Measured(np.abs(gap[:, 0]), influence)
