"""Each guide runs on its public data, prints what it shows, and leaves what it says."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from support.guides import Guide, assert_shows
from support.servers import Process, free_ports, listens, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.direct]


@pytest.fixture
def follow(project, real_data, monkeypatch):
    return lambda name, until=None: Guide(name, project, real_data, monkeypatch).follow(until)


@pytest.fixture
def their_mlflow(tmp_path_factory, empty_mlflow, monkeypatch):
    """A client of the MLflow server that the environment names."""
    import mlflow

    home, [port] = tmp_path_factory.mktemp("mlflow"), free_ports(1)
    shutil.copy(empty_mlflow, home / "mlflow.db")
    command = ["mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    options = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with Process([*command, "--backend-store-uri", f"sqlite:///{home}/mlflow.db"], home, options) as server:
        wait_for(lambda: listens(port), server)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://127.0.0.1:{port}")
        yield mlflow.MlflowClient(uri, uri)


def test_choose_a_model(follow):
    follow("choose-a-model")
    scores, rows = pd.read_csv("scores.csv"), pd.read_csv("../data/tables/telco_churn.csv")
    assert list(scores) == ["customerID", "prediction", "probability", "model_version"]
    recall = (scores["prediction"][rows["Churn"] == "Yes"] == "Yes").mean()
    assert recall == pytest.approx(0.8, abs=0.02)


def test_watch_your_model(follow, project, their_mlflow):
    guide = follow("watch-your-model")
    assert len(Path("truegauge.toml").read_text().splitlines()) <= 20
    assert guide.text.count("$ truegauge ") == 3
    assert their_mlflow.get_model_version_by_alias("bookings", "champion").version == "2"
    assert project.run("status")["shadow"] == 1

    run = their_mlflow.create_run("0").info
    their_mlflow.log_artifacts(run.run_id, "model", "model")
    gate = "gate", "holdout.csv", "--champion", "1", "--python", "team/bin/python"
    assert project.run(*gate, "--challenger", f"runs:/{run.run_id}/model")["effect"] == 0


def test_measure_a_model_that_declines_rows(follow, project):
    guide = follow("declined-rows", until="## 2.")
    status = project.run("status")
    assert status["warnings"] == [status["figures_cover"]]
    guide.follow()
    status = project.run("status")
    assert (status["warnings"], status["figures_cover"], status["alarm"]) == ([], None, False)


def test_be_on_call(follow, project):
    follow("on-call")
    status = project.run("status")
    assert (status["champion"], status["alarm"], status["broken_columns"]) == (2, False, [])


def test_gate_a_pull_request(follow):
    follow("gate-a-pull-request")
    assert "0.8074" in Path("gate.md").read_text(encoding="utf-8")
    assert Path("gate.html").exists()


def test_run_an_experiment(follow):
    follow("run-an-experiment")
    assert Path("result.html").exists()


@pytest.mark.parametrize("printed", ["AUC 0.86 on 10 rows.", "AUC 0.85 on 11 rows.", "AUC 0.85. Failed."])
def test_a_guide_that_shows_other_output_fails(printed):
    shown = "AUC 0.85 ...\n10 rows."
    assert_shows(shown, "AUC 0.8501 on 10 rows.")
    with pytest.raises(AssertionError):
        assert_shows(shown, printed)
