"""`monitor` on ten million rows, with a cursor on PostgreSQL, and on many files; `predict` on Dask.

python benchmarks/scale.py [--only parquet,cursor,dask,files] [--rows 10000000] [--postgresql URL]
"""

import argparse
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from online import PROGRAMS, PROJECT, medians, new_project, rows, run
from streams import table
from truegauge.data.limits import PART_ROWS
from truegauge_tasks.sources.tally import merged

PART = 250_000
PLAIN = """\
import sqlite3, pandas as pd, pyarrow.parquet as pq
from sklearn.linear_model import LogisticRegression
history = pd.read_csv("history.csv")
features = history.columns.drop(["y", "id"])
model, db = LogisticRegression().fit(history[features], history.y), sqlite3.connect("plain.db")
for batch in pq.ParquetFile("incoming/rows.parquet").iter_batches(200_000):
    rows = batch.to_pandas()
    rows["p"] = model.predict_proba(rows[features])[:, 1]
    rows.to_sql("rows", db, if_exists="append", index=False)
"""
PLAIN_FOREST = """\
import sys, time, pandas as pd
from sklearn.ensemble import RandomForestClassifier
history = pd.read_csv("history.csv")
X = history.drop(columns=["y", "id"])
forest = RandomForestClassifier(300, n_jobs=int(sys.argv[1])).fit(X, history.y)
started = time.perf_counter()
forest.predict_proba(pd.concat([X] * 40))
print(time.perf_counter() - started)
"""


def write_parquet(path: Path, count: int) -> None:
    parts = (pa.Table.from_pandas(rows(min(PART, count - start))) for start in range(0, count, PART))
    with pq.ParquetWriter(path, pa.Table.from_pandas(rows(1)).schema) as writer:
        for part in parts:
            writer.write_table(part)


