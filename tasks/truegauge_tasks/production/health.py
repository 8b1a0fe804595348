"""Tells the policy what is wrong with the input: bad files, silence and drift."""

import time
from datetime import UTC, datetime

from truegauge.config.alarm import AlarmSettings
from truegauge.monitoring.drift import drift, drift_warning
from truegauge.monitoring.silence import silences
from truegauge.retraining.state import Health, Notice, State
from truegauge_tasks.production.watch import Watch
from truegauge_tasks.store import batches, decisions, facts, rows, windows
from truegauge_tasks.store.database import Store, Transaction

_DRIFT_ROWS = 1000


def review_health(store: Store, watch: Watch | None, problems: tuple[Notice, ...], *, new_rows: bool) -> None:
    settings = store.project.settings
    with store.transaction() as db:
        state = decisions.state(db)
        drifts = _drifts(db, watch, state) if watch and new_rows else state.drifts
        silent = _silences(db, settings.alarm)
        decisions.submit(db, settings, Health(problems=problems, silences=silent, drifts=drifts))


def _silences(db: Transaction, settings: AlarmSettings) -> tuple[Notice, ...]:
    def moment(at: float | None) -> datetime | None:
        return None if at is None else datetime.fromtimestamp(at, UTC)

    if (since := facts.get(db, "watching_since")) is None:
        facts.put(db, "watching_since", since := time.time())
    waiting = rows.first_unlabelled(db, windows.open_from(db))
    found = silences(
        settings,
        now=datetime.now(UTC),
        last_row=datetime.fromtimestamp(batches.arrival(db, rows.count(db) - 1) or since, UTC),
        last_label=moment(facts.get(db, "last_label")),
        oldest_unlabelled=None if waiting is None else moment(batches.arrival(db, waiting)),
    )
    return tuple(Notice(key=key, reason=reason) for key, reason in found.items())


def _drifts(db: Transaction, watch: Watch, state: State) -> tuple[Notice, ...]:
    """Of the latest rows, so that it warns before any label has come."""
    if watch.profile is None:
        return ()
    stop = rows.count(db)
    latest = batches.logged(db, max(stop - _DRIFT_ROWS, batches.first_kept(db)), stop, watch.schema)
    # A warning ends only well below where it began, so that it does not come and go.
    threshold = watch.settings.alarm.drift * (0.5 if state.drifts else 1)
    warning = drift_warning(drift(watch.profile, latest.dataset.X, latest.predictions()), threshold)
    return () if warning is None else (Notice(key="drift", reason=warning),)
