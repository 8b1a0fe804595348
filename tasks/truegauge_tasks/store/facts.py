"""Single values that a project remembers."""

from typing import Any

import sqlalchemy as sa

from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.tables import facts


def get(db: Transaction, name: str) -> Any:
    return db.scalar(sa.select(facts.c.value).where(facts.c.name == name))


def put(db: Transaction, name: str, value: Any) -> None:
    """Remember a JSON value, or forget it when it is None. A run with nothing new writes nothing."""
    if get(db, name) == value:
        return
    db.execute(facts.delete().where(facts.c.name == name))
    if value is not None:
        db.execute(facts.insert().values(name=name, value=value))
