"""Spoiled data never takes over, someone is told, and a correction mends the project by itself."""

import re

import numpy as np
import pandas as pd
import pytest

from support.memory import FIRST_DAY, WINDOW, Watched, history_rows
from support.streams import stream
from truegauge.comparison.chance import served_loss
from truegauge.data.table import Table
from truegauge.lifecycle import responses
from truegauge.models.outputs import labelled_rows

EAGER = {"refresh": 1}


def windows(count, seed, task="binary", **more):
    return stream(count * WINDOW, seed=seed, task=task, **more)


def warmed_up(task="binary", **sections):
    project = Watched(task, **{"retrain": EAGER} | sections)
    project.windows(windows(3, 1, task))
    return project


def loss(project, task="binary", **more):
    """Of the model that serves, on clean rows that none has seen."""
    rows, model = stream(4000, seed=99, task=task, **more), project.versions.predictor(project.state.serving)
    return served_loss(labelled_rows(model, Table(rows), model.schema)[1])


def told(project, kind):
    return [action.reason for _, action in project.journal.actions if action.kind == kind and action.alert]


SPOILED_LABELS = [
    ("binary", lambda rows: rows.assign(y=1 - rows.y), "the reverse of what the model expects"),
    ("binary", lambda rows: rows.assign(y=np.roll(rows.y, 1)), "can be learned from them"),
    ("binary", lambda rows: rows.assign(c=rows.y - 0.5 + rows.c / 10), "column 'c' now gives them away"),
    ("multiclass", lambda rows: rows.assign(y=(rows.y + 1) % 3), "classes seem to have changed names"),
    ("regression", lambda rows: rows.assign(y=-rows.y), "the reverse of what the model expects"),
    ("regression", lambda rows: rows.assign(y=rows.y * 2.2), "as after a change of unit"),
    ("regression", lambda rows: rows.assign(y=rows.y + 273), "far outside their usual range"),
    ("regression", lambda rows: rows.assign(y=rows.y.where(rows.c < 0.5, -1.0)), "of them are -1"),
    ("regression", lambda rows: rows.assign(y=0.0), "100% of them are 0"),
    ("regression", lambda rows: rows.assign(y=np.roll(rows.y, 1)), "nothing can be learned from them"),
    ("regression", lambda rows: rows.assign(c=rows.y / 2.5), "column 'c' now gives them away"),
]


@pytest.mark.parametrize(("task", "spoil", "seen"), SPOILED_LABELS)
def test_spoiled_labels_are_named_and_held_and_never_learned(task, spoil, seen):
    project = warmed_up(task)
    before, version = loss(project, task), project.state.serving

    project.windows(spoil(windows(4, 2, task)))

    [alert] = told(project, "broken")
    assert seen in alert and "since window 4" in alert and "truegauge accept" in alert
    assert project.state.serving == version
    assert any(seen in reason.text for reason in project.verdict.reasons)
    assert "Correct the labels" in project.verdict.next_step

    project.windows(windows(2, 3, task))

    assert project.state.excluded == (4, 5, 6, 7) and not project.state.held
    assert project.state.serving > version
    assert loss(project, task) < 1.02 * before
    assert not project.verdict.alarms


def test_labels_that_are_all_of_one_class_are_broken():
    project = warmed_up()
    project.feed(windows(30, 2).assign(y=0))
    assert "100% of them are '0'" in told(project, "broken")[0]
    assert project.verdict.condition == "input"


def test_corrected_labels_end_the_hold_and_are_learned_from():
    project, rows = warmed_up(), windows(3, 2)
    project.windows(rows.assign(y=1 - rows.y))

    project.label(3 * WINDOW, rows.y)
    project.monitor()
    project.retrain()

    assert not project.state.held and not project.state.excluded and not project.verdict.alarms
    assert project.state.champion.card.through == 6
    assert "its labels were corrected" in told(project, "mended")[0]


