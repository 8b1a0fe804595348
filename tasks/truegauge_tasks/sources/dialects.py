"""What each kind of database needs, so that its rows come as they are."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from truegauge.errors import InputError

_MYSQL = ("mysql", "mariadb")
_MYSQL_BIT = 16  # the protocol's code for that type
_ROWS_PER_FETCH = 25_000


def resolved(url: str, folder: Path) -> sa.URL:
    address = sa.make_url(url)
    if address.drivername in ("postgres", "postgresql"):
        return address.set(drivername="postgresql+psycopg")
    if address.get_backend_name() == "sqlite" and address.database:
        file = folder / address.database
        if not file.is_file():  # connecting would create it
            raise InputError(f"No SQLite database at {file}.", "Check the path.")
        return address.set(database=str(file))
    return address


def prepare(db: sa.Connection) -> None:
    if db.dialect.name in _MYSQL:
        # The server would hang up after a minute, while a part is being scored.
        db.exec_driver_sql("SET SESSION net_write_timeout = 86400")
    if db.dialect.name == "postgresql":
        # It would plan for a tenth of the rows, and scan the table rather than use an index.
        db.exec_driver_sql(
            "SELECT set_config(name, '1', true) FROM pg_settings WHERE name = 'cursor_tuple_fraction'"
        )
    if db.dialect.driver == "psycopg":
        _keep_odd_times_as_text(db.connection.driver_connection)


def records(result: sa.CursorResult[Any]) -> Iterator[Sequence[Any]]:
    """The rows of a result, with MySQL's BIT as a number."""
    is_bit = []
    if result.dialect.name in _MYSQL and result.returns_rows:
        is_bit = [column[1] == _MYSQL_BIT for column in result.cursor.description]

    def with_numbers(row: Sequence[Any]) -> list[Any]:
        cells = zip(row, is_bit, strict=True)
        return [int.from_bytes(cell) if bit and isinstance(cell, bytes) else cell for cell, bit in cells]

    rows = chain.from_iterable(result.partitions(_ROWS_PER_FETCH))
    return map(with_numbers, rows) if any(is_bit) else rows


def _keep_odd_times_as_text(connection: Any) -> None:
    """Python has no time for 'infinity'. As text, it spoils one row and not the whole query."""
    import psycopg
    from psycopg.adapt import Loader

    class TimeOrText(Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            usual: Any = psycopg.adapters.get_loader(oid, self.format)
            self._load_time = usual(oid, context).load

        def load(self, data: Any) -> Any:
            try:
                return self._load_time(data)
            except psycopg.DataError:
                return bytes(data).decode()

    for name in ("date", "timestamp", "timestamptz"):
        connection.adapters.register_loader(name, TimeOrText)
