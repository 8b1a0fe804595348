"""Anything that can happen to a project, in any order. After each step, it tells one true story."""

import re
import shlex
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from html import unescape

import numpy as np
import pandas as pd
import pytest

from support.memory import WINDOW, Watched, settings_with
from support.streams import stream
from truegauge import InputError
from truegauge.data.table import Table
from truegauge.lifecycle import responses
from truegauge.lifecycle.policy.evidence import PromotedByHand, RetrainFailed, RolledBackByHand
from truegauge.lifecycle.policy.state import Notice
from truegauge.lifecycle.retraining import challenge, gathering
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.steps import health
from truegauge.lifecycle.steps.columns import inspect_columns
from truegauge.lifecycle.verdict import verdict
from truegauge.report.pages.headlines import production_headline
from truegauge.report.pages.overview import ProjectSummary, overview_page

STEPS = 120
POLICIES = [
    {},
    {"retrain": {"refresh": 4}, "alarm": {"hold": 2}},
    {"retrain": {"on_alarm": False}, "alarm": {"floor": 0.7, "no_rows_for": "1d"}},
    {"promotion": {"mode": "manual"}},
    {"promotion": {"mode": "shadow"}},
]


class Story:
    """Each method without an underscore is something that can happen."""

    def __init__(self, seed, policy):
        self._random, self._project = np.random.default_rng(seed), Watched(**policy)
        self._world, self._unit = "usual", 1
        self._files, self._unlabelled, self._failing = {}, [], {}
        self._drop_is_open, self._actions_seen = False, 0

    def _pick(self, options):
        return options[self._random.integers(len(options))]

    def _deliver(self):
        rows = stream(
            WINDOW,
            change=0 if self._world in ("changed", "reversed") else None,
            reversal=self._world == "reversed",
            seed=self._random.integers(1e9),
        )
        if self._world == "weak":
            rows["y"] = np.where(self._random.random(WINDOW) < 0.3, 1 - rows.y, rows.y)
        start, name = self._project.log.count(), f"file {len(self._files)}.csv"
        self._files[name] = start, rows
        self._project.deliver(Table(rows.drop(columns="y").assign(a=rows.a * self._unit)), name)
        return start, rows.y

    def _monitor(self, problems=(), *, retrain=True):
        self._failing.pop("monitor", None)
        health.note_input(self._project.cycle, problems)
        self._project.monitor()
        if retrain:
            self._project.retrain()

    def _respond(self, command, *arguments):
        command(self._project.cycle, *arguments)
        self._project.review()

    def _some_rows(self):
        start, _ = self._pick([*self._files.values()][-6:])
        return np.arange(self._project.log.count()) // WINDOW == start // WINDOW

    def rows(self):
        self._project.label(*self._deliver())
        self._monitor()

    def rows_without_labels(self):
        self._unlabelled.append(self._deliver())
        self._monitor()

    def late_labels(self):
        while self._unlabelled:
            self._project.label(*self._unlabelled.pop())
        self._monitor()

    def corrected_labels(self):
        start, rows = self._pick([*self._files.values()][-6:])
        self._project.label(start, self._pick([rows.y, 1 - rows.y]))
        self._monitor()

    def the_world_changes(self):
        self._world = self._pick(["usual", "changed", "reversed", "weak"])
        self.rows()

    def a_column_breaks_or_mends(self):
        self._unit = 100 if self._unit == 1 and self._random.random() < 0.5 else 1
        self.rows()

    def a_file_is_torn(self):
        self._monitor([Notice(key="rows/torn.csv", reason="torn.csv lacks a column.")])

    def a_run_fails(self):
        self._failing["monitor"] = "monitor: The disk is full."

    def a_retrain_fails(self):
        self._project.label(*self._deliver())
        self._monitor(retrain=False)
        if due := self._project.state.retrain_due:
            self._project.cycle.tell(RetrainFailed(retrain=due.number, reason="No memory"))

    def days_pass(self):
        self._project.now += 2 * 86_400
        self._monitor()

    def accept(self, *flags):
        self._respond(responses.accept_settings if "--settings" in flags else responses.accept)

    def exclude(self):
        self._respond(responses.exclude, self._some_rows(), "a file")

    def undo_exclude(self):
        with suppress(InputError):  # their column is still broken
            self._respond(responses.readmit, self._some_rows(), "a file")

    def reread(self, *names):
        cycle = self._project.cycle
        for name in names or responses.broken_sources(cycle):
            start, rows = self._files[name]
            line_of = pd.Series(range(WINDOW), range(start, start + WINDOW))
            responses.replace_rows(cycle, name, Table(rows.drop(columns="y")), line_of)
        self._respond(lambda cycle: inspect_columns(cycle, again=True))

    def promote(self, version=None):
        version = int(version or self._pick(self._project.versions.servable()))
        offer = self._project.versions.record(version).offer
        self._respond(
            lambda cycle: cycle.tell(PromotedByHand(version=version, card=offer.card, gate=offer.gate))
        )

    def rollback(self):
        if self._project.state.previous:
            self._respond(lambda cycle: cycle.tell(RolledBackByHand()))

    def evaluate(self):
        project, state, settings = self._project, self._project.state, self._project.cycle.settings
        history = project.versions.history(state.serving, project.cycle.production().schema)
        timeline = gathering.with_history(project.log, state, *history, settings.retrain)
        selection = Fits().selection(timeline, range(len(timeline.dataset)), settings)
        champion = project.versions.with_evidence(state.serving)
        project.offer(challenge.from_selection(selection, timeline, champion, state, settings))

    def the_next_step_is_taken(self):
        before = verdict(self._project.cycle, self._failing)
        commands = [shlex.split(each)[1:] for each in re.findall("`(truegauge .*?)`", before.next_step)]
        assert commands or not before.needs_attention
        name, *arguments = self._pick(commands or [["status"]])
        {"monitor": self._monitor, "status": lambda: None}.get(name, getattr(self, name, None))(*arguments)
        after = verdict(self._project.cycle, self._failing)
        if name == "accept":  # it is advised only where it ends the trouble
            ended = [each for each in before.reasons if each.next_step == before.next_step]
            assert not {each.text for each in ended} & {each.text for each in after.reasons}
        if name == "promote":
            assert self._project.state.serving == int(arguments[0])

    def _check(self):
        project, found = self._project, verdict(self._project.cycle, self._failing)
        self._follow_the_record()
        if self._drop_is_open:
            assert found.condition in ("alarm", "failing") and found.alarms
        assert (found.condition == "failing") == bool(self._failing)
        assert found.needs_attention or not (project.state.held or project.state.problems)

        headline, summary = production_headline(found), ProjectSummary("shop", found)
        assert (headline.lead, headline.next_step) == (found.sentence, found.next_step)
        assert (headline.tone in ("bad", "warning")) == found.needs_attention
        overview = unescape(overview_page([summary], datetime.now(UTC)))
        assert ("No project needs attention" in overview) != found.needs_attention
        assert found.sentence in overview or not found.needs_attention
        if headline.tone == "good":
            [latest] = project.cycle.latest_windows(project.state, 1)
            assert latest.record.served_by == [project.state.serving]

    def _follow_the_record(self):
        """Whether a drop is open, from what people were told and not from the state."""
        project = self._project
        new = [action for _, action in project.journal.actions[self._actions_seen :]]
        self._actions_seen += len(new)
        for action in new:
            if action.kind == "alarm" and " fell from " in action.reason:
                self._drop_is_open = True
            ended = action.kind == "resolved" and re.search("drop (alarm|in)|has recovered", action.reason)
            if ended or action.kind == "accept":
                self._drop_is_open = False
            if ended and "has recovered" in action.reason:
                line = project.state.champion.line
                own = [
                    each
                    for each in project.log.windows(1, project.state.window)
                    if each.record.served_by[0] in line
                ]
                assert len(own) >= 2 or {"promote", "rollback"} & {each.kind for each in new}


