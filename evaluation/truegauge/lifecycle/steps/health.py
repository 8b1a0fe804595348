"""What can be wrong beside the metric: silence, drift, stray labels, and intervals that miss."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.journal import DRIFT_BASIS, LABELLED_BY_DEFAULT_TO, LAST_LABEL, WATCHING_SINCE
from truegauge.lifecycle.policy.evidence import Health, InputRead, RunGoesOn
from truegauge.lifecycle.policy.state import Notice
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.row_log import RowLog
from truegauge.lifecycle.steps.coverage import coverage_notice
from truegauge.lifecycle.steps.late_rows import late_rows_notice
from truegauge.lifecycle.steps.partial_labels import (
    labels_at_hand_notice,
    missing_sheet_notice,
    skewed_labels_notice,
)
from truegauge.lifecycle.steps.wild_rows import wild_rows_notice
from truegauge.monitoring.alarms.silence import silences
from truegauge.monitoring.columns.drift import drift, drift_warning
from truegauge.monitoring.windows.bands import WINDOWS_JUDGED, coverage_warning

_DRIFT_ROWS = 1000
_FEWEST_UNMATCHED = 50


def note_input(cycle: Cycle, problems: Sequence[Notice]) -> None:
    """A run has read its sources, and these are all that it could not read."""
    with cycle.transaction():
        if cycle.journal.recall(WATCHING_SINCE) is None:
            cycle.journal.remember(WATCHING_SINCE, cycle.clock())
        cycle.tell(InputRead(problems=tuple(problems)))


def label_overdue_rows(cycle: Cycle) -> int:
    """Give `label_default` to the rows that are past their deadline. Returns how many they were."""
    with cycle.transaction():
        label, deadline = cycle.production().default_label(), cycle.settings.production.label_deadline
        if label is None or deadline is None:
            return 0
        start = cycle.journal.recall(LABELLED_BY_DEFAULT_TO) or 0
        stop = cycle.log.arrived_by(cycle.clock() - deadline.total_seconds())
        if stop <= start:
            return 0
        cycle.journal.remember(LABELLED_BY_DEFAULT_TO, stop)
        return cycle.log.label_the_rest(start, stop, label)


def check_input(cycle: Cycle) -> None:
    """As `review_input`. A retrain that only waited for the input then starts."""
    with cycle.transaction():
        review_input(cycle)
        cycle.tell(RunGoesOn())


def review_input(cycle: Cycle) -> None:
    with cycle.transaction():
        if cycle.state().champion is None:
            cycle.tell(Health(silences=_silences(cycle)))
            return
        production = cycle.production()
        warnings = (
            *_stray_labels(cycle.log),
            *_loose_intervals(cycle, production),
            *wild_rows_notice(cycle, production),
            *late_rows_notice(cycle, production),
            *skewed_labels_notice(cycle),
            *missing_sheet_notice(cycle),
            *coverage_notice(production.state.coverage),
            *labels_at_hand_notice(cycle, production),
        )
        cycle.tell(Health(silences=_silences(cycle), drifts=_drifts(cycle, production), warnings=warnings))


def _stray_labels(log: RowLog) -> tuple[Notice, ...]:
    """Labels may come early. Many that wait while rows go unlabelled suggest two spellings of an id."""
    unmatched, sentence = log.unmatched_labels()
    waiting = log.first_unlabelled(log.open_from())
    if unmatched < _FEWEST_UNMATCHED or waiting is None:
        return ()
    labels = log.labels(waiting, min(waiting + unmatched, log.count()))
    if pd.notna(labels).mean() > 0.5 or len(labels) < _FEWEST_UNMATCHED:
        return ()
    step = "Write the ids of rows and labels alike, and run `truegauge monitor`."
    return (Notice(key="unmatched", reason=sentence, next_step=step),)


def _loose_intervals(cycle: Cycle, production: Production) -> tuple[Notice, ...]:
    state, band = production.state, production.record.band
    if band is None:
        return ()
    latest = [each.record for each in cycle.latest_windows(state, WINDOWS_JUDGED)]
    own = [each for each in latest if each.served_by == [state.serving] and each.number not in state.excluded]
    standing = any(notice.key == "intervals" for notice in state.warnings)
    warning = coverage_warning(own, band.level, standing=standing)
    return () if warning is None else (Notice(key="intervals", reason=warning),)


def _silences(cycle: Cycle) -> tuple[Notice, ...]:
    def moment(at: float | None) -> datetime | None:
        return None if at is None else datetime.fromtimestamp(at, UTC)

    log, since = cycle.log, cycle.journal.recall(WATCHING_SINCE)
    if since is None:
        return ()
    waiting = log.first_unlabelled(log.open_from())
    found = silences(
        cycle.settings.alarm,
        now=datetime.fromtimestamp(cycle.clock(), UTC),
        last_row=datetime.fromtimestamp(log.arrival(log.count() - 1) or since, UTC),
        last_label=moment(cycle.journal.recall(LAST_LABEL)),
        oldest_unlabelled=None if waiting is None else moment(log.arrival(waiting)),
    )
    return tuple(Notice(key=key, reason=reason) for key, reason in found.items())


def _drifts(cycle: Cycle, production: Production) -> tuple[Notice, ...]:
    """Of the latest rows, so that it warns before any label has come."""
    log, state, profile = cycle.log, production.state, cycle.profile(production)
    assert state.champion is not None
    stop = log.count()
    start = max(stop - _DRIFT_ROWS, log.first_kept())
    if profile is None or start == stop:
        return ()
    threshold = cycle.settings.alarm.drift
    basis = repr((stop, production.champion, threshold, log.exclusion_digest(start, stop)))
    if basis == cycle.journal.recall(DRIFT_BASIS):
        return state.drifts
    cycle.journal.remember(DRIFT_BASIS, basis)
    fit = log.fit_to_measure(start, stop, state.held)
    if not fit.any():  # while a break stands, nothing is known to have changed
        return state.drifts if state.held else ()
    rows, served = log.served(start, stop, production)
    # A broken column has its own alert, and another model's predictions say nothing of this one's.
    X = rows.X[fit].drop(columns=[fault.column for fault in state.broken], errors="ignore")
    own = fit & np.isin(log.champions(start, stop), state.champion.line)
    found = drift(profile, X, served.take(fit))
    if (own != fit).any():
        found = found.but(prediction=drift(profile, X[[]], served.take(own)).prediction)
    # A warning ends only well below where it began, so that it does not come and go.
    warning = drift_warning(found, threshold / 2 if state.drifts else threshold)
    return () if warning is None else (Notice(key="drift", reason=warning),)
