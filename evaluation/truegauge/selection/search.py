"""The defaults of every candidate, then settings from its space for as long as the budget lasts."""

import math
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from truegauge.arrays import Progress
from truegauge.config.project import Settings
from truegauge.config.selection import Dimension, Range, Space
from truegauge.data.schema import Schema
from truegauge.errors import InputError
from truegauge.models.recipe import Recipe
from truegauge.selection.building import build_estimator
from truegauge.selection.candidates import BUILT_IN
from truegauge.selection.defaults import enter_defaults
from truegauge.selection.trials import Contest

_TRIALS = 30
_TRIALS_AGAINST_THE_CLOCK = 1000
_HEAT = 32  # settings that start a race together


# Yields parameters, and is sent the last trial's distance from the ideal (infinite if it failed).
Proposals = Generator[dict[str, Any], float, None]
Turn = tuple[Recipe, Proposals, dict[str, Any]]

_LARGEST_GRID = 100_000
_MOST_REPEATS = 50  # a small space runs out of new settings


def search(contest: Contest, recipes: Sequence[Recipe], progress: Progress) -> None:
    """Candidates take turns, so that they share the budget."""
    settings = contest.settings.search
    turns, budget = plan_search(recipes, contest.settings, contest.dataset.schema)
    enter_defaults(contest, list(recipes), progress)
    # Smart search needs each result before its next proposal, and a deadline could waste a whole heat.
    size = 1 if settings.method == "smart" or settings.seconds else _HEAT
    heat: list[Recipe] = []
    done = 0.0

    def advance(share: float) -> None:
        nonlocal done
        done += share
        progress("Searching", int(done), budget)

    for _ in range(budget):
        recipe, proposals, params = turns.popleft()
        heat.append(_with(recipe, params))
        if len(heat) == size:
            contest.race(heat, advance)
            heat = []
        with suppress(StopIteration):
            turns.append((recipe, proposals, proposals.send(contest.distance(contest.trials[-1]))))
        if not turns or (not heat and contest.out_of_time()):
            break
    contest.race(heat, advance)
    if done < budget:
        progress("Searching", budget, budget)


def plan_search(recipes: Sequence[Recipe], project: Settings, schema: Schema) -> tuple[deque[Turn], int]:
    """Each candidate's first proposal, checked before any fit, and the number of trials to run."""
    settings = project.search
    turns: deque[Turn] = deque()
    if settings.method == "off":
        return turns, 0
    settings_in_grids = 0
    for recipe in recipes:
        built_in = BUILT_IN.get(recipe.candidate) if recipe.estimator is None else None
        fixed = project.selection.params.get(recipe.candidate, {})
        default = {k: v for k, v in built_in.space.items() if k not in fixed} if built_in else {}
        if space := settings.spaces.get(recipe.candidate, default):
            proposals = METHODS[settings.method](space, recipe.seed)
            turns.append((recipe, proposals, next(proposals)))
            build_estimator(_with(recipe, turns[-1][2]), schema)
            settings_in_grids += grid_size(space)
    if not turns:
        raise InputError("No candidate has settings to search.", "Give one a space in [search.spaces].")
    if settings.method == "grid":
        return turns, int(min(settings_in_grids, settings.trials or math.inf))
    return turns, settings.trials or (_TRIALS_AGAINST_THE_CLOCK if settings.seconds else _TRIALS)


def _with(recipe: Recipe, params: dict[str, Any]) -> Recipe:
    return recipe.model_copy(update={"params": recipe.params | params})


def grid_size(space: Space) -> int:
    return math.prod(len(_steps(dimension)) for dimension in space.values())


def grid(space: Space, seed: int) -> Proposals:
    """Every combination, shuffled, so that a budget or a race does not dwell on one corner."""
    size = grid_size(space)
    if size > _LARGEST_GRID:
        raise InputError(
            f"The grid has {size:,} settings, and the limit is {_LARGEST_GRID:,}.", 'Use method = "random".'
        )
    settings = list(product(*map(_steps, space.values())))
    for position in np.random.default_rng(seed).permutation(size):
        yield dict(zip(space, settings[position], strict=True))


def random(space: Space, seed: int) -> Proposals:
    rng = np.random.default_rng(seed)
    seen: set[str] = set()
    repeats = 0
    while repeats < _MOST_REPEATS:
        params = {name: _draw(dimension, rng) for name, dimension in space.items()}
        repeats = repeats + 1 if repr(params) in seen else 0
        if not repeats:
            seen.add(repr(params))
            yield params


def smart(space: Space, seed: int) -> Proposals:
    """Optuna's tree-structured Parzen estimator."""
    try:
        import optuna
    except ImportError:
        raise InputError("Smart search needs Optuna.", "Run: pip install 'truegauge[optuna]'") from None

    def suggest(trial: optuna.Trial, name: str, dimension: Dimension) -> Any:
        if not isinstance(dimension, Range):
            # By position: Optuna takes only scalars as choices.
            return dimension[trial.suggest_categorical(name, range(len(dimension)))]
        if dimension.whole:
            return trial.suggest_int(name, int(dimension.low), int(dimension.high), log=dimension.log)
        return trial.suggest_float(name, dimension.low, dimension.high, log=dimension.log)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=5, seed=seed))
    seen: dict[str, float] = {}
    repeats = 0
    while repeats < _MOST_REPEATS:
        trial = study.ask()
        params = {name: suggest(trial, name, dimension) for name, dimension in space.items()}
        repeats = repeats + 1 if repr(params) in seen else 0
        if not repeats:
            seen[repr(params)] = yield params
        study.tell(trial, seen[repr(params)])


METHODS = {"grid": grid, "random": random, "smart": smart}


def _steps(dimension: Dimension) -> list[Any]:
    if not isinstance(dimension, Range):
        return list(dimension)
    spacing = np.geomspace if dimension.log else np.linspace
    values = spacing(dimension.low, dimension.high, dimension.steps)
    return list(dict.fromkeys(_tidy(value, dimension) for value in values))


def _draw(dimension: Dimension, rng: np.random.Generator) -> Any:
    if not isinstance(dimension, Range):
        return dimension[rng.integers(len(dimension))]
    margin = 0.5 if dimension.whole else 0  # so that rounding gives the two ends their full share
    low, high = dimension.low - margin, dimension.high + margin
    value = np.exp(rng.uniform(np.log(low), np.log(high))) if dimension.log else rng.uniform(low, high)
    return _tidy(value, dimension)


def _tidy(value: float, dimension: Range) -> float:
    if dimension.whole:
        return round(float(value))
    return float(np.clip(float(f"{value:.4g}"), dimension.low, dimension.high))
