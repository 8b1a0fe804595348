"""A project on real services: PostgreSQL, PgBouncer, an S3 API, and MLflow with its login on."""

import itertools
import shutil

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from mlflow import MlflowClient

from support.projects import arrivals, customers
from support.recovery import decayed
from support.servers import PostgreSQL, mlflow_with_login, object_store, pgbouncer

pytestmark = [pytest.mark.slow, pytest.mark.direct]

PASSWORD = "mlflow-s3cret-word"
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture
def database(postgresql):
    name = f"test_{next(NUMBERS)}"
    postgresql.execute(f"CREATE DATABASE {name}")
    return postgresql.url(name)


@pytest.fixture(scope="module")
def s3():
    import boto3

    with object_store() as environment, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        client = boto3.client("s3")
        for bucket in ("rows", "artifacts"):
            client.create_bucket(Bucket=bucket)
        yield client


def insert(url, table, rows):
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    rows.to_sql(table, engine, index=False, if_exists="append")


def exported(project):
    project.run("export", "predictions", "--features", "--output", "all.parquet")
    return pd.read_parquet("all.parquet")


def test_cursors_read_rows_and_labels_from_the_database_that_is_also_the_store(project, database):
    queries = {"query": "SELECT * FROM scored", "labels_query": "SELECT * FROM outcomes"}
    cursors = {"cursor": "at", "labels_cursor": "at", "cursor_overlap": "1h"}
    project.train(
        customers(500), store={"url": database}, production={"source": database} | queries | cursors
    )
    noon = pd.Timestamp("2024-03-01 12:00", tz="UTC")
    rows = arrivals(300).assign(at=noon)
    insert(database, "scored", rows[:100].drop(columns="y"))
    insert(database, "outcomes", rows[:50][["id", "y", "at"]])
    assert [project.run("monitor")[key] for key in ("scored",)] == [100]
    tied, late = rows[100:200], rows[200:].assign(at=noon - pd.Timedelta("59min"))
    insert(database, "scored", pd.concat([tied, late]).drop(columns="y"))
    insert(database, "outcomes", rows[50:][["id", "y", "at"]])
    done = project.run("monitor")
    assert (done["scored"], done["labelled"], done["windows"], done["problems"]) == (200, 250, 1, [])


def test_label_chances_are_stored_in_postgresql(project, database):
    project.train(customers(500), store={"url": database}, production={"label_chance": "chance"})
    project.feed(arrivals(200).assign(chance=np.resize([1, 0.5], 200)))
    [window] = project.run("status")["latest_windows"]
    assert window["effective"] == pytest.approx(300**2 / 500)


def test_session_pooling_works_and_transaction_pooling_is_refused(project, postgresql):
    with pgbouncer(postgresql, "session") as url:
        project.train(customers(500), store={"url": url})
        assert project.feed(arrivals(200))["windows"] == 1
    with pgbouncer(postgresql, "transaction") as url:
        project.configure(store={"url": url})
        refused = project.cli("monitor")
    assert refused.status == 2 and "pool_mode = session" in refused.err and "s3cret" not in refused.err


def test_partitioned_parquet_on_s3_is_read_once_with_its_folders_column(project, s3, monkeypatch):
    history = customers(500)
    project.train(history.assign(region=["north", "south"] * 250), production={"source": "s3://rows/shop"})

    def put(key, rows):
        s3.put_object(Bucket="rows", Key=f"shop/{key}", Body=rows.to_parquet(index=False))

    rows = arrivals(300)
    put("region=north/part-0.parquet", rows[:100])
    put("region=south/part-0.parquet", rows[100:150])
    put("_temporary/region=south/part-1.parquet", rows[150:])
    for marker in ("", "region=north/", "region=north_$folder$"):
        s3.put_object(Bucket="rows", Key=f"shop/{marker}")
    assert project.run("monitor")["scored"] == 150
    assert exported(project)["region"].tolist() == ["north"] * 100 + ["south"] * 50

    from truegauge_tasks.sources import opening

    opened, original = [], opening._open
    monkeypatch.setattr(opening, "_open", lambda path: opened.append(path) or original(path))
    put("region=south/part-1.parquet", rows[150:])
    assert project.run("monitor")["scored"] == 150
    assert opened == ["s3://rows/shop/region=south/part-1.parquet"]

    project.configure(production={"source": "s3://rowz/shop"})
    assert "bucket" in project.run("monitor")["problems"][0]


