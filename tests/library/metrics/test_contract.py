"""What holds for every registered metric. A new one is tested here without a line more."""

from dataclasses import replace

import numpy as np
import pytest

from support.predictions import random_predictions
from truegauge.metrics.registry import METRICS, get_metric
from truegauge.metrics.score import influence, no_information, score, score_blocks, score_weighted
from truegauge.validation.intervals import on_test_set

ROWS = 400
# `cost` gets its costs from the settings, and is then `cost(1:20)`.
CASES = [(name, task) for name, each in METRICS.items() for task in each.tasks if name != "cost"]


@pytest.fixture(params=CASES, ids="-".join)
def case(request):
    name, task = request.param
    return get_metric(name, task), random_predictions(
        task, 0, rows=ROWS, ties=True, graded=METRICS[name].by_group
    )


def same(value):
    return pytest.approx(value, rel=1e-9, abs=1e-12)


def test_the_order_of_rows_and_of_ties_does_not_matter(case):
    metric, rows = case
    rows = replace(rows, weights=np.random.default_rng(0).uniform(0.2, 3, ROWS))
    found, shuffled = (
        score(metric, rows),
        score(metric, rows.take(np.random.default_rng(1).permutation(ROWS))),
    )
    assert (shuffled.value, shuffled.variance) == same((found.value, found.variance))


def test_weights_are_repeated_rows(case):
    """A group that is repeated counts as so many groups."""
    metric, rows = case
    copies = np.random.default_rng(0).integers(0, 4, ROWS)
    copies = copies[rows.groups] if metric.by_group else copies
    which = np.concatenate([np.flatnonzero(copies > copy) for copy in range(3)])
    copy = np.concatenate([np.full(np.count_nonzero(copies > copy), copy) for copy in range(3)])
    repeated = replace(rows.take(which), groups=rows.groups[which] + ROWS * copy)
    expected = same(score(metric, repeated).value)
    assert score(metric, replace(rows, weights=copies * 1.0)).value == expected
    assert score_weighted(metric, rows, np.array([copies, 0 * copies + 1]))[0] == expected


def test_the_unit_of_the_weights_matters_only_to_a_count(case):
    metric, rows = case
    weights = np.random.default_rng(0).uniform(0.2, 3, ROWS)
    found, scaled = (score(metric, replace(rows, weights=weights * unit)) for unit in (1, 7.3))
    assert ((scaled.value, scaled.variance) == same((found.value, found.variance))) != bool(
        metric.counts_rows
    )


def test_rows_and_groups_of_no_weight_are_absent(case):
    metric, rows = case
    kept = (rows.groups % 3 > 0) & (np.arange(ROWS) % 7 > 0)
    found, expected = score(metric, replace(rows, weights=kept * 1.0)), score(metric, rows.take(kept))
    assert (found.value, found.variance) == same((expected.value, expected.variance))


def test_blocks_are_scored_as_they_are_alone_and_an_empty_one_has_a_reason(case):
    metric, rows = case
    first, empty, second = score_blocks([metric], rows, [0, 180, 180])[metric.name]
    for found, part in ((first, slice(180)), (second, slice(180, None))):
        alone = score(metric, rows.take(part))
        assert (found.value, found.variance) == same((alone.value, alone.variance))
    assert np.isnan(empty.value)
    assert "no rows" in empty.reason


@pytest.mark.parametrize("truth", [0, 1])
def test_one_class_or_one_value_gives_a_value_in_range_or_a_reason(case, truth):
    metric, rows = case
    found = on_test_set(metric, replace(rows, truth=0 * rows.truth + truth), None, 0)
    assert metric.bounds[0] <= found.value <= metric.bounds[1] + 1e-12 or found.note


def test_the_interval_holds_the_value_and_keeps_to_the_range(case):
    metric, rows = case
    for size in (40, ROWS):
        found = on_test_set(metric, rows.take(slice(size)), None, 0)
        assert metric.bounds[0] <= found.low <= found.value <= found.high <= metric.bounds[1]
    assert found.low < found.high


def test_skill_is_nearer_the_ideal_than_a_biased_guess(case):
    metric, rows = case
    other = rows.take(np.random.default_rng(0).permutation(ROWS))
    shift = 0 if rows.n_classes else 1
    guess = replace(rows, predicted=other.predicted + shift, probabilities=other.probabilities)
    assert metric.shortfall(score(metric, rows).value, score(metric, guess).value) < 0
    assert metric.bounds[0] <= no_information(metric, rows) <= metric.bounds[1]


def test_influences_sum_to_nothing(case):
    metric, rows = case
    terms = influence(metric, replace(rows, weights=np.random.default_rng(0).uniform(0.2, 3, ROWS)))[1]
    assert abs(terms.sum()) < 1e-5 * np.abs(terms).sum()
