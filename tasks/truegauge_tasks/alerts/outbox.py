"""Delivers the alerts on the record, in order, to every receiver that does not have them yet."""

import time
from datetime import UTC, datetime

from truegauge.config.project import Settings
from truegauge_tasks import links
from truegauge_tasks.alerts.delivery import Alert, Courier
from truegauge_tasks.alerts.services import Level
from truegauge_tasks.project import MONITOR_PAGE, Project
from truegauge_tasks.store import decisions, facts, looks, quarantine
from truegauge_tasks.store.database import Store, Transaction

PRODUCTION_RUN = "production run"  # the fact that says where in MLflow the monitoring page lies

_TITLES = {
    "alarm": "alarm", "resolved": "resolved", "promote": "promoted", "adopt": "promoted",
    "rollback": "rolled back", "reject": "challenger not promoted", "hold": "challenger waiting",
    "trial": "trial started", "failed": "retrain failed", "problem": "problem",
    "drift": "drift warning", "refit": "model refitted", "experiment": "experiment concluded",
    "wait": "challenger waiting", "broken": "broken column", "mended": "column mended",
    "new_normal": "new normal", "accept": "accepted", "quarantine": "rows set aside",
}  # fmt: skip
_LEVELS: dict[Level, tuple[str, ...]] = {
    "failure": ("alarm", "problem", "broken", "silence", "failed"),
    "warning": ("drift", "warning", "quarantine", "rollback", "refit", "hold"),
    "success": ("resolved", "mended", "new_normal", "accept"),
}


def muted_until(db: Transaction) -> str | None:
    until = facts.get(db, "muted until")
    if until is None or until <= time.time():
        return None
    return datetime.fromtimestamp(until, UTC).isoformat(timespec="seconds")


def page_link(db: Transaction, project: Project) -> str | None:
    """The monitoring page in MLflow, when a server shows it."""
    server, run = links.mlflow_ui(project), facts.get(db, PRODUCTION_RUN)
    return links.artifact(links.mlflow_runs(server, *run), MONITOR_PAGE) if server and run else None


def deliver(store: Store, project: Project) -> None:
    """What a receiver does not take waits for the next run."""
    settings = project.settings
    with store.lock("alerts"):
        with store.transaction() as db:
            if muted_until(db):
                return
            due, pages = decisions.alerts_due(db), facts.get(db, "pages") or {}
            incidents = _incidents(db, settings)
            details = page_link(db, project) or links.page_path(project)
        standing = [topic for topic, goes_on in incidents.items() if goes_on]
        courier = Courier(settings, pages, standing, details)
        moves_wait = False
        for entry in due:
            # A promotion is news once it has happened, and so is the end of the alarm that it brings.
            moves_wait |= not entry.done and entry.kind in decisions.MOVES_ALIAS
            if moves_wait and entry.kind in (*decisions.MOVES_ALIAS, "resolved"):
                continue
            level: Level = next((level for level, kinds in _LEVELS.items() if entry.kind in kinds), "info")
            topic = entry.kind if entry.kind in incidents else None
            subject = _TITLES.get(entry.kind, entry.kind)
            took = courier.deliver(Alert(subject, entry.reason, entry.at, entry.delivered, level, topic))
            delivered = [*entry.delivered, *took]
            if took or not courier.owes(delivered):
                with store.transaction() as db:
                    decisions.update(db, [entry], delivered=delivered, alert_due=courier.owes(delivered))
                    facts.put(db, "pages", pages)
        if any(pages.values()) and not moves_wait:
            courier.close_ended()
            with store.transaction() as db:
                facts.put(db, "pages", pages)


def _incidents(db: Transaction, settings: Settings) -> dict[str, bool]:
    """The kinds of alert that open an incident, and whether one goes on."""
    state = decisions.state(db)
    experiments = any(looks.experiment_problem(db, name) for name in settings.experiments)
    return {
        "alarm": bool(state.alarms),
        "problem": bool(state.problems) or experiments,
        "broken": any(not each.normal for each in state.breaks),
        "silence": bool(state.silences),
        "drift": bool(state.drifts),
        "warning": bool(state.warnings or state.low_levels),
        "quarantine": quarantine.count(db) > 0,
    }
