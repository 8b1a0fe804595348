"""Tells people, and their own automations, what was decided. The page comes first, as alerts point to it."""

from contextlib import suppress

from truegauge.lifecycle.steps import REVIEW
from truegauge.lifecycle.verdict import Verdict, failing_runs
from truegauge_tasks.alerts import failures, outbox
from truegauge_tasks.errors import Unavailable
from truegauge_tasks.project import Project
from truegauge_tasks.publish import pages, production_run
from truegauge_tasks.publish.status import verdict_of
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.versions.catalogue import cycle_of


def announce(work: Workspace) -> None:
    """The alerts go out even if MLflow then fails."""
    try:
        pages.publish(work)
    finally:
        backlog_changed = outbox.deliver(work.store, work.project, verdict_of(work))
    if backlog_changed:
        pages.publish(work)


def settle(work: Workspace) -> None:
    """After anything but `monitor` has changed the project: make the verdict true again, and announce it."""
    with work.store.lock("monitor", wait=False) as idle:  # a run that is under way does as much
        cycle = cycle_of(work)
        cycle.keep_safeguards()
        if idle and cycle.state().champion and cycle.log.count():
            for step in REVIEW:
                step(cycle)
    with suppress(Unavailable):  # the page is drawn by then, and MLflow catches up later
        announce(work)


def run_failed(project: Project, work: Workspace | None, job: str, reason: str, *, alert: bool) -> None:
    """Turns the page red, however little still works. `work` is None if the project file cannot be read."""
    failures.note(project, job, reason)
    failing = failures.standing(project)
    announced = False
    with suppress(Exception):  # nothing here may hide the failure that is being reported
        pages.show_failure(project, failing)
        if work is not None and work.has_store:
            announce(work)
            announced = True
    if alert:
        failures.failed(project, job, reason)
    if not announced:
        with suppress(Exception):
            production_run.show_failure(project, Verdict.of(failing_runs(failing)))


def run_worked(work: Workspace, job: str) -> None:
    """Call before the page is drawn. Its alert follows with `failures.end_good_run`."""
    failures.worked(work.project, job, deliver=False)
