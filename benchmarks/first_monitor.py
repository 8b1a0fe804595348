"""A first `monitor` over logged predictions, beside NannyML on the same files, as whole processes.

python benchmarks/first_monitor.py --nannyml PYTHON [--rows 2000000] [--only NAMES]
"""

import argparse
import os
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from online import run
from streams import table

WINDOW, REFERENCE_ROWS = 5000, 50_000


class Case(NamedTuple):
    classes: int  # 0 for a regression
    columns: int = 20
    share_of_rows: float = 1


CASES = {
    "binary": Case(2),
    "regression": Case(0),
    "five-classes": Case(5),
    "200-columns": Case(2, columns=200, share_of_rows=0.25),
}
PROJECT = """\
name = "logged"
[data]
target = "y"
id = "id"
ignore = {ignored}
[production]
source = "incoming"
reference = "reference.parquet"
prediction = {prediction}
window = {window}
"""
# Six scores, univariate drift and missing values, with its defaults.
NANNYML = """\
import sys, nannyml, pandas
classes, window = map(int, sys.argv[1:])
reference, rows = pandas.read_parquet("reference.parquet"), pandas.read_parquet("incoming/rows.parquet")
features = [name for name in rows if name[0] == "x"]
scores = dict(metrics=["roc_auc", "f1", "precision", "recall", "specificity", "accuracy"])
if classes == 2:
    scores.update(problem_type="classification_binary", y_pred_proba="p")
elif classes:
    chances = {at: f"p{at}" for at in range(classes)}
    scores.update(problem_type="classification_multiclass", y_pred_proba=chances)
else:
    scores = dict(problem_type="regression", metrics=["mae", "mape", "mse", "msle", "rmse", "rmsle"])
for calculator in (
    nannyml.PerformanceCalculator(y_true="y", y_pred="predicted", chunk_size=window, **scores),
    nannyml.UnivariateDriftCalculator(column_names=features, chunk_size=window),
    nannyml.MissingValuesCalculator(column_names=features, chunk_size=window),
):
    found = calculator.fit(reference).calculate(rows).to_df()
    assert len(found) == (len(reference) + len(rows)) // window
"""


def logged_rows(case: Case, count: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, case.columns)).round(4)
    rows = pd.DataFrame(X).add_prefix("x").assign(id=[f"{seed}-{row}" for row in range(count)])
    signal = X[:, :5].sum(axis=1) / 2
    if case.classes == 0:
        return rows.assign(y=20 + signal + random.normal(size=count), predicted=20 + signal)
    if case.classes == 2:
        y = signal + random.logistic(size=count) > 0
        return rows.assign(y=y.astype(int), p=expit(signal), predicted=(signal > 0).astype(int))
    logits = X[:, : case.classes]
    chances = {f"p{at}": column for at, column in enumerate(softmax(logits, axis=1).T)}
    y = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return rows.assign(y=y, predicted=logits.argmax(axis=1), **chances)


def write_project(folder: Path, case: Case, count: int) -> None:
    (folder / "incoming").mkdir(parents=True)
    logged_rows(case, REFERENCE_ROWS, seed=0).to_parquet(folder / "reference.parquet")
    logged_rows(case, count, seed=1).to_parquet(folder / "incoming" / "rows.parquet")
    by_class = "{ " + ", ".join(f'{at} = "p{at}"' for at in range(case.classes)) + " }"
    prediction = {0: '"predicted"', 2: '"p"'}.get(case.classes, by_class)
    ignored = ["predicted"] if case.classes else []
    (folder / "truegauge.toml").write_text(
        PROJECT.format(prediction=prediction, ignored=ignored, window=WINDOW)
    )


def compare(folder: Path, case: Case, options: argparse.Namespace) -> list[str]:
    count = int(options.rows * case.share_of_rows)
    with ProcessPoolExecutor(1) as writer:  # a child starts with its parent's peak memory on its account
        writer.submit(write_project, folder, case, count).result()
    ours, theirs = [], []
    for _ in range(options.repeats):
        shutil.rmtree(folder / ".truegauge", ignore_errors=True)
        ours.append(run(folder, "truegauge", "monitor"))
        assert f"Windows closed: {count // WINDOW:,}." in (folder / "log").read_text()
        theirs.append(run(folder, options.nannyml, "-I", "-c", NANNYML, str(case.classes), str(WINDOW)))
    (seconds, memory), (peers_seconds, peers_memory) = np.median([ours, theirs], axis=1)
    figures = f"{seconds:.1f}", f"{peers_seconds:.1f}", f"{peers_seconds / seconds:.2f}"
    return [f"{count:,}", *figures, f"{memory:.2f}", f"{peers_memory:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nannyml", required=True, help="a Python interpreter that has NannyML")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default=",".join(CASES))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        os.environ.update(PREFECT_HOME=str(root / "prefect"), NML_DISABLE_USAGE_LOGGING="1")
        write_project(root / "first", CASES["binary"], WINDOW)
        run(root / "first", "truegauge", "monitor")  # Prefect makes its database once on a machine
        lines = [[name, *compare(root / name, CASES[name], options)] for name in options.only.split(",")]
    table("A first monitor", ["", "Rows", "Seconds", "NannyML's", "As fast", "Peak GB", "NannyML's"], lines)


if __name__ == "__main__":
    main()
