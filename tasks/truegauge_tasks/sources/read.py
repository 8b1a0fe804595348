"""Any source as a frame. Text formats give text columns; typing is the library's job."""

import io
import lzma
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, cast
from zipfile import BadZipFile, ZipFile

import fsspec
import numpy as np
import pandas as pd
from fsspec.compression import compr
from fsspec.utils import infer_compression

from truegauge.config.data import DataSettings
from truegauge.data.build import build_dataset
from truegauge.data.columns import match_columns, name_key
from truegauge.data.conform import conform
from truegauge.data.dataset import Dataset, concat
from truegauge.data.identity import find_rows
from truegauge.data.limits import check_size
from truegauge.data.schema import Schema
from truegauge.data.table import Notation, Table
from truegauge.data.text import as_text, listed
from truegauge.errors import InputError
from truegauge_tasks.project import Project
from truegauge_tasks.secrets import detail, redact
from truegauge_tasks.sources.delimited import read_delimited
from truegauge_tasks.sources.files import SourceFile, is_data, list_files, no_files, remote_errors
from truegauge_tasks.sources.formats import read_arff, read_excel, read_json, read_parquet

_DATABASES = ("sqlite", "postgres", "mysql", "mariadb", "mssql", "oracle")
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class History:
    """The rows of [data], typed and as they came. Both are in the same order."""

    dataset: Dataset
    table: Table


def load_dataset(project: Project) -> Dataset:
    """The training rows that [data] names."""
    return build_dataset(training_cells(project), project.settings.data)


def load_history(project: Project) -> History:
    return history_of(training_cells(project), project.settings.data)


def history_of(cells: pd.DataFrame, settings: DataSettings) -> History:
    dataset = build_dataset(cells, settings)
    order = np.arange(len(dataset))
    if len(cells) > len(dataset) or np.any(dataset.source_rows != order):
        cells = cells.iloc[dataset.source_rows].reset_index(drop=True)
    return History(
        replace(dataset, source_rows=order), Table(cells, Notation.of(dataset.schema), dataset.times)
    )


def labelled_history(frames: Sequence[pd.DataFrame], schema: Schema) -> History:
    """The labelled rows of these tables in time order, read by a schema that is known. Each counts once."""
    datasets: list[Dataset] = []
    tables = []
    for frame in frames:
        rows = conform(frame, Table.of(frame, schema).reading(schema))
        kept = ~np.isnan(rows.y) & (True if rows.times is None else pd.notna(rows.times))
        for earlier in datasets:
            kept &= (
                find_rows(rows, earlier, np.zeros(len(rows), np.intp), np.zeros(len(earlier), np.intp)) < 0
            )
        datasets.append(rows.take(kept))
        tables.append(frame[kept])
    rows = concat(datasets)
    order = np.arange(len(rows)) if rows.times is None else np.argsort(rows.times, kind="stable")
    rows = replace(rows, y=rows.y.astype(np.intp) if schema.classes else rows.y).take(order)
    cells = stacked(tables).iloc[order].reset_index(drop=True)
    return History(rows, Table(cells, Notation.of(schema), rows.times))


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
    if query is not None:
        if "://" not in source:
            raise InputError(f"`query` needs a database URL as its source, such as sqlite:///{source}.")
        from truegauge_tasks.sources.sql import read_sql

        return read_sql(source, query, folder)
    if "://" in source and source.startswith(_DATABASES):
        raise InputError(f"{redact(source)} is a database. Give the SQL in `query` (--query).")
    if not (files := list_files(source, folder)):
        raise no_files(source, folder)
    frames: list[pd.DataFrame] = []
    rows = 0
    for file in files:
        frame = read_file(file, settings, expect, columns=columns)
        frames.append(_aligned(frame, file, frames[0], files[0]) if frames else frame)
        check_size(rows := rows + len(frame), frame.shape[1])
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)


def read_file(
    file: SourceFile,
    settings: DataSettings,
    expect: Sequence[str] = (),
    *,
    columns: Sequence[str] | None = None,
    ragged: dict[int, str] | None = None,
) -> pd.DataFrame:
    """One file. A corrupt, truncated or ragged one raises InputError.

    `ragged` is for production rows: it collects the lines of another width by their row, and text stays text.
    """
    name = PurePosixPath(file.name.partition("?")[0] if "://" in file.name else file.name.lower())
    compression = infer_compression(name.name)
    suffix = (name.with_suffix("") if compression else name).suffix.lower()
    keys = {name_key(column) for column in (*expect, *(columns or ()))}
    with remote_errors(file.path):
        try:
            with _open(file.path) as raw:
                return _read(_unpacked(raw, compression), suffix, settings, keys, columns, ragged)
        except UnicodeError:
            problem = (
                f"It is not {settings.encoding.removesuffix('-sig')} text. Unless it is damaged, set "
                "`encoding` (--encoding): Windows programs often write cp1252 or utf-16."
            )
        except (EOFError, zlib.error, lzma.LZMAError, BadZipFile) as error:
            problem = f"It is damaged or cut short ({error})."
        except RecursionError:
            problem = "It is nested too deeply to be a table."
        except RuntimeError as error:  # as for a zip that is encrypted, or packed in an unknown way
            problem = f"It cannot be opened ({detail(error).rpartition(' is ')[2]})."
        except OSError as error:
            problem = f"{detail(error.strerror or error, file.path)}."
        except InputError as error:
            problem = str(error)
    raise InputError(f"Cannot read {file.name}. {problem}")


def _open(path: str) -> IO[bytes]:
    if "://" not in path:
        return Path(path).open("rb")
    # Fetched whole, since not every server can seek.
    store, inner = fsspec.url_to_fs(path)
    return io.BytesIO(store.cat_file(inner))


def _unpacked(raw: IO[bytes], compression: str | None) -> IO[bytes]:
    if compression != "zip":
        return cast("IO[bytes]", compr[compression](raw, mode="rb")) if compression else raw
    archive = ZipFile(raw)
    members = [name for name in archive.namelist() if all(map(is_data, name.split("/")))]
    if len(members) != 1:
        raise InputError(f"It holds {len(members)} files, not one. Unpack it first.")
    return archive.open(members[0])


def _read(
    stream: IO[bytes],
    suffix: str,
    settings: DataSettings,
    expect: set[str],
    columns: Sequence[str] | None,
    ragged: dict[int, str] | None,
) -> pd.DataFrame:
    start = stream.read(4)
    stream.seek(0)
    if start == b"PAR1" or suffix == ".parquet":
        return read_parquet(stream, columns)
    if start in _WORKBOOK_STARTS:
        return read_excel(stream, settings, expect)
    with io.TextIOWrapper(stream, encoding=settings.encoding, newline="") as text:
        if suffix == ".arff":
            return read_arff(text)
        if suffix in (".jsonl", ".ndjson", ".json"):
            return read_json(text)
        return read_delimited(text, settings, expect, ragged=ragged)


def _aligned(
    frame: pd.DataFrame, file: SourceFile, first: pd.DataFrame, first_file: SourceFile
) -> pd.DataFrame:
    """The frame with the first file's spelling of each column."""
    found = match_columns(frame.columns, first.columns)
    if odd := [*first.columns.difference(list(found)), *frame.columns.difference(list(found.values()))]:
        raise InputError(
            f"{file.name} and {first_file.name} have different columns: {listed(odd)}. "
            "Choose the files that belong together with a pattern such as 'folder/*.csv'."
        )
    return frame.rename(columns={column: name for name, column in found.items()})
