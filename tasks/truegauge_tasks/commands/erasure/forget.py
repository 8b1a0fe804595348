"""Erases rows wherever the project keeps them. No source is changed."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.numbers import numbers_or_blank
from truegauge.data.schema import Schema
from truegauge.data.table import Table
from truegauge.errors import InputError
from truegauge.lifecycle.journal import INSPECTOR
from truegauge.wording import listed
from truegauge_tasks.commands.erasure import redaction
from truegauge_tasks.commands.erasure.outcome import Erasure, unreached
from truegauge_tasks.commands.erasure.redaction import Redaction
from truegauge_tasks.commands.erasure.request import (
    ErasureRequest,
    refuse_lost_digits,
    stored_id_column,
    subjects_of,
)
from truegauge_tasks.commands.erasure.version_rows import VersionErasure
from truegauge_tasks.commands.respond import on_the_record
from truegauge_tasks.ingest import relabelled
from truegauge_tasks.ingest.deliveries import label_hashes
from truegauge_tasks.ingest.keys import hashes_in_content_keys, key_hashes
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import redact
from truegauge_tasks.sources.read import read_table
from truegauge_tasks.store import batches, blanking, decisions, facts, models, rows, sources, suppression
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.store.signature import sign
from truegauge_tasks.store.suppression import Subjects, SuppressionList
from truegauge_tasks.versions.catalogue import StoredVersions

_UNFINISHED = "unfinished erasure"
_MOST_ROWS_UNASKED = 100  # a value that more rows have is seldom one person's


def preview(work: Workspace, request: ErasureRequest) -> Erasure:
    """What would go. Nothing is changed."""
    schema = _schema(work)
    subjects = subjects_of(schema, request)
    with work.store.transaction() as db:
        erasure, _ = _erase(work, db, schema, subjects)
        db.rollback()
    return erasure


def forget(work: Workspace, request: ErasureRequest) -> tuple[Erasure, list[Entry]]:
    schema = _schema(work)
    subjects = subjects_of(schema, request)
    note = work.signature.note or ""
    work = Workspace(work.project)  # no action gets the note as it was typed
    with on_the_record(work) as actions, work.store.lock("training"):
        with work.store.transaction() as db:
            erasure, words = _erase(work, db, schema, subjects)
            is_broad = subjects.columns != schema.id_columns and erasure.rows > _MOST_ROWS_UNASKED
            if is_broad and not request.is_confirmed:
                raise InputError(
                    f"--where names {erasure.what}, which may be many people's, so nothing was erased.",
                    "If you mean them all, and every such row that comes later, add --yes.",
                )
            # Before the commit: a run that is killed after it no longer knows the cells.
            Redaction(words).apply_to_files(work.project)
            if (unfinished := facts.get(db, _UNFINISHED)) and not any(erasure.counts.values()):
                erasure = Erasure(**unfinished)
            else:
                reason = f"Erased {erasure.what}, named by {listed(subjects.columns)}."
                note = redaction.without_words(note, [*subjects.values, *redaction.searchable(words)])
                db.execution_options(signature=sign(note))
                decisions.record(db, "forget", " ".join([reason, *erasure.consequences]))
                facts.put(db, _UNFINISHED, asdict(replace(erasure, unmatched=[])))
        work.store.compact()
    with work.store.transaction() as db:
        facts.put(db, _UNFINISHED, None)
        texts = list(blanking.remaining_texts(db))
    found = redaction.search(subjects.values, chain(texts, redaction.own_files(work.project)))
    remains = [f"One of the values is still in {place}." for place in found]
    return replace(erasure, unreached=[*remains, *erasure.unreached]), actions


def _schema(work: Workspace) -> Schema:
    if work.has_store:
        with work.store.transaction() as db:
            versions = StoredVersions(work)
            newest = versions.newest()
            if schema := versions.present_schema(decisions.state(db)) or (newest and newest.columns):
                return schema
    raise InputError("This project has stored no row yet, so there is nothing to erase.")


def _erase(work: Workspace, db: Transaction, schema: Schema, subjects: Subjects) -> tuple[Erasure, set[str]]:
    """All that changes in the store. With it come the erased cells that a message may quote."""
    is_by_id = subjects.columns == schema.id_columns
    values = pd.Index(subjects.values, object)
    were_erased = SuppressionList.of(db).holds(subjects.columns, values.to_numpy())
    suppression.suppress(db, subjects)

    by_cells = None if is_by_id else blanking.positions_by_cells(db, subjects)
    if is_by_id:
        found = rows.find(db, stored_id_column(schema), subjects.values)
    else:
        found = rows.find_at(db, by_cells or [])
    positions = np.sort(found["position"].to_numpy(np.int64))
    erased = [*_erase_production(work, db, positions), *_in_reference(work, schema, subjects)]
    set_aside = blanking.take_quarantined(db, subjects)
    waiting = blanking.take_waiting_labels(db, subjects.values) if is_by_id else []

    keys = [*found["key"], *set_aside["row_key"].dropna(), *waiting]
    ids = [*map(rows.id_in, keys), *found["id"].dropna()]
    names = [name for name in {*keys, *ids} if name]  # all that a label may call them
    if not is_by_id and schema.key_columns:
        suppression.suppress_labels(db, names)
    holders = {*_drop_from_sources(db, found, names), *set_aside["source"]}

    versions = VersionErasure(db, subjects, erased)
    versions.run(work.log.window_of(positions[0]) if len(positions) else math.inf)
    if not (is_by_id or by_cells is not None or erased or versions.has_columns or len(set_aside)):
        raise InputError(f"No stored row has {listed(subjects.columns)}.", "Check the column's name.")

    tables = [*(each.cells for each in erased), *(pd.DataFrame([each]) for each in set_aside["cells"])]
    matched = [suppression.values_in(cells, subjects.columns) for cells in tables]
    known = {*(ids if is_by_id else ()), *chain.from_iterable(each for each in matched if each is not None)}
    unmatched = list(values[~were_erased & ~values.isin(known | versions.ids)])
    if is_by_id:
        refuse_lost_digits(db, schema, unmatched)

    words = {*subjects.values, *names, *_own_words(db, tables)}
    in_notes = redaction.searchable([*subjects.values, *names])
    blanking.redact(db, Redaction(words).apply, partial(redaction.without_words, values=in_notes))
    blanking.redact_segments(db, subjects)
    _round_extremes(db, erased)

    counts = {
        "production row": len(found),
        "history row": versions.history_rows,
        "reference row": versions.reference_rows,
        "quarantined row": len(set_aside),
        "waiting label": len(waiting),
    }
    if versions.history_rows:
        holders.add(redact(work.settings.data.source or "the history"))
    if versions.reference_rows:
        holders.add(redact(work.settings.production.reference or "the reference"))
    done = Erasure(
        columns=subjects.columns,
        counts=counts,
        learners=versions.learners,
        possible_learners=versions.possible_learners,
        sources=sorted(holders),
        unmatched=unmatched,
    )
    return replace(done, unreached=unreached(work, db, done, is_by_id=is_by_id)), words


def _erase_production(work: Workspace, db: Transaction, positions: Array) -> list[Table]:
    """Returns their cells, in as few tables as their batches allow."""
    alike = defaultdict(list)
    for notation, cells in blanking.blank_batches(db, positions):
        alike[notation, *cells.columns].append(cells)
    marked = np.zeros(rows.count(db), bool)
    marked[positions] = True
    work.log.exclude(0, marked, "erased")
    rows.erase(db, positions.tolist())
    relabelled.erase(db, positions.tolist())
    return [batches.from_frame(pd.concat(each, ignore_index=True), key[0]) for key, each in alike.items()]


def _in_reference(work: Workspace, schema: Schema, subjects: Subjects) -> list[Table]:
    """Of a logged model's reference only the features are kept, so its file must say which rows they are."""
    is_logged, reference = work.settings.production.prediction, work.settings.production.reference
    if not is_logged or not reference or subjects.columns == schema.id_columns:
        return []
    cells = read_table(reference, work.settings.data, folder=work.project.folder, expect=subjects.columns)
    marked = subjects.among(cells)
    return [Table.of(cells, schema).take(marked)] if marked.any() else []


