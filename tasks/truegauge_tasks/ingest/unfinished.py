"""A file's last line that was taken without its line break, and may yet grow."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.table import Table
from truegauge.data.text import as_text
from truegauge.lifecycle.production import Production
from truegauge_tasks.ingest.deliveries import Delivery
from truegauge_tasks.ingest.keys import aliases, keys_of
from truegauge_tasks.ingest.scoring import Scorer, score_with_all
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import batches, rows


def with_last_line(delivery: Delivery, keys: pd.Series) -> Delivery:
    """Its source remembers such a line."""
    line = delivery.unfinished_line
    if line is None or line not in keys.index:
        return delivery
    return replace(delivery, sources=(replace(delivery.source, unfinished=[line, keys[line]]),))


def replace_if_grown(
    work: Workspace,
    production: Production,
    scorer: Scorer,
    delivery: Delivery,
    table: Table,
    ids: Array | None,
) -> None:
    """The whole row takes the place of the stored one, with its key and predictions."""
    line, old_key = delivery.source.unfinished or (-1, "")
    if line not in table.cells.index:
        return
    at = table.cells.index.get_indexer([line])
    row, key = table.take(at), keys_of(delivery, table, ids)[at[0]]
    with work.store.transaction() as db:
        positions = rows.find(db, "key", [old_key, key]).set_index("key")["position"]
        if positions.index.tolist() != [old_key] or positions[old_key] < batches.first_kept(db):
            return
        position = int(positions[old_key])
        start, stop = next(span for span in batches.spans(db) if position < span[1])
        [(_, batch)] = batches.tables(db, start, stop)
    if not _has_grown(batch.cells.iloc[position - start], row.cells.iloc[0]):
        return
    for _, outputs in scorer.score(row, partial(score_with_all, production.state), delivery.bad):
        other_names = aliases(None if ids is None else ids[at], row.times)
        with work.store.transaction() as db:
            work.log.replace_batch(start, _with_row(batch, position - start, row))
            batches.replace_outputs(db, position, outputs)
            rows.replace(db, position, key, None if other_names is None else other_names[0])


def _has_grown(old: pd.Series, new: pd.Series) -> bool:
    before, after = ("\n".join(as_text(cells).fillna("")) for cells in (old, new))
    return after != before and after.startswith(before)


def _with_row(batch: Table, at: int, row: Table) -> Table:
    cells = pd.concat([batch.cells[:at], row.cells, batch.cells[at + 1 :]])
    if batch.times is None or row.times is None:
        return replace(batch, cells=cells)
    return replace(batch, cells=cells, times=np.r_[batch.times[:at], row.times, batch.times[at + 1 :]])
