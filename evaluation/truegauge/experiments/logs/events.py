"""Joins a table of events to the units of a table of exposures."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, Ints
from truegauge.config.data import DataSettings
from truegauge.config.experiments import Measurement
from truegauge.data.columns import find_column, match_columns
from truegauge.errors import InputError
from truegauge.experiments.logs.columns import read_times
from truegauge.experiments.logs.remarks import Remark
from truegauge.experiments.logs.times import DAY, Times
from truegauge.experiments.logs.units import Units, hashed
from truegauge.wording import shown

_EACH_EVENT = "events"  # a column of ones, for counting them
_MOST_STRAY_TIMES = 0.01
_SURE_EVENTS = 30  # so many in one stretch, and none in the next, is no chance


@dataclass(frozen=True)
class Joined:
    events: pd.DataFrame  # those that count
    unit_of: Ints  # each of their units
    units: Units  # those whose time is up
    times: Times
    remarks: list[Remark]


def join_events(
    exposures: pd.DataFrame,
    events: pd.DataFrame,
    units: Units,
    exposed: Times,
    settings: Measurement,
    reading: DataSettings,
) -> Joined:
    """An event counts from its unit's first exposure until just before `within` has passed."""
    assert settings.unit is not None
    within = _window(settings, exposed)
    ids = exposures[find_column(exposures, settings.unit)]
    unit_of = _units_of(events[_event_column(events, settings.unit, "")], ids, units)
    happened = _event_times(events, settings, exposed, reading)
    # The library has no clock, so the data's latest time stands for the present.
    end = float(np.fmax.reduce(happened, initial=exposed.end))
    times = replace(exposed, end=end, within=within)

    timed = units.assigned & ~np.isnan(times.entered)
    complete = timed if math.isinf(within) else timed & (times.entered + within <= end)
    remarks = _unit_remarks(units.assigned & ~timed, timed & ~complete, times)

    matched = (unit_of >= 0) & complete[unit_of]
    waited = happened - times.entered[unit_of]
    counted = matched & (waited >= 0) & (waited < within)
    left_out = {
        "of units that are left out or were never exposed": ~matched,
        "before the unit's first exposure": matched & (waited < 0),
        "after the unit's follow-up ended": matched & (waited >= within),
        "without a time": matched & np.isnan(waited),
    }
    reasons = [f"{rows.sum():,} {reason}" for reason, rows in left_out.items() if rows.any()]
    if reasons:
        remarks.append(Remark(f"Events left out: {', '.join(reasons)}."))
    remarks += _coarse_dates(happened, matched & (waited < 0) & (waited > -DAY), times)
    remarks += _stray_end(happened, exposed.rows, complete, times) or _early_end(happened, times)

    kept = events[counted]
    if not match_columns(kept.columns, [_EACH_EVENT]):
        kept = kept.assign(**{_EACH_EVENT: 1.0})
    arms = {arm: members[complete[members]] for arm, members in units.arms.items()}
    times = replace(times, rows=happened[counted])
    return Joined(kept, unit_of[counted], replace(units, arms=arms), times, remarks)


def _window(settings: Measurement, exposed: Times) -> float:
    if settings.within is None:
        return math.inf
    if not exposed.dates:
        raise InputError(
            f"`within` needs dates, but the column {exposed.column!r} holds plain numbers.",
            "If they count from 1970, set `date_format` (--date-format) to unix or unix_ms.",
        )
    return settings.within.total_seconds() * 1e6


def _event_column(events: pd.DataFrame, name: str, way_out: str) -> str:
    try:
        return find_column(events, name)
    except InputError as error:
        raise InputError(f"In the events: {error.problem}", f"{error.remedy} {way_out}".strip()) from None


def _event_times(
    events: pd.DataFrame, settings: Measurement, exposed: Times, reading: DataSettings
) -> Floats:
    way_out = "Name the column of their times with `event_time` (--event-time)."
    name = _event_column(events, settings.event_time or exposed.column, way_out)
    if events.empty:
        return np.empty(0)
    happened, dates = read_times(events, name, reading)
    if dates != exposed.dates:
        raise InputError(
            f"Of the exposures' {exposed.column!r} and the events' {name!r}, one holds dates and the other "
            "plain numbers.",
            "Write both times the same way.",
        )
    return happened


