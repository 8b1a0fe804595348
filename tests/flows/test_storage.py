"""What is stored: its schema, its size, and models that outlive their libraries."""

import sqlite3
from contextlib import closing, suppress

import pandas as pd
import pytest
import skops.io

from support.projects import arrivals, customers, kinds
from support.recovery import ask
from truegauge.config.project import Settings
from truegauge.errors import InputError
from truegauge_tasks.errors import Unavailable
from truegauge_tasks.project import Project
from truegauge_tasks.store import database
from truegauge_tasks.store.models import ModelRecord
from truegauge_tasks.store.tables import metadata

pytestmark = pytest.mark.direct
slow = pytest.mark.slow

UNLOADABLE = b"a format that no longer loads"


def sql(folder, statement, *values, name="shop"):
    with closing(sqlite3.connect(folder / f".truegauge/{name}.store.db")) as db, db:
        return db.execute(statement, values).fetchall()


def test_the_migrations_build_the_tables_that_the_code_uses(tmp_path):
    from alembic.autogenerate import compare_metadata
    from alembic.migration import MigrationContext

    with database.Store(Project(Settings(), tmp_path / "truegauge.toml")).transaction() as db:
        context = MigrationContext.configure(db)
        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == database.REVISION


def test_a_store_from_a_newer_release_is_refused_untouched(tmp_path):
    project = Project(Settings(name="shop"), tmp_path / "truegauge.toml")
    database.Store(project)
    sql(tmp_path, "UPDATE alembic_version SET version_num = '0999'")
    stored = (project.state / "shop.store.db").read_bytes()
    with pytest.raises(InputError, match="newer truegauge"):
        database.Store(project)
    assert (project.state / "shop.store.db").read_bytes() == stored


@slow
def test_retention_drops_old_rows_but_no_key_and_no_rows_that_a_model_needs(trained):
    trained.configure(store={"keep_rows": 600}, retrain={"refresh": 2})
    rows = arrivals(2000)
    for start in range(0, 2000, 400):
        outcome = trained.feed(rows[start : start + 400])
        assert "failed" not in kinds(outcome)
    assert sql(trained.folder, "SELECT min(start), max(stop) FROM batches") == [(1200, 2000)]
    assert sql(trained.folder, "SELECT min(start) FROM predictions") == [(1200,)]
    status = trained.run("status")
    kept = sql(trained.folder, "SELECT version, record FROM models WHERE file IS NOT NULL")
    assert status["champion"] > 5
    assert [version for version, _ in kept] == list(range(status["champion"] - 4, status["champion"] + 1))
    needed = {blob for _, record in kept for blob in ModelRecord.model_validate_json(record).blobs}
    assert {digest for (digest,) in sql(trained.folder, "SELECT digest FROM blobs")} == needed
    assert trained.cli("promote", 1).status == 2

    again = trained.feed(rows.assign(y=1 - rows.y)[:100])
    assert (again["scored"], again["repeated"], trained.run("status")["scored"]) == (0, 100, 2000)


def saved_by_an_older_release(project):
    sql(project.folder, "UPDATE models SET file = ?", UNLOADABLE)
    sql(project.folder, "UPDATE models SET record = json_set(record, '$.origin.scikit_learn', '1.0.2')")


@slow
def test_a_champion_that_no_longer_loads_is_refitted_as_a_new_version(trained, receiver):
    trained.configure(alerts={"urls": [receiver.url]})
    trained.run("predict", "history.csv", "--output", "before.csv")
    rows = arrivals(100)
    trained.feed(rows[:50])
    trained.run("accept")
    saved_by_an_older_release(trained)
    outcome = trained.feed(rows[50:])
    assert (outcome["scored"], kinds(outcome), receiver.titles[-1]) == (50, ["refit"], "model refitted")
    assert outcome["champion"] == trained.alias() == 2
    assert sql(trained.folder, "SELECT champion FROM batches ORDER BY start") == [(1,), (2,)]
    assert sql(trained.folder, "SELECT file FROM models WHERE version = 1") == [(UNLOADABLE,)]
    accepted = "SELECT json_extract(value, '$.version') FROM facts WHERE name = 'accepted profile'"
    assert sql(trained.folder, accepted) == [(2,)]
    trained.run("predict", "history.csv", "--output", "after.csv")
    pd.testing.assert_frame_equal(pd.read_csv("after.csv"), pd.read_csv("before.csv").assign(model_version=2))
    assert kinds(trained.run("monitor")) == []


@slow
def test_each_command_refits_the_version_that_it_needs(trained):
    trained.run("evaluate", "--candidates", "naive_bayes")
    trained.run("promote", 2)
    saved_by_an_older_release(trained)
    gated = trained.run("gate", "history.csv", "--challenger", 1)
    assert sum("A refit" in note for note in gated["notes"]) == 2 and trained.alias() == 2
    trained.run("predict", "history.csv", "--output", "scores.csv")
    assert set(pd.read_csv("scores.csv").model_version) == {trained.alias()} == {3}
    assert (kinds(trained.run("rollback")), trained.alias()) == (["refit", "rollback"], 4)
    assert (kinds(trained.run("promote", 2)), trained.alias()) == (["refit", "promote"], 5)
    saved_by_an_older_release(trained)
    done = trained.run("evaluate", "--candidates", "naive_bayes")
    assert (kinds(done), done["champion"], done["registered"]) == (["refit"], 6, False)


