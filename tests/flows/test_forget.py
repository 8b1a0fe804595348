"""`forget`: after it, a search of every byte finds nothing that it did not name."""

import io
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from support import foreign
from support.projects import arrivals, customers, kinds
from support.servers import PostgreSQL
from support.situations import with_scores
from test_stored_projects import STORED, restore
from truegauge.errors import InputError
from truegauge_flows.cli import run
from truegauge_tasks import register_model, select_model, training
from truegauge_tasks.commands.erasure.redaction import Redaction
from truegauge_tasks.store.database import Store

pytestmark = [pytest.mark.slow, pytest.mark.direct]

ID, CELL, NUMBER = "MARKED-ID", "marked-cell", 0.7654321987
MARKS = (ID, CELL, str(NUMBER))
QUICK = {"validation": {"technique": "kfold(3)"}, "retrain": {"refresh": None, "gate": False}}


def marked(rows, *lines, **cells):
    """Each row has a remark. Those on these lines have the marks."""
    rows = rows.assign(remark=[f"r{row % 997}-{len(rows)}" for row in range(len(rows))])
    for name, value in ({"remark": CELL, "a": NUMBER} | cells).items():
        rows.loc[list(lines), name] = value
    return rows


def unpacked(content):
    """Parquet is compressed, so a search of its bytes would prove nothing."""
    if isinstance(content, bytes) and content.startswith(b"PAR1"):
        table = pq.read_table(io.BytesIO(content))
        return repr([table.to_pydict(), table.to_pandas().dtypes.tolist()])
    return repr(content)


def traces(project, marks=MARKS, postgresql=None):
    """The files and tables that hold a mark."""
    state = project.folder / ".truegauge"
    texts = {file.name: file.read_bytes().decode("latin-1") for file in state.rglob("*") if file.is_file()}
    if postgresql:
        dump = [postgresql.programs / "pg_dump", postgresql.url()]
        texts["dump"] = subprocess.run(dump, capture_output=True, check=True, text=True).stdout
        texts["statistics"] = repr(postgresql.execute("SELECT histogram_bounds::text FROM pg_stats"))
    for table in ("batches", "predictions", "blobs", "samples"):
        if postgresql:
            found = postgresql.execute(f"SELECT content FROM truegauge_shop.{table}")
        else:
            with closing(sqlite3.connect(state / "shop.store.db")) as db:
                found = db.execute(f"SELECT content FROM {table}").fetchall()
        texts[table] = "".join(unpacked(content) for (content,) in found)
    return sorted(name for name, text in texts.items() if any(mark in text for mark in marks))


def read_again(project):
    for file in project.folder.glob("*/*.csv"):
        file.write_text(file.read_text() + "\n")
    outcome = project.run("monitor")
    assert [outcome[key] for key in ("scored", "problems", "broken_columns")] == [0, [], []]
    return outcome


def exported(project, what):
    project.run("export", what, "--output", "out.csv")
    return pd.read_csv(project.folder / "out.csv")


def everywhere(project, **sections):
    """Marked rows in the history, a closed and an open window, the quarantine and the waiting labels."""
    history = marked(customers(600), 4, id=f"{ID}-1")
    project.train(history, data={"ignore": ["remark"]}, production={"labels": "labels"}, **QUICK | sections)
    rows = marked(marked(arrivals(450), 7, id=f"{ID}-2"), 7, 420).astype({"b": object})
    rows.loc[420, "id"] = f"{ID}-3"
    rows.loc[30, ["id", "b"]] = f"{ID}-4", f"{CELL} again"
    early = pd.DataFrame({"id": [f"{ID}-5"], "y": [1]})
    project.write("labels/1.csv", pd.concat([rows[["id", "y"]], early]))
    assert project.feed(rows.drop(columns="y"))["quarantined"] == 1
    return [f"{ID}-{number}" for number in range(1, 6)]


