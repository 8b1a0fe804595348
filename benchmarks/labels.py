"""Scores from some of the labels, on real predictions whose labels are all known and then hidden.

python benchmarks/labels.py [worth] [coverage] [others] [--cache FOLDER] [--runs N] [--tuned-on]
"""

import warnings
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import truegauge as tg
from data_folder import DATA
from frozen_models import frozen
from streams import table
from truegauge.arrays import Array
from truegauge.metrics.metric import Batch
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric
from truegauge.metrics.score import score_batch
from truegauge.metrics.thresholds import choose_threshold, flagged_by
from truegauge.validation.drawing import draw_evenly
from truegauge.validation.spread import line_up

TUNED_ON, HELD_OUT = ["elec2", "bank", "postgres", "bugzilla"], ["hotel", "jdt", "census"]
METRICS = ["accuracy", "precision", "recall", "f1", "roc_auc", "average_precision", "brier", "log_loss"]
LABELS, RARE, ROWS = 300, 0.02, 5000


@dataclass(frozen=True)
class Pool:
    name: str
    rare: bool
    rows: Predictions
    threshold: float

    def value(self, metric: str, rows: Array | slice = slice(None), chances: Array | None = None) -> float:
        labelled = self.rows.take(rows).by_chance(None if chances is None else chances[rows])
        return float(score_batch(get_metric(metric), Batch.of(labelled))[0])


def pools(names: list[str], data: Path, cache: Path | None) -> Iterator[Pool]:
    """A model from the start of each stream, at the threshold that gave it the best F1 there."""
    for name in names:
        model = frozen(name, data, cache)
        rows, before = model.predictions, model.reference().labelled().predictions
        yield _pool(name, False, rows, before)
        kept = RARE / (1 - RARE) * (1 - rows.truth.mean()) / rows.truth.mean()
        stays = (rows.truth == 0) | (np.random.default_rng(0).random(len(rows)) < kept)
        before = replace(_rarer(before, kept), weights=np.where(before.truth == 1, kept, 1))
        yield _pool(f"{name} at 2%", True, _rarer(rows.take(stays), kept), before)


def _rarer(rows: Predictions, kept: float) -> Predictions:
    odds = rows.probabilities * [1, kept]
    return replace(rows, probabilities=odds / odds.sum(axis=1, keepdims=True))


def _pool(name: str, rare: bool, rows: Predictions, before: Predictions) -> Pool:
    threshold = choose_threshold(before, "f1")
    return Pool(name, rare, flagged_by(rows, threshold), threshold)


def mammography(data: Path) -> Pool:
    frame = pd.read_csv(data / "tables" / "mammography.csv.gz", header=None)
    y = (frame.pop(6) == "'1'").to_numpy(np.intp)
    model, folds = (
        HistGradientBoostingClassifier(random_state=0),
        StratifiedKFold(shuffle=True, random_state=0),
    )
    rows = Predictions(y, y, cross_val_predict(model, frame, y, cv=folds, method="predict_proba"), None, 2)
    return _pool("mammography", True, rows, rows)


def prediction_powered(pool: Pool, labelled: Array) -> tuple[float, float]:
    """ppi_py's accuracy and recall, with its tuned weight. Recall is a ratio of two of its means."""
    from ppi_py import ppi_mean_pointestimate

    def mean(values: Array, expected: Array) -> float:
        return ppi_mean_pointestimate(values[labelled], expected[labelled], expected[~labelled]).item()

    y, flagged, positive = pool.rows.truth * 1.0, pool.rows.predicted, pool.rows.probabilities[:, 1]
    accuracy = mean(1.0 * (y == flagged), np.where(flagged, positive, 1 - positive))
    found, positives = mean(y * flagged, positive * flagged), mean(y, positive)
    return accuracy, float(np.clip(found / positives, 0, 1)) if positives > 0 else np.nan


def worth(pool: Pool, runs: int) -> dict[str, float]:
    """The mean squared error of a random sample, over that of as many chosen labels."""
    random, theirs = np.random.default_rng(0), []
    for _ in range(runs):
        labelled = np.zeros(len(pool.rows), bool)
        labelled[random.choice(len(labelled), LABELS, replace=False)] = True
        theirs.append([pool.value("f1", np.flatnonzero(labelled)), *prediction_powered(pool, labelled)])
    cases = {"F1": "f1", "Accuracy, ppi_py": "accuracy", "Recall, ppi_py": "recall"}
    found = {}
    for (title, metric), rival in zip(cases.items(), np.transpose(theirs), strict=True):
        errors = np.array([rival, _from_chosen(pool, metric, runs)]) - pool.value(metric)
        their_error, our_error = np.nanmean(errors**2, axis=1)
        found[title] = their_error / our_error
    return found


def _from_chosen(pool: Pool, metric: str, runs: int) -> list[float]:
    """The chances are the same in every run, so only the draw is repeated."""
    plan = tg.sample(pool.rows.probabilities[:, 1], rows=LABELS, metric=metric, threshold=pool.threshold)
    chances, random = plan["label_chance"].to_numpy(), np.random.default_rng(1)
    order = line_up(pool.rows, random)
    draws = (np.flatnonzero(draw_evenly(chances, order, random)) for _ in range(runs))
    return [pool.value(metric, chosen, chances) for chosen in draws]


