"""Tells which rows of a delivery are stored already, by their ids or else by their cells."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from truegauge.arrays import Array, pick
from truegauge.data.columns import find_column, match_columns
from truegauge.data.copies import EarlierTables
from truegauge.data.identity import copies_before
from truegauge.data.labels import label_texts
from truegauge.data.schema import Schema
from truegauge.data.table import (
    SetAside,
    Table,
    find_columns,
    label_ids_and_times,
    row_ids_and_times,
)
from truegauge.errors import InputError
from truegauge.lifecycle.production import Production
from truegauge.wording import counted
from truegauge_tasks.ingest.changes import changes_since_stored
from truegauge_tasks.ingest.deliveries import Delivery, SeenHashes
from truegauge_tasks.ingest.keys import Keys, aliases, content_hashes, content_keys, id_keys, key_prefix
from truegauge_tasks.ingest.sheets import tickets_of
from truegauge_tasks.store import batches, exclusions, rows, sources
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.sources import SourceState

_ALIGNED = 0.95  # of rows that stand where they stood
_ROWS_COMPARED = 2_000_000  # of earlier files, with one that may repeat them
ONE_BY_ONE = "These files must be read one by one."


@dataclass(frozen=True)
class Identified:
    """The rows of a delivery whose id and time can be read. Each series is indexed by their lines."""

    delivery: Delivery  # whose sources now say what their keys are made of
    table: Table
    ids: Array | None
    named: Keys
    hashes: pd.Series  # to tell next time which rows the source held already
    known: pd.DataFrame  # the stored rows that have one of the keys

    @property
    def keys(self) -> pd.Series:
        return self.named.texts

    @cached_property
    def is_new(self) -> Array:
        """For each row, whether no stored one has its key."""
        return np.asarray(~self.keys.isin(self.known["key"]))

    @cached_property
    def is_first_copy(self) -> Array:
        return np.asarray(~self.named.numbers.duplicated())

    def aliases(self, lines: pd.Index) -> Array | None:
        at = self.keys.index.get_indexer(lines)
        return aliases(pick(self.ids, at), pick(self.table.times, at))


class EarlierFiles:
    """What the sources without ids held when this run began, and what it has stored since."""

    def __init__(self) -> None:
        self._tables: EarlierTables[SourceState] | None = None
        self.key_columns: dict[tuple[str, ...], None] = {}  # each choice of them, the latest names' first

    def tables(self, db: Transaction) -> EarlierTables[SourceState]:
        if self._tables is None:
            self._tables, states = EarlierTables(), sources.states(db, "rows")
            for name, hashes in sources.rows_seen(db, _ROWS_COMPARED):
                self._add(self._tables, states[name], hashes)
        return self._tables

    def add(self, found: Identified) -> None:
        if self._tables is not None:
            delivery = found.delivery
            for source, hashes in zip(delivery.sources, delivery.split_by_source(found.hashes), strict=True):
                self._add(self._tables, source, hashes)

    def _add(self, tables: EarlierTables[SourceState], source: SourceState, hashes: Array) -> None:
        tables.add(source, hashes)
        if source.key_columns:
            self.key_columns[tuple(source.key_columns)] = None


def read_keys(production: Production, cells: pd.DataFrame, bad: SetAside) -> tuple[Array | None, Table]:
    """The ids, and the rows whose id and time can be read."""
    table = Table.of(cells, production.schema)
    schema = table.reading(production.schema)
    find_columns(cells, production.expected, schema.key_columns)
    (ids, times), table = bad.read(table, lambda part: row_ids_and_times(part.cells, schema))
    return ids, replace(table, times=times)


def require_inputs(production: Production, cells: pd.DataFrame) -> None:
    """The columns that rows need in order to be scored. A file that was scored earlier may lack new ones."""
    features = production.schema.features
    try:
        find_columns(cells, production.expected, [*features, *production.carried])
    except InputError as error:
        present = match_columns(cells.columns, features)
        if not 0 < len(present) < len(features):
            raise
        way_out = (
            "To do without a column that is gone for good, list it in `ignore` in [data] and run `truegauge "
            "evaluate`, or adopt a model that does not read it. If the gate holds that version back, "
            "promote it."
        )
        if production.record.prediction_columns:
            way_out = "To do without a column of the `reference`, list it in `ignore` in [data]."
        raise InputError(error.problem, f"{error.remedy} {way_out}") from None


def identify(
    db: Transaction,
    production: Production,
    delivery: Delivery,
    table: Table,
    ids: Array | None,
    earlier: EarlierFiles,
) -> Identified:
    if ids is None:
        tables = earlier.tables(db)
        delivery = with_key_columns(production, delivery, earlier.key_columns)
        found = _by_content(db, production, delivery, table)
        found = _with_copies_known(db, production, found, tables)
        _refuse_mended_copy(db, production, delivery, found)
    else:
        keys = Keys(pd.Series(id_keys(ids, table.times), table.cells.index, object))
        known = rows.find(db, "key", keys.texts.tolist())
        found = Identified(delivery, table, ids, keys, keys.hashes, known)
    if delivery.is_joined:
        has_own_decimal_mark = table.notation.decimal != production.schema.decimal
        if has_own_decimal_mark or len(found.known) or not found.is_first_copy.all():
            raise InputError(ONE_BY_ONE)
    return found


def with_key_columns(
    production: Production, delivery: Delivery, earlier: Iterable[Sequence[str]] = ()
) -> Delivery:
    """A source keeps the columns of its keys, or takes an earlier one's: a new column changes no key."""
    if delivery.source.key_columns is not None:
        return delivery
    names = delivery.cells.columns
    filled_in_later = match_columns(names, [production.schema.target, *production.carried]).values()
    own = [name for name in names if name not in filled_in_later]
    columns = next((list(each) for each in earlier if len(match_columns(names, each)) == len(each)), own)
    return replace(delivery, sources=tuple(replace(each, key_columns=columns) for each in delivery.sources))


