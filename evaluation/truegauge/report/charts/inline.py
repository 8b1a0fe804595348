"""Lays a chart out for `templates/chart.html`.

Places are percentages and text is HTML, so one drawing reads well at any width.
"""

import math
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from truegauge.arrays import Floats
from truegauge.report.charts.layers import (
    Annotation,
    Chart,
    Cloud,
    Dots,
    Layer,
    Line,
    Ribbon,
    Rule,
    Shade,
    Strokes,
)
from truegauge.report.charts.scales import Scale, scale

_SIDE = 1000  # of the square in which lines are drawn, before it is stretched
_WIDE, _NARROW = 480, 260  # the pixels that ticks can count on; chart.css switches at the first
_BESIDE_ROWS = 190  # on a phone, where the rows' names take a part
_LETTER, _GAP = 7, 12  # pixels
_LAYERS = 12  # of a cloud: dots darken each other only when they are in different paths
_DASHES = {"solid": "none", "dashed": "6 4", "dotted": "2 3"}
_SHAPES = {
    "square": "M-.9-.9H.9V.9H-.9Z",
    "diamond": "M0-1.2L1.2 0L0 1.2L-1.2 0Z",
    "up": "M0-1.1L1.1.9H-1.1Z",
    "down": "M0 1.1L1.1-.9H-1.1Z",
    "cross": "M-1-.6L-.6-1L0-.4L.6-1L1-.6L.4 0L1 .6L.6 1L0 .4L-.6 1L-1 .6L-.4 0Z",
    "plus": "M-.3-1.2H.3V-.3H1.2V.3H.3V1.2H-.3V.3H-1.2V-.3H-.3Z",
}


@dataclass(frozen=True)
class Tick:
    at: float  # from the left, or from the top
    text: str
    spare: bool = False  # left out where the chart is narrow


@dataclass(frozen=True)
class Spot:
    """Where a hint answers. A point has no width or height of its own."""

    text: str
    left: float
    top: float
    width: float = 0
    height: float = 0


