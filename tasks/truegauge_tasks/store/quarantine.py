"""Rows and labels that could not be read, with their cells and the reason."""

import time
from collections.abc import Collection

import numpy as np
import pandas as pd
import sqlalchemy as sa

from truegauge.data.identity import copies_before, row_hashes
from truegauge.data.text import as_text
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.sources import SourceState
from truegauge_tasks.store.tables import quarantine, rows

EXPORT = "truegauge export quarantine --output FILE"


def count(db: Transaction) -> int:
    return db.scalar(sa.select(sa.func.count()).select_from(quarantine)) or 0


def as_kept(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.apply(as_text).fillna("")


def keys_for(kept: pd.DataFrame, part: int | None) -> list[str]:
    """The hash of each row's cells, then which copy of it this is."""
    hashes = row_hashes(kept)
    ending = f":{part}" if part else ""
    return [f"{value:x}:{copy}{ending}" for value, copy in zip(hashes, copies_before(hashes), strict=True)]


def without_part(key: str) -> str:
    return ":".join(key.split(":")[:2])


def count_among(kept: pd.DataFrame, keys: list[str]) -> int:
    """How many rows have the cells of one of these keys."""
    hashes = np.array([int(key.partition(":")[0], 16) for key in keys], np.uint64)
    return int(np.isin(row_hashes(kept), hashes).sum())


def of_source(db: Transaction, source: SourceState) -> pd.DataFrame:
    wanted = sa.select(quarantine.c.key, quarantine.c.row_key, quarantine.c.line).where(*_of(source))
    return pd.DataFrame(db.execute(wanted).all(), columns=["key", "row_key", "line"])


def everything(db: Transaction) -> pd.DataFrame:
    found = db.execute(quarantine.select().order_by(quarantine.c.arrived, quarantine.c.line))
    return pd.DataFrame(found.all(), columns=list(found.keys()))


def add(db: Transaction, source: SourceState, entries: pd.DataFrame) -> None:
    if len(entries):
        about = {"role": source.role, "source": source.name, "arrived": time.time()}
        db.execute(quarantine.insert(), [about | entry for entry in entries.to_dict("records")])


def remove(db: Transaction, source: SourceState, keys: Collection[str]) -> None:
    for key in keys:
        db.execute(quarantine.delete().where(*_of(source), quarantine.c.key == key))


def row_keys(db: Transaction, role: str) -> pd.Index:
    return pd.Index(
        db.scalars(sa.select(quarantine.c.row_key).where(quarantine.c.role == role)).all(), object
    )


def release_scored(db: Transaction, start: int) -> None:
    """The rows that were scored from that position on are corrected, whichever source they came in."""
    scored = sa.exists().where(rows.c.key == quarantine.c.row_key, rows.c.position >= start)
    db.execute(quarantine.delete().where(quarantine.c.role == "rows", scored))


def release_labels(db: Transaction, labelled: pd.Index) -> None:
    """A label that has come for the same row corrects them, whichever source it came in."""
    for key in row_keys(db, "labels").intersection(labelled):
        db.execute(quarantine.delete().where(quarantine.c.role == "labels", quarantine.c.row_key == key))


def _of(source: SourceState) -> tuple[sa.ColumnElement[bool], ...]:
    return quarantine.c.role == source.role, quarantine.c.source == source.name
