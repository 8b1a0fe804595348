"""CPU time and peak memory of each command and public function, on a small and a large simulated input.

python benchmarks/everything.py [--only NAMES] [--postgresql URL]

Commands are timed as whole processes. A function's time leaves out its imports, and its memory does not.
`up` never ends and `alert` reads no data, so both are left out. first_monitor.py times a first `monitor`.
"""

import argparse
import os
import resource
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from online import hourly_project, rows, run


class Shape(NamedTuple):
    rows: int
    columns: int = 20
    classes: int = 2
    segments: int = 10

    def __str__(self) -> str:
        unusual = {name: n for name, n in self._asdict().items() if n != self._field_defaults.get(name)}
        return ", ".join(f"{n:,} {name}" for name, n in unusual.items())


SHORT, LONG = (Shape(2000), Shape(50_000)), (Shape(2000), Shape(500_000))
WIDE = Shape(2000, columns=100), Shape(2000, columns=1000)
CLASSES = Shape(20_000, classes=10), Shape(20_000, classes=100)
SEGMENTS = Shape(100_000, segments=50), Shape(100_000, segments=500)
HOURS = 7 * 24, 365 * 24

TABLE = "t.csv --target y --id id --ignore user,arm,at,old,new"
LOGISTIC, LOG = f"{TABLE} --candidates logistic", "t.csv --metric y --unit user --time at"
PREDICTIONS = "t.csv --target y --champion column:old --challenger column:new"
COMMANDS = {
    "init": (f"init {TABLE}", LONG, WIDE),
    "evaluate": (f"evaluate {LOGISTIC} --segments city", SHORT, WIDE, CLASSES, SEGMENTS),
    "gate": (f"gate {PREDICTIONS} --segments city", LONG, SEGMENTS),
    "audit": (f"audit {LOGISTIC} --rows 200 --repetitions 10 --no-track", SHORT),
    "replay": (f"replay {LOGISTIC} --window 500", (Shape(6000), Shape(24_000))),
    "ab": (f"ab {LOG} --arm arm --control a --segments city", LONG, SEGMENTS),
    "power": (f"power {LOG} --effect 2%", LONG),
}
# In this order, on a project with a window for each hour.
PROJECT_COMMANDS = {
    "status": "status",
    "overview": "overview .",
    "monitor": "monitor",
    "predict": "predict table.csv --output scores.csv",
    "export-predictions": "export predictions --features --output predictions.csv",
    "export-windows": "export windows --output windows.csv",
    "card": "card",
    "sample": "sample --rows 300 --output sheet.csv",
    "mute": "mute 1h",
    "exclude": "exclude --windows 20-120",
    "accept": "accept",
    "reread": "reread incoming/5.parquet",
    "forget": "forget --file erased.txt --yes",
    "adopt": "adopt model --reference history.csv",
    "rollback": "rollback",
    "promote": "promote 2",
}
FUNCTIONS = {
    "tg.validate": ("tg.validate(LogisticRegression(), X, t.y)", SHORT, WIDE, CLASSES),
    "tg.score": ("tg.score(t.y, p)", LONG, CLASSES),
    "tg.score-groups": ("tg.score(t.y, p, groups=t.user)", LONG),
    "tg.compare": ("tg.compare(tg.score(t.y, p), tg.score(t.y, p[::-1]))", LONG, CLASSES),
    "tg.sample": ("tg.sample(p, rows=300, metric='accuracy')", LONG, CLASSES),
    "tg.select": ("tg.select(X.join(t.city), t.y, candidates=['logistic', 'naive_bayes'])", SHORT),
    "tg.audit": ("tg.audit(X, t.y, candidates=['logistic'], rows=200, repetitions=10)", SHORT),
    "tg.detect_drop": ("tg.detect_drop(0.8 + t.x0 / 100, [1e-4] * len(t), metric='roc_auc')", SHORT),
    "tg.replay": ("tg.replay(X, t.x0 + t.y, window=100, candidates=['ridge'])", (Shape(2000), Shape(8000))),
    "tg.ab_test": ("tg.ab_test(t, arm='arm', control='a', metrics='y', unit='user', covariate='x1')", LONG),
    "tg.power": ("tg.power(baseline=tg.baseline(t, metric='y', unit='user', time='at'), effect=0.01)", LONG),
    "tg.assign_arm": ("[tg.assign_arm(u, salt='s', split={'a': 0.5, 'b': 0.5}) for u in t.user]", SHORT),
}
SAVE_MODEL = """\
import mlflow, pandas as pd, sklearn.linear_model
history = pd.read_csv("history.csv")
model = sklearn.linear_model.LogisticRegression().fit(history.filter(like="x"), history.y)
mlflow.sklearn.save_model(model, "model", pip_requirements=[])
"""

Cost = tuple[float, float]  # CPU seconds, and peak GB
Line = tuple[str, list[str], list[Cost]]  # the name, and its two inputs with their costs


