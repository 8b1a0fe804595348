import json

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

import truegauge as tg
from support.selection import classes, codes, mixed, numbers
from truegauge.config.validation import TECHNIQUE_SETTINGS
from truegauge.metrics.registry import METRICS

LINEAR = ["baseline", "naive_bayes", "logistic"]


def test_the_default_candidates_compete_on_categories_and_blanks():
    X, y = mixed()
    selection = tg.select(X, y, technique="kfold(3)")
    values = [candidate.metrics["roc_auc"].value for candidate in selection.candidates]
    strong = {"kernel_ridge", "extra_trees", "boosted_trees", "blend"}
    assert {each.name for each in selection.candidates} == {*LINEAR, *strong}
    assert values == sorted(values, reverse=True)
    assert selection.winner is selection.candidates[0]
    assert selection.out_of_sample_rows.tolist() == list(range(len(y)))
    new_X, new_y = mixed(1000, seed=5)
    assert roc_auc_score(new_y, selection.predict_proba(new_X)["yes"]) > 0.8
    assert set(selection.predict(new_X)) == {"no", "yes"}
    document = json.loads(json.dumps(selection.to_dict(), allow_nan=False))
    assert (document["task"], document["rows"], document["features"]) == ("binary", 300, 4)


def test_the_winner_is_refitted_on_all_rows(chosen_on):
    X, y = classes()
    selection = tg.select(X, y, candidates=LINEAR[::2], estimate="test", technique="kfold(3)")
    scaled = (X - X.mean()) / X.std(ddof=0)
    expected = LogisticRegression(tol=1e-10).fit(scaled, y).predict_proba(scaled)
    assert len(chosen_on[-1]) == 320
    assert selection.predict_proba(X).to_numpy() == pytest.approx(expected, abs=1e-6)
    assert selection.predict(X).tolist() == expected.argmax(axis=1).tolist()


@pytest.mark.parametrize("technique", TECHNIQUE_SETTINGS)
def test_every_technique_chooses(technique):
    selection = tg.select(*classes(80, strength=3), candidates=LINEAR[::2], technique=technique)
    assert selection.winner.name == "logistic"
    assert 0.75 < selection.estimate.value <= selection.winner.metrics["roc_auc"].value


