"""Batched fits give the models that scikit-learn gives, or step aside."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import truegauge as tg
from truegauge.estimators import design
from truegauge.estimators.design import preprocessor


def newton(**options):
    return LogisticRegression(**{"solver": "newton-cholesky", "tol": 1e-8} | options)


MODELS = {
    "naive_bayes": GaussianNB(),
    "logistic": newton(),
    "loose_logistic": newton(tol=1e-4),
    "strong_logistic": newton(C=0.01),
    "weak_logistic": newton(**{"alpha": 0.1} if hasattr(LogisticRegression(), "alpha") else {"C": 10}),
    "unpenalised_logistic": newton(C=np.inf),
    "ridge": Ridge(alpha=3),
    "least_squares": LinearRegression(),
    "prior": DummyClassifier(),
    "mean": DummyRegressor(),
}


def table(model, rows=80, classes=2, trouble=None):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, 4))
    signal = X @ [1, -1, 0.5, 0] + rng.normal(size=rows)
    position = signal.argsort().argsort() * classes // rows
    X = X * [1, 30, 0.1, 5] + [0, 500, 0, -20]
    extra = {
        None: rng.lognormal(size=rows),
        "constant": np.full(rows, 0.3),
        "collinear": 2 * X[:, 0] - X[:, 3],
        "separating": position * 1.0,
        "single": (np.arange(rows) == 7) * 900.0,
    }[trouble]
    return np.c_[X, extra], position if is_classifier(model) else 100 + signal


def assert_equals_real_fits(estimator, X, y, weights=None, **options):
    result = tg.validate(estimator, X, y, weights=weights, **options)
    argument = (
        f"{estimator.steps[-1][0]}__sample_weight" if isinstance(estimator, Pipeline) else "sample_weight"
    )
    rows_of = X.iloc if hasattr(X, "iloc") else X
    for (train, test), (rows, found) in zip(result.plan.resamples, result.out_of_sample, strict=True):
        with warnings.catch_warnings(action="ignore"):
            fitted = clone(estimator).fit(
                rows_of[train], y[train], **({} if weights is None else {argument: weights[train]})
            )
        np.testing.assert_array_equal(rows, test)
        np.testing.assert_allclose(found.predicted, fitted.predict(rows_of[test]), rtol=0, atol=1e-6)
        if is_classifier(estimator):
            np.testing.assert_allclose(
                found.probabilities, fitted.predict_proba(rows_of[test]), rtol=0, atol=1e-6
            )
    return result


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("scaled", [False, True])
def test_ordinary_tables_are_batched(name, scaled):
    model = MODELS[name]
    estimator = make_pipeline(StandardScaler(), model) if scaled else model
    weights = np.random.default_rng(0).uniform(0, 3, 80)
    for options in ({"technique": "kfold(3)"}, {"technique": "bootstrap_optimism(3)", "weights": weights}):
        result = assert_equals_real_fits(estimator, *table(model), **options)
        assert result.batched == result.fits


@pytest.mark.parametrize("name", list(MODELS)[:7])
@pytest.mark.parametrize("trouble", ["constant", "collinear", "separating", "single"])
def test_awkward_features(name, trouble):
    model = MODELS[name]
    for estimator in (model, make_pipeline(StandardScaler(), model)):
        result = assert_equals_real_fits(estimator, *table(model, trouble=trouble), technique="kfold(3)")
    if name in ("logistic", "loose_logistic", "ridge"):
        assert result.batched == result.fits


@pytest.mark.parametrize("name", ["naive_bayes", "logistic", "loose_logistic", "prior"])
def test_several_classes(name):
    estimator = make_pipeline(StandardScaler(), MODELS[name])
    result = assert_equals_real_fits(estimator, *table(estimator, classes=4), technique="bootstrap_oos(5)")
    assert result.batched == 5


@pytest.mark.parametrize(
    ("estimator", "trouble"),
    [
        (LinearRegression(), "single"),
        (Ridge(), None),
        (make_pipeline(StandardScaler(), Ridge(alpha=20)), "single"),
        (make_pipeline(StandardScaler(), Ridge()), "constant"),
        (make_pipeline(StandardScaler(), newton()), None),
        (GaussianNB(), None),
    ],
)
def test_leave_one_out(estimator, trouble):
    X, y = table(estimator, rows=32, trouble=trouble)
    weights = np.random.default_rng(0).uniform(0.5, 2, 32) if trouble != "constant" else None
    assert assert_equals_real_fits(estimator, X, y, weights, technique="leave_one_out").batched >= 31


@pytest.mark.parametrize(("name", "classes"), [("logistic", 2), ("logistic", 3), ("ridge", 2)])
def test_the_route_for_large_tables(name, classes, monkeypatch):
    monkeypatch.setattr(design, "_MOST_PRODUCTS", 0)
    monkeypatch.setattr(design, "_CACHED_CELLS", 1)
    estimator = make_pipeline(StandardScaler(), MODELS[name])
    X, y = table(estimator, rows=1500, classes=classes)
    assert assert_equals_real_fits(estimator, X, y, technique="bootstrap_oos(3)").batched == 3


def messy(model, kind):
    X, y = table(model, rows=400)
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(X).add_prefix("x")
    frame.loc[rng.random(400) < 0.2, "x1"] = np.nan
    frame.loc[5, "x2"] = np.nan
    frame["empty"] = np.nan
    frame["colour"] = pd.Series(rng.choice(["red", "Blue", "é", None], 400), dtype="str")
    frame["rare"] = pd.Series(rng.choice(list("abc"), 400, p=[0.6, 0.385, 0.015]), dtype="str")
    frame["town"] = pd.Series(rng.integers(40, size=400), dtype="str")
    step = preprocessor(list(frame.columns[:6]), ["colour", "rare", "town"], kind)
    return Pipeline([("prepare", step), ("model", model)]), frame, y


@pytest.mark.parametrize("name", ["naive_bayes", "logistic", "loose_logistic", "ridge", "prior", "mean"])
def test_categories_and_missing_values_are_batched(name):
    assert assert_equals_real_fits(*messy(MODELS[name], "linear"), technique="bootstrap_oos(4)").batched == 4


@pytest.mark.parametrize(
    "model", [RandomForestClassifier(3, random_state=0), HistGradientBoostingClassifier(max_iter=3)]
)
def test_trees_see_the_preprocessors_features(model):
    assert_equals_real_fits(*messy(model, "tree"), technique="bootstrap_oos(3)")


@pytest.mark.parametrize("model", [Ridge(), RandomForestClassifier(2, random_state=0)])
@pytest.mark.parametrize("even", [False, True])
def test_a_column_with_hundreds_of_categories(model, even):
    estimator, X, y = messy(model, "tree")
    rng = np.random.default_rng(3)
    X["town"] = pd.Series(rng.integers(150, size=400) if even else rng.zipf(1.2, 400), dtype="str")
    result = assert_equals_real_fits(estimator, X, y, technique="bootstrap_oos(2)")
    if isinstance(model, Ridge):  # among equally common categories, a resample may favour any
        assert result.batched == (0 if even else 2)


@pytest.mark.slow
def test_the_preprocessor_survives_skops():
    from skops import io

    estimator, X, y = messy(Ridge(), "linear")
    saved = io.dumps(estimator.fit(X, y))
    untrusted = io.get_untrusted_types(data=saved)
    assert not [name for name in untrusted if "truegauge" in name]
    unseen = X.assign(colour="violet")
    np.testing.assert_array_equal(
        io.loads(saved, trusted=untrusted).predict(unseen), estimator.predict(unseen)
    )


def test_a_resample_with_one_class_fails_as_its_real_fit_does():
    X, y = table(newton())
    resamples = [np.flatnonzero(y), np.arange(60)]
    result = tg.validate(newton(), X, y, resamples=resamples)
    assert (result.batched, result.failed) == (1, 1)
    with pytest.raises(tg.InputError, match="only one class"):
        tg.validate(newton(), X, y, resamples=resamples[:1])


def test_an_altered_preprocessor_is_really_fitted():
    estimator, X, y = messy(newton(), "linear")
    estimator.set_params(prepare__numeric__impute__strategy="median")
    assert tg.validate(estimator, X, y, technique="holdout").batched == 0


class Subclass(GaussianNB):
    pass


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        newton(class_weight="balanced"),
        newton(max_iter=2),
        newton(fit_intercept=False),
        Ridge(positive=True),
        GaussianNB(priors=[0.1, 0.9]),
        DummyClassifier(strategy="uniform"),
        Subclass(),
        make_pipeline(MinMaxScaler(), newton()),
        make_pipeline(StandardScaler(with_std=False), newton()),
    ],
)
def test_other_estimators_are_really_fitted(estimator):
    assert tg.validate(estimator, *table(estimator), technique="holdout").batched == 0
