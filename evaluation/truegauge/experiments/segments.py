"""The effect in each segment, and whether it differs between them. No verdict rests on any of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np
import scipy

from truegauge.arrays import Ints
from truegauge.config.experiments import Design
from truegauge.data.columns import find_column
from truegauge.data.segments import MOST_VALUES, segments_in
from truegauge.errors import InputError
from truegauge.experiments.inference.contrast import Contrast, contrast
from truegauge.experiments.inference.effects import (
    DEFAULT_EFFECT,
    ArmEffect,
    EffectFigures,
    adjust,
    measure,
    questions_on,
)
from truegauge.experiments.inference.rules import Fixed, StoppingRule
from truegauge.experiments.inference.sample_ratio import SampleRatio, check_part
from truegauge.experiments.logs.columns import decimal_of
from truegauge.experiments.logs.log import Log
from truegauge.experiments.logs.outcomes import LogMetric, columns_of
from truegauge.experiments.logs.remarks import Remark


@dataclass(frozen=True)
class UnitSegment:
    column: str
    value: str
    arms: dict[str, Ints]
    units: dict[str, int]
    srm: SampleRatio


@dataclass(frozen=True, kw_only=True)
class SegmentEffect(EffectFigures):
    """The effect among the units that have one value in a column."""

    column: str
    value: str
    units: dict[str, int]
    srm: SampleRatio
    finding: Literal["gain", "harm"] | None = None


@dataclass(frozen=True, kw_only=True)
class Interaction:
    """A test that one arm's effect on one metric is the same at every value of a column."""

    column: str
    metric: str
    arm: str
    chi_squared: float = math.nan
    df: int = 0
    p_value: float = math.nan
    adjusted_p_value: float = math.nan
    differs: bool = False
    reason: str = ""  # why there is no test


def find_segments(log: Log, design: Design, *, repeated: bool) -> tuple[list[UnitSegment], list[Remark]]:
    parts, remarks = [], []
    for column in dict.fromkeys(design.segments):
        _refuse_outcome(log, design, column)
        groups, notes = _groups(log, column)
        parts += [(column, value, arms) for value, arms in groups.items()]
        remarks += notes
    segments = []
    for column, value, arms in parts:
        sizes = log.units.sizes_of(arms)
        srm = check_part(sizes, design.split, repeated=repeated, parts=len(parts))
        segments.append(UnitSegment(column, value, arms, sizes, srm))
    return segments, remarks


def _refuse_outcome(log: Log, design: Design, column: str) -> None:
    taken = [design.arm]
    if log.outcomes.frame is log.frame:
        taken += [name for name in columns_of(*design.measured) if name in log.frame.columns]
    if find_column(log.frame, column) in [find_column(log.frame, name) for name in taken]:
        raise InputError(
            f"Cannot segment by {column!r}, which is the arm or part of a metric.",
            "Choose a column that was known before the experiment began.",
        )


def _groups(log: Log, column: str) -> tuple[dict[str, dict[str, Ints]], list[Remark]]:
    """For each value of the column, each arm's units that have it."""
    units, remarks = log.units, []
    cells = log.frame[find_column(log.frame, column)]
    by_row = segments_in(cells, decimal_of(log.frame, log.reading), log.reading.missing)
    # The arm may have changed a unit's later values, but not its first.
    by_unit = replace(by_row, codes=units.first(by_row.codes, log.frame_times))
    if units.of_row is not None:
        moved = np.unique(units.of_row[by_unit.codes[units.of_row] != by_row.codes])
        count = int(units.assigned[moved].sum())
        if count:
            remarks.append(
                Remark(f"Units with several values of {column} count under their first: {count:,}.")
            )
    pooled = by_unit.pooled(most=MOST_VALUES, weights=units.weights)
    groups: dict[str, dict[str, Ints]] = {label: {} for label in pooled.labels}
    for arm, members in units.arms.items():
        codes = pooled.codes[members]
        ends = np.cumsum(np.bincount(codes, minlength=len(pooled.labels)))
        parts = np.split(members[np.argsort(codes, kind="stable")], ends[:-1])
        for label, part in zip(pooled.labels, parts, strict=True):
            groups[label][arm] = part
    return {label: arms for label, arms in groups.items() if any(units.sizes_of(arms).values())}, remarks


