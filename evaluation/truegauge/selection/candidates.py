"""Who competes: the built-in candidates and users' own estimators."""

import re
import warnings
from collections.abc import Collection
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from truegauge.arrays import Task
from truegauge.config.selection import Range, SelectionSettings, Space
from truegauge.data.columns import ROW_NAMES
from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.errors import InputError, unknown_name
from truegauge.estimators import fitting
from truegauge.estimators.design import Kind, preprocessor
from truegauge.estimators.fitting import fit_model
from truegauge.estimators.own_labels import keyed_by_position, own_labels
from truegauge.estimators.training import TrainingFunction, trains
from truegauge.metrics.custom import import_object
from truegauge.models.learners.blend import Blend
from truegauge.models.learners.boosting import BoostedTrees, lightgbm, lightgbm_trouble
from truegauge.models.learners.encoder import Encoder
from truegauge.models.learners.forest import ExtraTrees
from truegauge.models.learners.kernel import KernelRidge
from truegauge.models.learners.learner import Learner
from truegauge.models.learners.naive import NaiveForecast
from truegauge.models.learners.quantile import AtQuantile
from truegauge.models.learners.trend import Trend
from truegauge.models.model import Model
from truegauge.models.recipe import Recipe

BASELINE, NAIVE, BOOSTED, BLEND, TREND = "baseline", "naive", "boosted_trees", "blend", "trend"
_TREES = re.compile("Tree|Forest|GradientBoosting|LGBM|XGB|CatBoost")  # these need no scaling

_PROBE_ROWS = 200


@dataclass(frozen=True)
class BuiltIn:
    # A path in scikit-learn, so that only what is used gets imported, and the parameters.
    classifier: tuple[str, dict[str, Any]] | None = None
    regressor: tuple[str, dict[str, Any]] | None = None
    space: Space = field(default_factory=dict)
    learner: type[Learner] | None = None  # or one of our own, which suits every task unless it is the trend
    by_default: bool = True

    def suits(self, task: Task) -> bool:
        if self.learner is Trend:
            return task == "regression"
        return bool(self.learner or self.estimator(task))

    def estimator(self, task: Task) -> tuple[str, dict[str, Any]] | None:
        return self.regressor if task == "regression" else self.classifier


# The leaf size is a share of the rows, so no tree grows past 2,000 leaves however large the table.
_FOREST = {"n_estimators": 60, "min_samples_leaf": 0.0005}
_FOREST_SPACE: Space = {
    "min_samples_leaf": Range(low=1, high=30, log=True, steps=4),
    "max_features": Range(low=0.1, high=0.7, steps=3),
}
# Early stopping would hold back random rows, whatever their group or time.
_BOOSTING = {"early_stopping": False, "min_samples_leaf": 10}
_SMALL_BOOSTING = {"max_iter": 60, "max_leaf_nodes": 15, "learning_rate": 0.12, "l2_regularization": 3.0}

