"""Brings the pages and MLflow up to date with the store."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.journal import UNLOGGED_LOOKS, WATCHING_SINCE
from truegauge.lifecycle.policy.levels import levels
from truegauge.lifecycle.policy.state import State
from truegauge.lifecycle.verdict import Verdict, failing_runs
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.records import Window
from truegauge.monitoring.windows.history import History
from truegauge.report.page import Link, with_headline, with_time
from truegauge.report.pages import monitor
from truegauge.report.pages.headlines import production_headline
from truegauge_tasks import links
from truegauge_tasks.alerts.outbox import PRODUCTION_RUN, page_link
from truegauge_tasks.errors import MLFLOW_OUTAGE, Unavailable
from truegauge_tasks.project import MONITOR_PAGE, Project
from truegauge_tasks.publish import production_run, reports, status, stories
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import batches, decisions, facts, windows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.tracking.runs import lasting_run
from truegauge_tasks.versions.catalogue import cycle_of

W = TypeVar("W", bound=Window)

_WINDOWS_SHOWN = 1000


def publish(work: Workspace, *, retry: bool = False) -> None:
    """Draws the page. Whatever MLflow misses while it is away, it gets from a later call, or a `retry`."""
    cycle = cycle_of(work)
    with work.store.lock("publishing"):
        verdict = status.verdict_of(work)
        page = draw_page(work, verdict)
        with cycle.transaction():
            is_away = any(problem.key == MLFLOW_OUTAGE for problem in cycle.state().problems)
            if not work.tells_mlflow or (is_away and not retry):
                return
            monitored = cycle.journal.recall(WATCHING_SINCE) is not None
            looks = cycle.journal.recall(UNLOGGED_LOOKS) or []
        if page and monitored:
            production_run.log(work, page, verdict)
        stories.tell(work)
        for look in looks:
            with lasting_run(work.tracker, look.run, "experiment") as run:
                run.steps([(look.step, look.at, look.figures)])
                run.tags({"verdict": look.summary})
            with cycle.transaction():
                left = [each for each in cycle.journal.recall(UNLOGGED_LOOKS) or () if each != look]
                cycle.journal.remember(UNLOGGED_LOOKS, left or None)


def draw_page(work: Workspace, verdict: Verdict) -> str | None:
    """None until a model serves. While all that it shows is the same, it only gets a new time."""
    champions_report = reports.refresh(work)
    cycle = cycle_of(work)
    now = datetime.now(UTC)
    file = work.project.report(MONITOR_PAGE)
    earlier = file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
    history = None
    with work.store.transaction() as db:
        state, run = cycle.state(), facts.get(db, PRODUCTION_RUN)
        if state.champion is None:
            return None
        notes = status.notes(work, state)
        found = _links(work.project, champions_report, run)
        shown = repr((verdict, notes, found, _what_history_shows(db, cycle, state)))
        last_line = f"<!-- drawn from {hashlib.sha256(shown.encode()).hexdigest()} -->\n"
        if not earlier.endswith(last_line):
            history = replace(_history(db, cycle, state, state.champion.card.metric), notes=notes)
    if history is None:  # a failed run may have changed its headline
        page = with_time(with_headline(earlier, production_headline(verdict)), now)
    else:
        page = monitor.monitor_page(history, verdict, name=work.settings.subject, now=now, links=found)
        page += f"\n{last_line}"
    work.project.write_report(MONITOR_PAGE, page)
    return page


def keep_true(work: Workspace, verdict: Verdict) -> None:
    """For a command that only reads. The verdict may have changed with the project file or MLflow's alias."""
    file = work.project.report(MONITOR_PAGE)
    if not file.is_file() or work.project.read_only:
        return
    page = file.read_text(encoding="utf-8")
    if with_headline(page, production_headline(verdict)) != page:
        with suppress(Unavailable):
            publish(work)


def show_failure(project: Project, failing: Mapping[str, str]) -> None:
    """Changes only the page's headline, for which the store need not be read."""
    file = project.report(MONITOR_PAGE)
    if failing and file.is_file() and not project.read_only:
        headline = production_headline(Verdict.of(failing_runs(failing)))
        project.write_report(MONITOR_PAGE, with_headline(file.read_text(encoding="utf-8"), headline))


def links_in_mlflow(work: Workspace) -> dict[str, str | None]:
    """To the project's runs and its monitoring page, where a server shows them."""
    with work.store.transaction() as db:
        server, run = links.mlflow_ui(work.project), facts.get(db, PRODUCTION_RUN)
        runs = links.mlflow_runs(server, run[0]) if server and run else None
        return {"Open in MLflow": runs, "Monitoring page": page_link(db, work.project)}


def _links(project: Project, champions_report: Path | None, run: list[str] | None) -> list[Link]:
    found = [Link("The champion's report", champions_report.name)] if champions_report else []
    if mlflow := links.mlflow_ui(project):
        if run:
            found.append(Link("Runs in MLflow", links.mlflow_runs(mlflow, run[0])))
        found.append(Link("Versions in MLflow", links.mlflow_registry(mlflow, project)))
    if prefect := links.prefect_ui(project):
        found.append(Link("Runs in Prefect", f"{prefect}/runs"))
    return found


def _what_history_shows(db: Transaction, cycle: Cycle, state: State) -> tuple[object, ...]:
    """Whatever changes `_history` changes one of these."""
    log, settings = cycle.log, cycle.settings
    stored = state, cycle.outlook(state), decisions.latest_id(db), windows.last_measured(db)
    return (
        *stored,
        log.count(),
        log.count_labelled(),
        settings.subject,
        settings.alarm,
        settings.production.version,
    )


def _history(db: Transaction, cycle: Cycle, state: State, metric: str) -> History:
    settings, shown, outlook = (
        cycle.settings,
        cycle.latest_windows(state, _WINDOWS_SHOWN),
        cycle.outlook(state),
    )
    closed = [window.record for window in shown]
    by_arrival = not any(window.first_time for window in (*closed, *outlook.windows))
    if by_arrival:
        closed = _dated(db, closed, [(window.start, window.stop) for window in shown])
        unclosed = _dated(db, outlook.windows, [(window.start, window.stop) for window in outlook.windows])
        outlook = outlook.but(windows=tuple(unclosed))
    entries = decisions.since_window(db, closed[0].number - 1 if closed else 0)
    return History(
        get_metric(metric),
        closed,
        [window.baseline for window in shown],
        [reports.as_event(entry) for entry in entries],
        settings.alarm,
        excluded=set(state.excluded),
        version_column=settings.production.version,
        outlook=outlook,
        levels=levels(state, settings),
        cause=state.cause,
        fallen=state.metric_is_down,
        serving=state.serving,
        rows=cycle.log.count(),
        labelled=cycle.log.count_labelled(),
        dated_by_arrival=by_arrival,
    )


def _dated(db: Transaction, undated: Sequence[W], spans: Sequence[tuple[int, int]]) -> list[W]:
    if not undated:
        return []
    arrivals = batches.arrival_of_each(db, [row for start, stop in spans for row in (start, stop - 1)])
    times = [None if at is None else datetime.fromtimestamp(at, UTC) for at in arrivals]
    return [
        window.but(first_time=first, last_time=last)
        for window, first, last in zip(undated, times[::2], times[1::2], strict=True)
    ]
