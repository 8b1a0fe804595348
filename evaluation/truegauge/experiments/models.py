"""Contrasts of two models on a model metric. One that is best at some value is taken as its distance."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truegauge.arrays import Floats, Ints
from truegauge.comparison.difference import by_window
from truegauge.experiments.contrast import Contrast, contrast
from truegauge.experiments.samples import Sample
from truegauge.experiments.units import Units
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import Metric
from truegauge.metrics.score import influence, score, score_weighted

_JACKKNIFE_GROUPS = 30
_FEWEST_RARE = 10  # below this, the variance of AUC and its like is mostly unseen
# Tunes a shadow test to differences of about 0.6 times their spread between windows.
_WINDOW_AS_UNITS = 40


def paired_contrast(
    metric: Metric, champion: Sequence[float | None], challenger: Sequence[float | None]
) -> Contrast:
    """Differences by window, not by row: rows that are close in time share their errors."""
    values = np.array([champion, challenger], dtype=float)
    values = values[:, np.isfinite(values).all(axis=0)]
    old, new = metric.distance(values) if metric.better == "closer" else values
    count = len(old)
    found = Contrast(*((float(old.mean()), float(new.mean())) if count else (math.nan, math.nan)))
    if count < 2:
        return replace(found, reason=f"it needs more windows in which {metric.name} is defined")
    # The floor keeps rounding errors between equal models from counting as a steady difference.
    variance = max(by_window(new - old).error ** 2, (1e-9 * found.control) ** 2, 1e-30)
    return replace(
        found,
        control_variance=0.0,
        treated_variance=variance,
        df=count - 1,
        size=count * _WINDOW_AS_UNITS,
        method="paired windows",
    )


def split_contrast(metric: Metric, predictions: Predictions, units: Units) -> Contrast:
    """Each model on the labelled rows of its own arm, with the uncertainty of units rather than rows."""
    of_row = np.arange(len(predictions)) if units.of_row is None else units.of_row
    labelled = ~np.isnan(predictions.truth)
    samples, counts = [], []
    for arm, members in units.arms.items():
        rows = np.flatnonzero(labelled & np.isin(of_row, members))
        own = predictions.take(rows)
        own = replace(own, truth=own.truth.astype(np.intp)) if own.n_classes else own
        distinct, unit = np.unique(of_row[rows], return_inverse=True)
        reason = score(metric, own).reason if len(distinct) > 1 else "too few units have labels"
        if not reason and own.n_classes and metric.loss is None:
            rarer = len(np.unique(unit[own.truth != np.bincount(own.truth).argmax()]))
            reason = f"only {rarer} units are of the rarer class" if rarer < _FEWEST_RARE else None
        if reason:
            return Contrast(math.nan, math.nan, reason=f"in the {arm}'s arm, {reason}")
        samples.append(Sample(_pseudo_values(metric, own, unit, len(distinct))))
        counts.append(len(distinct))
    found = contrast(*samples)
    if found.reason:
        return found
    # The degrees of freedom come from the units that move the metric, which may be few.
    squares = np.concatenate([sample.residuals(sample.value) / len(sample.top) for sample in samples]) ** 2
    telling = float(squares.sum() ** 2 / (squares @ squares))
    return replace(found, df=min(found.df, telling), size=math.prod(counts) / sum(counts), proportion=False)


def _pseudo_values(metric: Metric, predictions: Predictions, unit: Ints, count: int) -> Floats:
    """Numbers whose mean is the metric, and whose mean's variance is the metric's."""
    if metric.custom:
        groups = min(_JACKKNIFE_GROUPS, count)
        kept = unit % groups != np.arange(groups)[:, None]
        value, terms = (
            score(metric, predictions).value,
            (1 - groups) * score_weighted(metric, predictions, kept),
        )
    else:
        value, by_row = influence(metric, predictions)
        terms = count * np.bincount(unit, by_row).astype(np.float64)
    centre = metric.distance(value) if metric.better == "closer" else value
    values: Floats = centre + terms - terms.mean()
    return values
