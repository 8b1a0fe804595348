"""A log in any of its shapes: the rows of units, summaries of them, or exposures with their events."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats
from truegauge.config.data import DataSettings
from truegauge.config.experiments import Design, Measurement
from truegauge.data.columns import find_column
from truegauge.data.numbers import ends_with_totals, parse_numbers
from truegauge.data.text import TRUTH, as_text, cells
from truegauge.errors import InputError
from truegauge.experiments.logs.columns import read_times
from truegauge.experiments.logs.covariates import Covariates, read_covariates
from truegauge.experiments.logs.events import join_events
from truegauge.experiments.logs.outcomes import Outcomes, columns_of
from truegauge.experiments.logs.remarks import Remark
from truegauge.experiments.logs.summaries import SummedOutcomes, counted_twice, read_counts
from truegauge.experiments.logs.times import Times
from truegauge.experiments.logs.units import Units, find_units, ungrouped_units
from truegauge.wording import listed

_WORRYING_EXCLUSIONS = 0.01

_ROWS_SAMPLED = 1000
_FEWEST_TYPICAL_ROWS = 10  # to tell what a column usually holds
_MOST_REPEATS = 0.01
_NEARLY_ALL = 0.99


@dataclass(frozen=True)
class Log:
    frame: pd.DataFrame  # the rows that give each unit its arm, segments and covariates
    frame_times: Floats | None
    reading: DataSettings
    units: Units
    outcomes: Outcomes | SummedOutcomes
    covariates: Covariates | None
    times: Times | None
    remarks: list[Remark]


def log_columns(settings: Measurement, *, events: bool = False) -> list[str]:
    """The columns to read of the log. With `events`, the metrics are not among them."""
    names = [settings.unit, settings.time, settings.count, *settings.covariates, *settings.variances.values()]
    if isinstance(settings, Design):
        names += [settings.arm, *settings.segments]
    metrics = [] if events else columns_of(*settings.measured)
    return list(dict.fromkeys(name for name in (*names, *metrics) if name))


def event_columns(settings: Measurement) -> list[str]:
    names = [settings.unit, settings.event_time or settings.time, *columns_of(*settings.measured)]
    return list(dict.fromkeys(name for name in names if name))


def check_tables(log: object, events: object) -> None:
    """Refuse a log or events from a Python caller that are not frames."""
    if not isinstance(log, pd.DataFrame):
        raise InputError(f"The log is a {type(log).__name__}.", "Pass a pandas DataFrame.")
    if events is not None and not isinstance(events, pd.DataFrame):
        raise InputError(f"The events are a {type(events).__name__}.", "Pass a pandas DataFrame.")


def require_units(log: Log) -> None:
    """A live experiment waits until some unit's time is up. Anyone else must be told."""
    if log.times is None or math.isinf(log.times.within) or any(log.units.sizes.values()):
        return
    raise InputError(
        f"No unit has been followed for {log.times.format_length(log.times.within)} by "
        f"{log.times.format_moment(log.times.end)}, when the data ends.",
        "Wait, or shorten `within` (--within).",
    )


def open_log(
    frame: pd.DataFrame, settings: Measurement, reading: DataSettings, events: pd.DataFrame | None = None
) -> Log:
    """Without a Design, all the units form one group."""
    if frame.empty:
        raise InputError("The log has no rows.", "Check the file or the query.")
    _check_shape(settings, events)
    frame, remarks = without_stray_rows(frame, reading, "log")
    units = _units(frame, settings)
    remarks += _unit_remarks(units)
    times = None if settings.time is None else _times(frame, settings.time, units, reading)
    frame_times = None if times is None else times.rows

    if settings.count is not None:
        counts = read_counts(frame, settings.count, reading)
        units = replace(units, weights=counts)
        summed = SummedOutcomes(frame, units, settings, reading, counts)
        remarks += counted_twice(units, frame_times)
        return Log(frame, frame_times, reading, units, summed, None, times, remarks)

    if events is None:  # a unit's later exposures count for nothing
        remarks += _copied_rows(frame, settings.unit, settings.time, "log")
    rows, of_row = frame, units.of_row
    if events is not None:
        assert times is not None
        events, strays = without_stray_rows(events, reading, "events")
        joined = join_events(frame, events, units, times, settings, reading)
        rows, of_row, units, times = joined.events, joined.unit_of, joined.units, joined.times
        copies = _copied_rows(events, settings.unit, settings.event_time or settings.time, "events")
        remarks += strays + copies + joined.remarks
    covariates = read_covariates(frame, settings.covariates, units, reading, frame_times)
    if covariates is not None:
        remarks += covariates.imbalances()
    outcomes = Outcomes(
        rows, replace(units, of_row=of_row), settings, reading, covariates, events is not None
    )
    return Log(frame, frame_times, reading, units, outcomes, covariates, times, remarks)


