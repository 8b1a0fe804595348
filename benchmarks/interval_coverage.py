"""How often each technique's 95% interval holds the score on unseen rows, on real tables.

python benchmarks/interval_coverage.py [--data FOLDER] [--draws 20] [--seed 0] [--save FILE.csv]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from data_folder import DATA
from selection_data import catalogue
from truegauge.config.data import DataSettings
from truegauge.config.validation import ValidationSettings
from truegauge.data.build import build_dataset
from truegauge.data.dataset import Dataset
from truegauge.metrics.registry import get_metric
from truegauge.models.recipe import Recipe
from truegauge.selection.building import build_estimator
from truegauge.validation.engine import Validation, prepare
from truegauge.validation.plan import make_plan
from truegauge_tasks.sources.read import read_table

STREAMS: dict[str, dict[str, Any]] = {
    "elec2": {"source": "streams/elec2.csv.gz", "target": "class", "ignore": ["date"]},
    "jit_postgres": {
        "source": "streams/jit_postgres.csv",
        "target": "bug",
        "time": "commitdate",
        "id": "transactionid",
    },
    "bike_hour": {
        "source": "streams/bike_hour.csv",
        "target": "cnt",
        "ignore": ["instant", "dteday", "casual", "registered"],
    },
    "beijing_pm25": {"source": "streams/beijing_pm25.csv", "target": "pm2.5", "ignore": ["No", "year"]},
}
TABLES = ["JM1", "eclipse-3.0", "prop-5", "telco_churn", "adult", "bike_hour", "beijing_pm25"]
METRICS = {"binary": ["roc_auc", "brier", "log_loss", "accuracy", "f1"], "regression": ["rmse", "mae", "r2"]}
CANDIDATES = {"binary": ["logistic", "naive_bayes"], "regression": ["ridge"]}
SIZES = (300, 1500)
TECHNIQUES = ["holdout", "repeated_holdout", "kfold", "repeated_kfold", "leave_one_out"]
BOOTSTRAPS = ["bootstrap_oos", "bootstrap_632", "bootstrap_632plus", "bootstrap_optimism"]
HISTORY, NEXT = 4000, 200

Record = dict[str, Any]


def load(folder: Path, name: str) -> Dataset:
    settings = DataSettings.parse(**(catalogue(folder) | STREAMS)[name])
    table = read_table(str(settings.source), settings, folder=folder, expect=settings.named_columns)
    return build_dataset(table, settings)


def runner(data: Dataset, candidate: str, seed: int) -> Any:
    """A function from a technique, or from given training rows, to a Validation."""
    task, estimator = data.schema.task, build_estimator(Recipe(candidate=candidate), data.schema)
    if candidate == "random_forest":
        estimator.set_params(model__n_estimators=10)
    fitter = prepare(estimator, data.X, data.y, n_classes=len(data.schema.classes))

    def run(technique: str = "auto", resamples: Any = None) -> Validation:
        plan = make_plan(
            data.y, task, ValidationSettings(technique=technique), seed=seed, resamples=resamples
        )
        return fitter.run(plan, [get_metric(name, task) for name in METRICS[task]])

    return run


def records(result: Validation, truth: Validation, draw: int, **keys: Any) -> Iterator[Record]:
    for name, scores in truth.scores.items():
        yield {
            "technique": result.technique,
            "metric": name,
            "truth": scores[draw],
            **vars(result[name]),
            **keys,
        }


def shuffled(data: Dataset, table: str, candidate: str, size: int, draws: int, seed: int) -> Iterator[Record]:
    rng = np.random.default_rng([seed, size])
    samples = [np.sort(rng.choice(len(data), size, replace=False)) for _ in range(draws)]
    truth = runner(data, candidate, seed)(resamples=samples)
    for draw, sample in enumerate(samples):
        run = runner(data.take(sample), candidate, seed + draw)
        if candidate == "random_forest":
            results = [run("bootstrap_oos(25)")]
        else:
            bootstrap = run("bootstrap_optimism")
            results = [bootstrap.as_technique(name) for name in BOOTSTRAPS]
            results += [run(name) for name in TECHNIQUES if name != "leave_one_out" or size == SIZES[0]]
        for result in results:
            yield from records(result, truth, draw, table=table, candidate=candidate, rows=size)


def in_time(data: Dataset, table: str, candidate: str) -> Iterator[Record]:
    for start in range(0, len(data) - HISTORY - NEXT, 2 * NEXT):
        stretch = data.take(slice(start, start + HISTORY + NEXT))
        truth = runner(stretch, candidate, 0)(resamples=[np.arange(HISTORY)])
        result = runner(stretch.take(slice(HISTORY)), candidate, 0)("rolling")
        yield from records(result, truth, 0, table=table, candidate=candidate, rows=HISTORY)


def measure(folder: Path, draws: int, seed: int) -> Iterator[Record]:
    for table in TABLES:
        data = load(folder, table)
        for candidate in CANDIDATES[data.schema.task]:
            for size in SIZES:
                yield from shuffled(data, table, candidate, size, draws, seed)
        yield from shuffled(data, table, "random_forest", SIZES[0], draws, seed)
    for table in STREAMS:
        data = load(folder, table)
        yield from in_time(data, table, CANDIDATES[data.schema.task][0])


def show(found: pd.DataFrame, by: str) -> None:
    metrics = [name for names in METRICS.values() for name in names]
    print(f"\n| {by} | intervals | all | {' | '.join(metrics)} |\n|{' --- |' * (len(metrics) + 3)}")
    for name, rows in found.groupby(by, sort=False):
        shares = rows.groupby("metric").covered.mean()
        cells = [f"{shares[metric]:.0%}" if metric in shares else "" for metric in metrics]
        print(f"| {name} | {len(rows):,} | {rows.covered.mean():.1%} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", type=Path)
    options = parser.parse_args()
    everything = pd.DataFrame(measure(options.data, options.draws, options.seed))
    if options.save:
        everything.to_csv(options.save, index=False)
    found = everything.dropna(subset=["low", "truth"])
    found = found.assign(covered=found.truth.between(found.low, found.high))
    print(f"{len(everything) - len(found):,} of {len(everything):,} intervals or truths were undefined.")
    show(found[found.candidate != "random_forest"], "technique")
    for by in ("candidate", "rows", "table"):
        show(found[found.technique == "bootstrap_oos"], by)


if __name__ == "__main__":
    main()
