"""Reads the files and queries that have changed, and scores and stores their new rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.conform import conform, find_columns
from truegauge.data.labels import label_texts
from truegauge.data.numbers import as_numbers
from truegauge.data.table import SetAside, Table
from truegauge.data.text import as_text, bad_cell
from truegauge.errors import InputError
from truegauge_tasks.ingest import keys, labels, lookalikes
from truegauge_tasks.ingest.bad_rows import edited_lines, set_aside
from truegauge_tasks.ingest.cluster import Said, Scorer
from truegauge_tasks.ingest.deliveries import Delivery, Large, Past, note_stored
from truegauge_tasks.ingest.intake import Intake, read_changed
from truegauge_tasks.ingest.scoring import score_with_all
from truegauge_tasks.run.production import Production
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.sources.spool import TimeOrder
from truegauge_tasks.store import batches, quarantine, rows, sources
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.sources import Mark
from truegauge_tasks.task import service_task

_HASHED = -2  # a pile of the spool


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
    with Scorer(work, production.state.scoring) as scorer:
        taken = read_changed(
            work,
            "rows",
            production.expected,
            partial(_take, work, production, scorer),
            arrange=partial(_arrange, production),
            take_together=partial(_take_together, work, production),
        )
    return taken + Intake(notes=scorer.notes)


def in_time_order(
    production: Production, large: Large, mark: Mark, _past: Past
) -> tuple[Iterator[pd.DataFrame], Mark]:
    if not production.schema.time:
        return large.parts, mark
    order = TimeOrder(large.spool)
    for cells in large.parts:
        _, table = _ids_and_times(production, cells, large.bad_in(cells))
        assert table.times is not None
        large.spool.add(cells)
        order.note(cells.index, pd.Series(table.times.astype(float), table.cells.index))
    return order.parts(), mark


def _arrange(
    production: Production, large: Large, mark: Mark, past: Past
) -> tuple[Iterator[pd.DataFrame], Mark]:
    """What only the whole of a large table shows: its order in time, and whether it was read before."""
    if production.settings.production.cursor:
        return large.parts, mark
    ordered, _ = in_time_order(production, large, mark, past)
    if production.schema.id or not past.had_rows:
        return ordered, mark
    hashes = []
    for cells in ordered:
        large.spool.add(cells, _HASHED)
        _, table = _ids_and_times(production, cells, large.bad_in(cells))
        hashes.append(keys.content_hashes(table, mark))
    return large.spool.frames(_HASHED), keys.edition_for(np.concatenate(hashes), past, mark)


def read_keys(production: Production, delivery: Delivery) -> tuple[Array | None, Table]:
    """The ids, and the rows whose id and time can be read."""
    return _ids_and_times(production, delivery.cells, delivery.bad)


def _ids_and_times(production: Production, cells: pd.DataFrame, bad: SetAside) -> tuple[Array | None, Table]:
    table, carried = Table.of(cells, production.schema), production.carried
    schema = table.reading(production.schema)
    required = [*schema.features, *carried, *filter(None, [schema.id, *schema.time])]
    find_columns(table.cells, [*schema.columns, *carried], required)
    just_keys = schema.features_only().without_features().with_keys_of(schema)
    read, table = bad.read(table, lambda part: conform(part.cells, just_keys, keyed=True))
    return read.ids, replace(table, times=read.times)


def identify(work: Workspace, production: Production, delivery: Delivery) -> Identified:
    ids, table = read_keys(production, delivery)
    with work.store.transaction() as db:
        if ids is None:
            keyed = keys.by_content(db, table, delivery, production.schema.target, production.carried)
            new = ~pd.Index(keyed.keys).isin(keyed.known["key"])
            lookalikes.refuse_mended_copy(db, production, delivery, table, new)
        else:
            keyed = keys.by_id(db, ids, table.times, delivery.mark)
    return Identified(table, keys.aliases(ids, table.times), keyed)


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
            continue
        blank = as_text(columns[name]).isna()
        if blank.any():
            raise bad_cell(columns[name], blank, f"but every row needs its {production.carried_text[name]}.")
    if schema.target not in columns:
        return np.full(len(table), None)
    texts = label_texts(columns[schema.target], schema)
    if schema.id:
        lookalikes.refuse_contradictions(production, table, row_keys[table.cells.index], texts)
    return texts


def _take(work: Workspace, production: Production, scorer: Scorer, delivery: Delivery) -> Intake:
    found = identify(work, production, delivery)
    known, mark, row_keys = found.keyed.known, found.keyed.mark, found.keys
    texts, table = delivery.bad.read(found.table, partial(_read_labels, production, row_keys))
    # Of a row that is there twice, the first copy is scored and the last label counts.
    readable = row_keys[table.cells.index]
    cursor = work.settings.production.cursor
    dated, undated = labels.dated_and_undated(table, cursor, readable.to_numpy(), texts)
    latest = pd.concat([undated[~undated.index.isin(dated.index)], dated]) if len(undated) else dated
    new = np.flatnonzero(~readable.duplicated() & ~readable.isin(known["key"]))
    if production.schema.id and delivery.is_file:
        with work.store.transaction() as db:
            lookalikes.refuse_reused_ids(db, production, delivery, table, readable, known, latest)
    if table.times is not None:
        new = new[np.argsort(table.times[new], kind="stable")]
    # All of it is scored before any is stored, so that a bad table leaves nothing behind.
    parts = scorer.batches(table.take(new), partial(score_with_all, production.state), delivery.bad)

    taken = Intake()
    lines = found.table.cells.index
    fresh = delivery.past.new_rows(found.keyed.hashes)
    unaccounted = fresh & ~lines.isin(list(delivery.bad.reasons))
    with work.store.transaction() as db:
        for part, said in parts:
            at = lines.get_indexer(part.cells.index)
            part_keys = found.keyed.keys[at]
            names = None if found.names is None else found.names[at]
            texts = latest.reindex(part_keys).to_numpy(object, na_value=None)
            taken += _store(db, production, part, part_keys, names, texts, {mark.name: len(part)}, said)
            unaccounted[at] = False
        stored = delivery.stored_rows(len(known) + taken.scored)
        mark = replace(mark, rows=stored, progress=delivery.mark.progress)
        note_stored(db, delivery, mark, found.keyed.hashes, counted=not production.schema.id)
        news = labels.news(db, delivery, dated, found.keyed.keys[fresh], undated)
        if work.settings.production.labels or work.settings.production.labels_query:
            known = known[known["label"].isna()]  # corrections come from there
        taken += labels.relabel(db, known, news.reindex(known["key"]).to_numpy(object), production.schema)
        edited = edited_lines(lines.to_numpy(), fresh)
        quarantined = set_aside(db, replace(delivery, mark=mark), row_keys, edited)
    countable = len(delivery.past.rows) or not delivery.past.had_rows  # format 0001 kept no hashes
    return taken + Intake(quarantined=quarantined, repeated=int(unaccounted.sum()) if countable else 0)


def _store(
    db: Transaction,
    production: Production,
    table: Table,
    row_keys: Array,
    names: Array | None,
    texts: Array,
    files: dict[str, int],
    said: Said,
) -> Intake:
    start = rows.count(db)
    labelled = labels.note_arrival(db, rows.add(db, start, row_keys, names, texts))
    batches.add(db, start, table, files, production.champion, said)
    quarantine.release_scored(db, start)
    return Intake(scored=len(table), labelled=labelled)


def _take_together(work: Workspace, production: Production, group: list[Delivery]) -> Intake | None:
    """Small new files as one table, which is many times faster. None unless every row is sound and new."""
    if any(not each.cells.columns.equals(group[0].cells.columns) for each in group):
        return None
    cells = pd.concat([each.cells for each in group], ignore_index=True)
    schema, sizes = production.schema, [len(each.cells) for each in group]
    stretches = [slice(*edges) for edges in pairwise(np.cumsum([0, *sizes]))]
    marks = [replace(each.mark, rows=len(each.cells)) for each in group]
    try:
        ids, table = _ids_and_times(production, cells, SetAside(0))
        if table.notation.decimal != schema.decimal or not cells.dtypes.equals(group[0].cells.dtypes):
            return None  # each file speaks for its own decimal mark and types
        if ids is None:
            columns = keys.with_key_columns(marks[0], cells, [schema.target, *production.carried]).key_columns
            marks = [replace(mark, key_columns=columns) for mark in marks]
            hashes = keys.content_hashes(table, marks[0])
            own = [keys.content_keys(hashes[at], mark) for at, mark in zip(stretches, marks, strict=True)]
            row_keys = np.concatenate(own)
        else:
            row_keys = keys.joined(ids, table.times)
            hashes = pd.util.hash_array(row_keys, categorize=False)
        texts = _read_labels(production, pd.Series(row_keys), table)
        order = np.arange(len(table))
        if table.times is not None:
            order = np.lexsort([table.times, np.repeat(np.arange(len(group)), sizes)])
        said = score_with_all(production.state, work.predictors, table.take(order))
    except InputError:
        return None
    label_hashes = labels.hashes_of(pd.Series(texts, pd.Index(row_keys, dtype=object), object))
    with work.store.transaction() as db:
        if len(set(row_keys)) < len(row_keys) or len(rows.find(db, "key", row_keys.tolist())):
            return None
        seen = [
            (mark, hashes[at], label_hashes[at][pd.notna(texts[at])])
            for mark, at in zip(marks, stretches, strict=True)
        ]
        sources.add_new(db, seen)
        files = {mark.name: mark.rows for mark in marks}
        aliases = keys.aliases(ids, table.times)
        names = None if aliases is None else aliases[order]
        return _store(db, production, table.take(order), row_keys[order], names, texts[order], files, said)
