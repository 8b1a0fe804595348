"""A row log in lists and arrays."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats
from truegauge.data.table import Table
from truegauge.lifecycle.exclusions import Exclusion
from truegauge.lifecycle.row_log import ClosedWindow, RowLog
from truegauge.monitoring.samples import Sample


@dataclass
class _Batch:
    start: int
    stop: int
    table: Table
    source: str
    arrived: float
    outputs: Mapping[int, pd.DataFrame]  # by version, the champion first


class MemoryLog(RowLog):
    def __init__(self) -> None:
        super().__init__()
        self._batches: list[_Batch] = []
        self._labels: Array = np.empty(0, object)
        self._chances = np.empty(0)
        self._exclusions: list[Exclusion] = []
        self._windows: dict[int, ClosedWindow] = {}
        self._stale: set[int] = set()
        self._samples: dict[str, Sample] = {}

    def append(self, table: Table, source: str, arrived: float, outputs: Mapping[int, pd.DataFrame]) -> None:
        start = self.count()
        self._batches.append(_Batch(start, start + len(table), table, source, arrived, outputs))
        self._labels = np.concatenate([self._labels, np.full(len(table), None)])
        self._chances = np.concatenate([self._chances, np.full(len(table), np.nan)])

    def label(self, positions: Array, labels: Array | str) -> None:
        changed = positions[self._labels[positions] != labels]
        self._labels[positions] = labels
        self.mark_stale(changed)

    def label_chances(self, start: int, stop: int) -> Floats:
        return self._chances[start:stop].copy()

    def set_chances(self, positions: Array, chances: Floats) -> None:
        self._chances[positions] = chances
        self.mark_stale(positions)

    def mark_stale(self, positions: Array) -> None:
        numbers = np.searchsorted(self.window_stops(), positions, side="right") + 1
        self._stale |= self._windows.keys() & set(numbers.tolist())

    def count(self) -> int:
        return len(self._labels)

    def first_kept(self) -> int:
        return 0

    def tables(self, start: int, stop: int) -> Iterator[tuple[int, Table]]:
        """Batches that are alike come as one table, which is typed sooner than many."""
        for _, group in groupby(
            self._holding(start, stop), lambda batch: [*batch.table.cells.dtypes.items()]
        ):
            batches = list(group)
            first, table = batches[0].start, batches[0].table
            if len(batches) > 1:
                cells = pd.concat([batch.table.cells for batch in batches], ignore_index=True)
                times = None if table.times is None else self.times(first, batches[-1].stop)
                table = Table(cells, table.notation, times)
            if start > first or stop < batches[-1].stop:
                table = table.take(slice(max(start - first, 0), stop - first))
            yield max(first, start), table

    def batches(self) -> list[tuple[int, int]]:
        return [(batch.start, batch.stop) for batch in self._batches]

    def _replace_batch(self, start: int, table: Table) -> None:
        self._holding(start, start + 1)[0].table = table

    def sources(self, start: int, stop: int) -> list[tuple[int, int, str | None]]:
        return [(batch.start, batch.stop, batch.source) for batch in self._holding(start, stop)]

    def times(self, start: int, stop: int) -> Array:
        return self._per_row(start, stop, lambda batch: batch.table.times)

    def arrivals(self, start: int, stop: int) -> Array:
        return (self._per_row(start, stop, lambda batch: batch.arrived) * 1e6).astype("datetime64[us]")

    def arrival(self, position: int) -> float | None:
        return next((batch.arrived for batch in self._holding(position, position + 1)), None)

    def arrived_by(self, moment: float) -> int:
        return max((batch.stop for batch in self._batches if batch.arrived <= moment), default=0)

    def champions(self, start: int, stop: int) -> Array:
        return self._per_row(start, stop, lambda batch: next(iter(batch.outputs)))

    def outputs(self, start: int, stop: int) -> dict[int, pd.DataFrame]:
        parts: dict[int, list[pd.DataFrame]] = {}
        for batch in self._holding(start, stop):
            for version, frame in batch.outputs.items():
                parts.setdefault(version, []).append(frame.set_axis(frame.index + batch.start - start))
        return {version: pd.concat(frames).loc[0 : stop - start - 1] for version, frames in parts.items()}

    def first_scored_by(self, version: int) -> int | None:
        return next((batch.start for batch in self._batches if version in batch.outputs), None)

    def labels(self, start: int, stop: int) -> Array:
        return self._labels[start:stop].copy()

    def distinct_labels(self, start: int, stop: int) -> Array:
        return np.asarray(pd.unique(self._labels[start:stop]))

    def count_labelled(self, start: int = 0, stop: int | None = None) -> int:
        return int(pd.notna(self._labels[start:stop]).sum())

    def first_unlabelled(self, start: int) -> int | None:
        waiting = self._owed_a_label(start, self.count())
        return int(waiting[0]) if len(waiting) else None

    def label_the_rest(self, start: int, stop: int, label: str) -> int:
        waiting = self._owed_a_label(start, stop)
        self.label(waiting, label)
        return len(waiting)

    def _owed_a_label(self, start: int, stop: int) -> Array:
        return start + np.flatnonzero(pd.isna(self._labels[start:stop]) & ~(self._chances[start:stop] < 1))

    def unmatched_labels(self) -> tuple[int, str]:
        return 0, ""  # labels are given by position

    def exclusions(self, start: int, stop: int) -> list[Exclusion]:
        return [each for each in self._exclusions if each.start < stop and each.stop > start]

    def _change_exclusions(self, added: Sequence[Exclusion], removed: Sequence[Exclusion] = ()) -> None:
        self._exclusions = [*(each for each in self._exclusions if each not in removed), *added]

    def window_stops(self) -> list[int]:
        return [window.stop for window in self._windows.values()]

    def open_from(self) -> int:
        return self._windows[len(self._windows)].stop if self._windows else 0

    def windows(self, first: int, last: int) -> list[ClosedWindow]:
        return [self._windows[number] for number in range(first, last + 1) if number in self._windows]

    def stale_windows(self) -> list[ClosedWindow]:
        return [self._windows[number] for number in sorted(self._stale)]

    def save_windows(self, closed: Sequence[ClosedWindow]) -> None:
        self._windows |= {window.record.number: window for window in closed}
        self._stale -= {window.record.number for window in closed}

    def save_alarms(self, closed: Sequence[ClosedWindow]) -> None:
        self.save_windows(closed)

    def sample(self, name: str, gather: Callable[[], Sample]) -> Sample | None:
        if name not in self._samples:
            self._samples[name] = gather()
        return self._samples[name] or None

    def keep_samples(self, names: Collection[str]) -> None:
        self._samples = {name: sample for name, sample in self._samples.items() if name in names}

    def _holding(self, start: int, stop: int) -> list[_Batch]:
        first = bisect_right(self._batches, start, key=lambda batch: batch.stop)
        last = bisect_left(self._batches, stop, key=lambda batch: batch.start)
        return self._batches[first:last] if start < stop else []

    def _per_row(self, start: int, stop: int, value: Callable[[_Batch], Array | float | None]) -> Array:
        batches = self._holding(start, stop)
        joined = np.concatenate(
            [np.broadcast_to(np.asarray(value(each)), len(each.table)) for each in batches]
        )
        return joined[start - batches[0].start : stop - batches[0].start]
