"""Gathers the rows that a model may learn from, or be tested on, typed as that model types them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, Ints, pick
from truegauge.config.production import RetrainSettings
from truegauge.data.columns import match_columns
from truegauge.data.dataset import Dataset, concat
from truegauge.data.finding import Finding
from truegauge.data.labels import read_labels, with_classes
from truegauge.data.schema import Schema
from truegauge.data.spare import LEFT_OUT, left_out
from truegauge.data.table import SetAside, Table
from truegauge.errors import InputError
from truegauge.lifecycle.policy.state import State
from truegauge.lifecycle.retraining.evidence import MOST_WINDOWS
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.lifecycle.row_log import ClosedWindow, RowLog
from truegauge.metrics.chances import LABELS_LOST
from truegauge.metrics.score import PART_OF_A_GROUP
from truegauge.wording import listed


@dataclass(frozen=True)
class RowSample:
    """Which production rows a model learns from when there are too many.

    A row's luck depends on its position alone, so one sample overlaps the next as far as it can.
    """

    recent_from: int  # a position
    older: int  # labelled rows before it
    recent: int
    most: int

    @property
    def taken_from(self) -> int:
        """0 if all rows are taken."""
        total = self.older + self.recent
        return total if total > self.most else 0

    @property
    def shares(self) -> tuple[float, float]:
        """Of older and recent rows. The gate tests on recent ones, so they get at least half the room."""
        if not self.taken_from:
            return 1.0, 1.0
        recent = min(self.recent, max(self.most / 2, self.most * self.recent / self.taken_from))
        return (self.most - recent) / max(self.older, 1), recent / max(self.recent, 1)

    def holds(self, positions: Ints) -> Array:
        older, recent = self.shares
        luck = (pd.util.hash_array(positions.astype(np.int64)) >> 11) / 2**53
        return np.asarray(luck < np.where(positions < self.recent_from, older, recent))

    @property
    def finding(self) -> Finding:
        older, recent = self.shares
        earlier = f", and {older:.1%} of the earlier ones" if self.older else ""
        return Finding(
            "sampled_rows",
            f"Of {self.taken_from:,} labelled production rows, a random sample of about "
            f"{self.most:,} is used: {recent:.1%} of the recent windows{earlier}.",
            "Raise `most_rows` in [retrain], if memory and time allow.",
        )


def with_history(
    log: RowLog, state: State, history: Dataset, cells: Table, settings: RetrainSettings
) -> Timeline:
    """The history, and the labelled rows of closed windows. Labels that come early are a biased sample.

    `cells` are the history's rows as they came.
    """
    lacking = _lacking(log, history.schema)
    dataset = _without_spare(history, lacking)
    closed = _without_stale(_closed_rows(log, state, dataset.schema, 0, len(cells), settings), history)
    if closed.rows is not None:
        dataset = replace(dataset, schema=closed.rows.schema)
    dataset = replace(dataset, findings=(*dataset.findings, *closed.findings))
    return replace(
        Timeline.of(dataset, closed.rows, closed.windows),
        raw=[_addressed(cells, np.arange(len(cells))), *closed.raw],
        current=lacking.isdisjoint(dataset.schema.features),
        sampled_from=closed.sampled_from,
    )


def after_window(
    log: RowLog, state: State, schema: Schema, window: int, settings: RetrainSettings
) -> Timeline | None:
    """The closed windows after that one, without their features: each model types those itself."""
    closed = _closed_rows(log, state, schema.without_features(), window, 0, settings)
    if closed.rows is None:
        return None
    countable = closed.windows > 0
    return Timeline(
        closed.rows.take(countable), closed.windows[countable], closed.raw
    ).without_one_sided_windows()


class _Gathered(NamedTuple):
    rows: Dataset | None
    windows: Ints
    raw: list[Table]  # the latest, as they came
    findings: list[Finding]
    sampled_from: int


def _closed_rows(
    log: RowLog, state: State, schema: Schema, after: int, offset: int, settings: RetrainSettings
) -> _Gathered:
    edges = [0, *log.window_stops()]
    start, stop = max(edges[after], log.first_kept()), edges[-1]
    recent = max(_start_of_latest(edges, max(MOST_WINDOWS, settings.recent_windows)), start)
    counts = log.count_labelled(start, recent), log.count_labelled(recent, stop)
    sample = RowSample(recent, *counts, settings.most_rows)
    if schema.task == "multiclass":
        schema = with_classes(schema, log.distinct_labels(start, stop))
    fit = log.fit_to_learn(start, stop, state.held)
    if (log.label_chances(start, stop) < 1).any():
        for window in filter(_is_unfair, log.windows(after + 1, state.window)):
            fit[max(window.start - start, 0) : max(window.stop - start, 0)] = False
    parts, raw = [], []
    unread, why = 0, ""
    for first, table in log.tables(start, stop):
        own = np.arange(first, first + len(table))
        labels, chances = log.outcomes(first, first + len(table))
        y = read_labels(labels, schema)
        chosen = np.flatnonzero(~np.isnan(y) & fit[own - start] & sample.holds(own))
        table = _addressed(table.take(chosen), offset + own[chosen])
        if own[-1] >= _start_of_latest(edges, MOST_WINDOWS):
            raw.append(table)
        part, reason = _typed(table, schema, y[chosen])
        unread += len(chosen) - (0 if part is None else len(part))
        why = reason or why
        if part is not None and len(part):
            assert part.source_rows is not None
            parts.append(part.by_chance(pick(chances, part.source_rows - offset - first)))
    findings = [sample.finding] if sample.taken_from else []
    if unread:
        message = f"{unread:,} labelled production rows are left out, as this model cannot read them. {why}"
        findings.append(Finding("unreadable_rows", message, "Correct their source, or `ignore` the column."))
    if not parts:
        return _Gathered(None, np.empty(0, np.intp), raw, findings, 0)
    production = concat(parts)
    assert production.source_rows is not None
    positions = production.source_rows - offset
    numbers = np.searchsorted(edges, positions, side="right")
    # Rows of a period long past are no news. They join the history.
    numbers[~log.fit_to_count(start, stop)[positions - start]] = 0
    order = np.argsort(numbers, kind="stable")
    if 0 in numbers:
        production = production.take(order)
    return _Gathered(production, numbers[order], raw, findings, sample.taken_from)


def _is_unfair(window: ClosedWindow) -> bool:
    """Whether no weight makes its labels stand for its rows. Without the other rows, that would not show."""
    deciding = next(iter(window.record.metrics.values()))
    return deciding.reason in (LABELS_LOST, PART_OF_A_GROUP)


def _without_stale(closed: _Gathered, history: Dataset) -> _Gathered:
    """Late rows join the history's end, unless they are older: it has its own rows of their time."""
    rows, then = closed.rows, history.times
    if rows is None or rows.times is None or then is None or rows.times.dtype.kind != then.dtype.kind:
        return closed
    stale = (closed.windows == 0) & (rows.times < then.max())
    return closed._replace(rows=rows.take(~stale), windows=closed.windows[~stale]) if stale.any() else closed


