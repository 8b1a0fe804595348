"""Every metric by name."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from truegauge.arrays import Task
from truegauge.errors import InputError, unknown_name
from truegauge.metrics import classification, losses
from truegauge.metrics.custom import custom_metric, import_object
from truegauge.metrics.losses import calibration_slope
from truegauge.metrics.metric import Batch, Measured, Metric, Needs, RowLoss

__all__ = ["METRICS", "Metric", "default_metric", "default_metrics", "get_metric"]

_CLASSES: tuple[Task, ...] = ("binary", "multiclass")
_NUMBERS: tuple[Task, ...] = ("regression",)
_ONE_CLASS = "the rows hold only one class"


def _share(name: str, label: str, needs: Needs, measure: Callable[[Batch], Measured]) -> Metric:
    return Metric(name, label, _CLASSES, needs, measure, 1.0, "higher", (0.0, 1.0))


def _loss(name: str, label: str, needs: Needs, loss: RowLoss) -> Metric:
    tasks = _NUMBERS if needs == "values" else _CLASSES
    measure = partial(losses.mean_loss, loss=loss)
    return Metric(name, label, tasks, needs, measure, 0.0, "lower", (0.0, np.inf), loss=loss)


def _ratios(kind: classification.Ratio, label: str, undefined: str) -> list[Metric]:
    positive = _share(kind, label, "labels", partial(classification.ratio, kind=kind, macro=False))
    return [
        replace(positive, tasks=("binary",), undefined=undefined),
        _share(
            f"{kind}_macro", f"macro {label}", "labels", partial(classification.ratio, kind=kind, macro=True)
        ),
        # With one label per row, pooling the classes' counts gives the accuracy.
        replace(
            _share(f"{kind}_micro", f"micro {label}", "labels", classification.accuracy), loss=losses.wrong
        ),
    ]


_AUC = replace(
    _share("roc_auc", "AUC", "ranking", classification.roc_auc), no_information=0.5, undefined=_ONE_CLASS
)
_ALL = [
    replace(_share("accuracy", "accuracy", "labels", classification.accuracy), loss=losses.wrong),
    *_ratios("precision", "precision", "no row is predicted positive"),
    *_ratios("recall", "recall", "no row is positive"),
    *_ratios("f1", "F1", "no row is positive or predicted positive"),
    _share("f1_macro_harmonic", "harmonic macro F1", "labels", classification.f1_macro_harmonic),
    _AUC,
    replace(
        _AUC, name="roc_auc_ovo", label="pairwise AUC", measure=partial(classification.roc_auc, pairs=True)
    ),
    replace(
        _share("average_precision", "average precision", "ranking", classification.average_precision),
        undefined="no row is positive",
    ),
    _loss("log_loss", "log loss", "probabilities", losses.log_loss),
    _loss("brier", "Brier score", "probabilities", losses.brier),
    Metric(
        "calibration_slope",
        "calibration slope",
        ("binary", "regression"),
        "probabilities",
        calibration_slope,
        ideal=1.0,
        better="closer",
        no_information=0.0,
        undefined="the predictions are constant, or the classes' predictions do not overlap",
    ),
    _loss("mse", "MSE", "values", losses.squared_error),
    Metric("rmse", "RMSE", _NUMBERS, "values", losses.rmse, 0.0, "lower", (0.0, np.inf)),
    _loss("mae", "MAE", "values", losses.absolute_error),
    replace(
        _loss("mape", "MAPE", "values", losses.relative_error), undefined="the truth is 0 in {zeros}; use mae"
    ),
    Metric(
        "r2",
        "R²",
        _NUMBERS,
        "values",
        losses.r2,
        1.0,
        "higher",
        (-np.inf, 1.0),
        undefined="the truth is constant",
    ),
]
METRICS = {metric.name: metric for metric in _ALL}

_DEFAULTS = {
    "binary": ("roc_auc", "average_precision", "log_loss", "brier", "accuracy", "precision", "recall", "f1"),
    "multiclass": ("log_loss", "roc_auc", "brier", "accuracy", "f1_macro"),
    "regression": ("rmse", "mae", "r2"),
}


def get_metric(name: str | Callable[..., float], task: Task | None = None) -> Metric:
    """A metric by name, by import path or from a function, checked against the task."""
    if not isinstance(name, str):
        metric = custom_metric(name, getattr(name, "__name__", repr(name)))
    elif name in METRICS:
        metric = METRICS[name]
    elif "." in name or ":" in name:
        metric = custom_metric(import_object(name, "metric"), name)
    else:
        raise unknown_name("metric", name, METRICS)
    if task is not None and task not in metric.tasks:
        suited = [each.name for each in _ALL if task in each.tasks]
        near = [each for each in suited if each.startswith(metric.name)]
        raise InputError(
            f"The metric {metric.name!r} does not apply to a {task} target.",
            f"Choose from: {', '.join(near or suited)}.",
        )
    if task == "binary" and metric.name == "brier":
        return replace(metric, bounds=(0.0, 1.0))
    # For a numeric target the calibration slope reads the predicted values.
    return replace(metric, needs="values") if task == "regression" and metric.needs != "values" else metric


def default_metric(task: Task) -> str:
    return _DEFAULTS[task][0]


def default_metrics(task: Task) -> tuple[str, ...]:
    """What is reported unless the user chooses, the default metric first."""
    return _DEFAULTS[task]
