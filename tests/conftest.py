import json
import os
import shutil
import sqlite3
import tempfile
from contextlib import chdir, closing
from dataclasses import dataclass
from pathlib import Path

import pytest

import truegauge_tasks  # noqa: F401  (turns telemetry off before any test imports Prefect or MLflow)
from support import quick

# Tests never reach the servers or the Prefect home of whoever runs them.
for _name in ("PREFECT_API_URL", "PREFECT_PROFILE", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
    os.environ.pop(_name, None)
# Tests run side by side, and threads that spin for a busy core make small fits many times slower.
for _name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(_name, "1")
_PREFECT_HOME = tempfile.TemporaryDirectory(prefix="truegauge-prefect-")
os.environ["PREFECT_HOME"] = _PREFECT_HOME.name
os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "CRITICAL"
quick.start_programs_quickly()
quick.trust_one_authority(_PREFECT_HOME.name)


def pytest_configure():
    quick.spare_the_collector()


def pytest_collection_finish():
    quick.spare_the_collector()


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no core idles at the end."""
    first = ("test_kills.py", "operations", "e2e", "flows")
    items.sort(key=lambda item: [name not in item.path.parts[-2:] for name in first])


@pytest.fixture(scope="session")
def _prefect(tmp_path_factory):
    from prefect.settings import get_current_settings

    from truegauge_flows.local.prefect_server import prefect_server

    home, unused = get_current_settings().home, tmp_path_factory.mktemp("prefect")
    with prefect_server():
        with closing(sqlite3.connect(home / "prefect.db")) as database:
            database.execute("VACUUM INTO ?", [str(unused / "prefect.db")])
        yield get_current_settings().api.url, unused


@pytest.fixture(scope="session")
def prefect_api(_prefect):
    """One Prefect server for all the flows that this process runs. Gives its URL."""
    return _prefect[0]


@pytest.fixture(scope="session")
def new_prefect_home(_prefect, tmp_path_factory):
    """Makes a home for another Prefect server, with its empty tables, which take seconds to create."""
    return lambda: str(shutil.copytree(_prefect[1], tmp_path_factory.mktemp("prefect") / "home"))


@pytest.fixture
def real_data():
    """The folder of public data sets (docs/data.md lists them). They are not in the repository."""
    from data_folder import DATA
    from fetch_data import read_catalogue

    folder = DATA
    if not (DATA.is_dir() or os.environ.get("TRUEGAUGE_DATA")):
        folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    absent = [source.name for source in read_catalogue() if not (folder / source.file).is_file()]
    if absent:
        pytest.skip(f"{len(absent)} public data sets are not here: run python benchmarks/fetch_data.py")
    return folder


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


@pytest.fixture(scope="session")
def empty_mlflow(tmp_path_factory):
    """MLflow takes seconds to create its tables."""
    from mlflow import MlflowClient

    quick.read_mlflows_migrations_once()
    file = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    with chdir(file.parent):  # the default experiment keeps its artifacts where it was made
        MlflowClient(f"sqlite:///{file}").search_experiments()
    return file


@pytest.fixture
def project(cli, tmp_path, empty_mlflow, request, monkeypatch):
    """In a test marked `direct`, its flows run as plain functions and draw no charts."""
    from support.projects import Project, run_directly

    if request.node.get_closest_marker("direct"):
        run_directly(monkeypatch)
    else:
        request.getfixturevalue("prefect_api")
    (tmp_path / ".truegauge").mkdir()
    shutil.copy(empty_mlflow, tmp_path / ".truegauge")
    return Project(tmp_path, cli)


_TRAINED = {}


@pytest.fixture
def trained(project, tmp_path_factory, request):
    """A project whose champion learned from `customers(2000)`. It is trained once, and then copied."""
    from support.projects import customers

    direct = bool(request.node.get_closest_marker("direct"))  # such a project has no real report
    if direct in _TRAINED:
        shutil.copytree(_TRAINED[direct], project.folder, dirs_exist_ok=True)
    else:
        project.train(customers(2000), validation={"technique": "kfold(5)"})
        _TRAINED[direct] = shutil.copytree(project.folder, tmp_path_factory.mktemp("trained") / "project")
    project.configure(validation={"technique": "kfold(5)"})
    return project


@pytest.fixture
def receiver():
    from support.receivers import HttpReceiver

    with HttpReceiver() as listening:
        yield listening
