"""The charts of a Validation, a Scored and a Comparison."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from truegauge.report import style
from truegauge.result import number
from truegauge.validation.comparison import Comparison
from truegauge.validation.intervals import Estimate
from truegauge.validation.outcome import Validation
from truegauge.validation.scored import Scored

_MOST_DOTS = 300


def estimates(validation: Validation) -> Figure:
    """A strip per metric: each resample's test score, under the estimate and its interval."""
    count = len(validation.metrics)
    drawing, grid = style.panels(count, width=7.2, height=0.7 + 0.72 * count)
    # With one test row per resample, a resample's score says nothing.
    dotted = validation.plan.resamples.single_rows is None and len(validation.plan.resamples) > 1
    for axes, metric in zip(grid, validation.metrics, strict=True):
        estimate = validation[metric.name]
        if dotted and np.isfinite(estimate.value):
            scores = validation.scores[metric.name][:_MOST_DOTS]
            heights = np.random.default_rng(0).uniform(-0.35, 0.25, len(scores))
            axes.scatter(scores, heights, s=9, color=style.GREY, alpha=0.45, linewidths=0)
        _strip(axes, metric.label, estimate)
    dots = "; grey dots are resamples' test scores" if dotted else ""
    style.title(grid[0], f"{validation.plan.label}, 95% intervals{dots}")
    return drawing


def scores(scored: Scored) -> Figure:
    drawing, grid = style.panels(len(scored.metrics), width=7.2, height=0.7 + 0.72 * len(scored.metrics))
    for axes, metric in zip(grid, scored.metrics, strict=True):
        _strip(axes, metric.label, scored[metric.name])
    style.title(grid[0], f"{len(scored.predictions):,} rows, 95% intervals")
    return drawing


def _strip(axes: Axes, label: str, estimate: Estimate) -> None:
    style.intervals(axes, [label], [estimate.value], [estimate.low], [estimate.high])
    if np.isfinite(estimate.value):
        axes.set_ylabel(number(estimate.value), rotation=0, ha="left", va="center", labelpad=8)
        axes.yaxis.set_label_position("right")
    else:
        axes.set_xticks([])


def difference(comparison: Comparison) -> Figure:
    drawing, axes = style.figure(width=7.2, height=1.6)
    axes.axvline(0, color=style.INK, linewidth=1)
    style.intervals(axes, [comparison.metric], [comparison.effect], [comparison.low], [comparison.high])
    style.title(axes, f"First model minus second, with its 95% interval: {comparison.verdict}")
    return drawing
