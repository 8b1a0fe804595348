"""The pages, alerts and Prefect's record follow every flow and command."""

import re
from html import unescape
from pathlib import Path

import pytest

from support.projects import arrivals, customers
from support.recovery import decayed
from support.servers import Prefect, wait_for
from truegauge.report.page import Headline, page
from truegauge_tasks.errors import Unavailable

pytestmark = pytest.mark.slow


def written(project, name="monitor.html"):
    return (project.folder / ".truegauge/reports" / name).read_text(encoding="utf-8")


def verdict(html):
    """Its colour, and its text."""
    tone, text = re.search(r'(?s)<div class="verdict (\w+)">(.*?)</div>', html).groups()
    return tone, " ".join(unescape(re.sub("<.*?>", "", text)).split())


def in_mlflow(project, run_id, name):
    return Path(project.mlflow.download_artifacts(run_id, name)).read_text(encoding="utf-8")


@pytest.mark.direct
def test_the_page_follows_a_retrain_that_runs_apart_and_a_rollback(trained, receiver, monkeypatch):
    from truegauge_flows.local import prefect_server
    from truegauge_flows.retrain import retrain_flow
    from truegauge_tasks.project import load_project
    from truegauge_tasks.run.workspace import Workspace

    assert "Version 1 serves" in verdict(written(trained))[1]
    trained.configure(alerts={"urls": [receiver.url]})
    monkeypatch.setattr("truegauge_flows.monitor.hand_over", lambda: True)
    report = trained.feed(decayed())["report"]
    tone, text = verdict(written(trained))
    assert tone == "bad" and "a challenger is being trained" in text
    assert receiver.alerts[0]["message"].replace("\u200b", "").endswith(f"\nDetails: {report}")
    assert re.search(r"Window 1, 20\d\d-\d\d-\d\d \d\d:\d\d", written(trained))
    assert "when they arrived" in written(trained)

    monkeypatch.setenv("TRUEGAUGE_MLFLOW_UI", "http://ann:hunter22@mlflow.example.com")
    prefect_server.run_flow(retrain_flow, Workspace(load_project(trained.folder)))
    run = trained.runs("production")[0].info
    for html in (written(trained), in_mlflow(trained, run.run_id, "monitor.html")):
        tone, text = verdict(html)
        assert tone == "bad" and "no window has shown a recovery yet. Version 2 has no closed window" in text
    link = f"http://mlflow.example.com/#/experiments/{run.experiment_id}/runs/{run.run_id}/artifacts/monitor.html"
    assert f"Details: {link}" in receiver.alerts[-1]["message"]
    assert 'href="http://mlflow.example.com/#/models/shop?workflowType=machine_learning"' in written(trained)

    monkeypatch.setenv("PREFECT_UI_URL", "http://prefect.example.com")
    trained.run("rollback")
    assert trained.runs("production")[0].data.tags["prefect"] == "http://prefect.example.com/runs"
    assert "Version 1 serves" in verdict(written(trained))[1]


@pytest.mark.direct
def test_a_rejected_model_keeps_the_champions_report_until_it_is_promoted(project, monkeypatch):
    def report(work, selection, version):
        return page(f"Report {version}", Headline("Registered.", "Wait."), [])

    monkeypatch.setattr("truegauge_tasks.training.write_report", report)
    first = project.train(customers(600), validation={"technique": "kfold(3)"})
    assert Path(first["report"]).name == "evaluation.html"
    project.feed(arrivals(400))
    second = project.run("evaluate", "--candidates", "baseline")
    assert Path(second["report"]).name == "evaluation-v2.html"
    tone, text = verdict(written(project, "evaluation-v2.html"))
    assert tone == "bad" and text.startswith("Version 2 was not promoted. Version 1 is the champion.")
    _, text = verdict(in_mlflow(project, second["run_id"], "evaluation.html"))
    assert text.startswith("This is version 2 as it was evaluated.") and "is rejected" in text

    # As an earlier release left it.
    project.mlflow.log_text(first["run_id"], written(project, "evaluation.html"), "evaluation.html")
    project.mlflow.delete_tag(first["run_id"], "status")
    assert "Challenger not promoted" in written(project)
    project.run("evaluate", "--no-track")
    assert "Report 1" in written(project, "evaluation.html")
    assert verdict(written(project, "evaluation.html"))[1].startswith("Version 1 is the champion.")

    project.run("promote", 2)
    assert "Report 2" in written(project, "evaluation.html")
    assert verdict(written(project, "evaluation.html"))[1].startswith("Version 2 is the champion.")
    assert verdict(written(project, "evaluation-v1.html"))[1].startswith("Version 1 does not serve now.")
    assert "is the champion" not in in_mlflow(project, first["run_id"], "evaluation.html")


@pytest.mark.direct
def test_a_command_that_fails_turns_the_page_red_and_a_mute_is_named(trained, receiver, monkeypatch):
    def away(*_, **__):
        raise Unavailable("The warehouse is away.")

    with monkeypatch.context() as broken:
        broken.setattr("truegauge_tasks.ingest.rows.Reader", away)
        assert trained.cli("monitor").status == 1
    tone, text = verdict(written(trained))
    assert tone == "bad" and "The warehouse is away." in text

    trained.configure(alerts={"urls": [receiver.url]})
    trained.run("mute", "1h")
    trained.write("incoming/1.csv", arrivals(10).drop(columns="a"))
    said = trained.cli("monitor").out
    assert "held back by the mute" in said and "truegauge mute off" in said and "tries again" not in said
    assert "warehouse" not in written(trained)


def test_a_failed_retrain_fails_in_prefect_with_its_cause_and_alerts_once(
    trained, receiver, prefect_api, monkeypatch
):
    from truegauge_flows import deploy

    trained.configure(selection={"candidates": ["no_such_module.Model"]}, alerts={"urls": [receiver.url]})
    monkeypatch.setattr("truegauge_flows.monitor.hand_over", lambda: True)
    trained.write("incoming/1.csv", decayed())
    monitoring = deploy.monitor(str(trained.folder), return_state=True)
    retrain = deploy.retrain(str(trained.folder), return_state=True)
    assert monitoring.is_completed() and retrain.is_failed() and "no_such_module" in retrain.message
    assert receiver.titles == ["alarm", "retrain failed"]
    assert "no_such_module" in verdict(written(trained))[1]

    def logged(state, start):
        logs = Prefect(prefect_api).of_run("logs", str(state.state_details.flow_run_id))
        return any(log["message"].startswith(start) for log in logs)

    wait_for(lambda: logged(monitoring, "Rows scored: 1,200.") and logged(retrain, "Retrain 1 failed:"))
