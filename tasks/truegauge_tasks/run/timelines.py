"""Gathers the rows that a model may learn from, or be tested on, typed as that model types them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truegauge.arrays import Floats, Ints
from truegauge.config.production import RetrainSettings
from truegauge.data.columns import match_columns
from truegauge.data.dataset import Dataset, concat
from truegauge.data.finding import Finding
from truegauge.data.labels import read_labels, with_classes
from truegauge.data.schema import Schema
from truegauge.data.spare import LEFT_OUT, left_out
from truegauge.data.table import SetAside, Table
from truegauge.errors import InputError
from truegauge.lifecycle.retraining.evidence import MOST_WINDOWS
from truegauge.lifecycle.retraining.sampling import RowSample
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.wording import listed
from truegauge_tasks.sources.read import TrainingTable
from truegauge_tasks.store import batches, exclusions, rows, windows
from truegauge_tasks.store.database import Transaction


def with_history(db: Transaction, history: TrainingTable, settings: RetrainSettings) -> Timeline:
    """The history, and the labelled rows of closed windows. Labels that come early are a biased sample."""
    lacking = _lacking(db, history.dataset.schema)
    dataset = _without_spare(history.dataset, lacking)
    closed = _closed_rows(db, dataset.schema, 0, len(history.table), settings)
    if closed.rows is not None:
        dataset = replace(dataset, schema=closed.rows.schema)
    dataset = replace(dataset, findings=(*dataset.findings, *closed.findings))
    return replace(
        Timeline.of(dataset, closed.rows, closed.windows),
        raw={0: history.table} | closed.raw,
        current=lacking.isdisjoint(dataset.schema.features),
        sampled_from=closed.sampled_from,
    )


def after_window(db: Transaction, schema: Schema, window: int, settings: RetrainSettings) -> Timeline | None:
    """The closed windows after that one, without their features: each model types those itself."""
    closed = _closed_rows(db, schema.without_features(), window, 0, settings)
    if closed.rows is None:
        return None
    timely = closed.windows > 0
    return Timeline(closed.rows.take(timely), closed.windows[timely], closed.raw).sound()


class _Closed(NamedTuple):
    rows: Dataset | None
    windows: Ints
    raw: dict[int, Table]  # the latest, as they came
    findings: list[Finding]
    sampled_from: int


def _closed_rows(
    db: Transaction, schema: Schema, after: int, offset: int, settings: RetrainSettings
) -> _Closed:
    edges = [0, *windows.stops(db)]
    start, stop = max(edges[after], batches.first_kept(db)), edges[-1]
    recent = max(_start_of_latest(edges, max(MOST_WINDOWS, settings.recent_windows)), start)
    counts = rows.count_labelled(db, start, recent), rows.count_labelled(db, recent, stop)
    sample = RowSample(recent, *counts, settings.most_rows)
    if schema.task == "multiclass":
        schema = with_classes(schema, rows.distinct_labels(db, start, stop))
    unfit = exclusions.unfit(db, start, stop)
    parts, places, raw = [], [], {}
    unread, why = 0, ""
    for first, table in batches.tables(db, start, stop):
        own = np.arange(first, first + len(table))
        y = read_labels(rows.labels(db, first, first + len(table)), schema)
        chosen = np.flatnonzero(~np.isnan(y) & ~unfit[own - start] & sample.holds(own))
        table = table.take(chosen)
        address = offset + first
        if own[-1] >= _start_of_latest(edges, MOST_WINDOWS):
            raw[address] = table
        part, reason = _typed(table, schema, y[chosen], address + np.arange(len(chosen)))
        unread += len(chosen) - (0 if part is None else len(part))
        why = reason or why
        if part is not None and part.source_rows is not None and len(part):
            parts.append(part)
            places.append(first + chosen[part.source_rows - address])
    findings = [sample.finding] if sample.taken_from else []
    if unread:
        message = f"{unread:,} labelled production rows are left out, as this model cannot read them. {why}"
        findings.append(Finding("unreadable_rows", message, "Correct their source, or `ignore` the column."))
    if not parts:
        return _Closed(None, np.empty(0, np.intp), raw, findings, 0)
    production, positions = concat(parts), np.concatenate(places)
    numbers = np.searchsorted(edges, positions, side="right")
    # Rows of a period long past are no news. They join the history.
    numbers[exclusions.mask(db, start, stop, "late")[positions - start]] = 0
    order = np.argsort(numbers, kind="stable")
    if 0 in numbers:
        production = production.take(order)
    return _Closed(production, numbers[order], raw, findings, sample.taken_from)


def _start_of_latest(edges: list[int], count: int) -> int:
    """The first row of the latest windows, of which there may be fewer than `count`."""
    return edges[max(len(edges) - 1 - count, 0)]


def _typed(table: Table, schema: Schema, y: Floats, addresses: Ints) -> tuple[Dataset | None, str]:
    """The rows that can be read, and why one of the others cannot."""
    truth = y.astype(np.intp) if schema.classes else y
    bad = SetAside()
    table = replace(table, cells=table.cells.reset_index(drop=True))
    try:
        dataset, table = bad.read(table, lambda part: part.typed(schema, truth[part.cells.index], spare=True))
    except InputError as error:  # a column is missing
        return None, error.problem
    return replace(dataset, source_rows=addresses[table.cells.index]), next(iter(bad.reasons.values()), "")


def _lacking(db: Transaction, schema: Schema) -> set[str]:
    """The columns that the latest production row lacks, where there is one."""
    count, names = rows.count(db), [*schema.plain, *(each.name for each in schema.spare)]
    for _, table in batches.tables(db, max(count - 1, 0), count):
        return set(names) - set(match_columns(table.cells.columns, names))
    return set()


def _without_spare(dataset: Dataset, lacking: set[str]) -> Dataset:
    """A model that took up one of these columns could not score production's rows."""
    schema = dataset.schema
    gone = [each.name for each in schema.unused if each.name in lacking]
    if not gone or dataset.spare is None:
        return dataset
    message = f"No candidate is given {listed(gone)}, which the latest production rows lack."
    finding = Finding("not_in_production", message, "Add them there, or list them in `ignore`.")
    spare = tuple(each for each in schema.spare if each.name not in gone)
    return replace(
        dataset,
        schema=schema.model_copy(update={"spare": spare}),
        spare=dataset.spare.drop(columns=gone),
        findings=(
            *(each for each in dataset.findings if each.code not in LEFT_OUT),
            *left_out(spare),
            finding,
        ),
    )
