"""The charts of a Validation, a Scored and a Comparison."""

import math
from collections.abc import Sequence

import numpy as np

from truegauge.comparison.api import Comparison
from truegauge.report.charts.marks import GREY, INK, Axis, Chart, Cloud, Mark, Row, Rule, intervals
from truegauge.validation.intervals import Estimate
from truegauge.validation.outcome import Validation
from truegauge.validation.scored import Scored
from truegauge.wording import number

_MOST_DOTS = 300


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


def _strip(label: str, estimate: Estimate, title: str, beneath: Sequence[Mark] = ()) -> Chart:
    if not math.isfinite(estimate.value):
        return intervals([Row(label, estimate.value)], Axis(ticks=()), title=title)
    row = Row(f"{label}\n{number(estimate.value)}", estimate.value, estimate.low, estimate.high)
    return intervals([row], Axis(), beneath, title)


def difference(comparison: Comparison) -> Chart:
    row = Row(comparison.metric, comparison.effect, comparison.low, comparison.high)
    title = f"First model minus second, with its 95% interval: {comparison.verdict}"
    return intervals([row], Axis(), [Rule(x=0, colour=INK)], title)
