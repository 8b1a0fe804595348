"""Every metric and curve beside scikit-learn's, on seeded cases with ties, weights and absent classes."""

from functools import partial

import numpy as np
import pytest
from sklearn import calibration
from sklearn import metrics as sk

from support.predictions import random_predictions
from truegauge.metrics import curves
from truegauge.metrics.registry import METRICS
from truegauge.metrics.score import score, score_blocks, score_weighted

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")


def on_labels(function, **options):
    return lambda p: function(p.truth, p.predicted, sample_weight=p.weights, **options)


def on_probabilities(function):
    return lambda p: function(p.truth, p.probabilities, sample_weight=p.weights, labels=range(p.n_classes))


def per_class(function, p):
    classes = [1] if p.n_classes == 2 else np.unique(p.truth)
    if function is sk.average_precision_score and not np.isin(classes, p.truth).all():
        return np.nan  # scikit-learn warns and says 0
    return np.mean([function(p.truth == k, p.probabilities[:, k], sample_weight=p.weights) for k in classes])


def pairwise(p):
    present = np.unique(p.truth)
    pairs = [(k, p.take(np.isin(p.truth, [k, j]))) for k in present for j in present if j != k]
    areas = [sk.roc_auc_score(q.truth == k, q.probabilities[:, k], sample_weight=q.weights) for k, q in pairs]
    return np.mean(areas) if areas else np.nan


def harmonic(p):
    precision, recall = PEERS["precision_macro"](p), PEERS["recall_macro"](p)
    return 2 * precision * recall / (precision + recall) if precision + recall else 0


PEERS = {
    "accuracy": on_labels(sk.accuracy_score),
    **{
        kind + suffix: on_labels(getattr(sk, f"{kind}_score"), average=average, zero_division=np.nan)
        for kind in ("precision", "recall", "f1")
        for suffix, average in (("", "binary"), ("_macro", "macro"), ("_micro", "micro"))
    },
    "f1_macro_harmonic": harmonic,
    "roc_auc": partial(per_class, sk.roc_auc_score),
    "roc_auc_ovo": pairwise,
    "average_precision": partial(per_class, sk.average_precision_score),
    "log_loss": on_probabilities(sk.log_loss),
    "brier": on_probabilities(sk.brier_score_loss),
    "mse": on_labels(sk.mean_squared_error),
    "rmse": on_labels(sk.root_mean_squared_error),
    "mae": on_labels(sk.mean_absolute_error),
    "mape": on_labels(sk.mean_absolute_percentage_error),
    "r2": on_labels(sk.r2_score),
}
CASES = [(name, task) for name, metric in METRICS.items() for task in metric.tasks]


@pytest.mark.parametrize(("name", "task"), [case for case in CASES if case[0] != "calibration_slope"])
def test_metric_equals_scikit_learn(name, task):
    for seed in range(12):
        predictions = random_predictions(task, seed, ties=seed % 2, weights=seed % 3, absent=seed % 4 == 3)
        expected = pytest.approx(PEERS[name](predictions), abs=1e-12, rel=1e-12, nan_ok=True)
        assert score(METRICS[name], predictions).value == expected


def test_several_classes_equal_scikit_learns_own_averages():
    p = random_predictions("multiclass", 0, ties=True)
    for name, kind in (("roc_auc", "ovr"), ("roc_auc_ovo", "ovo")):
        expected = sk.roc_auc_score(p.truth, p.probabilities, multi_class=kind)
        assert score(METRICS[name], p).value == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("name", "task"), CASES)
def test_blocks_and_weightings_equal_separate_scores(name, task):
    metric, predictions = METRICS[name], random_predictions(task, 1, rows=200, ties=True, weights=True)
    edges = [0, 40, 90, 90, 91, 125, 200]
    blocks = score_blocks([metric], predictions, edges[:-1])[name]
    for found, start, stop in zip(blocks, edges[:-1], edges[1:], strict=True):
        alone = score(metric, predictions.take(slice(start, stop)))
        assert (found.value, found.variance) == pytest.approx((alone.value, alone.variance), nan_ok=True)
        assert found.reason == alone.reason

    counts = np.random.default_rng(0).poisson(1, (4, 200))
    copied = [score(metric, predictions.take(np.arange(200).repeat(each))).value for each in counts]
    assert score_weighted(metric, predictions, counts) == pytest.approx(copied, abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_curves_equal_scikit_learn(seed):
    p = random_predictions("binary", seed, ties=seed % 2, weights=seed > 1)
    arguments, weights = (p.truth, p.probabilities[:, 1]), {"sample_weight": p.weights}
    np.testing.assert_allclose(
        curves.roc_curve(p), sk.roc_curve(*arguments, **weights, drop_intermediate=False)
    )
    precision, recall, thresholds = sk.precision_recall_curve(*arguments, **weights)
    np.testing.assert_allclose(
        curves.precision_recall_curve(p), (recall[-2::-1], precision[-2::-1], thresholds[::-1])
    )
    np.testing.assert_allclose(
        curves.confusion_matrix(p), sk.confusion_matrix(p.truth, p.predicted, **weights)
    )
    if p.weights is None:
        observed, predicted = calibration.calibration_curve(*arguments, n_bins=10, strategy="quantile")
        np.testing.assert_allclose(curves.calibration_curve(p)[:2], (predicted, observed))
