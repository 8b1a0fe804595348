"""Projects in memory: one with real models, and one that is only told its scores."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from support.streams import stream
from truegauge.config.project import Settings
from truegauge.data.build import build_dataset
from truegauge.data.table import Table
from truegauge.lifecycle.journal import STATE
from truegauge.lifecycle.memory.project import MemoryProject
from truegauge.lifecycle.policy.decide import decide
from truegauge.lifecycle.policy.evidence import Offered, WindowClosed
from truegauge.lifecycle.policy.state import Card, Offer, State
from truegauge.lifecycle.retraining import challenge
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.lifecycle.row_log import ClosedWindow
from truegauge.lifecycle.verdict import verdict
from truegauge.monitoring.records import Point, Reading, Window

WINDOW = 200
FIRST_DAY = pd.Timestamp("2024-03-01")
DEFAULTS = {
    "data": {"source": "history.csv", "target": "y"},
    "selection": {"candidates": ["logistic"]},
    "validation": {"technique": "kfold(3)", "n_jobs": 1},
    "production": {"source": "incoming", "window": WINDOW, "metrics": ["roc_auc"]},
}


def settings_with(**sections):
    return Settings.parse(
        **{name: DEFAULTS.get(name, {}) | sections.get(name, {}) for name in DEFAULTS | sections}
    )


def history_rows(task, dated):
    rows = stream(2000, task=task)
    return rows.assign(at=FIRST_DAY - pd.to_timedelta(np.arange(len(rows), 0, -1), "min")) if dated else rows


@cache
def _first_model(task, dated):
    rows, settings = history_rows(task, dated), settings_with(**_sections_for(task, dated))
    history = build_dataset(rows, settings.data)
    past = Timeline.of(history)
    selection = Fits().selection(past, range(len(history)), settings)
    return history, _table(rows), challenge.from_selection(selection, past, None, State(), settings)


def _sections_for(task, dated):
    sections = {"data": {"time": "at"}} if dated else {}
    if task == "binary":
        return sections
    selection = {"candidates": ["ridge" if task == "regression" else "logistic"]}
    return sections | {
        "selection": selection,
        "production": {"metrics": ["rmse" if task == "regression" else "accuracy"]},
    }


def _table(rows):
    return Table(
        rows.reset_index(drop=True), times=rows["at"].to_numpy("datetime64[us]") if "at" in rows else None
    )


class Watched(MemoryProject):
    """A logistic model of `stream`, in windows of 200 rows."""

    def __init__(self, task="binary", *, dated=False, **sections):
        history, cells, first = _first_model(task, dated)
        super().__init__(settings_with(**_sections_for(task, dated) | sections), history, cells, Fits())
        self.now = (FIRST_DAY + pd.Timedelta(days=365)).timestamp() if dated else 0.0
        self.offer(first)

    @property
    def state(self):
        return self.cycle.state()

    @property
    def verdict(self):
        return verdict(self.cycle)

    def evaluate(self, rows):
        """Offer the winner on another history, before any production row has come."""
        settings, champion = self.cycle.settings, self.versions.with_evidence(self.state.serving)
        past = Timeline.of(build_dataset(rows, settings.data))
        selection = Fits().selection(past, range(len(rows)), settings)
        self.offer(challenge.from_selection(selection, past, champion, self.state, settings))

    def stop_retraining(self):
        settings = self.cycle.settings
        self.cycle = replace(self.cycle, settings=settings.updated(retrain={"on_alarm": False}))

    def kinds(self, since=0):
        return [action.kind for _, action in self.journal.actions[since:]]

    def label(self, start, y):
        self.log.label(start + np.arange(len(y)), np.asarray(y).astype(str).astype(object))

    def feed(self, rows, *, labelled=True, source="rows.csv"):
        """One run of `monitor` on these rows. Returns the kinds of its actions."""
        before, start = len(self.journal.actions), self.log.count()
        self.deliver(_table(rows.drop(columns="y")), source)
        if labelled:
            self.label(start, rows.y)
        self.monitor()
        self.retrain()
        return self.kinds(before)

    def windows(self, rows):
        """A run for each window."""
        return [kind for at in range(0, len(rows), WINDOW) for kind in self.feed(rows[at : at + WINDOW])]


def verdict_on(values, *, baseline=10, failing=None, **state):
    """Of a model whose baseline is an AUC of 0.8, after windows with these scores."""
    project = MemoryProject(settings_with(retrain={"on_alarm": False}), None, None, Fits())
    card = Card(metric="roc_auc", baseline=[Point(value=0.8, variance=4e-4)] * baseline)
    settings = project.cycle.settings
    now, _ = decide(State(), Offered(version=1, offer=Offer(card=card)), settings)
    for number, value in enumerate(values, 1):
        reading = Reading(value=value, variance=4e-4)
        record = Window(
            number=number, rows=500, labelled=500, model_version="1", metrics={"roc_auc": reading}
        )
        project.log.save_windows([ClosedWindow(record, 0, 0, 0, {"1": {"roc_auc": (value, 4e-4)}})])
        now, _ = decide(now, WindowClosed(number=number, metric="roc_auc", scores={1: reading}), settings)
    project.journal.remember(STATE, now.but(**state))
    return verdict(project.cycle, failing)
