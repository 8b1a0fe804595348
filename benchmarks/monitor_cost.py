"""What `monitor` costs beside another checkout of truegauge, and what its column checks add.

python benchmarks/monitor_cost.py CHECKOUT [--rows 1000000] [--repeats 3]
"""

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from online import PROJECT, REPEATS, rows

COMMAND = "from truegauge_flows.cli import main; main()"
NO_CHECKS = """
from truegauge.lifecycle.steps import STEPS
del STEPS["Look for broken columns"]
"""
HERE = Path(__file__).parents[1]


def seconds(checkout: Path, folder: Path, command: str, before: str = "") -> float:
    """Of CPU time, with that of the temporary Prefect server."""
    path = os.pathsep.join(str(checkout / part) for part in ("evaluation", "tasks", "flows"))
    settings = os.environ | {"PYTHONPATH": path, "PREFECT_HOME": str(folder / "prefect")}
    started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    program = [sys.executable, "-c", before + COMMAND, command]
    subprocess.run(program, cwd=folder, env=settings, capture_output=True, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=REPEATS)
    options = parser.parse_args()
    ways = {"other": (options.checkout.resolve(), ""), "this": (HERE, ""), "no checks": (HERE, NO_CHECKS)}
    with tempfile.TemporaryDirectory() as scratch:
        root, history = Path(scratch), rows(5000)
        for name, (checkout, _) in ways.items():
            (root / name / "incoming").mkdir(parents=True)
            (root / name / "truegauge.toml").write_text(PROJECT.format(name="cost"))
            history.to_csv(root / name / "history.csv", index=False)
            seconds(checkout, root / name, "evaluate")
        print("| New rows | The other, s | This, s | Ratio | Without checks, s | With them, ratio |")
        print("| --- " * 6 + "|")
        for size in (0, 1000, options.rows):
            turns = []
            for turn in range(options.repeats):
                rows(size).to_csv(root / "rows.csv", index=False)
                for name in ways:
                    shutil.copy(root / "rows.csv", root / name / "incoming" / f"{size}-{turn}.csv")
                turns.append([seconds(at, root / name, "monitor", how) for name, (at, how) in ways.items()])
            other, this, bare = map(statistics.median, zip(*turns, strict=True))
            print(
                f"| {size:,} | {other:.1f} | {this:.1f} | {this / other:.2f} | {bare:.1f} | "
                f"{this / bare:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
