"""What a careful reviewer would point out about a selection. Healthy data gives nothing."""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np
from scipy.special import chdtrc

from truegauge.config.selection import Threshold
from truegauge.data.finding import Finding
from truegauge.metrics.metric import Metric
from truegauge.result import number
from truegauge.selection.candidates import BASELINE
from truegauge.selection.data_findings import data_findings
from truegauge.selection.leaks import leaks
from truegauge.selection.outcome import Selection
from truegauge.selection.recipe import Recipe
from truegauge.selection.trials import Contest
from truegauge.validation.comparison import compare_validations
from truegauge.validation.outcome import Validation

_SEPARABLE_AUC = 0.99
# The least share of its gain over the baseline that a model should keep on new rows. A forest
# reproduces its training rows by design, and is none the worse for it.
_LEAST_KEPT, _LEAST_KEPT_BY_FOREST = 0.5, 0.25
_LARGE_GAIN = 1 / 3  # of the way from a constant guess to the ideal
_CALIBRATION_BINS = 10
_MOST_CALIBRATION_ERROR = 0.07
_CALIBRATION_LEVEL = 0.001
_IN_SAMPLE = ("bootstrap_ordinary", "jackknife")


def findings(selection: Selection, contest: Contest) -> tuple[Finding, ...]:
    """Those that block promotion first."""
    dataset = selection.dataset
    separable = dataset.schema.task == "binary" and selection.winner.metrics["roc_auc"].value > _SEPARABLE_AUC
    found = chain(
        leaks(dataset, separable=separable),
        _minimum(selection, contest.settings.selection.minimum_score),
        _against_baseline(selection, contest),
        _technique(contest),
        _failures(selection, contest),
        _calibration(selection),
        _threshold(selection, contest),
        data_findings(dataset, selection.plan),
        dataset.findings,
    )
    return tuple(sorted(found, key=lambda finding: not finding.blocks_promotion))


def misses_minimum(metric: Metric, value: float, minimum: float | None) -> str | None:
    """Why a score is too poor to serve, if it is. For an error, the minimum is the most allowed."""
    if minimum is None or metric.distance(value) <= metric.distance(minimum):
        return None
    return f"Its {metric.label} is {number(value)}, which misses the minimum score of {minimum:g}."


def _minimum(selection: Selection, minimum: float | None) -> Iterator[Finding]:
    if reason := misses_minimum(selection.metric, selection.estimate.value, minimum):
        next_step = "Improve the model or relax `minimum_score`, or promote it by hand."
        yield Finding("below_minimum", reason, next_step, blocks_promotion=True)


def _against_baseline(selection: Selection, contest: Contest) -> Iterator[Finding]:
    winner, metric, estimate = selection.winner, selection.metric, selection.estimate
    ran = contest.leaders.get(BASELINE)
    baseline: Validation = ran[1] if ran else contest.validate(Recipe(candidate=BASELINE))
    nothing, own = baseline[metric.name].value, winner.metrics[metric.name].value
    luck = max(metric.distance(estimate.value) - metric.distance(own), 0)
    if math.isnan(nothing):  # as precision is: the task's usual metric stands in
        metric, luck = contest.metrics[1], 0
    gain = compare_validations(contest.leaders[winner.name][1], baseline, metric)
    shown = estimate if metric is selection.metric else winner.metrics[metric.name]
    proven = gain.verdict == "better" and min(abs(gain.low), abs(gain.high)) >= luck
    guess = baseline[metric.name].value if metric.no_information is None else metric.no_information
    # A test on few resamples proves little, which is no evidence against a large gain.
    improvement = (gain.effect if metric.better == "higher" else -gain.effect) - luck
    large = improvement > _LARGE_GAIN * metric.distance(guess)
    if not proven and not large:
        yield Finding(
            "underfitting",
            f"The winner is not clearly better than a constant guess: its {metric.label} is {shown}, "
            f"and the guess scores {number(guess)}.",
            "Look for features that carry information about the target, more rows, or other candidates.",
        )
    seen, unseen = (metric.distance(nothing) - metric.distance(v) for v in (winner.training, estimate.value))
    least = _LEAST_KEPT_BY_FOREST if winner.name == "random_forest" else _LEAST_KEPT
    beyond_noise = winner.training < estimate.low or winner.training > estimate.high
    if winner.name != BASELINE and seen > 0 and unseen < least * seen and beyond_noise:
        yield Finding(
            "overfitting",
            f"The winner's {metric.label} is {number(winner.training)} on its training rows, but "
            f"{number(estimate.value)} on new ones: "
            f"it keeps {max(unseen / seen, 0):.0%} of its gain over a constant guess.",
            "Trust only the second figure. More rows, fewer features or a search may improve it.",
        )


