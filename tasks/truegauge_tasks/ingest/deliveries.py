"""What is ingested in one transaction, what its source held before, and the counts that come of it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Ints
from truegauge.data.identity import copies_before
from truegauge.data.table import SetAside
from truegauge.lifecycle.policy.state import Notice
from truegauge_tasks.store import sources
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.sources import SourceState

_NO_HASHES = np.empty(0, np.uint64)


@dataclass(frozen=True)
class IngestResult:
    """Each row that is new to its source is scored, repeated or quarantined."""

    scored: int = 0
    repeated: int = 0
    quarantined: int = 0
    labelled: int = 0
    corrected: int = 0
    unmatched: int = 0
    problems: tuple[Notice, ...] = ()
    notes: tuple[str, ...] = ()

    def __add__(self, other: "IngestResult") -> "IngestResult":
        return IngestResult(**{name: value + getattr(other, name) for name, value in vars(self).items()})


class SeenHashes:
    """Hashes of the rows and labels that a source held when last read, and of its earlier parts now."""

    def __init__(self, had_rows: bool = False, rows: Array = _NO_HASHES, labels: Array = _NO_HASHES) -> None:
        self.had_rows, self.rows, self.labels = had_rows, rows, np.sort(labels)
        self.knows_its_rows = len(rows) > 0 or not had_rows
        self.rows_so_far = 0
        self._so_far = _NO_HASHES

    @classmethod
    def of(cls, db: Transaction, source: SourceState) -> "SeenHashes":
        return cls(bool(source.rows), sources.seen(db, source, "rows"), sources.seen(db, source, "labels"))

    def copies(self, hashes: Array) -> Ints:
        """For each row of a part, how many equal ones come before it in the whole table."""
        return copies_before(hashes) + _occurrences(self._so_far, hashes)

    def is_new_row(self, hashes: Array) -> Array:
        return self.copies(hashes) >= _occurrences(self._sorted_rows, hashes)

    def is_new_label(self, hashes: Array) -> Array:
        return np.asarray(_occurrences(self.labels, hashes) == 0)

    def add_part(self, hashes: Array, *, keyed_by_content: bool = False) -> None:
        """Copies are counted only where something needs them, as that takes memory for each row."""
        self.rows_so_far += len(hashes)
        if keyed_by_content or len(self.rows):
            self._so_far = np.concatenate([self._so_far, np.sort(hashes)])
            self._so_far.sort(kind="stable")  # which merges the two runs

    @cached_property
    def _sorted_rows(self) -> Array:
        return np.sort(self.rows)


def _occurrences(ordered: Array, values: Array) -> Ints:
    return np.searchsorted(ordered, values, side="right") - np.searchsorted(ordered, values)


def label_hashes(labels: Array, key_hashes: Array, is_dated: Array | bool) -> Array:
    """A hash of each label with its row's key. They are stored: this is how pandas hashes such a series."""
    hashes = np.uint64(0x345678) ^ pd.util.hash_array(labels, categorize=False)
    hashes = ((hashes * np.uint64(1_000_003)) ^ key_hashes) * np.uint64(1_082_527) + np.uint64(97_531)
    # Inverted where undated, so that a return to the same label at a later time is still new.
    return np.asarray(np.where(is_dated, hashes, ~hashes))


@dataclass(frozen=True)
class Delivery:
    """A whole table, one part of a large table, or several small files one under another.

    Files are joined only while they are new. So they have no past, and nothing in the quarantine.
    """

    cells: pd.DataFrame  # indexed by their lines
    sources: tuple[SourceState, ...]  # as they are to be stored with the rows
    bad: SetAside
    seen: SeenHashes = field(default_factory=SeenHashes)
    is_file: bool = True
    part: int | None = None  # None unless the table is large
    first_lines: tuple[int, ...] = (0,)  # of each source
    is_database: bool = False  # a query or a Delta table, whose rows may be updated
    unfinished_line: int | None = None  # the file's last, where that lacks its line break

    @property
    def source(self) -> SourceState:
        return self.sources[0]

    @property
    def is_joined(self) -> bool:
        return len(self.sources) > 1

    def source_numbers(self, lines: pd.Index) -> Ints:
        return np.asarray(np.searchsorted(self.first_lines, lines, side="right") - 1)

    def count_by_source(self, lines: pd.Index) -> list[int]:
        counts = np.bincount(self.source_numbers(lines), minlength=len(self.sources))
        return [int(count) for count in counts]

    def split_by_source(self, values: pd.Series) -> list[Array]:
        """Each source's share of values that are indexed by their lines."""
        ends = np.cumsum(self.count_by_source(values.index))
        return np.split(values.to_numpy(), ends[:-1])


def save_as_read(
    db: Transaction,
    delivery: Delivery,
    stored_lines: pd.Index,
    rows: pd.Series,
    labels: pd.Series,
    *,
    keyed_by_content: bool = False,
) -> None:
    """Record how far the sources are read, with the hashes of their `rows` and `labels` by line."""
    counts = delivery.count_by_source(stored_lines)
    if delivery.part is None:
        states = [replace(each, rows=count) for each, count in zip(delivery.sources, counts, strict=True)]
        sources.save_tables(db, states, delivery.split_by_source(rows), delivery.split_by_source(labels))
        return
    source, seen = delivery.source, delivery.seen
    seen.add_part(rows.to_numpy(), keyed_by_content=keyed_by_content)
    in_earlier_parts = source.rows if delivery.part else 0
    progress = source.progress | {"hashes": seen.rows_so_far}
    source = replace(source, rows=in_earlier_parts + counts[0], progress=progress)
    sources.save_part(db, source, delivery.part, rows.to_numpy(), labels.to_numpy())
