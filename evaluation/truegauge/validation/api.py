"""`truegauge.validate` and `truegauge.compare`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import get_tags

from truegauge.arrays import Array, Floats, Task
from truegauge.config.validation import ValidationSettings
from truegauge.errors import InputError, unknown_name
from truegauge.metrics.registry import Metric, default_metrics, get_metric
from truegauge.validation.comparison import Comparison, compare_validations
from truegauge.validation.engine import prepare
from truegauge.validation.fitting import final_step, gives_probabilities
from truegauge.validation.outcome import Validation
from truegauge.validation.plan import make_plan

MetricChoice = str | Callable[..., float]


def validate(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    technique: str = "auto",
    metrics: MetricChoice | Sequence[MetricChoice] | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    train_share: float | None = None,
    gap: int = 0,
    groups: Any = None,
    times: Any = None,
    weights: Any = None,
    positive: object = None,
    resamples: Sequence[Any] | None = None,
    pooling: Literal["resample", "row"] = "resample",
    seed: int = 0,
    n_jobs: int = 1,
    dask: str | None = None,
) -> Validation:
    """How well a scikit-learn estimator will score on unseen rows, with 95% intervals.

        result = validate(model, X, y, technique="bootstrap_oos", metrics=["roc_auc", "brier"])
        result["roc_auc"].value, result["roc_auc"].low, result["roc_auc"].high

    `groups`, `times` and `weights` hold one value per row. `positive` is the class of interest
    among two, by default the one that sorts last. `resamples` are arrays of training row
    positions, each tested on the other rows. `dask` is the address of a Dask scheduler.
    """
    settings = ValidationSettings.parse(
        technique=technique,
        folds=folds,
        repeats=repeats,
        train_share=train_share,
        gap=gap,
        pooling=pooling,
        n_jobs=n_jobs,
        dask=dask,
    )
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
        raise InputError(f"The seed is {seed!r}. Give a whole number from 0 to {2**32 - 1}.")
    X = _table(X)
    rows = X.shape[0]
    target = _target(_column(y, "y", rows), _classifies(estimator), positive)
    chosen = _metrics(metrics, target.task, estimator)
    y = target.y
    groups = None if groups is None else _column(groups, "groups", rows)
    weights = None if weights is None else _weights(_column(weights, "weights", rows))
    if times is not None:
        times = _times(_column(times, "times", rows))
    plan = make_plan(
        y, target.task, settings, seed=int(seed), groups=groups, times=times, resamples=resamples
    )
    classes = 0 if target.labels is None else len(target.labels)
    fitter = prepare(estimator, X, y, n_classes=classes, weights=weights, labels=target.labels)
    result = fitter.run(plan, chosen, n_jobs=settings.n_jobs, dask=settings.dask)
    if result.failed == result.fits:
        raise InputError(f"All {result.fits} fits failed; the first with {result.failures[0]}")
    return result


def compare(first: Validation, second: Validation, *, metric: str | None = None) -> Comparison:
    """Whether the first of two results of `validate`, on the same rows and resamples, is the better.

    By the corrected resampled t-test, or on a single test set by a paired test (DeLong's for AUC).
    `metric` is by default the first result's first.
    """
    if not (isinstance(first, Validation) and isinstance(second, Validation)):
        raise InputError(
            "compare takes two results of validate, such as compare(validate(...), validate(...))."
        )
    same_rows = np.array_equal(first.evidence.truth, second.evidence.truth)
    if not (same_rows and first.plan.resamples.same_as(second.plan.resamples)):
        raise InputError(
            f"The two results ({first.plan.label}, seed {first.plan.seed}; {second.plan.label}, seed "
            f"{second.plan.seed}) do not share their rows and resamples. Validate both with the same y, "
            "technique, groups and seed."
        )
    name = metric or first.metrics[0].name
    second.metric(name)
    return compare_validations(first, second, first.metric(name))


@dataclass(frozen=True)
class _Target:
    task: Task
    y: Array
    labels: Array | None = None


def _classifies(estimator: Any) -> bool:
    usable = hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type)
    tags = get_tags(estimator) if usable else None
    if tags is None or tags.estimator_type not in ("classifier", "regressor"):
        raise InputError(
            f"{estimator!r:.80} is not a scikit-learn classifier or regressor. Pass an instance, such as "
            "GaussianNB(); a class of your own needs ClassifierMixin or RegressorMixin before BaseEstimator."
        )
    if tags.input_tags.pairwise:
        raise InputError(
            "A precomputed kernel or distance cannot be split by rows. Pass the features instead."
        )
    return bool(tags.estimator_type == "classifier")


def _table(X: Any) -> Any:
    if issparse(X):
        return X.tocsr()
    try:
        table = X if isinstance(X, pd.DataFrame | pd.Series) else np.asarray(X)
    except ValueError:
        raise InputError(
            "The rows of X differ in length. Pass a table, such as an array or a frame."
        ) from None
    if not table.ndim or not len(table):
        raise InputError("X has no rows. Pass a table, such as an array or a frame.")
    return table


def _column(values: Any, name: str, rows: int) -> Array:
    column = np.asarray(values)
    if column.shape not in ((rows,), (rows, 1)):
        raise InputError(
            f"X has {rows:,} rows, but {name} has the shape {column.shape}. Give one value per row."
        )
    if missing := pd.isna(column).sum():
        raise InputError(
            f"{name} is missing in {missing:,} of {rows:,} rows. Drop those rows, or fill it in."
        )
    return column.ravel()


def _numbers(column: Array, name: str, way_out: str) -> Floats:
    try:
        numbers = column.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers ({error}). {way_out}") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} holds infinite values. Drop those rows.")
    return numbers


def _target(y: Array, classifies: bool, positive: object) -> _Target:
    if not classifies:
        if positive is not None:
            raise InputError("`positive` names a class, but the estimator is a regressor. Leave it out.")
        return _Target("regression", _numbers(y, "A regressor's y", "Use a classifier for classes."))
    positions, labels = pd.factorize(y, sort=True)
    labels = np.array(labels.tolist()) if labels.dtype == object else labels
    if len(labels) < 2:
        raise InputError(
            f"y is {labels.tolist()[0]!r} in every row. A classifier needs at least two classes."
        )
    if labels.dtype.kind == "f" and (labels % 1 != 0).any():
        raise InputError(
            "y holds fractions, but the estimator is a classifier. Use a regressor, or give classes."
        )
    if positive is not None:
        if len(labels) > 2:
            raise InputError(f"`positive` picks one of two classes, but y has {len(labels)}. Leave it out.")
        if positive not in labels.tolist():
            raise unknown_name("positive class", positive, labels.tolist())
        if positive == labels[0]:
            positions, labels = 1 - positions, labels[::-1]
    return _Target("binary" if len(labels) == 2 else "multiclass", positions, labels)


def _weights(column: Array) -> Floats:
    weights = _numbers(column, "weights", "Give one number per row.")
    if weights.min() < 0 or not weights.any():
        raise InputError(
            f"The least weight is {weights.min():g}. None may be negative, and some must be above 0."
        )
    return weights


def _times(column: Array) -> Array:
    if isinstance(column[0], str):
        raise InputError(f"times holds text, such as {str(column[0])!r}. Convert it with pandas.to_datetime.")
    if len(early := np.flatnonzero(column[1:] < column[:-1])):
        raise InputError(f"Row {early[0] + 1} is earlier than the row before it. Sort the rows by time.")
    return column


def _metrics(
    choices: MetricChoice | Sequence[MetricChoice] | None, task: Task, estimator: Any
) -> list[Metric]:
    lacking = set()
    if task != "regression" and not gives_probabilities(estimator):
        lacking = (
            {"probabilities"} if hasattr(estimator, "decision_function") else {"probabilities", "ranking"}
        )
    if choices is None:
        defaults = [get_metric(name, task) for name in default_metrics(task)]
        return [metric for metric in defaults if metric.needs not in lacking]
    listed = choices if isinstance(choices, Iterable) and not isinstance(choices, str) else [choices]
    metrics = [get_metric(choice, task) for choice in dict.fromkeys(listed)]
    if not metrics or len({metric.name for metric in metrics}) < len(metrics):
        raise InputError("Give at least one metric, and give each function a name of its own.")
    for metric in metrics:
        if metric.needs in lacking:
            raise InputError(
                f"{metric.name} needs probabilities, and {type(final_step(estimator)).__name__} gives none. "
                "Wrap it in CalibratedClassifierCV, or choose a metric such as accuracy."
            )
    return metrics
