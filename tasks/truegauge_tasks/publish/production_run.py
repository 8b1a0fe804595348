"""MLflow's run `production`: a step for each window, the verdict, and a copy of the monitoring page."""

from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from truegauge.config.project import Settings
from truegauge.lifecycle.row_log import ClosedWindow
from truegauge.lifecycle.verdict import Verdict
from truegauge.report.page import when, with_time, without_links
from truegauge.wording import number
from truegauge_tasks import links
from truegauge_tasks.alerts.outbox import PRODUCTION_RUN
from truegauge_tasks.project import MONITOR_PAGE, Project, write_whole
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import decisions, facts, windows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.tracking.client import Tracker
from truegauge_tasks.tracking.descriptions import rewritten
from truegauge_tasks.tracking.runs import NOTE, Run, lasting_run, safe_name

_MOST_CORRECTIONS = 20
_CORRECTIONS = "corrections in mlflow"
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)  # a page that differs only in its time is nothing new


class _Corrections(NamedTuple):
    """It is stored as a fact, in a list."""

    chart: list[str] | None = None  # the run's id and the metric
    sentence: str = ""
    last_window: int = 0  # that had been charted

    @classmethod
    def stored(cls, db: Transaction) -> "_Corrections":
        return cls(*facts.get(db, _CORRECTIONS) or ())


def log(work: Workspace, page: str, verdict: Verdict) -> None:
    """Loads no MLflow unless there is something new."""
    store = work.store
    tracker = work.tracker
    receipt = _receipt(work.project)
    page = without_links(page)
    prefect = links.prefect_ui(work.project)
    digest = tracker.digest((with_time(page, _ANY_TIME), prefect))
    with store.transaction() as db:
        unlogged, champion = windows.unlogged(db), decisions.state(db).champion
        _, known = facts.get(db, PRODUCTION_RUN) or (None, None)
    if not unlogged and receipt.is_file() and receipt.read_text() == f"{known} {digest}":
        return
    receipt.unlink(missing_ok=True)
    with lasting_run(tracker, "production", "production", known) as run:
        with store.transaction() as db:
            facts.put(db, PRODUCTION_RUN, [tracker.experiment, run.id])
            if unlogged and unlogged[0].record.number <= _Corrections.stored(db).last_window:
                facts.put(db, _CORRECTIONS, None)
        tags = {"prefect": f"{prefect}/runs"} if prefect else {}
        while unlogged:
            run.steps((each.record.number, each.measured, _figures(each, work.settings)) for each in unlogged)
            with store.transaction() as db:
                windows.mark_logged(db, unlogged)
                unlogged = windows.unlogged(db)
        corrections = _kept_corrections(work, run, champion.card.metric) if champion else ""
        _show(run, page, verdict, tags, corrections)
    write_whole(receipt, f"{run.id} {digest}")


def show_failure(project: Project, verdict: Verdict) -> None:
    """Copies the page as it is, where the project file or the store cannot be read."""
    receipt = _receipt(project)
    tracker = Tracker(project)
    if receipt.is_file():
        run = Run(tracker, receipt.read_text().split()[0])
        write_whole(receipt, run.id)
        page = project.report(MONITOR_PAGE).read_text(encoding="utf-8")
        with tracker.reachable():
            _show(run, without_links(page), verdict, {}, "")


def _receipt(project: Project) -> Path:
    """It holds the run's id, and a digest of what that shows. The store may be what fails."""
    return project.state / f"{project.settings.name}.published"


def _show(run: Run, page: str, verdict: Verdict, tags: dict[str, str], corrections: str) -> None:
    paragraphs = [
        f"{when(datetime.now(UTC))} UTC: {verdict.sentence}",
        verdict.detail,
        f"Next: {verdict.next_step}",
        corrections,
    ]
    note = rewritten(run.tracker.client.get_run(run.id).data.tags.get(NOTE), paragraphs)
    told = {"condition": verdict.condition, "verdict": verdict.sentence, "next_step": verdict.next_step}
    run.tags(tags | told | {NOTE: note})
    run.text(MONITOR_PAGE, page)


def _kept_corrections(work: Workspace, run: Run, metric: str) -> str:
    """The chart's history is slow to read, so that is done again only when a window was charted again."""
    with work.store.transaction() as db:
        kept = _Corrections.stored(db)
    chart = [run.id, metric]
    sentence = kept.sentence if kept.chart == chart else _corrections(run, metric)
    with work.store.transaction() as db:
        facts.put(db, _CORRECTIONS, list(_Corrections(chart, sentence, windows.last_logged(db))))
    return sentence


def _corrections(run: Run, metric: str) -> str:
    """MLflow cannot take a point back, so its chart has two for a window that was measured again."""
    values = defaultdict(list)
    history = run.tracker.client.get_metric_history(run.id, safe_name(metric))
    for point in sorted(history, key=lambda point: (point.step, point.timestamp)):
        values[point.step].append(number(point.value))
    changed = [
        f"window {window} is {each[-1]} (first {each[0]})"
        for window, each in values.items()
        if len({*each}) > 1
    ]
    if not changed:
        return ""
    return (
        f"Labels changed after some windows were charted. Of the points at one step, the latest holds, as in "
        f"{MONITOR_PAGE}. The {metric} of {'; '.join(changed[-_MOST_CORRECTIONS:])}."
    )


def _figures(window: ClosedWindow, settings: Settings) -> dict[str, float | None]:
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
        "effective_rows": record.effective,
        "model_version": max(int(version) for version in (record.model_version or "0").split(",")),
    }
