"""Nothing is lost or misread in silence: every row is scored, a repeat or set aside."""

import sqlite3
import time
from contextlib import closing
from decimal import Decimal
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.projects import arrivals, customers, kinds

pytestmark = [pytest.mark.slow, pytest.mark.direct]


def counts(outcome):
    return [outcome[key] for key in ("scored", "repeated", "quarantined")]


def spoiled(rows, **cells):
    """With one cell of each named column replaced, in rows 1, 2, 3 and so on."""
    rows = rows.astype(object)
    for row, (column, value) in enumerate(cells.items(), 1):
        rows.loc[rows.index[row], column] = value
    return rows


def exported(project, what="predictions"):
    project.run("export", what, "--output", "export.parquet")
    return pd.read_parquet("export.parquet")


@pytest.mark.parametrize("keyed", [True, False])
def test_bad_rows_are_set_aside_and_scored_once_when_corrected(project, receiver, keyed):
    dropped = [] if keyed else ["id"]
    project.train(
        customers(600).drop(columns=dropped),
        data={"id": "id" if keyed else None},
        alerts={"urls": [receiver.url]},
    )
    rows = arrivals(500).drop(columns=dropped)
    bad = spoiled(rows, a="high", b=1e39, y="maybe", **({"id": None} if keyed else {"c": "?!"}))
    project.write("incoming/1.csv", bad[:450])
    outcome = project.run("monitor")
    assert (counts(outcome), outcome["problems"], receiver.titles) == ([446, 0, 4], [], ["rows set aside"])
    aside = exported(project, "quarantine")
    assert (aside.row.tolist(), aside.a[0]) == ([2, 3, 4, 5], "high")
    assert ["'high'" in aside.reason[0], "too large" in aside.reason[1], "'maybe'" in aside.reason[2]] == [
        True
    ] * 3

    project.write("incoming/1.csv", bad)
    assert (counts(project.run("monitor")), project.run("status")["quarantined"]) == ([50, 0, 0], 4)
    project.write("incoming/1.csv", rows)
    assert (counts(project.run("monitor")), project.run("status")["quarantined"]) == ([4, 0, 0], 0)
    assert len(exported(project)) == 500


def test_the_three_counts_add_up_and_a_correction_may_come_in_another_file(trained):
    rows = arrivals(300)
    trained.feed(rows[:100])
    table = pd.concat([rows[80:], rows[152:160], spoiled(arrivals(2, seed=2), a="x")])
    assert counts(trained.feed(table)) == [201, 28, 1] and len(table) == 230
    trained.write("incoming/0002.csv", pd.concat([table, rows[:5]]))
    assert counts(trained.run("monitor")) == [0, 5, 0]
    assert counts(trained.feed(arrivals(2, seed=2))) == [1, 1, 0]
    assert trained.run("status")["quarantined"] == 0


def test_a_row_that_was_set_aside_stays_on_record_when_its_file_is_overwritten(trained):
    for seed in (1, 2):
        trained.write("incoming/today.csv", spoiled(arrivals(50, seed=seed), a="x"))
        assert counts(trained.run("monitor")) == [49, 0, 1]
    assert exported(trained, "quarantine").id.tolist() == ["p1-1", "p2-1"]


def test_past_the_limit_the_table_is_a_problem(trained):
    outcome = trained.feed(spoiled(arrivals(150), a="x", b="y"))
    assert (counts(outcome), "bad_rows" in outcome["problems"][0]) == ([0, 0, 0], True)
    trained.configure(production={"bad_rows": 0.02})
    assert counts(trained.run("monitor")) == [148, 0, 2]


def test_a_line_of_another_width_is_one_bad_row_unless_it_is_the_last(trained):
    lines = arrivals(300).to_csv(index=False).splitlines()
    lines[5] += ",surplus"
    lines[9] = lines[9].rsplit(",", 2)[0]
    (trained.folder / "incoming/1.csv").write_text("\n".join(lines) + "\n")
    (trained.folder / "incoming/2.csv").write_text("\n".join(lines[:10]) + "\n")
    outcome = trained.run("monitor")
    assert (counts(outcome), len(outcome["problems"])) == ([298, 0, 2], 1)
    assert exported(trained, "quarantine").reason.str[:20].tolist() == [
        "Line 6 has 6 fields,",
        "Line 10 has 3 fields",
    ]


