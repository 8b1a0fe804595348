"""Updates that would be misread: taken for new rows, or undone by the label that they correct."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from truegauge.data.columns import match_columns
from truegauge.data.identity import copies_before
from truegauge.data.labels import labels_differ
from truegauge.data.schema import Schema
from truegauge.data.table import SetAside
from truegauge.errors import InputError
from truegauge.lifecycle.production import Production
from truegauge_tasks.ingest import identity
from truegauge_tasks.ingest.deliveries import SeenHashes
from truegauge_tasks.ingest.keys import content_keys, id_keys
from truegauge_tasks.store import rows, sources
from truegauge_tasks.store.database import Store
from truegauge_tasks.store.sources import SourceState

if TYPE_CHECKING:
    from truegauge_tasks.sources.sql import Query

_IDS_TO_ASK_FOR = 200


def refuse_moved_times(
    store: Store, production: Production, query: "Query", cursor: str, cells: pd.DataFrame
) -> None:
    """An id with a new time is another row only while the query still holds an earlier row of that id."""
    if not match_columns(production.schema.time, [cursor]):
        return
    read = _ids_and_keys(production, cells)
    with store.transaction() as db:
        scored = rows.find(db, "id", read["id"].unique().tolist())
    again = read[read["id"].isin(scored["id"]) & ~read["key"].isin(scored["key"])].tail(_IDS_TO_ASK_FOR)
    if again.empty:
        return
    names = match_columns(cells.columns, production.schema.id_columns).values()
    found = query.rows_among({name: cells.loc[again.index, name].tolist() for name in names})
    held = _ids_and_keys(production, pd.concat(found, ignore_index=True))
    still_there = held["id"][held["key"].isin(scored["key"])]
    moved = again["id"][again["id"].isin(held["id"]) & ~again["id"].isin(still_there)]
    if len(moved):
        raise InputError(
            f"{cursor!r} is both the cursor and the `time`, and it has changed for the id {moved.iloc[0]!r}. "
            "Each update would be scored as a new row.",
            "Set `time` in [data] to a column that stays as it is, and run `truegauge evaluate`. If these "
            "are new rows, select the column again under another name, and make that the cursor.",
        )


def with_one_label_each(schema: Schema, parts: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The parts of a table of labels that has no order, and so no last label for a row that has two."""
    first = pd.Series(dtype=object)
    for cells in parts:
        keys, table, texts = identity.read_labels_apart(schema, cells, SetAside())
        labels = pd.Series(texts, keys[table.cells.index].to_numpy(), object).dropna()
        first = pd.concat([first, labels])
        first = first[~first.index.duplicated()]
        differs = labels_differ(first[labels.index].to_numpy(), labels.to_numpy(), schema)
        if differs.any():
            raise InputError(
                f"{rows.shown_key(labels.index[differs][0])} has two labels, and a Delta table keeps no "
                "order "
                "that would tell the later one.",
                "Delete the outdated label, and write corrections with MERGE or UPDATE.",
            )
        yield cells


def join_files_of_table(store: Store, table: str) -> SourceState | None:
    """An earlier release read a Delta table file by file. Those rows get keys under the table's name."""
    with store.transaction() as db:
        states = sources.states(db, "rows").values()
        files = [each for each in states if each.name.startswith(f"{table}/") and each.rows]
        if not files:
            return None
        hashes = [sources.seen(db, file, "rows") for file in files]
        if not all(map(len, hashes)) or any(file.key_columns != files[0].key_columns for file in files):
            raise InputError(
                "An earlier release scored this Delta table file by file, and kept too little to tell those "
                "rows from new ones.",
                "Give the project a new `name`, so that all is read afresh.",
            )
        joined, every = SourceState("rows", table, key_columns=files[0].key_columns), np.concatenate(hashes)
        keys_of = partial(content_keys, seen=SeenHashes())
        old = np.concatenate(list(map(keys_of, hashes, files)))
        rows.rekey(db, old.tolist(), keys_of(every, joined).tolist())
        # The table holds a row once, however often it has copied it to another file.
        copies = np.concatenate([copies_before(each) for each in hashes])
        held = every[~pd.MultiIndex.from_arrays([every, copies]).duplicated()]
        joined = replace(joined, rows=len(held))
        sources.remove(db, "rows", [file.name for file in files])
        sources.save_tables(db, [joined], [held], [held[:0]])
    return joined


def _ids_and_keys(production: Production, cells: pd.DataFrame) -> pd.DataFrame:
    ids, table = identity.read_keys(production, cells, SetAside())
    return pd.DataFrame({"id": ids, "key": id_keys(ids, table.times)}, table.cells.index)
