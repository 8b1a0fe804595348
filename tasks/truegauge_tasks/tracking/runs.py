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
from truegauge_tasks.secrets import without_secrets
from truegauge_tasks.tracking.client import Tracker

KIND = "truegauge.kind"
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

    def tag(self, name: str, value: object) -> None:
        self.tracker.client.set_tag(self.id, name, str(value)[:_LONGEST_VALUE])

    def text(self, file_name: str, text: str) -> None:
        self.tracker.client.log_text(self.id, text, file_name)


def failed_run(tracker: Tracker, name: str, kind: str, parent: Run | None = None) -> Run:
    tags = {KIND: kind} | ({"mlflow.parentRunId": parent.id} if parent else {})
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


@contextmanager
def lasting_run(tracker: Tracker, name: str, kind: str) -> Iterator[Run]:
    """The one run of this name, which gains steps for as long as the project lives."""
    with tracker.reachable():
        same_kind = tracker.client.search_runs([tracker.experiment], f"tags.`{KIND}` = '{kind}'")
        if found := [run.info for run in same_kind if run.info.run_name == name]:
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


def _spelled_out(metric: re.Match[str]) -> str:
    """So that precision_top(5%) becomes precision_top_5pct."""
    return f"{metric[1]}_{metric[2].replace('%', 'pct').replace(':', '_to_')}"


def safe_name(name: str) -> str:
    """A name that MLflow takes. Names that differ stay different."""
    name = _PARAMETER.sub(_spelled_out, name)
    safe = re.sub(r"[^\w\- ./]|^[./]|[./]$|(?<=[./])[./]", "_", name)[:_LONGEST_NAME]
    return name if safe == name else f"{safe}-{zlib.crc32(name.encode()):08x}"
