import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

import truegauge as tg

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 3))
SIGNAL = X[:, 0] * 1.5 + RNG.logistic(size=600)
WORDS = np.where(SIGNAL > 1.5, "fraud", "ok")
THREE = np.array(["low", "mid", "high"])[np.digitize(SIGNAL, [-1, 1])]


def test_each_form_of_probabilities_gives_scikit_learns_values():
    model = LogisticRegression().fit(X, WORDS)
    shares = model.predict_proba(X)
    named = pd.DataFrame(shares, columns=model.classes_)
    for predictions in (shares, shares[:, 0], named, named[["ok", "fraud"]]):
        scored = tg.score(WORDS, predictions, positive="fraud")
        assert scored["roc_auc"].value == pytest.approx(
            reference.roc_auc_score(WORDS == "fraud", shares[:, 0])
        )
        assert scored["log_loss"].value == pytest.approx(reference.log_loss(WORDS, shares))
        recall = reference.recall_score(WORDS, model.predict(X), pos_label="fraud")
        assert scored["recall"].low < scored["recall"].value == pytest.approx(recall)
    assert "The positive class is 'fraud'" in scored.summary
    assert scored.to_dict()["positive"] == "fraud"
    low = tg.score(WORDS, shares, positive="fraud", threshold=0.1)["recall"].value
    assert low == pytest.approx(np.mean(shares[WORDS == "fraud", 0] >= 0.1))
    assert scored.plot().axes


def test_labels_classes_and_numbers():
    model, weights = LogisticRegression().fit(X, THREE), RNG.uniform(size=600)
    scored = tg.score(THREE, model.predict_proba(X), weights=weights)
    assert scored["log_loss"].value == pytest.approx(
        reference.log_loss(THREE, model.predict_proba(X), sample_weight=weights)
    )
    labels = tg.score(THREE, model.predict(X))
    assert list(labels) == ["accuracy", "f1_macro"]
    assert labels["f1_macro"].value == pytest.approx(
        reference.f1_score(THREE, model.predict(X), average="macro")
    )
    assert tg.score(SIGNAL, X[:, 0])["mae"].value == pytest.approx(np.abs(SIGNAL - X[:, 0]).mean())
    stars = np.digitize(SIGNAL, [-2, -1, 1, 2])
    assert list(tg.score(stars, X[:, 0] + 2)) == ["rmse", "mae", "r2"]


def test_a_test_set_may_lack_one_of_the_models_classes():
    model, kept = LogisticRegression().fit(X, THREE), THREE != "mid"
    shares = pd.DataFrame(model.predict_proba(X[kept]), columns=model.classes_)
    expected = reference.log_loss(THREE[kept], shares, labels=model.classes_)
    assert tg.score(THREE[kept], shares)["log_loss"].value == pytest.approx(expected)
    assert tg.score(THREE[kept], model.predict(X[kept]))["accuracy"].value == model.score(
        X[kept], THREE[kept]
    )
    with pytest.raises(tg.InputError, match="Name the columns"):
        tg.score(THREE[kept], shares.to_numpy())


def test_compare_pairs_two_fitted_models():
    y = (SIGNAL > 0).astype(int)
    good, poor = (tg.score(y, 1 / (1 + np.exp(-score))) for score in (X[:, 0], X[:, 0] + X[:, 1]))
    compared = tg.compare(good, poor)
    assert compared.verdict == "better"
    assert compared.effect == pytest.approx(good["roc_auc"].value - poor["roc_auc"].value)
    with pytest.raises(tg.InputError, match="do not share their rows"):
        tg.compare(good, tg.score(y[::-1], 1 / (1 + np.exp(-X[:, 0]))))


@pytest.mark.parametrize(
    ("predictions", "options", "message"),
    [
        (X[:, 0], {}, "probabilities from 0 to 1"),
        (WORDS[:-1], {}, "one value per row"),
        (WORDS, {"metrics": "roc_auc"}, "needs probabilities"),
        (WORDS, {"threshold": 0.2}, "threshold"),
        (np.full(600, "cat"), {}, "but the labels are"),
        (np.full(600, np.nan), {}, "missing in 600"),
        (X[:, :2], {}, "sum to 1"),
    ],
)
def test_bad_predictions_are_refused(predictions, options, message):
    with pytest.raises(tg.InputError, match=message):
        tg.score(WORDS, predictions, positive="fraud", **options)


def test_validate_warns_of_a_fitted_model_and_of_the_commoner_class():
    with pytest.warns(UserWarning, match="truegauge.score"):
        tg.validate(LogisticRegression().fit(X, THREE), X, THREE, technique="kfold(3)")
    with pytest.warns(UserWarning, match="positive='fraud'"):
        validated = tg.validate(LogisticRegression(), X, WORDS, technique="kfold(3)")
    assert "The positive class is 'ok'" in validated.summary
    selected = tg.select(X, WORDS, candidates=["logistic"], technique="kfold(3)")
    assert "The positive class is 'fraud'" in selected.summary


def test_an_outlier_does_not_make_one_of_two_equal_models_worse_in_rmse():
    rng = np.random.default_rng(0)
    y = rng.normal(size=60)
    pairs = (y + rng.standard_t(2, size=(2, 60)) for _ in range(600))
    verdicts = [tg.compare(*(tg.score(y, each, metrics="rmse") for each in pair)).verdict for pair in pairs]
    assert np.mean(np.array(verdicts) != "inconclusive") < 0.05


def test_columns_and_codes_are_never_matched_to_the_wrong_classes():
    shares = LogisticRegression().fit(X, WORDS).predict_proba(X)
    named = pd.DataFrame({"p_ok": shares[:, 1], "p_fraud": shares[:, 0]})
    assert tg.score(WORDS, named)["roc_auc"].value == tg.score(WORDS, shares)["roc_auc"].value
    with pytest.raises(tg.InputError, match="not named after the classes"):
        tg.score(WORDS, named.set_axis(["good", "bad"], axis=1))
    grades = np.digitize(SIGNAL, [-1, 1])
    with pytest.raises(tg.InputError, match="from 0"):
        tg.score(grades + 2, grades)
