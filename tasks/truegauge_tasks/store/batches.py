"""Production rows as they came, and what each model said of them, in the batches that they came in."""

import time
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa

from truegauge.arrays import Array
from truegauge.data.table import Notation, Table
from truegauge_tasks.store import rows
from truegauge_tasks.store.blobs import pack, unpack
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.tables import batches, predictions

TIME = " time"  # no user's column has this name, since readers strip spaces from names
_ROWS_JOINED = 50_000


def to_frame(table: Table) -> pd.DataFrame:
    return table.cells if table.times is None else table.cells.assign(**{TIME: table.times})


def from_frame(frame: pd.DataFrame, notation: Notation) -> Table:
    times = frame.pop(TIME).to_numpy() if TIME in frame else None
    return Table(frame, notation, times)


class Packed(NamedTuple):
    """A batch that is ready to be stored."""

    table: Table
    cells: bytes
    outputs: dict[int, bytes]  # by version

    @classmethod
    def of(cls, table: Table, outputs: Mapping[int, pd.DataFrame]) -> "Packed":
        return cls(table, pack(to_frame(table)), {version: pack(frame) for version, frame in outputs.items()})


def add(
    db: Transaction,
    start: int,
    batch: Packed,
    sources: Mapping[str, int],
    champion: int,
) -> None:
    """`sources` says how many of the rows came from each, in their order."""
    db.execute(
        batches.insert().values(
            start=start,
            stop=start + len(batch.table),
            arrived=time.time(),
            champion=champion,
            content=batch.cells,
            source=next(iter(sources)),
            files=list(sources.items()) if len(sources) > 1 else None,
            notation=batch.table.notation.model_dump(mode="json"),
        )
    )
    for version, content in batch.outputs.items():
        db.execute(predictions.insert().values(start=start, version=version, content=content))


def first_kept(db: Transaction) -> int:
    """The first row that retention has not dropped."""
    first = db.scalar(sa.select(sa.func.min(batches.c.start)))
    return rows.count(db) if first is None else int(first)


def first_scored_by(db: Transaction, version: int) -> int | None:
    earliest = sa.select(sa.func.min(predictions.c.start)).where(predictions.c.version == version)
    first: int | None = db.scalar(earliest)
    return first


def arrival(db: Transaction, position: int) -> float | None:
    holding = sa.select(batches.c.arrived).where(batches.c.stop > position)
    arrived: float | None = db.scalar(holding.order_by(batches.c.stop).limit(1))
    return arrived


def arrival_of_each(db: Transaction, positions: list[int]) -> list[float | None]:
    """None for a row that retention has dropped."""
    found = _overlapping(db, max(min(positions), first_kept(db)), max(positions) + 1, batches.c.arrived).all()
    holding = np.searchsorted([batch.start for batch in found], positions, side="right") - 1
    return [found[at].arrived if at >= 0 else None for at in holding]


def arrived_by(db: Transaction, moment: float) -> int:
    """How many rows had come by then."""
    return db.scalar(sa.select(sa.func.max(batches.c.stop)).where(batches.c.arrived <= moment)) or 0


def spans(db: Transaction) -> list[tuple[int, int]]:
    """Each batch's start and stop."""
    wanted = sa.select(batches.c.start, batches.c.stop).order_by(batches.c.start)
    return [(start, stop) for start, stop in db.execute(wanted)]


def origins(db: Transaction, start: int, stop: int) -> Iterator[tuple[int, int, str | None]]:
    """The start, stop and source of each stretch of rows that came together, in the batches around these."""
    for batch in _overlapping(db, start, stop, batches.c.source, batches.c.files).all():
        first = batch.start
        for name, count in batch.files or [(batch.source, batch.stop - batch.start)]:
            yield first, first + count, name
            first += count


def replace_cells(db: Transaction, start: int, table: Table) -> None:
    content = {"content": pack(to_frame(table)), "notation": table.notation.model_dump(mode="json")}
    db.execute(batches.update().where(batches.c.start == start).values(content))


