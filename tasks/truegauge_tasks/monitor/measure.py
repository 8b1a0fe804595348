"""Closes windows, measures them and hands them to the policy."""

import time
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np

from truegauge.lifecycle.policy.evidence import WindowClosed
from truegauge.lifecycle.policy.levels import baseline_level
from truegauge.lifecycle.policy.state import State
from truegauge.monitoring.records import Diagnosis, Reading, Window
from truegauge.monitoring.windows.bands import with_coverage
from truegauge.monitoring.windows.history import measure_windows
from truegauge_tasks.monitor.backlog import among_timely, ready_cuts
from truegauge_tasks.monitor.labelled import LabelledSamples
from truegauge_tasks.run.policy import submit
from truegauge_tasks.run.production import Production, Stretch
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import batches, decisions, exclusions, rows, windows
from truegauge_tasks.store.database import Store, Transaction
from truegauge_tasks.store.windows import Closed, Scores
from truegauge_tasks.task import service_task

_ROWS_AT_ONCE = 200_000
_ROWS_TO_JUDGE_A_VERSION = 30


@service_task("Close windows")
def close_windows(work: Workspace) -> None:
    store = work.store
    with store.transaction() as db:
        production = Production.of(db, work.settings)
    _follow_corrections(store, production)
    more = True
    while more:
        with store.transaction() as db:
            cuts, more = ready_cuts(db, production)
            count = rows.count(db)
        for _, group in groupby(cuts, lambda cut: cut.start // _ROWS_AT_ONCE):
            some = list(group)
            if len(some) < len(cuts):
                work.progress("Closing windows", some[0].start, count)
            with store.transaction() as db:
                number = decisions.state(db).window + 1
            closed = _measure(store, production, some, number)
            with store.transaction() as db:
                _close(db, production, closed)


def _close(db: Transaction, production: Production, closed: list[Closed]) -> None:
    """A window and the decisions on it are stored together, or neither is."""
    outlook = windows.outlook(db)
    closed = [
        replace(each, record=each.record.but(estimate=outlook.first_estimate(each.start, each.stop)))
        for each in closed
    ]

    def explain(state: State) -> Diagnosis:
        windows.save(db, closed)
        return LabelledSamples(db, production).cause(state)

    excluded = exclusions.covers(db, [closed[0].start, *(each.stop for each in closed)]).tolist()
    evidence = [_evidence(production, *each) for each in zip(closed, excluded, strict=True)]
    states = submit(db, production.settings, *evidence, explain=explain)
    judged = [
        replace(window, baseline=baseline_level(before, production.settings), alarm=after.alarm)
        for window, (before, after) in zip(closed, pairwise(states), strict=True)
    ]
    windows.save(db, judged)


def _follow_corrections(store: Store, production: Production) -> None:
    with store.transaction() as db:
        stale = windows.stale(db, batches.first_kept(db))
        stops = windows.stops(db) if stale else []
    for _, group in groupby(stale, lambda window: window.start // _ROWS_AT_ONCE):
        some = list(group)
        first, last = some[0].record.number, some[-1].record.number
        # With the windows between them, so that each stored batch is read once.
        cuts = [slice(*edges) for edges in pairwise([some[0].start, *stops[first - 1 : last]])]
        again = _measure(store, production, cuts, first)
        with store.transaction() as db:
            windows.save(db, [window.remeasured(again[window.record.number - first]) for window in some])


def _measure(store: Store, production: Production, cuts: list[slice], number: int) -> list[Closed]:
    start = cuts[0].start
    with store.transaction() as db:
        stretch = production.stretch(db, start, cuts[-1].stop)
        profile, bands = production.profile(db), production.bands(db, stretch.champions)
        timely = ~exclusions.mask(db, start, cuts[-1].stop, "late")
    local = among_timely(cuts, timely)
    if not timely.all():
        stretch = stretch.take(timely)
    records = measure_windows(
        stretch.dataset,
        stretch.predictions(),
        local,
        metrics=production.metrics,
        first_number=number,
        business=production.business,
        segments=production.segments,
        profile=profile,
    )
    if bands:
        said = stretch.predictions()
        records = [
            with_coverage(record, said.take(cut), stretch.champions[cut], bands)
            for record, cut in zip(records, local, strict=True)
        ]
    scores = _by_version(production, stretch, local, records)
    served = [", ".join(map(str, np.unique(stretch.champions[cut]))) for cut in local]
    return [
        Closed(
            record.but(model_version=by, late=cut.stop - cut.start - record.rows),
            cut.start,
            cut.stop,
            time.time(),
            by_version,
        )
        for record, cut, by_version, by in zip(records, cuts, scores, served, strict=True)
    ]


def _by_version(
    production: Production, stretch: Stretch, cuts: list[slice], served: list[Window]
) -> list[Scores]:
    """For each window, the metrics that decide, of each version that scored all its rows."""
    plan = production.trial_plan()
    deciding = {production.metric: production.metrics[0]} | (plan.metrics if plan else {})
    scores: list[Scores] = [{} for _ in cuts]
    for version in stretch.said:
        own = served
        if plan or (stretch.champions != version).any():
            own = measure_windows(
                stretch.dataset, stretch.predictions(version), cuts, metrics=[*deciding.values()]
            )
        scored = stretch.scored_by(version)
        for window, cut, record in zip(scores, cuts, own, strict=True):
            if scored[cut].all():
                readings = {name: record.metrics[metric.name] for name, metric in deciding.items()}
                window[str(version)] = {name: (each.value, each.variance) for name, each in readings.items()}
    return scores


def _evidence(production: Production, window: Closed, excluded: bool) -> WindowClosed:
    record, scores = window.record, {}
    for version, by_metric in window.scores.items():
        value, variance = by_metric[production.metric]
        scores[int(version)] = Reading(value=value, variance=variance)
    return WindowClosed(
        number=record.number,
        metric=production.metric,
        scores=scores,
        business=record.business,
        models={
            each.value: each.score
            for each in record.segments
            if each.column == production.settings.production.version
            and each.labelled >= _ROWS_TO_JUDGE_A_VERSION
            and each.score.variance is not None
        },
        start=window.start,
        stop=window.stop,
        excluded=excluded,
        label=f"{record.first_time:%Y-%m-%d}" if record.first_time else "",
    )
