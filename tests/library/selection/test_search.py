from itertools import count, islice

import numpy as np
import pytest
from sklearn.metrics import log_loss

import truegauge as tg
from support.selection import classes, codes, numbers
from truegauge.config.selection import Range
from truegauge.selection.building import fit
from truegauge.selection.search import grid, random, smart

PENALTIES = {"logistic": {"C": {"low": 1e-4, "high": 10.0, "log": True, "steps": 12}}}


def search(X, y, **arguments):
    defaults = {"candidates": ["logistic"], "spaces": PENALTIES, "search": "grid", "metric": "log_loss"}
    return tg.select(X, y, **(defaults | {"technique": "bootstrap_oos(24)"} | arguments))


def test_a_grid_holds_every_combination_once():
    space = {"a": Range(low=1, high=100, log=True, steps=3), "b": ("x", [1, 2])}
    found = sorted(map(repr, grid(space, 0)))
    assert found == sorted(repr({"a": a, "b": b}) for a in (1, 10, 100) for b in ("x", [1, 2]))


def test_random_draws_cover_their_ranges_and_a_small_space_runs_out():
    space = {"whole": Range(low=1, high=3), "real": Range(low=0.001, high=10.0, log=True)}
    draws = list(islice(random(space, 0), 600))
    assert np.bincount([each["whole"] for each in draws])[1:] == pytest.approx([200] * 3, abs=40)
    assert np.log10([each["real"] for each in draws]).mean() == pytest.approx(-1, abs=0.15)
    assert sorted(each["a"] for each in random({"a": (1, 2)}, 0)) == [1, 2]


def test_the_defaults_compete_and_the_figures_are_those_of_the_model_returned():
    X, y = classes()
    selection = search(X, y, spaces={"logistic": {"C": [1e-5, 1e-4]}})
    assert selection.winner.params == {} == selection.model.recipe.params
    assert selection.winner.metrics == search(X, y, search="off").winner.metrics


def test_a_better_setting_wins_and_its_recipe_gives_its_score():
    X, y = classes(100, features=25)
    selection = search(X, y, technique="kfold(4)")
    assert selection.model.pipeline[-1].C == selection.winner.params["C"] < 1
    data, losses = selection.dataset, []
    for train, test in selection.plan.resamples:
        model = fit(selection.model.recipe, data.take(train))
        losses.append(log_loss(y[test], model.predict(data.take(test)).probabilities))
    assert selection.winner.metrics["log_loss"].value == pytest.approx(np.mean(losses), abs=1e-6)


def test_racing_halves_the_fits_and_keeps_the_winner():
    X, y = classes(150, features=20)
    raced, full = search(X, y), search(X, y, racing=False)
    best = full.winner.metrics["log_loss"]
    assert raced.fits < full.fits / 2
    assert raced.winner.metrics["log_loss"].value - best.value < 0.5 * best.standard_error
    assert all(trial.dropped == (trial.resamples < 24) for trial in raced.trials)
    assert not any(trial.dropped for trial in full.trials)


@pytest.mark.parametrize("method", ["grid", "random", "smart"])
def test_a_budget_in_trials_is_kept_and_the_seed_repeats_it(method):
    first, second = (search(*classes(100), search=method, trials=7, technique="kfold(3)") for _ in range(2))
    assert len(first.trials) == 1 + 7
    assert first.to_dict() == second.to_dict()


def test_smart_search_closes_in_on_the_best_setting():
    proposals = smart({"x": Range(low=0.0, high=10.0)}, 0)
    tried = [next(proposals)["x"]]
    for _ in range(39):
        tried.append(proposals.send(abs(tried[-1] - 8))["x"])
    assert np.median(abs(np.array(tried[20:]) - 8)) < 1.2  # uniform draws give 3


def test_a_search_stops_when_the_time_is_up():
    ticks = count()
    selection = search(*classes(100), racing=False, out_of_time=lambda: next(ticks) >= 2)
    assert len(selection.trials) == 1 + 2
    assert "no_time_to_search" in codes(search(*classes(100), out_of_time=lambda: True))


def test_settings_that_fail_are_reported():
    selection = search(*classes(100), spaces={"logistic": {"C": [-1.0, 0.5]}})
    assert [trial.resamples for trial in selection.trials if np.isnan(trial.value)] == [3]
    assert "failed_trials" in codes(selection)


@pytest.mark.slow
def test_every_built_in_space_can_be_fitted():
    for X, y in (classes(100), numbers(100)):
        selection = tg.select(X, y, search="random", trials=8, technique="kfold(2)")
        assert all(np.isfinite(trial.value) for trial in selection.trials)
        assert (
            len({trial.candidate for trial in selection.trials if trial.params})
            == len(selection.candidates) - 1
        )
