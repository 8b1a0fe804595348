"""A user's own metric: a function of truth and prediction, in scikit-learn's style."""

import inspect
import pkgutil
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, Task, pick
from truegauge.errors import InputError
from truegauge.metrics.groups import group_codes
from truegauge.metrics.metric import Batch, Measured, Metric, Needs, Requirement
from truegauge.metrics.probe import Probe

_OFFERED: tuple[Requirement, ...] = ("groups", "naive")
_NEEDS_BY_ARGUMENT: dict[str, Needs] = {
    "y_score": "ranking",
    "y_prob": "probabilities",
    "y_proba": "probabilities",
}
_JACKKNIFE_PARTS = 20


def import_object(path: str, kind: str, within: str | None = None) -> Any:
    """The object at `package.module:name` or `package.module.name`, perhaps `within` a frozen package."""
    prefix = f"{within}." if within else ""
    try:
        return pkgutil.resolve_name(prefix + path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import the {kind} {path!r}: {str(error).replace(prefix, '')}.",
            "Write it as 'package.module:name', and install the package or put its folder on PYTHONPATH.",
        ) from None


def custom_metric(function: Callable[..., float], name: str) -> Metric:
    arguments = inspect.signature(function).parameters if callable(function) else {}
    names = list(arguments)
    if len(names) < 2 or names[0] == "estimator":
        raise InputError(f"The metric {name!r} must be a function of (y_true, y_pred), and not a scorer.")
    label = getattr(function, "__name__", name)
    needs = _NEEDS_BY_ARGUMENT.get(names[1], "values")
    asked = [each for each in _OFFERED if each in arguments]
    probe = Probe(function, needs != "values", asked)
    better, ideal = probe.direction(label)
    tasks: tuple[Task, ...] = ("binary", "multiclass")
    if needs == "values" or (needs == "ranking" and "groups" in asked):
        tasks += ("regression",)
    return Metric(
        name,
        label,
        tasks,
        needs,
        partial(_measure, _Own(function, name, needs != "values", "sample_weight" in arguments, asked)),
        ideal=ideal,
        better=better,
        bounds=probe.bounds(better, ideal),
        undefined="the function gave no finite number for these rows",
        custom=True,
        requires=tuple(each for each in asked if arguments[each].default is inspect.Parameter.empty),
        by_group="groups" in asked,
    )


@dataclass(frozen=True)
class _Own:
    function: Callable[..., float]
    name: str
    takes_scores: bool
    takes_weights: bool
    asked: Sequence[Requirement]

    def groups(self, batch: Batch, index: int) -> Array | None:
        return (
            _of_set(batch.group_codes, index) if "groups" in self.asked and batch.groups is not None else None
        )

    def value(self, batch: Batch, index: int, weights: Floats) -> float:
        """For one set of the batch, under these weights."""
        rows: Array = np.flatnonzero(weights)
        kept, groups = weights[rows], pick(self.groups(batch, index), rows)
        if groups is not None and (groups < 0).any():
            return np.nan
        options: dict[str, Array] = {}
        if (kept != 1).any() and self.takes_weights:
            options["sample_weight"] = kept
        elif (kept != 1).any():
            rows, groups = self._repeated(rows, kept, groups)
        if groups is not None:
            options["groups"] = group_codes(groups)
        if "naive" in self.asked and batch.naive is not None:
            options["naive"] = _of_set(batch.naive, index)[rows]
        output = batch.predicted
        if self.takes_scores and batch.probabilities is not None:
            output = batch.probability(1) if batch.n_classes == 2 else np.moveaxis(batch.probabilities, 0, 2)
        truth, predicted = _of_set(batch.truth, index), _of_set(output, index)
        try:
            with warnings.catch_warnings(action="ignore"):
                return float(self.function(truth[rows], predicted[rows], **options))
        except (ValueError, ArithmeticError):  # how scikit-learn's metrics say "undefined"
            return np.nan

    def _repeated(self, rows: Array, weights: Floats, groups: Array | None) -> tuple[Array, Array | None]:
        """Whole weights as copies. Each copy of a group is a group of its own, and not a longer one."""
        uneven = groups is not None and (pd.Series(weights).groupby(groups).nunique() > 1).any()
        if uneven or (weights % 1).any():
            raise InputError(f"The rows have weights, so the metric {self.name!r} must accept sample_weight.")
        copies = weights.astype(np.intp)
        if groups is None:
            return rows.repeat(copies), None
        copy = np.arange(copies.sum()) - (copies.cumsum() - copies).repeat(copies)
        order = np.argsort(copy, kind="stable")
        return rows.repeat(copies)[order], (groups.repeat(copies) * copies.max() + copy)[order]


def _of_set(values: Array, index: int) -> Array:
    return np.asarray(values[index % len(values)])


def _measure(own: _Own, batch: Batch) -> Measured:
    def influence() -> Floats:
        """A jackknife that leaves out every twentieth row or group, spread to give the same variance."""
        result = np.zeros_like(batch.weights)
        for index, weights in enumerate(batch.weights):
            rows, groups = np.flatnonzero(weights), own.groups(batch, index)
            units = np.arange(len(rows)) if groups is None else group_codes(groups[rows])
            carriers = rows[np.unique(units, return_index=True)[1]]  # each unit's first row
            parts = min(_JACKKNIFE_PARTS, len(carriers))
            if parts < 2:
                continue
            part = np.full(len(weights), -1)
            part[rows] = units % parts
            without = np.array([own.value(batch, index, weights * (part != each)) for each in range(parts)])
            change = (without.mean() - without) * np.sqrt((parts - 1) / parts / np.bincount(part[carriers]))
            result[index, carriers] = change[part[carriers]] / weights[carriers]
        return result

    return Measured(np.array([own.value(batch, *each) for each in enumerate(batch.weights)]), influence)
