"""Queries on real PostgreSQL and MariaDB servers."""

import time
import uuid
from datetime import timedelta
from pathlib import Path
from random import Random

import pandas as pd
import pytest
import sqlalchemy as sa

from support.projects import arrivals, customers
from support.servers import PostgreSQL, mariadb
from truegauge.errors import InputError
from truegauge_tasks.sources import sql, tally
from truegauge_tasks.sources.cursor import Cursor
from truegauge_tasks.sources.sql import Query
from truegauge_tasks.sources.tally import CursorTally

pytestmark = [pytest.mark.slow, pytest.mark.direct]


@pytest.fixture(scope="module")
def servers():
    with PostgreSQL() as postgresql, mariadb("--net-write-timeout=1") as url:
        yield {"postgresql": postgresql.url(driver="postgresql+psycopg"), "mariadb": url}


class Database:
    def __init__(self, url):
        self.url, self.engine = url, sa.create_engine(url, poolclass=sa.NullPool)
        self.execute("DROP TABLE IF EXISTS scored")

    def execute(self, *statements):
        with self.engine.begin() as db:
            for statement in statements:
                db.execute(sa.text(statement))

    def insert(self, rows, db=None):
        rows.to_sql("scored", db or self.engine, index=False, if_exists="append")

    def query(self, text="SELECT * FROM scored"):
        return Query(self.url, text, Path())

    def settings(self, **more):
        return {"source": self.url, "query": "SELECT * FROM scored"} | more


@pytest.fixture(params=["postgresql", "mariadb"])
def database(servers, request):
    return Database(servers[request.param])


def test_a_long_transaction_and_a_restarted_serial_hide_no_row(trained, database):
    trained.configure(production=database.settings(cursor="n", cursor_overlap=5, window=1000))
    rows = arrivals(310)
    database.insert(rows[:0].assign(n=0))
    database.execute("ALTER TABLE scored DROP COLUMN n", "ALTER TABLE scored ADD COLUMN n SERIAL")
    database.insert(rows[:30])
    with database.engine.begin() as load:
        database.insert(rows[30:100], load)
        database.insert(rows[100:150])
        assert trained.run("monitor")["scored"] == 80
    assert trained.run("monitor")["scored"] == 70
    database.execute("TRUNCATE scored" + " RESTART IDENTITY" * ("postgres" in database.url))
    database.insert(rows[150:])
    done = trained.run("monitor")
    assert (done["scored"], done["labelled"], done["problems"]) == (160, 160, [])


@pytest.mark.parametrize("kind", ["BIGINT", "DECIMAL(12, 2)", "DATE", "TIMESTAMP(6)", "VARCHAR(30)", "zoned"])
def test_each_kind_of_cursor_finds_late_rows_and_then_rests(database, monkeypatch, kind):
    monkeypatch.setattr(tally, "_LATEST_ROWS", 10)
    if kind == "zoned":
        kind = "TIMESTAMPTZ" if "postgres" in database.url else "DATETIME(6)"
    database.execute(f"CREATE TABLE scored (id INT, at {kind})")
    is_number, stored = kind.startswith(("BIGINT", "DECIMAL")), None

    def read_after(*ids):
        nonlocal stored
        for id in ids:
            at = id + 0.25 if is_number else f"'{pd.Timestamp('2024-01-01 12:00:00.5') + timedelta(id)}'"
            database.execute(f"INSERT INTO scored VALUES ({id}, {at})")
        resumed = CursorTally(Cursor("at", 0, ""), ["id"]).resumed(stored, database.query())
        [rows] = database.query().rows_since("at", resumed.start)
        stored = resumed.after(rows).stored()
        return rows["id"].tolist()

    read_after(*range(0, 40, 2))
    read_after(*range(40, 70, 2))
    assert read_after(65) == [65, 66, 68]
    assert {45, 68} <= set(read_after(45)) <= set(range(20, 70))
    assert read_after() == [68]


