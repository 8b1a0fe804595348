"""A straight line through time, which goes on past the training rows, and a learner for the rest."""

from typing import Any

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, Ints
from truegauge.estimators import fitting
from truegauge.models.learners.columns import days_of
from truegauge.models.learners.learner import Learner


class Trend(Learner):
    """Takes Dataset.X, and predicts numbers. `time` names a column, and `rest` is an unfitted pipeline."""

    classes = False

    def __init__(self, time: str = "", rest: Any = None, random_state: int | None = None) -> None:
        self.time = time
        self.rest = rest
        self.random_state = random_state

    def _learn(self, X: pd.DataFrame, y: Array, weights: Floats | None, units: Ints | None) -> None:
        times = on_a_line(X[self.time])
        self.latest_ = float(np.nanmax(times))
        elapsed = self._elapsed(X)
        # Other numbers are fitted alongside, so that the slope takes nothing that they explain.
        others = X.drop(columns=self.time).select_dtypes("number")
        design = np.column_stack([elapsed, others.fillna(others.mean()).fillna(0)])
        design -= np.average(design, axis=0, weights=weights)
        scales = np.where(design.std(axis=0) > 0, design.std(axis=0), 1)
        roots = np.ones(len(y)) if weights is None else np.sqrt(weights)
        slopes = np.linalg.lstsq(design / scales * roots[:, None], y * roots, rcond=1e-6)[0]
        self.slope_ = float(slopes[0] / scales[0])
        left = y - self.slope_ * elapsed
        self.fitted_ = fitting.fit_model(
            self.rest, X, left, weights, seed=self.random_state or 0, units=units
        )

    def outputs(self, X: pd.DataFrame) -> Floats:
        return np.asarray(self.fitted_.predict(X) + self.slope_ * self._elapsed(X))[:, None]

    def _elapsed(self, X: pd.DataFrame) -> Floats:
        """The time since the latest training row. A row without a time counts as that row."""
        return np.nan_to_num(on_a_line(X[self.time]) - self.latest_)


def on_a_line(column: pd.Series) -> Floats:
    """A time column as numbers."""
    return days_of(column) if column.dtype.kind == "M" else np.asarray(column, float)
