"""Extremely randomised trees, on ranks: their random cuts would be lost in a long tail."""

import math
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

from truegauge.arrays import Array, Floats, Ints
from truegauge.models.learners.learner import Learner, learn_ranks, never_sure, ranks

_KNOTS = 256
_MOST_ROWS = 20_000  # that one tree sees
_MOST_VALUES = 40_000  # in one tree's leaves, about
_FEWEST_TREES, _MOST_TREES, _ROWS_IN_ALL = 40, 150, 250_000


class ExtraTrees(Learner):
    """What is None follows from the size of the table, which bounds the time and the model's size."""

    def __init__(
        self,
        classes: bool = True,
        n_estimators: int | None = None,
        min_samples_leaf: int | None = None,
        max_features: float | None = None,
        random_state: int | None = None,
    ) -> None:
        self.classes = classes
        self.n_estimators = n_estimators
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.random_state = random_state

    def _learn(self, X: Array, y: Array, weights: Floats | None, units: Ints | None) -> None:
        self.quantiles_ = learn_ranks(X, _KNOTS)
        X, rng = self._ranked(X), np.random.default_rng(self.random_state)
        rows, width = min(len(X), _MOST_ROWS), len(self.classes_) if self.classes else 1
        count = self.n_estimators or min(max(_ROWS_IN_ALL // rows, _FEWEST_TREES), _MOST_TREES)
        settings = {
            "min_samples_leaf": self.min_samples_leaf or math.ceil(rows * max(width, 8) / _MOST_VALUES),
            "max_features": self.max_features or round(math.sqrt(X.shape[1]) * (1 if self.classes else 1.3)),
            "random_state": np.random.RandomState(self.random_state),
        }
        # With two classes, a regression on 0 and 1 makes the same cuts.
        kind = ExtraTreeClassifier if width > 2 else ExtraTreeRegressor
        self.trees_: list[Any] = []
        for _ in range(count):
            seen: Array | None = weights
            if rows < len(X):
                seen = (rng.random(len(X)) < rows / len(X)) * (1.0 if weights is None else weights)
            # scikit-learn's own forest checks its input for each tree, which takes longer than a small tree.
            with config_context(skip_parameter_validation=bool(self.trees_)):
                self.trees_.append(kind(**settings).fit(X, y, seen, check_input=False).tree_)

    def outputs(self, X: Array) -> Floats:
        X = np.ascontiguousarray(self._ranked(X))
        total = np.asarray(sum(tree.predict(X).reshape(len(X), -1) for tree in self.trees_))
        outputs = total / len(self.trees_)
        if not self.classes:
            return np.asarray(outputs)
        if outputs.shape[1] == 1:
            outputs = np.c_[1 - outputs, outputs][:, : len(self.classes_)]
        return never_sure(outputs)

    def _ranked(self, X: Array) -> Array:
        return np.nan_to_num(ranks(X, self.quantiles_), copy=False, nan=-0.25)
