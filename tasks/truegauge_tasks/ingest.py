"""Reads the files and queries that have changed, and scores and stores their new rows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Ints, silent
from truegauge.data.conform import conform, find_columns
from truegauge.data.labels import label_texts
from truegauge.data.table import Table
from truegauge.data.text import bad_cell
from truegauge.data.values import as_numbers, as_text
from truegauge_tasks import keys, labels, lookalikes
from truegauge_tasks.intake import Delivery, Intake, edited_lines, new_lines, read_changed, set_aside
from truegauge_tasks.production import Production
from truegauge_tasks.score import score_with_all
from truegauge_tasks.store import batches, quarantine, rows, sources
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.task import service_task
from truegauge_tasks.workspace import Workspace

_BATCH_ROWS = 50_000


@dataclass(frozen=True)
class Identified:
    """The rows of a table whose id and time can be read. Their cells are indexed by their lines."""

    table: Table
    names: Array | None  # what a label may name each by, where that is not its key
    keyed: keys.Keyed

    @property
    def keys(self) -> pd.Series:
        return pd.Series(self.keyed.keys, self.table.cells.index, object)


@service_task("Score new rows")
def ingest_rows(work: Workspace) -> Intake:
    with work.store.transaction() as db:
        production = Production.of(db, work.settings)
    return read_changed(work, "rows", production.schema.columns, partial(_take, work, production))


def read_keys(production: Production, delivery: Delivery) -> tuple[Array | None, Table]:
    """The ids, and the rows whose id and time can be read."""
    table, carried = Table.of(delivery.cells, production.schema), production.carried
    schema = table.reading(production.schema)
    required = [*schema.features, *carried, *filter(None, [schema.id, *schema.time])]
    find_columns(table.cells, [*schema.columns, *carried], required)
    just_keys = schema.features_only().without_features().with_keys_of(schema)
    read, table = delivery.bad.read(table, lambda part: conform(part.cells, just_keys, keyed=True))
    return read.ids, replace(table, times=read.times)


def identify(work: Workspace, production: Production, delivery: Delivery) -> Identified:
    ids, table = read_keys(production, delivery)
    with work.store.transaction() as db:
        if ids is None:
            names = None if table.times is None else keys.joined(None, table.times)
            keyed = keys.by_content(db, table, delivery.mark, production.schema.target, production.carried)
            new = ~pd.Index(keyed.keys).isin(keyed.known["key"])
            lookalikes.refuse_mended_copy(db, production, delivery, table, new)
            return Identified(table, names, keyed)
        names = None if table.times is None else ids
        return Identified(table, names, keys.by_id(db, ids, table.times, delivery.mark))


def _read_labels(production: Production, row_keys: pd.Series, table: Table) -> Array:
    """Each row's label. Its other roles are checked too, while a fault still has a file and a line."""
    schema, carried = table.reading(production.schema), production.carried
    columns = find_columns(table.cells, [*schema.columns, *carried], carried)
    if schema.weight:
        conform(
            table.cells,
            schema.features_only().without_features().model_copy(update={"weight": schema.weight}),
        )
    for name in carried:
        if name not in production.carried_text:
            as_numbers(columns[name], schema.decimal, missing=schema.missing)
        elif (blank := as_text(columns[name]).isna()).any():
            raise bad_cell(columns[name], blank, f"but every row needs its {production.carried_text[name]}.")
    if schema.target not in columns:
        return np.full(len(table), None)
    texts = label_texts(columns[schema.target], schema)
    if schema.id:
        lookalikes.refuse_contradictions(production, table, row_keys[table.cells.index], texts)
    return texts


def _take(work: Workspace, production: Production, delivery: Delivery) -> Intake:
    found = identify(work, production, delivery)
    known, mark, row_keys = found.keyed.known, found.keyed.mark, found.keys
    texts, table = delivery.bad.read(found.table, partial(_read_labels, production, row_keys))
    # Of a row that is there twice, the first copy is scored and the last label counts.
    readable = row_keys[table.cells.index]
    latest = labels.latest(readable.to_numpy(), texts)
    new = np.flatnonzero(~readable.duplicated() & ~readable.isin(known["key"]))
    if production.schema.id and mark.fingerprint is not None:
        with work.store.transaction() as db:
            lookalikes.refuse_reused_ids(db, production, delivery, table, readable, known, latest)
    parts = _score(work, production, delivery, table, new)

    stored, taken, scored = len(known), Intake(), np.zeros(len(delivery.cells), bool)
    for part, said in parts:
        lines = part.cells.index
        names = None if found.names is None else found.names[row_keys.index.get_indexer(lines)]
        part_keys = row_keys[lines].to_numpy()
        part_labels = latest.reindex(part_keys).to_numpy(object, na_value=None)
        stored, scored[lines] = stored + len(part), True
        with work.store.transaction() as db:
            start = rows.count(db)
            labelled = labels.note_arrival(db, rows.add(db, start, part_keys, names, part_labels))
            batches.add(db, start, part, mark.name, production.champion, said)
            quarantine.release_scored(db, start)
            sources.save(db, replace(mark, rows=stored, fingerprint=None))
        taken += Intake(scored=len(part), labelled=labelled)

    with work.store.transaction() as db:
        sources.save(db, replace(mark, rows=stored))
        news = labels.news(db, mark, latest)
        if work.settings.production.labels or work.settings.production.labels_query:
            known = known[known["label"].isna()]  # corrections come from there
        taken += labels.relabel(db, known, news.reindex(known["key"]).to_numpy(object), production.schema)
        return taken + _account(db, delivery, found, scored)


def _score(
    work: Workspace, production: Production, delivery: Delivery, table: Table, new: Ints
) -> list[tuple[Table, dict[int, pd.DataFrame]]]:
    """All of a table is scored before any is stored, so that a bad one leaves nothing behind."""
    if table.times is not None:
        new = new[np.argsort(table.times[new], kind="stable")]
    starts = range(0, len(new), _BATCH_ROWS)
    progress, parts = work.progress if len(starts) > 1 else silent, []
    for done, start in enumerate(starts):
        progress("Scoring new rows", done, len(starts))
        part = table.take(new[start : start + _BATCH_ROWS])
        said, part = delivery.bad.read(part, partial(score_with_all, work, production.state))
        if len(part):
            parts.append((part, said))
    return parts


def _account(db: Transaction, delivery: Delivery, found: Identified, scored: Array) -> Intake:
    """Count the rows that were not scored: set aside, or repeats that are new to this source."""
    mark, lines = found.keyed.mark, found.table.cells.index.to_numpy()
    before = sources.seen(db, mark, "rows")
    fresh = new_lines(found.keyed.hashes, before)
    sources.save_seen(db, mark, "rows", found.keyed.hashes)
    quarantined = set_aside(db, replace(delivery, mark=mark), found.keys, edited_lines(lines, fresh))
    if delivery.mark.rows and not len(before):  # an earlier run was cut short, or kept no hashes
        return Intake(quarantined=quarantined)
    repeated = fresh & ~scored[lines] & ~np.isin(lines, list(delivery.bad.reasons))
    return Intake(quarantined=quarantined, repeated=int(repeated.sum()))
