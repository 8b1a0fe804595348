"""Validation's speed beside its peers, on equal work and one thread each.

python benchmarks/speed.py [--data FOLDER] [--only batched,forest,evaluate,cores,million]
"""

import argparse
import resource
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneOut, RepeatedStratifiedKFold, cross_val_predict, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import truegauge as tg
from data_folder import DATA
from selection_data import load
from truegauge.config.validation import ValidationSettings
from truegauge.metrics.registry import default_metrics, get_metric
from truegauge.models.recipe import Recipe
from truegauge.selection.building import build_estimator
from truegauge.validation.engine import fitter_for
from truegauge.validation.intervals import bootstrap_interval
from truegauge.validation.plan import make_plan

SIX = ["roc_auc", "brier", "log_loss", "precision", "recall", "f1"]
SCORERS = {"brier": "neg_brier_score", "log_loss": "neg_log_loss"}
LOGISTIC = make_pipeline(StandardScaler(), LogisticRegression(solver="newton-cholesky", tol=1e-8))
FOREST = RandomForestClassifier(100, random_state=0)

Row = tuple[str, str, float, float]  # the work, the peer, our seconds and the peer's


def seconds(work: Callable[[], Any], tries: int = 1, clock: Callable[[], float] = time.process_time) -> float:
    times = []
    for _ in range(tries):
        start = clock()
        work()
        times.append(clock() - start)
    return float(np.median(times))


def validate(model: Any, X: Any, y: Any, **options: Any) -> Any:
    """With every estimate and interval computed."""
    return tg.validate(model, X, y, **{"technique": "repeated_kfold", "metrics": SIX} | options).to_dict()


def peer_validate(model: Any, X: Any, y: Any, cv: Any, metrics: Any = SIX) -> Any:
    return cross_validate(model, X, y, cv=cv, scoring=[SCORERS.get(name, name) for name in metrics])


def arrays(folder: Path, name: str, rows: int) -> tuple[Any, Any]:
    data = load(folder, name)
    kept = np.random.default_rng(0).permutation(len(data))[:rows]
    return np.ascontiguousarray(data.X.to_numpy()[kept]), data.y[kept]


def batched(folder: Path) -> Iterator[Row]:
    from mlxtend.evaluate import bootstrap_point632_score

    small, large = arrays(folder, "camel-1.2", 600), arrays(folder, "prop-3", 10_000)
    folds = RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0)
    for name, model in (
        ("logistic", LOGISTIC),
        ("naive Bayes", make_pipeline(StandardScaler(), GaussianNB())),
    ):
        for X, y in (small, large):
            ours, theirs = partial(validate, model, X, y), partial(peer_validate, model, X, y, folds)
            yield (
                f"10x10, scaler and {name}, {len(y):,} rows",
                "`cross_validate`",
                seconds(ours, 7),
                seconds(theirs),
            )

    X, y = large[0][:1000, 1:], large[0][:1000, 0]
    for name, model in (("ridge", Ridge()), ("scaler and ridge", make_pipeline(StandardScaler(), Ridge()))):
        ours = partial(validate, model, X, y, technique="leave_one_out", metrics="rmse")
        theirs = partial(cross_val_predict, model, X, y, cv=LeaveOneOut())
        yield f"Leave-one-out, {name}, 1,000 rows", "`cross_val_predict`", seconds(ours, 7), seconds(theirs)

    def three_estimates() -> Any:
        result = tg.validate(LOGISTIC, *small, technique="bootstrap_632plus(200)", metrics="accuracy")
        return [result.as_technique(f"bootstrap_{name}")["accuracy"] for name in ("oos", "632", "632plus")]

    def by_mlxtend() -> Any:
        return [
            bootstrap_point632_score(LOGISTIC, *small, 200, method, random_seed=0)
            for method in ("oob", ".632", ".632+")
        ]

    work = "Out-of-sample, .632 and .632+, 200 rounds, logistic, 600 rows"
    yield work, "mlxtend", seconds(three_estimates, 7), seconds(by_mlxtend)

    stored = tg.validate(LOGISTIC, *large, technique="holdout").out_of_sample.predictions.take(slice(1000))

    def loop() -> Any:
        samples = np.random.default_rng(0).integers(1000, size=(1000, 1000))
        scores = [roc_auc_score(stored.truth[rows], stored.probabilities[rows, 1]) for rows in samples]
        return np.quantile(scores, [0.025, 0.975])

    ours = partial(bootstrap_interval, get_metric("roc_auc"), stored, 1000, 0)
    yield (
        "Bootstrap interval of AUC, 1,000 rounds of 1,000 predictions",
        "`roc_auc_score` loop",
        seconds(ours, 7),
        seconds(loop),
    )


