"""Follows every column through the production rows, and says when one breaks and when it is mended."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.schema import Schema
from truegauge.monitoring.columns.blocks import (
    BLOCK,
    LONGEST_RUN,
    SHORT_BLOCK,
    Signs,
    as_floats,
    signs_of,
)
from truegauge.monitoring.columns.faults import Column, Labels, Rows, mended_at, new_fault
from truegauge.monitoring.columns.signs import Kind, Past, swap_fit

_MOST_MOVED = 40  # columns that are tried in pairs
_FEWEST_SCREENED = 20  # blocks; fewer are quicker to judge one by one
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

    def inspect(self, X: pd.DataFrame, first: int, labels: Labels | None = None) -> list[Broke | Mended]:
        """`X` holds the rows from position `first`, which is `needs_rows_from` or the first that is kept.

        `labels` are given where the target is a number.
        """
        stop = first + len(X)
        self.blocks_to = max(self.blocks_to, first)
        rows = Rows({name: as_floats(column) for name, column in X.items()}, first, labels)
        starts = list(range(self.blocks_to - BLOCK, stop - BLOCK + 1, BLOCK))
        starts = [start for start in starts if start >= first]
        walk = _Walk(self.columns, rows, starts)
        found: list[Broke | Mended] = []
        for number, start in enumerate(starts):
            if start >= self.blocks_to:
                block = walk.signs_to_judge(number)
                events = self._judge(rows, start, block)
                walk.move_on(number, judged=block, changed=[event.column for event in events])
                found += events
                self.blocks_to = start + BLOCK
        walk.finish()
        # The latest rows are judged now, and again when their block is whole.
        for length in (BLOCK, SHORT_BLOCK):
            if stop - length >= first and (stop > self.blocks_to or length == SHORT_BLOCK):
                latest = rows.blocks([stop - length], length)
                found += self._judge(rows, stop - length, {name: each.at(0) for name, each in latest.items()})
        self.seen_to = stop
        return found

    def _judge(self, rows: Rows, start: int, block: dict[str, Signs]) -> list[Broke | Mended]:
        found: list[Broke | Mended] = []
        kinds: dict[str, Kind | None] = {}
        for name, signs in block.items():
            column = self.columns[name]
            while column.fault and (stop := mended_at(column, column.fault, rows, name, start, signs)):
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
                column.fault = new_fault(column, kind, rows, name, start, block[name])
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


class _Walk:
    """Teaches the columns their consecutive blocks, and passes quickly over those that are usual.

    A block is learned only once the next has been judged, since a break may have begun at its end.
    """

    def __init__(self, columns: dict[str, Column], rows: Rows, starts: list[int]) -> None:
        self._columns, self._rows, self._starts = columns, rows, starts
        self._long, self._short = rows.blocks(starts, BLOCK), rows.blocks(starts, SHORT_BLOCK)
        self._names = list(rows.values)
        self._learned = dict.fromkeys(self._names, 0)  # how many of the blocks
        usual = np.array([self._are_usual(name) for name in self._names]).T
        self._must_stop = ~(usual & np.roll(usual, 1, axis=0))  # by block and column

    def signs_to_judge(self, number: int) -> dict[str, Signs]:
        """Of the columns that may be broken in that block."""
        block = self._arrive([self._names[at] for at in self._must_stop[number].nonzero()[0]], number)
        for name, signs in block.items():
            column = self._columns[name]
            if column.fault or column.past.may_be_swapped(signs):  # then any other may be its partner
                return block if len(block) == len(self._names) else self._arrive(self._names, number)
        return block

    def move_on(self, number: int, judged: Iterable[str], changed: Iterable[str]) -> None:
        """The columns that were judged in that block learn the one before. `changed` ones broke or mended."""
        for name in changed:
            self._must_stop[number:, self._names.index(name)] = True
        for name in judged if number else ():
            column, start = self._columns[name], self._starts[number - 1]
            if start >= column.sound_from:
                past = column.fault.other if column.fault and column.broken else column.past
                past.learn_extremes(self._short[name].at(number - 1))
                past.learn(self._long[name].at(number - 1), self._rows.between(name, start, start + BLOCK))
            self._learned[name] = number

    def finish(self) -> None:
        for name in self._names:
            self._catch_up(name, len(self._starts) - 1)

    def _are_usual(self, name: str) -> Array:
        column, starts = self._columns[name], self._starts
        if len(starts) < _FEWEST_SCREENED or column.fault or column.sound_from > starts[0]:
            return np.zeros(len(starts), bool)
        values = self._rows.between(name, starts[0], starts[-1] + BLOCK).reshape(-1, BLOCK)
        return column.past.are_usual(self._long[name], self._short[name], values)

    def _arrive(self, names: list[str], number: int) -> dict[str, Signs]:
        for name in names:
            self._catch_up(name, number - 1)
        return {name: self._long[name].at(number) for name in names}

    def _catch_up(self, name: str, stop: int) -> None:
        if self._learned[name] < stop:
            self._columns[name].past.learn_usual(self._long[name].between(self._learned[name], stop))
            self._learned[name] = stop
