"""Real episodes for alarms.py: a model frozen part-way through a public stream, scored to its end."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

REFERENCE = 10
# Rows per window, and the loss.
STREAMS = {
    "elec2": (336, "error"),
    "bike": (168, "mae"),
    "beijing": (504, "mae"),
    "bank": (600, "brier"),
    "postgres": (300, "brier"),
    "bugzilla": (100, "brier"),
}
# The thresholds were chosen on the tuning episodes, which have other windows and weaker models.
DESIGNS = {
    "reported": (1.0, {}),
    "tuning": (0.75, {"max_iter": 25, "learning_rate": 0.2, "max_leaf_nodes": 8}),
}


@dataclass(frozen=True)
class Episode:
    stream: str
    losses: np.ndarray  # windows by rows; the first REFERENCE windows were predicted one step ahead

    @property
    def values(self):
        return self.losses.mean(axis=1, dtype=float)

    @property
    def variances(self):
        return self.losses.var(axis=1, ddof=1, dtype=float) / self.losses.shape[1]

    @property
    def ratios(self):
        """The mean loss of each eight consecutive live windows, against the reference."""
        live = np.lib.stride_tricks.sliding_window_view(self.values[REFERENCE:], 8).mean(axis=1)
        return live / self.values[:REFERENCE].mean()

    @property
    def declined_at(self):
        passed = np.flatnonzero(self.ratios > 1.5)
        return REFERENCE + 7 + passed[0] if len(passed) else None

    @property
    def quiet(self):
        return self.ratios.max() <= 1.1


def load_episodes(folder: Path, cache: Path, design: str) -> list[Episode]:
    scale, params = DESIGNS[design]
    episodes = []
    for stream, (rows, loss) in STREAMS.items():
        path = cache / f"{design}-{stream}.npz"
        if not path.exists():
            cache.mkdir(parents=True, exist_ok=True)
            np.savez(path, *_losses(*_read(folder, stream), int(rows * scale), loss, params))
        episodes += [Episode(stream, losses) for losses in np.load(path).values()]
    return episodes


def _losses(X, y, rows, loss, params):
    count = len(y) // rows
    frozen_at = range(14, count - 7, 4)
    ahead, episodes = {}, []
    for window in range(frozen_at[0] - REFERENCE, frozen_at[-1] + 1):
        kind = HistGradientBoostingRegressor if loss == "mae" else HistGradientBoostingClassifier
        model = kind(early_stopping=False, random_state=0, **params).fit(
            X[: window * rows], y[: window * rows]
        )
        later = slice(window * rows, (count if window in frozen_at else window + 1) * rows)
        if loss == "brier":
            errors = (model.predict_proba(X[later])[:, 1] - y[later]) ** 2
        else:
            errors = np.abs(model.predict(X[later]) - y[later])
        errors = errors.reshape(-1, rows).astype(np.float32)
        ahead[window] = errors[0]
        if window in frozen_at:
            episodes.append(np.vstack([*(ahead[past] for past in range(window - REFERENCE, window)), errors]))
    return episodes


def _read(folder, stream):
    if stream == "elec2":
        frame = pd.read_csv(folder / "elec2.csv.gz").drop(columns="date")
        y = frame.pop("class") == "UP"
    elif stream == "bike":
        frame = pd.read_csv(folder / "bike_hour.csv").drop(
            columns=["instant", "dteday", "casual", "registered"]
        )
        y = frame.pop("cnt")
    elif stream == "beijing":
        frame = pd.read_csv(folder / "beijing_pm25.csv").dropna().drop(columns=["No", "year", "day"])
        y = frame.pop("pm2.5")
    elif stream == "bank":
        frame = pd.read_csv(folder / "bank_marketing_full.csv.gz", sep=";").drop(columns="duration")
        y = frame.pop("y") == "yes"
    else:
        frame = pd.read_csv(folder / f"jit_{stream}.csv", parse_dates=["commitdate"])
        frame = frame.sort_values("commitdate", kind="stable").drop(columns=["transactionid", "commitdate"])
        y = frame.pop("bug")
    return pd.get_dummies(frame).to_numpy(float), y.to_numpy(float)
