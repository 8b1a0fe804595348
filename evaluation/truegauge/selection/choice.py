"""Choosing the winner, and taking the luck of being chosen out of its score."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truegauge.arrays import Floats, Ints
from truegauge.errors import InputError
from truegauge.metrics.thresholds import MOST_PREDICTIONS, choose_threshold
from truegauge.models.recipe import Recipe
from truegauge.selection.candidates import BUILT_IN
from truegauge.selection.trials import Contest, Trial
from truegauge.validation.intervals import Estimate

_DRAWS = 2000


def winning_recipe(contest: Contest) -> Recipe:
    leaders = [trial for trial, _ in contest.leaders.values() if math.isfinite(trial.value)]
    if not leaders:
        reasons = "; ".join(f"{name}: {trial.note}" for name, (trial, _) in contest.leaders.items())
        if all(validation.failed == validation.fits for _, validation in contest.leaders.values()):
            raise InputError(f"No candidate could be fitted. {reasons}")
        raise InputError(
            f"No candidate has a defined {contest.metric.label} ({reasons}).",
            "Choose another metric, technique or candidate.",
        )
    values = np.array([[trial.value for trial in leaders]])
    return final_recipe(contest, leaders[_choose(contest, leaders, values)[0]].candidate)


def final_recipe(contest: Contest, candidate: str) -> Recipe:
    """The candidate's best settings, with their threshold."""
    trial, validation = contest.leaders[candidate]
    goal, predictions = contest.settings.selection.threshold, validation.out_of_sample.predictions
    if goal is None or predictions.probabilities is None:
        return trial.recipe
    threshold = choose_threshold(predictions.take(slice(MOST_PREDICTIONS)), goal)
    return trial.recipe.model_copy(update={"threshold": threshold})


def bias_corrected(contest: Contest, winner: str) -> Estimate:
    """BBC-CV (Tsamardinos, Greasidou and Borboudakis, 2018), with the bootstrap taken to first order.

    BBC-CV repeats the choice on bootstrap samples of the stored predictions, and scores each choice on
    the rows left out. A sample moves the trials' values jointly as a normal vector, whose covariance the
    rows' influences give, and on average it moves the rows left out as far the other way.
    """
    metric, own = contest.metric, contest.leaders[winner][1][contest.metric.name]
    trials = [trial for trial in contest.trials if math.isfinite(trial.value)]
    if len(trials) == 1:
        return own
    values = np.array([trial.value for trial in trials])
    terms = np.array([trial.influence for trial in trials])
    rng = np.random.default_rng(contest.plan.seed)
    luck = rng.multivariate_normal(0 * values, terms @ terms.T, _DRAWS, "ignore", method="eigh")
    luck = np.vstack([luck, -luck])  # in pairs, so that a sure winner keeps exactly its score
    chosen = _choose(contest, trials, values + luck)
    value = float(np.clip((values - luck)[np.arange(len(luck)), chosen].mean(), *metric.bounds))
    # The best of k scores gains at most √(2 ln k) of its own standard errors, however wild its rivals are.
    most = math.sqrt(2 * math.log(len(trials))) * float(np.linalg.norm(contest.leaders[winner][0].influence))
    value = min(max(value, own.value - most), own.value + most)
    if metric.distance(value) <= metric.distance(own.value) or math.isclose(value, own.value):
        return own
    low, high = np.clip(np.array([own.low, own.high]) + value - own.value, *metric.bounds).tolist()
    return replace(own, value=value, low=low, high=high)


def _choose(contest: Contest, trials: Sequence[Trial], values: Floats) -> Ints:
    """For each row of values, the best trial, or that of the simplest candidate within a standard error."""
    distances: Floats = contest.metric.distance(values)
    margin = 0.0
    if contest.settings.selection.choose == "simplest":
        _, best = min(contest.leaders.values(), key=lambda leader: contest.distance(leader[0]))
        margin = float(np.nan_to_num(best[contest.metric.name].standard_error))
    order = [*BUILT_IN, *contest.leaders]
    complexity = np.array([order.index(trial.candidate) for trial in trials])
    eligible = np.where(distances <= distances.min(axis=1, keepdims=True) + margin, complexity, len(order))
    return np.asarray(
        np.where(eligible == eligible.min(axis=1, keepdims=True), distances, np.inf).argmin(axis=1)
    )
