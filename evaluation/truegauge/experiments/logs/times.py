"""When a log's rows happened and its units came in, and the periods to report them by."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from truegauge.arrays import Floats
from truegauge.wording import inflected

MINUTE = 60e6  # dates count in microseconds
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_UNITS = {"day": DAY, "hour": HOUR, "minute": MINUTE}
_MOST_PERIODS = 31
_PARTS_OF_A_DAY = (MINUTE, 10 * MINUTE, HOUR, 6 * HOUR)
_DAYS = (1, 2, 7, 14, 28, 91, 364, 3640, 36_400, 364_000)


@dataclass(frozen=True)
class Times:
    column: str
    dates: bool  # or else plain numbers
    rows: Floats  # of the rows that the metrics come from; NaN where unknown
    entered: Floats  # each unit's first exposure
    end: float  # the latest time in the data
    within: float = math.inf  # how long after its exposure a unit's events count

    def moment(self, time: float) -> pd.Timestamp | float:
        return pd.Timestamp(int(time), unit="us") if self.dates else float(time)

    def length(self, duration: float) -> float:
        """The duration in days, or in the column's own numbers."""
        return float(duration / DAY if self.dates else duration)

    def format_moment(self, time: float) -> str:
        if not self.dates:
            return f"{self.column} {time:.12g}"
        return f"{self.moment(time):%Y-%m-%d %H:%M}".removesuffix(" 00:00")

    def format_length(self, duration: float, *, bare: bool = False) -> str:
        """The duration in words. `bare` leaves out a count of 1, as in "the first day"."""
        count, unit, of = duration, "step", f" of {self.column}"
        if self.dates:
            unit = next((unit for unit in ("day", "hour") if duration % _UNITS[unit] == 0), "minute")
            count, of = duration / _UNITS[unit], ""
        words = inflected(count, unit) + of
        return words if bare and count == 1 else f"{count:g} {words}"


@dataclass(frozen=True)
class Periods:
    starts: Floats  # of those that hold a time
    width: float


def periods_of(times: Floats, *, dates: bool) -> Periods:
    """The shortest round periods of which the times fill at most 31."""
    distinct = np.unique(times[~np.isnan(times)])
    if not len(distinct):
        return Periods(distinct, 1.0)
    for width in _date_widths(distinct) if dates else _number_widths(distinct):
        # Weeks count from the first day, as an experiment's do.
        step = min(width, DAY) if dates else width
        origin = math.floor(distinct[0] / step) * step
        numbers = np.floor((distinct - origin) / width)
        if np.count_nonzero(np.diff(numbers)) < _MOST_PERIODS:
            break
    return Periods(origin + np.unique(numbers) * width, width)


def _date_widths(distinct: Floats) -> list[float]:
    days = [count * DAY for count in _DAYS]
    if distinct[-1] - distinct[0] >= 3 * DAY or not (distinct % DAY).any():
        return days
    return [*_PARTS_OF_A_DAY, *days]


def _number_widths(distinct: Floats) -> list[float]:
    span = float(distinct[-1] - distinct[0]) or 1.0
    largest = math.ceil(math.log10(span))
    smallest = largest - 3
    if not (distinct % 1).any():
        smallest = max(smallest, 0)
    return [digit * 10.0**power for power in range(smallest, largest + 1) for digit in (1, 2, 5)]
