"""A fitted model, and the recipe that made it."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.data.table import Table
from truegauge.estimators.libraries import has_probabilities
from truegauge.estimators.own_labels import own_labels
from truegauge.estimators.training import predict_trained
from truegauge.metrics.predictions import Predictions
from truegauge.models.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Model:
    """Our own kind of Predictor.

    `pipeline` takes Dataset.X, and predicts class positions or numbers.
    That of a training function is whatever the function returned.
    """

    pipeline: Any
    schema: Schema
    recipe: Recipe

    @property
    def threshold(self) -> float | None:
        """The positive class is predicted at this probability or above. None leaves it to the pipeline."""
        return self.recipe.threshold

    @property
    def gives_probabilities(self) -> bool:
        return bool(self.schema.classes) and has_probabilities(self.pipeline)

    def score(self, table: Table) -> Predictions:
        """Raw rows, typed as the rows that it learned from were."""
        return self.predict(table.features(self.schema))

    def predict(self, dataset: Dataset) -> Predictions:
        from truegauge.estimators import fitting  # which loads scikit-learn

        classes = len(self.schema.classes)
        if not len(dataset):
            nothing = np.empty(0, np.intp if classes else float)
            return dataset.with_outputs(nothing, np.empty((0, classes)) if classes else None)
        X = dataset.using(self.schema.used).X[self.schema.features]
        with warnings.catch_warnings(action="ignore"):
            if self.recipe.trains:
                labels = own_labels(self.schema)
                predicted, probabilities = predict_trained(self.pipeline, X, labels, self.schema.order)
            else:
                predicted, probabilities = fitting.predict(self.pipeline, X, classes)
        if self.recipe.floor is not None:
            predicted = predicted.clip(self.recipe.floor)
        if self.threshold is not None and probabilities is not None:
            predicted = (probabilities[:, 1] >= self.threshold).astype(np.intp)
        return replace(dataset.with_outputs(predicted, probabilities), n_classes=classes)
