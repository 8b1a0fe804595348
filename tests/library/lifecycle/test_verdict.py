"""What the verdict says in each situation, on a project in memory."""

import numpy as np
import pandas as pd
import pytest

from support.memory import WINDOW, Watched, verdict_on
from support.streams import stream
from truegauge.data import table
from truegauge.data.table import Table
from truegauge.lifecycle import responses
from truegauge.lifecycle.policy.evidence import PromotedByHand, RolledBackByHand
from truegauge.lifecycle.policy.levels import levels
from truegauge.lifecycle.steps.columns import inspect_columns


def usual(windows, seed=1):
    return stream(windows * WINDOW, seed=seed)


def changed_rule(windows, seed=2):
    return stream(windows * WINDOW, change=0, seed=seed)


def weakened(windows, seed=3):
    rows = usual(windows, seed)
    return rows.assign(y=rows.y.where(np.random.default_rng(seed).random(len(rows)) > 0.3, 1 - rows.y))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([0.8] * 4 + [0.47], "0.4700 in window 5"),
        ([0.8] * 3 + [0.47, 0.8], "0.4700 in window 4"),
        ([0.8] * 8 + [0.72, 0.72], "0.7200 over windows 9 to 10"),
    ],
)
def test_a_collapse_is_named_and_not_averaged_away(values, words):
    found = verdict_on(values)
    assert found.condition == "warning" and words in found.sentence


def test_a_signal_that_weakens_for_good_stays_open_until_it_is_accepted():
    project = Watched()
    kinds = project.windows(usual(3)) + project.windows(weakened(12))
    assert "promote" in kinds and "resolved" not in kinds
    found = project.verdict
    assert (
        found.condition == "alarm"
        and "has not recovered" in found.sentence
        and "against 0.89" in found.sentence
    )
    assert "`truegauge accept`" in found.next_step
    responses.accept(project.cycle)
    assert not project.verdict.alarms


def test_a_promotion_shows_no_recovery_and_its_level_is_the_gates():
    project = Watched()
    assert project.feed(changed_rule(6)) == ["alarm", "retrain", "promote"]
    now = levels(project.state, project.cycle.settings)
    assert (now.present, now.at_promotion) == (None, project.versions.record(2).offer.gate.challenger)
    assert project.verdict.condition == "alarm" and "recovered" not in project.verdict.sentence
    assert project.windows(changed_rule(4, seed=3)) == ["resolved"] and project.verdict.condition == "healthy"


def test_after_a_floor_alarm_no_level_is_from_before_the_change():
    project = Watched(alarm={"floor": 0.75, "hold": 0})
    project.windows(usual(9))
    assert "promote" in project.feed(weakened(2))
    now = levels(project.state, project.cycle.settings)
    assert now.at_promotion < 0.75 and (now.baseline is None or now.baseline < 0.75)
    assert "accept" not in project.verdict.next_step


@pytest.mark.parametrize("back", ["rollback", "promote"])
@pytest.mark.parametrize("bad_windows", [2, 6])
def test_going_back_to_a_model_that_had_fallen_points_to_the_better_one(back, bad_windows):
    project = Watched(retrain={"refresh": 3 + bad_windows, "history": "recent", "recent_windows": 1})
    project.windows(usual(3))
    assert "promote" in project.feed(changed_rule(bad_windows))
    card = project.versions.record(1).offer.card
    project.cycle.tell(RolledBackByHand() if back == "rollback" else PromotedByHand(version=1, card=card))
    assert project.verdict.needs_attention and "`truegauge promote 2`" in project.verdict.next_step


def test_levels_follow_corrected_labels():
    project, rows = Watched(retrain={"on_alarm": False}), usual(8)
    project.windows(rows)
    project.label(4 * WINDOW, np.random.default_rng(0).permutation(rows.y[4 * WINDOW :]))
    project.monitor()
    assert levels(project.state, project.cycle.settings).present == pytest.approx(0.5, abs=0.06)
    assert project.verdict.condition == "alarm"
    project.label(0, rows.y)
    project.monitor()
    assert project.verdict.condition == "healthy"


def test_a_break_names_all_its_files_and_rereading_them_leaves_calm():
    project, rows = Watched(), usual(6)
    project.feed(rows[:400], source="0.csv")
    parts = {"a 1.csv": (400, 800), "2.csv": (800, 1200)}
    for name, (start, stop) in parts.items():
        project.feed(rows[start:stop].assign(a=rows.a * 100), source=name)
    assert "`truegauge reread 'a 1.csv' 2.csv`" in project.verdict.next_step
    for name, (start, stop) in parts.items():
        line_of = pd.Series(range(stop - start), range(start, stop))
        responses.replace_rows(project.cycle, name, Table(rows[start:stop].drop(columns="y")), line_of)
    inspect_columns(project.cycle, again=True)
    project.review()
    assert project.verdict.condition == "healthy"
    assert project.windows(usual(2, seed=5)) == []
    responses.accept(project.cycle)
    assert project.windows(usual(6, seed=6)) == [] and project.verdict.condition == "healthy"


def test_figures_say_how_many_later_rows_have_no_label():
    project = Watched()
    project.feed(usual(3))
    project.feed(usual(5, seed=2), labelled=False)
    assert "window, 3" in project.verdict.detail and "1,000 later rows" in project.verdict.detail


def test_a_row_is_typed_once_in_a_run(monkeypatch):
    project, typed, as_numbers = Watched(), [], table.as_numbers
    project.feed(usual(6))

    def counting(column, *arguments, **options):
        typed.append(len(column) if column.name == "a" else 0)
        return as_numbers(column, *arguments, **options)

    monkeypatch.setattr(table, "as_numbers", counting)
    project.feed(usual(6, seed=2))
    assert sum(typed) == 6 * WINDOW


def test_an_accepted_drop_stays_accepted_through_a_rollback():
    project = Watched()
    project.feed(stream(1200, change=0, seed=1))
    card = project.state.champion.card
    responses.accept(project.cycle)

    project.cycle.tell(RolledBackByHand())
    assert project.verdict.alarms
    project.cycle.tell(PromotedByHand(version=2, card=card))

    assert not project.verdict.alarms