HAPPENINGS = [name for name in vars(Story) if not name.startswith("_")]
# Rows come often enough for a drop to show, and people are seldom so quick that none does.
WEIGHTS = np.array(
    [{"rows": 14, "the_next_step_is_taken": 2, "late_labels": 2}.get(name, 1) for name in HAPPENINGS]
)


class TwoCheckouts(Story):
    """Before each step, someone picks one of two project files. Only the strict one asks for approval."""

    def __init__(self, seed, policy):
        super().__init__(seed, policy)
        loose = {"retrain": {"refresh": 2, "gate": False, "rollback": False}, "alarm": {"tolerance": 0.5}}
        self._strict = settings_with(retrain={"refresh": 2}, promotion={"mode": "manual"})
        self._loose = settings_with(**loose)
        self._project.cycle = replace(self._project.cycle, settings=self._strict)
        self._needs_approval = True
        self._follow_the_record()  # the first model needs none

    def _check(self):
        project = self._project
        self._needs_approval |= project.cycle.settings is self._strict
        for _, action in project.journal.actions[self._actions_seen :]:
            if action.kind == "settings":
                self._needs_approval = False
            if self._needs_approval:
                assert action.kind != "promote" or "by hand" in action.reason
                assert "The gate is off" not in action.reason
        refused = self._needs_approval and project.cycle.settings is self._loose
        assert bool(project.verdict.texts("safeguard")) == refused
        super()._check()
        project.cycle = replace(project.cycle, settings=self._pick([self._strict, self._loose, self._loose]))


def play(seed, policy, steps=STEPS, kind=Story):
    story = kind(seed, policy)
    story.rows()
    for name in story._random.choice(HAPPENINGS, steps, p=WEIGHTS / WEIGHTS.sum()):
        story._project.cycle.keep_safeguards()  # as every command does
        getattr(story, name)()
        story._check()
    return set(story._project.kinds())


@pytest.mark.slow
def test_every_surface_agrees_and_none_is_healthy_over_an_open_drop():
    kinds = set().union(*(play(seed, policy) for seed, policy in enumerate(POLICIES * 2)))
    assert kinds >= {
        "alarm",
        "resolved",
        "promote",
        "rollback",
        "failed",
        "broken",
        "mended",
        "hold",
        "trial",
    }


def test_no_promotion_skips_an_approval_whichever_project_file_runs():
    kinds = set().union(*(play(seed, {}, steps=70, kind=TwoCheckouts) for seed in range(3)))
    assert kinds >= {"safeguard", "settings", "hold", "promote"}
