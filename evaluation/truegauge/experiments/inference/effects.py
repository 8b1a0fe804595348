"""From contrasts to intervals and verdicts, and from those to the outcome of an arm and of a whole test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from truegauge.arrays import Ints
from truegauge.config.experiments import Criteria, absolute
from truegauge.experiments.inference.contrast import AnySample, Contrast, contrast
from truegauge.experiments.inference.rules import Fixed, StoppingRule

EffectVerdict = Literal["better", "non_inferior", "worse", "inconclusive", "invalid"]

# The effect, in standard deviations of a unit, that an open-ended test is tuned to unless told one.
DEFAULT_EFFECT = 0.1
_Z_POWER = 0.8416  # 80%

ArmOutcome = Literal["won", "lost", "guardrail", "invalid", "inconclusive"]


@dataclass(frozen=True, kw_only=True)
class EffectFigures:
    """One arm against the control on one metric. `effect` is arm minus control."""

    metric: str
    arm: str
    control_value: float
    arm_value: float
    effect: float
    low: float = math.nan
    high: float = math.nan
    relative: float = math.nan
    relative_low: float = math.nan
    relative_high: float = math.nan
    p_value: float = math.nan
    adjusted_p_value: float = math.nan
    lower_is_better: bool = False
    proportion: bool = False
    method: str = ""
    reason: str = ""  # why there is no test


@dataclass(frozen=True, kw_only=True)
class ArmEffect(EffectFigures):
    """The effect on all units, with its verdict."""

    verdict: EffectVerdict = "inconclusive"
    guardrail: Literal["held", "broken", "undecided"] | None = None
    margin: float | None = None  # of a guardrail, or of a goal to be no worse
    margin_p_value: float | None = None  # for such a goal: against a loss of just the margin, adjusted
    detectable: float | None = None  # the change that `more_units` would find
    more_units: int | None = None

    @property
    def gain(self) -> tuple[float, float]:
        """The interval, turned so that more is better."""
        return (-self.high, -self.low) if self.lower_is_better else (self.low, self.high)

    @property
    def seen_gain(self) -> float:
        """The effect, turned in the same way."""
        return -self.effect if self.lower_is_better else self.effect


@dataclass(frozen=True)
class Question:
    """One comparison that a test asks for."""

    metric: str
    arm: str
    contrast: Contrast
    lower_is_better: bool = False
    margin: float | str | None = None
    minimum_effect: float | str | None = None
    guardrail: bool = False


def ask(metric: str, arm: str, found: Contrast, criteria: Criteria, *, first: bool) -> Question:
    """An amount in a metric's own units is for the `first` metric; a percentage fits them all."""
    question = Question(metric, arm, found, metric in criteria.lower_is_better)
    if metric in criteria.guardrails:
        return replace(question, margin=criteria.guardrails[metric], guardrail=True)
    margin, minimum = (
        amount if first or isinstance(amount, str) else None
        for amount in (criteria.margin, criteria.minimum_effect)
    )
    # A test of non-inferiority has to tell a loss of the margin from none.
    return replace(question, margin=margin, minimum_effect=minimum or margin)


def questions_on(
    metric: str,
    sample: AnySample,
    arms: dict[str, Ints],
    criteria: Criteria,
    rule: StoppingRule,
    *,
    first: bool,
) -> list[Question]:
    """Each arm against the first of `arms`."""
    (_, control_units), *others = arms.items()
    control = sample.take(control_units)
    fixed_alpha = rule.alpha if isinstance(rule, Fixed) else None
    found = {arm: contrast(control, sample.take(members), fixed_alpha=fixed_alpha) for arm, members in others}
    return [ask(metric, arm, each, criteria, first=first) for arm, each in found.items()]


def measure(question: Question, rule: StoppingRule) -> ArmEffect:
    """The intervals and the p-value, before any correction."""
    found = question.contrast
    change = found.change
    effect = ArmEffect(
        metric=question.metric,
        arm=question.arm,
        control_value=found.control,
        arm_value=found.treated,
        effect=change,
        relative=change / abs(found.control) if found.control else math.nan,
        lower_is_better=question.lower_is_better,
        proportion=found.proportion,
        guardrail="undecided" if question.guardrail else None,
        margin=None if question.margin is None else absolute(question.margin, found.control),
        method=found.method,
        reason=found.reason,
    )
    if found.reason:
        return effect
    intervals, p_value = found.intervals, found.p_value
    if intervals is None:
        error, prior = math.sqrt(found.variance), _prior(question)
        critical = rule.critical(found.df, prior)
        if math.isinf(critical):
            return replace(effect, reason="it is too early for a sequential test to tell anything")
        if found.quantiles is None:
            t = change / error
            intervals = change - critical * error, change + critical * error, *_fieller(found, critical)
        else:
            t, intervals = found.quantiles.t(), found.quantiles.intervals(critical)
        if math.isinf(intervals[1] - intervals[0]):
            return replace(effect, reason="too few units lie beyond the quantile to bound it")
        if p_value is None:
            p_value = rule.p_value(t, found.df, prior)
    assert p_value is not None
    low, high, least, most = intervals
    return replace(effect, low=low, high=high, relative_low=least, relative_high=most, p_value=p_value)


