"""A user's own metric: a function of truth and prediction, in scikit-learn's style."""

import inspect
import pkgutil
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from truegauge.arrays import Array, Floats, Task
from truegauge.errors import InputError
from truegauge.metrics.metric import Batch, Measured, Metric, Needs

_LOSS_ENDINGS = ("loss", "error", "deviance", "cost")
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
    arguments = list(inspect.signature(function).parameters) if callable(function) else []
    if len(arguments) < 2 or arguments[0] == "estimator":
        raise InputError(f"The metric {name!r} must be a function of (y_true, y_pred), and not a scorer.")
    label = getattr(function, "__name__", name)
    needs = _NEEDS_BY_ARGUMENT.get(arguments[1], "values")
    higher = getattr(function, "greater_is_better", None)
    if higher is None:
        higher = _rewards_right_answers(function, label, needs)
    tasks: tuple[Task, ...] = ("binary", "multiclass")
    if needs == "values":
        tasks += ("regression",)
    return Metric(
        name,
        label,
        tasks,
        needs,
        partial(_measure, function, name, needs != "values", "sample_weight" in arguments),
        ideal=float(getattr(function, "ideal", 1 if higher else 0)),
        better="higher" if higher else "lower",
        undefined="the function gave no finite number for these rows",
        custom=True,
    )


def _rewards_right_answers(function: Callable[..., float], label: str, needs: Needs) -> bool:
    """Whether right answers score above wrong ones. The name decides where that cannot be seen."""
    truth = np.arange(20) % 2
    # Classes first, then numbers that no metric of errors divides by zero.
    trials: list[tuple[Array, Array, Array]] = [
        (truth, truth, 1 - truth),
        (truth + 1.0, truth + 1.0, 2.0 - truth),
    ]
    if needs != "values":
        trials = [(truth, 0.1 + 0.8 * truth, 0.9 - 0.8 * truth)]
    for actual, right, wrong in trials:
        # These rows may not suit a user's function, and it may object in any way.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            gain = float(function(actual, right)) - float(function(actual, wrong))
            if np.isfinite(gain) and gain:
                return gain > 0
    return not label.endswith(_LOSS_ENDINGS)


def _measure(
    function: Callable[..., float], name: str, scores: bool, weighted: bool, batch: Batch
) -> Measured:
    output = batch.predicted
    if scores:
        assert batch.probabilities is not None
        output = batch.probability(1) if batch.n_classes == 2 else np.moveaxis(batch.probabilities, 0, 2)

    def call(index: int, weights: Floats) -> float:
        rows: Array = np.flatnonzero(weights)
        kept, options = weights[rows], {}
        if (kept != 1).any():
            if weighted:
                options = {"sample_weight": kept}
            elif (kept % 1 == 0).all():
                rows = rows.repeat(kept.astype(np.intp))
            else:
                raise InputError(f"The rows have weights, so the metric {name!r} must accept sample_weight.")
        truth, predicted = batch.truth[index % len(batch.truth)], output[index % len(output)]
        try:
            with warnings.catch_warnings(action="ignore"):
                return float(function(truth[rows], predicted[rows], **options))
        except (ValueError, ArithmeticError):  # how scikit-learn's metrics say "undefined"
            return np.nan

    def influence() -> Floats:
        """A jackknife that leaves out every twentieth row, spread so that it gives the same variance."""
        result = np.zeros_like(batch.weights)
        for index, weights in enumerate(batch.weights):
            rows = np.flatnonzero(weights)
            parts = min(_JACKKNIFE_PARTS, len(rows))
            part = (np.cumsum(weights > 0) - 1) % max(parts, 1)
            without = np.array([call(index, weights * (part != each)) for each in range(parts)])
            if parts > 1:
                change = (without.mean() - without) * np.sqrt((parts - 1) / parts / np.bincount(part[rows]))
                result[index, rows] = change[part[rows]] / weights[rows]
        return result

    return Measured(np.array([call(*each) for each in enumerate(batch.weights)]), influence)
