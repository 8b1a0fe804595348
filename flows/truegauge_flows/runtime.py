"""Running our steps under Prefect, with a temporary server when no other is set."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from filelock import FileLock
from prefect import Flow, Task
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from truegauge_tasks.errors import Unavailable, detail, without_secrets

P = ParamSpec("P")
R = TypeVar("R")


def run_flow(name: str, body: Callable[[], R]) -> R:
    """Run `body` as a run of the flow `name`, in this process.

    Prefect stores a flow's parameters, so data and secrets travel inside `body` instead.
    """

    def run() -> R:
        return body()

    with prefect_server():
        return Flow(run, name=f"truegauge-{name}", persist_result=False)()


def step(name: str, work: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Run `work` as a named task. Its arguments are kept from Prefect, which would walk through them."""

    def run() -> R:
        return work(*args, **kwargs)

    return Task(run, name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False)()


@contextmanager
def prefect_server() -> Iterator[None]:
    """Make sure that a Prefect API answers."""
    url = get_current_settings().api.url
    if url is None:
        with _temporary_server():
            yield
        return
    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise Unavailable(
                f"Prefect does not answer at {without_secrets(url)} ({detail(error)}). "
                "Start it, or unset PREFECT_API_URL to run without a server."
            )
    yield


@contextmanager
def _temporary_server() -> Iterator[None]:
    """Prefect's temporary server, in a thread. As a subprocess it imports all again and outlives a kill."""
    import uvicorn
    from prefect.server.api.server import create_app

    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
    app = create_app(ephemeral=True, ignore_cache=True)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, lifespan="on"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    # Two servers that create Prefect's database at once crash each other.
    with FileLock(home / "truegauge.lock"):
        thread.start()
        while not server.started:
            thread.join(0.02)
            if not thread.is_alive():
                raise Unavailable(f"Prefect's temporary server did not start. Check the folder {home}.")
    try:
        with temporary_settings({PREFECT_API_URL: url}):
            yield
    finally:
        EventsWorker.drain_all()
        APILogWorker.drain_all()
        server.should_exit = True
        thread.join()
