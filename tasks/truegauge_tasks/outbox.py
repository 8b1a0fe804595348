"""Delivers the alerts on the record, in order, to every receiver that does not have them yet."""

from truegauge_tasks import alerts
from truegauge_tasks.store import decisions
from truegauge_tasks.store.database import Store

_TITLES = {
    "alarm": "alarm", "resolved": "resolved", "promote": "promoted", "adopt": "promoted",
    "rollback": "rolled back", "reject": "challenger not promoted", "hold": "challenger waiting",
    "trial": "trial started", "failed": "retrain failed", "problem": "data problem",
    "drift": "drift warning", "refit": "model refitted", "experiment": "experiment concluded",
}  # fmt: skip


def deliver(store: Store) -> int:
    """Returns how many alerts are left for the next run."""
    settings = store.project.settings
    receivers = {alerts.receiver(url): url for url in settings.alerts.urls}
    away: set[str] = set()
    with store.lock("alerts"):
        with store.transaction() as db:
            due = decisions.alerts_due(db)
        left, moves_wait = len(due), False
        for entry in due:
            # A promotion is news once it has happened, and so is the end of the alarm that it brings.
            moves_wait |= not entry.done and entry.kind in decisions.MOVES_ALIAS
            if moves_wait and entry.kind in (*decisions.MOVES_ALIAS, "resolved"):
                continue
            title = f"{settings.name}: {_TITLES.get(entry.kind, entry.kind)}"
            delivered = set(entry.delivered)
            for name in receivers.keys() - delivered - away:
                if alerts.send(receivers[name], title, entry.reason):
                    delivered.add(name)
                    with store.transaction() as db:
                        decisions.update(db, [entry], delivered=sorted(delivered))
                else:
                    away.add(name)
            if delivered >= receivers.keys():
                left -= 1
                with store.transaction() as db:
                    decisions.update(db, [entry], alert_due=False)
    return left
