"""A source as it is read: whole, or in parts where it is large, beside what it held the last time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Ints
from truegauge.data.identity import copies_before
from truegauge.data.limits import check_size
from truegauge.data.table import SetAside
from truegauge.data.text import BadRows
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.sources.cursor import Cursor
from truegauge_tasks.sources.feeds import Feed
from truegauge_tasks.sources.read import numbered, without_totals
from truegauge_tasks.sources.spool import Spool
from truegauge_tasks.store import quarantine, sources
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.sources import Mark

_NOTHING = np.empty(0, np.uint64)
_SMALL_CELLS = 5_000


class Past:
    """Hashes of the rows and labels that a source held when last read, and of its earlier parts now."""

    def __init__(self, had_rows: bool = False, rows: Array = _NOTHING, labels: Array = _NOTHING) -> None:
        self.had_rows, self.rows, self._labels = had_rows, rows, labels
        self.count, self._so_far = 0, _NOTHING

    @classmethod
    def of(cls, work: Workspace, mark: Mark) -> "Past":
        if mark == Mark(mark.role, mark.name):
            return cls()
        with work.store.transaction() as db:
            return cls(
                bool(mark.rows), sources.seen(db, mark, "rows"), np.sort(sources.seen(db, mark, "labels"))
            )

    def copies(self, hashes: Array) -> Ints:
        """For each row of a part, how many equal ones come before it in the whole table."""
        return copies_before(hashes) + _occurrences(self._so_far, hashes)

    def new_rows(self, hashes: Array) -> Array:
        return self.copies(hashes) >= _occurrences(self._sorted_rows, hashes)

    def new_labels(self, hashes: Array) -> Array:
        return np.asarray(_occurrences(self._labels, hashes) == 0)

    def add_part(self, hashes: Array, *, counted: bool = False) -> None:
        """Copies are counted only where something needs them, as that takes memory for each row."""
        self.count += len(hashes)
        if counted or len(self.rows):
            self._so_far = np.concatenate([self._so_far, np.sort(hashes)])
            self._so_far.sort(kind="stable")  # which merges the two runs

    @cached_property
    def _sorted_rows(self) -> Array:
        return np.sort(self.rows)


def _occurrences(ordered: Array, values: Array) -> Ints:
    return np.searchsorted(ordered, values, side="right") - np.searchsorted(ordered, values)


@dataclass(frozen=True)
class Delivery:
    cells: pd.DataFrame  # indexed by their lines
    mark: Mark  # to store with the rows
    bad: SetAside
    past: Past
    is_file: bool
    part: int | None = None  # None for a whole table
    notes: tuple[str, ...] = ()

    @property
    def is_small(self) -> bool:
        return self.part is None and self.cells.size <= _SMALL_CELLS and not (self.bad.reasons or self.notes)

    def stored_rows(self, in_this_one: int) -> int:
        return in_this_one + (self.mark.rows if self.part else 0)


class Large(NamedTuple):
    parts: Iterator[pd.DataFrame]
    bad_in: Callable[[pd.DataFrame], SetAside]  # which begins with a part's ragged lines
    spool: Spool


# Sees a large table through before any of it is taken. Gives its parts again, and its mark.
Arrange = Callable[[Large, Mark, Past], tuple[Iterator[pd.DataFrame], Mark]]


def deliveries(
    work: Workspace, feed: Feed, mark: Mark, arrange: Arrange | None = None, *, whole: bool = False
) -> Iterator[Delivery]:
    """Store each before asking for the next. A large file resumes after the last part that was stored."""
    ragged: dict[int, str] = {}
    notes: list[str] = []

    def read_from(cursor: Cursor | None) -> Iterator[tuple[pd.DataFrame, bool]]:
        return without_totals(numbered(feed.parts(ragged, cursor)), feed.name, notes)

    cursor = None if feed.cursor is None or whole else feed.cursor.resumed(mark.cursor)
    marked = read_from(cursor)
    first, only = next(marked)
    if cursor is not None and only and cursor.has_gone_back(first):
        cursor = feed.cursor
        marked = read_from(cursor)
        first, only = next(marked)
    past = Past.of(work, mark)
    done = _parts_done(feed, mark)
    aside = [] if cursor is None else _already_set_aside(work, mark)

    def bad_in(cells: pd.DataFrame) -> SetAside:
        bad = SetAside(max(1, work.settings.production.bad_rows * len(cells)))
        if aside:
            # The overlap reads them again among far fewer rows, where they would pass the limit.
            bad.most += quarantine.count_among(quarantine.as_kept(cells), aside)
        lines = cells.index.intersection(list(ragged)).tolist() if ragged else []
        if lines:
            bad.add(BadRows(ragged[min(lines)], lines, ragged.__getitem__))
        return bad

    def delivery(cells: pd.DataFrame, mark: Mark, part: int | None) -> Delivery:
        told = tuple(notes)
        notes.clear()
        return Delivery(cells, mark, bad_in(cells), past, feed.is_file, part, told)

    with ExitStack() as stack:
        parts: Iterator[pd.DataFrame] = chain([first], (part for part, _ in marked))
        if not only and arrange is not None and not mark.format_0001:
            large = Large(parts, bad_in, stack.enter_context(Spool(_spool_folder(work))))
            # A table that is half stored was compared with its past then, which is now half overwritten.
            parts, mark = arrange(large, mark, Past() if done else past)
        if only or whole or mark.format_0001:  # that format's keys were made of the whole table
            cells = first if only else _joined(parts)
            mark = replace(mark, fingerprint=feed.fingerprint, progress=None)
            if len(cells):
                yield delivery(cells, _advanced(mark, cursor and cursor.after(cells)), None)
            elif feed.fingerprint is not None:
                with work.store.transaction() as db:
                    sources.save(db, mark)
            return
        if done:
            past.add_part(past.rows[: mark.progress["hashes"]])
        number, count = 0, 0
        for number, cells in enumerate(parts):
            count += len(cells)
            work.progress(f"Reading {feed.name}", count, 0)
            if number < done or cells.empty:
                continue
            cursor = cursor and cursor.after(cells)
            progress = {"fingerprint": feed.fingerprint, "parts": number + 1}
            partly_read = replace(mark, fingerprint=None, progress=progress)
            yield delivery(cells, _advanced(partly_read, cursor), number)
            with work.store.transaction() as db:
                mark = sources.marks(db, mark.role, mark.name).get(mark.name, mark)
    with work.store.transaction() as db:
        sources.save(db, replace(mark, fingerprint=feed.fingerprint, progress=None))
        sources.forget_parts(db, mark, number + 1)


def note_stored(
    db: Transaction, delivery: Delivery, mark: Mark, hashes: Array, *, counted: bool = False
) -> None:
    """Save the mark, with the hashes of the rows that this delivery holds."""
    if delivery.part is not None:
        delivery.past.add_part(hashes, counted=counted)
        mark = replace(mark, progress=mark.progress | {"hashes": delivery.past.count})
    sources.save(db, mark)
    sources.save_seen(db, mark, "rows", hashes, delivery.part)


def _already_set_aside(work: Workspace, mark: Mark) -> list[str]:
    with work.store.transaction() as db:
        return list(quarantine.of_source(db, mark)["key"])


def _parts_done(feed: Feed, mark: Mark) -> int:
    same = feed.fingerprint is not None and mark.progress and mark.progress["fingerprint"] == feed.fingerprint
    return int(mark.progress["parts"]) if same else 0


def _advanced(mark: Mark, cursor: Cursor | None) -> Mark:
    return mark if cursor is None else replace(mark, cursor=cursor.stored())


def _joined(parts: Iterator[pd.DataFrame]) -> pd.DataFrame:
    frames, count = [], 0
    for part in parts:
        frames.append(part)
        count += len(part)
        check_size(count, part.shape[1])
    return pd.concat(frames)


def _spool_folder(work: Workspace) -> Path:
    work.project.state.mkdir(exist_ok=True)
    return work.project.state
