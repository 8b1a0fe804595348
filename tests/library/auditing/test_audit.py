import json

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import truegauge as tg
from truegauge.auditing.design import TWELVE, AuditSettings, Size, draw, make_design, size_for_epv
from truegauge.auditing.outcome import conclude
from truegauge.auditing.repetitions import Repetition, repeat
from truegauge.config.selection import SelectionSettings
from truegauge.data.build import from_arrays
from truegauge.metrics.registry import get_metric

QUICK = {"candidates": ["naive_bayes"], "techniques": ["holdout", "kfold(5)"], "repetitions": 3}


def table(rows=1000, features=4, shift=-1.5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features))
    return X, (X[:, 0] + X[:, 1] + rng.logistic(size=rows) + shift > 0).astype(int)


def test_a_sample_has_the_events_asked_for_and_keeps_their_rate():
    dataset = from_arrays(*table())
    sample, unseen = draw(dataset, size_for_epv(dataset, 10), np.random.default_rng(0))
    assert dataset.y[sample].sum() == 40
    assert dataset.y[sample].mean() == pytest.approx(dataset.y.mean(), abs=0.005)
    assert sorted([*sample, *unseen]) == list(range(1000))


def test_events_are_the_rarer_class_whichever_is_positive():
    X, y = table()
    assert size_for_epv(from_arrays(X, 1 - y), 10) == size_for_epv(from_arrays(X, y), 10)


def test_samples_take_whole_groups_or_a_stretch_of_time():
    groups, rng = np.arange(1000) // 10, np.random.default_rng(0)
    sample, unseen = draw(from_arrays(*table(), groups=groups), Size(200), rng)
    assert len(sample) == 200
    assert not set(groups[sample]) & set(groups[unseen])
    timed = from_arrays(*table(), times=np.arange(1000))
    for _ in range(20):
        sample, unseen = draw(timed, Size(200), rng)
        assert set(np.diff([*sample, *unseen])) == {1}
        assert len(sample) == 200
        assert 100 <= len(unseen) <= 200


def test_truth_and_leave_one_out_equal_scikit_learn():
    X, y = table(300)
    metrics = [get_metric("roc_auc"), get_metric("brier")]
    found = repeat(GaussianNB(), from_arrays(X, y), 60, ["leave_one_out"], metrics, seed=0)
    unseen = GaussianNB().fit(X[:60], y[:60]).predict_proba(X[60:])[:, 1]
    left_out = cross_val_predict(GaussianNB(), X[:60], y[:60], cv=LeaveOneOut(), method="predict_proba")[:, 1]
    for column, score in enumerate([roc_auc_score, brier_score_loss]):
        assert found.truth[column] == pytest.approx(score(y[60:], unseen))
        assert found.estimates[0][column][0] == pytest.approx(score(y[:60], left_out))
    assert found.fits == [60]


def test_a_technique_gives_the_same_alone_as_with_shared_fits():
    rows, metrics = from_arrays(*table(300)), [get_metric("roc_auc")]
    together = repeat(GaussianNB(), rows, 60, TWELVE, metrics, seed=1)
    for index, technique in enumerate(TWELVE):
        alone = repeat(GaussianNB(), rows, 60, [technique], metrics, seed=1)
        np.testing.assert_allclose(alone.estimates[0], together.estimates[index])
        assert alone.fits[0] == together.fits[index]
    assert together.fits == [1, 1, 100, 100, 2, 10, 100, 60, 100, 101, 100, 101]


def test_a_memorising_model_on_random_labels_shows_the_biases_that_theory_gives():
    rng = np.random.default_rng(0)
    audit = tg.audit(
        rng.normal(size=(600, 3)),
        rng.integers(2, size=600),
        candidates=[make_pipeline(KNeighborsClassifier(1))],
        techniques=["bootstrap_ordinary(8)", "bootstrap_632(8)", "bootstrap_oos(8)"],
        metrics="accuracy",
        rows=150,
        repetitions=12,
    )
    assert list(audit.results["signed_bias"]) == pytest.approx([0.632 / 2, 0.368 / 2, 0], abs=0.04)
    assert list(audit.results["bias_rank"]) == [3, 2, 1]
    assert audit.ranking["relative_variance"].idxmin() == "bootstrap_ordinary(8)"
    assert audit.recommended == "bootstrap_oos(8)"


def concluded(truth, **values):
    """An audit of made-up estimates, each with an interval of ± 0.1."""
    settings = AuditSettings(techniques=tuple(values), metrics=("roc_auc",), epv=(10,))
    design = make_design(from_arrays(*table()), settings, SelectionSettings(candidates=("naive_bayes",)))
    [case] = design.cases
    repetitions = [
        Repetition(
            [true],
            [[[value, value - 0.1, value + 0.1]] for value in row],
            [1] * len(row),
            [0] * len(row),
            {f"{name} roc_auc": "why" for name, v in zip(case.techniques, row, strict=True) if np.isnan(v)},
        )
        for true, *row in zip(truth, *values.values(), strict=True)
    ]
    return conclude(design, {case: repetitions})