def test_one_bad_cell_stops_no_query(trained):
    trained.configure(production={"source": "sqlite:///live.db", "query": "select * from scored"})
    with closing(sqlite3.connect(trained.folder / "live.db")) as db, db:
        arrivals(1050).to_sql("scored", db, index=False)
        db.execute("update scored set a = 'n/k' where id = 'p1-7'")
    assert [counts(trained.run("monitor")) for _ in range(2)] == [[1049, 0, 1], [0, 0, 0]]
    with closing(sqlite3.connect(trained.folder / "live.db")) as db, db:
        db.execute("update scored set a = 1")  # rows that a query returns again are never a problem
    outcome = trained.run("monitor")
    assert (counts(outcome), outcome["problems"]) == ([1, 0, 0], [])


def test_a_row_that_the_users_own_code_fails_on_is_set_aside(project):
    (project.folder / "logs.py").write_text(
        "import numpy\nfrom sklearn import linear_model, pipeline, preprocessing\n"
        "def log(X): return numpy.log(X + 10)\n"
        "def make(): return pipeline.make_pipeline(preprocessing.FunctionTransformer(log), "
        "linear_model.LogisticRegression())\n"
    )
    project.train(
        customers(300), selection={"candidates": ["logs:make"]}, validation={"technique": "holdout"}
    )
    assert counts(project.feed(spoiled(arrivals(100), a=-11))) == [99, 0, 1]
    refused = project.cli("predict", "incoming/0001.csv", "--output", "scores.csv")
    assert (refused.status, "fails on row 2" in refused.err) == (2, True)


def test_files_that_cannot_be_opened_stop_no_other(trained):
    trained.configure(production={"source": "incoming"})
    folder = trained.folder / "incoming"
    with ZipFile(folder / "1.zip", "w") as archive:
        archive.writestr("rows.csv", arrivals(5).to_csv(index=False))
    content = bytearray((folder / "1.zip").read_bytes())
    content[content.index(b"PK\x01\x02") + 8] |= 1  # the flag for encryption
    (folder / "1.zip").write_bytes(content)
    (folder / "2.json").write_text("[" * 50_000 + "]" * 50_000)
    outcome = trained.feed(spoiled(arrivals(50), id="a\0b").assign(id=lambda rows: rows.id))
    assert counts(outcome) == [49, 0, 1]
    assert ["encrypted" in outcome["problems"][0], "nested" in outcome["problems"][1]] == [True, True]


def test_a_stray_decimal_comma_is_one_bad_row(project):
    def priced(rows):
        return rows.assign(a=[f"{value:,.0f}" for value in 50_000 + 10_000 * rows.a])

    project.train(priced(customers(600)), data={"decimal": "."})
    rows = priced(arrivals(200))
    assert counts(project.feed(spoiled(rows, a="12,34"))) == [199, 0, 1]
    project.run("export", "predictions", "--features", "--output", "rows.csv")
    assert pd.read_csv("rows.csv").a.min() > 1000


def test_long_decimal_ids_stay_exact(trained):
    trained.configure(production={"source": "incoming"})
    ids = [10**18 + number for number in range(1000)]
    table = pa.Table.from_pandas(arrivals(1000).drop(columns="id"))
    table = table.append_column("id", pa.array(map(Decimal, ids), pa.decimal128(38, 0)))
    pq.write_table(table, trained.folder / "incoming/1.parquet")
    assert counts(trained.run("monitor")) == [1000, 0, 0]
    assert exported(trained).id.tolist() == list(map(str, ids))


@pytest.mark.parametrize("name", ["0001.csv", "0002.csv"])
def test_other_rows_under_old_ids_are_a_problem_and_change_no_label(trained, name):
    trained.feed(arrivals(400).assign(id=range(400)))
    before = trained.run("status")["latest_windows"]
    trained.write(f"incoming/{name}", arrivals(450, seed=2).assign(id=range(450)))
    outcome = trained.run("monitor")
    assert (counts(outcome), outcome["corrected"], "new ids" in outcome["problems"][0]) == (
        [0, 0, 0],
        0,
        True,
    )
    assert trained.run("status")["latest_windows"] == before


