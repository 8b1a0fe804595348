"""What estimates add to a `monitor` run of 1,000 rows, beside a checkout of truegauge that makes none.

python benchmarks/estimate_cost.py CHECKOUT [--repeats 3]
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from monitor_cost import HERE, seconds
from online import PROJECT, REPEATS, rows
from streams import table

# Whole commands vary by more than the step takes, so it is also timed from within.
TIMED = """
import pathlib, time
from truegauge.lifecycle.steps import STEPS
def timed(cycle, step=STEPS["Estimate and explain"]):
    started = time.process_time()
    step(cycle)
    pathlib.Path("step").write_text(str(time.process_time() - started))
STEPS["Estimate and explain"] = timed
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--repeats", type=int, default=REPEATS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        other, this = Path(scratch, "other"), Path(scratch, "this")
        ways = [(options.checkout.resolve(), other, ""), (HERE, this, TIMED)]

        def deliver(name: str, frame) -> None:
            for folder in (other, this):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                frame.to_csv(folder / name, index=False)

        def monitor() -> list[float]:
            taken = [seconds(checkout, folder, "monitor", how) for checkout, folder, how in ways]
            return [*taken, float((this / "step").read_text())]

        deliver("history.csv", rows(5000))
        for checkout, folder, _ in ways:
            (folder / "truegauge.toml").write_text(PROJECT.format(name="cost") + 'labels = "labels"\n')
            (folder / "labels").mkdir()
            seconds(checkout, folder, "evaluate")
        waiting = [rows(12_000), rows(1000), rows(1000)]
        for at, frame in enumerate(waiting):
            deliver(f"incoming/{at}.csv", frame.drop(columns="y"))
        deliver("labels/0.csv", waiting.pop(0)[["id", "y"]])
        monitor()

        found = []
        for case in ("Four windows late", "None come in this run"):
            turns = []
            for turn in range(options.repeats):
                waiting.append(rows(1000))
                deliver(f"incoming/{case}-{turn}.csv", waiting[-1].drop(columns="y"))
                if case == "Four windows late":
                    deliver(f"labels/late-{turn}.csv", waiting.pop(0)[["id", "y"]])
                turns.append(monitor())
            before, now, step = map(statistics.median, zip(*turns, strict=True))
            found.append([case, f"{before:.1f}", f"{now:.1f}", f"{now / before:.2f}", f"{step:.2f}"])
        table("CPU seconds", ["Labels", "The other", "This", "Ratio", "The estimating step"], found)


if __name__ == "__main__":
    main()
