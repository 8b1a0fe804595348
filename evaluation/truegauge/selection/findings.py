"""What a careful reviewer would point out about a selection. Healthy data gives nothing."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
from scipy.special import chdtrc, ndtri

from truegauge.comparison.api import compare_validations
from truegauge.comparison.difference import by_row, why_too_few
from truegauge.config.selection import Threshold
from truegauge.data.finding import Finding
from truegauge.metrics.curves import as_two_classes, calibration_curve
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import get_metric
from truegauge.metrics.score import no_information
from truegauge.models.learners.boosting import lightgbm_trouble
from truegauge.models.recipe import Recipe
from truegauge.selection.candidates import BASELINE, BLEND, NAIVE, is_learner
from truegauge.selection.data_findings import data_findings
from truegauge.selection.explain import segments
from truegauge.selection.leaks import leaks
from truegauge.selection.outcome import FLATTERING, Selection
from truegauge.selection.own_code import label_doubts
from truegauge.selection.sizing import dates_and_texts
from truegauge.selection.trends import lagging
from truegauge.selection.trials import Contest
from truegauge.selection.ungrouped import ungrouped
from truegauge.validation.outcome import LOW_AUC, Validation
from truegauge.wording import listed, number

SEPARABLE_AUC = 0.99
# The least share of its gain over the baseline that a model should keep on new rows. A forest
# reproduces its training rows by design, and is none the worse for it.
_LEAST_KEPT, _LEAST_KEPT_BY_FOREST = 0.5, 0.25
_LARGE_GAIN = 1 / 3  # of the way from a constant guess to the ideal
_LEAST_KEPT_IN_SEGMENT = 0.25
_SEGMENT_LEVEL = 0.01  # the chance to call any segment weak if all are alike
CALIBRATION_BINS = 10
_MOST_CALIBRATION_ERROR = 0.07
_CALIBRATION_LEVEL = 0.001
_IN_SAMPLE = ("bootstrap_ordinary", "jackknife")
_ROWS_FOR_ISOTONIC = 1000
_LONG_SEARCH, _ROWS_FOR_LONG_SEARCH = 50, 1000


def findings(
    selection: Selection, contest: Contest, served: Collection[str] | None = None
) -> tuple[Finding, ...]:
    """Every finding, the gravest first. `served` are the champion's columns."""
    dataset = selection.dataset
    separable = dataset.schema.task == "binary" and selection.winner.metrics["roc_auc"].value > SEPARABLE_AUC
    ran = contest.leaders.get(BASELINE)
    baseline = ran[1] if ran else contest.validate(Recipe(candidate=BASELINE))
    found = chain(
        leaks(dataset, separable=separable),
        _minimum(selection, contest.settings.selection.minimum_score),
        _underfitting(selection, contest, baseline),
        _naive(selection),
        _weak_segments(selection),
        _overfitting(selection, baseline),
        lagging(selection, contest.leaders[selection.winner.name][1]),
        ungrouped(selection, contest, baseline[selection.metric.name].value),
        _technique(contest),
        _steered_search(selection, contest),
        _failures(selection, contest),
        _class_keys(contest),
        _calibration(selection),
        _thin_calibration(selection),
        _threshold(selection, contest),
        _withheld(contest, served),
        _stand_in(contest),
        data_findings(dataset, selection.plan),
        dataset.findings,
    )
    return tuple(sorted(found, key=_gravity))


def _gravity(finding: Finding) -> tuple[bool, ...]:
    useless = finding.code in ("underfitting", "naive_not_beaten")
    return not finding.blocks_promotion, not useless, finding.code not in FLATTERING


def misses_minimum(metric: Metric, value: float, minimum: float | None) -> str | None:
    """Why a score is too poor to serve, if it is. For an error, the minimum is the most allowed."""
    if minimum is None or metric.distance(value) <= metric.distance(minimum):
        return None
    return f"Its {metric.label} is {number(value)}, which misses the minimum score of {minimum:g}."


def _minimum(selection: Selection, minimum: float | None) -> Iterator[Finding]:
    if reason := misses_minimum(selection.metric, selection.estimate.value, minimum):
        next_step = "Improve the model or relax `minimum_score`, or promote it by hand."
        yield Finding("below_minimum", reason, next_step, blocks_promotion=True)


def _underfitting(selection: Selection, contest: Contest, baseline: Validation) -> Iterator[Finding]:
    winner, metric, estimate = selection.winner, selection.metric, selection.estimate
    if math.isnan(baseline[metric.name].value):  # as precision can be: the task's usual metric stands in
        metric = contest.metrics[1]
        estimate = winner.metrics[metric.name]
    luck = max(metric.shortfall(estimate.value, winner.metrics[metric.name].value), 0)
    guess = baseline[metric.name].value if metric.no_information is None else metric.no_information
    gain = compare_validations(contest.leaders[winner.name][1], baseline, metric)
    proven = gain.verdict == "better" and min(abs(gain.low), abs(gain.high)) >= luck
    # A test on few resamples proves little, which is no evidence against a large gain.
    improvement = (gain.effect if metric.better == "higher" else -gain.effect) - luck
    if not (proven or improvement > _LARGE_GAIN * abs(metric.distance(guess))):
        yield Finding(
            "underfitting",
            f"The winner is not clearly better than a constant guess: its {metric.label} is {estimate}, "
            f"and the guess scores {number(guess)}.",
            "Look for features that carry information about the target, more rows, or other candidates.",
        )


