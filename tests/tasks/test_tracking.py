import math

import pytest

from truegauge_tasks.project import load_project
from truegauge_tasks.tracking.client import Tracker
from truegauge_tasks.tracking.runs import new_run


@pytest.mark.slow
def test_awkward_names_and_numbers_are_logged_and_no_two_names_collide(project):
    project.configure()
    names = ["a,b", "a+b", "a_b", "a (b)", "../a", "a/", "a//b", "é%", "x" * 300, "x" * 301]
    with new_run(Tracker(load_project(project.folder)), "odd", "test") as run:
        run.metrics({name: at for at, name in enumerate(names)} | {"nan": math.nan, "inf": math.inf})
        run.params({"long": "v" * 10_000, "source": "postgresql://me:hunter2@host/db"})
    logged = project.mlflow.get_run(run.id)
    assert logged.info.status == "FINISHED"
    assert sorted(logged.data.metrics.values()) == list(range(len(names)))
    assert logged.data.metrics["a_b"] == 2
    assert logged.data.params["long"] == "v" * 6000
    assert "hunter2" not in logged.data.params["source"]