def _units_of(event_ids: pd.Series, ids: pd.Series, units: Units) -> Ints:
    """Each event's unit, or -1. The two tables may type their ids differently."""
    keys = [ids, event_ids]
    if ids.dtype != event_ids.dtype or ids.dtype.kind not in "iu":
        keys = [hashed(each) for each in keys]
    codes, distinct = pd.factorize(pd.concat(keys, ignore_index=True))
    exposure_codes, event_codes = codes[: len(ids)], codes[len(ids) :]
    if len(event_ids) and not np.isin(event_codes[event_codes >= 0], exposure_codes).any():
        raise InputError(
            f"No event belongs to an exposed unit. The events have ids such as {shown(event_ids.iloc[0])}, "
            f"and the exposures such as {shown(ids.iloc[0])}.",
            "Write the ids the same way in both.",
        )
    of_row = np.arange(len(ids)) if units.of_row is None else units.of_row
    assigned = units.assigned[of_row]
    # The spare last entry is where the code of a blank id, -1, leads.
    unit_of_code = np.full(len(distinct) + 1, -1)
    unit_of_code[exposure_codes[assigned]] = of_row[assigned]
    found: Ints = unit_of_code[event_codes]
    return found


def _unit_remarks(untimed: Array, waiting: Array, times: Times) -> list[Remark]:
    remarks = []
    if untimed.any():
        remarks.append(Remark(f"Units left out for having no time of exposure: {untimed.sum():,}."))
    if waiting.any():
        sentence = (
            f"Units left out for being followed for under {times.format_length(times.within)} by "
            f"{times.format_moment(times.end)}, when the data ends: {waiting.sum():,}."
        )
        remarks.append(Remark(sentence))
    return remarks


def _stray_end(happened: Floats, exposed: Floats, complete: Array, times: Times) -> list[Remark]:
    """One mistyped year makes every unit's time seem to be up."""
    if math.isinf(times.within):
        return []
    moments = np.concatenate([happened, exposed])
    moments = moments[~np.isnan(moments)]
    usual = float(np.quantile(moments, 1 - _MOST_STRAY_TIMES, method="higher"))
    tail = np.sort(moments[moments >= usual])
    leaps = np.flatnonzero(np.diff(tail) > max(times.within, usual - moments.min()))
    if not len(leaps):
        return []
    last = tail[leaps[0]]
    unfinished = int((complete & (times.entered + times.within > last)).sum())
    if not unfinished:
        return []
    sentence = (
        f"The times leap from {times.format_moment(last)} to {times.format_moment(tail[leaps[0] + 1])}. If "
        "the "
        f"later ones are mistakes, remove them: {unfinished:,} units were then followed for under "
        f"{times.format_length(times.within)}, and count too low."
    )
    return [Remark(sentence, "data_end")]


def _early_end(happened: Floats, times: Times) -> list[Remark]:
    """Where the events were exported before the exposures, the later units seem to have had none."""
    last = float(np.fmax.reduce(happened, initial=-math.inf))
    silence = times.end - last
    if not times.dates or silence <= DAY or (happened > last - silence).sum() < _SURE_EVENTS:
        return []
    sentence = (
        f"The events stop at {times.format_moment(last)}, but the exposures go on until "
        f"{times.format_moment(times.end)}. Missing events count as none, so end both tables at the same "
        "time."
    )
    return [Remark(sentence, "data_end")]


def _coarse_dates(happened: Floats, just_before: Array, times: Times) -> list[Remark]:
    """An event that has only a date seems to come before an exposure on the same day."""
    if not times.dates or not just_before.any() or (happened % DAY > 0).any():
        return []
    sentence = (
        f"The events have dates without a time of day, so {just_before.sum():,} on the day of exposure "
        "count as before it. Give both tables a time of day, or neither."
    )
    return [Remark(sentence, "event_dates")]
