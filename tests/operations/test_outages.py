"""A project on PostgreSQL and an MLflow server, which go away and come back."""

import json
import subprocess

import pytest
import sqlalchemy as sa

from support.launcher import Launched
from support.projects import customers, kinds
from support.recovery import decayed
from support.servers import PostgreSQL, Prefect, Process, TokenProxy, free_ports, listens, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def postgresql():
    with PostgreSQL() as server:
        server.execute("CREATE DATABASE mlflow")
        yield server


@pytest.fixture(scope="module")
def mlflow(postgresql, tmp_path_factory):
    [port] = free_ports(1)
    command = ["mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    settings = {
        "MLFLOW_BACKEND_STORE_URI": postgresql.url("mlflow", "postgresql+psycopg"),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with Process(command, tmp_path_factory.mktemp("mlflow"), settings) as server:
        server.port, server.url = port, f"http://127.0.0.1:{port}"
        wait_for(lambda: listens(port), server)
        yield server


@pytest.fixture
def named(project, request, receiver):
    """A project with a name of its own on the shared servers."""
    project.name = project.sections["name"] = request.node.name[5:40]
    project.configure(validation={"technique": "kfold(5)"}, alerts={"urls": [receiver.url]})
    return project


def champion(uri, name):
    from mlflow import MlflowClient

    return int(MlflowClient(uri, uri).get_model_version_by_alias(name, "champion").version)


def test_scoring_goes_on_while_mlflow_is_away_and_the_rest_catches_up(named, mlflow, receiver, monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow.url)
    named.train(customers(2000))
    mlflow.kill()
    try:
        rows = decayed()
        during = [named.feed(rows[:600]), named.feed(rows[600:])]
        assert [(run["scored"], run["champion"]) for run in during] == [(600, 1)] * 2
        assert named.run("predict", "history.csv", "--output", "scores.csv")["champion"] == 1
        assert named.cli("evaluate").status == 1
        assert receiver.titles == ["problem", "alarm"]
    finally:
        mlflow.start()
        wait_for(lambda: listens(mlflow.port), mlflow)

    after = named.run("monitor")
    assert (after["scored"], after["problems"], after["champion"]) == (0, [], 2)
    assert champion(mlflow.url, named.name) == 2
    assert sorted(receiver.titles[2:]) == ["promoted", "resolved"]  # MLflow is back, but the drop stays open
    client = MlflowClient(mlflow.url)
    experiment = client.get_experiment_by_name(named.name).experiment_id
    [run] = client.search_runs([experiment], "attributes.run_name = 'production'")
    assert [point.step for point in client.get_metric_history(run.info.run_id, "roc_auc")] == [*range(1, 7)]


def test_a_server_that_wants_a_token_gets_it_from_mlflows_setting(named, mlflow, monkeypatch):
    with TokenProxy(mlflow.url, "right-s3cret") as gateway:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", gateway.url)
        monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "wrong-s3cret")
        named.write("history.csv", customers(300))
        refused = named.cli("evaluate")
        assert (refused.status, "401" in refused.err, "s3cret" in refused.err) == (1, True, False)
        monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "right-s3cret")
        assert named.run("evaluate")["champion"] == champion(gateway.url, named.name) == 1


def test_store_mlflow_and_source_on_postgresql_survive_an_outage_and_keep_its_password(
    named, postgresql, mlflow, receiver, prefect_api, monkeypatch
):
    from truegauge_flows import deploy

    source = postgresql.url(driver="postgresql+psycopg")
    engine = sa.create_engine(source, poolclass=sa.NullPool)
    tracking, rows = postgresql.url("mlflow", "postgresql+psycopg"), decayed()
    customers(2000).to_sql("history", engine, index=False)
    rows[:100].to_sql("live", engine, index=False)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking)
    monkeypatch.setenv("STORE_URL", postgresql.url())
    named.configure(
        data={"source": source, "query": "SELECT * FROM history"},
        production={"source": source, "query": "SELECT * FROM live"},
        store={"url": "${STORE_URL}"},
    )
    said = [named.cli("evaluate"), named.cli("monitor")]
    assert [outcome.status for outcome in said] == [0, 0]

    rows[100:].to_sql("live", engine, index=False, if_exists="append")
    postgresql.stop()
    try:
        said.append(named.cli("monitor"))
        assert (said[-1].status, "store failed" in said[-1].err) == (1, True)
        assert all(deploy.monitor(str(named.folder), return_state=True).is_failed() for _ in range(2))
    finally:
        postgresql.start()
    assert deploy.monitor(str(named.folder), return_state=True).is_completed()
    status = named.run("status")
    assert (status["scored"], status["labelled"], status["retrains"]) == (1200, 1200, 1)
    assert status["champion"] == champion(tracking, named.name) == 2
    assert (receiver.titles[0], receiver.titles[-1]) == ("monitor failed", "monitor works again")
    assert sorted(receiver.titles[1:-1]) == ["alarm", "promoted"]

    prefect = Prefect(prefect_api)
    dump = [postgresql.programs / "pg_dump", "--data-only"]
    kept = [
        json.dumps([prefect.find(what) for what in ("flow_runs", "task_runs", "logs", "artifacts")]),
        *(
            subprocess.check_output([*dump, postgresql.url(name)], text=True)
            for name in ("truegauge", "mlflow")
        ),
        *(
            file.read_text(errors="replace")
            for file in (named.folder / ".truegauge").rglob("*")
            if file.is_file()
        ),
        *(outcome.out + outcome.err for outcome in said),
        json.dumps([receiver.alerts, status]),
    ]
    assert "127.0.0.1" in kept[2]  # the source is logged, less its password
    assert not [text[:80] for text in kept if "s3cret" in text]


def test_postgresql_locks_keep_runs_apart_and_die_with_their_process(named, postgresql, prefect_api):
    named.train(customers(2000), store={"url": postgresql.url()})
    named.write("incoming/1.csv", decayed())
    killed = Launched(prefect_api, named.folder, "monitor", kill_at=5).wait()
    assert (killed.status, killed.steps[-1][:6]) == (-9, "store:")
    runs = [Launched(prefect_api, named.folder, "monitor", "--json") for _ in range(2)]
    assert [run.wait().status for run in runs] == [0, 0]
    status = named.run("status")
    assert (status["scored"], status["windows"], status["retrains"], status["champion"]) == (1200, 6, 1, 2)
    assert kinds(status).count("retrain") == 1


def test_a_password_that_breaks_the_stores_url_is_not_quoted(named):
    named.configure(store={"url": "postgresql://ann:un@escaped-s3cret@127.0.0.1/db"})
    refused = named.cli("status")
    assert (refused.status, "s3cret" in refused.err) == (2, False)
