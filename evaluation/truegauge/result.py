"""What every public result can do: read as a sentence, become a frame or JSON, and plot."""

import math
from abc import ABC, abstractmethod
from html import escape
from typing import Any

import pandas as pd

_MOST_DECIMALS = 8


class Result(ABC):
    """Subclass as `@dataclass(frozen=True, repr=False)`."""

    @property
    @abstractmethod
    def summary(self) -> str:
        """The result in a sentence or two."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The result's main table."""

    def plot(self) -> Any:
        """The result's main chart, as a matplotlib figure.

        Example:
            >>> import truegauge as tg
            >>> figure = tg.power(baseline=0.10, effect="20%").plot()
            >>> figure.savefig("power.png")
        """
        from truegauge.report.charts import chart

        return chart(self)

    def __repr__(self) -> str:
        table = self.to_frame().to_string(float_format=number, na_rep="undefined", max_rows=60)
        return f"{self.summary}\n{table}"

    def _repr_html_(self) -> str:
        table = self.to_frame().to_html(float_format=number, na_rep="undefined", max_rows=60)
        return f"<p>{escape(self.summary)}</p>{table}"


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
