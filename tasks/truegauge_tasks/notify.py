"""Tells people, and their own automations, what was decided."""

from prefect.events import emit_event
from prefect.events.worker import EventsWorker

from truegauge_tasks.alerts import outbox
from truegauge_tasks.store import decisions
from truegauge_tasks.task import service_task
from truegauge_tasks.workspace import Workspace

ALARM_EVENT = "truegauge.alarm"


@service_task("Send alerts")
def send_alerts(work: Workspace) -> None:
    name = work.settings.name
    with work.store.transaction() as db:
        events = decisions.undone(db, "event")
    for event in events:
        resource = {"prefect.resource.id": f"truegauge.project.{name}", "prefect.resource.name": name}
        emit_event(ALARM_EVENT, resource, payload={"reason": event.reason, "window": event.after_window})
    if events:
        EventsWorker.drain_all()
        with work.store.transaction() as db:
            decisions.update(db, events, done=True)
    outbox.deliver(work.store, work.settings)
