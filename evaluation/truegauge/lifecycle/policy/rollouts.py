"""The versions of a model that is served elsewhere: whether a new one does worse than the one before."""

import math
from collections.abc import Iterator

from truegauge.comparison.difference import by_own_rows, harm
from truegauge.config.production import AlarmSettings
from truegauge.lifecycle.policy.decision import Decision
from truegauge.lifecycle.policy.evidence import WindowClosed
from truegauge.lifecycle.policy.state import Alarm, Rollout
from truegauge.metrics.metric import Metric
from truegauge.monitoring.records import Point, series
from truegauge.wording import number

_VERSIONS_KEPT = 12
_WINDOWS_KEPT = 50  # at each end of a version's record


def record_window(decision: Decision, window: WindowClosed) -> None:
    state = decision.state
    if not window.models or state.reaches_break(window.stop):
        return
    same_metric = state.champion is not None and state.champion.card.is_comparable_with(window)
    records = {each.name: each.record for each in state.rollouts if same_metric}
    for name, reading in window.models.items():
        record = (*records.get(name, ()), Point(**dict(reading), window=window.number, label=window.label))
        records[name] = record[:_WINDOWS_KEPT] + record[_WINDOWS_KEPT:][-_WINDOWS_KEPT:]
    kept = sorted(records, key=lambda name: records[name][-1].window)[-_VERSIONS_KEPT:]
    decision.set(rollouts=tuple(Rollout(name=name, record=records[name]) for name in records if name in kept))


def revise_window(decision: Decision, window: WindowClosed) -> None:
    def revised(point: Point, name: str) -> Point:
        if point.window != window.number or name not in window.models:
            return point
        return point.but(**dict(window.models[name]))

    rollouts = decision.state.rollouts
    records = [tuple(revised(point, each.name) for point in each.record) for each in rollouts]
    decision.set(
        rollouts=tuple(each.but(record=record) for each, record in zip(rollouts, records, strict=True))
    )


def alarms(decision: Decision, metric: Metric) -> Iterator[Alarm]:
    """For each version that still serves. A fall long after it came in is left to the drop alarm."""
    state, settings = decision.state, decision.settings.alarm
    kept = {each.name: state.counted(each.record) for each in state.rollouts}
    records = {name: record for name, record in kept.items() if record}
    latest = max((record[-1].window for record in records.values()), default=0)
    standing = {alarm.subject for alarm in state.alarms if alarm.kind == "version"}
    names = list(records)
    worse: set[str] = set()
    for place, name in enumerate(names[1:], 1):
        # One that has proved worse is no standard to hold a newer one to.
        rivals = [other for other in reversed(names[:place]) if other not in worse]
        rival = max(rivals, key=lambda other: records[other][-1].window)
        new, old, paired = _matched(records[name], records[rival], settings.reference)
        if old and _worse(new, old, paired, metric, settings, was_worse=name in standing):
            worse.add(name)
            if records[name][-1].window < latest:
                continue
            ours, theirs = (number(float(series(points)[0].mean())) for points in (new, old))
            when = "in the same windows" if paired else "up to then"
            reason = (
                f"Model version {name!r}, which has served since window {records[name][0].window}, is worse "
                f"than {rival!r}: its {metric.label} is {ours}, against {theirs} {when}."
            )
            yield Alarm(kind="version", subject=name, reason=reason, opened=state.window, since=new[0].window)


def _matched(
    new: tuple[Point, ...], old: tuple[Point, ...], most: int
) -> tuple[list[Point], list[Point], bool]:
    """The windows that they share; or else the first of one and the last of the other."""
    shared = {point.window for point in new} & {point.window for point in old}
    if len(shared) > 1:
        ours, theirs = ([point for point in record if point.window in shared] for record in (new, old))
        return ours, theirs, True
    return list(new[:most]), [point for point in old if point.window <= new[0].window][-most:], False


def _worse(
    new: list[Point],
    old: list[Point],
    paired: bool,
    metric: Metric,
    settings: AlarmSettings,
    *,
    was_worse: bool,
) -> bool:
    found = by_own_rows(metric, series(old), series(new), paired=paired)
    if paired:
        least = settings.tolerance * abs(metric.distance(found.champion))
    else:  # the world may have moved at the same time, so the gap must be a large one
        least = harm(metric, found.champion, settings.tolerance)
    if found.shortfall <= least or was_worse:
        return bool(found.shortfall > least)
    # Robbins's normal mixture boundary, which holds however often it is looked at.
    looks = found.pairs
    boundary = math.sqrt((1 + 1 / looks) * (math.log(looks + 1) - 2 * math.log(settings.alpha)))
    return bool(found.shortfall > boundary * found.error)
