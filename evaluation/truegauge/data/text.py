"""Cells as text, and the spellings that count as the same label."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from truegauge.errors import InputError
from truegauge.wording import shown

# These stand for "no value" among numbers and dates. Among categories, NA and None may be real.
MISSING_MARKS = (
    "?", "-", "--", ".", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "<na>", "\\n",
    "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!",
)  # fmt: skip
TRUTH_PAIRS = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"))
TRUTH = {word: position for pair in TRUTH_PAIRS for position, word in enumerate(pair)}

_PADDING = " \t\r\n\0\u00a0\u200b\u202f\u3000\ufeff"
_PLAIN_PUNCTUATION = str.maketrans("‘’“”–—−", "''\"\"---")
_LETTERS_OF_WORDS = 4  # outside ASCII, in an average cell. An id may have a few, as a prefix
_NULL = pa.scalar(None, pa.large_string())


def cells(series: pd.Series, missing: Sequence[str] = (), *, marks: bool = False) -> pa.ChunkedArray:
    """Trimmed text, null where blank or listed in `missing`, and with `marks` at MISSING_MARKS too."""
    if series.dtype in (object, "category") or series.dtype.kind in "bmM":
        series = _spelled_out(series)
    values = pa.array(series, from_pandas=True)
    values = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    if pa.types.is_floating(values.type):
        # Arrow writes large whole numbers with an exponent, and ids must match their integer form.
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        digits = pc.if_else(whole, values, 0.0).cast(pa.int64(), safe=False).cast(pa.string())
        values = pc.if_else(whole, digits, values.cast(pa.string()))
    text = pc.utf8_trim(values.cast(pa.large_string()), _PADDING)
    absent = ["", *(mark.strip().lower() for mark in missing), *(MISSING_MARKS if marks else ())]
    blank = pc.is_in(pc.utf8_lower(text) if len(absent) > 1 else text, pa.array(absent, pa.large_string()))
    return pc.if_else(blank, _NULL, text) if pc.any(blank).as_py() else text


def _spelled_out(series: pd.Series) -> pd.Series:
    try:
        return series.astype("str")
    except UnicodeDecodeError:  # raw bytes, such as a binary id
        escaped = [v.decode(errors="backslashreplace") if isinstance(v, bytes) else v for v in series]
        return pd.Series(escaped, dtype=object).astype("str")


def as_text(series: pd.Series, *, missing: Sequence[str] = ()) -> pd.Series:
    """Trimmed text, NaN where blank. 7 and 7.0 both give "7", and "007" stays as it is."""
    text = cells(series, missing)
    if pc.any(pc.ends_with(text, ".0")).as_py():
        text = pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")
    return pd.Series(pd.array(text, dtype="str"), index=series.index, name=series.name)


def holds_words(text: pd.Series) -> bool:
    """Whether the cells are wording, and no codes. Japanese, Chinese and Thai put no space between words."""
    values = cells(text).drop_null()
    if pc.any(pc.match_substring_regex(values, r"[\s\p{Zs}]")).as_py():
        return True
    letters = pc.replace_substring_regex(values, r"[[:ascii:]]|[^\p{L}\p{M}]", "")
    return len(pc.unique(letters)) > 1 and pc.mean(pc.utf8_length(letters)).as_py() >= _LETTERS_OF_WORDS


def label_key(label: str) -> str:
    """Equal for labels that differ only in case, spacing, Unicode form or a final period."""
    key = " ".join(unicodedata.normalize("NFKC", label).translate(_PLAIN_PUNCTUATION).casefold().split())
    return re.sub(r"^(-?\d+)[.,]0{1,2}$|(?<=\w)\.$", r"\1", key)


def usual_spellings(text: pd.Series) -> tuple[str, ...]:
    """The commonest spelling of each label, sorted."""
    counts = text.value_counts(sort=False).sort_index().sort_values(kind="stable")
    spellings = {label_key(label): label for label in counts.index.tolist()}
    return tuple(spellings[key] for key in sorted(spellings))


def truth_spellings(labels: Sequence[str]) -> dict[str, str]:
    """Where the labels are a yes and a no, the label that each such word means. Otherwise empty."""
    keys = {label_key(label): label for label in labels}
    by_truth = {TRUTH.get(key): label for key, label in keys.items()}
    initials = {"f", "n"} <= set(keys) or {"t", "y"} <= set(keys)  # of some other words
    if initials or set(by_truth) != {0, 1}:
        return {}
    return {word: by_truth[truth] for word, truth in TRUTH.items()}


def has_variants(text: pd.Series) -> bool:
    """Whether some label is spelled in two ways that a reader could tell apart."""
    labels = {unicodedata.normalize("NFC", label) for label in text.dropna().unique().tolist()}
    return len(set(map(label_key, labels))) < len(labels)


def respell(text: pd.Series, known: Sequence[str]) -> pd.Series:
    """Labels in their known spelling, also True for a known Yes. Others stay as they are."""
    codes, distinct = text.factorize()
    labels = distinct.tolist()
    if set(known).issuperset(labels):
        return text
    spellings = truth_spellings(known) | {label_key(label): label for label in known}
    by_value: dict[Decimal | None, list[str]] = {}
    for label in known:
        by_value.setdefault(_value(label), []).append(label)

    def spelling(label: str) -> str:
        if label_key(label) in spellings:
            return spellings[label_key(label)]
        # A program that took the code 01067 for a number has made it 1067.
        alike = [] if _value(label) is None else by_value.get(_value(label), [])
        return alike[0] if len(alike) == 1 else label

    respelled = pd.array([spelling(label) for label in labels], dtype="str")
    return pd.Series(respelled.take(codes, allow_fill=True), index=text.index, name=text.name)


def _value(label: str) -> Decimal | None:
    return Decimal(label) if re.fullmatch(r"[+-]?\d+(\.\d+)?", label) else None


class BadRows(InputError):
    """A fault in some rows only, so that the others can go on. `rows` are labels in their frame."""

    def __init__(
        self, problem: str, rows: Sequence[int] = (), why: Callable[[int], str] = str, remedy: str = ""
    ) -> None:
        super().__init__(problem, remedy)
        self.rows, self.why = rows, why
        self.column: str | None = None

    def __reduce__(self) -> tuple[type[InputError], tuple[object, ...]]:
        return InputError, (self.problem, self.remedy)


def bad_cell(series: pd.Series, bad: object, problem: str, remedy: str = "") -> BadRows:
    """The error for the first cell that the mask `bad` marks. Rows count from 1, below the header."""
    positions = np.flatnonzero(np.asarray(bad))
    label, value = series.index[positions[0]], series.iloc[positions[0]]
    row = (label if isinstance(label, int | np.integer) else positions[0]) + 1
    others = f" (and {len(positions) - 1:,} more like it)" if len(positions) > 1 else ""
    error = BadRows(
        f"Column {series.name!r} has {_held(value)} in row {row}{others}, {problem}",
        series.index[positions],
        lambda label: f"Column {series.name!r} has {_held(series[label])}, {problem} {remedy}".rstrip(),
        remedy,
    )
    error.column = series.name
    return error


def _held(value: object) -> str:
    return "a blank" if pd.isna(value) is True or not str(value).strip() else shown(value)
