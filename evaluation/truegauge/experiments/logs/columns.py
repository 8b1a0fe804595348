"""A log's columns as numbers or times."""

import numpy as np
import pandas as pd

from truegauge.arrays import Floats
from truegauge.config.data import DataSettings
from truegauge.data.columns import find_column
from truegauge.data.numbers import Decimal, as_numbers, decimal_mark, parse_numbers
from truegauge.data.text import TRUTH, bad_cell, cells, truth_spellings
from truegauge.data.times import as_times
from truegauge.errors import InputError

PLAIN = DataSettings()  # nothing is said about decimal marks, dates or words for "missing"

_LARGEST_VALUE = 1e90  # its cube must be a float
_ROWS_SAMPLED = 1000


def decimal_of(frame: pd.DataFrame, reading: DataSettings) -> Decimal | None:
    return reading.decimal or decimal_mark(column for _, column in frame.items())


def read_numbers(frame: pd.DataFrame, name: str, reading: DataSettings) -> Floats:
    column = frame[find_column(frame, name)]
    values = as_numbers(column, decimal_of(frame, reading), missing=reading.missing)
    huge = (values > _LARGEST_VALUE) | (values < -_LARGEST_VALUE)
    if huge.any():
        raise bad_cell(column, huge, "which is too large to average. Correct it or leave it blank.")
    return values


def read_total(frame: pd.DataFrame, names: tuple[str, ...], reading: DataSettings) -> Floats:
    """The sum of some columns, row by row."""
    first, *others = (read_numbers(frame, name, reading) for name in names)
    return sum(others, first)


def holds_numbers(column: pd.Series, reading: DataSettings) -> bool:
    """Whether most cells are numbers. A stray word among them is then an error, and not a category."""
    if column.dtype == "category":
        return False
    sample = column.iloc[:: max(len(column) // _ROWS_SAMPLED, 1)]
    numbers, unread = parse_numbers(sample, reading.decimal or ".", missing=reading.missing)
    return bool(np.isfinite(numbers).sum() >= unread.sum())


def holds_truths(column: pd.Series, reading: DataSettings) -> bool:
    """Whether the cells are a yes and a no, as a text file spells a column of booleans."""
    distinct = cells(column, reading.missing, marks=True).unique().drop_null()
    if len(distinct) > len(TRUTH):
        return False
    words = distinct.to_pylist()
    return all(word.lower() in TRUTH for word in words) and bool(truth_spellings(words))


def read_times(frame: pd.DataFrame, name: str, reading: DataSettings) -> tuple[Floats, bool]:
    """Each row's time, NaN where blank, and whether these are dates. Dates count in microseconds."""
    times = as_times(frame[find_column(frame, name)], reading.date_format, missing=reading.missing)
    blank = pd.isna(times)
    if blank.all():
        raise InputError(f"The time column {name!r} is blank.", "Name another, or leave it out.")
    dates = times.dtype.kind == "M"
    return np.where(blank, np.nan, times.view(np.int64) if dates else times), dates
