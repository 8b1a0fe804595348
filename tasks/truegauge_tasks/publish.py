"""Brings the monitoring page and MLflow up to date with the store."""

from datetime import UTC, datetime

from truegauge.config.project import Settings
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.breaks import sentences
from truegauge.monitoring.history import Event, History
from truegauge.policy.levels import levels
from truegauge.policy.state import State
from truegauge_tasks.alerts.outbox import muted_until
from truegauge_tasks.status import unmatched_labels
from truegauge_tasks.store import decisions, facts, looks, quarantine, retention, rows, windows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.windows import Closed
from truegauge_tasks.task import service_task
from truegauge_tasks.tracking.runs import lasting_run
from truegauge_tasks.workspace import Workspace

PAGE = "monitor.html"
_WINDOWS_SHOWN = 1000
_MARKS = {"promote": "promotion", "adopt": "promotion"}


@service_task("Log to MLflow")
def publish(work: Workspace) -> str | None:
    """Whatever MLflow misses while it is away, it gets from a later call. Returns a link to it."""
    store, tracker = work.store, work.tracker
    with store.lock("publishing"):
        with store.transaction() as db:
            unlogged, waiting = windows.unlogged(db), looks.queued(db)
            newest = [decisions.latest_id(db), *(text for _, text in _notes(db, decisions.state(db)))]
            newest.append(windows.outlook(db).seen)
            changed = unlogged or newest != facts.get(db, "published")
        if changed and (page := draw_page.fn(work)):
            with lasting_run(tracker, "production", "production") as run:
                run.text(PAGE, page)
                while unlogged:
                    run.steps(
                        (window.record.number, window.measured, _figures(window, work.settings))
                        for window in unlogged
                    )
                    with store.transaction() as db:
                        windows.mark_logged(db, unlogged)
                        unlogged = windows.unlogged(db)
            with store.transaction() as db:
                facts.put(db, "published", newest)
        for look in waiting:
            with lasting_run(tracker, look.run, "experiment") as run:
                run.steps([(look.step, look.at, look.figures)])
                run.tag("verdict", look.summary)
            with store.transaction() as db:
                looks.mark_logged(db, look)
    return tracker.link()


@service_task("Draw the page")
def draw_page(work: Workspace) -> str | None:
    """None until a model serves."""
    with work.store.transaction() as db:
        history = _history(db, work.settings)
    if history is None:
        return None
    from truegauge.report.monitor import monitor_page

    page = monitor_page(history, name=work.settings.name)
    work.project.write_report(PAGE, page)
    return page


@service_task("Drop old rows")
def prune(work: Workspace, keep_rows: int) -> None:
    with work.store.transaction() as db:
        retention.prune(db, keep_rows)


def _history(db: Transaction, settings: Settings) -> History | None:
    state, shown = decisions.state(db), windows.latest(db, _WINDOWS_SHOWN)
    if state.champion is None:
        return None
    events = [
        Event(
            kind=_MARKS.get(entry.kind, entry.kind),
            reason=entry.reason,
            window=entry.after_window,
            at=datetime.fromtimestamp(entry.at, UTC),
        )
        for entry in decisions.since_window(db, shown[0].record.number - 1 if shown else 0)
    ]
    return History(
        get_metric(state.champion.card.metric),
        [window.record for window in shown],
        [window.baseline for window in shown],
        events,
        state.troubles,
        settings.alarm,
        _notes(db, state),
        set(state.excluded),
        version_column=settings.production.version,
        outlook=windows.outlook(db),
        levels=levels(state, settings),
        low_levels=state.low_levels,
        cause=state.cause,
        fallen=state.fell_from is not None,
    )


def _notes(db: Transaction, state: State) -> list[tuple[str, str]]:
    harmless = sentences([fault for fault in state.broken if not fault.matters])
    notes = [("Broken, but harmless", sentence) for sentence in harmless]
    if count := quarantine.count(db):
        notes.append(
            ("Set aside", f"Rows that cannot be read: {count:,}. See them with: {quarantine.EXPORT}")
        )
    if rows.count_early_labels(db):
        notes.append(("Unmatched labels", unmatched_labels(db)))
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
