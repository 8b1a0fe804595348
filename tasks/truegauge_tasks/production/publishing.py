"""Brings the monitoring page and MLflow up to date with the store."""

from datetime import UTC, datetime

from truegauge.metrics.registry import get_metric
from truegauge.monitoring.history import Event, History
from truegauge_tasks.store import decisions, facts, looks, windows
from truegauge_tasks.store.database import Store, Transaction
from truegauge_tasks.store.windows import Closed
from truegauge_tasks.tracking.client import Tracker
from truegauge_tasks.tracking.runs import lasting_run

PAGE = "monitor.html"
_WINDOWS_SHOWN = 1000
_MARKS = {"promote": "promotion", "adopt": "promotion", "resolved": "recovery"}


def publish(store: Store, tracker: Tracker) -> None:
    """Whatever MLflow misses while it is away, it gets from a later call."""
    with store.lock("publishing"):
        with store.transaction() as db:
            unlogged, newest, waiting = windows.unlogged(db), decisions.latest_id(db), looks.queued(db)
            changed = unlogged or newest != facts.get(db, "published")
        if changed and (page := draw_page(store)):
            with lasting_run(tracker, "production", "production") as run:
                run.steps((window.record.number, window.measured, _figures(window)) for window in unlogged)
                run.text(PAGE, page)
            with store.transaction() as db:
                windows.mark_logged(db, unlogged)
                facts.put(db, "published", newest)
        for look in waiting:
            with lasting_run(tracker, look.run, "experiment") as run:
                run.steps([(look.step, look.at, look.figures)])
                run.tag("verdict", look.summary)
            with store.transaction() as db:
                looks.mark_logged(db, look)


def draw_page(store: Store) -> str | None:
    """None until a window has closed."""
    with store.transaction() as db:
        history = _history(db, store)
    if history is None:
        return None
    from truegauge.report.monitor import monitor_page

    page = monitor_page(history, name=store.project.settings.name)
    store.project.write_report(PAGE, page)
    return page


def _history(db: Transaction, store: Store) -> History | None:
    state, shown = decisions.state(db), windows.latest(db, _WINDOWS_SHOWN)
    if state.champion is None or not shown:
        return None
    events = [
        Event(
            kind=_MARKS.get(entry.kind, entry.kind),
            reason=entry.reason,
            window=entry.after_window,
            at=datetime.fromtimestamp(entry.at, UTC),
        )
        for entry in decisions.since_window(db, shown[0].record.number - 1)
    ]
    return History(
        get_metric(state.champion.card.metric),
        [window.record for window in shown],
        [window.baseline for window in shown],
        events,
        state.troubles,
        store.project.settings.alarm,
    )


def _figures(window: Closed) -> dict[str, float | None]:
    record = window.record
    figures = {name: reading.value for name, reading in record.metrics.items()}
    figures |= {f"business/{name}": reading.value for name, reading in record.business.items()}
    if record.drift is not None:
        figures["drift/largest_feature"] = max(
            (effect.size for effect in record.drift.features), default=None
        )
        figures["drift/prediction"] = record.drift.prediction.size if record.drift.prediction else None
        figures["drift/unseen_categories"] = record.drift.unseen_share
    return figures | {
        "baseline": window.baseline,
        "alarm": window.alarm,
        "label_coverage": record.coverage,
        "rows": record.rows,
        "model_version": max(int(version) for version in (record.model_version or "0").split(",")),
    }
