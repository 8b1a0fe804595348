"""A column's standing break: which of its values it marks, where it began and where it ends."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from truegauge.arrays import Array, Floats
from truegauge.monitoring.columns.blocks import BLOCK, LONGEST_RUN, SHORT_BLOCK, Blocks, Signs, measure_blocks
from truegauge.monitoring.columns.growth import is_growth
from truegauge.monitoring.columns.signs import Kind, Past

Labels = Callable[[int, int], Floats]  # reads those of the rows from one position up to another

_RELAPSE = 2000  # rows: a column that breaks again so soon must stay sound for as long to be mended


@dataclass
class Fault:
    """A standing break. It marks the values between `low` and `high`, or those outside."""

    kind: Kind
    start: int
    other: Past  # the past with the rows since; or without them, once they are the new normal
    low: float = -np.inf
    high: float = np.inf
    inside: bool = False
    before: float = 0.0  # the share of marked rows before it began,
    during: float = 1.0  # and since
    normal: bool = False
    patience: int = 0  # rows
    sound_from: int | None = None

    def marks(self, values: Floats, sound: Past) -> Array:
        if self.kind == "blank":
            return np.isnan(values)
        if self.kind == "new_codes":
            return np.asarray(~np.isin(values, list(sound.codes)) & ~np.isnan(values))
        between = (values >= self.low) & (values <= self.high)
        return between if self.inside else ~between & ~np.isnan(values)


@dataclass
class Column:
    past: Past
    fault: Fault | None = None
    lasting: Fault | None = None  # the one that had become normal when `fault` began
    sound_from: int = 0  # earlier rows belong to a break that has ended, or came before it was followed
    was_broken: bool = False
    warm_up: int = 0

    @property
    def broken(self) -> bool:
        return self.fault is not None and not self.fault.normal


@dataclass(frozen=True)
class Rows:
    """The values of every column, from position `first` on."""

    values: dict[str, Floats]
    first: int
    labels: Labels | None

    def have_grown(self, name: str, start: int, past: Past, signs: Signs) -> bool:
        assert past.latest is not None
        earliest, stop = max(start - BLOCK - LONGEST_RUN, self.first), start + signs.rows
        labels = self.labels(earliest, stop) if self.labels else None
        return is_growth(self.between(name, earliest, stop), labels, past.latest, signs)

    def between(self, name: str, start: int, stop: int) -> Floats:
        return self.values[name][start - self.first : stop - self.first]

    def blocks(self, starts: list[int], length: int) -> dict[str, Blocks]:
        local = [start - self.first for start in starts]
        return dict(zip(self.values, measure_blocks([*self.values.values()], local, length), strict=True))


def new_fault(column: Column, kind: Kind, rows: Rows, name: str, start: int, signs: Signs) -> Fault:
    past, stop = column.past, start + signs.rows
    assert past.latest is not None or kind == "blank"
    usual = np.array(past.latest.quantiles if past.latest else [0.0])
    fault = Fault(kind, start, deepcopy(past))
    if kind == "stuck":
        fault.low, fault.high, fault.inside = signs.value, signs.value, True
    elif kind == "out_of_range":
        fault.low, fault.high = past.limits()
    elif kind in ("scale", "swapped"):
        _separate(fault, usual, np.array(signs.quantiles), by_size=kind == "scale")
    earliest = max(start - LONGEST_RUN, rows.first, column.sound_from)
    marks = fault.marks(rows.between(name, earliest, stop), past)
    fault.before = past.long.blank if kind == "blank" else float(fault.marks(usual, past).mean())
    fault.during = float(marks[-signs.rows :].mean())
    if kind == "stuck" and signs.run >= SHORT_BLOCK and marks[-SHORT_BLOCK:].all():
        fault.before, fault.during = min(fault.before, 1 - 1 / max(past.run, 2)), 1.0
        fault.start = stop - int(np.argmin(np.r_[marks[::-1], False]))
    else:
        fault.start = stop - _longest_lead(marks[::-1], (fault.before + fault.during) / 2)
        fault.during = float(marks[fault.start - earliest :].mean())
    if column.was_broken and fault.start - column.sound_from < _RELAPSE:
        fault.patience = _RELAPSE
    # As a whole block, even if it was a short one: it may be accepted before any other is learned.
    fault.other.learn(signs._replace(rows=BLOCK), rows.between(name, start, stop))
    return fault


def _separate(fault: Fault, usual: Floats, now: Floats, *, by_size: bool) -> None:
    """Mark the side of the cut that tells the values now from the usual ones best."""
    if by_size:
        usual, now = np.abs(usual), np.abs(now)
    levels = np.unique(np.r_[usual, now])
    cuts = np.r_[(levels[:-1] + levels[1:]) / 2, levels[-1]]
    gains = (now[:, None] <= cuts).mean(axis=0) - (usual[:, None] <= cuts).mean(axis=0)
    best = np.abs(gains).argmax()
    fault.high, fault.inside = float(cuts[best]), bool(gains[best] > 0)
    fault.low = -fault.high if by_size else -np.inf


def _longest_lead(marks: Array, share: float) -> int:
    """How many of the first rows have the most marks beyond that share."""
    return int(np.argmax(np.cumsum(marks - share))) + 1


def mended_at(column: Column, fault: Fault, rows: Rows, name: str, start: int, signs: Signs) -> int | None:
    """The first row that is sound again, once enough have been."""
    faint = fault.during - fault.before < 0.5
    if start < fault.start or (faint and signs.rows <= SHORT_BLOCK):
        return None
    sound, stop = fault.other if fault.normal else column.past, start + signs.rows
    earliest = max(start - BLOCK, rows.first, fault.start)
    marks, halfway = fault.marks(rows.between(name, earliest, stop), sound), (fault.before + fault.during) / 2
    if marks[-signs.rows :].mean() >= halfway or sound.fault(signs._replace(run=0)):
        if fault.sound_from is not None and start >= fault.sound_from:
            fault.sound_from = None
        return None
    if fault.sound_from is None:
        fault.sound_from = stop - _longest_lead(~marks[::-1], 1 - halfway)
    return fault.sound_from if stop - fault.sound_from >= fault.patience else None
