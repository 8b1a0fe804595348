"""Which rows are the same row, which row a label is for, and when a row is whole."""

import os
import sqlite3
from contextlib import closing

import mlflow
import numpy as np
import pandas as pd
import pytest

import truegauge as tg
from support.projects import arrivals, customers
from truegauge.data.times import far_ahead
from truegauge_tasks.ingest.deliveries import label_hashes
from truegauge_tasks.ingest.keys import key_hashes

pytestmark = [pytest.mark.slow, pytest.mark.direct]


def exported(project, what="predictions", *flags):
    project.run("export", what, *flags, "--output", "export.parquet")
    return pd.read_parquet("export.parquet")


def dated(rows, start, step="10min"):
    return rows.assign(at=pd.date_range(start, periods=len(rows), freq=step))


def test_next_months_rows_under_the_same_ids_change_no_label(trained):
    trained.configure(production={"labels": "labels/*.csv"})
    january, february = arrivals(300), arrivals(300, seed=2).assign(id=arrivals(300).id)
    for rows in (january, february):
        trained.write(f"labels/{rows.a[0]}.csv", rows[["id", "y"]])
        outcome = trained.feed(rows.drop(columns="y"))
    assert (outcome["scored"], outcome["corrected"], "set `time`" in outcome["problems"][0]) == (0, 0, True)
    assert exported(trained).label.tolist() == january.y.tolist()


def test_a_few_ids_that_come_again_are_set_aside_with_their_labels(trained):
    trained.configure(production={"labels": "labels/*.csv"})
    january, february = arrivals(300), arrivals(300, seed=2)
    february.loc[:1, ["id", "y"]] = january.assign(y=1 - january.y).loc[:1, ["id", "y"]]
    for rows in (january, february):
        trained.write(f"labels/{rows.a[0]}.csv", rows[["id", "y"]])
        outcome = trained.feed(rows.drop(columns="y"))
    assert [outcome[key] for key in ("scored", "quarantined", "corrected", "problems")] == [298, 4, 0, []]


def test_an_early_label_is_not_given_to_one_of_two_rows(project):
    project.train(dated(customers(300), "2025"), data={"time": "at"}, production={"labels": "labels/*.csv"})
    rows = dated(arrivals(20), "2026").assign(id=list("abcdefghij") * 2)
    project.feed(rows[10:][["id", "y"]], "labels")
    outcome = project.feed(rows.drop(columns="y"))
    assert (outcome["labelled"], "Add at to the labels" in outcome["problems"][0]) == (0, True)
    outcome = project.feed(rows[["id", "at", "y"]], "labels")
    assert (outcome["labelled"], outcome["problems"], outcome["unmatched_labels"]) == (20, [], 0)


def test_many_labels_are_corrected_by_id_where_no_id_comes_again(project):
    project.train(dated(customers(300), "2025"), data={"time": "at"}, production={"labels": "labels/*.csv"})
    rows = dated(arrivals(150), "2026")
    project.feed(rows[:100])
    rows.loc[:29, "y"] = 1 - rows.y
    assert "or wait" in project.feed(rows[:100][["id", "y"]], "labels")["problems"][0]
    outcome = project.feed(rows[100:])
    assert (outcome["corrected"], outcome["problems"]) == (30, [])
    assert exported(project).label.tolist() == rows.y.tolist()


def test_next_months_labels_under_the_same_name_overwrite_none(project):
    history = dated(customers(300), "2025")
    project.train(history, data={"time": "at"}, production={"labels": "labels/*.csv"})
    january, february = (arrivals(100, seed=seed).assign(id=history.id[:100]) for seed in (1, 2))
    project.write("labels/latest.csv", january[["id", "y"]])
    project.feed(dated(january, "2026").drop(columns="y"))
    project.write("labels/latest.csv", february[["id", "y"]])
    outcome = project.run("monitor")
    assert (outcome["corrected"], outcome["problems"][0].endswith("Add at to the labels.")) == (0, True)


