"""What Python callers pass to `validate` and `score`, checked and typed."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import scipy

from truegauge.arrays import Array, Floats, Task
from truegauge.config.data import DataSettings
from truegauge.config.selection import ThresholdSetting
from truegauge.data.frames import as_frame, as_series, plain_frame, with_columns
from truegauge.data.labels import learn_target
from truegauge.data.text import truth_spellings
from truegauge.errors import InputError, unknown_name
from truegauge.metrics.metric import Metric
from truegauge.metrics.registry import default_metrics, get_metric, supplied
from truegauge.wording import counted

_SURE = 5  # standard errors

MetricChoice = str | Callable[..., float]


@dataclass(frozen=True)
class Target:
    task: Task
    y: Array
    labels: Array | None = None

    @property
    def n_classes(self) -> int:
        return 0 if self.labels is None else len(self.labels)

    @property
    def positive(self) -> Any:
        return self.labels.tolist()[1] if self.labels is not None and self.task == "binary" else None


def readings(X: Any) -> Iterator[Any]:
    """The table as an estimator should get it, and then in other forms, for one that cannot take that."""
    if scipy.sparse.issparse(X):
        yield X.tocsr()
        return
    frame = as_frame(X)
    try:
        table = X if frame is not None or isinstance(X, pd.Series) else np.asarray(X)
    except ValueError:
        raise InputError(
            "The rows of X differ in length.", "Pass a table, such as an array or a frame."
        ) from None
    if (frame is None and not table.ndim) or not len(table):
        raise InputError("X has no rows.", "Pass a table, such as an array or a frame.")
    if frame is None:
        yield table
        return
    first = with_columns(frame, strict=False)
    yield first
    if type(X).__module__.startswith("polars."):
        yield X
    plain = plain_frame(first)
    if not plain.dtypes.equals(first.dtypes):
        yield plain


def column(values: Any, name: str, rows: int | None) -> Array:
    series = as_series(values, name, rows)
    if missing := series.isna().sum():
        raise InputError(
            f"{name} is missing in {missing:,} of {len(series):,} rows.", "Drop those rows, or fill it in."
        )
    return np.asarray(series)


def numbers(values: Array, name: str, way_out: str) -> Floats:
    try:
        found = values.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers ({error}).", way_out) from None
    if not np.isfinite(found).all():
        raise InputError(f"{name} holds infinite values.", "Drop those rows.")
    return found


def holds_classes(y: Array, task: str | None, positive: object) -> bool:
    """Told from the values as it is from a file's, where no estimator tells."""
    settings = DataSettings.parse(task=task)
    if settings.task or positive is not None:
        return settings.task != "regression"
    return learn_target(pd.Series(y, name="y"), settings, ".").task != "regression"


def target(y: Array, classifies: bool, positive: object, unseen: Array | tuple[()] = ()) -> Target:
    """`unseen` are classes that count though no row may have them."""
    if not classifies:
        if positive is not None:
            raise InputError("`positive` names a class, but the estimator is a regressor.", "Leave it out.")
        return Target("regression", numbers(y, "A regressor's y", "Use a classifier for classes."))
    positions, labels = pd.factorize(np.append(y, unseen) if len(unseen) else y, sort=True)
    positions, labels = positions[: len(y)], np.array(labels.tolist()) if labels.dtype == object else labels
    if len(labels) < 2:
        raise InputError(
            f"y is {labels.tolist()[0]!r} in every row.", "A classifier needs at least two classes."
        )
    if labels.dtype.kind == "f" and (labels % 1 != 0).any():
        raise InputError(
            "y holds fractions, but the estimator is a classifier.", "Use a regressor, or give classes."
        )
    if positive is not None:
        if len(labels) > 2:
            raise InputError(
                f"`positive` picks one of two classes, but y has {len(labels)}.", "Leave it out."
            )
        if positive not in labels.tolist():
            raise unknown_name("positive class", positive, labels.tolist())
        if positive == labels[0]:
            positions, labels = 1 - positions, labels[::-1]
    elif len(labels) == 2 and labels.dtype.kind == "U":
        _warn_if_commoner(labels.tolist(), float(positions.mean()))
    return Target("binary" if len(labels) == 2 else "multiclass", positions, labels)


