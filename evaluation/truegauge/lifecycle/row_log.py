"""Production rows, their labels, predictions and windows, and which rows are fit for what.

A subclass only keeps them: in SQL for `monitor`, and in memory for `replay` and tests.
Rows are numbered from 0 in the order of prediction. Times are seconds since 1970.
"""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats
from truegauge.data.dataset import Dataset, concat
from truegauge.data.labels import read_labels, with_classes
from truegauge.data.table import Table
from truegauge.lifecycle.exclusions import MISLEADING, Exclusion, Ground, exclusions_of, mask_of
from truegauge.lifecycle.production import Production
from truegauge.metrics.chances import uncertain
from truegauge.metrics.predictions import Predictions
from truegauge.models.outputs import for_rows
from truegauge.monitoring.records import Window
from truegauge.monitoring.samples import Sample

Scores = dict[str, dict[str, tuple[float | None, float | None]]]  # version, metric: value and variance

_EXCLUDED_SHARE = 0.1  # of a window's rows, for the window to count as excluded
_TYPED_CELLS_KEPT = 5_000_000


@dataclass(frozen=True)
class ClosedWindow:
    record: Window
    start: int
    stop: int
    measured: float
    scores: Scores  # for each version that scored all its rows
    baseline: float | None = None  # that the alarm held it to,
    alarm: bool = False  # and whether one stood once it had closed


