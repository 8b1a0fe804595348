import tomllib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from truegauge.auditing import repetitions

QUICK = ["--candidates", "naive_bayes", "--techniques", "holdout(0.5),bootstrap_oos(20)", "--epv", "10"]
QUICK += ["--metric", "roc_auc,brier", "--n-jobs", "1"]


def write_table(name="bugs.csv", seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(400, 3)), columns=["size", "churn", "age"])
    frame.assign(bugs=rng.poisson(np.exp(frame["size"] - 1))).to_csv(name, index=False)
    return [name, "--target", "bugs", "--positive", ">0"]


@pytest.fixture
def audit(cli):
    data = write_table()
    return lambda *more: cli("audit", *data, *QUICK, "--no-track", "--json", *more)


@pytest.fixture(autouse=True)
def plain_page(monkeypatch, request):
    """Drawing takes longer than these audits, and the page has its own tests."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr("truegauge.report.pages.audit.audit_page", lambda audit, **_: audit.summary)


def test_json_and_the_forecast(audit):
    done = audit("--repetitions", 4)
    keys = {"technique", "candidate", "metric", "epv", "bias", "variance", "bias_rank", "variance_rank"}
    assert [keys <= set(result) for result in done.json["results"]] == [True] * 4
    assert done.json["recommended"] in ("holdout(0.5)", "bootstrap_oos(20)")
    assert done.json["run_id"] is None
    assert Path(done.json["report"]).read_text() == done.json["summary"]
    assert "4 repetitions to run: about" in done.err


def test_with_no_project_file_the_page_is_named_after_the_target(audit, monkeypatch):
    monkeypatch.setattr("truegauge.report.pages.audit.audit_page", lambda _, name, now: name)
    assert Path(audit("--repetitions", 2).json["report"]).read_text() == write_table()[2]


def test_the_sentence_holds_a_line_for_the_project_file(cli):
    done = cli("audit", *write_table(), *QUICK, "--no-track", "--repetitions", 3)
    line = done.out.removeprefix("Set ").partition(" under ")[0]
    assert tomllib.loads(line)["technique"] in ("holdout(0.5)", "bootstrap_oos(20)")


def test_an_interrupted_audit_resumes_to_the_same_result(audit, monkeypatch):
    whole = audit("--repetitions", 6).json["results"]
    [checkpoint] = Path(".truegauge/audit").iterdir()
    checkpoint.unlink()

    real, calls = repetitions.repeat, []

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) == 5:  # the rehearsal, three repetitions, and this one
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(repetitions, "repeat", interrupted)
    with suppress(SystemExit):
        audit("--repetitions", 6)
    checkpoint.write_bytes(checkpoint.read_bytes()[:-20])  # as a kill would leave it
    resumed = audit("--repetitions", 6)
    assert "Reusing 2 finished" in resumed.err
    assert resumed.json["results"] == whole
    assert "to run" not in audit("--repetitions", 6).err


def test_other_data_or_another_seed_starts_afresh(audit):
    audit("--repetitions", 2)
    assert "Reusing" not in audit("--repetitions", 2, "--seed", 1).err
    write_table(seed=1)
    assert "Reusing" not in audit("--repetitions", 2).err


def test_repetitions_of_a_users_own_code_do_not_outlive_the_audit(cli):
    own = ["--candidates", "sklearn.naive_bayes:GaussianNB", "--techniques", "kfold", "--repetitions", 2]
    assert cli("audit", *write_table(), *own, "--no-track").status == 0
    assert list(Path(".truegauge/audit").iterdir()) == []


def test_a_study_ranks_within_and_across_data_sets(cli, audit):
    alone = audit("--repetitions", 3).json["results"]
    write_table("other.csv", seed=1)
    Path("index.csv").write_text(
        "name,file,target,positive_rule,ignore\nfirst,bugs.csv,bugs,>0,\nsecond,other.csv,bugs,>0,age|churn\n"
    )
    study = cli("audit", "--study", ".", *QUICK, "--repetitions", 3, "--no-track", "--json").json
    assert study["results"][:4] == [result | {"dataset": "first"} for result in alone]
    assert study["results"][4]["rows"] < alone[0]["rows"] / 2  # one feature, not three
    assert "these 2 data sets" in study["summary"]
    assert "'second'" in cli("audit", "--study", ".", "--only", "secnd", "--no-track").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--epv", "100"], "is possible here"),
        (["--epv", "three"], "epv"),
        (["--repetitions", "0"], "repetitions"),
        (["--techniques", "kfould"], "kfold"),
        (["--only", "a"], "--study"),
        (["--study", "."], "index.csv"),
    ],
)
def test_bad_input(cli, arguments, message):
    done = cli("audit", *write_table(), *arguments)
    assert done.status == 2
    assert message in done.err
    assert not Path(".truegauge").exists()


@pytest.mark.slow
def test_the_flow_logs_to_mlflow(cli, prefect_api):
    from prefect.client.orchestration import get_client

    from truegauge_tasks.project import load_project
    from truegauge_tasks.tracking.client import Tracker

    done = cli("audit", *write_table(), *QUICK, "--repetitions", 3, "--json").json
    client = Tracker(load_project(None, required=False)).client
    run = client.get_run(done["run_id"])
    assert run.info.status == "FINISHED"
    assert run.data.tags["recommended"] == done["recommended"]
    holdout = next(row for row in done["ranking"] if row["technique"] == "holdout(0.5)")
    assert run.data.metrics["relative_variance/holdout 0.5"] == holdout["relative_variance"]
    assert {each.path for each in client.list_artifacts(done["run_id"])} == {"audit.html", "results.json"}
    with get_client(sync_client=True) as prefect:
        assert "truegauge-audit" in [flow.name for flow in prefect.read_flows()]
