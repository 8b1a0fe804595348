"""A simulated year of `monitor`, on PostgreSQL, with drifts, bad rows, long transactions and random kills.

python benchmarks/soak.py --postgresql URL [--every DAYS]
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
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psycopg

import truegauge_tasks  # noqa: F401  (turns telemetry off)

DAYS, ROWS_A_DAY, KILLED_SHARE = 364, 500, 0.5
FEATURES, BROKEN_DAYS = [f"x{at}" for at in range(10)], range(120, 124)
SLOW_DAYS, REBUILT_DAY, RESTARTED_DAY = range(15, DAYS, 30), 70, 320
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
source = "${SOAK_URL}"
query = "SELECT * FROM soak_source.rows"
cursor = "n"
labels_query = "SELECT * FROM soak_source.labels"
labels_cursor = "n"
[store]
url = "${SOAK_URL}"
keep_rows = 20_000
"""
UNFINISHED = {"flow_runs": {"state": {"type": {"any_": ["PENDING", "RUNNING"]}}}}
STORE_SIZE = """SELECT sum(pg_total_relation_size(oid)) AS bytes FROM pg_class
WHERE relnamespace = 'truegauge_soak'::regnamespace AND relkind = 'r'"""
FORK = multiprocessing.get_context("forkserver")
FORK.set_forkserver_preload(
    ["truegauge_flows.monitor", "truegauge_flows.retrain", "truegauge.report.pages.monitor"]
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


def with_mishaps(year: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """2% of rows commit a day late. 0.2% have a bad cell, and half of those are corrected 20 days on."""
    late, spoilt, mended = (random.random(len(year)) < share for share in (0.02, 0.002, 0.5))
    return year.assign(
        committed=np.minimum(year.day + late, DAYS - 1),
        spoilt=spoilt,
        corrected=np.where(spoilt & mended, year.day + 20, np.inf),
    )


def copy_into(db: psycopg.Connection, name: str, frame: pd.DataFrame) -> None:
    with db.cursor().copy(f"COPY soak_source.{name} ({', '.join(frame)}) FROM STDIN (FORMAT csv)") as copy:
        copy.write(frame.to_csv(index=False, header=False))


def deliver(db: psycopg.Connection, slow: psycopg.Connection, year: pd.DataFrame, day: int) -> None:
    """Each write takes the next serial number. What `slow` writes is committed after the next run."""
    rows = year[year.committed == day].assign(at=lambda rows: rows.day)
    rows = rows.assign(x9=rows.x9.astype(str).mask(rows.spoilt, "see note"))
    if day in BROKEN_DAYS:
        rows = rows.assign(x0=100 * rows.x0)
    labels = year[year.labelled == day].assign(at=day)
    loader = slow if day in SLOW_DAYS else db
    copy_into(db, "rows", rows.loc[rows.spoilt, ["id", "at", *FEATURES]])  # or no correction would find them
    copy_into(loader, "rows", rows.loc[~rows.spoilt, ["id", "at", *FEATURES]])
    copy_into(loader, "labels", labels[["id", "at", "y"]])
    for row in year[year.corrected == day].itertuples():
        db.execute("UPDATE soak_source.rows SET x9 = %s, n = DEFAULT WHERE id = %s", [str(row.x9), row.id])
    if day % 10 == 0:  # a month-old day is touched, and so read again
        for name in ("rows", "labels"):
            db.execute(f"UPDATE soak_source.{name} SET at = %s, n = DEFAULT WHERE at = %s", [day, day - 30])
    if day == REBUILT_DAY:  # the rows are numbered anew, latest first, and soon pass the cursor
        db.execute(
            "UPDATE soak_source.rows SET n = place FROM (SELECT id, row_number() OVER (ORDER BY n DESC) "
            "AS place FROM soak_source.rows) places WHERE rows.id = places.id"
        )
        db.execute("SELECT setval('soak_source.rows_n_seq', max(n)) FROM soak_source.rows")
    if day == RESTARTED_DAY:  # new labels go in among the oldest
        db.execute("SELECT setval('soak_source.labels_n_seq', 1)")


@contextmanager
def warehouse(url: str) -> Iterator[psycopg.Connection]:
    numbers = ", ".join(f"{name} float8" for name in FEATURES[:-1])
    with psycopg.connect(url, autocommit=True) as db:
        db.execute("CREATE SCHEMA soak_source; CREATE SCHEMA truegauge_soak")  # fails if either is in use
        try:
            columns = f"id text PRIMARY KEY, n serial, at int, {numbers}, x9 text"
            db.execute(f"CREATE TABLE soak_source.rows ({columns})")
            db.execute("CREATE TABLE soak_source.labels (id text, n serial, at int, y int)")
            db.execute("CREATE INDEX ON soak_source.rows (n); CREATE INDEX ON soak_source.labels (n)")
            db.execute("SET search_path = truegauge_soak")
            yield db
        finally:
            db.execute("DROP SCHEMA soak_source, truegauge_soak CASCADE")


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


def ask(db: psycopg.Connection | sqlite3.Connection, query: str) -> pd.DataFrame:
    answer = db.execute(query)
    return pd.DataFrame(answer.fetchall(), columns=[column[0] for column in answer.description])


def live_the_year(
    folder: Path, db: psycopg.Connection, slow: psycopg.Connection, api: str, year: pd.DataFrame, every: int
) -> pd.DataFrame:
    random, runs, seconds = np.random.default_rng(1), [], 1.0
    for day in range(DAYS):
        deliver(db, slow, year, day)
        if (day + 1) % every and day + 1 < DAYS:
            continue
        kills, finished = 0, False
        while not finished:
            kill_after = random.uniform(0, seconds) if random.random() < KILLED_SHARE else None
            started = time.perf_counter()
            finished = not launch(folder, api, "monitor", kill_after)
            kills += not finished
        seconds = time.perf_counter() - started
        slow.commit()
        cpu, memory = map(float, (folder / "usage").read_text().split())
        store = float(ask(db, STORE_SIZE).bytes.item())
        retrained = "Training a challenger" in (folder / "log").read_text()
        runs.append((day, kills, retrained, cpu, memory / 2**10, store / 2**20))
        print(f"day {day + 1}: {cpu:.1f} s, {kills} kills", file=sys.stderr)
    launch(folder, api, "monitor")  # for the last long transaction
    return pd.DataFrame(runs, columns=["day", "kills", "retrained", "cpu", "memory", "store"])


def reconcile(folder: Path, db: psycopg.Connection, year: pd.DataFrame) -> dict[str, tuple[object, object]]:
    """What each count should be, and what it is."""
    from prefect.client.orchestration import get_client

    def store(query: str) -> pd.DataFrame:
        return ask(db, query)

    def mlflow(query: str) -> pd.DataFrame:
        with closing(sqlite3.connect(folder / ".truegauge" / "mlflow.db")) as tracking:
            return ask(tracking, query)

    rows, windows = (
        store("SELECT key, label FROM rows"),
        store("SELECT start, stop FROM windows ORDER BY number"),
    )
    labels = year[year.labelled < DAYS].set_index("id").y.astype(str)
    stored = rows.dropna().set_index("key").label
    waiting = store("SELECT key, label FROM early_labels").set_index("key").label
    bad = year.spoilt & (year.corrected >= DAYS)
    aside, kept = store("SELECT row_key FROM quarantine").row_key, pd.concat([stored, waiting])
    unscored = "SELECT * FROM batches WHERE (start, champion) NOT IN (SELECT start, version FROM predictions)"
    charted = "SELECT DISTINCT step FROM metrics JOIN runs USING (run_uuid) WHERE name = 'production'"
    actions = Counter(store("SELECT kind FROM actions").kind)
    with get_client(sync_client=True) as client:
        states = client.request("POST", "/flow_runs/count", json=UNFINISHED).json()
    return {
        "Rows scored": ((~bad).sum(), len(rows)),
        "Sound or corrected rows found by their id": ((~bad).sum(), year.id[~bad].isin(rows.key).sum()),
        "Rows set aside": (bad.sum(), len(aside)),
        "Uncorrected rows found among them": (bad.sum(), year.id[bad].isin(aside).sum()),
        "Labels stored, with their row or waiting for it": (len(labels), len(kept)),
        "Labels equal to those delivered": (len(labels), (kept.reindex(labels.index) == labels).sum()),
        "Breaks named": (1, actions["broken"]),
        "Breaks seen mended": (1, actions["mended"]),
        "Kept batches without their champion's predictions": (0, len(store(unscored))),
        "Gaps or overlaps between windows": (0, (windows.start != windows.stop.shift(fill_value=0)).sum()),
        "Windows charted in MLflow": (len(windows), len(mlflow(charted))),
        "Versions: the first, and one per retrain": (
            1 + actions["retrain"],
            len(mlflow("SELECT * FROM model_versions")),
        ),
        "Version under the alias": (
            store("SELECT value FROM facts WHERE name = 'policy'").value.item()["champion"]["version"],
            mlflow("SELECT version FROM registered_model_aliases").version.item(),
        ),
        "Actions left undone": (0, len(store("SELECT * FROM actions WHERE NOT done OR alert_due"))),
        "MLflow runs left running": (0, len(mlflow("SELECT * FROM runs WHERE status = 'RUNNING'"))),
        "Prefect runs left running": (0, states),
    }


def report(db: psycopg.Connection, runs: pd.DataFrame, counts: dict[str, tuple[object, object]]) -> None:
    print("| Quarter | Runs | Kills | CPU seconds per run | Peak memory, MB | Store, MB |")
    print("| --- | --- | --- | --- | --- | --- |")
    for quarter, part in runs.groupby(runs.day * 4 // DAYS + 1):
        plain = part[~part.retrained]
        figures = f"{plain.cpu.median():.2f} | {plain.memory.median():.0f} | {part.store.iloc[-1]:.1f}"
        print(f"| {quarter} | {len(part)} | {part.kills.sum()} | {figures} |")
    print("\n| Check | Expected | Found |\n| --- | --- | --- |")
    for check, (expected, found) in counts.items():
        print(f"| {check} | {expected:,} | {found:,} |")
    news = ask(db, "SELECT kind, after_window FROM actions ORDER BY id")
    news = news[news.kind.isin(["alarm", "promote", "reject", "rollback", "broken", "mended"])]
    print("\n| Action | After window |\n| --- | --- |")
    for kind, found in news.groupby("kind").after_window:
        print(f"| {kind} | {', '.join(map(str, found))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=7, help="days between runs")
    parser.add_argument("--postgresql", required=True, help="a database in which schemas may be made")
    options, random = parser.parse_args(), np.random.default_rng(0)
    os.environ["SOAK_URL"] = options.postgresql
    with tempfile.TemporaryDirectory() as scratch, warehouse(options.postgresql) as db:
        folder = Path(scratch)
        for name in ("PREFECT_API_URL", "PREFECT_PROFILE", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
            os.environ.pop(name, None)
        os.environ.update(PREFECT_HOME=f"{folder}/prefect", PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL")
        from prefect.settings import get_current_settings

        from truegauge_flows.local.prefect_server import prefect_server

        (folder / "truegauge.toml").write_text(PROJECT)
        history = simulate(np.zeros(5000), random).drop(columns=["day", "labelled"])
        history.assign(id="h" + history.id).to_csv(folder / "history.csv", index=False)
        year = with_mishaps(simulate(np.arange(DAYS).repeat(ROWS_A_DAY), random), random)
        with prefect_server(), psycopg.connect(options.postgresql) as slow:
            api = get_current_settings().api.url
            launch(folder, api, "evaluate")
            runs = live_the_year(folder, db, slow, api, year, options.every)
            counts = reconcile(folder, db, year)
        report(db, runs, counts)
    sys.exit(any(expected != found for expected, found in counts.values()))


if __name__ == "__main__":
    main()
