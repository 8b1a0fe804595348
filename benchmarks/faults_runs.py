"""Plays a scene through the monitoring cycle: untouched, with a fault, and with a real change."""

import zlib
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from faults_scene import CORRECT, HIT, LIVE, TARGET, TIME, Kind, Moment, Scene
from streams import STREAMS
from truegauge.config.project import Settings
from truegauge.data.build import build_dataset
from truegauge.data.table import Notation, Table
from truegauge.lifecycle.memory.project import MemoryProject
from truegauge.lifecycle.policy.actions import kind_of
from truegauge.lifecycle.policy.evidence import PromotedByHand
from truegauge.lifecycle.policy.state import State
from truegauge.lifecycle.retraining import challenge
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.retraining.timeline import Timeline

AFTER = 4  # windows after a fault in which its harm is measured, and again after its correction
FOLLOWED = 10  # windows of a real change
_BOOSTED = ("elec2", "bike", "metro")
_EARLIEST = 2
_NEGLIGIBLE = 3  # rows: leaving out so few would only put off the close of every later window
_ID = "row_id"


class Case(NamedTuple):
    kind: Kind
    strength: object
    start: int
    length: int
    seed: int


def cases(scene, kind, draws, seed):
    """The strengths take turns, from a seeded one on. No case depends on which others are run."""
    if scene.task not in kind.tasks:
        return
    own = zlib.crc32(f"{seed} {scene.name} {kind.name}".encode())
    rng = np.random.default_rng(own)
    first = rng.integers(len(kind.strengths))
    for draw in range(draws):
        length = int(rng.choice(kind.lengths))
        start = int(rng.integers(_EARLIEST, min(LIVE - 2 * AFTER - length, LIVE - FOLLOWED) + 1))
        yield Case(kind, kind.strengths[(first + draw) % len(kind.strengths)], start, length, own + draw)


def settings_for(scene, refresh):
    """The policy that `init` writes, with a cheap model."""
    selection = {"candidates": ["logistic" if scene.classes else "ridge"]}
    if scene.name in _BOOSTED:
        small = {"max_iter": 15, "learning_rate": 0.25, "max_leaf_nodes": 12, "max_bins": 63}
        selection = {"candidates": ["gradient_boosting"], "params": {"gradient_boosting": small}}
    task = {0: "regression", 2: "binary"}.get(scene.classes, "multiclass")
    return Settings.parse(
        data={"source": "history.csv", "target": TARGET, "time": TIME, "id": _ID, "task": task},
        selection={"metric": STREAMS[scene.name].metric, "dates_and_texts": False, **selection},
        validation={"technique": "rolling", "folds": 3, "n_jobs": 1},
        production={"window": scene.window},
        retrain={"refresh": refresh},
    )


def as_table(rows):
    cells = rows.drop(columns=[TARGET, HIT, CORRECT], errors="ignore").reset_index(drop=True)
    return Table(cells, Notation(decimal=".", decimal_is_set=True), rows[TIME].to_numpy("datetime64[us]"))


def as_labels(scene, y):
    return np.array([str(int(each)) if scene.classes else repr(float(each)) for each in y], object)


def squared_error(model, rows):
    """The Brier score, or the mean squared error."""
    predictions, y = model.score(as_table(rows)), rows[TARGET].to_numpy()
    if not model.schema.classes:
        return float(np.mean((predictions.predicted - y) ** 2))
    truth = y[:, None] == np.array(model.schema.classes, float)
    unknown_class = ~truth.any(axis=1)
    return float(np.mean(((predictions.probabilities - truth) ** 2).sum(axis=1) + unknown_class) / 2)


