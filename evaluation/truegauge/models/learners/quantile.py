"""A quantile, from a model that can learn only the mean."""

from typing import Any

import numpy as np

from truegauge.arrays import Array, Floats, Ints
from truegauge.estimators.fitting import fit_model, take_rows
from truegauge.models.learners.learner import Learner

_HELD_BACK = 0.25
_MISSES_PER_RANGE, _MOST_RANGES = 20, 8


class AtQuantile(Learner):
    """Adds that quantile of the model's errors on held-back rows, by range of its predictions."""

    def __init__(
        self,
        estimator: Any = None,
        quantile: float = 0.5,
        in_time: bool = False,
        classes: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.quantile = quantile
        self.in_time = in_time
        self.classes = classes
        self.random_state = random_state

    def _learn(self, X: Any, y: Array, weights: Floats | None, units: Ints | None) -> None:
        weights = np.ones(len(y)) if weights is None else weights

        def fitted(rows: Ints) -> Any:
            return fit_model(
                self.estimator, take_rows(X, rows), y[rows], weights[rows], seed=self.random_state or 0
            )

        rows = np.flatnonzero(weights)
        place = np.arange(len(rows))
        if not self.in_time:
            unit = place if units is None else np.unique(units[rows], return_inverse=True)[1]
            place = np.random.default_rng(self.random_state).permutation(unit.max() + 1)[unit]
        is_held = place > (1 - _HELD_BACK) * place.max()
        held = rows[is_held]
        predicted = fitted(rows[~is_held]).predict(take_rows(X, held))
        errors = y[held] - predicted

        misses = len(held) * min(self.quantile, 1 - self.quantile)
        ranges = np.array_split(
            np.argsort(predicted), int(np.clip(misses // _MISSES_PER_RANGE, 1, _MOST_RANGES))
        )
        self.middles_ = np.array([np.median(predicted[each]) for each in ranges])
        self.shifts_ = np.array(
            [
                np.quantile(errors[each], self.quantile, weights=weights[held][each], method="inverted_cdf")
                for each in ranges
            ]
        )
        self.model_ = fitted(rows)

    def outputs(self, X: Any) -> Floats:
        predicted = self.model_.predict(X)
        return np.asarray(predicted + np.interp(predicted, self.middles_, self.shifts_))[:, None]
