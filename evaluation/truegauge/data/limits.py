"""The largest tables that are accepted."""

from truegauge.errors import InputError

MOST_ROWS = 20_000_000
MOST_COLUMNS = 10_000
MOST_CLASSES = 1_000


def check_size(rows: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(
            f"The table has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. Export fewer columns."
        )
    if rows > MOST_ROWS:
        raise InputError(f"The table has more than {MOST_ROWS:,} rows, which is the limit. Use a sample.")