@dataclass
class Run:
    """A project, and for each live window so far, the error that it served."""

    scene: Scene
    project: MemoryProject
    errors: list = field(default_factory=list)
    actions: list = field(default_factory=list)

    @classmethod
    def begin(cls, scene, settings):
        rows = scene.history.reset_index(drop=True)
        rows = rows.assign(**{TARGET: as_labels(scene, rows[TARGET]), _ID: "h" + rows.index.astype(str)})
        history, fits = build_dataset(rows, settings.data), Fits()
        past = Timeline.of(history)
        selection = fits.selection(past, range(len(history)), settings)
        first = challenge.from_selection(selection, past, None, State(), settings, fits)
        project = MemoryProject(settings, history, as_table(rows), fits)
        project.now = rows[TIME].max().timestamp()
        project.offer(first)
        if project.cycle.state().champion is None:
            project.cycle.tell(PromotedByHand(version=1, card=first.offer.card))
        return cls(scene, project)

    def fork(self):
        versions = self.project.versions
        shared = {id(model): model for model in map(versions.predictor, versions.servable())}
        project = deepcopy(self.project, shared)
        project.cycle = replace(project.cycle, clock=lambda: project.now)
        return Run(self.scene, project, list(self.errors), list(self.actions))

    @property
    def serving(self):
        return self.project.versions.predictor(self.project.cycle.production().champion)

    def step(self, delivered=None, block=None):
        """One window. `delivered` replaces its clean rows, and `block` those that are kept back too."""
        project, number = self.project, len(self.errors)
        clean, kept_back = self.scene.block(number)
        block = clean if block is None else block
        rows = block[~kept_back] if delivered is None else delivered
        self.errors.append(squared_error(self.serving, block[kept_back]))

        project.now = clean[TIME].max().timestamp()
        positions, before = project.log.count() + np.arange(len(rows)), len(project.journal.actions)
        if len(rows):
            project.deliver(as_table(rows.assign(**{_ID: positions.astype(str)})), f"window {number}.csv")
            project.log.label(positions, as_labels(self.scene, rows[TARGET]))
        project.monitor()
        project.retrain()
        self.actions += [_described(action, number) for _, action in project.journal.actions[before:]]

    def correct(self, first, labels):
        self.project.log.label(first + np.arange(len(labels)), labels)

    def until(self, stop):
        while len(self.errors) < stop:
            self.step()
        return self


def _described(action, number):
    severity = kind_of(action.kind, harmless=action.harmless).severity
    return {
        "window": number,
        "kind": action.kind,
        "alert": action.alert,
        "warns": action.alert and severity in ("warning", "failure"),
        "reason": action.reason,
    }


class Bench:
    """The untouched run of a scene, from which every other run forks. Results are plain data."""

    def __init__(self, scene, settings):
        self.scene, self._forks, self._without = scene, {}, {}
        self.untouched = Run.begin(scene, settings)
        for number in range(_EARLIEST, LIVE - FOLLOWED + 1):
            self._forks[number] = self.untouched.until(number).fork()
        self.untouched.until(LIVE)

    def fault(self, case):
        run, rng = self._forks[case.start].fork(), np.random.default_rng(case.seed)
        first, deliveries = run.project.log.count(), []
        for age in range(case.length):
            block, kept_back = self.scene.block(case.start + age)
            clean = block[~kept_back].assign(**{HIT: True, CORRECT: block[TARGET]})
            deliveries.append(case.kind.plant(clean, case.strength, Moment(self.scene, rng, age)))
            run.step(deliveries[-1])
        corrected = case.start + case.length
        if case.kind.where == "labels":
            corrected += AFTER
            labels = as_labels(self.scene, np.concatenate([rows[CORRECT] for rows in deliveries]))
            run.until(corrected).correct(first, labels)
        run.until(corrected + AFTER)
        without = self._run_without(case, [rows[~rows[HIT]] for rows in deliveries])
        return _result(case, run) | {"corrected": corrected, "without": without.errors}

    def _run_without(self, case, remains):
        if case.length * self.scene.window - sum(map(len, remains)) <= _NEGLIGIBLE:
            return self.untouched
        key = case.start, *(tuple(rows.index) for rows in remains)
        if key not in self._without:
            run = self._forks[case.start].fork()
            for rows in remains:
                run.step(rows)
            self._without[key] = run.until(case.start + case.length + AFTER)
        return self._without[key]

    def change(self, case):
        """Also gives the errors of each window's model on the rows kept back from the whole change."""
        run, rng = self._forks[case.start].fork(), np.random.default_rng(case.seed)
        models, tests = [run.serving], []
        for age in range(FOLLOWED):
            block, kept_back = self.scene.block(case.start + age)
            block = case.kind.plant(block, case.strength, Moment(self.scene, rng, age))
            run.step(block=block)
            models.append(run.serving)
            tests.append(block[kept_back])
        test = pd.concat(tests)
        distinct = {id(model): model for model in models}
        errors = {key: squared_error(model, test) for key, model in distinct.items()}
        return _result(case._replace(length=FOLLOWED), run) | {"models": [errors[id(m)] for m in models]}


def _result(case, run):
    return {
        "kind": case.kind.name,
        "where": case.kind.where,
        "strength": str(case.strength),
        "start": case.start,
        "length": case.length,
        "errors": run.errors,
        "actions": [action for action in run.actions if action["window"] >= case.start],
    }
