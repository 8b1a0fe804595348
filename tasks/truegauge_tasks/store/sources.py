"""How far each production file or query has been read."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal

import numpy as np
import sqlalchemy as sa

from truegauge.arrays import Array
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.tables import actions, batches, quarantine, source_parts, sources

What = Literal["rows", "labels"]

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
    progress: Any = None  # where the reading of a large file resumes
    key_prefix: str | None = None  # of its rows' keys, where that is from a former name
    address: str | None = field(default=None, compare=False)  # a digest of where a remote file lies


def marks(db: Transaction, role: str, name: str | None = None) -> dict[str, Mark]:
    wanted = sa.select(*(sources.c[each.name] for each in fields(Mark))).where(sources.c.role == role)
    wanted = wanted if name is None else wanted.where(sources.c.name == name)
    return {row["name"]: Mark(**row) for row in db.execute(wanted).mappings()}


def save(db: Transaction, mark: Mark) -> None:
    if not db.execute(sources.update().where(*_of(mark)).values(asdict(mark))).rowcount:
        db.execute(sources.insert().values(asdict(mark)))


def add_new(db: Transaction, new: Sequence[tuple[Mark, Array, Array]]) -> None:
    """Each with the hashes of its rows, and of its labels."""
    values = [
        vars(mark) | {"rows_seen": _packed(rows), "labels_seen": _packed(labels)}
        for mark, rows, labels in new
    ]
    db.execute(sources.insert(), values)


def seen(db: Transaction, mark: Mark, what: What) -> Array:
    """Hashes of what the source held when it was last read."""
    first = db.scalar(sa.select(sources.c[f"{what}_seen"]).where(*_of(mark)))
    later = (
        sa.select(source_parts.c[f"{what}_seen"])
        .where(*_of(mark, source_parts))
        .order_by(source_parts.c.part)
    )
    return np.frombuffer(b"".join(filter(None, [first, *db.scalars(later)])), _HASH)


def save_seen(db: Transaction, mark: Mark, what: What, hashes: Array, part: int | None = None) -> None:
    """Of one part, or of the whole."""
    values = {f"{what}_seen": _packed(hashes)}
    if part is None:
        forget_parts(db, mark, 1)
    if not part:
        db.execute(sources.update().where(*_of(mark)).values(values))
        return
    known = source_parts.update().where(*_of(mark, source_parts), source_parts.c.part == part)
    if not db.execute(known.values(values)).rowcount:
        db.execute(source_parts.insert().values(role=mark.role, name=mark.name, part=part, **values))


def forget_parts(db: Transaction, mark: Mark, first: int) -> None:
    db.execute(source_parts.delete().where(*_of(mark, source_parts), source_parts.c.part >= first))


def rename(db: Transaction, mark: Mark, name: str, key_prefix: str) -> Mark:
    """Wherever the old name stands."""
    db.execute(
        sources.update().where(*_of(mark)).values(name=name, key_prefix=key_prefix, address=mark.address)
    )
    db.execute(source_parts.update().where(*_of(mark, source_parts)).values(name=name))
    for table in (batches, quarantine):
        db.execute(table.update().where(table.c.source == mark.name).values(source=name))
    shared = sa.select(batches.c.start, batches.c.files).where(batches.c.files.is_not(None))
    for start, files in db.execute(shared).all():
        if mark.name in dict(files or ()):
            renamed = [(name if each == mark.name else each, count) for each, count in files]
            db.execute(batches.update().where(batches.c.start == start).values(files=renamed))
    db.execute(actions.update().values(reason=sa.func.replace(actions.c.reason, mark.name, name)))
    return replace(mark, name=name, key_prefix=key_prefix)


def _packed(hashes: Array) -> bytes:
    return hashes.astype(_HASH).tobytes()


def _of(mark: Mark, table: sa.Table = sources) -> tuple[sa.ColumnElement[bool], ...]:
    return table.c.role == mark.role, table.c.name == mark.name