def _check_shape(settings: Measurement, events: pd.DataFrame | None) -> None:
    if events is None:
        for key in ("within", "event_time"):
            if getattr(settings, key) is not None:
                raise InputError(f"`{key}` is for a table of events.", "Name one with `events` (--events).")
    elif settings.count is not None:
        raise InputError(
            "Events belong to single units, but with `count` a row sums up many.", "Use one of them."
        )
    elif settings.unit is None or settings.time is None:
        raise InputError(
            "Events count from their unit's first exposure on.",
            "Name the columns of both with `unit` (--unit) and `time` (--time).",
        )


def _units(frame: pd.DataFrame, settings: Measurement) -> Units:
    ids = None if settings.unit is None else frame[find_column(frame, settings.unit)]
    if isinstance(settings, Design):
        return find_units(frame[find_column(frame, settings.arm)], ids, settings.control, settings.split)
    return ungrouped_units(len(frame), ids)


def _times(frame: pd.DataFrame, column: str, units: Units, reading: DataSettings) -> Times:
    rows, dates = read_times(frame, column, reading)
    return Times(column, dates, rows, entered=units.extreme(rows, np.fmin), end=float(np.nanmax(rows)))


def _unit_remarks(units: Units) -> list[Remark]:
    remarks = []
    if units.blank_rows:
        remarks.append(Remark(f"Rows left out for a blank arm or unit: {units.blank_rows:,}."))
    if units.excluded:
        share = units.excluded / (units.excluded + sum(units.sizes.values()))
        sentence = f"Units left out for being in more than one arm: {units.excluded:,} ({share:.2%})."
        if share > _WORRYING_EXCLUSIONS:
            sentence += " So many can bias the result: check how arms are assigned."
        remarks.append(Remark(sentence, "mixed_units" if share > _WORRYING_EXCLUSIONS else None))
    return remarks


def _copied_rows(frame: pd.DataFrame, unit: str | None, time: str | None, table: str) -> list[Remark]:
    """Rows of one unit and time that agree in all else too, as when exports overlap."""
    if unit is None or time is None:
        return []
    keys = [find_column(frame, name) for name in (unit, time)]
    together = frame[frame.duplicated(keys, keep=False)]
    copies, repeats = int(together.duplicated().sum()), int(together.duplicated(keys).sum())
    if copies <= _MOST_REPEATS * len(frame) or copies < _NEARLY_ALL * repeats:
        return []
    sentence = (
        f"{copies:,} rows of the {table} are copies of others, with the same unit and time, and each counts. "
        "If exports overlap, remove the copies."
    )
    return [Remark(sentence, "counted_twice")]


def without_stray_rows(
    frame: pd.DataFrame, reading: DataSettings, table: str
) -> tuple[pd.DataFrame, list[Remark]]:
    remarks = []
    if _starts_with_labels(frame.iloc[:_ROWS_SAMPLED], reading):
        # Each file of a folder has its own copy of the row.
        copies = _like_first(frame)
        count = int(copies.sum())
        if count <= max(1, _MOST_REPEATS * len(frame)):
            labels = listed(as_text(frame.iloc[0]).dropna().tolist())
            repeats = f" So are its repeats: {count - 1:,}." if count > 1 else ""
            sentence = f"The first row of the {table} looks like units of measurement ({labels})"
            remarks.append(Remark(f"{sentence}, and is left out.{repeats}"))
            frame = frame[~copies]
    if ends_with_totals(frame):
        remarks.append(Remark(f"The last row of the {table} holds totals, and is left out."))
        frame = frame.iloc[:-1]
    return frame, remarks


def _starts_with_labels(top: pd.DataFrame, reading: DataSettings) -> bool:
    """Whether the first row shares nothing with the data, and has a word above numbers or only dashes."""
    if len(top) <= _FEWEST_TYPICAL_ROWS:
        return False
    if any(column.dtype.kind != "O" and column.iloc[:1].notna().any() for _, column in top.items()):
        return False
    first = top.iloc[0]
    if not np.isnan(parse_numbers(first, reading.decimal or ".")[0]).all():
        return False
    others = top[~_like_first(top)]
    above_numbers = False
    for label, (_, column) in zip(as_text(first), others.items(), strict=True):
        if pd.isna(label):
            continue
        if label.lower() in TRUTH or (as_text(column) == label).any():
            return False
        numbers, unread = parse_numbers(column, reading.decimal or ".", missing=reading.missing)
        if np.isfinite(numbers).sum() > unread.sum():
            above_numbers |= not cells(pd.Series([label]), reading.missing, marks=True).null_count
    only_marks = cells(first, marks=True).null_count == len(first) > cells(first).null_count
    return above_numbers or bool(only_marks)


def _like_first(frame: pd.DataFrame) -> Array:
    alike = np.ones(len(frame), dtype=bool)
    for _, column in frame.items():
        text = as_text(column).fillna("")
        alike &= (text == text.iloc[0]).to_numpy()
    return alike
