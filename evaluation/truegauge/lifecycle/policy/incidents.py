"""Alarms and input trouble as incidents: one alert when each opens, and one when it ends."""

from collections.abc import Iterator

from truegauge.lifecycle.policy import rollouts
from truegauge.lifecycle.policy.decision import Decision
from truegauge.lifecycle.policy.evidence import Health, InputRead, WindowClosed
from truegauge.lifecycle.policy.state import Alarm, Notice, Tracked
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.alarms.drop import Drop, business_drop, detect_drop, floor_breach
from truegauge.monitoring.records import Point, Reading, series
from truegauge.wording import number, sentence

_LIVE_WINDOWS_KEPT = 365
_WINDOWS_BACK_OVER_FLOOR = 2  # so that a score that hovers at the floor is one incident


def appended(
    decision: Decision, record: tuple[Point, ...], reading: Reading, window: WindowClosed
) -> tuple[Point, ...]:
    """A record with one more window, of bounded length. An undefined value is left out."""
    if reading.value is None:
        return record
    point = Point(value=reading.value, variance=reading.variance, window=window.number, label=window.label)
    record = (*record, point)
    reference = decision.settings.alarm.reference
    if not decision.state.alarms:
        return record[:reference] + record[reference:][-_LIVE_WINDOWS_KEPT:]
    if len(record) <= reference + 2 * _LIVE_WINDOWS_KEPT:
        return record
    # What came before a standing drop must stay, or the drop would become the baseline.
    return record[: -_LIVE_WINDOWS_KEPT // 2] + record[-_LIVE_WINDOWS_KEPT // 2 + 1 :]


def revised(record: tuple[Point, ...], reading: Reading, window: WindowClosed) -> tuple[Point, ...]:
    """A record with a new value for one window, unless that is from before its first live one."""
    if not any(0 < point.window <= window.number for point in record):
        return record
    point = Point(value=reading.value, variance=reading.variance, window=window.number, label=window.label)
    own = [] if reading.value is None else [point]
    others = (each for each in record if each.window != window.number)
    return tuple(sorted([*others, *own], key=lambda each: each.window))


def record_business(decision: Decision, window: WindowClosed) -> None:
    records = {}
    for business in decision.settings.alarm.business:
        if business.alarm:
            record = decision.state.business.get(business.column, ())
            reading = window.business.get(business.column, Reading(value=None))
            records[business.column] = appended(decision, record, reading, window)
    decision.set(business=records)


def review_alarms(decision: Decision) -> list[Alarm]:
    """Bring the alarms in line with the records. Returns those that are new, to be announced."""
    champion, before = decision.state.champion, decision.state.alarms
    if champion is None:
        return []
    champion = champion.but(record=decision.state.counted(champion.record))
    opened = {_key(alarm): alarm.opened for alarm in before}
    now = [alarm.but(opened=opened.get(_key(alarm), alarm.opened)) for alarm in _standing(decision, champion)]
    missing = max(decision.reference(champion) - len(champion.record), 0)
    decision.set(alarms=tuple(now), warming_up=missing)

    ended = [alarm for alarm in before if _key(alarm) not in map(_key, now)]
    for position, alarm in enumerate(ended):
        over = all(_incident(other) != _incident(alarm) for other in (*now, *ended[position + 1 :]))
        repaired = not (alarm.of_the_metric and decision.state.metric_is_down)
        decision.act(
            "resolved", _ending(decision, champion, alarm), champion.version, alert=over and repaired
        )
    return [alarm for alarm in now if _key(alarm) not in opened]


def announce(decision: Decision, opened: list[Alarm], what_next: str) -> None:
    champion = decision.state.champion
    assert champion is not None
    known = {_incident(alarm) for alarm in decision.state.alarms if alarm not in opened}
    for alarm in opened:
        new = _incident(alarm) not in known or alarm.kind == "version"
        known.add(_incident(alarm))
        cause = decision.state.cause if alarm.of_the_metric else None
        news = f"{alarm.reason} {cause.sentence}" if cause else alarm.reason
        decision.act("alarm", news, champion.version, advice=what_next, alert=new)
        if new and champion.card.origin == "logged":
            decision.act("event", news, champion.version)


def _key(alarm: Alarm) -> tuple[str, str]:
    return alarm.kind, alarm.subject


def _incident(alarm: Alarm) -> str | None:
    """A drop and a broken floor are the same trouble; each business column is its own."""
    return alarm.subject if alarm.kind == "business" else None


def _standing(decision: Decision, champion: Tracked) -> Iterator[Alarm]:
    settings, metric = decision.settings.alarm, get_metric(champion.card.metric)
    yield from rollouts.alarms(decision, metric)
    drop = detect_drop(
        *series(champion.record),
        metric=metric,
        reference=decision.reference(champion),
        alpha=settings.alpha,
        tolerance=settings.tolerance,
    )
    if drop.alarm:
        yield _from_drop(decision, drop, champion.record, metric.label, business=False)
    floors = settings.floors(champion.card.metric)
    yield from filter(None, (_floor_alarm(decision, champion, *each) for each in floors.items()))
    for business in settings.business:
        if not business.alarm:
            continue
        record = decision.state.counted(decision.state.business.get(business.column, ()))
        drop = business_drop(*series(record), business, settings)
        if drop.alarm:
            yield _from_drop(decision, drop, record, f"The mean of {business.column}", business=True)


def _from_drop(
    decision: Decision, drop: Drop, record: tuple[Point, ...], name: str, *, business: bool
) -> Alarm:
    first = next(reading for reading in record[drop.since :] if reading.window)
    moved = "fell" if drop.after < drop.before else "rose"
    return Alarm(
        kind="business" if business else "drop",
        subject=drop.metric,
        reason=f"{name} {moved} from {number(drop.before)} to {number(drop.after)} since {_when(first)}.",
        opened=decision.state.window,
        since=first.window,
    )


def _floor_alarm(decision: Decision, champion: Tracked, name: str, floor: float) -> Alarm | None:
    metric = get_metric(name)
    record = (
        champion.record
        if name == champion.card.metric
        else decision.state.counted(champion.floored.get(name, ()))
    )
    latest = [reading for reading in record[-_WINDOWS_BACK_OVER_FLOOR:] if reading.window]
    breached = [floor_breach(value, metric, floor) for value in series(latest)[0]]
    standing = next((alarm for alarm in decision.state.alarms if _key(alarm) == ("floor", metric.name)), None)
    if standing:
        seen_enough = len(latest) == _WINDOWS_BACK_OVER_FLOOR or standing.since in decision.state.excluded
        recovered = seen_enough and not any(breached)
        return None if recovered else standing
    if not latest or not breached[-1]:
        return None
    earlier = f", after {number(record[-2].value)}" if len(record) > 1 else ""
    reason = (
        f"{metric.label} was {number(latest[-1].value)} in {_when(latest[-1])}{earlier}, "
        f"which is worse than the floor of {number(floor)}."
    )
    if decision.state.leaves_rows_out:
        reason += (
            " That is on only the kinds of rows that get a label, which a floor for all rows does not fit."
        )
    return Alarm(
        kind="floor",
        subject=metric.name,
        reason=reason,
        opened=decision.state.window,
        since=latest[-1].window,
    )


def _when(reading: Point) -> str:
    return f"window {reading.window} ({reading.label})" if reading.label else f"window {reading.window}"


def _ending(decision: Decision, champion: Tracked, alarm: Alarm) -> str:
    if alarm.kind == "version":
        return (
            f"The alarm on model version {alarm.subject!r} has ended: it no longer serves, or has caught up."
        )
    record = decision.state.business.get(alarm.subject, ()) if alarm.kind == "business" else champion.record
    if alarm.kind == "floor" and alarm.subject != champion.card.metric:
        record = champion.floored.get(alarm.subject, ())
    ended = f"The {alarm.kind} alarm on {alarm.subject} has ended"
    since = [point for point in decision.state.counted(record) if point.window >= alarm.since]
    if since:
        return f"{ended}: it was {number(since[-1].value)} in {_when(since[-1])}."
    if alarm.since in decision.state.excluded:
        return f"{ended}, as the windows that raised it are excluded."
    return f"{ended}, as its settings or its labels have changed."


def review_problems(decision: Decision, read: InputRead) -> None:
    then = " Nothing is retrained until it is repaired."
    _compare(decision, "problem", decision.state.problems, read.problems, then)
    decision.set(problems=read.problems)


def review_health(decision: Decision, health: Health) -> None:
    state = decision.state
    after_drift = " Drift alone starts no retrain. If it is expected: truegauge accept"
    _compare(decision, "silence", state.silences, health.silences, "")
    _compare(decision, "drift", state.drifts, health.drifts, after_drift)
    _compare(decision, "warning", state.warnings, health.warnings, "")
    decision.set(silences=health.silences, drifts=health.drifts, warnings=health.warnings)


def _compare(
    decision: Decision, kind: str, before: tuple[Notice, ...], now: tuple[Notice, ...], then: str
) -> None:
    """What opens or ends together shares an alert: a hundred bad files are one piece of news."""
    old, new = {notice.key for notice in before}, {notice.key for notice in now}
    ended = [notice for notice in before if notice.key not in new and not notice.passing]
    opened = [notice for notice in now if notice.key not in old]
    if ended:
        decision.act("resolved", f"Resolved: {_together(ended)}", alert=True)
    if opened:
        steps = "".join(f" {notice.next_step.replace('`', '')}" for notice in opened if notice.next_step)
        decision.act(kind, _together(opened), advice=(then + steps).strip(), alert=True)


def _together(notices: list[Notice], most: int = 5) -> str:
    more = f" There are {len(notices) - most} more." if len(notices) > most else ""
    return " ".join(sentence(notice.reason) for notice in notices[:most]) + more
