"""truegauge up"""

import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from truegauge.errors import InputError
from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json
from truegauge_flows.cli.overview import PAGE

if TYPE_CHECKING:
    from truegauge_flows.local.servers import Running
    from truegauge_tasks.project import Project

Port = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=65535))]
_SECONDS_BETWEEN_OVERVIEWS = 30
_PAUSED = ". It is paused, and runs only once you resume it in Prefect."


def up(
    *projects: Path,
    prefect_port: Port = 4200,
    mlflow_port: Port = 5000,
    config: Config = None,
    json: Json = False,
) -> None:
    """Run Prefect, the MLflow UI and the project's schedules on this machine, until Ctrl-C.

    Example: `truegauge up --mlflow-port 5001`

    Parameters
    ----------
    projects
        The folders or files of several projects, to run them all and keep an overview page.
    prefect_port
        The port of Prefect's server. None is started if PREFECT_API_URL names one.
    mlflow_port
        The port of MLflow's server. None is started if MLFLOW_TRACKING_URI names one.
        Each further project takes the next port.
    """
    from truegauge_tasks.alerts import failures, services

    loaded = _load([*([config] if config else []), *projects])
    if sys.platform == "win32":
        raise InputError("`truegauge up` needs Linux or macOS. On Windows, run it under WSL.")
    for project in loaded:
        services.check(project.settings.alerts.urls)
    output.note("Starting. This can take a minute.")
    from truegauge_flows.local import servers

    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), servers.running(loaded, prefect_port, mlflow_port) as running:
        for project in loaded:
            failures.worked(project, "up")
        refresh = _overview_writer(loaded)
        refresh()
        _show(loaded, running, json=json)
        try:
            servers.keep_running(loaded, running.services, output.note, refresh)
        finally:
            output.note("Stopping.")


def _load(configs: list[str | Path]) -> list["Project"]:
    from truegauge_tasks.project import load_project

    if not configs:
        here = load_project(None, required=False)
        # With neither a project file nor earlier runs, this is the wrong folder.
        return [here if here.state.is_dir() else load_project(None)]
    named: dict[str, Project] = {}
    for project in map(load_project, configs):
        other = named.setdefault(project.settings.name, project)
        if other.file != project.file:
            raise InputError(
                f"{other.file} and {project.file} both name their project {project.settings.name!r}. "
                "Prefect needs a name for each."
            )
    return list(named.values())


def _overview_writer(projects: list["Project"]) -> Callable[[], None]:
    due = 0.0

    def refresh() -> None:
        nonlocal due
        if len(projects) > 1 and time.monotonic() >= due:
            from truegauge_tasks.publish.overview import write_overview

            try:
                write_overview([project.file for project in projects], PAGE)
            except OSError as error:  # a full disk must not stop the schedules
                output.note(f"The overview was not written: {error}")
            due = time.monotonic() + _SECONDS_BETWEEN_OVERVIEWS

    return refresh


def _ways_in(project: "Project", mlflow: str) -> list[str]:
    from truegauge_tasks import links
    from truegauge_tasks.errors import Unavailable
    from truegauge_tasks.project import MONITOR_PAGE
    from truegauge_tasks.tracking.client import Tracker

    tracker, runs = Tracker(project), mlflow
    with suppress(Unavailable), tracker.reachable():  # a shared server may be away just now
        runs = tracker.link() or mlflow
    return [
        f"MLflow runs: {runs}",
        f"MLflow registry: {links.mlflow_registry(links.mlflow_ui(project) or mlflow, project)}",
        f"Monitoring page: {project.report(MONITOR_PAGE)}",
    ]


def _show(projects: list["Project"], running: "Running", *, json: bool) -> None:
    overview = PAGE.resolve() if len(projects) > 1 else None
    if json:
        each = [
            {"name": one.name, "mlflow": running.mlflow[one.name], "schedule": one.schedule.model_dump()}
            | {"paused": running.paused[one.name]}
            for one in (project.settings for project in projects)
        ]
        addresses = {"prefect": running.prefect, "prefect_api": running.prefect_api, "overview": overview}
        output.emit(addresses | {key: each[0][key] for key in ("mlflow", "schedule")} | {"projects": each})
    else:
        output.say(f"Prefect: {running.prefect}" + (f"\nOverview: {overview}" if overview else ""))
        for project in projects:
            name, schedule = project.settings.name, project.settings.schedule
            if overview:
                output.say(f"\n{name}")
            for line in _ways_in(project, running.mlflow[name]):
                output.say(line)
            jobs = schedule.model_dump(exclude={"timezone"}, exclude_none=True)
            for job, when in jobs.items():
                paused = _PAUSED if job in running.paused[name] else ""
                output.say(f"Schedule of {job}: {when} ({schedule.timezone}){paused}")
            if not jobs:
                output.say(f'Nothing is scheduled. Set monitor = "15m" in [schedule] of {project.file.name}.')
    sys.stdout.flush()
    output.note("Ctrl-C stops it all.")
