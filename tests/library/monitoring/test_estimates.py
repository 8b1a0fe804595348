from dataclasses import replace

import numpy as np
import pytest

from support.samples import sample
from truegauge.metrics.registry import METRICS, get_metric
from truegauge.metrics.score import score
from truegauge.monitoring.estimates.estimate import Estimator
from truegauge.monitoring.estimates.outlook import Outlook
from truegauge.monitoring.estimates.track_record import Checked, track_record
from truegauge.monitoring.records import ExpectedScore, OpenWindow
from truegauge.monitoring.samples import Sample

AUC = get_metric("roc_auc")
TASKS = ("binary", "multiclass", "regression")


def estimate(metric, reference, rows, windows=(), past=()):
    return Estimator(metric, reference, windows).estimate(rows.unlabelled(), len(rows), past)


@pytest.mark.parametrize(
    ("task", "name"),
    [
        *(("binary", name) for name in ("roc_auc", "f1", "brier", "accuracy")),
        *(("multiclass", name) for name in ("log_loss", "f1_macro")),
        *(("regression", name) for name in ("mae", "rmse", "r2")),
    ],
)
def test_it_follows_a_harder_population_before_any_label(task, name):
    metric, reference = get_metric(name, task), sample(4000, 0, task=task)
    rows = sample(2000, 1, task=task, hard=0.8)
    before, real = (score(metric, each.predictions).value for each in (reference, rows))
    made = estimate(metric, reference, rows)
    assert abs(made.value - real) < abs(before - real) / 2
    assert made.low < real < made.high


@pytest.mark.parametrize(
    ("task", "name"),
    [(t, name) for t in TASKS for name in METRICS if t in METRICS[name].tasks and name != "cost"],
)
def test_every_metric_has_a_band_within_its_bounds_or_says_why_not(task, name):
    def with_naive(rows):
        return replace(rows, predictions=replace(rows.predictions, naive=np.zeros(len(rows))))

    metric = get_metric(name, task)
    made = estimate(metric, with_naive(sample(1000, 0, task=task)), with_naive(sample(300, 1, task=task)))
    if name in ("recall_top(100)", "ndcg(10)", "map(10)", "mrr(10)"):
        assert "works from a sample of the rows" in made
    else:
        assert metric.bounds[0] <= made.low < made.value < made.high <= metric.bounds[1]


def test_it_learns_a_changed_relationship_from_the_labels_that_have_come():
    def changed(seed):
        return sample(500, seed, spoiled=lambda rows: rows.b > -0.5)

    reference, rows = sample(2000, 0), changed(99)
    real = score(AUC, rows.predictions).value
    assert estimate(AUC, reference, rows).value > real + 0.2
    assert estimate(AUC, reference, rows, [changed(seed) for seed in range(1, 13)]).value == pytest.approx(
        real, abs=0.06
    )


def test_a_windows_own_labels_play_no_part():
    rows, estimator = sample(500, 1), Estimator(AUC, sample(2000, 0), [])
    assert estimator.estimate(rows, 500, []) == estimator.estimate(rows.unlabelled(), 500, [])


def test_the_band_follows_the_errors_that_it_has_made():
    reference, rows = sample(2000, 0), sample(500, 1)
    first = estimate(AUC, reference, rows)
    calm, rough = (
        estimate(AUC, reference, rows, past=[Checked(first, first.value - by)] * 10) for by in (0, 0.2)
    )
    assert calm.high - calm.low < first.high - first.low
    assert rough.low < first.value - 0.2
    record = track_record([Checked(first, first.value - by) for by in (0, 0.2)])
    assert (record.windows, record.inside, record.error) == (2, 1, pytest.approx(0.1))


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_it_needs_neither_probabilities_nor_features(task):
    def bare(rows):
        return Sample(rows.columns[[]], replace(rows.predictions, probabilities=None))

    metric, rows = get_metric("accuracy"), bare(sample(500, 1, task=task))
    made = estimate(metric, bare(sample(2000, 0, task=task)), rows)
    assert made.low < score(metric, rows.predictions).value < made.high


def test_columns_may_come_go_and_be_blank():
    reference, rows = sample(2000, 0), sample(500, 1)
    rows = replace(rows, columns=rows.columns.drop(columns="b").assign(new="x", a=np.nan, region=None))
    assert estimate(AUC, reference, rows).value == pytest.approx(score(AUC, rows.predictions).value, abs=0.06)


def test_it_says_why_there_is_none():
    reference = sample(500, 0)
    assert "fewer than 20 rows" in estimate(AUC, reference, sample(10, 1))
    assert "labelled predictions" in estimate(AUC, None, sample(500, 1))
    assert "undefined" in estimate(AUC, reference.take(reference.predictions.truth == 1), sample(500, 1))


def test_a_window_is_judged_by_its_first_estimate_also_where_it_grew():
    def window(start, value):
        made = ExpectedScore(
            metric="f1", value=value, low=0, high=1, level=value, modelled=value, variance=0.01
        )
        about = {"number": 1, "rows": 100, "labelled": 0, "metrics": {}, "complete": True}
        return OpenWindow(**about, start=start, stop=start + 100, estimate=made)

    outlook = Outlook().updated([window(0, 0.8)], 0).updated([window(0, 0.5), window(100, 0.6)], 0)
    assert outlook.first_estimate(0, 100).value == 0.8
    assert outlook.first_estimate(0, 200).value == pytest.approx(0.7)
    assert outlook.first_estimate(100, 400) is None


def test_rows_without_weight_stop_nothing():
    mae, reference, rows = (
        get_metric("mae"),
        sample(1000, task="regression", seed=0),
        sample(200, 1, task="regression"),
    )
    weightless = replace(rows, predictions=replace(rows.predictions, weights=np.zeros(200)))
    assert "weight of 0" in estimate(mae, reference, weightless)
    assert estimate(mae, reference, rows, [weightless]) == estimate(mae, reference, rows)
