"""Measures the signs of a broken column, in all blocks of all columns at once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from truegauge.arrays import Array, Floats, Ints, in_threads

BLOCK, SHORT_BLOCK = 250, 60  # rows
LONGEST_RUN = 500  # of one value; longer ones are not told apart
QUANTILES = (np.arange(20) + 0.5) / 20
_CELLS_AT_ONCE = 200_000  # which fit in the processor's cache
_FEWEST_FOR_SIZE = 6  # numbers that are not zero


class Signs(NamedTuple):
    """Of one column in one block of rows."""

    rows: int
    blank: float  # share of the rows
    commonest: float  # share of the rows that hold `value`
    value: float
    size: float  # log of the median size of the numbers that are not zero; NaN where they are few
    spread: float  # log of their mean distance from that median
    run: int  # the longest run of one value that reaches into the block
    changes: float  # share of the rows that differ from the row before
    quantiles: list[float]  # of the cells that are not blank


@dataclass(frozen=True)
class Blocks:
    """The signs of one column in several blocks of one length."""

    rows: int
    figures: Floats  # a line for each block, with the fields of `Signs` after `rows`

    def __len__(self) -> int:
        return len(self.figures)

    def at(self, number: int) -> Signs:
        blank, commonest, value, size, spread, run, changes, *quantiles = self.figures[number].tolist()
        shape = quantiles if blank < 1 else []
        return Signs(self.rows, blank, commonest, value, size, spread, int(run), changes, shape)

    def between(self, start: int, stop: int) -> "Blocks":
        return Blocks(self.rows, self.figures[start:stop])

    def each(self, sign: str) -> Floats:
        return self.figures[:, Signs._fields.index(sign) - 1]

    @property
    def quantiles(self) -> Floats:
        """A line for each block, which is NaN where all is blank."""
        return self.figures[:, -len(QUANTILES) :]


def as_floats(column: pd.Series) -> Floats:
    """Categories become arbitrary but fixed numbers, so that all columns can be treated alike."""
    if column.dtype.kind == "f":
        return np.asarray(column.to_numpy())
    codes, names = column.factorize()
    numbers = (pd.util.hash_array(names.to_numpy(object)) >> np.uint64(32)) + 1.0
    return np.asarray(np.append(numbers, np.nan)[codes])


def signs_of(values: Floats, starts: list[int], rows: int) -> list[Signs]:
    """Of the blocks of so many rows that begin at `starts`."""
    return [blocks.at(at) for blocks in measure_blocks([values], starts, rows) for at in range(len(starts))]


def measure_blocks(columns: list[Floats], starts: list[int], rows: int) -> list[Blocks]:
    """Those blocks of each column."""
    if not starts:
        return [Blocks(rows, np.empty(0))] * len(columns)
    # A run that began before a block counts in it.
    first, stop = max(starts[0] - LONGEST_RUN, 0), starts[-1] + rows
    columns, local = [column[first:stop] for column in columns], np.subtract(starts, first)
    at_once = max(_CELLS_AT_ONCE // (stop - first), 1)
    groups = [columns[at : at + at_once] for at in range(0, len(columns), at_once)]
    measured = in_threads(lambda group: _measure(np.array(group), local, rows), groups)
    return [Blocks(rows, figures) for group in measured for figures in group]


def _measure(columns: Floats, starts: Ints, rows: int) -> Floats:
    """`Blocks.figures` of each column."""

    def in_blocks(values: Array) -> Array:
        return np.asarray(sliding_window_view(values, rows, axis=1)[:, starts])

    def nth(values: Array, places: Ints) -> Array:
        return np.take_along_axis(values, places[..., None], axis=2)[..., 0]

    runs, ordered = in_blocks(_runs(columns)), np.sort(in_blocks(columns))  # blanks last
    filled = rows - np.isnan(ordered).sum(axis=2)
    copies = _runs(ordered)
    mode = copies.argmax(axis=2)

    sizes = np.abs(ordered)
    sizes[sizes == 0] = np.nan
    sizes.sort()
    counted = rows - np.isnan(sizes).sum(axis=2)
    median = np.where(counted < _FEWEST_FOR_SIZE, np.nan, nth(sizes, counted // 2 % rows))
    distances = np.fmax(np.abs(sizes - median[..., None]), 0)  # a blank adds nothing
    with np.errstate(all="ignore"):
        spread = np.log(distances.sum(axis=2) / counted)
    figures = (
        1 - filled / rows,
        nth(copies, mode) / rows,
        nth(ordered, mode),
        np.log(median),
        spread,
        np.minimum(runs.max(axis=2), LONGEST_RUN),
        (runs == 1).sum(axis=2) / rows,
        np.take_along_axis(ordered, (filled[..., None] * QUANTILES).astype(np.intp), axis=2),
    )
    return np.dstack(figures)


def _runs(values: Floats) -> Array:
    """For each value, how many equal ones in a row end with it, along the last axis."""
    positions = np.arange(values.shape[-1], dtype=np.int32)
    begins = np.zeros(values.shape, np.int32)
    np.multiply(values[..., 1:] != values[..., :-1], positions[1:], out=begins[..., 1:])
    return np.asarray(positions + 1 - np.maximum.accumulate(begins, axis=-1))
