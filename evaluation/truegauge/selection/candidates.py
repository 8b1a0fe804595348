"""Who competes: the built-in candidates, and the recipe of each candidate."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from truegauge.arrays import Task
from truegauge.config.selection import Range, SelectionSettings, Space
from truegauge.data.schema import Schema
from truegauge.errors import InputError, unknown_name
from truegauge.models.learners.blend import Blend
from truegauge.models.learners.boosting import BoostedTrees, lightgbm_trouble
from truegauge.models.learners.forest import ExtraTrees
from truegauge.models.learners.kernel import KernelRidge
from truegauge.models.learners.learner import Learner
from truegauge.models.learners.trend import Trend
from truegauge.models.recipe import Recipe

BASELINE, NAIVE, BOOSTED, BLEND, TREND = "baseline", "naive", "boosted_trees", "blend", "trend"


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


def beside_trend(recipe: Recipe) -> Recipe:
    """What learns the part of the target that a trend leaves."""
    candidate = "extra_trees" if lightgbm_trouble() else BOOSTED
    return Recipe(candidate=candidate, in_time=True, quantile=recipe.quantile)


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
