"""Writing a table in the format that its extension names."""

import bz2
import gzip
import lzma
import os
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from truegauge.data.numbers import as_repr
from truegauge.errors import InputError
from truegauge_tasks.project import Project
from truegauge_tasks.sources.files import list_files
from truegauge_tasks.sources.spool import Spool

_FORMATS = (".csv", ".tsv", ".txt", ".parquet", ".jsonl")
_COMPRESSIONS = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ROWS_AT_ONCE = 50_000
_FORMULA = r"[=+\-@\t\r]"
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


def table_format(path: Path) -> str:
    """The extension that decides the format. Call it early to refuse a bad path before any work."""
    suffix = (path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path).suffix.lower()
    if suffix not in _FORMATS or (suffix == ".parquet" and path.suffix.lower() != suffix):
        raise InputError(
            f"Cannot tell a format from the name {path.name!r}.", f"End it in {', '.join(_FORMATS)}."
        )
    return suffix


def refuse_overwriting_input(path: Path, project: Project) -> None:
    data, production = project.settings.data, project.settings.production
    read = (data.source, production.source, production.labels, production.reference)
    local = [source for source in read if path.exists() and source and "://" not in source]
    if any(path.samefile(file.path) for source in local for file in list_files(source, project.folder)):
        raise InputError(f"--output is {path}, which the project reads.", "Name another file.")


def write_table(parts: Iterable[pd.DataFrame], path: Path, *, for_spreadsheet: bool = False) -> int:
    """Writes the file whole or not at all, a part at a time. Returns the number of rows."""
    suffix, partial = table_format(path), path.with_name(f".{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with Spool(path.parent) as spool:
            # Parts may differ in their columns and types, so all are seen before the first is written.
            shapes, count = [], 0
            for part in parts:
                spool.add(part)
                shapes.append(part[:0].copy())
                count += len(part)
            shape = pd.concat(shapes)
            types = {name: "str" if kind == "object" else kind for name, kind in shape.dtypes.items()}
            types |= {
                name: "boolean" if kind == "bool" else "Int64"
                for name, kind in types.items()
                if kind in ("bool", "int64") and not all(name in each for each in shapes)
            }
            alike = (part.reindex(columns=shape.columns).astype(types) for part in spool.frames())
            if suffix == ".parquet":
                _write_parquet(alike, partial)
            else:
                # Without a byte order mark, Excel reads UTF-8 as the local code page.
                marked = for_spreadsheet and suffix != ".jsonl"
                _write_text(alike, partial, suffix, "utf-8-sig" if marked else "utf-8")
        partial.replace(path)
    except OSError as error:
        if partial.is_file():
            partial.unlink()
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
    return count


def _write_parquet(parts: Iterator[pd.DataFrame], path: Path) -> None:
    tables = (pa.Table.from_pandas(part, preserve_index=False) for part in parts)
    first = next(tables)
    with path.open("wb") as file, pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _write_text(parts: Iterator[pd.DataFrame], path: Path, suffix: str, encoding: str) -> None:
    opened: Any = _COMPRESSIONS.get(path.suffix.lower(), open)
    with opened(path, "wt", encoding=encoding, newline="") as file:
        for number, part in enumerate(parts):
            if suffix == ".jsonl":
                if len(part):
                    part.to_json(file, orient="records", lines=True, date_format="iso", double_precision=15)
                continue
            separator = "\t" if suffix == ".tsv" else ","
            if number == 0:
                file.write(_delimited(pd.DataFrame([part.columns], dtype="str"), separator))
            for start in range(0, len(part), _ROWS_AT_ONCE):
                file.write(_delimited(part[start : start + _ROWS_AT_ONCE], separator))


def _delimited(rows: pd.DataFrame, separator: str) -> str:
    """As `to_csv` writes them, which is several times slower. Arrow's writer would quote all text."""
    columns = [_cells(series, separator) for _, series in rows.items()]
    lines = pc.binary_join_element_wise(*columns, separator, null_handling="replace")
    lines = pc.if_else(pc.equal(lines, ""), '""', lines)  # or a lone blank cell would be no row
    return os.linesep.join([*lines.to_pylist(), ""])


def _cells(series: pd.Series, separator: str) -> pa.Array:
    if series.dtype in ("float64", "Float64", "double[pyarrow]"):
        return as_repr(series.to_numpy(float, na_value=np.nan))
    codes, distinct = series.factorize()
    text = _defused(pd.Series(distinct)).astype("str")
    needs_quotes = text.str.contains(f'["\r\n{separator}]')
    text[needs_quotes] = '"' + text[needs_quotes].str.replace('"', '""') + '"'
    return pa.array(text, pa.string()).take(pa.array(codes, mask=codes < 0))


def _defused(series: pd.Series) -> pd.Series:
    """With an apostrophe before text that a spreadsheet would run as a formula."""
    if series.dtype.kind != "O":
        return series
    text = series.astype("str")
    return text.mask(text.str.match(_FORMULA) & ~text.str.fullmatch(_NUMBER), "'" + text)
