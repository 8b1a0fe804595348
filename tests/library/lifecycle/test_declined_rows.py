"""Getting a label depends on the prediction, with and without chances that say so."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from support.memory import WINDOW, Watched
from support.streams import stream
from truegauge.data.table import Table
from truegauge.lifecycle.policy.levels import baseline_level
from truegauge.lifecycle.steps import challenger
from truegauge.lifecycle.steps.health import label_overdue_rows
from truegauge.lifecycle.steps.retrain import prepare_retrain
from truegauge.monitoring.coverage.bands import Labelling, find_coverage
from truegauge.monitoring.coverage.cliff import find_cliff

BY_DEFAULT = {"label_default": 0, "label_deadline": "1h"}
CHANCES = {"label_chance": "chance"}


def signal(rows):
    return (2 * rows.a + rows.b).to_numpy()


def run(project, rows, known, size=WINDOW):
    """A run for each part, in which only the known rows bring their label. Returns the kinds of actions."""
    before = len(project.journal.actions)
    for at in range(0, len(rows), size):
        part, places = rows[at : at + size].reset_index(drop=True), np.flatnonzero(known[at : at + size])
        start = project.log.count()
        project.deliver(Table(part.drop(columns="y")), "rows.csv")
        project.log.label(start + places, part.y.to_numpy()[places].astype(str).astype(object))
        project.now += 7200
        label_overdue_rows(project.cycle)
        project.monitor()
        project.retrain()
    return project.kinds(before)


def warnings(project):
    return " ".join(project.verdict.texts("warning"))


def baseline(project):
    return baseline_level(project.state, project.cycle.settings)


def test_the_top_3_percent_are_declined_and_the_verdict_says_what_the_figures_cover():
    project, rows = Watched(production={"window": 1000}), stream(1000, seed=1)
    run(project, rows, signal(rows) < np.quantile(signal(rows), 0.97), 1000)
    assert "the 3% of rows with a prediction above 0.98" in warnings(project)
    assert "Let a random 17% of those rows through" in project.verdict.next_step
    assert "That window rests on 970 labels." in project.verdict.detail


@pytest.mark.parametrize("production", [{}, BY_DEFAULT, CHANCES, BY_DEFAULT | CHANCES])
@pytest.mark.parametrize("size", [WINDOW, 10 * WINDOW])
def test_like_is_compared_with_like_so_no_alarm_fires(production, size):
    project, rows = Watched(production=production), stream(10 * WINDOW, seed=1)
    accepted = signal(rows) < 1
    kinds = run(project, rows.assign(chance=1.0 * accepted), accepted, size)
    covered = roc_auc_score(rows.y[accepted], signal(rows)[accepted])
    assert baseline(project) == pytest.approx(covered, abs=0.03)
    assert covered < roc_auc_score(rows.y, signal(rows)) - 0.05
    assert kinds.count("baseline") == 1
    assert not {"alarm", "broken", "resolved"} & set(kinds)
    if "label_chance" in production:
        assert "whose label chance is above 0" in project.verdict.detail
        assert not warnings(project)
    else:
        assert "on the prediction" in warnings(project)


def test_a_real_drop_among_the_accepted_rows_still_raises_the_alarm():
    project, rows = Watched(), stream(16 * WINDOW, change=7 * WINDOW, seed=1)
    project.stop_retraining()
    assert "alarm" in run(project, rows, signal(rows) < 2)


def test_nothing_learns_that_declined_rows_are_negatives():
    project = Watched(production=BY_DEFAULT, retrain={"refresh": 4})
    rows = stream(4 * WINDOW, seed=1)
    reported = (signal(rows) < 2) & (rows.y == 1).to_numpy()
    run(project, rows[: 3 * WINDOW], reported)
    project.retrain = lambda: None
    run(project, rows[3 * WINDOW :], reported[3 * WINDOW :])
    learned = prepare_retrain(project.cycle, 1).timeline.dataset.take(slice(2000, None))
    assert 550 < len(learned) < 700
    assert (signal(learned.X) > 2.2).sum() == 0
    assert "end up with `label_default`" in warnings(project)


def test_rows_count_again_when_their_reports_come_after_all():
    project, rows = Watched(production=BY_DEFAULT), stream(WINDOW, seed=1)
    run(project, rows, (signal(rows) < 2) & (rows.y == 1).to_numpy())
    assert project.log.windows(1, 1)[0].record.labelled < 170
    project.label(0, rows.y)
    project.monitor()
    assert project.log.windows(1, 1)[0].record.labelled == WINDOW


def test_a_chance_of_1_says_that_a_row_was_not_declined():
    project, rows = Watched(production=BY_DEFAULT | CHANCES), stream(WINDOW, seed=1)
    run(project, rows.assign(chance=1), (signal(rows) < 2) & (rows.y == 1).to_numpy())
    assert (project.log.windows(1, 1)[0].record.labelled, project.state.coverage) == (WINDOW, None)


def test_labels_of_top_scores_that_are_only_slow_end_the_warning_for_good():
    project, rows = Watched(production={"window": 500}), stream(6000, seed=1)
    before, slow, kinds = baseline(project), signal(rows) > 4.3, []
    for start in range(0, len(rows), 500):
        project.label(0, rows.y[: max(start - 500, 0)])
        kinds += run(project, rows[start : start + 500], ~slow[start : start + 500], 500)
    assert kinds == ["baseline", "warning", "baseline", "resolved"]
    assert baseline(project) == before


def test_a_split_trial_weights_its_labels(monkeypatch):
    seen = []
    monkeypatch.setattr(challenger, "look_at_split", lambda state, *_, **rows: seen.append(rows) or state)
    settings = {"promotion": {"mode": "split"}, "trial": {"unit": "user"}, "retrain": {"refresh": 2}}
    project, rows = Watched(production=CHANCES, **settings), stream(7 * WINDOW, seed=1)
    chance = np.where(signal(rows) > 1.5, 0.5, 1)
    run(
        project,
        rows.assign(chance=chance, user=rows.index),
        np.random.default_rng(0).random(len(rows)) < chance,
    )
    served = seen[-1]["predictions"]
    assert set(served.weights[~np.isnan(served.truth)]) == {1, 2}


def test_a_model_that_is_right_about_its_top_scores_is_not_held():
    project, rows = Watched(production=BY_DEFAULT, retrain={"refresh": 4}), stream(4 * WINDOW, seed=1)
    kinds = run(project, rows, (rows.y == 1).to_numpy())
    assert kinds == ["retrain", "promote"]


@pytest.mark.parametrize(("change", "outcome"), [(None, "promote"), (0, "hold")])
def test_a_challenger_must_hold_up_on_the_history_or_wait_for_a_person(change, outcome):
    project = Watched(
        production=CHANCES,
        retrain={"on_alarm": False, "refresh": 6, "history": "recent", "recent_windows": 6},
    )
    rows = stream(9 * WINDOW, change=change, seed=1)
    accepted = signal(rows) < 2
    kinds = run(project, rows.assign(chance=1.0 * accepted), accepted)
    assert {"promote", "hold"} & set(kinds) == {outcome}


def test_letting_some_through_ends_the_warning_and_restores_the_baseline():
    project, rows = Watched(production=CHANCES), stream(8 * WINDOW, seed=1)
    before, top = baseline(project), signal(rows) > 1.5
    run(project, rows[: 5 * WINDOW].assign(chance=np.nan), ~top)
    assert "on the prediction" in warnings(project)
    chance = np.where(top, 0.3, 1)[5 * WINDOW :]
    known = np.random.default_rng(0).random(len(chance)) < chance
    kinds = run(project, rows[5 * WINDOW :].assign(chance=chance), known)
    assert (kinds.count("resolved"), warnings(project), baseline(project)) == (1, "", before)
    assert "effective rows" in project.verdict.detail


def test_labels_that_do_not_follow_their_chances_are_noticed():
    project, rows = Watched(production=CHANCES), stream(WINDOW, seed=1)
    run(project, rows.assign(chance=np.where(signal(rows) > 1.5, 0.1, 1)), np.ones(WINDOW, bool))
    assert "in another way than the label chances say" in warnings(project)


def test_a_label_on_a_row_that_had_no_chance_does_not_count():
    project, rows = Watched(production=CHANCES), stream(WINDOW, seed=1)
    run(project, rows.assign(chance=1.0 * (np.arange(WINDOW) % 5 > 0)), np.ones(WINDOW, bool))
    assert project.log.windows(1, 1)[0].record.labelled == 160
    assert "whose labels do not count" in project.verdict.detail
    assert baseline(project) is None  # no earlier rows are known to be of that kind


def test_100_labels_a_week_for_1000_rows_count():
    project, rows = Watched(production={"window": 1000}), stream(8000, change=0, seed=1)
    project.stop_retraining()
    known = np.random.default_rng(0).random(len(rows)) < 0.1
    run(project, rows[:2000], known, 1000)
    assert project.state.window == 0
    assert f"on the {known[:2000].sum()} labels that open windows have so far" in warnings(project)
    assert "alarm" in run(project, rows[2000:], known[2000:], 1000)
    assert project.state.window == 8  # they no longer wait for more


def test_labels_that_are_only_behind_do_not_depend_on_a_rising_prediction():
    scores = np.arange(1000) + np.random.default_rng(0).normal(scale=30, size=1000)
    assert find_coverage(Labelling(scores, np.arange(1000) < 900, np.ones(1000))) is None


def test_a_band_in_the_middle_is_found():
    scores = np.random.default_rng(0).random(2000)
    found = find_coverage(Labelling(scores, abs(scores - 0.5) > 0.1, np.ones(2000)))
    assert (found.edges, found.shares) == (pytest.approx((0.4, 0.6), abs=0.01), (1, 0, 1))


@pytest.mark.parametrize(
    "rate", [lambda p: p, lambda p: 1 - p, lambda p: 0 * p + 0.02, lambda p: (1 - p) ** 6]
)
def test_a_model_that_is_right_or_plainly_wrong_shows_no_cliff(rate):
    random = np.random.default_rng(0)
    scores = random.random((100, 2000))
    found = [find_cliff(each, random.random(2000) < rate(each), are_chances=True) for each in scores]
    assert sum(edge is not None for edge in found) <= 2


def test_a_floor_that_only_the_labelled_rows_miss_says_so_and_starts_no_retrain():
    project, rows = Watched(production=CHANCES, alarm={"floor": 0.85}), stream(5 * WINDOW, seed=1)
    accepted = signal(rows) < 1
    assert roc_auc_score(rows.y, signal(rows)) > 0.85
    kinds = run(project, rows.assign(chance=1.0 * accepted), accepted)
    assert "only the kinds of rows that get a label" in project.state.alarms[0].reason
    assert "retrain" not in kinds
