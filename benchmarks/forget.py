"""The time that `forget` takes in a large store, against a VACUUM of that store.

python benchmarks/forget.py [--rows 1000000] [--ids 1000]
"""

import argparse
import os
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import pandas as pd

from online import REPEATS, new_project, run
from scale import write_parquet
from streams import table
from truegauge_tasks.commands.erasure.forget import forget
from truegauge_tasks.commands.erasure.request import ErasureRequest
from truegauge_tasks.project import load_project
from truegauge_tasks.run.workspace import Workspace


def timed(job: Callable[[], object]) -> tuple[float, float]:
    """Wall and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    job()
    return time.perf_counter() - wall, time.process_time() - cpu


def vacuum(file: Path) -> None:
    with closing(sqlite3.connect(file)) as db:
        db.execute("VACUUM")


def measure(folder: Path, count: int) -> None:
    """The ids are spread over all batches. The first turn loads the libraries, and does not count."""
    project = load_project(folder)
    ids = pd.read_parquet(folder / "incoming" / "rows.parquet", columns=["id"])["id"]
    chosen, turns = ids.sample(count * (REPEATS + 1), random_state=0).tolist(), []
    for start in range(0, len(chosen), count):
        erase = partial(forget, Workspace(project), ErasureRequest(chosen[start : start + count]))
        turns.append([*timed(erase), *timed(partial(vacuum, project.store_file))])
    wall, cpu, plain_wall, plain_cpu = map(statistics.median, zip(*turns[1:], strict=True))
    clocks = {"Wall": (wall, plain_wall), "CPU": (cpu, plain_cpu)}
    table(
        f"{count:,} ids of {len(ids):,} rows, in {project.store_file.stat().st_size / 1e6:.0f} MB",
        ["Clock", "`forget`, s", "`VACUUM`, s", "Ratio"],
        [
            [name, f"{ours:.2f}", f"{plain:.2f}", f"{ours / plain:.1f}"]
            for name, (ours, plain) in clocks.items()
        ],
    )


def large_project(root: Path, rows: int) -> Path:
    folder = new_project(root, "forget")
    write_parquet(folder / "incoming" / "rows.parquet", rows)
    with (folder / "truegauge.toml").open("a") as settings:
        settings.write("window = 50000\n[retrain]\non_alarm = false\n")
    run(folder, "truegauge", "monitor")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--ids", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PREFECT_HOME"] = f"{scratch}/prefect"
        measure(large_project(Path(scratch), options.rows), options.ids)


if __name__ == "__main__":
    main()
