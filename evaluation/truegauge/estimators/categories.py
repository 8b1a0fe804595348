"""One categorical column as the preprocessor's one-hot encoder sees it, for many resamples at once."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, Ints
from truegauge.estimators.preprocessing import FEWEST_ROWS, MOST_COLUMNS

_MOST_LEVELS = 2 * MOST_COLUMNS


@dataclass(frozen=True, eq=False)
class Categories:
    """Each category is a level, in sorted order. Past the commonest, the others share the last level."""

    codes: Ints  # each row's category
    level_of: Ints  # each category's level
    levels: int

    @classmethod
    def of(cls, column: pd.Series) -> "Categories":
        codes = pd.factorize(column, sort=True, use_na_sentinel=False)[0]
        common = _from_the_top(np.bincount(codes)) < _MOST_LEVELS
        level_of = np.where(common, common.cumsum() - 1, _MOST_LEVELS)
        return cls(codes, level_of, int(level_of.max()) + 1)

    def encode(self, by_level: Floats, by_row: Floats) -> tuple[Array, Array, Array]:
        """From each resample's counts: its map from levels to features, which features exist, and
        whether that is right, which it is not if a category of the shared level earned its own feature.

        There is a feature for each frequent category, and then one for all others if training saw any.
        """
        own = by_level[:, :_MOST_LEVELS]
        frequent = np.zeros(by_level.shape, bool)
        frequent[:, :_MOST_LEVELS] = (own >= FEWEST_ROWS) & (_from_the_top(own) < MOST_COLUMNS - 1)
        others = (by_level * ~frequent).any(axis=1, keepdims=True)
        matrix = np.dstack([frequent[..., None] & np.eye(self.levels, dtype=bool), ~frequent & others])
        sound = np.ones(len(own), bool)
        if self.levels > _MOST_LEVELS:
            shared = self.level_of == _MOST_LEVELS
            largest = np.array([np.bincount(self.codes, each)[shared].max() for each in by_row])
            sound = largest < np.maximum(np.sort(own, axis=1)[:, 1 - MOST_COLUMNS], FEWEST_ROWS)
        return matrix, np.hstack([frequent, others]), sound


def _from_the_top(counts: Array) -> Ints:
    """Ranks from 0 for the largest. Of equal counts the later ranks first, as in scikit-learn."""
    return np.asarray(counts.shape[-1] - 1 - counts.argsort(kind="stable").argsort())
