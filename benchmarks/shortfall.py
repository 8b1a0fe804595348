"""When a lasting shortfall is warned of on the public streams, and how often on the same rows shuffled.

python benchmarks/shortfall.py [--data FOLDER] [--streams NAMES] [--runs 40] [--cache FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np

from frozen_models import Frozen, frozen
from streams import HELD_OUT, TUNED_ON, add_options, table
from truegauge.lifecycle.policy.state import Card
from truegauge.monitoring.records import Point, Reading
from truegauge.wording import number


def first_windows(model: Frozen, card: Card, windows: list[Reading]) -> dict[str, int]:
    """Of each kind of action."""
    found = {}
    for state, actions in model.decisions(card, windows):
        found = {action.kind: state.window for action in actions} | found
    return found


def in_vain(model: Frozen, runs: int) -> np.ndarray:
    """Runs that warn: with the model's own baseline, and with one that is drawn like its windows."""
    random, warned = np.random.default_rng(0), []
    for _ in range(runs):
        live, other = (
            model.readings(model.predictions.take(random.permutation(len(model.predictions))))
            for _ in range(2)
        )
        drawn = model.card.but(baseline=tuple(Point(**dict(each)) for each in other[:10]))
        warned.append(["warning" in first_windows(model, card, live) for card in (model.card, drawn)])
    return np.sum(warned, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--cache", type=Path)
    options = parser.parse_args()
    rows, warned = [], {}
    for name in options.streams.split(","):
        model = frozen(name, options.data, options.cache)
        live = model.readings(model.predictions)
        first = first_windows(model, model.card, live)
        levels = [
            np.mean([each.value for each in part if each.value]) for part in (model.card.baseline, live)
        ]
        warned[name] = in_vain(frozen(name, options.data, options.cache, shuffle=0), options.runs)
        when = [first.get(kind, "never") for kind in ("warning", "alarm")]
        rows.append([name, model.card.metric, len(live), *map(number, levels), *when, *warned[name]])
    shuffled = ["Shuffled, own baseline", "Shuffled, drawn baseline"]
    header = ["Stream", "Metric", "Windows", "At promotion", "Mean since", "First warning", "First alarm"]
    table(f"Each stream; shuffled runs that warn, of {options.runs}", header + shuffled, rows)
    halves = {"tuned on": TUNED_ON, "held out": HELD_OUT}
    counts = {half: [warned[name] for name in names if name in warned] for half, names in halves.items()}
    shares = [
        [half, *(f"{x / options.runs:.1%}" for x in np.mean(found, axis=0))]
        for half, found in counts.items()
        if found
    ]
    table("Shuffled runs that warn", ["Streams", *shuffled], shares)


if __name__ == "__main__":
    main()
