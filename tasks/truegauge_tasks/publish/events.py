"""Sends an event to Prefect for each alarm on a model that is served elsewhere."""

from datetime import UTC, datetime
from uuid import NAMESPACE_URL, uuid5

import httpx
from prefect.client.orchestration import get_client

from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import decisions
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.task import service_task

ALARM_EVENT = "truegauge.alarm"


@service_task("Send events")
def send_events(work: Workspace) -> None:
    with work.store.transaction() as db:
        events = decisions.undone(db, "event")
    for event in events:
        if not post_event(work.settings.name, event):
            return
        with work.store.transaction() as db:
            decisions.update(db, [event], done=True)


def post_event(name: str, entry: Entry) -> bool:
    """Whether Prefect took it. `emit_event` uses a WebSocket, and never tells."""
    event = {
        "id": str(uuid5(NAMESPACE_URL, f"{name}/{entry.id}/{entry.at}")),
        "occurred": datetime.now(UTC).isoformat(),
        "event": ALARM_EVENT,
        "resource": {"prefect.resource.id": f"truegauge.project.{name}", "prefect.resource.name": name},
        "payload": {"reason": entry.reason, "window": entry.after_window},
    }
    try:
        with get_client(sync_client=True) as client:
            return client.request("POST", "/events", json=[event]).is_success
    except httpx.HTTPError:
        return False
