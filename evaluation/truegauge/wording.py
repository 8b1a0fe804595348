"""Figures, counts and users' values, as every message and page writes them."""

import math
from collections.abc import Iterable, Sequence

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


def with_span(value: float, low: float, high: float) -> str:
    """A figure and its interval, as in "0.81 (0.78 to 0.84)"."""
    return "{} ({} to {})".format(*alike(value, low, high))


def percent(share: float, decimals: int | None = None, sign: str = "") -> str:
    """A share as a percentage, with that many decimals or else three significant digits."""
    if not math.isfinite(share):
        return "undefined"
    return f"{share * 100:{sign}.3g}%" if decimals is None else f"{share:{sign},.{decimals}%}"


def inflected(count: float, noun: str, plural: str | None = None) -> str:
    """The form of a word that goes with the count."""
    return noun if count == 1 else plural or f"{noun}s"


def counted(count: int, noun: str) -> str:
    """The count with its noun, as in "1 window" and "1,200 rows"."""
    return f"{count:,} {inflected(count, noun)}"


def shown(value: object) -> str:
    """A user's value, quoted and cut to fit in a message."""
    text = str(value)
    return repr(text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "...")


def listed(values: Sequence[object], most: int = 8) -> str:
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(shown, values[:most])) + more


def enumerated(names: Iterable[str], conjunction: str = "and") -> str:
    """One or more names as in a sentence: "a, b and c"."""
    *others, last = names
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def sentence(text: str) -> str:
    """The text with a full stop, unless it has an ending already."""
    text = text.strip()
    return text if text.endswith((".", "!", "?")) else f"{text}."


def byline(actor: str | None, note: str | None) -> str:
    """Who acted and why, as far as that is on the record."""
    parts = [f"Recorded by {actor}." if actor else "", f"Note: {note}" if note else ""]
    return " ".join(parts).strip()
