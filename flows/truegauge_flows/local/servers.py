"""The processes of `truegauge up`: Prefect, MLflow, and the runner of the schedules."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from prefect.settings import get_current_settings

from truegauge.errors import InputError
from truegauge_flows import deploy
from truegauge_flows.local.prefect_server import answers, prefect_server
from truegauge_flows.local.temporary_server import database_lock
from truegauge_tasks.addresses import Server, announce
from truegauge_tasks.alerts import failures
from truegauge_tasks.errors import Unavailable
from truegauge_tasks.project import Project
from truegauge_tasks.secrets import without_secrets

_HOST = "127.0.0.1"
_PYTHON = (sys.executable, "-P")  # nothing is imported from the current folder
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_SECONDS_TO_START = 600
_SECONDS_BETWEEN_RESTARTS = 30


@dataclass
class Service:
    name: str
    arguments: list[str]  # of Python
    environment: dict[str, str]
    ready: Callable[[], bool]
    log: Path | None = None  # without one it writes to our standard error
    _process: subprocess.Popen[bytes] | None = field(default=None, init=False)

    def start(self) -> None:
        with nullcontext(sys.__stderr__) if self.log is None else self.log.open("a") as log:
            self._process = subprocess.Popen(
                [*_PYTHON, "-m", "truegauge_tasks.lifeline", *_PYTHON, *self.arguments],
                env=os.environ | self.environment,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C reaches only us, and we stop them in order
            )

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def where_to_look(self) -> str:
        return f"See {self.log or 'the output of `truegauge up`'}."

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _SECONDS_TO_START
        while not self.ready():
            if not self.running or time.monotonic() > deadline:
                raise Unavailable(f"{self.name} did not start. {self.where_to_look}")
            time.sleep(0.25)

    def stop(self) -> None:
        if self._process is not None:
            self._process.communicate()


@dataclass(frozen=True)
class Running:
    prefect: str
    prefect_api: str
    mlflow: dict[str, str]  # by the project's name
    services: list[Service]
    paused: dict[str, list[str]]  # the jobs whose schedule is off, by the project's name


@contextmanager
def running(projects: Sequence[Project], prefect_port: int, mlflow_port: int) -> Iterator[Running]:
    """Start whatever the user's settings do not name already, and stop it all afterwards."""
    settings, first = get_current_settings(), projects[0]
    api = settings.api.url or f"http://{_HOST}:{prefect_port}/api"
    folders = list({project.state: project for project in projects}.values())
    ports = _mlflow_ports(folders, mlflow_port)
    mlflow = {state: f"http://{_HOST}:{port}" for state, port in ports.items()}
    services: list[Service] = []
    with ExitStack() as stack:

        def start(service: Service) -> Service:
            services.append(service)
            stack.callback(service.stop)
            service.start()
            return service

        for project in folders:
            own: dict[Server, str] = {} if settings.api.url else {"prefect": api}
            if mlflow:
                own["mlflow"] = mlflow[project.state]
            stack.enter_context(announce(project, own))
            (project.state / "logs").mkdir(exist_ok=True)
        with ExitStack() as bound:
            if not settings.api.url:
                bound.enter_context(_bind("prefect", prefect_port))
            for port in set(ports.values()):
                bound.enter_context(_bind("mlflow", port))
        with database_lock():
            prefect = None if settings.api.url else start(_prefect(first, prefect_port))
            for port, project in {ports[each.state]: each for each in reversed(folders) if ports}.items():
                start(_mlflow(project, port))
            if prefect is not None:
                prefect.wait_until_ready()
        with prefect_server(first):
            if first.file.is_file():
                for project in projects:
                    deploy.refuse_namesake(project, own_server=prefect is not None)
                start(_runner(projects, api))
        for service in services:
            service.wait_until_ready()
        with prefect_server(first):
            paused = {each.settings.name: deploy.paused_jobs(each) for each in projects}
        ui = api.removesuffix("/api") if prefect else settings.ui_url or api
        shared = os.environ.get("TRUEGAUGE_MLFLOW_UI") or os.environ.get("MLFLOW_TRACKING_URI", "")
        shown = {each.settings.name: without_secrets(mlflow.get(each.state, shared)) for each in projects}
        yield Running(without_secrets(ui), without_secrets(api), shown, services, paused)


