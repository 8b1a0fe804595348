"""CatBoost and FLAML at their defaults, on one thread, with dates split into parts for them."""

import time
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score

from default_model_tables import Problem


def error(test: Problem, said: np.ndarray, classes: Any = None) -> float:
    """RMSE, 1 - AUC or log loss. `said` holds numbers, or a column of probabilities for each of `classes`."""
    if test.task == "regression":
        return float(np.sqrt(np.mean((said - test.y) ** 2)))
    if test.task == "binary":
        return float(1 - roc_auc_score(test.y, said[:, 1]))
    known = np.isin(test.y, classes)
    return float(log_loss(test.y[known], said[known], labels=classes))


def _with_date_parts(X: pd.DataFrame) -> pd.DataFrame:
    columns = {}
    for name, column in X.items():
        if column.dtype.kind == "M":
            parts = {
                "year_day": column.dt.day_of_year,
                "weekday": column.dt.day_of_week,
                "hour": column.dt.hour,
            }
            parts["trend"] = (column - pd.Timestamp(0)) / pd.Timedelta(days=1)
            columns |= {f"{name}_{part}": values.astype(float) for part, values in parts.items()}
        else:
            columns[name] = column.fillna("(blank)").astype(object) if column.dtype.kind == "O" else column
    return pd.DataFrame(columns)


def _scored(model: Any, test: Problem, X: pd.DataFrame) -> float:
    if test.task == "regression":
        return error(test, np.asarray(model.predict(X)))
    return error(test, model.predict_proba(X), np.asarray(model.classes_))


def catboost(train: Problem, test: Problem) -> tuple[float, float]:
    """Its error, and the CPU seconds of its fit."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    X = _with_date_parts(train.X)
    kind = CatBoostRegressor if train.task == "regression" else CatBoostClassifier
    model, start = kind(thread_count=1, verbose=False, allow_writing_files=False), time.process_time()
    model.fit(X, train.y, cat_features=[name for name in X if X[name].dtype == object])
    seconds = time.process_time() - start
    return _scored(model, test, _with_date_parts(test.X)), seconds


def flaml(train: Problem, test: Problem, seconds: float) -> tuple[float, float]:
    """It reads its budget off the clock, which here shows CPU time. The time taken is returned too."""
    from flaml import AutoML

    metric = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}[train.task]
    task = "regression" if train.task == "regression" else "classification"
    model, X, start = AutoML(), _with_date_parts(train.X), time.process_time()
    with patch("time.time", time.process_time):
        model.fit(X, train.y, task=task, metric=metric, time_budget=seconds, n_jobs=1, verbose=0)
    took = time.process_time() - start
    return _scored(model, test, _with_date_parts(test.X)), took
