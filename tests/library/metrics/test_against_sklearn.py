"""Every metric and curve beside scikit-learn's, on seeded cases with ties, weights and absent classes."""

from functools import partial
from itertools import permutations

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


def roc(p):
    return sk.roc_curve(p.truth, p.probabilities[:, 1], sample_weight=p.weights, drop_intermediate=False)[:2]


def in_top(p, share=None, count=None):
    """The weight of the positives found and of the top, by interpolating between the ROC curve's points."""
    (false, true), weights = roc(p), np.ones(len(p)) if p.weights is None else p.weights
    found, size = (
        np.nan_to_num(true) * (weights @ p.truth),
        min(count or share * weights.sum(), weights.sum()),
    )
    return np.interp(size, found + false * (weights @ (1 - p.truth)), found), size, found[-1]


def by_group(function):
    def mean(p):
        groups = [p.take(p.groups == each) for each in np.unique(p.groups[p.truth > 0])]
        weights = [1 if q.weights is None else q.weights.mean() for q in groups]
        values = [function(q.truth, q.probabilities[:, 1] if q.n_classes else q.predicted) for q in groups]
        return np.average(values, weights=weights) if groups else np.nan

    return mean


def over_tied_orders(function):
    """`function` takes the ranks of the relevant rows."""

    def mean(truth, scores):
        orders = [list(each) for each in permutations(range(5)) if (np.diff(scores[list(each)]) <= 0).all()]
        return np.mean([function(np.flatnonzero(truth[order] > 0) + 1) for order in orders])

    return by_group(mean)


def mean_of(p, values):
    return np.average(values, weights=p.weights)


PEERS = {
    "ks": lambda p: np.abs(np.subtract(*roc(p))).max(),
    "precision_top(5%)": lambda p: np.divide(*in_top(p, share=0.05)[:2]),
    "recall_top(100)": lambda p: np.divide(*in_top(p, count=100)[::2]),
    "recall_at_fpr(1%)": lambda p: roc(p)[1][roc(p)[0] <= 0.01].max(),
    "cost(1:20)": lambda p: mean_of(p, np.array([[0, 1], [20, 0]])[p.truth, p.predicted]),
    "wape": lambda p: PEERS["mae"](p) / mean_of(p, np.abs(p.truth)),
    "bias": lambda p: mean_of(p, p.predicted - p.truth) / mean_of(p, np.abs(p.truth)),
    "relative_mae": lambda p: PEERS["mae"](p) / mean_of(p, np.abs(p.truth - p.naive)),
    "pinball(0.9)": on_labels(sk.mean_pinball_loss, alpha=0.9),
    "ndcg(10)": by_group(lambda truth, scores: sk.ndcg_score([truth], [scores], k=10)),
    "map(10)": over_tied_orders(lambda ranks: np.mean(np.arange(1, len(ranks) + 1) / ranks)),
    "mrr(10)": over_tied_orders(lambda ranks: 1 / ranks[0]),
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


@pytest.mark.parametrize(
    ("name", "task"), [case for case in CASES if case[0] not in ("calibration_slope", "cost")]
)
def test_metric_equals_scikit_learn(name, task):
    for seed in range(12):
        predictions = random_predictions(
            task, seed, ties=seed % 2, weights=seed % 3, absent=seed % 4 == 3, graded=METRICS[name].by_group
        )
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

    if metric.by_group or name == "cost":  # see test_contract.py
        return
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
