"""Figures, counts and users' values, as every message and page writes them."""

import math
from collections.abc import Sequence

_MOST_DECIMALS = 8
_LONGEST_SHOWN = 60


def number(value: float | None) -> str:
    """A figure for people: four significant digits, never an exponent for large values."""
    if value is None or not math.isfinite(value):
        return "undefined"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def alike(*values: float, digits: int = 4, sign: str = "") -> list[str]:
    """Figures that are read together, such as the ends of an interval, with equal decimals."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)] or [1]
    # The largest gets that many significant digits, and the smallest at least one.
    decimals = max(digits - 1 - math.floor(math.log10(max(sizes))), -math.floor(math.log10(min(sizes))), 0)
    form = f"{sign},.{decimals}f" if decimals <= _MOST_DECIMALS else f"{sign}.{digits}g"
    return [format(value + 0.0, form) if math.isfinite(value) else "undefined" for value in values]


def span(low: float, high: float) -> str:
    return " to ".join(alike(low, high))


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """The count with its noun, as in "1 window" and "1,200 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def shown(value: object) -> str:
    """A user's value, quoted and cut to fit in a message."""
    text = str(value)
    return repr(text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "...")


def listed(values: Sequence[object], most: int = 8) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(shown, values[:most])) + more


def sentence(text: str) -> str:
    """The text with a full stop, unless it has an ending already."""
    text = text.strip()
    return text if text.endswith((".", "!", "?")) else f"{text}."
