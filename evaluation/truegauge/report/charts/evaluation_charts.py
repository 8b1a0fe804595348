"""Charts of validations, comparisons and selections, and of what explains the winner."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from truegauge.comparison.api import Comparison
from truegauge.comparison.difference import harm
from truegauge.metrics.metric import Metric
from truegauge.metrics.score import score
from truegauge.report.charts.layers import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    ORANGE,
    SKY,
    Axis,
    Chart,
    Cloud,
    Dots,
    Hint,
    Layer,
    Line,
    Row,
    Rule,
    Strokes,
    direction,
    intervals,
    short,
    some,
)
from truegauge.selection.explain import CurvePoint, SegmentScore
from truegauge.selection.outcome import Candidate, Selection
from truegauge.validation.intervals import Estimate
from truegauge.validation.outcome import Validation
from truegauge.validation.scored import Scored
from truegauge.wording import number

_MOST_DOTS = 300


def metric_axis(metric: Metric) -> Axis:
    return Axis(f"{metric.label} ({direction(metric)})")


def leaderboard(selection: Selection) -> Chart:
    def colour(candidate: Candidate) -> str:
        if candidate is selection.winner:
            return BLUE
        return SKY if candidate.tied_with_winner else GREY

    rows = [
        _row(each.name, each.metrics[selection.metric.name], colour(each)) for each in selection.candidates
    ]
    return intervals(rows, metric_axis(selection.metric))


def training_against_validation(selection: Selection) -> Chart:
    names = [each.name for each in selection.candidates]
    rows, training = np.arange(len(names)), [each.training for each in selection.candidates]
    validation = [each.metrics[selection.metric.name].value for each in selection.candidates]
    layers: list[Layer] = [
        Strokes((training, validation), (rows, rows), GREY, width=1),
        Dots(training, rows, ORANGE, "Training", size=12),
        Dots(validation, rows, BLUE, "Validation", size=7),
        Rule(x=_guess(selection), label="A constant guess", dash="dashed"),
    ]
    hints = [
        Hint(f"{name}\ntraining {number(training[at])}, validation {number(validation[at])}", y=at)
        for at, name in enumerate(names)
    ]
    return Chart(metric_axis(selection.metric), Axis(rows=names), layers, hints)


def _guess(selection: Selection) -> float:
    """The score of always giving the mean, or the classes' shares. A gap is measured against it."""
    tested = selection.out_of_sample
    if not len(tested):
        return math.nan
    predicted, chances = np.full(len(tested), tested.truth.mean()), None
    if tested.n_classes:
        chances = np.tile(
            np.bincount(tested.truth, minlength=tested.n_classes) / len(tested), (len(tested), 1)
        )
        predicted = chances.argmax(axis=1)
    return score(selection.metric, replace(tested, predicted=predicted, probabilities=chances)).value


def _score_axis(selection: Selection) -> Axis:
    """At least as long as the estimate's interval, and as a loss that matters."""
    metric, estimate = selection.metric, selection.estimate
    ends = estimate.value + harm(metric, estimate.value, 0) * np.array([-0.5, 0.5])
    return Axis(metric.label, holds=(estimate.low, estimate.high, *ends.clip(*metric.bounds)))


def learning_curve(steps: Sequence[CurvePoint], selection: Selection) -> Chart:
    rows = [step.rows for step in steps]
    layers = [
        Line(rows, [step.training for step in steps], ORANGE, "Training", dotted_points=True),
        Line(rows, [step.held_out for step in steps], BLUE, "Held-out rows", dotted_points=True),
    ]
    hints = [
        Hint(
            f"{step.rows:,} rows\ntraining {number(step.training)}, held out {number(step.held_out)}",
            step.rows,
        )
        for step in steps
    ]
    return Chart(Axis("Rows fitted on", "log", ticks=rows), _score_axis(selection), layers, hints, height=200)


