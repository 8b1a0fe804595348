"""What a user's own estimator or training function asks for: spare columns, and its own labels."""

import warnings
from typing import Any

from truegauge.data.columns import ROW_NAMES
from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.estimators.fitting import fit_model
from truegauge.estimators.own_labels import keyed_by_position, own_labels
from truegauge.estimators.training import trains
from truegauge.models.recipe import Recipe
from truegauge.selection.building import build_estimator, named_object, prepares_itself, users_own

_PROBE_ROWS = 200


def as_given(recipe: Recipe, dataset: Dataset) -> Recipe:
    """The recipe with what the user's own objects ask for: columns, and their own labels."""
    own = recipe.estimator is not None or bool({".", ":"} & set(recipe.candidate))
    if own and trains(named_object(recipe)):
        return recipe.model_copy(update={"trains": True, "columns": all_but_roles(dataset.schema)})
    if not own and not recipe.params:
        return recipe
    schema = dataset.schema
    pipeline = build_estimator(recipe, dataset.schema)
    labels = own_labels(schema)
    if labels is not None and keyed_by_position(pipeline, labels)[0]:
        recipe = recipe.model_copy(update={"by_label": True})
    if own and schema.spare and prepares_itself(users_own(recipe, schema.task)):
        return recipe.model_copy(update={"columns": columns_named(pipeline, dataset)})
    return recipe


def label_doubts(recipe: Recipe, schema: Schema) -> list[str]:
    labels = own_labels(schema) if recipe.by_label else None
    if labels is None:
        return []
    estimator = build_estimator(recipe.model_copy(update={"by_label": False}), schema)
    _, doubts = keyed_by_position(estimator, labels)
    return doubts


def all_but_roles(schema: Schema) -> tuple[str, ...]:
    return tuple(each.name for each in schema.spare if each.reason != "time" and each.name != ROW_NAMES)


def columns_named(pipeline: Any, dataset: Dataset) -> tuple[str, ...]:
    """The spare columns that a pipeline asks for. Its steps may be any code, so a few rows are tried."""
    rows = dataset.take(slice(None, None, max(len(dataset) // _PROBE_ROWS, 1)))
    spare = [each.name for each in dataset.schema.spare]
    named = set[str]()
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
