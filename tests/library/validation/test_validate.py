"""`validate` as users call it, and the inputs on which such tools go wrong."""

import json
import subprocess
import sys
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import f1_score, make_scorer, mean_absolute_error, r2_score, roc_auc_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    LeaveOneOut,
    cross_val_predict,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import truegauge as tg
from truegauge.metrics.registry import METRICS
from truegauge.validation import engine
from truegauge.validation.outcome import join, relabelled
from truegauge.validation.techniques import TECHNIQUES

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 3))
NUMBERS = 10 + X @ [1, -1, 0] + rng.normal(size=90)
Y = (NUMBERS > 10.3) * 1
NOISE = rng.integers(2, size=90)
TARGETS = {"binary": Y, "multiclass": np.digitize(NUMBERS, [9, 11]), "regression": NUMBERS}


@pytest.mark.parametrize("technique", TECHNIQUES)
@pytest.mark.parametrize("task", TARGETS)
def test_every_technique_gives_every_metric(technique, task):
    names = [name for name, metric in METRICS.items() if task in metric.tasks and name != "cost"]
    model = Ridge() if task == "regression" else GaussianNB()
    options = {"technique": technique, "repeats": 5, "folds": 2}
    options["naive"] = NUMBERS[::-1] if task == "regression" else None
    for groups in (None, np.arange(90) // 5):
        asked = [name for name in names if METRICS[name].by_group == (groups is not None)]
        if asked:
            result = tg.validate(model, X, TARGETS[task], metrics=asked, groups=groups, **options)
            assert_estimated(result, asked, technique)


def assert_estimated(result, names, technique):
    for name in names:
        estimate = result[name]
        if technique == "bootstrap_ordinary":
            assert np.isfinite(estimate.value)
            assert "no sound interval" in estimate.note
        else:
            assert estimate.low <= estimate.value <= estimate.high
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["technique"] == technique


@pytest.mark.parametrize("model", [GaussianNB(), DecisionTreeClassifier(max_depth=2, random_state=0)])
def test_scores_equal_cross_validate(model):
    result = tg.validate(model, X, Y, technique="kfold(4)", metrics=["roc_auc", "f1"])
    expected = cross_validate(model, X, Y, cv=list(result.plan.resamples), scoring=["roc_auc", "f1"])
    for name in ("roc_auc", "f1"):
        assert result.scores[name] == pytest.approx(expected[f"test_{name}"])
        assert result[name].value == pytest.approx(expected[f"test_{name}"].mean())


def test_leave_one_out_scores_pooled_predictions_once():
    predicted = cross_val_predict(Ridge(), X[:30], NUMBERS[:30], cv=LeaveOneOut())
    found = tg.validate(Ridge(), X[:30], NUMBERS[:30], technique="leave_one_out")["r2"].value
    assert found == pytest.approx(r2_score(NUMBERS[:30], predicted))
    chances = cross_val_predict(GaussianNB(), X[:30], Y[:30], cv=LeaveOneOut(), method="predict_proba")
    found = tg.validate(GaussianNB(), X[:30], Y[:30], technique="leave_one_out")["roc_auc"].value
    assert found == pytest.approx(roc_auc_score(Y[:30], chances[:, 1]))


def test_the_jackknife_removes_the_bias_of_a_variance():
    estimate = tg.validate(DummyRegressor(), X, NUMBERS, technique="jackknife", metrics="mse")["mse"]
    assert estimate.value == pytest.approx(NUMBERS.var(ddof=1))
    pseudo = 90 * NUMBERS.var() - 89 * np.array([np.delete(NUMBERS, row).var() for row in range(90)])
    assert estimate.standard_error == pytest.approx(pseudo.std(ddof=1) / 90**0.5)
    assert "not on unseen" in estimate.note


def test_pooling_by_row_averages_folds_as_one_test_set():
    result = tg.validate(GaussianNB(), X, Y, technique="kfold(5)", metrics="f1", pooling="row")
    predicted = cross_val_predict(GaussianNB(), X, Y, cv=list(result.plan.resamples))
    assert result["f1"].value == pytest.approx(f1_score(Y, predicted))


@pytest.mark.parametrize("model", [Ridge(), Ridge(solver="lsqr")])
def test_weights_reach_fits_and_metrics(model):
    weights = np.random.default_rng(1).uniform(0, 5, 90)
    result = tg.validate(model, X, NUMBERS, technique="holdout", weights=weights)
    [(train, test)] = result.plan.resamples
    predicted = clone(model).fit(X[train], NUMBERS[train], weights[train]).predict(X[test])
    expected = mean_absolute_error(NUMBERS[test], predicted, sample_weight=weights[test])
    assert result["mae"].value == pytest.approx(expected)


@pytest.mark.parametrize("model", [GaussianNB(), LogisticRegression(class_weight={"bad": 2, "good": 1})])
def test_text_labels_and_the_positive_class(model):
    labels = pd.Series(np.where(Y, "bad", "good"), index=range(100, 190))
    result = tg.validate(model, pd.DataFrame(X), labels, technique="holdout", positive="bad")
    [(train, test)] = result.plan.resamples
    predicted = clone(model).fit(X[train], labels.iloc[train]).predict(X[test])
    assert result["f1"].value == pytest.approx(f1_score(labels.iloc[test], predicted, pos_label="bad"))


def test_lists_and_sparse_matrices():
    found = [
        tg.validate(LogisticRegression(), table, list(Y), technique="holdout")["brier"].value
        for table in (X, X.tolist(), sparse.coo_matrix(X))
    ]
    assert found == pytest.approx([found[0]] * 3)


def test_labels_follow_the_estimators_own_threshold():
    eager = FixedThresholdClassifier(GaussianNB(), threshold=0.0)
    assert tg.validate(eager, X, Y, technique="holdout")["recall"].value == 1


def test_a_decision_function_serves_ranking_metrics_only():
    result = tg.validate(RidgeClassifier(), X, Y, technique="holdout")
    [(train, test)] = result.plan.resamples
    margins = RidgeClassifier().fit(X[train], Y[train]).decision_function(X[test])
    assert result["roc_auc"].value == pytest.approx(roc_auc_score(Y[test], margins))
    assert "brier" not in result.scores
    result = engine.prepare(RidgeClassifier(), X, Y, n_classes=2).run(result.plan, [METRICS["brier"]])
    assert "no probabilities" in result["brier"].note


@pytest.mark.parametrize("technique", ["holdout", "kfold(3)"])
def test_own_metric(technique):
    result = tg.validate(GaussianNB(), X, Y, technique=technique, metrics=["accuracy", agreement])
    assert result["agreement"].value == pytest.approx(result["accuracy"].value)
    assert result["agreement"].standard_error == pytest.approx(result["accuracy"].standard_error, rel=0.2)


def agreement(y_true, y_pred):
    return np.mean(y_true == y_pred)


def test_point632_plus_on_a_model_that_memorises_noise():
    result = tg.validate(KNeighborsClassifier(1), X, NOISE, technique="bootstrap_632plus(10)")
    assert (result.fits, result.apparent["accuracy"]) == (11, 1)
    for name in ("accuracy", "roc_auc", "brier"):
        assert result[name].value == pytest.approx(0.5, abs=0.13)
    flattering = result.as_technique("bootstrap_632")
    assert flattering["accuracy"].value > 0.63
    assert "reproduces its training rows" in flattering.summary
    with pytest.raises(tg.InputError, match="bootstrap_optimism give every"):
        result.as_technique("bootstrap_ordinary")


def test_ten_rows_keep_one_class_list():
    y = np.array([0] * 5 + [2] * 4 + [1])
    result = tg.validate(GaussianNB(), X[:10], y, technique="kfold(5)")
    rows, predictions = result.out_of_sample.pooled()
    assert (result.failed, list(rows)) == (0, list(range(10)))
    assert predictions.probabilities[9, 1] == 0
    assert predictions.probabilities.sum(axis=1) == pytest.approx(np.ones(10))


def test_an_undefined_metric_has_a_reason():
    result = tg.validate(DummyClassifier(), X, Y, technique="kfold")
    assert np.isnan(result["precision"].value)
    assert "10 of 10 resamples, no row is predicted positive" in result["precision"].note
    assert "undefined" in repr(result)


def test_a_perfect_score_is_not_certain():
    estimate = tg.validate(GaussianNB(), Y[:, None] + X / 100, Y)["accuracy"]
    assert estimate.value == 1
    assert estimate.low == pytest.approx(90 / (90 + 1.96**2), abs=1e-4)


class Spy(ClassifierMixin, BaseEstimator):
    """Records whether it is asked about rows it was fitted on, and fails without the first row."""

    overlaps: ClassVar[list[bool]] = []

    def __init__(self, fragile=False):
        self.fragile = fragile

    def fit(self, rows, y):
        if self.fragile and X[0, 0] not in rows:
            raise RuntimeError("the first row is gone")
        self.seen_, self.classes_ = rows[:, 0], np.unique(y)
        return self

    def predict(self, rows):
        self.overlaps.append(np.isin(rows[:, 0], self.seen_).any())
        return (rows[:, 0] > 0) * 1


@pytest.mark.parametrize("wrap", [lambda search: search, make_pipeline])
def test_copies_of_a_row_never_straddle_an_inner_split(wrap):
    Spy.overlaps.clear()
    search = wrap(GridSearchCV(Spy(), {"fragile": [False]}, cv=3))
    tg.validate(search, X, Y, technique="bootstrap_oos(2)")
    assert Spy.overlaps == [False] * 8


def test_early_stopping_sees_each_row_once():
    model = HistGradientBoostingClassifier(
        early_stopping=True, max_iter=3, min_samples_leaf=3, random_state=0
    )
    result = tg.validate(model, X, Y, technique="bootstrap_oos(1)")
    [(train, test)] = result.plan.resamples
    rows, copies = np.unique(train, return_counts=True)
    expected = model.fit(X[rows], Y[rows], copies).predict_proba(X[test])
    np.testing.assert_allclose(result.out_of_sample.predictions.probabilities, expected)


def test_a_failed_fit_is_counted_and_reported():
    result = tg.validate(Spy(fragile=True), X, Y, technique="kfold(5)", metrics="accuracy")
    assert (result.failed, np.isnan(result.scores["accuracy"]).sum()) == (1, 1)
    assert result["accuracy"].value == pytest.approx(np.nanmean(result.scores["accuracy"]))
    assert "1 of 5 fits failed; the first with RuntimeError: the first row is gone" in result.summary
    assert "1 of 5 resamples, the fit failed" in result["accuracy"].note


def test_stages_join_into_the_whole_run():
    whole = tg.validate(GaussianNB(), X, Y, technique="bootstrap_632(9)")
    fitter = engine.prepare(GaussianNB(), X, Y, n_classes=2)
    parts = [fitter.run(whole.plan.part(*ends), whole.metrics) for ends in ((0, 4), (4, 9))]
    pd.testing.assert_frame_equal(join(parts, whole.plan).to_frame(), whole.to_frame())


def test_relabelling_equals_a_model_with_that_threshold():
    result = tg.validate(GaussianNB(), X, Y, technique="bootstrap_632(4)")
    moved = relabelled(result, lambda predictions: (predictions.probabilities[:, 1] >= 0.2) * 1)
    expected = tg.validate(
        FixedThresholdClassifier(GaussianNB(), threshold=0.2), X, Y, technique="bootstrap_632(4)"
    )
    assert moved["f1"].value == pytest.approx(expected["f1"].value)


def test_kept_predictions_are_bounded_and_the_estimate_is_unchanged(monkeypatch):
    expected = tg.validate(GaussianNB(), X, Y)
    monkeypatch.setattr(engine, "_KEPT_VALUES", 100)
    monkeypatch.setattr(engine, "_CELLS_PER_CHUNK", 1)
    result = tg.validate(GaussianNB(), X, Y)
    assert len(result.out_of_sample) == 8
    pd.testing.assert_frame_equal(result.to_frame(), expected.to_frame())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": GaussianNB}, "Pass an instance"),
        ({"y": Y[:50]}, "90 rows, but y has the shape"),
        ({"y": np.zeros(90)}, "two classes"),
        ({"y": NUMBERS}, "Use a regressor"),
        ({"y": [None, *Y[1:]]}, "missing in 1 of 90"),
        ({"y": ["a", "b"] * 45, "estimator": Ridge()}, "Use a classifier"),
        ({"X": []}, "no rows"),
        ({"X": X * np.nan, "repeats": 2}, "All 2 fits failed.*NaN"),
        ({"positive": "yes"}, "Unknown positive class"),
        ({"weights": -np.ones(90)}, "negative"),
        ({"weights": np.ones(90), "estimator": KNeighborsClassifier()}, "does not accept sample_weight"),
        ({"times": -np.arange(90)}, "Sort the rows"),
        ({"metrics": "brier", "estimator": RidgeClassifier()}, "needs probabilities"),
        ({"metrics": make_scorer(f1_score)}, "not a scorer"),
        ({"resamples": [(np.arange(60), np.arange(60, 90))]}, "training row positions"),
        ({"metrics": []}, "at least one"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(tg.InputError, match=message):
        tg.validate(**{"estimator": GaussianNB(), "X": X, "y": Y} | options)


def test_charts():
    result = tg.validate(DummyClassifier(), X, Y, metrics=["brier", "precision"])
    brier, precision = result.plot().axes
    assert len(brier.collections[0].get_offsets()) == 100
    assert [text.get_text() for text in precision.texts] == ["undefined"]
    comparison = tg.compare(tg.validate(GaussianNB(), X, Y, metrics="brier"), result)
    assert comparison.plot().axes[0].get_title("left").endswith("better")


@pytest.mark.slow
def test_validate_loads_no_heavy_modules():
    code = (
        "import sys, truegauge; from sklearn.naive_bayes import GaussianNB;"
        "truegauge.validate(GaussianNB(), [[n] for n in range(20)], [0, 1] * 10).to_dict();"
        "print({'matplotlib', 'statsmodels', 'prefect', 'mlflow', 'distributed'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
