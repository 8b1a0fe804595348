"""truegauge up"""

import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from truegauge.errors import InputError
from truegauge_flows.cli import output
from truegauge_flows.cli.options import Config, Json

if TYPE_CHECKING:
    from truegauge_flows.local.servers import Running
    from truegauge_tasks.project import Project

Port = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=65535))]


def up(
    *, prefect_port: Port = 4200, mlflow_port: Port = 5000, config: Config = None, json: Json = False
) -> None:
    """Run Prefect, the MLflow UI and the project's schedules on this machine, until Ctrl-C.

    Example: `truegauge up --mlflow-port 5001`

    Parameters
    ----------
    prefect_port
        The port of Prefect's server. None is started if PREFECT_API_URL names one.
    mlflow_port
        The port of MLflow's server. None is started if MLFLOW_TRACKING_URI names one.
    """
    from truegauge_tasks.alerts import failures, services
    from truegauge_tasks.project import load_project

    project = load_project(config, required=False)
    if not project.state.is_dir():
        load_project(config)  # with neither a project file nor earlier runs, this is the wrong folder
    if sys.platform == "win32":
        raise InputError("`truegauge up` needs Linux or macOS. On Windows, run it under WSL.")
    services.check(project.settings.alerts.urls)
    output.note("Starting. This can take a minute.")
    from truegauge_flows.local import servers

    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), servers.running(project, prefect_port, mlflow_port) as running:
        _show(project, running, json=json)
        failures.worked(project, "up")
        try:
            servers.keep_running(project, running.services, output.note)
        finally:
            output.note("Stopping.")


def _show(project: "Project", running: "Running", *, json: bool) -> None:
    schedule = project.settings.schedule
    if json:
        addresses = {"prefect": running.prefect, "prefect_api": running.prefect_api, "mlflow": running.mlflow}
        output.emit(addresses | {"schedule": schedule.model_dump()})
    else:
        output.say(f"Prefect: {running.prefect}\nMLflow:  {running.mlflow}")
        jobs = schedule.model_dump(exclude={"timezone"}, exclude_none=True)
        for job, when in jobs.items():
            output.say(f"Schedule of {job}: {when} ({schedule.timezone})")
        if not jobs:
            output.say(f'Nothing is scheduled. Set monitor = "15m" in [schedule] of {project.file.name}.')
    sys.stdout.flush()
    output.note("Ctrl-C stops it all.")
