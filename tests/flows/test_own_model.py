"""A team's own model: its proof, its interpreter, its training script and its logged scores."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from mlflow.pyfunc import PythonModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from support import zoo
from support.foreign import PICKLED, old_python, save
from support.projects import arrivals, customers, kinds
from support.situations import OLD_BOOSTING
from truegauge.data.schema import Schema
from truegauge.data.table import Table
from truegauge.models.foreign import Contract, Foreign
from truegauge_tasks.tracking.archives import zipped
from truegauge_tasks.tracking.loading import Hosts

pytestmark = [pytest.mark.direct, pytest.mark.slow]


@pytest.fixture
def bare(project):
    project.configure(data={"source": None}, selection={"candidates": None})
    return project


def save_rule(answer, path="theirs"):
    class Rule(PythonModel):
        def predict(self, context, model_input, params=None):
            return answer(model_input)

    return save("pyfunc", Rule(), path)


def adopt_logistic(project, *flags, weak=False):
    history, reference = customers(600), customers(600, seed=7)
    if weak:
        history["a"] = 0.0
    model = LogisticRegression().fit(history[["a", "b"]], history["y"])
    save("sklearn", model, "theirs", **PICKLED)
    project.write("reference.csv", reference.assign(own=model.predict_proba(reference[["a", "b"]])[:, 1]))
    return model, project.cli("adopt", "theirs", "--reference", "reference.csv", *flags)


def predicted(project, file):
    project.run("predict", file, "--output", "said.csv")
    return pd.read_csv("said.csv")


def workers():
    return [each for each in psutil.Process().children(recursive=True) if "worker.py" in str(each.cmdline())]


def test_two_readings_stop_it_until_one_is_named_or_proved(bare):
    def answer(X):
        return X["fee"] + X["postcode"].astype(str).str[0].astype(int)

    save_rule(answer)
    rows = zoo.customers(200, seed=1).assign(own=answer)
    bare.configure(data={"target": "spend", "id": None})
    bare.write("reference.csv", rows)
    adopt = "adopt", "theirs", "--features", "fee,postcode", "--reference", "reference.csv"
    refused = bare.cli(*adopt)
    assert (refused.status, "--read postcode=text" in refused.err) == (2, True), refused.err
    as_numbers = answer(rows.astype({"postcode": int}))
    for flags, own in [(("--read", "postcode=integer"), as_numbers), (("--expect", "own"), rows["own"])]:
        bare.run(*adopt, *flags)
        np.testing.assert_allclose(predicted(bare, "reference.csv")["prediction"], own)


def test_a_failed_proof_names_the_rows_and_the_likely_column(bare):
    assert "its answer equals 'own'" in adopt_logistic(bare, "--expect", "own")[1].out
    rows = pd.read_csv("reference.csv")
    capped = rows.assign(b=rows["b"].clip(upper=1))
    first = np.flatnonzero(rows["b"] > 1)[0] + 1
    for wrong, parts in [
        (capped, [f"in {(rows['b'] > 1).sum()} of 600 rows, such as row {first} (", "the column 'b'"]),
        (rows.assign(a=rows["a"] * 2), ["the column 'a'"]),
        (rows.assign(own=1 - rows["own"]), ["the class other than '1'"]),
    ]:
        bare.write("wrong.csv", wrong)
        refused = bare.cli("adopt", "theirs", "--reference", "wrong.csv", "--expect", "own")
        assert refused.status == 2
        assert all(part in refused.err for part in parts), refused.err
    for right in (rows["own"].round(3), (rows["own"] > 0.5).astype(int)):
        bare.write("right.csv", rows.assign(own=right))
        assert bare.run("adopt", "theirs", "--reference", "right.csv", "--expect", "own")["champion"] == 1


def test_a_stored_contract_keeps_the_spellings_that_it_recorded(tmp_path):
    model = save_rule(
        lambda X: (X["plan"] == " plus") + 2.0 * (X["flag"] == "1") + 4 * X["n"], tmp_path / "m"
    )
    stored = """{"columns": {"plan": "string", "flag": "string", "n": null}, "order": ["plan", "flag", "n"],
        "spellings": {"plan": "padded", "flag": "digits"}}"""
    schema = Schema(task="regression", target="y", numeric=("n",), categorical=("plan", "flag"))
    adopted = Foreign(
        schema, Contract.model_validate_json(stored), Hosts(tmp_path, 9).get(zipped(model), None)
    )
    rows = pd.DataFrame({"plan": ["plus", "pro"], "flag": ["false", "true"], "n": ["1", "02"]})
    assert adopted.score(Table(rows)).predicted.tolist() == [5, 10]


def test_a_threshold_from_costs_is_applied_or_refused(bare):
    bare.configure(selection={"threshold": {"false_positive_cost": 1, "false_negative_cost": 20}})
    assert adopt_logistic(bare)[1].status == 0
    said, truth = predicted(bare, "reference.csv"), pd.read_csv("reference.csv")["y"]

    def cost(flagged):
        return (flagged & (truth == 0)).sum() + 20 * (~flagged & (truth == 1)).sum()

    assert cost(said["prediction"] == 1) == min(
        cost(said["probability"] >= cut) for cut in said["probability"]
    )
    assert "--reference" in bare.cli("adopt", "theirs").err


def moody(X):
    """It does what the file `mood` says, once it meets the row that asks for it."""
    mood = Path("mood").read_text() if (X["a"] == 99).any() else ""
    print("chatter", flush=True)
    os.write(1, b"\0 more chatter\n")
    if mood == "times out":
        raise TimeoutError("the feature store is slow")
    if mood == "dies":
        print("with hunter2-token", file=sys.stderr, flush=True)
        os._exit(9)
    if mood == "hangs":
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        Path("child").write_text(str(child.pid))
        child.wait()
    return 1 / (1 + np.exp(-X["a"].clip(-9, 9)))


def adopt_moody(project, *flags):
    import cloudpickle

    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    save_rule(moody)
    project.write("reference.csv", customers(300))
    project.run("adopt", "theirs", "--features", "a", "--reference", "reference.csv", *flags)
    project.write(
        "incoming/rows.csv", arrivals(60).assign(a=lambda rows: rows["a"].mask(rows.index == 5, 99))
    )


def assert_rows_wait(project, mood, cause):
    Path("mood").write_text(mood)
    stopped = project.cli("monitor")
    assert (stopped.status, cause in stopped.err) == (1, True), stopped.err
    assert cause in " ".join(project.run("status")["problems"])
    assert not workers()
    return stopped.err


def assert_all_are_scored(project):
    Path("mood").write_text("calm")
    done = project.run("monitor")
    assert (done["scored"], done["quarantined"], done["problems"]) == (60, 0, [])


def test_a_model_that_times_out_blames_no_row(bare):
    adopt_moody(bare)
    assert_rows_wait(bare, "times out", "the feature store is slow")
    assert_all_are_scored(bare)


def test_a_worker_that_dies_hangs_or_is_deleted_is_the_models_problem(bare, monkeypatch):
    monkeypatch.setenv("STORE_TOKEN", "hunter2-token")
    first, second = bare.folder / "first", bare.folder / "second"
    for python in (first, second):
        python.write_text(f'#!/bin/sh\necho started | tee -a starts\nexec {sys.executable} "$@"\n')
        python.chmod(0o755)
    adopt_moody(bare, "--python", "./first")
    assert Path("starts").read_text() == "started\n"

    assert "with ${STORE_TOKEN}" in assert_rows_wait(bare, "dies", "exited with status 9")
    bare.configure(production={"model_seconds": 3})
    assert_rows_wait(bare, "hangs", "gave no answer in 3 s")
    child = int(Path("child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE
    bare.configure(production={"model_seconds": None})
    first.unlink()
    assert_rows_wait(bare, "calm", f"truegauge move --python {first}=NEW")

    assert "Nothing was moved" in bare.cli("move", "--python", f"{first}=/bin/false").err
    assert bare.run("move", "--python", f"{first}={second}")["versions"] == 1
    assert_all_are_scored(bare)


def test_a_model_of_old_libraries_runs_where_it_was_made(bare):
    python = old_python()
    assert adopt_logistic(bare)[1].status == 0
    bare.write("history.csv", customers(600))
    subprocess.run([python, "-c", OLD_BOOSTING], check=True)
    refused = bare.cli("adopt", "old").err
    assert "python3.11 -m venv model-env && model-env/bin/pip install" in refused
    assert "scikit-learn==1.5.2" in refused
    rows = pd.read_csv("reference.csv")
    gate = bare.cli(
        "gate", "reference.csv", "--challenger", "old", "--python", python, "--margin", 1, "--json"
    )
    assert gate.json["challenger"] == pytest.approx(roc_auc_score(rows["y"], rows["own"]))

    bare.run("adopt", "old", "--python", python, "--reference", "reference.csv", "--expect", "own")
    assert bare.feed(rows.drop(columns="own")[:200])["scored"] == 200
    bare.run("export", "predictions", "--output", "said.csv")
    np.testing.assert_allclose(pd.read_csv("said.csv")["probability"], rows["own"][:200], atol=1e-9)
    assert bare.run("rollback")["champion"] == 1


SCRIPT = """
import os, shutil, sys
print("token", os.environ["STORE_TOKEN"])
shutil.copy(sys.argv[1], "given.parquet")
if not os.path.exists("ready"):
    sys.exit("the warehouse refused " + os.environ["STORE_TOKEN"])
