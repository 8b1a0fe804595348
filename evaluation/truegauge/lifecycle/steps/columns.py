"""Looks for broken columns in the rows that have come since it last looked."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats
from truegauge.data.labels import read_labels
from truegauge.data.limits import part_rows
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.journal import ACCEPTED_PROFILE, INSPECTOR
from truegauge.lifecycle.policy.evidence import ColumnsBroke, ColumnsMended, Excluded
from truegauge.lifecycle.policy.trouble import QUERY
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.row_log import RowLog
from truegauge.monitoring.columns.blocks import BLOCK, SHORT_BLOCK
from truegauge.monitoring.columns.breaks import SAMPLE_ROWS, Break, describe, logged_shift
from truegauge.monitoring.columns.inspection import Broke, Inspector, Mended, together, watched

_FEWEST_AT_ONCE, _MOST_AT_ONCE = 5_000, 100_000  # rows
_DATING_ERROR = 20  # rows: a change may be dated to the last few of the file before


def inspect_columns(cycle: Cycle, *, again: bool = False) -> None:
    """With `again`, the latest rows are judged once more, as after they were corrected."""
    log = cycle.log
    with cycle.transaction():
        production, inspector = cycle.production(), load_inspector(cycle)
        count, first_kept = log.count(), log.first_kept()
        _forget_unused(cycle, production, inspector)
    if not production.schema.features or count == first_kept:
        return
    usual = _UsualRows(cycle, production)
    fitting = part_rows(len(production.schema.features)) // BLOCK * BLOCK
    at_once = min(max(fitting, _FEWEST_AT_ONCE), _MOST_AT_ONCE)
    while again or inspector.seen_to < count:
        first = max(inspector.needs_rows_from, first_kept)
        with cycle.transaction():
            rows = log.unlabelled_rows(first, min(inspector.seen_to + at_once, count), production)
            stop = first + len(rows)
            erased, stand_ins = log.erased(first, stop), log.stand_ins(first, stop)
        if erased.any() and np.count_nonzero(~erased) < SHORT_BLOCK:  # too few are left to judge
            inspector.blocks_to = inspector.seen_to = stop
            again = False
            continue
        X = rows.take(stand_ins).X if erased.any() else rows.X  # or their blanks would look like a break
        labels = None if production.schema.classes else partial(_labels, log, production, first, stand_ins)
        seen = watched(X, production.schema)
        if unknown := inspector.unknown(seen):
            inspector.learn(watched(usual.rows_like(X), production.schema)[unknown])
        events = together(inspector.inspect(seen, first, labels))
        changes = [([usual.describe(each, X, first) for each in broke], mended) for broke, mended in events]
        # What was found and how far the rows were looked at are stored together, or neither is.
        with cycle.transaction():
            for breaks, mended in changes:
                if breaks:
                    reached = tuple(log.window_of(fault.start) for fault in breaks)
                    cycle.tell(ColumnsBroke(breaks=tuple(breaks), windows=reached, rows=count))
                if mended:
                    _mend(cycle, mended)
            _forget_unused(cycle, production, inspector)
            cycle.journal.remember(INSPECTOR, inspector)
        again = False


def _labels(
    log: RowLog, production: Production, first: int, stand_ins: Array, start: int, stop: int
) -> Floats:
    """Those that stand for the rows from `start` to `stop`. `stand_ins` count from position `first`."""
    places = first + stand_ins[start - first : stop - first]
    labels, _ = log.outcomes(int(places.min()), int(places.max()) + 1)
    return read_labels(labels[places - places.min()], production.schema)


def load_inspector(cycle: Cycle) -> Inspector:
    log, inspector = cycle.log, cycle.journal.recall(INSPECTOR)
    if inspector is None:  # rows whose windows have closed were judged without it
        start = max(min(log.open_from(), log.count()), log.first_kept())
        return Inspector(blocks_to=start, seen_to=start)
    inspector.accept(cycle.state().normal_columns)
    return inspector


def sources_of_break(log: RowLog, start: int, stop: int) -> list[str]:
    """The files or queries that hold the rows of a break, whose ends are known only roughly."""
    margin = min(_DATING_ERROR, (stop - start - 1) // 2)
    return log.sources_of(start + margin, stop if stop == log.count() else stop - margin)


@dataclass
class _UsualRows:
    """The champion's training rows, loaded if a column's past or a break's effect is needed."""

    cycle: Cycle
    production: Production

    @cached_property
    def _rows(self) -> pd.DataFrame | None:
        return self.cycle.versions.usual_rows(self.production.champion)

    def rows_like(self, X: pd.DataFrame) -> pd.DataFrame:
        return X[:0] if self._rows is None else self._rows

    def describe(self, event: Broke, X: pd.DataFrame, first: int) -> Break:
        """`X` holds the rows from position `first` on."""
        log, production, split = self.cycle.log, self.production, event.start - first
        usual = self.rows_like(X) if len(self.rows_like(X)) else X[:split]
        shift = ""
        with self.cycle.transaction():
            since, origin = origin_of(log, event.start)
            if production.state.serving is None and split > 0:
                _, logged = log.served(first, event.stop, production)
                shift = logged_shift(logged.take(slice(split)), logged.take(slice(split, None)))
        model = self.cycle.versions.predictor(production.champion)
        broken = X[split : event.stop - first]
        fault = describe(event, usual[-SAMPLE_ROWS:], broken, model, since=since, origin=origin)
        return fault.but(sentence=fault.sentence + shift)


