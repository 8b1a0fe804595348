"""Where an axis begins and ends, and its ticks."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from truegauge.arrays import Floats
from truegauge.report.charts.layers import Axis, Chart, short, short_apart

_MARGIN = 0.05  # of the layers' range, on each side
_LONGEST_NAME = 40  # of a row; it fits a phone's width
_SECONDS_A_DAY = 86_400
_DAYS_BETWEEN_TICKS = (*(minutes / 1440 for minutes in (1, 5, 15, 60, 180, 360, 720)), 1, 2, 7, 14, 28)


@dataclass(frozen=True)
class Scale:
    axis: Axis
    start: float  # at the left, or at the bottom
    end: float

    def place(self, values: ArrayLike) -> Floats:
        """From 0 at the start to 1 at the end."""
        at, start, end = (_straightened(self.axis, each) for each in (values, self.start, self.end))
        return np.atleast_1d((at - start) / (end - start))

    def ticks(self, most: int) -> dict[float, str]:
        axis = self.axis
        if axis.rows:
            lines = [name.split("\n")[:2] for name in axis.rows]
            firsts = short_apart([first for first, *_ in lines], _LONGEST_NAME)
            return {at: "\n".join([first, *map(short, lines[at][1:])]) for at, first in enumerate(firsts)}
        if axis.ticks is not None:
            return dict(zip(axis.ticks, _written(axis, list(axis.ticks)), strict=True))
        if axis.kind == "date":
            return _dates(self.start, self.end, most)
        if axis.kind == "log" and self.end > 4 * self.start:
            places = _round_multiples(self.start, self.end, most)
        else:
            places = _multiples(_round_step(self.end - self.start, most, axis), self.start, self.end)
        return dict(zip(places, _written(axis, places), strict=True))


def scale(chart: Chart, side: Literal["x", "y"]) -> Scale:
    axis: Axis = getattr(chart, side)
    if axis.rows:
        return Scale(axis, len(axis.rows) - 0.5, -0.5)
    if axis.limits is not None:
        return Scale(axis, *axis.limits)
    drawn = (np.hstack(_parts(getattr(layer, side))) for layer in chart.layers)
    values = np.concatenate([[math.nan, *axis.holds], *drawn])
    values = _straightened(axis, values)
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    flat = math.isclose(low, high, rel_tol=1e-9, abs_tol=1e-12)
    room = _MARGIN * (high - low)
    if flat:
        room = 1 if axis.kind in ("whole", "date") else _MARGIN * (abs(high) or 1)
    if axis.kind == "log":
        return Scale(axis, 10 ** (low - room), 10 ** (high + room))
    return Scale(axis, low - room, high + room)


def _parts(coordinates: ArrayLike | tuple[ArrayLike, ArrayLike]) -> list[Floats]:
    parts = coordinates if isinstance(coordinates, tuple) else [coordinates]
    return [np.ravel(np.asarray(part, dtype=float)) for part in parts]


def _straightened(axis: Axis, values: ArrayLike) -> Floats:
    numbers = np.asarray(values, dtype=float)
    return np.log10(np.where(numbers > 0, numbers, np.nan)) if axis.kind == "log" else numbers


def _round_step(length: float, most: int, axis: Axis) -> float:
    least = length / most
    power = 10.0 ** math.floor(math.log10(least))
    if axis.kind == "whole":
        return max(next(each * power for each in (1, 2, 5, 10) if each * power >= least), 1)
    return next(each * power for each in (1, 2, 2.5, 5, 10) if each * power >= least)


def _multiples(step: float, start: float, end: float) -> list[float]:
    return [step * at for at in range(math.ceil(start / step - 1e-9), math.floor(end / step + 1e-9) + 1)]


def _round_multiples(start: float, end: float, most: int) -> list[float]:
    powers = range(math.floor(math.log10(start)), math.ceil(math.log10(end)) + 1)
    places = [each * 10.0**power for power in powers for each in (1, 2, 5)]
    places = [place for place in places if start <= place <= end]
    return places[:: math.ceil(len(places) / most)]


def _written(axis: Axis, places: list[float]) -> list[str]:
    """All with the decimals that the most exact of them needs."""
    values = np.array(places) * (100 if axis.kind == "percent" else 1)
    largest = np.abs(values).max(initial=0)
    if largest >= 1e9 or 0 < largest < 1e-5:
        return [f"{value:.6g}" for value in values]
    exact = (d for d in range(12) if np.allclose(values.round(d), values, rtol=1e-12, atol=1e-12))
    decimals, unit = next(exact, 12), "%" if axis.kind == "percent" else ""
    texts = [f"{value:,.{decimals}f}{unit}" for value in values]
    return [
        f"{text}\n{axis.beneath.get(round(at), '')}".strip() for at, text in zip(places, texts, strict=True)
    ]


def _dates(start: float, end: float, most: int) -> dict[float, str]:
    least = (end - start) / most
    step = next((days for days in _DAYS_BETWEEN_TICKS if days >= least), math.ceil(least))
    pattern = "%H:%M\n%b %d" if step < 1 else "%b %d\n%Y"
    return {day: f"{moment(day):{pattern}}" for day in _multiples(step, start, end)}


def moment(day: float) -> datetime:
    return datetime.fromtimestamp(round(day * _SECONDS_A_DAY), UTC)
