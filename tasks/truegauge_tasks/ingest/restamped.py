"""Rows without an id that come again with another stamp, such as the time of their export."""

import pandas as pd

from truegauge.arrays import Array
from truegauge.data.columns import match_columns, name_key
from truegauge.data.copies import EarlierTables
from truegauge.data.identity import row_hashes
from truegauge.data.table import Table
from truegauge.errors import InputError
from truegauge.lifecycle.production import Production
from truegauge.wording import listed
from truegauge_tasks.ingest.identity import ONE_BY_ONE, EarlierFiles, Identified, copy_in_doubt
from truegauge_tasks.store import batches, rows
from truegauge_tasks.store.database import Transaction

_ROWS_COMPARED = 5_000  # of the oldest, with which a cumulative export begins, and of the latest
_LATEST_FOR_A_LARGE_TABLE = 2_000_000  # only its first part is compared, which may overlap rows far back


def refuse_restamped_copy(
    db: Transaction, production: Production, found: Identified, earlier: EarlierFiles
) -> None:
    """Their keys differ, so new rows are compared with stored ones in the columns that the model reads."""
    schema, delivery = production.schema, found.delivery
    read = [*schema.features, *schema.time, *production.record.prediction_columns]
    in_keys = {name for each in (delivery.source.key_columns or (), *earlier.key_columns) for name in each}
    stamps = sorted(name for name in in_keys if name_key(name) not in map(name_key, read))
    is_new = found.is_new
    if not stamps or delivery.part or not is_new.any():
        return
    hashes = _hashes(found.table.take(is_new), read)
    if delivery.is_joined and pd.Index(hashes).has_duplicates:
        raise InputError(ONE_BY_ONE)
    first, count = batches.first_kept(db), rows.count(db)
    stored: EarlierTables[int] = EarlierTables()
    latest = _ROWS_COMPARED if delivery.part is None else _LATEST_FOR_A_LARGE_TABLE
    spans = {first: min(first + _ROWS_COMPARED, count)} | {max(first, count - latest): count}
    for start, stop in spans.items():
        for position, table in batches.tables(db, start, stop):
            stored.add(position, _hashes(table, read))
    # Without a time, scattered rows may just not have changed, and then such a column does tell them apart.
    if any(overlap.is_copy or schema.time or delivery.is_joined for overlap in stored.overlaps(hashes)):
        raise copy_in_doubt(f"Apart from {listed(stamps)}, it repeats rows that were scored")


def _hashes(table: Table, names: list[str]) -> Array:
    columns = match_columns(table.cells.columns, names).values()
    return row_hashes(table.cells[list(columns)], table.notation.decimal)
