"""Finds the tables that another one repeats, where rows have no id and may also be alike by chance."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import pandas as pd

from truegauge.arrays import Array

T = TypeVar("T")

_OPENING_ROWS = 60
_PASSAGE_ROWS, _KINDS_IN_A_PASSAGE = 20, 8
_UNSEEN_TWINS = 3  # none among so many pairs still allows for this many
_SURE_ROWS, _TIMES_CHANCE, _STANDARD_ERRORS = 3, 4, 3


@dataclass(frozen=True)
class Overlap(Generic[T]):
    table: T  # the earlier one
    length: int  # of that one
    rows: int
    is_copy: bool  # all of that table, or one stretch of this one. Scattered rows may just not have changed
    by_order_alone: bool  # its rows are too alike to say which of them are the copies


class EarlierTables(Generic[T]):
    """Each is given as a hash for each of its rows."""

    def __init__(self) -> None:
        self._names: list[T] = []
        self._lengths: list[int] = []
        self._distinct: list[Array] = []
        self._openings: dict[bytes, int] = {}
        self._ends: dict[int, int] = {}  # each table's number, by its first and by its last passage
        self._counts: list[Array] = []

    def add(self, name: T, hashes: Array) -> None:
        distinct, counts = _count_twins(hashes)
        if _is_varied(hashes[:_OPENING_ROWS]):
            self._openings[hashes[:_OPENING_ROWS].tobytes()] = len(self._names)
        for end in (hashes[:_PASSAGE_ROWS], hashes[-_PASSAGE_ROWS:]):
            if len(np.unique(end)) >= _KINDS_IN_A_PASSAGE:
                self._ends |= dict.fromkeys(_passages(end).tolist(), len(self._names))
        self._names.append(name)
        self._lengths.append(len(hashes))
        self._distinct.append(distinct)
        self._counts.append(counts)

    def hold_any(self, hashes: Array) -> bool:
        return bool(self._names and np.isin(np.concatenate(self._distinct), hashes).any())

    def overlaps(self, hashes: Array) -> list[Overlap[T]]:
        """Those that share far more rows with this table than chance explains, the largest share first."""
        if not self._names or not len(hashes):
            return []
        distinct, counts = _count_twins(hashes)
        sizes = np.array([len(each) for each in self._distinct])
        is_shared = pd.Index(distinct).get_indexer(np.concatenate(self._distinct)) >= 0
        shared = np.bincount(np.repeat(np.arange(len(sizes)), sizes)[is_shared], minlength=len(sizes))
        is_sure = shared > _SURE_ROWS + self._most_by_chance(counts, sizes * len(distinct), shared)
        # Where most rows are alike, only their order tells.
        if (same_opening := self._openings.get(hashes[:_OPENING_ROWS].tobytes())) is not None:
            is_sure[same_opening] = True
        # An export that overlaps another holds its first or its last rows, just as they stood.
        quoted = pd.Index(np.fromiter(self._ends, np.uint64)).isin(_passages(hashes))
        numbers = np.union1d(np.flatnonzero(is_sure), np.fromiter(self._ends.values(), int)[quoted])
        found = [
            self._overlap(each, hashes, shared[each], by_order_alone=not is_sure[each]) for each in numbers
        ]
        return sorted(found, key=lambda each: -each.rows)

    def _most_by_chance(self, counts: Array, meetings: Array, shared: Array) -> Array:
        """Rows of two tables are alike by chance about as often as those of one."""
        theirs = np.array(self._counts)
        twins, pairs, _ = theirs.sum(axis=0) + counts
        among_all = _TIMES_CHANCE * meetings * (twins + _UNSEEN_TWINS) / max(pairs, 1)
        # Two tables of one day are far more alike than the rows of a month.
        twins, pairs, repeated = (theirs + counts).T
        among_both = np.minimum(_TIMES_CHANCE * meetings * twins / np.maximum(pairs, 1), repeated)
        # One row with many copies makes many twins, but chance shares only about as many rows as it repeats.
        ceiling = repeated + _STANDARD_ERRORS * np.sqrt(shared + repeated)
        return np.asarray(np.clip(among_all, among_both, ceiling))

    def _overlap(self, number: int, hashes: Array, shared: int, *, by_order_alone: bool) -> Overlap[T]:
        theirs = self._distinct[number]
        places = np.flatnonzero(pd.Index(theirs).get_indexer(hashes) >= 0)
        longest_run = max(map(len, np.split(places, np.flatnonzero(np.diff(places) > 1) + 1)))
        is_copy = shared == len(theirs) or longest_run > len(places) / 2
        return Overlap(self._names[number], self._lengths[number], len(places), bool(is_copy), by_order_alone)


def _count_twins(hashes: Array) -> tuple[Array, Array]:
    """The distinct hashes, and counts of: pairs of rows that are alike, all pairs, hashes that repeat."""
    distinct, counts = np.unique(hashes, return_counts=True)
    twins = counts @ (counts - 1) / 2
    pairs = len(hashes) * (len(hashes) - 1) / 2
    return distinct, np.array([twins, pairs, np.count_nonzero(counts > 1)])


def _is_varied(opening: Array) -> bool:
    """Whether no other table would begin like this by chance, as two sorted ones might."""
    changes = np.count_nonzero(opening[1:] != opening[:-1])
    return bool(changes >= _OPENING_ROWS / 2 or len(np.unique(opening)) >= _KINDS_IN_A_PASSAGE)


def _passages(hashes: Array) -> Array:
    """A hash for each stretch of so many rows, in their order."""
    if len(hashes) < _PASSAGE_ROWS:
        return hashes[:0]
    weights = np.uint64(1_000_003) ** np.arange(_PASSAGE_ROWS, dtype=np.uint64)
    return np.asarray(np.lib.stride_tricks.sliding_window_view(hashes, _PASSAGE_ROWS) @ weights)
