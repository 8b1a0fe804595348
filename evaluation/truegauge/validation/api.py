"""`truegauge.validate`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from truegauge.config.validation import ValidationSettings
from truegauge.data.build import task_for
from truegauge.data.frames import plain_frame
from truegauge.errors import InputError
from truegauge.estimators.fitting import final_step, gives_probabilities
from truegauge.estimators.training import TrainingFunction, trains
from truegauge.validation import inputs
from truegauge.validation.engine import prepare
from truegauge.validation.inputs import MetricChoice
from truegauge.validation.outcome import Validation
from truegauge.validation.plan import make_plan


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
    gap: int | str | timedelta = 0,
    groups: Any = None,
    times: Any = None,
    weights: Any = None,
    naive: Any = None,
    task: str | None = None,
    positive: object = None,
    resamples: Sequence[Any] | None = None,
    pooling: Literal["resample", "row"] = "resample",
    seed: int = 0,
    n_jobs: int = 1,
    dask: str | None = None,
) -> Validation:
    """Estimate how well a scikit-learn estimator will score on unseen rows, with 95% intervals.

    Args:
        estimator: A classifier or regressor, or a function `train(X, y)` that returns a fitted model.
        X: The features, as a frame or an array.
        y: Labels or numbers.
        technique: A name, such as "kfold", or a label with its settings, such as "repeated_kfold(5x4)".
            "auto" chooses one that suits the data.
        metrics: Names or functions. By default, the usual ones for the task.
        folds: The number of folds, for a technique that has them.
        repeats: The number of repetitions or bootstrap rounds, for a technique that has them.
        train_share: The share of the rows that a holdout trains on.
        gap: The rows, or a length of time such as "7d", to leave out between training and later test rows.
        groups: Each row's group. A group stays on one side of every split.
        times: Each row's time. Models are then tested on later rows than they were fitted on.
        weights: Each row's weight, in fits and metrics alike.
        naive: Each row's naive forecast, for `relative_mae`.
        task: For a training function: "binary", "multiclass" or "regression", if `y` leaves it open.
        positive: The class of interest among two. By default the one that sorts last.
        resamples: Your own splits, as arrays of training row positions. Each is tested on the other rows.
        pooling: "resample" averages the resamples' scores. "row" scores each row's pooled predictions.
        seed: Decides the resamples.
        n_jobs: Cores for the fits; -1 for all.
        dask: The address of a Dask scheduler to run the fits on.

    Example:
        >>> import truegauge as tg
        >>> from sklearn.datasets import load_breast_cancer
        >>> from sklearn.naive_bayes import GaussianNB
        >>> X, y = load_breast_cancer(return_X_y=True)
        >>> result = tg.validate(GaussianNB(), X, y, technique="kfold", metrics=["roc_auc", "brier"])
        >>> auc = result["roc_auc"]
        >>> print(f"{auc.value:.2f}, from {auc.low:.2f} to {auc.high:.2f}")
        0.99, from 0.98 to 1.00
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
        raise InputError(f"The seed is {seed!r}.", f"Give a whole number from 0 to {2**32 - 1}.")
    tables = inputs.readings(X)
    if trains(estimator) and not issparse(X):
        tables = iter([plain_frame(X)])
    X = next(tables)
    rows = X.shape[0]
    y = inputs.column(y, "y", rows)
    asked = inputs.listed_metrics(metrics)
    task = task_for(asked or (), pd.Series(y), task, positive)
    classifies = inputs.holds_classes(y, task, positive) if trains(estimator) else _classifies(estimator)
    target = inputs.target(y, classifies, positive)
    roles = {
        "groups": None if groups is None else inputs.column(groups, "groups", rows),
        "times": inputs.times_of(times, rows),
        "weights": inputs.weights_of(weights, rows),
    }
    if trains(estimator):
        estimator = TrainingFunction(estimator, getattr(estimator, "__name__", "train"), target.labels)
        estimator.check(roles)
    else:
        _warn_if_fitted(estimator)
    lacking = set()
    if classifies and not gives_probabilities(estimator):
        lacking = (
            {"probabilities"} if hasattr(estimator, "decision_function") else {"probabilities", "ranking"}
        )
    why = f"{type(final_step(estimator)).__name__} gives none. Wrap it in CalibratedClassifierCV"
    chosen = inputs.chosen_metrics(
        asked, target.task, lacking, why, groups=groups is not None, naive=naive is not None
    )
    plan = make_plan(
        target.y,
        target.task,
        settings,
        seed=int(seed),
        groups=roles["groups"],
        times=roles["times"],
        resamples=resamples,
    )
    failure = None
    while X is not None:
        fitter = prepare(
            estimator,
            X,
            target.y,
            n_classes=target.n_classes,
            weights=roles["weights"],
            labels=target.labels,
            roles=roles,
            naive=inputs.naive_of(naive, rows),
        )
        result = fitter.run(plan, chosen, n_jobs=settings.n_jobs, dask=settings.dask)
        if result.failed < result.fits:
            return replace(result, positive=target.positive)
        failure = failure or f"All {result.fits} fits failed; the first with {result.failures[0]}"
        X = next(tables, None)
    raise InputError(str(failure))


def _warn_if_fitted(estimator: Any) -> None:
    if not get_tags(estimator).requires_fit or type(estimator).__name__ == "FrozenEstimator":
        return
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return
    warnings.warn(
        "This estimator is already fitted, but validate fits fresh copies of it, so what it has learned "
        "plays no part. To measure it as it is, use truegauge.score(y, its predictions).",
        stacklevel=3,
    )


def _classifies(estimator: Any) -> bool:
    usable = hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type)
    tags = get_tags(estimator) if usable else None
    if tags is None or tags.estimator_type not in ("classifier", "regressor"):
        raise InputError(
            f"{estimator!r:.80} is not a scikit-learn classifier or regressor.",
            "Pass an instance, such as GaussianNB(); a class of your own needs ClassifierMixin or "
            "RegressorMixin before BaseEstimator.",
        )
    if tags.input_tags.pairwise:
        raise InputError(
            "A precomputed kernel or distance cannot be split by rows.", "Pass the features instead."
        )
    return bool(tags.estimator_type == "classifier")
