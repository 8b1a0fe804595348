"""Failures that are not the user's input."""

import traceback

from truegauge.errors import InputError, ModelDown
from truegauge_tasks.secrets import detail, without_secrets

MLFLOW_OUTAGE = "mlflow"  # the key of the problem that stands while MLflow is down


class Unavailable(RuntimeError):
    """A database or server cannot do its part now. The same command will work once it can."""


class MlflowDown(Unavailable):
    """MLflow, or the place for its artifacts, fails."""


class Unloadable(Unavailable):
    """A stored model that can neither answer nor be made again."""


class Unforeseen(RuntimeError):
    """Stands in for any other error, whose message and traceback may quote a secret."""


def safe_copy(error: Exception) -> Exception:
    """An error of the same kind that Prefect may store, and an alert may quote."""
    if isinstance(error, Unforeseen):
        return error
    if isinstance(error, ModelDown):
        return Unloadable(without_secrets(str(error)))
    for kind in (InputError, Unloadable, MlflowDown, Unavailable, OSError):
        if isinstance(error, kind):
            return kind(without_secrets(str(error)))
    copy = Unforeseen(f"{type(error).__name__}: {detail(error)}")
    copy.add_note(without_secrets("".join(traceback.format_exception(error))))
    return copy


class Outdated(Unloadable):
    """A model whose file no longer loads, or answers differently. A refit may take its place."""
