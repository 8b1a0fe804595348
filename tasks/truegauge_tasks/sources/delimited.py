"""Splits delimited text. Python's reader decides what a line means, and Arrow's reads those beyond doubt."""

import csv
from collections import deque
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from truegauge.errors import InputError

Row = list[str]
Line = tuple[int, Row]  # a row with its line number

SEPARATORS = ("\t", ";", "|", ",")  # in a tie the comma loses, since it also marks decimals
POOL = pa.system_memory_pool()  # the default pool wastes a third on many small arrays
_FEW_LINES = 6
_ENDINGS_KEPT = 1_000


class Delimited:
    def __init__(self, text: Iterator[str], separator: str) -> None:
        self._text, self._separator = text, separator
        self._put_back: deque[str] = deque()
        self._last_line = "\n"
        self._start = 0  # the line on which the latest row begins
        self._ending: str | None = None  # that row's last value
        self._endings: set[str] = set()  # those of earlier rows
        self._is_plain, self._plain_lines = separator in SEPARATORS, 0

    def rows(self) -> Iterator[Line]:
        """The rows that `plain_columns` has not taken. A last one that was visibly cut short is refused."""
        reader = csv.reader(self._lines(), delimiter=self._separator, skipinitialspace=True)
        row: Row = []
        end = 0
        for row in reader:
            self._start, end = self._plain_lines + end + 1, reader.line_num
            if row:
                self._note_ending(row[-1])
                yield self._start, row
        if row:
            raise InputError(
                f"Line {self._start} opens a quote that is never closed.", "The file may be cut short."
            )
        if self._start > _FEW_LINES and self._is_cut():
            raise InputError(
                f"Line {self._start - 1} stops in its last value, as if the file were cut short or still "
                "being written.",
                "If the line is whole, end it with a line break.",
            )

    def plain_columns(self, after: int, count: int, width: int, header: Row | None) -> list[pa.Array] | None:
        """The `count` rows that follow the one on line `after`, as columns. None leaves them to `rows`."""
        if not self._is_plain or after != self._start:
            return None
        # With one line more, since Arrow accepts a quote that is still open at the end.
        self._put_back.extend(islice(self._text, count + 1 - len(self._put_back)))
        columns = _split(self._put_back, self._separator, width) if len(self._put_back) > count else None
        if columns is None or not _are_data(columns, header):
            self._is_plain = False
            return None
        self._put_back = deque([self._put_back[-1]])
        self._plain_lines += count
        endings = pc.unique(columns[-1][:count])
        for ending in endings[:_ENDINGS_KEPT].to_pylist() + endings.filter(pc.equal(endings, "")).to_pylist():
            self._note_ending(ending)
        return [column[:count] for column in columns]

    def _lines(self) -> Iterator[str]:
        while (line := self._put_back.popleft() if self._put_back else next(self._text, None)) is not None:
            self._last_line = line
            yield line
        yield "\n"  # gives an empty row, unless an open quote swallows it

    def _note_ending(self, ending: str) -> None:
        if self._ending is not None and (len(self._endings) < _ENDINGS_KEPT or not self._ending):
            self._endings.add(self._ending)
        self._ending = ending

    def _is_cut(self) -> bool:
        """Whether the last value is new, and begins an earlier one. Of a number, that proves nothing."""
        line, value = self._last_line, self._ending
        if value is None or line.endswith(("\n", "\r", '"')) or not line.strip(self._separator + " "):
            return False
        is_new_word = value not in self._endings and not value[-1:].isdigit()
        return is_new_word and any(earlier.startswith(value) for earlier in self._endings)


def _split(lines: deque[str], separator: str, width: int) -> list[pa.Array] | None:
    """The columns, if each line is one row of that width that Python would split in the same way."""
    names = [str(position) for position in range(width)]
    text = "".join(["\n", *lines]).encode(errors="surrogatepass")  # at the start, Arrow would drop a BOM
    if b"\0" in text:
        return None
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(text),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=min(len(text), 1 << 30)),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != len(lines):
        return None
    columns = [pa.concat_arrays(column.chunks, POOL) for column in table.columns]  # copies without spare room
    is_padded = b" " in text and any(pc.starts_with(column, " ").true_count for column in columns)
    return None if is_padded else columns


def _are_data(columns: list[pa.Array], header: Row | None) -> bool:
    """Whether some column shows that no row is blank, and some that none repeats the header."""
    if header and all(
        pc.equal(column, name).true_count for column, name in zip(columns, header, strict=False)
    ):
        return False
    return any(not pc.match_substring_regex(column, "[0-9A-Za-z]").false_count for column in columns)
