import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from support.projects import customers, kinds

pytestmark = [pytest.mark.slow, pytest.mark.direct]

PLAIN_MLFLOW = """
import sys
import mlflow, pandas as pd
mlflow.set_tracking_uri(sys.argv[1])
model = mlflow.pyfunc.load_model("models:/shop@champion")
assert model.metadata.signature.inputs.input_names()
print(model.predict(pd.read_csv("new.csv")).to_json(orient="records", double_precision=15))
assert not [name for name in sys.modules if name.startswith("truegauge")]
"""


def mixed(rows, task="binary"):
    """With a category, whole numbers and a true-or-false column."""
    frame = customers(rows, task=task)
    frame["plan"] = np.where(frame.b > 0, "Gold", "Basic")
    frame["visits"] = (frame.a * 3).round().astype(int)
    frame["member"] = frame.c > 0
    return frame if task == "regression" else frame.assign(y=frame.y.map({0: "no", 1: "yes", 2: "maybe"}))


def test_a_run_has_a_child_per_candidate_with_the_same_metric_names(project):
    done = project.train(mixed(400), selection={"candidates": ["baseline", "naive_bayes", "logistic"]})
    assert (done["model_version"], done["champion"], project.alias()) == (1, 1, 1)
    [parent], children = project.runs("evaluate"), project.runs("candidate")
    assert parent.info.run_id == done["run_id"]
    assert {run.info.status for run in (parent, *children)} == {"FINISHED"}
    assert {run.data.tags["mlflow.parentRunId"] for run in children} == {done["run_id"]}
    logged = {run.info.run_name: run.data.metrics for run in children}
    for candidate in done["candidates"]:
        estimate, metrics = candidate["metrics"]["roc_auc"], logged[candidate["name"]]
        assert [metrics[f"roc_auc{end}"] for end in ("", "_low", "_high")] == [
            estimate[part] for part in ("value", "low", "high")
        ]
    assert parent.data.metrics["estimate"] == done["estimate"]["value"]
    assert {"seed", "data_digest", "validation.technique"} <= set(parent.data.params)
    files = {file.path for file in project.mlflow.list_artifacts(done["run_id"])}
    assert files == {"evaluation.html", "model"}


def test_trials_are_logged_under_their_candidate(project):
    done = project.train(customers(300), search={"method": "random", "trials": 4})
    assert len(project.runs("trial")) == len(done["trials"]) > 1


@pytest.mark.parametrize(
    ("task", "selection"),
    [
        ("binary", {"candidates": ["logistic"], "threshold": "f1", "calibration": "sigmoid"}),
        ("binary", {"candidates": ["lightgbm.LGBMClassifier"]}),
        ("multiclass", {"candidates": ["gradient_boosting"]}),
        ("regression", {"candidates": ["random_forest"]}),
    ],
)
def test_plain_mlflow_predicts_as_predict_does(project, task, selection):
    rows = mixed(460, task)
    project.train(rows[:400], selection=selection, validation={"technique": "kfold(3)"})
    new = rows[400:].drop(columns="y").astype({"visits": "Int64"}).reset_index(drop=True)
    new.loc[0, "visits"], new.loc[1, "plan"], new.loc[2, "plan"], new.loc[3, "plan"] = (
        None,
        "New",
        " gold",
        None,
    )
    project.write("new.csv", new)
    assert project.run("predict", "new.csv", "--output", "scores.csv")["rows"] == 60
    ours = pd.read_csv(project.folder / "scores.csv")
    assert ours["id"].tolist() == new["id"].tolist()
    assert ("probability" in ours) == (task == "binary")

    printed = subprocess.run(
        [sys.executable, "-c", PLAIN_MLFLOW, project.mlflow_uri], capture_output=True, text=True
    )
    assert printed.returncode == 0, printed.stderr
    theirs = pd.DataFrame(json.loads(printed.stdout))
    pd.testing.assert_frame_equal(theirs, ours.drop(columns=["id", "model_version"]))


def test_the_winner_is_refitted_on_all_rows(project):
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    rows = customers(300, task="regression")
    project.train(rows, selection={"candidates": ["ridge"]}, validation={"technique": "holdout"})
    project.run("predict", "history.csv", "--output", "scores.parquet")
    X = rows[["a", "b", "c"]]
    expected = make_pipeline(StandardScaler(), Ridge()).fit(X, rows.y).predict(X)
    np.testing.assert_allclose(pd.read_parquet(project.folder / "scores.parquet").prediction, expected)


