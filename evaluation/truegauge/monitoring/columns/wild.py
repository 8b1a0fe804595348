"""Rows that would decide a fit by themselves: those with a wild number, and floods of copies."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pydantic import Field

from truegauge.arrays import Array, Floats
from truegauge.monitoring.records import Record

FLOOD = ""  # stands where a column's name would

_LEAST_REACH, _MOST_REACH = 2, 50  # times a column's range
_FEW = 0.25  # of a window; more are a break, or a change
_STEP = 10  # so many at the end of a window are the start of one
_FEWEST_COPIES, _FLOODED_SHARE, _MORE_COPIES = 25, 0.05, 3


class Fences(Record):
    """What the training rows make believable. Stored as JSON: add fields only with defaults."""

    version: int = 0  # the latest champion whose rows they take in
    limits: dict[str, tuple[float, float]] = Field(default_factory=dict)
    commonest_row: float = 0.0  # its share
    repeated: float = 0.0  # the share of rows that are copies of another

    def widened(self, X: pd.DataFrame, labels: dict[str, Floats], version: int) -> "Fences":
        """They never narrow: a model of recent rows has not seen the tails that the history had."""
        limits = dict(self.limits)
        for name, values in _numbers(X, labels).items():
            if len(values := values[np.isfinite(values)]):
                both = [*_limits(values), *limits.get(name, ())]
                limits[name] = min(both), max(both)
        copies = _rows(X).value_counts().to_numpy() if X.size else None
        commonest, repeated = (1, 1) if copies is None else (copies.max() / len(X), 1 - len(copies) / len(X))
        return Fences(
            version=version,
            limits=limits,
            commonest_row=max(commonest, self.commonest_row),
            repeated=max(repeated, self.repeated),
        )

    def wild_rows(
        self, X: pd.DataFrame, labels: dict[str, Floats], windows: Sequence[slice]
    ) -> dict[str, Array]:
        """A mask over the rows for each column that has any. Each window is judged by itself."""
        found = {}
        for name, values in _numbers(X, labels).items():
            low, high = self.limits.get(name, (-np.inf, np.inf))
            beyond = (values < low) | (values > high)
            for window in windows if beyond.any() else ():
                few = beyond[window].sum() <= max(_FEW * np.count_nonzero(~np.isnan(values[window])), 1)
                beyond[window] &= few and not beyond[window][-_STEP:].all()
            found[name] = beyond
        if X.size and (rows := _rows(X)).duplicated().any():
            found[FLOOD] = np.concatenate([self._flood(rows.iloc[window]) for window in windows])
        return {name: marked for name, marked in found.items() if marked.any()}

    def _flood(self, rows: pd.Series) -> Array:
        """Further copies: of any row, where far more repeat than usual, or else of one that abounds."""

        def most(usual: float) -> float:
            return max((_MORE_COPIES * usual + _FLOODED_SHARE) * len(rows), _FEWEST_COPIES)

        further = np.asarray(rows.duplicated())
        if not further.any() or further.sum() > most(self.repeated):
            return further
        return np.asarray(further & (rows.map(rows.value_counts()) > most(self.commonest_row)))


def _numbers(X: pd.DataFrame, labels: dict[str, Floats]) -> dict[str, Floats]:
    return {name: column.to_numpy() for name, column in X.items() if column.dtype.kind == "f"} | labels


def _limits(values: Floats) -> tuple[float, float]:
    """The heavier the tails have been, the further out they lie."""
    least, low, high, most = np.quantile(values, [0, 0.01, 0.99, 1]).tolist()
    extent = (most - least) or max(abs(most), 1.0)
    reach = extent * (min(_LEAST_REACH * extent / (high - low), _MOST_REACH) if high > low else _MOST_REACH)
    return least - reach, most + reach


def _rows(X: pd.DataFrame) -> pd.Series:
    return pd.util.hash_pandas_object(X, index=False)
