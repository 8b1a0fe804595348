"""How often prediction intervals hold the truth in production."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from truegauge.arrays import Array, Floats
from truegauge.metrics.predictions import Predictions
from truegauge.models.band import Band
from truegauge.monitoring.records import Reading, Window

COVERAGE = "interval_coverage"
WINDOWS_JUDGED = 4
_SURE = 3  # standard errors
_TOO_MANY = 1.5  # times the misses that were promised


def bounds(predicted: Floats, versions: Array, bands: Mapping[int, Band]) -> tuple[Floats, Floats]:
    """Each row's interval by the version that served it, or NaN where that has none."""
    low, high = np.full((2, len(predicted)), np.nan)
    for version, band in bands.items():
        own = versions == version
        low[own], high[own] = band.around(predicted[own])
    return low, high


def with_coverage(
    window: Window, predictions: Predictions, versions: Array, bands: Mapping[int, Band]
) -> Window:
    """`predictions` and `versions` are those of the window's rows."""
    low, high = bounds(predictions.predicted, versions, bands)
    known = ~np.isnan(low + predictions.truth)
    if predictions.weights is not None:
        known &= predictions.weights > 0
    if not known.any():
        return window
    held = ((low <= predictions.truth) & (predictions.truth <= high))[known]
    judged = predictions.take(known)
    share = float(np.average(held, weights=judged.weights))
    reading = Reading(value=share, variance=share * (1 - share) / judged.effective_rows)
    return window.but(metrics=window.metrics | {COVERAGE: reading})


def coverage_warning(windows: Sequence[Window], level: float, *, standing: bool) -> str | None:
    """Of one version's latest windows. One that stands ends only when the misses are near their due."""
    measured = [window for window in windows if COVERAGE in window.metrics]
    if not measured:
        return None
    rows = np.array([window.labelled for window in measured])
    held = float(np.average([window.metrics[COVERAGE].value or 0.0 for window in measured], weights=rows))
    effective = sum(map(_effective_rows, measured))
    margin = max((_TOO_MANY - 1) * (1 - level), _SURE * math.sqrt(level * (1 - level) / effective))
    if level - held <= margin * (0.5 if standing else 1):
        return None
    return (
        f"The {level * 100:g}% prediction intervals held only {held:.0%} "
        f"of the latest {rows.sum():,} labels. "
        "A refresh or a retrain renews them."
    )


def _effective_rows(window: Window) -> float:
    """Fewer than its labelled rows, where their weights differ."""
    reading = window.metrics[COVERAGE]
    share = reading.value or 0.0
    return share * (1 - share) / reading.variance if reading.variance else window.labelled
