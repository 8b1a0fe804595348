"""The keys of production rows, and their hashes. They are stored, so each recipe is fixed."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.columns import match_columns
from truegauge.data.identity import row_hashes
from truegauge.data.table import (
    Table,
)
from truegauge_tasks.ingest.deliveries import Delivery, SeenHashes
from truegauge_tasks.store.rows import KEY_JOIN
from truegauge_tasks.store.sources import SourceState

_CONTENT_KEY = re.compile(r"[0-9a-f]{12}:([0-9a-f]+):\d+")


@dataclass(frozen=True)
class Keys:
    """The key that each line of a table names, and forms of it that are much quicker to compare."""

    texts: pd.Series

    @cached_property
    def hashes(self) -> pd.Series:
        return pd.Series(key_hashes(self.texts.to_numpy()), self.texts.index)

    @cached_property
    def numbers(self) -> pd.Series:
        """From 0 up, and equal only for equal keys."""
        is_unique = np.diff(np.sort(self.hashes)).all()
        numbers = np.arange(len(self.texts)) if is_unique else pd.factorize(self.texts.to_numpy())[0]
        return pd.Series(numbers, self.texts.index)


def aliases(ids: Array | None, times: Array | None) -> Array | None:
    """What else a label may name these rows by: with a time, the id alone, or else that time."""
    if times is None:
        return None
    return id_keys(None, times) if ids is None else ids


def keys_of(delivery: Delivery, table: Table, ids: Array | None) -> Array:
    """The keys of a source that was read before, if it is still the same table."""
    if ids is not None:
        return id_keys(ids, table.times)
    return content_keys(content_hashes(table, delivery.source), delivery.source, delivery.seen)


def id_keys(ids: Array | None, times: Array | None) -> Array:
    """What a label names its row by: the id, the time, or both."""
    if times is None:
        assert ids is not None
        return ids
    if ids is None:
        ids = np.full(len(times), "", object)
    if times.dtype.kind == "M":
        stamps = times.astype("datetime64[us]").astype(np.int64)
    else:
        stamps = times.astype(float)
    return np.array(
        [f"{id}{KEY_JOIN}{stamp}" for id, stamp in zip(ids, stamps.tolist(), strict=True)], object
    )


def key_hashes(keys: Array) -> Array:
    return np.asarray(pd.util.hash_array(keys, categorize=False))


def content_keys(hashes: Array, source: SourceState, seen: SeenHashes) -> Array:
    """The keys of rows without an id: their source, their cells, and how many rows like them came before."""
    copies = zip(hashes.tolist(), seen.copies(hashes).tolist(), strict=True)
    prefix = key_prefix(source)
    return np.array([f"{prefix}:{value:x}:{copy}" for value, copy in copies], object)


def hashes_in_content_keys(keys: Iterable[str]) -> Array:
    """The reverse of `content_keys`. Other keys are passed over."""
    return np.array([int(key[1], 16) for key in map(_CONTENT_KEY.fullmatch, keys) if key], np.uint64)


def key_prefix(source: SourceState) -> str:
    digest = hashlib.sha256(f"{source.name}{KEY_JOIN}{source.edition}".encode()).hexdigest()
    return source.key_prefix or digest[:12]


def content_hashes(table: Table, source: SourceState) -> Array:
    found = match_columns(table.cells.columns, source.key_columns or ())
    return row_hashes(table.cells[list(found.values())], table.notation.decimal)
