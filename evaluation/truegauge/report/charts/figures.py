"""Draws charts with matplotlib, for `plot()`. Nothing here touches pyplot or the user's settings."""

import math
import re
import warnings
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.text import Text

from truegauge.report.charts.marks import (
    FAINT,
    GREY,
    INK,
    Band,
    Chart,
    Cloud,
    Dots,
    Line,
    Mark,
    Rule,
    Shade,
    Strokes,
    Words,
)
from truegauge.report.charts.scales import scale

_PIXELS_AN_INCH = 96
_POINTS_A_PIXEL = 0.75
_MOST_TICKS = 7
_MARKERS = {"circle": "o", "square": "s", "diamond": "D", "up": "^", "down": "v", "cross": "X", "plus": "P"}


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
    drawn = [(_draw_mark(axes, mark), getattr(mark, "label", "")) for mark in chart.marks]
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


def _draw_mark(axes: Axes, mark: Mark) -> Any:
    """Returns what stands for it in a legend."""
    match mark:
        case Line():
            look = {"ls": mark.dash, "lw": mark.width * _POINTS_A_PIXEL, "marker": "." * mark.dotted_points}
            return axes.plot(mark.x, mark.y, color=mark.colour, **look)[0]  # type: ignore[arg-type]
        case Dots():
            area, face = (mark.size * _POINTS_A_PIXEL) ** 2, "none" if mark.hollow else mark.colour
            marker = _MARKERS[mark.shape]
            x, y = np.broadcast_arrays(mark.x, mark.y)
            return axes.scatter(x, y, area, marker=marker, facecolor=face, edgecolor=mark.colour, zorder=3)
        case Cloud():
            return axes.scatter(mark.x, mark.y, 9, color=mark.colour, alpha=0.45, linewidths=0)
        case Strokes():
            x0, x1, y0, y1 = np.broadcast_arrays(*map(np.atleast_1d, (*mark.x, *mark.y)))
            width = mark.width * _POINTS_A_PIXEL
            return axes.plot([x0, x1], [y0, y1], color=mark.colour, lw=width, alpha=mark.opacity)[0]
        case Band():
            return axes.fill_between(mark.x, *mark.y, color=mark.colour, alpha=0.17, lw=0)
        case Rule() if math.isnan(mark.y):
            return axes.axvline(mark.x, color=mark.colour, ls=mark.dash, lw=1)
        case Rule():
            return axes.axhline(mark.y, color=mark.colour, ls=mark.dash, lw=1)
        case Shade():
            return axes.axvspan(*mark.x, color=mark.colour, alpha=0.17, lw=0)
        case Words() if math.isnan(mark.x):
            left_edge = axes.get_yaxis_transform()
            return axes.text(0.01, mark.y, mark.text, transform=left_edge, color=GREY, va="center")
        case Words():
            return axes.text(mark.x, mark.y, mark.text, color=GREY, va="center")