def test_rows_that_are_mostly_alike_are_never_taken_for_old_ones(project):
    def coarse(rows):
        return rows.drop(columns="id").assign(
            **{name: np.where(rows[name] > 0, "hi", "lo") for name in "abc"}
        )

    project.train(coarse(customers(600)), data={"id": None})
    first = coarse(arrivals(1200))
    for rows, scored in ((first[:1000], 1000), (first, 200)):
        project.write("incoming/today.csv", rows)
        assert project.run("monitor")["scored"] == scored
    for seed, count in ((2, 400), (3, 2500)):
        project.write("incoming/today.csv", coarse(arrivals(count, seed=seed)))
        outcome = project.run("monitor")
        assert (outcome["scored"], outcome["corrected"], "an id" in outcome["problems"][0]) == (0, 0, True)


@pytest.mark.parametrize("apart", [True, False])
def test_a_correction_stands_when_the_first_file_is_read_again(trained, apart):
    rows, folder = arrivals(10).assign(y=1), "labels" if apart else "incoming"
    if apart:
        trained.configure(production={"labels": "labels/*.csv"})
        trained.feed(rows.drop(columns="y"))
    trained.write(f"{folder}/1_jan.csv", rows.assign(y=rows.y.where(rows.index != 2)))
    trained.run("monitor")
    trained.write(f"{folder}/2_fix.csv", rows[1:2].assign(y=0))
    assert trained.run("monitor")["corrected"] == 1
    trained.write(f"{folder}/1_jan.csv", rows)
    outcome = trained.run("monitor")
    assert (outcome["labelled"], outcome["corrected"], exported(trained).label.tolist()[:3]) == (
        1,
        0,
        [1, 0, 1],
    )


def test_a_mistyped_or_vanished_folder_is_a_problem(trained):
    trained.configure(production={"source": "incomming/*.csv"})
    [problem] = trained.run("monitor")["problems"]
    assert "incomming does not exist. Did you mean 'incoming'?" in problem
    assert "No new data" not in trained.cli("monitor").out

    trained.configure(production={"source": "incoming/*.cvs"})
    assert "matches *.cvs" in trained.feed(arrivals(5).drop(columns="a"))["problems"][0]
    trained.configure(production={"source": "incoming/*.csv"})
    assert "'a' is missing" in trained.run("monitor")["problems"][0]
    (trained.folder / "incoming").rename(trained.folder / "elsewhere")
    assert kinds(trained.run("monitor")) == ["problem"]


def test_labels_that_match_nothing_are_told_with_an_example_of_each(trained, receiver):
    trained.configure(production={"labels": "labels/*.csv"}, alerts={"urls": [receiver.url]})
    rows = arrivals(500).assign(id=range(1000, 1500))
    trained.feed(rows.drop(columns="y").assign(id=rows.id.map("{:06}".format)))
    trained.write("labels/1.csv", rows[["id", "y"]])
    said = trained.cli("monitor").out
    assert "500, such as '1000'" in said and "'001499'" in said
    assert (trained.run("monitor")["unmatched_labels"], receiver.titles) == (500, ["warning"])


def test_label_default_serves_those_who_hear_only_of_positives(trained):
    trained.configure(production={"labels": "labels/*.csv", "label_deadline": "0s", "rare_rows": 0})
    rows = arrivals(400)
    trained.write("labels/1.csv", rows.loc[rows.y == 1, ["id", "y"]][1:])
    trained.feed(rows.drop(columns="y"))
    reading = trained.run("status")["latest_windows"][0]["metrics"]["average_precision"]
    assert (reading["value"], "label_default" in reading["reason"]) == (None, True)

    trained.configure(production={"label_default": "maybe"})
    assert "one of '0', '1'" in trained.cli("monitor").err
    trained.configure(production={"label_default": 0, "label_deadline": "1h"})
    assert trained.run("monitor")["labelled"] == 0
    trained.configure(production={"label_deadline": "1s"})
    time.sleep(1)
    assert trained.run("monitor")["labelled"] == (rows.y == 0).sum() + 1
    assert trained.feed(rows.loc[rows.y == 1, ["id", "y"]], "labels")["corrected"] == 1
    assert exported(trained).label.tolist() == rows.y.tolist()
    assert trained.run("status")["latest_windows"][0]["metrics"]["average_precision"]["value"] > 0.8


