"""Charts of production windows. Long histories are thinned, so drawing time and size are bounded."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from truegauge.arrays import Array, Floats
from truegauge.monitoring.alarm import Drop
from truegauge.monitoring.history import History, series
from truegauge.monitoring.records import Effect, OpenWindow, Reading, Window
from truegauge.report import style

MOST_POINTS = 300
_MARKED_POINTS = 80
_EVENT_MARKS = {
    "alarm": ("X", style.RED),
    "broken": ("s", style.RED),
    "mended": ("s", style.SKY),
    "resolved": ("o", style.SKY),
    "retrain": ("D", style.ORANGE),
    "promotion": ("^", style.GREEN),
    "rollback": ("v", style.PURPLE),
}


def timeline(history: History) -> Figure:
    """The deciding metric with its band and baseline, above what happened and the label coverage."""
    windows = [*history.windows, *history.outlook.windows]
    numbers = np.array([window.number for window in windows])
    closed = numbers[: len(history.windows)]
    happened: dict[str, list[float]] = {kind: [] for kind in _EVENT_MARKS}
    for event in history.events:
        if event.kind in happened and event.window is not None and event.window >= numbers[0] - 1:
            happened[event.kind].append(max(event.window, numbers[0] - 0.4))
    happened = {kind: at for kind, at in happened.items() if at}

    heights = [3.0, *([0.24 * len(happened)] if happened else []), 0.7]
    drawing, [top, *lanes, bottom] = style.panels(
        len(heights), height=sum(heights) + 0.9, sharex=True, height_ratios=heights
    )
    if history.windows:
        _band(top, closed, [window.metrics.get(history.metric.name) for window in history.windows])
    _estimates(top, history.outlook.windows)
    baselines = np.array(
        [*history.baselines, *[history.levels.baseline] * len(history.outlook.windows)], float
    )
    if np.isfinite(baselines).any():
        top.plot(*_thin(numbers, baselines), "--", color=style.INK, lw=1, ds="steps-mid", label="baseline")
    if history.settings.floor is not None:
        top.axhline(history.settings.floor, color=style.RED, lw=1, ls=":", label="floor")
    excluded = np.isin(numbers, list(history.excluded))
    for start, stop in np.flatnonzero(np.diff(excluded, prepend=False, append=False)).reshape(-1, 2):
        top.axvspan(numbers[start] - 0.5, numbers[stop - 1] + 0.5, color=style.GREY, alpha=0.2, lw=0)
    top.set_ylabel(style.short(history.metric.label))
    if top.get_legend_handles_labels()[0]:
        style.legend(top, ncols=6, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)

    for row, (kind, at) in enumerate(happened.items()):
        marker, colour = _EVENT_MARKS[kind]
        shown = np.array(at)[np.unique(np.array(at) // _step(len(numbers)), return_index=True)[1]]
        lanes[0].plot(shown, np.full(len(shown), row), marker, color=colour, markersize=6)
    if happened:
        style.name_rows(lanes[0], list(happened))

    coverage = np.array([window.coverage for window in windows])
    bottom.plot(*_thin(numbers, coverage, "min"), color=style.GREY, marker=_marker(numbers))
    bottom.set(ylim=(-0.08, 1.12), yticks=[0, 1], ylabel="labelled")
    bottom.yaxis.set_major_formatter(PercentFormatter(1))
    _name_windows(bottom, windows)
    return drawing


def trends(windows: Sequence[Window], readings: Mapping[str, Sequence[Reading | None]]) -> Figure:
    """A small chart for each of several metrics or columns."""
    numbers = np.array([window.number for window in windows])
    columns = min(len(readings), 2)
    rows = -(-len(readings) // columns)
    drawing, grid = style.panels(rows, columns, height=2.2 * rows)
    for axes, (name, values) in zip(grid, readings.items(), strict=False):
        _band(axes, numbers, values)
        style.title(axes, style.short(name))
        _name_windows(axes, windows, ticks=8 // columns)
    for axes in grid[len(readings) :]:
        axes.remove()
    return drawing


def ranked_drift(effects: Sequence[Effect], threshold: float) -> Figure:
    drawing, axes = style.figure(width=style.HALF, height=style.rows_height(max(len(effects), 6)))
    colours = [style.RED if effect.sure and effect.size >= threshold else style.BLUE for effect in effects]
    axes.barh(range(len(effects)), [effect.size for effect in effects], color=colours, height=0.6)
    axes.axvline(threshold, color=style.GREY, lw=1, ls=":")
    style.name_rows(axes, [effect.column or "(predictions)" for effect in effects])
    axes.set(xlabel="rows that moved", xlim=(0, None))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return drawing


def drift_over_time(windows: Sequence[Window], threshold: float, height: float) -> Figure:
    drawing, axes = style.figure(width=style.HALF, height=height)
    numbers = np.array([window.number for window in windows])
    drifts = [window.drift for window in windows]
    lines: dict[str, list[float | None]] = {
        "most moved feature": [(d.features[0].size if d.features else 0) if d else None for d in drifts],
        "predictions": [d.prediction.size if d and d.prediction else None for d in drifts],
        "unseen categories": [d.unseen_share if d else None for d in drifts],
    }
    for label, shares in lines.items():
        if any(shares):
            axes.plot(*_thin(numbers, np.array(shares, dtype=float)), label=label, marker=_marker(numbers))
    axes.axhline(threshold, color=style.GREY, lw=1, ls=":", label="warning level")
    axes.set_ylim(0, None)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    style.legend(axes, ncols=2, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    _name_windows(axes, windows, ticks=4)
    return drawing


def drop(result: Drop) -> Figure:
    drawing, axes = style.figure()
    positions = np.arange(len(result.values))
    axes.plot(positions, result.values, lw=1.2, marker=_marker(positions), label="each window")
    if not result.warming_up:
        axes.axhline(result.before, color=style.INK, lw=1, ls="--", label="baseline")
    edges = np.flatnonzero(np.diff(result.alarms, prepend=False, append=False)).reshape(-1, 2) - 0.5
    for count, (raised, cleared) in enumerate(edges):
        axes.axvspan(raised, cleared, color=style.RED, alpha=0.15, lw=0, label="" if count else "alarm")
    axes.set(xlabel="window", ylabel=style.short(result.metric))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.legend(axes)
    return drawing


def _band(axes: Axes, numbers: Array, readings: Sequence[Reading | None]) -> None:
    values, variances = series(readings)
    if np.isnan(values).all():
        axes.text(0.5, 0.5, "undefined", transform=axes.transAxes, color=style.GREY, ha="center")
    reach = 1.96 * np.sqrt(variances)
    at, low = _thin(numbers, values - reach, "min")
    high = _thin(numbers, values + reach, "max")[1]
    step = _step(len(numbers))
    label = "each window" if step == 1 else f"mean of {step} windows"
    axes.plot(*_thin(numbers, values), color=style.BLUE, lw=1.3, marker=_marker(numbers), label=label)
    axes.fill_between(at, low, high, color=style.BLUE, alpha=0.16, lw=0, label="95% sampling band")


def _estimates(axes: Axes, windows: Sequence[OpenWindow]) -> None:
    """Hollow, hatched and joined to nothing, so that they do not pass for measurements."""
    made = {window.number: window.estimate for window in windows if window.estimate}
    shown = list(made)[:: -_step(len(made))] if made else []
    if not shown:
        return
    value, low, high = np.array([(made[at].value, made[at].low, made[at].high) for at in shown]).T
    hatching: dict[str, Any] = {
        "fill": False,
        "hatch": "////",
        "edgecolor": style.ORANGE,
        "alpha": 0.8,
        "lw": 0,
    }
    bars = axes.bar(shown, high - low, _step(len(made)), low, label="estimate's 95% band", **hatching)
    for bar in bars:
        bar.sticky_edges.y.clear()
    axes.plot(shown, value, "o", color=style.ORANGE, mfc="white", ms=5, label="estimate, not measured")


def _thin(numbers: Array, values: Floats, how: str = "mean") -> tuple[Floats, Floats]:
    groups = np.arange(len(numbers)) // _step(len(numbers))
    return pd.Series(numbers).groupby(groups).mean().to_numpy(), pd.Series(values).groupby(groups).agg(
        how
    ).to_numpy()


def _step(count: int) -> int:
    return -(-count // MOST_POINTS)


def _marker(numbers: Array) -> str:
    return "." if len(numbers) <= _MARKED_POINTS else ""


def _name_windows(axes: Axes, windows: Sequence[Window], ticks: int = 8) -> None:
    """Window numbers, with dates beneath where the rows have them."""
    began = {window.number: window.first_time for window in windows}

    def name(at: float, _: int) -> str:
        time = began.get(round(at))
        return f"{at:.0f}" if time is None else f"{at:.0f}\n{time:%Y-%m-%d}"

    margin = max(len(windows) * 0.015, 0.5)
    axes.set_xlim(windows[0].number - margin, windows[-1].number + margin)
    axes.xaxis.set_major_locator(MaxNLocator(ticks, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(FuncFormatter(name))
    axes.set_xlabel("window")
