"""Intervals cover, and comparisons keep their error rate."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.stats.proportion import proportion_confint

import truegauge as tg
from truegauge.comparison.api import compare_predictions
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric


def sample(seed, rows=150):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    return rng.normal(size=(rows, 4)) + 0.6 * y[:, None], y


def test_the_corrected_resampled_t_test():
    X, y = sample(0)
    first, second = (
        tg.validate(GaussianNB(), table, y, technique="repeated_kfold(5x4)") for table in (X, X[::-1])
    )
    differences = first.scores["brier"] - second.scores["brier"]
    t = differences.mean() / np.sqrt((1 / 20 + 1 / 4) * differences.var(ddof=1))
    comparison = tg.compare(first, second, metric="brier")
    assert (comparison.effect, comparison.p_value) == pytest.approx(
        (differences.mean(), 2 * stats.t.sf(abs(t), 19))
    )
    assert (tg.compare(first, second).verdict, tg.compare(second, first).verdict) == ("better", "worse")


def test_a_holdout_is_compared_by_delongs_test():
    X, y = sample(0)
    first, second = (tg.validate(GaussianNB(), table, y, technique="holdout") for table in (X, X[:, :1]))
    comparison = tg.compare(first, second)
    assert comparison.effect == pytest.approx(first["roc_auc"].value - second["roc_auc"].value)
    assert (comparison.n, "DeLong" in comparison.reason) == (45, True)


@pytest.mark.parametrize("technique", ["holdout", "kfold"])
def test_slopes_are_compared_by_their_distance_from_one(technique):
    X, y = sample(0, 2000)
    good, timid = (
        tg.validate(Ridge(alpha), X, y, technique=technique, metrics="calibration_slope")
        for alpha in (1, 5000)
    )
    assert timid["calibration_slope"].value > 2
    assert tg.compare(good, timid).verdict == "better"


def test_nothing_to_test_is_a_reason_and_not_a_p_value():
    result = tg.validate(DummyClassifier(), *sample(0), metrics=["brier", "calibration_slope"])
    for metric, reason in (("brier", "the same"), ("calibration_slope", "too few pairs")):
        comparison = tg.compare(result, result, metric=metric)
        assert (comparison.verdict, comparison.to_dict()["p_value"]) == ("inconclusive", None)
        assert reason in comparison.reason


def test_other_resamples_cannot_be_compared():
    with pytest.raises(tg.InputError, match="do not share"):
        tg.compare(*(tg.validate(GaussianNB(), *sample(0), seed=seed) for seed in (0, 1)))


def test_accuracy_on_a_holdout_has_wilsons_interval():
    estimate = tg.validate(GaussianNB(), *sample(0), technique="holdout")["accuracy"]
    expected = proportion_confint(estimate.value * 44, 44, method="wilson")  # 45 rows, less one degree
    assert (estimate.low, estimate.high) == pytest.approx(expected)


def test_stratified_folds_do_not_hide_that_the_class_shares_are_a_sample():
    # Always saying "no" scores exactly 0.8 in every fold.
    y = np.arange(500) % 5 == 0
    estimate = tg.validate(DummyClassifier(), np.zeros((500, 1)), y, technique="kfold")["accuracy"]
    expected = proportion_confint(400, 500, 2 * stats.norm.sf(stats.t.ppf(0.975, 9)), "wilson")
    assert (estimate.low, estimate.high) == pytest.approx(expected, abs=1e-3)


def test_rolling_gives_a_prediction_interval_for_the_next_block():
    result = tg.validate(Ridge(), *sample(0, 400), technique="rolling(5)", metrics="calibration_slope")
    scores, estimate = result.scores["calibration_slope"], result["calibration_slope"]
    expected = stats.t.interval(0.95, 4, scores.mean(), scores.std(ddof=1) * np.sqrt(1 + 1 / 5))
    assert (estimate.low, estimate.high) == pytest.approx(expected)


def test_the_point632_weights_and_the_clip_for_a_model_worse_than_chance():
    # Each row's neighbours are of the other class.
    X, y = np.arange(60.0)[:, None], np.arange(60) % 2
    result = tg.validate(KNeighborsClassifier(1), X, y, technique="bootstrap_632plus(5)", metrics="accuracy")
    held_out = result.scores["accuracy"].mean()
    assert held_out < 0.4
    assert result.as_technique("bootstrap_632")["accuracy"].value == pytest.approx(0.368 + 0.632 * held_out)
    assert result["accuracy"].value == pytest.approx(0.368 * 0.5 + 0.632 * held_out)


def test_copies_within_groups_add_no_certainty():
    X, y = sample(0)
    rows = np.arange(150)
    once, tenfold = (
        tg.validate(GaussianNB(), X[each], y[each], technique="holdout", groups=each)["brier"]
        for each in (rows, rows.repeat(10))
    )
    assert tenfold.standard_error == pytest.approx(once.standard_error, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("technique", ["bootstrap_oos(30)", "repeated_kfold(5x4)"])
def test_equally_good_models_are_seldom_told_apart(technique):
    def verdict(seed):
        X, y = sample(seed)
        pair = [
            tg.validate(GaussianNB(), half, y, technique=technique, metrics="roc_auc")
            for half in np.hsplit(X, 2)
        ]
        return tg.compare(*pair).verdict

    assert 0.02 <= np.mean([verdict(seed) != "inconclusive" for seed in range(400)]) <= 0.085


@pytest.mark.parametrize("name", ["roc_auc", "f1", "log_loss"])
def test_equally_good_predictions_are_seldom_told_apart(name):
    def verdict(seed):
        X, y = sample(seed)
        chances = expit(X[:, :2].T - 0.3)
        pair = [Predictions(y, (each > 0.5) * 1, np.c_[1 - each, each], None, 2) for each in chances]
        return compare_predictions(*pair, get_metric(name)).verdict

    assert 0.02 <= np.mean([verdict(seed) != "inconclusive" for seed in range(400)]) <= 0.085


@pytest.mark.slow
def test_the_default_interval_covers_the_score_on_unseen_rows(real_data):
    table = pd.read_csv(real_data / "defects" / "prop-4.csv")
    y = (table["bug"] > 0).to_numpy()
    X = table.loc[:, "wmc":"avg_cc"].to_numpy(float)
    model = make_pipeline(StandardScaler(), LogisticRegression(solver="newton-cholesky", tol=1e-8))
    samples = [np.random.default_rng(seed).choice(len(y), 600, replace=False) for seed in range(150)]
    names = ["roc_auc", "brier", "accuracy"]
    truths = tg.validate(model, X, y, metrics=names, resamples=samples).scores
    covered = []
    for draw, rows in enumerate(samples):
        result = tg.validate(model, X[rows], y[rows], metrics=names, seed=draw)
        covered += [result[name].low <= truths[name][draw] <= result[name].high for name in names]
    assert 0.93 <= np.mean(covered) <= 0.98
