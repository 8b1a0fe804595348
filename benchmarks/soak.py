"""A simulated year of `monitor`, with drifts, late labels and random kills. Reconciles every row.

python benchmarks/soak.py [--every DAYS]
"""

import argparse
import multiprocessing
import os
import resource
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

import truegauge_tasks  # noqa: F401  (turns telemetry off)

DAYS, ROWS_A_DAY, KILLED_SHARE = 364, 500, 0.5
PROJECT = """\
name = "soak"
[data]
source = "history.csv"
target = "y"
id = "id"
[selection]
candidates = ["logistic"]
[validation]
n_jobs = 1
[production]
source = "incoming"
labels = "labels"
[store]
keep_rows = 20_000
"""
UNFINISHED = {"flow_runs": {"state": {"type": {"any_": ["PENDING", "RUNNING"]}}}}
FORK = multiprocessing.get_context("forkserver")
FORK.set_forkserver_preload(
    ["truegauge_flows.monitor", "truegauge_flows.retrain", "truegauge.report.monitor"]
)


def simulate(days: np.ndarray, random: np.random.Generator) -> pd.DataFrame:
    """The rule turns at once on days 70 and 300, and slowly from day 160 to 220."""
    X = random.normal(size=(len(days), 10)).round(4)
    turn = 1.2 * (days >= 70) + 1.2 * np.clip((days - 160) / 60, 0, 1) + 1.2 * (days >= 300)
    signal = 2 * (np.cos(turn) * X[:, 0] + np.sin(turn) * X[:, 1]) + 0.5 * X[:, 2]
    delay = np.where(random.random(len(days)) < 0.02, np.inf, random.geometric(1 / 4, len(days)))
    y = (signal + random.logistic(size=len(days)) > 0).astype(int)
    rows = pd.DataFrame(X).add_prefix("x").assign(y=y, day=days, labelled=days + delay)
    return rows.assign(id=[f"r{number}" for number in range(len(days))])


def deliver(folder: Path, year: pd.DataFrame, day: int) -> None:
    """Every tenth day's files also repeat those of a month before."""
    days = [day, day - 30] if day % 10 == 0 else [day]
    rows, labels = year[year.day.isin(days)], year[year.labelled.isin(days)]
    rows.drop(columns=["y", "day", "labelled"]).to_csv(folder / "incoming" / f"{day:03}.csv", index=False)
    labels[["id", "y"]].to_csv(folder / "labels" / f"{day:03}.csv", index=False)


def command(folder: Path, api: str, name: str) -> None:
    from prefect.events.worker import EventsWorker
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from truegauge_flows.cli import run

    os.chdir(folder)
    sys.stdout = sys.stderr = Path("log").open("w", buffering=1)  # noqa: SIM115
    with temporary_settings({PREFECT_API_URL: api}):
        status = run([name])
        EventsWorker.drain_all()
    Path("usage").write_text(f"{time.process_time()} {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}")
    sys.exit(status)


def launch(folder: Path, api: str, name: str, kill_after: float | None = None) -> bool:
    """Whether it was killed."""
    process = FORK.Process(target=command, args=(folder, api, name))
    process.start()
    process.join(kill_after)
    process.kill()
    process.join()
    if process.exitcode not in (0, -9):
        sys.exit((folder / "log").read_text())
    return process.exitcode == -9


def ask(folder: Path, database: str, query: str) -> pd.DataFrame:
    with closing(sqlite3.connect(folder / ".truegauge" / database)) as db:
        return pd.read_sql(query, db)


def live_the_year(folder: Path, api: str, year: pd.DataFrame, every: int) -> pd.DataFrame:
    random, runs, seconds = np.random.default_rng(1), [], 1.0
    for day in range(DAYS):
        deliver(folder, year, day)
        if (day + 1) % every and day + 1 < DAYS:
            continue
        kills, finished = 0, False
        while not finished:
            kill_after = random.uniform(0, seconds) if random.random() < KILLED_SHARE else None
            started = time.perf_counter()
            finished = not launch(folder, api, "monitor", kill_after)
            kills += not finished
        seconds = time.perf_counter() - started
        cpu, memory = map(float, (folder / "usage").read_text().split())
        store = (folder / ".truegauge" / "soak.store.db").stat().st_size
        retrained = "Training a challenger" in (folder / "log").read_text()
        runs.append((day, kills, retrained, cpu, memory / 2**10, store / 2**20))
        print(f"day {day + 1}: {cpu:.1f} s, {kills} kills", file=sys.stderr)
    return pd.DataFrame(runs, columns=["day", "kills", "retrained", "cpu", "memory", "store"])


