"""What a person can do about an alert: exclude rows, accept a change, or mute. Each is on the record."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from truegauge.arrays import Array
from truegauge.errors import InputError, unknown_name
from truegauge.lifecycle import responses
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.row_log import RowLog
from truegauge_tasks.alerts import failures, outbox
from truegauge_tasks.commands.periods import Period, row_times
from truegauge_tasks.publish import notify, status
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import redact
from truegauge_tasks.sources.feeds import query_name
from truegauge_tasks.store import decisions, facts
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.versions.catalogue import cycle_of


@contextmanager
def on_the_record(work: Workspace) -> Iterator[list[Entry]]:
    """Between two runs of `monitor`. Afterwards the list holds the actions, and the page shows them."""
    work.require_store()
    actions: list[Entry] = []
    with work.store.lock("monitor"):
        start = status.bookmark(work)
        yield actions
    notify.settle(work)
    actions += status.actions_since(work, start)


def exclude(
    work: Workspace, *, numbers: str | None, source: str | None, period: Period, undo: bool
) -> tuple[int, list[Entry]]:
    """How many rows were excluded, or taken back in."""
    if [numbers is not None, source is not None, bool(period)].count(True) != 1:
        raise InputError("Name the rows in one way: --windows 12-15, --source NAME, or --from and --to.")
    with on_the_record(work) as actions, work.store.transaction():
        cycle = cycle_of(work)
        production = cycle.production()
        if numbers is not None:
            chosen, what = _in_windows(cycle.log, numbers), f"windows {numbers}"
        elif source is not None:
            chosen, what = _from_source(cycle.log, source_name(work, source)), source
        else:
            chosen, what = _in_period(cycle.log, production, period), "that period"
        changed = (responses.readmit if undo else responses.exclude)(cycle, chosen, what)
    return changed, actions


def accept(work: Workspace, *, settings: bool) -> list[Entry]:
    with on_the_record(work) as actions, work.store.transaction():
        (responses.accept_settings if settings else responses.accept)(cycle_of(work))
    return actions


def mute(work: Workspace, duration: timedelta | None) -> tuple[str | None, list[Entry]]:
    """None ends it. Returns until when alerts are held back."""
    until = None if duration is None else time.time() + duration.total_seconds()
    work.tells_mlflow = False  # it is slow to load, and the pager is ringing
    with on_the_record(work) as actions:
        with work.store.transaction() as db:
            facts.put(db, "muted until", until)
            shown = outbox.muted_until(db)
            reason = (
                f"Alerts are held back until {shown}, and sent then." if shown else "Alerts are sent again."
            )
            decisions.record(db, "mute", reason)
        failures.mute(work.project, until or 0)
    return shown, actions


def source_name(work: Workspace, given: str) -> str:
    """A path from the current folder, as sources are named: from the project's."""
    if work.settings.production.query is not None and given.casefold() == "query":
        return query_name("rows")
    path = Path(given).resolve()
    if "://" not in given and path.is_file() and path.is_relative_to(work.project.folder):
        return path.relative_to(work.project.folder).as_posix()
    return redact(given)


def _in_windows(log: RowLog, numbers: str) -> Array:
    edges, chosen = [0, *log.window_stops()], np.zeros(log.count(), bool)
    for part in numbers.split(","):
        span = re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", part)
        if span is None:
            raise InputError(f"--windows is {numbers!r}. Write it like 12, 12-15 or 3,12-15.")
        first, last = int(span[1]), int(span[2] or span[1])
        if not 1 <= first <= last < len(edges):
            closed = (
                f"The closed windows are 1 to {len(edges) - 1}." if edges[1:] else "No window has closed yet."
            )
            raise InputError(f"--windows names {part.strip()}. {closed}")
        chosen[edges[first - 1] : edges[last]] = True
    return chosen


def _from_source(log: RowLog, pattern: str) -> Array:
    chosen = np.zeros(log.count(), bool)
    spans = log.sources(log.first_kept(), log.count())
    for start, stop, name in spans:
        if name is not None and (
            name == pattern or fnmatchcase(name, pattern) or name.endswith(f"/{pattern}")
        ):
            chosen[start:stop] = True
    if not chosen.any():
        raise unknown_name("source", pattern, dict.fromkeys(name for _, _, name in spans if name))
    return chosen


def _in_period(log: RowLog, production: Production, period: Period) -> Array:
    chosen, start = np.zeros(log.count(), bool), log.first_kept()
    if start == len(chosen):
        raise InputError("No production row has come yet.")
    times = row_times(log, production, start, len(chosen))
    chosen[start:] = period.holds(times)
    if not chosen.any():
        first, last = (np.datetime_as_string(each, "m") for each in (times.min(), times.max()))
        raise InputError(f"No row is from that period. The rows run from {first} to {last} UTC.")
    return chosen
