"""Nothing worse takes over, and a version stays what it was."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from support.projects import arrivals, customers, kinds

pytestmark = [pytest.mark.slow, pytest.mark.direct]

MODEL = """\
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

def prepare(X):
    from team.features import derive
    return derive(X)

def make():
    return make_pipeline(FunctionTransformer(prepare), LogisticRegression())
"""
IN_PLAIN_MLFLOW = """\
import json, sys
import mlflow, pandas as pd
mlflow.set_tracking_uri(sys.argv[1])
rows = pd.read_csv(sys.argv[2])
models = [mlflow.pyfunc.load_model(f"models:/shop/{version}") for version in (1, 2)]
print(json.dumps([model.predict(rows).probability.tolist() for model in models]))
"""


def predicted(project, rows):
    project.write("new.csv", rows)
    project.run("predict", "new.csv", "--output", "scores.csv")
    return pd.read_csv(project.folder / "scores.csv")


def auc(project, rows):
    return roc_auc_score(rows.y, predicted(project, rows).probability)


def own_code(project, derived="X"):
    (project.folder / "team").mkdir(exist_ok=True)
    (project.folder / "team/features.py").write_text(f"def derive(X):\n    return {derived}\n")
    (project.folder / "team_model.py").write_text(MODEL)
    project.configure(selection={"candidates": ["team_model:make"]}, validation={"technique": "kfold(3)"})


@pytest.mark.parametrize("history", ["auto", "all"])
def test_evaluate_after_a_retrain_keeps_the_gain(trained, history):
    assert trained.feed(arrivals(1200, change=0))["champion"] == 2
    coming = arrivals(2000, change=0, seed=2)
    before = auc(trained, coming)
    trained.configure(retrain={"history": history})
    done = trained.run("evaluate")
    assert auc(trained, coming) > before - 0.01 > 0.8
    assert (
        "rows of window 6" in done["actions"][0]["reason"] and "for version 2" in done["actions"][0]["reason"]
    )
    assert kinds(done) == (["reject"] if history == "all" else ["promote"])


@pytest.mark.parametrize("live_rows", [0, 400])
def test_a_model_without_the_best_feature_is_rejected(trained, live_rows):
    trained.feed(arrivals(live_rows))
    done = trained.run("evaluate", "--ignore", "a")
    assert (kinds(done), done["champion"], trained.alias()) == (["reject"], 1, 1)
    assert trained.run("evaluate", "--ignore", "c")["champion"] == 3


def test_a_change_of_id_is_no_way_round_the_gate(trained):
    trained.write("history.csv", customers(2000).rename(columns={"id": "customer"}))
    assert kinds(trained.run("evaluate", "--id", "customer", "--ignore", "a")) == ["reject"]


def test_edited_code_is_a_new_candidate_and_changes_no_version(project, tmp_path_factory):
    own_code(project)
    project.train(customers(1000))
    rows = arrivals(200)
    first = predicted(project, rows).probability.tolist()

    own_code(project, "X.assign(a=X.c)")
    assert predicted(project, rows).probability.tolist() == first
    assert kinds(project.run("evaluate")) == ["reject"]
    assert not project.run("evaluate")["registered"]
    project.run("promote", 2)
    for file in ("team/features.py", "team_model.py"):
        (project.folder / file).unlink()
    second = predicted(project, rows).probability.tolist()
    assert second != first

    command = [sys.executable, "-c", IN_PLAIN_MLFLOW, project.mlflow_uri, project.folder / "new.csv"]
    theirs = json.loads(subprocess.check_output(command, cwd=tmp_path_factory.mktemp("elsewhere")))
    np.testing.assert_allclose(theirs, [first, second], rtol=1e-12)

    # A refresh fits the code of the version, and not that of the folder.
    project.configure(retrain={"refresh": 1})
    assert project.feed(rows)["champion"] == 3


def test_a_model_that_reaches_outside_its_copy_does_not_serve_by_itself(project):
    own_code(project, "X * float(open('scale.txt').read())")
    (project.folder / "scale.txt").write_text("2")
    done = project.train(customers(300))
    assert (done["champion"], kinds(done)) == (None, ["reject"])
    assert "scale.txt" in (reason := done["actions"][0]["reason"]), reason


def test_early_labels_teach_nothing(trained):
    trained.configure(production={"labels": "labels/*.csv"})
    rows = arrivals(2600)
    trained.feed(rows.drop(columns="y"))
    trained.feed(rows.loc[rows.y == 1, ["id", "y"]], "labels")
    done = trained.run("evaluate")
    assert (done["rows"], done["registered"]) == (2000, False)


def test_the_teams_own_alias_is_refused_before_training(project):
    project.mlflow.create_registered_model("shop")
    project.mlflow.create_model_version("shop", "theirs")
    project.mlflow.set_registered_model_alias("shop", "champion", "1")
    project.configure()
    project.write("history.csv", customers(300))
    refused = project.cli("evaluate")
    assert (refused.status, project.alias(), len(project.mlflow.search_model_versions())) == (2, 1, 1)
    assert "another `name`" in refused.err and "delete the alias" in refused.err


def test_only_a_person_takes_the_alias_back(trained):
    assert trained.feed(arrivals(1200, change=0))["champion"] == 2
    theirs = trained.mlflow.create_model_version("shop", "theirs").version
    trained.mlflow.set_registered_model_alias("shop", "champion", theirs)
    outcome = trained.feed(arrivals(1000, seed=2))
    assert "rollback" in kinds(outcome) and "did not register" in outcome["problems"][0]
    assert trained.run("monitor")["champion"] == 1 and trained.alias() == 3
    assert "from MLflow's version 3" in trained.run("promote", 1)["actions"][-1]["reason"]
    assert (trained.alias(), trained.run("monitor")["problems"]) == (1, [])


@pytest.mark.parametrize(
    ("task", "names", "later"),
    [
        ("binary", ["stay", "churn"], {"churn": "Churn", "stay": "Stay"}),
        ("binary", ["stay", "churn"], {"stay": "stayed"}),
        ("binary", ["stay", "churn"], "paused"),
        ("multiclass", ["low", "mid", "high"], {"low": "LOW"}),
        ("multiclass", ["low", "mid", "high"], {"high": "top"}),
        ("multiclass", ["low", "mid", "high"], "extreme"),
    ],
)
def test_stored_labels_outlive_a_change_of_classes(project, task, names, later):
    rows = customers(1000, task=task).assign(y=lambda rows: np.array(names)[rows.y])
    project.train(rows[:600], data={"positive": "churn" if task == "binary" else None})
    project.feed(rows[600:])
    history = rows[:600].replace({"y": later}) if isinstance(later, dict) else rows[:600].copy()
    if isinstance(later, str):
        history.loc[:20, "y"] = later
    assert project.train(history)["rows"] == 1000

    # The windows that version 1 scored can still be measured.
    project.run("promote", 2)
    before = project.run("status")["latest_windows"][0]["metrics"]["accuracy"]["value"]
    project.feed(rows[600:601].assign(y=history.y[history.y.str.lower() != rows.y[600]].iloc[0]))
    after = project.run("status")["latest_windows"][0]
    assert after["labelled"] == 200 and after["metrics"]["accuracy"]["value"] == pytest.approx(
        before, abs=0.006
    )


def test_a_challenger_with_a_new_feature_waits_until_production_has_it(trained):
    def richer(rows):
        return rows.assign(hint=rows.y + np.random.default_rng(len(rows)).normal(size=len(rows)))

    trained.feed(arrivals(200))
    done = trained.train(richer(customers(2000)))
    assert (kinds(done), done["champion"]) == (["wait"], 1)
    assert "unreadable_rows" in [finding["code"] for finding in done["findings"]]
    assert kinds(trained.feed(arrivals(200, seed=2))) == []
    assert "waits at the gate" in trained.cli("status").out
    outcome = trained.feed(richer(arrivals(400, seed=3)))
    assert (kinds(outcome), trained.alias()) == (["promote"], 2)
    assert "400 rows of windows 3 to 4" in outcome["actions"][0]["reason"]


def test_too_few_rows_to_tell_leave_it_to_a_person(project):
    project.train(customers(25), production={"source": None})
    done = project.run("evaluate", "--candidates", "naive_bayes")
    assert (kinds(done), done["champion"]) == (["wait"], 1)
    assert "truegauge promote 2" in done["actions"][0]["reason"]


def test_a_stray_label_does_not_change_the_question(trained):
    history = customers(2000)
    history.loc[0, "y"] = 2
    trained.write("history.csv", history)
    refused = trained.cli("evaluate", "--ignore", "a")
    assert (refused.status, "set `positive` (--positive) to '1'" in refused.err) == (2, True)
    assert kinds(trained.run("evaluate", "--ignore", "a", "--positive", "1")) == ["reject"]
    assert trained.run("evaluate", "--task", "multiclass", "--technique", "holdout")["champion"] == 3


def test_a_blocked_model_of_another_target_leaves_the_champion_alone(trained):
    trained.write("history.csv", customers(2000).assign(twin=lambda rows: rows.a))
    done = trained.run("evaluate", "--target", "a", "--candidates", "ridge")
    assert (kinds(done), done["champion"], trained.feed(arrivals(10))["scored"]) == (["reject"], 1, 10)


def test_the_same_model_is_judged_again_only_when_its_judge_has_changed(trained):
    assert kinds(trained.run("evaluate", "--ignore", "a")) == ["reject"]
    assert not trained.run("evaluate", "--ignore", "a")["registered"]
    trained.configure(retrain={"gate": False})
    assert not trained.run("evaluate", "--ignore", "a")["registered"]
    trained.run("accept", "--settings")
    assert trained.run("evaluate", "--ignore", "a")["champion"] == 3
    trained.run("rollback")
    assert trained.run("evaluate", "--ignore", "a")["champion"] == 1