def parquet(root: Path, options: argparse.Namespace) -> None:
    found = []
    for count, windows in ((options.rows // 10, options.windows[:1]), (options.rows, options.windows)):
        untouched = new_project(root, f"parquet-{count}")
        write_parquet(untouched / "incoming" / "rows.parquet", count)
        folders = {window: shutil.copytree(untouched, root / f"{count}-{window}") for window in windows}
        plain = run(untouched, "python", "-c", PLAIN)[0]
        for window, folder in folders.items():
            with (folder / "truegauge.toml").open("a") as settings:
                # In thousands of windows one may raise a false alarm, and a retrain is another job.
                settings.write(f"window = {window}\n[retrain]\non_alarm = false\n")
            seconds, memory = run(folder, "truegauge", "monitor")
            figures = [f"{seconds:.0f}", f"{memory:.2f}", f"{plain:.0f}", f"{seconds / plain:.2f}"]
            found.append([f"{count:,}", f"{window:,}", *figures])
    table("A first monitor", ["Rows", "Window", "Seconds", "Peak GB", "Plain script, s", "Ratio"], found)


def take_as_read(store: Path, first_id: int) -> None:
    """Count the ids from `first_id` to 0 in the cursor's tally, as reading them in parts would have."""
    ends = range(1, first_id, -PART_ROWS)[::-1]
    stretches = merged([(end, min(PART_ROWS, end - first_id)) for end in ends])
    with closing(sqlite3.connect(store)) as db, db:
        db.execute(
            "UPDATE sources SET cursor = json_set(cursor, '$.stretches', json(?))", [json.dumps(stretches)]
        )


def cursor(root: Path, options: argparse.Namespace) -> None:
    """All but the latest 10,000 rows are taken as read, since only the source's size is in question."""
    import psycopg

    features = ", ".join(f"3.46 * (random() - 0.5) AS x{at}" for at in range(20))
    select = (
        f"SELECT n AS id, {features}, (random() < 0.5)::int AS y FROM generate_series(%s::int, %s::int) n"
    )
    with psycopg.connect(options.postgresql, autocommit=True) as db, ExitStack() as stack:
        counts, jobs = {}, {}

        def monitor(name: str, new: int) -> tuple[float, float]:
            db.execute(f"INSERT INTO {name} {select}", [counts[name] + 1, counts[name] + new])
            counts[name] += new
            cost = run(root / name, "truegauge", "monitor", "--json")
            assert f'"scored": {new},' in (root / name / "log").read_text()
            return cost

        for count in (10_000, options.rows):
            name = f"truegauge_scale_{count}"
            folder, counts[name] = new_project(root, name), count - 10_000
            source = f'source = "{options.postgresql}"\nquery = "SELECT * FROM {name}"\ncursor = "id"'
            (folder / "truegauge.toml").write_text(
                PROJECT.format(name=name).replace('source = "incoming"', source)
            )
            db.execute(f"CREATE TABLE {name} AS {select % (1, 0)}")
            stack.callback(db.execute, f"DROP TABLE {name}")
            monitor(name, 10_000)
            db.execute(f"INSERT INTO {name} {select}", [-count + 10_000 + 1, 0])
            db.execute(f"CREATE INDEX ON {name} (id)")
            db.execute(f"VACUUM ANALYZE {name}")
            take_as_read(folder / ".truegauge" / f"{name}.store.db", -count + 10_000 + 1)
            jobs[f"{count:,}"] = lambda name=name: monitor(name, 1000)
        seconds = medians(jobs)
    lines = [[count, f"{taken:.1f}", f"{taken / seconds['10,000']:.2f}"] for count, taken in seconds.items()]
    table("1,000 new rows", ["Rows in the table", "Seconds", "Ratio"], lines)


def dask(root: Path, options: argparse.Namespace) -> None:
    folder = root / "dask"
    folder.mkdir()
    forest = '["random_forest"]\n[selection.params.random_forest]\nn_estimators = 300'
    settings = (
        PROJECT.format(name="dask").replace('["logistic"]', forest) + '[validation]\ntechnique = "holdout"\n'
    )
    rows(5000).to_csv(folder / "history.csv", index=False)
    count = options.rows // 5
    write_parquet(folder / "rows.parquet", count)
    write_parquet(folder / "few.parquet", 20_000)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    (folder / "truegauge.toml").write_text(settings)
    (folder / "cluster.toml").write_text(f'{settings}dask = "{address}"\n')
    run(folder, "truegauge", "evaluate")
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", address, "--nthreads", "1", "--no-nanny", *local]
    with ExitStack() as stack:
        for command in (["scheduler", "--port", str(port), *local], worker, worker):
            stack.callback(subprocess.Popen([PROGRAMS / "dask", *command], stderr=subprocess.DEVNULL).kill)

        def predict(file: str, config: str) -> float:
            return run(folder, "truegauge", "predict", file, "--output", "out.parquet", "--config", config)[0]

        predict("few.parquet", "cluster.toml")  # a standing cluster has its libraries imported
        start_up = predict("few.parquet", "truegauge.toml")
        alone, shared = predict("rows.parquet", "truegauge.toml"), predict("rows.parquet", "cluster.toml")
    plain = [
        float(subprocess.check_output([sys.executable, "-c", PLAIN_FOREST, n], cwd=folder)) for n in "12"
    ]
    times = {
        "`predict`": (alone, shared),
        "`predict`, less its start-up": (alone - start_up, shared - start_up),
        "scikit-learn alone, on 200,000 rows": plain,
    }
    lines = [[name, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}"] for name, (one, two) in times.items()]
    table(f"A forest on {count:,} rows", ["", "One process, s", "Two, s", "As fast"], lines)


def files(root: Path, options: argparse.Namespace) -> None:
    one, many, everything = new_project(root, "one"), new_project(root, "many"), rows(30_000)
    everything.to_csv(one / "incoming" / "all.csv", index=False)
    for start in range(0, len(everything), 10):
        everything[start : start + 10].to_csv(many / "incoming" / f"{start}.csv", index=False)
    seconds = [run(folder, "truegauge", "monitor")[0] for folder in (one, many)]
    table("30,000 rows", ["One file, s", "3,000 files, s"], [[f"{each:.0f}" for each in seconds]])


def main() -> None:
    parts = {"parquet": parquet, "cursor": cursor, "dask": dask, "files": files}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(parts))
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--windows", type=int, nargs="+", default=[500, 50_000], help="rows in a window")
    parser.add_argument("--postgresql", help="a database in which tables may be made")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PREFECT_HOME"] = f"{scratch}/prefect"
        for name in options.only.split(","):
            if name != "cursor" or options.postgresql:
                parts[name](Path(scratch), options)


if __name__ == "__main__":
    main()
