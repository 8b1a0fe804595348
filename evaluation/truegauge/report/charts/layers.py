"""What a chart shows. `inline.py` draws it into a page, and `figures.py` with matplotlib."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os.path import commonprefix
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from truegauge.metrics.metric import Metric
from truegauge.wording import number, percent, with_span

INK, GREY, FAINT = "#1c2430", "#778190", "#e6e9ee"
# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, INK, GREY)

Dash = Literal["solid", "dashed", "dotted"]
Shape = Literal["circle", "square", "diamond", "up", "down", "cross", "plus"]

MOST_HINTS = 100  # for one series


@dataclass(frozen=True)
class Axis:
    label: str = ""
    kind: Literal["number", "whole", "percent", "log", "date"] = "number"  # a date is in days since 1970
    limits: tuple[float, float] | None = None  # by default, those that hold every layer
    holds: Sequence[float] = ()  # values that it reaches in any case, so that a trifle looks like one
    rows: Sequence[str] = ()  # names for 0, 1, 2 and so on, from the top down; each may have a second line
    ticks: Sequence[float] | None = None
    beneath: Mapping[int, str] = field(default_factory=dict)  # further lines for whole ticks


@dataclass(frozen=True)
class Line:
    x: ArrayLike
    y: ArrayLike  # NaN leaves a gap
    colour: str = BLUE
    label: str = ""  # in the legend
    dash: Dash = "solid"
    dotted_points: bool = False
    width: float = 2


@dataclass(frozen=True)
class Dots:
    x: ArrayLike
    y: ArrayLike
    colour: str = BLUE
    label: str = ""
    shape: Shape = "circle"
    size: float = 9  # pixels across
    hollow: bool = False


@dataclass(frozen=True)
class Cloud:
    """Many small, faint dots."""

    x: ArrayLike
    y: ArrayLike
    colour: str = BLUE
    label: str = ""


@dataclass(frozen=True)
class Strokes:
    """Straight lines, such as intervals or bars. Each of `x` and `y` holds their starts and their ends."""

    x: tuple[ArrayLike, ArrayLike]
    y: tuple[ArrayLike, ArrayLike]
    colour: str = BLUE
    label: str = ""
    width: float = 2.5
    opacity: float = 1


@dataclass(frozen=True)
class Ribbon:
    x: ArrayLike
    y: tuple[ArrayLike, ArrayLike]  # its lower and upper edges
    colour: str = BLUE
    label: str = ""


@dataclass(frozen=True)
class Rule:
    """A line across the whole chart, at an `x` or at a `y`."""

    x: float = math.nan
    y: float = math.nan
    colour: str = GREY
    label: str = ""
    dash: Dash = "solid"


@dataclass(frozen=True)
class Shade:
    """The whole height between two places."""

    x: tuple[float, float]
    colour: str = GREY
    label: str = ""
    y: float = math.nan


@dataclass(frozen=True)
class Annotation:
    """Text that starts at a point. Without an `x` it starts at the left edge."""

    text: str
    x: float = math.nan
    y: float = math.nan


Layer = Line | Dots | Cloud | Strokes | Ribbon | Rule | Shade | Annotation


@dataclass(frozen=True)
class Hint:
    """What hovering or tapping shows: over a column at `x`, a row at `y`, or a point at both."""

    text: str
    x: float = math.nan
    y: float = math.nan


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    layers: Sequence[Layer]
    hints: Sequence[Hint] = ()
    height: int = 240  # pixels; a chart of rows is as high as they need
    title: str = ""  # for a figure, which has no caption
    row_height: int = 30

    @property
    def pixels(self) -> int:
        return self.row_height * len(self.y.rows) if self.y.rows else self.height


@dataclass(frozen=True)
class Row:
    """One line of a chart of intervals."""

    name: str
    value: float
    low: float = math.nan
    high: float = math.nan
    colour: str = BLUE
    label: str = ""  # what the legend calls rows of this kind
    shape: Shape = "circle"

    @property
    def readout(self) -> str:
        if not math.isfinite(self.low):
            return f"{self.name}\n{number(self.value)}"
        return f"{self.name}\n{with_span(self.value, self.low, self.high)}"


def intervals(rows: Sequence[Row], x: Axis, beneath: Sequence[Layer] = (), title: str = "") -> Chart:
    """A dot and its interval for each row, over the layers `beneath`. Undefined values say so."""
    layers, in_legend = list(beneath), set()
    for at, row in enumerate(rows):
        if math.isfinite(row.value):
            dot = Dots(row.value, at, row.colour, "" if row.label in in_legend else row.label, row.shape)
            layers += [Strokes((row.low, row.high), (at, at), row.colour), dot]
            in_legend.add(row.label)
        else:
            layers.append(Annotation("undefined", y=at))
    hints = [Hint(row.readout, y=at) for at, row in enumerate(rows)]
    return Chart(x, Axis(rows=[row.name for row in rows]), layers, hints, title=title)


def shares(rows: Sequence[Row], x: Axis, above: Sequence[Layer] = ()) -> Chart:
    """A bar for each row, whose value is a share."""
    bars = [Strokes((0, row.value), (at, at), row.colour, width=16) for at, row in enumerate(rows)]
    hints = [Hint(f"{row.name}\n{percent(row.value)}", y=at) for at, row in enumerate(rows)]
    return Chart(x, Axis(rows=[row.name for row in rows]), [*bars, *above], hints)


def some(count: int, most: int = MOST_HINTS) -> list[int]:
    """Positions spread evenly over a series, with its first and last."""
    return sorted(set(np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()))


def direction(metric: Metric) -> str:
    return f"{metric.ideal:g} is best" if metric.better == "closer" else f"{metric.better} is better"


def short(label: object, longest: int = 32) -> str:
    """A user's label, cut to fit beside an axis."""
    text = str(label)
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def short_apart(labels: Sequence[str], longest: int = 32) -> list[str]:
    """The labels, cut to fit. Those that would be cut alike lose the part that they share instead."""
    cuts = [short(label, longest) for label in labels]

    def apart(label: str, cut: str) -> str:
        twins = {other for other, its_cut in zip(labels, cuts, strict=True) if its_cut == cut}
        if len(twins) == 1:
            return cut
        start, room = label[: longest // 4], longest - longest // 4 - 1
        shared = max(len(commonprefix([label, other])) for other in twins - {label})  # noqa: RUF071 (no paths)
        word = len(re.sub(r"[^\W_]{0,8}$", "", label[:shared]))  # where the word that differs begins
        return f"{start}…{short(label[min(word, len(label) - room) :], room)}"

    return list(map(apart, labels, cuts))