def forest(folder: Path) -> Iterator[Row]:
    X, y = arrays(folder, "camel-1.2", 600)
    folds = list(make_plan(y, "binary", ValidationSettings(technique="kfold"), seed=0).resamples)

    def bare() -> Any:
        return [clone(FOREST).fit(X[train], y[train]).predict_proba(X[test]) for train, test in folds]

    ours = partial(validate, FOREST, X, y, technique="kfold")
    pairs = [(seconds(ours), seconds(bare)) for _ in range(3)]
    yield "10 folds, 100-tree forest, 600 rows", "bare `fit` and `predict_proba`", *np.median(pairs, axis=0)


def evaluate(folder: Path) -> Iterator[Row]:
    data, names = load(folder, "telco_churn"), default_metrics("binary")
    plan = make_plan(data.y, "binary", ValidationSettings(), seed=0)
    rows = []
    for candidate in ("baseline", "naive_bayes", "logistic", "random_forest", "gradient_boosting"):
        model = build_estimator(Recipe(candidate=candidate), data.schema)
        metrics = [get_metric(name) for name in names]
        ours = seconds(lambda: fitter_for(model, data).run(plan, metrics).to_dict())  # noqa: B023
        theirs = seconds(partial(peer_validate, model, data.X, data.y, list(plan.resamples), names))
        rows.append((f"telco_churn, {plan.label}, `{candidate}`", "`cross_validate`", ours, theirs))
    yield from rows
    yield (
        "telco_churn, all five",
        "`cross_validate`",
        sum(row[2] for row in rows),
        sum(row[3] for row in rows),
    )


def cores(folder: Path) -> Iterator[Row]:
    X, y = arrays(folder, "prop-3", 3000)

    def on(n_jobs: int) -> float:
        work = partial(validate, FOREST, X, y, technique="bootstrap_oos(40)", n_jobs=n_jobs)
        return seconds(work, clock=time.perf_counter)

    first, again, alone = on(2), on(2), on(1)
    yield "40 forests, 3,000 rows, two cores, starting the processes (wall time)", "one core", first, alone
    yield "The same with the processes running (wall time)", "one core", again, alone


def simulated(rows: int) -> tuple[float, float]:
    """Seconds, and the peak gigabytes of the whole process."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 20))
    y = X @ rng.normal(0, 0.3, 20) + rng.logistic(size=rows) > 1
    tg.validate(LOGISTIC, X[:100], y[:100], technique="holdout")  # loads the modules
    with threadpool_limits(1):
        took = seconds(partial(validate, LOGISTIC, X, y, technique="bootstrap_oos(100)"))
    return took, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def million() -> None:
    print("\n| Rows by 20 features, 100 rounds, logistic | Seconds | Peak memory |\n| --- | --- | --- |")
    for rows in (100_000, 1_000_000):
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as fresh:
            took, memory = fresh.submit(simulated, rows).result()
        print(f"| {rows:,} | {took:.2f} | {memory:.2f} GB |", flush=True)


def main() -> None:
    parts = {"batched": batched, "forest": forest, "evaluate": evaluate, "cores": cores}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--only", default=",".join([*parts, "million"]))
    options = parser.parse_args()
    chosen = options.only.split(",")
    print("| Work | Peer | Ours | Peer's | Speed-up |\n| --- | --- | --- | --- | --- |")
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in (name for name in parts if name in chosen):
            for work, peer, ours, theirs in parts[name](options.data):
                ratio = f"{theirs / ours:,.0f}" if theirs > 10 * ours else f"{theirs / ours:.2f}"
                print(f"| {work} | {peer} | {ours:.3g} s | {theirs:.3g} s | {ratio}x |", flush=True)
    if "million" in chosen:
        million()


if __name__ == "__main__":
    main()
