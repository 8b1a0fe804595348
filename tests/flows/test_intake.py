"""Every row is scored once and every label counts once, however they are delivered."""

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from support.projects import arrivals, customers, kinds

pytestmark = [pytest.mark.slow, pytest.mark.direct]


def counts(outcome):
    return outcome["scored"], outcome["labelled"]


def test_a_run_with_nothing_new_changes_nothing(trained):
    first = trained.feed(arrivals(450))
    assert (*counts(first), first["windows"], first["alarm"]) == (450, 450, 2, False)
    status, store = trained.run("status"), trained.folder / ".truegauge/shop.store.db"
    stored = store.read_bytes()
    again = trained.cli("monitor")
    assert (again.status, again.out.splitlines()[:2]) == (0, ["No new data.", status["verdict"]])
    assert trained.run("status") == status
    assert store.read_bytes() == stored


def test_windows_reach_mlflow_as_steps_with_the_logged_predictions_scores(trained):
    rows = arrivals(401)
    trained.feed(rows[:150])
    trained.feed(rows[150:])
    trained.write("all.csv", rows)
    trained.run("predict", "all.csv", "--output", "scores.csv")
    said = pd.read_csv(trained.folder / "scores.csv").probability
    expected = [roc_auc_score(rows.y[at : at + 200], said[at : at + 200]) for at in (0, 200)]
    [run] = trained.runs("production")
    steps = trained.mlflow.get_metric_history(run.info.run_id, "roc_auc")
    assert {point.step: point.value for point in steps} == pytest.approx(dict(enumerate(expected, 1)))
    assert run.info.status == "FINISHED"
    assert [file.path for file in trained.mlflow.list_artifacts(run.info.run_id)] == ["monitor.html"]


@pytest.mark.parametrize("keyed", [True, False])
def test_a_file_that_grows_or_is_replaced_yields_only_its_new_rows(project, keyed):
    rows, dropped = arrivals(190), [] if keyed else ["id"]
    rows.loc[[5, 45, 46], ["a", "b", "c"]] = 0.5  # rows that only an id can tell apart
    project.train(customers(300).drop(columns=dropped), data={"id": "id" if keyed else None})
    deliveries = {
        "first": (rows[:40], 40),
        "grown": (rows[:70], 30),
        "reordered": (rows[:70][::-1], 0),
        "rolled on": (pd.concat([rows[:70], rows[70:100]]).drop(range(10, 40)), 30),
        "other rows": (rows[100:150], 50),
        "grown again": (rows[100:], 40),
    }
    for name, (content, new) in deliveries.items():
        project.write("incoming/today.csv", content.drop(columns=dropped))
        assert counts(project.run("monitor")) == (new, new), name
    assert counts(project.run("status")) == (190, 190)


def test_labels_may_come_early_late_twice_corrected_or_never(trained):
    trained.configure(production={"labels": "labels/*.csv"})
    rows = arrivals(200)
    features, labels = rows.drop(columns="y"), rows[["id", "y"]]
    assert counts(trained.feed(labels[:20], "labels")) == (0, 0)
    assert trained.run("status")["unmatched_labels"] == 20
    assert counts(trained.feed(features)) == (200, 20)
    late = trained.feed(pd.concat([labels[10:195][::-1], labels[50:60]]), "labels")
    assert (*counts(late), late["windows"]) == (0, 175, 1)
    [before] = trained.run("status")["latest_windows"]
    assert before["coverage"] == 0.975

    corrected = trained.feed(labels[:190].assign(y=1 - labels.y), "labels")
    status = trained.run("status")
    assert (*counts(corrected), kinds(corrected)) == (0, 0, ["broken"])
    assert (*counts(status), status["unmatched_labels"], status["alarm"]) == (200, 195, 0, False)
    assert (
        status["latest_windows"][0]["metrics"]["roc_auc"]["value"]
        < 0.2
        < before["metrics"]["roc_auc"]["value"]
    )

    # The first file grows. Its old lines must not undo the correction.
    trained.write("labels/0001.csv", pd.concat([labels[:20], labels[199:]]))
    assert counts(trained.run("monitor")) == (0, 1)
    auc = [s["latest_windows"][0]["metrics"]["roc_auc"]["value"] for s in (status, trained.run("status"))]
    assert auc[1] == pytest.approx(auc[0], abs=0.02)


def test_a_target_filled_in_later_is_a_label(trained):
    rows = arrivals(50)
    trained.write("incoming/rows.csv", rows.assign(y=None))
    assert counts(trained.run("monitor")) == (50, 0)
    trained.write("incoming/rows.csv", rows)
    assert counts(trained.run("monitor")) == (0, 50)


def test_one_customer_is_a_new_row_every_month(project):
    history = customers(600).assign(month=[f"2025-{n // 50 + 1:02}-15" for n in range(600)])
    project.train(history, data={"time": "month"}, production={"labels": "labels/*.csv"})
    january, february = (arrivals(30).assign(month=month) for month in ("2026-01-15", "2026-02-15"))
    assert counts(project.feed(january.drop(columns="y"))) == (30, 0)
    assert counts(project.feed(january[["id", "y"]], "labels")) == (0, 30)
    assert counts(project.feed(february.drop(columns="y"))) == (30, 0)

    ambiguous = project.feed(february[["id", "y"]], "labels")
    assert ambiguous["labelled"] == 0
    assert "Add month to the labels" in ambiguous["problems"][0]
    project.write("labels/0004.csv", february[["id", "month", "y"]])
    repaired = project.run("monitor")
    assert (*counts(repaired), repaired["problems"]) == (0, 30, [])


