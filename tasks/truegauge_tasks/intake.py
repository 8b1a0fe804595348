"""What rows and labels share: reading the sources that have changed, and accounting for every row."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.build import ends_with_totals
from truegauge.data.identity import copies_before, row_hashes
from truegauge.data.table import SetAside
from truegauge.data.text import BadRows, as_text
from truegauge.errors import InputError
from truegauge.policy.state import Notice
from truegauge_tasks.sources.feeds import Feed, Role, feeds
from truegauge_tasks.store import decisions, quarantine, sources
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.sources import Mark
from truegauge_tasks.workspace import Workspace

_SECONDS_BETWEEN_ALERTS = 86_400
_LONGEST_CELL_KEPT = 10_000


@dataclass(frozen=True)
class Intake:
    """Each row that is new to its source is scored, repeated or quarantined."""

    scored: int = 0
    repeated: int = 0
    quarantined: int = 0
    labelled: int = 0
    corrected: int = 0
    unmatched: int = 0
    problems: tuple[Notice, ...] = ()
    notes: tuple[str, ...] = ()

    def __add__(self, other: "Intake") -> "Intake":
        return Intake(**{name: value + getattr(other, name) for name, value in vars(self).items()})


@dataclass(frozen=True)
class Delivery:
    """A table as it was read just now."""

    cells: pd.DataFrame
    mark: Mark  # with the new fingerprint, to store once all is done
    bad: SetAside
    notes: tuple[str, ...] = ()


def deliver(work: Workspace, feed: Feed, mark: Mark) -> Delivery:
    ragged: dict[int, str] = {}
    cells, notes = feed.read(ragged), list[str]()
    if ends_with_totals(cells):
        cells = cells.iloc[:-1]
        notes.append(f"The last row of {feed.name} holds totals, and was passed over.")
    bad = SetAside(max(1, work.settings.production.bad_rows * len(cells)))
    if ragged:
        bad.add(BadRows(ragged[min(ragged)], list(ragged), ragged.__getitem__))
    return Delivery(cells, replace(mark, fingerprint=feed.fingerprint), bad, tuple(notes))


def read_changed(
    work: Workspace, role: Role, expect: Sequence[str], take: Callable[[Delivery], Intake]
) -> Intake:
    """A bad table stops no other."""
    with work.store.transaction() as db:
        marks, before = sources.marks(db, role), decisions.state(db).problems
    try:
        found = feeds(work.project, role, expect, had_files=bool(marks))
    except InputError as error:
        # What was wrong with its files is not mended by their being out of sight.
        unseen = [problem for problem in before if problem.key.startswith(f"{role}/")]
        return Intake(problems=(Notice(key=role, reason=str(error)), *unseen))
    total = Intake()
    for feed in found:
        mark = marks.get(feed.name, Mark(role, feed.name))
        if feed.fingerprint is not None and feed.fingerprint == mark.fingerprint:
            continue
        try:
            delivery = deliver(work, feed, mark)
            if len(delivery.cells):
                total += take(delivery) + Intake(notes=delivery.notes)
        except InputError as error:
            reason = str(error) if feed.name in str(error) else f"{feed.name}: {error}"
            if isinstance(error, BadRows):
                reason += " Too many rows are bad to set them aside (production.bad_rows)."
            total += Intake(problems=(Notice(key=f"{role}/{feed.name}", reason=reason),))
    return total


def set_aside(db: Transaction, delivery: Delivery, row_keys: pd.Series, fresh_lines: Array) -> int:
    """Bring the quarantine in line with a table. Returns how many of its rows are new there.

    `row_keys` holds the key of each row whose id could be read, by its line. `fresh_lines` are the
    lines whose rows have changed in a table that is otherwise as it was.
    """
    mark, reasons = delivery.mark, delivery.bad.reasons
    before = quarantine.of_source(db, mark)
    if not reasons and before.empty:
        return 0
    lines = sorted(reasons)
    cells = delivery.cells.loc[lines].apply(as_text).fillna("")
    hashes = row_hashes(cells)
    entries = pd.DataFrame(
        {
            "key": [f"{value:x}:{copy}" for value, copy in zip(hashes, copies_before(hashes), strict=True)],
            "row_key": row_keys.reindex(lines).to_numpy(object, na_value=None),
            "line": np.add(lines, 1, dtype=int, casting="unsafe"),
            "reason": [reasons[line] for line in lines],
            "cells": cells.map(lambda cell: cell[:_LONGEST_CELL_KEPT]).to_dict("records"),
        },
        dtype=object,
    )
    # A row that is gone was corrected if its id or its place has another now. Otherwise it stays on record.
    gone = before[~before["key"].isin(entries["key"])]
    by_place = gone["row_key"].isna() | (mark.key_columns is not None)
    corrected = gone["row_key"].isin(row_keys) | (by_place & gone["line"].isin(fresh_lines + 1))
    quarantine.remove(db, mark, gone["key"][corrected].tolist())
    new = entries[~entries["key"].isin(before["key"])]
    quarantine.add(db, mark, new)
    if len(new):
        _announce(db, mark, new)
    return len(new)


def _announce(db: Transaction, mark: Mark, new: pd.DataFrame) -> None:
    first = new.iloc[0]
    reason = (
        f"Set aside from {mark.name}: {len(new):,}, such as row {first['line']}. {first['reason']} "
        f"Once corrected they are read as any other. See them with: {quarantine.EXPORT}"
    )
    quiet = time.time() - decisions.last_alert(db, "quarantine") < _SECONDS_BETWEEN_ALERTS
    decisions.record(db, "quarantine", reason, alert=not quiet)


def new_lines(now: Array, before: Array) -> Array:
    """Which rows a source did not hold when it was last read, by their hashes."""
    return ~np.isin(
        now + copies_before(now).astype(np.uint64), before + copies_before(before).astype(np.uint64)
    )


def edited_lines(lines: Array, new: Array) -> Array:
    """The new ones, unless so many are new that the table is another."""
    return np.asarray(lines[new] if (~new).sum() >= new.sum() or len(new) == 1 else lines[:0])
