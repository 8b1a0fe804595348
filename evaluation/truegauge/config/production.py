"""The [production] section: where live rows and labels come from, and how they form windows."""

from typing import Any, Literal

from pydantic import Field, field_validator

from truegauge.config.duration import Duration
from truegauge.config.section import Section

_PERIODS = ("hour", "day", "week", "month")


class ProductionSettings(Section):
    source: str | None = None
    query: str | None = None
    labels: str | None = None
    labels_query: str | None = None

    window: int | Literal["hour", "day", "week", "month"] = 500
    rare_rows: int = Field(20, ge=0)
    label_coverage: float = Field(0.95, gt=0, le=1)
    label_deadline: Duration | None = None
    metrics: tuple[str, ...] = ()

    prediction: str | None = None
    reference: str | None = None

    @field_validator("window", mode="before")
    @classmethod
    def _rows_or_period(cls, value: Any) -> Any:
        if value in _PERIODS or (type(value) is int and value >= 1):
            return value
        raise ValueError(
            f"{value!r} is neither a number of rows, such as 500, nor one of {', '.join(_PERIODS)}."
        )
