"""Runs at once, bad files, a full disk and a moved folder, each with real processes."""

import os
import shutil
import time

import pytest

from support.launcher import Launched
from support.projects import customers, kinds
from support.recovery import decayed, outcome

pytestmark = pytest.mark.slow


def test_runs_at_once_do_the_work_once(trained, prefect_api, receiver):
    trained.configure(alerts={"urls": [receiver.url]})
    trained.write("incoming/1.csv", decayed())
    launched = [Launched(prefect_api, trained.folder, "monitor", "--json") for _ in range(3)]
    assert sorted(run.wait().json["scored"] for run in launched) == [0, 0, 1200]
    found = outcome(trained.folder)
    assert (len(found["rows"]), len(found["charted"])) == (1200, 6)
    assert (found["versions"], found["aliases"]) == ([(1,), (2,)], [("champion", 2)])
    assert sorted(receiver.titles) == ["alarm", "promoted"]


def test_first_evaluations_at_once_register_one_model(project, prefect_api):
    shutil.rmtree(project.folder / ".truegauge")
    project.configure(validation={"technique": "kfold(3)"})
    project.write("history.csv", customers(300))
    launched = [Launched(prefect_api, project.folder, "evaluate", "--json") for _ in range(2)]
    assert sorted(run.wait().json["registered"] for run in launched) == [False, True]
    assert outcome(project.folder)["versions"] == [(1,)]


def test_bad_files_are_reported_once_and_tried_again_when_they_change(trained, prefect_api, receiver):
    def monitor():
        return Launched(prefect_api, trained.folder, "monitor", "--json").wait().json

    trained.configure(production={"source": "incoming"}, alerts={"urls": [receiver.url]})
    rows = customers(2250)[2000:]
    good, half, corrupt, misshapen, last = (rows[at : at + 50] for at in range(0, 250, 50))
    trained.write("incoming/1.csv", good)
    file = trained.write("incoming/2-half.csv", half)
    file.write_text(file.read_text().rsplit(",", 3)[0])
    os.utime(file, (time.time() - 120,) * 2)  # its writer has died, so its last line no longer waits
    (trained.folder / "incoming/3-corrupt.parquet").write_bytes(corrupt.to_parquet()[:-40])
    trained.write("incoming/4-misshapen.csv", misshapen.drop(columns="b"))
    trained.write("incoming/5.csv", last)

    first = monitor()
    assert (first["scored"], len(first["problems"])) == (100, 3)
    told = " ".join(alert["message"] for alert in receiver.alerts)
    assert all(name in told for name in ("2-half.csv", "3-corrupt.parquet", "4-misshapen.csv"))
    receiver.alerts.clear()
    assert (monitor()["scored"], receiver.alerts) == (0, [])

    trained.write("incoming/2-half.csv", half)
    corrupt.to_parquet(trained.folder / "incoming/3-corrupt.parquet")
    trained.write("incoming/4-misshapen.csv", misshapen)
    repaired = monitor()
    assert (repaired["scored"], repaired["problems"], set(receiver.titles)) == (150, [], {"resolved"})
    assert sorted(key for _, key, _ in outcome(trained.folder)["rows"]) == rows.id.tolist()


def test_a_full_disk_loses_nothing_and_alerts_once(trained, prefect_api, receiver):
    """The kernel refuses to write past a limit, as it does on a disk with no room."""

    def run(*arguments, room=None):
        return Launched(prefect_api, trained.folder, *arguments, room=room).wait()

    trained.configure(alerts={"urls": [receiver.url]})
    assert run("scheduled", "monitor").status == 0
    trained.write("incoming/1.csv", customers(2400)[2000:])
    refused = run("monitor", room=32_768)
    assert (refused.status, "Traceback" in refused.err) == (1, False)
    assert "Error: The project's store failed" in refused.err
    assert [run("scheduled", "monitor", room=32_768).status for _ in range(2)] == [1, 1]
    assert receiver.titles == ["monitor failed"]

    assert run("scheduled", "monitor").status == 0
    found = outcome(trained.folder)
    assert (len(found["rows"]), len(found["charted"])) == (400, 2)
    assert receiver.titles == ["monitor failed", "monitor works again"]


def test_a_moved_folder_goes_on_where_it_was(trained, prefect_api, tmp_path_factory):
    from mlflow import MlflowClient

    rows, old = decayed(), tmp_path_factory.mktemp("old") / "project"
    trained.write("incoming/1.csv", rows[:100])
    shutil.copytree(trained.folder, old)
    assert Launched(prefect_api, old, "monitor", "--json").wait().json["scored"] == 100
    new = old.rename(tmp_path_factory.mktemp("new") / "a new place")
    rows[100:].to_csv(new / "incoming/2.csv", index=False)

    done = Launched(prefect_api, new, "monitor", "--json").wait().json
    assert (done["scored"], done["champion"], "promote" in kinds(done)) == (1100, 2, True)
    assert not old.exists()
    uri = f"sqlite:///{new}/.truegauge/mlflow.db"
    for version in MlflowClient(uri, uri).search_model_versions():
        assert version.source.startswith(str(new))
        assert MlflowClient(uri).list_artifacts(version.run_id, "model")