# Simplest first.
BUILT_IN = {
    BASELINE: BuiltIn(("dummy:DummyClassifier", {}), ("dummy:DummyRegressor", {})),
    NAIVE: BuiltIn(by_default=False),  # it competes wherever [data] names its column
    "naive_bayes": BuiltIn(
        ("naive_bayes:GaussianNB", {}), space={"var_smoothing": Range(low=1e-4, high=1.0, log=True)}
    ),
    "logistic": BuiltIn(
        # Converged, so that its fits can be batched.
        ("linear_model:LogisticRegression", {"solver": "newton-cholesky", "tol": 1e-10}),
        space={"C": Range(low=1e-3, high=100.0, log=True, steps=6)},
    ),
    "ridge": BuiltIn(
        regressor=("linear_model:Ridge", {}), space={"alpha": Range(low=1e-2, high=1e4, log=True, steps=7)}
    ),
    "kernel_ridge": BuiltIn(learner=KernelRidge, space={"gamma": Range(low=0.1, high=4.0, log=True)}),
    TREND: BuiltIn(learner=Trend, by_default=False),  # it joins the defaults where the target has one
    "random_forest": BuiltIn(
        ("ensemble:RandomForestClassifier", _FOREST),
        ("ensemble:RandomForestRegressor", _FOREST | {"max_features": 0.5}),
        _FOREST_SPACE,
        by_default=False,
    ),
    "extra_trees": BuiltIn(learner=ExtraTrees, space=_FOREST_SPACE),
    "gradient_boosting": BuiltIn(
        ("ensemble:HistGradientBoostingClassifier", _BOOSTING | _SMALL_BOOSTING),
        ("ensemble:HistGradientBoostingRegressor", _BOOSTING),
        {
            "learning_rate": Range(low=0.04, high=0.25, log=True, steps=3),
            "max_leaf_nodes": Range(low=4, high=64, log=True, steps=4),
            "min_samples_leaf": Range(low=5, high=50, log=True, steps=2),
        },
        by_default=False,
    ),
    BOOSTED: BuiltIn(
        learner=BoostedTrees,
        space={
            "num_leaves": Range(low=4, high=64, log=True, steps=4),
            "min_samples_leaf": Range(low=3, high=50, log=True, steps=3),
            "max_features": Range(low=0.3, high=0.9, steps=2),
        },
    ),
    BLEND: BuiltIn(learner=Blend),
}
_MEMBERS = ("logistic", "ridge", "kernel_ridge", "extra_trees", BOOSTED)


def default_candidates(task: Task, named: Collection[str] = ()) -> tuple[str, ...]:
    """One that is not a default competes too, if it is `named` in the settings."""
    suited = {name: built_in for name, built_in in BUILT_IN.items() if built_in.suits(task)}
    return _available([name for name, built_in in suited.items() if built_in.by_default or name in named])


def _available(names: Collection[str]) -> tuple[str, ...]:
    """The names, with scikit-learn's boosting standing in where LightGBM does not load."""
    stand_ins = {BOOSTED: "gradient_boosting"} if lightgbm_trouble() else {}
    return tuple(dict.fromkeys(stand_ins.get(name, name) for name in names))


def is_built_in(recipe: Recipe) -> bool:
    return recipe.candidate in BUILT_IN and recipe.estimator is None


def is_learner(recipe: Recipe, name: str | None = None) -> bool:
    """Whether it is one of our own learners, or the one of this name."""
    ours = is_built_in(recipe) and BUILT_IN[recipe.candidate].learner is not None
    return ours and name in (None, recipe.candidate)


def members_of(recipe: Recipe, schema: Schema) -> list[Recipe]:
    """The members of a blend that can take these columns."""
    members = recipe.members or [Recipe(candidate=name, seed=recipe.seed) for name in _available(_MEMBERS)]
    suited = [each for each in members if BUILT_IN[each.candidate].suits(schema.task)]
    return [each for each in suited if schema.plain or is_learner(each)]


def default_recipes(
    settings: SelectionSettings, schema: Schema, searched: Collection[str] = ()
) -> list[Recipe]:
    """One recipe for each candidate, before any search."""
    names = dict.fromkeys(
        settings.candidates or default_candidates(schema.task, [*settings.params, *searched])
    )
    if not settings.candidates and not schema.plain:
        names = dict.fromkeys(name for name in names if name == BASELINE or BUILT_IN[name].learner)
    return [make_recipe(name, settings) for name in names]


def make_recipe(name: str, settings: SelectionSettings, estimator: Any = None) -> Recipe:
    blend = name == BLEND and estimator is None
    return Recipe(
        candidate=name,
        members=tuple(make_recipe(each, settings) for each in _available(_MEMBERS)) if blend else (),
        params=settings.params.get(name, {}),
        seed=settings.seed,
        calibration=None if name == BASELINE else settings.calibration,
        estimator=estimator,
    )


