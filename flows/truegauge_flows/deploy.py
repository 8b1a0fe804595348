"""The flows as deployments."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from threading import Thread
from time import sleep
from typing import cast
from uuid import UUID
from zoneinfo import ZoneInfo

from httpx import HTTPError
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.schedules import Cron, Interval, Schedule
from prefect.types.entrypoint import EntrypointType

from truegauge.config.project import interval
from truegauge.errors import InputError
from truegauge_flows import evaluate_flow, monitor_flow, retrain_flow
from truegauge_flows.local.supervision import FLOW_PREFIX, close_orphans
from truegauge_tasks.addresses import announced
from truegauge_tasks.project import Project, load_project

# Ticks that were missed all start at once, and one run does the work of all.
_ONE_AT_A_TIME = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)
_RUNS_AT_ONCE = 5  # for each project, so that one's retrain never holds up another's monitoring
_SECONDS_BETWEEN_LOOKS = 5
SERVING = "serving"  # a file in the project's state, made once the deployments are registered


# The entry points that deployments name.
evaluate, monitor, retrain = evaluate_flow, monitor_flow, retrain_flow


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
    every = interval(when)
    if every is None:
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
    if other.file == project.file:
        return
    # Servers of `up` share a database in Prefect's home, where only an `up` that still runs matters.
    running = announced(other, "prefect") if own_server else not found.paused
    if running:
        raise InputError(
            f"Prefect runs another project named {name!r}, from {other.file}. "
            "Give this one another `name`, or stop that one and pause its deployments."
        )


def paused_jobs(project: Project) -> list[str]:
    """Those whose schedule a person has switched off in Prefect. A restart leaves it off."""
    paused = []
    with get_client(sync_client=True) as client:
        for job in project.settings.schedule.model_dump(exclude={"timezone"}, exclude_none=True):
            found = client.read_deployment_by_name(f"{FLOW_PREFIX}{job}/{project.settings.name}")
            if found.paused or not any(schedule.active for schedule in found.schedules):
                paused.append(job)
    return paused


def serve(config: str, *others: str) -> None:
    projects = [load_project(each) for each in (config, *others)]
    runner = Runner(name=projects[0].settings.name, limit=_RUNS_AT_ONCE * len(projects))
    for project in projects:
        added = [cast(UUID, runner.add_deployment(deployment)) for deployment in deployments(project)]
        close_orphans(project, added)
    (projects[0].state / SERVING).touch()
    for project in projects:
        Thread(target=follow_schedule, args=[project], daemon=True).start()
    asyncio.run(runner.start())


def follow_schedule(project: Project) -> None:
    """The deployments keep their ids, so the runner and its runs go on."""
    while True:
        sleep(_SECONDS_BETWEEN_LOOKS)
        # Runs report a fault in the file, `up` restarts its server, and the next look tries again.
        with suppress(InputError, OSError, HTTPError):
            edited = load_project(project.file).settings.schedule
            if edited != project.settings.schedule:
                changed = replace(project, settings=project.settings.updated(schedule=edited))
                for deployment in deployments(changed):
                    deployment.apply()
                project = changed
