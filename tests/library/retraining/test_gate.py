import numpy as np
import pytest
from scipy import stats

from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric
from truegauge.retraining.gate import clearly_better, paired


def test_the_standard_error_is_that_of_the_paired_differences():
    truth, old, new = np.random.default_rng(0).normal(size=(3, 200))
    gate = paired(get_metric("mae"), Predictions(truth, old), Predictions(truth, new), 1, "it")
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
        gate = paired(metric, old, new, 1, "it")
        leads.append(metric.distance(gate.champion) - metric.distance(gate.challenger))
        errors.append(gate.standard_error)
    assert np.mean(errors) == pytest.approx(np.std(leads), rel=0.15)


@pytest.mark.parametrize(
    ("errors", "clear"), [([0.8, 0.8], True), ([0.97, 0.97], False), ([0.0, 1.6], False)]
)
def test_clearly_better_is_beyond_both_the_tolerance_and_the_noise(errors, clear):
    truth = np.zeros(20)
    new, old = Predictions(truth, np.tile(errors, 10)), Predictions(truth, truth + 1)
    assert clearly_better(get_metric("mae"), new, old, 0.05) == clear
