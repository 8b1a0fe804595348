import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import truegauge as tg
from support.selection import classes, numbers


class Column(ClassifierMixin, BaseEstimator):
    """Learns nothing: one column is its probability. So the true score of each setting is known."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X):
        positive = X.to_numpy()[:, self.column]
        return np.c_[1 - positive, positive]

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def best_column(X, y, **arguments):
    spaces = {"column": {"column__column": list(range(1, X.shape[1]))}}
    candidates = {"column": make_pipeline(Column())}
    return tg.select(X, y, candidates=candidates, spaces=spaces, search="grid", **arguments)


def noise(seed, columns, rows=200):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.random((rows, columns))), rng.integers(2, size=rows)


def test_the_correction_agrees_with_a_plain_bbc_cv():
    X, y = noise(0, 20)
    selection = best_column(X, y, technique="kfold(2)", metric="brier")
    losses, rng, left_out = (X.to_numpy() - y[:, None]) ** 2, np.random.default_rng(1), []
    for _ in range(4000):
        counts = np.bincount(rng.integers(len(y), size=len(y)), minlength=len(y))
        left_out.append(losses[counts == 0, (counts @ losses).argmin()].mean())
    assert np.mean(left_out) - selection.winner.metrics["brier"].value > 0.02
    assert selection.estimate.value == pytest.approx(np.mean(left_out), abs=0.003)


def test_a_sure_winner_keeps_its_score():
    selection = tg.select(*classes(), candidates=["baseline", "logistic"])
    assert selection.estimate == selection.winner.metrics["roc_auc"]


def test_a_baseline_that_wins_is_not_marked_down_for_its_rivals_luck():
    X, y = noise(0, 3)
    selection = tg.select(
        X,
        y,
        candidates={"baseline": None, "noise": make_pipeline(Column(2))},
        choose="simplest",
        technique="bootstrap_oos(10)",
    )
    assert selection.winner.name == "baseline"
    assert selection.estimate.value == 0.5


def test_copies_within_a_group_do_not_hide_the_luck():
    X, y = noise(0, 20, rows=100)
    once = best_column(X, y, technique="kfold(2)")
    rows = np.arange(100).repeat(6)
    grouped = best_column(X.iloc[rows], y[rows], groups=rows, technique="kfold(2)")
    assert grouped.estimate.value == pytest.approx(once.estimate.value, abs=0.015)


def test_the_test_rows_have_no_part_in_the_choice(chosen_on):
    X, y = noise(0, 20)
    selection = best_column(X, y, technique="kfold(2)", estimate="test")
    unseen = ~X[0].isin(chosen_on[-1].X["0"])
    column = selection.winner.params.get("column__column", 0)
    assert unseen.sum() == 40
    assert selection.estimate.value == pytest.approx(roc_auc_score(y[unseen], X[column][unseen]))


def test_plenty_of_rows_get_a_test_set(chosen_on):
    selection = tg.select(*numbers(30_000), candidates=["baseline", "ridge"])
    assert (selection.estimate_method, len(chosen_on[-1])) == ("test", 24_000)
    assert selection.estimate.low < 1 < selection.estimate.high


@pytest.mark.slow
@pytest.mark.parametrize(("estimate", "settings", "seeds"), [("bbc", 100, 20), ("nested", 12, 15)])
def test_the_best_of_many_on_random_labels_is_reported_as_chance(estimate, settings, seeds):
    runs = [
        best_column(*noise(seed, settings, 400), technique="kfold(2)", estimate=estimate, seed=seed)
        for seed in range(seeds)
    ]
    assert np.mean([run.winner.metrics["roc_auc"].value for run in runs]) > 0.535
    assert np.mean([run.estimate.value for run in runs]) == pytest.approx(0.5, abs=0.02)
