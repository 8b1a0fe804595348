"""Rows that a spreadsheet adds around the data: units of measurement above it, and totals below."""

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.config.data import DataSettings
from truegauge.data.build import ends_with_totals
from truegauge.data.numbers import parse_numbers
from truegauge.data.text import TRUTH, as_text, cells
from truegauge.experiments.remarks import Remark
from truegauge.wording import listed

_ROWS_SAMPLED = 1000
_FEWEST_ROWS = 10  # to tell what a column usually holds
_MOST_REPEATS = 0.01


def without_stray_rows(
    frame: pd.DataFrame, reading: DataSettings, table: str
) -> tuple[pd.DataFrame, list[Remark]]:
    remarks = []
    if _starts_with_labels(frame.iloc[:_ROWS_SAMPLED], reading):
        # Each file of a folder has its own copy of the row.
        copies = _like_first(frame)
        count = int(copies.sum())
        if count <= max(1, _MOST_REPEATS * len(frame)):
            labels = listed(as_text(frame.iloc[0]).dropna().tolist())
            repeats = f" So are its repeats: {count - 1:,}." if count > 1 else ""
            sentence = f"The first row of the {table} looks like units of measurement ({labels})"
            remarks.append(Remark(f"{sentence}, and is left out.{repeats}"))
            frame = frame[~copies]
    if ends_with_totals(frame):
        remarks.append(Remark(f"The last row of the {table} holds totals, and is left out."))
        frame = frame.iloc[:-1]
    return frame, remarks


def _starts_with_labels(top: pd.DataFrame, reading: DataSettings) -> bool:
    """Whether the first row shares nothing with the data, and has a word above numbers or only dashes."""
    if len(top) <= _FEWEST_ROWS:
        return False
    if any(column.dtype.kind != "O" and column.iloc[:1].notna().any() for _, column in top.items()):
        return False
    first = top.iloc[0]
    if not np.isnan(parse_numbers(first, reading.decimal or ".")[0]).all():
        return False
    others = top[~_like_first(top)]
    above_numbers = False
    for label, (_, column) in zip(as_text(first), others.items(), strict=True):
        if pd.isna(label):
            continue
        if label.lower() in TRUTH or (as_text(column) == label).any():
            return False
        numbers, unread = parse_numbers(column, reading.decimal or ".", missing=reading.missing)
        if np.isfinite(numbers).sum() > unread.sum():
            above_numbers |= not cells(pd.Series([label]), reading.missing, marks=True).null_count
    only_marks = cells(first, marks=True).null_count == len(first) > cells(first).null_count
    return above_numbers or bool(only_marks)


def _like_first(frame: pd.DataFrame) -> Array:
    alike = np.ones(len(frame), dtype=bool)
    for _, column in frame.items():
        text = as_text(column).fillna("")
        alike &= (text == text.iloc[0]).to_numpy()
    return alike
