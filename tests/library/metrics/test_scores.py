"""Variances, undefined values, no-information scores and users' own metrics."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn import metrics as sk

from support.predictions import random_predictions
from truegauge import InputError
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import METRICS, get_metric
from truegauge.metrics.score import no_information, score, score_blocks

CASES = [(name, task) for name, metric in METRICS.items() for task in metric.tasks if name != "cost"]


def binary(truth, chances, predicted=None):
    chances = np.array(chances, float)
    labels = (chances > 0.5) * 1 if predicted is None else np.array(predicted)
    return Predictions(np.array(truth), labels, np.c_[1 - chances, chances], None, 2)


@pytest.mark.parametrize(("name", "task"), CASES)
def test_variance_is_that_of_the_value_between_samples(name, task):
    predictions = random_predictions(
        task, 0, rows=100_000, ties=True, weights=True, graded=METRICS[name].by_group
    )
    scores = score_blocks([METRICS[name]], predictions, np.arange(0, 100_000, 250))[name]
    ratio = np.mean([each.variance for each in scores]) / np.var([each.value for each in scores])
    assert 0.75 < ratio < 1.3  # four standard errors of a variance from 400 samples


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_calibration_slope_equals_statsmodels(task):
    p = random_predictions(task, 0, ties=True, weights=True)
    x = p.predicted if task == "regression" else np.log(p.probabilities[:, 1] / p.probabilities[:, 0])
    family = sm.families.Gaussian() if task == "regression" else sm.families.Binomial()
    expected = sm.GLM(p.truth, sm.add_constant(x), family, var_weights=p.weights).fit(tol=1e-13).params[1]
    assert score(get_metric("calibration_slope", task), p).value == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(
    ("name", "predictions", "reason"),
    [
        ("roc_auc", binary([0, 0, 0], [0.1, 0.2, 0.9]), "one class"),
        ("recall", binary([0, 0], [0.1, 0.9]), "no row is positive"),
        ("precision", binary([0, 1], [0.1, 0.2]), "no row is predicted positive"),
        ("calibration_slope", binary([0, 0, 1, 1], [0.1, 0.2, 0.7, 0.8]), "do not overlap"),
        ("calibration_slope", binary([0, 1, 0, 1], [0.3] * 4), "constant"),
        ("brier", replace(binary([0, 1], [0.1, 0.9]), probabilities=None), "no probabilities"),
        ("accuracy", binary([], []), "no rows"),
        ("mape", Predictions(np.array([0.0, 1.0]), np.array([0.5, 1.0])), "0 in 1 of 2 rows; use mae"),
        ("r2", Predictions(np.full(3, 0.1), np.arange(3.0)), "constant"),
    ],
)
def test_undefined_is_nan_with_a_reason(name, predictions, reason):
    found = score(METRICS[name], predictions)
    assert np.isnan(found.value)
    assert reason in found.reason


def test_rows_with_only_negatives_keep_their_other_metrics():
    assert score(METRICS["brier"], binary([0, 0], [0.1, 0.3])).value == pytest.approx(0.05)


def test_hard_labels_come_from_predicted_and_not_from_probabilities():
    assert score(METRICS["recall"], binary([1, 1], [0.2, 0.3], predicted=[1, 1])).value == 1


@pytest.mark.parametrize(
    ("name", "task"),
    [("accuracy", "multiclass"), ("brier", "binary"), ("log_loss", "multiclass"), ("mae", "regression")],
)
def test_no_information_is_the_mean_over_all_pairs(name, task):
    p = random_predictions(task, 0, rows=10)
    shifted = [score(METRICS[name], replace(p, truth=np.roll(p.truth, by))).value for by in range(10)]
    assert no_information(METRICS[name], p) == pytest.approx(np.mean(shifted))


def test_no_information_on_many_rows_is_close():
    p = random_predictions("regression", 0, rows=20_000)
    exact = p.truth.var() + p.predicted.var() + (p.truth.mean() - p.predicted.mean()) ** 2
    assert no_information(METRICS["mse"], p) == pytest.approx(exact, rel=0.01)


def test_own_metrics_by_import_path():
    p = random_predictions("binary", 0, weights=True)
    area = get_metric("sklearn.metrics:roc_auc_score", "binary")
    assert score(area, p).value == pytest.approx(score(METRICS["roc_auc"], p).value)
    assert area.distance(0.9) < area.distance(0.8)
    error = get_metric("sklearn.metrics.median_absolute_error", "regression")
    assert error.distance(1) < error.distance(2)


def test_own_metric_has_a_variance():
    def mean_error(y_true, y_pred):
        return np.abs(y_true - y_pred).mean()

    p = random_predictions("regression", 0, rows=10_000)
    found = score_blocks([get_metric(mean_error), METRICS["mae"]], p, np.arange(0, 10_000, 100))
    own, known = (np.mean([each.variance for each in scores]) for scores in found.values())
    assert own == pytest.approx(known, rel=0.12)


def test_own_metric_must_take_the_weights():
    with pytest.raises(InputError, match="sample_weight"):
        score(get_metric(sk.max_error), random_predictions("regression", 0, weights=True))


@pytest.mark.parametrize(
    ("name", "task", "message"),
    [
        ("roc_aux", None, "Did you mean 'roc_auc'"),
        ("f1", "multiclass", "f1_macro"),
        ("rmse", "binary", "does not apply"),
        ("nowhere.at_all:metric", None, "Cannot import"),
        ("math:pi", None, "must be a function"),
    ],
)
def test_bad_metric(name, task, message):
    with pytest.raises(InputError, match=message):
        get_metric(name, task)
