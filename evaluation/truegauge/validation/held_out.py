"""The predictions that each resample made for its test rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from truegauge.arrays import Ints
from truegauge.metrics.predictions import Predictions, joined


@dataclass(frozen=True, eq=False)
class OutOfSample:
    """Resample after resample, end to end. On a large table only the first resamples are kept."""

    rows: Ints
    predictions: Predictions
    sizes: Ints  # of each resample; 0 where its fit failed

    @classmethod
    def join(cls, parts: Sequence["OutOfSample"]) -> "OutOfSample":
        # A part whose fits all failed cannot know whether the model gives probabilities.
        filled = [part.predictions for part in parts if len(part.rows)] or [parts[0].predictions]
        rows, sizes = (
            np.concatenate([getattr(part, field) for part in parts]) for field in ("rows", "sizes")
        )
        return cls(rows, joined(filled), sizes)

    @property
    def starts(self) -> Ints:
        return np.asarray(self.sizes.cumsum() - self.sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[tuple[Ints, Predictions]]:
        for start, size in zip(self.starts, self.sizes, strict=True):
            yield self.rows[start : start + size], self.predictions.take(slice(start, start + size))

    def pooled(self) -> tuple[Ints, Predictions]:
        """Each row's first prediction, in row order. A mean would be an ensemble, and flatter the model."""
        return self._pooled

    @cached_property
    def _pooled(self) -> tuple[Ints, Predictions]:
        rows, first = np.unique(self.rows, return_index=True)
        return rows, self.predictions.take(first)

    def by_row(self) -> Predictions:
        """All predictions, weighted so that each row counts once however often it was tested."""
        weights = 1 / np.bincount(self.rows)[self.rows]
        own = self.predictions.weights
        return replace(self.predictions, weights=weights if own is None else weights * own)
