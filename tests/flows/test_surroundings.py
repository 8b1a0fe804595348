"""Web servers, secrets, odd folders and other things around a project."""

import asyncio
import os
import shutil
import sqlite3
import threading
from contextlib import chdir, closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.projects import Project, arrivals, customers, write_settings
from support.recovery import decayed
from support.servers import Prefect, wait_for
from truegauge.config.project import Settings
from truegauge.errors import InputError
from truegauge_tasks import training
from truegauge_tasks.publish import events as prefect_events

TOKEN = "t0ken-in-the-path"


@pytest.fixture
def web():
    """Answers with neither a length, an ETag nor a date."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(server.status)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(server.rows.to_csv(index=False).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.url = 200, f"http://127.0.0.1:{server.server_port}/{TOKEN}/rows.csv"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.direct
def test_a_web_source_is_read_each_time_and_its_errors_are_problems(trained, web):
    trained.configure(production={"source": web.url})
    for count, new in ((50, 50), (80, 30)):
        web.rows = arrivals(80)[:count]
        assert trained.run("monitor")["scored"] == new
    for web.status in (401, 500):
        assert str(web.status) in trained.run("monitor")["problems"][0]


@pytest.mark.slow
def test_a_token_in_a_path_reaches_no_output_or_record(trained, web, receiver, monkeypatch):
    monkeypatch.setenv("DATA_URL", web.url)
    trained.configure(production={"source": "${DATA_URL}"}, alerts={"urls": [receiver.url]})
    rows, said = arrivals(400).astype({"a": str}), []
    rows.loc[3, "a"] = "?x"
    for web.status, web.rows in ((200, rows), (200, rows.drop(columns="b")), (500, rows)):
        said += [trained.cli("monitor"), trained.cli("status")]
    said.append(trained.cli("export", "quarantine", "--output", "aside.csv"))
    assert {"rows set aside", "problem"} <= set(receiver.titles)
    assert "${DATA_URL}" in str(said) and TOKEN not in str((said, receiver.alerts))
    for folder in (trained.folder, type(trained.folder)(os.environ["PREFECT_HOME"])):
        assert not [
            file for file in folder.rglob("*") if file.is_file() and TOKEN.encode() in file.read_bytes()
        ]


@pytest.mark.slow
@pytest.mark.direct
@pytest.mark.parametrize("name", ["Q3%20data", "what?"])
def test_a_folders_name_is_not_read_as_a_url(project, tmp_path_factory, name):
    around = tmp_path_factory.mktemp("around")
    odd = Project(shutil.copytree(project.folder, around / name), project.cli)
    with chdir(odd.folder):
        odd.train(customers(300))
        assert odd.feed(arrivals(200))["windows"] == 1
    assert [each.name for each in around.iterdir()] == [name]


@pytest.mark.direct
def test_status_and_predict_write_nothing_in_a_read_only_folder(trained, tmp_path_factory, monkeypatch):
    def files():
        return {file: file.stat().st_mtime_ns for file in (trained.folder / ".truegauge").rglob("*")}

    for lock in (trained.folder / ".truegauge").glob("*.lock"):
        lock.unlink()
    before = files()
    monkeypatch.setattr("truegauge_tasks.project.Project.read_only", True)  # modes do not bind root
    assert trained.run("status")["champion"] == 1
    assert trained.run("predict", "history.csv", "--output", tmp_path_factory.mktemp("out") / "a.csv")["rows"]
    assert files() == before


@pytest.mark.direct
def test_a_deleted_experiment_is_noticed_before_training(trained, monkeypatch):
    trained.mlflow.delete_experiment(trained.mlflow.get_experiment_by_name("shop").experiment_id)
    monkeypatch.setattr(training, "select_model", pytest.fail)
    monkeypatch.setattr(training, "train_challenger", pytest.fail)
    trained.write("incoming/1.csv", decayed())
    for command in ("evaluate", "monitor"):
        assert "was deleted" in trained.cli(command).err


@pytest.mark.direct
def test_an_alarms_event_waits_until_prefect_takes_it(project, monkeypatch):
    project.configure(data={"source": None}, production={"prediction": "p"}, alarm={"floor": 0.7})
    with monkeypatch.context() as patch:
        patch.setattr(prefect_events, "post_event", lambda *_: False)
        assert (
            project.feed(arrivals(1200).assign(p=lambda rows: rows.c.rank(pct=True)))["alerts_waiting"] == 1
        )
    assert project.run("monitor")["alerts_waiting"] == 0


@pytest.mark.slow
def test_an_alarm_is_an_event_in_prefect(project, prefect_api):
    project.sections["name"] = "eventful"
    project.configure(data={"source": None}, production={"prediction": "p"}, alarm={"floor": 0.7})
    project.feed(arrivals(1200).assign(p=lambda rows: rows.c.rank(pct=True)))
    ours = {"resource": {"id": ["truegauge.project.eventful"]}}
    [event] = wait_for(lambda: Prefect(prefect_api).call("POST", "events/filter", filter=ours)["events"])
    assert event["event"] == "truegauge.alarm" and "0.7" in event["payload"]["reason"]


def test_databricks_is_refused_before_training(project, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "databricks")
    project.configure()
    project.write("history.csv", customers(300))
    refused = project.cli("evaluate")
    assert refused.status == 2 and "Databricks cannot" in refused.err


@pytest.mark.parametrize("line", ["0 6 LW * *", "0 6 * * 5L"])
def test_cron_lines_that_prefect_lacks_are_refused(line):
    with pytest.raises(InputError, match="schedule"):
        Settings.parse(schedule={"monitor": line})


def test_escape_codes_in_a_columns_name_are_shown_as_text(cli, tmp_path):
    customers(300).assign(**{"\x1b[2Jnote": None}).to_csv(tmp_path / "rows.csv", index=False)
    done = cli("init", "rows.csv", "--target", "y")
    assert "\x1b" not in done.out + done.err and "[2Jnote" in done.out + done.err


@pytest.mark.direct
def test_the_overview_puts_the_gravest_first_and_survives_a_broken_project(trained, tmp_path_factory):
    trained.configure(retrain={"on_alarm": False})
    trained.feed(decayed())
    fresh, torn = tmp_path_factory.mktemp("fresh"), tmp_path_factory.mktemp("torn")
    write_settings(fresh, "a fresh one")
    write_settings(torn, "torn", production={"windw": 5})
    found = trained.run("overview", fresh, ".", torn, "absent")["projects"]
    assert [(each["name"], each["condition"]) for each in found] == [
        ("absent", "failing"),
        ("torn", "failing"),
        ("shop", "alarm"),
        ("a fresh one", "new"),
    ]
    page = (trained.folder / "truegauge-overview.html").read_text()
    assert "Needs attention: absent, torn, shop." in page and 'href=".truegauge/reports/monitor.html"' in page
    assert "both name their project" in trained.cli("up", ".", shutil.copy("truegauge.toml", "twin.toml")).err


@pytest.mark.slow
@pytest.mark.direct
def test_a_remote_file_keeps_its_format_and_its_rows_under_any_variable(project, monkeypatch):
    url = f"memory://{project.folder.name}/{TOKEN}/rows.jsonl.gz"
    arrivals(50).drop(columns="id").to_json(url, orient="records", lines=True)
    project.train(customers(300).drop(columns="id"), data={"id": None})
    for variable, new in (("FIRST_URL", 50), ("SECOND_URL", 0)):
        with monkeypatch.context() as patch:
            patch.setenv(variable, url)
            project.configure(production={"source": f"${{{variable}}}"})
            done = project.run("monitor")
        assert (done["scored"], done["problems"]) == (new, [])


@pytest.mark.direct
def test_small_remote_files_that_share_a_batch_are_renamed_in_it(trained, monkeypatch):
    folder = f"memory://{trained.folder.name}/{TOKEN}"
    for seed in range(1, 21):
        arrivals(10, seed=seed).to_csv(f"{folder}/{seed:02}.csv", index=False)
    for variable in ("FIRST_URL", "SECOND_URL"):
        with monkeypatch.context() as patch:
            patch.setenv(variable, folder)
            trained.configure(production={"source": f"${{{variable}}}/*.csv"})
            trained.run("monitor")
    with closing(sqlite3.connect(trained.folder / ".truegauge" / "shop.store.db")) as db:
        [(files,)] = db.execute("SELECT files FROM batches")
    assert files.count("SECOND_URL") == 20


@pytest.mark.slow
def test_a_command_in_a_notebook_waits_until_prefect_has_its_tasks(trained, monkeypatch):
    from prefect.events.worker import EventsWorker

    queued, sent = [], []
    queue, send = EventsWorker.send, EventsWorker._handle

    async def send_slowly(worker, event):
        await asyncio.sleep(0.1)
        await send(worker, event)
        sent.append(event.id)

    monkeypatch.setattr(
        EventsWorker, "send", lambda worker, event: queued.append(event.id) or queue(worker, event)
    )
    monkeypatch.setattr(EventsWorker, "_handle", send_slowly)

    async def cell():
        assert trained.feed(arrivals(100))["scored"] == 100
        assert queued and sent == queued

    asyncio.run(cell())
