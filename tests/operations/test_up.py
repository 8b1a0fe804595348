"""`truegauge up` as a real process. The tests share one, until the test of Ctrl-C stops it."""

import json
import shutil
import signal
import socket
from types import SimpleNamespace

import httpx
import pytest
from filelock import FileLock

from support.launcher import Launched
from support.projects import Project, customers
from support.receivers import HttpReceiver
from support.recovery import decayed, outcome
from support.servers import (
    PATIENCE,
    Prefect,
    Process,
    alive,
    command_line,
    free_pair_of_ports,
    free_ports,
    listens,
    wait_for,
)

pytestmark = pytest.mark.slow

YEARLY = "0 6 29 2 *"


@pytest.fixture(scope="module")
def new_project(empty_mlflow):
    def make(folder, name="shop", **sections):
        (folder / ".truegauge").mkdir(parents=True, exist_ok=True)
        shutil.copy(empty_mlflow, folder / ".truegauge")
        project = Project(folder, None)
        project.sections["name"] = name
        project.configure(validation={"technique": "kfold(5)"}, **sections)
        project.write("history.csv", customers(2000))
        return project

    return make


def addresses(process):
    return json.loads(wait_for(lambda: process.out.endswith("}\n") and process.out, process))


def descendant(process, word):
    [found, *_] = [child for child in process.descendants if word in command_line(child)[:4]]
    return found


