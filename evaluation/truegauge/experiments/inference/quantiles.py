"""The difference between two arms' quantiles, from their order statistics.

The share of an arm's values that lie below its true quantile is about normal, whatever the distribution.
A difference is plausible if the two shares that give it are together within the critical distance of the
quantile's level. This needs no density and no resampling, and ties only make it cautious.
"""

import math
from dataclasses import dataclass

import numpy as np

from truegauge.arrays import Z_95, Array, Floats, Ints

# The ways to divide a distance between the two arms.
_ANGLES = np.linspace(0, math.pi / 2, 17)
_LARGEST_T = 64.0
_HALVINGS = 40


@dataclass(frozen=True)
class Values:
    """The values of which the metric is a quantile."""

    level: float
    values: Floats
    unit_of: Ints | None = None  # each value's unit; None when there is one value per unit
    positions: int = 0  # of units, with `unit_of`

    def take(self, units: Ints) -> "Values":
        """The values of some of the units, less the blanks."""
        if self.unit_of is None:
            values = self.values[units]
            return Values(self.level, values[~np.isnan(values)])
        wanted = np.zeros(self.positions, dtype=bool)
        wanted[units] = True
        kept = wanted[self.unit_of] & ~np.isnan(self.values)
        return Values(self.level, self.values[kept], self.unit_of[kept], self.positions)


@dataclass(frozen=True)
class Quantile:
    """One arm's quantile."""

    level: float
    ordered: Floats
    units: int
    independent: float  # the number of independent values that would tell as much
    df: float

    @property
    def value(self) -> float:
        return float(self.moved(np.zeros(1))[0]) if self.units else math.nan

    @property
    def beyond(self) -> float:
        """The independent values on the quantile's thinner side."""
        return self.independent * min(self.level, 1 - self.level) + 1e-9

    @property
    def variance(self) -> float:
        """Woodruff's, plus that of a tied value that could as well have been its neighbour."""
        low, high = self.moved(np.array([-Z_95, Z_95]))
        first = int(np.searchsorted(self.ordered, self.value, side="left"))
        last = int(np.searchsorted(self.ordered, self.value, side="right"))
        steps = np.diff(self.ordered[max(first - 1, 0) : last + 1])
        step = float(steps[steps > 0].min()) if steps.any() else 0.0
        return (float(high - low) / (2 * Z_95)) ** 2 + (step / 2) ** 2

    @property
    def variance_df(self) -> float:
        """The variance rests only on the values inside the interval, each worth half a degree of freedom."""
        return Z_95 * math.sqrt(self.level * (1 - self.level) * self.independent)

    def moved(self, errors: Floats) -> Floats:
        """The values that lie so many standard errors of the share away. Infinite beyond the data."""
        levels = self.level + errors * math.sqrt(self.level * (1 - self.level) / self.independent)
        rank = np.clip(levels, 0, 1) * (len(self.ordered) - 1)
        below = self.ordered[np.floor(rank).astype(int)]
        above = self.ordered[np.ceil(rank).astype(int)]
        values = below + (rank % 1) * (above - below)
        return np.select([levels < 0, levels > 1], [-math.inf, math.inf], values)


def estimate_quantile(sample: Values) -> Quantile:
    count = len(sample.values)
    found = Quantile(sample.level, np.sort(sample.values), count, count, count - 1)
    if sample.unit_of is None or not count:
        return found
    rows = np.bincount(sample.unit_of)
    # Values that tie with the quantile could fall on either side of it. The less certain reading counts.
    sides = sample.values <= found.value, sample.values < found.value
    readings = [_clustering(side, sample.unit_of, rows) for side in sides if 0 < side.sum() < count]
    units = int(np.count_nonzero(rows))
    design_effect, df = max(readings, default=(float(rows @ rows) / count, units - 1))
    return Quantile(sample.level, found.ordered, units, count / design_effect, df)


def _clustering(below: Array, unit_of: Ints, rows: Ints) -> tuple[float, float]:
    """How many times the units inflate the variance of a share of rows, and its degrees of freedom."""
    share = float(below.mean())
    squares = (np.bincount(unit_of, below) - share * rows) ** 2
    design_effect = float(squares.sum()) / (len(below) * share * (1 - share))
    if design_effect <= 1:
        return 1.0, int(np.count_nonzero(rows)) - 1
    # A few busy units may make up most of the variance.
    return design_effect, float(squares.sum() ** 2 / (squares @ squares))


@dataclass(frozen=True)
class QuantileGap:
    """The treated arm's quantile minus the control's."""

    control: Quantile
    treated: Quantile

    def intervals(self, critical: float) -> tuple[float, float, float, float]:
        """Absolute, then relative. The relative one is undefined while the control's value may be 0."""
        old_high, new_low = self._apart(-critical)
        old_low, new_high = self._apart(critical)
        low, high = float((new_low - old_high).min()), float((new_high - old_low).max())
        if old_low.min() <= 0 or not math.isfinite(high - low):
            return low, high, math.nan, math.nan
        return low, high, float((new_low / old_high).min()) - 1, float((new_high / old_low).max()) - 1

    def t(self) -> float:
        """The smallest critical value whose interval holds 0."""
        sign = np.sign(self.treated.value - self.control.value)
        if not sign:
            return 0.0
        short, enough = 0.0, _LARGEST_T
        for _ in range(_HALVINGS):
            middle = (short + enough) / 2
            old, new = self._apart(-sign * middle)
            if (sign * (new - old)).min() <= 0:
                enough = middle
            else:
                short = middle
        return float(sign * enough)

    def _apart(self, distance: float) -> tuple[Floats, Floats]:
        """Pairs of values, with the control's moved down and the treated arm's up."""
        return self.control.moved(-distance * np.cos(_ANGLES)), self.treated.moved(distance * np.sin(_ANGLES))
