"""The policy's state and the record of its actions, which always change together."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from truegauge.lifecycle.policy.state import State
from truegauge.wording import byline
from truegauge_tasks.store import facts
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.signature import Signature
from truegauge_tasks.store.tables import actions

MOVES_ALIAS = ("promote", "rollback", "refit")


@dataclass(frozen=True)
class Entry:
    """An action on the record."""

    id: int
    at: float
    after_window: int
    kind: str
    reason: str
    version: int | None
    done: bool
    alert_due: bool
    delivered: list[str]  # the receivers that have its alert
    harmless: bool = False
    actor: str | None = None  # unknown before format 0004
    note: str | None = None

    @property
    def signed(self) -> str:
        """The reason, with who acted and why."""
        return f"{self.reason}\n{byline(self.actor, self.note)}".strip()

    def to_dict(self) -> dict[str, Any]:
        at = datetime.fromtimestamp(self.at, UTC).isoformat(timespec="seconds")
        about = {"version": self.version, "window": self.after_window, "at": at}
        return {"kind": self.kind, "reason": self.reason} | about | {"actor": self.actor, "note": self.note}


def state(db: Transaction) -> State:
    return State.model_validate(facts.get(db, "policy") or {})


def record(
    db: Transaction,
    kind: str,
    reason: str,
    version: int | None = None,
    *,
    alert: bool = False,
    harmless: bool = False,
    window: int | None = None,
) -> None:
    signature: Signature = db.get_execution_options()["signature"]
    db.execute(
        actions.insert().values(
            at=time.time(),
            after_window=state(db).window if window is None else window,
            kind=kind,
            reason=reason.replace("\0", ""),
            version=version,
            done=kind not in (*MOVES_ALIAS, "event"),
            alert_due=alert,
            harmless=harmless,
            delivered=[],
            actor=signature.actor,
            note=signature.note,
        )
    )


def latest_id(db: Transaction) -> int:
    return db.scalar(sa.select(sa.func.max(actions.c.id))) or 0


def last_alert(db: Transaction, kind: str) -> float:
    """When one of that kind was last recorded for sending, or 0."""
    sent = sa.or_(actions.c.alert_due == sa.true(), sa.cast(actions.c.delivered, sa.Text) != "[]")
    return db.scalar(sa.select(sa.func.max(actions.c.at)).where(actions.c.kind == kind, sent)) or 0.0


def since(db: Transaction, action_id: int) -> list[Entry]:
    return _entries(db, actions.c.id > action_id)


def since_window(db: Transaction, window: int) -> list[Entry]:
    return _entries(db, actions.c.after_window >= window)


def of_kinds(db: Transaction, *kinds: str) -> list[Entry]:
    return _entries(db, actions.c.kind.in_(kinds))


def latest_about(db: Transaction, version: int, kinds: tuple[str, ...]) -> Entry | None:
    found = _entries(db, actions.c.version == version, actions.c.kind.in_(kinds))
    return found[-1] if found else None


def undone(db: Transaction, *kinds: str) -> list[Entry]:
    return _entries(db, actions.c.done == sa.false(), actions.c.kind.in_(kinds))


def alerts_due(db: Transaction) -> list[Entry]:
    return _entries(db, actions.c.alert_due == sa.true())


def count_undelivered(db: Transaction) -> int:
    """Alerts and events."""
    return len(alerts_due(db)) + len(undone(db, "event"))


def update(db: Transaction, entries: list[Entry], **values: Any) -> None:
    db.execute(actions.update().where(actions.c.id.in_([entry.id for entry in entries])).values(**values))


def _entries(db: Transaction, *conditions: sa.ColumnElement[bool]) -> list[Entry]:
    found = db.execute(actions.select().where(*conditions).order_by(actions.c.id))
    return [Entry(**row) for row in found.mappings()]
