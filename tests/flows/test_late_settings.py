"""A setting that is made once a project runs takes effect everywhere, or is refused."""

from contextlib import suppress

import mlflow
import pandas as pd
import pytest

from support.projects import arrivals, customers, write_settings
from truegauge_tasks.project import load_project

pytestmark = pytest.mark.slow


@pytest.mark.direct
def test_a_late_reference_brings_drift(project):
    def scored(rows):
        return rows.assign(score=(rows.a + rows.b).rank(pct=True))

    project.configure(production={"prediction": "score"})
    project.feed(scored(arrivals(200)))
    project.write("reference.csv", scored(customers(1000)).assign(not_in_production=1.5))
    project.configure(production={"reference": "reference.csv"})
    rows = scored(arrivals(800, seed=2))
    outcome = project.feed(rows.assign(c=rows.c + 1))
    assert (outcome["scored"], outcome["problems"]) == (800, [])
    drift = project.run("status")["latest_windows"][-1]["drift"]
    assert [each["column"] for each in drift["features"] if each["sure"]] == ["c"]

    rows = scored(arrivals(200, seed=3)).drop(columns="b")
    assert "list it in `ignore`" in project.feed(rows)["problems"][0]
    project.configure(data={"ignore": ["b"]})
    assert project.run("monitor")["scored"] == 200
    project.write("reference.csv", scored(customers(1000)).drop(columns="c"))
    outcome = project.feed(scored(arrivals(200, seed=4)))
    assert (outcome["scored"], outcome["problems"]) == (200, [])
    assert [each["column"] for each in project.run("status")["latest_windows"][-1]["drift"]["features"]] == [
        "a"
    ]


@pytest.mark.direct
def test_the_copy_in_mlflow_follows_missing(project):
    # Not a copied project: within one process, MLflow remembers where a run's files were.
    project.train(customers(300))
    project.configure(data={"missing": ["-999"]})
    project.feed(arrivals(20).assign(a=lambda rows: rows.a.mask(rows.index < 3, -999)))
    project.run("predict", "incoming/0001.csv", "--output", "scores.csv")
    mlflow.set_tracking_uri(project.mlflow_uri)
    try:
        copy = mlflow.pyfunc.load_model("models:/shop@champion")
    finally:
        mlflow.set_tracking_uri(None)
    served = copy.predict(pd.read_csv("incoming/0001.csv"))
    assert served.probability.tolist() == pytest.approx(pd.read_csv("scores.csv").probability)


@pytest.mark.direct
def test_a_spreadsheets_dates_are_dates_unless_rows_are_stored_with_numbers(project):
    history = customers(300).assign(order_date=range(45_000, 45_300))
    project.write("history.csv", history)
    project.run("init", "history.csv", "--target", "y", "--time", "order_date")
    assert load_project(project.folder).settings.data.date_format == "excel"

    project.train(history, data={"time": "order_date"})
    project.feed(arrivals(20).assign(order_date=45_400))
    project.configure(data={"date_format": "excel"})
    assert "was read as numbers, and is now read as dates" in project.cli("evaluate").err


def test_deployments_follow_an_edited_schedule(tmp_path, monkeypatch):
    from prefect.client.orchestration import get_client

    from truegauge_flows import deploy
    from truegauge_flows.local.prefect_server import prefect_server

    edits = iter(["no schedule", "0 6 * * *"])
    write_settings(tmp_path, "edited", schedule={"monitor": "15m", "evaluate": "1d"})
    project = load_project(tmp_path)
    monkeypatch.setattr(
        deploy, "sleep", lambda _: write_settings(tmp_path, "edited", schedule={"monitor": next(edits)})
    )
    with prefect_server(project), get_client(sync_client=True) as client:
        ids = [deployment.apply() for deployment in deploy.deployments(project)]
        with suppress(StopIteration):
            deploy.follow_schedule(project)
        crons = [[each.schedule.cron for each in client.read_deployment(id).schedules] for id in ids]
    assert crons == [[], ["0 6 * * *"], []]
