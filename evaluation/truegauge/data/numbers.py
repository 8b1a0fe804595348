"""Cells as numbers, with either decimal mark."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from truegauge.arrays import Array, Floats
from truegauge.data.text import TRUTH, bad_cell, cells

Decimal = Literal[".", ","]

_ROWS_SAMPLED = 1_000
_THOUSANDS: dict[Decimal, str] = {".": ", '’", ",": ". '’"}
_NUMBER = {
    mark: rf"^[+-]?((\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)(\{mark}\d*)?|\{mark}\d+)(e[+-]?\d+)?$"
    r"|^[+-]?inf(inity)?$"
    for mark, groups in _THOUSANDS.items()
}
_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def as_numbers(series: pd.Series, decimal: Decimal | None = None, *, missing: Sequence[str] = ()) -> Floats:
    """Floats, NaN where missing. True/False and yes/no give 1 and 0.

    `decimal` settles a column that reads both ways, such as 1,234.
    """
    numbers, unread = parse_numbers(series, decimal, missing=missing)
    if unread.any():
        truths = pc.utf8_lower(cells(series)).to_pandas().map(TRUTH).to_numpy(dtype=float)
        # Among other numbers, a stray "n" or "f" is no zero.
        if np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
            numbers = np.where(unread, truths, numbers)
            unread &= np.isnan(truths)
    if unread.any():
        raise not_a_number(series, unread)
    return numbers


def not_a_number(series: pd.Series, unread: Array, alternative: str = "") -> Exception:
    return bad_cell(
        series,
        unread,
        "where a number is expected. Correct it, or list it in `missing` (--missing) if it stands for "
        f"no value.{alternative}",
    )


def parse_numbers(
    series: pd.Series, decimal: Decimal | None = None, *, missing: Sequence[str] = ()
) -> tuple[Floats, Array]:
    """The numbers, and a mask of the cells that hold something else."""
    none = np.zeros(len(series), dtype=bool)
    if series.dtype.kind in "biuf" and not missing:
        return series.to_numpy(dtype=float, na_value=np.nan), none
    text = cells(series, missing, marks=True)
    if decimal != "," or series.dtype.kind in "biuf":
        try:
            return _floats(text), none
        except pa.ArrowInvalid:
            pass  # not all plain numbers
    text = _tidy(text)
    fits = {mark: pc.match_substring_regex(text, pattern) for mark, pattern in _NUMBER.items()}
    points, commas = (pc.sum(fits[mark], min_count=0).as_py() for mark in _NUMBER)
    mark: Decimal = "." if points > commas else "," if commas > points else decimal or "."
    if points == commas and decimal is None:
        unclear = pc.and_(pc.match_substring_regex(text, _EITHER_WAY), pc.match_substring(text, ","))
        if points == len(text) - text.null_count and pc.any(unclear).as_py():
            raise bad_cell(
                series,
                unclear.fill_null(False),
                'where the comma may mark decimals or thousands. Set `decimal` (--decimal) to "," or ".".',
            )
    plain = pc.replace_substring_regex(pc.if_else(fits[mark], text, None), f"[{_THOUSANDS[mark]}]", "")
    return _floats(pc.replace_substring(plain, ",", ".")), np.asarray(pc.invert(fits[mark]).fill_null(False))


def decimal_mark(columns: Iterable[pd.Series]) -> Decimal | None:
    """The mark that the first rows of these text columns use, where they show it beyond doubt."""
    marks: set[Decimal] = set()
    for series in columns:
        if series.dtype.kind != "O":
            continue
        text = cells(series.iloc[:_ROWS_SAMPLED], marks=True)
        if "." in marks and not pc.any(pc.match_substring(text, ",")).as_py():
            continue
        text = _tidy(text)
        fitting = [m for m in _NUMBER if pc.all(pc.match_substring_regex(text, _NUMBER[m])).as_py()]
        marks.update(fitting if len(fitting) == 1 else ())
    return marks.pop() if len(marks) == 1 else None


def _tidy(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without currency signs, typographic digits and spaces, or a percent sign on every cell."""
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    signs = "$€£¥ %" if pc.all(pc.ends_with(text, "%")).as_py() else "$€£¥ "
    return pc.utf8_lower(pc.utf8_trim(pc.replace_substring(text, "-$", "-"), signs))


def _floats(text: pa.ChunkedArray) -> Floats:
    return np.array(text.cast(pa.float64()), dtype=float)
