"""What makes a production row the same row when it is read again. Keys are stored: the recipe is fixed."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.columns import find_column, match_columns
from truegauge.data.identity import changed_cells, copies_before, row_hashes
from truegauge.data.labels import label_texts, labels_differ
from truegauge.data.schema import Schema
from truegauge.data.table import (
    SetAside,
    Table,
    features_or_blank,
    find_columns,
    label_ids_and_times,
    row_ids_and_times,
)
from truegauge.data.text import BadRows
from truegauge.errors import InputError
from truegauge.lifecycle.production import Production
from truegauge.wording import counted
from truegauge_tasks.ingest.deliveries import Delivery, SeenHashes
from truegauge_tasks.store import batches, exclusions, rows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.rows import KEY_JOIN
from truegauge_tasks.store.sources import SourceState

_ALIGNED = 0.95  # of rows that stand where they stood
_SAMPLES, _SAMPLE_ROWS = 4, 25


@dataclass(frozen=True)
class Identified:
    """The rows of a delivery whose id and time can be read. Each series is indexed by their lines."""

    delivery: Delivery  # whose sources now say what their keys are made of
    table: Table
    ids: Array | None
    keys: pd.Series
    hashes: pd.Series  # to tell next time which rows the source held already
    known: pd.DataFrame  # the stored rows that have one of the keys

    def aliases(self, lines: pd.Index) -> Array | None:
        """What else a label may name these rows by: with a time, the id alone, or else that time."""
        if self.table.times is None:
            return None
        at = self.keys.index.get_indexer(lines)
        return id_keys(None, self.table.times[at]) if self.ids is None else np.asarray(self.ids[at])


def read_keys(production: Production, cells: pd.DataFrame, bad: SetAside) -> tuple[Array | None, Table]:
    """The ids, and the rows whose id and time can be read."""
    table, carried = Table.of(cells, production.schema), production.carried
    schema = table.reading(production.schema)
    required = [*schema.features, *carried, *schema.key_columns]
    find_columns(cells, [*schema.columns, *carried], required)
    (ids, times), table = bad.read(table, lambda part: row_ids_and_times(part.cells, schema))
    return ids, replace(table, times=times)


def identify(
    db: Transaction, production: Production, delivery: Delivery, table: Table, ids: Array | None
) -> Identified:
    if ids is None:
        found = _by_content(db, production, delivery, table)
        _refuse_mended_copy(db, production, delivery, found)
    else:
        keys = id_keys(ids, table.times)
        known = rows.find(db, "key", list(dict.fromkeys(keys)))
        lines = table.cells.index
        hashes = pd.Series(key_hashes(keys), lines)
        found = Identified(delivery, table, ids, pd.Series(keys, lines, object), hashes, known)
    if delivery.is_joined:
        has_own_decimal_mark = table.notation.decimal != production.schema.decimal
        if has_own_decimal_mark or len(found.known) or found.keys.duplicated().any():
            raise InputError("These files must be read one by one.")
    return found


def id_keys(ids: Array | None, times: Array | None) -> Array:
    """What a label names its row by: the id, the time, or both."""
    if times is None:
        assert ids is not None
        return ids
    if ids is None:
        ids = np.full(len(times), "", object)
    if times.dtype.kind == "M":
        stamps = times.astype("datetime64[us]").astype(np.int64)
    else:
        stamps = times.astype(float)
    return np.array(
        [f"{id}{KEY_JOIN}{stamp}" for id, stamp in zip(ids, stamps.tolist(), strict=True)], object
    )


def key_hashes(keys: Array) -> Array:
    return np.asarray(pd.util.hash_array(keys, categorize=False))


def content_keys(hashes: Array, source: SourceState, seen: SeenHashes) -> Array:
    """The keys of rows without an id: their source, their cells, and how many rows like them came before."""
    copies = zip(hashes.tolist(), seen.copies(hashes).tolist(), strict=True)
    prefix = key_prefix(source)
    return np.array([f"{prefix}:{value:x}:{copy}" for value, copy in copies], object)


def key_prefix(source: SourceState) -> str:
    digest = hashlib.sha256(f"{source.name}{KEY_JOIN}{source.edition}".encode()).hexdigest()
    return source.key_prefix or digest[:12]


def content_hashes(table: Table, source: SourceState) -> Array:
    found = match_columns(table.cells.columns, source.key_columns or ())
    return row_hashes(table.cells[list(found.values())], table.notation.decimal)


def with_key_columns(production: Production, delivery: Delivery) -> Delivery:
    """A source keeps the columns that its keys were made of, or a new column would change them all."""
    if delivery.source.key_columns is not None:
        return delivery
    names = delivery.cells.columns
    filled_in_later = match_columns(names, [production.schema.target, *production.carried]).values()
    columns = [name for name in names if name not in filled_in_later]
    return replace(delivery, sources=tuple(replace(each, key_columns=columns) for each in delivery.sources))


def _by_content(db: Transaction, production: Production, delivery: Delivery, table: Table) -> Identified:
    delivery = with_key_columns(production, delivery)
    source, seen = delivery.source, delivery.seen
    hashes = pd.Series(content_hashes(table, source), table.cells.index)
    shares = zip(delivery.split_by_source(hashes), delivery.sources, strict=True)
    keys = np.concatenate([content_keys(share, each, seen) for share, each in shares])
    known = rows.find(db, "key", keys.tolist() if seen.had_rows else [])
    # Of a table in parts, `edition_for` has judged the whole.
    if source.rows and delivery.part is None and not _same_table(hashes.to_numpy(), seen, len(known), source):
        return _by_content(db, production, replace(delivery, sources=(_next_edition(source),)), table)
    return Identified(delivery, table, None, pd.Series(keys, hashes.index, object), hashes, known)


def edition_for(hashes: Array, seen: SeenHashes, source: SourceState) -> SourceState:
    known = int(np.count_nonzero(~seen.is_new_row(hashes)))
    return source if _same_table(hashes, seen, known, source) else _next_edition(source)


def _next_edition(source: SourceState) -> SourceState:
    return SourceState(
        source.role, source.name, source.fingerprint, edition=source.edition + 1, address=source.address
    )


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


def refuse_contradictions(production: Production, table: Table, row_keys: pd.Series, texts: Array) -> None:
    """A later row with an earlier one's id, but other features and another label, would relabel it."""
    labelled = np.flatnonzero(pd.notna(texts))
    if not row_keys.iloc[labelled].duplicated().any():
        return
    first = pd.Series(labelled).groupby(row_keys.to_numpy()[labelled]).transform("first").to_numpy()
    other_label = labels_differ(texts[first], texts[labelled], production.schema)
    first, later = first[other_label], labelled[other_label]
    other = _changes(production, table.take(first), table.take(later)).any(axis=1).to_numpy()
    earlier = dict(zip(table.cells.index[later[other]], table.cells.index[first[other]], strict=True))

    def why(line: int) -> str:
        return (
            f"Row {line + 1:,} has the id of row {earlier[line] + 1:,}, but other features and another "
            "label. Give it an id of its own."
        )

    if earlier:
        raise BadRows(why(min(earlier)), list(earlier), why)


