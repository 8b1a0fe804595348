"""The defaults of every candidate, then other settings for as long as the budget lasts."""

import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from truegauge.arrays import Progress
from truegauge.config.project import Settings
from truegauge.data.schema import Schema
from truegauge.errors import InputError
from truegauge.models.recipe import Recipe
from truegauge.selection.candidates import BUILT_IN, build_estimator
from truegauge.selection.defaults import enter_defaults
from truegauge.selection.spaces import METHODS, Proposals, grid_size
from truegauge.selection.trials import Contest

_TRIALS = 30
_TRIALS_AGAINST_THE_CLOCK = 1000
_HEAT = 32  # settings that start a race together

Turn = tuple[Recipe, Proposals, dict[str, Any]]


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
        raise InputError("No candidate has settings to search. Give one a space in [search.spaces].")
    if settings.method == "grid":
        return turns, int(min(settings_in_grids, settings.trials or math.inf))
    return turns, settings.trials or (_TRIALS_AGAINST_THE_CLOCK if settings.seconds else _TRIALS)


def _with(recipe: Recipe, params: dict[str, Any]) -> Recipe:
    return recipe.model_copy(update={"params": recipe.params | params})
