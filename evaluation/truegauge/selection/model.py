"""A fitted model, and the recipe that made it."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.metrics.predictions import Predictions
from truegauge.selection.candidates import build_estimator
from truegauge.selection.recipe import Recipe
from truegauge.validation import fitting

__all__ = ["Model", "Recipe", "fit"]


@dataclass(frozen=True, eq=False)
class Model:
    """`pipeline` takes Dataset.X, predicts class positions or numbers, and holds no class of ours."""

    pipeline: Any
    schema: Schema
    recipe: Recipe

    @property
    def threshold(self) -> float | None:
        """The positive class is predicted at this probability or above. None leaves it to the pipeline."""
        return self.recipe.threshold

    def predict(self, dataset: Dataset) -> Predictions:
        classes = len(self.schema.classes)
        if not len(dataset):
            nothing = np.empty(0, np.intp if classes else float)
            return Predictions(dataset.y, nothing, np.empty((0, classes)) if classes else None, None, classes)
        with warnings.catch_warnings(action="ignore"):
            predicted, probabilities = fitting.predict(
                self.pipeline, dataset.X[self.schema.features], classes
            )
        if self.threshold is not None and probabilities is not None:
            predicted = (probabilities[:, 1] >= self.threshold).astype(np.intp)
        return Predictions(dataset.y, predicted, probabilities, dataset.weights, classes)


def fit(recipe: Recipe, dataset: Dataset) -> Model:
    schema = dataset.schema
    with warnings.catch_warnings(action="ignore"):
        pipeline = fitting.fit_model(
            build_estimator(recipe, schema),
            dataset.X,
            dataset.y.astype(np.intp) if schema.classes else dataset.y,
            dataset.weights,
            seed=recipe.seed,
            units=None if dataset.groups is None else pd.factorize(dataset.groups)[0],
        )
    return Model(pipeline, schema, recipe)
