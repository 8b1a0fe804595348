"""Several projects at a glance. One that cannot be opened is shown as failing, and hides no other."""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from truegauge.errors import InputError
from truegauge.lifecycle.policy.levels import levels
from truegauge.lifecycle.policy.state import State
from truegauge.report.pages.overview import Condition, Glance, gravest_first, overview_page
from truegauge_tasks.alerts import failures
from truegauge_tasks.errors import Unavailable
from truegauge_tasks.project import MONITOR_PAGE, Project, load_alerts, load_project, write_whole
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import without_secrets
from truegauge_tasks.store import batches, decisions, rows


def write_overview(configs: Sequence[Path], page: Path) -> list[Glance]:
    found = gravest_first([_glance(config, page) for config in configs])
    write_whole(page, overview_page(found, datetime.now(UTC)))
    return found


def _glance(config: Path, page: Path) -> Glance:
    project = load_alerts(config)
    try:
        project = load_project(config)
        found = _stored(project)
    except (InputError, Unavailable) as error:
        name = project.settings.name if project.file.is_file() else str(config)
        found = Glance(name, "failing", [without_secrets(str(error))])
    if failing := failures.standing(project):
        found = replace(found, condition="failing", reasons=[*failing, *found.reasons])
    report = project.report(MONITOR_PAGE)
    address = quote(os.path.relpath(report, page.resolve().parent))
    return replace(found, report=address if report.is_file() else None)


def _stored(project: Project) -> Glance:
    work = Workspace(project)
    if not work.has_store:
        return Glance(project.settings.name, "new")
    with work.store.transaction() as db:
        state, arrived = decisions.state(db), batches.arrival(db, rows.count(db) - 1)
    level, reasons = levels(state, project.settings), _reasons(state)
    usual: Condition = "healthy" if state.champion else "new"
    return Glance(
        project.settings.name,
        next((condition for condition, found in reasons.items() if found), usual),
        list(dict.fromkeys(reason for found in reasons.values() for reason in found)),
        state.serving,
        state.champion.card.metric if state.champion else None,
        level.present,
        level.at_promotion,
        None if arrived is None else datetime.fromtimestamp(arrived, UTC),
    )


def _reasons(state: State) -> dict[Condition, list[str]]:
    held = state.challenger if state.waiting is None and not state.trial else None
    return {
        "alarm": list(state.alarm_reasons),
        "input": [
            *(problem.reason for problem in state.problems),
            *(fault.sentence for fault in state.broken if fault.matters),
        ],
        "waiting": [f"To serve version {held.version}: truegauge promote {held.version}"] if held else [],
        "warning": [*(notice.reason for notice in (*state.warnings, *state.drifts)), *state.low_levels],
    }
