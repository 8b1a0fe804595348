"""How often the gate lets a worse model through, and how soon a better one, on real streams.

python benchmarks/gate.py [--data FOLDER] [--streams NAMES] [--moments 3] [--shuffled] [--save FILE]
"""

import argparse
import time
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd

from streams import HELD_OUT, STREAMS, TUNED_ON, add_options, load, table
from truegauge.config.project import Settings
from truegauge.data.table import Table
from truegauge.lifecycle.policy.decide import decide
from truegauge.lifecycle.policy.evidence import Compared, Offered, PromotedByHand
from truegauge.lifecycle.policy.state import Retrain, State
from truegauge.lifecycle.retraining import challenge, evidence
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.metrics.registry import get_metric
from truegauge.metrics.score import score
from truegauge.selection.building import fit
from truegauge.selection.candidates import default_recipes

HISTORY, LIVE, FUTURE = 6, 4, 8  # windows


@dataclass
class Design:
    """One choice of candidate and columns, with its own view of the rows."""

    timeline: Timeline
    settings: Settings
    fits: Fits

    def evaluate(self, through, champion, state):
        timeline = self.timeline.until(through)
        selection = self.fits.selection(timeline, range(len(timeline.dataset)), self.settings)
        return challenge.from_selection(selection, timeline, champion, state, self.settings, self.fits)

    def retrain(self, cause, champion, state, **retrain):
        settings = self.settings.updated(retrain=retrain)
        return challenge.retrain(self.timeline, champion, state, settings, self.fits)


