"""The default candidates: boosting, the blend, and the fits that they share."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import truegauge as tg
from support.selection import classes, codes, mixed, numbers, visits
from truegauge.config.project import Settings
from truegauge.config.validation import TECHNIQUE_SETTINGS, ValidationSettings
from truegauge.data.build import from_arrays
from truegauge.models import saving
from truegauge.models.recipe import Recipe
from truegauge.selection import candidates, findings
from truegauge.selection.building import fit
from truegauge.selection.defaults import blend_weights
from truegauge.selection.folds import as_held_out
from truegauge.selection.select import run_selection
from truegauge.validation.plan import make_plan


def smooth_and_stepped(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 8))
    return X, X[:, 1:].sum(axis=1) + 3 * (np.sin(5 * X[:, 0]) > 0) + rng.normal(size=rows)


def test_the_blend_beats_its_members_where_they_see_different_things():
    X, y = smooth_and_stepped(600, 0)
    selection = tg.select(X, y, technique="kfold(5)")
    new = from_arrays(*smooth_and_stepped(3000, 1))
    errors = {
        each.name: np.std(fit(each.recipe, selection.dataset).predict(new).predicted - new.y)
        for each in selection.candidates
    }
    assert selection.winner.name == min(errors, key=errors.get) == "blend"
    assert sum(selection.winner.params["weights"].values()) == pytest.approx(1)
    assert selection.estimate.low < errors["blend"] < selection.estimate.high


def test_no_row_is_scored_by_weights_that_it_helped_to_choose():
    data = from_arrays(*numbers(100))
    plan = make_plan(data.y, "regression", ValidationSettings(technique="repeated_kfold(5x3)"), seed=0)
    rows = np.concatenate([test for _, test in plan.resamples])
    said = data.y[rows, None] + np.random.default_rng(0).normal(size=(3, len(rows), 1))

    def blended(y):
        changed = from_arrays(data.X, y)
        members = [as_held_out(each, changed, rows, np.full(15, 20)) for each in said]
        return blend_weights(members, changed, plan, "squared_error")[1].predictions.predicted

    moved = blended(data.y) != blended(data.y + 1000 * (np.arange(100) == 7))
    assert moved.any()
    assert not moved[rows == 7].any()


@pytest.mark.slow
def test_random_labels_score_one_half():
    def estimate(seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(200, 5))).assign(
            name=[f"shop {n}" for n in rng.integers(80, size=200)]
        )
        return tg.select(X, rng.integers(2, size=200), technique="kfold(5)", seed=seed).estimate.value

    assert np.mean([estimate(seed) for seed in range(20)]) == pytest.approx(0.5, abs=0.03)


def test_the_stored_recipe_gives_the_same_model_and_so_do_two_cores():
    frame = visits(300)
    X, y = frame[["at", "x"]], frame.y
    one, two = (tg.select(X, y, candidates=["blend"], technique="kfold(3)", n_jobs=n) for n in (1, 2))
    again = fit(Recipe.model_validate_json(one.model.recipe.model_dump_json()), one.dataset)
    assert one.estimate == two.estimate
    assert one.predict(X).tolist() == two.predict(X).tolist() == again.predict(one.dataset).predicted.tolist()
    saved = saving.save(one.model.pipeline)
    assert not saved.pickled
    assert saving.load(*saved).predict(one.dataset.X).tolist() == one.predict(X).tolist()


def test_a_member_is_fitted_once_for_itself_and_the_blend():
    selection = tg.select(*mixed(1100))
    assert selection.plan.label == "kfold(5)"
    assert selection.fits <= 6 * 5 + len(selection.candidates)
    assert tg.select(*mixed(1100), candidates=["logistic"]).plan.technique == "bootstrap_oos"


def test_a_candidate_that_loses_clearly_and_adds_nothing_is_dropped():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 6))
    y = 5.0 * (np.sin(8 * X[:, 0]) > 0) + rng.normal(0, 0.3, 1500)
    raced, full = (tg.select(X, y, racing=racing) for racing in (True, False))
    [kernel] = [each for each in raced.candidates if each.name == "kernel_ridge"]
    [whole] = [each for each in full.candidates if each.name == "kernel_ridge"]
    assert kernel.dropped and not whole.dropped
    assert kernel.metrics["rmse"].value == pytest.approx(whole.metrics["rmse"].value, rel=0.1)
    assert raced.fits < full.fits
    assert raced.estimate.value == pytest.approx(full.estimate.value, rel=0.02)


def test_boosting_stops_sooner_where_there_is_less_to_learn():
    X, y = smooth_and_stepped(500, 0)
    rounds = [
        tg.select(X, each, candidates=["boosted_trees"], technique="kfold(3)").winner.params["n_estimators"]
        for each in (y, np.random.default_rng(1).permutation(y))
    ]
    assert rounds[0] > 100 > 40 > rounds[1]


@pytest.mark.parametrize("technique", sorted(set(TECHNIQUE_SETTINGS) - {"auto"}))
def test_the_blend_works_under_every_technique(technique):
    settings = Settings.parse(
        selection={"candidates": ["blend"], "params": {"extra_trees": {"n_estimators": 3}}},
        validation={"technique": technique, "repeats": 2, "folds": 2, "n_jobs": 1},
    )
    selection = run_selection(from_arrays(*classes(24, strength=9)), settings)
    assert selection.winner.failed == 0
    assert selection.estimate.value > 0.6


@pytest.mark.parametrize(
    "options",
    [
        {"weights": np.arange(150) % 3},
        {"groups": np.arange(150) // 5},
        {"times": np.arange(150)},
        {"threshold": "f1", "metric": "f1"},
        {"calibration": "sigmoid"},
        {"estimate": "test"},
        {"search": "random", "trials": 5},
    ],
    ids=lambda options: next(iter(options)),
)
def test_the_defaults_go_with_other_settings(options):
    selection = tg.select(*classes(150, strength=4), technique="kfold(2)", **options)
    assert not any(each.failed for each in selection.candidates)
    assert next(each for each in selection.candidates if each.name == "blend").metrics["roc_auc"].value > 0.85


def test_ten_rows_with_a_class_of_one():
    selection = tg.select(classes(10)[0], list("aaaaabbbbc"), technique="kfold(5)")
    assert not any(each.failed for each in selection.candidates)
    assert selection.predict_proba(classes(3)[0]).sum(axis=1).tolist() == pytest.approx([1, 1, 1])


@pytest.mark.parametrize(
    ("weights", "message"),
    [({"logistc": 1}, "Did you mean 'logistic'"), ({"logistic": 0}, "a number, 0 or more")],
)
def test_weights_that_make_no_sense_are_refused(weights, message):
    settings = Settings.parse(selection={"params": {"blend": {"weights": weights}}})
    with pytest.raises(tg.InputError, match=message):
        run_selection(from_arrays(*classes(50)), settings)


def test_without_lightgbm_the_defaults_still_run(monkeypatch):
    for module in (candidates, findings):
        monkeypatch.setattr(module, "lightgbm_trouble", lambda: "LightGBM does not load.")
    selection = tg.select(*classes(150), technique="kfold(2)")
    names = {each.name for each in selection.candidates}
    assert {"gradient_boosting", "blend"} <= names and "boosted_trees" not in names
    assert "no_lightgbm" in codes(selection)


def test_naive_bayes_is_not_swamped_by_a_blank_or_category_of_one_class():
    def rows(count, seed):
        X, y = classes(count, seed)
        X["kind"] = np.where((y == 1) & (np.arange(count) % 30 == 0), "rare", "usual")
        X.loc[(y == 0) & (np.arange(count) % 30 == 1), "x2"] = np.nan
        return X, y

    (X, y), (new_X, new_y) = rows(900, 0), rows(3000, 1)
    losses = [
        log_loss(new_y, tg.select(X[columns], y, candidates=["naive_bayes"]).predict_proba(new_X))
        for columns in (["x0", "x1"], ["x0", "x1", "x2"], list(X))
    ]
    assert max(losses) < 1.05 * losses[0]


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "columns", "count"), [(2000, 200, 200), (1000, 5000, 2)])
def test_logistic_fits_wide_and_many_class_tables(rows, columns, count):
    rng = np.random.default_rng(0)
    y = np.arange(rows) % count
    X = rng.normal(size=(rows, columns)) + rng.normal(0, 7 / columns**0.5, (count, columns))[y]
    selection = tg.select(
        X, y, candidates=["logistic"], metric="accuracy", task="multiclass" if count > 2 else None
    )
    assert selection.winner.failed == 0
    assert selection.estimate.value > 0.9
