"""Validate the candidates, choose one, estimate how it will do, and refit it on all rows."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from truegauge.arrays import Progress, silent
from truegauge.comparison.api import compare_validations
from truegauge.config.project import Settings
from truegauge.config.validation import ValidationSettings
from truegauge.data.dataset import Dataset
from truegauge.errors import InputError
from truegauge.metrics.groups import side_by_side
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import deciding_metric, default_metrics, metric_for
from truegauge.metrics.score import score
from truegauge.models.band import Band, fewest_rows
from truegauge.models.model import Model
from truegauge.models.recipe import Recipe
from truegauge.selection.building import build_estimator, fit
from truegauge.selection.candidates import (
    BLEND,
    NAIVE,
    TREND,
    blend_shares,
    default_recipes,
    is_built_in,
    is_learner,
    make_recipe,
)
from truegauge.selection.checks import check_selection, check_test_size
from truegauge.selection.choice import bias_corrected, final_recipe, winning_recipe
from truegauge.selection.findings import findings
from truegauge.selection.folds import in_threads
from truegauge.selection.outcome import Candidate, EstimateMethod, Selection
from truegauge.selection.search import plan_search, search
from truegauge.selection.sizing import is_costly, sized
from truegauge.selection.trends import has_trend
from truegauge.selection.trials import Contest
from truegauge.validation.outcome import Validation, from_held_out
from truegauge.validation.plan import Plan, plan_for
from truegauge.validation.techniques import OutOfSample, on_one_test_set

# A fifth of this many rows, events and groups makes a test set that is precise enough.
_PLENTY_OF_ROWS = 30_000
_PLENTY_OF_EVENTS = 1_000
_PLENTY_OF_GROUPS = 500
_MOST_TRAINING_ROWS_SCORED = 20_000


def never() -> bool:
    return False


def run_selection(
    dataset: Dataset,
    settings: Settings,
    *,
    recipes: Sequence[Recipe] | None = None,
    served: Collection[str] | None = None,
    out_of_time: Callable[[], bool] = never,
    progress: Progress = silent,
) -> Selection:
    """`recipes` replace the candidates that the settings name. `out_of_time` ends a search.

    `served` are the columns of the champion, where there is one. Production is not known to have others.
    """
    metrics, n_jobs = _metrics(dataset, settings), settings.validation.n_jobs
    entrants = _entrants(dataset, settings, recipes, served)
    check_selection(dataset, settings, entrants, metrics[0])

    def compete(rows: Dataset, progress: Progress = silent) -> Contest:
        plan = plan_for(
            rows, settings.validation, settings.selection.seed, costly=any(map(is_costly, entrants))
        )
        check_test_size(plan, metrics[0])
        contest = Contest(rows, _pooled_if_rare(plan, rows), metrics, settings, out_of_time)
        search(contest, entrants, progress)
        return contest

    method = _estimate_method(dataset, settings, len(entrants))
    outer = _outer_plan(dataset, settings, method)
    chosen_on = outer.resamples[0].train if outer and method == "test" else np.arange(len(dataset))
    contest = compete(dataset.take(chosen_on) if method == "test" else dataset, progress)
    recipe = winning_recipe(contest)
    candidates, model = _leaderboard(contest, recipe, progress)
    held_out = contest.leaders[recipe.candidate][1].out_of_sample
    held_out = replace(held_out, rows=chosen_on[held_out.rows])

    if outer is None:
        estimate = bias_corrected(contest, recipe.candidate)
    elif method == "test":
        tested = _test(dataset, outer, metrics[0], lambda _: model, progress)
        estimate, held_out = tested[metrics[0].name], OutOfSample.join([held_out, tested.out_of_sample])
        [model] = fit_all([recipe], dataset, n_jobs)
        contest.fits += 1
    else:

        def choose_again(rows: Dataset) -> Model:
            inner = compete(rows)
            contest.fits += inner.fits + 1
            return fit_all([winning_recipe(inner)], rows, n_jobs)[0]

        estimate = _test(dataset, outer, metrics[0], choose_again, progress)[metrics[0].name]

    rows, out_of_sample = held_out.pooled()
    if level := settings.selection.interval:
        model = replace(
            model, recipe=model.recipe.model_copy(update={"band": _band(out_of_sample, level, dataset)})
        )
    selection = Selection(
        dataset=dataset.using(recipe.columns),
        metric=metrics[0],
        plan=contest.plan,
        candidates=candidates,
        winner=next(candidate for candidate in candidates if candidate.name == recipe.candidate),
        estimate=estimate,
        estimate_method=method,
        model=model,
        out_of_sample=out_of_sample,
        out_of_sample_rows=rows,
        trials=tuple(contest.trials),
        fits=contest.fits,
    )
    return replace(selection, findings=findings(selection, contest, served))


def check(dataset: Dataset, settings: Settings, recipes: Sequence[Recipe]) -> None:
    """Raises the InputError that run_selection would raise for these settings, without fitting anything."""
    recipes = _entrants(dataset, settings, recipes, None)
    check_selection(dataset, settings, recipes, _metrics(dataset, settings)[0])
    plan_search(recipes, settings, dataset.schema)
    plan_for(dataset, settings.validation, settings.selection.seed, costly=any(map(is_costly, recipes)))


def _entrants(
    dataset: Dataset, settings: Settings, recipes: Sequence[Recipe] | None, served: Collection[str] | None
) -> list[Recipe]:
    selection, metric = settings.selection, _metrics(dataset, settings)[0]
    allowed = {None: served, True: None, False: ()}[selection.dates_and_texts]
    defaults = default_recipes(selection, dataset.schema, settings.search.spaces)
    recipes = recipes or defaults
    names = [each.candidate for each in recipes]
    are_defaults = not selection.candidates and names == [each.candidate for each in defaults]
    if are_defaults and TREND not in names and has_trend(dataset, allowed):
        recipes = [*recipes, make_recipe(TREND, selection)]
    if dataset.schema.naive in dataset.schema.numeric and NAIVE not in names:
        recipes = [*recipes, Recipe(candidate=NAIVE)]
    return [sized(each, dataset, metric, allowed) for each in recipes]


def _band(unseen: Predictions, level: float, dataset: Dataset) -> Band:
    rows = round(unseen.effective_rows)
    if rows < fewest_rows(level):
        uneven = (
            f" The weights are so uneven that {len(unseen):,} count as few." if rows < len(unseen) else ""
        )
        raise InputError(
            f"An interval of {level:g} needs {fewest_rows(level):,} tested rows, not {rows:,}.{uneven}",
            "Lower `interval`, or use a technique that tests every row, such as kfold.",
        )
    return Band.learn(unseen, level, 0.0 if dataset.y.min() >= 0 else None)


def _metrics(dataset: Dataset, settings: Settings) -> tuple[Metric, ...]:
    """The deciding one first."""
    schema = dataset.schema
    usual = default_metrics(schema.task, naive=bool(schema.naive))
    names = dict.fromkeys([deciding_metric(settings, schema.task), *usual])
    return tuple(metric_for(name, schema, settings) for name in names)


def _pooled_if_rare(plan: Plan, dataset: Dataset) -> Plan:
    """Test rows of one class have no AUC, so a class with very few rows would leave nothing to choose by."""
    if dataset.schema.task != "binary" or on_one_test_set(plan):
        return plan
    rows, real = plan.resamples.test_rows()
    positives = (dataset.y[rows] * real).sum(axis=1)
    if np.mean((positives == 0) | (positives == real.sum(axis=1))) <= 0.5:
        return plan
    reason = f"{plan.reason} Most resamples test only one class, so their predictions are scored together."
    return replace(plan, pooling="row", reason=reason)


def _estimate_method(dataset: Dataset, settings: Settings, candidates: int) -> EstimateMethod:
    if settings.selection.estimate != "auto":
        return settings.selection.estimate
    plenty = (
        len(dataset) >= _PLENTY_OF_ROWS
        and (not dataset.schema.classes or np.bincount(dataset.y).min() >= _PLENTY_OF_EVENTS)
        and (dataset.groups is None or len(set(dataset.groups)) >= _PLENTY_OF_GROUPS)
    )
    has_choice = candidates > 1 or settings.search.method != "off"
    # With a time, a test set would hide the latest rows from the choice, and they matter most.
    return "test" if plenty and has_choice and dataset.times is None else "bbc"


def _outer_plan(dataset: Dataset, settings: Settings, method: EstimateMethod) -> Plan | None:
    if method == "bbc":
        return None
    nested = "kfold(5)" if dataset.times is None else "rolling(5)"
    technique = "holdout(0.8)" if method == "test" else nested
    outer = ValidationSettings(technique=technique, gap=settings.validation.gap)
    return plan_for(dataset, outer, settings.selection.seed)


def _test(
    dataset: Dataset, plan: Plan, metric: Metric, train: Callable[[Dataset], Model], progress: Progress
) -> Validation:
    """Scores a whole procedure, where the engine scores one estimator."""
    parts = []
    for done, (training, test) in enumerate(plan.resamples):
        progress("Testing the choice", done, len(plan.resamples))
        predictions = train(dataset.take(training)).predict(dataset.take(test))
        parts.append(OutOfSample(test, predictions, np.array([len(test)])))
    progress("Testing the choice", len(parts), len(parts))
    return from_held_out(plan, dataset.y, OutOfSample.join(parts), [metric])


def _leaderboard(contest: Contest, winner: Recipe, progress: Progress) -> tuple[tuple[Candidate, ...], Model]:
    """The candidates, best first, and the winner fitted on the contest's rows."""
    metric, data = contest.metric, contest.dataset
    winning = contest.leaders[winner.candidate][1]
    ranked = sorted(contest.leaders.values(), key=lambda leader: contest.distance(leader[0]))
    recipes = {trial.candidate: final_recipe(contest, trial.candidate) for trial, _ in ranked}
    usable = [
        trial.candidate
        for trial, validation in ranked
        if trial.candidate == winner.candidate
        or (math.isfinite(trial.value) and not (validation.failed or trial.dropped))
    ]
    progress("Refitting", 0, 1)
    fitted = fit_all([recipes[name] for name in usable], data, contest.settings.validation.n_jobs)
    models = dict(zip(usable, fitted, strict=True))
    contest.fits += len(models)
    seen = data
    if len(data) > _MOST_TRAINING_ROWS_SCORED:
        drawn = np.random.default_rng(0).choice(len(data), _MOST_TRAINING_ROWS_SCORED, replace=False)
        if metric.by_group:
            drawn = side_by_side(np.random.default_rng(0).permutation(len(data)), data.groups)[: len(drawn)]
        seen = data.take(drawn)
    candidates: list[Candidate] = []
    for trial, validation in ranked:
        name, tied = trial.candidate, False
        training = score(metric, models[name].predict(seen)).value if name in models else math.nan
        is_copy = len(trial.recipe.members) == 1 and trial.recipe.members[0].candidate in recipes
        if name != winner.candidate and math.isfinite(trial.value) and not (trial.dropped or is_copy):
            tied = compare_validations(validation, winning, metric).verdict == "inconclusive"
        estimates = {each.name: validation[each.name] for each in contest.metrics}
        candidates.append(
            Candidate(recipes[name], estimates, training, tied, validation.failed, trial.dropped)
        )
    progress("Refitting", 1, 1)
    return tuple(candidates), models[winner.candidate]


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
