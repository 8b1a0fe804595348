"""What a person can do about an alert: exclude rows, accept a change, or mute. Each is on the record."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from truegauge.arrays import Array
from truegauge.errors import InputError, unknown_name
from truegauge.lifecycle.policy.evidence import Accepted, Excluded
from truegauge.monitoring.columns.drift import make_profile
from truegauge_tasks.alerts import failures, outbox
from truegauge_tasks.commands.periods import Period, row_times
from truegauge_tasks.errors import Unavailable
from truegauge_tasks.run.policy import submit
from truegauge_tasks.run.production import Production
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import redact
from truegauge_tasks.sources.feeds import query_name
from truegauge_tasks.store import batches, decisions, exclusions, facts, rows, windows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.decisions import Entry

_PRESENT_ROWS = 1000


@contextmanager
def on_the_record(work: Workspace) -> Iterator[list[Entry]]:
    """Between two runs of `monitor`. Afterwards the list holds the actions, and the page shows them."""
    if not work.has_store:
        raise InputError(
            "This project has stored nothing yet. Run truegauge evaluate or truegauge monitor first."
        )
    actions: list[Entry] = []
    with work.store.lock("monitor"):
        with work.store.transaction() as db:
            last_action = decisions.latest_id(db)
        yield actions
        with work.store.transaction() as db:
            actions += decisions.since(db, last_action)
    from truegauge_tasks.publish.pages import publish

    outbox.deliver(work.store, work.project)
    with suppress(Unavailable):  # the page is drawn by then, and MLflow catches up later
        publish.fn(work)


def exclude(
    work: Workspace, *, numbers: str | None, source: str | None, period: Period, undo: bool, note: str
) -> tuple[int, list[Entry]]:
    """How many rows were excluded, or taken back in."""
    if [numbers is not None, source is not None, bool(period)].count(True) != 1:
        raise InputError("Name the rows in one way: --windows 12-15, --source NAME, or --from and --to.")
    with on_the_record(work) as actions, work.store.transaction() as db:
        production, count = Production.of(db, work.settings), rows.count(db)
        if numbers is not None:
            chosen, what = _in_windows(db, numbers, count), f"windows {numbers}"
        elif source is not None:
            chosen, what = _from_source(db, source_name(work, source), count), source
        else:
            chosen, what = _in_period(db, production, period, count), "that period"
        if undo:
            changed = _take_back(db, production, chosen, what, note)
        else:
            changed = _keep_out(db, production, chosen, what, note)
    return int(changed.sum()), actions


def accept(work: Workspace, note: str) -> list[Entry]:
    with on_the_record(work) as actions, work.store.transaction() as db:
        production, stop = Production.of(db, work.settings), rows.count(db)
        start = max(stop - _PRESENT_ROWS, batches.first_kept(db))
        if start == stop:
            raise InputError("No production row has come yet, so there is nothing to accept.")
        start = max([start, *(fault.start for fault in production.state.broken)])
        present = production.stretch(db, start, stop)
        profile = make_profile(present.dataset.plain, present.predictions())
        facts.put(
            db,
            "accepted profile",
            {"version": production.champion, "profile": profile.model_dump(mode="json")},
        )
        submit(db, work.settings, Accepted(note=noted(note).strip()))
    return actions


def mute(work: Workspace, duration: timedelta | None, note: str) -> tuple[str | None, list[Entry]]:
    """None ends it. Returns until when alerts are held back."""
    until = None if duration is None else time.time() + duration.total_seconds()
    with on_the_record(work) as actions:
        with work.store.transaction() as db:
            facts.put(db, "muted until", until)
            shown = outbox.muted_until(db)
            reason = (
                f"Alerts are held back until {shown}, and sent then." if shown else "Alerts are sent again."
            )
            decisions.record(db, "mute", reason + noted(note))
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


def noted(note: str) -> str:
    return f" Note: {note}" if note else ""


def _keep_out(db: Transaction, production: Production, chosen: Array, what: str, note: str) -> Array:
    changed = chosen & ~exclusions.mask(db, 0, len(chosen), "hand")
    if not changed.any():
        return changed
    exclusions.add(db, 0, changed, "hand")
    first = windows.number_holding(db, int(changed.argmax()))
    reason = f"{changed.sum():,} rows of {what} are kept out of training, gates and baselines."
    champion = production.state.champion
    if champion is not None and champion.card.through >= first:
        reason += (
            f" Version {champion.version} may have learned from them. To replace it: truegauge rollback, "
            "or truegauge evaluate."
        )
    decisions.record(db, "exclude", reason + noted(note))
    closed = first if first <= production.state.window else None
    submit(db, production.settings, Excluded(windows=exclusions.covered_windows(db), first=closed))
    return changed


def _take_back(db: Transaction, production: Production, chosen: Array, what: str, note: str) -> Array:
    """A person's own exclusion is undone first. It takes a second undo to let a break's rows in."""
    by_hand = chosen & exclusions.mask(db, 0, len(chosen), "hand")
    broken = chosen & exclusions.mask(db, 0, len(chosen), "break")
    held = production.state.held_from
    if by_hand.any():
        exclusions.lift(db, 0, by_hand, "hand")
        changed, reason = by_hand, f"{by_hand.sum():,} rows of {what} are no longer excluded by hand."
        if broken.any():
            reason += f" {broken.sum():,} rows stay out for a broken column, unless you run this once more."
    elif broken.any():
        exclusions.lift(db, 0, broken, "break")
        changed, reason = broken, f"{broken.sum():,} rows of {what} count again, though a column was broken."
    elif held is not None and chosen[held:].any():
        raise InputError(
            "Those rows are kept out by a column that is still broken. To end that: truegauge accept"
        )
    else:
        return by_hand
    decisions.record(db, "exclude", reason + noted(note))
    submit(db, production.settings, Excluded(windows=exclusions.covered_windows(db)))
    return changed


def _in_windows(db: Transaction, numbers: str, count: int) -> Array:
    edges, chosen = [0, *windows.stops(db)], np.zeros(count, bool)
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


def _from_source(db: Transaction, pattern: str, count: int) -> Array:
    chosen = np.zeros(count, bool)
    spans = list(batches.origins(db, batches.first_kept(db), count))
    for start, stop, name in spans:
        if name is not None and (
            name == pattern or fnmatchcase(name, pattern) or name.endswith(f"/{pattern}")
        ):
            chosen[start:stop] = True
    if not chosen.any():
        raise unknown_name("source", pattern, dict.fromkeys(name for _, _, name in spans if name))
    return chosen


def _in_period(db: Transaction, production: Production, period: Period, count: int) -> Array:
    chosen, start = np.zeros(count, bool), batches.first_kept(db)
    if start == count:
        raise InputError("No production row has come yet.")
    times = row_times(db, production, start, count)
    chosen[start:] = period.holds(times)
    if not chosen.any():
        first, last = (np.datetime_as_string(each, "m") for each in (times.min(), times.max()))
        raise InputError(f"No row is from that period. The rows run from {first} to {last} UTC.")
    return chosen