def test_figures_by_hand_and_undefined_ones_counted_but_never_ranked():
    nan = np.nan
    audit = concluded([0.7, 0.7, 0.8, 0.6], kfold=[0.75, 0.5, 0.8, nan], holdout=[0.7, nan, nan, nan])
    kfold, holdout = audit.to_dict()["results"]
    assert kfold["bias"] == pytest.approx(0.25 / 3)
    assert kfold["signed_bias"] == pytest.approx(-0.15 / 3)
    assert kfold["variance"] == pytest.approx(np.var([0.75, 0.5, 0.8], ddof=1))
    assert kfold["coverage"] == pytest.approx(2 / 3)
    assert (kfold["undefined"], kfold["bias_rank"]) == (1, 1)
    assert (holdout["bias"], holdout["bias_rank"], holdout["variance_rank"]) == (None, None, None)
    assert (holdout["undefined"], holdout["reason"]) == (3, "why")
    assert audit.recommended == "kfold(10)"


def test_one_erratic_technique_hides_no_other_difference():
    noise = np.random.default_rng(0).normal(size=(3, 200))
    audit = concluded(np.zeros(200), kfold=noise[0], holdout=2 * noise[1], jackknife=1000 * noise[2])
    assert list(audit.results["bias_rank"]) == list(audit.results["variance_rank"]) == [1, 2, 3]


def test_the_defaults_and_a_recommendation_that_can_be_used():
    X, y = table()
    audit = tg.audit(X, y, candidates=["naive_bayes"], repetitions=3)
    assert len(audit.results) == 12 * 5 * 2
    assert set(audit.results["epv"]) == {3, 10}
    assert f'technique = "{audit.recommended}"' in audit.summary
    assert tg.validate(GaussianNB(), X, y, technique=audit.recommended).plan.label == audit.recommended
    json.dumps(audit.to_dict(), allow_nan=False)


def test_the_seed_decides():
    first, again, other = (tg.audit(*table(), epv=10, seed=seed, **QUICK).results for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_numbers_and_several_classes_are_sampled_in_rows():
    X, _ = table(400)
    numbers = tg.audit(X, X[:, 0] + X[::-1, 1], **QUICK | {"candidates": ["ridge"]}).results
    classes = tg.audit(X, np.digitize(X[:, 0] + X[::-1, 1], [-1, 1]), task="multiclass", **QUICK).results
    for results in (numbers, classes):
        assert set(results["rows"]) == {100, 200}
        assert results["epv"].isna().all()
        assert results["bias_rank"].notna().all()


def test_rolling_joins_the_defaults_where_there_is_a_time():
    dataset = from_arrays(*table(), times=np.arange(1000))
    [case] = make_design(dataset, AuditSettings(epv=(3,)), SelectionSettings(candidates=("logistic",))).cases
    assert case.techniques == (*TWELVE, "rolling(10x0.5)")


def test_too_few_rows_get_the_range_that_is_possible():
    X, y = table(150)
    most = (y.sum() - 10) / 4
    with pytest.raises(tg.InputError, match=f"to {most:g} is possible"):
        tg.audit(X, y, epv=10, **QUICK)
    assert set(tg.audit(X, y, epv=most, **QUICK).results["epv"]) == {most}
    by_default = tg.audit(X, y, **QUICK)
    assert set(by_default.results["epv"]) == {3}
    assert "EPV 10 with 4 features" in by_default.notes[-1]


def test_failed_fits_are_counted_and_nothing_is_recommended():
    audit = tg.audit(*table(), epv=3, **QUICK | {"candidates": [LogisticRegression(C=-1)]})
    assert audit.recommended is None
    assert "every fit failed" in audit.summary
    assert set(audit.results["failed_fits"]) == {3, 15}
    assert audit.results["bias_rank"].isna().all()


def test_a_technique_that_the_sample_is_too_small_for_is_undefined():
    audit = tg.audit(*table(), rows=30, metrics="brier", **QUICK | {"techniques": ["kfold(50)", "kfold(3)"]})
    assert "too few for 50 folds" in audit.results["reason"][0]
    assert audit.recommended == "kfold(3)"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"techniques": ["bootstrap_os"]}, "bootstrap_oos"),
        ({"techniques": []}, "techniques"),
        ({"metrics": ["rmse"]}, "does not apply"),
        ({"candidates": ["logistik"]}, "logistic"),
        ({"repetitions": 1}, "repetitions"),
        ({"epv": -1}, "epv"),
        ({"rows": 990}, "20 to 980 rows"),
        ({"groups": np.arange(1000) % 5}, "groups"),
        ({"epv": 3, "task": "regression", "candidates": ["ridge"]}, "two classes"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(tg.InputError, match=message):
        tg.audit(*table(), **QUICK | arguments)


@pytest.mark.slow
def test_processes_and_a_cluster_give_the_same_numbers():
    from distributed import LocalCluster

    expected = tg.audit(*table(), **QUICK).results.drop(columns="reason")
    options = {"n_workers": 1, "processes": False, "dashboard_address": None, "protocol": "tcp"}
    with LocalCluster(host="127.0.0.1", **options) as cluster:
        for where in ({"n_jobs": 2}, {"dask": cluster.scheduler_address}):
            results = tg.audit(*table(), **QUICK | where).results
            np.testing.assert_allclose(results["bias"], expected["bias"])
