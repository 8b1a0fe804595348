"""How much of the gain from retraining each policy keeps, on six real streams.

python benchmarks/retraining.py [--data FOLDER] [--cache FOLDER] [--model linear] [--label-delay WINDOWS]
"""

import argparse
import pickle
import time
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np

from data_folder import DATA
from streams import TUNED_ON, load, table
from truegauge.lifecycle.replay.simulation import cut, policies, simulate
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.metrics.registry import get_metric
from truegauge.wording import number

START = 14


@dataclass
class StoredFits(Fits):
    """Keeps every fit on disk, so that a second run only repeats the decisions."""

    folder: Path = Path()

    def fit(self, recipe, timeline, train):
        return self.stored(
            (recipe.model_dump_json(), timeline.digest(train)), super().fit, recipe, timeline, train
        )

    def select(self, timeline, rows, settings):
        return self.stored(
            (settings.selection.model_dump_json(), self.served, timeline.digest(rows)),
            super().select,
            timeline,
            rows,
            settings,
        )

    def stored(self, key, make, *arguments):
        path = self.folder / joblib.hash(repr(key))
        if path.exists():
            return pickle.loads(path.read_bytes())
        made = make(*arguments)
        self.folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(made))
        return made


def prepare(name, data, model):
    history, settings = load(name, data, model)
    return cut(history.dataset, settings, START), get_metric(settings.selection.metric), settings


def changed(settings, **retrain):
    return settings.model_copy(update={"retrain": settings.retrain.model_copy(update=retrain)})


def measure(name, options):
    timeline, metric, settings = prepare(name, options.data, options.model)
    runs = policies(settings)
    for history in ("recent", "all") if options.spans else ():
        runs[f"always, {history}"] = changed(runs["always"], history=history)
    runs["refresh, no hold"] = runs["refresh"].updated(alarm=settings.alarm.updated(hold=0))
    fits = StoredFits(folder=options.cache / name) if options.cache else Fits()
    return metric, simulate(timeline, metric, runs, options.label_delay, fits)[0]


def percent(share):
    return "no gain" if np.isnan(share) else f"{round(100 * share)}%"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--cache", type=Path, help="keep the fits here; empty it when models or data change")
    parser.add_argument("--streams", default=",".join(TUNED_ON))
    parser.add_argument("--model", default="gradient_boosting", help="a candidate, or linear")
    parser.add_argument("--spans", action="store_true", help="add always-policies on recent rows and on all")
    parser.add_argument("--label-delay", type=int, default=0)
    options = parser.parse_args()
    results = {name: measure(name, options) for name in options.streams.split(",")}
    outcomes = [outcome for _, outcome in results.values()]

    header = ["Policy", *(f"{name} ({metric.label})" for name, (metric, _) in results.items())]
    rows = [[p, *(f"{number(o[p].value)} ({o[p].retrains})" for o in outcomes)] for p in outcomes[0]]
    table("Score, with retrains in brackets", header, rows)

    def share(policy, yardsticks):
        for metric, outcome in results.values():
            loss = {name: metric.distance(each.value) for name, each in outcome.items()}
            gain = loss["never"] - min(loss[name] for name in yardsticks)
            yield (loss["never"] - loss[policy]) / gain if gain > 0 else np.nan

    yardsticks = {"always": ["always"]}
    if options.spans:
        yardsticks["best in hindsight"] = ["always", "always, recent", "always, all"]
    shares = {
        f"{policy}, of {name}": list(share(policy, among))
        for policy in ("refresh", "refresh, no hold", "on_drop")
        for name, among in yardsticks.items()
    }
    shares["refresh's retrains, of always's"] = [
        o["refresh"].retrains / o["always"].retrains for o in outcomes
    ]
    rows = [[name, *map(percent, (*values, np.nanmedian(values)))] for name, values in shares.items()]
    table("Share of the gain over never retraining", ["", *results, "median"], rows)
    print(f"\nCPU time: {time.process_time():.0f} s")


if __name__ == "__main__":
    main()
