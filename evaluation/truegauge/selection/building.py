"""Builds the estimator that a recipe describes, and fits it."""

import re
import warnings
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from truegauge.arrays import Task
from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.errors import InputError, unknown_name
from truegauge.estimators.design import Encoding, preprocessor
from truegauge.estimators.fitting import fit_model
from truegauge.estimators.own_labels import keyed_by_position, own_labels
from truegauge.estimators.training import TrainingFunction
from truegauge.metrics.custom import import_object
from truegauge.models.learners.blend import Blend
from truegauge.models.learners.boosting import BoostedTrees, lightgbm
from truegauge.models.learners.encoder import Encoder
from truegauge.models.learners.naive import NaiveForecast
from truegauge.models.learners.quantile import AtQuantile
from truegauge.models.learners.trend import Trend
from truegauge.models.model import Model
from truegauge.models.recipe import Recipe
from truegauge.selection.candidates import (
    BASELINE,
    BLEND,
    BOOSTED,
    BUILT_IN,
    NAIVE,
    TREND,
    beside_trend,
    blend_shares,
    default_candidates,
    is_built_in,
    is_learner,
)

_TREES = re.compile("Tree|Forest|GradientBoosting|LGBM|XGB|CatBoost")  # these need no scaling


def fit(recipe: Recipe, dataset: Dataset) -> Model:
    dataset = dataset.using(recipe.columns)
    schema = dataset.schema
    y = dataset.y.astype(np.intp) if schema.classes else dataset.y
    if recipe.floor is not None and y.min() < recipe.floor:  # later rows have shown that it is none
        recipe = recipe.model_copy(update={"floor": None})
    with warnings.catch_warnings(action="ignore"):
        if recipe.trains:
            return Model(training_function(recipe, schema).fit(dataset.X, y, dataset.roles), schema, recipe)
        pipeline = fit_model(
            build_estimator(recipe, schema),
            dataset.X,
            y,
            dataset.weights,
            seed=recipe.seed,
            units=None if dataset.groups is None else pd.factorize(dataset.groups)[0],
        )
    return Model(pipeline, schema, recipe)


def build_estimator(recipe: Recipe, schema: Schema) -> Any:
    """An unfitted pipeline that takes Dataset.X, or else a TrainingFunction."""
    if recipe.trains:
        return training_function(recipe, schema)
    if is_learner(recipe, BLEND):
        pairs = tuple((build_estimator(each, schema), share) for each, share in blend_shares(recipe, schema))
        return Pipeline([("model", Blend(bool(schema.classes), pairs))])
    if is_learner(recipe, TREND) and not schema.classes:
        trend = Trend(rest=build_estimator(beside_trend(recipe), schema))
        _set_params(trend, recipe)
        return Pipeline([("model", trend)])
    if is_built_in(recipe) and recipe.candidate == NAIVE:
        return Pipeline([("model", _naive(schema))])
    model = _built_in(recipe, schema.task) if is_built_in(recipe) else users_own(recipe, schema.task)
    _tame_lightgbm(model)
    _set_params(model, recipe)
    labels = own_labels(schema) if recipe.by_label else None
    if labels is not None:
        model.set_params(**keyed_by_position(model, labels)[0])
    if isinstance(model, Pipeline):
        steps = model.steps
    elif is_learner(recipe):
        steps = [("prepare", Encoder(bool(schema.classes), recipe.in_time)), ("model", model)]
    elif prepares_itself(model):
        steps = [("model", model)]
    else:
        kind: Encoding = "tree" if _TREES.search(type(model).__name__) else "linear"
        kind = kind if recipe.marks_blanks else "unmarked"
        steps = [("prepare", preprocessor(schema.numeric, schema.categorical, kind)), ("model", model)]
    if recipe.quantile is not None:
        steps[-1] = ("model", _at_quantile(model, recipe))
    if recipe.calibration:
        from sklearn.calibration import CalibratedClassifierCV

        name, last = steps[-1]
        steps[-1] = (name, CalibratedClassifierCV(last, method=recipe.calibration, cv=3, ensemble=False))
    return (type(model) if isinstance(model, Pipeline) else Pipeline)(steps)


