"""Predictions that suit their target, and their intervals."""

import numpy as np
import pytest

import truegauge as tg
from support.selection import classes, numbers
from truegauge.metrics.predictions import Predictions
from truegauge.models.band import Band


def counts(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    return X, rng.poisson(np.exp(1.5 + X[:, 0])).astype(float)


@pytest.mark.parametrize("candidate", ["ridge", "kernel_ridge", "boosted_trees", "blend"])
def test_a_target_that_is_never_negative_is_never_predicted_so(candidate):
    options = {"candidates": [candidate], "technique": "kfold(3)", "task": "regression", "interval": 0.9}
    selection = tg.select(*counts(300), **options)
    assert selection.out_of_sample.predicted.min() >= 0
    assert selection.predict_interval(4 * counts(500, 1)[0]).min(axis=None) >= 0


def test_other_targets_may_be():
    X, y = numbers()
    assert tg.select(X, y, candidates=["ridge"]).predict(X).min() < -3


def test_the_loss_suits_the_target_and_the_metric():
    def loss(X, y, **options):
        options |= {"candidates": ["boosted_trees"], "technique": "kfold(2)", "task": "regression"}
        return tg.select(X, y, **options).model.pipeline[-1].objective_

    assert [loss(*counts(300)), loss(*numbers()), loss(*counts(300), metric="mae")] == ["tweedie", "l2", "l1"]


def test_intervals_hold_for_small_and_large_predictions_alike():
    selection = tg.select(*counts(3000), candidates=["boosted_trees"], task="regression", interval=0.9)
    X, y = counts(20_000, 1)
    said = selection.predict_interval(X)
    held, width, large = (said.low <= y) & (y <= said.high), said.high - said.low, X[:, 0] > 0.5
    assert held.mean() == pytest.approx(0.9, abs=0.02)
    assert [held[large].mean(), held[~large].mean()] == pytest.approx([0.9, 0.9], abs=0.035)
    assert width[large].mean() > 2 * width[~large].mean()
    assert selection.to_dict()["interval"] == 0.9


def test_few_rows_give_the_promised_share_on_average():
    rng = np.random.default_rng(0)
    bands = [Band.learn(Predictions(rng.uniform(-1, 1, 25), np.zeros(25)), 0.9) for _ in range(400)]
    assert np.mean([(each.below[0] + each.above[0]) / 2 for each in bands]) == pytest.approx(0.9, abs=0.01)


def test_an_interval_that_cannot_be_had_is_refused():
    with pytest.raises(tg.InputError, match="applies to numbers"):
        tg.select(*classes(50), interval=0.9)
    with pytest.raises(tg.InputError, match="needs 200 tested rows"):
        tg.select(*numbers(50), candidates=["ridge"], interval=0.99)
    with pytest.raises(tg.InputError, match="interval is 90"):
        tg.select(*numbers(50), interval=90)
    X, y = numbers(50)
    with pytest.raises(tg.InputError, match="has no intervals"):
        tg.select(X, y, candidates=["ridge"]).predict_interval(X)
