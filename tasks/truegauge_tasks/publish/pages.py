"""Brings the pages and MLflow up to date with the store."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from prefect.context import FlowRunContext

from truegauge.config.project import Settings
from truegauge.lifecycle.policy.levels import levels
from truegauge.lifecycle.policy.state import State
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.columns.breaks import sentences
from truegauge.monitoring.records import Window
from truegauge.monitoring.windows.history import History
from truegauge.report.page import Link, without_links
from truegauge.report.pages import monitor
from truegauge.report.pages.verdicts import Situation
from truegauge_tasks import links
from truegauge_tasks.alerts import failures
from truegauge_tasks.alerts.outbox import PRODUCTION_RUN, muted_until, page_link
from truegauge_tasks.errors import Unavailable
from truegauge_tasks.project import MONITOR_PAGE, Project
from truegauge_tasks.publish import reports
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import batches, decisions, facts, looks, quarantine, retention, rows, windows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.windows import Closed
from truegauge_tasks.task import service_task
from truegauge_tasks.tracking.runs import Run, lasting_run

W = TypeVar("W", bound=Window)

_WINDOWS_SHOWN = 1000


@service_task("Log to MLflow")
def publish(work: Workspace, failing: Sequence[str] = ()) -> str | None:
    """Whatever MLflow misses while it is away, it gets from a later call. Returns a link to it.

    `failing` stands in for the failures on record.
    """
    store, tracker = work.store, work.tracker
    with store.lock("publishing"):
        with store.transaction() as db:
            unlogged, waiting = windows.unlogged(db), looks.queued(db)
            known_run = facts.get(db, PRODUCTION_RUN)
        if page := draw_page.fn(work, failing):
            with lasting_run(tracker, "production", "production") as run:
                run.text(MONITOR_PAGE, without_links(page))
                while unlogged:
                    run.steps(
                        (window.record.number, window.measured, _figures(window, work.settings))
                        for window in unlogged
                    )
                    with store.transaction() as db:
                        windows.mark_logged(db, unlogged)
                        unlogged = windows.unlogged(db)
                if prefect := links.prefect_ui(work.project):  # every time, as `up` may start later
                    run.tag("prefect", f"{prefect}/runs")
                if known_run != [tracker.experiment, run.id]:
                    with store.transaction() as db:
                        facts.put(db, PRODUCTION_RUN, [tracker.experiment, run.id])
        for look in waiting:
            with lasting_run(tracker, look.run, "experiment") as run:
                run.steps([(look.step, look.at, look.figures)])
                run.tag("verdict", look.summary)
            with store.transaction() as db:
                looks.mark_logged(db, look)
    return tracker.link()


@service_task("Draw the page")
def draw_page(work: Workspace, failing: Sequence[str] = ()) -> str | None:
    """None until a model serves."""
    champions_report = reports.refresh(work)
    with work.store.lock("page"):  # so that an older state is never written over a newer one
        with work.store.transaction() as db:
            state, run = decisions.state(db), facts.get(db, PRODUCTION_RUN)
            if state.champion is None:
                return None
            history, by_arrival = _history(db, state, state.champion.card.metric, work.settings)
        situation = Situation(state, failing or failures.standing(work.project), by_arrival)
        page = monitor.monitor_page(
            history,
            name=work.settings.name,
            now=datetime.now(UTC),
            situation=situation,
            links=_links(work.project, champions_report, run),
        )
        work.project.write_report(MONITOR_PAGE, page)
    return page


def refresh(work: Workspace, failing: Sequence[str] = ()) -> None:
    """Redraws the page, and MLflow's copy if it has one. Monitoring makes the first."""
    with work.store.transaction() as db:
        has_copy = facts.get(db, PRODUCTION_RUN) is not None or decisions.state(db).window > 0
    with suppress(Unavailable):  # the page is drawn by then, and MLflow catches up later
        (publish if has_copy else draw_page).fn(work, failing)


def after_failure(project: Project, work: Workspace | None, failing: Sequence[str]) -> None:
    """Turns the page red, however little still works. `work` is None if the project file cannot be read."""
    if not links.page_path(project):
        return
    with suppress(Exception):  # nothing here may hide the failure that is being reported
        now = datetime.now(UTC)
        project.write_report(MONITOR_PAGE, monitor.failure_page(failing, name=project.settings.name, now=now))
        if work is not None and work.has_store:
            refresh(work, failing)


def link(work: Workspace) -> str | None:
    """To the monitoring page in MLflow."""
    with work.store.transaction() as db:
        return page_link(db, work.project)