def _mlflow_ports(folders: Sequence[Project], first: int) -> dict[Path, int]:
    """A server for each folder's own database, one for a shared database, and none beside a shared server."""
    tracking = os.environ.get("MLFLOW_TRACKING_URI")
    if tracking and not tracking.startswith(_DATABASES):
        return {}
    return {project.state: first if tracking else first + at for at, project in enumerate(folders)}


def keep_running(
    projects: Sequence[Project],
    services: list[Service],
    tell: Callable[[str], None],
    tick: Callable[[], None],
) -> None:
    """Start again whatever stops, until interrupted. Nobody may be watching, so it alerts as well."""
    present = list(projects)
    while True:
        for project in [each for each in present if not each.state.is_dir()]:
            gone = f"The folder {project.state} is gone. Run `truegauge up` where the project is now."
            failures.failed(project, "up", gone)
            present.remove(project)
            if not present:
                raise Unavailable(gone)
            tell(gone)
        if stopped := next((service for service in services if not service.running), None):
            _restart(stopped, services, present, tell)
        tick()
        time.sleep(1)


def _restart(
    stopped: Service, services: list[Service], projects: Sequence[Project], tell: Callable[[str], None]
) -> None:
    tell(news := f"{stopped.name} stopped, and is being started again. {stopped.where_to_look}")
    for project in projects:
        failures.failed(project, "up", news)
    try:
        stopped.stop()
        stopped.start()
        stopped.wait_until_ready()
    except (Unavailable, OSError):
        time.sleep(_SECONDS_BETWEEN_RESTARTS)
    if all(service.running for service in services):
        for project in projects:
            failures.worked(project, "up")


def _bind(server: str, port: int) -> AbstractContextManager[socket.socket]:
    try:
        return socket.create_server((_HOST, port))
    except OSError as error:
        setting = "PREFECT_API_URL" if server == "prefect" else "MLFLOW_TRACKING_URI"
        raise InputError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0).lower()}). Choose another with "
            f"--{server}-port, or share a server that runs already by setting {setting}."
        ) from None


def _prefect(project: Project, port: int) -> Service:
    return Service(
        "Prefect",
        ["-m", "prefect", "server", "start", "--host", _HOST, "--port", str(port)],
        {
            "PREFECT_SERVER_UI_API_URL": "/api",
            "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
            # Held in memory, a run's slot would never be given back after a restart.
            "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
        },
        lambda: answers(f"http://{_HOST}:{port}/api/health"),
        project.state / "logs" / "prefect.log",
    )


def _mlflow(project: Project, port: int) -> Service:
    from truegauge_tasks.tracking.client import Tracker

    tracker = Tracker(project)
    with tracker.reachable():
        tracker.client.search_experiments(max_results=1)  # creates the database, or follows a moved folder
    options = ["--host", _HOST, "--port", str(port), "--workers", "1", "--uvicorn-opts=--no-access-log"]
    return Service(
        "MLflow",
        ["-m", "mlflow", "server", *options],
        {
            "MLFLOW_BACKEND_STORE_URI": tracker.uri,  # not an argument, which any user could read
            "MLFLOW_ARTIFACTS_DESTINATION": str(project.state / "shared-artifacts"),
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        },
        lambda: answers(f"http://{_HOST}:{port}/health"),
        project.state / "logs" / "mlflow.log",
    )


def _runner(projects: Sequence[Project], api: str) -> Service:
    serving = projects[0].state / deploy.SERVING
    serving.unlink(missing_ok=True)

    def ready() -> bool:
        if found := serving.exists():
            serving.unlink()
        return found

    serve = "import sys; from truegauge_flows.deploy import serve; serve(*sys.argv[1:])"
    files = [str(project.file) for project in projects]
    return Service("The scheduler", ["-c", serve, *files], {"PREFECT_API_URL": api}, ready)
