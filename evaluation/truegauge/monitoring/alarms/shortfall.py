"""A gap below the baseline that has lasted. It may be too small beside the swings for the drop alarm."""

import math

import numpy as np
import scipy

from truegauge.arrays import Floats
from truegauge.metrics.metric import Metric

FEWEST_WINDOWS, MOST_WINDOWS = 12, 24

# docs/benchmarks/alarms.md says how often these warn in vain.
_LEVEL = 0.005  # of each look
_MOST_PERSISTENCE = 0.6


def falls_short(baseline: Floats, live: Floats, metric: Metric, tolerance: float) -> bool:
    """Whether the live windows are clearly worse than the baseline's, by more than the tolerance."""
    if len(live) < FEWEST_WINDOWS or is_back(baseline, live, metric, tolerance):
        return False
    # Neighbouring windows that swing together count for less.
    swings = live - live.mean()
    together = np.clip(swings[1:] @ swings[:-1] / (swings @ swings + 1e-300), 0, _MOST_PERSISTENCE)
    parts = np.array([baseline.var(ddof=1), live.var(ddof=1) * (1 + together) / (1 - together)])
    counts = np.array([len(baseline), len(live)])
    variances = parts / counts + 1e-24
    freedom = variances.sum() ** 2 / (variances**2 / (counts - 1)).sum()
    margin = scipy.special.stdtrit(freedom, 1 - _LEVEL) * math.sqrt(variances.sum())
    return bool(excess(float(live.mean()), float(baseline.mean()), metric, tolerance) > margin)


def is_back(baseline: Floats, live: Floats, metric: Metric, tolerance: float) -> bool:
    return excess(float(live[-FEWEST_WINDOWS:].mean()), float(baseline.mean()), metric, tolerance) <= 0


def excess(value: float, baseline: float, metric: Metric, tolerance: float) -> float:
    """How much worse than the baseline a value is, beyond the tolerance."""
    usual = metric.distance(baseline)
    return float(metric.distance(value) - usual - tolerance * abs(usual))
