import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_squared_error
from sklearn.neighbors import KNeighborsRegressor

import truegauge as tg
from truegauge.config.project import Settings
from truegauge.data.build import build_dataset
from truegauge.selection.explain import MOST_FEATURES, explain, segments
from truegauge.selection.select import run_selection

RIDGE = {"candidates": ["ridge"], "metric": "mse", "technique": "kfold(3)"}


def linear(rows, features=3):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, features))).add_prefix("x")
    return X, X["x0"] + 2 * X["x1"] + rng.normal(size=rows)


def test_a_linear_model_has_the_importances_and_the_curve_that_theory_gives():
    explanation = explain(tg.select(*linear(8000), **RIDGE))
    assert list(explanation.importance) == ["x1", "x0", "x2"]
    # Shuffling a standard normal feature adds twice its squared coefficient to the MSE.
    for estimate, expected in zip(explanation.importance.values(), [8, 2, 0], strict=True):
        assert estimate.value == pytest.approx(expected, abs=3 * estimate.standard_error)
        assert estimate.standard_error < 0.05 * expected + 0.002
    assert [step.rows for step in explanation.learning_curve] == [375, 750, 1500, 3000, 6000]
    assert explanation.learning_curve[-1].held_out == pytest.approx(1, abs=0.1)


def test_a_memorising_model_gets_no_credit_for_noise():
    X, y = linear(3000, 2)
    noise = np.random.default_rng(1).normal(size=len(y))
    explanation = explain(tg.select(X, noise, **RIDGE | {"candidates": [KNeighborsRegressor(1)]}))
    assert [step.training for step in explanation.learning_curve] == [0] * 5
    assert [step.held_out for step in explanation.learning_curve] == pytest.approx([2] * 5, abs=0.35)
    assert all(abs(each.value) < 3 * each.standard_error for each in explanation.importance.values())


def test_held_out_rows_come_from_other_groups():
    X, y = linear(300)
    copies = np.arange(300).repeat(10)
    model = {"candidates": [KNeighborsRegressor(1)]}
    selection = tg.select(X.iloc[copies], y[copies], groups=copies, **RIDGE | model)
    assert explain(selection).learning_curve[-1].held_out > 1


def test_a_model_that_refuses_few_rows_leaves_a_gap():
    curve = explain(
        tg.select(*linear(3000), **RIDGE | {"candidates": [KNeighborsRegressor(200)]})
    ).learning_curve
    assert [np.isnan(step.held_out) for step in curve] == [True, False, False, False, False]


def test_a_wide_table_is_screened_without_losing_what_matters():
    X, y = linear(2600, 80)
    importance = explain(tg.select(X.iloc[:, ::-1], y, **RIDGE)).importance
    assert len(importance) == MOST_FEATURES
    assert list(importance)[:2] == ["x1", "x0"]


def test_segments_equal_scikit_learn_and_cover_every_row():
    X, y = linear(400)
    shop = ["north" if row < 100 else f"shop {row % 40}" for row in range(400)]
    frame = X.assign(y=y, shop=shop, spend=np.where(np.arange(400) < 360, np.arange(400), np.nan))
    settings = Settings.parse(
        data={"target": "y", "segments": ["shop", "spend"]},
        selection={"candidates": ["ridge"], "metric": "mse"},
        validation={"technique": "kfold(3)"},
    )
    selection = run_selection(build_dataset(frame, settings.data), settings)
    shops, spends = segments(selection, "shop"), segments(selection, "spend")
    assert (shops[0].value, shops[-1].value, sum(each.rows for each in shops)) == (
        "north",
        "(other)",
        400,
    )
    north = mean_squared_error(y[:100], selection.out_of_sample.predicted[:100])
    assert shops[0].estimate.value == pytest.approx(north)
    quarters = [(name, 90) for name in ("up to 89", "over 89 to 179", "over 179 to 269", "over 269")]
    assert [(each.value, each.rows) for each in spends] == [*quarters, ("(missing)", 40)]
