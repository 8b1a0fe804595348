"""Fitted models of other people's making: what each records of its input, and how it answers.

This file also runs in a team's own interpreter. So it imports nothing of truegauge, and keeps to Python 3.9,
pandas 1.5 and scikit-learn 1.0.
"""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from truegauge.arrays import Array, Floats

LIBRARIES = ("sklearn", "lightgbm", "xgboost", "catboost")
# These predict their likeliest class, so asking for their labels too would only double the work.
_PREDICT_THE_LIKELIEST = {
    "LogisticRegression", "RandomForestClassifier", "ExtraTreesClassifier", "GradientBoostingClassifier",
    "HistGradientBoostingClassifier", "LGBMClassifier", "XGBClassifier",
}  # fmt: skip
_OBJECTIVES_OF_CLASSES = "binary|multi|logistic|entropy|logloss"


class Answers(NamedTuple):
    """A model's answers in its own terms."""

    values: Array | None  # labels or numbers; None where it gives only probabilities
    probabilities: Floats | None = None  # a column for each class
    classes: Sequence[Any] | None = None  # of those columns, if it tells
    table: pd.DataFrame | None = None  # in place of all that, where a custom model names its outputs


class Hosted:
    """An MLflow model, in the process that runs it. Its methods return only what JSON and Arrow can carry."""

    def __init__(self, mlflow: Any, folder: str) -> None:
        self._metadata = mlflow.models.Model.load(folder)
        flavor = next((name for name in (*LIBRARIES, "statsmodels") if name in self._metadata.flavors), None)
        self._library = flavor if flavor in LIBRARIES else None
        self._model = getattr(mlflow, flavor or "pyfunc").load_model(folder)

    def describe(self) -> dict[str, Any]:
        """What its signature and its library tell."""
        inputs, outputs = self._metadata.get_input_schema(), self._metadata.get_output_schema()
        named = inputs is not None and not inputs.is_tensor_spec() and inputs.has_input_names()
        signature = {str(each.name): getattr(each.type, "name", None) for each in inputs} if named else {}
        model, names = self._model, own_columns(self._model)
        told = {"library": self._library, "signature": signature, "names": names}
        if self._library is None:
            floats = any(re.match("double|float", getattr(each.type, "name", "")) for each in outputs or ())
            return told | {"named": named or inputs is None, "probabilities": floats}
        first = _first_reader(model)
        is_custom = library_of(first) not in LIBRARIES and not hasattr(first, "n_features_in_")
        return told | {
            "named": names is not None or is_custom,
            "classes": own_classes(model),
            "regresses": regresses(model),
            "probabilities": has_probabilities(model),
        }

    def learned(self, texts: list[str], nested: bool) -> dict[str, Any]:
        found = boosters_categories(self._model, texts) if self._library else {}
        own = {"names": own_columns(self._model) or [], "encoded": _encoded(self._model, nested)}
        if hasattr(self._model, "unwrap_python_model"):
            own["wrapped"] = _wrapped(self._model)
        return found | own | {"has_old_pandas": int(pd.__version__.partition(".")[0]) < 3}

    def predict(self, X: pd.DataFrame, named: bool, classifies: bool) -> Answers:
        given = X if named else X.to_numpy()
        if self._library is not None:
            return predict(self._model, given, classifies=classifies)
        output = self._model.predict(given)
        records = isinstance(output, list) and isinstance(output[0], dict)
        if records or isinstance(output, (pd.DataFrame, dict)):
            return Answers(None, table=pd.DataFrame(output).rename(columns=str))
        values = np.asarray(output)
        one_each = values.ndim == 1 or values.shape[1] == 1
        return Answers(values.ravel()) if one_each else Answers(None, values.astype(float))


def is_outage(error: BaseException | None) -> bool:
    """Whether a model failed because something that it calls is away, whatever the rows."""
    if error is None:
        return False
    # By name, since each HTTP and database client has classes of its own.
    named = any(re.search("Timeout|Connect", kind.__name__) for kind in type(error).__mro__)
    return named or is_outage(error.__cause__ or error.__context__)


def library_of(model: Any) -> str:
    return type(model).__module__.partition(".")[0]


def is_booster(model: Any) -> bool:
    return type(model).__name__ == "Booster" and library_of(model) in ("lightgbm", "xgboost")


def has_probabilities(model: Any) -> bool:
    return hasattr(model, "predict_proba") or is_booster(model) or _aims_at_classes(model)


def regresses(model: Any) -> bool:
    if library_of(model) in ("lightgbm", "xgboost", "catboost"):
        return not hasattr(model, "predict_proba") and not _aims_at_classes(model)
    if hasattr(model, "__sklearn_tags__"):
        return bool(model.__sklearn_tags__().estimator_type == "regressor")
    return getattr(model, "_estimator_type", None) == "regressor"


def own_classes(model: Any) -> list[Any] | None:
    classes = getattr(model, "classes_", None)
    return None if classes is None or not len(classes) else list(np.asarray(classes).tolist())


