import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.neighbors import KNeighborsClassifier

import truegauge as tg
from support.selection import classes, codes, mixed, numbers
from truegauge.config.data import DataSettings
from truegauge.config.project import Settings
from truegauge.data.build import build_dataset
from truegauge.selection.select import run_selection
from truegauge_tasks.sources.read import read_table


def linear(X, y, **arguments):
    candidate = "ridge" if np.asarray(y).dtype == float else "logistic"
    return tg.select(X, y, **({"candidates": [candidate], "technique": "bootstrap_oos(20)"} | arguments))


def message(selection, code):
    return " ".join(finding.message for finding in selection.findings if finding.code == code)


@pytest.mark.parametrize("table", [classes, mixed, numbers])
def test_healthy_data_gives_no_findings(table):
    assert [linear(*table(seed=seed)).findings for seed in range(5)] == [()] * 5


def test_a_leaking_feature_blocks_promotion():
    X, y = classes()
    rng = np.random.default_rng(0)
    for leak in (y + rng.random(len(y)), np.where(y, "left", "stayed"), np.where(y, X.x2, np.nan)):
        assert "'leak'" in linear(X.assign(leak=leak), y).blocked


def test_a_nearly_exact_leak_warns_without_blocking():
    X, y = classes()
    selection = linear(X.assign(leak=np.r_[1 - y[:2], y[2:]]), y)
    assert "398 of 400" in message(selection, "leak")
    assert selection.blocked is None


def test_a_leak_of_several_classes():
    X, score = numbers()
    selection = linear(X.assign(score=score), np.array(["low", "mid", "high"])[np.digitize(score, [-1, 1])])
    assert "'score'" in selection.blocked


def test_a_transformed_target_and_its_parts_are_leaks():
    X, y = numbers()
    part = np.random.default_rng(1).normal(size=len(y))
    assert "'grown'" in linear(X.assign(grown=np.exp(y)), y).blocked
    assert "combination of 'a' and 'b'" in linear(X.assign(a=part, b=(y - part) / 3), y).blocked
    assert "combination of 'a' and 'x0'" in message(linear(X.assign(a=part)[["a", *X]], part > X.x0), "leak")


def test_chance_is_not_a_leak():
    X, y = classes(40, features=300)
    assert "leak" not in codes(
        linear(X.assign(name=[f"n{row}" for row in range(40)]), y, candidates=["baseline"])
    )


def test_repeated_rows_count_only_across_splits_and_beyond_chance():
    X, y = classes(200)
    rows = np.arange(200).repeat(2)
    assert "200 of 400" in message(linear(X.iloc[rows], y[rows]), "repeated_rows")
    assert not linear(X.iloc[rows], y[rows], groups=rows).findings
    assert not linear(X > 0, y).findings


def test_no_signal_is_underfitting():
    assert "underfitting" in codes(linear(*classes(strength=0)))
    assert "underfitting" in codes(linear(*classes(strength=0), metric="precision"))


def percent_right(y_true, y_pred):
    return 100 * np.mean(y_true == y_pred)


def test_no_signal_is_underfitting_on_a_metric_beyond_its_ideal():
    assert "underfitting" in codes(linear(*classes(strength=0), metric=f"{__name__}:percent_right"))


def test_a_weak_test_of_a_large_gain_is_not_underfitting():
    X, y = numbers()
    growing = y * np.geomspace(1, 30, len(y))
    selection = linear(
        X.mul(np.geomspace(1, 30, len(y)), axis=0),
        growing,
        candidates=["ridge", "baseline"],
        technique="rolling(2)",
    )
    assert selection.candidates[1].tied_with_winner
    assert "underfitting" not in codes(selection)


def test_a_model_that_learns_noise_is_overfitting():
    assert {"overfitting", "few_events"} <= codes(linear(*classes(150, strength=0.7, features=50)))


def test_calibration_is_judged_for_several_classes_and_at_any_scale_of_weights():
    X, score = numbers(1000)
    y = np.array(["low", "mid", "high"])[np.digitize(score, [-1, 1])]
    echoed = np.repeat(X.to_numpy(), 8, axis=1)
    assert "poor_calibration" in codes(linear(echoed, y, candidates=["naive_bayes"], technique="kfold(2)"))
    assert not linear(X, y, technique="kfold(2)").findings
    assert not linear(*classes(100), weights=np.full(100, 1e4)).findings


def test_a_single_holdout_is_fine_only_on_many_rows():
    assert codes(linear(*classes(), technique="holdout")) == {"single_holdout"}
    assert not linear(*classes(5000), technique="holdout").findings


def test_one_nearest_neighbour_under_632_is_said_to_memorise():
    X, y = classes(strength=0)
    selection = linear(
        X, y, candidates=[KNeighborsClassifier(1)], technique="bootstrap_632(5)", metric="accuracy"
    )
    assert selection.winner.training == 1
    assert selection.estimate.value == pytest.approx(0.368 + 0.632 / 2, abs=0.04)
    assert {"memorises", "underfitting"} <= codes(selection)
    assert "in_sample_technique" in codes(linear(X, y, technique="bootstrap_ordinary(5)"))


class NeverSeesARowTwice(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_, self.seen_, self.rows_ = np.unique(y), set(X[:, 0]), len(X)
        return self

    def predict_proba(self, X):
        assert not self.seen_ & set(X[:, 0]) or self.rows_ == 90  # 90: the refit on a whole sample
        return np.full((len(X), 2), 0.5)

    def predict(self, X):
        return np.zeros(len(X), int)


def test_copies_of_a_row_never_straddle_the_calibration_split():
    X, y = classes(90)
    selection = linear(
        X, y, candidates=[NeverSeesARowTwice()], calibration="sigmoid", technique="bootstrap_oos(4)"
    )
    assert selection.winner.failed == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "flags", "code", "named"),
    [
        ("defects/eclipse34_debug.arff", {"target": "isDefective"}, "leak", "'defect_num'"),
        (
            "streams/bike_hour.csv",
            {"target": "cnt", "time": ["dteday", "hr"]},
            "leak",
            "'casual' and 'registered'",
        ),
        ("defects/prop-1.csv", {"target": "bug", "positive": ">0"}, "repeated_rows", "of 18,471"),
        ("tables/titanic.csv", {"target": "Survived"}, "id_like_column", "'PassengerId'"),
        ("tables/titanic.csv", {"target": "Survived"}, "free_text_column", "'Name'"),
        ("tables/telco_churn.csv", {"target": "Churn", "id": "customerID"}, None, None),
        ("tables/credit-g.arff", {"target": "class"}, None, None),
        ("tables/penguins.csv", {"target": "species"}, None, None),
    ],
)
def test_real_tables(real_data, source, flags, code, named):
    data = DataSettings.parse(**flags)
    dataset = build_dataset(read_table(source, data, folder=real_data), data)
    candidate = "ridge" if dataset.schema.task == "regression" else "logistic"
    selection = run_selection(dataset, Settings.parse(selection={"candidates": [candidate]}))
    assert named in message(selection, code) if code else not selection.findings
    assert bool(selection.blocked) == (code == "leak")
