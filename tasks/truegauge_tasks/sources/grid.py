"""CSV and the like, and any other rows of text cells such as a sheet, as frames of text columns."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from truegauge.config.data import DataSettings
from truegauge.data.columns import is_number, name_key, unique_names
from truegauge.data.limits import LONGEST_LINE, check_size, part_rows
from truegauge.data.text import as_text
from truegauge.errors import InputError
from truegauge.wording import counted
from truegauge_tasks.sources.delimited import POOL, SEPARATORS, Delimited, Line, Row

# The default refuses long texts, and wide lines tried with the wrong separator.
csv.field_size_limit(LONGEST_LINE)

HEAD_ROWS = 50  # the header is looked for in this many rows
_CELLS_PER_CHUNK = 200_000
_CELLS_KEPT_AS_TEXT = 1_000_000
_LONG_DECIMAL = r"^-?\d{1,6}\.\d{4}"


@dataclass
class LastLine:
    """Of a file whose writer may not have finished."""

    may_grow: bool = False  # then it is left unread if it lacks its line break
    lacks_end: bool = False  # as reading found

    @property
    def waits(self) -> bool:
        return self.may_grow and self.lacks_end

    def note(self, lines_before: int, line: str) -> None:
        self.lacks_end = lines_before > 0 and not line.endswith(("\n", "\r"))

    def whole_lines(self, text: Iterator[str]) -> Iterator[str]:
        for number, line in enumerate(text):
            self.note(number, line)
            if self.waits:
                return
            yield line


@dataclass(frozen=True)
class ReadOptions:
    settings: DataSettings
    expect: Sequence[str] = ()  # columns that tell the header from a title
    columns: Sequence[str] | None = None  # the others may be left unread
    in_parts: bool = False
    ragged: dict[int, str] | None = None  # collects lines of another width by their row, or they are an error
    last_line: LastLine | None = None

    @cached_property
    def name_keys(self) -> set[str]:
        return {name_key(column) for column in (*self.expect, *(self.columns or ()))}


def read_delimited(text: Iterator[str], options: ReadOptions) -> Iterator[pd.DataFrame]:
    if options.last_line is not None:
        text = options.last_line.whole_lines(text)
    head = [line.removeprefix("\ufeff") for line in islice(text, HEAD_ROWS)]
    if not head:
        raise InputError("It is empty.")
    if head[0].count("\0") > len(head[0]) / 4:
        raise InputError("It is not text in this encoding.", "If it is UTF-16, set `encoding` (--encoding).")
    separator = options.settings.separator
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', head[0], re.IGNORECASE):
        separator = separator or declared[1]
        head[0] = "\n"  # blanked, so that lines keep their numbers
    separator = separator or _find_separator(head, options.name_keys)
    # Between commas, a surplus field may be a decimal comma. R puts its row names in quotes.
    row_names = separator != "," or bool(re.match(r'"[^"]*",', head[min(1, len(head) - 1)]))
    source = Delimited(chain(head, text), separator)
    return to_frames(source.rows(), options, row_names=row_names, source=source)


def _find_separator(head: list[str], expect: Collection[str]) -> str:
    """The one that reveals the expected names, and splits the most lines alike."""

    def fit(separator: str) -> tuple[int, int]:
        rows = [
            row for row in csv.reader(head, delimiter=separator, skipinitialspace=True) if not is_blank(row)
        ]
        width = usual_width(rows) if rows else 1
        if width == 1:
            return 0, 0
        names = max((named(row, expect) for row in rows if len(row) > 1), default=0)
        return names, sum(len(row) == width for row in rows)

    best = max(SEPARATORS, key=fit)
    spaces_reveal_names = fit(best) == (0, 0) and fit(" ")[0] > 0
    return " " if spaces_reveal_names else best


def is_blank(row: Row) -> bool:
    return not (row and (row[0].strip() or "".join(row).strip()))


def _is_dashes(row: Row) -> bool:
    return not "".join(row).strip("-–— []()")


def named(row: Row, expect: Collection[str]) -> int:
    """How many of the expected names, given as keys, the row holds."""
    return len({name_key(cell) for cell in row}.intersection(expect)) if expect else 0


def usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width] * width, width))


def to_frames(
    lines: Iterable[Line], options: ReadOptions, *, row_names: bool = False, source: Delimited | None = None
) -> Iterator[pd.DataFrame]:
    """Finds the header among the first rows, and reads the rows below it.

    With `row_names`, rows that are all one field longer than the header begin with R's row names.
    `source` is the text that the lines come from, if they are delimited.
    """
    filled = (line for line in lines if not is_blank(line[1]))
    head = list(islice(filled, HEAD_ROWS))
    if not head:
        raise InputError("It is empty.")
    rows = [row for _, row in head]
    if not options.settings.header:
        numbered = [str(position + 1) for position in range(usual_width(rows))]
        yield from collect(chain(head, filled), numbered, options, source=source)
        return
    start = _header_position(rows, options.name_keys)
    names, below = rows[start], rows[start + 1 :]
    if below and is_blank(names[usual_width(below) :]):
        names = names[: usual_width(below)]
    longer = all(len(row) == len(names) + 1 for row in below) and any(row[-1].strip() for row in below)
    if row_names and longer and len({row[0] for row in below}) == len(below):
        names = ["", *names]
    # A row of units that has none, or a rule under the header. Real rows of dashes would not come just once.
    has_rule = len(names) > 1 and [at for at, row in enumerate(below) if _is_dashes(row)] == [0]
    body = chain(head[start + 1 + has_rule :], filled)
    for frame in collect(body, names, options, rows[start], source=source):
        unnamed = [column for column, name in zip(frame.columns, names, strict=True) if not name.strip()]
        empty = [column for column in unnamed if as_text(frame[column]).isna().all()]
        yield frame.drop(columns=empty) if empty else frame


def collect(
    lines: Iterable[Line],
    names: Row,
    options: ReadOptions,
    header: Row | None = None,
    *,
    source: Delimited | None = None,
) -> Iterator[pd.DataFrame]:
    """One frame, or one for each part. Built in chunks, so that few Python strings exist at once."""
    check_size(0, len(names))
    columns: list[list[pa.Array]] = [[] for _ in names]
    count, compact = 0, source is not None and not options.in_parts

    def frame() -> pd.DataFrame:
        return pd.DataFrame(dict(zip(unique_names(names), map(_joined, columns), strict=True)), copy=False)

    for chunk in _chunks(lines, len(names), header, options.ragged, source):
        if options.in_parts and len(chunk[0]) and count >= part_rows(len(names)):
            yield frame()
            columns, count = [[] for _ in names], 0
        count += len(chunk[0])
        check_size(count, len(names))
        large = compact and count * len(names) > _CELLS_KEPT_AS_TEXT
        for chunks, text in zip(columns, chunk, strict=True):
            chunks.append(_compacted(text) if large else text)
    yield frame()


def _compacted(text: pa.Array) -> pa.Array:
    """Long decimals as floats, in a fraction of the memory. No id or label looks like them."""
    share = pc.mean(pc.match_substring_regex(text[:100], _LONG_DECIMAL)).as_py() or 0
    return _as_floats(text) if share > 0.5 else text


def _as_floats(chunk: pa.Array) -> pa.Array:
    """The chunk as it is, if it holds anything but plain numbers and blanks."""
    if chunk.type == pa.float64():
        return chunk
    try:
        return pc.if_else(pc.equal(chunk, ""), None, chunk).cast(pa.float64())
    except pa.ArrowInvalid:
        return chunk


def _joined(chunks: list[pa.Array]) -> pd.api.extensions.ExtensionArray:
    if any(chunk.type == pa.float64() for chunk in chunks):
        floats = [_as_floats(chunk) for chunk in chunks]
        if all(chunk.type == pa.float64() for chunk in floats):
            return pd.arrays.ArrowExtensionArray(pa.chunked_array(floats))
    return pd.array(pa.chunked_array([chunk.cast(pa.large_string()) for chunk in chunks]), dtype="str")


def _chunks(
    lines: Iterable[Line],
    width: int,
    header: Row | None,
    ragged: dict[int, str] | None,
    source: Delimited | None,
) -> Iterator[list[pa.Array]]:
    cells: Row = []
    size = min(max(_CELLS_PER_CHUNK, 200 * width), part_rows(width) * width)
    done, last_row_error = 0, None
    for number, row in lines:
        if row == header:
            continue  # files joined end to end
        last_row_error = None
        if len(row) != width:
            if len(row) < width or not is_blank(row[width:]):
                error = _ragged(number, len(row), width)
                if ragged is None:
                    raise error
                # A short line that others follow was not cut short, which the remedy is about.
                is_short = len(row) < width
                ragged[done + len(cells) // width] = error.problem if is_short else str(error)
                last_row_error = error if is_short else None
                row = [*row[: width - 1], " ".join(row[width - 1 :]), *[""] * width]
            row = row[:width]
        cells += row
        if len(cells) >= size:
            yield _columns(cells, width)
            count = len(cells) // width
            cells, done = [], done + count
            while source and (columns := source.plain_columns(number, count, width, header)):
                yield columns
                done, last_row_error = done + count, None
    if last_row_error is not None:  # the rest of that line may be on its way
        raise last_row_error
    yield _columns(cells, width)


def _columns(cells: Row, width: int) -> list[pa.Array]:
    return [
        pa.array(cells[position::width], pa.large_string(), memory_pool=POOL) for position in range(width)
    ]


def _ragged(line: int, fields: int, width: int) -> InputError:
    remedy = "Put values that hold the separator in quotes, or set `separator` (--separator)."
    if fields < width:
        remedy = "The file may be cut short or still being written; if the line is a note, remove it."
    return InputError(f"Line {line} has {counted(fields, 'field')}, but the table has {width}.", remedy)


def _header_position(rows: Sequence[Row], expect: Collection[str]) -> int:
    """The first row that names the most expected columns and is not a narrow title."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    wide = [position for position, count in enumerate(filled) if count > usual / 2]
    best = max(wide, key=lambda position: named(rows[position], expect))
    # In a file without a header, a value may happen to equal the one name that is expected.
    is_data = named(rows[best], expect) == 1 and all(any(map(is_number, rows[at])) for at in (wide[0], best))
    return wide[0] if is_data and filled[wide[0]] >= filled[best] else best
