"""Telling that two rows are the same row. Stored keys are made of these hashes, so their recipe is fixed."""

from dataclasses import replace

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Ints
from truegauge.data.columns import name_key
from truegauge.data.dataset import Dataset
from truegauge.data.numbers import Decimal, parse_numbers
from truegauge.data.text import as_text

_AGREEING_ROWS = 0.95
_ROUNDING = 1e-3
_MOST_TWINS = 0.5


def row_hashes(cells: pd.DataFrame, decimal: Decimal | None = None) -> Array:
    """A number for each row, whatever the order of the columns and however their numbers are spelled."""
    hashes = np.zeros(len(cells), np.uint64)
    for name in sorted(cells.columns, key=name_key):
        hashes = hashes * np.uint64(1_000_003) + _cell_hashes(cells[name], decimal or ".")
    return hashes


def _cell_hashes(column: pd.Series, decimal: Decimal) -> Array:
    numbers, worded = parse_numbers(column, decimal)
    hashes = pd.util.hash_array(numbers + 0.0)  # -0.0 becomes 0.0
    hashes[np.isnan(numbers)] = 0
    if worded.any():
        hashes[worded] = pd.util.hash_array(as_text(column[worded]).to_numpy(object))
    return np.asarray(hashes)


def copies_before(values: Array) -> Ints:
    """For each value, how many equal ones come before it."""
    return np.asarray(pd.Series(values).groupby(values, sort=False).cumcount(), np.intp)


def find_rows(rows: Dataset, among: Dataset, windows: Ints | int = 0, their_windows: Ints | int = 0) -> Ints:
    """Each row's position among the others, or -1. The two may have been typed by different models."""
    rows, among = (
        replace(each, X=each.X if each.schema.plain else each.every_column) for each in (rows, among)
    )
    shared = [name for name in rows.X if name in among.X and rows.X[name].dtype == among.X[name].dtype]
    timed = bool(rows.schema.time) and rows.schema.time == among.schema.time
    timed = timed and rows.times is not None and among.times is not None
    if rows.ids is not None and among.ids is not None:
        found = _match(*(_identities(each, timed=timed) for each in (rows, among)))
        if (found < 0).all() and rows.schema.id == among.schema.id:
            return found
        if _agree(rows.X[shared][found >= 0], among.X[shared].iloc[found[found >= 0]]):
            return found
    if not shared or not len(rows) or not len(among):
        return np.full(len(rows), -1)
    ours, theirs = (_contents(each, shared, timed=timed) for each in (rows, among))
    # Where most rows have a twin anyway, being alike proves nothing unless they came together.
    if max(copies_before(each).astype(bool).mean() for each in (ours, theirs)) > _MOST_TWINS:
        ours = ours + np.asarray(windows).astype(np.uint64)
        theirs = theirs + np.asarray(their_windows).astype(np.uint64)
    return _match(ours, theirs)


def _contents(rows: Dataset, features: list[str], *, timed: bool) -> Array:
    times = {" time": rows.times.astype(float)} if timed and rows.times is not None else {}
    return row_hashes(rows.X[features].assign(**{" y": rows.y}, **times))


def _identities(rows: Dataset, *, timed: bool) -> Array:
    parts = {"id": rows.ids} | ({"time": rows.times} if timed else {})
    return np.asarray(pd.util.hash_pandas_object(pd.DataFrame(parts), index=False))


def _match(ours: Array, theirs: Array) -> Ints:
    """Equal rows are paired in their order."""
    wanted, known = (pd.MultiIndex.from_arrays([each, copies_before(each)]) for each in (ours, theirs))
    return np.asarray(known.get_indexer(wanted), np.intp)


def _agree(ours: pd.DataFrame, theirs: pd.DataFrame) -> bool:
    """Whether rows with the same ids are the same rows. A new export may number other rows from 0 again."""
    if ours.empty:
        return len(ours) > 0
    same = [np.mean(_cell_hashes(ours[name], ".") == _cell_hashes(theirs[name], ".")) for name in ours]
    return bool(np.median(same) >= _AGREEING_ROWS)


def changed_cells(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Where two typed frames of the same rows differ by more than the rounding of another program."""

    def changed(name: str) -> Array:
        if old[name].dtype.kind == "f":
            return np.asarray(~np.isclose(old[name], new[name], rtol=_ROUNDING, atol=0, equal_nan=True))
        before, after = (each[name].astype("str").fillna("").to_numpy() for each in (old, new))
        return np.asarray(before != after)

    return pd.DataFrame({name: changed(name) for name in old}, range(len(old)))