class Drawing:
    def __init__(self, chart: Chart) -> None:
        self.chart = chart
        self._x, self._y = scale(chart, "x"), scale(chart, "y")
        self.across = _ticks_across(self._x, _BESIDE_ROWS if chart.y.rows else _NARROW)
        ticks = self._y.ticks(max(chart.pixels // 32, 5))
        self.down = [Tick(float(self._top(at)[0]), text) for at, text in ticks.items()]

    @property
    def gutter(self) -> int:
        """The pixels that the labels on the left would like."""
        return _LETTER * _longest_line([tick.text for tick in self.down]) + _GAP

    @property
    def tick_lines(self) -> int:
        return max((tick.text.count("\n") + 1 for tick in self.across), default=0)

    @property
    def legend(self) -> list[tuple[Markup, str]]:
        labelled = [layer for layer in self.chart.layers if not isinstance(layer, Annotation) and layer.label]
        return [(_swatch(layer), layer.label) for layer in labelled]

    @property
    def stretched(self) -> Markup:
        """The lines and areas."""
        return Markup().join(map(self._path, self.chart.layers))

    @property
    def unstretched(self) -> Markup:
        """The dots and words, which keep their size."""
        return Markup().join(map(self._points, self.chart.layers))

    @property
    def spots(self) -> list[Spot]:
        hints = self.chart.hints
        lefts, tops = self._left([hint.x for hint in hints]), self._top([hint.y for hint in hints])
        columns, row = np.unique(lefts[np.isnan(tops)]), 100 / max(len(self.chart.y.rows), 1)
        edges = np.r_[0, (columns[1:] + columns[:-1]) / 2, 100].clip(0, 100)
        spots = []
        for hint, left, top in zip(hints, lefts, tops, strict=True):
            if np.isnan(top) and np.isfinite(left):
                at = np.searchsorted(columns, left)
                spots.append(Spot(hint.text, edges[at], 0, edges[at + 1] - edges[at], 100))
            elif np.isnan(left) and np.isfinite(top):
                spots.append(Spot(hint.text, 0, top - row / 2, 100, row))
            elif _inside(left, top):
                spots.append(Spot(hint.text, left, top))
        return spots

    def _left(self, x: ArrayLike) -> Floats:
        return 100 * self._x.place(x)

    def _top(self, y: ArrayLike) -> Floats:
        return 100 - 100 * self._y.place(y)

    def _corners(self, x: ArrayLike, y: ArrayLike) -> list[str]:
        """Each point as a path writes it, or empty where it is undefined."""
        points = np.column_stack(np.broadcast_arrays(self._left(x), self._top(y))) * _SIDE / 100
        return [f"{x:.0f} {y:.0f}" if math.isfinite(x + y) else "" for x, y in points.tolist()]

    def _path(self, layer: Layer) -> Markup:
        match layer:
            case Line():
                runs = "L".join(corner or "|" for corner in self._corners(layer.x, layer.y)).split("|")
                path = "".join(f"M{run.strip('L')}" for run in runs if run.strip("L"))
                return _stroke(path, layer.colour, layer.width, dash=layer.dash)
            case Strokes():
                starts, ends = (self._corners(x, y) for x, y in zip(layer.x, layer.y, strict=True))
                path = "".join(f"M{a}L{b}" for a, b in zip(starts, ends, strict=True) if a and b)
                return _stroke(path, layer.colour, layer.width, opacity=layer.opacity)
            case Rule():
                x, y = (self._x.start, self._x.end), (self._y.start, self._y.end)
                ends = self._corners(layer.x, y) if math.isnan(layer.y) else self._corners(x, layer.y)
                return _stroke(f"M{'L'.join(ends)}" if all(ends) else "", layer.colour, 1.2, dash=layer.dash)
            case Ribbon():
                return _fill(self._outline(layer.x, *layer.y), layer.colour)
            case Shade():
                return _fill(self._outline(layer.x, self._y.start, self._y.end), layer.colour)
            case Cloud():
                dots = [f"M{corner}h.01" for corner in self._corners(layer.x, layer.y) if corner]
                stroke = Markup('<path class="cloud" d="{}" stroke="{}"/>')
                strokes = ("".join(dots[at::_LAYERS]) for at in range(_LAYERS))
                return Markup().join(stroke.format(path, layer.colour) for path in strokes)
        return Markup()

    def _outline(self, x: ArrayLike, low: ArrayLike, high: ArrayLike) -> str:
        """A closed shape for each run of points at which both edges are defined."""
        runs: list[list[tuple[str, str]]] = [[]]
        for edges in zip(self._corners(x, low), self._corners(x, high), strict=True):
            if all(edges):
                runs[-1].append(edges)
            else:
                runs.append([])
        rings = ([low for low, _ in run] + [high for _, high in reversed(run)] for run in runs if run)
        return "".join(f"M{'L'.join(ring)}Z" for ring in rings)

    def _points(self, layer: Layer) -> Markup:
        if isinstance(layer, Annotation):
            left, top = np.nan_to_num(self._left(layer.x)[0]), np.nan_to_num(self._top(layer.y)[0], nan=50)
            return Markup('<text x="{:.1f}%" y="{:.1f}%" dx="4">{}</text>').format(left, top, layer.text)
        if isinstance(layer, Line) and layer.dotted_points:
            layer = Dots(layer.x, layer.y, layer.colour, size=5)
        if not isinstance(layer, Dots):
            return Markup()
        points = zip(*np.broadcast_arrays(self._left(layer.x), self._top(layer.y)), strict=True)
        return _dots(layer, [(left, top) for left, top in points if _inside(left, top)])


def _ticks_across(x: Scale, narrow: int) -> list[Tick]:
    for most in (8, 6, 5, 4, 3):
        ticks = x.ticks(most)
        room = _LETTER * _longest_line(list(ticks.values())) + _GAP
        if room * most <= _WIDE:
            break
    places = x.place(list(ticks))
    closest = np.diff(places).min(initial=1)
    stride = math.ceil(room / (closest * narrow))
    kept = list(ticks).index(0) % stride if 0 in ticks else 0
    return [
        Tick(100 * place, text, spare=at % stride != kept)
        for at, (place, text) in enumerate(zip(places, ticks.values(), strict=True))
    ]


def _longest_line(texts: list[str]) -> int:
    return max((len(line) for text in texts for line in text.split("\n")), default=0)


def _inside(left: float, top: float) -> bool:
    return -0.01 <= left <= 100.01 and -0.01 <= top <= 100.01


def _stroke(path: str, colour: str, width: float, *, dash: str = "solid", opacity: float = 1) -> Markup:
    line = Markup(
        '<path d="{}" fill="none" stroke="{}" stroke-width="{}" stroke-dasharray="{}" opacity="{}"/>'
    )
    return line.format(path, colour, width, _DASHES[dash], opacity) if path else Markup()


def _fill(path: str, colour: str) -> Markup:
    return Markup('<path d="{}" fill="{}" opacity=".17"/>').format(path, colour) if path else Markup()


def _dots(dots: Dots, points: list[tuple[float, float]]) -> Markup:
    if dots.shape == "circle":
        one = f'<circle cx="{{:.1f}}%" cy="{{:.1f}}%" r="{dots.size / 2:g}"/>'
    else:
        shape = f'<path d="{_SHAPES[dots.shape]}" transform="scale({dots.size / 2:g})"/>'
        one = f'<svg x="{{:.1f}}%" y="{{:.1f}}%">{shape}</svg>'
    paint = Markup('fill="none" stroke="{}" stroke-width="1.5"' if dots.hollow else 'fill="{}"')
    drawn = Markup("".join(one.format(*point) for point in points))
    return Markup("<g {}>{}</g>").format(paint.format(dots.colour), drawn)


def _swatch(layer: Line | Dots | Cloud | Strokes | Ribbon | Rule | Shade) -> Markup:
    match layer:
        case Dots():
            return _dots(layer, [(50, 50)])
        case Line() | Rule():
            return _stroke("M0 6H20", layer.colour, 2, dash=layer.dash)
        case Strokes():
            return _stroke("M10 0V12", layer.colour, layer.width, opacity=layer.opacity)
    return _fill("M0 0H20V12H0Z", layer.colour)
