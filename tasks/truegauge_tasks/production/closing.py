"""Closes windows, measures them and hands them to the policy."""

import time
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby, pairwise
from statistics import fmean

import numpy as np

from truegauge.arrays import Progress
from truegauge.monitoring.history import measure_windows
from truegauge.monitoring.windows import closed_windows
from truegauge.retraining.state import Reading, State, WindowClosed
from truegauge_tasks.production.watch import Watch
from truegauge_tasks.store import batches, decisions, rows, windows
from truegauge_tasks.store.database import Store
from truegauge_tasks.store.windows import Closed, Scores

_ROWS_AT_ONCE = 200_000


def close_windows(store: Store, watch: Watch, progress: Progress) -> None:
    _follow_corrections(store, watch)
    cuts = _ready(store, watch)
    for _, group in groupby(cuts, lambda cut: cut.start // _ROWS_AT_ONCE):
        some = list(group)
        if len(some) < len(cuts):
            progress("Closing windows", cuts.index(some[0]), len(cuts))
        with store.transaction() as db:
            number = decisions.state(db).window + 1
        closed = _measure(store, watch, some, number)
        # A window and the decisions on it are stored together, or neither is.
        with store.transaction() as db:
            before = decisions.state(db)
            after = decisions.submit(db, watch.settings, *(_evidence(watch, window) for window in closed))
            judged = zip(closed, [before, *after], after, strict=False)
            windows.save(db, [replace(w, baseline=_baseline(b, watch), alarm=a.alarm) for w, b, a in judged])


def _ready(store: Store, watch: Watch) -> list[slice]:
    production, schema = watch.settings.production, watch.schema
    with store.transaction() as db:
        start, stop = windows.open_from(db), rows.count(db)
        if start == stop:
            return []
        y = rows.truth(db, start, stop, schema)
        by_date = isinstance(production.window, str) and bool(schema.time)
        times, arrived = batches.clock(db, start, stop, timed=by_date)
    cuts = closed_windows(y, times, arrived, datetime.now(UTC), production, len(schema.classes))
    return [slice(start + cut.start, start + cut.stop) for cut in cuts]


def _follow_corrections(store: Store, watch: Watch) -> None:
    with store.transaction() as db:
        stale = windows.stale(db, batches.first_kept(db))
        stops = windows.stops(db) if stale else []
    for _, group in groupby(stale, lambda window: window.start // _ROWS_AT_ONCE):
        some = list(group)
        first, last = some[0].record.number, some[-1].record.number
        # With the windows between them, so that each stored batch is read once.
        cuts = [slice(*edges) for edges in pairwise([some[0].start, *stops[first - 1 : last]])]
        again = _measure(store, watch, cuts, first)
        with store.transaction() as db:
            windows.save(db, [window.remeasured(again[window.record.number - first]) for window in some])


def _measure(store: Store, watch: Watch, cuts: list[slice], number: int) -> list[Closed]:
    start = cuts[0].start
    with store.transaction() as db:
        logged = batches.logged(db, start, cuts[-1].stop, watch.schema)
    local = [slice(cut.start - start, cut.stop - start) for cut in cuts]
    records = measure_windows(
        logged.dataset,
        logged.predictions(),
        local,
        metrics=watch.metrics,
        first_number=number,
        business=watch.business,
        segments=watch.schema.segments,
        profile=watch.profile,
    )
    judged_by = {watch.metric: watch.metrics[0]} | (watch.trial.metrics if watch.trial else {})
    scores: list[Scores] = [{} for _ in cuts]
    for version in logged.said:
        scored = logged.scored_by(version)
        own = measure_windows(
            logged.dataset, logged.predictions(version), local, metrics=[*judged_by.values()]
        )
        for window, cut, record in zip(scores, local, own, strict=True):
            if scored[cut].all():
                readings = {name: record.metrics[metric.name] for name, metric in judged_by.items()}
                window[str(version)] = {name: (r.value, r.variance) for name, r in readings.items()}
    served = [", ".join(map(str, np.unique(logged.champions[cut]))) for cut in local]
    return [
        Closed(record.model_copy(update={"model_version": by}), cut.start, cut.stop, time.time(), by_version)
        for record, cut, by_version, by in zip(records, cuts, scores, served, strict=True)
    ]


def _evidence(watch: Watch, window: Closed) -> WindowClosed:
    record = window.record
    pairs = {int(version): scores[watch.metric] for version, scores in window.scores.items()}
    return WindowClosed(
        number=record.number,
        metric=watch.metric,
        scores={
            version: Reading(value=value, variance=variance) for version, (value, variance) in pairs.items()
        },
        business={name: Reading(value=r.value, variance=r.variance) for name, r in record.business.items()},
        label=f"{record.first_time:%Y-%m-%d}" if record.first_time else "",
    )


def _baseline(state: State, watch: Watch) -> float | None:
    count = watch.settings.alarm.reference
    if state.champion is None or len(state.champion.record) < count:
        return None
    return fmean(reading.value or 0.0 for reading in state.champion.record[:count])
