import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from truegauge import InputError
from truegauge.config.experiments import TrialSettings
from truegauge.experiments.assignment import assign_arms
from truegauge.experiments.logs.units import find_units
from truegauge.experiments.trial import (
    TrialState,
    look_at_shadow,
    look_at_split,
    paired_contrast,
    plan_trial,
    split_contrast,
)
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric

WINDOW = 500


def plan(mode, **settings):
    return plan_trial(TrialSettings.parse(**settings), mode, metric="roc_auc")


def shadow(trial, champion, challenger):
    state = None
    for window in range(1, 21):
        old, new = (
            {name: each[:window] for name, each in values.items()} for values in (champion, challenger)
        )
        state = look_at_shadow(state, trial, champion=old, challenger=new)
        state = TrialState.model_validate_json(state.model_dump_json())
    return state


@pytest.mark.parametrize(
    ("metric", "level", "shift", "outcome"),
    [
        ("roc_auc", 0.8, 0.02, "won"),
        ("roc_auc", 0.8, -0.02, "lost"),
        ("brier", 0.3, 0.02, "lost"),
        ("calibration_slope", 1.3, -0.02, "won"),
        ("calibration_slope", 0.7, -0.02, "lost"),
    ],
)
def test_pairing_finds_a_difference_far_smaller_than_the_windows_spread(metric, level, shift, outcome):
    random = np.random.default_rng(0)
    old = random.normal(level, 0.06, 20)
    state = shadow(
        plan("shadow", metric=metric), {metric: old}, {metric: old + random.normal(shift, 0.005, 20)}
    )
    assert state.outcome == outcome
    assert state.look == state.windows < 12


@pytest.mark.parametrize("challenger", [[0.8] * 20, [0.8 + 1e-16] * 20, [None] * 20])
def test_the_deadline_keeps_the_champion(challenger):
    state = shadow(plan("shadow", deadline=15), {"roc_auc": [0.8] * 20}, {"roc_auc": challenger})
    assert (state.outcome, state.windows) == ("deadline", 15)
    assert "the champion stays" in state.summary


@pytest.mark.parametrize(("harm", "outcome"), [(0.0, "won"), (0.01, "deadline"), (0.05, "guardrail")])
def test_a_win_needs_its_guardrails_to_hold(harm, outcome):
    wobble = np.resize([0.002, -0.002], 20)
    old = {"roc_auc": np.full(20, 0.8), "brier": np.full(20, 0.2)}
    new = {"roc_auc": 0.85 + wobble, "brier": 0.2 + harm + wobble}
    assert shadow(plan("shadow", guardrails={"brier": "5%"}), old, new).outcome == outcome


def test_a_lead_that_comes_in_a_spell_counts_for_less_than_a_steady_one():
    lead = np.linspace(0, 0.02, 12)
    spell, steady = (
        paired_contrast(get_metric("roc_auc"), [0.8] * 12, 0.8 + each)
        for each in (lead, lead[np.arange(12) * 7 % 12])
    )
    assert steady.variance == pytest.approx(lead.var(ddof=1) / 12)
    assert spell.variance > 5 * steady.variance


def test_a_business_outcome_needs_a_split():
    with pytest.raises(InputError, match="cannot affect"):
        plan("shadow", metric="revenue")
    trial = plan("split", metric="sum(revenue)", unit="user", guardrails={"a/(a+b)": 0, "brier": 0.1})
    assert (trial.columns, list(trial.metrics)) == (("user", "revenue", "a", "b"), ["brier"])


def served(random, truth, skill):
    chance = 1 / (1 + np.exp(-(skill * (2 * truth - 1) + random.normal(size=len(truth)))))
    return Predictions(
        truth.astype(float), (chance > 0.5).astype(int), np.c_[1 - chance, chance], n_classes=2
    )


def split(trial, *, skill=0.5, revenue=0.0, share=None):
    random = np.random.default_rng(0)
    users = random.integers(5000, size=20 * WINDOW)
    arms = assign_arms(users, salt="s", split=share or trial.settings.split)
    new = arms == "challenger"
    predictions = served(random, random.integers(2, size=len(users)), np.where(new, skill, 0.5))
    predictions.truth[::7] = np.nan
    business = pd.DataFrame({"revenue": random.exponential(10 + revenue * new).astype(str)})
    state = None
    for windows in range(1, 21):
        rows = slice(windows * WINDOW)
        state = look_at_split(
            state, trial, windows=windows, units=users[rows], arms=arms[rows],
            predictions=predictions.take(rows), business=business[rows],
        )  # fmt: skip
    return state


@pytest.mark.parametrize(
    ("settings", "world", "outcome"),
    [
        ({}, {"skill": 0.9}, "won"),
        ({"metric": "log_loss", "share": 0.2}, {"skill": 0.1}, "lost"),
        ({"metric": "sklearn.metrics:accuracy_score"}, {"skill": 1.0}, "won"),
        ({}, {}, "deadline"),
        ({"metric": "revenue"}, {"revenue": 3, "skill": 0.1}, "won"),
        ({"metric": "revenue", "lower_is_better": ["revenue"]}, {"revenue": 3}, "lost"),
        ({"guardrails": {"revenue": "10%"}}, {"revenue": -4, "skill": 0.9}, "guardrail"),
        ({}, {"skill": 0.9, "share": {"champion": 0.7, "challenger": 0.3}}, "invalid"),
    ],
)
def test_split(settings, world, outcome):
    state = split(plan("split", **settings), **world)
    assert state.outcome == outcome, state.summary
    assert (state.windows == 20) == (outcome == "deadline")


@pytest.mark.parametrize("metric", ["roc_auc", "sklearn.metrics:roc_auc_score"])
def test_repeating_a_users_row_adds_no_certainty(metric):
    random = np.random.default_rng(0)
    predictions = served(random, random.integers(2, size=400), 0.5)
    arms = pd.Series(np.resize(["champion", "challenger"], 400))

    def found(rows):
        units = find_units(arms[rows], pd.Series(rows), "champion", None)
        return split_contrast(get_metric(metric), predictions.take(rows), units)

    once, often = found(np.arange(400)), found(np.tile(np.arange(400), 9))
    assert often.control == pytest.approx(
        roc_auc_score(predictions.truth[::2], predictions.probabilities[::2, 1])
    )
    assert often.variance == pytest.approx(once.variance, rel=0.02)


@pytest.mark.parametrize(
    ("truth", "reason"),
    [(np.nan, "too few units have labels"), (0.0, "one class"), (np.arange(100) < 6, "only 3 units")],
)
def test_an_undefined_metric_decides_nothing(truth, reason):
    predictions = served(np.random.default_rng(0), np.zeros(100), 0.5)
    predictions.truth[:] = truth
    arms = np.resize(["champion", "challenger"], 100)
    state = look_at_split(None, plan("split"), windows=1, units=None, arms=arms, predictions=predictions)
    assert state.outcome == "running"
    assert reason in state.summary


@pytest.mark.parametrize(("shift", "outcome"), [(-0.003, "won"), (-0.05, "lost")])
def test_a_cheaper_model_need_only_be_no_worse(shift, outcome):
    random = np.random.default_rng(0)
    old = random.normal(0.8, 0.06, 20)
    new = old + random.normal(shift, 0.003, 20)
    assert shadow(plan("shadow", margin="2%"), {"roc_auc": old}, {"roc_auc": new}).outcome == outcome


def test_an_equal_model_wins_a_split_with_a_margin():
    state = split(plan("split", margin="10%"))
    assert state.outcome == "won"
    assert "no worse than champion" in state.summary
