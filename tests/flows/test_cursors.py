"""A query resumes where it was, and misses no row."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pandas as pd
import pytest

from support.projects import arrivals, customers
from truegauge.errors import InputError
from truegauge_tasks.sources import sql, tally
from truegauge_tasks.sources.cursor import Cursor
from truegauge_tasks.store import batches

pytestmark = pytest.mark.direct

NOON = pd.Timestamp("2024-03-01 12:00")


def insert(project, rows):
    with closing(sqlite3.connect(project.folder / "rows.db")) as db:
        rows.to_sql("scored", db, index=False, if_exists="append")


def execute(project, statement, file="rows.db"):
    with closing(sqlite3.connect(project.folder / file)) as db, db:
        db.execute(statement)


@pytest.fixture
def read(monkeypatch):
    """The sizes of the parts that cursors read. Only the latest 20 rows are known one by one."""
    sizes, rows_since = [], sql.Query.rows_since

    def counted(*arguments):
        for part in rows_since(*arguments):
            sizes.append(len(part))
            yield part

    monkeypatch.setattr(sql.Query, "rows_since", counted)
    monkeypatch.setattr(tally, "_LATEST_ROWS", 20)
    return sizes


@pytest.fixture
def queried(trained):
    source = {"source": "sqlite:///rows.db", "query": "SELECT * FROM scored;", "cursor": "at"}
    trained.configure(production=source)
    return trained


@pytest.mark.parametrize("first", [NOON, NOON.isoformat(), 10**6, NOON.timestamp()])
def test_only_new_rows_and_the_overlap_are_read(queried, read, first):
    def at(seconds):
        if isinstance(first, int | float):
            return first + seconds
        moment = NOON + pd.Timedelta(seconds=seconds)
        return moment.isoformat() if isinstance(first, str) else moment

    rows = arrivals(150)
    insert(queried, rows[:100].assign(at=[at(-10_000)] * 90 + [at(0)] * 10))
    assert queried.run("monitor")["scored"] == 100
    read.clear()
    insert(queried, rows[100:].assign(at=[at(0)] * 20 + [at(-300)] * 20 + [None] * 10))
    done = queried.run("monitor")
    assert (done["scored"], done["repeated"], sum(read)) == (50, 0, 60)


def test_a_value_in_the_future_hides_no_later_row(queried):
    rows = arrivals(30)
    insert(queried, rows[:20].assign(at=[NOON] * 19 + [pd.Timestamp("2199-01-01")]))
    queried.run("monitor")
    insert(queried, rows[20:].assign(at=NOON + pd.Timedelta("1h")))
    assert queried.run("monitor")["scored"] == 10


def test_a_crash_between_reading_and_storing_loses_nothing(queried, monkeypatch):
    monkeypatch.setattr("truegauge.data.limits.PART_ROWS", 100)
    queried.configure(production={"cursor_overlap": 0})
    insert(queried, arrivals(450).assign(at=lambda rows: rows.index // 70))
    add = batches.add

    def crash(db, start, *rest):
        if start == 200:
            raise KeyboardInterrupt
        add(db, start, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(batches, "add", crash)
        assert queried.cli("monitor").status == 130
    assert [queried.run(command)["scored"] for command in ("status", "monitor", "status")] == [200, 250, 450]


def test_a_table_with_too_many_bad_rows_does_not_advance_it(queried):
    rows = arrivals(100).astype({"a": str})
    insert(queried, rows.assign(a=["?x"] * 50 + rows.a[50:].tolist(), at=range(0, 100_000, 1000)))
    assert queried.run("monitor")["problems"]
    with closing(sqlite3.connect(queried.folder / "rows.db")) as db, db:
        db.execute("UPDATE scored SET a = 0.5 WHERE a = '?x'")
    assert queried.run("monitor")["scored"] == 100


def test_a_serial_that_starts_again_hides_no_row(queried):
    rows = arrivals(90)
    insert(queried, rows[:50].assign(at=range(5000, 5050)))
    queried.run("monitor")
    with closing(sqlite3.connect(queried.folder / "rows.db")) as db, db:
        db.execute("DELETE FROM scored")
    assert queried.run("monitor")["scored"] == 0
    insert(queried, rows[40:70].assign(at=range(30)))
    assert queried.run("monitor")["scored"] == 20
    insert(queried, rows[70:].assign(at=range(30, 50)))
    assert queried.run("monitor")["scored"] == 20


@pytest.mark.parametrize("ticks", [10**3, 10**6, 10**9])
def test_fine_unix_times_overlap_by_ten_minutes(ticks):
    noon = int(NOON.timestamp())
    cursor = Cursor("at", None, "").after(pd.DataFrame({"at": [noon * ticks]}))
    assert cursor.since() == (noon - 600) * ticks


def test_rows_and_labels_may_overlap_in_different_units(queried):
    rows = arrivals(30)
    insert(queried, rows.drop(columns="y").assign(at=range(30)))
    with closing(sqlite3.connect(queried.folder / "rows.db")) as db:
        rows[["id", "y"]].assign(at=NOON).to_sql("labels", db, index=False)
    labels = {"labels_query": "SELECT * FROM labels", "labels_cursor": "at", "cursor_overlap": 5}
    queried.configure(production=labels)
    assert "as labels_cursor_overlap" in queried.run("monitor")["problems"][0]
    queried.configure(production={"labels_cursor_overlap": "1h"})
    done = queried.run("monitor")
    assert (done["labelled"], done["problems"]) == (30, [])


def test_another_query_starts_from_the_beginning(queried):
    insert(queried, arrivals(100).assign(at=range(0, 100_000, 1000)))
    queried.configure(production={"query": "SELECT * FROM scored WHERE at >= 60000"})
    assert queried.run("monitor")["scored"] == 40
    queried.configure(production={"query": "SELECT * FROM scored"})
    assert queried.run("monitor")["scored"] == 60


@pytest.mark.parametrize(
    ("values", "overlap", "said"),
    [(["01/03/2024"], None, "needs numbers"), ([5], timedelta(hours=1), "give a number"), ([NOON], 5, "1h")],
)
def test_a_cursor_that_cannot_be_ordered_is_refused(values, overlap, said):
    with pytest.raises(InputError, match=said):
        Cursor("at", overlap, "").after(pd.DataFrame({"at": values}))


def test_a_row_without_an_id_stays_set_aside_after_the_cursor_has_passed_it(queried):
    queried.configure(production={"cursor_overlap": 20})
    rows = arrivals(100).assign(at=range(100))
    rows.loc[25, "id"] = None
    for start, stop in ((0, 30), *((at, at + 10) for at in range(30, 100, 10))):
        insert(queried, rows[start:stop])
        queried.run("monitor")
    assert queried.run("status")["scored"] == 99
    assert queried.run("export", "quarantine", "--output", "aside.csv")["rows"] == 1


def test_an_overlap_that_is_edited_to_the_wrong_kind_is_a_problem(queried):
    insert(queried, arrivals(30).assign(at=range(30)))
    queried.run("monitor")
    queried.configure(production={"cursor_overlap": "1h"})
    assert "give a number" in queried.run("monitor")["problems"][0]


def test_rows_that_were_set_aside_are_no_problem_when_the_overlap_reads_them_again(queried):
    queried.configure(production={"cursor_overlap": 10})
    rows = arrivals(430).astype({"a": str}).assign(at=range(430))
    rows.loc[[396, 397, 398, *range(420, 430)], "a"] = "?x"
    insert(queried, rows[:400])
    assert queried.run("monitor")["quarantined"] == 3
    insert(queried, rows[400:420])
    done = queried.run("monitor")
    assert (done["scored"], done["quarantined"], done["problems"]) == (20, 0, [])
    insert(queried, rows[420:])
    assert queried.run("monitor")["problems"]


def test_a_label_without_a_cursor_value_does_not_undo_its_correction(queried):
    rows = arrivals(30)
    insert(queried, rows.drop(columns="y").assign(at=0))
    labels = {"labels_query": "SELECT * FROM labels", "labels_cursor": "at", "cursor_overlap": 0}
    queried.configure(production=labels)
    one, other = rows.y.unique()

    def corrections_after(row, label, at):
        with closing(sqlite3.connect(queried.folder / "rows.db")) as db:
            new = rows[["id"]].iloc[[row]].assign(y=label, at=pd.array([at], "Int64"))
            new.to_sql("labels", db, index=False, if_exists="append")
        return queried.run("monitor")["corrected"]

    steps = [(0, one, None), (0, other, 1), (1, one, 2), (2, one, 3), (0, one, 4)]
    assert [corrections_after(*step) for step in steps] == [0, 1, 0, 0, 1]


def test_a_row_without_a_cursor_value_does_not_undo_the_correction_of_its_label(queried):
    rows = arrivals(30)
    queried.configure(production={"cursor_overlap": 0})
    one, other = rows.y.unique()

    def corrections_after(row, label, at):
        insert(queried, rows.iloc[[row]].assign(y=label, at=pd.array([at], "Int64")))
        return queried.run("monitor")["corrected"]

    steps = [(0, one, None), (0, other, 1), (1, one, 2), (2, one, 3), (0, one, 4)]
    assert [corrections_after(*step) for step in steps] == [0, 1, 0, 0, 1]


@pytest.mark.parametrize(("late", "most_read"), [(385, 15), (350, 100), (5, 400)])
def test_a_load_that_commits_late_is_read_and_the_next_run_is_cheap(
    queried, read, monkeypatch, late, most_read
):
    monkeypatch.setattr("truegauge.data.limits.PART_ROWS", 40)
    queried.configure(production={"cursor_overlap": 0, "window": 1000})
    rows = arrivals(400).assign(at=range(400))
    insert(queried, rows.drop(range(late, late + 10)))
    queried.run("monitor")
    insert(queried, rows[late : late + 10])
    for scored, most in ((10, most_read), (0, 1)):
        read.clear()
        done = queried.run("monitor")
        assert (done["scored"], done["repeated"], done["problems"]) == (scored, 0, [])
        assert sum(read) <= most


def test_a_serial_that_starts_again_and_passes_the_cursor_hides_no_row(queried, read):
    queried.configure(production={"cursor_overlap": 0})
    rows = arrivals(170)
    insert(queried, rows[:80].assign(at=range(80)))
    queried.run("monitor")
    execute(queried, "DELETE FROM scored")
    insert(queried, rows[80:].assign(at=range(90)))
    assert queried.run("monitor")["scored"] == 90


def test_rows_that_leave_hide_no_late_ones(queried, read, monkeypatch):
    queried.configure(production={"cursor_overlap": 0})
    rows = arrivals(110)
    insert(queried, rows[:100].assign(at=range(100)))
    queried.run("monitor")
    execute(queried, "DELETE FROM scored WHERE at < 10 OR at IN (90, 91)")
    insert(queried, rows[100:104].assign(at=[50, 50, 90, 91]))
    read.clear()
    assert (queried.run("monitor")["scored"], sum(read)) == (2, 10)
    monkeypatch.setattr(tally, "_SECONDS_IN_DOUBT", 0)
    assert queried.run("monitor")["scored"] == 2
    read.clear()
    assert (queried.run("monitor")["scored"], sum(read)) == (0, 1)


def test_rows_that_an_earlier_release_missed_are_read(queried):
    rows = arrivals(100).assign(at=range(0, 100_000, 1000))
    insert(queried, rows[50:])
    queried.run("monitor")
    store = ".truegauge/shop.store.db"
    execute(
        queried,
        "UPDATE sources SET cursor = json_remove(cursor, '$.stretches', '$.latest', '$.doubted')",
        store,
    )
    insert(queried, rows[:50])
    assert queried.run("monitor")["scored"] == 50


def test_reading_again_undoes_no_correction_and_sets_no_row_aside_twice(queried, read, monkeypatch):
    queried.configure(production={"cursor_overlap": 0})
    rows = arrivals(100).astype({"a": str}).assign(at=range(100))
    rows.loc[70, "a"] = "?x"
    [other] = set(rows.y) - {rows.y[10]}
    insert(queried, pd.concat([rows[5:], rows[10:11].assign(y=other, at=100)]))
    queried.run("monitor")
    monkeypatch.setattr("truegauge.data.limits.PART_ROWS", 30)
    insert(queried, rows[:5])
    done = queried.run("monitor")
    assert (done["scored"], done["quarantined"]) == (5, 0)
    queried.run("export", "predictions", "--output", "all.csv")
    assert pd.read_csv("all.csv").set_index("id").label[rows.id[10]] == other


def test_a_time_of_update_is_refused_as_the_time_but_a_time_of_creation_works(project):
    history = customers(300).assign(at=pd.date_range("2023-01-01", periods=300, freq="h"))
    source = {"source": "sqlite:///rows.db", "query": "SELECT * FROM scored", "cursor": "at"}
    project.train(history, data={"time": "at"}, production=source)
    rows = arrivals(30)
    for day in range(3):  # the same customers each day, and the first day is purged
        insert(project, rows.assign(at=NOON + pd.Timedelta(days=day)))
        execute(project, f"DELETE FROM scored WHERE at < '2024-03-0{day}'")
        done = project.run("monitor")
        assert (done["scored"], done["problems"]) == (30, [])
    insert(project, arrivals(10, seed=2).assign(at=NOON + pd.Timedelta(days=3)))
    project.run("monitor")
    execute(project, "UPDATE scored SET at = '2024-03-09 12:00:00' WHERE id = 'p2-4'")
    for _ in range(2):
        done = project.run("monitor")
        assert done["scored"] == 0 and "has changed for the id 'p2-4'" in done["problems"][0]


def test_a_serial_that_is_also_the_id_and_starts_again_is_a_problem(queried):
    queried.configure(production={"cursor": "id"})
    insert(queried, arrivals(50).assign(id=range(50)))
    queried.run("monitor")
    execute(queried, "DELETE FROM scored")
    insert(queried, arrivals(60, seed=2).assign(id=range(60)))
    assert "An id comes again" in queried.run("monitor")["problems"][0]
