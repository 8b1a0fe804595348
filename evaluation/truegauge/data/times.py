"""Cells as times: datetime64[us] in UTC, where a time without a zone counts as UTC; or plain numbers."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from truegauge.arrays import Array, Floats
from truegauge.data.numbers import Decimal, as_numbers, parse_numbers
from truegauge.data.text import as_text, bad_cell, cells
from truegauge.errors import InputError
from truegauge.wording import shown

# A date and parts of a day; year, month, day and so on in columns; numbers that only give an order.
TimeKind = Literal["date", "calendar", "number"]

_STRAY_SHARE = 0.05
_LEAP_OF_STRAYS = np.timedelta64(2, "D")  # more than any time zone explains
_LEAP_OF_MANY = np.timedelta64(2 * 366, "D")  # more than a yearly forecast takes
_YEAR_FIRST = r"\d{4}[-/.]\d"
_YEARS, _MONTHS = ("%Y", "%y"), ("%b", "%B")
_DATES = (
    *(
        f"{order}/{year}".replace("/", sep)
        for year in _YEARS
        for sep in "/-."
        for order in ("%d/%m", "%m/%d")
    ),
    "%y-%m-%d",
    *(f"%d{sep}{month}{sep}{year}" for year in _YEARS for sep in " -/" for month in _MONTHS),
    *(f"{month} %d{comma} %Y" for month in _MONTHS for comma in (",", "")),
)
_CLOCKS = (
    "", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%z", " %H:%M:%S %z",
)  # fmt: skip
_COUNTS = {"unix": ("1970-01-01", 1e6), "unix_ms": ("1970-01-01", 1e3), "excel": ("1899-12-30", 86_400e6)}
_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
_SECONDS = (3600, 60, 1)
_PLACE = 10_000  # later parts of a numeric time are digits in this base
_OFFSET = r":\d\d[\d.]* ?(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?$"
_IN_UTC = r"(?:Z|UTC|:\d\d[\d.]* ?[+-]00:?(?:00)?)$"
_SET_FORMAT = "`date_format` (--date-format)"


def as_times(series: pd.Series, date_format: str | None = None, *, missing: Sequence[str] = ()) -> Array:
    """Dates as datetime64[us] in UTC, NaT where blank. A column of numbers stays numbers."""
    kind, date_format = learn_time([series], date_format, missing=missing)
    return read_time([series], kind, date_format, missing=missing)


def learn_time(
    parts: Sequence[pd.Series],
    date_format: str | None = None,
    decimal: Decimal | None = None,
    *,
    missing: Sequence[str] = (),
) -> tuple[TimeKind, str | None]:
    """How these columns make a time, and the date format unless the year comes first."""
    first = parts[0]
    if date_format or first.dtype.kind == "M":
        return "date", date_format
    sample = first.iloc[:: max(len(first) // 1000, 1)]
    numbers, unread = parse_numbers(sample, decimal, missing=missing)
    if unread.sum() > np.isfinite(numbers).sum():
        return "date", _learn_format(_distinct(first, missing)[1], str(first.name))
    years = not ((numbers < 1000) | (numbers > 9999)).any()
    by_month = len(parts) > 1 and str(parts[1].name).lower().startswith("m")
    return "calendar" if years and by_month else "number", None


def read_time(
    parts: Sequence[pd.Series],
    kind: TimeKind,
    date_format: str | None = None,
    decimal: Decimal | None = None,
    *,
    missing: Sequence[str] = (),
) -> Array:
    """One time per row, NaT or NaN where a part is blank."""
    if kind == "date":
        times = _dates(parts[0], date_format, missing)
        if len(parts) > 1 + len(_SECONDS):
            raise InputError("`time` has too many columns: a date, then at most hour, minute and second.")
        for part, unit in zip(parts[1:], _SECONDS, strict=False):
            times = times + (_seconds(part, unit, decimal, missing) * 1e6).round().astype("timedelta64[us]")
        return times
    numbers = [as_numbers(part, decimal, missing=missing, truths=False) for part in parts]
    if kind == "calendar":
        return _calendar(parts, numbers)
    total = numbers[0]
    for part, digits in zip(parts[1:], numbers[1:], strict=True):
        outside = (digits < 0) | (digits >= _PLACE)
        if outside.any():
            raise bad_cell(part, outside, f"but a later part of `time` must lie from 0 to {_PLACE - 1:,}.")
        total = total * _PLACE + digits
    return np.where(np.isfinite(total), total, np.nan)


def offsets(series: pd.Series) -> Array:
    """How far each time is ahead of UTC, as it is written. Zero where it does not say."""
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        return np.asarray(series.dt.tz_localize(None) - series.dt.tz_convert(None), "timedelta64[us]")
    if series.dtype.kind != "O":
        return np.zeros(len(series), "timedelta64[us]")
    found = pc.extract_regex(cells(series), _OFFSET)
    sign, hours, minutes = (pc.struct_field(found, part).fill_null("") for part in range(3))
    hours, minutes = (np.asarray(pc.utf8_lpad(part, 1, "0").cast(pa.int64())) for part in (hours, minutes))
    ahead = (60 * hours + minutes) * np.where(pc.equal(sign, "-"), -1, 1)
    return np.asarray(ahead.astype("timedelta64[m]"), "timedelta64[us]")


def names_its_zone(series: pd.Series, date_format: str | None) -> bool:
    """Whether the times are known to be instants, where others might be a local clock's."""
    if isinstance(series.dtype, pd.DatetimeTZDtype) or date_format in ("unix", "unix_ms"):
        return True
    return bool(pc.any(pc.match_substring_regex(cells(series), f"{_OFFSET}|Z$|UTC$")).as_py())


