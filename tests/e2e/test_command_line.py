"""What commands load and leave behind, seen from a process of their own."""

import subprocess
import sys

import pytest

from support.projects import customers, write_settings

SPY = """
import sys
{statement}
print("loaded:", *sorted({{name.partition(".")[0] for name in sys.modules}}))
"""


def loaded_by(statement, folder=None):
    done = subprocess.run(
        [sys.executable, "-c", SPY.format(statement=statement)], capture_output=True, text=True, cwd=folder
    )
    assert done.returncode == 0, done.stderr
    return set(done.stdout.rpartition("loaded:")[2].split()), done


def test_help_loads_nothing_heavy_and_shows_examples():
    modules, done = loaded_by("from truegauge_flows.cli import run; run(['--help'])")
    assert not modules & {"numpy", "pandas", "pydantic", "prefect", "mlflow"}
    assert "truegauge init history.csv --target churned" in done.stdout


def test_validate_loads_no_server_and_no_charts():
    modules, _ = loaded_by(
        "import truegauge as tg; from sklearn.naive_bayes import GaussianNB\n"
        "tg.validate(GaussianNB(), [[n] for n in range(40)], [0, 1] * 20)"
    )
    assert not modules & {"prefect", "mlflow", "matplotlib", "sqlalchemy"}


def test_bad_input_gets_one_message_before_prefect_or_mlflow_loads(tmp_path):
    rows = customers(60)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    rows[:0].to_csv(tmp_path / "empty.csv", index=False)
    rows.assign(y=1).to_csv(tmp_path / "same.csv", index=False)
    for name, sections in {
        "typo": {"selection": {"metrik": "brier"}},
        "untrained": {"data": {"source": "../rows.csv", "target": "y"}, "production": {"source": "new"}},
        "address": {"data": {"source": "../rows.csv", "target": "y"}, "alerts": {"urls": ["x://hunter2"]}},
    }.items():
        (tmp_path / name).mkdir()
        write_settings(tmp_path / name, **sections)
    cases = {
        "evaluate row.csv --target y": "Did you mean 'rows.csv'?",
        "evaluate rows.csv --target yy": "Did you mean 'y'?",
        "evaluate empty.csv --target y": "no rows",
        "evaluate same.csv --target y": "only one value",
        "evaluate rows.csv --target y --metric roc_au": "Did you mean 'roc_auc'?",
        "evaluate rows.csv --target y --technique kfod": "Did you mean 'kfold'?",
        "evaluate rows.csv --target y --candidates logistik": "Did you mean 'logistic'?",
        "evaluate --config typo": "Did you mean 'metric'?",
        "evaluate --config address": "Address 1 of alerts.urls",
        "monitor": "No project file",
        "status": "No project file",
        "monitor --config untrained": "truegauge evaluate",
        "predict rows.csv --output out.csv --config untrained": "truegauge evaluate",
        "predict rows.csv --output rows.csv": "overwrite the input",
        "promote 1 --config untrained": "truegauge evaluate",
        "rollback --config untrained": "truegauge evaluate",
    }
    before = set(tmp_path.rglob("*"))
    modules, done = loaded_by(
        f"from truegauge_flows.cli import run\nfor line in {list(cases)}: assert run(line.split()) == 2",
        tmp_path,
    )
    for message, expected in zip(done.stderr.splitlines(), cases.values(), strict=True):
        assert expected in message
    assert "hunter2" not in done.stderr
    assert not modules & {"prefect", "mlflow"}
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.slow
def test_no_track_needs_neither_prefect_nor_mlflow(tmp_path):
    customers(200).to_csv(tmp_path / "rows.csv", index=False)
    arguments = ["evaluate", "rows.csv", "--target", "y", "--candidates", "logistic", "--no-track"]
    modules, done = loaded_by(f"from truegauge_flows.cli import run; assert run({arguments}) == 0", tmp_path)
    assert not modules & {"prefect", "mlflow", "sqlalchemy"}
    assert "\x1b" not in done.stdout + done.stderr
    assert [path.name for path in (tmp_path / ".truegauge").rglob("*.*")] == ["evaluation.html"]


@pytest.mark.slow
def test_the_demo_ends_with_a_better_champion(project):
    done = project.run("demo", "story")
    assert done["champion"] == 2
    assert [result["verdict"] for result in done["ab"]["results"]] == ["better"]
    status = project.run("status", "--config", "story")
    assert (status["alarm"], status["retrains"]) == (False, 1)
    assert project.cli("demo", "story").status == 2
