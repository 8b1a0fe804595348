"""Resamples as arrays of counts beside the shared data, and drawing them all at once.

Each is a row of counts: how often it trains on each unit, which is a row or a group of rows.
`strata` holds each unit's class.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Ints, pick
from truegauge.config.section import write_duration
from truegauge.errors import InputError
from truegauge.metrics.groups import edges_between

_CELLS_PER_DRAW = 2**16


class Resample(NamedTuple):
    train: Ints  # a bootstrap sample repeats positions
    test: Ints


@dataclass(frozen=True, eq=False)
class Resamples:
    """A sequence of Resample. Those of leave-one-out are implied, as their counts would fill memory."""

    rows: int
    stored: Array | None = None  # counts, resamples by rows
    left_out: Ints | None = None  # or the row, or group, that each resample omits
    tests: Array | None = None  # masks, unless the test rows are all those not trained on
    groups: Ints | None = None
    given: tuple[Ints, ...] | None = None  # a user's training positions, in the user's order

    @classmethod
    def whole(cls, rows: int, groups: Ints | None = None) -> "Resamples":
        """The fit on all rows, tested on them too."""
        return cls(rows, np.ones((1, rows), np.uint8), tests=np.ones((1, rows), bool), groups=groups)

    def __len__(self) -> int:
        return len(self.counts if self.left_out is None else self.left_out)

    def __getitem__(self, index: int) -> Resample:
        start = range(len(self))[index]
        one = self.part(start, start + 1)
        train = one.given[0] if one.given else np.arange(self.rows).repeat(one.counts[0])
        return Resample(train, one.test_rows()[0][0])

    def __iter__(self) -> Iterator[Resample]:
        return (self[index] for index in range(len(self)))

    def part(self, start: int, stop: int) -> "Resamples":
        span = slice(start, stop)
        stored, left_out, tests = (pick(each, span) for each in (self.stored, self.left_out, self.tests))
        given = self.given and self.given[span]
        return replace(self, stored=stored, left_out=left_out, tests=tests, given=given)

    def same_as(self, other: "Resamples") -> bool:
        fields = ("rows", "stored", "left_out", "tests", "groups")
        return all(np.array_equal(getattr(self, field), getattr(other, field)) for field in fields)

    @property
    def counts(self) -> Array:
        """How often each resample trains on each row."""
        if self.stored is not None:
            return self.stored
        assert self.left_out is not None
        units = np.arange(self.rows) if self.groups is None else self.groups
        return np.asarray(units != self.left_out[:, None]).view(np.uint8)

    @property
    def single_rows(self) -> Ints | None:
        """The row that each resample omits, if each omits just one."""
        return self.left_out if self.groups is None else None

    def test_rows(self) -> tuple[Ints, Array]:
        """Each resample's test positions, padded to one length, and a mask that is False on the padding."""
        if self.single_rows is not None:
            return self.single_rows[:, None], np.ones((len(self), 1), bool)
        mask = self.counts == 0 if self.tests is None else self.tests
        flat = np.flatnonzero(mask)
        starts = np.arange(0, mask.size + 1, self.rows)
        sizes = np.diff(np.searchsorted(flat, starts))
        real = np.arange(sizes.max()) < sizes[:, None]
        rows = np.zeros(real.shape, np.intp)
        rows[real] = flat - starts[:-1].repeat(sizes)
        return rows, real

    @cached_property
    def test_ratio(self) -> float:
        """Test rows over distinct training rows, on average."""
        if self.stored is None:
            return 1 / max(len(self) - 1, 1)
        trained = np.count_nonzero(self.stored)
        return float(
            (self.stored.size - trained if self.tests is None else np.count_nonzero(self.tests)) / trained
        )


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


def forward(
    times: Array, blocks: int, train_share: float, gap: int | timedelta, groups: Ints | None = None
) -> tuple[Array, Array]:
    """Training counts and test masks that walk forward. Rows with one time stay on one side."""
    rows = len(times)
    changes = np.flatnonzero(times[1:] != times[:-1]) + 1
    if not len(changes):
        raise InputError(
            "Every row has the same time, so there is no past to fit on.", "Leave out the time column."
        )
    wanted = np.linspace(train_share * rows, rows, blocks + 1)[:-1].round()
    starts = np.unique(changes[np.searchsorted(changes, wanted).clip(max=len(changes) - 1)])
    if groups is not None:  # a group that is brief, as one search is, stays on one side too
        edges = np.r_[np.intersect1d(changes, edges_between(groups)), 2 * rows]
        moved = edges[np.searchsorted(edges, starts)]
        starts = np.unique(np.where(moved - starts < (rows - starts[-1]) / 2, moved, starts))
    ends = np.array([rows_before(times, start, gap) for start in starts])
    if not ends[0]:
        length = write_duration(gap) if isinstance(gap, timedelta) else f"{gap:,} rows"
        raise InputError(
            f"A gap of {length} leaves none to fit on before row {starts[0]:,}.", "Lower the gap."
        )
    positions, stops = np.arange(rows), np.r_[starts[1:], rows]
    train = positions < ends[:, None]
    return train.view(np.uint8), (positions >= starts[:, None]) & (positions < stops[:, None])


def rows_before(times: Array, start: int, gap: int | timedelta) -> int:
    """How many of the first rows a model may learn from, if it is tested from the row `start`."""
    if not isinstance(gap, timedelta):
        return max(start - gap, 0)
    dates = pd.Index(times[: start + 1])
    if not isinstance(dates, pd.DatetimeIndex):
        raise InputError(
            f"A gap of {write_duration(gap)} needs times that are dates.",
            "Name a column of dates as the time, or give the gap in rows.",
        )
    return int((dates < dates[start] - gap).sum())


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
