"""The rows that are in no closed window, read a stretch at a time and cut into windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from truegauge.arrays import Array, Floats, pick
from truegauge.config.production import ProductionSettings
from truegauge.data.labels import read_labels, with_classes
from truegauge.data.times import far_ahead
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.steps.late_rows import mark_period_missed
from truegauge.monitoring.windows.cutting import (
    closed_windows,
    has_its_labels,
    on_local_clock,
    whole_windows,
)

ROWS_AT_ONCE = 500_000
_WINDOWS_THAT_SHOW = 3
_UNSURE_ROWS = 5  # the rows after a stretch may move an edge that is this near its end


class OpenCut(NamedTuple):
    start: int
    stop: int
    rows: int  # less those that are late or erased
    labelled: int
    complete: bool
    has_its_labels: bool


def ready_cuts(cycle: Cycle, production: Production) -> tuple[list[slice], bool]:
    """The next windows that can close, and whether more may be ready after them."""
    for stretch in _ever_longer(cycle, production, cycle.log.open_from()):
        cuts = stretch.ready()
        # Labels further on may show that those which are missing here are lost.
        if cuts or stretch.last or (stretch.whole() and not cycle.log.count_labelled(stretch.stop)):
            return cuts, bool(cuts) and not stretch.last
    return [], False


def open_cuts(cycle: Cycle, production: Production, start: int) -> Iterator[OpenCut]:
    """From the first row of an open window on."""
    while True:
        longer = _ever_longer(cycle, production, start)
        stretch = next((each for each in longer if each.last or each.whole()), None)
        if stretch is None:
            return
        cuts = stretch.whole()
        yield from (stretch.counted(cut, complete=True) for cut in cuts)
        start = cuts[-1].stop if cuts else start
        if stretch.last:
            rest = stretch.counted(slice(start, stretch.stop), complete=False)
            if rest.rows:
                yield rest
            return


def cuts_among(cuts: Sequence[slice] | Sequence[OpenCut], kept: Array) -> list[slice]:
    """Where the cuts fall among the rows that are `kept`, which is a mask from the first cut's start on."""
    start = cuts[0].start
    counted = np.r_[0, np.cumsum(kept)]
    return [slice(counted[cut.start - start], counted[cut.stop - start]) for cut in cuts]


@dataclass(frozen=True)
class _OpenRows:
    start: int
    stop: int
    last: bool  # no row comes after it
    positions: Array  # of the rows that count
    y: Array
    times: Array | None
    arrived: Array
    now: datetime
    settings: ProductionSettings
    classes: int
    groups: Array | None  # where a metric needs them whole
    chances: Floats | None

    def ready(self) -> list[slice]:
        return self._placed(
            closed_windows(
                self.y,
                self.times,
                self.arrived,
                self.now,
                self.settings,
                self.classes,
                self.groups,
                self.chances,
            )
        )

    def whole(self) -> list[slice]:
        if not len(self.y):  # all are late or erased
            return []
        return self._placed(
            whole_windows(
                self.y, self.times, self.arrived, self.settings, self.classes, self.groups, self.chances
            )
        )

    def counted(self, cut: slice, *, complete: bool) -> OpenCut:
        own = slice(*np.searchsorted(self.positions, [cut.start, cut.stop]))
        y = self.y[own]
        all_in = has_its_labels(y, pick(self.chances, own), self.settings)
        return OpenCut(cut.start, cut.stop, len(y), int(np.count_nonzero(~np.isnan(y))), complete, all_in)

    def _placed(self, cuts: list[slice]) -> list[slice]:
        cuts = [cut for cut in cuts if self.last or cut.stop < len(self.y) - _UNSURE_ROWS]
        # A window by period ends where a row of the next begins, so it takes the late rows before that along.
        stops = np.r_[self.positions, self.stop][[cut.stop for cut in cuts]].tolist()
        return [slice(*edges) for edges in pairwise([self.start, *stops])]


def _ever_longer(cycle: Cycle, production: Production, start: int) -> Iterator[_OpenRows]:
    log, settings = cycle.log, production.settings.production
    count, now = log.count(), datetime.fromtimestamp(cycle.clock(), UTC)
    stop = start
    size = ROWS_AT_ONCE
    usual_share = _usual_share(cycle)
    while stop < count:
        stop = min(start + size, count)
        size *= 2
        labels, chances = log.outcomes(start, stop)
        arrived = log.arrivals(start, stop)
        if chances is None and usual_share:
            chances = np.full(len(labels), usual_share)
        times = _period_times(cycle, production, start, arrived)
        schema = with_classes(production.schema, labels)
        y, positions = read_labels(labels, schema), np.arange(start, stop)
        countable = (
            log.fit_to_count(start, stop) if times is None else mark_period_missed(cycle, start, times)
        )
        if not countable.all():
            y, positions = y[countable], positions[countable]
            times, arrived = pick(times, countable), arrived[countable]
        groups = None
        if production.keeps_groups_whole:
            groups = pick(log.unlabelled_rows(start, stop, production).groups, positions - start)
        if groups is not None and log.ends_between_groups and stop == count:
            groups = np.append(groups, "")  # as if the next group had begun
        yield _OpenRows(
            start,
            stop,
            stop == count,
            positions,
            y,
            times,
            arrived,
            now,
            settings,
            len(schema.classes),
            groups,
            pick(chances, countable),
        )


def _usual_share(cycle: Cycle) -> float | None:
    """Of rows with a label, where the latest windows show that the others never get one."""
    settings = cycle.settings.production
    if settings.label_deadline is not None or settings.label_chance is not None:
        return None
    shares = [each.record.coverage for each in cycle.latest_windows(cycle.state(), _WINDOWS_THAT_SHOW)]
    return (
        max(shares) if len(shares) == _WINDOWS_THAT_SHOW and max(shares) < settings.label_coverage else None
    )


def _period_times(cycle: Cycle, production: Production, start: int, arrived: Array) -> Array | None:
    """What places the rows from `start` on in periods: their dates, or else their arrival."""
    window, zone = production.settings.production.window, production.settings.data.timezone
    if isinstance(window, int):
        return None
    if not production.schema.is_dated:
        return on_local_clock(arrived, window, zone)
    log, stop = cycle.log, start + len(arrived)
    times = log.times(start, stop)
    strays = far_ahead(times, cycle.clock())
    if (strays & log.fit_to_count(start, stop)).any():
        # Until they were known for strays, they made the rows after them seem late.
        log.readmit(np.arange(stop) > start + strays.argmax(), "late")
        log.exclude(start, strays & log.fit_to_count(start, stop), "late")
    return on_local_clock(times, window, zone)
