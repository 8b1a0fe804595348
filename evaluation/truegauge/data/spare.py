"""Spare columns: dates, free texts and ids. They are features only for a model that asks for them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.finding import Finding
from truegauge.data.numbers import as_numbers
from truegauge.data.schema import OWN_CLOCK, Schema, Spare
from truegauge.data.text import BadRows, as_text, bad_cell
from truegauge.data.times import all_name_utc, is_in_utc, learn_time, names_its_zone, offsets, read_time
from truegauge.errors import InputError
from truegauge.wording import listed

_KEEP = "To use one as a feature, list it in `numeric` or `categorical`."
_BLANK = {"number": "float64", "date": "datetime64[us]", "text": "str"}

# For each reason: what the columns are, and the next step.
LEFT_OUT = {
    "empty_column": ("Left out, as they hold no values", "Check the export, or list them in `ignore`."),
    "id_like_column": ("Left out, as they look like row ids", f"Name the id with `id` (--id). {_KEEP}"),
    "free_text_column": (
        "Left out as free text, since most rows have a value of their own",
        f"Derive a category or a number from them, or list them in `ignore`. {_KEEP}",
    ),
    "date_column": (
        "Left out, as they hold dates",
        "If the rows have an order in time, name it with `time` (--time), since shuffling them may flatter "
        "the score. Otherwise list them in `ignore`.",
    ),
}


def left_out(spare: Sequence[Spare]) -> list[Finding]:
    unreadable = [
        Finding(
            each.reason, f"{each.name!r} is left out. {each.problem}", "Correct it, or list it in `ignore`."
        )
        for each in spare
        if each.problem
    ]
    return unreadable + [
        Finding(code, f"{what}: {listed(names, most=20)}.", next_step)
        for code, (what, next_step) in LEFT_OUT.items()
        if (names := [each.name for each in spare if each.reason == code and not each.problem])
    ]


def learn_dates(series: pd.Series, date_format: str | None, missing: Sequence[str]) -> Spare:
    """The project's `date_format` may be about the time column alone, so the column's own is tried too."""
    for spelling in dict.fromkeys([date_format, None]):
        try:
            learned = learn_time([series], spelling, missing=missing)[1]
            read_time([series], "date", learned, missing=missing)
        except InputError as error:
            problem = str(error)
        else:
            return Spare(name=series.name, kind="date", reason="date_column", date_format=learned)
    return Spare(name=series.name, kind="date", reason="date_column", problem=problem)


def with_clock(spare: Spare, series: pd.Series, schema: Schema) -> Spare:
    """A date column that gives local hours. Bare dates are days of the calendar, which no zone moves."""
    if spare.kind != "date" or spare.problem:
        return spare
    clock = OWN_CLOCK
    if schema.timezone:
        times = read_spare(series, spare, schema).dropna()
        if names_its_zone(series, spare.date_format) or (times != times.dt.normalize()).any():
            clock = schema.timezone
    elif all_name_utc(series, schema.missing):
        clock = "UTC"  # it learns no local hour
    minutes = np.unique(offsets(series) // np.timedelta64(1, "m"))
    local = tuple(minutes[minutes != 0].tolist())
    is_local = clock == OWN_CLOCK and local and not is_in_utc(series).any()
    return spare.model_copy(update={"clock": clock, "offsets": local if is_local else ()})


def taken_for_utc(spare: Sequence[Spare], frame: pd.DataFrame) -> list[Finding]:
    moved = [each for each in spare if each.clock not in ("UTC", OWN_CLOCK)]
    names = [each.name for each in moved if not names_its_zone(frame[each.name], each.date_format)]
    if not names:
        return []
    message = f"The times in {listed(names)} have no offset, so they are moved from UTC to {moved[0].clock}."
    return [Finding("times_without_offset", message, "If they are local times already, remove `timezone`.")]


def read_spare(series: pd.Series, spare: Spare, schema: Schema) -> pd.Series:
    if spare.kind == "text":
        return as_text(series, missing=schema.missing).reset_index(drop=True)
    if spare.kind == "date":
        times = pd.Series(read_time([series], "date", spare.date_format, missing=schema.missing))
        return (
            times + _local_offsets(series, spare)
            if spare.clock == OWN_CLOCK
            else _in_zone(times, spare.clock)
        )
    numbers = as_numbers(series, schema.decimal, missing=schema.missing)
    return pd.Series(np.where(np.isinf(numbers), np.nan, numbers))


def read_or_blank(series: pd.Series | None, spare: Spare, schema: Schema, rows: int) -> pd.Series:
    """For a column that no model has asked for yet, so that it cannot be a reason to refuse a row."""
    while series is not None and not spare.problem:
        try:
            return read_spare(series, spare, schema)
        except BadRows as error:
            series = series.mask(series.index.isin(error.rows))
        except InputError:
            break
    return _in_zone(pd.Series(index=range(rows), dtype=_BLANK[spare.kind]), spare.clock)


def _local_offsets(series: pd.Series, spare: Spare) -> Array:
    """A model that learned local hours must not get those of UTC."""
    ahead = offsets(series)
    if not spare.offsets:
        return ahead
    in_utc = is_in_utc(series)
    if len(spare.offsets) > 1 and in_utc.any():
        problem = "which is in UTC, but the model learned local hours at several offsets."
        remedy = "Write each time with its offset, or set `timezone` in [data] and run `truegauge evaluate`."
        raise bad_cell(series, in_utc, problem, remedy)
    return np.where(in_utc, np.timedelta64(spare.offsets[0], "m"), ahead)


def _in_zone(times: pd.Series, clock: str) -> pd.Series:
    """The result carries its zone, so reading it again does not move it again."""
    return times if clock in ("UTC", OWN_CLOCK) else times.dt.tz_localize("UTC").dt.tz_convert(clock)