def measure_segments(
    measured: LogMetric, segments: Sequence[UnitSegment], design: Design, rule: StoppingRule
) -> tuple[list[SegmentEffect], list[Interaction]]:
    """One metric in every segment, before any correction."""
    effects = []
    comparable: dict[tuple[str, str], list[Contrast]] = {}
    first = measured.name == design.metrics[0]
    for segment in segments:
        for question in questions_on(measured.name, measured.sample, segment.arms, design, rule, first=first):
            effects.append(_in_segment(measure(question, rule), segment))
            found = question.contrast
            if found.intervals is not None:
                # An exact test has no variance to weigh by. That of a sequential test allows for few events.
                control = measured.sample.take(segment.arms[design.control])
                found = contrast(control, measured.sample.take(segment.arms[question.arm]))
            usable = comparable.setdefault((segment.column, question.arm), [])
            if 0 < found.variance < math.inf and not found.reason and not segment.srm.failed:
                usable.append(found)
    interactions = [
        _test_interaction(Interaction(column=column, metric=measured.name, arm=arm), usable, rule)
        for (column, arm), usable in comparable.items()
    ]
    return effects, interactions


def _in_segment(effect: ArmEffect, segment: UnitSegment) -> SegmentEffect:
    figures = {each.name: getattr(effect, each.name) for each in fields(EffectFigures)}
    return SegmentEffect(
        column=segment.column, value=segment.value, units=segment.units, srm=segment.srm, **figures
    )


def _test_interaction(blank: Interaction, contrasts: Sequence[Contrast], rule: StoppingRule) -> Interaction:
    """Cochran's Q of the effects, with Welch's allowance for variances that rest on few units."""
    count = len(contrasts)
    if count < 2:
        return replace(blank, reason="fewer than two segments can be tested")
    figures = [(each.change, each.variance, each.variance_df, each.size) for each in contrasts]
    changes, variances, dfs, sizes = np.array(figures).T
    shares = (1 / variances) / (1 / variances).sum()
    q = float(((changes - shares @ changes) ** 2 / variances).sum())
    df = count - 1
    doubt = float(((1 - shares) ** 2 / dfs).sum()) / (count**2 - 1)
    if doubt:
        p_value = float(scipy.special.fdtrc(df, 1 / (3 * doubt), q / df / (1 + 2 * (count - 2) * doubt)))
    else:
        p_value = float(scipy.special.chdtrc(df, q))
    if not isinstance(rule, Fixed):
        p_value = _at_any_look(p_value, df, prior=DEFAULT_EFFECT**2 * float(sizes.mean()))
    return replace(blank, chi_squared=q, df=df, p_value=p_value)


def _at_any_look(p_value: float, df: int, prior: float) -> float:
    """One over the Bayes factor of a normal mixture, as in the open-ended test of a single effect."""
    evidence = float(scipy.special.chdtri(df, p_value)) * prior / (1 + prior) - df * math.log1p(prior)
    return math.exp(min(-evidence / 2, 0))


def judge_segments(
    effects: Sequence[SegmentEffect], interactions: Sequence[Interaction], design: Design, *, valid: bool
) -> tuple[tuple[SegmentEffect, ...], tuple[Interaction, ...]]:
    """The effects are one family and the interactions another. Each gets half of alpha."""

    def corrected(p_values: list[float]) -> list[float]:
        if design.correction == "none":
            return p_values
        return [float(np.minimum(2 * p, 1)) for p in adjust(p_values, design.correction)]

    judged = []
    for effect, p_value in zip(effects, corrected([each.p_value for each in effects]), strict=True):
        effect = replace(effect, adjusted_p_value=p_value)
        clear = p_value < design.alpha and (effect.low > 0 or effect.high < 0)
        if clear and valid and not effect.srm.failed:
            harmed = (effect.effect > 0) == effect.lower_is_better
            effect = replace(effect, finding="harm" if harmed else "gain")
        judged.append(effect)
    adjusted = corrected([each.p_value for each in interactions])
    return tuple(judged), tuple(
        replace(each, adjusted_p_value=p_value, differs=valid and p_value < design.alpha)
        for each, p_value in zip(interactions, adjusted, strict=True)
    )
