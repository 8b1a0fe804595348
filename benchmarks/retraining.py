"""The loss that each retraining policy serves on real streams, against retraining after every window.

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

START, WINDOWS = 14, 52
SMALL = {"max_iter": 30, "learning_rate": 0.2, "max_leaf_nodes": 15, "max_bins": 63}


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
    if options.model == "gradient_boosting":
        selection = settings.selection.updated(params={options.model: SMALL}, dates_and_texts=False)
        settings = settings.updated(selection=selection, validation=settings.validation.updated(folds=3))
    runs = policies(settings)
    runs["always, all rows"] = changed(runs["always"], history="all")
    runs["auto"] = changed(runs["refresh"], refresh="auto")
    runs["auto, no hold"] = runs["auto"].updated(alarm=settings.alarm.updated(hold=0))
    runs = {
        policy: each for policy, each in runs.items() if policy in ("always", *options.policies.split(";"))
    }
    fits = StoredFits(folder=options.cache / name) if options.cache else Fits()
    return simulate(timeline.until(WINDOWS), metric, runs, options.label_delay, fits)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--cache", type=Path, help="keep the fits here; empty it when models or data change")
    parser.add_argument("--streams", default=",".join(TUNED_ON))
    parser.add_argument("--model", default="gradient_boosting", help="a candidate, or linear")
    parser.add_argument("--policies", default="always, all rows;never;on_drop;refresh;auto;auto, no hold")
    parser.add_argument("--label-delay", type=int, default=0)
    options = parser.parse_args()
    results = {name: measure(name, options) for name in options.streams.split(",")}
    rows = []
    for policy in next(iter(results.values())):
        ratios = [each[policy].loss / each["always"].loss for each in results.values()]
        refits = [each[policy].retrains / each["always"].retrains for each in results.values()]
        cells = [f"{ratio:.3f} ({share:.0%})" for ratio, share in zip(ratios, refits, strict=True)]
        summary = f"{np.exp(np.mean(np.log(ratios))):.3f}", f"{max(ratios):.3f}", f"{np.mean(refits):.0%}"
        rows.append([policy, *cells, *summary])
    header = ["Policy", *results, "Geometric mean", "Worst", "Refits"]
    table("Served loss against always, with the share of its refits", header, rows)
    print(f"\nCPU time: {time.process_time():.0f} s")


if __name__ == "__main__":
    main()
