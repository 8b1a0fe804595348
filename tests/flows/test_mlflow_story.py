"""What MLflow says of each version, and of production."""

import re
import sys
from pathlib import Path

import pytest
import requests
from mlflow import MlflowClient

from support.projects import arrivals, customers, kinds
from truegauge_tasks.tracking.client import Tracker
from truegauge_tasks.tracking.descriptions import rewritten

pytestmark = pytest.mark.direct


def versions(project):
    """Each with its run, oldest first."""
    found = sorted(project.mlflow.search_model_versions("name = 'shop'"), key=lambda each: each.version)
    return [(each, project.mlflow.get_run(each.run_id)) for each in found]


def unwrapped(text):
    return " ".join(text.split())


def test_versions_compare_and_say_what_became_of_them(trained, monkeypatch):
    monkeypatch.setenv("TRUEGAUGE_ACTOR", "ann")
    trained.configure(retrain={"refresh": 2})
    assert kinds(trained.feed(arrivals(400))) == ["retrain", "promote"]
    trained.run("evaluate", "--candidates", "baseline")
    assert [version.tags["status"] for version, _ in versions(trained)] == [
        "replaced",
        "champion",
        "rejected",
    ]

    trained.mlflow.update_model_version(
        "shop", "3", versions(trained)[2][0].description + "\n\nOur own words"
    )
    monkeypatch.setenv("TRUEGAUGE_ACTOR", "on-call")
    trained.run("promote", 3)
    trained.run("rollback", "--note", "A mistake")
    (first, evaluated), (second, refreshed), (third, _) = found = versions(trained)
    for (version, run), status in zip(found, ("replaced", "champion", "rolled back"), strict=True):
        assert version.tags["status"] == run.data.tags["status"] == status
        assert run.info.run_name.startswith(f"v{version.version} {status} 0.")
        assert run.info.run_name.count("|") == 1
        low, value, high = (run.data.metrics[f"roc_auc{end}"] for end in ("_low", "", "_high"))
        assert low <= value <= high
    assert set(evaluated.data.metrics) - set(refreshed.data.metrics) == {
        "estimate",
        "estimate_low",
        "estimate_high",
    }
    assert refreshed.data.metrics["roc_auc"] == pytest.approx(refreshed.data.metrics["gate_challenger"])
    assert first.tags["scored_on"] == "2,000 rows, by kfold(5)"
    assert second.tags["scored_on"] == "200 rows of window 2, before it learned them"
    assert re.search(r", mean [\d.]+ over 2 windows$", first.tags["served"])
    assert (refreshed.info.user_id, first.tags["decided_by"], second.tags["decided_by"]) == (
        "ann",
        "ann",
        "on-call",
    )
    assert "which neither model was trained on" in unwrapped(second.description)
    assert "Recorded by on-call. Note: A mistake" in unwrapped(third.description)
    assert third.description.endswith("Our own words") and third.description.count("Version 3: ") == 1
    assert trained.mlflow.get_registered_model("shop").description.startswith("    Version 2: champion.")

    trained.mlflow.set_registered_model_alias("shop", "champion", "1")
    trained.run("status")
    moved = versions(trained)[0][0].tags
    assert (moved["status"], moved["decided_by"]) == ("champion", "not recorded")


def test_a_run_with_nothing_new_leaves_mlflow_alone(trained, monkeypatch):
    trained.feed(arrivals(400))
    monkeypatch.setattr(Tracker, "client", property(lambda _: pytest.fail("MLflow was used")))
    assert trained.run("monitor")["problems"] == []


def test_production_stays_one_run_under_another_name_and_names_corrections(trained):
    rows = arrivals(400)
    trained.feed(rows)
    [run] = trained.runs("production")
    trained.mlflow.update_run(run.info.run_id, name="live")
    trained.write("incoming/0001.csv", rows.assign(y=rows.y.where(rows.index >= 10, 1 - rows.y)))
    assert trained.run("monitor")["corrected"] == 10
    [run] = trained.runs("production")
    now = trained.run("status")["latest_windows"][0]["metrics"]["roc_auc"]["value"]
    assert f"window 1 is {now:.4g} (first " in unwrapped(run.data.tags["mlflow.note.content"])


def test_a_project_file_that_cannot_be_read_shows_in_mlflow_until_it_is_mended(trained):
    def shown():
        [run] = trained.runs("production")
        page = Path(trained.mlflow.download_artifacts(run.info.run_id, "monitor.html")).read_text()
        return run.data.tags["condition"] == "failing", "Runs are failing" in page

    trained.feed(arrivals(200))
    file = trained.folder / "truegauge.toml"
    file.write_text(file.read_text() + "[retrain\n")
    assert trained.cli("monitor").status == 2
    assert shown() == (True, True)
    trained.configure()
    trained.run("monitor")
    assert shown() == (False, False)


def test_a_candidate_whose_fits_all_fail_is_a_failed_run(project):
    broken = "sklearn.naive_bayes.MultinomialNB"  # which takes no negative number
    project.train(customers(300), selection={"candidates": ["logistic", broken]})
    runs = {run.info.status: run for run in project.runs("candidate")}
    assert runs["FINISHED"].info.run_name == "logistic"
    assert "Negative values" in unwrapped(runs["FAILED"].data.tags["mlflow.note.content"])


@pytest.mark.parametrize("upload", ["log_text", "log_artifacts"])
def test_refused_uploads_are_one_outage_and_all_catches_up(trained, receiver, monkeypatch, upload):
    def refuse(*_):
        raise requests.HTTPError("413 Client Error: Content Too Large")

    trained.configure(retrain={"refresh": 2}, alerts={"urls": [receiver.url]})
    with monkeypatch.context() as refusing:
        refusing.setattr(MlflowClient, upload, refuse)
        for outcome in (trained.feed(arrivals(400)), trained.run("monitor")):
            assert "413" in outcome["problems"][0] and outcome["champion"] == 1
    after = trained.run("monitor")
    assert (after["problems"], after["champion"], trained.alias()) == ([], 2, 2)
    assert receiver.titles == ["problem", "resolved"]


def test_artifacts_that_lack_their_library_are_refused_before_training(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    project.configure()
    project.write("history.csv", customers(300))
    project.mlflow.create_experiment("shop", "s3://artifacts/shop")
    refused = project.cli("evaluate")
    assert (refused.status, "boto3" in refused.err, "Validating" in refused.err) == (1, True, False)


def test_a_description_keeps_what_people_wrote_and_users_text_inert():
    first = rewritten("Ours.\n\n    our code", ["[a](b)\n# <b>", "word " * 40])
    assert all(line.startswith("    ") and len(line) < 100 for line in first.splitlines()[:-4] if line)
    again = rewritten(f"Above.\n\n{first}".replace("\n", "\r\n"), ["New."])
    assert "word" not in again and all(text in again for text in ("New.", "Above.", "Ours.", "    our code"))
    assert "'Ann de Vries'" in rewritten("", ["word " * 17 + "'Ann de Vries'"])
