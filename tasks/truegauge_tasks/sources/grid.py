"""From rows of text cells, as in a CSV file or a sheet, to a frame of text columns."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from truegauge.data.columns import is_number, name_key, unique_names
from truegauge.data.limits import check_size, part_rows
from truegauge.data.text import as_text
from truegauge.errors import InputError

Row = list[str]
Line = tuple[int, Row]  # a row with its line number

HEAD_ROWS = 50  # the header is looked for in this many rows
_CELLS_PER_CHUNK = 200_000
_CELLS_KEPT_AS_TEXT = 1_000_000
_POOL = pa.system_memory_pool()  # the default pool wastes a third on many small arrays
_LONG_DECIMAL = r"^-?\d{1,6}\.\d{4}"


def is_blank(row: Row) -> bool:
    return not (row and (row[0].strip() or "".join(row).strip()))


def named(row: Row, expect: Collection[str]) -> int:
    """How many of the expected names, given as keys, the row holds."""
    return len({name_key(cell) for cell in row}.intersection(expect)) if expect else 0


def usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width] * width, width))


def to_frames(
    lines: Iterable[Line],
    *,
    header: bool,
    expect: Collection[str],
    row_names: bool = False,
    verbatim: bool = False,
    ragged: dict[int, str] | None = None,
    in_parts: bool = False,
) -> Iterator[pd.DataFrame]:
    """Finds the header among the first rows, and reads the rows below it.

    With `row_names`, rows that are all one field longer than the header begin with R's row names.
    Unless `verbatim`, a large table's columns of long decimals become floats, to save memory.
    Lines of another width are an error, or with `ragged` are noted there by their row.
    """
    filled = (line for line in lines if not is_blank(line[1]))
    head = list(islice(filled, HEAD_ROWS))
    if not head:
        raise InputError("It is empty.")
    rows = [row for _, row in head]
    if not header:
        numbered = [str(position + 1) for position in range(usual_width(rows))]
        yield from collect(chain(head, filled), numbered, verbatim=verbatim, ragged=ragged, in_parts=in_parts)
        return
    start = _header_position(rows, expect)
    names, below = rows[start], rows[start + 1 :]
    if below and is_blank(names[usual_width(below) :]):
        names = names[: usual_width(below)]
    longer = all(len(row) == len(names) + 1 for row in below) and any(row[-1].strip() for row in below)
    if row_names and longer and len({row[0] for row in below}) == len(below):
        names = ["", *names]
    body = chain(head[start + 1 :], filled)
    for frame in collect(body, names, rows[start], verbatim=verbatim, ragged=ragged, in_parts=in_parts):
        unnamed = [column for column, name in zip(frame.columns, names, strict=True) if not name.strip()]
        empty = [column for column in unnamed if as_text(frame[column]).isna().all()]
        yield frame.drop(columns=empty) if empty else frame


def collect(
    lines: Iterable[Line],
    names: Row,
    repeated_header: Row | None = None,
    *,
    verbatim: bool = True,
    ragged: dict[int, str] | None = None,
    in_parts: bool = False,
) -> Iterator[pd.DataFrame]:
    """One frame, or one for each part. Built in chunks, so that few Python strings exist at once."""
    check_size(0, len(names))
    columns: list[list[pa.Array]] = [[] for _ in names]
    count = 0

    def frame() -> pd.DataFrame:
        return pd.DataFrame(dict(zip(unique_names(names), map(_joined, columns), strict=True)), copy=False)

    for cells in _chunks(lines, len(names), repeated_header, ragged):
        if in_parts and cells and count >= part_rows(len(names)):
            yield frame()
            columns, count = [[] for _ in names], 0
        count += len(cells) // len(names)
        check_size(count, len(names))
        large = not (verbatim or in_parts) and count * len(names) > _CELLS_KEPT_AS_TEXT
        for position, chunks in enumerate(columns):
            text = pa.array(cells[position :: len(names)], pa.large_string(), memory_pool=_POOL)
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
    lines: Iterable[Line], width: int, repeated_header: Row | None, ragged: dict[int, str] | None
) -> Iterator[Row]:
    cells: Row = []
    size = min(max(_CELLS_PER_CHUNK, 200 * width), part_rows(width) * width)
    done, last_row_error = 0, None
    for number, row in lines:
        if row == repeated_header:
            continue  # files joined end to end
        last_row_error = None
        if len(row) != width:
            if len(row) < width or not is_blank(row[width:]):
                error = _ragged(number, len(row), width)
                if ragged is None:
                    raise error
                ragged[done + len(cells) // width] = str(error).partition(" The file may")[0]
                last_row_error = error if len(row) < width else None
                row = [*row[: width - 1], " ".join(row[width - 1 :]), *[""] * width]
            row = row[:width]
        cells += row
        if len(cells) >= size:
            yield cells
            cells, done = [], done + len(cells) // width
    if last_row_error is not None:  # the rest of that line may be on its way
        raise last_row_error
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
    best = max(wide, key=lambda position: named(rows[position], expect))
    # In a file without a header, a value may happen to equal the one name that is expected.
    is_data = named(rows[best], expect) == 1 and all(any(map(is_number, rows[at])) for at in (wide[0], best))
    return wide[0] if is_data and filled[wide[0]] >= filled[best] else best
