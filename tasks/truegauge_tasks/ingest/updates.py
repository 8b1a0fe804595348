"""Updates that would be misread: taken for new rows, or undone by the label that they correct."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from truegauge.data.columns import match_columns
from truegauge.data.labels import labels_differ
from truegauge.data.schema import Schema
from truegauge.data.table import SetAside
from truegauge.errors import InputError
from truegauge.lifecycle.production import Production
from truegauge_tasks.ingest import identity
from truegauge_tasks.store import rows, sources
from truegauge_tasks.store.database import Store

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


def refuse_table_read_by_file(store: Store, table: str) -> None:
    """Rows without an id are known by their source's name, which was a file's and is now the table's."""
    with store.transaction() as db:
        names = sources.states(db, "rows")
    if any(name.startswith(f"{table}/") for name in names):
        raise InputError(
            "An earlier release scored this Delta table file by file, with any deleted and copied rows, and "
            "without an id those cannot be told from new ones.",
            "Give the project a new `name`, so that all is read afresh.",
        )


def _ids_and_keys(production: Production, cells: pd.DataFrame) -> pd.DataFrame:
    ids, table = identity.read_keys(production, cells, SetAside())
    return pd.DataFrame({"id": ids, "key": identity.id_keys(ids, table.times)}, table.cells.index)
