"""A typed table and the roles of its columns."""

from dataclasses import dataclass, replace

import pandas as pd

from truegauge.arrays import Array, Floats
from truegauge.data.finding import Finding
from truegauge.data.schema import Schema


@dataclass(frozen=True)
class Dataset:
    """Rows for training, in time order where there is a time; or production rows, in file order."""

    schema: Schema
    X: pd.DataFrame  # schema.features: float64, or text with NaN for missing
    y: Array  # class positions or numbers; production rows hold floats, NaN where unlabelled
    ids: Array | None = None  # text
    times: Array | None = None  # datetime64[us] in UTC, or numbers
    groups: Array | None = None
    weights: Floats | None = None
    extra: pd.DataFrame | None = None  # columns carried along: segments, business metrics
    findings: tuple[Finding, ...] = ()

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array | slice) -> "Dataset":
        def pick(values: Array | None) -> Array | None:
            return None if values is None else values[rows]

        return replace(
            self,
            X=self.X.iloc[rows].reset_index(drop=True),
            y=self.y[rows],
            ids=pick(self.ids),
            times=pick(self.times),
            groups=pick(self.groups),
            weights=pick(self.weights),
            extra=None if self.extra is None else self.extra.iloc[rows].reset_index(drop=True),
        )
