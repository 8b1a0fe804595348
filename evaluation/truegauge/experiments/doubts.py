"""Checks for what a verdict hides: an effect that fades, a split that changes, one unit that dominates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truegauge.errors import InputError
from truegauge.experiments import phrases
from truegauge.experiments.course import Course, CoursePoint, TimeAxis
from truegauge.experiments.inference.contrast import Contrast, UnitSample, contrast
from truegauge.experiments.inference.effects import ArmEffect, measure
from truegauge.experiments.inference.rules import Fixed
from truegauge.experiments.inference.sample_ratio import LEVEL, check_association
from truegauge.experiments.logs.outcomes import LogMetric
from truegauge.experiments.logs.remarks import Remark
from truegauge.experiments.logs.times import Times, periods_of
from truegauge.experiments.logs.units import Units

_FADED = 0.5  # the share of the early effect that may be left
_CLEAR = 3  # standard errors from 0, for a control's value to be a scale
_DOMINANT = 0.5
_FEWEST_FOR_DOMINANCE = 50


def changing_split(units: Units, times: Times) -> list[Remark]:
    """The arms' totals can fit the split while their units came in at different times."""
    periods = periods_of(times.entered[units.assigned], dates=times.dates)
    codes = np.searchsorted(periods.starts, times.entered, side="right") - 1
    table = units.tally(np.where(np.isnan(times.entered), -1, codes), len(periods.starts))
    found = check_association(table)
    if found is None or found.p_value >= LEVEL:
        return []
    length = times.format_length(periods.width, bare=True)
    counts = phrases.arm_sizes(dict(zip(units.arms, table[:, found.oddest], strict=True)))
    start = times.format_moment(periods.starts[found.oddest])
    sentence = (
        f"The split changes over time (χ² = {found.chi_squared:,.2f} on {found.df} degrees of freedom, "
        f"{phrases.stated(found.p_value)}). In the {length} from {start}, the new units were: "
        f"{counts}. A difference between times can then look like an effect, so test a period in "
        "which the split was steady."
    )
    return [Remark(sentence, "split_changes")]


@dataclass(frozen=True)
class _Phases:
    split: float
    early: ArmEffect
    late: ArmEffect


def fading(course: Course, measured: LogMetric, points: dict[str, list[CoursePoint]]) -> list[Remark]:
    """A warning for each arm whose clear early effect is later mostly gone. `points` are by axis."""
    arms = list(course.log.units.arms)[1:]
    splits = sum(max(len(axis.periods.starts) - 1, 0) for axis in course.axes)
    if not splits:
        return []
    # The split is chosen after a look at the effects, so alpha is shared among all that could have been.
    strict = Fixed(course.design.alpha / (splits * len(arms) * len(course.design.metrics)))
    remarks = []
    for arm in arms:
        for axis in reversed(course.axes):
            own = [point for point in points[axis.name] if point["arm"] == arm]
            phases = _find_fade(course, measured, axis, own, strict)
            if phases is not None:
                remarks.append(Remark(_fade_sentence(phases, axis, course.times, measured), "fades"))
                break
    return remarks


def _find_fade(
    course: Course, measured: LogMetric, axis: TimeAxis, points: Sequence[CoursePoint], strict: Fixed
) -> _Phases | None:
    position = _sharpest_fall(points)
    if position is None:
        return None
    first, split = axis.periods.starts[0], axis.periods.starts[position]
    # Totals and maxima compare only over equal times.
    end = 2 * split - first if measured.accumulates else math.inf
    rule = Fixed(course.design.alpha)
    early, late = (
        next(each for each in course.between(measured, axis, *span, rule) if each.arm == points[0]["arm"])
        for span in ((first, split), (split, end))
    )
    if not _has_faded(early.contrast, late.contrast, strict):
        return None
    return _Phases(split, measure(early, rule), measure(late, rule))


