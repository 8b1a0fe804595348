"""The [alarm] section: what counts as trouble in production."""

from typing import Any, Literal

from pydantic import Field, model_validator

from truegauge.config.duration import Duration
from truegauge.config.section import Section


class BusinessMetric(Section):
    column: str
    alarm: bool = False
    better: Literal["higher", "lower"] = "higher"

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value


class AlarmSettings(Section):
    alpha: float = Field(0.05, gt=0, lt=1)
    tolerance: float = Field(0.05, ge=0)
    reference: int = Field(10, ge=3)
    floor: float | None = None
    business: tuple[BusinessMetric, ...] = ()
    no_rows_for: Duration | None = None
    no_labels_for: Duration | None = None
    hold: int = Field(6, ge=0)
    drift: float = Field(0.2, gt=0, le=1)
