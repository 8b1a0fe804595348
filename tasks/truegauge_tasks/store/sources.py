"""How far each production file or query has been read."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from itertools import starmap
from typing import Any, Literal

import numpy as np
import sqlalchemy as sa

from truegauge.arrays import Array
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.tables import actions, batches, quarantine, source_parts, sources

_HASH = np.dtype("<u8")


@dataclass(frozen=True)
class SourceState:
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
    address: str | None = None  # a digest of where a remote file lies
    unfinished: Any = None  # the line and key of a last row that was taken without its line break


def states(db: Transaction, role: str, name: str | None = None) -> dict[str, SourceState]:
    wanted = sa.select(*(sources.c[each.name] for each in fields(SourceState))).where(sources.c.role == role)
    if name is not None:
        wanted = wanted.where(sources.c.name == name)
    return {state.name: state for state in starmap(SourceState, db.execute(wanted).all())}


def any_read(db: Transaction, role: str) -> bool:
    return db.scalar(sa.select(sources.c.name).where(sources.c.role == role).limit(1)) is not None


def save(db: Transaction, source: SourceState) -> None:
    if not db.execute(sources.update().where(*_of(source)).values(asdict(source))).rowcount:
        db.execute(sources.insert().values(asdict(source)))


def save_tables(
    db: Transaction, tables: Sequence[SourceState], rows: Sequence[Array], labels: Sequence[Array]
) -> None:
    """Sources of one role that were read whole, each with the hashes of its rows and of its labels."""
    remove(db, tables[0].role, [source.name for source in tables])
    read = zip(tables, rows, labels, strict=True)
    db.execute(sources.insert(), [vars(source) | _packed(*hashes) for source, *hashes in read])


def remove(db: Transaction, role: str, names: Sequence[str]) -> None:
    for table in (sources, source_parts):
        db.execute(table.delete().where(table.c.role == role, table.c.name.in_(names)))


def save_part(db: Transaction, source: SourceState, part: int, rows: Array, labels: Array) -> None:
    """A source with the hashes of one part. Those of its other parts stay."""
    save(db, source)
    hashes = _packed(rows, labels)
    if part == 0:
        db.execute(sources.update().where(*_of(source)).values(hashes))
        return
    db.execute(source_parts.delete().where(*_of(source, source_parts), source_parts.c.part == part))
    db.execute(source_parts.insert().values(role=source.role, name=source.name, part=part, **hashes))


def seen(db: Transaction, source: SourceState, what: Literal["rows", "labels"]) -> Array:
    """Hashes of what the source held when it was last read."""
    first = db.scalar(sa.select(sources.c[f"{what}_seen"]).where(*_of(source)))
    later = (
        sa.select(source_parts.c[f"{what}_seen"])
        .where(*_of(source, source_parts))
        .order_by(source_parts.c.part)
    )
    return np.frombuffer(b"".join(filter(None, [first, *db.scalars(later)])), _HASH)


def rows_seen(db: Transaction, most: int) -> list[tuple[str, Array]]:
    """Those hashes by name, part by part, for the sources of rows whose names come last."""
    first = sa.select(sources.c.name, sa.literal(0).label("part"), sources.c.rows_seen)
    later = sa.select(source_parts.c.name, source_parts.c.part, source_parts.c.rows_seen)
    parts = first.where(sources.c.role == "rows").union_all(later.where(source_parts.c.role == "rows"))
    found = []
    with db.execute(parts.order_by(sa.desc("name"), "part").execution_options(yield_per=100)) as result:
        for name, _, packed in result:
            hashes = np.frombuffer(packed or b"", _HASH)
            found.append((name, hashes))
            most -= len(hashes)
            if most <= 0:
                break
    return found


def forget_parts(db: Transaction, source: SourceState, first: int) -> None:
    db.execute(source_parts.delete().where(*_of(source, source_parts), source_parts.c.part >= first))


def rename(db: Transaction, source: SourceState, name: str, key_prefix: str) -> SourceState:
    """Wherever the old name stands."""
    db.execute(
        sources.update().where(*_of(source)).values(name=name, key_prefix=key_prefix, address=source.address)
    )
    db.execute(source_parts.update().where(*_of(source, source_parts)).values(name=name))
    for table in (batches, quarantine):
        db.execute(table.update().where(table.c.source == source.name).values(source=name))
    shared = sa.select(batches.c.start, batches.c.files).where(batches.c.files.is_not(None))
    for start, files in db.execute(shared).all():
        if source.name in dict(files or ()):
            renamed = [(name if each == source.name else each, count) for each, count in files]
            db.execute(batches.update().where(batches.c.start == start).values(files=renamed))
    db.execute(actions.update().values(reason=sa.func.replace(actions.c.reason, source.name, name)))
    return replace(source, name=name, key_prefix=key_prefix)


def _packed(rows: Array, labels: Array) -> dict[str, bytes]:
    return {"rows_seen": rows.astype(_HASH).tobytes(), "labels_seen": labels.astype(_HASH).tobytes()}


def _of(source: SourceState, table: sa.Table = sources) -> tuple[sa.ColumnElement[bool], ...]:
    return table.c.role == source.role, table.c.name == source.name
