"""Notices runs whose process died, which Prefect and MLflow would show as running for ever.

A run holds a locked file. A file that nobody holds is a run that did not finish.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import UUID

from filelock import FileLock, Timeout
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowFilter, FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.states import Crashed

from truegauge_tasks.alerts import failures
from truegauge_tasks.errors import Unavailable
from truegauge_tasks.project import Project

FLOW_PREFIX = "truegauge-"
DIED = "Its process died, as from kill -9, a lack of memory or a power cut."
_SECONDS_TO_DRAIN = 30
_UNDER_WAY = {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}


@contextmanager
def supervised(project: Project, run: str | UUID) -> Iterator[None]:
    """`run` is the flow run's id, or the name that it is about to be created with."""
    file = _folder(project) / f"{run}.lock"
    with _guard(project):
        _close_dead_runs(project)
        _close_late_tasks()
        held = FileLock(file)
        held.acquire()
    try:
        yield
        drain(EventsWorker)  # tasks report by events, which a kill would lose
        with _guard(project):
            held.release()  # Windows cannot delete an open file
            file.unlink(missing_ok=True)
    finally:
        held.release()


def drain(worker: type[EventsWorker | APILogWorker]) -> None:
    """Waits until it has sent everything. Where an event loop runs, as in a notebook, Prefect would not."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(worker.drain_all, timeout=_SECONDS_TO_DRAIN).result()


def close_orphans(project: Project, deployments: list[UUID]) -> None:
    """For a runner that starts. What the last one left under way would keep its slot from new runs."""
    ours = FlowRunFilter.model_validate(_UNDER_WAY | {"deployment_id": {"any_": deployments}})
    with _guard(project), get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=ours):
            (_folder(project) / f"{run.id}.lock").touch()
        _close_dead_runs(project)


def _folder(project: Project) -> Path:
    return project.state / "running"


def _guard(project: Project) -> FileLock:
    """Without it, a file that is created but not yet locked would pass for a dead run's."""
    _folder(project).mkdir(parents=True, exist_ok=True)
    return FileLock(project.state / "running.lock")


def _close_dead_runs(project: Project) -> None:
    dead = [file for file in _folder(project).glob("*.lock") if not _held(file)]
    if not dead:
        return
    from truegauge_tasks.tracking.client import Tracker
    from truegauge_tasks.tracking.runs import end_abandoned_runs

    with get_client(sync_client=True) as client:
        for file in dead:
            for run in client.read_flow_runs(flow_run_filter=_identified_by(file.stem)):
                _close(client, project, run)
    for file in dead[1:]:
        file.unlink()
    with suppress(Unavailable):  # the last file stays until MLflow is back
        end_abandoned_runs(Tracker(project))
        dead[0].unlink()


def _close_late_tasks() -> None:
    """Prefect records tasks with a delay, so one may appear as running after its run was closed."""
    crashed = {"state": {"type": {"any_": ["CRASHED"]}}}
    with get_client(sync_client=True) as client:
        for task in client.read_task_runs(
            flow_filter=FlowFilter.model_validate({"name": {"like_": FLOW_PREFIX}}),
            flow_run_filter=FlowRunFilter.model_validate(crashed),
            task_run_filter=TaskRunFilter.model_validate(_UNDER_WAY),
        ):
            client.set_task_run_state(task.id, Crashed(message=DIED), force=True)


def _held(file: Path) -> bool:
    try:
        with FileLock(file, blocking=False):
            pass
    except Timeout:
        return True
    file.touch()  # some releases of filelock delete what they unlock
    return False


def _identified_by(stem: str) -> FlowRunFilter:
    try:
        return FlowRunFilter.model_validate({"id": {"any_": [UUID(stem)]}})
    except ValueError:
        return FlowRunFilter.model_validate({"name": {"any_": [stem]}})


def _close(client: SyncPrefectClient, project: Project, run: FlowRun) -> None:
    if run.state and run.state.is_failed():  # it did not die, and its tasks' last events may be on their way
        return
    subflows = FlowRunFilter.model_validate(_UNDER_WAY | {"parent_flow_run_id": {"any_": [run.id]}})
    for subflow in client.read_flow_runs(flow_run_filter=subflows):
        _close(client, project, subflow)
    tasks = TaskRunFilter.model_validate(_UNDER_WAY | {"flow_run_id": {"any_": [run.id]}})
    for task in client.read_task_runs(task_run_filter=tasks):
        client.set_task_run_state(task.id, Crashed(message=DIED), force=True)
    if not finished(run):
        if run.deployment_id is not None:
            job = client.read_flow(run.flow_id).name.removeprefix(FLOW_PREFIX)
            failures.failed(project, job, f"A scheduled run was cut short. {DIED}")
        client.set_flow_run_state(run.id, Crashed(message=DIED), force=True)


def finished(run: FlowRun) -> bool:
    return run.state is not None and run.state.is_final()
