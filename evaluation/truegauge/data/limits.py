"""The largest tables that are accepted."""

from truegauge.errors import InputError

MOST_ROWS = 20_000_000
MOST_COLUMNS = 10_000
MOST_CLASSES = 1_000
LONGEST_LINE, LONGEST_ARRAY = 10_000_000, 250_000_000  # characters; the second of a JSON array
LONGEST_ID = 2_600  # bytes; with its time, it must fit in an index of PostgreSQL's

# What is held at once of a table that is read in parts.
PART_ROWS, PART_CELLS = 200_000, 4_000_000


def part_rows(columns: int) -> int:
    return max(min(PART_ROWS, PART_CELLS // max(columns, 1)), 1)


def check_size(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(
            f"The table has {columns:,} columns, and the limit is {MOST_COLUMNS:,}.", "Export fewer columns."
        )
    if rows > MOST_ROWS:
        raise InputError(f"The table has more than {MOST_ROWS:,} rows, which is the limit.", "Use a sample.")
