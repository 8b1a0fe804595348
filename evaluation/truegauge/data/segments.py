"""How a column divides rows into segments. `evaluate`, `gate` and `ab` share this rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, Ints
from truegauge.data.numbers import Decimal, parse_numbers
from truegauge.data.text import as_text, label_key
from truegauge.wording import number

BLANK, OTHER = "(missing)", "(other)"
MOST_VALUES = 30

_CALENDAR = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october",
    "november", "december", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday",
)  # fmt: skip
_IN_CALENDAR = {name[:letters]: at for at, name in enumerate(_CALENDAR) for letters in (3, 4, None)}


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

    def members(self) -> list[tuple[str, Ints]]:
        """Each label that has rows, with their positions."""
        found = pd.Series(self.codes).groupby(self.codes).indices
        return [(self.labels[code], found[code]) for code in sorted(found)]


def segments_in(column: pd.Series, decimal: Decimal | None = None, missing: Sequence[str] = ()) -> Categories:
    """A segment for each value. Many numbers are cut at their quartiles, unless their type is `category`."""
    if column.dtype == "category" or column.nunique() <= MOST_VALUES:
        return categories_in(column, missing)
    numbers, is_word = parse_numbers(column, decimal, missing=missing)
    is_number = ~np.isnan(numbers)
    if is_number.sum() <= is_word.sum():
        return categories_in(column, missing)
    quarters = _quarters(numbers[is_number])
    others = categories_in(column.where(is_word)[~is_number], missing)  # blanks, and words such as "unknown"
    codes = np.empty(len(column), np.int32)
    codes[is_number], codes[~is_number] = quarters.codes, others.codes + len(quarters.labels)
    return Categories(codes, quarters.labels + others.labels)


def categories_in(column: pd.Series, missing: Sequence[str] = ()) -> Categories:
    """Spellings that differ only in case or spacing are one category, spelled as in most rows."""
    codes, distinct = pd.factorize(column)
    texts = as_text(pd.Series(distinct), missing=missing).fillna(BLANK).tolist()
    rows = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]
    keys = [label_key(text) for text in texts]
    spellings = {keys[at]: texts[at] for at in np.argsort(rows, kind="stable")}
    spelled = [*(spellings[key] for key in keys), BLANK]
    labels = [*_in_natural_order(set(spelled) - {BLANK}), BLANK]
    position = {label: at for at, label in enumerate(labels)}
    return Categories(np.array([position[label] for label in spelled], dtype=np.int32)[codes], labels)


def _in_natural_order(labels: set[str]) -> list[str]:
    """Months or weekdays as in the calendar. Otherwise numbers by size, and then words."""
    if all(label.casefold() in _IN_CALENDAR for label in labels):
        return sorted(labels, key=lambda label: (_IN_CALENDAR[label.casefold()], label))

    def place(label: str) -> tuple[float, str]:
        is_number = label.removeprefix("-").replace(".", "", 1).isdecimal()
        return float(label) if is_number else np.inf, label.casefold()

    return sorted(labels, key=place)


def _quarters(values: Floats) -> Categories:
    edges = np.unique(np.quantile(values, [0.25, 0.5, 0.75], method="lower"))
    shown = [number(edge) for edge in edges]
    if len(set(shown)) < len(shown):
        shown = [repr(float(edge)) for edge in edges]
    middle = [f"over {low} to {high}" for low, high in pairwise(shown)]
    return Categories(np.searchsorted(edges, values), [f"up to {shown[0]}", *middle, f"over {shown[-1]}"])