def test_a_project_moves_whole_and_after_a_failure(
    trained, database, s3, empty_mlflow, tmp_path_factory, monkeypatch
):
    trained.feed(decayed())
    trained.feed(
        arrivals(150, change=0).assign(a=lambda rows: rows.a.astype(str).mask(rows.index == 3, "?x"))
    )
    before, rows = trained.run("status"), exported(trained)
    assert (before["champion"], before["quarantined"]) == (2, 1)
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")

    shutil.copy(empty_mlflow, server := tmp_path_factory.mktemp("server"))
    with mlflow_with_login(server, PASSWORD, "s3://artifacts", {}) as uri:
        move = "move", "--store", database, "--mlflow", uri
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "not-the-password")
        assert trained.cli(*move).status == 1
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
        for step in ("log_artifacts", "set_registered_model_alias"):
            with monkeypatch.context() as patch:
                patch.setattr(MlflowClient, step, lambda *_: open("/"))  # noqa: PTH123, SIM115
                assert trained.cli(*move).status == 1
        moved = trained.run(*move)
        assert (moved["rows"], moved["versions"]) == (len(rows), 2)
        assert trained.run(*move) == moved

        old, new = trained.mlflow, MlflowClient(uri, uri)

        def runs(client):
            found = client.search_runs([client.get_experiment_by_name("shop").experiment_id])
            return sorted(
                (
                    run.info.start_time,
                    run.info.run_name,
                    run.data.params,
                    [each.value for each in client.get_metric_history(run.info.run_id, "roc_auc")],
                    [each.path for each in client.list_artifacts(run.info.run_id)],
                )
                for run in found
            )

        assert runs(new) == runs(old)
        assert s3.list_objects_v2(Bucket="artifacts")["KeyCount"]

        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        trained.configure(store={"url": database})
        for file in (trained.folder / ".truegauge").glob("*.db"):
            file.rename(file.with_suffix(".old"))
        assert trained.run("status") == before
        pd.testing.assert_frame_equal(exported(trained), rows)
        assert "uses that store already" in trained.cli("move", "--store", database).err
        assert trained.run("monitor")["scored"] == 0
        assert trained.feed(arrivals(100, change=0, seed=5))["problems"] == []
        assert trained.run("evaluate")["model_version"] == 3
        trained.run("promote", 1)
        assert new.get_model_version_by_alias("shop", "champion").version == "1"
        assert trained.run("gate", "history.csv", "--challenger", "models:/shop/1")["passed"]

    trained.configure(store={"url": None})
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    for file in (trained.folder / ".truegauge").glob("*.old"):
        file.rename(file.with_suffix(".db"))
    assert "has been used there" in trained.cli("move", "--store", database).err


def test_versions_keep_their_numbers_across_deleted_ones(
    trained, tmp_path_factory, empty_mlflow, monkeypatch
):
    for rows in (2100, 2200, 2300):
        trained.train(customers(rows))
    trained.run("promote", 3)
    for deleted in ("2", "4"):
        trained.mlflow.delete_model_version("shop", deleted)
    file = tmp_path_factory.mktemp("other") / "mlflow.db"
    file.write_bytes(empty_mlflow.read_bytes())
    trained.run("move", "--mlflow", uri := f"sqlite:///{file}")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert trained.train(customers(2400))["model_version"] == 5
    assert sorted(int(each.version) for each in MlflowClient(uri, uri).search_model_versions()) == [1, 3, 5]
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert "a version 5" in trained.cli("move", "--mlflow", uri).err
