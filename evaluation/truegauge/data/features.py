"""Which columns are features, and of which type."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from truegauge.arrays import Floats
from truegauge.data.columns import ROW_NAMES
from truegauge.data.finding import Finding
from truegauge.data.numbers import Decimal, is_boolean, not_a_number, parse_numbers
from truegauge.data.schema import Spare
from truegauge.data.spare import learn_dates, left_out
from truegauge.data.text import as_text, bad_cell, has_variants, holds_words, usual_spellings
from truegauge.data.times import looks_like_dates
from truegauge.wording import listed

_FEW_VALUES = 20  # up to this many different values, a column is never an id or free text
_NEARLY_ALL = 0.95
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^(index|key)$)|[a-z](Id|ID)$")
_LEDGER_NEGATIVE = r"\([\d.,]+\)|[\d.,]+-"

# For each finding: what the columns are, and the next step.
_FINDINGS = {
    "mixed_column": (
        "Read as categories, as they mix numbers and text",
        "If the text stands for no value, list it in `missing`. Otherwise list them in `categorical`.",
    ),
    "infinite_values": ("Infinite values are read as missing in", "Cap them, if they mean 'very large'."),
    "ambiguous_numbers": (
        "A point is read as the decimal mark, but could as well mark thousands, in",
        'Set `decimal` (--decimal) to "." to confirm, or to "," if 1.234 is over a thousand.',
    ),
    "merged_spellings": (
        "Values that differ only in letter case or spacing are read as one category in",
        "Rename them if they are different things.",
    ),
}


@dataclass
class Features:
    numeric: list[str] = field(default_factory=list)
    boolean: list[str] = field(default_factory=list)
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    spare: list[Spare] = field(default_factory=list)
    noted: dict[str, list[str]] = field(default_factory=dict)  # columns by finding code

    def note(self, code: str, name: str) -> None:
        self.noted.setdefault(code, []).append(name)

    def add_numeric(self, name: str, numbers: Floats) -> None:
        self.numeric.append(name)
        if is_boolean(numbers):
            self.boolean.append(name)
        if np.isinf(numbers).any():
            self.note("infinite_values", name)

    def add_categorical(self, text: pd.Series) -> None:
        self.categories[text.name] = usual_spellings(text)
        if has_variants(text):
            self.note("merged_spellings", text.name)

    @property
    def findings(self) -> list[Finding]:
        return left_out(self.spare) + [
            Finding(code, f"{what}: {listed(self.noted[code], most=20)}.", next_step)
            for code, (what, next_step) in _FINDINGS.items()
            if code in self.noted
        ]


def learn_features(
    frame: pd.DataFrame,
    *,
    numeric: Sequence[str],
    categorical: Sequence[str],
    decimal: Decimal | None,
    missing: Sequence[str],
    date_format: str | None = None,
) -> Features:
    """Types every column of the frame, or keeps it as a spare. The columns named are kept, with that type."""
    features = Features()
    as_numbers, as_categories = set(numeric), set(categorical)
    for name, series in frame.items():
        if name in as_numbers:
            features.add_numeric(name, parse_numbers(series, decimal, missing=missing)[0])
        elif name in as_categories:
            features.add_categorical(as_text(series, missing=missing))
        elif name == ROW_NAMES:
            features.spare.append(Spare(name=name, kind="text", reason="id_like_column"))
        elif series.dtype.kind in "OM" and looks_like_dates(series):
            features.spare.append(learn_dates(series, date_format, missing))
        else:
            _learn_column(features, series, decimal, missing)
    return features


def _learn_column(
    features: Features, series: pd.Series, decimal: Decimal | None, missing: Sequence[str]
) -> None:
    name = series.name
    numbers, unread = parse_numbers(series, decimal, missing=missing)
    finite = numbers[np.isfinite(numbers)]
    if not unread.any():
        if not len(finite):
            features.spare.append(Spare(name=name, kind="number", reason="empty_column"))
        elif _is_id(name, finite):
            features.spare.append(Spare(name=name, kind="number", reason="id_like_column"))
        else:
            features.add_numeric(name, numbers)
        return

    text = as_text(series, missing=missing)
    number_share = len(finite) / (len(finite) + unread.sum())
    distinct = text.nunique()
    if is_boolean(numbers) and text[unread].str.lower().isin(("true", "false")).all():
        features.add_numeric(name, numbers)
    elif distinct > _FEW_VALUES and len(finite) and text[unread].str.fullmatch(_LEDGER_NEGATIVE).all():
        remedy = "Write it with a minus sign in front. If the column holds codes, list it in `categorical`."
        raise bad_cell(series, unread, "which looks like a negative number in a ledger.", remedy)
    elif (
        distinct > _FEW_VALUES
        and not _ID_NAME.search(name)
        and (number_share >= _NEARLY_ALL or (number_share > 0.5 and text[unread].nunique() <= 2))
    ):
        raise not_a_number(
            series, unread, " If the column holds codes, list it in `categorical` or `ignore`."
        )
    elif distinct > max(_FEW_VALUES, text.count() / 2):
        is_id = _ID_NAME.search(name) or (distinct == text.count() and not holds_words(text))
        features.spare.append(
            Spare(name=name, kind="text", reason="id_like_column" if is_id else "free_text_column")
        )
    else:
        features.add_categorical(text)
        if number_share > 0.5:
            features.note("mixed_column", name)


def _is_id(name: str, numbers: Floats) -> bool:
    """Whole numbers that count the rows, or that mostly differ and are called an id."""
    if len(numbers) <= _FEW_VALUES or (numbers != numbers.round()).any():
        return False
    distinct = len(pd.unique(numbers))
    if _ID_NAME.search(name):
        return distinct > len(numbers) / 2
    counts_up = (np.diff(numbers) == 1).mean() > 0.5 or distinct >= _NEARLY_ALL * (np.ptp(numbers) + 1)
    return distinct == len(numbers) and bool(counts_up or re.search(r"(?i)(?<!pa)(?<!b)id$", name))
