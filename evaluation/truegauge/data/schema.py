"""What training learned about the columns. It travels with the model, as JSON."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from truegauge.arrays import Task
from truegauge.config.data import DataSettings, as_columns

OWN_CLOCK = "own"


class Spare(BaseModel):
    """A column that is neither a plain number nor a category."""

    model_config = ConfigDict(frozen=True)

    name: str
    kind: Literal["number", "date", "text"]
    reason: Literal["empty_column", "id_like_column", "free_text_column", "date_column", "time"]
    date_format: str | None = None
    problem: str | None = None  # why it cannot be read
    # Of a date: the zone whose hour and weekday a model gets, or OWN_CLOCK for each time as it is written.
    clock: str = Field("UTC", exclude_if=lambda clock: clock == "UTC")
    # Under OWN_CLOCK: the minutes that training's times were ahead of UTC, unless some were in UTC.
    offsets: tuple[int, ...] = Field((), exclude_if=lambda offsets: not offsets)

    @property
    def is_date_or_text(self) -> bool:
        """Whether it is of a kind that our own learners can use."""
        return self.kind == "date" or self.reason == "free_text_column"


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True)

    task: Task
    target: str
    classes: tuple[str, ...] = ()  # with two, the second is the positive one
    rule: str | None = None  # such as ">0": it turns a number into the classes "0" and "1"
    negatives: tuple[str, ...] = ()  # the labels that make up the first class, where they are several

    numeric: tuple[str, ...] = ()
    boolean: tuple[str, ...] = ()  # the numeric columns that held only 0 and 1, or true and false
    categorical: tuple[str, ...] = ()
    categories: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    spare: tuple[Spare, ...] = ()
    used: tuple[str, ...] = ()  # the spare columns that are features
    order: tuple[str, ...] = ()  # of all these columns in the training table

    id: str | tuple[str, ...] | None = None
    time: tuple[str, ...] = ()
    time_kind: Literal["date", "calendar", "number", "row"] | None = None
    # Digests hold this JSON, so a field that was added later is written only where it is set.
    timezone: str | None = Field(None, exclude_if=lambda zone: zone is None)
    group: str | None = None
    weight: str | None = None
    naive: str | None = Field(None, exclude_if=lambda name: name is None)  # stored digests know no such key
    segments: tuple[str, ...] = ()

    decimal: Literal[".", ","] | None = None
    decimal_is_set: bool = False  # by the user, and not learned
    date_format: str | None = None
    missing: tuple[str, ...] = ()

    @property
    def features(self) -> list[str]:
        return [*self.plain, *self.used]

    @property
    def plain(self) -> list[str]:
        """The features that every model gets."""
        return [*self.numeric, *self.categorical]

    @property
    def unused(self) -> list[Spare]:
        return [each for each in self.spare if each.name not in self.used]

    @property
    def columns(self) -> list[str]:
        """Every column that is read: what a reader should expect in the header."""
        names = *self.features, self.target, *self.key_columns, self.group, self.weight, *self.segments
        return list(dict.fromkeys(name for name in (*names, self.naive) if name))

    @property
    def id_columns(self) -> tuple[str, ...]:
        return as_columns(self.id)

    @property
    def key_columns(self) -> list[str]:
        """The columns of the id and of the time, as far as the rows have them."""
        return list(dict.fromkeys([*self.id_columns, *self.time]))

    @property
    def is_dated(self) -> bool:
        """Whether the rows' times are dates, and not numbers or their order."""
        return self.time_kind in ("date", "calendar")

    @property
    def positive(self) -> str | None:
        """The positive label or rule, as the setting `positive` would give it."""
        return self.rule or (self.classes[1] if self.task == "binary" else None)

    @property
    def class_names(self) -> tuple[str, ...]:
        """The classes as they are stored, where 0 and 1 would pass for values that a rule applies to."""
        return (f"not {self.rule}", self.rule) if self.rule else self.classes

    @property
    def feature_typing(self) -> str:
        """A text that is equal for two schemas if they make the same features of the same cells."""
        used = [each for each in self.spare if each.name in self.used]
        notation = self.decimal, self.decimal_is_set, sorted(self.missing)
        return repr((self.features, self.numeric, self.boolean, self.categories, used, notation))

    def features_only(self) -> "Schema":
        roles = {"target": "", "id": None, "time": (), "time_kind": None, "group": None, "weight": None}
        return self.model_copy(update=roles | {"segments": (), "naive": None})

    def without_features(self) -> "Schema":
        return self.model_copy(
            update=dict.fromkeys(("numeric", "boolean", "categorical", "spare", "used"), ())
        )

    def with_keys_of(self, other: "Schema") -> "Schema":
        return self.model_copy(update=other.model_dump(include={"id", "time", "time_kind", "date_format"}))

    def reading(self, settings: DataSettings) -> "Schema":
        """With today's ways to read cells, and its `naive`, so that setting one needs no retraining."""
        given = {
            "decimal": settings.decimal,
            "decimal_is_set": settings.decimal is not None,
            "date_format": settings.date_format,
            "timezone": settings.timezone,
            "naive": None if self.classes else self.naive or settings.naive,
            "missing": tuple(dict.fromkeys([*self.missing, *settings.missing])),
        }
        return self.model_copy(update={name: value for name, value in given.items() if value})