def _by_content(db: Transaction, production: Production, delivery: Delivery, table: Table) -> Identified:
    source, seen = delivery.source, delivery.seen
    hashes = pd.Series(content_hashes(table, source), table.cells.index)
    shares = zip(delivery.split_by_source(hashes), delivery.sources, strict=True)
    keys = np.concatenate([content_keys(share, each, seen) for share, each in shares])
    known = rows.find(db, "key", keys.tolist() if seen.had_rows or source.key_prefix else [])
    # Of a table in parts, `edition_for` has judged the whole.
    if source.rows and delivery.part is None and not _same_table(hashes.to_numpy(), seen, len(known), source):
        return _by_content(db, production, replace(delivery, sources=(_next_edition(source),)), table)
    return Identified(delivery, table, None, Keys(pd.Series(keys, hashes.index, object)), hashes, known)


def _with_copies_known(
    db: Transaction, production: Production, found: Identified, earlier: EarlierTables[SourceState]
) -> Identified:
    """A file that repeats another, as a cumulative export does, goes on with that one's keys."""
    delivery, source = found.delivery, found.delivery.source
    new = found.hashes[found.is_new]
    if delivery.is_joined:
        if new.duplicated().any() or earlier.hold_any(new.to_numpy()):
            raise InputError(ONE_BY_ONE)
        return found
    for overlap in earlier.overlaps(new.to_numpy()):
        prefix = key_prefix(overlap.table)
        if overlap.table.name == source.name or prefix == key_prefix(source):
            continue
        doubt = copy_in_doubt(f"It shares {counted(overlap.rows, 'row')} with {overlap.table.name}")
        if source.rows or source.key_prefix or not overlap.is_copy:
            raise doubt
        continued = replace(delivery, sources=(replace(source, key_prefix=prefix),))
        sequel = _by_content(db, production, continued, found.table)
        is_cumulative = len(sequel.known) >= overlap.length
        if not is_cumulative and (overlap.by_order_alone or _has_stray_twins(sequel)):
            raise doubt
        return _with_copies_known(db, production, sequel, earlier)
    return found


