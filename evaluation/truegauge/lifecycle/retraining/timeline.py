"""The rows that a model may learn from, in order: the history, then the closed windows."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Ints
from truegauge.data.dataset import Dataset, concat
from truegauge.data.identity import find_rows
from truegauge.data.table import Table
from truegauge.data.text import as_text
from truegauge.errors import InputError
from truegauge.metrics.predictions import Predictions
from truegauge.models.outputs import by_name, for_rows
from truegauge.models.predictor import Predictor

Rows = range | Ints  # positions in a timeline, ascending

_FEWEST_ROWS = 20  # outside the commonest class, where there are classes


@dataclass(frozen=True, eq=False)
class Timeline:
    dataset: Dataset  # typed for the model that is to learn
    windows: Ints  # each row's window, ascending; 0 for history
    # Rows as they came, indexed by their `source_rows`, for other models to score.
    # None where all models type rows alike.
    raw: Sequence[Table] | None = None
    current: bool = True  # whether the latest production rows have the columns of `dataset`
    sampled_from: int = 0  # how many labelled production rows there are, if these are only a sample of them

    @classmethod
    def of(
        cls, history: Dataset, production: Dataset | None = None, windows: Array | None = None
    ) -> "Timeline":
        """`windows` numbers each production row. Only labelled rows are kept."""
        if production is None or windows is None:
            return cls(history, np.zeros(len(history), np.intp))
        labelled = np.flatnonzero(~np.isnan(production.y))
        production = production.take(labelled)
        production = replace(production, y=production.y.astype(history.y.dtype), extra=_segments(production))
        live = cls(production, np.asarray(windows, np.intp)[labelled]).without_one_sided_windows()
        if not len(live.dataset):
            return cls.of(history)
        # The history may have gained production's rows, and the gate would test on rows that it trained on.
        twins = find_rows(history, live.dataset, their_windows=live.windows)
        history = replace(history, extra=_segments(history)).take(twins < 0)
        numbers = np.concatenate([np.zeros(len(history), np.intp), live.windows])
        return cls(replace(concat([history, live.dataset]), findings=history.findings), numbers)

    def without_one_sided_windows(self) -> "Timeline":
        """Less the windows whose labels are all of one class, as when only the positives have come yet."""
        if not self.dataset.schema.classes:
            return self
        mixed = pd.Series(self.dataset.y).groupby(self.windows).transform("nunique").to_numpy() > 1
        kept = np.flatnonzero(mixed | (self.windows == 0))
        return replace(self, dataset=self.take(kept), windows=self.windows[kept])

    def start(self, window: int) -> int:
        return int(np.searchsorted(self.windows, window))

    def window(self, number: int) -> range:
        return range(self.start(number), self.start(number + 1))

    def numbers(self, through: int) -> list[int]:
        """The windows up to that one which hold a row."""
        numbers: list[int] = np.unique(self.windows[self.start(1) : self.start(through + 1)]).tolist()
        return numbers

    def recent(self, through: int, count: int) -> range:
        """The last `count` windows up to that one. The end of an ordered history makes up for any missing."""
        numbers, history = self.numbers(through), self.start(1)
        if len(numbers) >= count:
            return range(self.start(numbers[-count]), self.start(through + 1))
        size = len(self.window(int(self.windows[history])))
        borrowed = 0 if self.dataset.times is None else (count - len(numbers)) * size
        return range(max(history - borrowed, 0), self.start(through + 1))

    def learnable(self, rows: range) -> bool:
        y = self.dataset.y[rows.start : rows.stop]
        commonest = np.bincount(y, minlength=1).max() if self.dataset.schema.classes else 0
        return bool(len(y) - commonest >= _FEWEST_ROWS)

    def until(self, window: int) -> "Timeline":
        stop = self.start(window + 1)
        return replace(self, dataset=self.take(range(stop)), windows=self.windows[:stop])

    def take(self, rows: Rows) -> Dataset:
        return self.dataset.take(slice(rows.start, rows.stop) if isinstance(rows, range) else rows)

    def digest(self, rows: Rows) -> bytes:
        """Equal for the same rows and labels of one project, in whichever timeline they stand."""
        positions = np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows
        addresses = positions if self.dataset.source_rows is None else self.dataset.source_rows[positions]
        return hashlib.sha256(
            np.asarray(addresses, np.int64).tobytes() + self.dataset.y[positions].tobytes()
        ).digest()

    def in_time_order(self, rows: range) -> Dataset:
        """For validation, which splits by time. A late row arrives after newer ones."""
        dataset = self.take(rows)
        if dataset.times is None or (dataset.times[:-1] <= dataset.times[1:]).all():
            return dataset
        return dataset.take(np.argsort(dataset.times, kind="stable"))

    def scored_by(self, predictor: Predictor, rows: Rows) -> Predictions:
        """By any model, from the rows as they came. InputError if it cannot read them."""
        dataset = self.take(rows)
        predictions = [
            by_name(predictor.score(table), predictor.schema) for table in self._as_they_came(dataset)
        ]
        return for_rows(pd.concat(predictions, ignore_index=True), dataset)

    def _as_they_came(self, dataset: Dataset) -> list[Table]:
        if self.raw is None or dataset.source_rows is None:
            return [Table(dataset.every_column)]
        tables = []
        for table in self.raw:
            found = table.cells.index.get_indexer(dataset.source_rows)
            if (found >= 0).any():
                tables.append(table.take(found[found >= 0]))
        if sum(map(len, tables)) < len(dataset):
            raise InputError("These rows are too old to be scored again.")
        return tables


def _segments(rows: Dataset) -> pd.DataFrame:
    """The segment columns alone, as text; blank where the rows lack them."""
    extra = pd.DataFrame(index=range(len(rows))) if rows.extra is None else rows.extra
    return extra.reindex(columns=list(rows.schema.segments)).apply(as_text)