@pytest.mark.parametrize(
    "text",
    [
        "SELECT * FROM scored ORDER BY id DESC; -- the latest; first",
        "WITH kept AS (SELECT * FROM scored) SELECT * FROM kept -- all",
        "SELECT * FROM scored WHERE note LIKE '% :b' /* it's; so */ ;\n/* end */\n",
        "SELECT * FROM scored WHERE note <> '; -- x'",
    ],
)
def test_a_query_under_a_cursor_runs_as_written(database, text):
    database.insert(pd.DataFrame({"id": [1, 2, None, 3], "note": "a :b"}))
    [rows] = database.query(text).rows_since("id", 2)
    assert rows["id"].fillna(0).tolist() == [0, 2, 3]  # NULL is the oldest, on either database
    assert database.query(text).counts_below("id", [2, 9]) == [1, 2]


def test_a_query_that_can_be_no_subquery_says_why(database):
    with pytest.raises(InputError, match="runs as a subquery"):
        next(database.query("SELECT 1 AS id; SELECT 2").rows_since("id", None))


def test_postgresql_plans_for_all_rows_and_keeps_casts(servers):
    query = Database(servers["postgresql"]).query("SELECT current_setting('cursor_tuple_fraction')::int AS n")
    assert next(query.rows_since("n", 0))["n"].tolist() == [1]


def test_infinity_and_a_huge_id_are_bad_rows_in_a_schema_made_in_advance(project, servers):
    database = Database(servers["postgresql"])
    database.execute("CREATE USER plain PASSWORD 'word'", "CREATE SCHEMA truegauge_shop AUTHORIZATION plain")
    store = sa.make_url(database.url).set(username="plain", password="word").render_as_string(False)
    times = pd.date_range("2024-01-01", periods=600, freq="h")
    settings = {"data": {"time": "at"}, "production": database.settings(cursor="at"), "store": {"url": store}}
    project.train(customers(300).assign(at=times[:300]), **settings)
    rows = arrivals(300).assign(at=times[300:])
    rows.loc[7, "id"] = Random(0).randbytes(3000).hex()
    database.insert(rows[:299])
    database.execute(
        "UPDATE scored SET at = 'infinity' WHERE id = 'p1-1'",
        "UPDATE scored SET at = '-infinity' WHERE id = 'p1-2'",
    )
    project.configure(production={"bad_rows": 0.02})
    for scored, aside in ((296, 3), (1, 0)):
        done = project.run("monitor")
        assert (done["scored"], done["quarantined"], done["problems"]) == (scored, aside, [])
        database.insert(rows[299:])


def test_mysqls_bits_and_binary_ids_are_read(project, servers):
    database, random = Database(servers["mariadb"]), Random(0)
    history, rows = customers(300), arrivals(300)
    positive = history.y[0]
    project.train(history.assign(y=(history.y == positive) * 1), production=database.settings())
    ids = [uuid.UUID(int=n if n < 270 else random.getrandbits(128)).hex for n in range(300)]
    database.insert(rows.assign(y=(rows.y == positive) * 1, id=ids))
    database.execute(
        "ALTER TABLE scored MODIFY y BIT(1), MODIFY id BLOB",
        "UPDATE scored SET id = UNHEX(id)",
        "ALTER TABLE scored MODIFY id BINARY(16)",
    )
    done = project.run("monitor")
    assert (done["scored"], done["labelled"], done["problems"]) == (300, 300, [])


def test_mysql_waits_while_a_part_is_scored(servers, monkeypatch):
    monkeypatch.setattr(sql, "part_rows", lambda _: 1000)
    query = Database(servers["mariadb"]).query("SELECT seq, REPEAT('x', 500) FROM seq_1_to_100000")
    parts = query.rows()
    first = next(parts)
    time.sleep(3)  # the server's own limit is one second
    assert len(first) + sum(map(len, parts)) == 100_000
