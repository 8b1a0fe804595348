"""A weighted mean of several pipelines' numbers or probabilities."""

from typing import Any

import numpy as np

from truegauge.arrays import Array, Floats, Ints
from truegauge.estimators import fitting
from truegauge.models.learners.learner import Learner


class Blend(Learner):
    """Takes Dataset.X. `members` are unfitted pipelines, each with its weight."""

    def __init__(
        self,
        classes: bool = True,
        members: tuple[tuple[Any, float], ...] = (),
        random_state: int | None = None,
    ) -> None:
        self.classes = classes
        self.members = members
        self.random_state = random_state

    def _learn(self, X: Any, y: Array, weights: Floats | None, units: Ints | None) -> None:
        seed = self.random_state or 0
        y = self.classes_[y] if self.classes else y
        self.fitted_ = [
            fitting.fit_model(each, X, y, weights, seed=seed, units=units) for each, _ in self.members
        ]

    def take_fitted(self, members: list[Any], y: Array) -> None:
        """In place of `fit`, where the members have been fitted on these rows already."""
        self.note_target(y)
        self.fitted_ = members

    def outputs(self, X: Any) -> Floats:
        outputs = [
            each.predict_proba(X) if self.classes else each.predict(X).clip(self.floor_)[:, None]
            for each in self.fitted_
        ]
        return np.asarray(np.average(outputs, axis=0, weights=[weight for _, weight in self.members]))
