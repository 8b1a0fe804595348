"""Looks for broken columns in the rows that have come since it last looked."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
from pydantic import ConfigDict, RootModel

from truegauge.lifecycle.policy.evidence import ColumnsBroke, ColumnsMended, Excluded
from truegauge.monitoring.columns.breaks import SAMPLE_ROWS, Break, describe, logged_shift
from truegauge.monitoring.columns.inspection import Broke, Inspector, Mended, together, watched
from truegauge_tasks.run.policy import submit
from truegauge_tasks.run.production import Production
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import batches, decisions, exclusions, facts, rows, windows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.task import service_task
from truegauge_tasks.versions import stored

_ROWS_AT_ONCE = 100_000
_DATING_ERROR = 20  # rows: a change may be dated to the last few of the file before


class _Stored(RootModel[Inspector]):
    model_config = ConfigDict(ser_json_inf_nan="strings")


@service_task("Look for broken columns")
def inspect_columns(work: Workspace, *, again: bool = False) -> None:
    """With `again`, the latest rows are judged once more, as after they were corrected."""
    with work.store.transaction() as db:
        production, inspector = Production.of(db, work.settings), stored_inspector(db)
        count, first_kept = rows.count(db), batches.first_kept(db)
    if not production.schema.features or count == first_kept or (inspector.seen_to == count and not again):
        return
    sound = _SoundRows(work, production)
    while again or inspector.seen_to < count:
        first = max(inspector.needs_rows_from, first_kept)
        stop = min(inspector.seen_to + _ROWS_AT_ONCE, count)
        with work.store.transaction() as db:
            X = production.features(db, first, stop)
        seen = watched(X, production.schema)
        unknown = inspector.unknown(seen)
        if unknown:
            inspector.learn(watched(sound.rows(X), production.schema)[unknown])
        news = [
            (sound.describe(broke, X, first), mended)
            for broke, mended in together(inspector.inspect(seen, first))
        ]
        # What was found and how far the rows were looked at are stored together, or neither is.
        with work.store.transaction() as db:
            for breaks, mended in news:
                if breaks:
                    reached = tuple(windows.number_holding(db, fault.start) for fault in breaks)
                    submit(db, work.settings, ColumnsBroke(breaks=tuple(breaks), windows=reached, rows=count))
                if mended:
                    _mend(db, production, mended)
            _forget_unused(db, production, inspector, stop)
            facts.put(db, "inspector", _Stored(inspector).model_dump_json())
        again = False


def stored_inspector(db: Transaction) -> Inspector:
    stored = facts.get(db, "inspector")
    if stored is None:  # rows whose windows have closed were judged without it
        start = max(min(windows.open_from(db), rows.count(db)), batches.first_kept(db))
        return Inspector(blocks_to=start, seen_to=start)
    inspector = _Stored.model_validate_json(stored).root
    inspector.accept(decisions.state(db).normal_columns)
    return inspector


class _SoundRows:
    """The champion's training rows, loaded if a column's past or a break's effect is needed."""

    def __init__(self, work: Workspace, production: Production) -> None:
        self._work, self._production = work, production
        self._rows: pd.DataFrame | None = None

    def rows(self, like: pd.DataFrame) -> pd.DataFrame:
        if self._rows is None:
            record = self._production.record
            self._rows = stored.learned_rows(self._work, record).X if record.learned else like[:0]
        return self._rows

    def describe(self, events: list[Broke], X: pd.DataFrame, first: int) -> list[Break]:
        work, production = self._work, self._production
        breaks = []
        for event in events:
            sound = self.rows(X) if len(self.rows(X)) else X[: event.start - first]
            with work.store.transaction() as db:
                since, origin = _origin(db, event.start)
                shift = ""
                if production.record.prediction_columns and event.start > first:
                    said = production.stretch(db, first, event.stop).predictions()
                    split = event.start - first
                    shift = logged_shift(said.take(slice(split)), said.take(slice(split, None)))
            broken = X[event.start - first : event.stop - first]
            model = stored.predictor(work, production.champion)
            fault = describe(event, sound[-SAMPLE_ROWS:], broken, model, since=since, origin=origin)
            breaks.append(fault.but(sentence=fault.sentence + shift))
        return breaks


def _mend(db: Transaction, production: Production, events: list[Mended]) -> None:
    stops = {event.column: event.stop for event in events}
    state = decisions.state(db)
    if any(name in stops for name in state.normal_columns):
        facts.put(db, "accepted profile", None)
    for name, broken in state.broken_rows(stops).items():
        exclusions.add(db, broken.start, np.ones(len(broken), bool), "break", name)
    origin = _origin(db, min(events[0].stop, rows.count(db) - 1))[1]
    mended = ColumnsMended(columns=tuple(stops), origin=origin)
    submit(db, production.settings, mended, Excluded(windows=exclusions.covered_windows(db)))


def _forget_unused(db: Transaction, production: Production, inspector: Inspector, stop: int) -> None:
    """A champion that does not read a column has nothing to wait for. Its rows so far stay excluded."""
    features = production.schema.features
    inspector.columns = {name: column for name, column in inspector.columns.items() if name in features}
    for each in decisions.state(db).breaks:
        name = each.fault.column
        if name not in inspector.columns or inspector.columns[name].fault is None:
            if each.holds:
                exclusions.add(db, each.fault.start, np.ones(stop - each.fault.start, bool), "break", name)
            submit(db, production.settings, ColumnsMended(columns=(name,), origin=None))


def _origin(db: Transaction, position: int) -> tuple[str, str]:
    """A row's own time or else its arrival, and the same for people with its source."""
    [(_, row)] = batches.tables(db, position, position + 1)
    if row.times is not None and row.times.dtype.kind == "M":
        moment = pd.Timestamp(row.times[0], tz=UTC).to_pydatetime()
    else:
        moment = datetime.fromtimestamp(batches.arrival(db, position) or 0, UTC)
    source = batches.source_of(db, min(position + _DATING_ERROR, rows.count(db) - 1))
    where = "" if source is None else f" in {source.replace('The query', 'the query')}"
    return moment.isoformat(timespec="seconds"), f"{moment:%Y-%m-%d %H:%M} UTC{where}"
