"""Follows every column through the production rows, and says when one breaks and when it is mended."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats
from truegauge.data.schema import Schema
from truegauge.monitoring.columns.growth import is_growth
from truegauge.monitoring.columns.signs import (
    BLOCK,
    LONGEST_RUN,
    SHORT_BLOCK,
    Kind,
    Past,
    Signs,
    as_floats,
    signs_by_block,
    signs_of,
    swap_fit,
)

_MOST_MOVED = 40  # columns that are tried in pairs
_RELAPSE = 2000  # rows: a column that breaks again so soon must stay sound for as long to be mended
_WARM_UP = 4  # blocks, where there are no training rows to learn from


class Broke(NamedTuple):
    column: str
    kind: Kind
    start: int
    stop: int  # the rows up to here showed it
    partner: str | None  # the column that it is swapped with


class Mended(NamedTuple):
    column: str
    stop: int


def watched(X: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """The features as inspected. New values are a date's or text's nature, so only its blanks count."""
    filler = 1.0 + np.arange(len(X)) % 2  # it alternates, so that it never looks stuck
    return X[schema.plain].assign(**{name: np.where(X[name].isna(), np.nan, filler) for name in schema.used})


def together(events: list[Broke | Mended]) -> Iterator[tuple[list[Broke], list[Mended]]]:
    """Breaks that follow each other are one piece of news, and so are mends. One of each pair is empty."""
    groups: list[list[Broke | Mended]] = [[]]
    for event in events:
        if any(type(each) is not type(event) or each.column == event.column for each in groups[-1]):
            groups.append([])
        groups[-1].append(event)
    for alike in filter(None, groups):
        yield (
            [each for each in alike if isinstance(each, Broke)],
            [each for each in alike if isinstance(each, Mended)],
        )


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


@dataclass
class Inspector:
    """Stored as JSON: add fields only with defaults. Positions count production rows from 0."""

    columns: dict[str, Column] = field(default_factory=dict)
    blocks_to: int = 0  # where the last whole block ends
    seen_to: int = 0

    @property
    def needs_rows_from(self) -> int:
        return max(self.blocks_to - BLOCK - LONGEST_RUN, 0)

    def unknown(self, X: pd.DataFrame) -> list[str]:
        """The columns that have no past of this type yet."""
        known = {name: column.past.categorical for name, column in self.columns.items()}
        return [name for name in X if known.get(name) != (X[name].dtype.kind != "f")]

    def learn(self, X: pd.DataFrame) -> None:
        """Give columns their past, from training rows. With none, the first production rows serve."""
        for name in X:
            past = Past.of(X[name]) if len(X) else Past(X[name].dtype.kind != "f")
            self.columns[name] = Column(past, sound_from=self.seen_to, warm_up=0 if past.blocks else _WARM_UP)

    def accept(self, names: Iterable[str]) -> None:
        """Their broken states are their new normal. A return to the old one still counts as mended."""
        for column in filter(None, map(self.columns.get, names)):
            if column.fault is not None and not column.fault.normal:
                column.past, column.fault.other = column.fault.other, column.past
                column.fault.normal, column.lasting = True, None

    def still_broken(self, column: pd.Series) -> bool:
        """Whether most of these earlier cells fit neither the column's past nor what it was before that."""
        known, values = self.columns.get(str(column.name)), as_floats(column)
        if known is None or len(values) < SHORT_BLOCK:
            return False
        pasts = [known.past, *([known.fault.other] if known.fault and known.fault.normal else [])]
        length = BLOCK if len(values) >= BLOCK else SHORT_BLOCK
        blocks = signs_of(values, list(range(0, len(values) - length + 1, length)), length)
        return 2 * sum(all(past.fault(signs) for past in pasts) for signs in blocks) > len(blocks)

    def inspect(self, X: pd.DataFrame, first: int, labels: Floats | None = None) -> list[Broke | Mended]:
        """`X` holds the rows from position `first`, which is `needs_rows_from` or the first that is kept.

        `labels` are theirs, where the target is a number.
        """
        stop = first + len(X)
        self.blocks_to = max(self.blocks_to, first)
        values = {name: as_floats(X[name]) for name in X}
        rows = _Rows(values, first, labels)
        # Each block is learned only once the next has passed, since a break may have begun at its end.
        starts = list(range(self.blocks_to - BLOCK, stop - BLOCK + 1, BLOCK))
        starts = [start for start in starts if start >= first]
        long, short = rows.signs(starts, BLOCK), rows.signs(starts, SHORT_BLOCK)
        found: list[Broke | Mended] = []
        for number, start in enumerate(starts):
            if start < self.blocks_to:
                continue
            found += self._judge(rows, start, long[number])
            self.blocks_to = start + BLOCK
            if number:
                self._learn_block(rows, start - BLOCK, long[number - 1], short[number - 1])
        # The latest rows are judged now, and again when their block is whole.
        for length in (BLOCK, SHORT_BLOCK):
            if stop - length >= first and (stop > self.blocks_to or length == SHORT_BLOCK):
                found += self._judge(rows, stop - length, rows.signs([stop - length], length)[0])
        self.seen_to = stop
        return found

    def _learn_block(
        self, rows: "_Rows", start: int, long: dict[str, Signs], short: dict[str, Signs]
    ) -> None:
        for name, signs in long.items():
            column = self.columns[name]
            if start >= column.sound_from:
                past = column.fault.other if column.fault and column.broken else column.past
                past.learn_extremes(short[name])
                past.learn(signs, rows.between(name, start, start + BLOCK))

    def _judge(self, rows: "_Rows", start: int, block: dict[str, Signs]) -> list[Broke | Mended]:
        found: list[Broke | Mended] = []
        kinds: dict[str, Kind | None] = {}
        for name, signs in block.items():
            column = self.columns[name]
            while column.fault and (stop := _mended_at(column, column.fault, rows, name, start, signs)):
                column.past = column.fault.other if column.fault.normal else column.past
                column.fault, column.lasting = column.lasting, None
                column.sound_from, column.was_broken = stop, True
                found.append(Mended(name, stop))
            watched = start >= column.sound_from and column.past.blocks >= column.warm_up
            if watched and not column.broken:
                kind = column.past.fault(signs)
                moved = kind in ("scale", "out_of_range")
                kinds[name] = None if moved and rows.have_grown(name, start, column.past, signs) else kind
        partners = self._swaps({name: block[name] for name in kinds})
        for name, alone in kinds.items():
            kind = "swapped" if name in partners else alone
            if kind is not None:
                column, stop = self.columns[name], start + block[name].rows
                column.lasting = column.fault
                column.fault = _fault(column, kind, rows, name, start, block[name])
                found.append(Broke(name, kind, column.fault.start, stop, partners.get(name)))
        return found

    def _swaps(self, block: dict[str, Signs]) -> dict[str, str]:
        """Pairs of columns that each look much more like the other did than like themselves."""
        pasts = {name: self.columns[name].past for name in block}
        suspects = {name for name in block if pasts[name].may_be_swapped(block[name])}
        if not suspects:
            return {}
        moved = [name for name in block if pasts[name].has_moved(block[name])]
        pairs = []
        for one, other in filter(suspects.intersection, combinations(moved[:_MOST_MOVED], 2)):
            fit = swap_fit(block[one], block[other], pasts[one], pasts[other])
            if fit is not None:
                pairs.append((fit, one, other))
        partners: dict[str, str] = {}
        for _, one, other in sorted(pairs):
            if one not in partners and other not in partners:
                partners |= {one: other, other: one}
        return partners


@dataclass(frozen=True)
class _Rows:
    values: dict[str, Floats]
    first: int
    labels: Floats | None

    def have_grown(self, name: str, start: int, past: Past, signs: Signs) -> bool:
        assert past.latest is not None
        rows = slice(max(start - BLOCK - LONGEST_RUN - self.first, 0), start + signs.rows - self.first)
        labels = None if self.labels is None else self.labels[rows]
        return is_growth(self.values[name][rows], labels, past.latest, signs)

    def between(self, name: str, start: int, stop: int) -> Floats:
        return self.values[name][start - self.first : stop - self.first]

    def signs(self, starts: list[int], length: int) -> list[dict[str, Signs]]:
        local = [start - self.first for start in starts]
        blocks = signs_by_block(self._stacked, local, length)
        return [dict(zip(self.values, signs, strict=True)) for signs in blocks]

    @cached_property
    def _stacked(self) -> Floats:
        return np.array(list(self.values.values()))


def _fault(column: Column, kind: Kind, rows: _Rows, name: str, start: int, signs: Signs) -> Fault:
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


def _mended_at(column: Column, fault: Fault, rows: _Rows, name: str, start: int, signs: Signs) -> int | None:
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
