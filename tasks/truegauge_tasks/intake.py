"""What rows and labels share: reading the sources that have changed, and accounting for every row."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.identity import copies_before, row_hashes
from truegauge.data.text import BadRows, as_text
from truegauge.errors import InputError
from truegauge.policy.state import Notice
from truegauge_tasks import keys
from truegauge_tasks.deliveries import Arrange, Delivery, deliveries
from truegauge_tasks.secrets import without_secrets
from truegauge_tasks.sources.feeds import Feed, Role, feeds
from truegauge_tasks.store import decisions, quarantine, sources
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.sources import Mark
from truegauge_tasks.workspace import Workspace

_SECONDS_BETWEEN_ALERTS = 86_400
_LONGEST_CELL_KEPT = 10_000
_FILES_TOGETHER = 500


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


def read_changed(
    work: Workspace,
    role: Role,
    expect: Sequence[str],
    take: Callable[[Delivery], Intake],
    *,
    arrange: Arrange | None = None,
    take_together: Callable[[list[Delivery]], Intake | None] | None = None,
) -> Intake:
    """A bad table stops no other. `take_together` is offered small new files, and may decline them."""
    with work.store.transaction() as db:
        marks, before = sources.marks(db, role), decisions.state(db).problems
    try:
        found = feeds(work.project, role, expect, had_files=bool(marks))
    except InputError as error:
        # What was wrong with its files is not mended by their being out of sight.
        unseen = [problem for problem in before if problem.key.startswith(f"{role}/")]
        return Intake(problems=(Notice(key=role, reason=without_secrets(str(error))), *unseen))
    taken: list[Intake] = []
    small: list[Delivery] = []

    def take_small() -> None:
        if take_together is not None:
            taken.extend(_take_in_groups(small, take, take_together))
        small.clear()

    addressed: dict[str | None, str] = {mark.address: name for name, mark in marks.items() if mark.address}
    for feed in found:
        mark = _mark_of(work, role, feed, marks, addressed)
        if feed.fingerprint is not None and feed.fingerprint == mark.fingerprint:
            continue
        with _reported(mark, taken):
            for delivery in deliveries(work, feed, mark, arrange):
                if take_together and feed.is_file and feed.name not in marks and delivery.is_small:
                    small.append(delivery)
                    continue
                take_small()
                taken.append(take(delivery) + Intake(notes=delivery.notes))
        if len(small) == _FILES_TOGETHER:
            take_small()
    take_small()
    return sum(taken, Intake())


def _take_in_groups(
    group: list[Delivery],
    take: Callable[[Delivery], Intake],
    take_together: Callable[[list[Delivery]], Intake | None],
) -> list[Intake]:
    """A group that is declined is halved, until the file that needs care stands alone."""
    taken: list[Intake] = []
    if len(group) == 1:
        with _reported(group[0].mark, taken):
            taken.append(take(group[0]))
    elif group and (together := take_together(group)) is not None:
        taken.append(together)
    elif group:
        for half in (group[: len(group) // 2], group[len(group) // 2 :]):
            taken += _take_in_groups(half, take, take_together)
    return taken


@contextmanager
def _reported(mark: Mark, taken: list[Intake]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        reason = str(error) if mark.name in str(error) else f"{mark.name}: {error}"
        if isinstance(error, BadRows):
            reason += " Too many rows are bad to set them aside (production.bad_rows)."
        taken.append(
            Intake(problems=(Notice(key=f"{mark.role}/{mark.name}", reason=without_secrets(reason)),))
        )


def _mark_of(
    work: Workspace, role: Role, feed: Feed, marks: dict[str, Mark], addressed: dict[str | None, str]
) -> Mark:
    """A remote file's name hides the environment's values, and so changes with them. Its address does not."""
    if feed.name not in marks and (name := addressed.get(feed.address, feed.former_name)) in marks:
        former = replace(marks.pop(name), address=feed.address)
        with work.store.transaction() as db:
            marks[feed.name] = sources.rename(db, former, feed.name, keys.prefix(former))
    return replace(marks.get(feed.name, Mark(role, feed.name)), address=feed.address)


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
    hashes, part = row_hashes(cells), f":{delivery.part}" if delivery.part else ""
    entries = pd.DataFrame(
        {
            "key": [
                f"{value:x}:{copy}{part}" for value, copy in zip(hashes, copies_before(hashes), strict=True)
            ],
            "row_key": row_keys.reindex(lines).to_numpy(object, na_value=None),
            "line": np.add(lines, 1, dtype=int, casting="unsafe"),
            "reason": [reasons[line] for line in lines],
            "cells": cells.map(lambda cell: cell[:_LONGEST_CELL_KEPT]).to_dict("records"),
        },
        dtype=object,
    )
    # A row that is gone was corrected if its id or its place has another now. Otherwise it stays on record.
    gone = before[~before["key"].isin(entries["key"])]
    lines_last = mark.cursor is None  # after a cursor they are counted afresh on each run
    by_place = (gone["row_key"].isna() | (mark.key_columns is not None)) & lines_last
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


def edited_lines(lines: Array, new: Array) -> Array:
    """The new ones, unless so many are new that the table is another."""
    return np.asarray(lines[new] if (~new).sum() >= new.sum() or len(new) == 1 else lines[:0])