def _sharpest_fall(points: Sequence[CoursePoint]) -> int | None:
    """The period from which on the effect differs most from the earlier one, in the direction of 0."""
    effects = np.array([point["effect"] for point in points])
    widths = np.array([point["high"] - point["low"] for point in points])
    known = widths > 0
    weights = np.where(known, 1 / np.where(known, widths, 1) ** 2, 0)
    weighted = np.where(known, effects, 0) * weights
    best, sharpest = None, 0.0
    for position in range(1, len(points)):
        before, after = weights[:position].sum(), weights[position:].sum()
        if before and after:
            early, late = weighted[:position].sum() / before, weighted[position:].sum() / after
            fall = np.sign(early) * (early - late) / math.sqrt(1 / before + 1 / after)
            if fall > sharpest:
                best, sharpest = position, fall
    return best


def _has_faded(early: Contrast, late: Contrast, strict: Fixed) -> bool:
    """The phases count as independent, which is cautious where a unit's habits last."""
    if early.reason or late.reason:
        return False
    critical = strict.critical(min(early.df, late.df), 0)
    if abs(early.change) <= critical * math.sqrt(early.variance):
        return False
    expected, variance = early.change, early.variance + late.variance
    if 0 <= late.control < early.control and early.control > _CLEAR * math.sqrt(early.control_variance):
        # Where the control itself tails off, as purchases do after an e-mail, a steady lift shrinks with it.
        shrink, lift = late.control / early.control, early.treated / early.control
        expected *= shrink
        variance = late.treated_variance + lift**2 * late.control_variance
        variance += shrink**2 * (early.treated_variance + lift**2 * early.control_variance)
    fall = math.copysign(1, early.change) * (expected - late.change)
    return fall > max(critical * math.sqrt(variance), (1 - _FADED) * abs(expected))


def _fade_sentence(phases: _Phases, axis: TimeAxis, times: Times, measured: LogMetric) -> str:
    length = times.format_length(phases.split - axis.periods.starts[0], bare=True)
    early = f"before {times.format_moment(phases.split)}"
    if axis.name == "exposure":
        early = f"in a unit's first {length}"
    late = f"in the next {length}" if measured.accumulates else "after that"
    return (
        f"The effect of {phases.early.arm} on {measured.name} fades: it is {phrases.size(phases.early)} "
        f"{early}, and {phrases.size(phases.late)} {late}. Expect the later effect to last, not the average."
    )


def refuse_wide_margins(effects: Sequence[ArmEffect]) -> None:
    """A margin of 2 on a rate was meant as two points or 2%, and holds whatever happens."""
    for each in effects:
        if each.proportion and (each.margin or 0) >= 1:
            raise InputError(
                f"{each.metric} is a rate, so its margin of {each.margin:g} allows any loss.",
                "Write 0.02 for two points, or 2% for that share of the control's rate.",
            )


def dominant_units(measured: LogMetric, units: Units) -> list[Remark]:
    """One unit that holds most of an arm's variance decides the interval, and often the effect too."""
    if not isinstance(measured.sample, UnitSample):
        return []
    remarks = []
    control, other, *_ = units.arms
    for arm, members in units.arms.items():
        own = measured.sample.take(members)
        if own.support < _FEWEST_FOR_DOMINANCE or own.binary:
            continue
        squares = own.residuals(own.value) ** 2
        largest = int(squares.argmax())
        if squares[largest] <= _DOMINANT * squares.sum() or np.count_nonzero(own.top) < 2:
            continue
        rest = own.take(np.delete(np.arange(own.units), largest))
        if arm == control:
            treated, without = other, contrast(rest, measured.sample.take(units.arms[other]))
        else:
            treated, without = arm, contrast(measured.sample.take(units.arms[control]), rest)
        sentence = (
            f"One unit holds {squares[largest] / squares.sum():.0%} of the variance of {measured.name} in "
            f"{arm}. Without it, the change for {treated} is {without.change:+.3g}. "
            "Check that unit, and consider a cap or a quantile."
        )
        remarks.append(Remark(sentence, "outlier"))
    return remarks
