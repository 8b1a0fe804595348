"""The forecast to beat, as a model."""

from typing import Any

import numpy as np

from truegauge.arrays import Array, Floats, Ints
from truegauge.models.learners.learner import Learner


class NaiveForecast(Learner):
    """Takes Dataset.X, and predicts one of its columns. Where that is blank, it predicts the median."""

    def __init__(self, column: str = "", classes: bool = False) -> None:
        self.column = column
        self.classes = classes

    def _learn(self, X: Any, y: Array, weights: Floats | None, units: Ints | None) -> None:
        self.median_, self.floor_ = float(np.median(y)), -np.inf  # the forecast stays as it is

    def outputs(self, X: Any) -> Floats:
        return np.asarray(X[[self.column]].fillna(self.median_), float)