def _minimum(question: Question) -> float:
    return absolute(question.minimum_effect or 0.0, question.contrast.control)


def _prior(question: Question) -> float:
    found = question.contrast
    if _minimum(question) and found.variance:
        return _minimum(question) ** 2 / found.variance
    return DEFAULT_EFFECT**2 * found.size


def _fieller(found: Contrast, critical: float) -> tuple[float, float]:
    """The relative interval. It leaves out 0 exactly when the absolute one does."""
    if not found.control:
        return math.nan, math.nan
    ratio = found.treated / found.control
    g0, g1 = (v * (critical / found.control) ** 2 for v in (found.control_variance, found.treated_variance))
    if g0 >= 1:  # the control's value may be 0
        return math.nan, math.nan
    half = math.sqrt(g0 * ratio**2 + g1 * (1 - g0))
    low, high = (ratio - half) / (1 - g0) - 1, (ratio + half) / (1 - g0) - 1
    return (low, high) if found.control > 0 else (-high, -low)


def judge(
    questions: Sequence[Question],
    rule: StoppingRule,
    *,
    alpha: float,
    correction: str,
    units: int = 0,
    valid: bool = True,
) -> tuple[ArmEffect, ...]:
    """Metrics are corrected as one family, and guardrails as another.

    Given the `units` so far, an inconclusive effect or an undecided guardrail says how many more it needs.
    """
    effects = [measure(question, rule) for question in questions]
    goals = [at for at, question in enumerate(questions) if not question.guardrail]
    guardrails = [at for at, question in enumerate(questions) if question.guardrail]
    for family in (goals, guardrails):
        adjusted = adjust([effects[at].p_value for at in family], correction)
        for at, p_value in zip(family, adjusted, strict=True):
            effects[at] = replace(effects[at], adjusted_p_value=p_value)
    with_margin = [at for at in goals if questions[at].margin is not None]
    adjusted = adjust([_margin_p_value(effects[at], questions[at], rule) for at in with_margin], correction)
    for at, p_value in zip(with_margin, adjusted, strict=True):
        effects[at] = replace(effects[at], margin_p_value=p_value)
    if not valid:
        return tuple(replace(effect, verdict="invalid") for effect in effects)

    effects = [_decide(effect, alpha) for effect in effects]
    for at in goals:
        if units and effects[at].verdict == "inconclusive" and not effects[at].reason:
            strictest = replace(rule, alpha=alpha if correction == "none" else alpha / len(goals))
            effects[at] = _with_units_needed(effects[at], questions[at], strictest, units)
    for at in guardrails:
        if units and effects[at].guardrail == "undecided" and not effects[at].reason:
            effects[at] = _with_units_needed(effects[at], questions[at], rule, units)
    return tuple(effects)


def _margin_p_value(effect: ArmEffect, question: Question, rule: StoppingRule) -> float:
    """The error is read off the interval's nearer side, so that the two agree however it was made."""
    if effect.reason:
        return math.nan
    assert effect.margin is not None
    worst, best = effect.gain
    room = effect.seen_gain + effect.margin
    reach = effect.seen_gain - worst if room > 0 else best - effect.seen_gain
    if not reach:
        return float(not room)
    df, prior = question.contrast.df, _prior(question)
    return rule.p_value(rule.critical(df, prior) * room / reach, df, prior)


def adjust(p_values: list[float], correction: str) -> list[float]:
    """The p-values, adjusted by Holm, Benjamini and Hochberg ("fdr"), Bonferroni, or not at all."""
    if len(p_values) < 2 or correction == "none":
        return p_values
    # A comparison without a test still counts: it may have one at the next look.
    counted = np.nan_to_num(p_values, nan=1.0)
    order, count = np.argsort(counted), len(counted)
    ranked, rank = counted[order], np.arange(count)
    if correction == "holm":
        ranked = np.maximum.accumulate(ranked * (count - rank))
    elif correction == "fdr":
        ranked = np.minimum.accumulate((ranked * count / (rank + 1))[::-1])[::-1]
    else:
        ranked = ranked * count
    adjusted = np.minimum(ranked, 1)[np.argsort(order)]
    return [p if math.isnan(p) else float(new) for p, new in zip(p_values, adjusted, strict=True)]


