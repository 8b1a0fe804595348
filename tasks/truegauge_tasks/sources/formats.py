"""Parquet, Excel, ARFF and JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, islice
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from truegauge.data.columns import match_columns, unique_names
from truegauge.data.limits import check_size, part_rows
from truegauge.errors import InputError, unknown_name
from truegauge_tasks.sources.delimited import Line
from truegauge_tasks.sources.grid import HEAD_ROWS, LastLine, ReadOptions, collect, named, to_frames

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ARFF_ATTRIBUTE = re.compile(rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)", re.IGNORECASE)
_ARFF_VALUE = re.compile(rf"(?:^|,)\s*({_QUOTED}|[^,]*)")
_RECORDS_PER_CHUNK = 20_000
_EXACT_DIGITS = 15
_BUFFER_BYTES = 1 << 20


def read_parquet(stream: IO[bytes], options: ReadOptions) -> Iterator[pd.DataFrame]:
    columns, in_parts = options.columns, options.in_parts
    try:
        # Unless it is buffered, a row group is read whole, and a file may have only one.
        file = pq.ParquetFile(
            stream,
            buffer_size=_BUFFER_BYTES if in_parts else 0,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",  # in nanoseconds, the year 9999 would wrap round
        )
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        found = match_columns(names, columns or ())
        # When one is missing, all are read, so that the message can name the nearest.
        if columns and len(found) == len(set(columns)):
            names = list(dict.fromkeys(found.values()))
        check_size(0 if in_parts else file.metadata.num_rows, len(names))
        if in_parts and file.metadata.num_rows > part_rows(len(names)):
            batches = file.iter_batches(part_rows(len(names)), columns=names, use_threads=False)
            yield from _read_ahead(_frame(pa.Table.from_batches([batch])) for batch in batches)
        else:
            yield _frame(file.read(names))
    except pa.ArrowException as error:
        raise InputError(f"It is not a whole Parquet file ({error}).") from None


def _read_ahead(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Another thread reads each while the last is worked on."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, frames, None)
        while (frame := coming.result()) is not None:
            coming = reader.submit(next, frames, None)
            yield frame


def read_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pd.DataFrame]:
    """In parts. There is at least one batch, which may be empty."""
    waiting: list[pa.RecordBatch] = []
    count = 0
    for batch in batches:
        if count >= part_rows(batch.num_columns) and len(batch):
            yield _frame(pa.Table.from_batches(waiting))
            waiting, count = [], 0
        waiting.append(batch)
        count += len(batch)
    yield _frame(pa.Table.from_batches(waiting))


def _frame(table: pa.Table) -> pd.DataFrame:
    series = dict(zip(unique_names(table.column_names), map(_series, table.columns), strict=True))
    return pd.DataFrame(series, copy=False)


def _series(column: pa.ChunkedArray) -> pd.Series:
    """Whole numbers never pass through floats, which would round long ids."""
    if pa.types.is_decimal(column.type):
        floats = column.cast(pa.float64())
        is_long = column.type.scale == 0 and column.type.precision > _EXACT_DIGITS
        if is_long or (pc.max(pc.abs(floats)).as_py() or 0) >= 2**53:
            return pc.replace_substring_regex(column.cast(pa.large_string()), r"\.0+$", "").to_pandas()
        return floats.to_pandas()
    if pa.types.is_uint64(column.type) and (pc.max(column).as_py() or 0) >= 2**63:
        return column.cast(pa.large_string()).to_pandas()
    if pa.types.is_uint64(column.type):  # joined to another file's signed numbers, they would be floats
        column = column.cast(pa.int64())
    if column.null_count and pa.types.is_integer(column.type):
        return column.cast(pa.int64()).to_pandas(types_mapper=lambda _: pd.Int64Dtype())
    return column.to_pandas(date_as_object=False)


def read_excel(stream: IO[bytes], options: ReadOptions) -> Iterator[pd.DataFrame]:
    settings, expect = options.settings, options.name_keys
    try:
        book = CalamineWorkbook.from_filelike(stream)
        if settings.sheet and settings.sheet not in book.sheet_names:
            raise unknown_name("sheet", settings.sheet, book.sheet_names)
        names = [settings.sheet] if settings.sheet else book.sheet_names
        every = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
        sheets = {name: sheet for name, sheet in every.items() if sheet.height}
    except CalamineError as error:
        raise InputError(f"It is not a whole Excel workbook ({error}).") from None
    if not sheets:
        raise InputError("It is empty.")

    def lines(name: str) -> Iterator[Line]:
        return enumerate(([_cell(value) for value in row] for row in sheets[name].iter_rows()), 1)

    fits = {name: max(named(row, expect) for _, row in islice(lines(name), HEAD_ROWS)) for name in sheets}
    best = [name for name in sheets if fits[name] == max(fits.values())]
    if len(best) > 1:
        raise InputError(
            f"The table may be on any of the sheets {best}.", "Choose one with `sheet` (--sheet)."
        )
    return to_frames(lines(best[0]), options)


def _cell(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def read_arff(text: Iterable[str], options: ReadOptions) -> Iterator[pd.DataFrame]:
    lines = ((number, line.strip()) for number, line in enumerate(text, 1))
    content = ((number, line) for number, line in lines if line and not line.startswith("%"))
    names = []
    for _, line in content:
        if line.lower().startswith("@data"):
            break
        if attribute := _ARFF_ATTRIBUTE.match(line):
            names.append(_arff_value(attribute[1]))
    if not names:
        raise InputError("It has no @attribute lines, so it is not an ARFF file.")

    def rows() -> Iterator[Line]:
        for number, line in content:
            if line.startswith("{"):
                raise InputError(
                    f"Line {number} is in sparse ARFF, which is not read.", "Save it as dense ARFF."
                )
            yield number, [_arff_value(value.strip()) for value in _ARFF_VALUE.findall(line)]

    return collect(rows(), names, replace(options, ragged=None))


def _arff_value(value: str) -> str:
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return re.sub(r"\\(.)", r"\1", value[1:-1])
    return "" if value == "?" else value


def read_json(text: Iterator[str], options: ReadOptions) -> Iterator[pd.DataFrame]:
    """One object per line, or one array of objects. Numbers stay text, so long ids stay exact."""
    records = _records(text, options.last_line or LastLine())
    frames: list[pd.DataFrame] = []
    names: dict[str, None] = {}  # a record leaves out what is blank, and so may a whole part

    def joined() -> pd.DataFrame:
        frame = pd.concat(frames, ignore_index=True)
        return frame.set_axis(unique_names(frame.columns), axis=1)

    while chunk := list(islice(records, min(_RECORDS_PER_CHUNK, part_rows(len(names))))):
        if options.in_parts and sum(map(len, frames)) >= part_rows(len(names)):
            yield joined()
            frames = []
        names |= dict.fromkeys(chain.from_iterable(chunk))
        check_size(sum(map(len, frames)) + len(chunk), len(names))
        columns = {name: [record.get(name) for record in chunk] for name in names}
        frames.append(
            pd.DataFrame({name: pd.Series(v, dtype=object).astype("str") for name, v in columns.items()})
        )
    if not frames:
        raise InputError("It is empty.")
    yield joined()


def _records(text: Iterator[str], last_line: LastLine) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder(parse_int=str)
    for number, as_written in enumerate(text, 1):
        line = as_written.strip()
        if not line:
            continue
        try:
            value = decoder.decode(line + "\n" + "".join(text) if line.startswith("[") else line)
        except json.JSONDecodeError as error:
            last_line.note(number - 1, as_written)  # a whole object need not wait for its line break
            if last_line.waits:
                return
            raise InputError(
                f"Line {number + error.lineno - 1} is not whole JSON ({error.msg}).",
                "Each line must hold one object; the file may be cut short or still being written.",
            ) from None
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                raise InputError(f"Line {number} holds something other than JSON objects, one per row.")
            yield record
