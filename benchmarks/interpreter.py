"""`predict` with a model in another interpreter, against that interpreter scoring the file itself.

    python benchmarks/interpreter.py OLD_PYTHON

OLD_PYTHON has the packages of .ci/old-environment.txt. Both sides read a file, score it with a pipeline of an
encoder and 100 boosted trees, and write Parquet. Start-up is the same command on ten rows, and is subtracted.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

TRUEGAUGE = [sys.executable, "-c", "from truegauge_flows.cli import main; main()"]
TRAIN = """
import mlflow, pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

X = pd.read_csv("reference.csv")
y = X.pop("y")
encode = make_column_transformer((OrdinalEncoder(), list(X.select_dtypes(object))), remainder="passthrough")
model = make_pipeline(encode, HistGradientBoostingClassifier(early_stopping=False)).fit(X, y)
mlflow.sklearn.save_model(model, "model", pip_requirements=[])
"""
SCORE = """
import sys, mlflow, pandas as pd

X = (pd.read_csv if sys.argv[1].endswith(".csv") else pd.read_parquet)(sys.argv[1])
shares = mlflow.sklearn.load_model("model").predict_proba(X)[:, 1]
pd.DataFrame({"prediction": shares > 0.5, "probability": shares}).to_parquet("theirs.parquet")
"""


def table(count):
    """Twelve numbers and four columns of words."""
    random = np.random.default_rng(count)
    numbers = pd.DataFrame(random.normal(size=(count, 12)).round(3)).add_prefix("number")
    words = pd.DataFrame(random.choice([f"word{n}" for n in range(20)], (count, 4))).add_prefix("word")
    return numbers.join(words)


def cost(command):
    """The CPU seconds of a command with its children, and the peak megabytes of the largest of them."""
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(python, count):
    rows = table(5000)
    rows.assign(y=(rows["number0"] + rows["number1"] ** 2 > 1).astype(int)).to_csv(
        "reference.csv", index=False
    )
    subprocess.run([python, "-c", TRAIN], check=True)
    Path("truegauge.toml").write_text('[data]\ntarget = "y"\n')
    cost([*TRUEGAUGE, "adopt", "model", "--python", python, "--reference", "reference.csv"])
    sizes = (10, count // 2, count)
    # In a process of its own, since a child's peak memory starts from that of its parent.
    subprocess.run([sys.executable, __file__, python, "--write", *map(str, sizes)], check=True)
    for kind in ("csv", "parquet"):
        start, half, whole = (
            cost([*TRUEGAUGE, "predict", f"{size}.{kind}", "--output", "ours.parquet"]) for size in sizes
        )
        own_start, own = (cost([python, "-c", SCORE, f"{size}.{kind}"]) for size in (10, count))
        ours, theirs = (pd.read_parquet(f"{whose}.parquet")["probability"] for whose in ("ours", "theirs"))
        yield {
            "file": kind,
            "seconds": whole[0] - start[0],
            "own seconds": own[0] - own_start[0],
            "ratio": (whole[0] - start[0]) / (own[0] - own_start[0]),
            "start-up": start[0],
            "MB at half": half[1],
            "MB": whole[1],
            "own MB": own[1],
            "rows that differ": int((abs(ours - theirs) > 1e-9).sum()),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--write", type=int, nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for size in arguments.write or ():
        table(size).to_csv(f"{size}.csv", index=False)
        table(size).to_parquet(f"{size}.parquet")
    if not arguments.write:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            print(pd.DataFrame(measure(arguments.python, arguments.rows)).round(2).to_string(index=False))
