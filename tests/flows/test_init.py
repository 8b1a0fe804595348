import re
import subprocess
import sys
from pathlib import Path

import pytest

from truegauge_flows.cli.init import _portable
from truegauge_flows.cli.options import project_with_flags
from truegauge_tasks.project import load_project
from truegauge_tasks.sources.read import load_dataset

TABLE = 'Key;Größe "cm";Seen;Churned\n1;1,5;01/02/2024;stay\n2;2,5;02/02/2024;left\n3;3;03/02/2024;stay\n'


@pytest.fixture
def table(tmp_path):
    (tmp_path / "my data.csv").write_text(TABLE, encoding="utf-8")
    return "my data.csv"


def test_the_project_file_reads_the_table_as_the_flags_did(cli, table):
    flags = "--target", "churned", "--time", "seen", "--date-format", "%d/%m/%Y", "--numeric", 'Größe "cm"'
    found = cli("init", table, *flags, "--config", "project/truegauge.toml", "--json").json
    assert (found["rows"], found["positive"], found["classes"]) == (3, "left", {"stay": 2, "left": 1})
    project = load_project("project")
    assert (project.settings.name, project.settings.data.source) == ("my_data", "../my data.csv")
    assert load_dataset(project).digest() == found["digest"]


def test_the_commented_settings_are_valid(cli, table, monkeypatch):
    outcome = cli("init", table, "--target", "Churned")
    assert "'left' is positive, in 33.3% of rows" in outcome.out
    assert "--time" in outcome.out
    file = Path("truegauge.toml")
    file.write_text(re.sub(r"(?m)^# (\w+ = )", r"\1", file.read_text(encoding="utf-8")), encoding="utf-8")
    monkeypatch.setenv("ALERT_URL", "json://localhost")
    assert load_project(None).settings.production.source == "incoming/*.csv"


def test_a_new_project_refreshes_and_an_older_file_does_not(cli, table):
    cli("init", table, "--target", "Churned")
    assert load_project(None).settings.retrain.refresh == "auto"
    Path("truegauge.toml").write_text('[data]\ntarget = "Churned"\n')
    assert load_project(None).settings.retrain.refresh is None


def test_an_existing_file_is_kept_unless_forced(cli, table):
    Path("truegauge.toml").write_text("mine")
    assert cli("init", table, "--target", "Churned").status == 2
    assert Path("truegauge.toml").read_text() == "mine"
    assert cli("init", table, "--target", "Churned", "--force").status == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--target"),
        (["--target", "churn"], "Did you mean 'Churned'"),
        (["--target", "Churned", "--time", "Seen"], "--date-format"),
        (["--target", "Churned", "--encoding", "nope"], "Unknown encoding"),
        (["--target", "Churned", "--separator", ";;"], "one character"),
        (["--target", "Churned", "--task", "classify"], "'binary'"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(cli, table, arguments, message):
    outcome = cli("init", table, *arguments)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err
    assert not Path("truegauge.toml").exists()


def test_a_password_stays_out_of_the_project_file(tmp_path):
    assert _portable("postgresql://me:hunter2@db/shop", tmp_path) == "${DATA_URL}"
    assert _portable("s3://bucket/a.csv", tmp_path) == "s3://bucket/a.csv"
    assert _portable(f"sqlite:///{tmp_path}/a.db", tmp_path) == "sqlite:///a.db"


def test_a_file_on_the_command_line_replaces_the_projects_query(cli, table):
    Path("truegauge.toml").write_text(
        '[data]\nsource = "sqlite:///a.db"\nquery = "select 1"\ntarget = "Churned"'
    )
    assert len(load_dataset(project_with_flags(None, table))) == 3


def test_init_loads_no_heavy_library(table, tmp_path):
    script = (
        "import sys; from truegauge_flows.cli import run;"
        f"assert run(['init', {table!r}, '--target', 'Churned']) == 0;"
        "assert not {'prefect', 'mlflow', 'matplotlib', 'sqlalchemy'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode == 0