class RowLog(ABC):
    def __init__(self) -> None:
        self._typed: dict[int, Dataset] = {}  # by their first row, so that a row is typed once in a run
        self._typed_for: object = None

    # What a subclass keeps.

    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def first_kept(self) -> int:
        """The first row that retention has not dropped."""

    ends_between_groups = False  # whether the last group is known to have all its rows

    @abstractmethod
    def tables(self, start: int, stop: int) -> Iterator[tuple[int, Table]]:
        """The rows as they came, each table with the position of its first."""

    @abstractmethod
    def batches(self) -> list[tuple[int, int]]:
        """The start and stop of each batch of rows that were stored together."""

    @abstractmethod
    def _replace_batch(self, start: int, table: Table) -> None: ...

    @abstractmethod
    def sources(self, start: int, stop: int) -> list[tuple[int, int, str | None]]:
        """The start, stop and source of each stretch that came together, at least of those among these."""

    @abstractmethod
    def times(self, start: int, stop: int) -> Array: ...

    @abstractmethod
    def arrivals(self, start: int, stop: int) -> Array:
        """When each row was scored, as datetime64."""

    @abstractmethod
    def arrival(self, position: int) -> float | None: ...

    @abstractmethod
    def arrived_by(self, moment: float) -> int:
        """How many rows had come by then."""

    @abstractmethod
    def champions(self, start: int, stop: int) -> Array:
        """The version that served each row."""

    @abstractmethod
    def outputs(self, start: int, stop: int) -> dict[int, pd.DataFrame]:
        """What each version predicted, indexed by the rows that it scored, counted from `start`."""

    @abstractmethod
    def first_scored_by(self, version: int) -> int | None: ...

    @abstractmethod
    def labels(self, start: int, stop: int) -> Array:
        """As text, with None where there is none."""

    @abstractmethod
    def label_chances(self, start: int, stop: int) -> Floats:
        """Each row's chance of getting a label, with NaN where that is certain or unknown."""

    @abstractmethod
    def set_chances(self, positions: Array, chances: Floats) -> None:
        """The closed windows that hold these rows are measured again."""

    @abstractmethod
    def distinct_labels(self, start: int, stop: int) -> Array: ...

    @abstractmethod
    def count_labelled(self, start: int = 0, stop: int | None = None) -> int: ...

    @abstractmethod
    def first_unlabelled(self, start: int) -> int | None:
        """Of the rows that were sure of a label."""

    @abstractmethod
    def label_the_rest(self, start: int, stop: int, label: str) -> int:
        """Give the rows that were sure of a label, and have none, this one. Returns how many they were."""

    @abstractmethod
    def unmatched_labels(self) -> tuple[int, str]:
        """How many labels match no row yet, and a sentence on them."""

    @abstractmethod
    def exclusions(self, start: int, stop: int) -> list[Exclusion]:
        """Those that reach into these rows."""

    @abstractmethod
    def _change_exclusions(self, added: Sequence[Exclusion], removed: Sequence[Exclusion] = ()) -> None: ...

    @abstractmethod
    def window_stops(self) -> list[int]: ...

    @abstractmethod
    def open_from(self) -> int:
        """The first row that is in no closed window."""

    @abstractmethod
    def windows(self, first: int, last: int) -> list[ClosedWindow]:
        """Those with numbers from `first` to `last`."""

    @abstractmethod
    def stale_windows(self) -> list[ClosedWindow]:
        """Those whose rows are kept, and have had a label changed since they were measured."""

    @abstractmethod
    def mark_stale(self, positions: Array) -> None:
        """The closed windows that hold these rows, which are in order."""

    @abstractmethod
    def save_windows(self, closed: Sequence[ClosedWindow]) -> None: ...

    @abstractmethod
    def save_alarms(self, closed: Sequence[ClosedWindow]) -> None:
        """Only `baseline` and `alarm`, of windows that are saved already."""

    @abstractmethod
    def sample(self, name: str, gather: Callable[[], Sample]) -> Sample | None:
        """The sample of that name, which is gathered and kept if it is new. None if it is empty."""

    @abstractmethod
    def keep_samples(self, names: Collection[str]) -> None: ...

    # Rows as the champion types them.

    def rows(self, start: int, stop: int, production: Production) -> Dataset:
        """With today's labels, each of which is weighted by its chance."""
        labels, chances = self.outcomes(start, stop)
        schema = with_classes(production.schema, labels)
        y = read_labels(labels, schema)
        rows = replace(self.unlabelled_rows(start, stop, production), schema=schema, y=y)
        return rows if chances is None else rows.by_chance(np.where(np.isnan(y), 1, chances))

    def outcomes(self, start: int, stop: int) -> tuple[Array, Floats | None]:
        """The labels that count, and the chances unless all are 1. A label that had no chance is none."""
        labels, chances = self.labels(start, stop), self.label_chances(start, stop)
        chances[self.excluded(start, start + len(chances), "declined")] = 0
        labels[chances == 0] = None
        return labels, uncertain(chances)

    def count_awaited(self, start: int) -> int:
        """About how many more labels will come, from that row on."""
        count = self.count()
        due = count - start - np.nansum(1 - self.label_chances(start, count))
        due -= np.count_nonzero(self.erased(start, count))
        return max(round(due) - self.count_labelled(start), 0)

    def note_chances(self, start: int, chances: Floats | None) -> None:
        """Those that new rows have brought."""
        if chances is not None:
            below_one = np.flatnonzero(chances < 1)
            self.set_chances(start + below_one, chances[below_one])

    def unlabelled_rows(self, start: int, stop: int, production: Production) -> Dataset:
        self._forget_other_typing(production)
        parts, reached = [], start
        for first, rows in sorted(self._typed.items()):
            if first < stop and first + len(rows) > reached:
                parts += self._type(reached, first, production)
                parts.append(_between(rows, max(reached - first, 0), stop - first))
                reached = first + len(rows)
        parts += self._type(reached, stop, production)
        return parts[0] if len(parts) == 1 else concat(parts)

    def note_scored(self, start: int, table: Table, production: Production) -> None:
        """These are the log's last rows. Their features were typed for scoring, and need not be again."""
        self._keep_typed(start, table, production)

    def forget_typed_from(self, start: int) -> None:
        """Before rows are stored there: those that were typed for these places have been rolled back."""
        self._typed = {first: rows for first, rows in self._typed.items() if first < start}

    def _keep_typed(self, start: int, table: Table, production: Production) -> Dataset:
        """Type rows that are stored from `start` on, and remember them while there is room."""
        self._forget_other_typing(production)
        rows = self._typed[start] = production.typed(table)
        while sum(each.X.size + len(each) for each in self._typed.values()) > _TYPED_CELLS_KEPT:
            del self._typed[next(iter(self._typed))]
        return rows

    def replace_batch(self, start: int, table: Table) -> None:
        self._replace_batch(start, table)
        self._typed.clear()

    def _type(self, start: int, stop: int, production: Production) -> list[Dataset]:
        return [self._keep_typed(first, table, production) for first, table in self.tables(start, stop)]

    def _forget_other_typing(self, production: Production) -> None:
        typing = production.schema, production.carried, production.needs_ids
        if typing != self._typed_for:
            self._typed, self._typed_for = {}, typing

    def served(self, start: int, stop: int, production: Production) -> tuple[Dataset, Predictions]:
        """The rows, and what the version that served each one predicted."""
        rows = self.rows(start, stop, production)
        return rows, predictions_by(self.champions(start, stop), self.outputs(start, stop), rows)

    def window_of(self, position: int) -> int:
        """The number of a row's window. For a row that is in none yet, the next to close."""
        return bisect_right(self.window_stops(), position) + 1

    def sources_of(self, start: int, stop: int) -> list[str]:
        """The names of the files or queries that these rows came from."""
        spans = self.sources(max(start, self.first_kept()), stop)
        return list(
            dict.fromkeys(name for first, end, name in spans if name and first < stop and end > start)
        )

    # Which rows are fit for what. `held` gives the first row of each break that still stands, by feature.

    def fit_to_learn(self, start: int, stop: int, held: Mapping[str, int]) -> Array:
        """For training and the gate: not wild or excluded by hand, nor from a break and uncorrected since."""
        found = self.exclusions(start, stop)
        found += [Exclusion(first, stop, "break", feature) for feature, first in held.items()]
        unfit = mask_of([each for each in found if each.ground in ("hand", "wild", "erased")], start, stop)
        for feature in {each.feature for each in found if each.ground == "break"}:
            own = [each for each in found if each.feature == feature]
            broken = mask_of([each for each in own if each.ground == "break"], start, stop)
            corrected = mask_of([each for each in own if each.ground == "reread"], start, stop)
            unfit |= broken & ~corrected
        return ~unfit

    def fit_to_measure(self, start: int, stop: int, held: Mapping[str, int]) -> Array:
        """For drift, estimates and causes: what was predicted for them says how the model is doing."""
        fit = ~self.excluded(start, stop, *MISLEADING, "late", "erased")
        fit[max(min(held.values(), default=stop) - start, 0) :] = False
        return fit

    def fit_to_count(self, start: int, stop: int) -> Array:
        """For their window: neither late nor erased."""
        return ~self.excluded(start, stop, "late", "erased")

    def erased(self, start: int, stop: int) -> Array:
        return self.excluded(start, stop, "erased")

    def stand_ins(self, start: int, stop: int) -> Array:
        """For work that needs a row in every place: its own, or for an erased one a row shortly before."""
        places = np.arange(stop - start)
        erased = self.erased(start, stop)
        kept, gaps = places[~erased], places[erased]
        if len(kept):
            before = np.searchsorted(kept, gaps) - 1
            places[erased] = kept[(before - (gaps - kept[before])) % len(kept)]
        return places

    def are_excluded(self, edges: Sequence[int]) -> list[bool]:
        """Of the windows between these edges, which say too little to count toward an alarm or baseline."""
        marked = self.excluded(edges[0], edges[-1], *MISLEADING)
        parts = (marked[start - edges[0] : stop - edges[0]] for start, stop in pairwise(edges))
        return [bool(np.count_nonzero(part) >= _EXCLUDED_SHARE * len(part)) for part in parts]

    def excluded_windows(self) -> tuple[int, ...]:
        found = self.are_excluded([0, *self.window_stops()])
        return tuple(number for number, excluded in enumerate(found, 1) if excluded)

    def excluded(self, start: int, stop: int, *grounds: Ground) -> Array:
        return mask_of([each for each in self.exclusions(start, stop) if each.ground in grounds], start, stop)

    def exclusion_digest(self, start: int, stop: int) -> str:
        """A text that changes when other rows of this stretch are excluded."""
        found = self.exclusions(start, stop)
        return repr(
            sorted((each.start, each.stop) for each in found if each.ground in (*MISLEADING, "erased"))
        )

    def exclude(self, start: int, marked: Array, ground: Ground, feature: str | None = None) -> None:
        """`marked` is a mask over the rows from `start` on."""
        self._change_exclusions(exclusions_of(start, marked, ground, feature))

    def readmit(self, marked: Array, ground: Ground, *, start: int = 0, feature: str | None = None) -> None:
        """`marked` is a mask over the rows from `start` on. With a feature, only its own are lifted."""
        stop = start + len(marked)
        for old in self.exclusions(start, stop):
            first, last = max(old.start, start), min(old.stop, stop)
            lifted = np.zeros(old.stop - old.start, bool)
            lifted[first - old.start : last - old.start] = marked[first - start : last - start]
            if old.ground == ground and feature in (None, old.feature) and lifted.any():
                self._change_exclusions(exclusions_of(old.start, ~lifted, ground, old.feature), [old])


def predictions_by(versions: int | Array, outputs: Mapping[int, pd.DataFrame], rows: Dataset) -> Predictions:
    """Each row as the given version predicted it. Rows that it never scored hold zeros."""
    wanted = np.broadcast_to(versions, len(rows))
    parts = [frame[wanted[frame.index] == version] for version, frame in outputs.items()]
    frame = pd.concat(parts).reindex(range(len(rows)))
    return for_rows(frame if rows.schema.classes else frame.fillna(0.0), rows)


def _between(rows: Dataset, start: int, stop: int) -> Dataset:
    return rows if start == 0 and stop >= len(rows) else rows.take(slice(start, stop))
