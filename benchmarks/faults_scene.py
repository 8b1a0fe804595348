"""A stretch of a real stream, and the terms in which faults and real changes are planted in it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from streams import load

TARGET, TIME = "y_true", "row_time"
HIT = "hit"  # marks the fault's rows
CORRECT = "correct"  # the label that a correction brings
HISTORY, LIVE = 8, 20  # windows
_BLOCK = 400  # rows, of which a quarter are kept back


class Kind(NamedTuple):
    """`plant(rows, strength, moment)` gives what is delivered in place of one window's clean rows.

    All of those count as the fault's rows, unless it says otherwise in HIT.
    """

    plant: Callable
    where: str  # labels, cells, times or repeats; only labels are corrected
    strengths: tuple
    lengths: tuple = (1, 2, 3, 4, 4, 8)  # in windows
    tasks: tuple = ("classes", "numbers")

    @property
    def name(self):
        return self.plant.__name__.replace("_", " ")


@dataclass
class Scene:
    """The end of a stream. Classes are numbered from 0."""

    name: str
    rows: pd.DataFrame
    kept_back: np.ndarray  # these rows are never delivered
    classes: int
    numeric: list[str]

    @classmethod
    def of(cls, name, data):
        dataset = load(name, data)[0].dataset
        block = min(_BLOCK, len(dataset) // (HISTORY + LIVE)) // 4 * 4
        dataset = dataset.take(slice(-block * (HISTORY + LIVE), None))
        times = dataset.times
        if times is None:
            times = np.datetime64("2020-01-01", "us") + np.arange(len(dataset)) * np.timedelta64(5, "m")
        rows = dataset.plain.assign(**{TIME: times, TARGET: dataset.y.astype(float)})
        rng = np.random.default_rng(0)
        kept_back = np.concatenate([rng.permutation(block) < block // 4 for _ in range(HISTORY + LIVE)])
        return cls(name, rows, kept_back, len(dataset.schema.classes), list(dataset.schema.numeric))

    @property
    def task(self):
        return "classes" if self.classes else "numbers"

    @property
    def window(self):
        return int((~self.kept_back).sum()) // (HISTORY + LIVE)

    def block(self, number):
        """The rows of a live window, counted from 0, and which of them are kept back."""
        size = len(self.rows) // (HISTORY + LIVE)
        span = slice((HISTORY + number) * size, (HISTORY + number + 1) * size)
        return self.rows[span].copy(), self.kept_back[span]

    @cached_property
    def history(self):
        return self.rows[~self.kept_back][: HISTORY * self.window]

    @cached_property
    def telling(self):
        """The numeric features that vary, those that say most about the target first."""
        varied = [name for name in self.numeric if self.history[name].nunique() > 1]
        link = self.history[varied].rank().corrwith(self.history[TARGET].rank()).abs()
        return list(link.sort_values(ascending=False, kind="stable").index)

    @cached_property
    def spread(self):
        return self.history[TARGET].std()

    @cached_property
    def commonest(self):
        return self.history[TARGET].mode()[0]

    def opposite(self, y):
        """Classes in reverse order, or numbers mirrored at their usual mean."""
        return self.classes - 1 - y if self.classes else 2 * self.history[TARGET].mean() - y


class Moment(NamedTuple):
    scene: Scene
    rng: np.random.Generator
    age: int  # windows since it began

    def some(self, rows, share):
        return self.rng.random(len(rows)) < share

    def few(self, rows, count):
        return self.rng.permutation(len(rows)) < count


def put(rows, hit, column, values):
    """The rows with other values in some cells, which makes those rows the fault's."""
    return rows.assign(**{column: rows[column].mask(hit, values), HIT: hit})


def with_added(rows, added):
    return pd.concat([rows.assign(**{HIT: False}), added.assign(**{HIT: True})])
