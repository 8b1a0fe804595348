"""Growth and seasons are drift. A unit changes between one row and the next, and alone."""

import math

import numpy as np

from truegauge.arrays import Floats
from truegauge.monitoring.columns.blocks import Signs, signs_of

_LEAP = 0.5  # of the whole move, from one row to the next
_MOST_GROWTH = math.log(5)
_ROWS = 120  # that give the target a size
_ALONG = 0.6  # of the column's growth, in the target


def is_growth(values: Floats, labels: Floats | None, before: Signs, now: Signs) -> bool:
    """Whether a column's new size came by steps, or with the target's. Both end with the block of `now`."""
    middle = len(now.quantiles) // 2
    move = abs(now.quantiles[middle] - before.quantiles[middle])
    steps = np.abs(np.diff(values[~np.isnan(values)]))
    if len(steps) >= now.rows and steps.max() < _LEAP * move:
        return True
    growth = now.size - before.size
    if labels is None or not abs(growth) < _MOST_GROWTH:
        return False
    starts = list(range(len(labels) % _ROWS, len(labels), _ROWS))
    sizes = np.sign(growth) * np.array([each.size for each in signs_of(labels, starts, _ROWS)])
    sizes = sizes[~np.isnan(sizes)]
    return bool(len(sizes) and (sizes - np.minimum.accumulate(sizes)).max() >= _ALONG * abs(growth))
