"""Rows from a SQL query."""

from pathlib import Path

import pandas as pd
import sqlalchemy as sa

from truegauge.data.columns import unique_names
from truegauge.data.limits import check_size
from truegauge.errors import InputError
from truegauge_tasks.secrets import detail, redact

_ROWS_PER_CHUNK = 50_000


def read_sql(url: str, query: str, folder: Path) -> pd.DataFrame:
    try:
        engine = sa.create_engine(_resolved(url, folder), poolclass=sa.NullPool)
        with engine.connect() as connection:
            # As written: a colon or a percent sign in the query is no parameter.
            result = connection.execution_options(no_parameters=True, stream_results=True).exec_driver_sql(
                query
            )
            names = unique_names(result.keys())
            frames: list[pd.DataFrame] = []
            for rows in result.partitions(_ROWS_PER_CHUNK):
                check_size(len(frames) * _ROWS_PER_CHUNK + len(rows), len(names))
                frames.append(_typed(pd.DataFrame(rows, columns=names, dtype=object)))
    except InputError:
        raise
    except ImportError as error:
        raise InputError(
            f"The driver for {redact(url)} is not installed ({error}). "
            "For PostgreSQL: pip install 'truegauge[postgres]'"
        ) from None
    except (sa.exc.SQLAlchemyError, ValueError) as error:
        reason = detail(getattr(error, "orig", None) or error, url)
        raise InputError(f"The query on {redact(url)} failed: {reason}") from None
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=names)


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
            raise InputError(f"No SQLite database at {file}. Check the path.")
        return address.set(database=str(file))
    return address
