"""What our estimators share. Each serves classes and numbers alike, as its parameter `classes` says."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if

from truegauge.arrays import Array, Floats, Ints

_LEAST_CHANCE = 1e-3  # shared among the classes, so that none is ever ruled out


class Learner(BaseEstimator):  # type: ignore[misc]
    """A subclass learns from class positions or numbers, and gives `outputs`."""

    classes: bool

    def fit(self, X: Any, y: Array, sample_weight: Floats | None = None, units: Ints | None = None) -> Self:
        """The rows of one unit are copies or a group, and stay on one side of any inner split."""
        self._learn(X, self.note_target(y), sample_weight, units)
        return self

    def note_target(self, y: Array) -> Array:
        if self.classes:
            self.classes_, positions = np.unique(y, return_inverse=True)
            return np.asarray(positions)
        self.floor_ = 0.0 if np.min(y) >= 0 else -np.inf
        return np.asarray(y, float)

    def _learn(self, X: Any, y: Array, weights: Floats | None, units: Ints | None) -> None:
        raise NotImplementedError

    def outputs(self, X: Any) -> Floats:
        """Rows by classes, or one column of numbers."""
        raise NotImplementedError

    def predict(self, X: Any) -> Array:
        outputs = self.outputs(X)
        return np.asarray(
            self.classes_[outputs.argmax(axis=1)] if self.classes else outputs[:, 0].clip(self.floor_)
        )

    @available_if(lambda self: self.classes)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        return self.outputs(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if self.classes else "regressor"
        tags.classifier_tags = ClassifierTags() if self.classes else None
        tags.regressor_tags = None if self.classes else RegressorTags()
        tags.input_tags.allow_nan = True
        return tags


def never_sure(chances: Floats) -> Floats:
    return np.asarray(chances * (1 - _LEAST_CHANCE) + _LEAST_CHANCE / chances.shape[1])


def learn_ranks(X: Array, knots: int) -> Floats:
    """Evenly spaced quantiles of each column, for `ranks`."""
    ordered = np.sort(X[:: 1 + len(X) // 20_000], axis=0)
    known = np.count_nonzero(ordered == ordered, axis=0)
    places = np.linspace(0, np.maximum(known - 1, 0), knots).round().astype(np.intp)
    return np.asarray(np.nan_to_num(np.take_along_axis(ordered, places, axis=0).T), float)


def ranks(X: Array, quantiles: Floats) -> Array:
    """From 0 to 1, so that neither a long tail nor a unit matters. A blank stays NaN."""
    ranked = np.empty(X.shape, np.float32, order="F")
    for column, knots in enumerate(quantiles):
        values, first, copies = np.unique(knots, return_index=True, return_counts=True)
        ranked[:, column] = np.interp(X[:, column], values, (first + copies / 2) / len(knots))
    ranked[np.isnan(X)] = np.nan
    return ranked