def is_in_utc(series: pd.Series) -> Array:
    """Which times say that they are in UTC. One without an offset does not."""
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        return np.asarray(series.notna() & (offsets(series) == np.timedelta64(0)))
    return np.asarray(pc.match_substring_regex(cells(series), _IN_UTC).fill_null(False))


def all_name_utc(series: pd.Series, missing: Sequence[str]) -> bool:
    """An offset of +00:00 does not: it may be London's in winter."""
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        return str(series.dtype.tz) == "UTC"
    return bool(pc.all(pc.match_substring_regex(cells(series, missing), "Z$|UTC$")).as_py())


def are_spreadsheet_days(name: str, times: Array) -> bool:
    """Whether a column that is named as dates holds a spreadsheet's numbers for 1970 to 2099."""
    is_named = bool(re.search("dat[eua]|day|fecha", name, re.IGNORECASE))
    return is_named and times.dtype.kind == "f" and bool(((times >= 25_569) & (times < 73_051)).all())


def looks_like_dates(series: pd.Series) -> bool:
    if series.dtype.kind == "M":
        return True
    sample = cells(series.iloc[:200], marks=True).drop_null()[:5].to_pylist()
    dated = (re.match(r"\d{4}([-/.])\d\d?\1\d", value) or _formats_of(value) for value in sample)
    return bool(sample) and all(dated)


def _distinct(series: pd.Series, missing: Sequence[str]) -> tuple[Array, pd.Series]:
    codes, values = pd.Series(pd.array(cells(series, missing, marks=True), dtype="str")).factorize()
    return codes, pd.Series(values)


def _formats_of(value: str) -> list[str]:
    def fits(date: str) -> bool:
        try:
            return bool(datetime.strptime(day, date))
        except ValueError:
            return False

    day = re.sub(r" \d\d?:\d\d.*", "", value)
    return [date for date in _DATES if fits(date)] if re.search(r"\d\d$", day) else []


def _learn_format(values: pd.Series, column: str) -> str | None:
    """The one format that reads the whole column, or failing that the most of it."""
    values = values[~values.str.match(_YEAR_FIRST)]
    if values.empty:
        return None
    formats = _formats_of(values.iloc[0])
    if not formats:
        return None
    readings = {date: _parse(values, date) for date in formats}
    best, *others = sorted(readings, key=lambda date: np.isnat(readings[date]).sum())
    for other in others:
        differ = readings[best] != readings[other]
        if differ.any() and not np.isnat(readings[other]).any():
            raise InputError(
                f"In column {column!r}, day and month cannot be told apart: {shown(values[differ].iloc[0])}.",
                f'Set {_SET_FORMAT} to "{best}" or "{other}".',
            )
    return best


def _parse(values: pd.Series, date_format: str | None) -> Array:
    """NaT where a value fits neither the format, with any time of day, nor ISO 8601."""
    times = np.full(len(values), np.datetime64("NaT", "us"))

    def attempt(rows: Array, spelling: str) -> None:
        rows = rows & np.isnat(times)
        if rows.any():
            times[rows] = _utc(pd.to_datetime(values[rows], format=spelling, utc=True, errors="coerce"))

    if date_format:
        dated = values.str.contains(r"\d").to_numpy()  # pandas would read "now" and "today"
        try:
            for clock in [""] if re.search("%[HI]", date_format) else _CLOCKS:
                attempt(dated, date_format + clock)
        except (ValueError, re.error) as error:
            raise InputError(f"{_SET_FORMAT} is {date_format!r}, which is no format: {error}") from None
    values = values.str.removesuffix(" UTC")
    attempt(values.str.match(_YEAR_FIRST).to_numpy(), "ISO8601")
    return times


