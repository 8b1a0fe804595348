"""Charts of a selection: the candidates, the search, and what explains the winner."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np

from truegauge.metrics.metric import Metric
from truegauge.report.charts.marks import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    SKY,
    Axis,
    Chart,
    Dots,
    Hint,
    Line,
    Mark,
    Row,
    Rule,
    Strokes,
    direction,
    intervals,
    short,
    some,
)
from truegauge.selection.explain import Segment, Step
from truegauge.selection.outcome import Candidate, Selection
from truegauge.validation.intervals import Estimate
from truegauge.wording import number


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
    marks: list[Mark] = [
        Strokes((training, validation), (rows, rows), GREY, width=1),
        Dots(training, rows, ORANGE, "Training", size=12),
        Dots(validation, rows, BLUE, "Validation", size=7),
    ]
    hints = [
        Hint(f"{name}\ntraining {number(training[at])}, validation {number(validation[at])}", y=at)
        for at, name in enumerate(names)
    ]
    return Chart(metric_axis(selection.metric), Axis(rows=names), marks, hints)


def learning_curve(steps: Sequence[Step], metric: Metric) -> Chart:
    rows = [step.rows for step in steps]
    marks = [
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
    return Chart(Axis("Rows fitted on", "log", ticks=rows), Axis(metric.label), marks, hints, height=200)


def search_history(selection: Selection) -> Chart:
    trials, metric = selection.trials, selection.metric
    numbers, values = np.arange(1, len(trials) + 1), np.array([trial.value for trial in trials])
    dropped = np.array([trial.dropped for trial in trials])
    names = np.array([trial.candidate for trial in trials])
    # A candidate with one trial was not searched, and a baseline would flatten the rest.
    searched = [name for name in dict.fromkeys(names) if (names == name).sum() > 1]
    marks: list[Mark] = []
    hints = []
    for name, colour in zip(searched, cycle(COLOURS)):
        own = (names == name) & np.isfinite(values)
        full, cut = own & ~dropped, own & dropped
        marks.append(Dots(numbers[full], values[full], colour, short(name), size=7))
        marks.append(Dots(numbers[cut], values[cut], colour, size=7, hollow=True))
        distances = metric.distance(values[full])
        best = distances == np.minimum.accumulate(distances)
        if best.any():
            corners = np.r_[np.repeat(numbers[full][best], 2)[1:], len(trials)]
            marks.append(Line(corners, np.repeat(values[full][best], 2), colour, width=1))
        for at in np.flatnonzero(own)[some(int(own.sum()))]:
            hints.append(Hint(f"Trial {at + 1}, {name}\n{number(values[at])}", at + 1, values[at]))
    return Chart(Axis("Trial", "whole"), Axis(metric.label), marks, hints)


def importance(features: Mapping[str, Estimate], metric: Metric) -> Chart:
    rows = [_row(name, each, GREY if each.low <= 0 else BLUE) for name, each in features.items()]
    return intervals(rows, Axis(f"How much worse {metric.label} gets"), [Rule(x=0)])


def by_segment(segments: Sequence[Segment], overall: float, metric: Metric) -> Chart:
    rows = [_row(each.value, each.estimate, BLUE) for each in segments]
    return intervals(rows, metric_axis(metric), [Rule(x=overall, dash="dashed")])


def _row(name: str, estimate: Estimate, colour: str) -> Row:
    return Row(name, estimate.value, estimate.low, estimate.high, colour)
