"""A user's training function, `train(X, y)`, which returns a fitted model."""

import inspect
import re
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from truegauge.arrays import Array, Floats
from truegauge.errors import InputError, unknown_name
from truegauge.estimators.inputs import ask
from truegauge.estimators.own_labels import in_positions

Roles = Mapping[str, Array | None]  # groups, times and weights, one value for each row

_SETTING_OF_ROLE = {"groups": "group", "times": "time", "weights": "weight"}
_LONGEST_REASON = 300


def trains(found: Any) -> bool:
    """A function that requires X and y trains. One that requires nothing makes an estimator."""
    if isinstance(found, type) or hasattr(found, "fit") or not callable(found):
        return False
    return len(_required(found)) >= 2


@dataclass(frozen=True, eq=False)
class TrainingFunction:
    function: Callable[..., Any]
    name: str
    labels: Array | None  # what it is shown in place of class positions; None for regression
    order: Sequence[str] = ()  # of the columns, where it is not that of X
    params: Mapping[str, Any] = field(default_factory=dict)

    def check(self, roles: Roles) -> None:
        arguments = inspect.signature(self.function).parameters
        known = [name for name in list(arguments)[2:] if name not in _SETTING_OF_ROLE]
        takes_any = any(each.kind is each.VAR_KEYWORD for each in arguments.values())
        for key in self.params:
            if key not in known and not takes_any:
                raise unknown_name(f"parameter of {self.name}", key, known)
        for name in _required(self.function)[2:]:
            if roles.get(name) is None and name not in self.params:
                way_out = (
                    f"Set `{_SETTING_OF_ROLE[name]}`" if name in _SETTING_OF_ROLE else "Set it in `params`"
                )
                raise InputError(
                    f"{self.name} requires `{name}`.", f"{way_out}, or give the argument a default."
                )

    def fit(self, X: Any, y: Array, roles: Roles) -> Any:
        arguments = inspect.signature(self.function).parameters
        named = {
            key: pd.Series(each, name=key)
            for key, each in roles.items()
            if each is not None and key in arguments
        }
        truth = pd.Series(y if self.labels is None else self.labels[y])
        with _users_line(f"{self.name} failed"):
            model = self.function(_arranged(X, self.order), truth, **named, **self.params)
        if not hasattr(model, "predict"):
            returned = "nothing" if model is None else f"a {type(model).__name__}, which has no `predict`"
            raise InputError(f"{self.name} returned {returned}.", "It must return the fitted model.")
        return model


def predict_trained(
    model: Any, X: Any, labels: Array | None, order: Sequence[str]
) -> tuple[Array, Floats | None]:
    """Class positions or numbers, and any probabilities."""
    with _users_line("The trained model cannot predict from the columns that its function was given"):
        raw = ask(model, _arranged(X, order), classifies=labels is not None)
    return in_positions(raw, labels)


def _arranged(X: Any, order: Sequence[str]) -> Any:
    """Always a new frame, since the user's code may change it."""
    if not isinstance(X, pd.DataFrame):
        return X.copy()
    return (X[[name for name in order if name in X]] if order else X).reset_index(drop=True)


def _required(function: Callable[..., Any]) -> list[str]:
    return [
        name
        for name, each in inspect.signature(function).parameters.items()
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


class CodeFailed(InputError):
    """The user's own code raised an error."""


@contextmanager
def _users_line(what: str) -> Iterator[None]:
    try:
        with redirect_stdout(sys.stderr):  # stdout may be a command's JSON
            yield
    except (MemoryError, InputError):
        raise
    except (Exception, SystemExit) as error:  # a user's code may fail in any way
        reason = " ".join(str(error).split())[:_LONGEST_REASON].rstrip(".")
        raise CodeFailed(f"{what}{_where(error)}: {type(error).__name__}: {reason}.") from error


def _where(error: BaseException) -> str:
    """The innermost line that is no library's."""
    libraries = re.compile(
        rf"^{re.escape(sysconfig.get_path('stdlib'))}|-packages[/\\]|truegauge[/\\]estimators"
    )
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not libraries.search(frame.filename) and not frame.filename.endswith((".pyx", ".pxi")):
            file = re.sub(r".*frozen_[0-9a-f]{16}[/\\]", "", frame.filename)
            return f" in {file}, line {frame.lineno}" + (f" ({frame.line})" if frame.line else "")
    return ""