def test_windows_that_are_corrected_after_the_break_has_ended_count_again():
    project, rows = warmed_up(), windows(2, 2)
    project.windows(rows.assign(y=1 - rows.y))
    project.windows(windows(1, 3))
    assert project.state.excluded == (4, 5)

    project.label(3 * WINDOW, rows.y[:WINDOW])
    project.monitor()

    assert project.state.excluded == (5,)
    assert project.log.fit_to_learn(0, 6 * WINDOW, {}).sum() == 5 * WINDOW


def test_sound_labels_that_are_overwritten_by_spoiled_ones_are_left_out():
    project = warmed_up()
    project.label(0, 1 - windows(3, 1).y[:WINDOW])
    project.monitor()
    assert project.state.excluded == (1,) and not project.state.held
    assert len(told(project, "broken")) == 1


def test_a_true_reversal_is_followed_after_the_hold():
    project = warmed_up(alarm={"hold": 2})
    project.windows(windows(8, 2, change=0, reversal=True))
    assert len(told(project, "broken")) == len(told(project, "new_normal")) == 1
    assert loss(project, change=0, reversal=True) < 0.17


@pytest.mark.parametrize("how", ["corrected", "ended"])
def test_a_fault_that_outlasted_the_hold_is_undone(how):
    project, rows = warmed_up(alarm={"hold": 2}), windows(6, 2)
    before = loss(project)
    project.windows(rows.assign(y=1 - rows.y))
    assert loss(project) > 2 * before

    if how == "corrected":
        project.label(3 * WINDOW, rows.y)
    project.windows(windows(2, 3))

    assert loss(project) < 1.03 * before
    assert project.state.excluded == (() if how == "corrected" else (4, 5, 6, 7, 8, 9))
    assert len(told(project, "broken")) == 1 and not project.state.breaks


def after_inverted_labels_became_normal():
    """Windows 4 to 9 are inverted. Also returns their true rows."""
    project, rows = warmed_up(alarm={"hold": 2}), windows(6, 2)
    project.windows(rows.assign(y=1 - rows.y))
    return project, rows


@pytest.mark.parametrize("order", [range(6), range(5, -1, -1)])
def test_windows_that_became_normal_can_be_corrected_in_any_order(order):
    project, rows = after_inverted_labels_became_normal()
    for place in order:
        project.label((3 + place) * WINDOW, rows.y[place * WINDOW : (place + 1) * WINDOW])
        project.monitor()
        project.retrain()
    project.windows(windows(2, 3))
    assert not project.state.excluded and not project.state.breaks
    assert loss(project) < 0.17


def test_correcting_the_start_of_a_new_normal_keeps_the_rest_out():
    project, rows = after_inverted_labels_became_normal()
    project.label(3 * WINDOW, rows.y[:WINDOW])
    project.monitor()
    project.retrain()
    project.windows(windows(2, 3))
    assert project.state.excluded == (5, 6, 7, 8, 9)
    assert loss(project) < 0.17


def test_a_fault_that_was_undone_is_seen_when_it_comes_again():
    project, _ = after_inverted_labels_became_normal()
    project.windows(windows(3, 3))
    again = windows(2, 4)
    project.windows(again.assign(y=1 - again.y))
    assert project.state.held and loss(project) < 0.17


def test_a_break_after_a_new_normal_is_not_its_own_past():
    project, _ = after_inverted_labels_became_normal()
    version, rows = project.state.serving, windows(4, 3)
    project.windows(rows.assign(y=1 - rows.y, c=0.5 - rows.y + rows.c / 10))
    assert project.state.held and project.state.serving == version


@pytest.mark.parametrize("spoil", [SPOILED_LABELS[2][1], lambda rows: rows.assign(y=np.roll(rows.y, 1))])
def test_a_leak_and_labels_that_teach_nothing_never_become_normal(spoil):
    project = warmed_up(alarm={"hold": 2})
    version = project.state.serving
    project.windows(spoil(windows(8, 2)))
    assert project.state.held and project.state.serving == version

    responses.accept(project.cycle)
    assert not project.state.held


