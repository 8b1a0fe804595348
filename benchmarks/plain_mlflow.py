"""Rows on which a registered version answers differently in plain MLflow than in `predict`, on every table.

python benchmarks/plain_mlflow.py [--data FOLDER] [--tables NAMES]
"""

import argparse
import io
import json
import os
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd

from data_folder import DATA
from selection_data import catalogue
from streams import STREAMS, table
from truegauge.config.data import DataSettings
from truegauge_flows.cli import run
from truegauge_flows.local.prefect_server import prefect_server
from truegauge_tasks.sources.read import read_table

TRAINING_ROWS = 1500
EXPERIMENTS = {
    "cookie_cats.csv": {"target": "retention_7", "id": "userid"},
    "hillstrom.csv.gz": {"target": "visit", "ignore": ["conversion", "spend"]},
    "asos.csv": {"target": "time_since_start"},
    "adsmart.csv": {"target": "yes", "ignore": ["no"]},
    "upworthy_counts.csv": {"target": "clicks"},
}


def command(*arguments):
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        assert run(list(arguments)) == 0, errors.getvalue()


def differing(name, flags, data):
    """Of all rows, when pandas reads the file as text and when it guesses the types."""
    import mlflow

    settings = DataSettings.parse(**flags)
    cells = read_table(flags["source"], settings, folder=data, expect=settings.named_columns)
    cells.to_csv("all.csv", index=False)
    cells.iloc[:: max(len(cells) // TRAINING_ROWS, 1)].to_csv("history.csv", index=False)
    columns = "".join(
        f"{key} = {json.dumps(value)}\n"
        for key, value in (flags | {"source": "history.csv", "header": True}).items()
    )
    Path("truegauge.toml").write_text(f'name = "{name}"\n[data]\n{columns}')
    command("evaluate", "--candidates", "gradient_boosting", "--technique", "holdout")
    command("promote", "1")  # where a leak blocks it
    command("predict", "all.csv", "--output", "scores.parquet")
    ours = pd.read_parquet("scores.parquet")
    mlflow.set_tracking_uri(f"sqlite:///{Path.cwd()}/.truegauge/mlflow.db")
    model = mlflow.pyfunc.load_model(f"models:/{name}@champion")
    counts = []
    for options in ({"dtype": str, "keep_default_na": False}, {}):
        try:
            theirs = model.predict(pd.read_csv("all.csv", **options))
        except ValueError as error:
            counts.append(f"refused: {str(error).partition(',')[0]}")
        else:
            counts.append(int(np.any(theirs.to_numpy() != ours[theirs.columns].to_numpy(), axis=1).sum()))
    return [name, len(ours), *counts]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--tables", help="only these, with commas between")
    options = parser.parse_args()
    data = options.data.resolve()
    tables = catalogue(data)
    tables |= {
        f"{name}-stream": {"source": f"streams/{each.file}", **each.columns} for name, each in STREAMS.items()
    }
    tables |= {
        file.partition(".")[0]: {"source": f"experiments/{file}", **flags}
        for file, flags in EXPERIMENTS.items()
    }
    chosen = options.tables.split(",") if options.tables else tables
    with tempfile.TemporaryDirectory() as folder, chdir(folder), prefect_server():
        rows = [differing(name, tables[name], data) for name in chosen]
    table("Rows that differ", ["Table", "Rows", "Read as text", "Read with pandas' defaults"], rows)
    print(f"\n{len(rows)} tables, {sum(row[1] for row in rows):,} rows")


if __name__ == "__main__":
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    main()