def _has_stray_twins(found: Identified) -> bool:
    """Whether a common row that stands among new ones, and so is new too, has a stored row's key."""
    is_new = found.is_new
    is_stray = ~is_new[1:-1] & is_new[:-2] & is_new[2:]
    return bool((is_stray & found.hashes.duplicated(keep=False).to_numpy()[1:-1]).any())


def copy_in_doubt(sign: str) -> InputError:
    return InputError(
        f"{sign}, and without an id it cannot be told whether they are the same rows.",
        "If they are, leave them out of it. If not, name a column that tells them apart as `id` or `time` in "
        "[data], and give the project a new `name` so that all is read afresh.",
    )


def edition_for(hashes: Array, seen: SeenHashes, source: SourceState) -> SourceState:
    known = int(np.count_nonzero(~seen.is_new_row(hashes)))
    return source if _same_table(hashes, seen, known, source) else _next_edition(source)


def _next_edition(source: SourceState) -> SourceState:
    kept = {name: getattr(source, name) for name in ("fingerprint", "address", "key_columns")}
    return SourceState(source.role, source.name, edition=source.edition + 1, **kept)


def _same_table(now: Array, seen: SeenHashes, known: int, source: SourceState) -> bool:
    """Whether a table is the one read before, grown or edited, and not other rows under its name."""
    before = seen.rows
    shared = min(len(now), len(before))
    if shared and np.mean(now[:shared] == before[:shared]) >= _ALIGNED:
        return True
    # Other rows match the old ones by chance about as often as either match each other.
    twins = int(np.count_nonzero(copies_before(now)))
    twins_before = np.count_nonzero(copies_before(before)) * len(now) / max(len(before), 1)
    if known > 2 + 3 * max(twins, twins_before):
        return True
    if known < min(source.rows, len(now)):
        return False
    if not (twins or twins_before) or not len(before) or (len(now) == len(before) == known):
        return True
    raise InputError(
        "It has changed, and so many of its rows are alike that new ones cannot be told from those that were "
        "scored.",
        "Give the rows an id and set `id` in [data], or deliver each batch under a name of its own.",
    )


def read_labels_apart(schema: Schema, cells: pd.DataFrame, bad: SetAside) -> tuple[pd.Series, Table, Array]:
    """Of a table of labels: the key that each line names, the lines that can be read, and their labels."""
    table = Table.of(cells, schema.without_features())
    schema = table.reading(schema)
    key_of_line = tickets_of(cells)
    if key_of_line is None:
        (ids, times), table = bad.read(table, lambda part: label_ids_and_times(part.cells, schema))
        key_of_line = pd.Series(id_keys(ids, times), table.cells.index, object)
    target = find_column(cells, schema.target)
    texts, table = bad.read(table, lambda part: label_texts(part.cells[target], schema))
    return key_of_line, table, texts


def places_by_position(db: Transaction, row_keys: Array, known: pd.DataFrame) -> pd.Series:
    """For each known row that is still kept, by its position in the store: its first place in `row_keys`."""
    first_copy = pd.Series(np.arange(len(row_keys)), row_keys).groupby(level=0).first()
    places = first_copy.reindex(known["key"]).set_axis(known["position"].astype(int))
    return places.dropna().sort_index().loc[batches.first_kept(db) :].astype(int)


def _refuse_mended_copy(
    db: Transaction, production: Production, delivery: Delivery, found: Identified
) -> None:
    """Without an id, a file in which a broken column was corrected would be scored once more."""
    broken, is_new = exclusions.broken_features(db), found.is_new
    if not broken or not is_new.any():
        return
    table, seen = found.table, delivery.seen
    before = seen.rows
    if delivery.part is not None:
        before = before[seen.rows_so_far :][: len(table)]
    if len(before) != len(table):
        return
    old_keys = content_keys(before, delivery.source, seen)[is_new]
    known = rows.find(db, "key", old_keys.tolist())
    changed = changes_since_stored(db, production, table.take(np.flatnonzero(is_new)), old_keys, known).any()
    if changed.any() and set(changed.index[changed]) <= broken:
        raise InputError(
            f"It holds the rows that were scored before, with {changed.idxmax()!r} changed.",
            f"To replace them: truegauge reread {delivery.source.name}",
        )
