"""Closed windows, and what was last seen of the open ones."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from truegauge.monitoring.estimates.outlook import Outlook
from truegauge.monitoring.records import Window
from truegauge_tasks.store import facts
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.tables import windows

Scores = dict[str, dict[str, tuple[float | None, float | None]]]  # version, metric: value and variance
_AT_ONCE = 1000


@dataclass(frozen=True)
class Closed:
    record: Window
    start: int
    stop: int
    measured: float
    scores: Scores  # for each version that scored all its rows
    baseline: float | None = None
    alarm: bool = False

    def remeasured(self, again: "Closed") -> "Closed":
        """With new scores for the charts. What decisions rested on stays, and drift needs no labels."""
        record = again.record.model_copy(
            update={"drift": self.record.drift, "estimate": self.record.estimate}
        )
        return replace(self, record=record, measured=again.measured)


def save(db: Transaction, closed: list[Closed]) -> None:
    values = [
        vars(window)
        | {"number": window.record.number, "stale": False, "logged": False}
        | {"record": window.record.model_dump(mode="json")}
        for window in closed
    ]
    numbers = [{"old": window.record.number} for window in closed]
    db.execute(windows.delete().where(windows.c.number == sa.bindparam("old")), numbers)
    db.execute(windows.insert(), values)


def open_from(db: Transaction) -> int:
    """The first row that is in no closed window."""
    return db.scalar(sa.select(sa.func.max(windows.c.stop))) or 0


def stops(db: Transaction) -> list[int]:
    return list(db.scalars(sa.select(windows.c.stop).order_by(windows.c.number)))


def number_holding(db: Transaction, position: int) -> int:
    """The window of a row. For a row that is in none yet, the next to close."""
    return bisect_right(stops(db), position) + 1


def everything(db: Transaction) -> list[Closed]:
    return _where(db)


def latest(db: Transaction, count: int) -> list[Closed]:
    return _closed(db, windows.select().order_by(windows.c.number.desc()).limit(count))[::-1]


def numbered(db: Transaction, numbers: Sequence[int]) -> list[Closed]:
    return _where(db, windows.c.number.in_(numbers))


def outlook(db: Transaction) -> Outlook:
    closed = db.scalar(sa.select(sa.func.max(windows.c.number))) or 0
    return Outlook.model_validate(facts.get(db, "outlook") or {}).after(closed)


def from_row(db: Transaction, start: int) -> list[Closed]:
    return _where(db, windows.c.stop > start, windows.c.start >= start)


def stale(db: Transaction, start: int) -> list[Closed]:
    return _where(db, windows.c.stale == sa.true(), windows.c.start >= start)


def unlogged(db: Transaction) -> list[Closed]:
    """The first of them."""
    waiting = windows.select().where(windows.c.logged == sa.false())
    return _closed(db, waiting.order_by(windows.c.number).limit(_AT_ONCE))


def mark_logged(db: Transaction, closed: list[Closed]) -> None:
    """Unless a window has been measured again since."""
    same = windows.c.number == sa.bindparam("which"), windows.c.measured == sa.bindparam("when")
    db.execute(
        windows.update().where(*same).values(logged=True),
        [{"which": window.record.number, "when": window.measured} for window in closed],
    )


def _where(db: Transaction, *conditions: sa.ColumnElement[bool]) -> list[Closed]:
    return _closed(db, windows.select().where(*conditions).order_by(windows.c.number))


def _closed(db: Transaction, query: sa.Select[Any]) -> list[Closed]:
    return [
        Closed(Window.model_validate(w.record), w.start, w.stop, w.measured, w.scores, w.baseline, w.alarm)
        for w in db.execute(query)
    ]
