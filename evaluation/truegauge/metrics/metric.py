"""What a metric is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from truegauge.arrays import Task
from truegauge.metrics.batch import Batch, Measured
from truegauge.metrics.losses import RowLoss

Needs = Literal["labels", "ranking", "probabilities", "values"]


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
