"""Racing against the full grid, on the same resamples."""

import argparse
import time
from pathlib import Path

from data_folder import DATA
from selection_data import load
from truegauge.config.project import Settings
from truegauge.selection.select import run_selection

# Each with the candidate's default space.
GRIDS = {
    "credit-g": "gradient_boosting",
    "camel-1.2": "random_forest",
    "titanic": "gradient_boosting",
    "energy_efficiency": "random_forest",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--technique", default="bootstrap_oos(20)")
    arguments = parser.parse_args()
    print(
        "| Table | Candidate | Settings | Fits: grid | Fits: race | Share | CPU s: grid | CPU s: race "
        "| Grid's winner | Race's winner | Gap in standard errors |"
    )
    print("| --- " * 11 + "|")
    for name, candidate in GRIDS.items():
        dataset, runs, seconds = load(arguments.data, name), [], []
        for racing in (False, True):
            settings = Settings.parse(
                selection={"candidates": [candidate]},
                validation={"technique": arguments.technique, "n_jobs": 1},
                search={"method": "grid", "racing": racing},
            )
            start = time.process_time()
            runs.append(run_selection(dataset, settings))
            seconds.append(time.process_time() - start)
        grid, race = runs
        best, found = (run.winner.metrics[run.metric.name] for run in runs)
        print(
            f"| {name} | {candidate} | {len(grid.trials)} | {grid.fits} | {race.fits} "
            f"| {race.fits / grid.fits:.0%} | {seconds[0]:.0f} | {seconds[1]:.0f} "
            f"| {grid.metric.label} {best.value:.4f} | {found.value:.4f} "
            f"| {abs(best.value - found.value) / best.standard_error:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
