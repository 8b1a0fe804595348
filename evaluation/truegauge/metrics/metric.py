"""What a metric is, and the batch of many sets of predictions that it scores in one array operation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from truegauge.arrays import Array, Floats, Task
from truegauge.metrics.predictions import Predictions

RowLoss = Callable[["Batch"], Array]
Needs = Literal["labels", "ranking", "probabilities", "values"]


@dataclass(frozen=True)
class Batch:
    """Arrays are sets by rows; one that every set shares has a single set. Padding has weight 0."""

    truth: Array
    predicted: Array
    probabilities: Floats | None  # classes by sets by rows
    weights: Floats
    n_classes: int

    @classmethod
    def of(cls, predictions: Predictions, weightings: Array | None = None) -> "Batch":
        """One set of predictions, under each of the weightings."""
        weights = np.ones((1, len(predictions))) if weightings is None else np.asarray(weightings, float)
        kind = np.intp if predictions.n_classes else np.float64
        return cls(
            np.asarray(predictions.truth, kind)[None],
            np.asarray(predictions.predicted, kind)[None],
            None if predictions.probabilities is None else predictions.probabilities.T[:, None],
            weights if predictions.weights is None else weights * predictions.weights,
            predictions.n_classes,
        )

    @cached_property
    def total(self) -> Floats:
        return self.sum(np.ones((1, self.weights.shape[1])))

    @cached_property
    def sizes(self) -> Array:
        return np.asarray(np.count_nonzero(self.weights, axis=1))

    @cached_property
    def counts(self) -> tuple[Array, Array, Array]:
        """The weight of correct, of predicted and of actual rows, each sets by classes."""
        sets, weights = len(self.weights), self.weights.ravel()
        cells = sets * self.n_classes
        offsets = np.arange(0, cells, self.n_classes)[:, None]
        outcomes = 2 * (offsets + self.truth) + (self.truth == self.predicted)
        actual = np.bincount(outcomes.ravel(), weights, 2 * cells).reshape(sets, -1, 2)
        predicted = np.bincount((offsets + self.predicted).ravel(), weights, cells).reshape(sets, -1)
        return actual[..., 1], predicted, actual[..., 0] + actual[..., 1]

    def probability(self, position: int) -> Floats:
        assert self.probabilities is not None
        return np.asarray(self.probabilities[position])

    def sum(self, values: Array) -> Floats:
        return np.asarray(np.vecdot(self.weights, values))

    def mean(self, values: Array) -> Floats:
        return self.sum(values) / self.total


class Measured(NamedTuple):
    """A metric's value for each set, NaN where undefined.

    `influence` computes the derivative of that value by each row's weight. Variances and paired
    tests follow from it alike for every metric.
    """

    value: Floats
    influence: Callable[[], Floats]


def average(parts: Sequence[Measured]) -> Measured:
    """The mean of those parts that are defined."""
    if len(parts) == 1:
        return parts[0]
    values = np.array([part.value for part in parts])
    defined = np.isfinite(values)
    count = defined.sum(axis=0)

    def influence() -> Floats:
        each = (np.where(ok[:, None], part.influence(), 0) for part, ok in zip(parts, defined, strict=True))
        return np.asarray(sum(each) / count[:, None])

    return Measured(np.where(defined, values, 0).sum(axis=0) / count, influence)


def along(values: Array, index: Array) -> Array:
    """np.take_along_axis on the rows of each set, several times faster."""
    if len(index) == 1:
        return np.asarray(values.take(index[0], axis=1))
    if len(values) == 1:
        return np.asarray(values[0].take(index))
    return values.take(index + np.arange(0, values.size, values.shape[1])[:, None])


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    tasks: tuple[Task, ...]
    needs: Needs
    measure: Callable[[Batch], Measured]
    ideal: float
    better: Literal["higher", "lower", "closer"]
    bounds: tuple[float, float] = (-np.inf, np.inf)
    no_information: float | None = None  # None where it depends on the rows: see score.no_information
    loss: RowLoss | None = None  # where the distance from the ideal is the mean of a loss per row
    undefined: str = "the predictions are not all finite"  # why the value can be NaN
    custom: bool = False  # a user's function, with no formula for its variance

    def distance(self, value: Any) -> Any:
        """How far a value, or each of an array, falls short of the ideal. Lower is better.

        A user's metric, such as a profit, can pass its ideal: take `abs` before taking a share.
        """
        if self.better == "closer":
            return abs(value - self.ideal)
        return self.ideal - value if self.better == "higher" else value - self.ideal

    def shortfall(self, value: Any, rival: Any) -> Any:
        """How much further from the ideal a value is than its rival. Below 0, it is the better one."""
        if self.better == "closer":
            return self.distance(value) - self.distance(rival)
        return rival - value if self.better == "higher" else value - rival

    @property
    def needs_probabilities(self) -> bool:
        return self.needs in ("ranking", "probabilities")
