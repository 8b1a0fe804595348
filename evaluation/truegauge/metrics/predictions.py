"""Truth, prediction, weight and group per row. Resamples and production windows both produce it."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace

import numpy as np

from truegauge.arrays import Array, Floats, pick
from truegauge.metrics.chances import effective_rows, uncertain, weights_by_chance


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
    chances: Floats | None = None  # of being labelled. The weights hold them already: see `by_chance`

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def outputs(self) -> Array:
        """A row of numbers for each row: its probabilities, or else its one prediction."""
        return self.predicted[:, None] if self.probabilities is None else self.probabilities

    @property
    def effective_rows(self) -> float:
        return len(self) if self.weights is None or not self.weights.any() else effective_rows(self.weights)

    def by_chance(self, chances: Floats | None) -> "Predictions":
        """These labelled rows, weighted to stand for all the rows that had a chance of a label."""
        return replace(self, weights=weights_by_chance(self.weights, chances), chances=uncertain(chances))

    def without_chances(self) -> "Predictions":
        """The reverse of `by_chance`, for when the rows without a label count too."""
        if self.chances is None or self.weights is None:
            return self
        return replace(self, weights=self.weights * self.chances, chances=None)

    def take(self, rows: Array | slice) -> "Predictions":
        return Predictions(
            self.truth[rows],
            self.predicted[rows],
            pick(self.probabilities, rows),
            pick(self.weights, rows),
            self.n_classes,
            pick(self.groups, rows),
            pick(self.naive, rows),
            pick(self.chances, rows),
        )


def output_of(predictions: Predictions) -> Floats:
    """A number for each row: the prediction, the probability of the positive class, or the confidence."""
    probabilities = predictions.probabilities
    if probabilities is None:
        return predictions.predicted.astype(float)
    return np.asarray(probabilities[:, 1] if predictions.n_classes == 2 else probabilities.max(axis=1))


def weights_of(predictions: Predictions) -> Floats:
    """Each row's weight, which is 1 where none is given."""
    return np.ones(len(predictions)) if predictions.weights is None else predictions.weights


def joined(parts: Sequence[Predictions]) -> Predictions:
    """The parts, end to end."""
    probabilities = [part.probabilities for part in parts if part.probabilities is not None]
    groups = [part.groups for part in parts if part.groups is not None]
    naive = [part.naive for part in parts if part.naive is not None]
    return Predictions(
        np.concatenate([part.truth for part in parts]),
        np.concatenate([part.predicted for part in parts]),
        np.concatenate(probabilities) if probabilities else None,
        ones_where_absent([part.weights for part in parts], parts),
        parts[0].n_classes,
        np.concatenate(groups) if len(groups) == len(parts) else None,
        np.concatenate(naive) if len(naive) == len(parts) else None,
        ones_where_absent([part.chances for part in parts], parts),
    )


def ones_where_absent(values: Sequence[Floats | None], parts: Sequence[Sized]) -> Floats | None:
    """The weights or chances of several parts, end to end. None if no part has any."""
    if all(each is None for each in values):
        return None
    pairs = zip(values, parts, strict=True)
    return np.concatenate([np.ones(len(part)) if each is None else each for each, part in pairs])