@slow
def test_a_refit_of_an_old_version_does_not_bring_back_its_id(project):
    project.train(customers(300), data={"id": None, "ignore": ["id"]}, promotion={"mode": "manual"})
    project.configure(data={"id": "id", "ignore": []})
    project.run("evaluate", "--candidates", "naive_bayes")
    saved_by_an_older_release(project)
    rows = arrivals(50)
    assert project.feed(rows)["champion"] == 3
    again = project.feed(rows.assign(a=0.0))  # without the id, these would be new rows
    assert again["scored"] == 0 and "An id comes again" in again["problems"][0]


@slow
def test_rows_wait_until_a_refit_can_have_its_number(trained, monkeypatch):
    def away(*_):
        raise Unavailable("MLflow is away")

    saved_by_an_older_release(trained)
    trained.write("incoming/rows.csv", arrivals(50))
    with monkeypatch.context() as patch:
        patch.setattr("truegauge_tasks.tracking.registry.register", away)
        refused = trained.cli("monitor")
        assert refused.status == 1 and "cannot be registered yet. MLflow is away." in refused.err
    with monkeypatch.context() as patch:
        patch.setattr(Project, "read_only", True)
        refused = trained.cli("predict", "history.csv", "--output", "scores.csv")
        assert refused.status == 1 and "can be written" in refused.err
    assert trained.run("status")["scored"] == 0
    outcome = trained.run("monitor")
    assert (outcome["scored"], outcome["champion"], outcome["problems"]) == (50, 2, [])


@slow
def test_a_run_that_is_killed_once_its_refit_is_registered_leaves_no_unused_version(trained, monkeypatch):
    def killed(*_, **__):
        raise SystemExit

    saved_by_an_older_release(trained)
    trained.write("incoming/rows.csv", arrivals(50))
    with monkeypatch.context() as patch, suppress(SystemExit):
        patch.setattr("truegauge_tasks.store.models.add", killed)
        trained.cli("monitor")
    assert sql(trained.folder, "SELECT version FROM models") == [(1,)]
    assert ask(trained.folder, "mlflow.db", "SELECT max(version) FROM model_versions") == [(2,)]
    assert trained.run("monitor")["champion"] == trained.alias() == 2
    assert len(trained.runs("refit")) == 1


@slow
def test_a_refit_that_scores_differently_does_not_serve(trained, receiver):
    import sklearn

    trained.configure(alerts={"urls": [receiver.url]})
    saved_by_an_older_release(trained)
    sql(trained.folder, "UPDATE models SET record = json_set(record, '$.origin.recipe.params.C', 1e-4)")
    trained.write("incoming/rows.csv", arrivals(50))
    assert [trained.cli("monitor").status for _ in range(2)] == [1, 1]
    [alert] = receiver.alerts
    assert all(part in alert["message"] for part in ("1.0.2", sklearn.__version__, "truegauge evaluate"))
    assert trained.run("status")["scored"] == 0

    assert trained.run("evaluate")["champion"] == 2
    repaired = trained.run("monitor")
    assert (repaired["scored"], repaired["problems"]) == (50, [])


class Planted:
    def __setstate__(self, state):
        Planted.loaded = True

    def __getstate__(self):
        return {"planted": True}


@slow
def test_a_model_file_cannot_bring_in_a_type_that_training_did_not(trained):
    sql(trained.folder, "UPDATE models SET file = ?", skops.io.dumps(Planted()))
    outcome = trained.feed(arrivals(50))
    assert not hasattr(Planted, "loaded")
    assert "Untrusted types" in outcome["actions"][0]["reason"]


@slow
def test_stored_rows_take_todays_columns_weight_and_group(project):
    """They are kept as they came, so a column that was ignored then can be learned from now."""
    from truegauge_tasks.project import load_project
    from truegauge_tasks.run.workspace import Workspace
    from truegauge_tasks.training import gather_rows

    def with_roles(rows):
        return rows.assign(w=2.0, shop=list("ab") * (len(rows) // 2))

    project.train(with_roles(customers(300)), data={"ignore": ["a", "w", "shop"]})
    rows = arrivals(400)
    project.feed(rows[:200])
    project.feed(with_roles(rows[200:]))
    project.configure(data={"ignore": [], "weight": "w", "group": "shop"})
    work = Workspace(load_project(project.folder))
    live = gather_rows.fn(work).timeline.take(range(300, 700))
    assert live.X.a.tolist() == rows.a.tolist()
    assert live.weights.tolist() == [1] * 200 + [2] * 200
    assert live.groups.tolist() == [""] * 200 + list("ab") * 100


@slow
def test_training_rows_are_stored_in_parts_that_versions_share(project, monkeypatch):
    monkeypatch.setattr("truegauge_tasks.store.blobs._CELLS_PER_PART", 1400)
    project.train(customers(1000), retrain={"refresh": 1, "history": "all"})
    assert project.feed(arrivals(200))["champion"] == 2
    records = sql(project.folder, "SELECT record FROM models ORDER BY version")
    first, second = (ModelRecord.model_validate_json(record) for (record,) in records)
    assert (len(first.learned), len(second.learned)) == (5, 6)
    assert (second.learned[:5], second.history) == (first.learned, first.history)
