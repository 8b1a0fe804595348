"""What a test of means needs to know of an arm, from its units or from summaries of them."""

import math
from dataclasses import dataclass

import numpy as np

from truegauge.arrays import Floats, Ints


@dataclass(frozen=True)
class Spread:
    """Sums of powers of the units' residuals."""

    squares: float
    cubes: float

    @classmethod
    def of(cls, residuals: Floats) -> "Spread":
        return cls(float(residuals @ residuals), float((residuals * residuals) @ residuals))


@dataclass(frozen=True)
class Sample:
    """One entry per unit. The metric is the mean of `top`, or the sum of `top` over the sum of `bottom`."""

    top: Floats
    bottom: Floats | None = None
    covariate: Floats | None = None

    def take(self, units: Ints | slice) -> "Sample":
        """Some of the units, less those that have no value."""
        taken = [None if part is None else part[units] for part in (self.bottom, self.covariate)]
        top = self.top[units]
        blank = np.isnan(top)
        if blank.any():
            return Sample(top[~blank], *(None if part is None else part[~blank] for part in taken))
        return Sample(top, *taken)

    @property
    def units(self) -> int:
        return len(self.top)

    @property
    def support(self) -> int:
        """The units that tell something about the metric."""
        return self.units if self.bottom is None else int(np.count_nonzero(self.bottom))

    @property
    def value(self) -> float:
        total = self.units if self.bottom is None else self.bottom.sum()
        return float(self.top.sum() / total) if total else math.nan

    @property
    def binary(self) -> bool:
        return self.bottom is None and bool(((self.top == 0) | (self.top == 1)).all())

    def residuals(self, value: float) -> Floats:
        """For a ratio these are its linear terms, whose variance is that of the delta method."""
        if self.bottom is None:
            return self.top - value
        return (self.top - value * self.bottom) / float(self.bottom.mean())

    def spread(self) -> Spread:
        return Spread.of(self.residuals(self.value))


@dataclass(frozen=True)
class Summaries:
    """One entry per group of units. The metric is the mean over all their units."""

    counts: Floats
    means: Floats
    squares: Floats  # the sum of squares about the group's own mean
    binary: bool  # every unit has 0 or 1

    def take(self, groups: Ints) -> "Summaries":
        """Some of the groups, less those that have no value."""
        groups = groups[~np.isnan(self.means[groups])]
        return Summaries(self.counts[groups], self.means[groups], self.squares[groups], self.binary)

    @property
    def units(self) -> int:
        return int(self.counts.sum())

    @property
    def support(self) -> int:
        return self.units

    @property
    def value(self) -> float:
        return float(self.counts @ self.means) / self.units if self.units else math.nan

    def spread(self) -> Spread:
        """A mean and a variance do not show skew, so it counts as none unless the values are 0 and 1."""
        squares = float(self.squares.sum() + self.counts @ (self.means - self.value) ** 2)
        return Spread(squares, squares * (1 - 2 * self.value) if self.binary else 0.0)
