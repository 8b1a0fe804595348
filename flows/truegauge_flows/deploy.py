"""The flows as deployments. Prefect stores their parameters, so they take only the project file's path."""

import asyncio
import sys
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, cast
from uuid import UUID
from zoneinfo import ZoneInfo

from prefect import Flow, flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy, FlowRun, State
from prefect.client.schemas.sorting import FlowRunSort
from prefect.context import FlowRunContext
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.schedules import Cron, Interval, Schedule
from prefect.types.entrypoint import EntrypointType

from truegauge.arrays import silent
from truegauge.config.operations import interval
from truegauge.errors import InputError
from truegauge_flows import checks
from truegauge_flows.runtime import as_failure, step
from truegauge_flows.supervision import FLOW_PREFIX, close_orphans, finished, supervised
from truegauge_tasks import failures
from truegauge_tasks.addresses import announced
from truegauge_tasks.errors import Unloadable
from truegauge_tasks.project import Project, load_alerts, load_project

# Ticks that were missed all start at once, and one run does the work of all.
_ONE_AT_A_TIME = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)
_LONGEST_WAIT_FOR_A_RETRAIN = timedelta(minutes=30)
SERVING = "serving"  # a file in the project's state, made once the deployments are registered


def _crashed(flow: Flow[Any, Any], flow_run: FlowRun, state: State[Any]) -> None:
    """Prefect calls this in the runner or worker when a run's process has died."""
    reason = f"A scheduled run was cut short. {state.message}"
    failures.failed(load_alerts(flow_run.parameters["config"]), flow.name.removeprefix(FLOW_PREFIX), reason)


def _timed_out(flow: Flow[Any, Any], flow_run: FlowRun, state: State[Any]) -> None:
    if state.name == "TimedOut":
        _crashed(flow, flow_run, state)


@flow(name=FLOW_PREFIX + "evaluate", on_crashed=[_crashed], persist_result=False)
def evaluate(config: str) -> None:
    """Validate candidates, choose one, refit it on all rows and register it."""

    def work(project: Project) -> str:
        from truegauge_flows import offline

        history = step("Read the data", checks.training_rows, project)
        done = offline.evaluate(project, history, silent)
        return " ".join(action.reason for action in done.actions) or "Nothing new to register."

    _unattended("evaluate", config, work)


@flow(
    name=FLOW_PREFIX + "monitor",
    on_crashed=[_crashed],
    on_failure=[_timed_out],
    timeout_seconds=6 * 3600,  # a run that hangs would have every later tick cancelled
    persist_result=False,
)
def monitor(config: str) -> None:
    """Score new production rows, join labels, alert, and start a retrain when the model has decayed."""

    def work(project: Project) -> str:
        from truegauge_flows import online

        checks.check_monitor(project)
        done = online.monitor(project, silent, hand_over)
        return " ".join([done.summary, *(action.reason for action in done.actions)])

    _unattended("monitor", config, work)


@flow(name=FLOW_PREFIX + "retrain", on_crashed=[_crashed], persist_result=False)
def retrain(config: str) -> None:
    """Train the challenger that monitoring asked for. Does nothing when none is asked for."""

    def work(project: Project) -> str:
        from truegauge_flows import retrain

        retrain.retrain(project, silent)
        return "Done."

    _unattended("retrain", config, work)


def _unattended(job: str, config: str, work: Callable[[Project], str]) -> None:
    project = load_alerts(config)
    try:
        project = load_project(config)
        with supervised(project, _this_run().id):
            outcome = work(project)
    except Exception as error:  # whatever it is, someone has to hear of it
        failure = as_failure(error)
        _tell(job, f"Failed: {failure}")
        if job != "monitor" or not isinstance(error, Unloadable):  # monitoring has its own alert for that
            failures.failed(project, job, f"A scheduled run failed: {failure}")
        raise failure from None
    _tell(job, outcome)
    failures.worked(project, job)


def _tell(job: str, outcome: str) -> None:
    print(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC  {job}: {outcome}", file=sys.stderr, flush=True)


def _this_run() -> FlowRun:
    context = FlowRunContext.get()
    assert context is not None and context.flow_run is not None
    return context.flow_run


def hand_over() -> bool:
    """Start the retrain deployment named like this run's own. False leaves the retrain to this run."""
    this = _this_run()
    if this.deployment_id is None:
        return False
    with get_client(sync_client=True) as client:
        try:
            name = client.read_deployment(this.deployment_id).name
            deployment = client.read_deployment_by_name(f"{retrain.name}/{name}")
        except ObjectNotFound:
            return False
        latest = client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate({"deployment_id": {"any_": [deployment.id]}}),
            sort=FlowRunSort.EXPECTED_START_TIME_DESC,
            limit=1,
        )
        if latest and not finished(run := latest[0]):
            # One that nobody picks up must not put retraining off for ever. If it is only slow, it holds
            # the training lock, and a second does nothing.
            return run.created is not None and datetime.now(UTC) - run.created < _LONGEST_WAIT_FOR_A_RETRAIN
        # A key is spent even if its run crashed, so each attempt's key names the attempt before it.
        key = f"after-{latest[0].id if latest else deployment.id}"
        started = client.create_flow_run_from_deployment(
            deployment.id, parameters=this.parameters, idempotency_key=key
        )
    return not finished(started)


def deployments(project: Project) -> list[RunnerDeployment]:
    schedule = project.settings.schedule
    return [
        RunnerDeployment.from_flow(
            job,
            project.settings.name,
            schedules=[] if when is None else [_schedule(when, schedule.timezone)],
            concurrency_limit=_ONE_AT_A_TIME,
            parameters={"config": str(project.file)},
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        for job, when in ((evaluate, schedule.evaluate), (monitor, schedule.monitor), (retrain, None))
    ]


def _schedule(when: str, zone: str) -> Schedule:
    if (every := interval(when)) is None:
        return Cron(when, timezone=zone)
    # Counted from a Monday's midnight, so that a restart moves no tick.
    return Interval(every, anchor_date=datetime(2024, 1, 1, tzinfo=ZoneInfo(zone)), timezone=zone)


def refuse_namesake(project: Project, *, own_server: bool) -> None:
    """Deployments are named after their project, and the later of two would replace the earlier."""
    name = project.settings.name
    with get_client(sync_client=True) as client:
        try:
            found = client.read_deployment_by_name(f"{monitor.name}/{name}")
        except ObjectNotFound:
            return
    other = replace(project, file=Path(found.parameters.get("config", project.file)))
    # Servers of `up` share a database in Prefect's home, where only an `up` that still runs matters.
    if other.file != project.file and (announced(other, "prefect") if own_server else not found.paused):
        raise InputError(
            f"Prefect runs another project named {name!r}, from {other.file}. "
            "Give this one another `name`, or stop that one and pause its deployments."
        )


def serve(config: str) -> None:
    project = load_project(config)
    runner = Runner(name=project.settings.name)
    added = [cast(UUID, runner.add_deployment(deployment)) for deployment in deployments(project)]
    close_orphans(project, added)
    (project.state / SERVING).touch()
    asyncio.run(runner.start())