@pytest.mark.parametrize("name", METRICS)
def test_every_metric_chooses_in_its_own_direction(name):
    metric = METRICS[name]
    if "regression" in metric.tasks and not metric.by_group:
        (X, y), good = numbers(), "ridge"
        y = y + 20
    else:
        (X, y), good = classes(200 + 4 * metric.counts_rows, strength=3), "logistic"
        y = y * (X.x2 > -0.5)  # so that the baseline never predicts the positive class
    given = {
        "groups": {"groups": np.arange(len(y)) // 5},
        "naive": {"naive": "x2"},
        "costs": {"threshold": {"false_positive_cost": 1, "false_negative_cost": 3}},
    }
    options = {key: value for each in metric.requires for key, value in given[each].items()}
    selection = tg.select(X, y, candidates=["baseline", good], metric=name, technique="kfold(3)", **options)
    assert selection.winner.name == good


def test_a_top_that_holds_every_test_row_cannot_choose():
    with pytest.raises(tg.InputError, match="cannot tell models apart on the 67 rows"):
        tg.select(*classes(200), candidates=["logistic"], metric="recall_top(100)", technique="kfold(3)")


def test_ties_and_the_simplest_within_one_standard_error():
    X, y = classes(300)
    candidates = {"baseline": None, "naive_bayes": None, "mine": LogisticRegression(solver="newton-cholesky")}
    best = tg.select(X, y, candidates=candidates, metric="log_loss")
    simplest = tg.select(X, y, candidates=candidates, metric="log_loss", choose="simplest")
    assert (best.winner.name, simplest.winner.name) == ("mine", "naive_bayes")
    assert [each.name for each in best.candidates if each.tied_with_winner] == ["naive_bayes"]
    assert simplest.model.recipe.candidate == "naive_bayes"


def test_an_undefined_score_is_never_ranked():
    candidates = {"svm": LinearSVC(), "guess": DummyClassifier()}
    selection = tg.select(*classes(), candidates=candidates, metric="log_loss", technique="kfold(2)")
    last = selection.to_dict()["candidates"][-1]
    assert (selection.winner.name, last["name"], last["tied_with_winner"]) == ("guess", "svm", False)
    assert last["metrics"]["log_loss"]["value"] is None
    assert "not_ranked" in codes(selection)


def test_a_candidate_that_fails_is_counted_and_the_rest_go_on():
    candidates = {"broken": LogisticRegression(C=-1), "logistic": None}
    selection = tg.select(*classes(), candidates=candidates, technique="kfold(3)", threshold="f1")
    assert [(each.name, each.failed) for each in selection.candidates] == [("logistic", 0), ("broken", 3)]
    assert "failed_fits" in codes(selection)
    with pytest.raises(tg.InputError, match="every fit failed"):
        tg.select(*classes(), candidates=[LogisticRegression(C=-1)], technique="kfold(3)")


def test_ten_rows_with_class_counts_five_four_and_one():
    X, y = classes(10)[0], list("aaaaabbbbc")
    selection = tg.select(X, y, technique="kfold(5)", candidates=LINEAR)
    assert selection.out_of_sample.probabilities.shape == (10, 3)
    assert selection.out_of_sample.probabilities[9, 2] == 0
    assert selection.out_of_sample.probabilities.sum(axis=1) == pytest.approx(1)
    assert list(selection.predict_proba(X).columns) == ["a", "b", "c"]
    assert "rare_class" in codes(selection)


def test_a_class_with_two_rows_gets_a_finding_and_a_result():
    X, _ = classes(60)
    selection = tg.select(X, np.arange(60) < 2, candidates=LINEAR)
    assert np.isfinite(selection.estimate.value)
    assert {"rare_class", "few_events"} <= codes(selection)
    with pytest.raises(tg.InputError, match="has 1 of 60 rows"):
        tg.select(X, np.arange(60) < 1)


def test_mape_with_a_zero_says_so():
    X, y = numbers()
    y = np.r_[0, y[1:]]
    with pytest.raises(tg.InputError, match=r"1 of 300 rows.*mae"):
        tg.select(X, y, metric="mape")


def test_time_keeps_the_test_rows_last(chosen_on):
    X, y = numbers()
    times = pd.date_range("2024-01-01", periods=len(y))[::-1]
    selection = tg.select(X, y, times=times, candidates=["baseline", "ridge"], estimate="test")
    assert selection.plan.technique == "rolling"
    assert chosen_on[-1].y.tolist() == y[::-1][:240].tolist()
    assert selection.out_of_sample_rows.tolist() == list(range(120, 300))
    assert selection.out_of_sample.truth.tolist() == y[::-1][120:].tolist()


def test_weights_reach_the_fit_and_the_score():
    X, y = numbers()
    wrong = np.arange(len(y)) % 3 == 0
    selection = tg.select(X, y + 50 * wrong, weights=~wrong * 1.0, candidates=["ridge"])
    assert selection.estimate.value == pytest.approx(1, abs=0.15)
    assert np.std(selection.predict(X) - y) == pytest.approx(1, abs=0.15)


def test_the_minimum_score_blocks_in_the_metrics_direction():
    X, y = numbers()
    assert tg.select(X, y, candidates=["ridge"], minimum_score=1.5).blocked is None
    assert (
        "misses the minimum score of 0.5" in tg.select(X, y, candidates=["ridge"], minimum_score=0.5).blocked
    )
    assert tg.select(X, y, candidates=["ridge"], metric="r2", minimum_score=0.5).blocked is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"candidates": ["logistc"]}, "Did you mean 'logistic'"),
        ({"candidates": ["ridge"]}, "does not suit a binary task"),
        ({"candidates": ["sklearn.linear_model:Ridge"]}, "Name a classifier"),
        ({"candidates": ["no_such_package:Model"]}, "Cannot import the candidate"),
        ({"candidates": ["math:pi"]}, "not a scikit-learn estimator"),
        ({"candidates": ["sklearn.model_selection:GridSearchCV"]}, "without arguments"),
        ({"candidates": "logistic"}, "Give a list"),
        ({"candidates": [LinearSVC()], "threshold": "f1"}, "needs probabilities"),
        ({"candidates": [LinearSVC()], "search": "grid"}, "No candidate has settings"),
        ({"search": "grid", "spaces": {"logistic": {"c": [1]}}}, "Did you mean 'C'"),
        ({"search": "grid", "spaces": {"logistc": {"C": [1]}}}, "Did you mean 'logistic'"),
        ({"spaces": {"logistic": {"C": {"low": 0, "high": 1, "log": True}}}}, "low above 0"),
        ({"spaces": {"logistic": {"C": [1]}}}, "need a search method"),
        (
            {"candidates": ["sklearn.svm:SVC"], "search": "grid", "spaces": {"sklearn.svm.SVC": {"C": [1]}}},
            "Did you mean 'sklearn.svm:SVC'",
        ),
        ({"threshold": 1.5}, "selection.threshold is 1.5"),
        ({"threshold": {"least_recall": 0.9, "least_precision": 0.9}}, "only one"),
        ({"threshold": {"false_positive_cost": 1}}, "give both"),
        ({"minimum_score": 80}, "runs from 0 to 1"),
    ],
)
def test_bad_settings_get_a_way_out(arguments, message):
    with pytest.raises(tg.InputError, match=message):
        tg.select(*classes(50), **arguments)
