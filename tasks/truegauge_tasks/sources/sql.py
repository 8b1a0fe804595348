"""Rows from a SQL query."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd
import sqlalchemy as sa

from truegauge.data.columns import find_column, match_columns, unique_names
from truegauge.data.limits import check_size, part_rows
from truegauge.errors import InputError
from truegauge_tasks.secrets import detail, redact
from truegauge_tasks.sources import dialects
from truegauge_tasks.sources.cursor import Value

_ROWS_PER_FETCH = 25_000
_COMMENT = r"--[^\n]*+|/\*(?>.*?\*/)"
# Quoted text and comments are matched so that a semicolon in them is passed over.
_CLOSING = re.compile(rf"""('[^']*'|"[^"]*"|{_COMMENT})|;(?:[\s;]|{_COMMENT}|#[^\n]*+)*+\Z""", re.DOTALL)


@dataclass(frozen=True)
class Query:
    """Each method that gives rows gives them in parts, of which there is at least one."""

    url: str = field(repr=False)
    text: str
    folder: Path

    def rows(self) -> Iterator[pd.DataFrame]:
        with self._connected() as db:
            # As written: a colon or a percent sign in the query is no parameter.
            result = db.exec_driver_sql(self.text, execution_options={"no_parameters": True})
            yield from _parts(result.keys(), dialects.records(result))

    def rows_since(self, cursor: str, start: Value | None) -> Iterator[pd.DataFrame]:
        """In the cursor's order. Rows without a value come first, as nothing tells whether they are new."""
        with self._connected() as db:
            table = self._subquery(db)
            column, everything = _column(table, cursor), sa.select(sa.text("*")).select_from(table)
            # Two statements, since one with OR could not follow the column's index.
            undated = everything.where(column.is_(None))
            dated = everything.where(_from(column, start)).order_by(column)
            results = (dialects.records(db.execute(statement)) for statement in (undated, dated))
            yield from _parts(table.c.keys(), chain.from_iterable(results))

    def keys_between(
        self, cursor: str, keys: Sequence[str], start: Value | None, last: Value
    ) -> Iterator[pd.DataFrame]:
        """The cursor's column and the `keys` that the query has, in the cursor's order."""
        with self._connected() as db:
            table = self._subquery(db)
            column = _column(table, cursor)
            names = dict.fromkeys([column.name, *match_columns(table.c.keys(), keys).values()])
            wanted = sa.select(*(table.c[name] for name in names))
            result = db.execute(wanted.where(_from(column, start), column <= _bound(last)).order_by(column))
            yield from _parts(result.keys(), dialects.records(result))

    def rows_among(self, values: dict[str, list[Any]]) -> Iterator[pd.DataFrame]:
        """The rows that have one of the given values in each of these columns."""
        with self._connected() as db:
            table = self._subquery(db)
            among = [_column(table, name).in_(list(map(_bound, each))) for name, each in values.items()]
            result = db.execute(sa.select(sa.text("*")).select_from(table).where(*among))
            yield from _parts(result.keys(), dialects.records(result))

    def counts_below(self, cursor: str, edges: Sequence[Value]) -> list[int]:
        """For each of the rising edges, how many rows lie below it and not below the one before."""
        if not edges:
            return []
        with self._connected() as db:
            column = _column(self._subquery(db), cursor)
            stretch = sa.case(*((column < _bound(edge), number) for number, edge in enumerate(edges)))
            older = sa.select(stretch.label("stretch")).where(column < _bound(edges[-1])).subquery()
            counting = sa.select(older.c.stretch, sa.func.count()).group_by(older.c.stretch)
            # PostgreSQL uses no parallel workers for a result that is streamed.
            counts = dict(db.execute(counting, execution_options={"stream_results": False}).all())
        return [counts.get(number, 0) for number in range(len(edges))]

    def _subquery(self, db: sa.Connection) -> sa.Subquery:
        statement = _CLOSING.sub(lambda match: match[1] or "", self.text)
        text = sa.text(statement.replace(":", r"\:") + "\n")
        nothing = sa.select(sa.text("*")).select_from(text.columns().subquery("new_rows")).where(sa.false())
        try:
            with db.execute(nothing) as result:
                names = unique_names(result.keys())
        except sa.exc.DBAPIError as error:
            raise InputError(
                self._failure(error),
                "Under a cursor it runs as a subquery, where some databases allow no ORDER BY, WITH or "
                "repeated column. If it works alone, leave those out or select from a view.",
            ) from None
        return text.columns(*map(sa.column, names)).subquery("new_rows")

    @contextmanager
    def _connected(self) -> Iterator[sa.Connection]:
        if "://" not in self.url:
            raise InputError(f"`query` needs a database URL as its source, such as sqlite:///{self.url}.")
        try:
            engine = sa.create_engine(dialects.resolved(self.url, self.folder), poolclass=sa.NullPool)
            with engine.connect() as db:
                dialects.prepare(db)
                yield db.execution_options(stream_results=True)
        except InputError:
            raise
        except ImportError as error:
            raise InputError(
                f"The driver for {redact(self.url)} is not installed ({error}).",
                "For PostgreSQL: pip install 'truegauge[postgres]'. For MySQL and MariaDB: pip install "
                "pymysql, and begin the URL with mysql+pymysql://",
            ) from None
        except (sa.exc.SQLAlchemyError, ValueError) as error:
            raise InputError(self._failure(error)) from None

    def _failure(self, error: Exception) -> str:
        reason = detail(getattr(error, "orig", None) or error, self.url)
        return f"The query on {redact(self.url)} failed: {reason}"


def _column(table: sa.Subquery, name: str) -> sa.ColumnElement[Any]:
    return table.c[find_column(pd.DataFrame(columns=table.c.keys()), name)]


def _bound(value: Any) -> sa.BindParameter[Any]:
    """A parameter without a cast, so that the driver gives it its type."""
    return sa.literal(value, sa.types.NullType())


def _from(column: sa.ColumnElement[Any], start: Value | None) -> sa.ColumnElement[bool]:
    return column.is_not(None) if start is None else column >= _bound(start)


def _parts(columns: Iterable[str], records: Iterator[Sequence[Any]]) -> Iterator[pd.DataFrame]:
    names = unique_names(columns)
    check_size(0, len(names))
    yield _fetched(records, names)
    while len(part := _fetched(records, names)):
        yield part


def _fetched(records: Iterator[Sequence[Any]], names: list[str]) -> pd.DataFrame:
    """The next part. Rows are fetched a few at a time, since they are large as Python objects."""
    frames, missing = [], part_rows(len(names))
    while rows := list(islice(records, min(missing, _ROWS_PER_FETCH))):
        frames.append(_typed(pd.DataFrame(rows, columns=names, dtype=object)))
        missing -= len(rows)
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=names)


def _typed(cells: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({name: _typed_column(column) for name, column in cells.items()})


def _typed_column(column: pd.Series) -> Any:
    if pd.api.types.infer_dtype(column) == "bytes":
        return column.map(_without_nul, na_action="ignore").astype(object)
    # Unlike pandas' own readers, this keeps long ids exact beside a NULL.
    typed = pd.array(column.to_numpy())
    return column if typed.dtype == "UInt64" else typed  # joined to signed numbers, they would be floats


def _without_nul(value: bytes) -> bytes | str:
    """No id may hold NUL, so such bytes are written in hex. Others keep the spelling of stored keys."""
    unpadded = value.rstrip(b"\0")
    return value if unpadded and b"\0" not in unpadded[1:] else value.hex()
