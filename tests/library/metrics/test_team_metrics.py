"""Capacity, cost, forecasts, ranking and rates by group, through the public functions."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import ndcg_score

import truegauge as tg
from truegauge.comparison.rates import group_rates
from truegauge.config.selection import Threshold
from truegauge.data.schema import Schema
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric
from truegauge_tasks import gate_models


def value(name, *args, **options):
    return tg.score(*args, metrics=[name], **options)[name].value


def searches(count, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count * 8, 2))
    rows = pd.DataFrame({"query": np.arange(count).repeat(8), "a": x[:, 0], "b": x[:, 1]})
    return rows.assign(y=np.digitize(rows.a + rng.normal(size=len(rows)), [0.8, 1.6, 2.4]))


def demand(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 5, rows)
    y = 10 * x + rng.normal(size=rows) * x
    return pd.DataFrame({"x": x, "last_week": y + rng.normal(0, 8, rows)}), y


def test_tied_rows_share_the_last_places_but_not_a_threshold():
    y, scores = [1, 1, 0, 0, 0, 1], [0.9, 0.5, 0.5, 0.5, 0.2, 0.1]
    assert value("precision_top(2)", y, scores) == pytest.approx((1 + 1 / 3) / 2)
    assert value("recall_top(50%)", y, scores) == pytest.approx((1 + 2 / 3) / 3)
    assert value("precision_top(100)", y, scores) == 0.5
    assert value("recall_at_fpr(50%)", y, scores) == pytest.approx(1 / 3)
    assert value("recall_at_fpr(2)", y, scores) == pytest.approx(2 / 3)


def test_ten_hits_in_the_top_ten_are_only_ten_cases():
    y = np.arange(1000) >= 500
    found = tg.score(y, np.linspace(0.01, 0.99, 1000), metrics="precision_top(10)")["precision_top(10)"]
    assert (found.value, found.low) == pytest.approx((1, 0.7225), abs=1e-4)


@pytest.mark.parametrize(
    "name", ["precision_top", "precision_top(0.02)", "recall_top(120%)", "pinball(90)", "ndcg(0)", "cost(5)"]
)
def test_a_parameter_that_makes_no_sense_is_refused_with_an_example(name):
    with pytest.raises(tg.InputError, match="In brackets it takes"):
        get_metric(name)


@pytest.mark.parametrize(("name", "lack"), [("mrr", "groups"), ("relative_mae", "naive"), ("cost", "costs")])
def test_a_metric_names_what_it_lacks(name, lack):
    task = "regression" if lack == "naive" else None
    with pytest.raises(tg.InputError, match=f"needs the.* {lack}"):
        tg.score([0, 1] * 5, [0.2, 0.7] * 5, metrics=name, task=task)


def test_cost_takes_its_costs_and_its_threshold_from_the_goal():
    y, chances = [0, 0, 1, 1], [0.02, 0.1, 0.03, 0.3]
    costs = {"false_positive_cost": 1, "false_negative_cost": 19}
    assert value("cost", y, chances, threshold=costs) == (1 + 19) / 4
    assert value("cost(1:19)", y, chances) == 2 * 19 / 4


def test_a_threshold_flags_a_share_and_cost_can_decide():
    rows = searches(150)
    X, y = rows[["a", "b"]], rows.y > 0
    options = {"candidates": ["logistic"], "technique": "kfold(3)"}
    chosen = tg.select(X, y, metric="precision_top(5%)", threshold={"top": 0.05}, **options)
    assert chosen.predict(X).mean() == pytest.approx(0.05, abs=0.01)
    costs = {"false_positive_cost": 1, "false_negative_cost": 5}
    chosen = tg.select(X, y, metric="cost", threshold=costs, **options)
    tested = chosen.out_of_sample
    assert chosen.estimate.value == pytest.approx(value("cost(1:5)", tested.truth, tested.predicted))
    assert chosen.estimate.value < value("cost(1:5)", tested.truth, tested.probabilities)  # flagged from 0.5


def test_new_keys_stay_out_of_stored_digests():
    assert "top" not in Threshold(least_recall=0.9).model_dump_json()
    assert "naive" not in Schema(task="regression", target="y").model_dump_json()


@pytest.mark.parametrize("name", ["ridge", "boosted_trees", "extra_trees", "baseline"])
def test_built_in_models_learn_the_quantile_that_decides(name):
    (X, y), (new, truth) = demand(1200), demand(3000, seed=1)
    chosen = tg.select(X, y, metric="pinball(0.9)", candidates=[name], technique="holdout")
    assert np.mean(truth <= chosen.predict(new)) == pytest.approx(0.9, abs=0.05)


def test_the_naive_forecast_competes_and_failing_to_beat_it_is_a_finding():
    X, y = demand(600)
    X.loc[:20, "last_week"] = np.nan
    options = {"naive": "last_week", "metric": "wape", "technique": "kfold(3)"}
    good, poor = (tg.select(X, y, candidates=[name], **options) for name in ("ridge", "baseline"))
    assert good.to_frame().loc["naive", "relative_mae"] == pytest.approx(1)
    assert "naive_not_beaten" not in [each.code for each in good.findings]
    assert poor.winner.name == "naive"
    assert "naive_not_beaten" in [each.code for each in poor.findings]


@pytest.mark.parametrize("name", ["ndcg(3)", "map(3)", "map", "mrr", "mrr(2)"])
def test_ties_count_as_the_mean_over_all_their_orders(name):
    y, scores, groups = [0, 2, 0, 1, 1], np.array([3.0, 2, 2, 2, 1]), [0] * 5
    orders = [scores + np.r_[0, order, 0] / 10 for order in permutations(range(3))]
    expected = np.mean([value(name, y, each, groups=groups) for each in orders])
    assert value(name, y, scores, groups=groups) == pytest.approx(expected)


def test_a_group_without_a_relevant_row_does_not_count_and_scores_have_any_scale():
    y, scores, groups = [0, 1, 0, 0, 1, 0], [700, 300, 5, 4, 9, -2], list("aabbcc")
    assert value("mrr", y, scores, groups=groups) == (1 / 2 + 1) / 2


@pytest.mark.parametrize("pooling", ["resample", "row"])
def test_validation_ranks_each_test_group_once_at_a_time(pooling):
    rows = searches(120)
    options = {"metrics": "ndcg(3)", "groups": rows["query"]}
    found = tg.validate(
        LinearRegression(), rows[["a"]], rows.y, technique="repeated_kfold(4x3)", pooling=pooling, **options
    )
    assert found["ndcg(3)"].value == pytest.approx(
        tg.score(rows.y, rows.a, **options)["ndcg(3)"].value, abs=0.003
    )


def test_splits_in_time_keep_a_search_whole_and_grades_are_numbers():
    rows = searches(101)
    options = {"groups": rows["query"], "times": np.arange(len(rows)), "candidates": ["ridge"]}
    chosen = tg.select(rows[["a", "b"]], rows.y, metric="ndcg(5)", **options)
    assert all(len(each.test) % 8 == 0 and len(each.train) % 8 == 0 for each in chosen.plan.resamples)


def own_ndcg(y_true, y_score, groups=None):
    groups = np.zeros(len(y_true)) if groups is None else groups
    ranks = pd.Series(-y_score).groupby(groups).rank()
    best = pd.Series(-y_true).groupby(groups).rank(method="first")
    gains = [np.bincount(pd.factorize(groups)[0], y_true / np.log2(each + 1)) for each in (ranks, best)]
    return np.nanmean(gains[0] / gains[1])


@pytest.mark.parametrize("metric", ["ndcg(10)", f"{__name__}:own_ndcg"])
def test_the_gate_fails_a_ranker_that_is_worse_within_groups(metric):
    """Over all rows together the challenger is the better one, as it knows which searches go well."""
    rows = searches(200)
    rows["y"] = (rows.y > 0) * 1
    rows["old"] = rows.a - 9 * rows.groupby("query").y.transform("mean")
    rows["new"] = rows.b + 9 * rows.groupby("query").y.transform("mean")
    models = {"champion": "column:old", "challenger": "column:new"}
    assert not gate_models.fn(rows, **models, target="y", group="query", metric=metric).passed


def test_own_ranking_metric_is_resampled_by_group():
    rows = searches(150)
    found = tg.score(rows.y, rows.a, metrics=[own_ndcg, "ndcg"], groups=rows["query"])
    own, known = found["own_ndcg"], found["ndcg"]
    matrix = [each.to_numpy().reshape(-1, 8) for each in (rows.y, rows.a)]
    judged = matrix[0].any(axis=1)
    assert own.value == pytest.approx(ndcg_score(matrix[0][judged], matrix[1][judged]))
    assert (own.low, own.high) == pytest.approx((known.low, known.high), abs=0.012)


def test_own_signed_bias_is_best_at_its_ideal():
    def bias(y_true, y_pred):
        return (y_pred - y_true).sum() / np.abs(y_true).sum()

    bias.ideal = 0
    y = demand(300)[1]
    far, near, under = (tg.score(y, y * factor + np.sin(y), metrics=bias) for factor in (2.02, 1.01, 0.5))
    assert tg.compare(near, far).verdict == tg.compare(near, under).verdict == "better"


def test_own_wape_keeps_to_its_range():
    def wape(y_true, y_pred):
        return np.abs(y_pred - y_true).sum() / np.abs(y_true).sum()

    X, y = demand(60)
    y[:2] *= 40
    found = tg.validate(LinearRegression(), X, y, metrics=wape, technique="rolling(3)", times=np.arange(60))
    wide = tg.validate(LinearRegression(), X, y, metrics=wape, technique="kfold(3)")["wape"]
    assert wide.value - 4.3 * wide.standard_error < 0 < min(wide.low, found["wape"].low)


def test_a_profit_is_not_bounded_by_what_it_earned_on_made_up_rows():
    def profit(y_true, y_pred):
        return np.mean(y_pred * (3 * y_true - 1))

    assert get_metric(profit).bounds == (-np.inf, np.inf)


def rates(y, flagged, members, **options):
    parts = pd.Series(members).groupby(members).indices
    return group_rates(
        "sex", Predictions(np.array(y), np.array(flagged), n_classes=2, **options), [*parts.items()]
    )


def test_rates_and_gaps_equal_published_intervals():
    """Newcombe (1998), table II: 56 of 70 against 48 of 80."""
    flagged = np.r_[np.arange(70) < 56, np.arange(80) < 48] * 1
    found = rates(np.ones(150), flagged, np.repeat(["a", "b"], [70, 80]))
    gap = found.difference["true_positive_rate"]
    assert (gap.value, gap.high) == pytest.approx((0.2, 0.3339), abs=1e-4)
    assert 0 < gap.low < 0.0524  # either group might have been the higher one
    assert found.ratio["selection_rate"].value == pytest.approx(0.75)
    assert np.isnan(found.difference["false_positive_rate"].value)


def test_chance_alone_rarely_shows_a_gap_among_many_groups():
    rng, members = np.random.default_rng(0), np.arange(600) % 12
    gaps = [
        rates(members * 0, rng.random(600) < 0.3, members).difference["selection_rate"] for _ in range(100)
    ]
    assert min(each.value for each in gaps) > 0.08
    assert sum(each.low > 0 for each in gaps) <= 5


def test_copies_of_a_person_add_no_evidence_to_a_rate():
    flagged, members = np.arange(100) % 3 == 0, np.arange(100) % 2
    once = rates(flagged, flagged, members)
    thrice = rates(*(each.repeat(3) for each in (flagged, flagged, members)), groups=np.arange(100).repeat(3))
    assert thrice.ratio["selection_rate"].low == pytest.approx(once.ratio["selection_rate"].low)
