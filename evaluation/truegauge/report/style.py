"""One look for every chart. Nothing here touches pyplot or the user's matplotlib settings."""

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
from numpy.typing import ArrayLike

INK, GREY, FAINT = "#1c2430", "#778190", "#e6e9ee"
# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, INK, GREY)
WIDE, HALF = 9.6, 4.7  # inches across a page, and across one of its two columns


class _Chart(Figure):
    def draw(self, renderer: RendererBase) -> None:
        # Labels come from users: a $ starts no formula.
        for text in self.findobj(Text):
            text.set_parse_math(False)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|.*does not support .* natively")
            super().draw(renderer)

    def _repr_svg_(self) -> str:
        return svg(self)


def panels(
    rows: int = 1, columns: int = 1, *, width: float = WIDE, height: float = 3.6, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A figure and its grid of axes, row by row. `options` go to `Figure.subplots`."""
    drawing = _Chart(figsize=(width, height), layout="constrained", facecolor="white")
    grid: list[Axes] = list(drawing.subplots(rows, columns, squeeze=False, **options).flat)
    for axes in grid:
        axes.set_prop_cycle(color=COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(color=GREY, labelcolor=INK, labelsize=9, length=3)
        axes.grid(color=FAINT, linewidth=0.8)
        axes.set_axisbelow(True)
        for label in (axes.xaxis.label, axes.yaxis.label):
            label.set(color=INK, fontsize=9.5)
    return drawing, grid


def figure(*, width: float = WIDE, height: float = 3.6) -> tuple[Figure, Axes]:
    """A figure with one set of axes. Formulas are off, so a log axis needs a plain formatter."""
    drawing, [axes] = panels(width=width, height=height)
    return drawing, axes


def title(axes: Axes, text: str) -> None:
    axes.set_title(text, loc="left", fontsize=10.5, color=INK)


def legend(axes: Axes, **options: Any) -> None:
    axes.legend(**{"frameon": False, "fontsize": 9, "labelcolor": INK} | options)


def short(label: object, longest: int = 32) -> str:
    """A user's label, cut to fit beside an axis."""
    text = str(label)
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def rows_height(count: int) -> float:
    """The height of a chart with one row per item."""
    return 0.9 + 0.3 * max(count, 2)


def name_rows(axes: Axes, labels: Sequence[object]) -> None:
    """Label y = 0, 1, 2 and so on from the top down."""
    axes.set_yticks(range(len(labels)), [short(label) for label in labels])
    axes.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", visible=False)


def intervals(
    axes: Axes,
    labels: Sequence[object],
    values: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    colours: str | Sequence[str] = BLUE,
) -> None:
    """A dot and its interval per label, from the top down. Undefined values say so."""
    rows, dots = np.arange(len(labels)), np.asarray(values, dtype=float)
    axes.hlines(rows, low, high, colors=colours, linewidth=2)
    axes.scatter(dots, rows, c=colours, s=36, zorder=3)
    for row in rows[~np.isfinite(dots)]:
        axes.text(0.01, row, "undefined", transform=axes.get_yaxis_transform(), color=GREY, va="center")
    name_rows(axes, labels)


def svg(drawing: Figure) -> str:
    """Text stays text, so that the browser's fonts draw any script. The same chart gives the same bytes."""
    buffer = BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "truegauge"}):
        drawing.savefig(buffer, format="svg", dpi=130, metadata={"Date": None})
    return re.sub(r"[\x00-\x08\x0b-\x1f]", " ", buffer.getvalue().decode())  # XML forbids these