def designs(rows, windows, settings, metric):
    """Boosting and a linear model on all columns; boosting without its best column, or its best third."""
    history = rows.take(windows == 0)
    model = fit(default_recipes(settings.selection, rows.schema)[0], history)

    def loss_when_shuffled(name):
        shuffled = replace(
            history, X=history.X.assign(**{name: history.X[name].sample(frac=1, random_state=0).array})
        )
        return metric.distance(score(metric, model.predict(shuffled)).value)

    ranked = sorted(rows.X, key=loss_when_shuffled, reverse=True)
    linear = "ridge" if rows.schema.task == "regression" else "logistic"
    boosting = "gradient_boosting"
    for candidate, ignored in (
        (boosting, []),
        (linear, []),
        (boosting, ranked[:1]),
        (boosting, ranked[: len(ranked) // 3 + 1]),
    ):
        kept = {
            kind: tuple(n for n in getattr(rows.schema, kind) if n not in ignored)
            for kind in ("numeric", "categorical")
        }
        own = replace(rows, X=rows.X.drop(columns=ignored), schema=rows.schema.model_copy(update=kept))
        chosen = settings.updated(selection=settings.selection.updated(candidates=[candidate]))
        yield Design(Timeline(own, windows, [Table(rows.X)]).without_one_sided_windows(), chosen, Fits())


def outcome(design, champion, challenger, state, metric):
    """After how many more windows the challenger serves, and how both do on rows that are new to them."""
    settings, timeline, first = design.settings, design.timeline, state.window
    state, _ = decide(state, Offered(version=2, offer=challenger.offer), settings)
    while state.challenger and state.challenger.stage == "gate":
        state = state.but(window=state.window + 1)
        met = evidence.meet_again(
            timeline.until(state.window), challenger.version.model, champion.model, state, metric
        )
        state, _ = decide(state, Compared(version=2, gate=met), settings)
    future = np.arange(timeline.start(first + 1), timeline.start(first + FUTURE + 1))
    old, new = (
        score(metric, timeline.scored_by(each.model, future)).value for each in (champion, challenger.version)
    )
    margin = max(3 * settings.alarm.tolerance * metric.distance(old), 0.03 if metric.name == "roc_auc" else 0)
    gate, seen = challenger.offer.gate, np.nan
    if gate and gate.challenger is not None and gate.champion is not None:
        seen = metric.distance(gate.challenger) - metric.distance(gate.champion)
    return {
        "served_after": state.window - first if state.serving == 2 else np.nan,
        "shortfall": (metric.distance(new) - metric.distance(old)) / margin,
        "seen": seen / margin,
        "error": gate.standard_error / margin if gate and gate.standard_error else np.nan,
    }


def serving(first, window, settings):
    return decide(State(window=window), PromotedByHand(version=1, card=first.offer.card), settings)[0]


def meetings(all_designs, metric):
    """Every design against every other by each route of `evaluate`, and each against its own retrains."""
    firsts = [design.evaluate(0, None, State()) for design in all_designs]
    lives = [design.evaluate(LIVE, None, State(window=LIVE)) for design in all_designs]
    routes = {
        "evaluate, no production rows": (firsts, 0),
        "evaluate, new windows": (firsts, LIVE),
        "evaluate, no new window": (lives, LIVE),
    }
    for old, new in permutations(range(len(all_designs)), 2):
        for route, (champions, window) in routes.items():
            design, champion = all_designs[new], champions[old]
            state = serving(champion, window, design.settings)
            challenger = design.evaluate(window, champion.version, state)
            yield {"route": route} | outcome(design, champion.version, challenger, state, metric)
    for design, first in zip(all_designs, firsts, strict=True):
        for cause, options in (
            ("alarm", {}),
            ("refresh", {}),
            ("refresh", {"history": "recent", "recent_windows": 1}),
        ):
            state = serving(first, LIVE, design.settings).but(
                pending=Retrain(number=1, cause=cause), started=1
            )
            challenger = design.retrain(cause, first.version, state, **options)
            route = "retrain" if cause == "alarm" else "refresh"
            yield {"route": route} | outcome(design, first.version, challenger, state, metric)


def measure(name, data, moments, shuffled):
    history, settings = load(name, data, "gradient_boosting")
    rows, size = history.dataset, STREAMS[name].window
    settings = settings.updated(validation={"technique": "holdout", "n_jobs": 1})
    metric = get_metric(STREAMS[name].metric, rows.schema.task)
    if rows.times is None:
        rows = replace(
            rows, schema=rows.schema.model_copy(update={"time_kind": "row"}), times=np.arange(len(rows))
        )
    length = (HISTORY + LIVE + FUTURE) * size
    windows = np.maximum(np.arange(length) // size - HISTORY + 1, 0)
    for start in np.linspace(0, len(rows) - length, min(moments, 2 * len(rows) // length - 1)).astype(int):
        part = replace(rows.take(slice(start, start + length)), source_rows=np.arange(length))
        if shuffled:  # the world then stands still, so that a model is better or worse for good
            order = np.random.default_rng(start).permutation(length)
            part = replace(part.take(order), times=part.times, source_rows=part.source_rows)
        for meeting in meetings(list(designs(part, windows, settings, metric)), metric):
            yield {"stream": name, "start": start} | meeting


def line(name, found):
    worse, better = found[found.shortfall > 1], found[found.shortfall < -1]
    counts = worse.served_after.notna(), better.served_after <= 2
    return [name, len(found), *(f"{each.sum()} of {len(each)} ({each.mean():.1%})" for each in counts)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    parser.add_argument("--moments", type=int, default=3, help="stretches of each stream")
    parser.add_argument(
        "--shuffled", action="store_true", help="put the rows of each stretch in random order"
    )
    parser.add_argument("--save", type=Path, help="write every meeting to this CSV file")
    options = parser.parse_args()
    found = pd.DataFrame(
        meeting
        for name in options.streams.split(",")
        for meeting in measure(name, options.data, options.moments, options.shuffled)
    )
    if options.save:
        found.to_csv(options.save, index=False)
    header = ["", "Meetings", "Worse, and promoted", "Better, and serving within two windows"]
    halves = {
        "Tuned on": found[found.stream.isin(TUNED_ON)],
        "Held out": found[found.stream.isin(HELD_OUT)],
        "All": found,
    }
    table("By half", header, [line(*half) for half in halves.items()])
    for column in ("route", "stream"):
        table(f"By {column}", header, [line(*group) for group in found.groupby(column, sort=False)])
    slipped = found[(found.shortfall > 1) & found.served_after.notna()]
    print(
        f"\nOf the {len(slipped)} worse ones that were promoted, {(slipped.seen < 0).sum()} had led at the "
        "gate."
    )
    print(f"CPU time: {time.process_time():.0f} s")


if __name__ == "__main__":
    main()
