"""Any source as a frame. Text formats give text columns; typing is the library's job."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from truegauge.config.data import DataSettings
from truegauge.config.project import Settings
from truegauge.data.build import build_dataset, data_settings
from truegauge.data.columns import match_columns
from truegauge.data.copies import EarlierTables
from truegauge.data.dataset import Dataset, concat
from truegauge.data.finding import Finding
from truegauge.data.identity import find_rows, row_hashes
from truegauge.data.label_chances import weighted_history
from truegauge.data.schema import Schema
from truegauge.data.table import Notation, Table, conform
from truegauge.data.text import as_text
from truegauge.errors import InputError
from truegauge.wording import counted, listed
from truegauge_tasks.project import Project
from truegauge_tasks.secrets import redact
from truegauge_tasks.sources.feeds import concat_parts, numbered
from truegauge_tasks.sources.files import SourceFile, list_files, no_files
from truegauge_tasks.sources.grid import ReadOptions
from truegauge_tasks.sources.opening import read_file

_DATABASES = ("sqlite", "postgres", "mysql", "mariadb", "mssql", "oracle")


@dataclass(frozen=True)
class TrainingTable:
    """The rows of [data], typed and as they came. Both are in the same order."""

    dataset: Dataset
    table: Table


def load_dataset(project: Project) -> Dataset:
    """The training rows that [data] names."""
    return _typed(training_cells(project), project.settings)


def _typed(cells: pd.DataFrame, settings: Settings) -> Dataset:
    dataset = build_dataset(cells, data_settings(cells, settings))
    if settings.production.label_chance is None:
        return dataset
    table = Table(cells.iloc[dataset.source_rows], Notation.of(dataset.schema))
    return weighted_history(dataset, table, settings.production.label_chance)


def history_of(cells: pd.DataFrame, settings: Settings, erased: int = 0) -> TrainingTable:
    """`erased` counts the rows that were taken out of the cells."""
    dataset = _typed(cells, settings)
    order = np.arange(len(dataset))
    if len(cells) > len(dataset) or np.any(dataset.source_rows != order):
        cells = cells.iloc[dataset.source_rows]
    if erased:
        message = f"Left out as erased: {counted(erased, 'row')}."
        left_out = Finding("erased_rows", message, "Delete them at the source.")
        dataset = replace(dataset, findings=(*dataset.findings, left_out))
    table = Table(cells.reset_index(drop=True), Notation.of(dataset.schema), dataset.times)
    return TrainingTable(replace(dataset, source_rows=order), table)


def labelled_history(frames: Sequence[pd.DataFrame], schema: Schema) -> TrainingTable:
    """The labelled rows of these tables in time order, read by a schema that is known. Each counts once."""
    datasets: list[Dataset] = []
    tables = []
    for frame in frames:
        rows = conform(frame, Table.of(frame, schema).reading(schema))
        kept = ~np.isnan(rows.y)
        if rows.times is not None:
            kept &= pd.notna(rows.times)
        for earlier in datasets:
            kept &= find_rows(rows, earlier) < 0
        datasets.append(rows.take(kept))
        tables.append(frame[kept])
    rows = concat(datasets)
    order = np.arange(len(rows)) if rows.times is None else np.argsort(rows.times, kind="stable")
    rows = replace(rows, y=rows.y.astype(np.intp) if schema.classes else rows.y).take(order)
    cells = stacked(tables).iloc[order].reset_index(drop=True)
    return TrainingTable(rows, Table(cells, Notation.of(schema), rows.times))


def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One under another, however each spells its columns. One that they type differently becomes text."""
    spellings = (match_columns(frame.columns, frames[0].columns) for frame in frames)
    renamed = [
        frame.rename(columns={own: name for name, own in found.items()})
        for frame, found in zip(frames, spellings, strict=True)
    ]
    cells = pd.concat(renamed, ignore_index=True)
    return cells.assign(
        **{name: as_text(cells[name]) for name, dtype in cells.dtypes.items() if str(dtype) == "object"}
    )


def training_cells(project: Project) -> pd.DataFrame:
    data = project.settings.data
    if data.source is None:
        raise InputError("Name the training table with `source` in [data].")
    return read_table(data.source, data, folder=project.folder, query=data.query, expect=data.named_columns)


def read_table(
    source: str,
    settings: DataSettings,
    *,
    folder: Path,
    query: str | None = None,
    expect: Sequence[str] = (),
    columns: Sequence[str] | None = None,
) -> pd.DataFrame:
    """All rows of a file, folder, glob, remote path or query.

    `expect` names columns that tell the header from a title. With `columns`, the others may be left unread.
    """
    return concat_parts(numbered(read_parts(source, ReadOptions(settings, expect, columns), folder, query)))


def read_parts(source: str, options: ReadOptions, folder: Path, query: str | None) -> Iterator[pd.DataFrame]:
    """The same rows in one frame or more."""
    if query is not None:
        from truegauge_tasks.sources.sql import Query

        yield from Query(source, query, folder).rows()
        return
    if "://" in source and source.startswith(_DATABASES):
        raise InputError(f"{redact(source)} is a database.", "Give the SQL in `query` (--query).")
    files = list_files(source, folder)
    if not files:
        raise no_files(source, folder)
    first, earlier = None, EarlierTables[str]()
    for file in files:
        for frame in read_file(file, options):
            if first is None:
                first = frame[:0].copy()
            aligned = frame if file is files[0] else _aligned(frame, file, first, files[0])
            if len(files) > 1 and not options.in_parts:
                _refuse_copy(aligned, file, earlier)
            yield aligned


def _refuse_copy(frame: pd.DataFrame, file: SourceFile, earlier: EarlierTables[str]) -> None:
    """The rows of exports that overlap would count twice, and fall on both sides of a split."""
    hashes = row_hashes(frame)
    for overlap in earlier.overlaps(hashes):
        if overlap.is_copy:
            raise InputError(
                f"{file.name} repeats {counted(overlap.rows, 'row')} of {overlap.table}, which would be "
                "counted twice.",
                "Name only the latest export, or files that do not overlap. If they are other rows, add a "
                "column that tells them apart, such as their time.",
            )
    earlier.add(file.name, hashes)


def _aligned(
    frame: pd.DataFrame, file: SourceFile, first: pd.DataFrame, first_file: SourceFile
) -> pd.DataFrame:
    """The frame with the first file's spelling of each column."""
    found = match_columns(frame.columns, first.columns)
    odd = [*first.columns.difference(list(found)), *frame.columns.difference(list(found.values()))]
    if odd:
        raise InputError(
            f"{file.name} and {first_file.name} have different columns: {listed(odd)}.",
            "Choose the files that belong together with a pattern such as 'folder/*.csv'.",
        )
    return frame.rename(columns={column: name for name, column in found.items()})