def replace_outputs(db: Transaction, position: int, by_version: Mapping[int, pd.DataFrame]) -> None:
    """What these versions say of one row, where they had scored it."""
    of_batch = predictions.c.start == _holding(position), predictions.c.version.in_(list(by_version))
    for stored in db.execute(predictions.select().where(*of_batch)).all():
        frame, at = unpack(stored.content), position - stored.start
        content = pack(pd.concat([frame[:at], by_version[stored.version], frame[at + 1 :]]))
        own = predictions.c.start == stored.start, predictions.c.version == stored.version
        db.execute(predictions.update().where(*own).values(content=content))


def arrivals(db: Transaction, start: int, stop: int) -> Array:
    return (_per_row(db, start, stop, batches.c.arrived) * 1e6).astype("datetime64[us]")


def champions(db: Transaction, start: int, stop: int) -> Array:
    """The version that served each row."""
    return _per_row(db, start, stop, batches.c.champion)


def times(db: Transaction, start: int, stop: int) -> Array:
    found = _overlapping(db, start, stop, batches.c.content).all()
    joined = np.concatenate([unpack(batch.content, [TIME])[TIME].to_numpy() for batch in found])
    return joined[start - found[0].start : stop - found[0].start]


def tables(db: Transaction, start: int, stop: int) -> Iterator[tuple[int, Table]]:
    """The rows, each table with the position of its first. Small batches that are alike come as one."""
    if start >= stop:
        return
    alike: list[pa.Table] = []
    notation, joined = None, 0
    for batch in _overlapping(db, start, stop, batches.c.content, batches.c.notation):
        part = _read(batch.content).slice(0, stop - batch.start).slice(max(start - batch.start, 0))
        if alike and (part.schema != alike[0].schema or batch.notation != notation or joined >= _ROWS_JOINED):
            yield start, _joined(alike, notation)
            start, alike, joined = start + joined, [], 0
        alike.append(part)
        notation, joined = batch.notation, joined + len(part)
    if alike:
        yield start, _joined(alike, notation)


def outputs(db: Transaction, start: int, stop: int) -> dict[int, pd.DataFrame]:
    """By version, indexed by the rows that it scored, counted from `start`."""
    parts: dict[int, list[pd.DataFrame]] = {}
    overlapping = predictions.select().where(predictions.c.start.between(_holding(start), stop - 1))
    for row in db.execute(overlapping.order_by(predictions.c.start)):
        frame = unpack(row.content)
        parts.setdefault(row.version, []).append(frame.set_axis(frame.index + row.start - start))
    return {version: pd.concat(frames).loc[0 : stop - start - 1] for version, frames in parts.items()}


@lru_cache(maxsize=1)
def _read(content: bytes) -> pa.Table:
    """The next stretch of rows mostly begins in the batch where the last one ended."""
    return pq.ParquetFile(pa.BufferReader(content)).read()


def _joined(parts: list[pa.Table], notation: Any) -> Table:
    return from_frame(pa.concat_tables(parts).to_pandas(), Notation(**notation))


def _holding(position: int) -> sa.ScalarSelect[Any]:
    """The start of the batch that holds a row."""
    return sa.select(sa.func.max(batches.c.start)).where(batches.c.start <= position).scalar_subquery()


def _overlapping(db: Transaction, start: int, stop: int, *columns: sa.Column[Any]) -> sa.CursorResult[Any]:
    wanted = sa.select(batches.c.start, batches.c.stop, *columns).order_by(batches.c.start)
    return db.execute(
        wanted.where(batches.c.start >= _holding(start).correlate(None), batches.c.start < stop)
    )


def _per_row(db: Transaction, start: int, stop: int, column: sa.Column[Any]) -> Array:
    starts, stops, values = zip(*_overlapping(db, start, stop, column), strict=True)
    return np.repeat(values, np.subtract(stops, starts))[start - starts[0] : stop - starts[0]]