def own_columns(model: Any) -> list[str] | None:
    """The names of the columns that a model learned, or None if it was fitted on an array."""
    return _names(model) or _names(_first_reader(model))


def predict(model: Any, X: Any, *, classifies: bool) -> Answers:
    """A model's answers. Its own `predict` gives the labels, since that may hold a threshold."""
    if is_booster(model) and library_of(model) == "xgboost":
        X = sys.modules["xgboost"].DMatrix(X, enable_categorical=True)
    classes = own_classes(model)
    if not classifies or not has_probabilities(model):
        return Answers(np.asarray(model.predict(X)).ravel(), classes=classes)
    if not hasattr(model, "predict_proba"):
        shares = both_classes(_boosted_probabilities(model, X))
        return Answers(None, shares, classes or list(range(shares.shape[1])))
    shares = both_classes(model.predict_proba(X))
    last = model.steps[-1][1] if type(model).__module__ == "sklearn.pipeline" else model
    if classes and type(last).__name__ in _PREDICT_THE_LIKELIEST and library_of(last) in LIBRARIES:
        return Answers(np.asarray(classes)[shares.argmax(axis=1)], shares, classes)
    return Answers(np.asarray(model.predict(X)).ravel(), shares, classes)


def both_classes(shares: Any) -> Floats:
    """A single probability is that of the second class."""
    shares = np.asarray(shares, float).reshape(len(shares), -1)
    return np.hstack([1 - shares, shares]) if shares.shape[1] == 1 else shares


def boosters_categories(model: Any, texts: Sequence[str]) -> dict[str, Any]:
    """The fields of `inputs.Learned` that are about boosters. `texts` are the columns that hold words."""
    names = own_columns(model) or []
    found: dict[str, Any] = {"categories": {}, "dtypes": {}, "hashed": [], "unrecorded": []}
    for inner, _ in _readers(model, names):
        if not names or _keys(_names(inner) or ()) != _keys(names):
            continue
        if library_of(inner) == "lightgbm":
            worded = [place for place, key in enumerate(_keys(names)) if key in _keys(texts)]
            places = _lightgbm_categories(getattr(inner, "booster_", inner), worded)
            found["categories"] |= {names[place]: known for place, known in places.items()}
        elif library_of(inner) == "catboost":
            indices = [*inner.get_cat_feature_indices(), *inner.get_text_feature_indices()]
            found["hashed"] += [names[place] for place in indices]
        elif library_of(inner) == "xgboost":
            for place, known in _xgboost_categories(inner).items():
                if known is None:
                    found["unrecorded"].append(names[place])
                    continue
                found["categories"][names[place]] = known.to_pylist()
                if "string" not in str(known.type):  # XGBoost refuses int64 for the int32 that it learned
                    found["dtypes"][names[place]] = str(known.type)
    return found


def _objective(model: Any) -> str:
    library = library_of(model)
    if library == "lightgbm":
        return str(getattr(model, "booster_", model).params.get("objective", ""))
    if library == "xgboost":
        booster = model if is_booster(model) else model.get_booster()
        return str(json.loads(booster.save_config())["learner"]["objective"]["name"])
    return str(model.get_all_params().get("loss_function", "")) if library == "catboost" else ""


def _aims_at_classes(model: Any) -> bool:
    objective = _objective(model).lower()
    return objective != "multirmse" and bool(re.search(_OBJECTIVES_OF_CLASSES, objective))


