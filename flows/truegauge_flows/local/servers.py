"""The processes of `truegauge up`: Prefect, MLflow, and the runner of the schedules."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from prefect.settings import get_current_settings

from truegauge.errors import InputError
from truegauge_flows import deploy
from truegauge_flows.local.prefect_server import answers, prefect_database_lock, prefect_server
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
                [*_PYTHON, "-m", "truegauge_flows.local.lifeline", *_PYTHON, *self.arguments],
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
    mlflow: str
    services: list[Service]


@contextmanager
def running(project: Project, prefect_port: int, mlflow_port: int) -> Iterator[Running]:
    """Start whatever the user's settings do not name already, and stop it all afterwards."""
    settings, own = get_current_settings(), dict[Server, str]()
    tracking = os.environ.get("MLFLOW_TRACKING_URI") or "sqlite"
    if settings.api.url is None:
        own["prefect"] = f"http://{_HOST}:{prefect_port}/api"
    if tracking.startswith(_DATABASES):
        own["mlflow"] = f"http://{_HOST}:{mlflow_port}"
    api = settings.api.url or own["prefect"]
    services: list[Service] = []
    with announce(project, own), ExitStack() as stack:

        def start(service: Service) -> Service:
            services.append(service)
            stack.callback(service.stop)
            service.start()
            return service

        with ExitStack() as ports:
            for server, port in (("prefect", prefect_port), ("mlflow", mlflow_port)):
                if server in own:
                    ports.enter_context(_bind(server, port))
        (project.state / "logs").mkdir(exist_ok=True)
        with prefect_database_lock():
            prefect = start(_prefect(project, prefect_port)) if "prefect" in own else None
            if "mlflow" in own:
                start(_mlflow(project, mlflow_port))
            if prefect is not None:
                prefect.wait_until_ready()
        with prefect_server(project):
            if project.file.is_file():
                deploy.refuse_namesake(project, own_server=prefect is not None)
                start(_runner(project, api))
        for service in services:
            service.wait_until_ready()
        ui = api.removesuffix("/api") if prefect else settings.ui_url or api
        mlflow = own.get("mlflow") or os.environ.get("TRUEGAUGE_MLFLOW_UI") or tracking
        yield Running(without_secrets(ui), without_secrets(api), without_secrets(mlflow), services)


def keep_running(project: Project, services: list[Service], tell: Callable[[str], None]) -> None:
    """Start again whatever stops, until interrupted. Nobody may be watching, so it alerts as well."""
    while project.state.is_dir():
        if stopped := next((service for service in services if not service.running), None):
            tell(news := f"{stopped.name} stopped, and is being started again. {stopped.where_to_look}")
            failures.failed(project, "up", news)
            try:
                stopped.stop()
                stopped.start()
                stopped.wait_until_ready()
            except (Unavailable, OSError):
                time.sleep(_SECONDS_BETWEEN_RESTARTS)
            if all(service.running for service in services):
                failures.worked(project, "up")
        time.sleep(1)
    gone = f"The folder {project.state} is gone. Run `truegauge up` where the project is now."
    failures.failed(project, "up", gone)
    raise Unavailable(gone)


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


def _runner(project: Project, api: str) -> Service:
    serving = project.state / deploy.SERVING
    serving.unlink(missing_ok=True)

    def ready() -> bool:
        if found := serving.exists():
            serving.unlink()
        return found

    serve = "import sys; from truegauge_flows.deploy import serve; serve(sys.argv[1])"
    return Service("The scheduler", ["-c", serve, str(project.file)], {"PREFECT_API_URL": api}, ready)
