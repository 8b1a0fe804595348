"""Joins labels to their rows. One that comes twice counts once, and a different one is a correction."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.columns import find_column
from truegauge.data.conform import label_keys
from truegauge.data.labels import label_texts, read_labels, with_classes
from truegauge.data.schema import Schema
from truegauge.data.table import Table
from truegauge.data.target import read_target
from truegauge.errors import InputError
from truegauge_tasks.ingest import keys
from truegauge_tasks.ingest.bad_rows import edited_lines, set_aside
from truegauge_tasks.ingest.deliveries import Delivery, Past, note_stored
from truegauge_tasks.ingest.intake import Intake, read_changed
from truegauge_tasks.run.production import Production
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import batches, facts, quarantine, rows, sources
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.task import service_task
from truegauge_tasks.versions import format_0001


@service_task("Join labels")
def ingest_labels(work: Workspace) -> Intake:
    with work.store.transaction() as db:
        production = Production.of(db, work.settings)
    taken = read_changed(
        work, "labels", work.settings.data.named_columns, partial(_take, work, production.schema)
    )
    with work.store.transaction() as db:
        if taken.unmatched and rows.count_early_labels(db):
            taken += Intake(notes=(rows.unmatched_labels(db),))
        # While labels cannot be read, the lack of one says nothing.
        if not taken.problems:
            taken += Intake(labelled=_label_overdue_rows(db, production))
    return taken


def latest(row_keys: Array, labels: Array) -> pd.Series:
    """The last label of each key that has one."""
    given = pd.Series(labels, pd.Index(row_keys, dtype=object), object).dropna()
    return given[~given.index.duplicated(keep="last")]


def dated_and_undated(
    table: Table, cursor: str | None, row_keys: Array, labels: Array
) -> tuple[pd.Series, pd.Series]:
    """As `latest`, among the rows that have a cursor value, and among those that lack one."""
    lack = np.zeros(len(table), bool)
    if cursor is not None:
        lack = np.asarray(table.cells[find_column(table.cells, cursor)].isna())
    return latest(row_keys[~lack], labels[~lack]), latest(row_keys[lack], labels[lack])


def hashes_of(labels: pd.Series) -> Array:
    return np.asarray(pd.util.hash_pandas_object(labels, categorize=False))


def news(
    db: Transaction,
    delivery: Delivery,
    labels: pd.Series,
    fresh_keys: Array,
    undated: pd.Series,
) -> pd.Series:
    """Those that this source did not hold when it was last read. The others must not undo corrections.

    `undated` labels have no cursor value. They are still read when the cursor has passed their corrections.
    """
    hashes = hashes_of(labels)
    if len(undated):
        # Inverted, so that a return to the same label at a later time is still news.
        hashes = np.concatenate([~hashes_of(undated), hashes])
        labels = pd.concat([undated, labels])
    sources.save_seen(db, delivery.mark, "labels", hashes, delivery.part)
    new = delivery.past.new_labels(hashes)
    # One part may hold a label that a later one overruled, so there a new line always counts.
    if delivery.part is not None:
        new = new | labels.index.isin(fresh_keys)
    return labels[new & ~labels.index.duplicated(keep="last")]


def differ(old: Array, new: Array, schema: Schema) -> Array:
    """Which labels are others, and not just spelled in another way."""
    schema = with_classes(schema, old)
    return np.asarray(read_labels(old, schema) != read_labels(new, schema))


def corrections(found: pd.DataFrame, labels: Array, schema: Schema) -> int:
    """How many of the stored rows would get another label than they have."""
    old = found["label"].to_numpy(object)
    both = pd.notna(old) & pd.notna(labels)
    return int(differ(old[both], labels[both], schema).sum())


def relabel(db: Transaction, found: pd.DataFrame, labels: Array, schema: Schema) -> Intake:
    corrected = corrections(found, labels, schema)
    return Intake(labelled=note_arrival(db, rows.relabel(db, found, labels)), corrected=corrected)


def note_arrival(db: Transaction, count: int) -> int:
    if count:
        facts.put(db, "last_label", time.time())
    return count


def _take(work: Workspace, schema: Schema, delivery: Delivery) -> Intake:
    table, mark = Table.of(delivery.cells, schema.without_features()), delivery.mark
    schema = table.reading(schema)
    (ids, times), table = delivery.bad.read(table, lambda part: label_keys(part.cells, schema))
    key_of_line = pd.Series(keys.joined(ids, times), table.cells.index, object)
    target = find_column(table.cells, schema.target)
    labels, table = delivery.bad.read(table, lambda part: label_texts(part.cells[target], schema))
    row_keys = key_of_line[table.cells.index].to_numpy()
    by = "key" if ids is not None and (times is not None or not schema.time) else "id"
    if mark.format_0001:
        read = format_0001.lines_read(row_keys, read_target(table.cells[target], schema), schema, mark)
        read_before = latest(row_keys[:read], labels[:read])
        delivery = replace(delivery, past=Past(labels=np.sort(hashes_of(read_before))))
    hashes = pd.util.hash_array(row_keys, categorize=False)
    fresh = delivery.past.new_rows(hashes)
    edited = edited_lines(table.cells.index.to_numpy(), fresh)
    dated, undated = dated_and_undated(table, work.settings.production.labels_cursor, row_keys, labels)
    with work.store.transaction() as db:
        mark = replace(mark, rows=delivery.stored_rows(len(table)), format_0001=None)
        note_stored(db, delivery, mark, hashes)
        new = news(db, delivery, dated, row_keys[fresh], undated)
        found = rows.find(db, by, new.index.tolist())
        _refuse_ambiguous(found[by], schema)
        taken = relabel(db, found, new[found[by]].to_numpy(object), schema)
        early = new[~new.index.isin(found[by])]
        rows.keep_early_labels(db, early.index.to_numpy(object), early.to_numpy(object))
        quarantine.release_labels(db, new.index)
        quarantined = set_aside(db, delivery, key_of_line, edited)
    return taken + Intake(quarantined=quarantined, unmatched=len(early))


def _refuse_ambiguous(names: pd.Series, schema: Schema) -> None:
    repeated = names[names.duplicated()]
    if len(repeated):
        way_out = f"Add {', '.join(schema.time)} to the labels." if schema.id else "The rows need an `id`."
        raise InputError(
            f"The {'id' if schema.id else 'time'} {rows.shown_key(repeated.iloc[0])} was scored more than "
            f"once, so its label could belong to several rows. {way_out}"
        )


def _label_overdue_rows(db: Transaction, production: Production) -> int:
    label, deadline = production.default_label(), production.settings.production.label_deadline
    if label is None or deadline is None:
        return 0
    start = facts.get(db, "labelled by default to") or 0
    stop = batches.arrived_by(db, time.time() - deadline.total_seconds())
    if stop <= start:
        return 0
    facts.put(db, "labelled by default to", stop)
    return rows.label_the_rest(db, start, stop, label)
