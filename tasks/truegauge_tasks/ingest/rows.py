"""Identifies, scores and stores the production rows that are new."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.columns import find_column
from truegauge.data.labels import label_texts, labels_differ
from truegauge.data.numbers import as_numbers
from truegauge.data.table import Table, find_columns, read_naive, read_weights
from truegauge.data.text import as_text, bad_cell
from truegauge.data.times import far_ahead
from truegauge.errors import InputError
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.row_log import RowLog
from truegauge.wording import counted
from truegauge_tasks.ingest import changes, identity, relabelled, unfinished
from truegauge_tasks.ingest.deliveries import Delivery, IngestResult, save_as_read
from truegauge_tasks.ingest.identity import EarlierFiles, Identified
from truegauge_tasks.ingest.keys import key_hashes
from truegauge_tasks.ingest.labels import LatestLabels, note_arrival, relabel
from truegauge_tasks.ingest.quarantine import update_quarantine
from truegauge_tasks.ingest.reader import Reader, list_feeds
from truegauge_tasks.ingest.restamped import refuse_restamped_copy
from truegauge_tasks.ingest.scoring import Scorer, score_with_all
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import batches, quarantine, rows, sources
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.task import service_task
from truegauge_tasks.versions import register
from truegauge_tasks.versions.catalogue import cycle_of

_FEW_STRAY_DATES = 10


@service_task("Score new rows")
def ingest_rows(work: Workspace) -> IngestResult:
    reader, result = Reader(work, cycle_of(work).production(), "rows"), IngestResult()
    deliveries = iter(reader)
    delivery = next(deliveries, None)
    if delivery is None:  # and no model need be loaded
        return reader.result
    register.load_models.fn(work)
    production, earlier = cycle_of(work).production(), EarlierFiles()  # a refit may be the champion now
    with Scorer(work, production.state.scoring) as scorer:
        while delivery is not None:
            try:
                result += _ingest(work, production, scorer, earlier, delivery)
            except InputError as error:
                reader.reject(delivery, error)
                if isinstance(error, changes.ReusedIds):
                    result += relabelled.take_back(work.store, every=True)
            delivery = next(deliveries, None)
    return result + reader.result + IngestResult(notes=scorer.notes)


def check_source(work: Workspace) -> IngestResult:
    """Before the first row has come, listing the source still finds a folder that is not there."""
    _, problems = list_feeds(work, "rows")
    return IngestResult(problems=tuple(problems))


def _ingest(
    work: Workspace, production: Production, scorer: Scorer, earlier: EarlierFiles, delivery: Delivery
) -> IngestResult:
    """All of a delivery is scored before any is stored, so that a bad one leaves nothing behind."""
    ids, table = identity.read_keys(production, delivery.cells, delivery.bad)
    unfinished.replace_if_grown(work, production, scorer, delivery, table, ids)
    with work.store.transaction() as db:
        found = identity.identify(db, production, delivery, table, ids, earlier)
        delivery, keys = unfinished.with_last_line(found.delivery, found.keys), found.keys
        is_fresh = delivery.seen.is_new_row(found.hashes.to_numpy())
        _require_inputs(production, found, is_fresh)
        _set_aside_future(db, production, found)
        if ids is None:
            refuse_restamped_copy(db, production, found, earlier)
        elif not (found.is_new & found.is_first_copy).all():
            changes.set_aside_reused_ids(db, production, delivery, table, keys, found.known)

    texts, table = delivery.bad.read(table, partial(_read_labels, production))
    labels = LatestLabels(table, found.named, texts, work.settings.production.cursor)
    _refuse_relabelling_copy(production, found, labels)

    scored = scorer.score(_new_rows(found, table), partial(score_with_all, production.state), delivery.bad)

    result = IngestResult()
    is_scored = np.zeros(len(keys), bool)
    # Another thread packs the cells while this one stores the keys.
    with work.store.transaction() as db, ThreadPoolExecutor(1) as packer:
        packed = [packer.submit(batches.Packed.of, *pair) for pair in scored]
        for (batch, _), packing in zip(scored, packed, strict=True):
            result += _store_batch(db, work.log, production, found, labels, batch, packing)
            is_scored[keys.index.get_indexer(batch.cells.index)] = True
        if len(found.known):
            result += _relabel_known(db, production, found, labels.new_to(delivery, keys[is_fresh]))
        result += update_quarantine(db, delivery, keys, keys.index, is_fresh)
        was_stored = ~found.is_new & found.is_first_copy
        stored_lines = keys.index[is_scored | was_stored]
        save_as_read(db, delivery, stored_lines, found.hashes, labels.hashes, keyed_by_content=ids is None)
    earlier.add(found)

    if not delivery.seen.knows_its_rows:
        return result
    is_repeated = is_fresh & ~is_scored & ~keys.index.isin(list(delivery.bad.reasons))
    return result + IngestResult(repeated=int(is_repeated.sum()))


def _require_inputs(production: Production, found: Identified, is_fresh: Array) -> None:
    """An old file need not have a newer model's columns. Any rows that were set aside from it stay so."""
    try:
        identity.require_inputs(production, found.table.cells)
    except InputError as error:
        if (found.is_new & is_fresh).any() or found.known.empty:
            raise
        found.delivery.bad.reasons |= dict.fromkeys(found.keys.index[found.is_new], str(error))


