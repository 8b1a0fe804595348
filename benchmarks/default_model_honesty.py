"""Whether the default selection's 95% interval holds its winner's true score, and its AUC on random labels.

python benchmarks/default_model_honesty.py [--data FOLDER] [--draws 12]
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import default_model_tables as tables
import truegauge as tg
from data_folder import DATA
from default_model import remembered
from default_model_peers import error
from default_model_tables import Problem

TABLES = ["telco_churn", "adult", "JM1", "bike", "hotel", "census", "metro", "elec2"]
SIZES = (300, 1200)
_TESTED = 10_000


def draw(problem: Problem, rows: int, seed: int) -> dict[str, float]:
    order = np.random.default_rng([rows, seed]).permutation(len(problem.y))
    train, test = problem.take(order[:rows]), problem.take(order[rows : rows + _TESTED])
    if problem.task == "regression":
        selection = tg.select(train.X, train.y, task="regression", seed=seed)
        truth = error(test, selection.predict(test.X))
    else:
        selection = tg.select(train.X, train.y, positive=1, seed=seed)
        truth = 1 - error(test, selection.predict_proba(test.X).to_numpy())
    estimate = selection.estimate
    return {"value": estimate.value, "low": estimate.low, "high": estimate.high, "truth": truth}


def on_random_labels(problem: Problem, seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    X = problem.take(rng.permutation(len(problem.y))[: SIZES[0]]).X
    selection = tg.select(X, rng.integers(2, size=len(X)), seed=seed)
    blend = next(each for each in selection.candidates if each.name == "blend")
    return {
        "best score": selection.winner.metrics["roc_auc"].value,
        "blend's score": blend.metrics["roc_auc"].value,
        "reported estimate": selection.estimate.value,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--draws", type=int, default=12, help="for each table and size")
    parser.add_argument("--ours", type=Path, help="a JSON file that keeps the results, to resume a run")
    options = parser.parse_args()
    draws, random = [], []
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for number, name in enumerate(TABLES):
            problem = tables.load(options.data, name)
            for seed in range(number * 1000, number * 1000 + options.draws):
                for rows in SIZES:
                    found = remembered(
                        options.ours, f"{name} {rows} {seed}", partial(draw, problem, rows, seed)
                    )
                    draws.append(found | {"rows": rows})
                if seed % 3 == 0:
                    random.append(
                        remembered(options.ours, f"{seed}", partial(on_random_labels, problem, seed))
                    )
    runs = pd.DataFrame(draws)
    runs["held"] = runs.truth.between(runs.low, runs.high)
    print("| Rows | Selections | Interval holds the truth |\n| --- | --- | --- |")
    for rows, some in [*runs.groupby("rows"), ("all", runs)]:
        print(f"| {rows} | {len(some)} | {some.held.mean():.1%} |")
    print(f"\nAUC on random labels, over {len(random)} selections:")
    for name, values in pd.DataFrame(random).items():
        print(f"{name}: {values.mean():.3f} ± {values.sem():.3f}")


if __name__ == "__main__":
    main()
