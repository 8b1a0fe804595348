"""Reads the files and queries that have changed. New rows are scored and stored, and labels joined."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from truegauge.arrays import Array, silent
from truegauge.data.build import ends_with_totals
from truegauge.data.columns import find_column
from truegauge.data.conform import conform, conform_labels, find_columns
from truegauge.data.dataset import Dataset
from truegauge.data.labels import label_texts
from truegauge.data.table import Table
from truegauge.data.text import bad_cell, shown
from truegauge.data.values import as_numbers, as_text
from truegauge.errors import InputError
from truegauge.policy.state import Notice
from truegauge_tasks import format_0001, keys
from truegauge_tasks.production import Production
from truegauge_tasks.score import score_with_all
from truegauge_tasks.sources.feeds import Role, feeds
from truegauge_tasks.store import batches, facts, rows, sources
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.sources import Mark
from truegauge_tasks.task import service_task
from truegauge_tasks.workspace import Workspace

_BATCH_ROWS = 50_000


@dataclass(frozen=True)
class Intake:
    scored: int = 0
    labelled: int = 0
    repeated: int = 0  # rows of a new table that had been scored already
    problems: tuple[Notice, ...] = ()

    def __add__(self, other: "Intake") -> "Intake":
        return Intake(**{name: value + getattr(other, name) for name, value in vars(self).items()})


@service_task("Score new rows")
def ingest_rows(work: Workspace) -> Intake:
    with work.store.transaction() as db:
        production = Production.of(db, work.settings)
    return _read_changed(work, "rows", production.schema.columns, partial(_take_rows, work, production))


@service_task("Join labels")
def ingest_labels(work: Workspace) -> Intake:
    with work.store.transaction() as db:
        production = Production.of(db, work.settings)
    return _read_changed(
        work, "labels", work.settings.data.named_columns, partial(_take_labels, work, production)
    )


def _read_changed(
    work: Workspace, role: Role, expect: Sequence[str], take: Callable[[pd.DataFrame, Mark], Intake]
) -> Intake:
    """A bad table stops no other. The mark that `take` gets has the new fingerprint, to store when done."""
    with work.store.transaction() as db:
        marks = sources.marks(db, role)
    try:
        found = feeds(work.project, role, expect)
    except InputError as error:
        return Intake(problems=(Notice(key=role, reason=str(error)),))
    total = Intake()
    for feed in found:
        mark = marks.get(feed.name, Mark(role, feed.name))
        if feed.fingerprint is not None and feed.fingerprint == mark.fingerprint:
            continue
        try:
            cells = feed.read()
            if len(cells):
                total += take(cells, replace(mark, fingerprint=feed.fingerprint))
        except InputError as error:
            reason = str(error) if feed.name in str(error) else f"{feed.name}: {error}"
            total += Intake(problems=(Notice(key=f"{role}/{feed.name}", reason=reason),))
    return total


def _take_rows(work: Workspace, production: Production, cells: pd.DataFrame, mark: Mark) -> Intake:
    fingerprint, read_before = mark.fingerprint, mark.rows > 0
    if ends_with_totals(cells):
        cells = cells.iloc[:-1]
    table = Table.of(cells, production.schema)
    roles, labels = _read_roles(table, production)
    table = replace(table, times=roles.times)
    with work.store.transaction() as db:
        if roles.ids is None:
            row_keys, known, mark = keys.by_content(
                db, table, mark, production.schema.target, production.carried
            )
        else:
            row_keys = keys.by_id(roles.ids, roles.times)
            known = rows.find(db, "key", list(dict.fromkeys(row_keys)))

    # Of a row that is there twice, the first copy is scored and the last label counts.
    latest = _latest_labels(row_keys, labels)
    index = pd.Index(row_keys, dtype=object)
    new = np.flatnonzero(~index.duplicated() & ~index.isin(known["key"]))
    if roles.times is not None:
        new = new[np.argsort(roles.times[new], kind="stable")]
    parts = [new[at : at + _BATCH_ROWS] for at in range(0, len(new), _BATCH_ROWS)]
    progress = work.progress if len(parts) > 1 else silent
    # All of a table is scored before any is stored, so that a bad one leaves nothing behind.
    said: list[dict[int, pd.DataFrame]] = []
    for part in parts:
        progress("Scoring new rows", len(said), 2 * len(parts))
        said.append(score_with_all(work, production.state, table.take(part)))

    stored, labelled = len(known), 0
    for done, part in enumerate(parts):
        progress("Scoring new rows", len(parts) + done, 2 * len(parts))
        ids = None if roles.ids is None or roles.times is None else roles.ids[part]
        part_labels = latest.reindex(row_keys[part]).to_numpy(object, na_value=None)
        stored += len(part)
        with work.store.transaction() as db:
            start = rows.count(db)
            labelled += _note_labels(db, rows.add(db, start, row_keys[part], ids, part_labels))
            batches.add(db, start, table.take(part), mark.name, production.champion, said[done])
            sources.save(db, replace(mark, rows=stored, fingerprint=None))
    with work.store.transaction() as db:
        sources.save(db, replace(mark, rows=stored, fingerprint=fingerprint))
        news = _news(db, mark, latest)
        if work.settings.production.labels or work.settings.production.labels_query:
            known = known[known["label"].isna()]  # corrections come from there
        labelled += _note_labels(db, rows.relabel(db, known, news.reindex(known["key"]).to_numpy(object)))
    return Intake(len(new), labelled, repeated=0 if read_before else len(cells) - len(new))


def _read_roles(table: Table, production: Production) -> tuple[Dataset, Array]:
    """The ids and times, and the labels. Other roles are checked now, while a fault has a file and a line."""
    cells, carried = table.cells, production.carried
    schema = table.reading(production.schema)
    required = [*schema.features, *carried, *filter(None, [schema.id, *schema.time])]
    columns = find_columns(cells, [*schema.columns, *carried], required)
    roles = conform(cells, schema.without_features(), keyed=True)
    for name in carried:
        if name != production.settings.trial.unit:
            as_numbers(columns[name], schema.decimal, missing=schema.missing)
        elif (blank := as_text(columns[name]).isna()).any():
            raise bad_cell(columns[name], blank, "but every row needs its unit.")
    if schema.target not in columns:
        return roles, np.full(len(cells), None)
    return roles, label_texts(columns[schema.target], schema)


def _take_labels(work: Workspace, production: Production, cells: pd.DataFrame, mark: Mark) -> Intake:
    schema = production.schema
    schema = Table.of(cells, schema.without_features()).reading(schema)
    ids, times, y = conform_labels(cells, schema)
    row_keys, labels = keys.by_id(ids, times), label_texts(cells[find_column(cells, schema.target)], schema)
    by = "id" if times is None and schema.time else "key"
    with work.store.transaction() as db:
        sources.save(db, replace(mark, rows=len(cells), format_0001=None))
        if mark.format_0001:
            read = format_0001.lines_read(row_keys, y, schema, mark)
            _news(db, mark, _latest_labels(row_keys[:read], labels[:read]))
        news = _news(db, mark, _latest_labels(row_keys, labels))
        found = rows.find(db, by, news.index.tolist())
        repeated = found[by][found[by].duplicated()]
        if len(repeated):
            raise InputError(
                f"The id {shown(repeated.iloc[0])} was scored more than once, so its label could belong to "
                f"several rows. Add {', '.join(schema.time)} to the labels."
            )
        labelled = _note_labels(db, rows.relabel(db, found, news[found[by]].to_numpy(object)))
        early = news[~news.index.isin(found[by])]
        rows.keep_early_labels(db, early.index.to_numpy(object), early.to_numpy(object))
    return Intake(labelled=labelled)


def _latest_labels(row_keys: Array, labels: Array) -> pd.Series:
    """The last label of each key that has one."""
    given = pd.Series(labels, pd.Index(row_keys, dtype=object), object).dropna()
    return given[~given.index.duplicated(keep="last")]


def _news(db: Transaction, mark: Mark, labels: pd.Series) -> pd.Series:
    """Those that this source did not hold when it was last read. The others must not undo corrections."""
    hashes = pd.util.hash_pandas_object(labels, categorize=False).to_numpy()
    new = ~np.isin(hashes, sources.labels_seen(db, mark))
    sources.save_labels_seen(db, mark, hashes)
    return labels[new]


def _note_labels(db: Transaction, count: int) -> int:
    if count:
        facts.put(db, "last_label", time.time())
    return count
