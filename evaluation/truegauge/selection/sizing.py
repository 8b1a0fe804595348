"""The built-in candidates' settings that depend on the table. They go on record in the recipe."""

from collections.abc import Collection
from typing import Any

from truegauge.data.dataset import Dataset
from truegauge.errors import InputError
from truegauge.estimators.design import MOST_COLUMNS
from truegauge.metrics.metric import Metric
from truegauge.models.recipe import Recipe
from truegauge.selection.candidates import BLEND, BOOSTED, NAIVE, TREND, is_built_in, is_learner, members_of
from truegauge.selection.defaults import loss_for
from truegauge.selection.own_code import as_given
from truegauge.selection.trends import time_column

# Below this many rows, smaller boosted classifiers scored as well or better in half the time.
_ROWS_FOR_FULL_BOOSTING = 10_000
_FULL_BOOSTING = {"max_iter": 100, "max_leaf_nodes": 31}
# Newton's method takes the cube of the number of coefficients.
_MOST_COEFFICIENTS = 400
_WIDE_LOGISTIC = {"solver": "lbfgs", "tol": 1e-4}
# Or a category that one class lacks has no variance there, and swamps all other evidence.
_SMOOTH_BAYES = {"var_smoothing": 0.1}


def dates_and_texts(dataset: Dataset) -> tuple[str, ...]:
    """The spare columns that our own learners can use."""
    return tuple(
        each.name
        for each in dataset.schema.spare
        if each.is_date_or_text and not each.problem and _varies(dataset, each.name)
    )


def sized(
    recipe: Recipe, dataset: Dataset, metric: Metric | None = None, allowed: Collection[str] | None = None
) -> Recipe:
    """`allowed` limits the dates and texts that it takes."""
    recipe, schema = as_given(recipe, dataset), dataset.schema
    if not is_built_in(recipe) or recipe.candidate == NAIVE:
        return recipe
    update: dict[str, Any] = {"params": _params(recipe.candidate, dataset, metric) | recipe.params}
    if is_learner(recipe):
        update["columns"] = tuple(
            name for name in dates_and_texts(dataset) if allowed is None or name in allowed
        )
        update["in_time"] = dataset.times is not None
    elif not schema.classes and dataset.y.min() >= 0:
        update["floor"] = 0.0
    if recipe.candidate == TREND and not schema.classes:
        time = time_column(dataset)
        if time is None:
            raise InputError(
                f"The candidate {TREND!r} needs a time column.",
                "Name it with `time` (--time). In Python, give a column of dates in X as `times` too.",
            )
        update["params"]["time"] = time
        update["columns"] = tuple(dict.fromkeys([*update["columns"], time]))
    if metric and isinstance(metric.trains_on, float):
        update |= {"quantile": metric.trains_on, "in_time": dataset.times is not None}
    if recipe.candidate == BLEND:
        update["members"] = tuple(
            sized(each, dataset, metric, allowed) for each in members_of(recipe, schema)
        )
    if recipe.candidate == "naive_bayes":
        update["marks_blanks"] = not dataset.plain.isna().any(axis=None)
    return recipe.model_copy(update=update)


def is_costly(recipe: Recipe) -> bool:
    """Whether the technique `auto` should spare it dozens of resamples."""
    return is_learner(recipe) or (is_built_in(recipe) and recipe.params.get("solver") == "lbfgs")


def _varies(dataset: Dataset, name: str) -> bool:
    """A date that never changes, such as that of the export, would only become a column to supply."""
    column = dataset.every_column.get(name)
    return column is not None and column.nunique(dropna=False) > 1


def _params(name: str, dataset: Dataset, metric: Metric | None) -> dict[str, Any]:
    schema = dataset.schema
    if name == "gradient_boosting" and schema.classes and len(dataset) >= _ROWS_FOR_FULL_BOOSTING:
        return dict(_FULL_BOOSTING)
    if name == BOOSTED and metric and loss_for(metric, dataset) == "absolute_error":
        return {"loss": "absolute_error"}
    if name == "naive_bayes" and schema.categorical:
        return dict(_SMOOTH_BAYES)
    levels = sum(min(len(schema.categories.get(each, ())), MOST_COLUMNS) for each in schema.categorical)
    outputs = len(schema.classes) if schema.task == "multiclass" else 1
    if name == "logistic" and outputs * (len(schema.numeric) + levels) > _MOST_COEFFICIENTS:
        return dict(_WIDE_LOGISTIC)
    return {}
