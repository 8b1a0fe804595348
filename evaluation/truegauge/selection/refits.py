"""The candidates fitted on all rows. One that is also a member of the blend is fitted once."""

from collections.abc import Sequence
from dataclasses import replace

from truegauge.data.dataset import Dataset
from truegauge.models.model import Model
from truegauge.models.recipe import Recipe
from truegauge.selection.candidates import BLEND, blend_shares, build_estimator, fit, is_built_in, is_learner
from truegauge.selection.folds import in_threads


def fit_all(recipes: Sequence[Recipe], data: Dataset, n_jobs: int) -> list[Model]:
    """The same models as `fit` gives one by one."""

    def parts(recipe: Recipe) -> list[Recipe]:
        if is_learner(recipe, BLEND):
            return [member for member, _ in blend_shares(recipe, data.schema)]
        return [recipe] if is_built_in(recipe) else []

    needed = {_key(part): part for recipe in recipes for part in parts(recipe)}
    order = sorted(needed, key=lambda key: not is_learner(needed[key]))  # the slow ones start first
    fitted = dict(zip(order, in_threads(lambda key: fit(needed[key], data), order, n_jobs), strict=True))

    def model(recipe: Recipe) -> Model:
        if not is_built_in(recipe):
            return fit(recipe, data)
        if not is_learner(recipe, BLEND):
            return replace(fitted[_key(recipe)], recipe=recipe)
        schema = data.using(recipe.columns).schema
        pipeline = build_estimator(recipe, schema)
        pipeline[-1].take_fitted([fitted[_key(member)].pipeline for member in parts(recipe)], data.y)
        return Model(pipeline, schema, recipe)

    return [model(recipe) for recipe in recipes]


def _key(recipe: Recipe) -> str:
    return repr(recipe.model_copy(update={"threshold": None, "band": None}))
