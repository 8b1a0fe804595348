"""The whole project file, and its [schedule], [alerts], [store] and [card] sections."""

from datetime import datetime, timedelta
from typing import Any, Self
from zoneinfo import available_timezones

from cronsim import CronSim, CronSimError
from pydantic import Field, field_validator, model_validator

from truegauge.config.data import DataSettings
from truegauge.config.experiments import ExperimentSettings, TrialSettings
from truegauge.config.production import AlarmSettings, ProductionSettings, PromotionSettings, RetrainSettings
from truegauge.config.section import SettingsSection, parse_duration
from truegauge.config.selection import SearchSettings, SelectionSettings
from truegauge.config.validation import ValidationSettings
from truegauge.errors import InputError, unknown_name

_CRON_FIELDS = 5


def interval(schedule: str) -> timedelta | None:
    """The time between runs, or None for a cron line."""
    return None if len(schedule.split()) == _CRON_FIELDS else parse_duration(schedule)


class ScheduleSettings(SettingsSection):
    evaluate: str | None = None
    monitor: str | None = None
    timezone: str = "UTC"

    @field_validator("evaluate", "monitor")
    @classmethod
    def _cron_or_interval(cls, schedule: str | None) -> str | None:
        if schedule is None:
            return None
        try:
            every = interval(schedule)
        except ValueError:
            raise InputError(
                f'{schedule!r} is neither an interval, such as "15m" or "1d", nor a cron line of five '
                'fields, such as "0 6 * * mon".'
            ) from None
        if every is None:
            days, weekdays = schedule.upper().split()[2::2]
            if "W" in days or "L" in weekdays:
                raise InputError(
                    f"{schedule!r} names a last or nearest weekday, which Prefect cannot schedule.",
                    "Use L for the month's last day, or fri#4 for its fourth Friday.",
                )
            try:
                CronSim(schedule, datetime(2000, 1, 1))
            except CronSimError as error:
                raise InputError(
                    f"{schedule!r} is not a cron line ({str(error).lower()}).",
                    "Its fields are minute, hour, day of the month, month and day of the week.",
                ) from None
        elif every < timedelta(seconds=1):
            raise InputError(f"{schedule!r} is too short an interval.", 'The shortest is "1s".')
        return " ".join(schedule.split())

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        if zone != "UTC" and zone not in available_timezones():
            raise unknown_name("time zone", zone, sorted(available_timezones()))
        return zone


class AlertSettings(SettingsSection):
    urls: tuple[str, ...] = Field((), repr=False)


class StoreSettings(SettingsSection):
    url: str | None = Field(None, repr=False)
    keep_rows: int | None = Field(None, ge=1)


class CardSettings(SettingsSection):
    purpose: str | None = None
    owner: str | None = None
    limits: str | None = None


class Settings(SettingsSection):
    name: str = Field("model", pattern=r"^\w[\w. -]{0,99}$")
    data: DataSettings = DataSettings()
    validation: ValidationSettings = ValidationSettings()
    selection: SelectionSettings = SelectionSettings()
    search: SearchSettings = SearchSettings()
    production: ProductionSettings = ProductionSettings()
    alarm: AlarmSettings = AlarmSettings()
    retrain: RetrainSettings = RetrainSettings()
    promotion: PromotionSettings = PromotionSettings()
    trial: TrialSettings = TrialSettings()
    experiments: dict[str, ExperimentSettings] = Field(default_factory=dict)
    schedule: ScheduleSettings = ScheduleSettings()
    alerts: AlertSettings = AlertSettings()
    store: StoreSettings = StoreSettings()
    card: CardSettings = CardSettings()

    @property
    def subject(self) -> str:
        """What a page calls the project. The default name says nothing, so the target stands in."""
        is_default = self.name == Settings.model_fields["name"].default
        return self.data.target if is_default and self.data.target else self.name

    @model_validator(mode="before")
    @classmethod
    def _command_needs_no_candidates(cls, values: Any) -> Any:
        match values:
            case {"retrain": {"command": [_, *_]}, "selection": {"candidates": [], **others}}:
                return values | {"selection": others}
        return values

    @model_validator(mode="after")
    def _label_chance_has_no_other_role(self) -> Self:
        column, data = self.production.label_chance, self.data
        if column in (*data.named_columns, *data.numeric, *data.categorical) and column not in data.segments:
            raise InputError(
                f"The column {column!r} is the label chance, and has another role in [data].",
                "Remove it there: labels are weighted by their chances already.",
            )
        return self
