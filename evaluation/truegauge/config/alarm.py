"""The [alarm] section: what counts as trouble in production."""

from typing import Literal

from pydantic import Field

from truegauge.config.section import Section


class BusinessMetric(Section):
    column: str
    alarm: bool = False
    better: Literal["higher", "lower"] = "higher"


class AlarmSettings(Section):
    alpha: float = Field(0.05, gt=0, lt=1)
    tolerance: float = Field(0.05, ge=0)
    reference: int = Field(10, ge=3)
    floor: float | None = None
    business: tuple[BusinessMetric, ...] = ()
