"""What makes a production row the same row when it is read again. Keys are stored: the recipe is fixed."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.columns import match_columns
from truegauge.data.identity import copies_before, row_hashes
from truegauge.data.table import Table
from truegauge.errors import InputError
from truegauge_tasks.ingest.deliveries import Delivery, Past
from truegauge_tasks.store import batches, rows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.rows import KEY_JOIN
from truegauge_tasks.store.sources import Mark
from truegauge_tasks.versions import format_0001

_ALIGNED = 0.95  # of rows that stand where they stood


class Keyed(NamedTuple):
    keys: Array
    known: pd.DataFrame  # the stored rows that have one of them
    mark: Mark
    hashes: Array  # of each row, to tell next time which rows its source held already


def by_id(db: Transaction, ids: Array, times: Array | None, mark: Mark) -> Keyed:
    keys = joined(ids, times)
    known = rows.find(db, "key", list(dict.fromkeys(keys)))
    return Keyed(keys, known, mark, pd.util.hash_array(keys, categorize=False))


def places_by_position(db: Transaction, row_keys: Array, known: pd.DataFrame) -> pd.Series:
    """For each known row that is still kept, by its position in the store: its first place in `row_keys`."""
    first_copy = pd.Series(np.arange(len(row_keys)), row_keys).groupby(level=0).first()
    places = first_copy.reindex(known["key"]).set_axis(known["position"].astype(int))
    return places.dropna().sort_index().loc[batches.first_kept(db) :].astype(int)


def aliases(ids: Array | None, times: Array | None) -> Array | None:
    """What else a label may name each row by: with a time, its id alone, or else that time."""
    if times is None:
        return None
    return joined(None, times) if ids is None else ids


def joined(ids: Array | None, times: Array | None) -> Array:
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


def content_keys(hashes: Array, mark: Mark, past: Past | None = None) -> Array:
    copies = zip(hashes.tolist(), (past or Past()).copies(hashes).tolist(), strict=True)
    source = prefix(mark)
    return np.array([f"{source}:{value:x}:{copy}" for value, copy in copies], object)


def content_hashes(table: Table, mark: Mark) -> Array:
    found = match_columns(table.cells.columns, mark.key_columns or ())
    return row_hashes(table.cells[list(found.values())], table.notation.decimal)


def with_key_columns(mark: Mark, cells: pd.DataFrame, left_out: Sequence[str]) -> Mark:
    """A source keeps the columns that its keys were made of, or a new column would change them all."""
    if mark.key_columns is not None:
        return mark
    found = match_columns(cells.columns, left_out).values()
    return replace(mark, key_columns=[name for name in cells.columns if name not in found])


def by_content(
    db: Transaction, table: Table, delivery: Delivery, target: str, filled_in_later: Sequence[str]
) -> Keyed:
    """For rows without an id: their source, their cells, and how many rows like them came before."""
    cells, past = table.cells, delivery.past
    mark = with_key_columns(delivery.mark, cells, [target, *filled_in_later])
    hashes = content_hashes(table, mark)
    keys = content_keys(hashes, mark, past)
    known = rows.find(db, "key", keys.tolist() if past.had_rows else [])
    if mark.format_0001:
        for old_keys in format_0001.row_keys(cells, target, filled_in_later, prefix(mark), mark):
            renamed = pd.Series(keys, old_keys)[~pd.Index(keys).isin(known["key"])]
            stored = rows.find(db, "key", renamed.index.tolist())["key"].tolist()
            rows.rekey(db, stored, renamed[stored].tolist())
            known = rows.find(db, "key", keys.tolist())
    # Of a table in parts, `edition_for` has judged the whole.
    if not mark.rows or delivery.part is not None or _same_table(hashes, past.rows, len(known), mark):
        return Keyed(keys, known, mark, hashes)
    return by_content(db, table, replace(delivery, mark=_next_edition(mark)), target, filled_in_later)


def edition_for(hashes: Array, past: Past, mark: Mark) -> Mark:
    known = int(np.count_nonzero(~past.new_rows(hashes)))
    return mark if _same_table(hashes, past.rows, known, mark) else _next_edition(mark)


def _next_edition(mark: Mark) -> Mark:
    return Mark(mark.role, mark.name, mark.fingerprint, edition=mark.edition + 1, address=mark.address)


def _same_table(now: Array, before: Array, known: int, mark: Mark) -> bool:
    """Whether a table is the one read before, grown or edited, and not other rows under its name."""
    shared = min(len(now), len(before))
    if shared and np.mean(now[:shared] == before[:shared]) >= _ALIGNED:
        return True
    # Other rows match the old ones by chance about as often as either match each other.
    twins = int(np.count_nonzero(copies_before(now)))
    twins_before = np.count_nonzero(copies_before(before)) * len(now) / max(len(before), 1)
    if known > 2 + 3 * max(twins, twins_before):
        return True
    if known < min(mark.rows, len(now)):
        return False
    if not (twins or twins_before) or not len(before) or (len(now) == len(before) == known):
        return True
    raise InputError(
        "It has changed, and so many of its rows are alike that new ones cannot be told from those that were "
        "scored. Give the rows an id and set `id` in [data], or deliver each batch under a name of its own."
    )


def prefix(mark: Mark) -> str:
    return mark.key_prefix or hashlib.sha256(f"{mark.name}{KEY_JOIN}{mark.edition}".encode()).hexdigest()[:12]
