"""Fitted models of other people's making: what each library expects as input, and how it answers."""

import json
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype
from sklearn.base import is_regressor

from truegauge.arrays import Array, Floats
from truegauge.data.columns import match_columns, name_key
from truegauge.data.text import as_text, respell
from truegauge.errors import InputError


class Answers(NamedTuple):
    """A model's answers in its own terms."""

    values: Array | None  # labels or numbers; None where it gives only probabilities
    probabilities: Floats | None = None  # a column for each class
    classes: Sequence[Any] | None = None  # of those columns, if it tells


def library_of(model: Any) -> str:
    return type(model).__module__.partition(".")[0]


def is_booster(model: Any) -> bool:
    return type(model).__name__ == "Booster" and library_of(model) in ("lightgbm", "xgboost")


def has_probabilities(model: Any) -> bool:
    return hasattr(model, "predict_proba") or is_booster(model)


def own_classes(model: Any) -> list[Any] | None:
    classes = getattr(model, "classes_", None)
    return None if classes is None or not len(classes) else list(np.asarray(classes).tolist())


def own_columns(model: Any) -> list[str] | None:
    """The names of the columns that a model learned, or None if it was fitted on an array."""
    if is_booster(model):
        names = model.feature_name() if library_of(model) == "lightgbm" else model.feature_names
    else:
        names = getattr(
            model, "feature_names_" if library_of(model) == "catboost" else "feature_names_in_", None
        )
    names = [] if names is None else [str(name) for name in names]
    numbered = all(name.removeprefix("Column_") == str(place) for place, name in enumerate(names))
    return None if numbered else names


def innermost(model: Any) -> Any:
    """The model inside searches, calibrators and pipelines, as far as it is given the same columns."""
    if hasattr(model, "best_estimator_"):
        inner = model.best_estimator_
    elif hasattr(model, "calibrated_classifiers_"):
        inner = model.calibrated_classifiers_[0].estimator
    elif hasattr(model, "steps"):
        inner = model.steps[-1][1]
    else:
        inner = getattr(model, "estimator_", None) if library_of(model) == "sklearn" else None
        inner = model.estimator if type(model).__name__ == "FrozenEstimator" else inner
    if inner is None:
        return model
    outer, names = own_columns(model), own_columns(innermost(inner))
    same = names is not None and (outer is None or [*map(name_key, outer)] == [*map(name_key, names)])
    encodes = hasattr(model, "steps") and any(hasattr(step, "transform") for _, step in model.steps[:-1])
    return innermost(inner) if same and not encodes else model


def own_categories(model: Any, X: pd.DataFrame) -> dict[str, list[Any]]:
    """The categories that a booster learned, for each column that it takes as pandas categories."""
    if library_of(model) == "lightgbm":
        booster = getattr(model, "booster_", model)
        known = booster.pandas_categorical or []
        places = booster.params.get("categorical_column") or booster.params.get("categorical_feature") or ()
        if len(places) == len(known) and all(isinstance(place, int) for place in places):
            return dict(zip(X.columns[sorted(places)], known, strict=True))
        return dict(zip(X.select_dtypes(exclude=["number", "bool"]).columns, known, strict=False))
    if library_of(model) != "xgboost":
        return {}
    booster = model if is_booster(model) else model.get_booster()
    if "c" not in (booster.feature_types or ()):
        return {}
    kept = booster.get_categories(export_to_arrow=True) if hasattr(booster, "get_categories") else None
    if kept is None or kept.empty():
        raise InputError(
            "This XGBoost model does not record its categories, so their codes cannot be known.",
            "Fit it with XGBoost 3.1 or later, or put an encoder before it in a Pipeline.",
        )
    columns = zip(X.columns, kept.to_arrow(), strict=True)
    return {name: values.to_pylist() for name, (_, values) in columns if values is not None}


def as_input(model: Any, X: Any) -> Any:
    """X with the model's columns in its order, and categories as it learned them. A new one is a blank."""
    if not isinstance(X, pd.DataFrame):
        return X
    names, model = own_columns(model) or own_columns(innermost(model)) or [], innermost(model)
    found = match_columns(map(str, X.columns), names)
    if names and len(found) == len(names):
        X = X.rename(columns=str)[[found[name] for name in names]].set_axis(names, axis=1)
    X = X.copy(deep=False)
    for name, known in own_categories(model, X).items():
        spelled = as_text(pd.Series(known))
        codes = pd.Index(spelled).get_indexer(respell(as_text(X[name]), spelled.dropna().tolist()))
        X[name] = pd.Categorical.from_codes(codes, known)
    if library_of(model) == "catboost":
        for name in X.columns[[*model.get_cat_feature_indices(), *model.get_text_feature_indices()]]:
            text = X[name] if is_string_dtype(X[name].dropna()) else as_text(X[name])
            X[name] = text.astype(object).where(text.notna(), "nan")
    return X


def ask(model: Any, X: Any, *, classifies: bool) -> Answers:
    """A model's answers. Its own `predict` gives the labels, since that may hold a threshold."""
    X = as_input(model, X)
    if is_booster(model) and library_of(model) == "xgboost":
        X = sys.modules["xgboost"].DMatrix(X, enable_categorical=True)
    values = np.asarray(model.predict(X))
    if not classifies or not has_probabilities(model):
        return Answers(values.ravel(), classes=own_classes(model))
    if is_booster(model):
        return Answers(None, both_classes(values), range(2 if values.ndim == 1 else values.shape[1]))
    return Answers(values.ravel(), both_classes(model.predict_proba(X)), own_classes(model))


def both_classes(shares: Any) -> Floats:
    """A single probability is that of the second class."""
    shares = np.asarray(shares, float).reshape(len(shares), -1)
    return np.hstack([1 - shares, shares]) if shares.shape[1] == 1 else shares


def regresses(model: Any) -> bool:
    if not is_booster(model):
        return hasattr(model, "__sklearn_tags__") and bool(is_regressor(model))
    if library_of(model) == "lightgbm":
        objective = str(model.params.get("objective", "regression"))
    else:
        objective = json.loads(model.save_config())["learner"]["objective"]["name"]
    return not any(word in objective for word in ("binary", "multi", "logistic", "entropy"))


def text_columns(model: Any, names: list[str]) -> set[str]:
    """The columns that a booster takes as text, also where it looks like a number."""
    if not names:
        return set()
    model = innermost(model)
    if library_of(model) == "catboost":
        return {
            names[place] for place in (*model.get_cat_feature_indices(), *model.get_text_feature_indices())
        }
    return set(own_categories(model, pd.DataFrame(columns=names, dtype=float)))
