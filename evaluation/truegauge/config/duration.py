"""Lengths of time in the project file, written like "36h" or "2d"."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
_LONGEST = timedelta(days=36_500)


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([wdhms])", str(value).strip())
    if not match or float(match[1]) * _SECONDS[match[2]] > _LONGEST.total_seconds():
        raise ValueError(
            f"{value!r} is not a length of time under 100 years. "
            'Write a number and one of s, m, h, d or w, such as "36h" or "2d".'
        )
    return timedelta(seconds=float(match[1]) * _SECONDS[match[2]])


def write_duration(duration: timedelta) -> str:
    """In the largest unit that fits exactly."""
    seconds = duration.total_seconds()
    unit = next((unit for unit in "dhm" if seconds % _SECONDS[unit] == 0), "s")
    return f"{seconds / _SECONDS[unit]:.12g}{unit}"


Duration = Annotated[timedelta, BeforeValidator(parse_duration), PlainSerializer(write_duration)]
