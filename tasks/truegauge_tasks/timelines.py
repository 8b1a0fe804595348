"""Gathers the rows that a model may learn from, or be tested on, typed as that model types them."""

from dataclasses import replace

import numpy as np

from truegauge.arrays import Floats, Ints
from truegauge.data.columns import match_columns
from truegauge.data.dataset import Dataset, concat
from truegauge.data.finding import Finding
from truegauge.data.labels import read_labels, with_classes
from truegauge.data.schema import Schema
from truegauge.data.spare import LEFT_OUT, left_out
from truegauge.data.table import SetAside, Table
from truegauge.data.text import listed
from truegauge.errors import InputError
from truegauge.retraining.evidence import MOST_WINDOWS
from truegauge.retraining.timeline import Timeline
from truegauge_tasks.sources.read import History
from truegauge_tasks.store import batches, exclusions, rows, windows
from truegauge_tasks.store.database import Transaction


def with_history(db: Transaction, history: History) -> Timeline:
    """The history, and the labelled rows of closed windows. Labels that come early are a biased sample."""
    lacking = _lacking(db, history.dataset.schema)
    dataset, offset = _without_spare(history.dataset, lacking), len(history.table)
    production, numbers, raw, unread = _closed_rows(db, dataset.schema, 0, offset)
    if production is not None:
        dataset = replace(dataset, schema=production.schema)
    timeline = Timeline.of(replace(dataset, findings=(*dataset.findings, *unread)), production, numbers)
    return replace(
        timeline, raw={0: history.table} | raw, current=lacking.isdisjoint(dataset.schema.features)
    )


def after_window(db: Transaction, schema: Schema, window: int) -> Timeline | None:
    """The closed windows after that one, without their features: each model types those itself."""
    production, numbers, raw, _ = _closed_rows(db, schema.without_features(), window, 0)
    if production is None:
        return None
    timely = numbers > 0
    return Timeline(production.take(timely), numbers[timely], raw).sound()


def _closed_rows(
    db: Transaction, schema: Schema, after: int, offset: int
) -> tuple[Dataset | None, Ints, dict[int, Table], list[Finding]]:
    """The labelled rows, their windows, the latest as they came, and a finding on any that were left out."""
    edges = [0, *windows.stops(db)]
    start, stop = max(edges[after], batches.first_kept(db)), edges[-1]
    labels = rows.labels(db, start, stop)
    schema = with_classes(schema, labels)
    y = read_labels(labels, schema)
    y[exclusions.unfit(db, start, stop)] = np.nan
    parts, raw, unread, why = [], {}, 0, ""
    for first, table in batches.tables(db, start, stop):
        if first + len(table) > edges[-MOST_WINDOWS - 1 :][0]:
            raw[offset + first] = table
        own = y[first - start :][: len(table)]
        labelled = np.flatnonzero(~np.isnan(own))
        part, reason = _typed(table.take(labelled), schema, own[labelled], offset + first + labelled)
        unread, why = unread + len(labelled) - (0 if part is None else len(part)), reason or why
        if part is not None and len(part):
            parts.append(part)
    message = f"{unread:,} labelled production rows are left out, as this model cannot read them. {why}"
    findings = [Finding("unreadable_rows", message, "Correct their source, or `ignore` the column.")] * bool(
        unread
    )
    if not parts:
        return None, np.empty(0, np.intp), raw, findings
    production = concat(parts)
    assert production.source_rows is not None
    positions = production.source_rows - offset
    numbers = np.searchsorted(edges, positions, side="right")
    # Rows of a period long past are no news. They join the history.
    numbers[exclusions.mask(db, start, stop, "late")[positions - start]] = 0
    order = np.argsort(numbers, kind="stable")
    return production.take(order) if 0 in numbers else production, numbers[order], raw, findings


def _typed(table: Table, schema: Schema, y: Floats, addresses: Ints) -> tuple[Dataset | None, str]:
    """The rows that can be read, and why one of the others cannot."""
    truth, bad = y.astype(np.intp) if schema.classes else y, SetAside()
    table = replace(table, cells=table.cells.reset_index(drop=True))
    try:
        dataset, table = bad.read(table, lambda part: part.typed(schema, truth[part.cells.index], spare=True))
    except InputError as error:  # a column is missing
        return None, str(error).partition(" Add or rename")[0]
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