def _technique(contest: Contest) -> Iterator[Finding]:
    technique, next_step = contest.plan.technique, "Use bootstrap_oos, or the technique auto."
    if technique in _IN_SAMPLE:
        message = f"{technique} scores each model on rows that it was fitted on, so the scores are too good."
        yield Finding("in_sample_technique", message, next_step)
    elif names := [name for name, (_, validation) in contest.leaders.items() if validation.memorises]:
        message = (
            f"{technique} counts the training score, which flatters {', '.join(names)}: it memorises rows."
        )
        yield Finding("memorises", message, next_step)


def _failures(selection: Selection, contest: Contest) -> Iterator[Finding]:
    for name, (trial, validation) in contest.leaders.items():
        if validation.failed:
            message = f"{validation.failed} of {validation.fits} fits of {name} failed"
            message += f"; the first with {validation.failures[0]}"
            yield Finding("failed_fits", message, "Check its settings, or leave it out.")
        elif math.isnan(trial.value) and name != BASELINE:
            message = f"{name} is not ranked, as its {selection.metric.label} is undefined: {trial.note}."
            yield Finding("not_ranked", message, "Choose another metric, or leave it out.")
    searched = contest.trials[len(contest.leaders) :]
    if undefined := [trial for trial in searched if math.isnan(trial.value)]:
        first = undefined[0]
        message = (
            f"{len(undefined)} of {len(searched)} searched settings have no score. "
            f"The first is {first.candidate} with {first.params}: {first.note}"
        )
        yield Finding("failed_trials", message, "Take those values out of the search space.")
    if contest.settings.search.method != "off" and not searched:
        message = "The time ran out before the search began, so only the defaults competed."
        yield Finding("no_time_to_search", message, "Raise `seconds`, or name fewer candidates.")


def _calibration(selection: Selection) -> Iterator[Finding]:
    """Of the positive class's probability or, with several classes, that of the predicted one."""
    predictions = selection.out_of_sample
    if predictions.probabilities is None or not hasattr(selection.model.pipeline, "predict_proba"):
        return
    top = (
        np.ones(len(predictions), np.intp)
        if predictions.n_classes == 2
        else predictions.probabilities.argmax(1)
    )
    stated, happened = predictions.probabilities[np.arange(len(top)), top], predictions.truth == top
    weights = np.ones(len(top)) if predictions.weights is None else predictions.weights
    bins = np.searchsorted(np.quantile(stated, np.arange(1, _CALIBRATION_BINS) / _CALIBRATION_BINS), stated)
    bins = np.unique(bins[weights > 0], return_inverse=True)[1]
    stated, happened, weights = stated[weights > 0], happened[weights > 0], weights[weights > 0]
    total = np.bincount(bins, weights)
    said, saw = np.bincount(bins, weights * stated) / total, np.bincount(bins, weights * happened) / total
    middle = (said + saw) / 2
    noise = np.maximum(middle * (1 - middle), 1e-9) * np.bincount(bins, weights**2) / total**2
    error = math.sqrt(max(np.average((said - saw) ** 2 - noise, weights=total), 0))
    if (
        error > _MOST_CALIBRATION_ERROR
        and chdtrc(len(total), ((said - saw) ** 2 / noise).sum()) < _CALIBRATION_LEVEL
    ):
        worst = abs(said - saw).argmax()
        calibrated = selection.model.recipe.calibration
        yield Finding(
            "poor_calibration",
            f"The winner's probabilities are typically off by {error:.2f}: where it says {said[worst]:.0%}, "
            f"it happens in {saw[worst]:.0%} of rows.",
            "Use them only to rank rows." if calibrated else 'Set calibration = "sigmoid" in [selection].',
        )


def _threshold(selection: Selection, contest: Contest) -> Iterator[Finding]:
    goal = contest.settings.selection.threshold
    if not isinstance(goal, Threshold):
        return
    for name, least in (("precision", goal.least_precision), ("recall", goal.least_recall)):
        reached = selection.winner.metrics[name]
        if least and not (reached.value >= least or reached.high >= least):
            message = f"No threshold gives a {name} of {least:g} on new rows: it reaches {reached}."
            yield Finding("threshold_goal_missed", message, f"Lower `least_{name}`, or improve the model.")
