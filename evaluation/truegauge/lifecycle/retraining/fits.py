"""Fits and selections on stretches of one project's rows, each made once. Replay's policies share them."""

from collections import OrderedDict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from truegauge.arrays import Progress, silent
from truegauge.config.project import Settings
from truegauge.lifecycle.retraining.timeline import Rows, Timeline
from truegauge.metrics.predictions import Predictions
from truegauge.models.model import Model
from truegauge.models.recipe import Recipe
from truegauge.selection.building import fit
from truegauge.selection.outcome import Selection
from truegauge.selection.select import never, run_selection

Key = tuple[str, bytes]
T = TypeVar("T")

_MODELS_KEPT = 6


@dataclass
class Fits:
    out_of_time: Callable[[], bool] = never
    progress: Progress = silent
    recipes: Sequence[Recipe] | None = None  # replace the candidates that the settings name
    served: Collection[str] | None = None  # the champion's columns
    used: dict[Key, int] = field(default_factory=dict)  # what was asked for, and the fits it takes
    _models: OrderedDict[Key, Model] = field(default_factory=OrderedDict)
    _predictions: dict[tuple[Key, bytes], Predictions] = field(default_factory=dict)
    _selections: OrderedDict[Key, Selection] = field(default_factory=OrderedDict)

    def model(self, timeline: Timeline, recipe: Recipe, train: Rows) -> Model:
        key = self._key(timeline, recipe, train)
        return _kept(self._models, key, lambda: self.fit(recipe, timeline, train))

    def fit(self, recipe: Recipe, timeline: Timeline, train: Rows) -> Model:
        return fit(recipe, timeline.take(train))

    def predict(self, timeline: Timeline, recipe: Recipe, train: Rows, test: Rows) -> Predictions:
        key = self._key(timeline, recipe, train), timeline.digest(test)
        if key not in self._predictions:
            self._predictions[key] = self.model(timeline, recipe, train).predict(timeline.take(test))
        return self._predictions[key]

    def selection(self, timeline: Timeline, rows: range, settings: Settings) -> Selection:
        key = f"{settings.search.model_dump_json()} {self.served}", timeline.digest(rows)
        selection = _kept(self._selections, key, lambda: self.select(timeline, rows, settings))
        self.used[key] = selection.fits
        return selection

    def select(self, timeline: Timeline, rows: range, settings: Settings) -> Selection:
        return run_selection(
            timeline.in_time_order(rows),
            settings,
            recipes=self.recipes,
            served=self.served,
            out_of_time=self.out_of_time,
            progress=self.progress,
        )

    def _key(self, timeline: Timeline, recipe: Recipe, train: Rows) -> Key:
        key = recipe.model_dump_json(), timeline.digest(train)
        self.used[key] = 1
        return key


def _kept(cache: OrderedDict[Key, T], key: Key, make: Callable[[], T]) -> T:
    """Models can be large, so only those used last are kept."""
    if key not in cache:
        cache[key] = make()
    cache.move_to_end(key)
    if len(cache) > _MODELS_KEPT:
        cache.popitem(last=False)
    return cache[key]