def test_nothing_is_left_and_nothing_comes_back(project):
    ids = everywhere(project)
    assert project.run("evaluate")["champion"] == 2
    windows, before = exported(project, "windows"), traces(project)
    assert {"shop.store.db", "batches", "blobs"} <= set(before)
    assert project.run("forget", *ids, "--dry-run")["rows"] == 4
    assert traces(project) == before

    outcome = project.run("forget", *ids, "--note", f"{ids[0]} asked, as {CELL}")
    assert list(outcome["erased"].values()) == [2, 1, 0, 1, 2]
    assert outcome["versions"] == [1, 2]
    assert outcome["sources"] == ["history.csv", "incoming/0001.csv", "labels/1.csv"]
    assert [(each["kind"], each["note"]) for each in outcome["actions"]] == [
        ("forget", "[erased] asked, as [erased]")
    ]
    assert traces(project) == []
    assert exported(project, "windows").equals(windows)
    assert len(exported(project, "predictions")) == 447

    assert read_again(project)["quarantined"] == 0
    project.run("reread", "incoming/0001.csv")
    more = arrivals(400, seed=2)
    project.write("labels/2.csv", more[["id", "y"]])
    project.write("labels/3.csv", pd.DataFrame({"id": ids, "y": 0}))
    outcome = project.feed(more.drop(columns="y"))
    assert (outcome["windows"], outcome["champion"], kinds(outcome)) == (2, 2, [])
    assert project.run("evaluate")["champion"] == 3
    assert traces(project) == []


@pytest.mark.parametrize(
    "step", [f"{Redaction.__module__}.Redaction._apply_to_mlflow", f"{Store.__module__}.Store.compact"]
)
def test_a_killed_run_is_repeated(project, monkeypatch, step):
    """Before the store's transaction is committed, and after."""

    def killed(*_):
        raise KeyboardInterrupt

    ids = everywhere(project)
    with monkeypatch.context() as patch:
        patch.setattr(step, killed)
        assert project.cli("forget", *ids).status == 130
    outcome = project.run("forget", *ids)
    assert (outcome["rows"], outcome["versions"], outcome["unmatched"]) == (4, [1], 0)
    assert traces(project) == []
    assert list(exported(project, "actions").kind).count("forget") == 1


def test_a_dump_of_postgresql_holds_nothing(project):
    with PostgreSQL() as server:
        ids = everywhere(project, store={"url": server.url()})
        server.execute("ANALYZE")
        assert {"dump", "statistics", "batches", "blobs"} <= set(traces(project, postgresql=server))
        assert "write-ahead log" in " ".join(project.run("forget", *ids)["unreached"])
        assert traces(project, postgresql=server) == []
        read_again(project)
        assert traces(project, postgresql=server) == []


def test_rows_without_an_id_are_named_by_a_column(project):
    history = marked(customers(600), 0, 4).drop(columns="id")
    project.train(history, data={"id": None, "ignore": ["remark"]}, **QUICK)
    rows = marked(arrivals(450), 3, 300, 449).drop(columns="id")
    project.feed(rows)
    project.feed(rows[449:].assign(b=1.5))
    assert "have no id" in project.cli("forget", ID).err
    assert "No stored row has 'remork'" in project.cli("forget", "--where", "remork=x").err
    outcome = project.run("forget", "--where", f"Remark={CELL}")
    assert (outcome["rows"], outcome["versions"]) == (6, [1])
    assert traces(project) == []
    read_again(project)
    project.write("incoming/0001.csv", rows[rows.remark != CELL])
    assert project.run("monitor")["scored"] == 0
    assert project.run("evaluate")["champion"] == 2
    assert traces(project) == []


def test_labels_stay_out_for_rows_that_another_column_named(project):
    everywhere(project)
    assert project.run("forget", "--where", f"remark={CELL}")["erased"]["production_rows"] == 2
    later = marked(arrivals(20, seed=2), 5, id=f"{ID}-6")
    project.write("labels/2.csv", later[["id", "y"]])
    assert project.feed(later.drop(columns="y"))["scored"] == 19
    read_again(project)
    assert traces(project, [f"{ID}-1", f"{ID}-2", f"{ID}-3", f"{ID}-6", str(NUMBER)]) == []