def _decide(effect: ArmEffect, alpha: float) -> ArmEffect:
    if effect.reason:
        return effect
    verdict = _verdict(effect, alpha)
    guardrail = effect.guardrail
    if guardrail is not None and effect.margin is not None:
        worst, best = effect.gain
        if worst >= -effect.margin:
            guardrail = "held"
        elif best < -effect.margin and verdict == "worse":
            guardrail = "broken"
    return replace(effect, verdict=verdict, guardrail=guardrail)


def _verdict(effect: ArmEffect, alpha: float) -> EffectVerdict:
    worst, best = effect.gain
    differs = effect.adjusted_p_value < alpha
    if differs and worst > 0:
        return "better"
    if effect.margin is None or effect.margin_p_value is None:
        return "worse" if differs and best < 0 else "inconclusive"
    # With a goal to be no worse, a loss counts only beyond the margin.
    if effect.margin_p_value < alpha and worst > -effect.margin:
        return "non_inferior"
    if effect.margin_p_value < alpha and best < -effect.margin:
        return "worse"
    return "inconclusive"


def _with_units_needed(effect: ArmEffect, question: Question, rule: StoppingRule, units: int) -> ArmEffect:
    """The effect, with the units for 80% power at the minimum effect, or else at the effect seen."""
    tiny = (effect.high - effect.low) / 4
    if effect.margin is not None:
        target = max(abs(effect.seen_gain + effect.margin), tiny)
    elif _minimum(question):
        target = _minimum(question)
        if -target < effect.low and effect.high < target:
            return replace(effect, detectable=target, more_units=0)
    else:
        target = max(abs(effect.effect), tiny)
    found = question.contrast
    if not found.variance or not target:
        return effect
    growth = 1.0
    while growth < 1e12:
        critical = rule.critical(found.df * growth, _prior(question) * growth)
        growth *= 1.05
        if (critical + _Z_POWER) ** 2 * found.variance / growth <= target**2:
            break
    return replace(effect, detectable=target, more_units=math.ceil(float(f"{units * (growth - 1):.2g}")))


def figures(effects: Sequence[ArmEffect]) -> dict[str, float]:
    """The defined numbers, flat, as METRIC/ARM/NAME."""
    names = ("control_value", "arm_value", "effect", "low", "high", "adjusted_p_value")
    flat = {f"{e.metric}/{e.arm}/{name}": getattr(e, name) for e in effects for name in names}
    return {name: value for name, value in flat.items() if math.isfinite(value)}


def arm_outcome(effects: Sequence[ArmEffect]) -> ArmOutcome:
    """An arm wins when it reaches the goal, no metric is worse, and every guardrail is known to hold.

    The goal is to be better on some metric or, with a margin, no worse on each that has one.
    """
    verdicts = {effect.verdict for effect in effects if effect.guardrail is None}
    guardrails = {effect.guardrail for effect in effects}
    if "invalid" in verdicts:
        return "invalid"
    if "broken" in guardrails:
        return "guardrail"
    if "worse" in verdicts:
        return "lost"
    return "won" if reached_goal(effects) and "undecided" not in guardrails else "inconclusive"


def reached_goal(effects: Sequence[ArmEffect]) -> bool:
    goals = [effect for effect in effects if effect.guardrail is None]
    with_margin = {effect.verdict for effect in goals if effect.margin is not None}
    if with_margin:
        return with_margin <= {"better", "non_inferior"}
    return any(effect.verdict == "better" for effect in goals)


def by_arm(effects: Sequence[ArmEffect]) -> dict[str, list[ArmEffect]]:
    arms: dict[str, list[ArmEffect]] = {}
    for effect in effects:
        arms.setdefault(effect.arm, []).append(effect)
    return arms


def overall_outcome(effects: Sequence[ArmEffect]) -> ArmOutcome:
    outcomes = {arm_outcome(own) for own in by_arm(effects).values()}
    order: tuple[ArmOutcome, ...] = ("invalid", "won", "inconclusive", "guardrail", "lost")
    return next(outcome for outcome in order if outcome in outcomes)


def settled(effects: Sequence[ArmEffect]) -> bool:
    """Whether an arm has won, or every arm has lost or has had the minimum effect ruled out."""
    return overall_outcome(effects) != "inconclusive" or all(
        arm_outcome(own) != "inconclusive" or all(e.more_units == 0 for e in own if e.guardrail is None)
        for own in by_arm(effects).values()
    )
