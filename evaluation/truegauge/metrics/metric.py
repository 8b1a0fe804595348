"""What a metric is, and the batch of many sets of predictions that it scores in one array operation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from truegauge.arrays import Array, Floats, Ints, Task
from truegauge.metrics.groups import group_codes
from truegauge.metrics.predictions import Predictions

RowLoss = Callable[["Batch"], Array]
Needs = Literal["labels", "ranking", "probabilities", "values"]
Requirement = Literal["groups", "naive", "costs"]


@dataclass(frozen=True)
class Batch:
    """Arrays are sets by rows; one that every set shares has a single set. Padding has weight 0."""

    truth: Array
    predicted: Array
    probabilities: Floats | None  # classes by sets by rows
    weights: Floats
    n_classes: int
    groups: Array | None = None
    naive: Floats | None = None
    chances: Floats | None = None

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
            None if predictions.groups is None else predictions.groups[None],
            None if predictions.naive is None else predictions.naive[None],
            None if predictions.chances is None else predictions.chances[None],
        )

    @cached_property
    def group_codes(self) -> Ints:
        assert self.groups is not None
        return group_codes(self.groups)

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
    requires: tuple[Requirement, ...] = ()  # beside truth and prediction
    by_group: bool = False  # it judges each group as a whole, so none may be split
    counts_rows: int = 0  # the fixed number of rows that it looks at, if any
    moves_with_size: bool = False  # only its values on about equally many rows can be compared
    is_maximum: bool = False  # the best of many cuts, which chance flatters
    rare_loss: float = 0.0  # a row's loss that is so large, and so rare, that a sample may show none
    cases: Callable[[Predictions], float] | None = None  # of a share: how many cases it is a share of
    # What a model of numbers should minimise for it. A number is the quantile of a pinball loss.
    trains_on: Literal["squared_error", "absolute_error"] | float = "squared_error"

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

    @property
    def ranks_groups(self) -> bool:
        return self.by_group and self.needs == "ranking"

    @property
    def why_no_sample(self) -> str | None:
        """Why a sample of the rows cannot stand for them all, as estimates and causes need it to."""
        if self.by_group:
            return f"{self.label} judges whole groups"
        return f"{self.label} depends on the number of rows" if self.counts_rows else None
