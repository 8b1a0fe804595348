"""What makes a production row the same row when it is read again. Keys are stored: the recipe is fixed."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.columns import match_columns
from truegauge.data.identity import copies_before, row_hashes
from truegauge.data.table import Table
from truegauge_tasks import format_0001
from truegauge_tasks.store import rows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.sources import Mark

_JOIN = "\x1f"


def by_id(ids: Array, times: Array | None) -> Array:
    if times is None:
        return ids
    stamps = (
        times.astype("datetime64[us]").astype(np.int64) if times.dtype.kind == "M" else times.astype(float)
    )
    return np.array([f"{id}{_JOIN}{stamp}" for id, stamp in zip(ids, stamps.tolist(), strict=True)], object)


def by_content(
    db: Transaction, table: Table, mark: Mark, target: str, filled_in_later: Sequence[str]
) -> tuple[Array, pd.DataFrame, Mark]:
    """For rows without an id: their source, their cells, and how many rows like them came before.

    Returns the keys, the stored rows that have one of them, and the source's mark.
    """
    cells = table.cells
    if mark.key_columns is None:
        # A source keeps the columns that its keys were made of, or a new column would change them all.
        left_out = match_columns(cells.columns, [target, *filled_in_later]).values()
        mark = replace(mark, key_columns=[name for name in cells.columns if name not in left_out])
    found = match_columns(cells.columns, mark.key_columns or ())
    hashes = row_hashes(cells[list(found.values())], table.notation.decimal)
    source = hashlib.sha256(f"{mark.name}{_JOIN}{mark.edition}".encode()).hexdigest()[:12]
    copies = copies_before(hashes)
    keys = np.array(
        [f"{source}:{h:x}:{n}" for h, n in zip(hashes.tolist(), copies.tolist(), strict=True)], object
    )
    known = rows.find(db, "key", keys.tolist() if mark.rows else [])
    for old_keys in (
        format_0001.row_keys(cells, target, filled_in_later, source, mark) if mark.format_0001 else ()
    ):
        renamed = pd.Series(keys, old_keys)[~pd.Index(keys).isin(known["key"])]
        stored = rows.find(db, "key", renamed.index.tolist())["key"].tolist()
        rows.rekey(db, stored, renamed[stored].tolist())
        known = rows.find(db, "key", keys.tolist())

    # Other rows under the same name match the old ones by chance about as often as they match each other.
    by_chance = 2 + 3 * int(np.count_nonzero(copies))
    if len(known) >= min(mark.rows, len(keys), by_chance + 1):
        return keys, known, mark
    return by_content(
        db, table, Mark(mark.role, mark.name, edition=mark.edition + 1), target, filled_in_later
    )
