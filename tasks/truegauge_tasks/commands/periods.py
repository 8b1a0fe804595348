"""The stretch of time that --from and --to name."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.errors import InputError
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.row_log import RowLog


@dataclass(frozen=True)
class Period:
    first: np.datetime64 | None = None
    last: np.datetime64 | None = None

    @classmethod
    def parse(cls, first: str | None, last: str | None) -> "Period":
        start, end = _moment(first, "--from"), _moment(last, "--to")
        if end is not None and re.fullmatch(r"\s*\d+-\d+-\d+\s*", last or ""):
            end += np.timedelta64(1, "D") - np.timedelta64(1, "us")
        if start is not None and end is not None and end < start:
            raise InputError(f"--to is {last}, which is before --from, {first}.")
        return cls(start, end)

    def __bool__(self) -> bool:
        return self.first is not None or self.last is not None

    def holds(self, times: Array) -> Array:
        inside = np.ones(len(times), bool)
        if self.first is not None:
            inside &= times >= self.first
        if self.last is not None:
            inside &= times <= self.last
        return inside


def row_times(log: RowLog, production: Production, start: int, stop: int) -> Array:
    """The rows' own dates, or else when they arrived."""
    return log.times(start, stop) if production.schema.is_dated else log.arrivals(start, stop)


def _moment(text: str | None, flag: str) -> np.datetime64 | None:
    if text is None:
        return None
    moment = pd.to_datetime(text.strip(), format="ISO8601", utc=True, errors="coerce")
    if pd.isna(moment) or not re.match(r"\s*\d{4}-\d\d?-\d", text):
        raise InputError(
            f"{flag} is {text!r}. Write a date or time, such as 2024-01-31 or '2024-01-31 17:30'."
        )
    return np.datetime64(moment.tz_localize(None), "us")