@service_task("Keep the report")
def keep_report(work: Workspace, version: int, page: str, run_id: str | None) -> Path:
    """On disk, and in the MLflow run if one is given. Returns the file."""
    file = reports.keep(work, version, page)
    if run_id is not None:
        with work.tracker.reachable():
            run = Run(work.tracker, run_id)
            run.text(reports.REPORT, file.read_text(encoding="utf-8"))
            prefect, context = links.prefect_ui(work.project), FlowRunContext.get()
            if prefect and context and context.flow_run:
                run.tag("prefect", f"{prefect}/runs/flow-run/{context.flow_run.id}")
    return file


@service_task("Drop old rows")
def prune(work: Workspace, keep_rows: int) -> None:
    with work.store.transaction() as db:
        retention.prune(db, keep_rows)


def _links(project: Project, champions_report: Path | None, run: list[str] | None) -> list[Link]:
    found = [Link("The champion's report", champions_report.name)] if champions_report else []
    if mlflow := links.mlflow_ui(project):
        if run:
            found.append(Link("Runs in MLflow", links.mlflow_runs(mlflow, run[0])))
        found.append(Link("Versions in MLflow", links.mlflow_registry(mlflow, project)))
    if prefect := links.prefect_ui(project):
        found.append(Link("Runs in Prefect", f"{prefect}/runs"))
    return found


def _history(db: Transaction, state: State, metric: str, settings: Settings) -> tuple[History, bool]:
    """With whether its windows are dated by when their rows arrived."""
    shown, outlook = windows.latest(db, _WINDOWS_SHOWN), windows.outlook(db)
    closed = [window.record for window in shown]
    by_arrival = not any(window.first_time for window in (*closed, *outlook.windows))
    if by_arrival:
        closed = _dated(db, closed, [(window.start, window.stop) for window in shown])
        unclosed = _dated(db, outlook.windows, [(window.start, window.stop) for window in outlook.windows])
        outlook = outlook.but(windows=tuple(unclosed))
    entries = decisions.since_window(db, closed[0].number - 1 if closed else 0)
    history = History(
        get_metric(metric),
        closed,
        [window.baseline for window in shown],
        [reports.as_event(entry) for entry in entries],
        state.troubles,
        settings.alarm,
        _notes(db, state),
        set(state.excluded),
        version_column=settings.production.version,
        outlook=outlook,
        levels=levels(state, settings),
        low_levels=state.low_levels,
        cause=state.cause,
        fallen=state.fell_from is not None,
    )
    return history, by_arrival


def _dated(db: Transaction, undated: Sequence[W], spans: Sequence[tuple[int, int]]) -> list[W]:
    if not undated:
        return []
    arrivals = batches.arrival_of_each(db, [row for start, stop in spans for row in (start, stop - 1)])
    times = [None if at is None else datetime.fromtimestamp(at, UTC) for at in arrivals]
    return [
        window.but(first_time=first, last_time=last)
        for window, first, last in zip(undated, times[::2], times[1::2], strict=True)
    ]


def _notes(db: Transaction, state: State) -> list[tuple[str, str]]:
    harmless = sentences([fault for fault in state.broken if not fault.matters])
    notes = [("Broken, but harmless", sentence) for sentence in harmless]
    if count := quarantine.count(db):
        notes.append(
            ("Set aside", f"Rows that cannot be read: {count:,}. See them with: {quarantine.EXPORT}")
        )
    if rows.count_early_labels(db):
        notes.append(("Unmatched labels", rows.unmatched_labels(db)))
    if until := muted_until(db):
        notes.append(("Muted", f"Alerts are held back until {until}. To end that: truegauge mute off"))
    return notes


def _figures(window: Closed, settings: Settings) -> dict[str, float | None]:
    record = window.record
    figures = {name: reading.value for name, reading in record.metrics.items()}
    figures |= {f"business/{name}": reading.value for name, reading in record.business.items()}
    named = (each for each in record.segments if each.column == settings.production.version)
    figures |= {f"version/{each.value}": each.score.value for each in named}
    if record.drift is not None:
        figures["drift/largest_feature"] = max(
            (effect.size for effect in record.drift.features), default=None
        )
        figures["drift/prediction"] = record.drift.prediction.size if record.drift.prediction else None
        figures["drift/unseen_categories"] = record.drift.unseen_share
    return figures | {
        "baseline": window.baseline,
        "estimate": record.estimate.value if record.estimate else None,
        "alarm": window.alarm,
        "label_coverage": record.coverage,
        "rows": record.rows,
        "model_version": max(int(version) for version in (record.model_version or "0").split(",")),
    }
