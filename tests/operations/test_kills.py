"""kill -9 before each commit, alert and change of state. The next run must end as an undisturbed one does."""

import shutil
import signal
from itertools import groupby

import pytest

from support.launcher import Launched
from support.recovery import decayed, outcome
from support.servers import Prefect

pytestmark = pytest.mark.slow


@pytest.fixture
def sweep(trained, prefect_api, receiver, tmp_path_factory):
    """Kills a command at each step, in a copy of the project. Gives the steps and the outcome."""

    def run(*command):
        def fresh():
            receiver.alerts.clear()
            return shutil.copytree(trained.folder, tmp_path_factory.mktemp("copy") / "project")

        folder = fresh()
        whole = Launched(prefect_api, folder, *command).wait()
        assert whole.status == 0, whole.err
        expected, alerts = outcome(folder), receiver.titles
        for number, step in enumerate(whole.steps, 1):
            folder, where = fresh(), f"killed before step {number}, {step}"
            killed = Launched(prefect_api, folder, *command, kill_at=number).wait()
            assert killed.status == -signal.SIGKILL, where
            assert len(outcome(folder)["aliases"]) == 1, where
            finished = Launched(prefect_api, folder, *command).wait()
            assert finished.status == 0, f"{where}: {finished.err}"
            assert outcome(folder) == expected, where
            # An alert comes twice only if the kill fell between sending it and recording that.
            repeated = number > 1 and whole.steps[number - 2] == "alert"
            assert [title for title, _ in groupby(receiver.titles)] == alerts, where
            assert len(receiver.titles) == len(alerts) + repeated, where
            assert not list((folder / ".truegauge" / "running").glob("*")), where
            shutil.rmtree(folder)
        return whole.steps, expected, alerts

    trained.configure(alerts={"urls": [receiver.url]})
    return run


def test_monitoring_retraining_and_promotion_survive_a_kill_at_every_step(trained, sweep, prefect_api):
    prefect = Prefect(prefect_api)
    earlier = {run["id"] for run in prefect.runs("shop")}
    rows = decayed()
    trained.configure(production={"labels": "labels/*.csv"})
    trained.write("incoming/1.csv", rows[:500])
    trained.write("incoming/2.csv", rows[500:].drop(columns="y"))
    trained.write("labels/2.csv", rows[500:][["id", "y"]])
    steps, expected, alerts = sweep("monitor")

    assert {step.partition(":")[0] for step in steps} == {"store", "mlflow", "alert", "prefect"}
    assert [(key, int(label)) for _, key, label in expected["rows"]] == list(
        zip(rows.id, rows.y, strict=True)
    )
    assert (expected["aliases"], expected["versions"]) == ([("champion", 2)], [(1,), (2,)])
    assert (expected["running"], len(expected["charted"])) == ([], 6)
    assert sorted(alerts) == ["alarm", "promoted"]
    runs = [run for run in prefect.runs("shop") if run["id"] not in earlier]
    assert {run["state_type"] for run in runs} == {"COMPLETED", "CRASHED"}

    def task_states():
        """Prefect records tasks with a delay, and any later run closes those that came late."""
        assert Launched(prefect_api, trained.folder, "monitor").wait().status == 0
        tasks = prefect.find("task_runs", flow_runs={"id": {"any_": [run["id"] for run in runs]}})
        return {task["state_type"] for task in tasks}

    assert any(task_states() == {"COMPLETED", "CRASHED"} for _ in range(10))


def test_a_promotion_by_hand_survives_a_kill_at_every_step(trained, sweep):
    assert trained.run("evaluate", "--candidates", "baseline")["champion"] == 1
    steps, expected, _ = sweep("promote", 2)
    assert any("registered_model_aliases" in step for step in steps)
    assert (expected["aliases"], expected["serving"]) == ([("champion", 2)], [(2,)])
