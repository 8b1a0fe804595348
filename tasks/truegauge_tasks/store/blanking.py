"""Erases production rows. Each leaves an empty place, since windows and exclusions count rows by position."""

import io
import json
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import sqlalchemy as sa

from truegauge.arrays import Array
from truegauge.data.columns import match_columns
from truegauge.data.table import Notation
from truegauge_tasks.store import rows, samples
from truegauge_tasks.store.batches import TIME
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.suppression import Subjects
from truegauge_tasks.store.tables import (
    actions,
    batches,
    early_labels,
    facts,
    models,
    predictions,
    quarantine,
    source_parts,
    sources,
    windows,
)

ERASED = "[erased]"
_HASH = np.dtype("<u8")


def positions_by_cells(db: Transaction, subjects: Subjects) -> list[int] | None:
    """None if no batch has those columns."""
    found = []
    for start, content in db.execute(sa.select(batches.c.start, batches.c.content)).yield_per(1):
        file = pq.ParquetFile(io.BytesIO(content))
        columns = list(match_columns(file.schema_arrow.names, subjects.columns).values())
        if len(columns) == len(subjects.columns):
            found.append(start + np.flatnonzero(subjects.among(file.read(columns).to_pandas())))
    return np.concatenate(found).tolist() if found else None


def blank_batches(db: Transaction, positions: Array) -> Iterator[tuple[Notation, pd.DataFrame]]:
    """Blanks these rows' cells and predictions, and yields the cells. The positions are in order."""
    samples.keep_only(db, ())  # they are made again from the batches
    spans = db.execute(sa.select(batches.c.start, batches.c.stop, batches.c.notation)).all()
    for start, stop, notation in spans:
        own = positions[slice(*np.searchsorted(positions, [start, stop]))]
        if not len(own):
            continue
        marked = np.zeros(stop - start, bool)
        marked[own - start] = True
        cells = _blank(db, batches, marked, batches.c.start == start)
        scored = predictions.c.start == start
        for version in db.scalars(sa.select(predictions.c.version).where(scored)).all():
            _blank(db, predictions, marked, scored, predictions.c.version == version)
        yield Notation(**notation), cells.to_pandas()


def _blank(db: Transaction, table: sa.Table, marked: Array, *which: sa.ColumnElement[bool]) -> pa.Table:
    """Returns the rows that were blanked."""
    content = db.execute(sa.select(table.c.content).where(*which)).scalar_one()
    before = pq.ParquetFile(io.BytesIO(content)).read()
    columns = [_blanked(name, before[name], marked) for name in before.column_names]
    file = io.BytesIO()
    after = pa.table(columns, names=before.column_names, metadata=before.schema.metadata)
    pq.write_table(after, file, compression="zstd", use_dictionary=False, write_statistics=False)
    db.execute(table.update().where(*which).values(content=file.getvalue()))
    return before.filter(marked)


def _blanked(name: str, column: pa.ChunkedArray, marked: Array) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):  # its list of values would keep theirs
        column = column.cast(column.type.value_type)
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return pc.if_else(marked, pa.scalar(0).cast(column.type), column)  # a null would make them floats
    blanked = pc.if_else(marked, pa.scalar(None, column.type), column)
    if name != TIME:
        return blanked
    # Periods are cut by time, so the place takes a neighbour's, or else the day on which its batch began.
    first = pc.min(column)
    day = pc.floor_temporal(first, unit="day") if pa.types.is_timestamp(column.type) else first
    return pc.fill_null_backward(pc.fill_null_forward(blanked)).fill_null(day)


def take_waiting_labels(db: Transaction, ids: Collection[str]) -> list[str]:
    """Removes the labels for these ids that came before their rows, and returns their keys."""
    keys = pd.Series(db.scalars(sa.select(early_labels.c.key)).all(), dtype="str")
    own = keys[keys.str.replace(f"{rows.KEY_JOIN}.*", "", regex=True).isin(ids)]
    return list(rows.take_early_labels(db, own.tolist()))


def take_quarantined(db: Transaction, subjects: Subjects) -> pd.DataFrame:
    """Removes the entries of those rows, and returns them."""
    found = db.execute(quarantine.select())
    entries = pd.DataFrame(found.all(), columns=list(found.keys()))
    marked = np.zeros(len(entries), bool)
    for _, alike in entries["cells"].groupby(entries["cells"].map(tuple).factorize()[0]):
        marked[alike.index] = subjects.among(pd.DataFrame(alike.tolist(), dtype="str"))
    for entry in entries[marked].to_dict("records"):
        db.execute(quarantine.delete().where(*(each == entry[each.name] for each in quarantine.primary_key)))
    return entries[marked]


