"""Running our steps under Prefect, with a temporary server when no other is set."""

import re
import socket
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import ParamSpec, TypeVar
from uuid import uuid4

import httpx
from filelock import FileLock
from prefect import Flow, Task, flow_engine, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings
from prefect.states import Pending

from truegauge.errors import InputError
from truegauge_flows.supervision import FLOW_PREFIX, supervised
from truegauge_tasks.addresses import announced
from truegauge_tasks.errors import Unavailable, detail, without_secrets
from truegauge_tasks.project import Project

P = ParamSpec("P")
R = TypeVar("R")


class RunFailed(Exception):
    """What Prefect is told of an error. It stores messages and tracebacks, which may quote a secret."""


def run_flow(project: Project, name: str, body: Callable[[], R]) -> R:
    """Run `body` as a run of the flow `name`, in this process."""
    run_name = f"{project.settings.name}-{uuid4().hex[:12]}"

    def start(run: Callable[[], None]) -> None:
        flow = Flow(run, name=FLOW_PREFIX + name, persist_result=False)
        # Named from its first moment, so that it can be found whenever its process dies.
        with get_client(sync_client=True) as client:
            created = client.create_flow_run(flow, name=run_name, state=Pending())
        flow_engine.run_flow(flow, created)

    with prefect_server(project), supervised(project, run_name):
        return _out_of_sight(start, body)


def step(name: str, work: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Run `work` as a named task."""

    def start(run: Callable[[], None]) -> None:
        Task(run, name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False)()

    return _out_of_sight(start, lambda: work(*args, **kwargs))


def _out_of_sight(start: Callable[[Callable[[], None]], None], work: Callable[[], R]) -> R:
    """Keep arguments, result and error from Prefect, which would walk through them or store them."""
    results: list[R] = []
    errors: list[Exception] = []

    def run() -> None:
        try:
            results.append(work())
        except Exception as error:  # raised again below
            errors.append(error)
            raise as_failure(error) from None

    with suppress(RunFailed):
        start(run)
    if errors:
        raise errors[0]
    if not results:
        raise Unavailable("Prefect did not start this run. Its UI says why.")
    return results[0]


def as_failure(error: Exception) -> RunFailed:
    """Call it inside a run, whose log gets the traceback of an error that nobody foresaw."""
    if isinstance(error, InputError | Unavailable | OSError):
        return RunFailed(without_secrets(str(error)))
    get_run_logger().error(without_secrets("".join(traceback.format_exception(error))))
    return RunFailed(f"{type(error).__name__}: {detail(error)}")


def summarise(project: Project, job: str, lines: Iterable[str], link: str | None) -> None:
    """Show the present run's outcome in Prefect's UI, in a code block, where users' text is inert."""
    parts = [f"    {' '.join(without_secrets(line).split())}" for line in lines]
    if link is not None:
        parts.insert(0, f"[Open in MLflow]({link})")
    key = re.sub(r"[^a-z0-9]", "-", f"{FLOW_PREFIX}{job}-{project.settings.name}".lower())
    create_markdown_artifact("\n\n".join(parts), key=key)


@contextmanager
def prefect_server(project: Project | None = None) -> Iterator[None]:
    """Make sure that a Prefect API answers: the user's, that of the project's `up`, or a temporary one."""
    with ExitStack() as stack:
        if (url := get_current_settings().api.url) is None:
            url = announced(project, "prefect") if project else None
            if not (url and answers(f"{url}/health")):
                url = stack.enter_context(_temporary_server())
            stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
        try:
            with get_client(sync_client=True) as client:
                client.hello()
            yield
        except httpx.HTTPError as error:
            refused = isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (401, 403)
            way_out = (
                "Check PREFECT_API_AUTH_STRING or PREFECT_API_KEY."
                if refused
                else "Start it, or unset PREFECT_API_URL to run without a server."
            )
            raise Unavailable(
                f"Prefect failed at {without_secrets(url)} ({detail(error)}). {way_out}"
            ) from None


def answers(url: str) -> bool:
    """For servers on this machine, so no proxy is used."""
    try:
        return httpx.get(url, trust_env=False, timeout=10).is_success
    except httpx.HTTPError:
        return False


def prefect_database_lock() -> FileLock:
    """Two servers that create Prefect's database at once crash each other."""
    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    return FileLock(home / "truegauge.lock")


@contextmanager
def _temporary_server() -> Iterator[str]:
    """Prefect's temporary server, in a thread. As a subprocess it imports all again and outlives a kill."""
    import uvicorn
    from prefect.server.api.server import create_app

    listener = socket.create_server(("127.0.0.1", 0))
    app = create_app(ephemeral=True, ignore_cache=True)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, lifespan="on"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    with prefect_database_lock():
        thread.start()
        while not server.started:
            thread.join(0.02)
            if not thread.is_alive():
                home = get_current_settings().home
                raise Unavailable(f"Prefect's temporary server did not start. Check the folder {home}.")
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/api"
    finally:
        EventsWorker.drain_all()
        APILogWorker.drain_all()
        server.should_exit = True
        thread.join()
