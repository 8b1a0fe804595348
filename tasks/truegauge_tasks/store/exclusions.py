"""Stretches of production rows that are kept out of something."""

from collections.abc import Sequence

import sqlalchemy as sa

from truegauge.lifecycle.exclusions import Exclusion
from truegauge_tasks.store import decisions
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.tables import exclusions

_FIELDS = exclusions.c.start, exclusions.c.stop, exclusions.c.cause, exclusions.c.feature


def overlapping(db: Transaction, start: int, stop: int) -> list[Exclusion]:
    wanted = sa.select(*_FIELDS).where(exclusions.c.start < stop, exclusions.c.stop > start)
    return [Exclusion(*found) for found in db.execute(wanted)]


def change(db: Transaction, added: Sequence[Exclusion], removed: Sequence[Exclusion]) -> None:
    for each in removed:
        db.execute(
            exclusions.delete().where(*(field == value for field, value in zip(_FIELDS, each, strict=True)))
        )
    if added:
        names = [field.name for field in _FIELDS]
        db.execute(exclusions.insert(), [dict(zip(names, each, strict=True)) for each in added])


def broken_features(db: Transaction) -> set[str]:
    """Those that are broken, or have been."""
    past = db.scalars(sa.select(exclusions.c.feature).where(exclusions.c.cause == "break"))
    return {*past, *(each.fault.column for each in decisions.state(db).breaks)}