def drop_seen_hashes(db: Transaction, row_hashes: Array, label_hashes: Array) -> set[str]:
    """Sources were last read as if without these rows, as they will be from now on. Returns their names."""
    holders = set()
    for table in (sources, source_parts):
        for seen in db.execute(table.select()).mappings().all():
            kept_rows = _without(seen["rows_seen"], row_hashes)
            kept_labels = _without(seen["labels_seen"], label_hashes)
            count = (len(seen["rows_seen"] or b"") - len(kept_rows)) // _HASH.itemsize
            if not count:
                continue
            holders.add(seen["name"])
            this = (each == seen[each.name] for each in table.primary_key)
            db.execute(table.update().where(*this).values(rows_seen=kept_rows, labels_seen=kept_labels))
            source = sources.c.role == seen["role"], sources.c.name == seen["name"]
            stored, progress = db.execute(sa.select(sources.c.rows, sources.c.progress).where(*source)).one()
            if progress and seen.get("part", 0) < progress["parts"]:
                progress["hashes"] -= count
            db.execute(sources.update().where(*source).values(rows=max(stored - count, 0), progress=progress))
    return holders


def _without(packed: bytes | None, hashes: Array) -> bytes:
    seen = np.frombuffer(packed or b"", _HASH)
    return bytes(seen[~pd.Index(seen).isin(hashes)].tobytes())


def drop_unfinished(db: Transaction, keys: Collection[str]) -> None:
    """A file's last line is remembered by its key."""
    for name, unfinished in db.execute(sa.select(sources.c.name, sources.c.unfinished)).all():
        if unfinished and unfinished[1] in keys:
            db.execute(sources.update().where(sources.c.name == name).values(unfinished=None))


def redact(db: Transaction, change: Callable[[str], str], change_note: Callable[[str], str]) -> None:
    """Changes the sentences of the record, and of all that stands."""
    for action in db.execute(sa.select(actions.c.id, actions.c.reason, actions.c.note)).all():
        reason, note = change(action.reason), action.note and change_note(action.note)
        if (reason, note) != (action.reason, action.note):
            db.execute(actions.update().where(actions.c.id == action.id).values(reason=reason, note=note))
    for name, value in db.execute(facts.select()).all():
        if (changed := with_leaves(value, str, change)) != value:
            db.execute(facts.update().where(facts.c.name == name).values(value=changed))
    for key, record in db.execute(sa.select(models.c.key, models.c.record)).all():
        # Its findings may quote a cell, and so may the reason why a column could not be read.
        if choice := record.get("origin", {}).get("choice"):
            choice["findings"] = with_leaves(choice["findings"], str, change)
            record["columns"]["spare"] = with_leaves(record["columns"]["spare"], str, change)
            db.execute(models.update().where(models.c.key == key).values(record=record))


def with_leaves(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """A JSON value with each of its leaves of that type changed."""
    if isinstance(value, dict):
        return {key: with_leaves(each, kind, change) for key, each in value.items()}
    if isinstance(value, list):
        return [with_leaves(each, kind, change) for each in value]
    return change(value) if isinstance(value, kind) else value


def redact_segments(db: Transaction, subjects: Subjects) -> None:
    """Where windows have figures by that column, the group keeps them without its name."""
    for number, record in db.execute(sa.select(windows.c.number, windows.c.record)).all():
        groups = [*record.get("segments", ()), *record.get("tallies", ())]
        own = [each for each in groups if each["value"] in subjects.values]
        own = [each for each in own if match_columns([each["column"]], subjects.columns)]
        for group in own:
            group["value"] = ERASED
        if own:
            db.execute(windows.update().where(windows.c.number == number).values(record=record))


def remaining_texts(db: Transaction) -> Iterator[tuple[str, bytes]]:
    """What may hold a cell that no erasure can take out, each with its name."""
    places = {
        "the record of a version": models.c.record,
        "the cursor of a query": sources.c.cursor,
        "another row in the quarantine": quarantine.c.cells,
        "the name of a source": sources.c.name,
        "the reason or note of an action": actions.c.reason + " " + sa.func.coalesce(actions.c.note, ""),
    }
    for name, column in places.items():
        yield name, json.dumps(db.scalars(sa.select(column)).all(), ensure_ascii=False).encode()
