"""An estimator and its data, ready to be fitted on any resample."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from truegauge.arrays import Array, Floats, Ints, pick
from truegauge.estimators import fitting
from truegauge.estimators.design import DesignMatrix
from truegauge.estimators.training import CodeFailed, Roles, TrainingFunction, predict_trained

Fitted = tuple[Array, Floats | None] | str  # predictions and probabilities, or why there are none


@dataclass(frozen=True, eq=False)
class Job:
    estimator: Any
    X: Any
    y: Array
    n_classes: int
    weights: Floats | None = None
    labels: Array | None = None  # what the estimator is shown in place of class positions
    design: DesignMatrix | None = None  # a faster way to what the pipeline's first step computes
    roles: Roles = field(default_factory=dict)  # for a training function, and for metrics
    floor: float | None = None  # lower predictions are raised to it
    naive: Floats | None = None  # for metrics

    def fit_and_predict(self, train: Ints, asked: Ints, groups: Ints | None, seed: int) -> Fitted:
        try:
            with warnings.catch_warnings(action="ignore"):
                predicted, probabilities = self._fit_and_predict(train, asked, groups, seed)
        except CodeFailed as error:
            return f"this error: {error}"
        except Exception as error:  # any estimator may raise anything; the run counts it and goes on
            return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        if not np.isfinite(predicted if probabilities is None else probabilities).all():
            return "predictions that are not finite numbers"
        return predicted, probabilities

    def _fit_and_predict(
        self, train: Ints, asked: Ints, groups: Ints | None, seed: int
    ) -> tuple[Array, Floats | None]:
        if isinstance(self.estimator, TrainingFunction):
            function = self.estimator
            roles = {name: values[train] for name, values in self.roles.items() if values is not None}
            model = function.fit(fitting.take_rows(self.X, train), self.y[train], roles)
            return predict_trained(model, fitting.take_rows(self.X, asked), function.labels, function.order)
        weights = pick(self.weights, train)
        estimator, train, weights = fitting.without_copies(self.estimator, train, weights)
        units = train if groups is None else groups[train]
        features = self.design.features(train, asked) if self.design else None
        if features:
            estimator, (seen, unseen) = estimator[-1], features
        else:
            seen, unseen = fitting.take_rows(self.X, train), fitting.take_rows(self.X, asked)
        truth = self.y[train] if self.labels is None else self.labels[self.y[train]]
        repeated = np.bincount(units).max() > 1
        model = fitting.fit_model(
            estimator, seen, truth, weights, seed=seed, units=units if repeated else None
        )
        return fitting.predict(model, unseen, self.n_classes, self.labels)
