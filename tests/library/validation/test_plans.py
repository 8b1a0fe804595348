"""Splits respect strata, groups and time."""

import numpy as np
import pytest

from truegauge import InputError
from truegauge.config.validation import TECHNIQUE_SETTINGS, ValidationSettings
from truegauge.validation.plan import make_plan
from truegauge.validation.techniques import TECHNIQUES

Y = np.random.default_rng(0).permutation([0] * 70 + [1] * 20 + [2] * 10)
SHUFFLED = [name for name in TECHNIQUES if name != "rolling"]


def plan(technique="auto", y=Y, seed=0, settings=None, **options):
    return make_plan(
        y, "multiclass", ValidationSettings.parse(technique=technique, **settings or {}), seed=seed, **options
    )


def test_every_technique_has_settings():
    assert {"auto", *TECHNIQUES} == set(TECHNIQUE_SETTINGS)


@pytest.mark.parametrize("technique", SHUFFLED)
def test_test_rows_are_the_rest_and_groups_stay_whole(technique):
    groups = np.array([f"g{each}" for each in np.random.default_rng(1).integers(25, size=100)])
    made = plan(technique, groups=groups, settings={"repeats": 4})
    assert "stays on one side" in made.reason
    for train, test in made.resamples:
        assert sorted({*train, *test}) == list(range(100))
        assert len(test)
        assert not set(groups[train]) & set(groups[test])


@pytest.mark.parametrize("technique", TECHNIQUES)
def test_a_label_and_a_seed_give_the_plan_again(technique):
    made = plan(technique, settings={"repeats": 3, "folds": 4, "train_share": 0.6})
    assert plan(made.label).resamples.same_as(made.resamples)


def test_another_seed_gives_other_resamples():
    assert not plan("kfold").resamples.same_as(plan("kfold", seed=1).resamples)


def test_folds_are_stratified_and_test_each_row_once_per_repeat():
    tests = [test for _, test in plan("repeated_kfold(10x3)").resamples]
    assert {tuple(np.bincount(Y[test])) for test in tests} == {(7, 2, 1)}
    assert sorted(np.concatenate(tests[10:20])) == list(range(100))
    assert len({tuple(test) for test in tests}) == 30


def test_holdouts_are_stratified():
    assert {tuple(np.bincount(Y[train])) for train, _ in plan("repeated_holdout").resamples} == {(49, 14, 7)}


def test_bootstrap_samples_hold_every_class_and_leave_out_a_third():
    y = np.array([0] * 98 + [1] * 2)
    resamples = list(plan("bootstrap_oos", y).resamples)
    assert all(y[train].any() for train, _ in resamples)
    assert np.mean([len(test) for _, test in resamples]) == pytest.approx(36.6, abs=1.5)


def test_rolling_fits_on_the_past_and_keeps_equal_times_together():
    times = np.arange(100) // 7
    made = plan(times=times, settings={"folds": 4, "gap": 3})
    assert made.technique == "rolling"
    for train, test in made.resamples:
        assert list(train) == list(range(test[0] - 3))
        assert times[test[0] - 1] < times[test[0]]
    assert list(np.concatenate([test for _, test in made.resamples])) == list(range(56, 100))


def test_time_is_respected_or_the_reason_says_so():
    [(_, test)] = plan("holdout", times=np.arange(100)).resamples
    assert list(test) == list(range(70, 100))
    assert "may flatter" in plan("kfold", times=np.arange(100)).reason
    assert "a group's earlier rows" in plan(times=np.arange(100), groups=Y).reason


def test_auto_takes_fewer_resamples_as_rows_grow_and_says_why():
    plans = [plan(y=np.arange(rows) % 2) for rows in (500, 7_000, 50_000, 200_000)]
    assert [each.label for each in plans] == [
        "bootstrap_oos(100)",
        "bootstrap_oos(25)",
        "kfold(5)",
        "holdout(0.8)",
    ]
    assert "7,000 rows" in plans[1].reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"technique": "kfolds"}, "Did you mean 'kfold'"),
        ({"technique": "kfold(1)"}, "folds"),
        ({"technique": "kfold(2.5)"}, "folds"),
        ({"technique": "holdout(70%)"}, r"like 'holdout\(0.7\)'"),
        ({"technique": "kfold", "groups": Y}, "3 groups, too few for 10 folds"),
        ({"groups": np.zeros(100)}, "at least 2 groups"),
        ({"times": np.zeros(100)}, "same time"),
        ({"technique": "rolling", "settings": {"gap": 50}}, "Lower the gap"),
        ({"technique": "kfold", "settings": {"gap": 5}}, "time order"),
        ({"technique": "leave_one_out", "y": np.arange(50_000) % 2}, "limit"),
        ({"resamples": [[0, 100]]}, "from 0 to 99"),
        ({"resamples": [np.arange(50)], "groups": Y}, "splits a group"),
        ({"resamples": [np.arange(50)], "technique": "jackknife"}, "own splits"),
    ],
)
def test_impossible_plans(options, message):
    with pytest.raises(InputError, match=message):
        plan(**options)
