"""The [data] section: where the table is, how to read it, and the roles of its columns."""

import io
from difflib import get_close_matches
from typing import Any, Literal
from zoneinfo import available_timezones

from pydantic import field_validator

from truegauge.config.section import SettingsSection
from truegauge.errors import InputError

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def as_columns(role: str | tuple[str, ...] | None) -> tuple[str, ...]:
    """The columns of a role that may have one, several or none."""
    if not role:
        return ()
    return (role,) if isinstance(role, str) else role


def as_role(columns: tuple[str, ...]) -> str | tuple[str, ...] | None:
    return columns[0] if len(columns) == 1 else columns or None


class DataSettings(SettingsSection):
    source: str | None = None
    query: str | None = None

    target: str | None = None
    positive: str | None = None
    task: Literal["binary", "multiclass", "regression"] | None = None
    id: str | tuple[str, ...] | None = None
    time: str | tuple[str, ...] | None = None
    timezone: str | None = None
    group: str | None = None
    weight: str | None = None
    naive: str | None = None
    ignore: tuple[str, ...] = ()
    segments: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()

    encoding: str = "utf-8-sig"
    header: bool = True
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()
    sheet: str | None = None

    @property
    def id_columns(self) -> tuple[str, ...]:
        return as_columns(self.id)

    @property
    def time_columns(self) -> tuple[str, ...]:
        return () if self.time == "row" else as_columns(self.time)

    @property
    def named_columns(self) -> list[str]:
        """The columns that have a role. They tell the header from a title above it."""
        roles = self.target, *self.id_columns, self.group, self.weight, self.naive
        names = *roles, *self.time_columns, *self.segments
        return [name for name in names if name]

    @field_validator("target", "positive", "id", "group", "weight", "naive", "sheet", mode="before")
    @classmethod
    def _allow_unquoted(cls, value: Any) -> Any:
        return str(value) if isinstance(value, int | float) else value

    @field_validator("ignore", "segments", "numeric", "categorical", "missing", mode="before")
    @classmethod
    def _allow_one_or_unquoted(cls, values: Any) -> Any:
        values = [values] if isinstance(values, str | int | float) else values
        return [str(value) for value in values] if isinstance(values, list | tuple) else values

    @field_validator("id")
    @classmethod
    def _one_column_is_no_list(cls, given: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
        return as_role(as_columns(given))

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=name)
        except LookupError:
            raise InputError(
                f"Unknown encoding {name!r}.", "Usual ones are utf-8, cp1252 and utf-16."
            ) from None
        return name

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str | None) -> str | None:
        if name is None:
            return None
        known = available_timezones() - {"localtime"}  # which is another zone on each machine
        if name not in known:
            near = get_close_matches(name, known, n=1) or ["Europe/Paris"]
            raise InputError(f"Unknown time zone {name!r}.", f"Give its IANA name, such as {near[0]!r}.")
        return name

    @field_validator("separator")
    @classmethod
    def _check_separator(cls, given: str | None) -> str | None:
        if given is None:
            return None
        separator = _SEPARATOR_NAMES.get(given, given)
        if len(separator) != 1 or separator in '"\r\n':
            raise InputError(f"The separator is {given!r}.", "Give one character, or 'tab' or 'space'.")
        return separator
