"""The default model in a project: its columns, its intervals, and its copy in MLflow."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.projects import kinds
from support.selection import SPANISH, rush_hours, tickets, visits
from support.streams import stream

pytestmark = pytest.mark.direct

WITHOUT_TRUEGAUGE = """
import sys
sys.modules["truegauge"] = None
import mlflow, pandas
rows = pandas.read_csv("new.csv", dtype=str, keep_default_na=False)
mlflow.pyfunc.load_model(sys.argv[1]).predict(rows).to_csv("theirs.csv", index=False)
"""


def rows(count, seed=0):
    return visits(count, seed).assign(id=[f"v{seed}-{number}" for number in range(count)])


def codes(outcome):
    return {finding["code"] for finding in outcome["findings"]}


@pytest.mark.slow
def test_a_blend_of_every_member_answers_the_same_in_mlflow_without_truegauge(project):
    frame = rows(500)
    frame["note"] = [f"visit {n} was {'long' if y > 50 else 'short'}" for n, y in enumerate(frame.y)]
    weights = dict.fromkeys(["ridge", "kernel_ridge", "extra_trees", "boosted_trees"], 1)
    selection = {"candidates": ["blend"], "interval": 0.8, "params": {"blend": {"weights": weights}}}
    project.train(frame[:400], selection=selection, validation={"technique": "kfold(2)"})
    project.write("new.csv", frame[400:].drop(columns="y"))
    project.run("predict", "new.csv", "--output", "ours.csv")
    folder = project.mlflow.get_model_version("shop", "1").source
    subprocess.run([sys.executable, "-c", WITHOUT_TRUEGAUGE, folder], check=True)
    pd.testing.assert_frame_equal(
        pd.read_csv("theirs.csv"), pd.read_csv("ours.csv")[["prediction", "low", "high"]]
    )
    needs = Path(folder.removeprefix("file://"), "requirements.txt").read_text()
    assert "lightgbm" in needs and "truegauge" not in needs


def test_a_champion_keeps_its_columns_until_its_owner_asks(project):
    project.train(rows(600), selection={"candidates": ["ridge"]}, validation={"technique": "kfold(3)"})
    project.configure(selection={"candidates": ["boosted_trees"]})
    kept = project.run("evaluate")
    assert kept["features"] == 1 and "new_columns" in codes(kept)
    project.write("new.csv", rows(5, 1)[["id", "x"]])
    assert project.run("predict", "new.csv", "--output", "scores.csv")["rows"] == 5

    project.configure(selection={"dates_and_texts": True})
    asked = project.run("evaluate")
    assert (asked["features"], asked["champion"]) == (2, 3)
    project.configure(selection={"dates_and_texts": None})
    assert project.run("evaluate")["features"] == 2


def test_coverage_is_watched_and_a_new_version_renews_the_intervals(project):
    selection = {"candidates": ["boosted_trees"], "interval": 0.9}
    project.train(rows(1200), selection=selection, retrain={"on_alarm": False})

    def coverage():
        return project.run("status")["latest_windows"][-1]["metrics"]["interval_coverage"]["value"]

    def noisier(count, seed):
        frame = rows(count, seed)
        return frame.assign(y=frame.y + np.random.default_rng(seed + 100).normal(0, 8, count))

    assert kinds(project.feed(rows(400, 1))) == []
    project.run("export", "predictions", "--output", "out.csv")
    said = pd.read_csv("out.csv")[200:]
    assert coverage() == said.label.between(said.low, said.high).mean() == pytest.approx(0.9, abs=0.06)

    assert any(
        "intervals held only" in action["reason"] for action in project.feed(noisier(800, 2))["actions"]
    )
    assert coverage() < 0.7
    if project.run("evaluate")["champion"] != 2:
        project.run("promote", "2")
    project.feed(noisier(400, 3))
    assert coverage() == pytest.approx(0.9, abs=0.08)
    assert not any("intervals" in warning for warning in project.run("status")["warnings"])


def test_asking_for_intervals_later_gives_the_champion_some(project):
    history = stream(400, task="regression").assign(id=[f"v{number}" for number in range(400)])
    project.train(history, selection={"candidates": ["ridge"]})
    project.configure(selection={"interval": 0.9})
    assert project.run("evaluate")["champion"] == 2
    project.run("predict", "history.csv", "--output", "scores.csv")
    assert list(pd.read_csv("scores.csv")) == ["id", "prediction", "low", "high", "model_version"]


def test_a_date_that_goes_blank_is_a_broken_column_and_holds_retraining(project):
    project.train(
        rows(800), selection={"candidates": ["boosted_trees"]}, validation={"technique": "kfold(3)"}
    )
    assert project.feed(rows(400, 1))["broken_columns"] == []
    torn = project.feed(rows(800, 2).assign(at=None))
    assert [(each["column"], each["kind"], each["matters"]) for each in torn["broken_columns"]] == [
        ("at", "blank", True)
    ]
    assert torn["champion"] == 1 and "retrain" not in kinds(torn)
    assert project.feed(rows(600, 3))["broken_columns"] == []


def test_evaluate_registers_a_winner_whose_built_in_settings_have_changed(project, monkeypatch):
    history = rows(300).assign(plan=["a", "b", "c"] * 100, y=lambda frame: frame.x > 0)
    with monkeypatch.context() as patch:
        patch.setattr("truegauge.selection.sizing._SMOOTH_BAYES", {})
        project.train(
            history, selection={"candidates": ["naive_bayes"]}, validation={"technique": "kfold(3)"}
        )
    assert [project.run("evaluate")["registered"] for _ in range(2)] == [True, False]


def test_an_unchanged_evaluate_offers_the_dates_again_after_a_linear_model_won(project):
    def history(count):
        frame = rows(count)
        return frame.assign(y=3 * frame.x + np.random.default_rng(1).normal(0, 0.1, count))

    selection = {"candidates": ["ridge", "boosted_trees"]}
    first = project.train(history(300), selection=selection, validation={"technique": "kfold(3)"})
    second = project.run("evaluate")
    assert (first["winner"], second["registered"]) == ("ridge", False)
    assert (second["candidates"], codes(second)) == (first["candidates"], codes(first))

    project.write("history.csv", history(320))
    assert "new_columns" in codes(project.run("evaluate"))


@pytest.mark.slow
@pytest.mark.parametrize("data", [{}, {"timezone": "Europe/Paris"}])
def test_local_hours_and_a_trend_are_served_and_refreshed_alike(project, data):
    frame = rush_hours("2024-02-01", 2400).assign(id=range(2400), x=np.arange(2400) % 7)
    frame["y"] += frame.id / 10
    settings = {
        "selection": {"candidates": ["trend"]},
        "validation": {"folds": 2, "gap": "2d"},
        "retrain": {"refresh": 2},
    }
    project.train(frame[:1200], data={"time": "at", **data}, **settings)
    assert project.run("evaluate")["champion"] == 1
    summer = frame[1500:]
    project.write("new.csv", summer.drop(columns="y"))
    project.run("predict", "new.csv", "--output", "ours.csv")
    folder = project.mlflow.get_model_version("shop", "1").source
    subprocess.run([sys.executable, "-c", WITHOUT_TRUEGAUGE, folder], check=True)
    ours = pd.read_csv("ours.csv").prediction
    pd.testing.assert_series_equal(pd.read_csv("theirs.csv").prediction, ours)
    assert np.sqrt(np.mean((ours - summer.y.to_numpy()) ** 2)) < 12
    assert project.feed(frame[1200:])["champion"] == 2


def test_tickets_in_another_language_are_drift(project):
    project.train(tickets(600), selection={"candidates": ["boosted_trees"]})
    project.feed(tickets(400, seed=1))
    assert project.run("status")["warnings"] == []
    project.feed(tickets(1000, SPANISH, 16, seed=2).drop(columns="y"))
    assert "training rows in text" in " ".join(project.run("status")["warnings"])
    project.run("accept")
    project.run("monitor")
    assert "training rows in text" not in " ".join(project.run("status")["warnings"])


def test_coverage_is_watched_by_weight(project):
    def weighted(count, seed):
        frame = rows(count, seed).assign(w=np.where(np.arange(count) % 10, 1, 20))
        return frame.assign(y=frame.x + np.random.default_rng(seed + 9).normal(size=count) * frame.w**0.6)

    selection = {"candidates": ["ridge"], "interval": 0.9}
    project.train(weighted(2000, 0), data={"weight": "w"}, selection=selection, validation={"folds": 2})
    live = weighted(200, 1)
    project.feed(live)
    project.run("export", "predictions", "--output", "out.csv")
    said = pd.read_csv("out.csv")
    reading = project.run("status")["latest_windows"][-1]["metrics"]["interval_coverage"]
    assert reading["value"] == pytest.approx(
        np.average(said.label.between(said.low, said.high), weights=live.w)
    )
