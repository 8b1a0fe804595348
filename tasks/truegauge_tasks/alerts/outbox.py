"""Delivers the alerts on the record, in order, to every receiver that does not have them yet."""

import time
from datetime import UTC, datetime

from truegauge.lifecycle.policy.actions import kind_of
from truegauge.lifecycle.verdict import Verdict
from truegauge_tasks import links
from truegauge_tasks.alerts.delivery import Alert, Receivers
from truegauge_tasks.project import MONITOR_PAGE, Project
from truegauge_tasks.store import decisions, facts, quarantine
from truegauge_tasks.store.database import Store, Transaction
from truegauge_tasks.store.decisions import Entry

BACKLOG = "undelivered alerts"  # the fact that says how many were left after the last try
PRODUCTION_RUN = "production run"  # the fact that says where in MLflow the monitoring page lies


def muted_until(db: Transaction) -> str | None:
    until = facts.get(db, "muted until")
    if until is None or until <= time.time():
        return None
    return datetime.fromtimestamp(until, UTC).isoformat(timespec="seconds")


def page_link(db: Transaction, project: Project) -> str | None:
    """The monitoring page in MLflow, when a server shows it."""
    server, run = links.mlflow_ui(project), facts.get(db, PRODUCTION_RUN)
    return links.artifact(links.mlflow_runs(server, *run), MONITOR_PAGE) if server and run else None


def deliver(store: Store, project: Project, verdict: Verdict) -> bool:
    """What a receiver does not take waits for the next run. Returns whether the backlog has changed."""
    with store.lock("alerts"):
        with store.transaction() as db:
            if muted_until(db):
                return False
            due, pages = decisions.alerts_due(db), facts.get(db, "pages") or {}
            standing = {reason.kind for reason in verdict.reasons}
            standing |= {"quarantine"} if quarantine.count(db) else set()
            details = page_link(db, project) or links.page_path(project)
        receivers = Receivers(project.settings, pages, standing, details)
        moves_wait, backlog = False, 0
        for entry in due:
            # A promotion is news once it has happened.
            moves_wait |= not entry.done and entry.kind in decisions.MOVES_ALIAS
            if moves_wait and entry.kind in decisions.MOVES_ALIAS:
                continue
            took = receivers.deliver(_alert(entry, verdict))
            delivered = [*entry.delivered, *took]
            backlog += receivers.owes(delivered)
            if took or not receivers.owes(delivered):
                with store.transaction() as db:
                    decisions.update(db, [entry], delivered=delivered, alert_due=receivers.owes(delivered))
                    facts.put(db, "pages", pages)
        if any(pages.values()):
            receivers.close_ended()
        with store.transaction() as db:
            changed = backlog != (facts.get(db, BACKLOG) or 0)
            facts.put(db, "pages", pages)
            facts.put(db, BACKLOG, backlog)
    return bool(changed)


def _alert(entry: Entry, verdict: Verdict) -> Alert:
    """The action, and then how things stand now, unless that is what the action says."""
    kind = kind_of(entry.kind, harmless=entry.harmless)
    # The record keeps only an action's kind and words, so those show whether "Now" would repeat it.
    is_the_news = any(each.kind == entry.kind and each.text in entry.reason for each in verdict.reasons[:1])
    now = "" if is_the_news else f"Now: {verdict.sentence} "
    body = f"{entry.signed}\n{now}Next: {verdict.next_step.replace('`', '')}"
    return Alert(
        kind.title, body, entry.at, entry.delivered, kind.severity, entry.kind if kind.incident else None
    )
