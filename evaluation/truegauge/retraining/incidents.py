"""Alarms and input trouble as incidents: one alert when each opens, and one when it ends."""

from collections.abc import Iterator
from statistics import fmean

from truegauge.metrics.registry import get_metric
from truegauge.monitoring.alarm import Drop, business_drop, detect_drop, floor_breach
from truegauge.result import number
from truegauge.retraining.state import ELSEWHERE, Alarm, Health, Kind, Notice, Reading, Tracked, WindowClosed
from truegauge.retraining.turn import Turn, sentence

_LIVE_WINDOWS_KEPT = 365
_WINDOWS_BACK_OVER_FLOOR = 2  # so that a score that hovers at the floor is one incident


def appended(
    turn: Turn, record: tuple[Reading, ...], reading: Reading, window: WindowClosed
) -> tuple[Reading, ...]:
    """A record with one more window, of bounded length. An undefined value is left out."""
    if reading.value is None:
        return record
    record = (*record, reading.but(window=window.number, label=window.label))
    reference = turn.settings.alarm.reference
    if not turn.state.alarm:
        return record[:reference] + record[reference:][-_LIVE_WINDOWS_KEPT:]
    if len(record) <= reference + 2 * _LIVE_WINDOWS_KEPT:
        return record
    # What came before a standing drop must stay, or the drop would become the baseline.
    return record[: -_LIVE_WINDOWS_KEPT // 2] + record[-_LIVE_WINDOWS_KEPT // 2 + 1 :]


def record_business(turn: Turn, window: WindowClosed) -> None:
    records = {}
    for column in (business.column for business in turn.settings.alarm.business if business.alarm):
        reading = window.business.get(column, Reading(value=None))
        records[column] = appended(turn, turn.state.business.get(column, ()), reading, window)
    turn.set(business=records)


def review_alarms(turn: Turn) -> list[Alarm]:
    """Bring the alarms in line with the records. Returns those that are new, to be announced."""
    champion, before = turn.state.champion, turn.state.alarms
    if champion is None:
        return []
    opened = {_key(alarm): alarm.opened for alarm in before}
    now = [alarm.but(opened=opened.get(_key(alarm), alarm.opened)) for alarm in _standing(turn, champion)]
    missing = max(turn.settings.alarm.reference - len(champion.record), 0)
    turn.set(alarms=tuple(now), warming_up=missing)

    ended = [alarm for alarm in before if _key(alarm) not in map(_key, now)]
    for position, alarm in enumerate(ended):
        over = all(_incident(other) != _incident(alarm) for other in (*now, *ended[position + 1 :]))
        turn.act("resolved", _ending(turn, champion, alarm), champion.version, alert=over)
    return [alarm for alarm in now if _key(alarm) not in opened]


def announce(turn: Turn, opened: list[Alarm], what_next: str) -> None:
    champion = turn.state.champion
    assert champion is not None
    known = {_incident(alarm) for alarm in turn.state.alarms if alarm not in opened}
    for alarm in opened:
        new = _incident(alarm) not in known
        known.add(_incident(alarm))
        turn.act("alarm", f"{alarm.reason} {what_next}", champion.version, alert=new)
        if new and champion.version == ELSEWHERE:
            turn.act("event", alarm.reason, ELSEWHERE)


def _key(alarm: Alarm) -> tuple[str, str]:
    return alarm.kind, alarm.subject


def _incident(alarm: Alarm) -> str | None:
    """A drop and a broken floor are the same trouble; each business column is its own."""
    return alarm.subject if alarm.kind == "business" else None


def _standing(turn: Turn, champion: Tracked) -> Iterator[Alarm]:
    settings, metric = turn.settings.alarm, get_metric(champion.card.metric)
    drop = detect_drop(
        *_series(champion.record),
        metric=metric,
        reference=settings.reference,
        alpha=settings.alpha,
        tolerance=settings.tolerance,
    )
    if drop.alarm:
        yield _from_drop(turn, drop, champion.record, metric.label, business=False)
    if floor := _floor_alarm(turn, champion):
        yield floor
    for business in settings.business:
        record = turn.state.business.get(business.column, ())
        if business.alarm and (drop := business_drop(*_series(record), business, settings)).alarm:
            yield _from_drop(turn, drop, record, f"The mean of {business.column}", business=True)


def _series(record: tuple[Reading, ...]) -> tuple[list[float], list[float]]:
    return [reading.value or 0.0 for reading in record], [reading.variance or 0.0 for reading in record]


def _from_drop(turn: Turn, drop: Drop, record: tuple[Reading, ...], name: str, *, business: bool) -> Alarm:
    first = next(reading for reading in record[drop.since :] if reading.window)
    moved = "fell" if drop.after < drop.before else "rose"
    return Alarm(
        kind="business" if business else "drop",
        subject=drop.metric,
        reason=f"{name} {moved} from {number(drop.before)} to {number(drop.after)} since {_when(first)}.",
        opened=turn.state.window,
        since=first.window,
    )


def _floor_alarm(turn: Turn, champion: Tracked) -> Alarm | None:
    metric, floor = get_metric(champion.card.metric), turn.settings.alarm.floor
    latest = [reading for reading in champion.record[-_WINDOWS_BACK_OVER_FLOOR:] if reading.window]
    breached = [floor_breach(value, metric, floor) for value in _series(tuple(latest))[0]]
    if standing := next((alarm for alarm in turn.state.alarms if alarm.kind == "floor"), None):
        back = len(latest) == _WINDOWS_BACK_OVER_FLOOR and not any(breached)
        return None if back or floor is None else standing
    if not latest or not breached[-1]:
        return None
    earlier = f", after {number(champion.record[-2].value)}" if len(champion.record) > 1 else ""
    reason = (
        f"{metric.label} was {number(latest[-1].value)} in {_when(latest[-1])}{earlier}, "
        f"which is worse than the floor of {number(floor)}."
    )
    return Alarm(
        kind="floor", subject=metric.name, reason=reason, opened=turn.state.window, since=latest[-1].window
    )


def _when(reading: Reading) -> str:
    return f"window {reading.window} ({reading.label})" if reading.label else f"window {reading.window}"


def _ending(turn: Turn, champion: Tracked, alarm: Alarm) -> str:
    record = turn.state.business.get(alarm.subject, ()) if alarm.kind == "business" else champion.record
    ended = f"The {alarm.kind} alarm on {alarm.subject} has ended"
    if record and record[-1].window:
        return f"{ended}: it was {number(record[-1].value)} in {_when(record[-1])}."
    # A promotion ends the alarm even where the old level is out of reach, so the new one is named.
    level = f", at {number(fmean(_series(record)[0]))}" if record else ""
    return f"{ended}: the baseline starts anew with version {champion.version}{level}."


def review_health(turn: Turn, health: Health) -> None:
    state = turn.state
    _compare(turn, "problem", state.problems, health.problems, " Nothing is retrained until it is repaired.")
    _compare(turn, "silence", state.silences, health.silences, "")
    _compare(turn, "drift", state.drifts, health.drifts, " Drift alone starts no retrain.")
    turn.set(problems=health.problems, silences=health.silences, drifts=health.drifts)


def _compare(turn: Turn, kind: Kind, before: tuple[Notice, ...], now: tuple[Notice, ...], then: str) -> None:
    """What opens or ends together shares an alert: a hundred bad files are one piece of news."""
    old, new = {notice.key for notice in before}, {notice.key for notice in now}
    if ended := [notice for notice in before if notice.key not in new]:
        turn.act("resolved", f"No longer the case: {_together(ended)}", alert=True)
    if opened := [notice for notice in now if notice.key not in old]:
        turn.act(kind, _together(opened) + then, alert=True)


def _together(notices: list[Notice], most: int = 5) -> str:
    more = f" There are {len(notices) - most} more." if len(notices) > most else ""
    return " ".join(sentence(notice.reason) for notice in notices[:most]) + more
