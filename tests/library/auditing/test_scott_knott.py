import numpy as np
import pytest

from truegauge.auditing.scott_knott import rank

MEANS = [10.0, 10.4, 11.3, 11.9, 12.1, 13.6, 14.0, 15.7, 15.9, 17.2, 19.8, 20.6]


# Group sizes from R: aov, then the partition routine (MaxValue) of CRAN's ScottKnott package at 0.05.
@pytest.mark.parametrize(
    ("size", "spread", "groups"),
    [
        (4, 0.3, [1, 1, 1, 2, 1, 1, 2, 1, 1, 1]),
        (4, 1, [2, 3, 2, 2, 1, 2]),
        (4, 2, [5, 2, 3, 2]),
        (4, 4, [7, 5]),
        (4, 8, [12]),
        (10, 1, [2, 1, 2, 2, 2, 1, 1, 1]),
        (10, 3, [5, 2, 3, 2]),
        (10, 6, [7, 3, 2]),
        (30, 5, [2, 3, 2, 3, 2]),
        (30, 12, [7, 3, 2]),
        (3, 15, [12]),
    ],
)
def test_splits_equal_those_of_r(size, spread, groups):
    samples = {str(mean): mean + spread * np.linspace(-1, 1, size) for mean in reversed(MEANS)}
    leaves = rank(samples).tree.leaves
    assert [len(leaf) for leaf in leaves] == groups
    assert [float(name) for leaf in leaves for name in leaf] == MEANS


def test_equal_means_split_about_one_time_in_twenty():
    rng = np.random.default_rng(0)
    splits = [bool(rank({str(i): rng.normal(size=20) for i in range(8)}).tree.parts) for _ in range(600)]
    assert 0.02 < np.mean(splits) < 0.08


def shifted(*shifts):
    noise = np.linspace(-1, 1, 20_000)
    return {str(shift): shift + noise / noise.std() for shift in shifts}


def test_a_significant_but_negligible_difference_is_merged():
    ranking = rank(shifted(0, 0.19, 0.6, 0.81))
    assert len(ranking.tree.leaves) == 4
    assert list(ranking.ranks.values()) == [1, 1, 2, 3]


def test_many_negligible_steps_do_not_chain_into_one_group():
    ranks = rank(shifted(*np.arange(10) * 0.15)).ranks
    assert max(ranks.values()) >= 4


def test_constant_samples():
    ones = np.ones(5)
    assert rank({"a": ones, "b": ones * 2, "c": ones}).ranks == {"a": 1, "c": 1, "b": 2}
    assert rank({"a": ones}).ranks == {"a": 1}
    assert rank({}).ranks == {}
