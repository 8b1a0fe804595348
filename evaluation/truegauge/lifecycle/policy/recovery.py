"""Drops that outlive their champion. A promotion ends none: only served windows do, or a person."""

import math
from statistics import fmean

import numpy as np

from truegauge.comparison.difference import harm
from truegauge.lifecycle.policy.decision import Decision
from truegauge.lifecycle.policy.state import OpenDrop, State
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.records import Point, series
from truegauge.wording import alike, counted

_FEWEST_WINDOWS, _ENOUGH_WINDOWS, _MOST_WINDOWS = 2, 4, 12
_SURE = 2  # standard errors
_BUSINESS_HARM = 3  # tolerances


def hand_over(decision: Decision) -> None:
    """The champion is about to go, and its baseline with it. What fell under it is remembered."""
    state, champion = decision.state, decision.state.champion
    if champion is None:
        return
    fallen = [alarm for alarm in state.alarms if alarm.kind in ("drop", "business")]
    new = []
    for alarm in fallen:
        if alarm.since <= state.accepted_at:  # a rollback brought it back
            reason = f"The drop alarm on {alarm.subject} has ended: that drop was accepted before."
            decision.act("resolved", reason, champion.version, alert=True)
            continue
        record = state.business[alarm.subject] if alarm.kind == "business" else champion.record
        new.append(_open(state, alarm.kind, alarm.subject, record, alarm.since, alarm.opened))
    if state.shortfall:
        live = [point for point in champion.record[decision.reference(champion) :] if point.window]
        since = max(live[-_MOST_WINDOWS:][0].window, state.calm_from)
        metric = get_metric(champion.card.metric).name
        baseline = (*champion.record[: decision.reference(champion)], *live[-_MOST_WINDOWS:])
        new.append(_open(state, "shortfall", metric, baseline, since, state.window))
    # A drop that was open already has the higher level to return to.
    known = {drop.subject for drop in state.open_drops if drop.is_alarm}
    drops = [*state.open_drops, *(drop for drop in new if drop.subject not in known)]
    by_subject = {drop.subject: drop.but(handed_over=state.window, told=False) for drop in drops}
    decision.set(
        open_drops=tuple(by_subject.values()),
        alarms=tuple(alarm for alarm in state.alarms if alarm not in fallen),
        shortfall=None,
        # A business column has no offline baseline, so one that has fallen learns its new level.
        business={
            name: record for name, record in state.business.items() if name not in {d.subject for d in new}
        },
    )


def _open(
    state: State, kind: str, subject: str, record: tuple[Point, ...], since: int, raised: int
) -> OpenDrop:
    def mean(points: tuple[Point, ...]) -> float:
        return fmean(series(state.counted(points) or points)[0])

    before = tuple(point for point in record if point.window < since)
    after = tuple(point for point in record if point.window >= since)
    figures = {"level": mean(before), "fell_to": mean(after)}
    return OpenDrop.model_validate(
        {"kind": kind, "subject": subject, "since": since, "raised": raised} | figures
    )


def review(decision: Decision) -> None:
    """Bring the open drops in line with the windows that have been served since."""
    reviewed = [_reviewed(decision, drop) for drop in decision.state.open_drops]
    decision.set(open_drops=tuple(filter(None, reviewed)))


def _reviewed(decision: Decision, drop: OpenDrop) -> OpenDrop | None:
    state, champion = decision.state, decision.state.champion
    assert champion is not None
    if any(alarm.kind == drop.kind == "drop" and alarm.since <= drop.raised for alarm in state.alarms):
        return None  # the model that fell is back, and so is its own alarm
    if not _is_watched(decision, drop):
        decision.act(
            "baseline", f"{drop.subject} raises no alarms any more, so its drop is closed.", alert=True
        )
        return None
    business = drop.kind == "business"
    name = f"The mean of {drop.subject}" if business else get_metric(champion.card.metric).label
    record = state.business.get(drop.subject, ()) if business else champion.record
    served = [point for point in state.counted(record) if point.window > drop.handed_over][-_MOST_WINDOWS:]
    if not served:
        if {drop.since, drop.raised} <= set(state.excluded):
            _end(decision, drop, f"The drop in {drop.subject} has ended, as its windows are excluded.")
            return None
        level, low = alike(drop.level, drop.fell_to)
        moved = "fell" if drop.fell_to < drop.level else "rose"
        reason = (
            f"{name} {moved} from {level} to {low} since window {drop.since}. "
            f"The champion has changed, and no window has shown a recovery yet."
        )
        return drop.but(reason=reason)

    back = _recovered_in(decision, drop, served)
    shown = back or served[-_ENOUGH_WINDOWS:]
    now, level = alike(fmean(series(shown)[0]), drop.level)
    figures = (
        f"{now} over the last {counted(len(shown), 'window')}, against {level} before window {drop.since}"
    )
    if back:
        _end(decision, drop, f"{name} has recovered: it is at {figures}.")
        return None
    if len(served) < _ENOUGH_WINDOWS:
        return drop.but(reason=f"{name} is at {figures}. It takes more windows to show a recovery.")
    reason = f"{name} has not recovered: it is at {figures}."
    if not drop.told:
        decision.act("warning", reason, champion.version, alert=True)
    return drop.but(reason=reason, told=True)


def _is_watched(decision: Decision, drop: OpenDrop) -> bool:
    if drop.kind == "business":
        return any(each.alarm and each.column == drop.subject for each in decision.settings.alarm.business)
    assert decision.state.champion is not None
    return get_metric(decision.state.champion.card.metric).name == drop.subject


def _recovered_in(decision: Decision, drop: OpenDrop, served: list[Point]) -> list[Point]:
    """The latest windows, if they are back at the old level: a few beyond doubt, or else all on average."""
    tolerance = decision.settings.alarm.tolerance
    if drop.kind == "business":
        worse = np.sign(drop.fell_to - drop.level)
        gaps, fall = worse * (series(served)[0] - drop.level), abs(drop.fell_to - drop.level)
        least = tolerance * abs(drop.level)
        most = _BUSINESS_HARM * least
    else:
        assert decision.state.champion is not None
        metric = get_metric(decision.state.champion.card.metric)
        gaps, fall = (
            metric.shortfall(series(served)[0], drop.level),
            metric.shortfall(drop.fell_to, drop.level),
        )
        least, most = tolerance * abs(metric.distance(drop.level)), harm(metric, drop.level, tolerance)
    margin = max(least, min(most, fall / 2))
    variances = np.nan_to_num(series(served)[1])
    for count in range(_FEWEST_WINDOWS, len(served) + 1):
        noise = math.sqrt(max(variances[-count:].mean(), gaps[-count:].var(ddof=1)) / count)
        if gaps[-count:].mean() + _SURE * noise <= margin:
            return served[-count:]
    return served if len(served) >= _ENOUGH_WINDOWS and gaps.mean() <= margin else []


def _end(decision: Decision, drop: OpenDrop, reason: str) -> None:
    state = decision.state
    assert state.champion is not None
    goes_on = drop.kind == "drop" and any(alarm.of_the_metric for alarm in state.alarms)
    decision.act("resolved", reason, state.champion.version, alert=not goes_on)
