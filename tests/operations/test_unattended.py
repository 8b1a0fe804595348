"""The deployed flows, called in this process."""

import json
import re
import time
from datetime import timedelta
from pathlib import Path

import pytest
from prefect.logging.handlers import APILogWorker

from support.projects import customers
from support.recovery import decayed
from support.servers import PATIENCE, Prefect, wait_for
from truegauge_flows.local.supervision import drain
from truegauge_tasks.project import load_project

pytestmark = pytest.mark.slow


def scheduled(job, project):
    from truegauge_flows import deploy

    return getattr(deploy, job)(str(project.folder), return_state=True)


def test_a_project_file_that_breaks_alerts_once_and_once_when_it_is_repaired(trained, receiver):
    trained.configure(alerts={"urls": [receiver.url]})
    file = trained.folder / "truegauge.toml"
    file.write_text(file.read_text() + "[retrain\n")
    assert scheduled("monitor", trained).is_failed() and scheduled("monitor", trained).is_failed()
    page = trained.folder / ".truegauge/reports/monitor.html"
    assert "Runs are failing" in page.read_text() and "truegauge.toml" in page.read_text()
    trained.configure()
    assert scheduled("monitor", trained).is_completed() and "Runs are failing" not in page.read_text()
    assert scheduled("monitor", trained).is_completed()
    assert [alert["title"] for alert in receiver.alerts] == [
        "shop: monitor failed",
        "shop: monitor works again",
    ]
    assert "truegauge.toml" in receiver.alerts[0]["message"]


def test_a_run_that_hangs_is_ended_and_alerted(trained, receiver, monkeypatch):
    from truegauge_flows import deploy

    trained.configure(alerts={"urls": [receiver.url]})
    assert scheduled("monitor", trained).is_completed()  # so that the next reaches the hang at once
    with monkeypatch.context() as stuck:
        stuck.setattr("truegauge_tasks.ingest.rows.Reader", lambda *_, **__: time.sleep(PATIENCE))
        state = deploy.monitor.with_options(timeout_seconds=30)(str(trained.folder), return_state=True)
    assert (state.name, receiver.titles) == ("TimedOut", ["monitor failed"])
    assert "Runs are failing" in (trained.folder / ".truegauge/reports/monitor.html").read_text()
    assert scheduled("monitor", trained).is_completed()


def test_a_retrain_is_queued_once_and_again_only_after_it_has_ended(trained, prefect_api, monkeypatch):
    """No runner takes the deployments' runs, so the test runs monitoring itself."""
    from prefect import flow_engine
    from prefect.client.orchestration import get_client
    from prefect.states import Crashed

    from truegauge_flows import deploy

    _, monitoring, _ = (deployment.apply() for deployment in deploy.deployments(load_project(trained.folder)))
    trained.write("incoming/1.csv", decayed())
    with get_client(sync_client=True) as client:

        def tick():
            flow_engine.run_flow(deploy.monitor, client.create_flow_run_from_deployment(monitoring))
            return Prefect(prefect_api).deployed_runs("retrain", "shop", "SCHEDULED")

        [first], [same] = tick(), tick()
        client.set_flow_run_state(first["id"], Crashed(), force=True)
        [second] = tick()
        assert (first["id"] == same["id"] != second["id"], trained.alias()) == (True, 1)
        monkeypatch.setattr("truegauge_flows.handover._LONGEST_WAIT", timedelta(0))
        assert (len(tick()), trained.alias()) == (1, 2)
    assert trained.run("status")["actions"][-1]["actor"] == "truegauge-monitor/shop"


def test_without_a_retrain_deployment_the_retrain_runs_inside_the_monitoring(trained):
    trained.write("incoming/1.csv", decayed())
    assert scheduled("monitor", trained).is_completed()
    assert trained.alias() == 2


