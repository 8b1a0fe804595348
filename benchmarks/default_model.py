"""The default `select` beside CatBoost and FLAML: error on unseen rows, and CPU time on one thread.

python benchmarks/default_model.py [--data FOLDER] --part held_out [--splits 3] [--flaml]
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import default_model_peers as peers
import default_model_tables as tables
import truegauge as tg
from data_folder import DATA
from default_model_tables import Problem

PARTS = {
    "tuned_on": tables.TUNED_ON,
    "held_out": tables.HELD_OUT,
    "in_time": list(tables.IN_TIME),
    "large": tables.LARGE,
}


def ours(train: Problem, test: Problem, seed: int, time_column: str | None) -> dict[str, Any]:
    options: dict[str, Any] = {"task": train.task, "seed": seed}
    options |= {"times": train.X[time_column].to_numpy()} if time_column else {}
    options |= {"regression": {"interval": 0.9}, "binary": {"positive": 1}}.get(train.task, {})
    start = time.process_time()
    selection = tg.select(train.X, train.y, **options)
    found = {"seconds": time.process_time() - start, "winner": selection.winner.name}
    if train.task != "regression":
        chances = selection.predict_proba(test.X).sort_index(axis=1)
        return found | {"error": peers.error(test, chances.to_numpy(), chances.columns.to_numpy())}
    said = selection.predict_interval(test.X)
    held = float(((said.low <= test.y) & (test.y <= said.high)).mean())
    return found | {"error": peers.error(test, said.prediction.to_numpy()), "held": held}


def remembered(file: Path | None, key: str, measure: Callable[[], Any]) -> Any:
    known = json.loads(file.read_text()) if file and file.exists() else {}
    if key not in known:
        known[key] = measure()
        if file:
            file.write_text(json.dumps(known))
    return known[key]


def measure(name: str, options: argparse.Namespace) -> list[dict[str, Any]]:
    problem, in_time, runs = tables.load(options.data, name), options.part == "in_time", []
    for number in range(options.splits):
        train, test = tables.split(problem, name, number, in_time=in_time)
        key, time_column = f"{name} {number} {in_time}", tables.IN_TIME[name] if in_time else None
        run = remembered(options.ours, key, partial(ours, train, test, number, time_column))
        error, seconds = remembered(options.peers, f"catboost {key}", partial(peers.catboost, train, test))
        run |= {"table": name, "rows": len(train.y), "catboost": error, "catboost_seconds": seconds}
        if options.flaml:
            rival = partial(peers.flaml, train, test, run["seconds"])
            run["flaml"], run["flaml_seconds"] = remembered(options.peers, f"flaml {key}", rival)
        runs.append(run)
    return runs


def geometric(ratios: pd.Series) -> float:
    return float(np.exp(np.log(ratios).mean()))


def line(runs: pd.DataFrame) -> str:
    ratios = [
        f"{geometric(runs.error / runs[peer]):.3f}" if peer in runs else "" for peer in ("catboost", "flaml")
    ]
    cells = [
        runs.table[0],
        f"{runs.rows[0]:,}",
        ", ".join(runs.winner.unique()),
        f"{runs.error.mean():.4g}",
        *ratios,
        f"{runs.seconds.mean():.1f}",
        f"{runs.catboost_seconds.mean():.1f}",
        f"{runs.held.mean():.1%}" if "held" in runs else "",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--part", choices=PARTS, default="held_out")
    parser.add_argument("--tables", help="comma-separated names, in place of the part's")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--flaml", action="store_true", help="give FLAML as many seconds as we took")
    parser.add_argument("--peers", type=Path, help="a JSON file that keeps the peers' results between runs")
    parser.add_argument("--ours", type=Path, help="the same for ours, to resume a run")
    options = parser.parse_args()
    print("| Table | Rows | Winners | Error | ÷ CatBoost | ÷ FLAML | CPU s | CatBoost's | Intervals hold |")
    print("| --- " * 9 + "|")
    found = []
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        tg.select(np.arange(60.0)[:, None], np.arange(60) % 2)  # loads the modules
        for name in options.tables.split(",") if options.tables else PARTS[options.part]:
            found.append(pd.DataFrame(measure(name, options)))
            print(line(found[-1]), flush=True)
    runs = pd.concat(found)
    for peer in (name for name in ("catboost", "flaml") if name in runs):
        ratios = (runs.error / runs[peer]).groupby(runs.table).agg(geometric)
        print(
            f"\nAgainst {peer}: error {geometric(ratios):.3f}x, "
            f"at worst {ratios.max():.3f}x ({ratios.idxmax()}); "
            f"CPU time {runs.seconds.sum() / runs[f'{peer}_seconds'].sum():.2f}x."
        )


if __name__ == "__main__":
    main()