def _drop_from_sources(db: Transaction, found: pd.DataFrame, keys: list[str]) -> set[str]:
    """Drops the hashes by which sources know these rows. Returns the names of those that held any."""
    blanking.drop_unfinished(db, set(keys))
    row_hashes = np.r_[key_hashes(np.array(keys, object)), hashes_in_content_keys(keys)]
    labels, names = found["label"].to_numpy(), [key_hashes(found[name].to_numpy()) for name in ("key", "id")]
    of_labels = [label_hashes(labels, each, is_dated) for each in names for is_dated in (True, False)]
    holders = blanking.drop_seen_hashes(db, row_hashes, np.concatenate(of_labels))
    # These remember only their latest rows, or none.
    unsure = {name for name, each in sources.states(db, "rows").items() if each.cursor or each.format_0001}
    return holders | (unsure if len(found) else set())


def _own_words(db: Transaction, tables: Sequence[pd.DataFrame]) -> set[str]:
    """The cells that a message may quote. A column's name, a class or a known category is no row's own."""
    words: set[str] = set()
    for cells in tables:
        for _, column in cells.select_dtypes("str").items():
            words.update(column.dropna().str.strip().unique())
    for _, record in models.everything(db).values():
        schema = record.columns
        words.difference_update(schema.columns, schema.classes, *schema.categories.values())
    return words


def _round_extremes(db: Transaction, erased: Sequence[Table]) -> None:
    """The column checks remember single numbers, such as the greatest. Those of erased rows lose digits."""
    inspector = facts.get(db, INSPECTOR.name)
    numbers: set[float] = set()
    for table in erased if inspector else ():
        for _, cells in table.cells.items():
            numbers.update(numbers_or_blank(cells, table.notation.decimal))

    def rounded(value: float) -> float:
        return float(f"{value:.3g}") if value in numbers else value

    for column in inspector["columns"].values() if numbers else ():
        faults = filter(None, [column.get("fault"), column.get("lasting")])
        for past in (column["past"], *(fault["other"] for fault in faults)):
            # Not its codes, nor the limits of a break, which are compared exactly.
            past |= blanking.with_leaves({key: past[key] for key in past.keys() - {"codes"}}, float, rounded)
    facts.put(db, INSPECTOR.name, inspector)
