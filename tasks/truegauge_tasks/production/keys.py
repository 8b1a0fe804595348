"""What makes a production row the same row when it is read again. Keys are stored: the recipe is fixed."""

import hashlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.columns import match_columns, name_key
from truegauge.data.text import as_text
from truegauge_tasks.store.sources import Mark

_JOIN = "\x1f"


def identity_keys(ids: Array, times: Array | None) -> Array:
    if times is None:
        return ids
    stamps = (
        times.astype("datetime64[us]").astype(np.int64) if times.dtype.kind == "M" else times.astype(float)
    )
    return np.array([f"{id}{_JOIN}{stamp}" for id, stamp in zip(ids, stamps.tolist(), strict=True)], object)


def contents(frame: pd.DataFrame, filled_in_later: Sequence[str]) -> pd.Series:
    """A number for each row's cells, whatever the order and types of the columns."""
    left_out = match_columns(frame.columns, filled_in_later).values()
    hashes = np.zeros(len(frame), np.uint64)
    for name in sorted(frame.columns.difference(list(left_out)), key=name_key):
        cells = as_text(frame[name]).fillna("").to_numpy(object)
        hashes = hashes * np.uint64(1_000_003) + pd.util.hash_array(cells)
    return pd.Series(hashes)


def content_keys(hashes: pd.Series, mark: Mark) -> Array:
    """For rows without an id: their source, their cells, and how many rows like them came before."""
    source = hashlib.sha256(f"{mark.name}{_JOIN}{mark.edition}".encode()).hexdigest()[:12]
    copies = hashes.groupby(hashes).cumcount()
    return np.array(
        [f"{source}-{h:x}-{n}" for h, n in zip(hashes.tolist(), copies.tolist(), strict=True)], object
    )


def same_table(hashes: pd.Series, seen: int, mark: Mark) -> bool:
    """Whether a table without ids is the one read before, grown or edited, and not other rows under its name.

    Other rows match old ones by chance about as often as they match each other.
    """
    by_chance = 2 + 3 * int(hashes.duplicated().sum())
    return seen >= min(mark.rows, len(hashes), by_chance + 1)
