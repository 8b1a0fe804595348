"""Closes windows, measures them and hands them to the policy."""

import math
from bisect import bisect
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np

from truegauge.arrays import Array, in_threads
from truegauge.comparison.difference import harm
from truegauge.data.limits import part_rows
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.policy.evidence import Excluded, Remeasured, WindowClosed
from truegauge.lifecycle.policy.levels import baseline_level
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.row_log import ClosedWindow, Scores, predictions_by
from truegauge.lifecycle.steps.backlog import cuts_among, ready_cuts
from truegauge.lifecycle.steps.coverage import follow_coverage, readmit_reported
from truegauge.lifecycle.steps.labels import LabelWatch
from truegauge.lifecycle.steps.partial_labels import unless_skewed
from truegauge.lifecycle.steps.wild_rows import WildRows
from truegauge.metrics.chances import uncertain
from truegauge.monitoring.columns.label_signs import NEVER_NORMAL, label_signs
from truegauge.monitoring.records import LabelSigns, Reading, Window
from truegauge.monitoring.samples import Sample
from truegauge.monitoring.windows.bands import with_coverage
from truegauge.monitoring.windows.history import measure_windows

_ROWS_TO_JUDGE_A_VERSION = 30
_MATERIAL = 0.1  # a change in the loss


def close_windows(cycle: Cycle) -> None:
    production = cycle.production()
    _follow_corrections(cycle, production)
    production = cycle.production()
    watch = LabelWatch(cycle, production)
    number, more = production.state.window + 1, True
    at_once = part_rows(len(production.schema.features))
    while more:
        with cycle.transaction():
            ready, more = ready_cuts(cycle, production)
            cuts = unless_skewed(cycle, production, ready)
            labelled_alike = follow_coverage(cycle, cycle.production(), cuts)
            more = (more and cuts == ready) or labelled_alike != cuts
            cuts = labelled_alike
            count, now = cycle.log.count(), cycle.state()
        if (now.coverage, now.revision) != (production.state.coverage, production.state.revision):
            _follow_corrections(cycle, cycle.production())
            production = cycle.production()
            watch = LabelWatch(cycle, production)
        for _, group in groupby(cuts, lambda cut: cut.start // at_once):
            some = list(group)
            if len(some) < len(cuts):
                cycle.progress("Closing windows", some[0].start, count)
            judged = watch.judge.judged(_measure(cycle, production, some, number))
            for _, alike in groupby(judged, lambda window: window.record.label_fault is None):
                _close(cycle, watch, list(alike), told_at=cuts[-1].stop)
            number += len(some)


def _close(cycle: Cycle, watch: LabelWatch, closed: list[ClosedWindow], told_at: int) -> None:
    """A window and the decisions on it are stored together, or neither is."""
    log, production = cycle.log, watch.production
    with cycle.transaction():
        outlook = cycle.outlook(production.state)
        closed = [
            replace(each, record=each.record.but(estimate=outlook.first_estimate(each.start, each.stop)))
            for each in closed
        ]
        log.save_windows(closed)
        watch.report(closed, closed[-1], told_at)
        excluded = log.are_excluded([closed[0].start, *(each.stop for each in closed)])
        evidence = [
            _evidence(production, each).but(excluded=out) for each, out in zip(closed, excluded, strict=True)
        ]
        states = cycle.tell(*evidence)
        judged = [
            replace(window, baseline=baseline_level(before, cycle.settings), alarm=after.has_open_alarm)
            for window, (before, after) in zip(closed, pairwise(states), strict=True)
        ]
        log.save_alarms(judged)
        watch.keep_unteachable_out(closed[-1].record.number)


def _follow_corrections(cycle: Cycle, production: Production) -> None:
    """Closed windows whose labels have changed are measured again, and the levels follow them."""
    with cycle.transaction():
        stale = cycle.log.stale_windows()
        stops = cycle.log.window_stops() if stale else []
        readmit_reported(cycle, production, stale)
        emptied = _emptied(cycle, stops, stale[0].record.number) if stale else []
    stale = [each for each in stale if each.record.number not in emptied]
    at_once = part_rows(len(production.schema.features))
    for _, group in groupby(stale, lambda each: (each.start // at_once, bisect(emptied, each.record.number))):
        some = list(group)
        first, last = some[0].record.number, some[-1].record.number
        # With the windows between them, so that each stored batch is read once.
        cuts = [slice(*edges) for edges in pairwise([some[0].start, *stops[first - 1 : last]])]
        again = _measure(cycle, production, cuts, first)
        renewed = [_renewed(window, again[window.record.number - first]) for window in some]
        _take_corrections(cycle, LabelWatch(cycle, cycle.production()), some, renewed)


def _emptied(cycle: Cycle, stops: list[int], first: int) -> list[int]:
    """The numbers of the windows from `first` on whose rows were all erased. They keep their figures."""
    edges = np.r_[0, stops][first - 1 :]
    countable = cycle.log.fit_to_count(int(edges[0]), int(edges[-1]))
    cuts = enumerate(pairwise(edges - edges[0]), first)
    return [number for number, (start, stop) in cuts if not countable[start:stop].any()]


def _take_corrections(
    cycle: Cycle, watch: LabelWatch, before: list[ClosedWindow], renewed: list[ClosedWindow]
) -> None:
    """A few more labels, or a few corrected ones, change no verdict on a window's labels."""
    log, production = cycle.log, watch.production
    old = {each.record.number: each.record for each in before}
    changed = [each for each in renewed if _differs(old[each.record.number], each.record)]
    judged = watch.judge.judged(changed) if changed else []
    sound = [each for each in judged if each.record.label_fault is None]
    with cycle.transaction():
        log.save_windows([*{each.record.number: each for each in (*renewed, *judged)}.values()])
        for each in sound:
            rows = np.ones(each.stop - each.start, bool)
            log.readmit(rows, "break", start=each.start, feature=production.schema.target)
        learned = [each.record.number for each in sound if old[each.record.number].label_fault is None]
        if len(learned) < len(sound):
            cycle.tell(Excluded(windows=log.excluded_windows()))
        [latest] = cycle.latest_windows(production.state, 1)
        watch.report(judged, latest, told_at=latest.stop)
        evidence = tuple(_evidence(production, each) for each in renewed)
        cycle.tell(Remeasured(windows=evidence, corrected=min(learned, default=None)))
        if sound and not cycle.state().has_open_alarm:
            _lift_alarms(cycle, production, sound[0].record.number, sound[-1].record.number)


def _lift_alarms(cycle: Cycle, production: Production, first: int, last: int) -> None:
    """From those corrected windows that no longer show a drop, and from those that the alarm lingered in."""
    metric, lifted = production.metrics[0], []
    for window in cycle.log.windows(first, production.state.window):
        reading = window.record.metrics.get(metric.name, Reading())
        value, baseline, variance = np.array([reading.value, window.baseline, reading.variance], float)
        allowed = harm(metric, baseline, 0) + 2 * np.sqrt(variance)
        if window.alarm and metric.shortfall(value, baseline) <= allowed:
            lifted.append(replace(window, alarm=False))
        elif window.record.number > last:
            break
    if lifted:
        cycle.log.save_alarms(lifted)


def _differs(before: Window, now: Window) -> bool:
    """Whether labels were replaced to an extent that a model could have learned otherwise."""
    old, new = before.label_signs, now.label_signs
    if before.label_fault or old is None or new is None:
        return bool(before.label_fault)
    more_labels = now.labelled > (1 + _MATERIAL) * before.labelled
    return not more_labels and not math.isclose(old.loss or 0, new.loss or 0, rel_tol=_MATERIAL)


def _renewed(window: ClosedWindow, again: ClosedWindow) -> ClosedWindow:
    """Drift needs no labels, and the estimate stays as it was first made."""
    old = window.record
    record = again.record.but(drift=old.drift, estimate=old.estimate, label_fault=old.label_fault)
    return replace(window, record=record, measured=again.measured, scores=again.scores)


def _measure(cycle: Cycle, production: Production, cuts: list[slice], number: int) -> list[ClosedWindow]:
    """Consecutive windows, the first of which has that number."""
    log, start, stop = cycle.log, cuts[0].start, cuts[-1].stop
    with cycle.transaction():
        everything, outputs = log.rows(start, stop, production), log.outputs(start, stop)
        champions, countable = log.champions(start, stop), log.fit_to_count(start, stop)
        late = log.excluded(start, stop, "late")
        chances = uncertain(log.label_chances(start, stop)[countable])
        profile, bands = cycle.profile(production), cycle.bands(champions)
        tame = ~WildRows(cycle, production).set_aside(cuts, everything)
    counted = slice(None) if countable.all() else countable
    rows = everything.take(counted)
    local = cuts_among(cuts, countable)
    served, champions = predictions_by(champions, outputs, everything).take(counted), champions[counted]
    records = measure_windows(
        rows,
        served,
        local,
        metrics=production.metrics,
        first_number=number,
        business=production.business,
        segments=production.segments,
        profile=profile,
        chances=chances,
    )

    plan = production.trial_plan()
    deciding = (
        {production.metric: production.metrics[0]} | production.floored | (plan.metrics if plan else {})
    )
    scores: list[Scores] = [{} for _ in cuts]
    for version, output in outputs.items():
        own = records
        if plan or (champions != version).any():
            predicted = predictions_by(version, outputs, everything).take(counted)
            own = measure_windows(rows, predicted, local, metrics=[*deciding.values()], chances=chances)
        scored = np.isin(np.arange(len(everything)), output.index)[counted]
        for by_version, cut, record in zip(scores, local, own, strict=True):
            if scored[cut].all():
                readings = {name: record.metrics[metric.name] for name, metric in deciding.items()}
                by_version[str(version)] = {
                    name: (each.value, each.variance) for name, each in readings.items()
                }

    closed = []
    signs = _label_signs(production, Sample.of(rows, served), tame[counted], local)
    for record, cut, place, by_version, own_signs in zip(records, cuts, local, scores, signs, strict=True):
        if bands:
            record = with_coverage(record, served.take(place), champions[place], bands)
        served_by = ", ".join(map(str, np.unique(champions[place])))
        own_late = int(late[cut.start - start : cut.stop - start].sum())
        record = record.but(model_version=served_by, late=own_late, label_signs=own_signs)
        closed.append(ClosedWindow(record, cut.start, cut.stop, cycle.clock(), by_version))
    return closed


def _label_signs(
    production: Production, sample: Sample, tame: Array, cuts: list[slice]
) -> list[LabelSigns | None]:
    by_group, can_judge = production.keeps_groups_whole, tame & ~np.isnan(sample.predictions.truth)

    def signs(cut: slice) -> LabelSigns | None:
        judged = sample.some_among(cut.start + np.flatnonzero(can_judge[cut]))
        return label_signs(judged.labelled(), by_group=by_group)

    return in_threads(signs, cuts)


def _evidence(production: Production, window: ClosedWindow) -> WindowClosed:
    record, scores, floored = window.record, {}, {}
    for version, by_metric in window.scores.items():
        readings = {name: Reading(value=each[0], variance=each[1]) for name, each in by_metric.items()}
        scores[int(version)] = readings[production.metric]
        floored[int(version)] = {name: readings[name] for name in production.floored}
    return WindowClosed(
        number=record.number,
        metric=production.metric,
        costs=production.settings.selection.costs_of(production.metric),
        scores=scores,
        floored=floored,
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
        teaches_nothing=record.label_fault in NEVER_NORMAL,
        label=f"{record.first_time:%Y-%m-%d}" if record.first_time else "",
    )
