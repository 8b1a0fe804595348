"""Marks late rows, which are scored, and no more. Both rules forgive the source's usual lateness.

Under any window, a row is out of turn if it is far older than those before it. Under windows by period,
a row has also missed its period if the next one is over too.
"""

from collections.abc import Iterator

import numpy as np

from truegauge.arrays import Array, Floats
from truegauge.errors import InputError
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.journal import LATENESS, Lateness
from truegauge.lifecycle.policy.state import Notice
from truegauge.lifecycle.production import Production
from truegauge.monitoring.windows.cutting import in_time_for_period
from truegauge.wording import counted

_LATEST_ROWS = 1000  # that say how far time has come, where windows are periods
_WEEK = 7 * 86400  # seconds
_WINDOWS, _TIMES_USUAL = 4, 3  # a late row is older than each of these
_DELIVERIES_KEPT = 200


def mark_out_of_turn(cycle: Cycle) -> None:
    """All rows that are new in a run count as one delivery, whose order does not matter."""
    with cycle.transaction():
        log, production = cycle.log, cycle.production()
        known = cycle.journal.recall(LATENESS) or Lateness(seen_to=log.open_from())
        start, stop = max(known.seen_to, log.first_kept()), log.count()
        if not production.schema.is_dated or start >= stop:
            return
        times = _seconds(log.times(start, stop))
        before = _counted_before(cycle, start)
        if len(before):
            early, front, recent = np.quantile(before, [0.05, 0.5, 0.95])
        else:  # production may overlap the history
            early = front = recent = _start_of_history(cycle, production)
        late = front - times > max(_WEEK, _WINDOWS * (recent - early), _TIMES_USUAL * usual_lateness(cycle))
        log.exclude(start, late, "late")
        behind = np.fmax(np.fmax.accumulate(times), recent) - times
        delays = (*known.delays, float(np.quantile(np.nan_to_num(behind), 0.99)))[-_DELIVERIES_KEPT:]
        cycle.journal.remember(LATENESS, Lateness(seen_to=stop, delays=delays))


def mark_period_missed(cycle: Cycle, start: int, times: Array) -> Array:
    """Returns the rows that count. One that was left out before stays out."""
    log, window = cycle.log, cycle.settings.production.window
    before = log.fit_to_count(start, start + len(times))
    countable = before.copy()
    still = in_time_for_period(times[before], window, usual_lateness(cycle))
    if still is not None:
        countable[before] = still
        log.exclude(start, before & ~countable, "late")
    return countable


def usual_lateness(cycle: Cycle) -> float:
    """In seconds: how far behind rows have come more often than `hold` times."""
    known, hold = cycle.journal.recall(LATENESS) or Lateness(), cycle.settings.alarm.hold
    return sorted(known.delays)[-hold - 1] if len(known.delays) > hold else 0.0


def _seconds(times: Array) -> Floats:
    return np.asarray((times.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


def _counted_before(cycle: Cycle, stop: int) -> Floats:
    """About a window's worth of times, however many late rows lie in between."""
    log, window = cycle.log, cycle.settings.production.window
    size, first = window if isinstance(window, int) else _LATEST_ROWS, log.first_kept()
    late = sum(each.stop - each.start for each in log.exclusions(first, stop) if each.ground == "late")
    start = max(stop - size - late, first)
    if start >= stop:
        return np.empty(0)
    times = _seconds(log.times(start, stop))[log.fit_to_count(start, stop)]
    return times[~np.isnan(times)][-size:]


def _start_of_history(cycle: Cycle, production: Production) -> float:
    if production.record.offer.card.origin != "trained":
        return -np.inf
    try:
        history, _ = cycle.versions.history(production.champion, production.record.columns)
    except InputError:
        return -np.inf
    if history.times is None or history.times.dtype.kind != "M":
        return -np.inf
    return float(np.nanmin(_seconds(history.times)))


def late_rows_notice(cycle: Cycle, production: Production) -> Iterator[Notice]:
    """While the latest window or the rows after it have any."""
    log, latest = cycle.log, cycle.latest_windows(production.state, 1)
    start, stop = max([log.first_kept(), *(window.start for window in latest)]), log.count()
    late = start + np.flatnonzero(log.excluded(start, stop, "late"))
    if not len(late):
        return
    first, last = int(late[0]), int(late[-1])
    dates = np.sort(log.times(first, last + 1)[late - first]).astype("datetime64[D]")
    dated = f"{dates[0]}" if dates[0] == dates[-1] else f"{dates[0]} to {dates[-1]}"
    sources = ", ".join(log.sources_of(first, last + 1)[:3])
    reason = (
        f"{counted(len(late), 'row')} of {sources}, dated {dated}, came far out of turn. Such rows are "
        "scored, but count toward no window and no gate."
    )
    step = "Check the dates at their source. Old rows that are right belong in the history, under [data]."
    yield Notice(key="late", reason=reason, next_step=step, passing=True)
