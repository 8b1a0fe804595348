"""The [production] section: where live rows and labels come from, and how they form windows."""

from datetime import timedelta
from typing import Literal

from pydantic import Field

from truegauge.config.section import Section


class ProductionSettings(Section):
    source: str | None = None
    query: str | None = None
    labels: str | None = None
    labels_query: str | None = None

    window: int | Literal["hour", "day", "week", "month"] = 500
    label_coverage: float = Field(0.95, gt=0, le=1)
    label_deadline: timedelta | None = None
    metrics: tuple[str, ...] = ()

    prediction: str | None = None
    reference: str | None = None
