"""Charts of production windows. Long histories are thinned, so drawing time and size are bounded."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from truegauge.arrays import Z_95, Array, Floats
from truegauge.comparison.difference import harm
from truegauge.metrics.metric import Metric
from truegauge.monitoring.alarms.drop import Drop
from truegauge.monitoring.records import Effect, OpenWindow, Reading, Window, series
from truegauge.monitoring.windows.history import History
from truegauge.report.charts.layers import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    Annotation,
    Axis,
    Chart,
    Dots,
    Hint,
    Layer,
    Line,
    Ribbon,
    Row,
    Rule,
    Shade,
    Shape,
    Strokes,
    shares,
    short,
)
from truegauge.report.page import when
from truegauge.wording import number, percent, span

MOST_POINTS = 300
_MOST_POINTS_WHEN_SMALL = 100
_MARKED_POINTS = 80
_EVENT_SYMBOLS: dict[str, tuple[str, Shape, str]] = {
    "alarm": ("alarm", "cross", RED),
    "broken": ("broken", "square", RED),
    "mended": ("mended", "square", SKY),
    "resolved": ("resolved", "circle", SKY),
    "retrain": ("retrain", "diamond", ORANGE),
    "failed": ("failed", "diamond", RED),
    "promote": ("promoted", "up", GREEN),
    "rollback": ("rollback", "down", PURPLE),
}


class _Points:
    """Where windows are drawn. In a long history, neighbours share a point."""

    def __init__(self, windows: Sequence[Window], most: int) -> None:
        self.step = max(math.ceil(len(windows) / most), 1)
        self._groups = [windows[at : at + self.step] for at in range(0, len(windows), self.step)]
        self.x = self.of([window.number for window in windows])

    def of(self, values: ArrayLike, how: str = "mean") -> Floats:
        """A value for each point, from one for each window."""
        each = np.asarray(values, dtype=float)
        if self.step == 1:
            return each
        return np.asarray(pd.Series(each).groupby(np.arange(len(each)) // self.step).agg(how))

    def line(self, values: ArrayLike, colour: str, label: str = "", how: str = "mean") -> Line:
        return Line(self.x, self.of(values, how), colour, label, dotted_points=len(self.x) <= _MARKED_POINTS)

    def hints(self, readouts: Sequence[str]) -> list[Hint]:
        return [
            Hint(f"{_named(group)}\n{readout}", x)
            for group, readout, x in zip(self._groups, readouts, self.x, strict=True)
        ]


def timeline(history: History) -> list[Chart]:
    """The deciding metric with its band and baseline, above what happened and the label coverage."""
    windows = [*history.windows, *history.outlook.windows]
    across, points = window_axis(windows), _Points(windows, _MOST_POINTS_WHEN_SMALL)
    coverage = points.line([window.coverage for window in windows], GREY, how="min")
    hints = points.hints([f"{percent(share)} labelled" for share in np.asarray(coverage.y)])
    labelled = Chart(
        across, Axis("Rows labelled", "percent", (-0.1, 1.1), ticks=(0, 1)), [coverage], hints, 44
    )
    return [_scores(history, across), *_events(history, windows, across), labelled]


def trend(
    windows: Sequence[Window],
    readings: Sequence[Reading | None],
    bounds: tuple[float, float] = (-np.inf, np.inf),
) -> Chart:
    points = _Points(windows, _MOST_POINTS_WHEN_SMALL)
    layers, readouts = _band(points, readings, bounds, labelled=False)
    return Chart(window_axis(windows), Axis(), layers, points.hints(readouts), height=130)


def ranked_drift(effects: Sequence[Effect], threshold: float) -> Chart:
    rows = [
        Row(
            each.column or "(predictions)",
            each.size,
            colour=RED if each.sure and each.size >= threshold else BLUE,
        )
        for each in effects
    ]
    limits = 0, 1.08 * max([threshold, *(each.size for each in effects)])
    return shares(rows, Axis("Rows that moved", "percent", limits), [Rule(x=threshold, dash="dotted")])


def drift_over_time(windows: Sequence[Window], threshold: float) -> Chart:
    points, drifts = _Points(windows, _MOST_POINTS_WHEN_SMALL), [window.drift for window in windows]
    moved: Mapping[str, list[float | None]] = {
        "most moved feature": [max((f.size for f in d.features), default=0) if d else None for d in drifts],
        "predictions": [d.prediction.size if d and d.prediction else None for d in drifts],
        "unseen categories": [d.unseen_share if d else None for d in drifts],
    }
    lines = [
        points.line(np.array(values, dtype=float), colour, label)
        for (label, values), colour in zip(moved.items(), COLOURS, strict=False)
        if any(values)
    ]
    readouts = [
        "\n".join(f"{line.label}: {percent(np.asarray(line.y)[at])}" for line in lines) or "nothing moved"
        for at in range(len(points.x))
    ]
    limits = 0, 1.08 * max([threshold, *(np.nanmax(np.asarray(line.y)) for line in lines)])
    layers: list[Layer] = [*lines, Rule(y=threshold, label="warning level", dash="dotted")]
    return Chart(
        window_axis(windows), Axis("", "percent", limits), layers, points.hints(readouts), height=170
    )


def drop(result: Drop) -> Chart:
    positions = np.arange(len(result.values))
    marked = len(positions) <= _MARKED_POINTS
    layers: list[Layer] = [Line(positions, result.values, label="each window", dotted_points=marked)]
    if not result.warming_up:
        layers.append(Rule(y=result.before, colour=INK, label="baseline", dash="dashed"))
    layers += _shades(positions, np.asarray(result.alarms), RED, "alarm")
    return Chart(Axis("Window", "whole"), Axis(short(result.metric)), layers)


def window_axis(windows: Sequence[Window]) -> Axis:
    """Window numbers, with dates beneath where they are known."""
    began = {window.number: window.first_time for window in windows if window.first_time}
    brief = bool(began) and max(began.values()) - min(began.values()) < timedelta(days=3)
    pattern = "%b %d\n%H:%M" if brief else "%b %d\n%Y"
    beneath = {at: f"{time:{pattern}}" for at, time in began.items()}
    margin = max(len(windows) * 0.015, 0.5)
    return Axis("Window", "whole", (windows[0].number - margin, windows[-1].number + margin), beneath=beneath)


def _scores(history: History, across: Axis) -> Chart:
    closed, unclosed = history.windows, history.outlook.windows
    points = _Points(closed, MOST_POINTS)
    numbers = np.array([window.number for window in (*closed, *unclosed)])
    layers = _shades(numbers, np.isin(numbers, list(history.excluded)), GREY, "excluded")
    hints = []
    if closed:
        readings = [window.metrics.get(history.metric.name) for window in closed]
        band, readouts = _band(points, readings, history.metric.bounds)
        layers += band
        baselines = points.of(np.array(history.baselines, dtype=float))
        hints = points.hints(
            [
                f"{history.metric.label} {readout}"
                + ("" if np.isnan(level) else f"\nbaseline {number(level)}")
                for readout, level in zip(readouts, baselines, strict=True)
            ]
        )
    levels = np.array([*history.baselines, *[history.levels.baseline] * len(unclosed)], dtype=float)
    if np.isfinite(levels).any():
        every = _Points([*closed, *unclosed], MOST_POINTS)
        edges = np.column_stack([every.x - every.step / 2, every.x + every.step / 2]).ravel()
        layers.append(Line(edges, np.repeat(every.of(levels), 2), INK, "baseline", "dashed", width=1.2))
    elif history.levels.at_promotion is not None:
        layers.append(Rule(y=history.levels.at_promotion, colour=INK, label="at promotion", dash="dashed"))
    floor = history.settings.floors(history.metric.name).get(history.metric.name)
    if floor is not None:
        layers.append(Rule(y=floor, colour=RED, label="floor", dash="dotted"))
    estimates, open_hints = _estimates(unclosed)
    down = Axis(short(history.metric.label), holds=_loss_that_matters(history.metric, levels))
    return Chart(across, down, layers + estimates, hints + open_hints, height=260)


def _loss_that_matters(metric: Metric, levels: Floats) -> list[float]:
    """Its ends, around the latest level. On an axis that holds them, a trifle looks like one."""
    latest = levels[np.isfinite(levels)][-1:]
    ends = [level + side * harm(metric, level, 0) for level in latest for side in (-0.75, 0.75)]
    return [*np.clip(ends, *metric.bounds)]


def _band(
    points: _Points, readings: Sequence[Reading | None], bounds: tuple[float, float], *, labelled: bool = True
) -> tuple[list[Layer], list[str]]:
    """The line and its sampling band, and a readout for each point."""
    values, variances = series(readings)
    reach = Z_95 * np.sqrt(variances)
    low, high = np.clip([points.of(values - reach, "min"), points.of(values + reach, "max")], *bounds)
    label = "each window" if points.step == 1 else f"mean of {points.step} windows"
    readouts = [
        f"{number(value)} ({span(least, most)})" if np.isfinite(least) else number(value)
        for value, least, most in zip(points.of(values), low, high, strict=True)
    ]
    if np.isnan(values).all():
        return [Annotation("undefined")], readouts
    band_label = "95% sampling band" if labelled else ""
    band: Layer = Ribbon(points.x, (low, high), label=band_label)
    if len(points.x) == 1:  # an area needs two points
        band = Strokes((points.x, points.x), (low, high), BLUE, band_label, width=12, opacity=0.17)
    return [band, points.line(values, BLUE, label if labelled else "")], readouts


def _estimates(windows: Sequence[OpenWindow]) -> tuple[list[Layer], list[Hint]]:
    """Hollow, orange and joined to nothing, so that they do not pass for measurements."""
    shown = windows[:: -max(math.ceil(len(windows) / _MOST_POINTS_WHEN_SMALL), 1)]
    made = {window.number: window.estimate for window in shown if window.estimate}
    readouts = {at: f"estimated at {number(each.value)} ({each.band})" for at, each in made.items()}
    hints = [Hint(f"{_named([w])}\n{readouts.get(w.number, 'not measured yet')}", w.number) for w in shown]
    if not made:
        return [], hints
    at = list(made)
    value, low, high = np.array([(each.value, each.low, each.high) for each in made.values()]).T
    bands = Strokes((at, at), (low, high), ORANGE, "estimate's 95% band", width=6, opacity=0.3)
    return [bands, Dots(at, value, ORANGE, "estimate, not measured", size=7, hollow=True)], hints


def _events(history: History, windows: Sequence[Window], across: Axis) -> list[Chart]:
    """A lane for each kind of event, if any has happened."""
    first, step = windows[0].number, math.ceil(len(windows) / _MOST_POINTS_WHEN_SMALL)
    happened: dict[str, dict[int, int]] = defaultdict(
        dict
    )  # one window for each stretch that shares a symbol
    for event in history.events:
        if event.window is not None and event.window >= first - 1:
            happened[event.kind].setdefault(event.window // step, event.window)
    kinds = [kind for kind in _EVENT_SYMBOLS if kind in happened]
    layers, hints = [], []
    for lane, kind in enumerate(kinds):
        name, shape, colour = _EVENT_SYMBOLS[kind]
        places = {window: max(window, first - 0.4) for window in happened[kind].values()}
        layers.append(Dots(list(places.values()), lane, colour, shape=shape))
        for window, at in places.items():
            hints.append(
                Hint(f"{name}, after window {window}" if window else f"{name}, at the start", at, lane)
            )
    lanes = Axis(rows=[_EVENT_SYMBOLS[kind][0] for kind in kinds])
    return [Chart(across, lanes, layers, hints, row_height=19)] if kinds else []


def _shades(numbers: Array, chosen: Array, colour: str, label: str) -> list[Layer]:
    """One for each run of chosen windows."""
    runs = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
    return [
        Shade((numbers[start] - 0.5, numbers[stop - 1] + 0.5), colour, "" if count else label)
        for count, (start, stop) in enumerate(runs)
    ]


def _named(windows: Sequence[Window]) -> str:
    first, last = windows[0], windows[-1]
    name = f"Window {first.number}" if first is last else f"Windows {first.number} to {last.number}"
    version = f"version {last.model_version}" if any(last.served_by) else ""
    return ", ".join(filter(None, [name, when(first.first_time), version]))
