"""Drawing resamples, all at once. Each is a row of counts: how often it trains on each unit.

A unit is a row, or a group of rows. `strata` holds each unit's class.
"""

import numpy as np

from truegauge.arrays import Array, Ints
from truegauge.errors import InputError

_CELLS_PER_DRAW = 2**16


def holdouts(strata: Ints, train_share: float, repeats: int, rng: np.random.Generator) -> Array:
    sizes = np.bincount(strata)
    quotas = np.diff(np.round(train_share * sizes.cumsum()), prepend=0)
    quotas = np.maximum(np.minimum(quotas, sizes - 1), 1)
    if (quotas >= sizes).all():  # every unit is its own class
        return holdouts(np.zeros_like(strata), train_share, repeats, rng)
    pattern = np.concatenate([np.arange(size) < quota for size, quota in zip(sizes, quotas, strict=True)])
    return _shuffled(pattern.view(np.uint8), strata, repeats, rng)


def kfolds(strata: Ints, folds: int, repeats: int, rng: np.random.Generator) -> Array:
    numbers = np.arange(folds, dtype=np.min_scalar_type(folds))
    fold_of = _shuffled(numbers[np.arange(len(strata)) % folds], strata, repeats, rng)
    return np.asarray(fold_of[:, None] != numbers[:, None]).reshape(-1, len(strata)).view(np.uint8)


def bootstraps(strata: Ints, repeats: int, rng: np.random.Generator) -> Array:
    """Efron's unstratified draws, except that a sample that misses a class gains one unit of it."""
    counts = bootstrap_counts(len(strata), repeats, rng)
    for stratum in np.flatnonzero(np.bincount(strata) < 30):  # a larger one is never missed
        members = np.flatnonzero(strata == stratum)
        if len(members):
            lacking = np.flatnonzero(~counts[:, members].any(axis=1))
            counts[lacking, rng.choice(members, len(lacking))] = 1
    return counts


def bootstrap_counts(units: int, repeats: int, rng: np.random.Generator) -> Array:
    counts = np.empty((repeats, units), np.uint8)
    step = max(1, _CELLS_PER_DRAW // units)
    for start in range(0, repeats, step):
        block = counts[start : start + step]
        drawn = rng.integers(units, size=block.shape)
        drawn += np.arange(0, block.size, units)[:, None]
        block[:] = np.bincount(drawn.ravel(), minlength=block.size).reshape(block.shape)
    return counts


def forward(times: Array, blocks: int, train_share: float, gap: int) -> tuple[Array, Array]:
    """Training counts and test masks that walk forward. Rows with one time stay on one side."""
    rows = len(times)
    changes = np.flatnonzero(times[1:] != times[:-1]) + 1
    if not len(changes):
        raise InputError(
            "Every row has the same time, so there is no past to fit on. Leave out the time column."
        )
    wanted = np.linspace(train_share * rows, rows, blocks + 1)[:-1].round()
    starts = np.unique(changes[np.searchsorted(changes, wanted).clip(max=len(changes) - 1)])
    if gap >= starts[0]:
        raise InputError(
            f"A gap of {gap:,} rows leaves none to fit on before row {starts[0]:,}. Lower the gap."
        )
    positions, stops = np.arange(rows), np.r_[starts[1:], rows]
    train = positions < starts[:, None] - gap
    return train.view(np.uint8), (positions >= starts[:, None]) & (positions < stops[:, None])


def _shuffled(pattern: Array, strata: Ints, repeats: int, rng: np.random.Generator) -> Array:
    """The pattern is laid over the units in order of stratum, and shuffled within each."""
    result = np.empty((repeats, len(strata)), pattern.dtype)
    start = 0
    for stratum, size in enumerate(np.bincount(strata)):
        result[:, strata == stratum] = rng.permuted(
            np.tile(pattern[start : start + size], (repeats, 1)), axis=1
        )
        start += size
    return result
