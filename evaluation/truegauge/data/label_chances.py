"""The column that holds each row's chance of getting a label."""

import numpy as np

from truegauge.arrays import Floats
from truegauge.data.columns import match_columns
from truegauge.data.dataset import Dataset
from truegauge.data.numbers import as_numbers
from truegauge.data.table import Table
from truegauge.data.text import bad_cell


def read_chances(table: Table, column: str | None) -> Floats | None:
    """NaN where a cell is blank. None if the table lacks that column."""
    found = match_columns(table.cells.columns, [column] if column else [])
    if not found:
        return None
    cells = table.cells[found[str(column)]]
    chances = as_numbers(cells, table.notation.decimal, missing=table.notation.missing)
    outside = (chances < 0) | (chances > 1)
    if outside.any():
        raise bad_cell(cells, outside, "but a label chance must be from 0 to 1, such as 0.1 for one in ten.")
    return np.asarray(chances, float)


def weighted_history(history: Dataset, table: Table, column: str | None) -> Dataset:
    """A history that was exported from production has that column too. `table` holds the same rows."""
    return history.by_chance(read_chances(table, column))
