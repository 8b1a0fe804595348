"""Validate the candidates, choose one, estimate how it will do, and refit it on all rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from truegauge.arrays import Progress, silent
from truegauge.config.project import Settings
from truegauge.config.validation import ValidationSettings
from truegauge.data.dataset import Dataset
from truegauge.metrics.metric import Metric
from truegauge.metrics.registry import default_metric, default_metrics, get_metric
from truegauge.metrics.score import score, score_blocks
from truegauge.models.model import Model
from truegauge.models.recipe import Recipe
from truegauge.selection.candidates import default_recipes, fit, sized
from truegauge.selection.checks import check_selection
from truegauge.selection.choice import bias_corrected, final_recipe, winning_recipe
from truegauge.selection.findings import findings, misses_minimum
from truegauge.selection.outcome import Candidate, EstimateMethod, Selection
from truegauge.selection.search import plan_search, search
from truegauge.selection.trials import Contest
from truegauge.validation.comparison import compare_validations
from truegauge.validation.held_out import OutOfSample
from truegauge.validation.outcome import Validation
from truegauge.validation.plan import Plan, make_plan
from truegauge.validation.techniques import Evidence, on_one_test_set

__all__ = ["Selection", "check", "misses_minimum", "never", "run_selection"]

# A fifth of this many rows, events and groups makes a test set that is precise enough.
_PLENTY_OF_ROWS = 30_000
_PLENTY_OF_EVENTS = 1_000
_PLENTY_OF_GROUPS = 500


def never() -> bool:
    return False


def run_selection(
    dataset: Dataset,
    settings: Settings,
    *,
    recipes: Sequence[Recipe] | None = None,
    out_of_time: Callable[[], bool] = never,
    progress: Progress = silent,
) -> Selection:
    """`recipes` replace the candidates that the settings name. `out_of_time` ends a search."""
    metrics = _metrics(dataset, settings)
    entrants = [
        sized(each, dataset) for each in recipes or default_recipes(settings.selection, dataset.schema)
    ]
    check_selection(dataset, settings, entrants, metrics[0])

    def compete(rows: Dataset, progress: Progress = silent) -> Contest:
        contest = Contest(rows, _pooled_if_rare(_plan(rows, settings), rows), metrics, settings, out_of_time)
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
        model = fit(recipe, dataset)
        contest.fits += 1
    else:

        def choose_again(rows: Dataset) -> Model:
            inner = compete(rows)
            contest.fits += inner.fits + 1
            return fit(winning_recipe(inner), rows)

        estimate = _test(dataset, outer, metrics[0], choose_again, progress)[metrics[0].name]

    rows, out_of_sample = held_out.pooled()
    selection = Selection(
        dataset=dataset.using(recipe.columns),
        choosing=contest.dataset.using(recipe.columns),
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
    return replace(selection, findings=findings(selection, contest))


def check(dataset: Dataset, settings: Settings, recipes: Sequence[Recipe]) -> None:
    """Raises the InputError that run_selection would raise for these settings, without fitting anything."""
    recipes = [sized(each, dataset) for each in recipes]
    check_selection(dataset, settings, recipes, _metrics(dataset, settings)[0])
    plan_search(recipes, settings, dataset.schema)
    _plan(dataset, settings)


def _metrics(dataset: Dataset, settings: Settings) -> tuple[Metric, ...]:
    """The deciding one first."""
    task = dataset.schema.task
    names = dict.fromkeys([settings.selection.metric or default_metric(task), *default_metrics(task)])
    return tuple(get_metric(name, task) for name in names)


def _plan(dataset: Dataset, settings: Settings, validation: ValidationSettings | None = None) -> Plan:
    return make_plan(
        dataset.y,
        dataset.schema.task,
        validation or settings.validation,
        seed=settings.selection.seed,
        groups=dataset.groups,
        times=dataset.times,
    )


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
    return _plan(dataset, settings, ValidationSettings(technique=technique, gap=settings.validation.gap))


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
    held_out = OutOfSample.join(parts)
    scores = score_blocks([metric], held_out.predictions, held_out.starts)[metric.name]
    values = {metric.name: np.array([each.value for each in scores])}
    return Validation(
        Evidence(plan, dataset.y, {"test": values}, held_out, None), (metric,), len(parts), 0, ()
    )


def _leaderboard(contest: Contest, winner: Recipe, progress: Progress) -> tuple[tuple[Candidate, ...], Model]:
    """The candidates, best first, and the winner fitted on the contest's rows."""
    metric, data = contest.metric, contest.dataset
    winning = contest.leaders[winner.candidate][1]
    model = fit(winner, data)
    candidates: list[Candidate] = []
    for trial, validation in sorted(contest.leaders.values(), key=lambda leader: contest.distance(leader[0])):
        progress("Refitting", len(candidates), len(contest.leaders))
        recipe, training, tied = final_recipe(contest, trial.candidate), math.nan, False
        if validation is winning or (math.isfinite(trial.value) and not validation.failed):
            fitted = model if validation is winning else fit(recipe, data)
            training = score(metric, fitted.predict(data)).value
            contest.fits += 1
        if validation is not winning and math.isfinite(trial.value):
            tied = compare_validations(validation, winning, metric).verdict == "inconclusive"
        estimates = {each.name: validation[each.name] for each in contest.metrics}
        candidates.append(Candidate(recipe, estimates, training, tied, validation.failed))
    progress("Refitting", len(candidates), len(candidates))
    return tuple(candidates), model
