"""Alerts for work that nobody watches: one when a job starts to fail, and one when it works again.

They are kept in a file and not in the store, which may be what failed.
"""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from filelock import FileLock

from truegauge import wording
from truegauge.lifecycle.policy.actions import Severity
from truegauge_tasks import links
from truegauge_tasks.alerts.delivery import Alert, Receivers
from truegauge_tasks.alerts.services import LONGEST_BODY, shortened
from truegauge_tasks.project import Project
from truegauge_tasks.secrets import without_secrets

_FILE = "failures.json"
_MOST_WAITING = 10
_LONGEST_REASON = 500
_FILE_BYTES = 32_768


def note(project: Project, job: str, reason: str) -> None:
    """Remember that a job fails, and send no alert."""
    with _record(project, deliver=False) as record:
        record["reasons"][job] = shortened(without_secrets(reason), _LONGEST_REASON)
        record["noted"] = [*dict.fromkeys([*record["noted"], job])]


def failed(project: Project, job: str, reason: str) -> None:
    note(project, job, reason)
    with _record(project) as record:
        if job not in record["failing"]:
            record["failing"].append(job)
            body = f"{wording.sentence(reason)} No more alerts follow until it works again."
            _add(record, f"{job} failed", body, "failure", job)


def worked(project: Project, job: str, *, deliver: bool = True) -> bool:
    """Whether it had been failing."""
    if job not in standing(project):
        return False
    with _record(project, deliver=deliver) as record:
        record["noted"] = [each for each in record["noted"] if each != job]
        if job in record["failing"]:
            record["failing"].remove(job)
            _add(record, f"{job} works again", f"The failure of {job} has ended.", "success", None)
    return True


def end_good_run(project: Project, job: str) -> None:
    """Note its time, and send the alerts that wait. This also makes the file while the disk has room."""
    with _record(project) as record:
        record["good_runs"][job] = time.time()


def standing(project: Project) -> dict[str, str]:
    """A sentence on each job that fails."""
    record = _read(project)
    jobs = [*record["failing"], *record["noted"]]
    return {job: sentence(job, record["reasons"].get(job, "Its last run failed.")) for job in jobs}


def good_runs(project: Project) -> dict[str, float]:
    """When each job last worked. That is kept here, since a run with nothing new leaves the store alone."""
    return dict(_read(project)["good_runs"])


def sentence(job: str, reason: str) -> str:
    return wording.sentence(f"{job}: {shortened(without_secrets(reason), _LONGEST_REASON)}")


def mute(project: Project, until: float) -> None:
    with _record(project) as record:
        record["muted_until"] = until


def _add(record: dict[str, Any], subject: str, body: str, level: Severity, topic: str | None) -> None:
    alert = vars(
        Alert(subject, shortened(without_secrets(body), LONGEST_BODY), time.time(), [], level, topic)
    )
    record["waiting"] = [*record["waiting"], alert][-_MOST_WAITING:]


def _empty() -> dict[str, Any]:
    """Jobs are `noted` when they fail, and `failing` once that has been alerted."""
    return {"noted": [], "failing": [], "reasons": {}, "waiting": [], "pages": {}, "good_runs": {}}


def _read(project: Project) -> dict[str, Any]:
    record = _empty()
    with suppress(OSError, ValueError):
        record |= json.loads((project.state / _FILE).read_bytes())
    return record


@contextmanager
def _record(project: Project, *, deliver: bool = True) -> Iterator[dict[str, Any]]:
    """Afterwards, delivers what waits. Where no file can be kept, every failure is news."""
    record = _empty()
    path, file = project.state / _FILE, None
    with ExitStack() as stack:
        with suppress(OSError, ValueError):
            project.state.mkdir(exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock")))
            path.touch()
            file = stack.enter_context(path.open("r+b", buffering=0))
            record |= json.loads(file.read())
        yield record
        # The path and no link, since MLflow may be what failed.
        waiting = []
        receivers = Receivers(project.settings, record["pages"], record["failing"], links.page_path(project))
        for alert in record["waiting"]:
            if deliver and record.get("muted_until", 0) <= time.time():
                alert["delivered"] += receivers.deliver(Alert(**alert))
            if receivers.owes(alert["delivered"]):
                waiting.append(alert)
        if file is not None:
            # Padded and overwritten in place, which takes no new room on a full disk.
            with suppress(OSError):
                file.seek(0)
                file.write(json.dumps(record | {"waiting": waiting}).encode().ljust(_FILE_BYTES))
                file.truncate()
