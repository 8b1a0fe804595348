"""How far each production file or query has been read."""

from dataclasses import asdict, dataclass, fields
from typing import Any, Literal

import numpy as np
import sqlalchemy as sa

from truegauge.arrays import Array
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.tables import sources

_HASH = np.dtype("<u8")


@dataclass(frozen=True)
class Mark:
    role: str
    name: str
    fingerprint: str | None = None  # of the content that was last read in full
    rows: int = 0
    edition: int = 0  # how often the content was replaced by other rows
    key_columns: list[str] | None = None  # what the keys of its rows are made of, where they have no id
    format_0001: str | None = None  # what that format remembered of it
    cursor: Any = None  # where a query resumes


def marks(db: Transaction, role: str) -> dict[str, Mark]:
    wanted = sa.select(*(sources.c[field.name] for field in fields(Mark))).where(sources.c.role == role)
    return {row["name"]: Mark(**row) for row in db.execute(wanted).mappings()}


def save(db: Transaction, mark: Mark) -> None:
    if not db.execute(sources.update().where(*_of(mark)).values(asdict(mark))).rowcount:
        db.execute(sources.insert().values(asdict(mark)))


def seen(db: Transaction, mark: Mark, what: Literal["rows", "labels"]) -> Array:
    """Hashes of what the source held when it was last read."""
    return np.frombuffer(db.scalar(sa.select(sources.c[f"{what}_seen"]).where(*_of(mark))) or b"", _HASH)


def save_seen(db: Transaction, mark: Mark, what: Literal["rows", "labels"], hashes: Array) -> None:
    db.execute(sources.update().where(*_of(mark)).values({f"{what}_seen": hashes.astype(_HASH).tobytes()}))


def _of(mark: Mark) -> tuple[sa.ColumnElement[bool], ...]:
    return sources.c.role == mark.role, sources.c.name == mark.name
