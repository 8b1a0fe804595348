"""A model that is selected on the start of a public stream, and what it predicts for all the rest."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from streams import load
from truegauge.config.project import Settings
from truegauge.data.dataset import Dataset
from truegauge.lifecycle.policy.actions import Action
from truegauge.lifecycle.policy.decide import decide
from truegauge.lifecycle.policy.evidence import Offered, WindowClosed
from truegauge.lifecycle.policy.state import Card, Offer, State
from truegauge.lifecycle.replay.simulation import cut
from truegauge.lifecycle.retraining import challenge
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric
from truegauge.metrics.score import score_blocks
from truegauge.models.version import Version
from truegauge.monitoring.records import Reading
from truegauge.monitoring.samples import Sample

START = {"outdoor": 8}  # windows of history, where the stream is too short for the usual 14


@dataclass(frozen=True)
class Frozen:
    settings: Settings
    version: Version
    card: Card
    rows: Dataset  # of production
    predictions: Predictions
    cuts: list[slice]

    def reference(self) -> Sample:
        return Sample.tested(self.version.training.rows, self.version.training.tested)

    def windows(self) -> list[Sample]:
        everything = Sample.of(self.rows, self.predictions)
        return [everything.take(rows) for rows in self.cuts]

    def readings(self, predictions: Predictions) -> list[Reading]:
        metric, starts = get_metric(self.card.metric), np.array([rows.start for rows in self.cuts])
        return [Reading.of(each) for each in score_blocks([metric], predictions, starts)[metric.name]]

    def decisions(self, card: Card, windows: list[Reading]) -> Iterator[tuple[State, list[Action]]]:
        """After each window, with nothing retrained."""
        settings = self.settings.updated(retrain={"on_alarm": False})
        state = decide(State(), Offered(version=1, offer=Offer(card=card)), settings)[0]
        for at, reading in enumerate(windows, 1):
            closed = WindowClosed(number=at, metric=card.metric, scores={1: reading})
            state, actions = decide(state, closed, settings)
            yield state, actions


def frozen(name: str, data: Path, cache: Path | None, shuffle: int | None = None) -> Frozen:
    """`shuffle` is a seed. It takes the order out of the rows, so that nothing changes over time."""
    file = cache and cache / f"{name}-{shuffle}.pickle"
    if file and file.exists():
        return pickle.loads(file.read_bytes())
    history, settings = load(name, data)
    dataset = history.dataset
    if shuffle is not None:
        order = np.random.default_rng(shuffle).permutation(len(dataset))
        dataset = replace(dataset.take(order), times=dataset.times)
    timeline, fits = cut(dataset, settings, START.get(name, 14)), Fits()
    selection = fits.selection(timeline, timeline.window(0), settings)
    first = challenge.from_selection(selection, timeline.until(0), None, State(), settings, fits)
    start = timeline.start(1)
    rows = timeline.take(range(start, len(timeline.windows)))
    windows = map(timeline.window, timeline.numbers(timeline.windows[-1]))
    cuts = [slice(window.start - start, window.stop - start) for window in windows]
    made = Frozen(settings, first.version, first.offer.card, rows, first.version.model.predict(rows), cuts)
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pickle.dumps(made))
    return made
