"""The preprocessing of the built-in candidates, and the same for many resamples at once.

Imputing, scaling and one-hot encoding are linear maps of one fixed matrix, the base. So a resample
needs only its own small map, and no copy of the rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from truegauge.arrays import Array, Floats, Ints
from truegauge.metrics.metric import along

Encoding = Literal["linear", "tree", "unmarked"]  # the last is as the first, with no marks for blanks

# Categories with fewer rows, or beyond this many columns, share one column with unseen ones.
FEWEST_ROWS = 5
MOST_COLUMNS = 30


def preprocessor(numeric: Sequence[str], categorical: Sequence[str], kind: Encoding) -> ColumnTransformer:
    """Numbers get their mean where missing, and a column that marks it. Missing is one more category.

    DesignMatrix computes the same features for many resamples at once: change the two together.
    """
    steps = [("impute", SimpleImputer(add_indicator=kind != "unmarked", keep_empty_features=True))]
    if kind != "tree":
        steps.append(("scale", StandardScaler()))
    encoder = OneHotEncoder(
        handle_unknown="infrequent_if_exist",
        min_frequency=FEWEST_ROWS,
        max_categories=MOST_COLUMNS,
        sparse_output=False,
    )
    return ColumnTransformer(
        [("numeric", Pipeline(steps), list(numeric)), ("categorical", encoder, list(categorical))],
        sparse_threshold=0,
    )


_MOST_LEVELS = 2 * MOST_COLUMNS

_MOST_BASE_COLUMNS = 400
_MOST_ADDED_CELLS = 50_000_000  # for one-hot and missing-value columns
_MOST_PRODUCTS = 4_000_000
_CACHED_CELLS = 2**16
_ROUNDING = 1e-13  # of a variance computed from sums of squares


@dataclass(frozen=True, eq=False)
class OneHotColumn:
    """Each category is a level, in sorted order. Past the commonest, the others share the last level."""

    codes: Ints  # each row's category
    level_of: Ints  # each category's level
    levels: int

    @classmethod
    def of(cls, column: pd.Series) -> "OneHotColumn":
        codes = pd.factorize(column, sort=True, use_na_sentinel=False)[0]
        common = _from_the_top(np.bincount(codes)) < _MOST_LEVELS
        level_of = np.where(common, common.cumsum() - 1, _MOST_LEVELS)
        return cls(codes, level_of, int(level_of.max()) + 1)

    def encode(self, by_level: Floats, by_row: Floats) -> tuple[Array, Array, Array]:
        """Each resample's map from levels to features, which features exist, and whether that is exact.

        It is not if a category of the shared level earned its own feature. There is a feature for each
        frequent category, and then one for all others if training saw any.
        """
        own = by_level[:, :_MOST_LEVELS]
        frequent = np.zeros(by_level.shape, bool)
        frequent[:, :_MOST_LEVELS] = (own >= FEWEST_ROWS) & (_from_the_top(own) < MOST_COLUMNS - 1)
        others = (by_level * ~frequent).any(axis=1, keepdims=True)
        matrix = np.dstack([frequent[..., None] & np.eye(self.levels, dtype=bool), ~frequent & others])
        exact = np.ones(len(own), bool)
        if self.levels > _MOST_LEVELS:
            shared = self.level_of == _MOST_LEVELS
            largest = np.array([np.bincount(self.codes, each)[shared].max() for each in by_row])
            exact = largest < np.maximum(np.sort(own, axis=1)[:, 1 - MOST_COLUMNS], FEWEST_ROWS)
        return matrix, np.hstack([frequent, others]), exact


def _from_the_top(counts: Array) -> Ints:
    """Ranks from 0 for the largest. Of equal counts the later ranks first, as in scikit-learn."""
    return np.asarray(counts.shape[-1] - 1 - counts.argsort(kind="stable").argsort())


class Maps(NamedTuple):
    """For each resample, `base.T @ matrix` are its features, after a first column of ones."""

    matrix: Floats  # resamples by base columns by features
    used: Array  # a feature that a resample lacks, such as an absent category, is zero
    variance: Floats  # of each feature, on the training rows
    exact: Array  # False where the real preprocessing could differ


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    base: Floats  # columns by rows: ones, centred numbers (0 if missing), missing marks, categories
    centres: Floats
    incomplete: Ints  # the numbers that have missing marks
    categories: list[OneHotColumn]
    scaled: bool
    marked: bool = True  # whether the missing marks are features

    @classmethod
    def build(
        cls, numbers: Array, texts: list[pd.Series], *, scaled: bool, centred: bool
    ) -> "DesignMatrix | None":
        """The design of these columns, or None if its base would be too large to pay."""
        rows, count = numbers.shape
        missing = np.isnan(numbers)
        incomplete = np.flatnonzero(missing.any(axis=0))
        categories = [OneHotColumn.of(column) for column in texts]
        levels = [each.levels for each in categories]
        added = len(incomplete) + sum(levels)
        if not 0 < count + added <= _MOST_BASE_COLUMNS or added * rows > _MOST_ADDED_CELLS:
            return None
        # Around a median, sums of squares lose few digits, and a nearly constant column is exactly 0.
        sample = np.sort(numbers[:: 1 + rows // 100], axis=0)
        middle = (np.count_nonzero(sample == sample, axis=0) - 1) // 2
        centres = np.nan_to_num(sample[middle, np.arange(count)]) * centred
        base = np.zeros((1 + count + added, rows))
        base[0] = 1
        for block in _blocks(rows, count):
            base[1 : 1 + count, block] = (numbers[block] - centres).T
        for mark, column in enumerate(incomplete, 1 + count):
            base[mark] = missing[:, column]
            base[1 + column, missing[:, column]] = 0
        for start, each in zip(np.cumsum([1 + count + len(incomplete), *levels]), categories, strict=False):
            base[start + each.level_of[each.codes], np.arange(rows)] = 1
        return cls(base, centres, incomplete, categories, scaled)

    @property
    def plain(self) -> bool:
        return len(self.base) == 1 + len(self.centres)

    def blocks(self, sets: int) -> Iterator[slice]:
        """Stretches of rows whose arrays stay in the processor's cache."""
        return _blocks(self.base.shape[1], sets)

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        """Weighted sums of the base columns and of their squares."""
        first, second = np.zeros((2, len(weights), len(self.base)))
        for block in self.blocks(len(self.base)):
            first += weights[:, block] @ self.base[:, block].T
            second += weights[:, block] @ (self.base[:, block] ** 2).T
        return first, second

    @property
    def cheap_grams(self) -> bool:
        return self.base.size * (len(self.base) + 1) // 2 <= _MOST_PRODUCTS

    def grams(self, weights: Floats, block: slice = slice(None), *, rough: bool = False) -> Floats:
        """Weighted sums of products of base columns, over a block of rows. `rough` ones may have 32 bits."""
        if self.cheap_grams:
            products = self._rough_products if rough else self._products
            sums = weights.astype(products.dtype, copy=False) @ products[:, block].T
            return np.asarray(sums.take(self._product_positions, axis=1))
        base, result = self.base[:, block], np.zeros((len(weights), len(self.base), len(self.base)))
        for part in _blocks(base.shape[1], len(base)):
            for gram, roots in zip(result, np.sqrt(weights[:, part]), strict=True):
                rooted = base[:, part] * roots
                gram += rooted @ rooted.T
        return result

    @cached_property
    def _products(self) -> Floats:
        return _pairwise_products(self.base)

    @cached_property
    def _rough_products(self) -> Array:
        return _pairwise_products(self.base.astype(np.float32))

    @cached_property
    def _product_positions(self) -> Ints:
        index = np.arange(len(self.base))
        return np.asarray(index.cumsum()[np.maximum.outer(index, index)] + np.minimum.outer(index, index))

    def project(self, linear: Floats, rows: Ints | None, squared: Floats | None = None) -> Floats:
        """Coefficients (outputs by resamples by base columns) applied to each resample's rows, or to all."""
        if rows is not None and 30 * rows.shape[1] < self.base.shape[1]:
            picked = self.base.T[rows]
            result = np.vecdot(linear[:, :, None], picked)
            return np.asarray(
                result if squared is None else result + np.vecdot(squared[:, :, None], picked**2)
            )
        flat = linear.reshape(-1, len(self.base))
        result = flat @ self.base
        if squared is not None:
            for block in self.blocks(len(self.base)):
                result[:, block] += squared.reshape(flat.shape) @ self.base[:, block] ** 2
        result = result.reshape(*linear.shape[:2], -1)
        return np.asarray(result if rows is None else [along(each, rows) for each in result])

    def maps(self, counts: Floats, *, centred: bool = False) -> Maps:
        """What the preprocessing learns from each resample. `centred` centres even unscaled numbers."""
        sums, squares = self.moments(counts)
        total, width = sums[:, :1], len(self.base)
        numbers = np.arange(1, 1 + len(self.centres))
        marks = np.arange(len(self.incomplete)) + 1 + len(numbers)
        numeric = slice(1, 1 + len(numbers) + len(marks))
        matrix = np.zeros((len(counts), width, width + len(self.categories)))
        used = np.ones((len(counts), matrix.shape[2]), bool)
        diagonal = np.arange(numeric.stop)
        matrix[:, diagonal, diagonal] = 1
        if len(marks):
            columns, missing = numbers[self.incomplete], sums[:, marks]
            empty = -self.centres[self.incomplete]  # a column with no values becomes 0
            fill = np.where(missing < total, sums[:, columns] / np.maximum(total - missing, 1), empty)
            matrix[:, marks, columns] = fill
            matrix[:, marks, marks] = used[:, marks] = (missing > 0) & self.marked
        start, exact = numeric.stop, np.ones(len(counts), bool)
        for shift, column in enumerate(self.categories):
            levels = slice(start, start + column.levels)
            features = slice(start + shift, levels.stop + shift + 1)
            matrix[:, levels, features], used[:, features], right = column.encode(sums[:, levels], counts)
            start, exact = levels.stop, exact & right

        # The base columns behind a feature are never both non-zero, so squares map as the values do.
        mean, square = mapped(sums / total, matrix), mapped(squares / total, matrix**2)
        variance = variance_of(mean, square)
        spread, origin = variance[:, numeric], np.r_[self.centres, np.zeros(len(marks))]
        noise = 1e-8 * square[:, numeric] + (1e-14 * total * (mean[:, numeric] + origin)) ** 2
        exact &= ((spread == 0) | (spread > noise)).all(axis=1) & np.isfinite(square).all(axis=1)
        matrix[:, 0, numeric] = -mean[:, numeric] if self.scaled or centred else origin
        if self.scaled:
            matrix[:, :, numeric] /= np.sqrt(np.where(spread > 0, spread, 1))[:, None]
            variance[:, numeric] = spread > 0
        needed = used.any(axis=0)
        if needed.all():
            return Maps(matrix, used, variance, exact)
        return Maps(matrix.compress(needed, axis=2), used[:, needed], variance[:, needed], exact)

    def features(self, train: Ints, asked: Ints) -> tuple[Floats, Floats] | None:
        """The training and asked rows as the preprocessor would give them, or None if in doubt."""
        counts = np.bincount(train, minlength=self.base.shape[1])[None].astype(float)
        maps = self.maps(counts)
        features = self.base.T @ maps.matrix[0, :, 1:]
        return (features[train], features[asked]) if maps.exact[0] else None


def _pairwise_products(base: Array) -> Array:
    """Every product of two columns, so that one matrix product gives all resamples' grams."""
    starts = np.arange(len(base)).cumsum()
    products = np.empty((starts[-1] + len(base), base.shape[1]), base.dtype)
    for column, start in enumerate(starts):
        np.multiply(base[: column + 1], base[column], out=products[start : start + column + 1])
    return products


def mapped(vectors: Floats, matrices: Floats) -> Floats:
    """Each resample's vector times its own matrix. Further axes may come first."""
    return np.asarray((vectors[..., None, :] @ matrices)[..., 0, :])


def variance_of(mean: Floats, square: Floats) -> Floats:
    variance = square - mean**2
    return np.where(variance > _ROUNDING * square, variance, 0)


def _blocks(rows: int, height: int) -> Iterator[slice]:
    step = max(256, _CACHED_CELLS // max(height, 1))
    return (slice(start, start + step) for start in range(0, rows, step))
