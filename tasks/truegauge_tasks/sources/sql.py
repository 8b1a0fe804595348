"""Rows from a SQL query."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import sqlalchemy as sa

from truegauge.data.columns import find_column, unique_names
from truegauge.data.limits import check_size, part_rows
from truegauge.errors import InputError
from truegauge_tasks.secrets import detail, redact
from truegauge_tasks.sources.cursor import Cursor

_ROWS_PER_FETCH = 25_000


def read_sql(url: str, query: str, folder: Path, cursor: Cursor | None = None) -> Iterator[pd.DataFrame]:
    """In parts, of which there is at least one."""
    if "://" not in url:
        raise InputError(f"`query` needs a database URL as its source, such as sqlite:///{url}.")
    try:
        engine = sa.create_engine(_resolved(url, folder), poolclass=sa.NullPool)
        with engine.connect() as connection:
            # As written: a colon or a percent sign in the query is no parameter.
            connection = connection.execution_options(no_parameters=True, stream_results=True)
            result = connection.exec_driver_sql(
                query if cursor is None else _resuming(connection, query, cursor)
            )
            names = unique_names(result.keys())
            check_size(0, len(names))
            part = _fetched(result, names)
            yield part
            while len(part):
                part = _fetched(result, names)
                if len(part):
                    yield part
    except InputError:
        raise
    except ImportError as error:
        raise InputError(
            f"The driver for {redact(url)} is not installed ({error}).",
            "For PostgreSQL: pip install 'truegauge[postgres]'",
        ) from None
    except (sa.exc.SQLAlchemyError, ValueError) as error:
        reason = detail(getattr(error, "orig", None) or error, url)
        raise InputError(f"The query on {redact(url)} failed: {reason}") from None


def _fetched(result: sa.CursorResult[Any], names: list[str]) -> pd.DataFrame:
    """The next part. Rows are fetched a few at a time, since they are large as Python objects."""
    frames, missing = [], part_rows(len(names))
    while missing:
        rows = result.fetchmany(min(missing, _ROWS_PER_FETCH))
        if not rows:
            break
        frames.append(_typed(pd.DataFrame(rows, columns=names, dtype=object)))
        missing -= len(rows)
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=names)


def _resuming(connection: sa.Connection, query: str, cursor: Cursor) -> str:
    """Rows without a value are always read, as nothing tells whether they are new."""
    rows = f"SELECT * FROM (\n{query.strip().rstrip(';')}\n) new_rows"
    with connection.exec_driver_sql(f"{rows} WHERE 1 = 0") as nothing:
        name = find_column(pd.DataFrame(columns=list(nothing.keys())), cursor.column)
    column, since = connection.dialect.identifier_preparer.quote(name), cursor.since()
    if since is not None:
        value = sa.literal(since).compile(connection, compile_kwargs={"literal_binds": True})
        rows += f" WHERE {column} >= {value} OR {column} IS NULL"
    nulls = f"CASE WHEN {column} IS NULL THEN 0 ELSE 1 END, " if cursor.nulls_first else ""
    return f"{rows} ORDER BY {nulls}{column}"


def _typed(cells: pd.DataFrame) -> pd.DataFrame:
    # Unlike pandas' own readers, this keeps long ids exact beside a NULL.
    return pd.DataFrame({name: pd.array(column.to_numpy()) for name, column in cells.items()})


def _resolved(url: str, folder: Path) -> sa.URL:
    address = sa.make_url(url)
    if address.drivername in ("postgres", "postgresql"):
        return address.set(drivername="postgresql+psycopg")
    if address.get_backend_name() == "sqlite" and address.database:
        file = folder / address.database
        if not file.is_file():  # connecting would create it
            raise InputError(f"No SQLite database at {file}.", "Check the path.")
        return address.set(database=str(file))
    return address