def simulated(shape: Shape) -> tuple[pd.DataFrame, np.ndarray]:
    """A table with text ids, users, times and segments, and the true probabilities of its classes."""
    random = np.random.default_rng(0)
    X = random.normal(size=(shape.rows, shape.columns)).round(4)
    odds = np.exp(X[:, :5] @ random.normal(0, 0.4, size=(5, shape.classes)))
    p = odds / odds.sum(axis=1, keepdims=True)
    user = pd.Series(random.integers(shape.rows // 3, size=shape.rows))
    others = {
        "y": (p.cumsum(axis=1) < random.random((shape.rows, 1))).sum(axis=1),
        "id": [random.bytes(16).hex() for _ in range(shape.rows)],
        "user": "user-" + user.astype(str),
        "arm": np.where(user % 2, "a", "b"),
        "city": "city " + (user // 2 % shape.segments).astype(str),
        "at": pd.date_range("2024-01-01", "2024-03-01", periods=shape.rows).round("s"),
        "old": p[:, 1] * random.uniform(0.8, 1, shape.rows),
        "new": p[:, 1],
    }
    return pd.DataFrame(X).add_prefix("x").join(pd.DataFrame(others)), p


def apart(job: Callable[..., Any], *arguments: Any) -> Any:
    """In a new process, since a child's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as fresh:
        return fresh.submit(job, *arguments).result()


def command_cost(folder: Path, command: str) -> Cost:
    before = sum(os.times()[2:4])  # the children's user and system time
    memory = run(folder, "truegauge", *command.split())[1]
    return sum(os.times()[2:4]) - before, memory


def function_cost(call: str, shape: Shape) -> Cost:
    from sklearn.linear_model import LogisticRegression

    import truegauge as tg

    names = {"tg": tg, "LogisticRegression": LogisticRegression}
    for each in (Shape(1200), shape):  # the first call loads the modules
        table, p = simulated(each)
        started = time.process_time()
        str(eval(call, names | {"t": table, "X": table.filter(regex="^x"), "p": p}))
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def write_table(folder: Path, shape: Shape) -> None:
    folder.mkdir()
    simulated(shape)[0].to_csv(folder / "t.csv", index=False)


def table_cost(root: Path, command: str, shape: Shape) -> Cost:
    folder = root / "-".join(map(str, shape))
    if not folder.exists():
        apart(write_table, folder, shape)
    (folder / "truegauge.toml").unlink(missing_ok=True)
    shutil.rmtree(folder / ".truegauge", ignore_errors=True)
    classes = " --task multiclass" if shape.classes > 2 else ""
    return command_cost(folder, command + classes)


def write_project(root: Path, hours: int) -> Path:
    """Its last delivery has no labels, and is still to be read."""
    folder = hourly_project(root, f"hours-{hours}-{os.getpid()}", hours)[0]
    latest = pd.read_parquet(folder / "incoming" / f"{hours}.parquet")
    waiting = rows(1000).drop(columns="y").assign(at=latest["at"].max() + pd.Timedelta(hours=1))
    waiting.to_parquet(folder / "incoming" / "waiting.parquet")
    latest["id"].to_csv(folder / "erased.txt", index=False, header=False)
    rows(50 * hours).assign(at=latest["at"].max()).to_csv(folder / "table.csv", index=False)
    run(folder, "python", "-c", SAVE_MODEL)
    return folder


def project_lines(root: Path, chosen: list[str], postgresql: str | None) -> Iterator[Line]:
    commands = {name: command for name, command in PROJECT_COMMANDS.items() if name in chosen}
    if not commands:
        return
    folders = [apart(write_project, root, hours) for hours in HOURS]
    inputs = [f"{hours:,} windows" for hours in HOURS]
    if postgresql:
        yield "move", inputs, [command_cost(folder, f"move --store {postgresql}") for folder in folders]
        for folder in folders:
            with (folder / "truegauge.toml").open("a") as settings:
                settings.write(f'[store]\nurl = "{postgresql}"\n')
    for name, command in commands.items():
        yield name, inputs, [command_cost(folder, command) for folder in folders]


def lines(root: Path, chosen: list[str], postgresql: str | None) -> Iterator[Line]:
    if "demo" in chosen:
        yield "demo", ["its one size", "the same run"], [command_cost(root, "demo")] * 2
    for name, (work, *pairs) in (COMMANDS | FUNCTIONS).items():
        for pair in pairs if name in chosen else ():
            if name in COMMANDS:
                costs = [table_cost(root, work, shape) for shape in pair]
            else:
                costs = [apart(function_cost, work, shape) for shape in pair]
            yield name, list(map(str, pair)), costs
    yield from project_lines(root, chosen, postgresql)


def show(name: str, inputs: list[str], costs: list[Cost]) -> None:
    (small, _), (large, memory) = costs
    print(f"| `{name}` | {inputs[0]} | {inputs[1]} | {small:.2f} | {large:.2f} | {memory:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(["demo", *COMMANDS, *FUNCTIONS, *PROJECT_COMMANDS]))
    parser.add_argument("--postgresql", help="a scratch database to `move` to; its own CPU is not counted")
    options = parser.parse_args()
    print("| Name | Small | Large | Small, CPU s | Large, CPU s | Large, peak GB |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PREFECT_HOME"] = f"{scratch}/prefect"
        for line in lines(Path(scratch), options.only.split(","), options.postgresql):
            show(*line)


if __name__ == "__main__":
    main()