def reconcile(folder: Path, year: pd.DataFrame) -> dict[str, tuple[object, object]]:
    """What each count should be, and what it is."""
    from prefect.client.orchestration import get_client

    def store(query: str) -> pd.DataFrame:
        return ask(folder, "soak.store.db", query)

    def mlflow(query: str) -> pd.DataFrame:
        return ask(folder, "mlflow.db", query)

    rows, windows = store("SELECT key, label FROM rows"), store("SELECT start, stop FROM windows")
    labels = year[year.labelled < DAYS].set_index("id").y.astype(str)
    stored = rows.dropna().set_index("key").label
    unscored = "SELECT * FROM batches WHERE (start, champion) NOT IN (SELECT start, version FROM predictions)"
    charted = "SELECT DISTINCT step FROM metrics JOIN runs USING (run_uuid) WHERE name = 'production'"
    actions = Counter(store("SELECT kind FROM actions").kind)
    with get_client(sync_client=True) as client:
        states = client.request("POST", "/flow_runs/count", json=UNFINISHED).json()
    return {
        "Rows stored": (len(year), len(rows)),
        "Delivered rows found by their id": (len(year), year.id.isin(rows.key).sum()),
        "Labels stored": (len(labels), len(stored)),
        "Labels equal to those delivered": (len(labels), (stored.reindex(labels.index) == labels).sum()),
        "Kept batches without their champion's predictions": (0, len(store(unscored))),
        "Gaps or overlaps between windows": (0, (windows.start != windows.stop.shift(fill_value=0)).sum()),
        "Windows charted in MLflow": (len(windows), len(mlflow(charted))),
        "Versions: the first, and one per retrain": (
            1 + actions["retrain"],
            len(mlflow("SELECT * FROM model_versions")),
        ),
        "Version under the alias": (
            store("SELECT value FROM facts WHERE name = 'serving'").value.item(),
            mlflow("SELECT version FROM registered_model_aliases").version.item(),
        ),
        "Actions left undone": (0, len(store("SELECT * FROM actions WHERE NOT done OR alert_due"))),
        "MLflow runs left running": (0, len(mlflow("SELECT * FROM runs WHERE status = 'RUNNING'"))),
        "Prefect runs left running": (0, states),
    }


def report(folder: Path, runs: pd.DataFrame, counts: dict[str, tuple[object, object]]) -> None:
    print("| Quarter | Runs | Kills | CPU seconds per run | Peak memory, MB | Store, MB |")
    print("| --- | --- | --- | --- | --- | --- |")
    for quarter, part in runs.groupby(runs.day * 4 // DAYS + 1):
        plain = part[~part.retrained]
        figures = f"{plain.cpu.median():.2f} | {plain.memory.median():.0f} | {part.store.iloc[-1]:.1f}"
        print(f"| {quarter} | {len(part)} | {part.kills.sum()} | {figures} |")
    print("\n| Check | Expected | Found |\n| --- | --- | --- |")
    for check, (expected, found) in counts.items():
        print(f"| {check} | {expected:,} | {found:,} |")
    news = "SELECT kind, after_window FROM actions WHERE kind IN ('alarm', 'promote', 'reject', 'rollback')"
    print("\n| Action | After window |\n| --- | --- |")
    for kind, found in ask(folder, "soak.store.db", news).groupby("kind").after_window:
        print(f"| {kind} | {', '.join(map(str, found))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=7, help="days between runs")
    every, random = parser.parse_args().every, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in ("PREFECT_API_URL", "PREFECT_PROFILE", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
            os.environ.pop(name, None)
        os.environ.update(PREFECT_HOME=f"{folder}/prefect", PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL")
        from prefect.settings import get_current_settings

        from truegauge_flows.local.prefect_server import prefect_server

        for name in ("incoming", "labels"):
            (folder / name).mkdir()
        (folder / "truegauge.toml").write_text(PROJECT)
        history = simulate(np.zeros(5000), random).drop(columns=["day", "labelled"])
        history.assign(id="h" + history.id).to_csv(folder / "history.csv", index=False)
        year = simulate(np.arange(DAYS).repeat(ROWS_A_DAY), random)
        with prefect_server():
            api = get_current_settings().api.url
            launch(folder, api, "evaluate")
            runs = live_the_year(folder, api, year, every)
            counts = reconcile(folder, year)
        report(folder, runs, counts)
    sys.exit(any(expected != found for expected, found in counts.values()))


if __name__ == "__main__":
    main()
