"""Loads a copy of somebody's MLflow model, which runs its code."""

import atexit
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from joblib.externals.loky import ProcessPoolExecutor

from truegauge.errors import InputError
from truegauge.estimators.libraries import Answers
from truegauge.models import foreign
from truegauge.models.foreign import Contract
from truegauge_tasks.secrets import detail
from truegauge_tasks.tracking.archives import unzip

T = TypeVar("T")


class Loaded:
    """One that brings its own modules gets its own process, where no other module has taken their names."""

    def __init__(self, archive: bytes) -> None:
        self._archive = archive
        self._folder = tempfile.mkdtemp(prefix="truegauge-model-")
        atexit.register(shutil.rmtree, self._folder, ignore_errors=True)
        unzip(archive, Path(self._folder))
        self._process = ProcessPoolExecutor(1) if (Path(self._folder) / "code").is_dir() else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Loaded, (self._archive,)  # its folder is not on a Dask worker

    def contract(self) -> Contract:
        return self._call(foreign.contract_of)

    def ask(self, X: pd.DataFrame, contract: Contract) -> Answers:
        return self._call(foreign.ask, X, contract)

    def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        if self._process is None:
            return _with_model(self._folder, function, *arguments)
        result: T = self._process.submit(_with_model, self._folder, function, *arguments).result()
        return result


def _with_model(folder: str, function: Callable[..., T], *arguments: Any) -> T:
    return function(_load(folder), *arguments)


@cache
def _load(folder: str) -> Any:
    from mlflow.pyfunc import load_model

    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
            return load_model(folder, suppress_warnings=True)
    except Exception as error:  # its own code may fail in any way
        raise InputError(f"The model cannot be loaded: {type(error).__name__}: {detail(error)}") from None
