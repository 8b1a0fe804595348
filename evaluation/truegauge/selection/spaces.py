"""Where a search's next setting comes from."""

import math
from collections.abc import Generator
from itertools import product
from typing import Any

import numpy as np

from truegauge.config.selection import Dimension, Range, Space
from truegauge.errors import InputError

# Yields parameters, and is sent the last trial's distance from the ideal (infinite if it failed).
Proposals = Generator[dict[str, Any], float, None]

_LARGEST_GRID = 100_000
_MOST_REPEATS = 50  # a small space runs out of new settings


def grid_size(space: Space) -> int:
    return math.prod(len(_steps(dimension)) for dimension in space.values())


def grid(space: Space, seed: int) -> Proposals:
    """Every combination, shuffled, so that a budget or a race does not dwell on one corner."""
    size = grid_size(space)
    if size > _LARGEST_GRID:
        raise InputError(
            f'The grid has {size:,} settings, and the limit is {_LARGEST_GRID:,}. Use method = "random".'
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
        raise InputError("Smart search needs Optuna. Run: pip install 'truegauge[optuna]'") from None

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
