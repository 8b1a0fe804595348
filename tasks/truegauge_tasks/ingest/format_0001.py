"""What a store of format 0001 lacks, and only its source files can supply."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats
from truegauge.data.columns import find_column, match_columns, name_key
from truegauge.data.identity import copies_before
from truegauge.data.labels import read_target
from truegauge.data.schema import Schema
from truegauge.data.text import as_text
from truegauge.lifecycle.production import Production
from truegauge_tasks.ingest import identity
from truegauge_tasks.ingest.deliveries import Delivery, SeenHashes, label_hashes
from truegauge_tasks.ingest.keys import content_hashes, content_keys, key_hashes, key_prefix
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.sources.files import partitions_of
from truegauge_tasks.store import rows
from truegauge_tasks.store.sources import SourceState

_CELLS_KEPT_AS_TEXT = 1_000_000
_LONG_DECIMAL = r"-?\d{1,6}\.\d{4}"


def upgraded(work: Workspace, production: Production, delivery: Delivery) -> Delivery:
    """The delivery of a whole source that was last read in that format, as any other delivery."""
    if delivery.source.role == "labels":
        return _with_seen_labels(production.schema, delivery)
    if not production.schema.id:
        _rekey_rows(work, production, delivery)
    return delivery


def _rekey_rows(work: Workspace, production: Production, delivery: Delivery) -> None:
    _, table = identity.read_keys(production, delivery.cells, deepcopy(delivery.bad))
    source = identity.with_key_columns(production, delivery).source
    keys = content_keys(content_hashes(table, source), source, delivery.seen)
    # That format took no column from a folder's name, though the file itself may have had it.
    readings = table.cells, table.cells.drop(columns=list(partitions_of(source.name)), errors="ignore")
    spellings = (_old_keys(cells, production.schema.target, production.carried, source) for cells in readings)
    with work.store.transaction() as db:
        for old_keys in chain.from_iterable(spellings):
            known = rows.find(db, "key", keys.tolist())
            renamed = pd.Series(keys, old_keys)[~pd.Index(keys).isin(known["key"])]
            stored = rows.find(db, "key", renamed.index.tolist())["key"].tolist()
            rows.rekey(db, stored, renamed[stored].tolist())


def _with_seen_labels(schema: Schema, delivery: Delivery) -> Delivery:
    key_of_line, table, texts = identity.read_labels_apart(schema, delivery.cells, deepcopy(delivery.bad))
    keys = key_of_line[table.cells.index].to_numpy()
    y = read_target(table.cells[find_column(table.cells, schema.target)], table.reading(schema))
    count = _lines_read(keys, y, schema, delivery.source)
    labels = pd.Series(texts[:count], pd.Index(keys[:count], dtype=object), object).dropna()
    labels = labels[~labels.index.duplicated(keep="last")]
    of_keys = key_hashes(labels.index.to_numpy())
    seen = SeenHashes(labels=label_hashes(labels.to_numpy(), of_keys, is_dated=True))
    return replace(delivery, sources=(replace(delivery.source, format_0001=None),), seen=seen)


def _old_keys(
    cells: pd.DataFrame, target: str, carried: Sequence[str], source: SourceState
) -> Iterator[Array]:
    """The keys that rows without an id may be stored under. They were made of the cells' spelling."""
    recorded = json.loads(source.format_0001 or "null")
    left_out = match_columns(cells.columns, [target, *(carried if recorded is None else recorded)]).values()
    cells = cells.drop(columns=list(left_out))
    prefix, spellings = key_prefix(source), [cells]
    if cells.size > _CELLS_KEPT_AS_TEXT / 2:  # in a large file, long decimals were read as floats
        spellings.append(cells.apply(_as_floats))
    for spelled in spellings:
        hashes = np.zeros(len(cells), np.uint64)
        for name in sorted(spelled.columns, key=name_key):
            text = as_text(spelled[name]).fillna("").to_numpy(object)
            hashes = hashes * np.uint64(1_000_003) + pd.util.hash_array(text)
        copies = zip(hashes.tolist(), copies_before(hashes).tolist(), strict=True)
        yield np.array([f"{prefix}-{value:x}-{copy}" for value, copy in copies], object)


def _as_floats(column: pd.Series) -> pd.Series:
    if column.dtype == "str" and column.str.match(_LONG_DECIMAL).mean() > 0.4:
        with suppress(ValueError):
            return column.replace("", np.nan).astype(float)
    return column


def _lines_read(keys: Array, y: Floats, schema: Schema, source: SourceState) -> int:
    """How many of the first lines of a file of labels are those that were read then."""
    if schema.classes:
        labels = np.array([*schema.classes, None], object)[np.nan_to_num(y, nan=-1).astype(np.intp)]
    else:
        labels = np.array([repr(value) if value == value else None for value in y.tolist()], object)
    hashes = pd.util.hash_pandas_object(pd.DataFrame({"key": keys, "label": labels}, dtype=object)).to_numpy()
    return source.rows if str(hashes[: source.rows].sum()) == source.format_0001 else 0
