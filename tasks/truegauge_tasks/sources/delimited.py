"""CSV, TSV and the like."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice

import pandas as pd

from truegauge.config.data import DataSettings
from truegauge.data.limits import LONGEST_LINE
from truegauge.errors import InputError
from truegauge_tasks.sources.grid import HEAD_ROWS, Line, Row, is_blank, named, to_frames, usual_width

# In a tie the comma loses, since it also marks decimals.
_SEPARATORS = "\t;|,"
_FEW_LINES = 6
_ENDINGS_KEPT = 1_000

# The default refuses long texts, and wide lines tried with the wrong separator.
csv.field_size_limit(LONGEST_LINE)


def read_delimited(
    text: Iterator[str],
    settings: DataSettings,
    expect: Collection[str],
    *,
    ragged: dict[int, str] | None,
    in_parts: bool,
) -> Iterator[pd.DataFrame]:
    head = [line.removeprefix("\ufeff") for line in islice(text, HEAD_ROWS)]
    if not head:
        raise InputError("It is empty.")
    if head[0].count("\0") > len(head[0]) / 4:
        raise InputError("It is not text in this encoding. If it is UTF-16, set `encoding` (--encoding).")
    separator = settings.separator
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', head[0], re.IGNORECASE):
        separator = separator or declared[1]
        head[0] = "\n"  # blanked, so that lines keep their numbers
    separator = separator or _find_separator(head, expect)
    # Between commas, a surplus field may be a decimal comma. R puts its row names in quotes.
    row_names = separator != "," or bool(re.match(r'"[^"]*",', head[min(1, len(head) - 1)]))
    lines = _lines(chain(head, text), separator)
    return to_frames(
        lines,
        header=settings.header,
        expect=expect,
        row_names=row_names,
        verbatim=ragged is not None,
        ragged=ragged,
        in_parts=in_parts,
    )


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

    best = max(_SEPARATORS, key=fit)
    return " " if fit(best) == (0, 0) and fit(" ")[0] else best


def _lines(text: Iterable[str], separator: str) -> Iterator[Line]:
    """The rows, refusing a last one that was visibly cut short."""
    last_line = "\n"

    def watched() -> Iterator[str]:
        nonlocal last_line
        for last_line in text:  # noqa: UP028
            yield last_line
        yield "\n"  # gives an empty row, unless an open quote swallows it

    reader = csv.reader(watched(), delimiter=separator, skipinitialspace=True)
    row: Row = []
    endings: set[str] = set()  # the last values of earlier rows
    ending, start, end = None, 0, 0
    for row in reader:
        start, end = end + 1, reader.line_num
        if row:
            if ending is not None and (len(endings) < _ENDINGS_KEPT or not ending):
                endings.add(ending)
            ending = row[-1]
            yield start, row
    if row:
        raise InputError(f"Line {start} opens a quote that is never closed. The file may be cut short.")
    unfinished = not last_line.endswith(("\n", "\r", '"')) and last_line.strip(separator + " ")
    if unfinished and start > _FEW_LINES and ending is not None and _is_cut(ending, endings):
        raise InputError(
            f"Line {start - 1} stops in its last value, as if the file were cut short or still being "
            "written. If the line is whole, end it with a line break."
        )


def _is_cut(value: str, earlier: set[str]) -> bool:
    """Whether a value is new, and the start of an earlier one. Of a number, that proves nothing."""
    return value not in earlier and not value[-1:].isdigit() and any(e.startswith(value) for e in earlier)
