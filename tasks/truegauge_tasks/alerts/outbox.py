"""Delivers the alerts on the record, in order, to every receiver that does not have them yet."""

import time
from datetime import UTC, datetime

from truegauge.config.project import Settings
from truegauge_tasks.alerts.delivery import Courier
from truegauge_tasks.store import decisions, facts
from truegauge_tasks.store.database import Store, Transaction

_TITLES = {
    "alarm": "alarm", "resolved": "resolved", "promote": "promoted", "adopt": "promoted",
    "rollback": "rolled back", "reject": "challenger not promoted", "hold": "challenger waiting",
    "trial": "trial started", "failed": "retrain failed", "problem": "problem",
    "drift": "drift warning", "refit": "model refitted", "experiment": "experiment concluded",
    "wait": "challenger waiting", "broken": "broken column", "mended": "column mended",
    "new_normal": "new normal", "accept": "accepted", "quarantine": "rows set aside",
}  # fmt: skip


def muted_until(db: Transaction) -> str | None:
    until = facts.get(db, "muted until")
    if until is None or until <= time.time():
        return None
    return datetime.fromtimestamp(until, UTC).isoformat(timespec="seconds")


def deliver(store: Store, settings: Settings) -> None:
    """What a receiver does not take waits for the next run."""
    courier = Courier(settings)
    with store.lock("alerts"):
        with store.transaction() as db:
            due = [] if muted_until(db) else decisions.alerts_due(db)
        moves_wait = False
        for entry in due:
            # A promotion is news once it has happened, and so is the end of the alarm that it brings.
            moves_wait |= not entry.done and entry.kind in decisions.MOVES_ALIAS
            if moves_wait and entry.kind in (*decisions.MOVES_ALIAS, "resolved"):
                continue
            took = courier.deliver(
                _TITLES.get(entry.kind, entry.kind), entry.reason, entry.at, entry.delivered
            )
            delivered = [*entry.delivered, *took]
            if took or not courier.owes(delivered):
                with store.transaction() as db:
                    decisions.update(db, [entry], delivered=delivered, alert_due=courier.owes(delivered))
