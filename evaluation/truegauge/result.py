"""What every public result can do: read as a sentence, become a frame or JSON, and plot."""

from abc import ABC, abstractmethod
from html import escape
from typing import Any

import pandas as pd

from truegauge.wording import number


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
        from truegauge.report.charts.figures import chart

        return chart(self)

    def __repr__(self) -> str:
        table = self.to_frame().to_string(float_format=number, na_rep="undefined", max_rows=60)
        return f"{self.summary}\n{table}"

    def _repr_html_(self) -> str:
        table = self.to_frame().to_html(float_format=number, na_rep="undefined", max_rows=60)
        return f"<p>{escape(self.summary)}</p>{table}"
