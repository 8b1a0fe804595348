"""The user's own candidates: what they are, and which columns they take."""

import warnings
from typing import Any

from truegauge.data.columns import ROW_NAMES
from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.estimators.fitting import fit_model
from truegauge.estimators.own_labels import own_labels
from truegauge.estimators.training import TrainingFunction
from truegauge.metrics.custom import import_object
from truegauge.models.recipe import Recipe

_PROBE_ROWS = 200


def named_object(recipe: Recipe) -> Any:
    if recipe.estimator is not None:
        return recipe.estimator
    return import_object(recipe.candidate, "candidate", recipe.code)


def training_function(recipe: Recipe, schema: Schema) -> TrainingFunction:
    return TrainingFunction(
        named_object(recipe), recipe.candidate, own_labels(schema), schema.order, recipe.params
    )


def all_but_roles(schema: Schema) -> tuple[str, ...]:
    return tuple(each.name for each in schema.spare if each.reason != "time" and each.name != ROW_NAMES)


def columns_named(pipeline: Any, dataset: Dataset) -> tuple[str, ...]:
    """The spare columns that a pipeline asks for. Its steps may be any code, so a few rows are tried."""
    rows = dataset.take(slice(None, None, max(len(dataset) // _PROBE_ROWS, 1)))
    spare, named = [each.name for each in dataset.schema.spare], set[str]()
    while len(named) < len(spare):
        X = rows.using([name for name in spare if name in named]).X
        complaint = _complaint(pipeline, X, rows)
        missed = {name for name in spare if repr(name) in complaint} - named
        if not missed:
            break
        named |= missed
    return tuple(name for name in spare if name in named)


def _complaint(pipeline: Any, X: Any, rows: Dataset) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            fit_model(pipeline, X, rows.y)
    except Exception as error:  # any other failure is reported by the real fits
        return f"{error} {error.__cause__} {error.__context__}"
    return ""