def _boosted_probabilities(model: Any, X: Any) -> Any:
    if library_of(model) == "catboost":
        return model.predict(X, prediction_type="Probability")
    if _objective(model) != "multi:softmax":
        return model.predict(X)
    margins = model.predict(X, output_margin=True).astype(float)
    odds = np.exp(margins - margins.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _names(model: Any) -> list[str] | None:
    if is_booster(model):
        names = model.feature_name() if library_of(model) == "lightgbm" else model.feature_names
    elif library_of(model) == "statsmodels":
        names = list(_formulas_rows(model)) or getattr(model.model.data.orig_exog, "columns", None)
    elif library_of(model) == "lightgbm":
        names = getattr(model, "feature_name_", None)
    else:
        attribute = "feature_names_" if library_of(model) == "catboost" else "feature_names_in_"
        names = getattr(model, attribute, None)
    names = [] if names is None else [str(name) for name in names]
    numbered = all(name.removeprefix("Column_") == str(place) for place, name in enumerate(names))
    return None if numbered else names


def _keys(names: Sequence[str]) -> list[str]:
    """LightGBM turns spaces into underscores."""
    return [name.replace(" ", "_") for name in names]


def _formulas_rows(results: Any) -> pd.DataFrame:
    """The columns that a formula of statsmodels reads, as it learned from them."""
    terms = str(getattr(results.model, "formula", "")).partition("~")[2]
    frame = pd.DataFrame(getattr(results.model.data, "frame", None))
    return frame[[name for name in frame if re.search(rf"(?<![\w.]){re.escape(str(name))}(?![\w(.])", terms)]]


def _first_reader(model: Any) -> Any:
    """The part that tells a model's columns. A step that got only some of them cannot."""
    first, columns = next(_readers(model, ()), (model, ()))
    return model if len(columns) else first


def _readers(model: Any, columns: Sequence[str], nested: bool = True) -> Iterator[tuple[Any, Sequence[str]]]:
    """The fitted parts of a model that get its columns as they are, each with the columns that it gets."""
    kind, inner = type(model).__name__, []
    if kind == "FrozenEstimator":
        inner = [model.estimator]
    elif hasattr(model, "best_estimator_"):
        inner = [model.best_estimator_]
    elif hasattr(model, "calibrated_classifiers_"):
        inner = [model.calibrated_classifiers_[0].estimator]
    elif hasattr(model, "steps"):
        passed_over = "SimpleImputer|.*Sampler" if nested else "SimpleImputer"
        steps = [step for _, step in model.steps if not re.fullmatch(passed_over, type(step).__name__)]
        inner = steps[:1]
    elif hasattr(model, "transformers_"):
        for _, step, _ in model.transformers_:
            yield from _readers(step, getattr(step, "feature_names_in_", ()), nested)
        return
    elif nested and re.match("Voting|Stacking|OneVsRest", kind):
        inner = list(model.estimators_)
    elif nested and library_of(model) == "sklearn":
        wrapped = (getattr(model, name, None) for name in ("regressor_", "estimator_", "_preprocessor"))
        inner = [each for each in wrapped if each is not None]
        inner += [step for _, step in getattr(model, "transformer_list", ())]
    for each in inner:
        yield from _readers(each, columns, nested)
    if not inner:
        yield model, columns


def _encoded(model: Any, nested: bool) -> dict[str, list[Any]]:
    """The categories that encoders learned, with any blank, for the columns that reach them as they are."""
    found: dict[str, list[Any]] = {}
    if library_of(model) == "statsmodels" and nested:
        rows = _formulas_rows(model).select_dtypes(exclude=["number", "bool", "datetime"])
        found = {name: rows[name].dropna().unique().tolist() for name in rows}
    for encoder, columns in _readers(model, getattr(model, "feature_names_in_", ()), nested):
        categories = getattr(encoder, "categories_", ())
        if isinstance(categories, list) and len(categories) == len(columns):
            found |= {name: known.tolist() for name, known in zip(columns, categories)}
    plain = (str, int, float, np.number, np.bool_, type(None))
    return {name: known for name, known in found.items() if all(isinstance(each, plain) for each in known)}


def _wrapped(pyfunc: Any) -> dict[str, list[Any]]:
    """The categories of the encoders that a custom model holds, by the names of the columns that they got."""
    found: dict[str, list[Any]] = {}
    with suppress(Exception):  # it may be no PythonModel, and may hold anything
        for part in vars(pyfunc.unwrap_python_model()).values():
            found |= _encoded(part, nested=True) if library_of(part) == "sklearn" else {}
    return found


def _lightgbm_categories(booster: Any, worded: list[int]) -> dict[int, list[Any]]:
    """By the column's place. LightGBM keeps a list for each column of categories, but not which that is."""
    lists = booster.pandas_categorical or []
    named = booster.params.get("categorical_column") or booster.params.get("categorical_feature") or ()
    declared = [place for place in named if isinstance(place, int)]
    for places in (declared, worded, {*declared, *worded}) if lists else ([],):
        if len(places) == len(lists):
            return dict(zip(sorted(places), lists))
    # It took ordered categories as the numbers from 0 to one less than their count.
    ranges = re.findall(r"^feature_infos=(.*)", booster.model_to_string(num_iteration=1), re.M)[0].split()
    sure = {*worded, *declared} if len(declared) < len(lists) else set(worded)

    def fits(place: int, known: list[Any]) -> bool:
        return place in sure or place in declared or ranges[place] == f"[0:{len(known) - 1}]"

    others = [place for place in range(len(ranges)) if any(fits(place, known) for known in lists)]
    choices = combinations(sorted(set(others) - sure), max(len(lists) - len(sure), 0))
    placings = [dict(zip(sorted({*sure, *choice}), lists)) for choice in choices]
    placings = [each for each in placings if all(fits(place, known) for place, known in each.items())]
    if len(placings) != 1:
        raise ValueError(
            "LightGBM has not recorded which columns were ordered categories. Log it in a Pipeline that "
            "marks them."
        )
    return placings[0]


def _xgboost_categories(model: Any) -> dict[int, Any]:
    """By the column's place, as Arrow arrays. Before release 3.1 it kept only their codes, which is None."""
    booster = model if is_booster(model) else model.get_booster()
    places = [place for place, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    if not places or not hasattr(booster, "get_categories"):
        return dict.fromkeys(places)
    kept = booster.get_categories(export_to_arrow=True)
    return {place: None if kept.empty() else kept.to_arrow()[place][1] for place in places}
