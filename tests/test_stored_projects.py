"""Projects as earlier releases stored them. The files in stored/ never change.

To add this release's: TRUEGAUGE_STORE_AS=VERSION pytest tests/test_stored_projects.py
"""

import json
import lzma
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from support.projects import arrivals, customers

pytestmark = pytest.mark.slow

STORED = Path(__file__).with_name("stored")
STORE = ".truegauge/shop.store.db"
DESIGN = {"source": "log.csv", "arm": "arm", "control": "a", "metrics": ["y"], "planned_units": 4000}


def without_ids(rows):
    return rows.drop(columns="id").round(2)


def deliveries():
    """Rows without ids, so that the recipe for their keys is pinned too. The last have no label."""
    rows = without_ids(arrivals(1050, change=0))
    return rows.assign(y=rows.y.where(rows.index < 1020).astype("Int64"))


def log(units):
    return pd.DataFrame({"arm": np.resize(["a", "b"], units), "y": np.arange(units) % 7})


@pytest.mark.skipif("TRUEGAUGE_STORE_AS" not in os.environ, reason="only when a release changes a format")
def test_store_this_release(project):
    project.write("log.csv", log(1000))
    project.train(
        without_ids(customers(600)),
        data={"id": None},
        experiments={"button": DESIGN | {"split": {"a": 0.5, "b": 0.5}}},
    )
    project.write("incoming/rows.csv", deliveries())
    assert project.run("monitor")["champion"] == 2
    project.write("new.csv", deliveries()[:5])
    project.run("predict", "new.csv", "--output", "scores.csv")
    with closing(sqlite3.connect(project.folder / STORE)) as db:
        stored = {
            "store": "\n".join(db.iterdump()),
            "files": {
                name: (project.folder / name).read_text() for name in ("truegauge.toml", "incoming/rows.csv")
            },
            "status": project.run("status") | {"report": None},
            "probabilities": pd.read_csv(project.folder / "scores.csv").probability.tolist(),
        }
    (STORED / f"{os.environ['TRUEGAUGE_STORE_AS']}.json.xz").write_bytes(
        lzma.compress(json.dumps(stored).encode())
    )


def holds(now, then):
    """Whether all that was said then is still said, whatever has been added."""
    if isinstance(then, dict):
        return all(holds(now[key], value) for key, value in then.items())
    return len(now) == len(then) and all(map(holds, now, then)) if isinstance(then, list) else now == then


@pytest.mark.parametrize("file", sorted(STORED.glob("*.json.xz")), ids=lambda file: file.name)
def test_it_opens_whole_and_goes_on(project, file):
    stored = json.loads(lzma.decompress(file.read_bytes()))
    (project.folder / "incoming").mkdir()
    for name, text in stored["files"].items():
        (project.folder / name).write_text(text)
    with closing(sqlite3.connect(project.folder / STORE)) as db:
        db.executescript(stored["store"])
        keys = db.execute("SELECT key FROM models ORDER BY version").fetchall()
    # MLflow answers for its own database. This is what we rely on in it.
    project.mlflow.create_registered_model("shop")
    for (key,) in keys:
        project.mlflow.create_model_version("shop", "model", tags={"truegauge.key": key})
    project.mlflow.set_registered_model_alias("shop", "champion", "2")

    assert holds(project.run("status"), stored["status"])
    project.run("predict", "incoming/rows.csv", "--output", "scores.csv")
    said = pd.read_csv(project.folder / "scores.csv").probability[:5].tolist()
    assert said == pytest.approx(stored["probabilities"], abs=1e-6)

    project.write("log.csv", log(2000))
    project.write("incoming/rows.csv", without_ids(arrivals(1050, change=0)))
    outcome = project.feed(without_ids(arrivals(150, change=0, seed=2)))
    assert [outcome[key] for key in ("scored", "labelled", "windows", "problems")] == [150, 180, 1, []]
    assert project.run("status")["experiments"][0]["look"] == 2
    assert project.run("rollback")["champion"] == 1
    assert project.feed(without_ids(arrivals(1000, change=0, seed=3)))["champion"] == 3
