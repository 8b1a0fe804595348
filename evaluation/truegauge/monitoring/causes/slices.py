"""Cuts columns into bins, and lists the slices of rows that a person could name."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, Ints
from truegauge.wording import shown

_MOST_VALUES = 30  # of a category; the rest share a bin
_FEW_NUMBERS = 24  # a column of no more values than this may hold codes
_QUANTILES = np.linspace(0.1, 0.9, 9)


@dataclass(frozen=True, eq=False)
class Binned:
    """A column. Its last bin holds the blanks."""

    name: str
    codes: Ints  # each row's bin
    labels: list[str]
    tops: Floats | None  # of numbers: the highest in each bin
    exact: bool  # a bin holds one value

    @classmethod
    def of(cls, column: pd.Series) -> "Binned":
        name, blank = str(column.name), column.isna().to_numpy()
        if not pd.api.types.is_numeric_dtype(column):
            common = column.value_counts().index[:_MOST_VALUES]
            found = common.get_indexer(pd.Index(column))
            codes = np.where(blank, len(common) + 1, np.where(found < 0, len(common), found))
            return cls(name, codes, [*map(shown, common), "a rare value", "blank"], None, True)
        numbers = column.to_numpy(float)
        tops = np.unique(numbers[~blank])
        exact = len(tops) <= _FEW_NUMBERS
        if not exact:
            tops = np.union1d(np.quantile(numbers[~blank], _QUANTILES, method="lower"), tops[-1:])
        codes = np.where(blank, len(tops), np.searchsorted(tops, numbers))
        labels = [_figure(top) if exact else f"up to {_figure(top)}" for top in tops]
        return cls(name, codes, [*labels, "blank"], tops, exact)

    def sums(self, values: Array, rows: Array | slice = slice(None)) -> Floats:
        """Of the values of those rows, in each bin."""
        return np.bincount(self.codes[rows], values, len(self.labels)).astype(float)

    def slices(self) -> Iterator[tuple[str, Array]]:
        """Each as what holds of its rows, and a mask over the bins."""
        bins = np.arange(len(self.labels))
        for at in bins if self.exact else bins[-1:]:
            yield f"is {self.labels[at]}", bins == at
        if self.tops is None or len(self.tops) < 3:
            return
        for at, top in enumerate(self.tops[:-1]):
            above = (bins > at) & (bins < len(self.tops))
            yield f"is at most {_figure(top)}", bins <= at
            yield f"is above {_figure(top)}", above
            for stop in range(at + 1 + self.exact, min(at + 5, len(self.tops) - 1)):
                yield (
                    f"is above {_figure(top)} and at most {_figure(self.tops[stop])}",
                    above & (bins <= stop),
                )


def _figure(value: float) -> str:
    return f"{value:.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
