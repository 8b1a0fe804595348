"""Charts as matplotlib figures, for each result's `plot()`."""

import math
import re
import warnings
from collections.abc import Sequence
from importlib import import_module
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.text import Text

from truegauge.report.charts.layers import (
    FAINT,
    GREY,
    INK,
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
from truegauge.report.charts.scales import scale

_PIXELS_AN_INCH = 96
_POINTS_A_PIXEL = 0.75
_MOST_TICKS = 7
_MARKERS = {"circle": "o", "square": "s", "diamond": "D", "up": "^", "down": "v", "cross": "X", "plus": "P"}

# A result's class, and its chart's module and function. Only the one asked for is imported.
_CHARTS = {
    "Comparison": "charts.evaluation_charts.difference",
    "Validation": "charts.evaluation_charts.estimates",
    "Scored": "charts.evaluation_charts.scores",
    "GateResult": "pages.gate.differences",
    "ABTest": "charts.experiment_charts.effects_charts",
    "Audit": "pages.audit.bias_against_variance",
    "Drop": "charts.monitor_charts.drop",
    "Replay": "pages.replay.score_against_cost",
    "Power": "charts.experiment_charts.power_chart",
    "Selection": "charts.evaluation_charts.leaderboard",
}


class _Figure(Figure):
    def draw(self, renderer: RendererBase) -> None:
        # Labels come from users: a $ starts no formula.
        for text in self.findobj(Text):
            text.set_parse_math(False)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|.*does not support .* natively")
            super().draw(renderer)

    def _repr_svg_(self) -> str:
        return svg(self)


def figure(rows: Sequence[Sequence[Chart]]) -> Figure:
    """A grid of charts, row by row."""
    columns = max(map(len, rows))
    heights = [max(chart.pixels for chart in row) / _PIXELS_AN_INCH for row in rows]
    size = 5.2 + 2.4 * columns, sum(heights) + 0.6 * len(rows) + 0.4
    drawing = _Figure(figsize=size, layout="constrained", facecolor="white")
    grid = drawing.add_gridspec(len(rows), columns, height_ratios=heights)
    for down, row in enumerate(rows):
        for across, chart in enumerate(row):
            _draw_chart(drawing.add_subplot(grid[down, across]), chart)
    return drawing


def svg(drawing: Figure) -> str:
    """Text stays text, so that the browser's fonts draw any script. The same chart gives the same bytes."""
    buffer = BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "truegauge"}):
        drawing.savefig(buffer, format="svg", dpi=130, metadata={"Date": None})
    return re.sub(r"[\x00-\x08\x0b-\x1f]", " ", buffer.getvalue().decode())  # XML forbids these


def _draw_chart(axes: Axes, chart: Chart) -> None:
    drawn = [(_draw_layer(axes, layer), getattr(layer, "label", "")) for layer in chart.layers]
    if labelled := [(artist, label) for artist, label in drawn if label]:
        artists, labels = zip(*labelled, strict=True)
        axes.legend(artists, labels, frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    for name, side, along in (("x", axes.xaxis, scale(chart, "x")), ("y", axes.yaxis, scale(chart, "y"))):
        if along.axis.kind == "log":
            axes.set(**{f"{name}scale": "log"})
        if along.axis.kind != "number" or along.axis.rows or along.axis.ticks is not None:
            ticks = along.ticks(_MOST_TICKS)
            side.set_ticks(list(ticks), list(ticks.values()))
        axes.set(**{f"{name}lim": (along.start, along.end)})
        side.set_label_text(along.axis.label, color=INK, fontsize=9.5)
        if not along.axis.rows:
            side.grid(color=FAINT, linewidth=0.8)
    axes.minorticks_off()
    axes.set_title(chart.title, loc="left", fontsize=10.5, color=INK)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(color=GREY, labelcolor=INK, labelsize=9, length=3)
    axes.set_axisbelow(True)


def _draw_layer(axes: Axes, layer: Layer) -> Any:
    """Returns what stands for it in a legend."""
    match layer:
        case Line():
            look = {
                "ls": layer.dash,
                "lw": layer.width * _POINTS_A_PIXEL,
                "marker": "." * layer.dotted_points,
            }
            return axes.plot(layer.x, layer.y, color=layer.colour, **look)[0]  # type: ignore[arg-type]
        case Dots():
            area, face = (layer.size * _POINTS_A_PIXEL) ** 2, "none" if layer.hollow else layer.colour
            marker = _MARKERS[layer.shape]
            x, y = np.broadcast_arrays(layer.x, layer.y)
            return axes.scatter(x, y, area, marker=marker, facecolor=face, edgecolor=layer.colour, zorder=3)
        case Cloud():
            return axes.scatter(layer.x, layer.y, 9, color=layer.colour, alpha=0.45, linewidths=0)
        case Strokes():
            x0, x1, y0, y1 = np.broadcast_arrays(*map(np.atleast_1d, (*layer.x, *layer.y)))
            width = layer.width * _POINTS_A_PIXEL
            return axes.plot([x0, x1], [y0, y1], color=layer.colour, lw=width, alpha=layer.opacity)[0]
        case Ribbon():
            return axes.fill_between(layer.x, *layer.y, color=layer.colour, alpha=0.17, lw=0)
        case Rule() if math.isnan(layer.y):
            return axes.axvline(layer.x, color=layer.colour, ls=layer.dash, lw=1)
        case Rule():
            return axes.axhline(layer.y, color=layer.colour, ls=layer.dash, lw=1)
        case Shade():
            return axes.axvspan(*layer.x, color=layer.colour, alpha=0.17, lw=0)
        case Annotation() if math.isnan(layer.x):
            left_edge = axes.get_yaxis_transform()
            return axes.text(0.01, layer.y, layer.text, transform=left_edge, color=GREY, va="center")
        case Annotation():
            return axes.text(layer.x, layer.y, layer.text, color=GREY, va="center")


def chart(result: object) -> Figure:
    module, function = next(
        _CHARTS[kind.__name__] for kind in type(result).__mro__ if kind.__name__ in _CHARTS
    ).rsplit(".", 1)
    drawn: Chart | list[list[Chart]] = getattr(import_module(f"truegauge.report.{module}"), function)(result)
    return figure([[drawn]] if isinstance(drawn, Chart) else drawn)
