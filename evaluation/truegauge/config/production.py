"""The [production] section: where live rows and labels come from, and how they form windows."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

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
    label_default: str | None = None
    bad_rows: float = Field(0.01, ge=0, le=1)
    metrics: tuple[str, ...] = ()

    prediction: str | None = None
    reference: str | None = None

    @field_validator("label_default", mode="before")
    @classmethod
    def _allow_unquoted(cls, value: Any) -> Any:
        return str(value) if isinstance(value, int | float) else value

    @model_validator(mode="after")
    def _default_has_a_deadline(self) -> Self:
        if self.label_default is not None and self.label_deadline is None:
            raise ValueError('label_default needs label_deadline, such as "30d", to say when a row gets it.')
        return self

    @field_validator("window", mode="before")
    @classmethod
    def _rows_or_period(cls, value: Any) -> Any:
        if value in _PERIODS or (type(value) is int and value >= 1):
            return value
        raise ValueError(
            f"{value!r} is neither a number of rows, such as 500, nor one of {', '.join(_PERIODS)}."
        )
