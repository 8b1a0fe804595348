"""Simulated tables and estimators for the selection tests."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def classes(rows=400, seed=0, strength=1.5, features=3):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, features))).add_prefix("x")
    return X, (rng.logistic(size=rows) < strength * (X.x0 - 0.5 * X.x1)).to_numpy(int)


def numbers(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3))).add_prefix("x")
    return X, (2 * X.x0 - X.x1 + rng.normal(size=rows)).to_numpy()


def mixed(rows=300, seed=0):
    """With a category, blanks, and text labels."""
    X, y = classes(rows, seed)
    rng = np.random.default_rng(seed + 1)
    X["plan"] = np.where(rng.random(rows) < 0.3 + 0.4 * y, "monthly", "yearly")
    return X.mask(rng.random(X.shape) < 0.05), np.where(y, "yes", "no")


def codes(selection):
    return {finding.code for finding in selection.findings}


def scaled_logistic():
    return make_pipeline(StandardScaler(), LogisticRegression())


STRONGLY_PENALISED = LogisticRegression(C=0.01)


def visits(rows, seed=0):
    """A number that follows the hour and the weekday of `at`, and never falls below zero."""
    rng = np.random.default_rng(seed)
    at = pd.Series(pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(24 * 700, size=rows), "h"))
    level = 100 * at.dt.hour.between(8, 18) * (1 - 0.6 * (at.dt.day_of_week >= 5))
    x = rng.normal(size=rows)
    return pd.DataFrame({"at": at, "x": x, "y": np.abs(level + 3 * x + rng.normal(0, 3, rows)).round(2)})


def rush_hours(start, rows=1500):
    """Hourly traffic in Paris, which peaks at 8 and at 17 by the local clock."""
    at = pd.Series(pd.date_range(start, periods=rows, freq="h", tz="Europe/Paris"))
    noise = np.random.default_rng(0).normal(0, 5, rows)
    return pd.DataFrame({"at": at, "y": (50 + 100 * at.dt.hour.isin([8, 17]) + noise).round(2)})


ENGLISH = "refund please my order has not arrived yet and the parcel was broken thanks for your help"
SPANISH = "reembolso hola mi pedido no ha llegado y el paquete estaba roto gracias por su ayuda hoy"


def tickets(rows, language=ENGLISH, length=8, seed=0):
    """Numbered texts. Those that hold the language's first word are mostly positive."""
    rng, words = np.random.default_rng(seed), language.split()
    numbers = range(seed * 100_000, seed * 100_000 + rows)
    text = pd.Series([f"{n} {' '.join(rng.choice(words, length + rng.integers(5)))}" for n in numbers])
    y = rng.random(rows) < np.where(text.str.contains(words[0]), 0.9, 0.1)
    return pd.DataFrame({"id": numbers, "text": text, "x": rng.normal(size=rows), "y": y * 1})
