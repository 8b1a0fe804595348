"""The row log and the journal, in the project's store."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, Concatenate, ParamSpec, TypeVar

import pandas as pd
from pydantic import ConfigDict, TypeAdapter

from truegauge.arrays import Array, Floats
from truegauge.data.table import Table
from truegauge.lifecycle.exclusions import Exclusion
from truegauge.lifecycle.journal import Fact, Journal
from truegauge.lifecycle.policy.actions import Action
from truegauge.lifecycle.row_log import ClosedWindow, RowLog
from truegauge.monitoring.samples import Sample
from truegauge_tasks.store import batches, decisions, exclusions, facts, rows, samples, windows
from truegauge_tasks.store.database import Store, Transaction

P = ParamSpec("P")
T = TypeVar("T")


class SqlLog(RowLog):
    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store = store

    def _run(self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self._store.transaction() as db:
            return query(db, *args, **kwargs)

    def count(self) -> int:
        return self._run(rows.count)

    def first_kept(self) -> int:
        return self._run(batches.first_kept)

    def tables(self, start: int, stop: int) -> Iterator[tuple[int, Table]]:
        with self._store.transaction() as db:
            yield from batches.tables(db, start, stop)

    def batches(self) -> list[tuple[int, int]]:
        return self._run(batches.spans)

    def _replace_batch(self, start: int, table: Table) -> None:
        self._run(batches.replace_cells, start, table)

    def sources(self, start: int, stop: int) -> list[tuple[int, int, str | None]]:
        return self._run(lambda db: list(batches.origins(db, start, stop)))

    def times(self, start: int, stop: int) -> Array:
        return self._run(batches.times, start, stop)

    def arrivals(self, start: int, stop: int) -> Array:
        return self._run(batches.arrivals, start, stop)

    def arrival(self, position: int) -> float | None:
        return self._run(batches.arrival, position)

    def arrived_by(self, moment: float) -> int:
        return self._run(batches.arrived_by, moment)

    def champions(self, start: int, stop: int) -> Array:
        return self._run(batches.champions, start, stop)

    def outputs(self, start: int, stop: int) -> dict[int, pd.DataFrame]:
        return self._run(batches.outputs, start, stop)

    def first_scored_by(self, version: int) -> int | None:
        return self._run(batches.first_scored_by, version)

    def labels(self, start: int, stop: int) -> Array:
        return self._run(rows.labels, start, stop)

    def label_chances(self, start: int, stop: int) -> Floats:
        return self._run(rows.chances, start, stop)

    def set_chances(self, positions: Array, chances: Floats) -> None:
        self._run(rows.set_chances, positions, chances)

    def distinct_labels(self, start: int, stop: int) -> Array:
        return self._run(rows.distinct_labels, start, stop)

    def count_labelled(self, start: int = 0, stop: int | None = None) -> int:
        return self._run(rows.count_labelled, start, stop)

    def first_unlabelled(self, start: int) -> int | None:
        return self._run(rows.first_unlabelled, start)

    def label_the_rest(self, start: int, stop: int, label: str) -> int:
        return self._run(rows.label_the_rest, start, stop, label)

    def unmatched_labels(self) -> tuple[int, str]:
        count = self._run(rows.count_early_labels)
        return count, self._run(rows.unmatched_labels) if count else ""

    def exclusions(self, start: int, stop: int) -> list[Exclusion]:
        return self._run(exclusions.overlapping, start, stop)

    def _change_exclusions(self, added: Sequence[Exclusion], removed: Sequence[Exclusion] = ()) -> None:
        self._run(exclusions.change, added, removed)

    def window_stops(self) -> list[int]:
        return self._run(windows.stops)

    def open_from(self) -> int:
        return self._run(windows.open_from)

    def windows(self, first: int, last: int) -> list[ClosedWindow]:
        return self._run(windows.between, first, last)

    def stale_windows(self) -> list[ClosedWindow]:
        return self._run(windows.stale, self.first_kept())

    def mark_stale(self, positions: Array) -> None:
        self._run(rows.mark_stale, positions)

    def save_windows(self, closed: Sequence[ClosedWindow]) -> None:
        self._run(windows.save, closed)

    def save_alarms(self, closed: Sequence[ClosedWindow]) -> None:
        self._run(windows.save_alarms, closed)

    def sample(self, name: str, gather: Callable[[], Sample]) -> Sample | None:
        frame = self._run(samples.get, name)
        if frame is None:
            frame = gather().to_frame()
            self._run(samples.put, name, frame)
        return Sample.from_frame(frame) if len(frame) else None

    def keep_samples(self, names: Collection[str]) -> None:
        self._run(samples.keep_only, names)


class SqlJournal(Journal):
    def __init__(self, store: Store) -> None:
        self._store = store

    def transaction(self) -> AbstractContextManager[object]:
        return self._store.transaction()

    def recall(self, fact: Fact[T]) -> T | None:
        with self._store.transaction() as db:
            value: T | None = _adapter(fact.type).validate_python(facts.get(db, fact.name))
        return value

    def remember(self, fact: Fact[T], value: T | None) -> None:
        with self._store.transaction() as db:
            facts.put(db, fact.name, json.loads(_adapter(fact.type).dump_json(value)))

    def record(self, action: Action, window: int) -> None:
        with self._store.transaction() as db:
            about = {"alert": action.alert, "harmless": action.harmless}
            decisions.record(db, action.kind, action.reason, action.version, window=window, **about)


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    """JSON has no infinity, so that is written as text."""
    return TypeAdapter(kind | None, config=ConfigDict(ser_json_inf_nan="strings"))