def refuse_reused_ids(
    db: Transaction, production: Production, found: Identified, table: Table, labels: pd.Series
) -> None:
    """A file whose ids start again holds other rows. They would go unscored, and relabel the old."""
    delivery, known = found.delivery, found.known
    if found.ids is None or not delivery.is_file or len(known) <= delivery.bad.most:
        return
    old_labels, new_labels = known["label"].to_numpy(object), labels.reindex(known["key"]).to_numpy(object)
    if not delivery.seen.had_rows and not labels_differ(old_labels, new_labels, production.schema).any():
        return
    row_keys = found.keys[table.cells.index].to_numpy()
    if _sampled_changes(db, production, table, row_keys, known).any(axis=1).mean() > 0.5:
        raise InputError(
            f"It has {counted(len(known), 'id')} that were scored before, such as "
            f"{rows.shown_key(known['key'].iloc[0])}, but most have other features.",
            "If they are new rows, give them new ids or a `time`. If they correct the old ones: "
            f"truegauge reread {delivery.source.name}",
        )


def _refuse_mended_copy(
    db: Transaction, production: Production, delivery: Delivery, found: Identified
) -> None:
    """Without an id, a file in which a broken column was corrected would be scored once more."""
    broken, is_new = exclusions.broken_features(db), ~found.keys.isin(found.known["key"]).to_numpy()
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
    changed = _sampled_changes(db, production, table.take(np.flatnonzero(is_new)), old_keys, known).any()
    if changed.any() and set(changed.index[changed]) <= broken:
        raise InputError(
            f"It holds the rows that were scored before, with {changed.idxmax()!r} changed.",
            f"To replace them: truegauge reread {delivery.source.name}",
        )


def _changes(production: Production, old: Table, new: Table) -> pd.DataFrame:
    """Which features differ. Where a logged model has none, its predictions stand in for them."""
    schema = production.schema.features_only()
    if production.record.prediction_columns and not schema.features:
        schema = schema.model_copy(update={"categorical": production.record.prediction_columns})
    shared = list(match_columns(old.cells.columns, schema.features))
    return changed_cells(features_or_blank(old, schema)[shared], features_or_blank(new, schema)[shared])


def _sampled_changes(
    db: Transaction, production: Production, table: Table, row_keys: Array, known: pd.DataFrame
) -> pd.DataFrame:
    """Which cells differ from the stored ones, in a few stretches of the rows."""
    line_of = places_by_position(db, row_keys, known)
    changed = []
    step = max(len(line_of) // _SAMPLES, 1)
    for start in np.unique(line_of.index[::step]).tolist():
        for first, stored in batches.tables(db, start, min(start + _SAMPLE_ROWS, rows.count(db))):
            pairs = line_of.loc[first : first + len(stored) - 1]
            old = stored.take(pairs.index.to_numpy() - first)
            changed.append(_changes(production, old, table.take(pairs.to_numpy())))
    return pd.concat(changed) if changed else pd.DataFrame()
