"""Prediction intervals for a number, by conformal prediction."""

from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from truegauge.arrays import Floats
from truegauge.metrics.predictions import Predictions

_MOST_RANGES = 10
_MISSES_PER_RANGE = 30
_MISSES_TO_RENEW = 5  # at each end


class Band(BaseModel):
    """How far the truth fell from out-of-sample predictions, for each range of predictions."""

    model_config = ConfigDict(frozen=True)

    level: float
    edges: tuple[float, ...]  # between the ranges
    below: tuple[float, ...]
    above: tuple[float, ...]
    floor: float | None = None

    @classmethod
    def learn(cls, unseen: Predictions, level: float, floor: float | None = None) -> Self:
        """With weights, the band holds that share of the weight."""
        weights = np.ones(len(unseen))
        if unseen.weights is not None and unseen.weights.any():
            counted = unseen.weights > 0
            weights, unseen = unseen.weights[counted], unseen.take(counted)
        predicted, errors = unseen.predicted, unseen.truth - unseen.predicted
        count = int(np.clip(unseen.effective_rows * (1 - level) // _MISSES_PER_RANGE, 1, _MOST_RANGES))
        edges: list[float] = []
        for edge in _quantiles(predicted, weights, np.arange(1, count) / count):
            # Tied predictions must not leave a range with next to no rows.
            before = weights[(predicted > (edges[-1] if edges else -np.inf)) & (predicted <= edge)].sum()
            if min(before, weights[predicted > edge].sum()) >= weights.sum() / count / 2:
                edges.append(float(edge))
        ranges = [np.searchsorted(edges, predicted) == each for each in range(len(edges) + 1)]
        below = [_reach(-errors[rows], weights[rows], (1 + level) / 2) for rows in ranges]
        above = [_reach(errors[rows], weights[rows], (1 + level) / 2) for rows in ranges]
        return cls(level=level, edges=tuple(edges), below=below, above=above, floor=floor)

    def renewed(self, unseen: Predictions) -> Self:
        """From later errors, if they are enough to place both ends."""
        if unseen.effective_rows < _MISSES_TO_RENEW * fewest_rows(self.level):
            return self
        return self.learn(unseen, self.level, self.floor if unseen.truth.min() >= 0 else None)

    def around(self, predicted: Floats) -> tuple[Floats, Floats]:
        ranges = np.searchsorted(self.edges, predicted)
        low, high = predicted - np.take(self.below, ranges), predicted + np.take(self.above, ranges)
        return (low, high) if self.floor is None else (low.clip(self.floor), high.clip(self.floor))


def _quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    order = np.argsort(values)
    before = weights[order].cumsum() - weights[order]
    return np.asarray(np.interp(shares * before[-1], before, values[order]))


def _reach(errors: Floats, weights: Floats, chance: float) -> float:
    """The error that a new row stays under with this chance. Unweighted, it is Weibull's quantile."""
    order = np.argsort(errors)
    new_row = weights @ weights / weights.sum()  # its expected weight, as it is drawn by weight
    passed = weights[order].cumsum() / (weights.sum() + new_row)
    return max(float(np.interp(chance, passed, errors[order])), 0.0)


def fewest_rows(level: float) -> int:
    """With fewer, not even the largest error seen is large enough."""
    return int(np.ceil(2 / (1 - level) - 1e-9))
