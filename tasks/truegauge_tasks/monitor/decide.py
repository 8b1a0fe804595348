"""Tells the policy what it needs beside the windows, and reads back what it has decided."""

import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import pandas as pd

from truegauge.config.production import AlarmSettings
from truegauge.lifecycle.policy.evidence import Compared, Health
from truegauge.lifecycle.policy.state import Notice, State
from truegauge.lifecycle.retraining.evidence import meet_again
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.alarms.silence import silences
from truegauge.monitoring.columns.drift import drift, drift_warning
from truegauge.monitoring.estimates.outlook import Outlook
from truegauge.monitoring.windows.bands import WINDOWS_JUDGED, coverage_warning
from truegauge_tasks.alerts.outbox import muted_until
from truegauge_tasks.errors import Unloadable
from truegauge_tasks.run import timelines
from truegauge_tasks.run.policy import submit
from truegauge_tasks.run.production import Production
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import batches, decisions, exclusions, facts, models, rows, windows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.task import service_task
from truegauge_tasks.versions import stored

_DRIFT_ROWS = 1000
_FEWEST_UNMATCHED = 50


@dataclass(frozen=True)
class Standing:
    """Where the project stands, and what was decided since some earlier standing."""

    state: State
    last_action: int
    actions: list[Entry]
    alerts_waiting: int
    unmatched_labels: int
    retrain_due: bool
    outlook: Outlook
    alias_due: bool  # a promotion or rollback has yet to reach MLflow
    muted_until: str | None


def standing(work: Workspace, since: int | None = None) -> Standing:
    """`since` is the `last_action` of an earlier one."""
    with work.store.transaction() as db:
        state = decisions.state(db)
        input_is_sound = not state.problems and state.held_from is None
        return Standing(
            state,
            decisions.latest_id(db),
            [] if since is None else decisions.since(db, since),
            len(decisions.alerts_due(db)) + len(decisions.undone(db, "event")),
            rows.count_early_labels(db),
            retrain_due=input_is_sound and bool(state.pending or models.drafts(db)),
            outlook=windows.outlook(db),
            alias_due=bool(decisions.undone(db, *decisions.MOVES_ALIAS)),
            muted_until=muted_until(db),
        )


@service_task("Check the input")
def review_input(work: Workspace, problems: tuple[Notice, ...], *, new_rows: bool) -> None:
    """Bad files, silence, drift, and intervals that miss."""
    with work.store.transaction() as db:
        drifts = _drifts(db, Production.of(db, work.settings)) if new_rows else decisions.state(db).drifts
        silent = _silences(db, work.settings.alarm)
        warnings = (*_stray_labels(db), *_loose_intervals(db))
        health = Health(problems=problems, silences=silent, drifts=drifts, warnings=warnings)
        submit(db, work.settings, health)


@service_task("Look at the gate")
def look_at_gate(work: Workspace) -> None:
    """A challenger that waits meets the champion on the windows that have closed since."""
    with work.store.transaction() as db:
        production = Production.of(db, work.settings)
        state, challenger = production.state, production.state.challenger
        if state.waiting is None or challenger is None or state.waiting.looked == state.window:
            return
        timeline = timelines.after_window(
            db, production.schema, challenger.card.through, work.settings.retrain
        )
    met = None
    with suppress(Unloadable):  # one that no longer loads runs out of time
        if timeline is not None:
            new, old = (stored.predictor(work, each) for each in (challenger.version, production.champion))
            metric = get_metric(state.waiting.offer.card.metric, production.schema.task)
            met = meet_again(timeline, new, old, state, metric)
    with work.store.transaction() as db:
        submit(db, work.settings, Compared(version=challenger.version, gate=met))


def _stray_labels(db: Transaction) -> tuple[Notice, ...]:
    """Labels may come early. Many that wait while rows go unlabelled suggest two spellings of an id."""
    unmatched = rows.count_early_labels(db)
    waiting = rows.first_unlabelled(db, windows.open_from(db))
    if unmatched < _FEWEST_UNMATCHED or waiting is None:
        return ()
    labels = rows.labels(db, waiting, min(waiting + unmatched, rows.count(db)))
    if pd.notna(labels).mean() > 0.5 or len(labels) < _FEWEST_UNMATCHED:
        return ()
    return (Notice(key="unmatched", reason=rows.unmatched_labels(db)),)


def _loose_intervals(db: Transaction) -> tuple[Notice, ...]:
    state = decisions.state(db)
    record = None if state.serving is None else models.get(db, state.serving)
    if record is None or record.band is None:
        return ()
    latest = [each.record for each in windows.latest(db, WINDOWS_JUDGED)]
    own = [
        each
        for each in latest
        if each.model_version == str(state.serving) and each.number not in state.excluded
    ]
    standing = any(notice.key == "intervals" for notice in state.warnings)
    warning = coverage_warning(own, record.band.level, standing=standing)
    return () if warning is None else (Notice(key="intervals", reason=warning),)


def _silences(db: Transaction, settings: AlarmSettings) -> tuple[Notice, ...]:
    def moment(at: float | None) -> datetime | None:
        return None if at is None else datetime.fromtimestamp(at, UTC)

    since = facts.get(db, "watching_since")
    if since is None:
        since = time.time()
        facts.put(db, "watching_since", since)
    waiting = rows.first_unlabelled(db, windows.open_from(db))
    found = silences(
        settings,
        now=datetime.now(UTC),
        last_row=datetime.fromtimestamp(batches.arrival(db, rows.count(db) - 1) or since, UTC),
        last_label=moment(facts.get(db, "last_label")),
        oldest_unlabelled=None if waiting is None else moment(batches.arrival(db, waiting)),
    )
    return tuple(Notice(key=key, reason=reason) for key, reason in found.items())


def _drifts(db: Transaction, production: Production) -> tuple[Notice, ...]:
    """Of the latest rows, so that it warns before any label has come."""
    profile, stop, state = production.profile(db), rows.count(db), production.state
    if profile is None:
        return ()
    start = max(stop - _DRIFT_ROWS, batches.first_kept(db))
    latest = production.stretch(db, start, stop).take(~exclusions.unfit(db, start, stop))
    # A broken column has its own alert.
    X = latest.dataset.X.drop(columns=[fault.column for fault in state.broken], errors="ignore")
    if not len(X):
        return state.drifts
    # A warning ends only well below where it began, so that it does not come and go.
    threshold = production.settings.alarm.drift * (0.5 if state.drifts else 1)
    warning = drift_warning(drift(profile, X, latest.predictions()), threshold)
    return () if warning is None else (Notice(key="drift", reason=warning),)
