"""The few rows that estimates are learned from, kept so that each run need not gather them again."""

from collections.abc import Collection

import pandas as pd
import sqlalchemy as sa

from truegauge_tasks.store.blobs import pack, unpack
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.tables import samples


def get(db: Transaction, name: str) -> pd.DataFrame | None:
    content = db.scalar(sa.select(samples.c.content).where(samples.c.name == name))
    return None if content is None else unpack(content)


def put(db: Transaction, name: str, frame: pd.DataFrame) -> None:
    db.execute(samples.delete().where(samples.c.name == name))
    db.execute(samples.insert().values(name=name, content=pack(frame)))


def keep_only(db: Transaction, names: Collection[str]) -> None:
    db.execute(samples.delete().where(samples.c.name.not_in(list(names))))