def search_history(selection: Selection) -> Chart:
    trials, metric = selection.trials, selection.metric
    numbers, values = np.arange(1, len(trials) + 1), np.array([trial.value for trial in trials])
    dropped = np.array([trial.dropped for trial in trials])
    names = np.array([trial.candidate for trial in trials])
    # A candidate with one trial was not searched, and a baseline would flatten the rest.
    searched = [name for name in dict.fromkeys(names) if (names == name).sum() > 1]
    layers: list[Layer] = []
    hints = []
    for name, colour in zip(searched, cycle(COLOURS)):
        own = (names == name) & np.isfinite(values)
        full, cut = own & ~dropped, own & dropped
        layers.append(Dots(numbers[full], values[full], colour, short(name), size=7))
        layers.append(Dots(numbers[cut], values[cut], colour, size=7, hollow=True))
        distances = metric.distance(values[full])
        best = distances == np.minimum.accumulate(distances)
        if best.any():
            corners = np.r_[np.repeat(numbers[full][best], 2)[1:], len(trials)]
            layers.append(Line(corners, np.repeat(values[full][best], 2), colour, width=1))
        for at in np.flatnonzero(own)[some(int(own.sum()))]:
            hints.append(Hint(f"Trial {at + 1}, {name}\n{number(values[at])}", at + 1, values[at]))
    return Chart(Axis("Trial", "whole"), _score_axis(selection), layers, hints)


def importance(features: Mapping[str, Estimate], metric: Metric) -> Chart:
    rows = [_row(name, each, GREY if each.low <= 0 else BLUE) for name, each in features.items()]
    return intervals(rows, Axis(f"How much worse {metric.label} gets"), [Rule(x=0)])


def by_segment(segments: Sequence[SegmentScore], overall: float, metric: Metric) -> Chart:
    rows = [_row(each.value, each.estimate, BLUE) for each in segments]
    return intervals(rows, metric_axis(metric), [Rule(x=overall, dash="dashed")])


def _row(name: str, estimate: Estimate, colour: str) -> Row:
    return Row(name, estimate.value, estimate.low, estimate.high, colour)


def estimates(validation: Validation) -> list[list[Chart]]:
    """A strip per metric: each resample's test score, under the estimate and its interval."""
    # With one test row per resample, a resample's score says nothing.
    dotted = validation.plan.resamples.single_rows is None and len(validation.plan.resamples) > 1
    dots = "; grey dots are resamples' test scores" if dotted else ""
    title = f"{validation.plan.label}, 95% intervals{dots}"
    strips: list[list[Chart]] = []
    for metric in validation.metrics:
        estimate, cloud = validation[metric.name], []
        if dotted and math.isfinite(estimate.value):
            scores = validation.scores[metric.name][:_MOST_DOTS]
            cloud = [Cloud(scores, np.random.default_rng(0).uniform(-0.35, 0.25, len(scores)), GREY)]
        strips.append([_strip(metric.label, estimate, "" if strips else title, cloud)])
    return strips


def scores(scored: Scored) -> list[list[Chart]]:
    title = f"{len(scored.predictions):,} rows, 95% intervals"
    return [
        [_strip(metric.label, scored[metric.name], "" if at else title)]
        for at, metric in enumerate(scored.metrics)
    ]


def _strip(label: str, estimate: Estimate, title: str, beneath: Sequence[Layer] = ()) -> Chart:
    if not math.isfinite(estimate.value):
        return intervals([Row(label, estimate.value)], Axis(ticks=()), title=title)
    row = Row(f"{label}\n{number(estimate.value)}", estimate.value, estimate.low, estimate.high)
    return intervals([row], Axis(), beneath, title)


def difference(comparison: Comparison) -> Chart:
    row = Row(comparison.metric, comparison.effect, comparison.low, comparison.high)
    title = f"First model minus second, with its 95% interval: {comparison.verdict}"
    return intervals([row], Axis(), [Rule(x=0, colour=INK)], title)