def test_labels_that_teach_nothing_stay_out_when_the_next_change_becomes_normal():
    project, rows = warmed_up("regression", alarm={"hold": 2}), windows(4, 2, "regression")
    project.windows(rows.assign(y=(rows.y + 273).where(rows.index >= WINDOW, 0.0)))
    assert told(project, "new_normal") and project.state.excluded == (4,)


def test_a_real_change_that_can_be_learned_is_not_held():
    project = warmed_up()
    project.windows(windows(3, 2, change=0))
    assert not told(project, "broken")
    assert loss(project, change=0) < 0.17


def test_a_broken_feature_that_explains_the_labels_comes_first():
    project, rows = warmed_up(), windows(3, 2)
    project.windows(rows.assign(a=rows.a * -1000))
    assert list(project.state.held) == ["a"]


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_sound_windows_raise_no_doubt(task):
    project = Watched(task, retrain={"on_alarm": False})
    project.feed(windows(300, 5, task))
    assert len(told(project, "broken")) <= 1
    assert not project.log.excluded(0, project.log.count(), "wild").any()


@pytest.mark.parametrize("column", ["y", "a"])
def test_one_wild_number_is_measured_but_not_learned(column):
    project, rows = warmed_up("regression"), windows(1, 2, "regression")
    before, version = loss(project, "regression"), project.state.serving
    rows.loc[7, column] = 999999

    project.feed(rows, source="june.csv")

    assert project.cycle.latest_windows(project.state, 1)[0].record.metrics["rmse"].value > 1000
    [warning] = told(project, "warning")
    assert f"1 row of window 4 (june.csv): {column!r}" in warning and "999,999" in warning
    project.windows(windows(2, 3, "regression"))
    assert project.state.serving > version
    assert loss(project, "regression") < 1.01 * before


def test_a_person_can_let_wild_rows_in_and_a_correction_does_too():
    project, rows = warmed_up("regression"), windows(1, 2, "regression")
    project.feed(rows.assign(y=rows.y.mask(rows.index < 2, 999999.0)))
    count = project.log.count()

    project.label(3 * WINDOW, rows.y[:1])
    project.monitor()
    assert project.log.excluded(0, count, "wild").sum() == 1

    assert responses.readmit(project.cycle, np.ones(count, bool), "window 4") == 1
    assert project.log.fit_to_learn(0, count, {}).all()

    project.label(3 * WINDOW + 5, rows.y[5:6] + 1)
    project.monitor()
    assert project.log.fit_to_learn(0, count, {}).all()


def test_a_flood_of_one_row_counts_once_in_training():
    project, rows = warmed_up(), windows(1, 2)
    project.feed(pd.concat([rows[:150], rows.iloc[[0] * 50]]))
    assert project.log.fit_to_learn(3 * WINDOW, 4 * WINDOW, {}).sum() == 150
    assert "copies of other rows" in told(project, "warning")[0]


def test_rows_that_a_join_has_doubled_count_once_in_training():
    project, rows = warmed_up(), windows(1, 2)
    project.feed(rows.loc[rows.index.repeat(1 + rows.y)][:WINDOW])
    fit = project.log.fit_to_learn(3 * WINDOW, 4 * WINDOW, {})
    assert fit.tolist() == (~rows.index.repeat(1 + rows.y).duplicated())[:WINDOW].tolist()


def test_a_correction_that_no_sign_had_shown_reopens_the_decision():
    project = warmed_up("regression", retrain={"refresh": 4, "history": "recent", "recent_windows": 3})
    before, rows = loss(project, "regression"), windows(5, 2, "regression")
    project.windows(rows.assign(y=rows.y + 3))
    assert not told(project, "broken") and loss(project, "regression") > 2 * before

    project.label(3 * WINDOW, rows.y)
    project.monitor()
    project.retrain()

    assert loss(project, "regression") < 1.02 * before


