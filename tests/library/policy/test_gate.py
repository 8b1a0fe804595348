import numpy as np
import pytest
from scipy import stats

from truegauge.lifecycle.policy.gate import clearly_better, compare
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric


def paired(metric, old, new, **options):
    return compare(metric, old, new, against=1, basis="it", **options)


@pytest.mark.parametrize("structure", ["groups", "order"])
def test_the_standard_error_is_the_real_spread_when_rows_share_their_errors(structure):
    rng, groups, leads, errors = np.random.default_rng(0), np.arange(600) // 25, [], []
    options = {"groups": groups} if structure == "groups" else {"ordered": True}
    for _ in range(300):
        old, new = (
            Predictions(np.zeros(600), 5 + rng.normal(size=24)[groups] + rng.normal(size=600)) for _ in "on"
        )
        gate = paired(get_metric("mae"), old, new, **options)
        leads.append(gate.champion - gate.challenger)
        errors.append(gate.standard_error)
    assert np.mean(errors) == pytest.approx(np.std(leads), rel=0.12)


@pytest.mark.parametrize(("rows", "positives", "known"), [(29, 10, False), (200, 4, False), (30, 5, True)])
def test_too_few_rows_give_no_standard_error(rows, positives, known):
    truth = (np.arange(rows) < positives).astype(np.intp)
    perfect = Predictions(truth, truth, n_classes=2)
    assert (paired(get_metric("accuracy"), perfect, perfect).standard_error is not None) == known


def test_the_standard_error_is_that_of_the_paired_differences():
    truth, old, new = np.random.default_rng(0).normal(size=(3, 200))
    gate = paired(get_metric("mae"), Predictions(truth, old), Predictions(truth, new))
    assert gate.standard_error == pytest.approx(stats.sem(abs(truth - new) - abs(truth - old)))


def test_slopes_on_either_side_of_one_have_the_error_of_their_distances():
    rng, metric, leads, errors = (
        np.random.default_rng(0),
        get_metric("calibration_slope", "regression"),
        [],
        [],
    )
    for signal, noise in rng.normal(size=(200, 2, 100)):
        old, new = (Predictions(signal + noise, signal / slope) for slope in (0.6, 1.4))
        gate = paired(metric, old, new)
        leads.append(metric.distance(gate.champion) - metric.distance(gate.challenger))
        errors.append(gate.standard_error)
    assert np.mean(errors) == pytest.approx(np.std(leads), rel=0.15)


@pytest.mark.parametrize(
    ("errors", "clear"), [([0.8, 0.8], True), ([0.97, 0.97], False), ([0.0, 1.6], False)]
)
def test_clearly_better_is_beyond_both_the_tolerance_and_the_noise(errors, clear):
    truth = np.zeros(30)
    new, old = Predictions(truth, np.tile(errors, 15)), Predictions(truth, truth + 1)
    assert clearly_better(paired(get_metric("mae"), old, new), get_metric("mae"), 0.05) == clear
