"""A log's columns as numbers, times or categories."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats
from truegauge.config.data import DataSettings
from truegauge.data.columns import find_column
from truegauge.data.numbers import as_numbers, decimal_mark, parse_numbers
from truegauge.data.text import TRUTH, as_text, bad_cell, cells, label_key, truth_spellings
from truegauge.data.times import as_times
from truegauge.errors import InputError
from truegauge.wording import number

PLAIN = DataSettings()  # nothing is said about decimal marks, dates or words for "missing"
BLANK, OTHER = "(blank)", "(other)"

_LARGEST_VALUE = 1e90  # its cube must be a float
_ROWS_SAMPLED = 1000


def read_numbers(frame: pd.DataFrame, name: str, reading: DataSettings) -> Floats:
    column = frame[find_column(frame, name)]
    decimal = reading.decimal or decimal_mark(other for _, other in frame.items())
    values = as_numbers(column, decimal, missing=reading.missing)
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


@dataclass(frozen=True)
class Categories:
    codes: Array  # positions in `labels`
    labels: list[str]

    def pooled(self, *, most: int, fewest: int = 1, weights: Floats | None = None) -> "Categories":
        """The `most` largest categories that have `fewest` entries or more, and one for all the others."""
        sizes = np.bincount(self.codes, weights, len(self.labels))
        largest = np.argsort(-sizes, kind="stable")[:most]
        kept = np.sort(largest[sizes[largest] >= fewest])
        positions = np.full(len(self.labels), len(kept), dtype=np.int16)
        positions[kept] = np.arange(len(kept))
        return Categories(positions[self.codes], [*(self.labels[at] for at in kept), OTHER])


def read_categories(frame: pd.DataFrame, name: str, reading: DataSettings, *, most: int) -> Categories:
    """Each row's category. Numbers with over `most` values are cut at their quartiles."""
    column = frame[find_column(frame, name)]
    codes, distinct = pd.factorize(column)
    if len(distinct) > most and holds_numbers(column, reading):
        return _quartiles(read_numbers(frame, name, reading))

    # Spellings that differ only in case or spacing are one category, spelled as in most rows.
    texts = as_text(pd.Series(distinct), missing=reading.missing).fillna(BLANK).tolist()
    rows = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]
    keys = [label_key(text) for text in texts]
    spellings = {keys[at]: texts[at] for at in np.argsort(rows, kind="stable")}
    spelled = [*(spellings[key] for key in keys), BLANK]
    labels = sorted(set(spelled), key=_natural_order)
    position = {label: at for at, label in enumerate(labels)}
    return Categories(np.array([position[label] for label in spelled], dtype=np.int32)[codes], labels)


def _natural_order(label: str) -> tuple[bool, float, str]:
    """Numbers by size, then words, then the blank."""
    numeric = label.removeprefix("-").replace(".", "", 1).isdecimal()
    return label == BLANK, float(label) if numeric else np.inf, label.casefold()


def _quartiles(values: Floats) -> Categories:
    blank = np.isnan(values)
    edges = np.unique(np.quantile(values[~blank], [0.25, 0.5, 0.75], method="lower"))
    shown = [number(edge) for edge in edges]
    if len(set(shown)) < len(shown):
        shown = [repr(float(edge)) for edge in edges]
    middle = [f"over {low} to {high}" for low, high in pairwise(shown)]
    labels = [f"up to {shown[0]}", *middle, f"over {shown[-1]}", BLANK]
    return Categories(np.where(blank, len(labels) - 1, np.searchsorted(edges, values)), labels)
