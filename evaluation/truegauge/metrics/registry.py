"""Every metric by name."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from truegauge.arrays import Task
from truegauge.config.project import Settings
from truegauge.config.selection import Threshold, ThresholdSetting
from truegauge.errors import InputError, unknown_name
from truegauge.metrics.catalogue import FAMILIES, PLAIN, cost
from truegauge.metrics.custom import custom_metric, import_object
from truegauge.metrics.metric import Metric

_DEFAULTS = {
    "binary": ("roc_auc", "average_precision", "log_loss", "brier", "accuracy", "precision", "recall", "f1"),
    "multiclass": ("log_loss", "roc_auc", "brier", "accuracy", "f1_macro"),
    "regression": ("rmse", "mae", "r2"),
}
_OF_FORECASTS = ("wape", "bias", "relative_mae")
_WHERE_TO_GIVE = {
    "groups": "Name their column with `group` (--group). In Python, pass `groups`.",
    "naive": "Name its column with `naive` (--naive). In Python, pass `naive`.",
}


class Columns(Protocol):
    """What a Schema says of the rows that a metric will get."""

    @property
    def task(self) -> Task: ...
    @property
    def group(self) -> str | None: ...
    @property
    def naive(self) -> str | None: ...


def is_built_in(name: str) -> bool:
    return name in PLAIN or name.partition("(")[0] in FAMILIES


def _built_in(name: str) -> Metric:
    if name in PLAIN:
        return PLAIN[name]
    stem = name.partition("(")[0]
    family, parts = FAMILIES[stem], re.fullmatch(r"\w+(?:\( *(\S+) *\))?", name)
    try:
        if parts is not None:
            return replace(family.make(parts[1] or ""), name=name)
    except ValueError:
        pass
    raise InputError(
        f"Cannot read the metric {name!r}.", f"In brackets it takes {family.takes}: {stem}({family.example})."
    )


# One that takes a parameter is here with an example of it.
METRICS = PLAIN | {
    name: _built_in(name) for name in (f"{stem}({family.example})" for stem, family in FAMILIES.items())
}


def is_import_path(name: str) -> bool:
    """Whether a metric's name stands for the user's own code."""
    return "(" not in name and ("." in name or ":" in name)


def get_metric(name: str | Callable[..., float], task: Task | None = None) -> Metric:
    """A metric by name, by import path or from a function, checked against the task.

    That is enough to read its values. To measure it, use `metric_for` or `supplied`.
    """
    if not isinstance(name, str):
        metric = custom_metric(name, getattr(name, "__name__", repr(name)))
    elif is_built_in(name):
        metric = _built_in(name)
    elif is_import_path(name):
        metric = custom_metric(import_object(name, "metric"), name)
    else:
        raise unknown_name("metric", name, METRICS)
    if task is not None and task not in metric.tasks:
        suited = [each.name for each in METRICS.values() if task in each.tasks]
        near = [each for each in suited if each.startswith(f"{metric.name}_m")]
        remedy = f"Choose from: {', '.join(near or suited)}."
        if metric.ranks_groups:
            remedy = 'Give grades of relevance as numbers, and set task = "regression" (--task).'
        raise InputError(f"The metric {metric.name!r} does not apply to a {task} target.", remedy)
    if task == "binary" and metric.name == "brier":
        return replace(metric, bounds=(0.0, 1.0))
    # For a numeric target, the calibration slope and the ranking metrics read the predicted values.
    return replace(metric, needs="values") if task == "regression" and metric.needs != "values" else metric


def metric_for(name: str | Callable[..., float], columns: Columns, settings: Settings) -> Metric:
    """A metric that is ready to measure a project's rows."""
    metric, threshold = get_metric(name, columns.task), settings.selection.threshold
    return supplied(metric, groups=bool(columns.group), naive=bool(columns.naive), threshold=threshold)


def supplied(
    metric: Metric, *, groups: bool, naive: bool, threshold: ThresholdSetting | None = None
) -> Metric:
    """The metric with what it takes from the settings. It is refused if the rows lack what it requires."""
    if "groups" in metric.requires and not groups:
        raise InputError(f"{metric.name} needs the rows' groups, such as searches.", _WHERE_TO_GIVE["groups"])
    if "naive" in metric.requires and not naive:
        raise InputError(f"{metric.name} needs the naive forecast.", _WHERE_TO_GIVE["naive"])
    if "costs" not in metric.requires:
        return replace(metric, by_group=metric.by_group and groups)  # a user's function may do without
    if not isinstance(threshold, Threshold) or not threshold.costs:
        raise InputError(
            "cost needs the costs of a false positive and a false negative.",
            "Set false_positive_cost and false_negative_cost in `threshold`, or write them as cost(1:20).",
        )
    return cost(*threshold.costs)


def ranks_groups(name: str | Callable[..., float] | None) -> bool:
    """Whether it asks only for the order within groups, so that the truth may be grades and scores any."""
    return name is not None and get_metric(name).ranks_groups


def label_of(name: str) -> str:
    """For a stored name. It imports no function of the user's."""
    return _built_in(name).label if is_built_in(name) else name


def bounds_of(name: str) -> tuple[float, float]:
    return _built_in(name).bounds if is_built_in(name) else Metric.bounds


def default_metric(task: Task) -> str:
    return _DEFAULTS[task][0]


def deciding_metric(settings: Settings, task: Task) -> str:
    return settings.selection.metric or default_metric(task)


def default_metrics(task: Task, *, naive: bool = False) -> tuple[str, ...]:
    """What is reported unless the user chooses, the default metric first."""
    first, *others = _DEFAULTS[task]
    return (first, *(_OF_FORECASTS if naive else ()), *others)
