"""One real fit of any estimator, and its predictions."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from truegauge.arrays import Array, Floats, Ints
from truegauge.errors import InputError
from truegauge.estimators.training import TrainingFunction

# These predict their most probable class, so asking twice would only double the time.
_PREDICT_BY_PROBABILITY = (
    *("RandomForestClassifier", "ExtraTreesClassifier", "HistGradientBoostingClassifier"),
    *("BoostedTrees", "ExtraTrees", "KernelRidge", "Blend"),
)
_ROWS_FOR_AUTO_STOPPING = 10_000  # scikit-learn's rule for early_stopping="auto"


def take_rows(X: Any, rows: Array) -> Any:
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def final_step(estimator: Any) -> Any:
    return final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def gives_probabilities(estimator: Any) -> bool:
    # A stack with the default final estimator has the method only once it is fitted.
    once_fitted = getattr(final_step(estimator), "final_estimator", 0) is None
    return hasattr(estimator, "predict_proba") or once_fitted or isinstance(estimator, TrainingFunction)


def weight_argument(estimator: Any) -> str | None:
    """The argument of `fit` that takes row weights to the model itself, if it accepts them."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = weight_argument(last)
        return inner and f"{name}__{inner}"
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    # A search or a threshold passes its arguments on to what it wraps.
    wrapped = getattr(estimator, "estimator", None)
    passes_on = any(has_fit_parameter(estimator, name) for name in ("params", "fit_params"))
    return weight_argument(wrapped) if wrapped is not None and passes_on else None


def check_takes_weights(estimator: Any) -> None:
    if weight_argument(estimator) is None and not isinstance(estimator, TrainingFunction):
        raise InputError(
            f"The rows have weights, but {type(final_step(estimator)).__name__} does not accept "
            "sample_weight.",
            "Choose another model, or leave out the weights.",
        )


def fit_model(
    estimator: Any,
    X: Any,
    y: Array,
    weights: Floats | None = None,
    *,
    seed: int = 0,
    units: Ints | None = None,
) -> Any:
    """A fitted clone, seeded wherever it was not. A unit's rows stay on one side of its `cv` splits."""
    model = clone(estimator)
    parameters = model.get_params()
    changes: dict[str, Any] = {
        key: seed for key, value in parameters.items() if _last(key) == "random_state" and value is None
    }
    if units is not None:
        changes |= {key: _unit_splits(parameters[key], y, units, model) for key in _inner_splits(parameters)}
    if changes:
        model.set_params(**changes)
    steps = model.steps if units is not None and isinstance(model, Pipeline) else ()
    given: dict[str, Any] = {
        f"{name}__units": units for name, step in steps if has_fit_parameter(step, "units")
    }
    if weights is not None:
        check_takes_weights(model)
        given[str(weight_argument(model))] = weights
    return model.fit(X, y, **given)


def without_copies(estimator: Any, train: Ints, weights: Floats | None) -> tuple[Any, Ints, Floats | None]:
    """Early stopping holds back random rows, so such a model gets each row once, weighted by its copies."""
    model = final_step(estimator)
    setting = getattr(model, "early_stopping", getattr(model, "n_iter_no_change", None) is not None)
    stops = len(train) > _ROWS_FOR_AUTO_STOPPING if setting == "auto" else bool(setting)
    if not stops or not getattr(model, "validation_fraction", None):
        return estimator, train, weights
    rows, first, copies = np.unique(train, return_index=True, return_counts=True)
    if len(rows) == len(train):
        return estimator, train, weights
    if setting == "auto":
        estimator = clone(estimator)
        final_step(estimator).set_params(early_stopping=True)
    merged = np.asarray(copies * (1 if weights is None else weights[first]), float)
    return estimator, rows, merged if weight_argument(estimator) else None


def predict(model: Any, X: Any, n_classes: int, labels: Array | None = None) -> tuple[Array, Floats | None]:
    """Predicted class positions or numbers, and probabilities with a column for every class.

    `labels` are what the model was fitted on, if not class positions. A model with only a
    decision function gets scores in the same order, which serve ranking metrics and no others.
    """
    while type(model) is Pipeline:  # imbalanced-learn's has steps that only fit
        if len(model) > 1:
            X = model[:-1].transform(X)
        model = model[-1]
    if not n_classes:
        rows = X.shape[0] if hasattr(X, "shape") else len(X)
        return np.asarray(model.predict(X), float).reshape(rows), None

    def positions(values: Array) -> Ints:
        if labels is None:
            return np.asarray(values, np.intp)
        order = np.argsort(labels)
        return order[np.searchsorted(labels, values, sorter=order)]

    by_pairs = n_classes > 2 and getattr(model, "decision_function_shape", None) == "ovo"
    if hasattr(model, "predict_proba"):
        scores = model.predict_proba(X)
    elif hasattr(model, "decision_function") and not by_pairs:
        margins = model.decision_function(X)
        margins = np.c_[-margins, margins] if margins.ndim == 1 else margins
        scores = 0.5 + np.arctan(margins) / np.pi
    else:
        return positions(model.predict(X)).ravel(), None
    columns = positions(model.classes_)
    probabilities = np.zeros((len(scores), n_classes))
    probabilities[:, columns] = scores
    if type(model).__name__ in _PREDICT_BY_PROBABILITY:
        return columns[scores.argmax(axis=1)], probabilities
    return positions(model.predict(X)).ravel(), probabilities


def _last(key: str) -> str:
    return key.rpartition("__")[2]


def _inner_splits(parameters: dict[str, Any]) -> list[str]:
    """The outermost `cv` parameters. Those nested in them see other row positions."""
    keys = [key for key, value in parameters.items() if _last(key) == "cv" and not isinstance(value, str)]
    return [key for key in keys if not any(key != outer and key.startswith(outer[:-2]) for outer in keys)]


def _unit_splits(cv: Any, y: Array, units: Ints, model: Any) -> list[tuple[Ints, Ints]]:
    _, first, unit_of = np.unique(units, return_index=True, return_inverse=True)
    splitter = check_cv(cv, y[first], classifier=is_classifier(model))
    return [
        (np.flatnonzero(np.isin(unit_of, train)), np.flatnonzero(np.isin(unit_of, test)))
        for train, test in splitter.split(first, y[first], np.arange(len(first)))
    ]
