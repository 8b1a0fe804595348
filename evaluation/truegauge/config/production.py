"""The sections on a model in production: [production], [alarm], [retrain] and [promotion]."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from truegauge.config.section import Duration, SettingsSection
from truegauge.errors import InputError

# One column, or the probabilities of the classes: a list of columns named after them, or a table by class.
PredictionColumns = str | tuple[str, ...] | dict[str, str]

_PERIODS = ("hour", "day", "week", "month")

RowsOrDuration = Annotated[int, Field(strict=True, ge=0)] | Duration
Floor = Annotated[
    Annotated[float, Tag("a number")] | Annotated[dict[str, float], Tag("a table")],
    Discriminator(lambda value: "a table" if isinstance(value, dict) else "a number"),
]


class ProductionSettings(SettingsSection):
    source: str | None = None
    query: str | None = None
    labels: str | None = None
    labels_query: str | None = None
    cursor: str | None = None
    labels_cursor: str | None = None
    cursor_overlap: RowsOrDuration | None = None
    labels_cursor_overlap: RowsOrDuration | None = None

    window: int | Literal["hour", "day", "week", "month"] = 500
    rare_rows: int = Field(20, ge=0)
    label_coverage: float = Field(0.95, gt=0, le=1)
    label_deadline: Duration | None = None
    label_default: str | None = None
    label_chance: str | None = None
    bad_rows: float = Field(0.01, ge=0, le=1)
    metrics: tuple[str, ...] = ()
    model_seconds: float = Field(120, gt=0)

    prediction: PredictionColumns | None = None
    version: str | None = None
    reference: str | None = None

    @field_validator("label_default", mode="before")
    @classmethod
    def _allow_unquoted(cls, value: Any) -> Any:
        return str(value) if isinstance(value, int | float) else value

    @model_validator(mode="after")
    def _default_has_a_deadline(self) -> Self:
        if self.label_default is not None and self.label_deadline is None:
            raise InputError('label_default needs label_deadline, such as "30d", to say when a row gets it.')
        return self

    @model_validator(mode="after")
    def _cursors_have_queries(self) -> Self:
        for cursor, query in (("cursor", "query"), ("labels_cursor", "labels_query")):
            if getattr(self, cursor) and not getattr(self, query):
                raise InputError(
                    f"{cursor} needs `{query}`.", "A file is read only when it has changed anyway."
                )
        return self

    @model_validator(mode="after")
    def _predictions_are_named(self) -> Self:
        if self.version is not None and self.prediction is None:
            raise InputError("version says which model made a logged prediction, so it needs `prediction`.")
        if isinstance(self.prediction, tuple | dict) and len(self.prediction) < 2:
            raise InputError(
                "prediction takes one column's name, or a column for each of two or more classes."
            )
        return self

    @field_validator("window", mode="before")
    @classmethod
    def _rows_or_period(cls, value: Any) -> Any:
        if value in _PERIODS or (type(value) is int and value >= 1):
            return value
        raise InputError(
            f"{value!r} is neither a number of rows, such as 500, nor one of {', '.join(_PERIODS)}."
        )


def column_names(prediction: PredictionColumns) -> list[str]:
    if isinstance(prediction, str):
        return [prediction]
    return list(prediction.values() if isinstance(prediction, dict) else prediction)


class BusinessMetric(SettingsSection):
    column: str
    alarm: bool = False
    better: Literal["higher", "lower"] = "higher"

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value


class AlarmSettings(SettingsSection):
    alpha: float = Field(0.05, gt=0, lt=1)
    tolerance: float = Field(0.05, ge=0)
    reference: int = Field(10, ge=3)
    floor: Floor | None = None
    business: tuple[BusinessMetric, ...] = ()
    no_rows_for: Duration | None = None
    no_labels_for: Duration | None = None
    hold: int = Field(6, ge=0)
    drift: float = Field(0.2, gt=0, le=1)

    def floors(self, deciding: str) -> dict[str, float]:
        """By metric. One number is for the deciding one."""
        if isinstance(self.floor, dict):
            return self.floor
        return {} if self.floor is None else {deciding: self.floor}


class RetrainSettings(SettingsSection):
    on_alarm: bool = True
    refresh: Annotated[int, Field(ge=1)] | Literal["auto"] | None = None
    cooldown: int = Field(4, ge=0)
    history: Literal["auto", "recent", "all"] = "auto"
    recent_windows: int = Field(8, ge=1)
    trials: int = Field(20, ge=1)
    most_rows: int = Field(2_000_000, ge=1000)
    gate: bool = True
    rollback: bool = True
    # A stored digest holds the repr of this section, so later keys stay out of it.
    command: tuple[str, ...] | None = Field(None, min_length=1, repr=False)
    python: str | None = Field(None, repr=False)
    time_limit: Duration = Field(timedelta(hours=2), repr=False)

    @model_validator(mode="after")
    def _command_saves_a_model(self) -> Self:
        if self.command and not any("{model}" in part for part in self.command):
            raise InputError("command needs the argument {model}, the path at which it saves its model.")
        if self.python and not self.command:
            raise InputError("python is where the models of `command` run, so it needs one.")
        return self


class PromotionSettings(SettingsSection):
    mode: Literal["automatic", "manual", "shadow", "split"] = "automatic"
    follow_alias: bool = False
