"""Alerts for work that nobody watches: one when a job starts to fail, and one when it works again.

They are kept in a file and not in the store, which may be what failed.
"""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from filelock import FileLock

from truegauge_tasks import links
from truegauge_tasks.alerts.delivery import Alert, Courier
from truegauge_tasks.alerts.services import LONGEST_BODY, Level, shortened
from truegauge_tasks.project import Project
from truegauge_tasks.secrets import without_secrets

_FILE = "failures.json"
_MOST_WAITING = 10
_LONGEST_REASON = 500
_FILE_BYTES = 32_768


def failed(project: Project, job: str, reason: str) -> None:
    with _record(project) as record:
        record.setdefault("reasons", {})[job] = shortened(without_secrets(reason), _LONGEST_REASON)
        if job not in record["failing"]:
            record["failing"].append(job)
            body = f"{reason.rstrip('.')}. No more alerts follow until it works again."
            _add(record, f"{job} failed", body, "failure", job)


def worked(project: Project, job: str) -> bool:
    """Whether it had been failing."""
    with _record(project) as record:
        had_failed: bool = job in record["failing"]
        if had_failed:
            record["failing"].remove(job)
            _add(record, f"{job} works again", f"The failure of {job} has ended.", "success", None)
    return had_failed


def standing(project: Project) -> list[str]:
    """A sentence on each job that fails."""
    try:
        record = json.loads((project.state / _FILE).read_bytes())
    except (OSError, ValueError):
        return []
    return [
        sentence(job, record.get("reasons", {}).get(job, "Its last run failed.")) for job in record["failing"]
    ]


def sentence(job: str, reason: str) -> str:
    return f"{job}: {shortened(without_secrets(reason), _LONGEST_REASON).rstrip('.')}."


def mute(project: Project, until: float) -> None:
    with _record(project) as record:
        record["muted_until"] = until


def _add(record: dict[str, Any], subject: str, body: str, level: Level, topic: str | None) -> None:
    alert = vars(
        Alert(subject, shortened(without_secrets(body), LONGEST_BODY), time.time(), [], level, topic)
    )
    record["waiting"] = [*record["waiting"], alert][-_MOST_WAITING:]


@contextmanager
def _record(project: Project) -> Iterator[dict[str, Any]]:
    """Afterwards, delivers what waits. Where no file can be kept, every failure is news."""
    record: dict[str, Any] = {"failing": [], "waiting": []}
    path, file = project.state / _FILE, None
    with ExitStack() as stack:
        with suppress(OSError, ValueError):
            project.state.mkdir(exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock")))
            path.touch()
            file = stack.enter_context(path.open("r+b", buffering=0))
            record = json.loads(file.read())
        yield record
        # The path and no link, since MLflow may be what failed.
        pages, waiting = record.setdefault("pages", {}), []
        courier = Courier(project.settings, pages, record["failing"], links.page_path(project))
        for alert in record["waiting"]:
            if record.get("muted_until", 0) <= time.time():
                alert["delivered"] += courier.deliver(Alert(**alert))
            if courier.owes(alert["delivered"]):
                waiting.append(alert)
        if file is not None:
            # Padded and overwritten in place, which takes no new room on a full disk.
            with suppress(OSError):
                file.seek(0)
                file.write(json.dumps(record | {"waiting": waiting}).encode().ljust(_FILE_BYTES))
                file.truncate()
