"""Closed windows."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from truegauge.lifecycle.row_log import ClosedWindow, Scores
from truegauge.monitoring.records import Window
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.tables import windows

_AT_ONCE = 1000


def save(db: Transaction, closed: Sequence[ClosedWindow]) -> None:
    values = [
        vars(window)
        | {"number": window.record.number, "stale": False, "logged": False}
        | {"record": window.record.model_dump(mode="json")}
        for window in closed
    ]
    numbers = [{"old": window.record.number} for window in closed]
    db.execute(windows.delete().where(windows.c.number == sa.bindparam("old")), numbers)
    db.execute(windows.insert(), values)


def save_alarms(db: Transaction, closed: Sequence[ClosedWindow]) -> None:
    values = [
        {"which": each.record.number, "baseline": each.baseline, "alarm": each.alarm} for each in closed
    ]
    db.execute(windows.update().where(windows.c.number == sa.bindparam("which")), values)


def between(db: Transaction, first: int, last: int) -> list[ClosedWindow]:
    return _where(db, windows.c.number.between(first, last))


def open_from(db: Transaction) -> int:
    """The first row that is in no closed window."""
    return db.scalar(sa.select(sa.func.max(windows.c.stop))) or 0


def last_measured(db: Transaction) -> float | None:
    moment: float | None = db.scalar(sa.select(sa.func.max(windows.c.measured)))
    return moment


def stops(db: Transaction) -> list[int]:
    return list(db.scalars(sa.select(windows.c.stop).order_by(windows.c.number)))


def served(db: Transaction) -> list[tuple[int, list[int], Scores]]:
    """Each window's number, the versions that served it, and the scores of all that scored it."""
    found = db.execute(
        sa.select(windows.c.number, windows.c.record["model_version"].as_string(), windows.c.scores)
    )
    return [
        (number, [int(each) for each in (by or "").split(",") if each], scores)
        for number, by, scores in found
    ]


def stale(db: Transaction, start: int) -> list[ClosedWindow]:
    return _where(db, windows.c.stale == sa.true(), windows.c.start >= start)


def unlogged(db: Transaction) -> list[ClosedWindow]:
    """The first of them."""
    waiting = windows.select().where(windows.c.logged == sa.false())
    return _closed(db, waiting.order_by(windows.c.number).limit(_AT_ONCE))


def last_logged(db: Transaction) -> int:
    return db.scalar(sa.select(sa.func.max(windows.c.number)).where(windows.c.logged == sa.true())) or 0


def mark_logged(db: Transaction, closed: list[ClosedWindow]) -> None:
    """Unless a window has been measured again since."""
    same = windows.c.number == sa.bindparam("which"), windows.c.measured == sa.bindparam("when")
    db.execute(
        windows.update().where(*same).values(logged=True),
        [{"which": window.record.number, "when": window.measured} for window in closed],
    )


def _where(db: Transaction, *conditions: sa.ColumnElement[bool]) -> list[ClosedWindow]:
    return _closed(db, windows.select().where(*conditions).order_by(windows.c.number))


def _closed(db: Transaction, query: sa.Select[Any]) -> list[ClosedWindow]:
    return [
        ClosedWindow(
            Window.model_validate(w.record), w.start, w.stop, w.measured, w.scores, w.baseline, w.alarm
        )
        for w in db.execute(query)
    ]
