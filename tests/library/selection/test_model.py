from dataclasses import replace

import numpy as np
import pytest
import skops.io
from sklearn.metrics import f1_score, log_loss, precision_score, recall_score
from sklearn.naive_bayes import GaussianNB

import truegauge as tg
from support.selection import classes, codes, mixed
from truegauge.config.project import Settings
from truegauge.config.selection import Threshold
from truegauge.data.build import from_arrays
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.thresholds import choose_threshold
from truegauge.models.recipe import Recipe
from truegauge.selection.building import fit
from truegauge.selection.candidates import BUILT_IN
from truegauge.selection.select import run_selection
from truegauge.selection.trials import with_threshold

SCIKIT_LEARNS = [name for name, built_in in BUILT_IN.items() if built_in.classifier]


def test_a_recipe_survives_json_and_refits_the_same_model():
    data = from_arrays(*mixed())
    recipe = Recipe(candidate="random_forest", params={"n_estimators": 5}, seed=3, threshold=0.2)
    stored = Recipe.model_validate_json(recipe.model_dump_json())
    first, second = fit(recipe, data).predict(data), fit(stored, data).predict(data)
    assert stored == recipe
    assert np.array_equal(first.probabilities, second.probabilities)
    assert np.array_equal(first.predicted, first.probabilities[:, 1] >= 0.2)
    assert len(fit(recipe, data).predict(data.take(slice(0)))) == 0


@pytest.mark.slow
@pytest.mark.parametrize("calibration", [None, "sigmoid", "isotonic"])
@pytest.mark.parametrize("candidate", [*SCIKIT_LEARNS, "lightgbm:LGBMClassifier"])
def test_the_pipeline_holds_no_class_of_ours_and_survives_skops(candidate, calibration):
    data = from_arrays(*mixed(120), groups=np.arange(120) // 2)
    params = {"random_forest": {"n_estimators": 3}, "gradient_boosting": {"max_iter": 3}}.get(candidate, {})
    pipeline = fit(Recipe(candidate=candidate, params=params, calibration=calibration), data).pipeline
    saved = skops.io.dumps(pipeline)
    types = skops.io.get_untrusted_types(data=saved)
    assert not [name for name in types if name.startswith("truegauge")]
    loaded = skops.io.loads(saved, trusted=types)
    assert np.array_equal(loaded.predict_proba(data.X), pipeline.predict_proba(data.X))


def test_a_class_a_function_and_an_instance_by_import_path():
    paths = [
        "sklearn.linear_model.LogisticRegression",
        "support.selection:scaled_logistic",
        "support.selection:STRONGLY_PENALISED",
    ]
    params = {paths[1]: {"logisticregression__C": 0.01}}
    settings = Settings.parse(
        selection={"candidates": paths, "params": params, "metric": "log_loss"},
        validation={"technique": "kfold(2)"},
    )
    best, *penalised = run_selection(from_arrays(*classes()), settings).candidates
    assert best.name == paths[0]
    assert penalised[0].metrics["log_loss"].value == pytest.approx(penalised[1].metrics["log_loss"].value)


@pytest.mark.slow
def test_lightgbm_is_tuned_on_categories_and_prints_nothing(capfd, recwarn):
    path = "lightgbm:LGBMClassifier"
    spaces = {path: {"num_leaves": [2, 4], "n_estimators": [30]}}
    selection = tg.select(*mixed(), candidates=[path], search="grid", spaces=spaces, technique="kfold(3)")
    assert selection.estimate.value > 0.75
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list


@pytest.mark.parametrize(
    ("goal", "merit"),
    [
        ("f1", f1_score),
        (Threshold(least_recall=0.8), lambda y, said: (recall_score(y, said) >= 0.8, -said.sum())),
        (
            Threshold(least_precision=0.7),
            lambda y, said: (precision_score(y, said, zero_division=0) >= 0.7) * recall_score(y, said),
        ),
        (
            Threshold(false_positive_cost=1, false_negative_cost=4),
            lambda y, said: -(said > y).sum() - 4 * (said < y).sum(),
        ),
    ],
)
def test_the_threshold_is_the_best_of_all_cuts(goal, merit):
    rng = np.random.default_rng(0)
    positive = rng.random(200).round(1)
    y = (rng.random(200) < positive) * 1
    chosen = choose_threshold(Predictions(y, y, np.c_[1 - positive, positive], n_classes=2), goal)
    assert merit(y, positive >= chosen) == max(merit(y, positive >= cut) for cut in np.unique(positive))


def test_a_rows_own_label_has_no_part_in_its_threshold():
    result = tg.validate(GaussianNB(), *classes(40), technique="kfold(2)", metrics="f1")
    held_out = result.out_of_sample

    def labels(truth):
        changed = replace(held_out, predictions=replace(held_out.predictions, truth=truth))
        validation = replace(result, evidence=replace(result.evidence, out_of_sample=changed))
        return with_threshold(validation, "f1", np.arange(40)).out_of_sample.predictions.predicted

    truth = held_out.predictions.truth
    with_own_flipped = [labels(truth ^ (np.arange(40) == row))[row] for row in range(40)]
    assert with_own_flipped == labels(truth).tolist()


def test_a_least_recall_holds_on_new_rows_and_the_figures_show_it():
    goal = {"candidates": ["logistic"], "threshold": {"least_recall": 0.95}, "technique": "kfold(5)"}
    selections = [tg.select(*classes(1500, seed), **goal) for seed in range(8)]
    X, y = classes(10_000, seed=100)
    assert np.mean([recall_score(y, each.predict(X)) for each in selections]) == pytest.approx(0.95, abs=0.01)
    selection = selections[0]
    assert selection.winner.metrics["recall"].value == pytest.approx(0.95, abs=0.01)
    assert selection.winner.recipe == selection.model.recipe
    assert not selection.findings


def test_a_precision_out_of_reach_is_reported():
    X, y = classes(1000, strength=0.3)
    selection = tg.select(X, y, candidates=["logistic"], threshold={"least_precision": 0.99})
    assert "threshold_goal_missed" in codes(selection)


def test_calibration_mends_an_overconfident_model():
    def echoed(rows, seed):  # naive Bayes counts the same evidence five times
        X, y = classes(rows, seed)
        return np.repeat(X.to_numpy(), 5, axis=1), y

    raw, mended = (
        tg.select(*echoed(1500, 0), candidates=[GaussianNB()], technique="kfold(3)", calibration=calibration)
        for calibration in (None, "isotonic")
    )
    X, y = echoed(3000, 1)
    assert (codes(raw), codes(mended)) == ({"poor_calibration"}, set())
    assert log_loss(y, mended.predict_proba(X)) < 0.8 * log_loss(y, raw.predict_proba(X))
    assert mended.winner.metrics["brier"].value < raw.winner.metrics["brier"].value
