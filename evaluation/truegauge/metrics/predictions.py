"""Truth, prediction, weight and group per row. Resamples and production windows both produce it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truegauge.arrays import Array, Floats, pick


@dataclass(frozen=True)
class Predictions:
    """Classes are positions in the class list; with two classes, 1 is the positive one.

    Metrics on hard labels read `predicted` alone, never `probabilities`, so that a tuned
    decision threshold is honoured.
    """

    truth: Array
    predicted: Array
    probabilities: Floats | None = None  # rows by classes
    weights: Floats | None = None
    n_classes: int = 0  # 0 for regression
    groups: Array | None = None  # names or numbers; a blank name is no group
    naive: Floats | None = None  # the forecast to beat, NaN where there is none

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def outputs(self) -> Array:
        """A row of numbers for each row: its probabilities, or else its one prediction."""
        return self.predicted[:, None] if self.probabilities is None else self.probabilities

    @property
    def effective_rows(self) -> float:
        """Kish's number of unweighted rows that would tell as much."""
        if self.weights is None or not self.weights.any():
            return len(self)
        return float(self.weights.sum() ** 2 / (self.weights @ self.weights))

    def take(self, rows: Array | slice) -> "Predictions":
        return Predictions(
            self.truth[rows],
            self.predicted[rows],
            pick(self.probabilities, rows),
            pick(self.weights, rows),
            self.n_classes,
            pick(self.groups, rows),
            pick(self.naive, rows),
        )


def joined(parts: Sequence[Predictions]) -> Predictions:
    """The parts, end to end."""
    probabilities = [part.probabilities for part in parts if part.probabilities is not None]
    weights = [part.weights for part in parts if part.weights is not None]
    groups = [part.groups for part in parts if part.groups is not None]
    naive = [part.naive for part in parts if part.naive is not None]
    return Predictions(
        np.concatenate([part.truth for part in parts]),
        np.concatenate([part.predicted for part in parts]),
        np.concatenate(probabilities) if probabilities else None,
        np.concatenate(weights) if weights else None,
        parts[0].n_classes,
        np.concatenate(groups) if len(groups) == len(parts) else None,
        np.concatenate(naive) if len(naive) == len(parts) else None,
    )
