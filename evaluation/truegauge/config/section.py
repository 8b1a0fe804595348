"""What all sections of the project file share: checked keys, and lengths of time such as "36h"."""

import re
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, ValidationError, model_validator

from truegauge.errors import InputError, unknown_name

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
_LONGEST = timedelta(days=36_500)


class SettingsSection(BaseModel):
    """Frozen settings that refuse unknown keys, naming the nearest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            for key in values:
                if key not in cls.model_fields:
                    raise unknown_name("setting", key, cls.model_fields)
        return values

    @classmethod
    def parse(cls, **values: Any) -> Self:
        """Build from users' values, raising InputError. None stands for the default."""
        try:
            return cls.model_validate({key: value for key, value in values.items() if value is not None})
        except ValidationError as error:
            raise _as_input_error(error) from None

    def updated(self, **values: Any) -> Self:
        """A checked copy with some values replaced. None keeps the present value."""
        given = {key: value for key, value in values.items() if value is not None}
        return self.parse(**(self.model_dump(exclude_unset=True) | given))


def _as_input_error(error: ValidationError) -> InputError:
    fault = error.errors()[0]
    place = ".".join(str(part) for part in fault["loc"] if str(part).isidentifier())
    if fault["type"] == "missing":
        return InputError(f"The setting {place} is required.")
    if fault["type"] == "value_error":
        cause = fault["ctx"]["error"]
        refusal = cause if isinstance(cause, InputError) else InputError(str(cause))
        return InputError(f"In {place}: {refusal.problem}", refusal.remedy) if place else refusal
    # Text may be a URL that holds a password.
    shown = "" if "://" in repr(fault["input"]) else f" is {fault['input']!r}"
    return InputError(f"The setting {place}{shown}: {fault['msg'][0].lower()}{fault['msg'][1:]}.")


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([wdhms])", str(value).strip())
    if not match or float(match[1]) * _SECONDS[match[2]] > _LONGEST.total_seconds():
        raise InputError(
            f"{value!r} is not a length of time under 100 years.",
            'Write a number and one of s, m, h, d or w, such as "36h" or "2d".',
        )
    return timedelta(seconds=float(match[1]) * _SECONDS[match[2]])


def write_duration(duration: timedelta) -> str:
    """The duration as text, in the largest unit that fits exactly."""
    seconds = duration.total_seconds()
    unit = next((unit for unit in "dhm" if seconds % _SECONDS[unit] == 0), "s")
    return f"{seconds / _SECONDS[unit]:.12g}{unit}"


Duration = Annotated[timedelta, BeforeValidator(parse_duration), PlainSerializer(write_duration)]
