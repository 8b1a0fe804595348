"""Keeps rows and labels that cannot be read in the quarantine, until their source is corrected."""

import time

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge_tasks.ingest.deliveries import Delivery, IngestResult
from truegauge_tasks.store import decisions, quarantine
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.sources import SourceState

_SECONDS_BETWEEN_ALERTS = 86_400
_LONGEST_CELL_KEPT = 10_000


def update_quarantine(
    db: Transaction, delivery: Delivery, row_keys: pd.Series, read_lines: pd.Index, is_fresh: Array
) -> IngestResult:
    """Bring the quarantine in line with a delivery, and count the rows that are new there.

    `row_keys` holds the key of each row whose id could be read, by its line. `is_fresh` marks those of
    `read_lines` that the source did not hold before.
    """
    source, reasons = delivery.source, delivery.bad.reasons
    before = quarantine.of_source(db, source)
    if not reasons and before.empty:
        return IngestResult()
    lines = sorted(reasons)
    cells = quarantine.as_kept(delivery.cells.loc[lines])
    entries = pd.DataFrame(
        {
            "key": quarantine.keys_for(cells, delivery.part),
            "row_key": row_keys.reindex(lines).to_numpy(object, na_value=None),
            "line": np.add(lines, 1, dtype=int, casting="unsafe"),
            "reason": [reasons[line] for line in lines],
            "cells": cells.map(lambda cell: cell[:_LONGEST_CELL_KEPT]).to_dict("records"),
        },
        dtype=object,
    )
    # A row that is gone was corrected if its id or its place has another now. Otherwise it stays on record.
    gone = before[~before["key"].isin(entries["key"])]
    lines_are_stable = source.cursor is None  # after a cursor they are counted afresh on each run
    by_place = (gone["row_key"].isna() | (source.key_columns is not None)) & lines_are_stable
    was_edited = gone["line"].isin(_edited_lines(read_lines, is_fresh) + 1)
    corrected = gone["row_key"].isin(row_keys) | (by_place & was_edited)
    quarantine.remove(db, source, gone["key"][corrected].tolist())
    new = entries[~entries["key"].isin(before["key"])]
    if not lines_are_stable:  # nor are the parts, whose numbers end the keys
        new = new[~new["key"].map(quarantine.without_part).isin(before["key"].map(quarantine.without_part))]
    quarantine.add(db, source, new)
    if len(new):
        _announce(db, source, new)
    return IngestResult(quarantined=len(new))


def _announce(db: Transaction, source: SourceState, new: pd.DataFrame) -> None:
    first = new.iloc[0]
    reason = (
        f"Set aside from {source.name}: {len(new):,}, such as row {first['line']}. {first['reason']} "
        f"Once corrected they are read as any other. See them with: {quarantine.EXPORT}"
    )
    quiet = time.time() - decisions.last_alert(db, "quarantine") < _SECONDS_BETWEEN_ALERTS
    decisions.record(db, "quarantine", reason, alert=not quiet)


def _edited_lines(lines: pd.Index, is_fresh: Array) -> pd.Index:
    """The fresh lines, unless so many are fresh that the table is another."""
    same_table = is_fresh.sum() <= (~is_fresh).sum() or len(lines) == 1
    return lines[is_fresh & same_table]
