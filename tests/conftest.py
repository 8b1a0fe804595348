import json
from dataclasses import dataclass
from pathlib import Path

import pytest

import truegauge_tasks  # noqa: F401  (turns telemetry off before any test imports Prefect or MLflow)

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture
def real_data():
    """The folder of public data sets (docs/data.md lists them). They are not in the repository."""
    if not REAL_DATA.is_dir():
        pytest.skip("the public data sets are not here")
    return REAL_DATA


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder."""
    from truegauge_flows.cli import run

    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return call
