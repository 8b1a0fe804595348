"""Frames as Parquet, and large content in parts that are stored once each."""

import hashlib
import io
from collections.abc import Collection, Iterable, Iterator, Sequence

import pandas as pd
import sqlalchemy as sa

from truegauge.data.text import as_text
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.tables import blobs

_CELLS_PER_PART = 500_000
# Giving up early on a dictionary of a column's values halves the time, and takes no more room.
_PARQUET = {"compression": "zstd", "dictionary_pagesize_limit": 32_768, "write_statistics": False}


def pack(frame: pd.DataFrame) -> bytes:
    # Parquet has no type for a column of arbitrary objects, and every model reads one as text.
    objects = {name: as_text(column) for name, column in frame.items() if column.dtype == object}
    return bytes(frame.assign(**objects).to_parquet(index=False, **_PARQUET))


def unpack(content: bytes, columns: list[str] | None = None) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(content), columns=columns)


def parts(frame: pd.DataFrame) -> Iterator[bytes]:
    """Cut from the first row on, so that a frame which has grown shares its earlier parts."""
    size = max(_CELLS_PER_PART // frame.shape[1], 1)
    return (pack(frame.iloc[start : start + size]) for start in range(0, len(frame), size))


def put(db: Transaction, contents: Iterable[bytes]) -> tuple[str, ...]:
    digests = []
    for content in contents:
        digest = hashlib.sha256(content).hexdigest()[:32]
        if db.scalar(sa.select(blobs.c.digest).where(blobs.c.digest == digest)) is None:
            db.execute(blobs.insert().values(digest=digest, content=content))
        digests.append(digest)
    return tuple(digests)


def get(db: Transaction, digest: str) -> bytes:
    return bytes(db.execute(sa.select(blobs.c.content).where(blobs.c.digest == digest)).scalar_one())


def has(db: Transaction, digests: Collection[str]) -> bool:
    found = db.scalars(sa.select(blobs.c.digest).where(blobs.c.digest.in_(list(digests))))
    return set(found) == set(digests)


def frame(db: Transaction, digests: Sequence[str]) -> pd.DataFrame:
    return pd.concat([unpack(get(db, digest)) for digest in digests], ignore_index=True)


def keep_only(db: Transaction, wanted: Collection[str]) -> None:
    for digest in db.scalars(sa.select(blobs.c.digest)).all():
        if digest not in wanted:
            db.execute(blobs.delete().where(blobs.c.digest == digest))