def test_several_columns_make_one_id(project):
    def keyed(rows, first):
        numbers = np.arange(len(rows))
        return rows.drop(columns="id").assign(store=first + numbers // 10, horizon=numbers % 10)

    project.write("history.csv", keyed(customers(300), 0))
    project.run("init", "history.csv", "--target", "y", "--id", "store,horizon")
    assert 'id = ["store", "horizon"]' in (project.folder / "truegauge.toml").read_text()
    data = {"id": ["store", "horizon"], "numeric": ["horizon"]}
    project.train(keyed(customers(300), 0), data=data, production={"labels": "labels/*.csv"})
    rows = keyed(arrivals(200), 100).astype({"store": str, "horizon": str})
    assert project.feed(rows.drop(columns="y"))["scored"] == 200
    assert project.feed(rows[::-1][["horizon", "store", "y"]], "labels")["labelled"] == 200
    assert project.feed(rows[:50].drop(columns="y"))["repeated"] == 50
    found = exported(project)
    assert (
        found[["store", "horizon", "label"]].values.tolist()
        == rows[["store", "horizon", "y"]].values.tolist()
    )

    project.run("predict", "incoming/0001.csv", "--output", "scores.csv")
    scores = pd.read_csv("scores.csv")
    assert list(scores)[:2] == ["store", "horizon"]
    mlflow.set_tracking_uri(project.mlflow_uri)
    try:
        copy = mlflow.pyfunc.load_model("models:/shop@champion")
    finally:
        mlflow.set_tracking_uri(None)
    inputs = pd.read_csv("incoming/0001.csv", dtype=str)
    assert copy.predict(inputs.drop(columns="store")).probability.tolist() == pytest.approx(
        scores.probability
    )

    project.configure(promotion={"mode": "split"}, selection={"candidates": ["naive_bayes"]})
    project.configure(alarm={"tolerance": 0.9})
    project.run("accept", "--settings")
    assert project.run("evaluate")["champion"] == 1
    project.run("predict", "incoming/0001.csv", "--output", "scores.csv")
    split = {"champion": 0.5, "challenger": 0.5}
    arms = [tg.assign_arm(unit, salt="trial-2", split=split) for unit in rows.store + "|" + rows.horizon]
    assert pd.read_csv("scores.csv").arm.tolist() == arms


def test_cumulative_exports_without_ids_count_once_however_alike_their_rows(project):
    def coarse(rows):
        return rows.drop(columns="id").assign(
            **{name: np.where(rows[name] > 0, "hi", "lo") for name in "abc"}
        )

    project.train(coarse(customers(600)), data={"id": None})
    rows = coarse(arrivals(450))
    assert [project.feed(rows[:stop])["scored"] for stop in (150, 300, 450)] == [150] * 3
    assert project.feed(coarse(arrivals(150, seed=2)))["scored"] == 150


@pytest.mark.parametrize("kinds", [1, 60])
def test_an_overlap_that_would_swallow_new_rows_like_old_ones_is_a_problem(project, kinds):
    project.train(customers(300).drop(columns="id"), data={"id": None})
    places = np.arange(300)
    common = (places % 5 == 2) | (kinds > 1)
    places[common] = np.random.default_rng(0).integers(kinds, size=common.sum())
    rows = arrivals(300).drop(columns="id").iloc[places]
    project.write("incoming/0.csv", rows[:200])
    outcome = project.feed(rows[100:])
    assert (outcome["scored"], "with incoming/0.csv" in outcome["problems"][0]) == (200, True)
    project.write("incoming/0001.csv", rows)
    assert project.run("monitor")["scored"] == 100


def test_rows_that_may_only_be_unchanged_are_not_taken_for_copies(project):
    project.train(customers(300).drop(columns="id"), data={"id": None})
    rows = arrivals(200).drop(columns="id")
    project.feed(rows)
    later = rows.assign(a=rows.a + rows.index % 2)
    assert "shares 100 rows with incoming/0001.csv" in project.feed(later)["problems"][0]
    project.write("incoming/0002.csv", later.assign(note="again"))
    assert "shares 100 rows" in project.run("monitor")["problems"][0]
    assert "with other labels" in project.feed(rows.assign(y=1 - rows.y))["problems"][1]


def test_an_export_that_gains_a_column_counts_once(project):
    project.train(customers(300).drop(columns="id"), data={"id": None})
    rows = arrivals(400).drop(columns="id")
    project.feed(rows[:100])
    exports = rows[:200].reset_index(), rows[:300].assign(exported_at=1), rows[250:].assign(exported_at=2)
    assert [project.feed(export)["scored"] for export in exports] == [100] * 3


def test_rows_that_come_again_with_another_stamp_are_a_problem(project):
    project.train(customers(300).drop(columns="id"), data={"id": None})
    rows = arrivals(200).drop(columns="id")
    project.write("incoming/0.csv", rows[:100].assign(exported_at=1))
    assert project.feed(rows.assign(exported_at=2))["scored"] == 100
    for name, export in (("0001", rows), ("0", rows.assign(exported_at=3))):
        project.write(f"incoming/{name}.csv", export)
    outcome = project.run("monitor")
    assert (outcome["scored"], ["'exported_at'" in each for each in outcome["problems"]]) == (0, [True] * 2)


@pytest.mark.parametrize("time", ["at", None])
def test_a_few_early_labels_are_taken_back_when_their_rows_come(project, time):
    data = {"time": time, "ignore": ["at"]}
    project.train(dated(customers(300), "2025"), data=data, production={"labels": "labels/*.csv"})
    january = dated(arrivals(100), "2026-01")
    february = dated(arrivals(100, seed=2), "2026-02").assign(id=january.id, y=1 - january.y)
    project.feed(january)
    assert project.feed(february[:5][["id", "y"]], "labels")["corrected"] == 5
    outcome = project.feed(february.drop(columns="y"))
    assert any(problem.startswith("labels/0002.csv") for problem in outcome["problems"])
    assert exported(project).label[:100].tolist() == january.y.tolist()


def test_a_doubt_lasts_while_ids_come_again_unless_a_time_settles_it(project):
    project.train(dated(customers(300), "2025"), data={"time": "at"}, production={"labels": "labels/*.csv"})
    january = dated(arrivals(100), "2026-01")
    changed, february = january.assign(y=1 - january.y), dated(january, "2026-02").drop(columns="y")
    project.feed(january)
    project.feed(changed[94:][["id", "y"]], "labels")
    project.feed(changed[97:][["id", "at", "y"]], "labels")
    project.feed(february[:50])
    project.write("incoming/rest.csv", february[50:])
    outcome = project.cli("monitor")
    assert "takes back 3 corrections" in " ".join((outcome.out + outcome.err).split())
    assert exported(project).label[:100].tolist() == [*january.y[:97], *changed.y[97:]]


def test_shuffled_rows_with_their_times_and_another_stamp_are_a_problem(project):
    project.train(dated(customers(300), "2025").drop(columns="id"), data={"id": None, "time": "at"})
    rows = dated(arrivals(300), "2026").drop(columns="id")
    project.feed(rows[:200].assign(exported_at=1))
    outcome = project.feed(rows[100:].assign(exported_at=2).sort_values("a"))
    assert (outcome["scored"], "'exported_at'" in outcome["problems"][0]) == (0, True)


def test_a_large_rolling_export_with_another_stamp_is_a_problem(project, monkeypatch):
    monkeypatch.setattr("truegauge.data.limits.PART_ROWS", 100)
    monkeypatch.setattr("truegauge_tasks.ingest.restamped._ROWS_COMPARED", 50)
    project.train(customers(300).drop(columns="id"), data={"id": None})
    rows = arrivals(600).drop(columns="id")
    assert project.feed(rows[:400].assign(exported_at=1))["scored"] == 400
    outcome = project.feed(rows[200:].assign(exported_at=2))
    assert (outcome["scored"], "'exported_at'" in outcome["problems"][0]) == (0, True)


def test_rows_correct_the_labels_that_the_source_of_labels_does_not_give(trained):
    trained.configure(production={"labels": "labels/*.csv"})
    rows = arrivals(20)
    trained.feed(rows)
    trained.feed(rows[:2][["id", "y"]], "labels")
    assert trained.feed(rows[:5].assign(y=1 - rows.y))["corrected"] == 3


def test_a_corrected_file_without_ids_must_keep_its_order(project):
    project.train(customers(300).drop(columns="id"), data={"id": None})
    rows = arrivals(100).drop(columns="id").assign(c=lambda rows: rows.c.round(1))
    project.feed(rows.assign(a=rows.a + 0.1))
    project.write("incoming/0001.csv", rows.sort_values("b"))
    assert "has them in another" in project.cli("reread", "0001.csv").err
    project.write("incoming/0001.csv", rows)
    assert project.cli("reread", "0001.csv").status == 0


def test_an_empty_file_waits_a_minute_for_its_rows(trained):
    paths = [trained.folder / f"incoming/{name}.csv" for name in ("new", "stale")]
    for path in paths:
        path.touch()
    assert trained.run("monitor")["problems"] == []
    trained.write("incoming/new.csv", arrivals(20))
    os.utime(paths[1], (0, 0))
    outcome = trained.run("monitor")
    assert (outcome["scored"], outcome["problems"]) == (20, ["Cannot read incoming/stale.csv. It is empty."])


def test_half_a_json_line_waits_and_a_whole_one_needs_no_end(trained):
    trained.configure(production={"source": "incoming"})
    path, text = trained.folder / "incoming/log.jsonl", arrivals(20).to_json(orient="records", lines=True)
    for written, scored in ((text[:-20], 19), (text.rstrip(), 1)):
        path.write_text(written)
        outcome = trained.run("monitor")
        assert (outcome["scored"], outcome["problems"]) == (scored, [])


@pytest.mark.parametrize("last", ["a", "id"])
def test_a_last_line_waits_for_its_end_and_is_replaced_if_it_grows(trained, last):
    rows = arrivals(300).assign(a=lambda rows: rows.a.where(rows.index < 299, 4567.89))
    rows = rows.assign(id=rows.id + "-long-id")[[*rows.columns.drop(last), last]]
    path, text = trained.folder / "incoming/1.csv", rows.to_csv(index=False)
    path.write_text(text[:-7])
    assert "Rows scored: 299." in trained.cli("monitor").out
    os.utime(path, (0, 0))
    assert trained.run("monitor")["scored"] == 1
    path.write_text(text)
    outcome = trained.run("monitor")
    assert [outcome[key] for key in ("scored", "quarantined", "problems")] == [0, 0, []]
    found = exported(trained, "predictions", "--features")
    trained.run("predict", "incoming/1.csv", "--output", "scores.csv")
    assert (found.id.tolist(), found.a[299]) == (rows.id.tolist(), 4567.89)
    assert found.probability.tolist() == pytest.approx(pd.read_csv("scores.csv").probability)


@pytest.mark.parametrize("stuck", [False, True])
def test_dates_far_in_the_future_stop_no_window(project, monkeypatch, stuck):
    project.train(dated(customers(600), "2025"), data={"time": "at"}, production={"window": "day"})
    rows = dated(arrivals(5 * 144), "2026-01-01")
    strays = dated(arrivals(3, seed=2), "2062")
    with monkeypatch.context() as earlier_release:
        if stuck:
            for module in ("truegauge_tasks.ingest.rows", "truegauge.lifecycle.steps.backlog"):
                earlier_release.setattr(f"{module}.far_ahead", lambda times, _: np.zeros(len(times), bool))
        assert project.feed(pd.concat([rows[:144], strays]))["quarantined"] == (0 if stuck else 3)
        assert project.feed(rows[144:432])["windows"] == (0 if stuck else 2)
    project.feed(rows[432:])
    assert [window["rows"] for window in project.run("status")["latest_windows"]] == [144] * 4


@pytest.mark.parametrize(
    ("days", "strays"),
    [
        ([0] * 100 + [365] * 3, 3),
        ([0, 13_000, 13_000], 2),
        ([1, 7, 30, 90, 365] * 20, 0),
        ([400] * 100, 0),
        ([*range(100), 130], 0),
    ],
)
def test_forecasts_are_no_strays(days, strays):
    assert far_ahead(np.array(days, "datetime64[D]").astype("datetime64[us]"), now=0).sum() == strays


def test_a_time_zone_moves_the_periods_and_cuts_no_closed_window_again(project):
    production = {"window": "day", "rare_rows": 0}
    project.train(dated(customers(600), "2025"), data={"time": "at"}, production=production)
    rows = dated(arrivals(6 * 144), "2026-03-26")
    project.feed(rows[:300])
    before = project.run("status")["latest_windows"]
    project.configure(data={"timezone": "Europe/Paris"})
    project.feed(rows[300:])
    after = project.run("status")["latest_windows"]
    assert after[:2] == before
    assert [window["rows"] // 6 for window in after] == [24, 24, 23, 23, 24, 24]  # the clocks go forward
    assert after[-1]["first_time"] == "2026-03-31T00:00:00+02:00"


def test_a_feature_may_be_added_and_retired(project):
    def old(rows):
        return rows.drop(columns="a")

    project.train(old(customers(600)))
    project.feed(
        old(arrivals(100)).astype({"b": object}).assign(b=lambda rows: rows.b.mask(rows.index == 5, "x"))
    )
    project.feed(arrivals(10, seed=2))
    assert project.train(customers(600))["champion"] == 2
    os.utime(project.folder / "incoming/0001.csv", (0, 0))
    assert (project.run("monitor")["problems"], project.run("status")["quarantined"]) == ([], 1)

    [problem] = project.feed(old(arrivals(100, seed=3)))["problems"]
    assert "`ignore`" in problem and "promote" in problem
    project.configure(data={"ignore": ["a"]})
    assert project.run("evaluate")["champion"] == 2  # the model without it is worse
    project.run("promote", 3)
    outcome = project.run("monitor")
    assert (outcome["scored"], outcome["problems"]) == (100, [])


def test_an_infinite_label_is_set_aside(project):
    def measured(rows):
        return rows.assign(y=rows.a + rows.b + rows.index % 5)

    project.train(measured(customers(300)), selection={"candidates": ["ridge"]})
    rows = measured(arrivals(100))
    outcome = project.feed(rows.assign(y=rows.y.mask(rows.index == 3, np.inf)))
    assert (outcome["scored"], outcome["quarantined"]) == (99, 1)


def test_the_upgrade_finds_rows_that_were_taken_for_repeats(trained, monkeypatch):
    from truegauge_tasks.ingest import changes

    trained.feed(arrivals(100))
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(changes, "set_aside_reused_ids", lambda *_: None)
        assert trained.feed(arrivals(100, seed=2).assign(id=arrivals(100).id))["repeated"] == 100
    with closing(sqlite3.connect(".truegauge/shop.store.db")) as db:
        added = {
            "actions": ("actor", "note", "harmless"),
            "rows": ("label_chance", "asked"),
            "sources": ("unfinished",),
        }
        for index in ("ix_rows_by_chance", "ix_rows_unlabelled", "ix_windows_measured"):
            db.execute(f"DROP INDEX {index}")
        drops = [f"ALTER TABLE {table} DROP {name};" for table, names in added.items() for name in names]
        db.executescript("".join(drops) + "DROP TABLE erased; DELETE FROM facts WHERE name = 'inspector';")
        db.executescript("DROP TABLE draws; UPDATE alembic_version SET version_num = '0003'")
    assert "0002.csv: An id comes again" in trained.run("monitor")["problems"][0]


def test_ab_notices_exports_that_overlap(cli, tmp_path):
    random = np.random.default_rng(0)
    log = dated(
        pd.DataFrame({"user": random.integers(300, size=900), "revenue": random.gamma(2, 5, 900)}), "2026"
    )
    log["arm"] = np.where(log.user % 2, "new", "old")
    (tmp_path / "logs").mkdir()
    log[:600].to_csv("logs/1.csv", index=False)
    log[300:].to_csv("logs/2.csv", index=False)
    pd.concat([log[:600], log[300:]]).to_csv("joined.csv", index=False)
    flags = ["--arm", "arm", "--control", "old", "--unit", "user", "--time", "at", "--metric", "sum(revenue)"]
    refused = cli("ab", "logs", *flags)
    assert (refused.status, "logs/2.csv repeats 300 rows of logs/1.csv" in refused.err) == (2, True)
    assert "300 rows of the log are copies" in cli("ab", "joined.csv", *flags).out
    log[600:].to_csv("logs/2.csv", index=False)
    assert "copies" not in cli("ab", "logs", *flags).out


def test_the_stored_hash_of_a_label_is_that_of_pandas():
    labels, keys = np.array(["yes", "1.5", "né"], object), np.array(["a", "b\x1f17", "c"], object)
    as_series = pd.util.hash_pandas_object(pd.Series(labels, pd.Index(keys, dtype=object), object))
    assert label_hashes(labels, key_hashes(keys), is_dated=True).tolist() == as_series.tolist()