def _naive(selection: Selection) -> Iterator[Finding]:
    """On the tested rows that have a naive forecast, by the deciding metric if that is one of errors."""
    tested, dataset = selection.out_of_sample, selection.dataset
    if tested.naive is None:
        return
    known = np.isfinite(tested.naive)
    ours, forecast = tested.take(known), tested.naive[known]
    judges_errors = selection.metric.better != "closer" and not selection.metric.by_group
    metric = selection.metric if judges_errors else get_metric("mae")
    naive = replace(ours, predicted=forecast)
    found = by_row(metric, naive, ours, ours.groups, cautious=True, ordered=dataset.times is not None)
    if not found.shortfall + found.reach() < 0:
        scores = f"{number(found.challenger)} against {number(found.champion)}"
        evidence = f"On {found.pairs:,} tested rows the winner's {metric.label} is {scores}."
        if selection.winner.name == NAIVE:
            evidence = "It scored best of all the candidates."
        yield Finding(
            "naive_not_beaten",
            f"No model clearly beats the naive forecast, {dataset.schema.naive!r}. {evidence}",
            "Keep the naive forecast, or add features that tell what it misses.",
        )


def _weak_segments(selection: Selection) -> Iterator[Finding]:
    """Segments in which even the better end of the interval keeps little of the winner's gain over chance."""
    metric, tested = selection.metric, selection.out_of_sample
    columns = selection.dataset.schema.segments
    if not columns or metric.better == "closer" or metric.custom or not len(tested):
        return

    def gain(value: float, rows: Predictions) -> float:
        """The share of the way from chance to the ideal."""
        chance = metric.distance(no_information(metric, rows))
        return float(1 - metric.distance(value) / chance) if chance > 0 else math.nan

    whole = gain(selection.estimate.value, tested)
    scores = {column: segments(selection, column) for column in columns}
    widening = ndtri(_SEGMENT_LEVEL / sum(map(len, scores.values()))) / ndtri(0.025)
    for column in columns:
        weak = []
        for each in scores[column]:
            rows = tested.take(each.positions)
            best = each.estimate.high if metric.better == "higher" else each.estimate.low
            kept, at_most = gain(each.estimate.value, rows), gain(best, rows)
            # Pooled folds can score below chance where there is little to learn.
            differs = max(kept, 0) + widening * (at_most - kept) < whole
            if not why_too_few(rows) and differs and at_most < _LEAST_KEPT_IN_SEGMENT * whole:
                weak.append(each)
        if weak:
            worst = max(weak, key=lambda each: metric.distance(each.estimate.value))
            names = listed([each.value for each in weak], most=5)
            yield Finding(
                "weak_segment",
                f"Among the rows where {column} is {names}, the winner is little better than chance. On the "
                f"{worst.rows:,} rows of {worst.value!r} its {metric.label} is {worst.estimate}.",
                "Do not rely on it to tell those rows apart, or find features that do.",
            )


def _overfitting(selection: Selection, baseline: Validation) -> Iterator[Finding]:
    winner, metric, estimate = selection.winner, selection.metric, selection.estimate
    guess = metric.distance(baseline[metric.name].value)
    seen, unseen = guess - metric.distance(winner.training), guess - metric.distance(estimate.value)
    parts = {each.candidate for each in (winner.recipe, *winner.recipe.members)}
    least = _LEAST_KEPT_BY_FOREST if parts & {"random_forest", "extra_trees"} else _LEAST_KEPT
    beyond_noise = winner.training < estimate.low or winner.training > estimate.high
    # The top 100 of all the rows are not the top 100 of a test set.
    if (
        winner.name != BASELINE
        and not metric.counts_rows
        and seen > 0
        and unseen < least * seen
        and beyond_noise
    ):
        yield Finding(
            "overfitting",
            f"The winner's {metric.label} is {number(winner.training)} on its training rows, but "
            f"{number(estimate.value)} on new ones: "
            f"it keeps {max(unseen / seen, 0):.0%} of its gain over a constant guess.",
            "Trust only the second figure. More rows, fewer features or a search may improve it.",
        )


def _technique(contest: Contest) -> Iterator[Finding]:
    technique, next_step = contest.plan.technique, "Use bootstrap_oos, or the technique auto."
    if technique == "leave_one_out" and contest.metric.name == "roc_auc":
        yield Finding("leave_one_out_auc", LOW_AUC, next_step)
    if technique in _IN_SAMPLE:
        message = f"{technique} scores each model on rows that it was fitted on, so the scores are too good."
        yield Finding("in_sample_technique", message, next_step)
    elif names := [name for name, (_, validation) in contest.leaders.items() if validation.memorises]:
        message = (
            f"{technique} counts the training score, which flatters {', '.join(names)}: it memorises rows."
        )
        yield Finding("memorises", message, next_step)


