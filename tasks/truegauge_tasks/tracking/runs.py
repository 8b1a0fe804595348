"""Logging runs, whatever their names and numbers look like."""

import math
import re
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from truegauge.metrics.catalogue import FAMILIES
from truegauge.validation.intervals import Estimate
from truegauge_tasks import links
from truegauge_tasks.secrets import without_secrets
from truegauge_tasks.tracking.client import Tracker

KIND = "truegauge.kind"
NOTE = "mlflow.note.content"
_NAME = "truegauge.name"  # stays when a person renames the run
_PARAMETER = re.compile(rf"({'|'.join(FAMILIES)})\((\d[\d.:]*%?)\)")
_LONGEST_NAME = 200
_LONGEST_VALUE = 6000


@dataclass(frozen=True)
class Run:
    tracker: Tracker
    id: str

    def params(self, values: Mapping[str, Any]) -> None:
        from mlflow.entities import Param

        params = [
            Param(safe_name(name), without_secrets(str(value))[:_LONGEST_VALUE])
            for name, value in values.items()
            if value is not None
        ]
        self.tracker.client.log_batch(self.id, params=params)

    def metrics(self, values: Mapping[str, float | None]) -> None:
        self.steps([(0, time.time(), values)])

    def steps(self, steps: Iterable[tuple[int, float, Mapping[str, float | None]]]) -> None:
        """Log (step, time, values), less the undefined ones. The same point logged twice is kept once."""
        from mlflow.entities import Metric

        metrics = [
            Metric(safe_name(name), float(value), int(at * 1000), step)
            for step, at, values in steps
            for name, value in values.items()
            if value is not None and math.isfinite(value)
        ]
        self.tracker.client.log_batch(self.id, metrics=metrics)

    def tags(self, values: Mapping[str, object]) -> None:
        from mlflow.entities import RunTag

        tags = [RunTag(name, without_secrets(str(value))[:_LONGEST_VALUE]) for name, value in values.items()]
        self.tracker.client.log_batch(self.id, tags=tags)

    def text(self, file_name: str, text: str) -> None:
        self.tracker.client.log_text(self.id, text, file_name)


def failed_run(tracker: Tracker, name: str, kind: str, parent: Run | None = None) -> Run:
    tags = tracker.origin | {KIND: kind, _NAME: name[:_LONGEST_VALUE]}
    tags |= {"mlflow.parentRunId": parent.id} if parent else _link_to_prefect(tracker)
    run = tracker.client.create_run(tracker.experiment, run_name=name[:_LONGEST_NAME], tags=tags)
    tracker.client.set_terminated(run.info.run_id, "FAILED")
    return Run(tracker, run.info.run_id)


@contextmanager
def new_run(tracker: Tracker, name: str, kind: str, parent: Run | None = None) -> Iterator[Run]:
    """Failed until it has finished, so that a kill does not leave it running."""
    with tracker.reachable():
        run = failed_run(tracker, name, kind, parent)
        yield run
        tracker.client.set_terminated(run.id, "FINISHED")


def _link_to_prefect(tracker: Tracker) -> dict[str, str]:
    prefect = links.prefect_ui(tracker.project)
    if prefect is None:
        return {}
    from prefect.context import FlowRunContext

    context = FlowRunContext.get()
    return (
        {"prefect": f"{prefect}/runs/flow-run/{context.flow_run.id}"} if context and context.flow_run else {}
    )


@contextmanager
def lasting_run(tracker: Tracker, name: str, kind: str, known_id: str | None = None) -> Iterator[Run]:
    """The one run that was made under this name, which gains steps for as long as the project lives."""
    with tracker.reachable():
        same_kind = tracker.client.search_runs([tracker.experiment], f"tags.`{KIND}` = '{kind}'")
        by_id = [run.info for run in same_kind if run.info.run_id == known_id]
        by_name = [run.info for run in same_kind if run.data.tags.get(_NAME, run.info.run_name) == name]
        if found := by_id or by_name:
            yield Run(tracker, found[0].run_id)
            if found[0].status != "FINISHED":
                tracker.client.set_terminated(found[0].run_id, "FINISHED")
            return
    with new_run(tracker, name, kind) as run:
        yield run


def end_abandoned_runs(tracker: Tracker) -> None:
    """Close runs whose process died just after creating them."""
    with tracker.reachable():
        running = f"attributes.status = 'RUNNING' AND tags.`{KIND}` LIKE '%'"
        for run in tracker.client.search_runs([tracker.experiment], running):
            tracker.client.set_terminated(run.info.run_id, "KILLED")


def with_bounds(estimates: Mapping[str, Estimate]) -> dict[str, float]:
    return {
        name + suffix: getattr(estimate, part)
        for name, estimate in estimates.items()
        for suffix, part in (("", "value"), ("_low", "low"), ("_high", "high"))
    }


def _spelled_out(metric: re.Match[str]) -> str:
    """So that precision_top(5%) becomes precision_top_5pct."""
    return f"{metric[1]}_{metric[2].replace('%', 'pct').replace(':', '_to_')}"


def safe_name(name: str) -> str:
    """A name that MLflow takes. Names that differ stay different."""
    name = _PARAMETER.sub(_spelled_out, name)
    safe = re.sub(r"[^\w\- ./]|^[./]|[./]$|(?<=[./])[./]", "_", name)[:_LONGEST_NAME]
    return name if safe == name else f"{safe}-{zlib.crc32(name.encode()):08x}"
