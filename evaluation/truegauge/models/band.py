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
        if unseen.weights is not None and unseen.weights.any():
            unseen = unseen.take(unseen.weights > 0)
        predicted, errors = unseen.predicted, unseen.truth - unseen.predicted
        count = int(np.clip(len(predicted) * (1 - level) // _MISSES_PER_RANGE, 1, _MOST_RANGES))
        edges: list[float] = []
        for edge in np.quantile(predicted, np.arange(1, count) / count):
            # Tied predictions must not leave a range with next to no rows.
            before = np.count_nonzero((predicted > (edges[-1] if edges else -np.inf)) & (predicted <= edge))
            if min(before, np.count_nonzero(predicted > edge)) >= len(predicted) / count / 2:
                edges.append(float(edge))
        ranges, tails = np.searchsorted(edges, predicted), [(1 - level) / 2, (1 + level) / 2]
        # Weibull's quantile is the one that a new row passes with just this chance.
        low, high = np.transpose(
            [np.quantile(errors[ranges == each], tails, method="weibull") for each in range(len(edges) + 1)]
        )
        below, above = np.maximum(-low, 0).tolist(), np.maximum(high, 0).tolist()
        return cls(level=level, edges=tuple(edges), below=below, above=above, floor=floor)

    def renewed(self, unseen: Predictions) -> Self:
        """From later errors, if they are enough to place both ends."""
        if len(unseen) < _MISSES_TO_RENEW * fewest_rows(self.level):
            return self
        return self.learn(unseen, self.level, self.floor if unseen.truth.min() >= 0 else None)

    def around(self, predicted: Floats) -> tuple[Floats, Floats]:
        ranges = np.searchsorted(self.edges, predicted)
        low, high = predicted - np.take(self.below, ranges), predicted + np.take(self.above, ranges)
        return (low, high) if self.floor is None else (low.clip(self.floor), high.clip(self.floor))


def fewest_rows(level: float) -> int:
    """With fewer, not even the largest error seen is large enough."""
    return int(np.ceil(2 / (1 - level) - 1e-9))