def _steered_search(selection: Selection, contest: Contest) -> Iterator[Finding]:
    trials, rows = len(contest.trials) - len(contest.leaders), len(contest.dataset)
    steered = contest.settings.search.method == "smart" and selection.estimate_method == "bbc"
    if steered and trials >= _LONG_SEARCH and rows < _ROWS_FOR_LONG_SEARCH:
        yield Finding(
            "steered_search",
            f"A smart search of {trials:,} settings on {rows:,} rows may steer toward lucky ones. "
            "The estimate does not allow for that.",
            'Set estimate = "nested" in [selection].',
        )


def _class_keys(contest: Contest) -> Iterator[Finding]:
    for trial, _ in contest.leaders.values():
        for doubt in label_doubts(trial.recipe, contest.dataset.schema):
            yield Finding("class_keys", f"{trial.candidate}: {doubt}", "If you meant positions, use labels.")


def _withheld(contest: Contest, served: Collection[str] | None) -> Iterator[Finding]:
    if served is None or contest.settings.selection.dates_and_texts is not None:
        return
    withheld = [name for name in dates_and_texts(contest.dataset) if name not in served]
    if withheld and any(is_learner(trial.recipe) for trial in contest.trials):
        yield Finding(
            "new_columns",
            f"The candidates could learn from {listed(withheld)} too. They do not, since the champion does "
            "not use them, and the rows to predict may lack them.",
            "If those rows have them, set dates_and_texts = true in [selection]. Otherwise set it to false.",
        )


def _stand_in(contest: Contest) -> Iterator[Finding]:
    if BLEND not in contest.leaders:
        return
    trouble = lightgbm_trouble()
    if trouble:
        message = f"gradient_boosting stands in for boosted_trees, and takes no dates or texts. {trouble}"
        yield Finding("no_lightgbm", message, "Install it for a better model.")


def _failures(selection: Selection, contest: Contest) -> Iterator[Finding]:
    for name, (trial, validation) in contest.leaders.items():
        if validation.failed:
            message = f"{validation.failed} of {validation.fits} fits of {name} failed"
            message += f"; the first with {validation.failures[0]}"
            # Or a stand-in would take over from the team's own model while their code is broken.
            broken = trial.recipe.trains and validation.failed == validation.fits
            next_step = "Mend it" if trial.recipe.trains else "Check its settings"
            yield Finding("failed_fits", message, f"{next_step}, or leave it out.", blocks_promotion=broken)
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
    if not selection.model.gives_probabilities:
        return
    predictions = as_two_classes(selection.out_of_sample)
    predicted, observed, weight = calibration_curve(predictions, bins=CALIBRATION_BINS)
    own = np.ones(1) if predictions.weights is None else predictions.weights
    middle, rows = (
        (predicted + observed) / 2,
        weight * own.sum() / (own @ own),
    )  # Kish's effective number of rows
    squares, noise = (predicted - observed) ** 2, np.maximum(middle * (1 - middle), 1e-9) / rows
    error = math.sqrt(max(np.average(squares - noise, weights=weight), 0))
    if error > _MOST_CALIBRATION_ERROR and chdtrc(len(rows), (squares / noise).sum()) < _CALIBRATION_LEVEL:
        worst, calibrated = squares.argmax(), selection.model.recipe.calibration
        yield Finding(
            "poor_calibration",
            f"The winner's probabilities are typically off by {error:.2f}: where it says "
            f"{predicted[worst]:.0%}, "
            f"it happens in {observed[worst]:.0%} of rows.",
            "Use them only to rank rows." if calibrated else 'Set calibration = "sigmoid" in [selection].',
        )


def _thin_calibration(selection: Selection) -> Iterator[Finding]:
    rows = len(selection.dataset)
    if selection.model.recipe.calibration == "isotonic" and rows < _ROWS_FOR_ISOTONIC:
        message = (
            f"Isotonic calibration needs about {_ROWS_FOR_ISOTONIC:,} rows. On {rows:,} it follows noise."
        )
        yield Finding("thin_calibration", message, 'Set calibration = "sigmoid" in [selection].')


def _threshold(selection: Selection, contest: Contest) -> Iterator[Finding]:
    goal = contest.settings.selection.threshold
    if not isinstance(goal, Threshold):
        return
    for name, least in (("precision", goal.least_precision), ("recall", goal.least_recall)):
        reached = selection.winner.metrics[name]
        if least and not (reached.value >= least or reached.high >= least):
            message = f"No threshold gives a {name} of {least:g} on new rows: it reaches {reached}."
            yield Finding("threshold_goal_missed", message, f"Lower `least_{name}`, or improve the model.")