def test_the_same_data_and_settings_register_nothing_new(project):
    first = project.train(customers(300))
    again = project.run("evaluate")
    assert (again["registered"], again["model_version"], again["run_id"]) == (False, 1, first["run_id"])
    assert len(project.runs("evaluate")) == 1
    assert project.train(customers(310))["model_version"] == 2


def test_a_worse_recipe_does_not_pass_the_gate(project):
    project.train(customers(400))
    worse = project.run("evaluate", "--candidates", "baseline")
    assert (worse["model_version"], worse["champion"], kinds(worse)) == (2, 1, ["reject"])


def test_a_model_below_the_minimum_is_registered_and_serves_only_by_hand(project):
    done = project.train(customers(300), selection={"minimum_score": 0.999})
    assert (done["model_version"], done["champion"]) == (1, None)
    refused = project.cli("predict", "history.csv", "--output", "scores.csv")
    assert refused.status == 2
    assert "truegauge promote 1" in refused.err
    assert project.run("promote", 1)["champion"] == project.alias() == 1


def test_promote_and_rollback_are_on_the_record(project):
    project.train(customers(400))
    assert project.cli("rollback").status == 2
    project.run("evaluate", "--candidates", "baseline")
    assert "1, 2" in project.cli("promote", 9).err
    assert project.run("promote", 2)["champion"] == project.alias() == 2
    assert project.run("rollback")["champion"] == project.alias() == 1
    assert kinds(project.run("status")) == ["promote", "reject", "promote", "rollback"]


def test_an_alias_moved_in_mlflow_decides_who_serves(project):
    project.train(customers(400))
    project.run("evaluate", "--candidates", "baseline")
    project.mlflow.set_registered_model_alias("shop", "champion", "2")
    assert project.run("predict", "history.csv", "--output", "scores.csv")["champion"] == 2
    assert kinds(project.run("status"))[-1] == "adopt"


def test_flags_alone_can_ask_another_question_in_the_same_folder(project):
    project.write("rows.csv", customers(300))
    first = project.run("evaluate", "rows.csv", "--target", "y", "--candidates", "logistic")
    second = project.run("evaluate", "rows.csv", "--target", "a", "--candidates", "ridge")
    assert (first["champion"], second["champion"], second["task"]) == (1, 2, "regression")
    assert project.run("predict", "rows.csv", "--output", "scores.csv")["champion"] == 2


def test_the_target_cannot_change_under_stored_rows(project):
    rows = customers(500)
    project.train(rows[:400])
    project.feed(rows[400:])
    refused = project.cli("evaluate", "--target", "a", "--candidates", "ridge")
    assert refused.status == 2
    assert "100 production rows" in refused.err


def test_a_users_own_pipeline_and_metric_reach_mlflow(project):
    (project.folder / "shop_models.py").write_text(
        "import numpy as np\n"
        "from sklearn.linear_model import Ridge\n"
        "from sklearn.pipeline import make_pipeline\n"
        "from sklearn.preprocessing import FunctionTransformer\n"
        "def bend(X): return np.tanh(X / 5)\n"
        "def bent(): return make_pipeline(FunctionTransformer(bend), Ridge())\n"
        "def unsavable(): return make_pipeline(FunctionTransformer(lambda X: X), Ridge())\n"
        "def worst_error(truth, predicted): return np.abs(truth - predicted).max()\n"
    )
    rows = customers(500, task="regression")
    project.train(
        rows[:300], selection={"candidates": ["shop_models:bent"], "metric": "shop_models:worst_error"}
    )
    assert project.feed(rows[300:])["windows"] == 1
    refused = project.cli("evaluate", "--candidates", "shop_models:unsavable")
    assert refused.status == 2
    assert "lambda" in refused.err

    elsewhere = project.folder / "elsewhere"
    project.write("elsewhere/new.csv", rows[:3])
    command = [sys.executable, "-c", PLAIN_MLFLOW, project.mlflow_uri]
    assert len(json.loads(subprocess.check_output(command, cwd=elsewhere))) == 3


def test_a_version_deleted_in_mlflow_is_not_promoted_and_blocks_no_other(trained):
    for candidate in ("baseline", "naive_bayes"):
        trained.run("evaluate", "--candidates", candidate)
    trained.run("promote", 2)
    trained.mlflow.delete_model_version("shop", "2")
    assert trained.run("promote", 1)["champion"] == trained.alias() == 1
    before = trained.run("status")
    assert trained.cli("promote", 2).status == trained.cli("rollback").status == 1
    assert trained.run("status") == before