@pytest.fixture(scope="module")
def up(tmp_path_factory, prefect_api, new_project, new_prefect_home):
    """A project that was trained before `up` started."""
    with HttpReceiver() as receiver:
        schedule = {"monitor": YEARLY, "evaluate": YEARLY, "timezone": "Asia/Tokyo"}
        project = new_project(
            tmp_path_factory.mktemp("up"), schedule=schedule, alerts={"urls": [receiver.url]}
        )
        earlier = Launched(prefect_api, project.folder, "evaluate", "--json").wait().json
        ports = free_ports(2)
        command = ["truegauge", "up", "--prefect-port", ports[0], "--mlflow-port", ports[1], "--json"]
        settings = {"PREFECT_HOME": new_prefect_home(), "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
        with Process(command, project.folder, settings) as process:
            said = addresses(process)
            prefect = Prefect(said["prefect_api"])
            yield SimpleNamespace(**locals())


def restart(up):
    started = up.process.output.count("Ctrl-C stops")
    up.process.start()
    wait_for(lambda: up.process.output.count("Ctrl-C stops") > started, up.process)


def held_run(up):
    """Starts a monitoring run. The caller holds the lock that it then waits for."""
    run = up.prefect.start("monitor", "shop")
    wait_for(lambda: up.prefect.state(run)["type"] not in ("SCHEDULED", "PENDING"), up.process)
    assert up.prefect.state(run)["type"] == "RUNNING"
    wait_for((up.project.folder / ".truegauge" / "running" / f"{run}.lock").exists, up.process)
    return run


@pytest.fixture
def monitor_lock(up):
    up.receiver.alerts.clear()
    return FileLock(up.project.folder / ".truegauge" / "shop.monitor.lock")


def test_both_interfaces_answer_on_loopback_and_mlflow_has_the_earlier_run(up):
    assert [up.said["prefect"], up.said["mlflow"]] == [f"http://127.0.0.1:{port}" for port in up.ports]
    with httpx.Client(trust_env=False, follow_redirects=True, timeout=PATIENCE) as client:
        for server in ("prefect", "mlflow"):
            assert "<html" in client.get(up.said[server], headers={"Accept": "text/html"}).text
        report = {"path": "evaluation.html", "run_uuid": up.earlier["run_id"]}
        assert "logistic" in client.get(f"{up.said['mlflow']}/get-artifact", params=report).text
    sockets = [found for child in up.process.descendants for found in child.net_connections()]
    assert {found.laddr.ip for found in sockets if found.status == "LISTEN"} == {"127.0.0.1"}
    [schedule] = up.prefect.deployment("evaluate", "shop")["schedules"]
    assert (schedule["schedule"]["cron"], schedule["schedule"]["timezone"]) == (YEARLY, "Asia/Tokyo")


def test_a_burst_of_ticks_scores_once_and_the_alarm_starts_the_retrain_deployment(up, monitor_lock):
    prefect, folder = up.prefect, up.project.folder
    up.project.write("incoming/1.csv", decayed())
    with monitor_lock:
        ticks = [prefect.start("monitor", "shop") for _ in range(12)]
        wait_for(lambda: [prefect.state(run)["type"] for run in ticks].count("CANCELLED") == 11, up.process)
    [monitoring] = [run for run in ticks if prefect.outcome(run, up.process)["type"] == "COMPLETED"]
    [retrain] = prefect.deployed_runs("retrain", "shop")
    assert prefect.outcome(retrain["id"], up.process)["type"] == "COMPLETED"

    found = outcome(folder)
    assert (len(found["rows"]), found["aliases"]) == (1200, [("champion", 2)])
    assert sorted(up.receiver.titles) == ["alarm", "promoted"]
    for run, task in ((monitoring, "Score new rows"), (retrain["id"], "Train a challenger")):
        wait_for(lambda run=run, task=task: task in {t["name"] for t in prefect.of_run("task_runs", run)})
    [summary] = prefect.of_run("artifacts", monitoring)
    assert f"]({up.said['mlflow']}/#/experiments/" in summary["data"]


def test_a_command_in_another_terminal_uses_the_same_servers(up):
    done = Launched(None, up.project.folder, "evaluate", "--candidates", "baseline").wait()
    assert f"MLflow: {up.said['mlflow']}/#/experiments/" in done.out
    [run] = up.prefect.runs("shop", "evaluate")
    [summary] = up.prefect.of_run("artifacts", run["id"])
    assert done.out.rpartition("MLflow: ")[2].strip() in summary["data"]
    second = Launched(None, up.project.folder, "up").wait()
    assert (second.status, "already" in second.err) == (2, True)


def test_a_killed_run_and_a_power_cut_are_one_incident_and_free_the_slot(up, monitor_lock):
    with monitor_lock:
        killed = held_run(up)
        descendant(up.process, "prefect.engine").kill()
        assert up.prefect.outcome(killed, up.process)["type"] == "CRASHED"
        assert wait_for(lambda: up.receiver.titles, up.process) == ["monitor failed"]
        cut_off = held_run(up)
        up.process.kill()
    up.project.configure(schedule={"evaluate": None})
    restart(up)
    assert up.prefect.deployment("evaluate", "shop")["schedules"] == []
    assert up.prefect.state(cut_off)["type"] == "CRASHED"
    assert up.prefect.outcome(up.prefect.start("monitor", "shop"), up.process)["type"] == "COMPLETED"
    assert up.receiver.titles == ["monitor failed", "monitor works again"]


def test_a_server_that_dies_is_started_again(up):
    up.receiver.alerts.clear()
    descendant(up.process, "mlflow").kill()
    assert wait_for(lambda: up.receiver.titles[1:], up.process) == ["up works again"]
    assert up.receiver.titles[0] == "up failed"
    assert listens(up.ports[1])


def test_another_project_shares_the_servers_and_ticks_until_sigterm(up, tmp_path, new_project):
    shared = up.settings | {
        "PREFECT_API_URL": up.said["prefect_api"],
        "MLFLOW_TRACKING_URI": up.said["mlflow"],
    }
    new_project(tmp_path)
    with Process(["truegauge", "up"], tmp_path, shared) as namesake:
        assert namesake.popen.wait(PATIENCE) == 2
        assert "another project named 'shop'" in namesake.output

    new_project(tmp_path, "second shop", schedule={"evaluate": "5s"})
    with Process(["truegauge", "up", "--json"], tmp_path, shared) as second:
        assert addresses(second)["mlflow"] == up.said["mlflow"]
        assert not [child for child in second.descendants if "server" in command_line(child)]
        wait_for(lambda: up.prefect.deployed_runs("evaluate", "second shop", "COMPLETED"), second)
        family = second.descendants
        second.popen.terminate()
        second.finish()
        assert not alive(family)
    assert "first champion" in json.dumps(up.prefect.find("artifacts"))
    assert up.prefect.deployment("evaluate", "second shop")["paused"]
    assert not up.prefect.deployment("evaluate", "shop")["paused"]


def test_ctrl_c_in_the_middle_of_a_run_stops_everything_and_alerts_nobody(up, monitor_lock):
    with monitor_lock:
        held_run(up)
        family = up.process.descendants
        up.process.popen.send_signal(signal.SIGINT)
        up.process.finish()
    assert not alive(family) and not any(map(listens, up.ports))
    assert "Traceback" not in up.process.output
    assert up.receiver.alerts == []


def test_a_taken_port_is_named_with_its_flag(tmp_path, new_project):
    new_project(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port, [free] = taken.getsockname()[1], free_ports(1)
        refused = Launched(None, tmp_path, "up", "--prefect-port", free, "--mlflow-port", port).wait()
    assert refused.status == 2
    assert f"Port {port} cannot be used" in refused.err and "--mlflow-port" in refused.err


def test_a_folder_with_nothing_to_show_is_refused(cli):
    assert "No project file" in cli("up").err


def test_runs_made_on_flags_alone_are_shown_and_nothing_outlives_kill_9(trained, prefect_api):
    (trained.folder / "truegauge.toml").unlink()
    [port] = free_ports(1)
    command = ["truegauge", "up", "--mlflow-port", port]
    with Process(command, trained.folder, {"PREFECT_API_URL": prefect_api}) as process:
        wait_for(lambda: "Nothing is scheduled" in process.out, process)
        for link in ("/runs?workflowType=machine_learning", f"{port}/#/models/", "reports/monitor.html"):
            assert link in process.out
        models = f"http://127.0.0.1:{port}/api/2.0/mlflow/registered-models/search"
        assert httpx.get(models, trust_env=False, timeout=PATIENCE).json()["registered_models"]
        family = process.descendants
        process.popen.kill()
        wait_for(lambda: not alive(family))


def test_several_projects_run_under_one_up_with_an_overview(tmp_path, new_project):
    """Also a first start, in which Prefect and one MLflow have yet to create their tables."""
    for name in ("sound", "torn"):
        new_project(tmp_path / name, name)
    (tmp_path / "torn" / "history.csv").unlink()
    shutil.rmtree(tmp_path / "sound" / ".truegauge")
    port = free_pair_of_ports()
    command = ["truegauge", "up", "sound", "torn", "--prefect-port", free_ports(1)[0], "--mlflow-port", port]
    settings = {"PREFECT_HOME": str(tmp_path / "home"), "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    with Process([*command, "--json"], tmp_path, settings) as process:
        said = addresses(process)
        assert [each["mlflow"] for each in said["projects"]] == [
            f"http://127.0.0.1:{port + at}" for at in (0, 1)
        ]
        prefect = Prefect(said["prefect_api"])
        runs = [prefect.start("evaluate", name) for name in ("sound", "torn")]
        assert [prefect.outcome(run, process)["type"] for run in runs] == ["COMPLETED", "FAILED"]
        page = tmp_path / "truegauge-overview.html"
        wait_for(lambda: "Needs attention: torn." in page.read_text(), process)
        assert "history.csv" in page.read_text()

        wait_for(lambda: not any("prefect.engine" in command_line(child) for child in process.descendants))
        log = json.dumps(prefect.of_run("logs", runs[1]))
        assert "history.csv" in log and "Traceback" not in log
