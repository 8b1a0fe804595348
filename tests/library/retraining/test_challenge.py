from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from support.streams import stream
from truegauge.config.project import Settings
from truegauge.data.build import build_dataset
from truegauge.data.table import Table
from truegauge.lifecycle.policy.decide import decide
from truegauge.lifecycle.policy.evidence import Offered
from truegauge.lifecycle.policy.state import Retrain, State
from truegauge.lifecycle.retraining.challenge import from_selection, retrain
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.selection.building import fit
from truegauge.selection.select import run_selection

HISTORY, WINDOW = 1500, 200


def project(time="row", **sections):
    defaults = {
        "data": {"target": "y", "time": time},
        "selection": {"candidates": ["logistic"]},
        "validation": {"technique": "rolling" if time else "kfold", "folds": 3, "n_jobs": 1},
        "production": {"window": WINDOW},
    }
    return Settings.parse(
        **{key: defaults.get(key, {}) | sections.get(key, {}) for key in defaults | sections}
    )


def serving(frame, settings):
    """The timeline of a frame, and the first model serving once all its windows have closed."""
    rows = build_dataset(frame, settings.data)
    history, production = rows.take(slice(HISTORY)), rows.take(slice(HISTORY, None))
    selection = run_selection(history, settings)
    first = from_selection(selection, Timeline.of(history), None, State(), settings)
    state, _ = decide(State(), Offered(version=1, offer=first.offer), settings)
    timeline = Timeline.of(history, production, 1 + np.arange(len(production)) // WINDOW)
    return timeline, first.version, state.but(window=len(production) // WINDOW)


def retrained(frame, settings, cause="alarm", since=None):
    timeline, champion, state = serving(frame, settings)
    return retrain(
        timeline, champion, state.but(pending=Retrain(number=1, cause=cause, since=since)), settings
    )


def test_after_an_abrupt_change_the_rows_since_then_win_and_give_the_baseline():
    challenger = retrained(
        stream(HISTORY + 8 * WINDOW, change=HISTORY + 5 * WINDOW, reversal=True), project(), since=6
    )
    card = challenger.offer.card
    assert (card.span, card.through, len(challenger.training.rows)) == ("since_change", 8, 3 * WINDOW)
    assert challenger.offer.gate.champion < 0.4 and challenger.offer.gate.challenger > 0.8
    assert np.mean([reading.value for reading in card.baseline]) > 0.8
    assert len(challenger.selection.dataset) == 2 * WINDOW


def test_the_gate_tests_a_model_that_has_not_seen_the_window_and_the_challenger_then_learns_it():
    settings = project(retrain={"history": "all"})
    timeline, champion, state = serving(stream(HISTORY + 4 * WINDOW, change=HISTORY), settings)
    challenger = retrain(timeline, champion, state.but(pending=Retrain(number=1, cause="refresh")), settings)
    before, held = timeline.dataset.take(slice(-WINDOW)), timeline.dataset.take(slice(-WINDOW, None))

    def auc(model):
        return roc_auc_score(held.y, model.pipeline.predict_proba(held.X)[:, 1])

    assert challenger.offer.gate.champion == pytest.approx(auc(champion.model))
    assert challenger.offer.gate.challenger == pytest.approx(auc(fit(champion.model.recipe, before)))
    assert auc(challenger.version.model) == auc(fit(champion.model.recipe, timeline.dataset))
    assert challenger.selection is None and challenger.offer.card.refreshes == 1


def test_rows_of_open_windows_are_left_alone():
    settings = project()
    timeline, champion, state = serving(stream(HISTORY + 6 * WINDOW), settings)
    state = state.but(window=4, pending=Retrain(number=1, cause="alarm", since=2))
    whole, closed = (retrain(rows, champion, state, settings) for rows in (timeline, timeline.until(4)))
    assert (
        whole.offer == closed.offer
        and whole.version.training.rows.digest() == closed.version.training.rows.digest()
    )


def test_recent_rows_win_only_when_the_past_misleads():
    settings, rows = project(retrain={"recent_windows": 2}, selection={"metric": "log_loss"}), HISTORY + 1600
    assert retrained(stream(rows, change=HISTORY), settings, "refresh").offer.card.span == "recent"
    wide = (
        stream(rows)
        .join(stream(rows, seed=1).add_prefix("noise_"))
        .join(stream(rows, seed=2).add_prefix("x_"))
    )
    assert retrained(wide, settings, "refresh").offer.card.span == "all"


def profit(y_true, y_pred):
    return float(np.sum(y_pred * (2 * y_true - 1)))


def test_recent_rows_can_win_on_a_metric_beyond_its_ideal():
    settings = project(retrain={"recent_windows": 2}, selection={"metric": f"{__name__}:profit"})
    assert retrained(stream(HISTORY + 1600, change=HISTORY), settings, "refresh").offer.card.span == "recent"


def test_recent_rows_never_borrow_from_a_history_that_has_no_order():
    frame = stream(HISTORY + 3 * WINDOW)
    sizes = [
        len(retrained(frame, project(time, retrain={"history": "recent"}), "refresh").version.training.rows)
        for time in ("row", None)
    ]
    assert sizes == [8 * WINDOW, 3 * WINDOW]


def test_recent_rows_of_nearly_one_class_give_way_to_all():
    frame = stream(HISTORY + 3 * WINDOW)
    frame.loc[HISTORY:, "y"] = (np.arange(3 * WINDOW) % 100 == 0).astype(int)
    settings = project(retrain={"history": "recent", "recent_windows": 2}, selection={"metric": "brier"})
    challenger = retrained(frame, settings, "refresh")
    assert len(challenger.training.rows) == len(frame) and challenger.offer.card.span == "all"


def test_a_window_of_one_class_is_neither_learned_from_nor_tested_on():
    frame = stream(HISTORY + 3 * WINDOW)
    frame.loc[HISTORY + 2 * WINDOW :, "y"] = 1
    challenger = retrained(frame, project(retrain={"history": "all"}), "refresh")
    assert (len(challenger.training.rows), challenger.offer.gate.basis) == (
        HISTORY + 2 * WINDOW,
        "window 2",
    )


def test_the_baseline_leaves_out_the_windows_in_which_the_model_had_yet_to_learn():
    settings = project(retrain={"history": "recent", "recent_windows": 3})
    offer = retrained(stream(HISTORY + 9 * WINDOW, change=HISTORY + 4 * WINDOW), settings, since=5).offer
    assert offer.gate.challenger > 0.8
    assert np.mean([point.value for point in offer.card.baseline]) == pytest.approx(
        offer.gate.challenger, abs=0.06
    )


@pytest.mark.parametrize("cause", ["alarm", "refresh"])
def test_the_minimum_score_binds_a_retrain(cause):
    frame = stream(HISTORY + 3 * WINDOW)
    frame.loc[HISTORY:, "y"] = np.arange(3 * WINDOW) % 2
    assert "0.75" in retrained(frame, project(selection={"minimum_score": 0.75}), cause).offer.blocked


def test_unlabelled_rows_and_rows_that_history_repeats_are_not_trained_on():
    frame = stream(30).assign(id=np.arange(30))
    rows = build_dataset(frame, project(data={"id": "id"}).data)
    production = rows.take(slice(15, None))
    production = replace(production, times=None, y=np.where(np.arange(15) == 14, np.nan, production.y))
    timeline = Timeline.of(rows.take(slice(20)), production, np.ones(15))
    assert timeline.dataset.ids.tolist() == [str(i) for i in range(29)]
    assert timeline.window(1) == range(15, 29)


@pytest.mark.parametrize("stored", [None, {"shop": [7.0, 7.0], "clicks": [1.0, 2.0]}])
def test_segments_stay_as_text_whatever_production_holds(stored):
    rows = build_dataset(stream(30).assign(shop=7), project(data={"segments": ["shop"]}).data)
    production = replace(
        rows.take(slice(2)), X=rows.X[:2] + 1, y=np.array([0, 1]), extra=stored and pd.DataFrame(stored)
    )
    extra = Timeline.of(rows, production, np.ones(2)).dataset.extra
    assert extra.shape == (32, 1) and extra.shop.value_counts().to_dict() == {"7": 32 if stored else 30}


def evaluated(timeline, champion, state, settings):
    return from_selection(run_selection(timeline.dataset, settings), timeline, champion, state, settings)


def history_of(frame, settings):
    """A timeline of history alone, whose rows the champion reads as they came."""
    rows = build_dataset(frame, settings.data)
    return replace(Timeline.of(rows), raw=[Table(frame)])


@pytest.mark.parametrize("time", ["row", None])
def test_evaluate_never_tests_the_champion_on_rows_that_it_learned_from(time):
    memoriser = {"candidates": ["sklearn.tree:DecisionTreeClassifier"]}
    timeline, champion, state = serving(stream(HISTORY + WINDOW), project(time, selection=memoriser))
    seen = evaluated(timeline.until(0), champion, state.but(window=0), project(time)).offer.gate
    unseen = evaluated(timeline, champion, state, project(time)).offer.gate
    assert (seen.basis, unseen.basis) == ("the history", "window 1")
    assert seen.champion < 0.8 < seen.challenger and unseen.champion < unseen.challenger


def test_a_champion_that_learned_every_window_brings_what_it_predicted_before():
    settings = project(None, retrain={"history": "all"})
    timeline, first, state = serving(stream(HISTORY + 6 * WINDOW, change=HISTORY, reversal=True), settings)
    state = state.but(pending=Retrain(number=1, cause="alarm", since=1))
    second = retrain(timeline, first, state, project(None))
    state, _ = decide(state, Offered(version=2, offer=second.offer), settings)
    gate = evaluated(timeline, second.version, state, settings).offer.gate
    assert (gate.against, gate.basis, gate.champion) == (2, "window 6", second.offer.gate.challenger)
    assert gate.challenger < 0.7 < 0.8 < gate.champion


@pytest.mark.parametrize("ids", [True, False])
def test_kept_predictions_find_their_rows_in_a_history_that_was_shuffled_and_lost_a_feature(ids):
    frame, roles = stream(HISTORY).assign(id=np.arange(HISTORY)), {"id": "id" if ids else None}
    _, champion, state = serving(frame, project(None, data=roles))
    shuffled = frame.sample(frac=1, random_state=0).reset_index(drop=True)

    def gate(settings):
        return evaluated(history_of(shuffled, settings), champion, state, settings).offer.gate

    same, worse = gate(project(None, data=roles)), gate(project(None, data=roles | {"ignore": ["a"]}))
    assert (same.rows, worse.rows, worse.champion) == (HISTORY, HISTORY, same.champion)
    assert same.challenger == pytest.approx(same.champion, abs=1e-6)
    assert worse.challenger < 0.7 < 0.85 < worse.champion


@pytest.mark.parametrize("ids", [True, False])
def test_the_champion_itself_scores_a_history_of_other_rows_even_under_the_same_ids(ids):
    settings = project(None, data={"id": "id" if ids else None})
    _, champion, state = serving(stream(HISTORY).assign(id=np.arange(HISTORY)), settings)
    other = stream(HISTORY, change=0, seed=1, reversal=True).assign(id=np.arange(HISTORY))
    gate = evaluated(history_of(other, settings), champion, state, settings).offer.gate
    assert gate.champion == pytest.approx(
        roc_auc_score(other.y, champion.model.score(Table(other)).probabilities[:, 1])
    )
    assert gate.champion < 0.4 < 0.8 < gate.challenger


def test_production_rows_that_were_in_the_champions_history_are_no_test_of_it():
    settings = project(
        None, data={"id": "id"}, selection={"candidates": ["sklearn.tree:DecisionTreeClassifier"]}
    )
    frame = stream(HISTORY + WINDOW // 2).assign(id=np.arange(HISTORY + WINDOW // 2))
    timeline, champion, state = serving(pd.concat([frame, frame[: WINDOW // 2]], ignore_index=True), settings)
    gate = evaluated(timeline, champion, state, settings).offer.gate
    assert (gate.basis, gate.rows) == ("window 1", WINDOW // 2)


def test_a_late_row_keeps_its_time_and_is_validated_in_its_place():
    rows = build_dataset(stream(60).assign(at=np.arange(60)), project("at").data)
    late = np.r_[40:60, 30:40]
    timeline = Timeline.of(rows.take(slice(30)), rows.take(late), np.ones(30))
    assert timeline.dataset.times.tolist() == [*range(30), *late]
    assert timeline.in_time_order(range(60)).X.equals(rows.X)


def test_a_challenger_that_lacks_the_champions_latest_rows_is_not_compared_on_the_earlier_ones():
    settings, frame = project("at"), stream(HISTORY).assign(at=np.arange(HISTORY))
    _, champion, state = serving(frame, settings)
    assert evaluated(history_of(frame[:1000], settings), champion, state, settings).offer.gate is None


def test_rows_without_an_id_that_the_history_has_gained_are_not_learned_before_their_test():
    frame, settings = stream(HISTORY + WINDOW), project(None)
    _, champion, state = serving(frame, settings)
    rows = build_dataset(frame, settings.data)
    timeline = Timeline.of(rows, rows.take(slice(HISTORY, None)), np.ones(WINDOW))
    memoriser = project(None, selection={"candidates": ["sklearn.tree:DecisionTreeClassifier"]})
    assert len(timeline.dataset) == len(frame)
    assert evaluated(timeline, champion, state, memoriser).offer.gate.challenger < 0.8
