"""Loads a copy of somebody's MLflow model, which runs its code: here, or in a worker."""

import shutil
import sys
import tempfile
import warnings
import weakref
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import pandas as pd

from truegauge.errors import InputError, ModelDown
from truegauge.estimators.libraries import Answers, Hosted
from truegauge.wording import sentence
from truegauge_tasks.secrets import detail
from truegauge_tasks.tracking import archives, worker
from truegauge_tasks.tracking.processes import Worker

_SECONDS_TO_LOAD = 300
_ROWS_PER_LIMIT = 10_000


class Hosts:
    """The models that one command has loaded, and their workers: one for each interpreter."""

    def __init__(self, folder: Path, seconds: float) -> None:
        self.folder, self.seconds = folder, seconds
        self._models: dict[tuple[bytes, str | None], Loaded] = {}
        self._workers: dict[tuple[str, bytes | None], Worker] = {}

    def get(self, archive: bytes, python: str | None) -> "Loaded":
        """A model that brings its own modules gets its own worker, where no other has taken their names."""
        if (archive, python) not in self._models:
            own = archive if archives.brings_code(archive) else None
            key, process = (python or sys.executable, own), None
            if python or own:
                process = self._workers.setdefault(key, Worker(key[0], self.folder))
            self._models[archive, python] = Loaded(archive, python, process, self.seconds)
        return self._models[archive, python]

    def close(self) -> None:
        for process in self._workers.values():
            process.close()


class Loaded:
    """A `foreign.Host`. `seconds` is the time that a worker may take for each 10,000 rows."""

    def __init__(self, archive: bytes, python: str | None, process: Worker | None, seconds: float) -> None:
        self.archive, self.python, self._worker, self._seconds = archive, python, process, seconds
        self._folder = tempfile.mkdtemp(prefix="truegauge-model-")
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        archives.unzip(archive, Path(self._folder))
        self._here: Hosted | None = None
        self._down: str | None = None  # why it cannot answer, so that a command waits for it only once

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_another_machine, (self.archive, self.python, self._seconds)

    def check_requirements(self, *, ignore: bool) -> list[str]:
        """Refuses an interpreter that does not suit the model. Returns notes on lesser differences."""
        names = archives.package_names(self.archive)
        found = self._ask_worker("installed", names=names) if self.python else worker.installed(names)
        return archives.check_requirements(self.archive, found["versions"], ignore=ignore)

    def describe(self) -> dict[str, Any]:
        return dict(self._call("describe"))

    def learned(self, texts: list[str], nested: bool) -> dict[str, Any]:
        try:
            return dict(self._call("learned", texts=texts, nested=nested))
        except ValueError as error:
            raise InputError(sentence(detail(error))) from None

    def predict(self, X: pd.DataFrame, named: bool, classifies: bool) -> Answers:
        answer = self._call("predict", X=X, named=named, classifies=classifies)
        return answer if isinstance(answer, Answers) else Answers(**answer)

    def _call(self, method: str, **arguments: Any) -> Any:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):  # stdout may be JSON
            self._load()
            if self._worker is None:
                return getattr(self._here, method)(**arguments)
        return self._ask_worker(method, **arguments)

    def _load(self) -> None:
        try:
            if self._worker is None and self._here is None:
                import mlflow

                self._here = Hosted(mlflow, self._folder)
            elif self._worker is not None and self._folder not in self._worker.loaded:
                self._ask_worker("load")
                self._worker.loaded.add(self._folder)
        except ModelDown:
            raise
        except Exception as error:  # its own code may fail in any way
            problem = sentence(f"The model cannot be loaded: {type(error).__name__}: {detail(error)}")
            raise InputError(problem, archives.own_environment(self.archive)) from None

    def _ask_worker(self, method: str, **arguments: Any) -> dict[str, Any]:
        assert self._worker is not None
        if self._down is not None:
            raise ModelDown(self._down)
        seconds = max(self._seconds, _SECONDS_TO_LOAD)
        if method == "predict":
            seconds = self._seconds * max(1, len(arguments["X"]) // _ROWS_PER_LIMIT)
        try:
            reply = self._worker.call({"method": method, "folder": self._folder, **arguments}, seconds)
        except ModelDown as error:
            self._down = str(error)
            raise
        if "error" not in reply:
            return reply
        if reply["is_outage"]:
            raise ModelDown(f"The model cannot answer now: {reply['error']}: {detail(reply['message'])}")
        # Under its own name, so that it reads as it would from a model in this process.
        raise type(reply["error"], (ValueError,), {})(reply["message"])


def _on_another_machine(archive: bytes, python: str | None, seconds: float) -> Loaded:
    return Hosts(Path.cwd(), seconds).get(archive, python)
