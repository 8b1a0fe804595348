"""Keeps rows and labels that cannot be read in the quarantine, until their source is corrected."""

import time

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge_tasks.ingest.deliveries import Delivery
from truegauge_tasks.store import decisions, quarantine
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.sources import Mark

_SECONDS_BETWEEN_ALERTS = 86_400
_LONGEST_CELL_KEPT = 10_000


def set_aside(db: Transaction, delivery: Delivery, row_keys: pd.Series, fresh_lines: Array) -> int:
    """Bring the quarantine in line with a table. Returns how many of its rows are new there.

    `row_keys` holds the key of each row whose id could be read, by its line. `fresh_lines` are the
    lines whose rows have changed in a table that is otherwise as it was.
    """
    mark, reasons = delivery.mark, delivery.bad.reasons
    before = quarantine.of_source(db, mark)
    if not reasons and before.empty:
        return 0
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
    lines_last = mark.cursor is None  # after a cursor they are counted afresh on each run
    by_place = (gone["row_key"].isna() | (mark.key_columns is not None)) & lines_last
    corrected = gone["row_key"].isin(row_keys) | (by_place & gone["line"].isin(fresh_lines + 1))
    quarantine.remove(db, mark, gone["key"][corrected].tolist())
    new = entries[~entries["key"].isin(before["key"])]
    quarantine.add(db, mark, new)
    if len(new):
        _announce(db, mark, new)
    return len(new)


def _announce(db: Transaction, mark: Mark, new: pd.DataFrame) -> None:
    first = new.iloc[0]
    reason = (
        f"Set aside from {mark.name}: {len(new):,}, such as row {first['line']}. {first['reason']} "
        f"Once corrected they are read as any other. See them with: {quarantine.EXPORT}"
    )
    quiet = time.time() - decisions.last_alert(db, "quarantine") < _SECONDS_BETWEEN_ALERTS
    decisions.record(db, "quarantine", reason, alert=not quiet)


def edited_lines(lines: Array, new: Array) -> Array:
    """The new ones, unless so many are new that the table is another."""
    same_table = new.sum() <= (~new).sum() or len(new) == 1
    return np.asarray(lines[new] if same_table else lines[:0])
