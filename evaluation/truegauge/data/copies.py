"""Finds the tables that another one repeats, where rows have no id and may also be alike by chance."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import pandas as pd

from truegauge.arrays import Array

T = TypeVar("T")

_OPENING_ROWS = 60
_UNSEEN_TWINS = 3  # none among so many pairs still allows for this many
_SURE_ROWS, _TIMES_CHANCE = 3, 4


@dataclass(frozen=True)
class Overlap(Generic[T]):
    table: T  # the earlier one
    rows: int
    is_copy: bool  # all of that table, or one stretch of this one. Scattered rows may just not have changed


class EarlierTables(Generic[T]):
    """Each is given as a hash for each of its rows."""

    def __init__(self) -> None:
        self._names: list[T] = []
        self._distinct: list[Array] = []
        self._openings: dict[bytes, int] = {}
        self._twins = self._pairs = 0.0

    def add(self, name: T, hashes: Array) -> None:
        distinct, twins, pairs = _count_twins(hashes)
        if _is_varied(hashes[:_OPENING_ROWS]):
            self._openings[hashes[:_OPENING_ROWS].tobytes()] = len(self._names)
        self._names.append(name)
        self._distinct.append(distinct)
        self._twins, self._pairs = self._twins + twins, self._pairs + pairs

    def hold_any(self, hashes: Array) -> bool:
        return bool(self._names and np.isin(np.concatenate(self._distinct), hashes).any())

    def overlaps(self, hashes: Array) -> list[Overlap[T]]:
        """Those that share far more rows with this table than chance explains, the largest share first."""
        if not self._names or not len(hashes):
            return []
        distinct, twins, pairs = _count_twins(hashes)
        sizes = np.array([len(each) for each in self._distinct])
        is_shared = pd.Index(distinct).get_indexer(np.concatenate(self._distinct)) >= 0
        shared = np.bincount(np.repeat(np.arange(len(sizes)), sizes)[is_shared], minlength=len(sizes))
        # Rows of two tables are alike by chance about as often as those of one.
        chance = (self._twins + twins + _UNSEEN_TWINS) / max(self._pairs + pairs, 1)
        is_sure = shared > _SURE_ROWS + _TIMES_CHANCE * chance * sizes * len(distinct)
        # Where most rows are alike, only their order tells.
        if (same_opening := self._openings.get(hashes[:_OPENING_ROWS].tobytes())) is not None:
            is_sure[same_opening] = True
        found = [self._overlap(int(number), hashes, shared[number]) for number in np.flatnonzero(is_sure)]
        return sorted(found, key=lambda each: -each.rows)

    def _overlap(self, number: int, hashes: Array, shared: int) -> Overlap[T]:
        theirs = self._distinct[number]
        places = np.flatnonzero(pd.Index(theirs).get_indexer(hashes) >= 0)
        longest_run = max(map(len, np.split(places, np.flatnonzero(np.diff(places) > 1) + 1)))
        is_copy = shared == len(theirs) or longest_run > len(places) / 2
        return Overlap(self._names[number], len(places), bool(is_copy))


def _count_twins(hashes: Array) -> tuple[Array, float, float]:
    """The distinct hashes, how many pairs of rows are alike, and how many pairs there are."""
    distinct, counts = np.unique(hashes, return_counts=True)
    return distinct, float(counts @ (counts - 1)) / 2, len(hashes) * (len(hashes) - 1) / 2


def _is_varied(opening: Array) -> bool:
    """Whether no other table would begin like this by chance, as two sorted ones might."""
    return bool(np.count_nonzero(opening[1:] != opening[:-1]) >= _OPENING_ROWS / 2)
