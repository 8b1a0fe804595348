"""All labelled rows in order, history first, and the fits made on stretches of them."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Ints, Progress, silent
from truegauge.config.project import Settings
from truegauge.data.dataset import Dataset, concat
from truegauge.data.text import as_text
from truegauge.metrics.predictions import Predictions
from truegauge.selection.model import Model, fit
from truegauge.selection.recipe import Recipe
from truegauge.selection.select import Selection, never, run_selection

Rows = range  # consecutive positions; unlike a slice, it can be a key

_FEWEST_ROWS = 20  # outside the commonest class, where there are classes
_MODELS_KEPT = 6


@dataclass(frozen=True)
class Timeline:
    dataset: Dataset
    windows: Ints  # each row's window, ascending; 0 for history

    @classmethod
    def of(
        cls, history: Dataset, production: Dataset | None = None, windows: Array | None = None
    ) -> "Timeline":
        """`windows` numbers each production row. Rows without a label are left out."""
        if production is None or windows is None:
            return cls(history, np.zeros(len(history), np.intp))
        labelled = np.flatnonzero(~np.isnan(production.y))
        production = production.take(labelled)
        production = replace(production, y=production.y.astype(history.y.dtype), extra=_segments(production))
        history = _without(replace(history, extra=_segments(history)), production)
        numbers = np.concatenate([np.zeros(len(history), np.intp), np.asarray(windows, np.intp)[labelled]])
        return cls(replace(concat([history, production]), findings=history.findings), numbers)

    def start(self, window: int) -> int:
        return int(np.searchsorted(self.windows, window))

    def window(self, number: int) -> Rows:
        return range(self.start(number), self.start(number + 1))

    def numbers(self, through: int) -> list[int]:
        """The windows up to that one which hold a labelled row."""
        numbers: list[int] = np.unique(self.windows[self.start(1) : self.start(through + 1)]).tolist()
        return numbers

    def recent(self, through: int, count: int) -> Rows:
        """The last `count` windows up to that one. The end of an ordered history makes up for any missing."""
        numbers, history = self.numbers(through), self.start(1)
        if len(numbers) >= count:
            return range(self.start(numbers[-count]), self.start(through + 1))
        size = len(self.window(int(self.windows[history])))
        borrowed = 0 if self.dataset.times is None else (count - len(numbers)) * size
        return range(max(history - borrowed, 0), self.start(through + 1))

    def learnable(self, rows: Rows) -> bool:
        y = self.dataset.y[rows.start : rows.stop]
        commonest = np.bincount(y, minlength=1).max() if self.dataset.schema.classes else 0
        return bool(len(y) - commonest >= _FEWEST_ROWS)

    def until(self, window: int) -> "Timeline":
        stop = self.start(window + 1)
        return Timeline(self.take(range(stop)), self.windows[:stop])

    def take(self, rows: Rows) -> Dataset:
        return self.dataset.take(slice(rows.start, rows.stop))


def _segments(rows: Dataset) -> pd.DataFrame:
    """The segment columns alone, as text; blank where the rows lack them."""
    extra = pd.DataFrame(index=range(len(rows))) if rows.extra is None else rows.extra
    return extra.reindex(columns=list(rows.schema.segments)).apply(as_text)


def _without(history: Dataset, production: Dataset) -> Dataset:
    """History less the rows that production has too, or the gate would test on rows it trained on."""
    if history.ids is None or production.ids is None:
        return history

    def keys(rows: Dataset) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([rows.ids] if production.times is None else [rows.ids, rows.times])

    return history.take(np.flatnonzero(~keys(history).isin(keys(production))))


Fit = tuple[str, Rows]
T = TypeVar("T")


@dataclass
class Fits:
    """Fits and selections by position in one timeline, each made once. Replay's policies share them."""

    out_of_time: Callable[[], bool] = never
    progress: Progress = silent
    recipes: Sequence[Recipe] | None = None  # replace the candidates that the settings name
    used: dict[Fit, int] = field(default_factory=dict)  # what was asked for, and the fits it takes
    _models: OrderedDict[Fit, Model] = field(default_factory=OrderedDict)
    _predictions: dict[tuple[Fit, Rows], Predictions] = field(default_factory=dict)
    _selections: OrderedDict[Fit, Selection] = field(default_factory=OrderedDict)

    def model(self, timeline: Timeline, recipe: Recipe, train: Rows) -> Model:
        key = self._key(recipe, train)
        return _kept(self._models, key, lambda: self.fit(recipe, timeline, train))

    def fit(self, recipe: Recipe, timeline: Timeline, train: Rows) -> Model:
        return fit(recipe, timeline.take(train))

    def predict(self, timeline: Timeline, recipe: Recipe, train: Rows, test: Rows) -> Predictions:
        key = self._key(recipe, train), test
        if key not in self._predictions:
            self._predictions[key] = self.model(timeline, recipe, train).predict(timeline.take(test))
        return self._predictions[key]

    def selection(self, timeline: Timeline, rows: Rows, settings: Settings) -> Selection:
        key = settings.search.model_dump_json(), rows
        selection = _kept(self._selections, key, lambda: self.select(timeline, rows, settings))
        self.used[key] = selection.fits
        return selection

    def select(self, timeline: Timeline, rows: Rows, settings: Settings) -> Selection:
        return run_selection(
            timeline.take(rows),
            settings,
            recipes=self.recipes,
            out_of_time=self.out_of_time,
            progress=self.progress,
        )

    def _key(self, recipe: Recipe, train: Rows) -> Fit:
        key = recipe.model_dump_json(), train
        self.used[key] = 1
        return key


def _kept(cache: OrderedDict[Fit, T], key: Fit, make: Callable[[], T]) -> T:
    """Models can be large, so only those used last are kept."""
    if key not in cache:
        cache[key] = make()
    cache.move_to_end(key)
    if len(cache) > _MODELS_KEPT:
        cache.popitem(last=False)
    return cache[key]
