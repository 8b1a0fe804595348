"""The [schedule], [alerts] and [store] sections."""

from pydantic import Field

from truegauge.config.section import Section


class ScheduleSettings(Section):
    evaluate: str | None = None
    monitor: str | None = None
    timezone: str = "UTC"


class AlertSettings(Section):
    urls: tuple[str, ...] = Field((), repr=False)


class StoreSettings(Section):
    url: str | None = Field(None, repr=False)
    keep_rows: int | None = Field(None, ge=1)
