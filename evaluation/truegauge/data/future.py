"""Dates that lie far beyond both the present and the rows around them, as a mistyped year does."""

import numpy as np

from truegauge.arrays import Array

_STRAY_SHARE = 0.05
_LEAP_OF_STRAYS = np.timedelta64(2, "D")  # more than any time zone explains
_LEAP_OF_MANY = np.timedelta64(2 * 366, "D")  # more than a yearly forecast takes


def far_ahead(times: Array, now: float) -> Array:
    """Marks the dates that come after a leap into the future. `now` is in seconds since 1970.

    Forecasts and bookings are dated ahead too, but they come in numbers, or reach there step by step.
    """
    present = np.datetime64(int(now), "s")
    if times.dtype.kind != "M" or not (times > present + _LEAP_OF_STRAYS).any():
        return np.zeros(len(times), bool)
    ordered = np.sort(times[~np.isnat(times)])
    reached, later = np.maximum(ordered[:-1], present), ordered[1:]
    are_few = np.arange(len(later), 0, -1) <= _STRAY_SHARE * len(ordered)
    allowed = np.where(are_few, _LEAP_OF_STRAYS, _LEAP_OF_MANY)
    leaps = later[later - reached > np.maximum(allowed, reached - present)]
    return np.asarray(times >= leaps[0]) if len(leaps) else np.zeros(len(times), bool)
