"""The steps of a monitoring run that touch the outside, and the cycle's own steps as Prefect tasks."""

from collections.abc import Callable, Sequence

from truegauge.lifecycle import steps
from truegauge.lifecycle.policy.state import Notice
from truegauge.lifecycle.steps import health
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import retention
from truegauge_tasks.task import service_task
from truegauge_tasks.versions.catalogue import cycle_of


def _as_task(name: str, step: steps.Step) -> Callable[[Workspace], None]:
    def run(work: Workspace) -> None:
        step(cycle_of(work))

    return service_task(name)(run)


CYCLE = [_as_task(name, step) for name, step in steps.STEPS.items()]


@service_task("Note the problems")
def note_problems(work: Workspace, problems: Sequence[Notice]) -> None:
    health.note_input(cycle_of(work), problems)


@service_task("Check the silence")
def review_input(work: Workspace) -> None:
    """All that can be checked while no model knows its columns."""
    health.review_input(cycle_of(work))


@service_task("Drop old rows")
def prune(work: Workspace) -> None:
    if work.settings.store.keep_rows is not None:
        with work.store.transaction() as db:
            retention.prune(db, work.settings.store.keep_rows)