def _naive(schema: Schema) -> NaiveForecast:
    if schema.naive not in schema.numeric:
        raise InputError(
            "The candidate 'naive' predicts the column that `naive` (--naive) names.",
            "Name one that is not ignored.",
        )
    return NaiveForecast(schema.naive)


def _at_quantile(model: Any, recipe: Recipe) -> Any:
    """By the model's own loss where it has one for quantiles."""
    own: dict[str, dict[str, Any]] = {
        BASELINE: {"strategy": "quantile", "quantile": recipe.quantile},
        "gradient_boosting": {"loss": "quantile", "quantile": recipe.quantile},
        BOOSTED: {"loss": recipe.quantile},
    }
    if recipe.candidate in own:
        return model.set_params(**own[recipe.candidate] | recipe.params)
    assert recipe.quantile is not None
    return AtQuantile(model, recipe.quantile, recipe.in_time)


def prepares_itself(model: Any) -> bool:
    return any(isinstance(part, Pipeline) for part in (model, *model.get_params().values()))


def _built_in(recipe: Recipe, task: Task) -> Any:
    name = recipe.candidate
    if name == BOOSTED:
        lightgbm()  # so that its absence is told before any fit
        return BoostedTrees(task != "regression", in_time=recipe.in_time)
    if (learner := BUILT_IN[name].learner) and BUILT_IN[name].suits(task):
        return learner(classes=task != "regression")
    found = BUILT_IN[name].estimator(task)
    if found is None:
        options = ", ".join(default_candidates(task, BUILT_IN))
        raise InputError(f"The candidate {name!r} does not suit a {task} task.", f"Choose from: {options}.")
    return resolve_name(f"sklearn.{found[0]}")(**found[1])


def users_own(recipe: Recipe, task: Task) -> Any:
    name = recipe.candidate
    found = _import(name, recipe.code) if recipe.estimator is None else recipe.estimator
    if isinstance(found, type) or (callable(found) and not hasattr(found, "fit")):
        try:
            found = found()
        except TypeError as error:
            raise InputError(
                f"The candidate {name!r} cannot be called without arguments ({error}).",
                "Name a function that returns the estimator, or one that takes X and y and trains it.",
            ) from None
    if not all(hasattr(found, method) for method in ("fit", "predict", "__sklearn_tags__")):
        raise InputError(
            f"The candidate {name!r} gives a {type(found).__name__}, not a scikit-learn estimator.",
            "Name an estimator, its class, or a function that returns one.",
        )
    if is_classifier(found) if task == "regression" else is_regressor(found):
        wanted = "regressor" if task == "regression" else "classifier"
        raise InputError(f"The candidate {name!r} does not suit a {task} task.", f"Name a {wanted}.")
    return clone(found)


def _import(path: str, package: str | None) -> Any:
    if "." not in path and ":" not in path:
        raise unknown_name("candidate", path, BUILT_IN)
    return import_object(path, "candidate", package)


def _tame_lightgbm(model: Any) -> None:
    """Keep LightGBM from printing to stdout, and from taking every core in each of the parallel fits."""
    for part in (model, *model.get_params().values()):
        if type(part).__module__.startswith("lightgbm."):
            part.set_params(verbose=part.get_params().get("verbose", -1), n_jobs=part.n_jobs or 1)


def _set_params(model: Any, recipe: Recipe) -> None:
    known = model.get_params()
    for key, value in recipe.params.items():
        try:
            model.set_params(**{key: value})
        except ValueError:
            raise unknown_name(f"parameter of {recipe.candidate}", key, known) from None


def named_object(recipe: Recipe) -> Any:
    if recipe.estimator is not None:
        return recipe.estimator
    return import_object(recipe.candidate, "candidate", recipe.code)


def training_function(recipe: Recipe, schema: Schema) -> TrainingFunction:
    return TrainingFunction(
        named_object(recipe), recipe.candidate, own_labels(schema), schema.order, recipe.params
    )