def _warn_if_commoner(labels: list[str], share: float) -> None:
    if share > 0.5 and not truth_spellings(labels):
        warnings.warn(
            f"{labels[1]!r} is the positive class, as it sorts last, though {share:.0%} of the rows have it. "
            f"Precision, recall and F1 are about that class. For the rarer, pass positive={labels[0]!r}.",
            stacklevel=4,
        )


def weights_of(values: Any, rows: int) -> Floats | None:
    if values is None:
        return None
    weights = numbers(column(values, "weights", rows), "weights", "Give one number per row.")
    if weights.min() < 0 or not weights.any():
        raise InputError(
            f"The least weight is {weights.min():g}.", "None may be negative, and some must be above 0."
        )
    return weights


def require_one_order(**given: Any) -> None:
    """Rows are paired by position. Labels that were merged back in by index may have left that order."""
    indexes = {name: each.index for name, each in given.items() if isinstance(each, pd.Series | pd.DataFrame)}
    for (name, index), (other, others) in combinations(indexes.items(), 2):
        if len(index) == len(others) and not index.equals(others) and index.isin(others).all():
            raise InputError(
                f"{name} and {other} have the same index in another order, and rows are paired by position.",
                "Put them in one order with .loc, or pass .to_numpy() if the positions are right.",
            )


def chances_of(values: Any, labelled: Array) -> Floats:
    """A blank is 1. Raises InputError if the labels cannot have come at these chances."""
    series = as_series(values, "label_chance", len(labelled)).fillna(1)
    chances = numbers(np.asarray(series), "label_chance", "Give a probability for each row.")
    if (outside := abs(chances - 0.5) > 0.5).any():
        raise InputError(f"label_chance holds {chances[outside][0]:g}.", "A chance lies between 0 and 1.")
    if impossible := np.count_nonzero(labelled & (chances == 0)):
        raise InputError(
            f"y has a label in {counted(int(impossible), 'row')} whose label_chance is 0.",
            "Make y NaN there, or correct the chances.",
        )
    if labelled.sum() > chances.sum() + _SURE * np.sqrt(chances @ (1 - chances)) + 1:
        raise InputError(
            f"y has {labelled.sum():,} labels, where label_chance allows for about {chances.sum():,.0f}.",
            "Pass every row, with NaN as the y of those that were not drawn.",
        )
    return chances


def times_of(values: Any, rows: int) -> Array | None:
    if values is None:
        return None
    times = column(values, "times", rows)
    if isinstance(times[0], str):
        raise InputError(
            f"times holds text, such as {str(times[0])!r}.", "Convert it with pandas.to_datetime."
        )
    early = np.flatnonzero(times[1:] < times[:-1])
    if len(early):
        raise InputError(f"Row {early[0] + 1} is earlier than the row before it.", "Sort the rows by time.")
    return times


def naive_of(values: Any, rows: int) -> Floats | None:
    """It may be missing in some rows."""
    if values is None:
        return None
    series = as_series(values, "naive", rows)
    known, found = series.notna().to_numpy(), np.full(rows, np.nan)
    found[known] = numbers(np.asarray(series[known]), "naive", "Give the naive forecast of each row.")
    return found


def listed_metrics(choices: MetricChoice | Sequence[MetricChoice] | None) -> list[MetricChoice] | None:
    if isinstance(choices, Iterable) and not isinstance(choices, str):
        return list(dict.fromkeys(choices))
    return None if choices is None else [choices]


def chosen_metrics(
    choices: Sequence[MetricChoice] | None,
    task: Task,
    lacking: set[str],
    why: str,
    *,
    groups: bool,
    naive: bool,
    threshold: ThresholdSetting | None = None,
) -> list[Metric]:
    """`lacking` is what some metrics need and the model does not give, and `why` says so."""
    if naive and task != "regression":
        raise InputError("`naive` is a forecast of a number, but y holds classes.", "Leave it out.")
    if choices is None:
        defaults = [get_metric(name, task) for name in default_metrics(task, naive=naive)]
        return [metric for metric in defaults if metric.needs not in lacking]
    metrics = [
        supplied(get_metric(choice, task), groups=groups, naive=naive, threshold=threshold)
        for choice in choices
    ]
    if not metrics or len({metric.name for metric in metrics}) < len(metrics):
        raise InputError("Give at least one metric, and give each function a name of its own.")
    for metric in metrics:
        if metric.needs in lacking:
            raise InputError(
                f"{metric.name} needs probabilities, and {why}, or choose a metric such as accuracy."
            )
    return metrics
