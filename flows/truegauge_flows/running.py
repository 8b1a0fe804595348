"""What every flow shares: opening the project, telling how the run went, and alerting when it fails."""

import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from prefect import Flow, get_run_logger, runtime
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.objects import FlowRun, State
from prefect.context import FlowRunContext

from truegauge.errors import InputError
from truegauge_flows.local.supervision import FLOW_PREFIX, supervised
from truegauge_tasks.alerts import failures
from truegauge_tasks.errors import Unavailable, Unloadable, safe_copy
from truegauge_tasks.project import load_alerts, load_project
from truegauge_tasks.publish import notify, reports
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import printable, without_secrets
from truegauge_tasks.task import service_task
from truegauge_tasks.tracking.descriptions import code_block
from truegauge_tasks.tracking.runs import Run
from truegauge_tasks.tracking.stories import REPORT

P = ParamSpec("P")
R = TypeVar("R")


announce = service_task("Publish and alert")(notify.announce)
settle = service_task("Publish and alert")(notify.settle)


class RetrainError(RuntimeError):
    """A retrain's failure. The policy has recorded it, and has its own alert for it."""


def _drop_needless_traceback(record: logging.LogRecord) -> bool:
    """Where the error of one of our flows names its own cause, a traceback only buries that."""
    if not (record.exc_info and isinstance(record.exc_info[1], InputError | RetrainError | Unavailable)):
        return True
    if getattr(record, "flow_name", "").startswith(FLOW_PREFIX):
        record.exc_info = None
    # A deployed run logs its error once more in these words, and without its flow's name.
    return record.msg != "Engine execution exited with unexpected exception"


for _logger in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_logger).addFilter(_drop_needless_traceback)


def job(name: str, **options: Any) -> Callable[[Callable[P, R]], Flow[P, R]]:
    """A flow of ours. Prefect stores its parameters, so it takes only the project file's path."""
    hooks: Any = {"on_crashed": [_crashed], "on_failure": [_report_failure]}

    def decorate(function: Callable[P, R]) -> Flow[P, R]:
        # Prefect's UI would show the whole docstring as Markdown, which garbles its example.
        summary = (function.__doc__ or "").partition("\n")[0]
        return Flow(
            function, name=FLOW_PREFIX + name, description=summary, persist_result=False, **hooks, **options
        )

    return decorate


@contextmanager
def opened(name: str, config: str | Path) -> Iterator[Workspace]:
    """The workspace of a flow's run. A command or a parent flow hands on its own, and reports failures."""
    work = Workspace.handed()
    if work is not None:
        try:
            yield work
        except RetrainError:
            raise
        except Exception as error:  # raised again, as a copy
            raise safe_copy(error) from None
        failures.end_good_run(work.project, name)
        return
    project = load_alerts(config)
    try:
        project = load_project(config)
        work = Workspace(project, deployment=_deployment(name))
        with supervised(project, this_run().id), work.handed_on():
            yield work
    except RetrainError:
        raise
    except Exception as error:  # whatever it is, someone has to hear of it
        failure = safe_copy(error)
        _print(name, f"Failed: {failure}")
        get_run_logger().error("Failed: %s", failure)
        has_own_alert = name == "monitor" and isinstance(error, Unloadable)
        notify.run_failed(project, work, name, f"A scheduled run failed: {failure}", alert=not has_own_alert)
        raise failure from None
    failures.end_good_run(project, name)


@service_task("Keep the report")
def keep_report(work: Workspace, version: int, page: str, run_id: str | None) -> Path:
    """On disk, and in the MLflow run if one is given. Returns the file."""
    file = reports.keep(work, version, page)
    if run_id is not None:
        with work.tracker.reachable():
            Run(work.tracker, run_id).text(REPORT, reports.as_evaluated(work, version, page))
    return file


def summarise(work: Workspace, name: str, lines: Iterable[str], in_mlflow: Mapping[str, str | None]) -> None:
    """Put the run's outcome in its log, and in a summary in Prefect's UI that has these links by name."""
    lines = [printable(" ".join(without_secrets(line).split())) for line in lines]
    known = {text: link for text, link in in_mlflow.items() if link}
    for line in [*lines, *(f"{text}: {link}" for text, link in known.items())]:
        get_run_logger().info("%s", printable(line))
    parts = [code_block(lines)]
    if known:
        parts.insert(0, " · ".join(f"[{text}]({link})" for text, link in known.items()))
    key = re.sub(r"[^a-z0-9]", "-", f"{FLOW_PREFIX}{name}-{work.settings.name}".lower())
    create_markdown_artifact("\n\n".join(parts), key=key)
    if this_run().deployment_id is not None:
        _print(name, " ".join(lines))


def this_run() -> FlowRun:
    context = FlowRunContext.get()
    assert context is not None and context.flow_run is not None
    return context.flow_run


def _deployment(name: str) -> str | None:
    """The one that started this run, as Prefect's commands name it."""
    return f"{FLOW_PREFIX}{name}/{runtime.deployment.name}" if this_run().deployment_id else None


def _print(name: str, outcome: str) -> None:
    print(
        f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC  {name}: {printable(outcome)}",
        file=sys.stderr,
        flush=True,
    )


def _crashed(flow: Flow[Any, Any], flow_run: FlowRun, state: State[Any]) -> None:
    """Prefect calls this in the runner or worker when a run's process has died."""
    if Workspace.handed() is None:
        config, name = flow_run.parameters["config"], flow.name.removeprefix(FLOW_PREFIX)
        project, work = load_alerts(config), None
        with suppress(InputError):
            work = Workspace(load_project(config))
        notify.run_failed(project, work, name, f"A scheduled run was cut short. {state.message}", alert=True)


def _report_failure(flow: Flow[Any, Any], flow_run: FlowRun, state: State[Any]) -> None:
    """Prefect logs this name for every failed run. Only a timeout has not been reported by then."""
    if state.name == "TimedOut":
        _crashed(flow, flow_run, state)