def intervals(pool: Pool, runs: int) -> Iterator[dict[str, object]]:
    """Each run takes 5,000 rows with replacement, so the whole pool gives the truth."""
    random, truth = np.random.default_rng(0), {metric: pool.value(metric) for metric in METRICS}
    for seed in range(runs):
        rows = pool.rows.take(random.integers(len(pool.rows), size=ROWS))
        positive = rows.probabilities[:, 1]
        chances = np.where(positive >= np.quantile(positive, 0.9), 0.1, 1)
        designs = [("declined", METRICS, random.random(ROWS) < chances, chances, np.nan)]
        for metric in METRICS:
            plan = tg.sample(positive, rows=LABELS, metric=metric, threshold=pool.threshold, seed=seed)
            designs.append(("chosen", [metric], plan["chosen"], plan["label_chance"], plan.attrs["margin"]))
        everything = tg.score(rows.truth, positive, metrics=METRICS, threshold=pool.threshold)
        for design, metrics, labelled, chances, margin in designs:
            y = np.where(labelled, rows.truth, np.nan)
            if np.nansum(y) == 0:
                continue
            with warnings.catch_warnings(record=True, action="always") as warned:
                scored = tg.score(
                    y, positive, metrics=metrics, threshold=pool.threshold, label_chance=chances
                )
            for metric in metrics:
                found = scored[metric]
                if np.isfinite(found.value):
                    yield {
                        "pool": pool.name,
                        "case": f"{design}{', 2%' if pool.rare else ''}",
                        "metric": metric,
                        "covers": 100 * (found.low <= truth[metric] <= found.high),
                        "error": found.value - everything[metric].value,
                        "width": (found.high - found.low) / 2 / (margin or np.nan),
                        "warned": bool(warned),
                    }


def other_tasks(name: str, rows: Predictions, runs: int) -> Iterator[dict[str, object]]:
    """Coverage for a regression or several classes. The tenth of the highest or surest is declined."""
    random, task = np.random.default_rng(0), "multiclass" if rows.n_classes else "regression"
    predictions = pd.DataFrame(rows.outputs) if rows.n_classes else pd.Series(rows.predicted)
    for metric in ["accuracy", "f1_macro", "log_loss"] if rows.n_classes else ["rmse", "mae", "r2"]:
        truth = tg.score(rows.truth, predictions, metrics=metric, task=task)[metric].value
        for seed in range(runs):
            taken = random.integers(len(rows), size=ROWS)
            said, top = predictions.iloc[taken].reset_index(drop=True), rows.outputs[taken].max(axis=1)
            plan = tg.sample(said, rows=LABELS, metric=metric, seed=seed)
            let_through = np.where(top > np.quantile(top, 0.9), 0.1, 1)
            for design, labelled, chances in [
                ("chosen", plan["chosen"], plan["label_chance"]),
                ("declined", random.random(ROWS) < let_through, let_through),
            ]:
                y = np.where(labelled, rows.truth[taken], np.nan)
                found = tg.score(y, said, metrics=metric, task=task, label_chance=chances)[metric]
                covers = 100 * (found.low <= truth <= found.high)
                yield {"metric": f"{name}, {metric}", "case": design, "covers": covers}


def show(title: str, frame: pd.DataFrame, digits: int) -> None:
    table(title, ["", *frame.columns], frame.round(digits).reset_index().to_numpy().tolist())


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["worth", "coverage", "others"])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--tuned-on", action="store_true", help="the streams that chose the constants")
    options = parser.parse_args()
    every = list(pools(TUNED_ON if options.tuned_on else HELD_OUT, options.data, options.cache))
    every += [] if options.tuned_on else [mammography(options.data)]
    if "worth" in options.parts:
        found = pd.DataFrame([worth(pool, options.runs) for pool in every], [pool.name for pool in every])
        means = np.exp(np.log(found).groupby(["2%" if pool.rare else "as they are" for pool in every]).mean())
        show("Random labels that a chosen one is worth, and geometric means", pd.concat([found, means]), 2)
    if "coverage" in options.parts:
        found = pd.DataFrame([line for pool in every for line in intervals(pool, options.runs)])
        show("Coverage of 95% intervals", found.pivot_table("covers", "metric", "case"), 1)
        show("Coverage by pool", found.pivot_table("covers", "pool", "case"), 1)
        declined = found[found["case"].str.startswith("declined")]
        bias = declined.pivot_table("error", "pool", "metric")[["average_precision", "recall", "roc_auc"]]
        show("Bias with the top tenth declined, and one in ten of those let through", bias, 4)
        show("Real over forecast width, median", found.pivot_table("width", "metric", "case", "median"), 2)
        print(f"\nWarned of lopsided labels: {found['warned'].mean():.2%}")
    if "others" in options.parts:
        models = {name: frozen(name, options.data, options.cache) for name in ["bike", "metro", "outdoor"]}
        lines = [
            line
            for name, each in models.items()
            for line in other_tasks(name, each.predictions, options.runs)
        ]
        show("Coverage beyond two classes", pd.DataFrame(lines).pivot_table("covers", "metric", "case"), 1)


if __name__ == "__main__":
    main()