def test_without_retraining_the_predecessor_comes_back():
    project = warmed_up("regression")
    before, rows = loss(project, "regression"), windows(3, 2, "regression")
    project.windows(rows.assign(y=rows.y + 3))
    assert loss(project, "regression") > 1.1 * before
    project.stop_retraining()

    project.label(3 * WINDOW, rows.y)
    project.windows(windows(1, 3, "regression"))

    assert loss(project, "regression") == before


def dated(rows, day, *, days=1.0):
    return rows.assign(at=FIRST_DAY + pd.to_timedelta(day + np.linspace(0, days, len(rows), False), "D"))


@pytest.mark.parametrize("earlier_windows", [0, 3])
def test_rows_from_years_ago_are_late_whatever_the_window(earlier_windows):
    project = Watched(dated=True, retrain=EAGER)
    before = loss(project)
    for day in range(earlier_windows):
        project.feed(dated(windows(1, day + 1), day))

    project.feed(dated(windows(10, 7, change=0, reversal=True), -1000), source="archive.csv")

    assert project.state.window == earlier_windows and not project.verdict.alarms
    assert "2,000 rows of archive.csv, dated 2021-06-05" in told(project, "warning")[0]
    for day in range(3, 6):
        project.feed(dated(windows(1, day + 10), day))
    assert project.state.window == earlier_windows + 3
    assert loss(project) < 1.02 * before


@pytest.mark.parametrize(("behind", "times_late"), [(1, 0), (20, 7)])
def test_a_region_that_is_always_behind_is_not_late(behind, times_late):
    project = Watched(dated=True)
    project.feed(dated(windows(1, 1), 30))
    late = []
    for day in range(31, 43):
        rows, start = windows(1, day), project.log.count()
        project.feed(pd.concat([dated(rows[:40], day - behind), dated(rows[40:], day)]))
        late.append(not project.log.fit_to_count(start, start + WINDOW).all())
    assert late == [True] * times_late + [False] * (12 - times_late)


@pytest.mark.parametrize("by_outcome", [True, False])
def test_windows_wait_for_labels_that_come_by_their_outcome(by_outcome):
    project, rows = Watched(), windows(10, 2)
    lucky = np.random.default_rng(0).random(len(rows))
    known = np.flatnonzero((rows.y == 1) | (lucky < 0.15) if by_outcome else (rows.a > 0) | (lucky < 0.15))
    project.feed(rows, labelled=False)

    project.log.label(known, rows.y[known].astype(str).to_numpy(object))
    project.monitor()

    assert (project.state.window == 0) == by_outcome
    assert (
        any("some outcomes get theirs sooner" in each.text for each in project.verdict.reasons) == by_outcome
    )
    project.label(0, rows.y)
    project.monitor()
    assert project.state.window == 10 and not project.state.warnings


def test_the_labels_of_late_rows_do_not_count_toward_coverage():
    project, rows = Watched(dated=True), dated(windows(10, 2), 0)
    known = np.flatnonzero((rows.y == 1) | (rows.index % 7 == 0))
    project.feed(dated(windows(30, 7), -1000))
    project.feed(rows, labelled=False)

    project.log.label(30 * WINDOW + known, rows.y[known].astype(str).to_numpy(object))
    project.monitor()

    assert project.state.window == 0
    assert any(re.match(r"Only 5\d% of the oldest", each.text) for each in project.verdict.reasons)


@pytest.mark.parametrize(
    ("task", "dated", "spoil", "seen"),
    [
        ("binary", False, lambda y: 1 - y, "as if they had been inverted"),
        ("binary", False, lambda y: np.roll(y, 1), "constant"),
        ("regression", False, lambda y: y.mask(y.index == 1990, 999999), ""),
        ("regression", True, lambda y: y.mask(y.index == 1990, 999999), ""),
    ],
)
def test_evaluate_promotes_nothing_from_a_spoiled_history(task, dated, spoil, seen):
    project = Watched(task, dated=dated)
    rows = history_rows(task, dated)
    project.evaluate(rows.assign(y=spoil(rows.y)))
    assert project.state.serving == 1 and project.state.challenger is None
    assert seen in told(project, "reject")[0]

    project.evaluate(rows)
    assert project.state.serving == 3