def test_an_unforeseen_error_takes_no_secret_to_prefect_or_an_alert(
    trained, receiver, prefect_api, monkeypatch
):
    def careless(*_, secret="s3cret", **__):
        try:
            raise KeyError(f"cannot use {receiver.url}?key={secret}")
        except KeyError as error:
            raise RuntimeError(f"postgresql://ann:{secret}@host/db refused api-{secret}") from error

    monkeypatch.setattr("truegauge_tasks.ingest.rows.Reader", careless)
    monkeypatch.setenv("SOME_API_TOKEN", "api-s3cret")
    trained.configure(alerts={"urls": [receiver.url]})
    state = scheduled("monitor", trained)
    with pytest.raises(RuntimeError, match="refused"):
        trained.cli("monitor")

    prefect, run = Prefect(prefect_api), str(state.state_details.flow_run_id)
    wait_for(lambda: any("Finished in state Failed" in log["message"] for log in prefect.of_run("logs", run)))
    wait_for(lambda: "FAILED" in {task["state_type"] for task in prefect.of_run("task_runs", run)})
    stored = json.dumps([prefect.find(what) for what in ("flow_runs", "task_runs", "logs")])
    assert "in careless" in stored and "refused ${SOME_API_TOKEN}" in stored
    assert receiver.titles == ["monitor failed"]
    assert "s3cret" not in stored + json.dumps(receiver.alerts)


def test_the_summary_in_prefect_links_to_mlflow_and_keeps_users_text_inert(trained, prefect_api, monkeypatch):
    monkeypatch.setenv("TRUEGAUGE_MLFLOW_UI", "http://ann:hunter22@mlflow.example.com/")
    trained.write("incoming/1.csv", customers(2100)[2000:])
    trained.write("incoming/[a](b)\n# <b>.csv", customers(5).drop(columns="a"))
    run = str(scheduled("monitor", trained).state_details.flow_run_id)
    [summary] = Prefect(prefect_api).of_run("artifacts", run)
    link, *lines = filter(None, summary["data"].splitlines())
    assert link.startswith("[Open in MLflow](http://mlflow.example.com/#/experiments/")
    assert re.search(r"\[Monitoring page\]\(\S+/artifacts/monitor.html", link)
    assert all(line.startswith("    ") for line in lines)
    assert "Rows scored: 100" in lines[0] and "[a](b)" in summary["data"]
    assert all(len(line) < 100 for line in lines if " " in line.strip())

    # The file that cannot be read must not pass for a run like any other.
    prefect = Prefect(prefect_api)
    assert (prefect.state(run)["type"], prefect.state(run)["name"]) == ("COMPLETED", "Problem")
    drain(APILogWorker)
    assert any(log["level"] == 30 and "[a](b)" in log["message"] for log in prefect.of_run("logs", run))


def test_a_killed_run_is_closed_though_filelock_deletes_what_it_unlocks(project, monkeypatch):
    from truegauge_flows.local import supervision

    class Deleting(supervision.FileLock):  # as its releases 3.21 to 3.29 do
        def _release(self):
            Path(self.lock_file).unlink(missing_ok=True)
            super()._release()

    monkeypatch.setattr(supervision, "FileLock", Deleting)
    project.configure()
    for name in ("killed", "also-killed"):
        project.write(f".truegauge/running/{name}.lock", customers(1))
    with supervision.supervised(load_project(project.folder), "next"):
        pass
    assert not list((project.folder / ".truegauge/running").iterdir())


def test_the_task_of_a_run_that_failed_is_not_said_to_have_died(project, prefect_api):
    from truegauge_flows.local import supervision

    project.configure()
    prefect = Prefect(prefect_api)
    flow = prefect.call("POST", "flows/", name="truegauge-monitor")
    run = prefect.call("POST", "flow_runs/", flow_id=flow["id"], state={"type": "FAILED"})["id"]
    # Prefect has yet to record the event of the task's failure.
    prefect.call(
        "POST", "task_runs/", flow_run_id=run, task_key="a", dynamic_key="0", state={"type": "RUNNING"}
    )
    project.write(f".truegauge/running/{run}.lock", customers(1))
    with supervision.supervised(load_project(project.folder), "next"):
        pass
    assert [task["state_type"] for task in prefect.of_run("task_runs", run)] == ["RUNNING"]


def test_a_schedule_that_is_paused_in_prefect_is_known_after_a_restart(project, prefect_api):
    from prefect.runner import Runner

    from truegauge_flows import deploy

    def start():
        for deployment in deploy.deployments(loaded):
            Runner().add_deployment(deployment)

    project.sections["name"] = "paused"
    project.configure(schedule={"monitor": "0 6 29 2 *", "evaluate": "0 6 29 2 *"})
    loaded, prefect = load_project(project.folder), Prefect(prefect_api)
    start()
    assert deploy.paused_jobs(loaded) == []
    found = prefect.deployment("monitor", "paused")
    schedule = f"deployments/{found['id']}/schedules/{found['schedules'][0]['id']}"
    prefect.call("PATCH", schedule, active=False)
    start()
    assert deploy.paused_jobs(loaded) == ["monitor"]
