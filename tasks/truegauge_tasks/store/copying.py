"""Copies a whole store into PostgreSQL, within one transaction."""

import hashlib
from typing import Any

import sqlalchemy as sa

from truegauge.arrays import Progress
from truegauge.errors import InputError
from truegauge_tasks.errors import Unavailable
from truegauge_tasks.secrets import detail
from truegauge_tasks.store import facts, tables
from truegauge_tasks.store.database import Transaction

_COPIED = "copied as"
_NARROW_ROWS, _WIDE_ROWS = 20_000, 8  # fetched at once


def may_be_replaced(db: Transaction) -> bool:
    """Whether it is empty, or a copy that nothing has used."""
    if not any(
        db.scalar(sa.select(1).select_from(table).limit(1)) for table in tables.metadata.sorted_tables
    ):
        return True
    return bool(facts.get(db, _COPIED) == _digest(db))


def copy_store(old: Transaction, new: Transaction, progress: Progress) -> None:
    every = tables.metadata.sorted_tables
    new.exec_driver_sql(f"TRUNCATE {', '.join(table.name for table in every)}")
    for done, table in enumerate(every):
        progress("Copying the store", done, len(every))
        _copy_table(old, new, table)
        counter = table.autoincrement_column
        if counter is not None:
            sequence = sa.func.pg_get_serial_sequence(table.name, counter.name)
            new.execute(sa.select(sa.func.setval(sequence, sa.func.max(counter))))
        new.exec_driver_sql(f"ANALYZE {table.name}")
    facts.put(new, _COPIED, _digest(new))


def _copy_table(old: Transaction, new: Transaction, table: sa.Table) -> None:
    import psycopg

    columns = [sa.cast(each, sa.Text) if isinstance(each.type, sa.JSON) else each for each in table.columns]
    wide = any(isinstance(each.type, sa.LargeBinary) for each in table.columns)
    wanted = sa.select(*columns).execution_options(yield_per=_WIDE_ROWS if wide else _NARROW_ROWS)
    names = ", ".join(f'"{each.name}"' for each in table.columns)
    connection: Any = new.connection
    try:
        with connection.cursor().copy(f"COPY {table.name} ({names}) FROM STDIN") as copy:
            for row in old.execute(wanted):
                copy.write_row(row)
    except psycopg.DataError as error:
        raise InputError(
            f"PostgreSQL cannot hold a value in the table {table.name}: {detail(error)}"
        ) from None
    except psycopg.Error as error:
        raise Unavailable(f"The new store failed: {detail(error)}") from None


def _digest(db: Transaction) -> str:
    """Whatever a command stores changes one of these."""
    counts = [
        db.scalar(sa.select(sa.func.count()).select_from(table))
        for table in tables.metadata.sorted_tables
        if table is not tables.facts
    ]
    others = tables.facts.select().where(tables.facts.c.name != _COPIED).order_by(tables.facts.c.name)
    return hashlib.sha256(repr((counts, db.execute(others).all())).encode()).hexdigest()