def _start_of_latest(edges: list[int], count: int) -> int:
    """The first row of the latest windows, of which there may be fewer than `count`."""
    return edges[max(len(edges) - 1 - count, 0)]


def _addressed(table: Table, addresses: Ints) -> Table:
    """Indexed by where its rows stand in the history, or after it in the log."""
    return replace(table, cells=table.cells.set_axis(addresses))


def _typed(table: Table, schema: Schema, y: Floats) -> tuple[Dataset | None, str]:
    """The rows that can be read, and why one of the others cannot."""
    truth, addresses = y.astype(np.intp) if schema.classes else y, table.cells.index.to_numpy()
    bad = SetAside()
    table = replace(table, cells=table.cells.reset_index(drop=True))
    try:
        dataset, table = bad.read(table, lambda part: part.typed(schema, truth[part.cells.index], spare=True))
    except InputError as error:  # a column is missing
        return None, error.problem
    return replace(dataset, source_rows=addresses[table.cells.index]), next(iter(bad.reasons.values()), "")


def _lacking(log: RowLog, schema: Schema) -> set[str]:
    """The columns that the latest production row lacks, where there is one."""
    count, names = log.count(), [*schema.plain, *(each.name for each in schema.spare)]
    for _, table in log.tables(max(count - 1, 0), count):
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