def _utc(times: pd.Series) -> Array:
    naive = times if times.dt.tz is None else times.dt.tz_convert("UTC").dt.tz_localize(None)
    return np.asarray(naive.to_numpy(dtype="datetime64[us]"))


def _dates(series: pd.Series, date_format: str | None, missing: Sequence[str]) -> Array:
    if series.dtype.kind == "M":
        return _utc(series)
    if date_format in _COUNTS:
        origin, microseconds = _COUNTS[date_format]
        counts = as_numbers(series, missing=missing) * microseconds
        outside = np.abs(counts) > 1e17
        if outside.any():
            raise bad_cell(series, outside, f"which is no date in the format {date_format!r}.")
        return np.asarray(np.datetime64(origin, "us") + (counts / 1e3).round().astype("timedelta64[ms]"))
    if date_format is None:
        with suppress(pa.ArrowInvalid):  # plain ISO 8601 needs no Python strings
            text = cells(series, missing, marks=True)
            text[:20].cast(pa.timestamp("us"))
            return np.array(text.cast(pa.timestamp("us")), dtype="datetime64[us]")
    codes, values = _distinct(as_text(series) if series.dtype.kind == "f" else series, missing)
    date_format = date_format or _learn_format(values, str(series.name))
    times = np.append(_parse(values, date_format), np.datetime64("NaT", "us"))[codes]
    unread = np.isnat(times) & (codes >= 0)
    if unread.any():
        expected = f'in the format "{date_format}"' if date_format else "such as 2024-01-31 17:30"
        raise bad_cell(
            series, unread, f"where a date {expected} is expected.", f"Correct it, or set {_SET_FORMAT}."
        )
    return np.asarray(times)


def _seconds(part: pd.Series, unit: int, decimal: Decimal | None, missing: Sequence[str]) -> Floats:
    """A later part of a time, given as a count of its unit or as a clock time."""
    numbers, clocked = parse_numbers(part, decimal, missing=missing)
    seconds = numbers * unit
    if clocked.any():
        clocks = _parse("01/01/1970 " + as_text(part[clocked]), "%d/%m/%Y")
        seconds[clocked] = (clocks - np.datetime64("1970-01-01")) / np.timedelta64(1, "s")
    unread = (clocked & np.isnan(seconds)) | (np.abs(numbers * unit) > 86_400)
    if unread.any():
        raise bad_cell(
            part, unread, "where a part of a day is expected: an hour, a minute or a time like 17:30."
        )
    return seconds


def _calendar(parts: Sequence[pd.Series], numbers: Sequence[Floats]) -> Array:
    fields = pd.DataFrame(dict(zip(_CALENDAR, numbers, strict=False)))
    known = np.isfinite(fields).all(axis=1).to_numpy()
    times = np.full(len(fields), np.datetime64("NaT", "us"))
    if known.any():
        dated = fields[known] if "day" in fields else fields[known].assign(day=1)
        times[known] = _utc(pd.to_datetime(dated, errors="coerce"))
    unread = known & np.isnat(times)
    if unread.any():
        raise bad_cell(parts[:3][-1], unread, f"which makes no date as {', '.join(fields.columns)}.")
    return times


def far_ahead(times: Array, now: float) -> Array:
    """Marks the dates that come after a leap into the future, as a mistyped year does.

    Forecasts and bookings are dated ahead too, but they come in numbers, or reach there step by step.
    `now` is in seconds since 1970.
    """
    present = np.datetime64(int(now), "s")
    if times.dtype.kind != "M" or not (times > present + _LEAP_OF_STRAYS).any():
        return np.zeros(len(times), bool)
    ordered = np.sort(times[~np.isnat(times)])
    reached, later = np.maximum(ordered[:-1], present), ordered[1:]
    are_few = np.arange(len(later), 0, -1) <= _STRAY_SHARE * len(ordered)
    allowed = np.where(are_few, _LEAP_OF_STRAYS, _LEAP_OF_MANY)
    leaps = later[later - reached > np.maximum(allowed, reached - present)]
    return np.asarray(times >= leaps[0]) if len(leaps) else np.zeros(len(times), bool)
