"""Several projects at a glance. One that cannot be opened is shown as failing, and hides no other."""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from truegauge.errors import InputError
from truegauge.lifecycle.policy.levels import levels
from truegauge.lifecycle.verdict import Verdict, failing_runs
from truegauge.report.pages.overview import ProjectSummary, gravest_first, overview_page
from truegauge_tasks.alerts import failures
from truegauge_tasks.errors import Unavailable
from truegauge_tasks.project import MONITOR_PAGE, Project, load_alerts, load_project, write_whole
from truegauge_tasks.publish import pages
from truegauge_tasks.publish.status import verdict_of
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.versions.catalogue import cycle_of


def write_overview(configs: Sequence[Path], page: Path) -> list[ProjectSummary]:
    found = gravest_first([_summary(config, page) for config in configs])
    write_whole(page, overview_page(found, datetime.now(UTC)))
    return found


def _summary(config: Path, page: Path) -> ProjectSummary:
    project = load_alerts(config)
    try:
        project = load_project(config)
        found = _stored(project)
    except (InputError, Unavailable) as error:
        failing = failures.standing(project) or {"monitor": failures.sentence("monitor", str(error))}
        pages.show_failure(project, failing)
        name = project.settings.name if project.file.is_file() else str(config)
        found = ProjectSummary(name, Verdict.of(failing_runs(failing)))
    report = project.report(MONITOR_PAGE)
    address = quote(os.path.relpath(report, page.resolve().parent))
    return replace(found, report=address if report.is_file() else None)


def _stored(project: Project) -> ProjectSummary:
    work = Workspace(project)
    verdict = verdict_of(work)
    if not work.has_store:
        return ProjectSummary(project.settings.name, verdict)
    pages.keep_true(work, verdict)
    cycle = cycle_of(work)
    with cycle.transaction():
        state, arrived = cycle.state(), cycle.log.arrival(cycle.log.count() - 1)
    level = levels(state, project.settings)
    return ProjectSummary(
        project.settings.name,
        verdict,
        state.serving,
        state.champion.card.metric if state.champion else None,
        level.present,
        level.at_promotion,
        None if arrived is None else datetime.fromtimestamp(arrived, UTC),
    )
