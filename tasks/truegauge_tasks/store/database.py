"""Opening a project's database, bringing its schema up to date, and locking it."""

import re
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout
from sqlalchemy.exc import ArgumentError, DBAPIError

from truegauge.errors import InputError
from truegauge_tasks.errors import Unavailable
from truegauge_tasks.project import Project
from truegauge_tasks.secrets import detail
from truegauge_tasks.store.signature import Signature, sign
from truegauge_tasks.store.tables import metadata

Transaction = sa.Connection

# The newest file in migrations/versions. Comparing with it spares most runs the loading of alembic.
REVISION = "0004"
_SQLITE_WAIT_SECONDS = 300
# Random ids reach all over their index. Larger pages and a cache of 64 MB store them in half the time.
_SQLITE_SETTINGS = "PRAGMA page_size = 16384; PRAGMA cache_size = -64000"


class Store:
    """One SQLite file per project, or one PostgreSQL schema."""

    def __init__(self, project: Project, signature: Signature | None = None) -> None:
        self._state, self._thread = project.state, threading.local()
        self._name = project.settings.name
        self._url = project.settings.store.url
        self._engine = _postgresql(self._url) if self._url else _sqlite(project.store_file, project.read_only)
        self._engine.update_execution_options(signature=signature or sign())  # for `decisions.record`
        if self._url:
            self._refuse_transaction_pooling()
        with self.transaction() as db:
            found = _revision(db)
        if found != REVISION:
            self._migrate(found)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """A project's transactions run one after another, on either database. An inner joins the outer."""
        if outer := getattr(self._thread, "transaction", None):
            yield outer
            return
        with _reachable(), self._engine.begin() as db:
            if self._url:
                # For this transaction alone, and not as a startup parameter, which PgBouncer refuses.
                schema = sa.func.set_config("search_path", _schema(self._name), True)
                db.execute(sa.select(schema, sa.func.pg_advisory_xact_lock(self._key("transaction"))))
            self._thread.transaction = db
            try:
                yield db
            finally:
                self._thread.transaction = None

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        """Hold a lock that dies with its process. Yields whether it was taken."""
        if self._url:
            with _reachable(), self._engine.connect() as db:
                take = sa.func.pg_advisory_lock if wait else sa.func.pg_try_advisory_lock
                taken = db.scalar(sa.select(take(self._key(name)))) is not False
                db.commit()
                yield taken  # closing the connection frees it, as does a pooler that resets it
            return
        lock = FileLock(self._state / f"{self._name}.{name}.lock")
        try:
            lock.acquire(blocking=wait)
        except Timeout:
            yield False
            return
        try:
            yield True
        finally:
            lock.release()

    def compact(self) -> None:
        """Rewrite the store, so that no free page holds what was deleted."""
        with _reachable(), self._engine.connect() as db:
            if not self._url:
                db.execution_options(begin="SELECT 1")  # it cannot run within a transaction
                db.exec_driver_sql("VACUUM")
                db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
                return
            db.execution_options(isolation_level="AUTOCOMMIT")
            for table in metadata.sorted_tables:
                name = f"{_schema(self._name)}.{table.name}"
                # Statistics hold sample values, and ANALYZE leaves those of an empty table. This drops them.
                texts = [
                    f'ALTER "{each.name}" TYPE text' for each in table.c if isinstance(each.type, sa.Text)
                ]
                if texts:
                    db.exec_driver_sql(f"ALTER TABLE {name} {', '.join(texts)}")
                db.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {name}")

    def _refuse_transaction_pooling(self) -> None:
        """There two clients may share one session, and so its locks."""
        with _reachable(), self._engine.connect() as one, self._engine.connect() as other:
            session = sa.select(sa.func.pg_backend_pid())
            first = one.scalar(session)
            one.commit()
            shared = other.scalar(session) == first or one.scalar(session) != first
        if shared:
            raise InputError(
                "store.url leads to a pooler that hands on sessions between transactions, so the project's "
                "locks would not hold. Use PgBouncer's pool_mode = session, or PostgreSQL's own port."
            )

    def _key(self, lock: str) -> sa.ColumnElement[int]:
        return sa.literal(zlib.crc32(f"truegauge/{self._name}/{lock}".encode()), sa.BigInteger)

    def _migrate(self, found: str | None) -> None:
        if found is not None and found > REVISION:
            raise InputError(
                f"This project's store has format {found}, from a newer truegauge; this one reads up to "
                f"{REVISION}. Nothing was changed. Upgrade truegauge."
            )
        from alembic import command
        from alembic.config import Config

        with self.transaction() as db:
            # IF NOT EXISTS would need the right to create one, even where it was made in advance.
            if self._url and not sa.inspect(db).has_schema(_schema(self._name)):
                db.execute(sa.schema.CreateSchema(_schema(self._name)))
            config = Config(attributes={"connection": db})
            config.set_main_option("script_location", "truegauge_tasks.store:migrations")
            command.upgrade(config, "head")


@contextmanager
def _reachable() -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        raise Unavailable(f"The project's store failed: {detail(error.orig or error)}") from None


def _revision(db: Transaction) -> str | None:
    if not sa.inspect(db).has_table("alembic_version"):
        return None
    return db.scalar(sa.select(sa.column("version_num", sa.Text)).select_from(sa.table("alembic_version")))


def _sqlite(file: Path, read_only: bool) -> sa.Engine:
    file.parent.mkdir(parents=True, exist_ok=True)
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(file)),
        connect_args={"timeout": _SQLITE_WAIT_SECONDS, "isolation_level": None},
        poolclass=sa.NullPool,
    )
    sa.event.listen(engine, "connect", lambda connection, _: connection.executescript(_SQLITE_SETTINGS))
    # Left to itself the driver begins only at the first write, and never before a schema change.
    begin = "BEGIN" if read_only else "BEGIN IMMEDIATE"
    sa.event.listen(
        engine, "begin", lambda db: db.exec_driver_sql(db.get_execution_options().get("begin", begin))
    )
    return engine


def _postgresql(url: str) -> sa.Engine:
    try:
        address = sa.make_url(url)
    except (ArgumentError, ValueError):
        address = None
    if address is None or address.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError("store.url should look like postgresql://user:password@host/database.")
    if "@" in f"{address.host}{address.database}":  # the driver would quote it as the name of a host
        raise InputError("The password in store.url has an @. Write it as %40, or set PGPASSWORD instead.")
    try:
        return sa.create_engine(
            address.set(drivername="postgresql+psycopg"),
            connect_args={"connect_timeout": 15},
            poolclass=sa.NullPool,
        )
    except ImportError:
        raise InputError("store.url needs psycopg. Install truegauge with its postgres extra.") from None


def _schema(name: str) -> str:
    """A plain identifier that differs for each project name."""
    plain = re.sub(r"[^a-z0-9]", "_", name.lower())[:40]
    return f"truegauge_{plain}" + ("" if plain == name else f"_{zlib.crc32(name.encode()):08x}")