def test_windows_can_follow_the_calendar(project):
    def dated(frame, start):
        return frame.assign(at=pd.date_range(start, periods=len(frame), freq="10min"))

    project.train(dated(customers(600), "2025-12-01"), data={"time": "at"}, production={"window": "day"})
    project.feed(dated(arrivals(500), "2026-01-01").sample(frac=1, random_state=0))
    windows = project.run("status")["latest_windows"]
    assert [(w["first_time"][:10], w["rows"]) for w in windows] == [(f"2026-01-0{d}", 144) for d in (1, 2, 3)]


def test_rows_can_come_from_a_query(trained):
    import sqlite3

    trained.configure(production={"source": "sqlite:///live.db", "query": "select * from scored"})
    with sqlite3.connect(trained.folder / "live.db") as database:
        for part in (arrivals(60)[:40], arrivals(60)[40:], arrivals(0)):
            part.to_sql("scored", database, if_exists="append", index=False)
            assert counts(trained.run("monitor")) == (len(part), len(part))


def test_broken_input_has_its_own_alert_and_nothing_is_retrained_on_it(trained, receiver):
    trained.configure(alerts={"urls": [receiver.url]})
    broken = trained.write("incoming/broken.csv", arrivals(10, seed=2).drop(columns="b"))
    trained.write("incoming/retyped.csv", arrivals(10, seed=3).assign(a="high"))
    during = trained.feed(arrivals(1200, change=0))
    assert (during["scored"], during["alarm"], during["champion"]) == (1200, True, 1)
    assert kinds(during) == ["problem", "alarm"]
    assert "'b'" in during["problems"][0]
    assert "'high'" in during["problems"][1]
    assert kinds(trained.run("monitor")) == []

    broken.unlink()
    trained.write("incoming/retyped.csv", arrivals(10, seed=3, change=0))
    after = trained.run("monitor")
    assert (after["scored"], after["champion"]) == (10, 2)
    assert receiver.titles[:4] == ["problem", "alarm", "resolved", "promoted"]


def test_late_labels_change_only_the_windows_that_hold_them(trained):
    rows = arrivals(800)
    trained.feed(rows.assign(y=rows.y.where(~rows.index.isin([200, 601, 602]))))
    before = trained.run("status")["latest_windows"]
    assert counts(trained.feed(rows.loc[[200, 601]])) == (0, 2)
    after = trained.run("status")["latest_windows"]
    assert [window["labelled"] for window in before + after] == [200, 199, 200, 198, 200, 200, 200, 199]
    assert [old == new for old, new in zip(before, after, strict=True)] == [True, False, True, False]


def test_a_new_business_column_does_not_make_old_rows_without_an_id_new(project):
    project.train(customers(300).drop(columns="id"), data={"id": None})
    rows = arrivals(60).drop(columns="id").assign(revenue=range(60))
    project.write("incoming/today.csv", rows[:40])
    assert counts(project.run("monitor")) == (40, 40)
    project.configure(alarm={"business": [{"column": "revenue"}]})
    project.write("incoming/today.csv", rows)
    assert counts(project.run("monitor")) == (20, 20)


def test_a_column_that_only_the_old_champion_needs_may_go(trained):
    trained.configure(data={"ignore": ["c"]})
    assert trained.run("evaluate")["champion"] == 2
    outcome = trained.feed(arrivals(200).drop(columns="c"))
    assert (outcome["scored"], outcome["windows"], outcome["problems"]) == (200, 1, [])


def test_a_key_that_the_champion_does_not_have_is_refused_until_evaluate_has_run(trained):
    trained.write("history.csv", customers(2000).rename(columns={"id": "customer"}))
    trained.configure(data={"id": "customer"})
    refused = trained.cli("monitor")
    assert (refused.status, "truegauge evaluate" in refused.err) == (2, True)
    assert trained.run("evaluate")["champion"] == 2
    assert trained.feed(arrivals(10).rename(columns={"id": "customer"}))["scored"] == 10


def test_a_model_served_elsewhere_gets_past_a_bad_start_and_an_outage(project, monkeypatch):
    from truegauge_tasks.errors import MlflowDown
    from truegauge_tasks.tracking.client import Tracker

    def away(_):
        raise MlflowDown("MLflow is away.")

    for number in range(10):
        project.write(f"incoming/0-{number}.csv", arrivals(0).assign(guess=0, score=0.5))
    rows = arrivals(400).assign(guess=lambda rows: rows.y, score=lambda rows: 0.25 + rows.y / 2)
    project.write("incoming/rows.csv", rows[:200])
    project.configure(production={"prediction": "guess"}, selection={"metric": "roc_auc"})
    assert "needs probabilities" in project.cli("monitor").err
    project.configure(production={"prediction": "score"})
    assert project.run("monitor")["scored"] == 200

    project.configure(data={"positive": "0"})
    assert "200 production rows" in project.cli("monitor").err
    project.configure(data={"positive": "1.0"})
    monkeypatch.setattr(Tracker, "client", property(away))
    outcome = project.feed(rows[200:])
    assert (outcome["windows"], len(outcome["problems"])) == (1, 1)


def test_a_last_row_of_totals_is_no_row(trained):
    rows = arrivals(30)
    totals = rows[["a", "b", "c"]].sum().to_frame().T.assign(id="Total")
    assert counts(trained.feed(pd.concat([rows, totals]))) == (30, 30)
    assert trained.run("predict", "incoming/0001.csv", "--output", "scores.csv")["rows"] == 30
