from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from support.streams import stream
from truegauge.config.project import Settings
from truegauge.data.build import build_dataset
from truegauge.retraining.challenge import challenge, offer_selection
from truegauge.retraining.policy import decide
from truegauge.retraining.state import Offered, Retrain, State
from truegauge.retraining.timeline import Timeline
from truegauge.selection.model import fit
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
    offer = offer_selection(selection, Timeline.of(history), None, State(), settings)
    state, _ = decide(State(), Offered(version=1, offer=offer), settings)
    timeline = Timeline.of(history, production, 1 + np.arange(len(production)) // WINDOW)
    return timeline, selection.model, state.but(window=len(production) // WINDOW)


def retrained(frame, settings, cause="alarm", since=None):
    timeline, champion, state = serving(frame, settings)
    return challenge(
        timeline, champion, state.but(pending=Retrain(number=1, cause=cause, since=since)), settings
    )


def test_after_an_abrupt_change_the_rows_since_then_win_and_give_the_baseline():
    challenger = retrained(stream(HISTORY + 8 * WINDOW, change=HISTORY + 5 * WINDOW), project(), since=6)
    card = challenger.offer.card
    assert (card.span, card.through, len(challenger.rows)) == ("since_change", 8, 3 * WINDOW)
    assert challenger.offer.gate.champion < 0.4 and challenger.offer.gate.challenger > 0.8
    assert np.mean([reading.value for reading in card.baseline]) > 0.8
    assert len(challenger.selection.dataset) == 2 * WINDOW


def test_the_gate_tests_a_model_that_has_not_seen_the_window_and_the_challenger_then_learns_it():
    settings = project(retrain={"history": "all"})
    timeline, champion, state = serving(stream(HISTORY + 4 * WINDOW, change=HISTORY), settings)
    challenger = challenge(
        timeline, champion, state.but(pending=Retrain(number=1, cause="refresh")), settings
    )
    before, held = timeline.dataset.take(slice(-WINDOW)), timeline.dataset.take(slice(-WINDOW, None))

    def auc(model):
        return roc_auc_score(held.y, model.pipeline.predict_proba(held.X)[:, 1])

    assert challenger.offer.gate.champion == pytest.approx(auc(champion))
    assert challenger.offer.gate.challenger == pytest.approx(auc(fit(champion.recipe, before)))
    assert auc(challenger.model) == auc(fit(champion.recipe, timeline.dataset))
    assert challenger.selection is None and challenger.offer.card.refreshes == 1


def test_rows_of_open_windows_are_left_alone():
    settings = project()
    timeline, champion, state = serving(stream(HISTORY + 6 * WINDOW), settings)
    state = state.but(window=4, pending=Retrain(number=1, cause="alarm", since=2))
    whole, closed = (challenge(rows, champion, state, settings) for rows in (timeline, timeline.until(4)))
    assert whole.offer == closed.offer and whole.rows.digest() == closed.rows.digest()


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
        len(retrained(frame, project(time, retrain={"history": "recent"}), "refresh").rows)
        for time in ("row", None)
    ]
    assert sizes == [8 * WINDOW, 3 * WINDOW]


def test_recent_rows_of_one_class_give_way_to_all():
    frame = stream(HISTORY + 3 * WINDOW)
    frame.loc[HISTORY:, "y"] = 0
    settings = project(retrain={"history": "recent", "recent_windows": 2}, selection={"metric": "brier"})
    challenger = retrained(frame, settings, "refresh")
    assert len(challenger.rows) == len(frame) and challenger.offer.card.span == "all"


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
    production = replace(rows.take(slice(2)), extra=stored and pd.DataFrame(stored))
    extra = Timeline.of(rows, production, np.ones(2)).dataset.extra
    assert extra.shape == (32, 1) and extra.shop.value_counts().to_dict() == {"7": 32 if stored else 30}


@pytest.mark.parametrize("time", ["row", None])
def test_evaluate_never_tests_the_champion_on_rows_that_it_learned_from(time):
    memoriser = {"candidates": ["sklearn.tree:DecisionTreeClassifier"]}
    timeline, champion, state = serving(stream(HISTORY + WINDOW), project(time, selection=memoriser))
    settings = project(time)

    def gate(rows, state):
        return offer_selection(run_selection(rows.dataset, settings), rows, champion, state, settings).gate

    seen, unseen = gate(timeline.until(0), state.but(window=0)), gate(timeline, state)
    assert (seen.basis, unseen.basis) == ("shared resamples", "window 1")
    learned = state.but(champion=state.champion.but(card=state.champion.card.but(through=1)))
    assert gate(timeline, learned).basis == "shared resamples"
    assert seen.champion < 0.8 < seen.challenger and unseen.champion < unseen.challenger


def test_evaluate_with_other_features_compares_recipes():
    frame = stream(HISTORY + WINDOW)
    _, champion, state = serving(frame, project())
    settings = project(data={"ignore": ["c"]})
    timeline, _, _ = serving(frame, settings)
    offer = offer_selection(run_selection(timeline.dataset, settings), timeline, champion, state, settings)
    assert offer.gate.basis == "shared resamples"
