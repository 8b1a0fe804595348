"""From rows of text cells, as in a CSV file or a sheet, to a frame of text columns."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice

import pandas as pd
import pyarrow as pa

from truegauge.data.columns import name_key, unique_names
from truegauge.data.limits import check_size
from truegauge.errors import InputError

Row = list[str]
Line = tuple[int, Row]  # a row with its line number

HEAD_ROWS = 50  # the header is looked for in this many rows
_CELLS_PER_CHUNK = 200_000


def is_blank(row: Row) -> bool:
    return not (row and (row[0].strip() or "".join(row).strip()))


def named(row: Row, expect: Collection[str]) -> int:
    """How many of the expected names, given as keys, the row holds."""
    return len({name_key(cell) for cell in row}.intersection(expect)) if expect else 0


def usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width] * width, width))


def to_frame(lines: Iterable[Line], *, header: bool, expect: Collection[str]) -> pd.DataFrame:
    """Finds the header among the first rows, and reads the rows below it."""
    filled = (line for line in lines if not is_blank(line[1]))
    head = list(islice(filled, HEAD_ROWS))
    if not head:
        raise InputError("It is empty.")
    rows = [row for _, row in head]
    if not header:
        return collect(chain(head, filled), [str(position + 1) for position in range(usual_width(rows))])
    start = _header_position(rows, expect)
    names, below = rows[start], rows[start + 1 :]
    if below and all(len(row) == len(names) + 1 for row in below):
        if not any(row[-1].strip() for row in below) and not _numbered(below):
            names = [*names, ""]
        elif len({row[0] for row in below}) == len(below) > 1 and (_numbered(below) or _worded(below)):
            names = ["", *names]  # R writes row names without a heading
    frame = collect(chain(head[start + 1 :], filled), names, repeated_header=rows[start])
    unnamed = [column for column, name in zip(frame.columns, names, strict=True) if not name.strip()]
    return frame.drop(columns=[column for column in unnamed if not frame[column].str.strip().any()])


def collect(lines: Iterable[Line], names: Row, repeated_header: Row | None = None) -> pd.DataFrame:
    """Text columns, built in chunks so that few Python strings exist at once."""
    check_size(0, len(names))
    chunks: list[list[pa.Array]] = [[] for _ in names]
    count = 0
    for cells in _chunks(lines, len(names), repeated_header):
        count += len(cells) // len(names)
        check_size(count, len(names))
        for position, column in enumerate(chunks):
            column.append(pa.array(cells[position :: len(names)], pa.large_string()))
    columns = (pd.array(pa.chunked_array(column, pa.large_string()), dtype="str") for column in chunks)
    return pd.DataFrame(dict(zip(unique_names(names), columns, strict=True)), copy=False)


def _chunks(lines: Iterable[Line], width: int, repeated_header: Row | None) -> Iterator[Row]:
    cells: Row = []
    size = max(_CELLS_PER_CHUNK, 200 * width)
    for number, row in lines:
        if len(row) != width:
            if row == repeated_header:
                continue
            if len(row) < width or not is_blank(row[width:]):
                raise _ragged(number, len(row), width)
            row = row[:width]
        elif row == repeated_header:
            continue  # files joined end to end
        cells += row
        if len(cells) >= size:
            yield cells
            cells = []
    yield cells


def _ragged(line: int, fields: int, width: int) -> InputError:
    if fields < width:
        cause = "The file may be cut short or still being written; if the line is a note, remove it."
    else:
        cause = "Put values that hold the separator in quotes, or set `separator` (--separator)."
    return InputError(
        f"Line {line} has {fields} field{'s' * (fields != 1)}, but the table has {width}. {cause}"
    )


def _header_position(rows: Sequence[Row], expect: Collection[str]) -> int:
    """The first row that names the most expected columns and is not a narrow title."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    wide = [position for position, count in enumerate(filled) if count > usual / 2]
    return max(wide, key=lambda position: named(rows[position], expect))


def _numbered(rows: Sequence[Row]) -> bool:
    return all(row[0].strip().isdigit() for row in rows) and rows[0][0].strip() == "1"


def _worded(rows: Sequence[Row]) -> bool:
    return not any(row[0].strip().isdigit() for row in rows)
