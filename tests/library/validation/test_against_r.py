"""Reference values from R 4.2.2: rms 6.5-0, ipred 0.9-13, pROC 1.18.0 and boot 1.3-28.1."""

from functools import cache

import numpy as np
import pytest
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from statsmodels.datasets import anes96

import truegauge as tg
from truegauge.comparison.api import compare_predictions
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric
from truegauge.metrics.score import no_information, score
from truegauge.validation.intervals import on_test_set

LOGISTIC = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)
LDA = LinearDiscriminantAnalysis(solver="lsqr")  # its covariance is the maximum-likelihood one
AUC = get_metric("roc_auc")


def anes(columns=("TVnews", "selfLR", "age", "educ", "income", "logpopul"), step=8):
    table = anes96.load_pandas().data[::step]
    return table[list(columns)].to_numpy(), table["vote"].to_numpy(int)


def cancer(columns=("mean texture", "mean smoothness", "mean symmetry", "mean fractal dimension"), step=1):
    X, y = datasets.load_breast_cancer(return_X_y=True, as_frame=True)
    return X[list(columns)].to_numpy()[::step], 1 - y.to_numpy()[::step]


def diabetes():
    X, y = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    return X[["age", "sex", "bmi", "bp", "s1", "s5"]].to_numpy()[::4], y.to_numpy()[::4]


@cache
def case(name):
    if name == "lda_wine":
        X, y = datasets.load_wine(return_X_y=True, as_frame=True)
        return LDA, X[["malic_acid", "ash", "magnesium"]].to_numpy(), y.to_numpy()
    if name == "lda_anes":
        return LDA, *anes(("TVnews", "ClinLR", "age", "educ", "income", "logpopul"))
    if name == "nearest_neighbour_cancer":
        return KNeighborsClassifier(1), *cancer(("mean texture", "texture error", "radius error"), 4)
    if name == "diabetes":
        return LinearRegression(), *diabetes()
    return LOGISTIC, *{"anes": anes, "cancer": cancer}[name]()


def park_miller(state, rows):
    """The 100 resamples that R was given."""
    draws = [(state := state * 48271 % 2147483647) % rows for _ in range(100 * rows)]
    return np.reshape(draws, (100, rows))


def optimism_parts(result, metric):
    return {
        "apparent": result.apparent[metric],
        "training": result.evidence.scores["train"][metric].mean(),
        "test": result.as_technique("bootstrap_ordinary")[metric].value,
        "corrected": result[metric].value,
    }


def error_rates(result):
    techniques = ("bootstrap_oos", "bootstrap_632", "bootstrap_632plus")
    return [1 - result.as_technique(technique)["accuracy"].value for technique in techniques]