def _set_aside_future(db: Transaction, production: Production, found: Identified) -> None:
    """One such row would end every period between now and then."""
    times, count, bad = found.table.times, rows.count(db), found.delivery.bad
    if times is None:
        return
    latest = batches.times(db, count - 1, count) if count > batches.first_kept(db) else times[:0]
    is_stray = far_ahead(np.r_[times, latest], time.time())[: len(times)]
    is_stray &= found.is_new
    if not is_stray.any():
        return
    if not found.delivery.is_joined:  # a few say nothing of the other rows
        bad.most += min(is_stray.sum(), _FEW_STRAY_DATES)
    column = found.table.cells[find_column(found.table.cells, production.schema.time[0])]
    bad.add(bad_cell(column, is_stray, "which is far beyond both today and the other rows.", "Correct it."))


def _refuse_relabelling_copy(production: Production, found: Identified, labels: LatestLabels) -> None:
    """Rows that are like another file's in all but their labels may well be other rows."""
    delivery, known = found.delivery, found.known
    if found.ids is not None or delivery.seen.had_rows or known.empty:
        return
    old, new = known["label"].to_numpy(object), labels.by_key.reindex(known["key"]).to_numpy(object)
    count = int(labels_differ(old, new, production.schema).sum())
    if count > delivery.bad.most:
        raise identity.copy_in_doubt(f"It has {counted(count, 'row')} of an earlier file with other labels")


def _read_labels(production: Production, table: Table) -> Array:
    """Each row's label. Its other roles are checked too, while a fault still has a file and a line."""
    schema, carried = table.reading(production.schema), production.carried
    columns = find_columns(table.cells, [*schema.columns, *carried], required=())
    if schema.weight in columns:
        read_weights(columns[schema.weight], schema)
    production.label_chances(table)
    if schema.naive in columns:
        read_naive(columns[schema.naive], schema)
    for name in filter(columns.__contains__, carried):
        if name not in production.carried_text:
            as_numbers(columns[name], schema.decimal, missing=schema.missing)
            continue
        blank = as_text(columns[name]).isna()
        if blank.any():
            raise bad_cell(columns[name], blank, f"but every row needs its {production.carried_text[name]}.")
    if schema.target not in columns:
        return np.full(len(table), None)
    return label_texts(columns[schema.target], schema)


def _new_rows(found: Identified, table: Table) -> Table:
    """The first copy of each row that is not stored yet: source by source, and in time order within each."""
    lines = table.cells.index
    is_first_copy = found.is_first_copy
    if len(lines) < len(found.keys):  # the first may have been set aside
        is_first_copy = ~found.named.numbers[lines].duplicated().to_numpy()
    new = np.flatnonzero(is_first_copy & found.is_new[found.keys.index.get_indexer(lines)])
    if table.times is not None:
        new = new[np.lexsort([table.times[new], found.delivery.source_numbers(lines[new])])]
    return table if np.array_equal(new, np.arange(len(table))) else table.take(new)


def _store_batch(
    db: Transaction,
    log: RowLog,
    production: Production,
    found: Identified,
    labels: LatestLabels,
    table: Table,
    packing: Future[batches.Packed],
) -> IngestResult:
    start, lines = rows.count(db), table.cells.index
    keys = found.keys[lines].to_numpy()
    labelled = rows.add(db, start, keys, found.aliases(lines), labels.of(lines))
    note_arrival(db, labelled)
    log.note_chances(start, production.label_chances(table))
    counts = zip(found.delivery.sources, found.delivery.count_by_source(lines), strict=True)
    files = {source.name: count for source, count in counts if count}
    batches.add(db, start, packing.result(), files, production.champion)
    log.forget_typed_from(start)
    if found.delivery.part is None:  # a large table would not fit
        log.note_scored(start, table, production)
    quarantine.release_scored(db, start)
    return IngestResult(scored=len(table), labelled=labelled)


def _relabel_known(
    db: Transaction, production: Production, found: Identified, labels: pd.Series
) -> IngestResult:
    known, settings = found.known, production.settings.production
    given = labels.reindex(known["key"]).to_numpy(object)
    if not (settings.labels or settings.labels_query):
        return relabel(db, known, given, production.schema)
    # A row that is exported again with its first label must not undo a correction from `labels`.
    overruled = labels_differ(known["label"].to_numpy(object), given, production.schema)
    if overruled.any() and not settings.labels_cursor:  # which remembers only its latest labels
        named = [sources.seen(db, source, "rows") for source in sources.states(db, "labels").values()]
        names = [key_hashes(known[name].fillna("").to_numpy(object)) for name in ("key", "id")]
        overruled &= np.isin(names, np.concatenate([names[0][:0], *named])).any(axis=0)
    note = f"Labels in {found.delivery.source.name} that `labels` overrules: {overruled.sum():,}."
    result = relabel(db, known[~overruled], given[~overruled], production.schema)
    return result + IngestResult(notes=(note,) if overruled.any() else ())
