"""What is stored: its schema, its size, and models that outlive their libraries."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
import skops.io

from support.projects import arrivals, kinds
from truegauge.config.project import Settings
from truegauge.errors import InputError
from truegauge_tasks.project import Project
from truegauge_tasks.store import database
from truegauge_tasks.store.tables import metadata

slow = pytest.mark.slow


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
    kept = sql(trained.folder, "SELECT version, file IS NOT NULL, training_rows IS NOT NULL FROM models")
    assert status["champion"] > 3
    assert {(status["champion"], 1, 1), (status["shadow"], 1, 1), (1, 0, 1), (2, 0, 0)} <= set(kept)
    assert trained.cli("promote", 2).status == 2

    again = trained.feed(rows.assign(y=1 - rows.y)[:100])
    assert (again["scored"], again["repeated"], trained.run("status")["scored"]) == (0, 100, 2000)


def saved_by_an_older_release(project):
    sql(project.folder, "UPDATE models SET file = ?", b"a format that no longer loads")
    sql(project.folder, "UPDATE models SET record = json_set(record, '$.scikit_learn', '1.0.2')")


@slow
def test_a_champion_that_no_longer_loads_is_refitted_on_the_record(trained, receiver):
    trained.configure(alerts={"urls": [receiver.url]})
    trained.run("predict", "history.csv", "--output", "before.csv")
    saved_by_an_older_release(trained)
    outcome = trained.feed(arrivals(50))
    assert (outcome["scored"], kinds(outcome), receiver.titles) == (50, ["refit"], ["model refitted"])
    trained.run("predict", "history.csv", "--output", "after.csv")
    assert (trained.folder / "after.csv").read_text() == (trained.folder / "before.csv").read_text()
    assert kinds(trained.run("monitor")) == []


@slow
def test_a_refit_that_scores_differently_does_not_serve(trained, receiver):
    import sklearn

    trained.configure(alerts={"urls": [receiver.url]})
    saved_by_an_older_release(trained)
    sql(trained.folder, "UPDATE models SET record = json_set(record, '$.recipe.params.C', 1e-4)")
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


def test_rows_stored_under_other_settings_take_todays_weight_and_group(tmp_path):
    import numpy as np

    from truegauge.config.data import DataSettings
    from truegauge.data.build import build_dataset
    from truegauge_tasks.store import batches, rows

    frame = arrivals(40).assign(w=2.0, shop=list("ab") * 20)
    plain = build_dataset(frame, DataSettings(target="y", id="id", ignore=("w", "shop")))
    weighted = build_dataset(frame, DataSettings(target="y", id="id", weight="w", group="shop"))
    with database.Store(Project(Settings(), tmp_path / "truegauge.toml")).transaction() as db:
        for start, part in ((0, plain), (40, weighted)):
            rows.add(
                db,
                start,
                np.array([f"{start}{id}" for id in part.ids], object),
                None,
                np.full(40, "1", object),
            )
            batches.add(db, start, replace(part, y=part.y.astype(float)), 1, {})
        now, back = (batches.for_training(db, each.schema)[1] for each in (weighted, plain))
    assert now.weights.tolist() == [1] * 40 + [2] * 40
    assert now.groups.tolist() == [""] * 40 + frame.shop.tolist()
    assert (back.weights, back.groups) == (None, None)