shutil.copytree("ready", sys.argv[2])
"""


@pytest.fixture
def scripted(bare, monkeypatch):
    """A project whose script hands in the model in the folder `ready`, and whose champion is weak."""
    monkeypatch.setenv("STORE_TOKEN", "hunter2-token")
    Path("train.py").write_text(SCRIPT)
    command = [sys.executable, "train.py", "{rows}", "{model}"]
    bare.configure(
        retrain={"command": command, "refresh": 2, "on_alarm": False}, selection={"candidates": []}
    )
    adopt_logistic(bare, weak=True)
    return bare, arrivals(400)


def make_ready(rows, labels):
    model = LogisticRegression().fit(rows[["b", "a"]], labels)
    save("sklearn", model, "ready", **PICKLED)
    return model


def test_the_command_retrains_without_the_latest_window(scripted, caplog):
    project, rows = scripted
    model = make_ready(rows[:200], rows["y"][:200])
    with caplog.at_level("INFO"):
        done = project.feed(rows)
    assert (done["champion"], project.alias()) == (2, 2)
    assert "200 rows of window 2" in done["actions"][-1]["reason"]
    given = pd.read_parquet("given.parquet")
    assert list(given) == ["a", "b", "y"]
    np.testing.assert_allclose(given, pd.concat([customers(600, seed=7), rows[:200]])[list(given)])
    assert "token ${STORE_TOKEN}" in caplog.messages
    said = predicted(project, "incoming/0001.csv")["probability"]
    np.testing.assert_allclose(said, model.predict_proba(rows[["b", "a"]])[:, 1])
    card = Path(project.run("card", 2)["report"]).read_text()
    assert "200 rows of window 2, kept back" in card and "no labelled reference rows" not in card


def test_the_command_must_take_weights_where_labels_have_chances(scripted):
    project, rows = scripted
    project.configure(production={"label_chance": "chance"})
    make_ready(rows[:200], rows["y"][:200])
    rows = rows.assign(chance=np.where(rows.index < 3, 0.5, 1))
    assert "Add the argument {weights}" in project.feed(rows)["actions"][-1]["reason"]

    project.configure(retrain={"command": [sys.executable, "train.py", "{weights}", "{model}"]})
    project.feed(arrivals(800, seed=2).assign(chance=1))
    assert pd.read_parquet("given.parquet")["weight"].tolist() == [1] * 600 + [2] * 3 + [1] * 997


def test_the_commands_model_gets_the_projects_threshold(scripted):
    project, rows = scripted
    project.configure(selection={"threshold": {"top": 0.1}})
    make_ready(rows[:200], rows["y"][:200])
    assert project.feed(rows)["champion"] == 2
    assert predicted(project, "incoming/0001.csv")["prediction"][200:].sum() == 20


def test_the_commands_model_meets_our_checks(scripted):
    project, rows = scripted
    make_ready(rows, 1 - rows["y"])
    done = project.feed(rows)
    assert (done["champion"], kinds(done)[-1]) == (1, "reject")
    assert "not clearly better than a constant guess" in done["actions"][-1]["reason"]


def test_named_candidates_compete_with_the_command(scripted):
    project, rows = scripted
    project.configure(selection={"candidates": ["logistic"]}, validation={"technique": "holdout"})
    make_ready(rows, 1 - rows["y"])
    assert "Version 2 (logistic" in project.feed(rows)["actions"][-1]["reason"]


@pytest.mark.parametrize(
    ("script", "limit", "cause"),
    [
        (SCRIPT, None, "status 1. It last wrote: "),
        ("import time; time.sleep(600)", "1s", "was stopped after 1s"),
        ("", None, "saved no MLflow model"),
    ],
    ids=["fails", "hangs", "saves nothing"],
)
def test_a_command_that_fails_is_a_failed_retrain(scripted, script, limit, cause):
    project, rows = scripted
    project.configure(retrain={"time_limit": limit})
    Path("train.py").write_text(script)
    done = project.feed(rows)
    failure = done["actions"][-1]
    assert (done["champion"], failure["kind"], cause in failure["reason"]) == (1, "failed", True), failure
    assert ("refused ${STORE_TOKEN}" in failure["reason"]) == (script == SCRIPT)


def test_a_command_that_is_stopped_keeps_what_it_printed(scripted, monkeypatch):
    project, rows = scripted
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    Path("train.py").write_text("import os; print('Waiting for the warehouse'); os.kill(os.getpid(), 15)")
    assert "It last wrote: Waiting for the warehouse" in project.feed(rows)["actions"][-1]["reason"]


def test_a_command_whose_program_is_gone_says_so(scripted):
    project, rows = scripted
    project.configure(retrain={"command": ["gone/python", "train.py", "{rows}", "{model}"]})
    assert "It last wrote: gone/python cannot be started" in project.feed(rows)["actions"][-1]["reason"]
    assert "let the training command run" in project.cli("status").out


@pytest.mark.parametrize(("task", "decimals"), [(None, 0), ("binary", 0), (None, 2)])
def test_logged_scores_are_ranked_and_their_versions_named(bare, task, decimals):
    rows = arrivals(500).assign(release=["spring"] * 200 + ["summer"] * 300)
    rows["points"] = (1000 / (1 + np.exp(-rows["a"]))).round(decimals)
    bare.configure(data={"task": task}, production={"prediction": "points", "version": "release"})
    bare.feed(rows.assign(y=rows["y"].astype("Int64").mask(rows.index >= 400)))
    status = bare.run("status")
    first, second = status["latest_windows"]
    assert set(first["metrics"]) == {"roc_auc", "average_precision"}
    assert first["metrics"]["roc_auc"]["value"] == pytest.approx(
        roc_auc_score(rows["y"][:200], rows["points"][:200])
    )
    assert (first["version_names"], second["version_names"]) == (["spring"], ["summer"])
    assert "summer" in bare.cli("status").out
    for what, names in [("predictions", rows["release"].tolist()), ("windows", ["spring", "summer"])]:
        bare.run("export", what, "--output", f"{what}.csv")
        assert pd.read_csv(f"{what}.csv")["model_version"].tolist() == names
    np.testing.assert_array_equal(pd.read_csv("predictions.csv")["score"], rows["points"])
    bare.configure(selection={"metric": "log_loss"})
    assert "only rank the rows" in bare.cli("monitor").err
