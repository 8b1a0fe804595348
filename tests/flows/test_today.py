"""Open windows, their estimates, and the cause of a drop, in a live project."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.svm import LinearSVC

from support.foreign import PICKLED, clients, pipeline, save
from support.projects import arrivals, customers, kinds
from support.streams import stream

pytestmark = pytest.mark.direct


def unlabelled(rows):
    return rows.drop(columns="y")


def page(project):
    return (project.folder / ".truegauge/reports/monitor.html").read_text(encoding="utf-8")


@pytest.fixture
def late(trained):
    trained.configure(production={"labels": "labels/*.csv"})
    return trained


def test_open_windows_are_estimated_and_the_estimate_is_judged_when_labels_come(late):
    rows = arrivals(650)
    late.feed(unlabelled(rows))
    outcome = late.feed(rows[:50][["id", "y"]], into="labels")
    status = late.run("status")
    opened = status["open_windows"]
    assert [(w["number"], w["rows"], w["coverage"]) for w in opened] == [
        (1, 200, 0.25),
        (2, 200, 0),
        (3, 200, 0),
        (4, 50, 0),
    ]
    assert all(w["drift"] and 0.3 < w["predictions"]["mean"] < 0.7 for w in opened)
    assert (
        outcome["estimate"] == status["estimate"] == opened[-1]["estimate"] | {"window": 4, "served_by": [1]}
    )
    assert (status["level"], status["estimate_record"], status["cause"]) == (None, None, None)
    assert "not measured" in late.cli("status").out and "Estimate for window 4" in page(late)

    assert late.feed(rows[["id", "y"]], into="labels")["estimate"] is None
    status = late.run("status")
    closed = status["latest_windows"]
    assert [w["estimate"] for w in closed] == [w["estimate"] for w in opened[:3]]
    real = np.array([w["metrics"]["roc_auc"]["value"] for w in closed])
    errors = np.abs(real - [w["estimate"]["value"] for w in closed])
    assert status["estimate_record"]["error"] == pytest.approx(errors.mean()) and errors.max() < 0.07
    assert status["level"] == pytest.approx(real.mean())
    assert status["level_at_promotion"] == pytest.approx(closed[0]["baseline"])
    assert "How far off the estimate has been" in page(late)


def test_the_page_follows_new_rows_though_no_window_closes(late):
    late.feed(unlabelled(arrivals(200)))
    late.feed(unlabelled(arrivals(200, seed=2)))
    assert "Estimate for window 2" in page(late)


def test_a_low_estimate_warns_and_starts_nothing(late):
    rows = unlabelled(arrivals(4000))
    outcome = late.feed(rows[(2 * rows.a + rows.b).abs() < 1][:600])
    assert kinds(outcome) == ["warning"] and outcome["estimate"]["value"] < 0.7
    status = late.run("status")
    assert (status["alarm"], status["retrain_pending"], status["retrains"]) == (False, False, 0)
    assert late.cli("monitor", "--fail-on-alarm").status == 0


def test_it_is_withheld_while_a_column_is_broken_and_returns(late):
    outcome = late.feed(unlabelled(arrivals(600)).assign(a=None))
    assert outcome["estimate"] is None and "'a' is broken" in outcome["estimate_withheld"]
    assert "is broken, so" in page(late)
    assert late.feed(unlabelled(arrivals(800, seed=2)))["estimate"]["window"] == 7
    assert [w["estimate"] is None for w in late.run("status")["open_windows"]] == [True] * 3 + [False] * 4


def test_the_alert_gives_the_cause_and_the_estimate_follows_the_new_champion(late, receiver):
    late.configure(alerts={"urls": [receiver.url]})
    rows = arrivals(2400, change=600)
    dropped = late.feed(rows[:1800].assign(y=rows.y.where(rows.index < 1600).astype("Int64")))
    assert (dropped["champion"], dropped["cause"]["kind"]) == (2, "relationship")
    assert "a changed relationship" in receiver.alerts[0]["message"]
    assert page(late).index("Why it fell") < page(late).index("Over time")

    late.feed(unlabelled(rows[1800:]))
    late.feed(rows[["id", "y"]], into="labels")
    old, *new = late.run("status")["latest_windows"][-4:]
    assert old["served_by"] == [1] and old["estimate"]["value"] < 0.7
    for window in new:
        assert window["estimate"]["value"] == pytest.approx(window["metrics"]["roc_auc"]["value"], abs=0.08)
    late.feed(arrivals(400, change=0, seed=2))
    assert "has ended" in late.cli("status").out and not late.run("status")["cause"]["standing"]


def test_during_a_drop_the_estimate_starts_from_the_windows_since(late):
    late.configure(retrain={"on_alarm": False})
    assert late.feed(arrivals(2200, change=1600))["alarm"]
    assert late.feed(unlabelled(arrivals(200, seed=2)))["estimate"]["value"] < 0.7


def test_excluding_open_rows_withdraws_their_estimate(late):
    assert late.feed(unlabelled(arrivals(200)))["estimate"]
    late.run("exclude", "--source", "incoming/0001.csv")
    assert "excluded" in late.run("monitor")["estimate_withheld"]


def test_a_segment_is_found(trained):
    trained.configure(retrain={"on_alarm": False})
    rows = arrivals(1600)
    found = trained.feed(rows.assign(y=rows.y.where(rows.c < 0.6, 1 - rows.y)))["cause"]
    assert (found["kind"], found["column"]) == ("segment", "c")


def test_a_broken_column_is_blamed(trained):
    trained.feed(arrivals(1200, seed=3).assign(a=None))
    found = trained.run("status")["cause"]
    assert (found["kind"], found["column"]) == ("broken_column", "a")


def test_excluded_labels_teach_the_estimate_nothing(late):
    late.configure(retrain={"on_alarm": False})
    late.feed(arrivals(2000, change=0))
    assert late.feed(unlabelled(arrivals(200, seed=2)))["estimate"]["value"] < 0.7
    late.run("exclude", "--windows", "1-10")
    assert late.run("monitor")["estimate"]["value"] > 0.8


@pytest.mark.parametrize("reference", [True, False])
def test_logged_predictions(project, reference):
    def served(rows):
        return rows.assign(score=expit(2 * rows.a + rows.b))

    project.write("reference.csv", served(customers(2000)))
    production = {"prediction": "score", "reference": "reference.csv" if reference else None}
    project.configure(data={"source": None}, production=production)
    if not reference:
        project.feed(served(arrivals(2000, seed=2)))
    assert project.feed(unlabelled(served(arrivals(200))))["estimate"]["value"] == pytest.approx(
        0.87, abs=0.05
    )


@pytest.mark.parametrize(("task", "linear"), [("regression", "ridge"), ("multiclass", "logistic")])
def test_other_tasks(project, task, linear):
    project.train(
        customers(1500, task=task), selection={"candidates": [linear]}, validation={"technique": "kfold(5)"}
    )
    rows = stream(200, task=task, seed=1).assign(id=range(200))
    project.configure(production={"labels": "labels/*.csv"})
    estimate = project.feed(unlabelled(rows))["estimate"]
    project.feed(rows[["id", "y"]], into="labels")
    status = project.run("status")
    assert estimate["low"] < status["level"] < estimate["high"]


@pytest.mark.slow
@pytest.mark.parametrize("reference", [True, False])
def test_an_adopted_model_without_probabilities(project, reference):
    project.configure(data={"source": None, "positive": "gone"}, production={"labels": "labels/*.csv"})
    project.write("reference.csv", clients(1000, seed=1))
    save("sklearn", pipeline(clients(1000), LinearSVC()), project.folder / "theirs", **PICKLED)
    project.run("adopt", "theirs", *(["--reference", "reference.csv"] if reference else []))
    first, second = (
        clients(400, seed=seed).assign(id=range(400 * seed, 400 * seed + 400)) for seed in (2, 3)
    )
    outcome = project.feed(unlabelled(first))
    assert outcome["estimate"] if reference else "labelled predictions" in outcome["estimate_withheld"]
    project.feed(first[["id", "y"]], into="labels")
    estimate = project.feed(unlabelled(second))["estimate"]
    assert estimate["low"] < project.run("status")["level"] < estimate["high"]
