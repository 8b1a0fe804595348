"""Settings that cannot work on these rows, refused before anything is fitted."""

import math
from collections.abc import Sequence
from difflib import get_close_matches

import numpy as np

from truegauge.config.project import Settings
from truegauge.data.build import no_features
from truegauge.data.dataset import Dataset
from truegauge.data.spare import left_out
from truegauge.errors import InputError, unknown_name
from truegauge.estimators.fitting import check_takes_weights
from truegauge.metrics.metric import Metric
from truegauge.metrics.score import score
from truegauge.models.recipe import Recipe
from truegauge.selection.building import build_estimator
from truegauge.selection.candidates import BUILT_IN
from truegauge.validation.plan import Plan

_FEWEST_ROWS = 5
_ROWS_TO_CALIBRATE = 10


def check_selection(dataset: Dataset, settings: Settings, recipes: Sequence[Recipe], metric: Metric) -> None:
    schema, selection, search = dataset.schema, settings.selection, settings.search
    if len(dataset) < _FEWEST_ROWS:
        raise InputError(
            f"There are {len(dataset)} rows, and choosing a model needs at least {_FEWEST_ROWS}."
        )
    if schema.task == "binary":
        counts = np.bincount(dataset.y, minlength=2)
        if counts.min() < 2:
            raise InputError(
                f"The class {schema.classes[counts.argmin()]!r} has {counts.min()} of {len(dataset):,} rows.",
                "It needs at least one to learn from and another to test on.",
            )
    # Settings for a candidate may stay in the file while --candidates leaves it out.
    known = [*BUILT_IN, *(recipe.candidate for recipe in recipes)]
    for section, names in (("selection.params", selection.params), ("search.spaces", search.spaces)):
        for name in names:
            is_path = "." in name or ":" in name
            if name not in known and (
                not is_path or get_close_matches(name, set(known) - set(names), cutoff=0.9)
            ):
                raise unknown_name(f"candidate in [{section}]", name, known)
    if selection.threshold is not None and schema.task != "binary":
        raise InputError(f"A threshold needs two classes, and this is a {schema.task} task.", "Remove it.")
    if selection.interval and schema.classes:
        raise InputError(
            f"An interval applies to numbers, and this is a {schema.task} task.", "Remove `interval`."
        )
    if selection.calibration and schema.task == "regression":
        raise InputError("Calibration applies to classes, and this is a regression task.", "Remove it.")
    if selection.calibration:
        fewest = np.bincount(dataset.y).min()
        if fewest < _ROWS_TO_CALIBRATE:
            raise InputError(
                f"Calibration needs {_ROWS_TO_CALIBRATE} rows of each class, and one has {fewest}.",
                "Remove it, or merge the rare classes.",
            )
    if selection.estimate == "nested" and search.seconds:
        raise InputError("A nested estimate repeats the search, so give its budget in trials, not seconds.")
    minimum, (lowest, highest) = selection.minimum_score, metric.bounds
    if minimum is not None and not lowest <= minimum <= highest:
        raise InputError(
            f"The minimum_score is {minimum:g}, but {metric.label} runs from {lowest:g} to {highest:g}."
        )
    if (schema.task == "regression" or metric.by_group) and not metric.custom:
        chances = np.eye(2)[dataset.y] if schema.classes else None
        perfect = score(metric, dataset.with_outputs(dataset.y, chances))
        if math.isnan(perfect.value):
            raise InputError(
                f"{metric.label} is undefined here, so it cannot choose a model: {perfect.reason}."
            )
    if not schema.plain and not any(recipe.columns for recipe in recipes):
        raise no_features(schema, left_out(schema.spare))
    for recipe in recipes:
        estimator = build_estimator(recipe, dataset.using(recipe.columns).schema)
        if recipe.trains:
            estimator.check(dataset.roles)
            if recipe.calibration:
                raise InputError(
                    f"`calibration` cannot be applied to the training function {recipe.candidate}.",
                    "Remove it, and calibrate inside the function.",
                )
            continue
        if dataset.weights is not None:
            check_takes_weights(estimator)
        if selection.threshold is not None and not hasattr(estimator, "predict_proba"):
            raise InputError(
                f"A threshold needs probabilities, and {recipe.candidate} gives none.",
                'Set calibration = "sigmoid", which adds them.',
            )


def check_test_size(plan: Plan, metric: Metric) -> None:
    """A top that holds a whole test set is the same for every model."""
    if not metric.counts_rows or plan.resamples.left_out is not None:
        return
    tested = int(np.median(plan.resamples.test_rows()[1].sum(axis=1)))
    if tested <= metric.counts_rows:
        raise InputError(
            f"{metric.name} cannot tell models apart on the {tested:,} rows of a test set of {plan.label}.",
            "Give a share in its brackets, such as 2%.",
        )
