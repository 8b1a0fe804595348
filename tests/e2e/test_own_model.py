"""The guide to bringing one's own model, and the example flow."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.projects import arrivals, customers
from support.servers import Process, free_ports, listens, wait_for

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@pytest.mark.direct
def test_the_guide_goes_as_it_says(project, real_data, tmp_path_factory, empty_mlflow, monkeypatch):
    import mlflow

    text = (ROOT / "docs/own-model.md").read_text(encoding="utf-8")
    settings, code, commands = (
        re.search(rf"^```{kind}\n(.*?)^```", text, re.S | re.M)[1] for kind in ("toml", "python", "sh")
    )
    assert (len(settings.splitlines()), len(commands.splitlines())) == (15, 3)
    Path("truegauge.toml").write_text(settings)
    Path("training.py").write_text(code)
    rows = pd.read_csv(real_data / "streams/hotel_cancellations.csv.gz")
    past, live = rows[:8000], rows[12000:18000]
    project.write("holdout.csv", rows[8000:12000])
    project.write("incoming/bookings.csv", live)
    theirs = runpy.run_path("training.py")["train"](
        past.drop(columns=["arrival", "is_canceled"]), past["is_canceled"]
    )

    home, [port] = tmp_path_factory.mktemp("mlflow"), free_ports(1)
    shutil.copy(empty_mlflow, home / "mlflow.db")
    command = ["mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    options = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with Process([*command, "--backend-store-uri", f"sqlite:///{home}/mlflow.db"], home, options) as server:
        wait_for(lambda: listens(port), server)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://127.0.0.1:{port}")
        client = mlflow.MlflowClient(uri, uri)
        log = """
import mlflow, pickle
mlflow.set_experiment("team")
with mlflow.start_run() as run:
    model = pickle.load(open("model.pkl", "rb"))
    mlflow.lightgbm.log_model(
        model, name="model", registered_model_name="cancellations", pip_requirements=["lightgbm"]
    )
"""
        pd.to_pickle(theirs, home / "model.pkl")
        with Process(["python", "-c", log], home, {"MLFLOW_TRACKING_URI": uri}) as logger:
            logger.finish()
        client.set_registered_model_alias("cancellations", "production", "1")
        original = client.get_model_version("cancellations", "1")

        outcomes = [project.cli(*shlex.split(line)[1:]) for line in commands.splitlines()]
        assert [each.status for each in outcomes] == [0, 0, 0], [each.err for each in outcomes]
        assert re.search(r"Version 2 \(training:train .* is promoted", outcomes[1].out), outcomes[1].out
        assert client.get_model_version_by_alias("bookings", "champion").version == "2"
        assert vars(client.get_model_version("cancellations", "1")) == vars(original)
        judged = project.run(
            "gate", "holdout.csv", "--champion", "1", "--challenger", f"runs:/{original.run_id}/model"
        )
        assert judged["effect"] == 0

    project.run("export", "predictions", "--output", "said.csv")
    X = live.drop(columns=["arrival", "is_canceled"])
    own = theirs.predict_proba(X.astype(dict.fromkeys(X.select_dtypes("str"), "category")))[:, 1]
    np.testing.assert_allclose(pd.read_csv("said.csv")["probability"], own)


def test_the_example_flow(project):
    project.configure(validation={"technique": "kfold(3)"})
    project.write("history.csv", customers(600))
    holdout = arrivals(600, seed=2)
    project.write("holdout.csv", holdout.assign(rule=1 / (1 + np.exp(-holdout["b"]))))
    project.write("incoming/rows.csv", arrivals(200))
    weekly = runpy.run_path(str(ROOT / "examples/own_flow.py"))["weekly"]
    registration, verdict, watched = weekly()
    assert (registration.version, registration.champion, project.alias()) == (1, 1, 1)
    assert verdict.passed
    assert verdict.overall.low > 0.1
    assert (watched.to_dict()["scored"], watched.to_dict()["windows"]) == (200, 1)


def test_the_other_public_tasks_and_flows(trained):
    from prefect import flow
    from sklearn.linear_model import LogisticRegression

    from truegauge_flows import evaluate_flow, retrain_flow
    from truegauge_tasks import analyse_experiment, validate_model

    rows = customers(400)

    @flow
    def theirs():
        validated = validate_model(LogisticRegression(), rows[["a"]], rows["y"], technique="kfold(3)")
        tested = analyse_experiment(rows.assign(arm=rows["a"] > 0), arm="arm", control="False", metrics="y")
        return validated, tested, evaluate_flow("truegauge.toml"), retrain_flow("truegauge.toml")

    validated, tested, evaluated, retrained = theirs()
    assert validated["roc_auc"].low > 0.7
    assert tested.to_frame()["low"].iloc[0] > 0.3
    assert evaluated.to_dict()["model_version"] == 1
    assert retrained.to_dict() == {"champion": 1, "actions": []}