@pytest.mark.parametrize(
    ("name", "seed", "expected"),
    [
        (
            "anes",
            20170101,
            {
                "roc_auc": [0.835416667, 0.841097642, 0.806863095, 0.80118212],
                "brier": [0.16956173, 0.157533187, 0.180970279, 0.192998821],
                "calibration_slope": [1, 1, 0.822829387, 0.822829387],
            },
        ),
        (
            "cancer",
            31415926,
            {
                "roc_auc": [0.888113736, 0.891026265, 0.886687543, 0.883775014],
                "brier": [0.13206543, 0.12978217, 0.133536531, 0.135819792],
                "calibration_slope": [1, 1, 0.968149481, 0.968149481],
            },
        ),
        (
            "diabetes",
            27182818,
            {
                "mse": [3564.676590925, 3363.214347167, 3807.989803094, 4009.452046852],
                "r2": [0.483269716, 0.507367885, 0.44799939, 0.423901222],
                "calibration_slope": [1, 1, 0.954009475, 0.954009475],
            },
        ),
    ],
)
def test_optimism_bootstrap_on_fixed_resamples(name, seed, expected):
    model, X, y = case(name)
    result = tg.validate(
        model,
        X,
        y,
        technique="bootstrap_optimism",
        metrics=list(expected),
        resamples=park_miller(seed, len(y)),
    )
    for metric, values in expected.items():
        assert list(optimism_parts(result, metric).values()) == pytest.approx(values, abs=1e-5, rel=0)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "anes",
            {
                "roc_auc": {
                    "training": (0.842203, 0.000559),
                    "test": (0.807104, 0.000202),
                    "corrected": (0.800318, 0.000514),
                },
                "brier": {
                    "training": (0.157807, 0.0003),
                    "test": (0.180649, 7.36e-05),
                    "corrected": (0.192404, 0.000335),
                },
                "calibration_slope": {"test": (0.825297, 0.00254), "corrected": (0.825297, 0.00254)},
            },
        ),
        (
            "diabetes",
            {
                "mse": {
                    "training": (3359.355005, 6.01),
                    "test": (3803.324611, 1.86),
                    "corrected": (4008.646197, 5.82),
                },
                "r2": {
                    "training": (0.506122, 0.000979),
                    "test": (0.448676, 0.000269),
                    "corrected": (0.425823, 0.000965),
                },
                "calibration_slope": {"test": (0.957258, 0.00144), "corrected": (0.957258, 0.00144)},
            },
        ),
    ],
)
def test_optimism_bootstrap_on_our_own_resamples(name, expected):
    result = tg.validate(*case(name), technique="bootstrap_optimism", metrics=list(expected), repeats=2000)
    for metric, parts in expected.items():
        for part, (value, error) in parts.items():
            assert optimism_parts(result, metric)[part] == pytest.approx(
                value, abs=4 * error * (1 + 4000 / 2000) ** 0.5
            )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "seed", "expected"),
    [
        ("lda_anes", 16180339, [0.296610169, 0.47787992, 0.364906775, 0.339773624, 0.346721601, 0.372881356]),
        (
            "lda_wine",
            14142135,
            [0.342696629, 0.654999369, 0.380246505, 0.366428151, 0.367526803, 0.359550562],
        ),
        (
            "nearest_neighbour_cancer",
            17320508,
            [0, 0.454789965, 0.242758056, 0.153423091, 0.190927152, 0.237762238],
        ),
    ],
)
def test_point632_on_fixed_resamples(name, seed, expected):
    model, X, y = case(name)
    resamples = park_miller(seed, len(y))
    result = tg.validate(
        model, X, y, technique="bootstrap_632plus", metrics="accuracy", resamples=resamples, pooling="row"
    )
    chance = no_information(get_metric("accuracy"), result.evidence.whole)
    left_out = tg.validate(model, X, y, technique="leave_one_out", metrics="accuracy")["accuracy"].value
    found = [1 - result.apparent["accuracy"], 1 - chance, *error_rates(result), 1 - left_out]
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("lda_anes", [(0.364713, 0.00162), (0.339651, 0.00103), (0.346657, 0.00138)]),
        ("nearest_neighbour_cancer", [(0.241057, 0.00178), (0.152348, 0.00113), (0.189324, 0.00174)]),
    ],
)
def test_point632_on_our_own_resamples(name, expected):
    result = tg.validate(
        *case(name), technique="bootstrap_632plus", metrics="accuracy", repeats=500, pooling="row"
    )
    for found, (value, error) in zip(error_rates(result), expected, strict=True):
        assert found == pytest.approx(value, abs=4 * error * (1 + 1000 / 500) ** 0.5)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("anes", {"brier": 0.193158442, "log_loss": 0.582258167, "accuracy": 1 - 0.288135593}),
        ("diabetes", {"mse": 4052.472915417, "rmse": 63.6590364, "mae": 53.021836398}),
    ],
)
def test_leave_one_out(name, expected):
    result = tg.validate(*case(name), technique="leave_one_out", metrics=list(expected))
    assert {metric: result[metric].value for metric in expected} == pytest.approx(expected, abs=1e-5, rel=0)


@pytest.mark.parametrize(
    ("table", "estimates", "test"),
    [
        (
            lambda: cancer(("mean texture", "mean smoothness")),
            [
                [0.775824481, 0.737145938, 0.814503024, 0.000389443113],
                [0.722041647, 0.680360556, 0.763722737, 0.00045225353],
            ],
            [-0.007741507, 0.115307174, 0.0866491],
        ),
        (
            lambda: anes(("income", "educ"), 1),
            [
                [0.6100405, 0.574147704, 0.645933297, 0.000335365522],
                [0.548588502, 0.512500103, 0.584676901, 0.000339030723],
            ],
            [0.021616481, 0.101287515, 0.002498479],
        ),
    ],
)
def test_delong(table, estimates, test):
    X, y = table()
    models = [Predictions(y, y, np.c_[100 - column, column] / 100, None, 2) for column in X.T]
    for predictions, expected in zip(models, estimates, strict=True):
        found = on_test_set(AUC, predictions, None, 0)
        assert [found.value, found.low, found.high, score(AUC, predictions).variance] == pytest.approx(
            expected, rel=1e-6
        )
    comparison = compare_predictions(*models, AUC)
    assert [comparison.low, comparison.high, comparison.p_value] == pytest.approx(test, abs=1e-8)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cancer", {"calibration_slope": 0.975202108, "brier": 0.14273184, "roc_auc": 0.875287356}),
        ("anes", {"calibration_slope": 0.629639447, "brier": 0.196540422, "roc_auc": 0.771764706}),
    ],
)
def test_calibration_on_a_holdout(name, expected):
    model, X, y = case(name)
    result = tg.validate(
        model, X, y, technique="holdout", metrics=list(expected), resamples=[np.arange(0, len(y), 2)]
    )
    assert {metric: result[metric].value for metric in expected} == pytest.approx(expected, abs=1e-5)
