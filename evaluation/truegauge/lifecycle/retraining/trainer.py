"""A recipe and the span of a timeline that it learns from: all that makes a challenger."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from truegauge.arrays import Ints
from truegauge.config.project import Settings
from truegauge.config.validation import ValidationSettings
from truegauge.errors import InputError
from truegauge.estimators.resamples import rows_before
from truegauge.lifecycle.policy.state import Span
from truegauge.lifecycle.retraining.timeline import Rows, Timeline
from truegauge.metrics.predictions import Predictions
from truegauge.models.outputs import by_name
from truegauge.models.recipe import Recipe
from truegauge.models.version import Tested
from truegauge.validation.plan import make_plan

if TYPE_CHECKING:
    from truegauge.lifecycle.retraining.fits import Fits


_FOLDS = 5
_ROWS_TO_TEST = 2000  # no more folds are fitted once this many rows have been tested


@dataclass(frozen=True)
class Trainer:
    recipe: Recipe
    timeline: Timeline
    settings: Settings
    fits: "Fits"
    span: Span = "all"
    since: int | None = None  # the first window after the change, where an alarm dates it

    def rows(self, through: int) -> range:
        """What it learns from, up to a window. A stretch too thin to learn from gives way to all rows."""
        everything = range(self.timeline.start(through + 1))
        if self.span == "all":
            return everything
        if self.span == "recent":
            rows = self.timeline.recent(through, self.settings.retrain.recent_windows)
        else:
            rows = range(self.timeline.start(self.since or 0), everything.stop)
        return rows if self.timeline.learnable(rows) else everything

    def ahead(self, first: int, last: int | None = None) -> Predictions:
        """A window, or several, as predicted from the rows before."""
        test = range(self.timeline.start(first), self.timeline.start((last or first) + 1))
        return self.fits.predict(self.timeline, self.recipe, self.rows(first - 1), test)

    def without(self, test: Ints, *, forward: bool, by_group: bool, among: Ints | None = None) -> Predictions:
        """Some rows, as predicted from those before them, or else from the others of its span or `among`."""
        timeline, window = self.timeline, int(self.timeline.windows[test[0]])
        train: Rows
        if forward and window:
            train = self.rows(window - 1)
        elif forward and timeline.dataset.times is not None:
            train = range(rows_before(timeline.dataset.times, int(test[0]), self.settings.validation.gap))
        else:
            train = np.setdiff1d(self.rows(int(timeline.windows[-1])) if among is None else among, test)
            if by_group and timeline.dataset.groups is not None:
                groups = pd.Series(timeline.dataset.groups)
                train = train[~groups.iloc[train].isin(groups.iloc[test]).to_numpy()]
        return self.fits.predict(timeline, self.recipe, train, test)

    def folds(self, rows: Ints) -> list[Ints]:
        """Parts of these rows to test on, the latest where they have an order. There may be none."""
        dataset = self.timeline.take(rows)
        technique = "kfold" if dataset.times is None else "rolling"
        try:
            plan = make_plan(
                dataset.y,
                dataset.schema.task,
                ValidationSettings(technique=technique, folds=_FOLDS),
                seed=self.settings.selection.seed,
                groups=dataset.groups,
                times=dataset.times,
            )
        except InputError:  # too few rows or groups
            return []
        folds: list[Ints] = []
        for resample in reversed(list(plan.resamples)):
            if sum(map(len, folds)) < _ROWS_TO_TEST:
                folds.append(rows[np.sort(resample.test)])
        return folds

    def test_on_history(self) -> Tested | None:
        """For a version that learns from the history alone."""
        dataset = self.timeline.dataset
        folds, forward = self.folds(np.arange(len(dataset))), dataset.times is not None
        try:
            predictions = [self.without(fold, forward=forward, by_group=True) for fold in folds]
        except ValueError:  # as when a fold takes the only rows of a class
            return None
        return self._tested(folds, predictions, forward=forward) if folds else None

    def test_on_windows(self, windows: list[int]) -> Tested:
        """For a version that learns up to the last of these windows."""
        first = self.rows(windows[-1]).start
        learned = [number for number in reversed(windows) if self.timeline.start(number) >= first]
        folds = [np.array(self.timeline.window(number)) - first for number in learned]
        return self._tested(folds, [self.ahead(number) for number in learned], forward=True)

    def _tested(self, folds: list[Ints], predictions: list[Predictions], *, forward: bool) -> Tested:
        frames = [by_name(each, self.timeline.dataset.schema) for each in predictions]
        numbers = np.repeat(np.arange(len(folds)), [len(fold) for fold in folds])
        return Tested(np.concatenate(folds), numbers, pd.concat(frames, ignore_index=True), forward)