def test_rows_of_a_period_long_past_change_no_window_but_are_learned_from(project):
    def dated(rows, start):
        return rows.assign(at=pd.date_range(start, periods=len(rows), freq="h"))

    project.train(dated(customers(600), "2026-01-01"), data={"time": "at"}, production={"window": "week"})
    november = dated(arrivals(400), "2026-11-02")
    project.feed(november[:200])
    project.feed(dated(arrivals(300, change=0, seed=2), "2026-06-01"))
    project.feed(november[200:])
    first, second = project.run("status")["latest_windows"]
    assert [(each["rows"], each["late"]) for each in (first, second)] == [(168, 0), (168, 300)]
    assert second["metrics"]["roc_auc"]["value"] > 0.8 and second["first_time"].startswith("2026-11-09")
    assert project.run("evaluate")["rows"] == 600 + 336 + 300


def test_labels_join_on_the_time_where_there_is_no_id(project):
    def timed(rows, start):
        hours = pd.date_range(start, periods=len(rows), freq="h")
        return rows.drop(columns="id").assign(day=hours.strftime("%Y-%m-%d"), hour=hours.hour)

    roles = {"id": None, "time": ["day", "hour"]}
    project.train(timed(customers(600), "2026-01-01"), data=roles, production={"labels": "labels/*.csv"})
    rows = timed(arrivals(200), "2026-03-01")
    project.feed(rows[:50][["day", "hour", "y"]], "labels")
    assert project.feed(rows.drop(columns="y"))["labelled"] == 50
    assert project.feed(rows[50:][["day", "hour", "y"]][::-1], "labels")["labelled"] == 150
    assert exported(project).label.tolist() == rows.y.tolist()
    project.feed(rows[:1].drop(columns="y").assign(a=0))
    assert "need an `id`" in project.feed(rows[:1][["day", "hour", "y"]], "labels")["problems"][0]


def test_old_ids_among_many_new_ones_relabel_nothing(trained):
    rows = arrivals(400)
    trained.feed(rows)
    others = arrivals(900, seed=2)
    trained.write("incoming/0001.csv", others.assign(id=[*rows.id, *others.id[400:]]))
    outcome = trained.run("monitor")
    assert (outcome["scored"], outcome["corrected"], "new ids" in outcome["problems"][0]) == (0, 0, True)

    restarted = others[:4].assign(id=rows.id[:4], y=1 - rows.y[:4])
    trained.write("incoming/0001.csv", pd.concat([rows, restarted]))
    outcome = trained.run("monitor")
    assert (counts(outcome), outcome["corrected"]) == ([0, 0, 4], 0)
    assert "scored before, with other features" in exported(trained, "quarantine").reason[0]


def test_a_bad_label_leaves_the_quarantine_when_another_file_corrects_it(trained):
    trained.configure(production={"labels": "labels/*.csv"})
    rows = arrivals(100)
    trained.feed(rows.drop(columns="y"))
    assert trained.feed(spoiled(rows[["id", "y"]], y="maybe"), "labels")["quarantined"] == 1
    assert trained.feed(rows[["id", "y"]][1:2], "labels")["labelled"] == 1
    assert trained.run("status")["quarantined"] == 0


def test_reread_without_ids_passes_over_a_row_that_is_set_aside(project):
    project.train(customers(600).drop(columns="id"), data={"id": None})
    rows = arrivals(300).drop(columns="id")
    project.feed(spoiled(rows.assign(b=np.nan), a="high"))
    project.write("incoming/0001.csv", spoiled(rows, a="high"))
    assert project.run("reread", "incoming/0001.csv")["rows"] == 299
    assert counts(project.run("monitor"))[0] == 0
