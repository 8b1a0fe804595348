"""The parts of a model card that are measured on rows: scores, calibration, groups and stability."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from truegauge.comparison.difference import harm, why_too_few
from truegauge.metrics.metric import Metric
from truegauge.monitoring.columns.drift import Stability
from truegauge.report.charts import prediction_charts as charts
from truegauge.report.page import Block, Picture, TextTable
from truegauge.report.pages import rates
from truegauge.report.pages.evaluation import estimate_cell
from truegauge.selection.segments import members_of, rates_of
from truegauge.validation.intervals import Estimate
from truegauge.validation.scored_rows import ScoredRows
from truegauge.wording import percent

_MOST_COLUMNS = 30
_PSI = (
    "Both figures compare the same bins, which for a number are its deciles. Ours is the share of rows that "
    "would have to change bins, less what chance gives. The population stability index (PSI) makes no such "
    "allowance, so it runs high on few rows. By custom, a PSI above 0.1 is a shift, and above 0.25 a large "
    "one."
)


def scores(parts: Sequence[ScoredRows], metrics: Sequence[Metric], *, ranks_only: bool) -> list[Block]:
    if not parts:
        return ["No labelled rows with its predictions are stored, so nothing can be measured."]
    rows = [[metric.label, *(_cell(each.estimate(metric)) for each in parts)] for metric in metrics]
    blocks: list[Block] = [
        *(f"{each.title}: {each.source}. {each.remark}" for each in parts),
        TextTable(["Metric", *(each.title for each in parts)], rows, strong=[0]),
        "The first metric decides. Intervals are 95%, and, except a selection's, allow for sampling error "
        "alone.",
    ]
    if ranks_only:
        return [*blocks, "Its predictions are scores and no probabilities, so they have no calibration."]
    pictures = [picture for together in zip(*map(_pictures, parts), strict=False) for picture in together]
    return [*blocks, *pictures]


def _cell(estimate: Estimate) -> str:
    return f"undefined\n{estimate.note}" if math.isnan(estimate.value) else estimate_cell(estimate)


def _pictures(part: ScoredRows) -> list[Picture]:
    predictions, classes, which = part.predictions, list(part.rows.schema.class_names), part.title.lower()
    if not classes:
        chart = charts.actual_against_predicted(predictions)
        return [
            Picture(chart, f"Actual against predicted, {which}", "The dashed line is perfect.", half=True)
        ]
    shading = "Shaded by the share of the actual class."
    found = [Picture(charts.confusion(predictions, classes), f"Decisions, {which}", shading, half=True)]
    if predictions.probabilities is not None:
        honest = "On the dashed line, probabilities mean what they say."
        found.append(
            Picture(charts.calibration(predictions, classes), f"Calibration, {which}", honest, half=True)
        )
    return found


def by_group(parts: Sequence[ScoredRows], metric: Metric, *, ranks_only: bool) -> list[Block]:
    blocks: list[Block] = []
    has_rates = False
    for part in parts:
        everyone, which = np.arange(len(part.rows)), part.title.lower()
        for column in part.rows.schema.segments:
            rows = [
                [value, f"{len(positions):,}", _cell(part.among(positions, metric))]
                for value, positions in members_of(part.rows, everyone, column)
            ]
            blocks.append(TextTable([f"{column}, {which}", "Rows", metric.label], rows))
        for found in () if ranks_only else rates_of(part.rows, everyone, part.predictions):
            blocks.append(replace(rates.rates_table(found, which), folded=None))  # paper has no clicks
            has_rates = True
    if parts and not blocks:
        return ["No groups were named for this version. `segments` in [data] names them."]
    return [*blocks, rates.HOW_TO_READ] if has_rates else blocks


def weakest_group(part: ScoredRows, metric: Metric) -> dict[str, str]:
    """A headline figure, if the whole interval of some group is well short of the score on all rows."""
    whole, everyone = part.estimate(metric).value, np.arange(len(part.rows))
    furthest, fact = harm(metric, whole, 0), {}
    for column in part.rows.schema.segments:
        for value, positions in members_of(part.rows, everyone, column):
            found = part.among(positions, metric)
            short = metric.shortfall(np.clip(metric.ideal, found.low, found.high), whole)
            if short > furthest and not why_too_few(part.predictions.take(positions)):
                furthest = short
                fact = {f"{metric.label} where {column} is {value}, {part.title.lower()}": _cell(found)}
    return fact


def stability(found: Sequence[Stability], threshold: float) -> list[Block]:
    """The predictions come first, and then the columns that moved most."""
    shown = sorted(found, key=lambda each: (bool(each.column), -each.moved, -each.psi))[:_MOST_COLUMNS]
    rows = [[each.column or "(predictions)", percent(each.moved, 1), f"{each.psi:.3f}"] for each in shown]
    large = [at for at, each in enumerate(shown) if each.moved >= threshold]
    blocks: list[Block] = [
        TextTable(["Column", "Rows moved", "PSI"], rows, strong=large, tone="warning"),
        _PSI,
    ]
    if len(found) > len(shown):
        blocks.append(f"The other {len(found) - len(shown):,} columns moved less.")
    return blocks