def test_every_row_of_a_repeated_id_of_two_columns_goes(project):
    def visits(rows, start):
        days = pd.Timestamp(start) + pd.to_timedelta(np.arange(len(rows)) // 50, unit="D")
        person = np.resize([ID, *(f"person {number}" for number in range(49))], len(rows))
        return rows.drop(columns="id").assign(shop="a|b", person=person, day=days)

    data = {"id": ["shop", "person"], "time": "day"}
    project.train(visits(customers(600), "2025-01-01"), data=data, production={"window": "day"})
    rows = visits(arrivals(450), "2025-02-01")
    project.feed(rows[:250])
    assert "Write it as 'shop|person'" in project.cli("forget", ID).err
    (project.folder / "ids.csv").write_bytes(f"\ufeffPerson;Shop\r\n{ID} ;a|b\r\n;\r\n".encode())
    assert list(project.run("forget", "--file", "ids.csv")["erased"].values()) == [5, 12, 0, 0, 0]
    outcome = project.feed(rows[250:])
    assert (outcome["scored"], kinds(outcome)) == (196, [])
    assert traces(project) == []


def test_a_spreadsheets_ids_and_the_question_at_a_terminal(trained, monkeypatch):
    trained.feed(arrivals(250).assign(id=[f"{number:03}" for number in range(250)]))
    for text, problem in {
        "id\n7\n": "but one has '007'",
        "1.23457E+11\n": "lost digits",
        "Email\nann@example.org\n": "seems to list 'Email'",
    }.items():
        (trained.folder / "ids.csv").write_text(text)
        assert problem in trained.cli("forget", "--file", "ids.csv").err
    (trained.folder / "ids.csv").write_text("101\r\n102.0\r\n999\r\n")
    for answer, status, left in (("\n", 1, 250), ("y\n", 0, 248)):
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
        asked = trained.cli("forget", "--file", "ids.csv")
        assert asked.status == status
        assert "would erase 2 production rows" in asked.err and "No stored row has '999'" in asked.err
        assert "Later rows with the same 'id' stay out" in asked.err
        assert len(exported(trained, "predictions")) == left


def test_a_common_value_is_not_erased_unasked(trained):
    trained.feed(arrivals(250).assign(country=np.resize(["DE", "FR"], 250)))
    refused = trained.cli("forget", "--where", "country=DE")
    assert "125 production rows, which may be many people's" in refused.err
    assert trained.run("forget", "--where", "country=DE", "--dry-run")["rows"] == 125
    assert trained.feed(arrivals(10, seed=2).assign(country="DE"))["scored"] == 10
    assert trained.run("forget", "--where", "country=DE", "--yes")["rows"] == 135


def test_a_history_that_was_read_before_the_erasure_is_not_stored(project, monkeypatch):
    history = marked(customers(300), 4, id=ID)
    project.train(history, data={"ignore": ["remark"]}, **QUICK)
    selection = select_model(history[:250])
    read_history = training.read_history

    def overtaken(work):
        read_history(work)
        assert run(["forget", ID]) == 0

    monkeypatch.setattr(training, "read_history", overtaken)
    project.write("history.csv", history[:280])
    assert "logistic on all 279 rows" in project.cli("evaluate").out
    with pytest.raises(InputError, match="Rows were erased since"):
        register_model(selection)
    assert register_model(select_model(history[:250])).registered
    assert traces(project) == []


def test_the_history_is_read_without_them_and_keeps_its_row_numbers(project):
    history = customers(300)
    project.train(history, data={"numeric": ["a"]}, **QUICK)
    project.run("forget", "c0", "c1")
    findings = project.run("evaluate", "--no-track")["findings"]
    assert "Left out as erased: 2 rows." in [each["message"] for each in findings]

    spoiled = history.astype({"a": object})
    spoiled.loc[[0, 9], "a"] = "oops"
    project.write("history.csv", spoiled)
    for command in (["evaluate"], ["replay"], ["audit"]):
        assert "'oops' in row 10," in project.cli(*command).err
    assert "'oops' in row 1 " in project.cli("replay", "history.csv").err


def test_a_finding_that_quotes_a_cell_is_redacted_on_the_card(project):
    history = customers(300).assign(since=pd.date_range("2020-01-01", periods=300).strftime("%Y-%m-%d"))
    cell = "1987-02-31"
    history.loc[4, ["id", "since"]] = ID, cell
    project.train(history, **QUICK)
    card = project.folder / "card.html"
    project.run("card", "--report", card)
    assert cell in card.read_text()
    assert "stays in its file" in " ".join(project.run("forget", ID)["unreached"])
    project.run("card", "--report", card)
    assert "[erased]" in card.read_text() and cell not in card.read_text()
    assert traces(project, [cell]) == ["description.json"]


def test_a_window_keeps_its_figures_when_its_neighbours_labels_change(trained):
    rows = arrivals(600)
    trained.feed(rows)
    before = exported(trained, "windows")
    trained.run("forget", *rows.id[250:300])
    rows.loc[[0, 400], "y"] = 1 - rows.y[[0, 400]]
    trained.write("incoming/0001.csv", rows)
    trained.run("monitor")
    assert list(exported(trained, "windows").roc_auc == before.roc_auc) == [False, True, False]


def test_whole_windows_can_go(trained):
    """Their blanks are no broken column, no flood of copies and no late rows, and wait for no label."""
    rows = arrivals(1100)
    trained.feed(rows[:750])
    before = exported(trained, "windows")
    trained.run("forget", *rows.id[200:400], *rows.id[550:750])
    rows.loc[[0, 400], "y"] = 1 - rows.y[[0, 400]]
    trained.write("incoming/0001.csv", rows[:750])
    outcome = trained.feed(rows[750:])
    assert (outcome["windows"], trained.run("status")["warnings"], kinds(outcome)) == (1, [], [])
    after = exported(trained, "windows")
    assert after.iloc[1].equals(before.iloc[1])
    assert list(after.rows) == [200, 200, 150, 200]


def test_a_table_under_a_cursor_does_not_bring_them_back(trained):
    rows = marked(arrivals(300), 249, id=ID).assign(serial=range(300))
    source = {"source": "sqlite:///rows.db", "query": "SELECT * FROM rows", "cursor": "serial"}
    trained.configure(production=source)
    with closing(sqlite3.connect(trained.folder / "rows.db")) as db:
        rows[:250].to_sql("rows", db, index=False)
        trained.run("monitor")
        assert len(trained.run("forget", ID)["sources"]) == 1
        rows[250:].to_sql("rows", db, index=False, if_exists="append")
    assert [trained.run("monitor")["scored"] for _ in range(2)] == [50, 0]
    assert traces(trained) == []


def test_typed_columns_keep_the_other_rows_exact(project):
    """Categories list every value, and a blank would turn long ids into floats."""
    project.train(customers(300), production={"source": "incoming"}, **QUICK)
    rows = marked(arrivals(250), 5).assign(id=2**60 + np.arange(250)).astype({"remark": "category"})
    rows.to_parquet(project.folder / "incoming" / "rows.parquet")
    project.run("monitor")
    project.run("forget", 2**60 + 5)
    assert list(exported(project, "predictions").id) == list(rows.id.drop(5))
    assert traces(project) == []


def test_an_adopted_version_keeps_serving(project):
    rows = foreign.clients(400)
    foreign.sklearn(rows, project.folder / "model")
    reference = foreign.clients(300, seed=1)
    reference.loc[0, ["id", "monthly fee"]] = ID, 50 + NUMBER
    project.configure(data={"source": None})
    project.write("reference.csv", reference)
    project.run("adopt", "model", "--reference", "reference.csv")
    marks = ID, str(50 + NUMBER)[:10]
    assert "blobs" in traces(project, marks)
    assert project.run("forget", ID)["erased"]["reference_rows"] == 1
    assert project.feed(foreign.clients(250, seed=2))["scored"] == 250
    assert traces(project, marks) == []


@pytest.mark.parametrize("named", [[ID], ["--where", f"remark={CELL}"]])
def test_a_logged_models_reference_is_read_without_them(project, named):
    project.configure(data={"source": None}, production={"prediction": "score", "reference": "reference.csv"})
    project.write("reference.csv", with_scores(marked(customers(600), 3, id=ID)))
    project.feed(with_scores(marked(arrivals(250))))
    assert project.run("forget", *named)["sources"] == ["reference.csv"]
    assert traces(project) == []
    read_again(project)
    assert traces(project) == []


def test_it_names_the_file_of_a_model_that_learned_the_value(project):
    history = customers(600).assign(owner=np.resize([CELL, "other", "third"], 600))
    project.train(history, **QUICK)
    unreached = " ".join(project.run("forget", "--where", f"owner={CELL}", "--yes")["unreached"])
    assert "description.json" in traces(project)
    assert all(name in unreached for name in traces(project) if name != "shop.store.db")
    assert "the record of a version" in unreached


@pytest.mark.parametrize("situation", ["0001/incident", "0002/split", "0003/blend"])
def test_a_project_of_an_older_format_forgets(project, situation):
    files = restore(project, STORED / f"{situation}.json.xz")["files"]
    first = min(name for name in files if name.startswith("incoming/"))
    ids = [
        pd.read_csv(project.folder / name).id.iloc[place]
        for name, place in ((first, -1), ("history.csv", 120))
    ]
    assert project.run("forget", *ids)["rows"] == 2
    read_again(project)
    later = pd.read_csv(project.folder / first)
    assert project.feed(later.assign(id="new " + later.id.astype(str) + "."))["scored"] == len(later)
    assert traces(project, [f"'{id}'" for id in ids]) == []
