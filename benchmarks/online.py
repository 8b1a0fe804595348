"""What `monitor` and `evaluate` cost as whole commands: fixed cost, and growth with the store.

python benchmarks/online.py [--only fixed,growth]
"""

import argparse
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

import truegauge_tasks  # noqa: F401  (turns telemetry off for the commands below)

PROGRAMS = Path(sys.executable).parent
REPEATS = 5
ROWS_AN_HOUR = 200
PROJECT = """\
name = "{name}"
[data]
source = "history.csv"
target = "y"
id = "id"
[selection]
candidates = ["logistic"]
[production]
source = "incoming"
"""
BARE_FLOW = """\
import os, sys, mlflow
from prefect import flow

@flow
def bare():
    mlflow.set_tracking_uri(os.environ.get("MLFLOW_TRACKING_URI", "sqlite:///.truegauge/mlflow.db"))
    mlflow.set_experiment("bare")
    with mlflow.start_run():
        mlflow.log_metric("one", 1)
    mlflow.pyfunc.load_model(f"models:/{sys.argv[1]}@champion")

bare()
"""
_SEEDS = count()


def rows(size: int) -> pd.DataFrame:
    random = np.random.default_rng(seed := next(_SEEDS))
    X = random.normal(size=(size, 20)).round(4)
    y = (X[:, :5].sum(axis=1) / 2 + random.logistic(size=size) > 0).astype(int)
    return pd.DataFrame(X).add_prefix("x").assign(y=y, id=[f"{seed}-{row}" for row in range(size)])


def run(folder: Path, *command: str) -> tuple[float, float]:
    """Seconds, and the peak memory in GB."""
    started = time.perf_counter()
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([PROGRAMS / command[0], *command[1:]], cwd=folder, stdout=log, stderr=log)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit((folder / "log").read_text())
    return time.perf_counter() - started, usage.ru_maxrss / 2**20


def new_project(root: Path, name: str) -> Path:
    folder = root / name
    (folder / "incoming").mkdir(parents=True)
    (folder / "truegauge.toml").write_text(PROJECT.format(name=name))
    rows(5000).to_csv(folder / "history.csv", index=False)
    run(folder, "truegauge", "evaluate")
    return folder


def monitor(folder: Path, size: int) -> tuple[float, float]:
    if size:
        rows(size).to_csv(folder / "incoming" / f"{time.time_ns()}.csv", index=False)
    return run(folder, "truegauge", "monitor")


def evaluate(folder: Path) -> tuple[float, float]:
    rows(200).to_csv(folder / "history.csv", index=False)
    return run(folder, "truegauge", "evaluate")


def medians(jobs: dict[str, Callable[[], tuple[float, float]]]) -> dict[str, float]:
    """The jobs take turns, so that a change in load falls on all alike."""
    turns = [[job()[0] for job in jobs.values()] for _ in range(REPEATS)]
    return dict(zip(jobs, map(statistics.median, zip(*turns, strict=True)), strict=True))


def fixed_cost(root: Path, name: str) -> None:
    watched, trained = new_project(root, name), new_project(root, f"{name}-offline")
    seconds = medians(
        {
            "bare flow": lambda: run(watched, "python", "-c", BARE_FLOW, name),
            "monitor, nothing new": lambda: monitor(watched, 0),
            "monitor, 1,000 rows": lambda: monitor(watched, 1000),
            "evaluate, 200 rows": lambda: evaluate(trained),
        }
    )
    for job, taken in seconds.items():
        print(f"| {name} | {job} | {taken:.1f} | {taken / seconds['bare flow']:.2f} |", flush=True)


@contextmanager
def servers(root: Path) -> Iterator[None]:
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        prefect, mlflow = (str(listener.getsockname()[1]) for listener in (one, other))
    commands = [
        [PROGRAMS / "prefect", "server", "start", "--host", "127.0.0.1", "--port", prefect],
        [PROGRAMS / "mlflow", "server", "--host", "127.0.0.1", "--port", mlflow, "--workers", "1"],
    ]
    settings = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    started = [subprocess.Popen(c, cwd=root, env=settings, start_new_session=True, **quiet) for c in commands]
    urls = {
        "PREFECT_API_URL": f"http://127.0.0.1:{prefect}/api",
        "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{mlflow}",
    }
    try:
        for url in urls.values():
            wait_for(f"{url}/health")
        os.environ.update(urls)
        yield
    finally:
        for name, process in zip(urls, started, strict=True):
            os.environ.pop(name, None)
            os.killpg(process.pid, 15)
            process.wait()


def wait_for(url: str) -> None:
    for _ in range(600):
        with suppress(OSError), urllib.request.urlopen(url):
            return
        time.sleep(0.5)
    sys.exit(f"{url} does not answer")


def hourly_project(root: Path, name: str, hours: int) -> tuple[Path, Callable[[], tuple[float, float]]]:
    """One that has had a file and a window for each hour, and a job that monitors 1,000 more rows."""
    folder, clock = root / name, pd.Timestamp.now("UTC").floor("h") - pd.Timedelta(days=400)
    hour = count(1)

    def deliver(size: int) -> None:
        number = next(hour)
        at = clock + pd.Timedelta(hours=number) + pd.to_timedelta(np.arange(size), "s")
        rows(size).assign(at=at).to_parquet(folder / "incoming" / f"{number}.parquet")

    def job() -> tuple[float, float]:
        deliver(1000)
        return run(folder, "truegauge", "monitor")

    (folder / "incoming").mkdir(parents=True)
    settings = PROJECT.format(name=name).replace('id = "id"', 'id = "id"\ntime = "at"')
    (folder / "truegauge.toml").write_text(f'{settings}window = "hour"\n[retrain]\non_alarm = false\n')
    rows(5000).assign(at=pd.date_range(end=clock, periods=5000, freq="18s")).to_csv(
        folder / "history.csv", index=False
    )
    run(folder, "truegauge", "evaluate")
    for _ in range(hours):
        deliver(ROWS_AN_HOUR)
    run(folder, "truegauge", "monitor")
    return folder, job


def growth(root: Path) -> None:
    jobs = {"import pandas": partial(run, root, "python", "-c", "import pandas")}
    for name, hours in (("week", 7 * 24), ("year", 365 * 24)):
        folder, new_rows = hourly_project(root, name, hours)
        jobs[f"`monitor`, 1,000 new rows, after a {name}"] = new_rows
        jobs[f"`monitor`, nothing new, after a {name}"] = partial(run, folder, "truegauge", "monitor")
        jobs[f"`status`, after a {name}"] = partial(run, folder, "truegauge", "status")
    taken = medians(jobs)
    print("\n| Command | Seconds | Against importing pandas |\n| --- | --- | --- |")
    for job, seconds in taken.items():
        print(f"| {job} | {seconds:.2f} | {seconds / taken['import pandas']:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="fixed,growth")
    parts = parser.parse_args().only.split(",")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        os.environ["PREFECT_HOME"] = str(root / "prefect")
        if "fixed" in parts:
            print("| Set-up | Command | Seconds | Against the bare flow |\n| --- | --- | --- | --- |")
            fixed_cost(root, "no-servers")
            with servers(root):
                fixed_cost(root, "servers")
        if "growth" in parts:
            growth(root)


if __name__ == "__main__":
    main()
