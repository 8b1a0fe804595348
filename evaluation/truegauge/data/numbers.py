"""Cells as numbers, with either decimal mark."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from truegauge.arrays import Array, Floats
from truegauge.data.text import TRUTH, as_text, bad_cell, cells
from truegauge.errors import InputError

Decimal = Literal[".", ","]

_ROWS_SAMPLED = 1_000
_STRAY_SHARE = 0.02
_THOUSANDS: dict[Decimal, str] = {".": ", '’", ",": ". '’"}
_NUMBER = {
    mark: rf"^[+-]?((\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)(\{mark}\d*)?|\{mark}\d+)(e[+-]?\d+)?$"
    r"|^[+-]?inf(inity)?$"
    for mark, groups in _THOUSANDS.items()
}
_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_TOTALS = r"(?i)(grand )?(totals?|sum|summe|gesamt):?"
_DWARFS = 5
_SURE_ADDENDS = 5


def as_numbers(
    series: pd.Series, decimal: Decimal | None = None, *, missing: Sequence[str] = (), truths: bool = True
) -> Floats:
    """Floats, NaN where missing. With `truths`, True/False and yes/no give 1 and 0.

    `decimal` settles a column that reads both ways, such as 1,234.
    """
    numbers, unread = parse_numbers(series, decimal, missing=missing)
    # Among other numbers, a stray "n" or "f" is no zero.
    if truths and unread.any() and is_boolean(numbers):
        words = pc.index_in(pc.utf8_lower(cells(series)), pa.array(list(TRUTH), pa.large_string()))
        numbers = np.where(unread, np.array([*TRUTH.values(), np.nan])[words.fill_null(-1)], numbers)
        unread = unread & np.isnan(numbers)
    if unread.any():
        raise not_a_number(series, unread)
    return numbers


def numbers_or_blank(series: pd.Series, decimal: Decimal | None, missing: Sequence[str] = ()) -> Floats:
    """For rows that are stored already, where a stray word must stop nothing."""
    try:
        return as_numbers(series, decimal, missing=missing)
    except InputError:
        return parse_numbers(series, decimal, missing=missing)[0]


def as_repr(numbers: Floats) -> pa.Array:
    """As Python writes them, and NaN as null. Arrow has its digits, but not its `.0` or its exponents."""
    text, sizes = pa.array(numbers, from_pandas=True).cast(pa.string()), np.abs(numbers)
    is_extreme = ((sizes > 0) & (sizes < 1e-4)) | (sizes >= 1e9)
    is_whole = ~is_extreme & (numbers == np.floor(numbers))
    text = pc.replace_with_mask(text, is_whole, pc.binary_join_element_wise(text.filter(is_whole), ".0", ""))
    extremes = pa.array(map(repr, numbers[is_extreme].tolist()), pa.string())
    return pc.replace_with_mask(text, is_extreme, extremes)


def is_boolean(numbers: Floats) -> bool:
    return bool(((numbers == 0) | (numbers == 1) | np.isnan(numbers)).all())


def not_a_number(series: pd.Series, unread: Array, alternative: str = "") -> InputError:
    remedy = f"Correct it, or list it in `missing` (--missing) if it stands for no value.{alternative}"
    return bad_cell(series, unread, "where a number is expected.", remedy)


def parse_numbers(
    series: pd.Series, decimal: Decimal | None = None, *, missing: Sequence[str] = ()
) -> tuple[Floats, Array]:
    """The numbers, and a mask of the cells that hold something else."""
    if series.dtype.kind in "biuf":
        numbers, unread = series.to_numpy(dtype=float, na_value=np.nan), np.zeros(len(series), dtype=bool)
    else:
        numbers, unread = _parse_text(series, cells(series, missing, marks=True), decimal)
    if codes := [float(mark) for mark in missing if re.fullmatch(r"-?\d+(\.\d+)?", mark)]:
        numbers = np.where(np.isin(numbers, codes), np.nan, numbers)
    return numbers, unread


def _parse_text(series: pd.Series, text: pa.ChunkedArray, decimal: Decimal | None) -> tuple[Floats, Array]:
    if decimal != ",":
        # A cast that fails is slow, so a few cells go first.
        with suppress(pa.ArrowInvalid):
            _floats(text[:20])
            return _floats(text), np.zeros(len(text), dtype=bool)
    if not pc.any(pc.match_substring_regex(text, r"\pN")).as_py():
        return np.full(len(text), np.nan), np.asarray(text.is_valid())
    text = _tidy(text)
    fits = {mark: pc.match_substring_regex(text, pattern) for mark, pattern in _NUMBER.items()}
    points, commas = (pc.sum(fits[mark], min_count=0).as_py() for mark in _NUMBER)
    mark: Decimal = decimal or "."
    if points != commas:
        mark = "." if points > commas else ","
    # A stray cell in the other style must not change the meaning of many that read both ways.
    if decimal is not None and abs(points - commas) < _count(text, _EITHER_WAY):
        mark = decimal
    if points == commas and decimal is None:
        unclear = pc.and_(pc.match_substring_regex(text, _EITHER_WAY), pc.match_substring(text, ","))
        if points == len(text) - text.null_count and pc.any(unclear).as_py():
            raise bad_cell(
                series,
                unclear.fill_null(False),
                "where the comma may mark decimals or thousands.",
                'Set `decimal` (--decimal) to "," or ".".',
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
        either_way = _count(text, _EITHER_WAY)
        if len(fitting) == 1 and _count(text, "[.,]") - either_way > _STRAY_SHARE * either_way:
            marks.update(fitting)
    return marks.pop() if len(marks) == 1 else None


def _count(text: pa.ChunkedArray, pattern: str) -> int:
    return int(pc.sum(pc.match_substring_regex(text, pattern), min_count=0).as_py())


def may_mark_thousands(series: pd.Series) -> bool:
    """Whether the column has points, and each of them could as well mark thousands, as in 1.234."""
    if series.dtype.kind != "O":
        return False
    text = cells(series, marks=True)
    pointed = text.filter(pc.match_substring(text, "."))
    return bool(pc.all(pc.match_substring_regex(pointed, _EITHER_WAY)).as_py())


def ends_with_totals(frame: pd.DataFrame, *, whole: bool = True) -> bool:
    """Whether the last row says "total" where no other does, and holds sums that are no accident.

    Of a table's last part the sums are unknown, so there a number must dwarf those above it.
    """
    if len(frame) < 3:
        return False
    last_row = zip(frame.columns, frame.iloc[-1].tolist(), strict=True)
    says_total = [name for name, cell in last_row if isinstance(cell, str) and re.search(_TOTALS, cell)]
    marks = (as_text(frame[name]).str.fullmatch(_TOTALS) for name in says_total)
    if not any(each.iloc[-1] and each.sum() == 1 for each in marks):
        return False
    decimal = decimal_mark(series for _, series in frame.items()) or "."
    columns = [parse_numbers(series, decimal)[0] for _, series in frame.items()]
    filled = [values for values in columns if np.isfinite(values[-1]) and values[-1] != 0]
    if not whole:
        return any(abs(values[-1]) > _DWARFS * np.abs(np.nan_to_num(values[:-1])).max() for values in filled)
    sums = [values[:-1] for values in filled if np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-3)]
    addends = [int(np.count_nonzero(np.nan_to_num(values))) for values in sums]
    # The sum of a few numbers, such as of a rare flag, can match by chance.
    return max(addends, default=0) >= _SURE_ADDENDS or 2 * sum(count > 1 for count in addends) > len(filled)


def _tidy(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without currency signs, typographic digits and spaces, or a percent sign on every cell."""
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    signs = "$€£¥ %" if pc.all(pc.ends_with(text, "%")).as_py() else "$€£¥ "
    return pc.utf8_lower(pc.utf8_trim(pc.replace_substring(text, "-$", "-"), signs))


def _floats(text: pa.ChunkedArray) -> Floats:
    return np.array(text.cast(pa.float64()), dtype=float)
