"""Which production rows a model learns from when there are too many."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Ints
from truegauge.data.finding import Finding


@dataclass(frozen=True)
class RowSample:
    """A row's luck depends on its position alone, so one sample overlaps the next as far as it can."""

    recent_from: int  # a position
    older: int  # labelled rows before it
    recent: int
    most: int

    @property
    def taken_from(self) -> int:
        """0 if all rows are taken."""
        total = self.older + self.recent
        return total if total > self.most else 0

    @property
    def shares(self) -> tuple[float, float]:
        """Of older and recent rows. The gate tests on recent ones, so they get at least half the room."""
        if not self.taken_from:
            return 1.0, 1.0
        recent = min(self.recent, max(self.most / 2, self.most * self.recent / self.taken_from))
        return (self.most - recent) / max(self.older, 1), recent / max(self.recent, 1)

    def holds(self, positions: Ints) -> Array:
        older, recent = self.shares
        luck = (pd.util.hash_array(positions.astype(np.int64)) >> 11) / 2**53
        return np.asarray(luck < np.where(positions < self.recent_from, older, recent))

    @property
    def finding(self) -> Finding:
        older, recent = self.shares
        earlier = f", and {older:.1%} of the earlier ones" if self.older else ""
        return Finding(
            "sampled_rows",
            f"Of {self.taken_from:,} labelled production rows, a random sample of about "
            f"{self.most:,} is used: {recent:.1%} of the recent windows{earlier}.",
            "Raise `most_rows` in [retrain], if memory and time allow.",
        )
