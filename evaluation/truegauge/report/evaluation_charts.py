"""Charts of a selection: the candidates, the search, and what explains the winner."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from truegauge.metrics.metric import Metric
from truegauge.report import style
from truegauge.selection.explain import Segment, Step
from truegauge.selection.outcome import Candidate, Selection
from truegauge.validation.intervals import Estimate


def axis_label(metric: Metric) -> str:
    better = f"{metric.ideal:g} is best" if metric.better == "closer" else f"{metric.better} is better"
    return f"{metric.label} ({better})"


def leaderboard(selection: Selection) -> Figure:
    def colour(candidate: Candidate) -> str:
        if candidate is selection.winner:
            return style.BLUE
        return style.SKY if candidate.tied_with_winner else style.GREY

    candidates = selection.candidates
    figure, axes = style.figure(height=style.rows_height(len(candidates)))
    estimates = [each.metrics[selection.metric.name] for each in candidates]
    _estimates(axes, [each.name for each in candidates], estimates, [colour(each) for each in candidates])
    axes.set_xlabel(axis_label(selection.metric))
    return figure


def training_against_validation(selection: Selection) -> Figure:
    candidates = selection.candidates
    figure, axes = style.figure(width=style.HALF, height=max(3.2, style.rows_height(len(candidates))))
    rows, training = range(len(candidates)), [each.training for each in candidates]
    validation = [each.metrics[selection.metric.name].value for each in candidates]
    axes.hlines(rows, training, validation, color=style.GREY, linewidth=1)
    axes.scatter(training, rows, color=style.ORANGE, s=60, zorder=3, label="Training")
    axes.scatter(validation, rows, color=style.BLUE, s=26, zorder=3, label="Validation")
    style.name_rows(axes, [style.short(each.name, 20) for each in candidates])
    axes.set_xlabel(axis_label(selection.metric))
    _legend_above(axes)
    return figure


def learning_curve(steps: Sequence[Step], metric: Metric) -> Figure:
    figure, axes = style.figure(width=style.HALF, height=3.2)
    rows = [step.rows for step in steps]
    axes.plot(rows, [step.training for step in steps], "o-", color=style.ORANGE, label="Training")
    axes.plot(rows, [step.held_out for step in steps], "o-", color=style.BLUE, label="Held-out rows")
    axes.set(xscale="log", xlabel="Rows fitted on", ylabel=metric.label)
    axes.minorticks_off()
    axes.set_xticks(rows, [f"{count:,}" for count in rows])
    _legend_above(axes)
    return figure


def search_history(selection: Selection) -> Figure:
    figure, axes = style.figure(height=3.2)
    trials, metric = selection.trials, selection.metric
    numbers, values = np.arange(1, len(trials) + 1), np.array([trial.value for trial in trials])
    dropped = np.array([trial.dropped for trial in trials])
    names = np.array([trial.candidate for trial in trials])
    # A candidate with one trial was not searched, and a baseline would flatten the rest.
    searched = [name for name in dict.fromkeys(names) if (names == name).sum() > 1]
    for index, name in enumerate(searched):
        colour = style.COLOURS[index % len(style.COLOURS)]
        full, cut = (names == name) & ~dropped & np.isfinite(values), (names == name) & dropped
        axes.scatter(
            numbers[full], values[full], s=26, color=colour, label=style.short(name), rasterized=True
        )
        axes.scatter(numbers[cut], values[cut], s=22, facecolor="none", edgecolor=colour, rasterized=True)
        distances = metric.distance(values[full])
        best = distances == np.minimum.accumulate(distances)
        if best.any():
            steps = np.r_[numbers[full][best], len(trials)], np.r_[values[full][best], values[full][best][-1]]
            axes.step(*steps, where="post", color=colour, linewidth=1)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Trial", ylabel=metric.label)
    _legend_above(axes)
    return figure


def importance(features: Mapping[str, Estimate], metric: Metric) -> Figure:
    figure, axes = style.figure(height=style.rows_height(len(features)))
    axes.axvline(0, color=style.GREY, linewidth=1)
    colours = [style.GREY if estimate.low <= 0 else style.BLUE for estimate in features.values()]
    _estimates(axes, list(features), list(features.values()), colours)
    axes.set_xlabel(f"How much worse {metric.label} gets")
    return figure


def by_segment(segments: Sequence[Segment], overall: float, metric: Metric) -> Figure:
    figure, axes = style.figure(height=style.rows_height(len(segments)))
    axes.axvline(overall, color=style.GREY, linestyle="--", linewidth=1)
    _estimates(axes, [each.value for each in segments], [each.estimate for each in segments], style.BLUE)
    axes.set_xlabel(axis_label(metric))
    return figure


def _estimates(
    axes: Axes, labels: Sequence[str], estimates: Sequence[Estimate], colours: str | Sequence[str]
) -> None:
    values, low, high = np.array([(each.value, each.low, each.high) for each in estimates]).T
    style.intervals(axes, labels, values, low, high, colours)


def _legend_above(axes: Axes) -> None:
    style.legend(axes, loc="lower left", bbox_to_anchor=(0, 1), ncols=5, borderaxespad=0.2)
