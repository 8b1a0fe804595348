"""The audit beside a plain scikit-learn loop: python benchmarks/audit.py [--data FOLDER]

FOLDER holds defects/camel-1.2.csv. Both run the twelve settings with logistic regression and naive Bayes
and five metrics, at EPV 3.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn import metrics
from sklearn import model_selection as splitters
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import truegauge as tg
from data_folder import DATA

SAMPLE_ROWS = 169  # 60 defective classes for 20 features, at the table's own rate
MODELS = [
    make_pipeline(StandardScaler(), model)
    for model in (LogisticRegression(solver="newton-cholesky"), GaussianNB())
]


def five_scores(y: np.ndarray, chances: np.ndarray) -> np.ndarray:
    odds = logit(chances.clip(1e-15, 1 - 1e-15))[:, None]
    return np.array(
        [
            metrics.precision_score(y, chances > 0.5, zero_division=np.nan),
            metrics.recall_score(y, chances > 0.5),
            metrics.brier_score_loss(y, chances),
            metrics.roc_auc_score(y, chances),
            LogisticRegression(C=np.inf).fit(odds, y).coef_[0, 0],
        ]
    )


def plain_estimates(model: object, X: np.ndarray, y: np.ndarray, seed: int) -> list[np.ndarray]:
    """As one would write it with care: a fit serves all metrics, and the bootstraps share their fits."""

    def chances(train: np.ndarray) -> np.ndarray:
        return clone(model).fit(X[train], y[train]).predict_proba(X)[:, 1]

    def mean_score(splitter: object) -> np.ndarray:
        scores = [five_scores(y[test], chances(train)[test]) for train, test in splitter.split(X, y)]
        return np.nanmean(scores, axis=0)

    rows = np.arange(len(y))
    estimates = [
        mean_score(splitters.StratifiedShuffleSplit(repeats, train_size=share, random_state=seed))
        for repeats in (1, 100)
        for share in (0.5, 0.7)
    ]
    estimates += [
        mean_score(splitters.RepeatedStratifiedKFold(n_splits=folds, n_repeats=repeats, random_state=seed))
        for folds, repeats in ((2, 1), (10, 1), (10, 10))
    ]
    estimates.append(five_scores(y, np.array([chances(np.delete(rows, row))[row] for row in rows])))
    rounds = []
    for drawn in np.random.default_rng(seed).choice(rows, (100, len(rows))):
        predicted = chances(drawn)
        rounds.append([five_scores(y[on], predicted[on]) for on in (rows, drawn, np.setdiff1d(rows, drawn))])
    ordinary, own, unseen = np.nanmean(rounds, axis=0)
    apparent = five_scores(y, chances(rows))
    return [*estimates, ordinary, apparent - (own - ordinary), unseen, 0.368 * apparent + 0.632 * unseen]


def plain_repetition(X: np.ndarray, y: np.ndarray, seed: int) -> list[np.ndarray]:
    sample, unseen, y_sample, y_unseen = splitters.train_test_split(
        X, y, train_size=SAMPLE_ROWS, stratify=y, random_state=seed
    )
    return [
        np.array(plain_estimates(model, sample, y_sample, seed))
        - five_scores(y_unseen, clone(model).fit(sample, y_sample).predict_proba(unseen)[:, 1])
        for model in MODELS
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--repetitions", type=int, default=1000)
    parser.add_argument("--loop-repetitions", type=int, default=3)
    parser.add_argument("--n-jobs", type=int, default=2)
    options = parser.parse_args()
    table = pd.read_csv(options.data / "defects" / "camel-1.2.csv")
    X, y = table.drop(columns=["name", "version", "name.1", "bug"]), (table["bug"] > 0).astype(int)

    def audit(repetitions: int, n_jobs: int) -> None:
        tg.audit(X, y, candidates=["logistic", "naive_bayes"], epv=3, repetitions=repetitions, n_jobs=n_jobs)

    def loop(repetitions: int) -> None:
        with warnings.catch_warnings(action="ignore"):
            for seed in range(repetitions):
                plain_repetition(X.to_numpy(float), y.to_numpy(), seed)

    audit(2, 1)  # imports
    few = min(options.repetitions, 100)
    runs = {
        "scikit-learn loop, one process": (options.loop_repetitions, loop),
        "truegauge, one process": (few, lambda count: audit(count, 1)),
    }
    cpu = []
    print("| | Repetitions | CPU seconds each | Faster |\n| --- | --- | --- | --- |")
    for name, (count, work) in runs.items():
        start = time.process_time()
        work(count)
        cpu.append((time.process_time() - start) / count)
        print(f"| {name} | {count:,} | {cpu[-1]:.3g} | {cpu[0] / cpu[-1]:.0f}x |")

    start = time.perf_counter()
    audit(options.repetitions, options.n_jobs)
    seconds = time.perf_counter() - start
    print(
        f"\n{options.repetitions:,} repetitions on {options.n_jobs} processes: {seconds:.0f} s by the clock."
    )


if __name__ == "__main__":
    main()
