"""Every kind of column as numbers, fitted on a resample's training rows alone."""

from itertools import combinations
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from truegauge.arrays import Array, Floats, Ints
from truegauge.data.text import holds_words
from truegauge.models.learners.columns import Dates, Lesson, Levels, Words, days_of

_FOLDS = 5
_ROWS_FOR_MEDIANS = 500
_MOST_CLASSES_ENCODED = 8
MOST_DATES_PAIRED = 4
_LEVELS_OF_A_TEXT = 50  # with more than this, a category's spelling may tell about its rare values
_ISO_DATE = r"\d{4}-\d\d-\d\d([ T]\d\d:.*)?"
_LARGEST = float(np.finfo(np.float32).max)


def kind_of(column: pd.Series) -> Literal["number", "date", "category", "text"]:
    if column.dtype.kind != "O":
        return "date" if column.dtype.kind == "M" else "number"
    values = pd.Series(column.dropna().unique(), dtype="str")
    if len(values) <= _LEVELS_OF_A_TEXT:
        return "category"
    if values.str.fullmatch(_ISO_DATE).all():
        return "date"
    # In bytes, since a few Chinese characters say as much as a few words.
    return "text" if values.str.encode("utf-8", "replace").str.len().mean() > 4 else "category"


def _is_id(X: pd.DataFrame, name: str) -> bool:
    """One word, and another in each row. Its spelling would only tell where a row stood in the file."""
    if holds_words(X[name]):
        return False
    return bool(X[name][~X.duplicated()].dropna().is_unique)  # a bootstrap sample repeats whole rows


class Encoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Takes Dataset.X. `in_time`: the rows are in time order, and those to predict come later."""

    def __init__(self, classes: bool = True, in_time: bool = False, random_state: int | None = None) -> None:
        self.classes = classes
        self.in_time = in_time
        self.random_state = random_state

    def fit(self, X: pd.DataFrame, y: Array, units: Ints | None = None) -> Self:
        self.fit_transform(X, y, units)
        return self

    def fit_transform(self, X: pd.DataFrame, y: Array, units: Ints | None = None) -> Array:
        """Not the same as `transform`: no row is encoded by its own target, nor by one of its unit."""
        lesson = self.lesson(np.asarray(y), units)
        self.numeric_ = [name for name, dtype in X.dtypes.items() if dtype.kind in "biuf"]
        self.learned_: list[tuple[str, Any]] = []
        parts: list[Array] = []
        for name in X.columns.drop(self.numeric_):
            for learned, own in self._learn(X, name, lesson):
                self.learned_.append((name, learned))
                parts += own
        matrix = self._matrix(X, parts)
        # No model has learned what a blank means in a column that had none, so it stands for the median.
        medians = np.median(matrix[:: 1 + len(matrix) // _ROWS_FOR_MEDIANS], axis=0)
        self.fill_ = np.where(np.isnan(matrix).any(axis=0), np.nan, medians)
        self.varied_ = np.flatnonzero(~((matrix == matrix[0]).all(axis=0) | np.isnan(matrix).all(axis=0)))
        return self._varied(matrix)

    def transform(self, X: pd.DataFrame) -> Array:
        parts = [part for name, learned in self.learned_ for part in learned.encode(X[name])]
        matrix = self._matrix(X, parts)
        np.copyto(matrix, self.fill_, where=np.isnan(matrix))
        return self._varied(matrix)

    def lesson(self, y: Array, units: Ints | None) -> Lesson:
        return Lesson(self._targets(y), self._folds(len(y), units))

    def _learn(self, X: pd.DataFrame, name: str, lesson: Lesson) -> list[tuple[Any, list[Array]]]:
        column = X[name]
        kind = kind_of(column)
        if kind == "text" and _is_id(X, name):
            kind = "category"
        if kind == "date":
            return [Dates.learn(column, self.in_time)]
        return [Levels.learn(column, lesson), *([Words.learn(column, lesson)] if kind == "text" else [])]

    def _matrix(self, X: pd.DataFrame, parts: list[Array]) -> Array:
        dates = [days_of(X[name]) for name, learned in self.learned_ if isinstance(learned, Dates)]
        parts += [later - earlier for earlier, later in combinations(dates[:MOST_DATES_PAIRED], 2)]
        matrix = np.empty((len(X), len(self.numeric_) + len(parts)), np.float32, order="F")
        matrix[:, : len(self.numeric_)] = X[self.numeric_].to_numpy(float).clip(-_LARGEST, _LARGEST)
        for position, part in enumerate(parts, len(self.numeric_)):
            matrix[:, position] = part
        return matrix

    def _varied(self, matrix: Array) -> Array:
        return matrix[:, self.varied_] if len(self.varied_) else np.zeros((len(matrix), 1), np.float32)

    def _targets(self, y: Array) -> Floats:
        if self.classes:
            present, counts = np.unique(y, return_counts=True)
            commonest = present[np.argsort(-counts, kind="stable")]
            targets = 1.0 * (y[:, None] == commonest[: 1 if len(present) <= 2 else _MOST_CLASSES_ENCODED])
        else:
            targets = y[:, None].astype(float)
        spread = targets.std(axis=0)
        return np.asarray((targets - targets.mean(axis=0)) / np.where(spread > 0, spread, 1))

    def _folds(self, rows: int, units: Ints | None) -> Ints:
        units = np.arange(rows) if units is None else pd.factorize(units)[0]
        count = units.max() + 1
        order = (
            np.arange(count) if self.in_time else np.random.default_rng(self.random_state).permutation(count)
        )
        return np.asarray(order[units] * _FOLDS // count)
