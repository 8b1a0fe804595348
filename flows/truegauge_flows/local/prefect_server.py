"""Running a flow from the command line, with a temporary server when no other is set."""

import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar, cast
from uuid import uuid4

import httpx
from prefect import Flow, flow_engine
from prefect.client.orchestration import get_client
from prefect.client.schemas.objects import State
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings
from prefect.states import Pending

from truegauge_flows.local import temporary_server
from truegauge_flows.local.supervision import drain, supervised
from truegauge_tasks.addresses import announced
from truegauge_tasks.errors import Unavailable
from truegauge_tasks.project import Project
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import detail, without_secrets

R = TypeVar("R")


def run_flow(flow: Flow[..., R], work: Workspace, **arguments: Any) -> R:
    """Run a flow for a command, in this process. Prefect stores none of the `arguments`."""
    project = work.project
    name, stored = f"{project.settings.name}-{uuid4().hex[:12]}", {"config": str(project.file)}
    with prefect_server(project), supervised(project, name), work.handed_on():
        # Named from its first moment, so that it can be found whenever its process dies.
        with get_client(sync_client=True) as client:
            created = client.create_flow_run(flow, name=name, parameters=stored, state=Pending())
        state = cast(State[R], flow_engine.run_flow(flow, created, stored | arguments, return_type="state"))
        if not state.is_completed() and not state.is_failed():
            raise Unavailable("Prefect did not let this run finish. Its UI says why.")
        # Where an event loop runs, as in a notebook, it would otherwise return a coroutine.
        return cast(R, state.result(_sync=True))  # type: ignore[call-overload]


@contextmanager
def prefect_server(project: Project | None = None) -> Iterator[None]:
    """Make sure that a Prefect API answers: the user's, that of the project's `up`, or a temporary one."""
    with ExitStack() as stack:
        way_out = "Start it, or unset PREFECT_API_URL to run without a server."
        if (url := get_current_settings().api.url) is None:
            way_out = "It has stopped, so run the command again."
            url = announced(project, "prefect") if project else None
            if not (url and answers(f"{url}/health")):
                url = stack.enter_context(_temporary_server())
            stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
        temporary_server.drop_prepared()
        try:
            with get_client(sync_client=True) as client:
                client.hello()
            yield
        except httpx.HTTPError as error:
            if isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (401, 403):
                way_out = "Check PREFECT_API_AUTH_STRING or PREFECT_API_KEY."
            raise Unavailable(
                f"Prefect failed at {without_secrets(url)} ({detail(error)}). {way_out}"
            ) from None


def answers(url: str) -> bool:
    """For plain HTTP on this machine, so no proxy is used, and no time is spent on loading certificates."""
    try:
        trusts_nobody = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return httpx.get(url, trust_env=False, timeout=10, verify=trusts_nobody).is_success
    except httpx.HTTPError:
        return False


@contextmanager
def _temporary_server() -> Iterator[str]:
    with temporary_server.running() as url:
        try:
            yield url
        finally:
            drain(EventsWorker)
            drain(APILogWorker)