def _mend(cycle: Cycle, events: list[Mended]) -> None:
    log, state = cycle.log, cycle.state()
    stops = {event.column: event.stop for event in events}
    if any(name in stops for name in state.normal_columns):
        cycle.journal.remember(ACCEPTED_PROFILE, None)
    uncorrected = []
    for name, broken in state.broken_rows(stops).items():
        log.exclude(broken.start, np.ones(len(broken), bool), "break", name)
        unfit = np.flatnonzero(~log.fit_to_learn(broken.start, broken.stop, held={})) + broken.start
        if len(unfit) > _DATING_ERROR:
            uncorrected += sources_of_break(log, int(unfit[0]), int(unfit[-1]) + 1)
    _, origin = origin_of(log, min(events[0].stop, log.count() - 1))
    mended = ColumnsMended(columns=tuple(stops), origin=origin, sources=tuple(dict.fromkeys(uncorrected)))
    cycle.tell(mended, Excluded(windows=log.excluded_windows()))


def _forget_unused(cycle: Cycle, production: Production, inspector: Inspector) -> None:
    """A champion that does not read a column has nothing to wait for. Its rows so far stay excluded."""
    features = production.schema.features
    inspector.columns = {name: column for name, column in inspector.columns.items() if name in features}
    for each in cycle.state().breaks:
        name, start = each.fault.column, each.fault.start
        if each.fault.of_labels:
            continue
        if name not in inspector.columns or inspector.columns[name].fault is None:
            if each.holds:
                cycle.log.exclude(start, np.ones(inspector.seen_to - start, bool), "break", name)
            cycle.tell(ColumnsMended(columns=(name,), origin=None))
            cycle.journal.remember(INSPECTOR, inspector)


def origin_of(log: RowLog, position: int) -> tuple[str, str]:
    """A row's own time or else its arrival, and the same for people with its source."""
    [(_, row)] = log.tables(position, position + 1)
    later = min(position + _DATING_ERROR, log.count() - 1)
    where = [QUERY.lower() if name == QUERY else name for name in log.sources_of(later, later + 1)]
    if row.times is not None and row.times.dtype.kind == "M":
        moment = pd.Timestamp(row.times[0], tz=UTC).to_pydatetime()
    elif arrived := log.arrival(position):
        moment = datetime.fromtimestamp(arrived, UTC)
    else:  # a replay has no clock
        return "", "".join(where)
    return moment.isoformat(timespec="seconds"), " in ".join([f"{moment:%Y-%m-%d %H:%M} UTC", *where])
