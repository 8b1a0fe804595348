"""Which estimators can be fitted in batches. Anything in doubt is left to real fits."""

from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from truegauge.estimators.batched import closed_form, logistic
from truegauge.estimators.batched.problem import BatchFit, Problem
from truegauge.estimators.design import DesignMatrix, Encoding, preprocessor
from truegauge.estimators.job import Job

# The parameters that a batched model follows, or that cannot change it. All others must be at their defaults.
_FREE: dict[type, set[str]] = {
    DummyClassifier: {"random_state"},
    DummyRegressor: set(),
    GaussianNB: {"var_smoothing"},
    LinearRegression: {"copy_X", "n_jobs", "tol"},
    Ridge: {"alpha", "copy_X", "max_iter", "random_state", "solver", "tol"},
    LogisticRegression: {"C", "alpha", "penalty"}
    | {"max_iter", "n_jobs", "random_state", "solver", "tol", "warm_start"},
}
_MOST_COEFFICIENTS = 400
_KINDS: tuple[Encoding, ...] = ("linear", "tree", "unmarked")


def recognise(job: Job) -> tuple[Job, BatchFit | None]:
    """The job for real fits, and a way to do them in batches if there is one."""
    *steps, model = (
        [step for _, step in job.estimator.steps] if type(job.estimator) is Pipeline else [job.estimator]
    )
    if len(steps) > 1:
        return job, None
    step = steps[0] if steps else None
    if type(model) not in _FREE or not _at_defaults(model, _FREE[type(model)]):
        # Scaled features would differ from the real ones in their last digit, which can move a tree's split.
        design = _design(step, job.X, centred=False) if _kind(step) == "tree" else None
        return replace(job, design=design), None
    if type(model) in (DummyClassifier, DummyRegressor):
        return job, partial(closed_form.baseline, job) if step is None or _kind(step) else None
    design = _design(step, job.X, centred=True)
    if design is None:
        return job, None
    return job, _batch_fit(model, Problem(design, job.y, job.n_classes, job.weights))


def _batch_fit(model: Any, problem: Problem) -> BatchFit | None:
    if type(model) is GaussianNB and _at_least(model.var_smoothing, 1e-12):
        return partial(closed_form.naive_bayes, problem, model.var_smoothing)
    if type(model) is LinearRegression and _at_least(model.tol, 0):
        return closed_form.Ridge(problem, 0.0, max(4 * model.tol**2, 1e-20))
    if type(model) is Ridge and _at_least(model.alpha, 0) and model.solver in ("auto", "cholesky", "svd"):
        return closed_form.Ridge(problem, float(model.alpha), 1e-20)
    if (
        type(model) is LogisticRegression
        and model.solver == "newton-cholesky"
        and (strength := _l2_strength(model)) is not None
        and _at_least(model.tol, 1e-14)
        and _at_least(model.max_iter, logistic.MOST_STEPS)
    ):
        small = problem.n_classes * len(problem.design.base) <= _MOST_COEFFICIENTS
        if problem.n_classes == 2 or (small and strength):
            return logistic.Logistic(problem, strength, model.tol)
    return None


def _l2_strength(model: Any) -> float | None:
    """1/C. From scikit-learn 1.10 on it is `alpha`, unless `C` is given, and `penalty` is gone."""
    penalty, alpha = getattr(model, "penalty", "l2"), getattr(model, "alpha", 1.0)
    if isinstance(model.C, str):
        return float(alpha) if model.C == "deprecated" and _at_least(alpha, 0) and alpha <= 1e12 else None
    if penalty not in ("deprecated", "l2", None) or alpha != 1 or not _at_least(model.C, 1e-12):
        return None
    return 0.0 if penalty is None else float(1 / model.C)


def _design(step: Any, X: Any, *, centred: bool) -> DesignMatrix | None:
    kind = _kind(step)
    if kind in _KINDS:
        numeric, categorical = (columns for _, _, columns in step.transformers)
        if not isinstance(X, pd.DataFrame) or not {*numeric, *categorical} <= set(X.columns):
            return None
        categories = [X[name] for name in categorical]
        if any(column.dtype.kind != "O" or column.dtype == "category" for column in categories):
            return None
        X = X[numeric]
    elif step is None or kind:
        categories = []
    else:
        return None
    if isinstance(X, pd.DataFrame):
        types = set(X.dtypes)
    elif type(X) is np.ndarray:
        types = {X.dtype}
    else:
        return None
    # scikit-learn computes in single precision when that is what it is given.
    if not all(isinstance(each, np.dtype) and (each.kind in "biu" or each == np.float64) for each in types):
        return None
    numbers = np.asarray(X, float)
    acceptable = ~np.isinf(numbers) if kind in _KINDS else np.isfinite(numbers)
    if numbers.ndim != 2 or not acceptable.all():
        return None
    design = DesignMatrix.build(numbers, categories, scaled=kind not in (None, "tree"), centred=centred)
    return design and replace(design, marked=kind != "unmarked")


def _kind(step: Any) -> str | None:
    """Which preprocessing this is, if one that a DesignMatrix reproduces."""
    if type(step) is StandardScaler:
        return "scaler" if _at_defaults(step, {"copy"}) else None
    if type(step) is not ColumnTransformer or len(step.transformers) != 2:
        return None
    columns = [each for _, _, each in step.transformers]
    if not all(isinstance(each, list) for each in columns):
        return None
    for kind in _KINDS:
        if _same(step, preprocessor(columns[0], columns[1], kind)):
            return kind
    return None


def _same(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    if isinstance(first, BaseEstimator):
        return all(_same(getattr(first, name), value) for name, value in vars(second).items())
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    return bool(first == second or (first != first and second != second))


def _at_defaults(model: Any, free: set[str]) -> bool:
    return all(
        _same(getattr(model, name), value) for name, value in vars(type(model)()).items() if name not in free
    )


def _at_least(value: Any, least: float) -> bool:
    return isinstance(value, Real) and float(value) >= least
