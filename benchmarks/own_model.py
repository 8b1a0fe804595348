"""The `gate` command's errors and speed, the coverage of `score`, and false alarms on a logged version."""

import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics as sk
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import selection_data
import streams
import truegauge as tg
from data_folder import DATA
from truegauge.comparison.gating import run_gate
from truegauge.config.project import Settings
from truegauge.lifecycle.policy.decide import decide
from truegauge.lifecycle.policy.evidence import Offered, WindowClosed
from truegauge.lifecycle.policy.state import Card, Offer, State
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.records import Reading

TABLES = ("adult", "telco_churn", "JM1", "prop-5", "hotel", "bike", "beijing", "metro")
CLASSES = {
    "roc_auc": sk.roc_auc_score,
    "log_loss": sk.log_loss,
    "brier": sk.brier_score_loss,
    "accuracy": lambda y, p: sk.accuracy_score(y, p >= 0.5),
    "f1": lambda y, p: sk.f1_score(y, p >= 0.5),
}
NUMBERS = {"rmse": sk.root_mean_squared_error, "mae": sk.mean_absolute_error, "r2": sk.r2_score}
SEGMENTS = 20


def fitted(name, data):
    """The labels of half the table, two models' predictions for it, and its 20 uneven segments."""
    dataset = (
        streams.load(name, data)[0].dataset if name in streams.STREAMS else selection_data.load(data, name)
    )
    X = dataset.X.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
    X = X.select_dtypes("number").to_numpy(float)
    *parts, test = np.split(np.random.default_rng(0).permutation(len(X)), [len(X) // 4, len(X) // 2])
    kind = HistGradientBoostingClassifier if dataset.schema.classes else HistGradientBoostingRegressor
    models = [kind(max_iter=50, random_state=0).fit(X[part], dataset.y[part]) for part in parts]
    said = [m.predict_proba(X[test])[:, 1] if dataset.schema.classes else m.predict(X[test]) for m in models]
    finest = np.argmax([len(np.unique(column)) for column in X.T])
    rank = pd.Series(X[test, finest]).rank(method="first", pct=True, na_option="top").to_numpy()
    edges = np.cumsum(1 / np.arange(3, SEGMENTS + 3))
    return dataset.y[test], said, np.searchsorted(edges[:-1] / edges[-1], rank)


def as_predictions(y, said):
    if y.dtype.kind == "f":
        return Predictions(y, said)
    return Predictions(y, (said >= 0.5).astype(np.intp), np.column_stack([1 - said, said]), n_classes=2)


def shares(title, found):
    """`found` has a list of outcomes for each line and metric."""
    lines, names = (list(dict.fromkeys(key[place] for key in found)) for place in (0, 1))
    rows = []
    for line in lines:
        every = [outcome for name in names for outcome in found.get((line, name), ())]
        cells = [f"{np.mean(found[line, name]):.1%}" if (line, name) in found else "" for name in names]
        rows.append([line, f"{len(every):,}", f"{np.mean(every):.1%}", *cells])
    streams.table(title, ["", "tries", "all", *names], rows)


def gate_errors(tables, draws, rng):
    equal, harmed = defaultdict(list), defaultdict(list)
    for table, (y, said, segments) in tables.items():
        for rows in (2_000, 10_000):
            for _ in range(draws):
                # A coin gives each row's two predictions to the two sides, which makes them equal.
                picked, coin = rng.integers(len(y), size=rows), rng.integers(2, size=rows)
                old, new = (np.array(said)[side, picked] for side in (coin, 1 - coin))
                parts = pd.DataFrame({"segment": segments[picked].astype(str)})
                spoiled = np.where(segments[picked] == 4, rng.permutation(new), new)
                for name in ("rmse", "mae") if y.dtype.kind == "f" else ("roc_auc", "log_loss", "f1"):
                    for found, challenger in ((equal, new), (harmed, spoiled)):
                        sides = (as_predictions(y[picked], each) for each in (old, challenger))
                        failed = not run_gate(get_metric(name), *sides, segments=parts).passed
                        for line in ("all", f"{rows:,} rows", table):
                            found[line, name].append(failed)
    shares("Equal challengers that fail", equal)
    shares("Challengers that fail when they guess in one segment", harmed)


def coverage(tables, draws, rng):
    held = defaultdict(list)
    for table, (y, (said, _), _) in tables.items():
        task, functions = ("regression", NUMBERS) if y.dtype.kind == "f" else ("binary", CLASSES)
        truth = {name: function(y, said) for name, function in functions.items()}
        for rows in (300, 3_000):
            for picked in rng.integers(len(y), size=(draws, rows)):
                scored = tg.score(y[picked], said[picked], metrics=list(truth), task=task)
                for name, value in truth.items():
                    for line in ("all", f"{rows:,} rows", table):
                        held[line, name].append(scored[name].low <= value <= scored[name].high)
    shares("Intervals of score that hold the truth", held)


def speed(rng, rows=1_000_000, rounds=10):
    risk = rng.normal(size=rows)
    frame = pd.DataFrame({"y": (risk + rng.logistic(size=rows) > 0).astype(int)})
    for name in ("old", "new"):
        frame[name] = 1 / (1 + np.exp(-risk - rng.normal(0, 0.5, rows)))
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(f"{folder}/test.csv", index=False)
        frame.to_parquet(f"{folder}/test.parquet")
        for file in ("test.parquet", "test.csv"):
            flags = ["--target", "y", "--champion", "column:old", "--challenger", "column:new"]
            start = time.perf_counter()
            command = [Path(sys.executable).with_name("truegauge"), "gate", file, *flags]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            lines.append([f"truegauge gate {file}", time.perf_counter() - start])
            assert done.returncode in (0, 3), done.stderr
    y, old, new = (frame[name].to_numpy() for name in frame)
    start = time.perf_counter()
    for picked in (rng.integers(rows, size=rows) for _ in range(rounds)):
        sk.roc_auc_score(y[picked], new[picked]) - sk.roc_auc_score(y[picked], old[picked])
    theirs = (time.perf_counter() - start) * 1000 / rounds
    lines.append([f"scikit-learn, 1,000 rounds (from {rounds})", theirs])
    table = [[name, f"{seconds:.1f}", f"{theirs / seconds:.0f}x"] for name, seconds in lines]
    streams.table("1,000,000 rows", ["", "seconds", "as fast"], table)


def version_alarm(rng, *, loss, swing, together):
    """The window of its year in which a new version is named, or None. Sampling error is 0.02."""
    settings = Settings.parse()
    offer = Offer(card=Card(metric="roc_auc", origin="logged"))
    state = decide(State(), Offered(version=0, offer=offer), settings)[0]
    for window in range(-11, 53):
        level = 0.8 + rng.normal(0, swing)
        levels = {"old": level} if window < 1 or together else {}
        levels |= {"new": level - loss} if window >= 1 else {}
        models = {k: Reading(value=v + rng.normal(0, 0.02), variance=0.02**2) for k, v in levels.items()}
        scores = {0: next(iter(models.values()))}
        closed = WindowClosed(number=window + 12, metric="roc_auc", scores=scores, models=models)
        state = decide(state, closed, settings)[0]
        if any(alarm.kind == "version" for alarm in state.alarms):
            return window
    return None


def versions(years, rng):
    rows = []
    for together in (False, True):
        for swing in (0.0, 0.03):
            cells = []
            for loss in (0.0, 0.05, 0.1):
                tries = [version_alarm(rng, loss=loss, swing=swing, together=together) for _ in range(years)]
                named = [window for window in tries if window is not None]
                after = f", after {np.median(named):.0f}" if loss and named else ""
                cells.append(f"{len(named) / years:.1%}{after}")
            rows.append(["side by side" if together else "a switch", swing, *cells])
    streams.table("New versions that are named", ["", "swing", "equal", "0.05 worse", "0.10 worse"], rows)


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["gate", "score", "speed", "versions"])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    tables = {name: fitted(name, options.data) for name in TABLES if {"gate", "score"} & set(options.parts)}
    parts = {
        "gate": lambda rng: gate_errors(tables, options.draws, rng),
        "score": lambda rng: coverage(tables, 3 * options.draws, rng),
        "speed": speed,
        "versions": lambda rng: versions(2 * options.draws, rng),
    }
    for name in options.parts:
        parts[name](np.random.default_rng(options.seed))


if __name__ == "__main__":
    main()
