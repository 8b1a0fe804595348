"""Finding the project's MLflow: a server, a database, or a SQLite file of its own."""

import hashlib
import logging
import os
import re
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from filelock import FileLock

from truegauge.errors import InputError
from truegauge_tasks import links
from truegauge_tasks.errors import MlflowDown, Unavailable
from truegauge_tasks.project import Project
from truegauge_tasks.secrets import detail, without_secrets

if TYPE_CHECKING:
    from mlflow import MlflowClient


# MLflow lets through the errors of its database's driver, and of those that upload its artifacts.
_MLFLOWS_LIBRARIES = ("mlflow.", "sql", "requests.", "urllib3.", "boto", "google.", "azure.")
# MLflow stores where artifacts lie as absolute paths, in these columns.
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


class Tracker:
    """Use `client` and `experiment` inside `with tracker.reachable()`."""

    def __init__(self, project: Project, uri: str | None = None, *, actor: str | None = None) -> None:
        self.project, self._actor = project, actor
        self.name = project.settings.name
        self.uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or _sqlite_uri(self._own_database)
        self.registry_uri = uri or os.environ.get("MLFLOW_REGISTRY_URI") or self.uri
        if any(uri.startswith("databricks") for uri in (self.uri, self.registry_uri)):
            raise InputError(
                "Databricks cannot be this project's MLflow: it names experiments and models in other "
                "ways, and its workspace registry has no aliases.",
                "Use an MLflow server or database.",
            )
        self._served = self.uri.startswith(("http:", "https:"))

    @property
    def _own_database(self) -> Path:
        return self.project.state / "mlflow.db"

    @property
    def registry_file(self) -> Path | None:
        """The project's own database, where that is the registry. It may not exist yet."""
        return self._own_database if self.registry_uri == _sqlite_uri(self._own_database) else None

    @property
    def artifacts(self) -> str:
        return _escaped(self.project.state / "artifacts")

    @contextmanager
    def reachable(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            message = f"MLflow failed at {without_secrets(self.uri)}: {detail(error)}"
            if isinstance(error, ModuleNotFoundError):
                raise MlflowDown(f"{message}. Install it: MLflow's database or artifacts need it.") from None
            if type(error).__module__.startswith(_MLFLOWS_LIBRARIES):
                raise MlflowDown(message) from None
            raise

    @cached_property
    def client(self) -> "MlflowClient":
        from mlflow import MlflowClient  # which is slow to load

        logging.getLogger("mlflow").setLevel(logging.ERROR)
        # It logs a traceback for each database error that it raises, and `reachable` reports those.
        logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)
        self.project.state.mkdir(parents=True, exist_ok=True)
        # Two processes that create MLflow's tables at once crash each other.
        with FileLock(self.project.state / "mlflow.lock"):
            if self.uri == _sqlite_uri(self._own_database):
                self._prepare_own_database()
            return MlflowClient(self.uri, self.registry_uri)

    @cached_property
    def experiment(self) -> str:
        client = self.client
        with FileLock(self.project.state / "mlflow.lock"):
            found = client.get_experiment_by_name(self.name)
            if found is None:
                # A server decides for itself where artifacts go. Without one they would go to ./mlruns.
                location = None if self._served else self.artifacts
                kind = {"mlflow.experimentKind": "custom_model_development"}
                return client.create_experiment(self.name, location, tags=kind)
        if found.lifecycle_stage != "active":
            raise Unavailable(f"The MLflow experiment {self.name!r} was deleted. Restore it in MLflow.")
        return str(found.experiment_id)

    @cached_property
    def origin(self) -> dict[str, str]:
        """The tags that say who made a run, and from which commit of the project's folder."""
        from mlflow.utils.git_utils import get_git_commit

        tags = {
            "mlflow.user": self._actor,
            "mlflow.source.name": self.project.file.name,
            "mlflow.source.git.commit": get_git_commit(str(self.project.folder)),
        }
        return {name: value for name, value in tags.items() if value}

    def check_uploads(self) -> None:
        """A model that could not be uploaded would be trained in vain."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        with self.reachable(), tempfile.TemporaryDirectory() as folder:
            location = self.client.get_experiment(self.experiment).artifact_location
            probe = Path(folder, "truegauge-probe.txt")
            probe.write_text("truegauge writes this before it trains, to see that it can.")
            repository = get_artifact_repository(location, tracking_uri=self.uri)
            repository.log_artifact(str(probe))  # type: ignore[no-untyped-call]

    def digest(self, content: object) -> str:
        """Stands for something that was sent to this MLflow. Another one has yet to get it."""
        return hashlib.sha256(repr((without_secrets(self.uri), content)).encode()).hexdigest()[:16]

    def link(self, run_id: str | None = None) -> str | None:
        """The address of a run, or of the experiment, when there is a server to show it."""
        server = links.mlflow_ui(self.project)
        return None if server is None else links.mlflow_runs(server, self.experiment, run_id)

    def _prepare_own_database(self) -> None:
        from mlflow import MlflowClient

        if not self._own_database.exists():
            # MLflow's migrations are not one transaction, so a kill would leave half a database.
            for left_by_a_kill in self.project.state.glob("mlflow.*.new*"):
                left_by_a_kill.unlink()
            draft = self._own_database.with_name(f"mlflow.{os.getpid()}.new")
            store = MlflowClient(_sqlite_uri(draft))._tracking_client.store
            store.engine.dispose()  # Windows cannot rename an open file
            draft.rename(self._own_database)
        with closing(sqlite3.connect(self._own_database, timeout=60)) as db, db:
            locations = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE ?"
            for (old,) in db.execute(locations, ["%.truegauge_artifacts"]).fetchall():
                if old != self.artifacts:  # the project's folder was moved
                    for table, column in _PATH_COLUMNS:
                        moved = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                        db.execute(moved, [old, self.artifacts])


def _sqlite_uri(file: Path) -> str:
    return f"sqlite:///{_escaped(file)}"


def _escaped(path: Path) -> str:
    """SQLAlchemy and MLflow read a path as a URL, and would write to another folder."""
    return re.sub("[%?#]", lambda found: quote(found[0]), str(path))