def as_given(recipe: Recipe, dataset: Dataset) -> Recipe:
    """The recipe with what the user's own objects ask for: columns, and their own labels."""
    own = recipe.estimator is not None or bool({".", ":"} & set(recipe.candidate))
    if own and trains(named_object(recipe)):
        return recipe.model_copy(update={"trains": True, "columns": all_but_roles(dataset.schema)})
    if not own and not recipe.params:
        return recipe
    schema, pipeline = dataset.schema, build_estimator(recipe, dataset.schema)
    labels = own_labels(schema)
    if labels is not None and keyed_by_position(pipeline, labels)[0]:
        recipe = recipe.model_copy(update={"by_label": True})
    if own and schema.spare and _prepares_itself(_users_own(recipe, schema.task)):
        return recipe.model_copy(update={"columns": columns_named(pipeline, dataset)})
    return recipe


def label_doubts(recipe: Recipe, schema: Schema) -> list[str]:
    labels = own_labels(schema) if recipe.by_label else None
    if labels is None:
        return []
    estimator = build_estimator(recipe.model_copy(update={"by_label": False}), schema)
    _, doubts = keyed_by_position(estimator, labels)
    return doubts


def fit(recipe: Recipe, dataset: Dataset) -> Model:
    dataset = dataset.using(recipe.columns)
    schema = dataset.schema
    y = dataset.y.astype(np.intp) if schema.classes else dataset.y
    if recipe.floor is not None and y.min() < recipe.floor:  # later rows have shown that it is none
        recipe = recipe.model_copy(update={"floor": None})
    with warnings.catch_warnings(action="ignore"):
        if recipe.trains:
            return Model(training_function(recipe, schema).fit(dataset.X, y, dataset.roles), schema, recipe)
        pipeline = fitting.fit_model(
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
        rest = Recipe(
            candidate="extra_trees" if lightgbm_trouble() else BOOSTED, in_time=True, quantile=recipe.quantile
        )
        trend = Trend(rest=build_estimator(rest, schema))
        _set_params(trend, recipe)
        return Pipeline([("model", trend)])
    if is_built_in(recipe) and recipe.candidate == NAIVE:
        return Pipeline([("model", _naive(schema))])
    model = _built_in(recipe, schema.task) if is_built_in(recipe) else _users_own(recipe, schema.task)
    _tame_lightgbm(model)
    _set_params(model, recipe)
    labels = own_labels(schema) if recipe.by_label else None
    if labels is not None:
        model.set_params(**keyed_by_position(model, labels)[0])
    if isinstance(model, Pipeline):
        steps = model.steps
    elif is_learner(recipe):
        steps = [("prepare", Encoder(bool(schema.classes), recipe.in_time)), ("model", model)]
    elif _prepares_itself(model):
        steps = [("model", model)]
    else:
        kind: Kind = "tree" if _TREES.search(type(model).__name__) else "linear"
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


def _prepares_itself(model: Any) -> bool:
    return any(isinstance(part, Pipeline) for part in (model, *model.get_params().values()))


def blend_shares(recipe: Recipe, schema: Schema) -> list[tuple[Recipe, float]]:
    """The members that have a weight. Where a technique gives nothing to choose by, all weigh the same."""
    members = {each.candidate: each for each in members_of(recipe, schema)}
    for key in recipe.params.keys() - {"weights"}:
        raise unknown_name(f"parameter of {BLEND}", key, ["weights"])
    weights = recipe.params.get("weights", dict.fromkeys(members, 1.0))
    shares = list(weights.values()) if isinstance(weights, dict) else []
    if not all(isinstance(each, int | float) and 0 <= each < np.inf for each in shares) or not any(shares):
        raise InputError(
            f"The weights of {BLEND} are {weights!r}.", "Give each member's name a number, 0 or more."
        )
    for name in weights.keys() - members.keys():
        raise unknown_name(f"member of {BLEND}", name, members)
    return [(members[name], share) for name, share in weights.items() if share]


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


def _users_own(recipe: Recipe, task: Task) -> Any:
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
