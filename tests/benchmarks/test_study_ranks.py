"""The intervals on the study's ranks."""

from types import SimpleNamespace

import numpy as np
import pytest

from study_ranks import rank_intervals, ranks_with_limits, resampled
from truegauge.auditing.repetitions import Repetition
from truegauge.auditing.tally import tally


def repetitions(errors):
    """From an array by repetition, technique and metric of what each estimate is off by."""
    _, techniques, metrics = errors.shape
    estimates = np.stack([0.7 + errors] * 3, axis=-1)
    return [Repetition([0.7] * metrics, each, [1] * techniques, [0] * techniques, {}) for each in estimates]


def case(techniques, metrics):
    return SimpleNamespace(
        table="system",
        recipe=SimpleNamespace(candidate="logistic"),
        size=SimpleNamespace(epv=3, rows=100),
        techniques=techniques,
        metrics=[SimpleNamespace(name=name) for name in metrics],
    )


@pytest.mark.parametrize("quantity", ["bias", "variance"])
def test_a_round_is_the_tally_of_the_repetitions_that_it_drew(quantity):
    errors = np.random.default_rng(1).normal(size=(30, 3, 2))
    errors[::5, 1, 0] = np.nan
    every = repetitions(errors)
    times_drawn = np.random.default_rng(0).multinomial(30, [1 / 30] * 30)
    drawn = [every[index] for index in np.repeat(range(30), times_drawn)]
    expected = tally(case("abc", "xy"), drawn)[quantity]
    assert resampled(every, rounds=1)[quantity][:, 0] == pytest.approx(expected.to_numpy())


def test_techniques_that_agree_share_an_interval_and_the_others_stand_alone():
    errors = np.random.default_rng(0).normal(size=(100, 4, 2)) * np.array([9, 1, 3, 3])[:, None]
    errors[:, 3] = errors[::-1, 2]
    every = repetitions(errors)
    ranks = rank_intervals(tally(case("abcd", "xy"), every), "bias", resampled(every, rounds=50)["bias"])
    assert ranks[["low", "high"]].T.to_dict("list") == {"a": [4, 4], "b": [1, 1], "c": [2, 3], "d": [2, 3]}


@pytest.mark.parametrize("quantity", ["bias", "variance"])
def test_the_intervals_hold_the_true_ranks_even_among_near_ties(quantity):
    random, runs = np.random.default_rng(0), 400
    scales = np.array([1, 1.001, 1.002, 1.003, 1.1, 3])
    true_ranks = np.arange(1, 7)
    held, widths = [], []
    for _ in range(runs):
        # Heavy tails, and a part that all techniques share, as they share a sample.
        noise = random.standard_t(6, size=(100, 6, 4)) + random.normal(size=(100, 1, 4))
        errors = noise * scales[:, None]
        figures = {"bias": np.abs(errors).mean(axis=0), "variance": errors.var(axis=0, ddof=1)}
        draws = resampled(repetitions(errors), rounds=200)[quantity].reshape(4, 6, -1)
        _, low, high = ranks_with_limits(
            np.log(figures[quantity]).mean(axis=1), np.log(draws).mean(axis=0).T
        ).T
        held.append((low <= true_ranks) & (true_ranks <= high))
        widths.append(high - low)
    assert np.mean(held, axis=0).min() > 0.95 - 2 * np.sqrt(0.95 * 0.05 / runs)
    assert np.max(widths, axis=0)[-1] == 0
