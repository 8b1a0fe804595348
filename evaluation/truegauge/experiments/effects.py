"""From contrasts to intervals, verdicts and the outcome of a whole test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from truegauge.config.experiments import Criteria, absolute
from truegauge.experiments.contrast import Contrast
from truegauge.experiments.rules import Rule

Verdict = Literal["better", "worse", "inconclusive", "invalid"]
Outcome = Literal["won", "lost", "guardrail", "invalid", "inconclusive"]

# The effect, in standard deviations of a unit, that an open-ended test is tuned to unless told one.
_DEFAULT_EFFECT = 0.1
_Z_POWER = 0.8416  # 80%
_CORRECTIONS = {"holm": "holm", "fdr": "fdr_bh", "bonferroni": "bonferroni"}


@dataclass(frozen=True, kw_only=True)
class Effect:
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
    verdict: Verdict = "inconclusive"
    lower_is_better: bool = False
    proportion: bool = False
    guardrail: Literal["held", "broken", "undecided"] | None = None
    margin: float | None = None
    detectable: float | None = None  # the change that `more_units` would find
    more_units: int | None = None
    method: str = ""
    reason: str = ""  # why there is no test

    @property
    def gain(self) -> tuple[float, float]:
        """The interval, turned so that more is better."""
        return (-self.high, -self.low) if self.lower_is_better else (self.low, self.high)


@dataclass(frozen=True)
class Question:
    """One comparison that a test asks for."""

    metric: str
    arm: str
    contrast: Contrast
    lower_is_better: bool = False
    margin: float | str | None = None  # set for a guardrail
    minimum_effect: float | str | None = None


def ask(metric: str, arm: str, found: Contrast, criteria: Criteria, *, first: bool) -> Question:
    """A minimum effect in a metric's own units is for the `first` metric; a percentage fits them all."""
    margin = criteria.guardrails.get(metric)
    applies = margin is None and (first or isinstance(criteria.minimum_effect, str))
    minimum = criteria.minimum_effect if applies else None
    return Question(metric, arm, found, metric in criteria.lower_is_better, margin, minimum)


def measure(question: Question, rule: Rule) -> Effect:
    """The intervals and the p-value, before any correction."""
    found = question.contrast
    change = found.treated - found.control
    effect = Effect(
        metric=question.metric,
        arm=question.arm,
        control_value=found.control,
        arm_value=found.treated,
        effect=change,
        relative=change / abs(found.control) if found.control else math.nan,
        lower_is_better=question.lower_is_better,
        proportion=found.proportion,
        guardrail=None if question.margin is None else "undecided",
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
        intervals = change - critical * error, change + critical * error, *_relative_interval(found, critical)
        p_value = rule.p_value(change / error, found.df, prior) if p_value is None else p_value
    assert p_value is not None
    low, high, least, most = intervals
    return replace(effect, low=low, high=high, relative_low=least, relative_high=most, p_value=p_value)


def _minimum(question: Question) -> float:
    return absolute(question.minimum_effect or 0.0, question.contrast.control)


def _prior(question: Question) -> float:
    found = question.contrast
    return _minimum(question) ** 2 / found.variance or _DEFAULT_EFFECT**2 * found.size


def _relative_interval(found: Contrast, critical: float) -> tuple[float, float]:
    """Fieller's interval: it leaves out 0 exactly when the absolute one does."""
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
    rule: Rule,
    *,
    alpha: float,
    correction: str,
    units: int = 0,
    valid: bool = True,
) -> tuple[Effect, ...]:
    """Metrics are corrected as one family, and guardrails as another.

    Given the `units` so far, an inconclusive effect says how many more it needs.
    """
    effects = [measure(question, rule) for question in questions]
    for guardrails in (False, True):
        family = [at for at, effect in enumerate(effects) if (effect.guardrail is not None) == guardrails]
        adjusted = _adjust([effects[at].p_value for at in family], correction)
        for at, p_value in zip(family, adjusted, strict=True):
            effect = replace(effects[at], adjusted_p_value=p_value)
            if not valid:
                effect = replace(effect, verdict="invalid")
            elif not effect.reason:
                effect = _decide(effect, alpha)
                if effect.verdict == "inconclusive" and units and not guardrails:
                    strictest = replace(rule, alpha=alpha if correction == "none" else alpha / len(family))
                    effect = _with_units_needed(effect, questions[at], strictest, units)
            effects[at] = effect
    return tuple(effects)


def _adjust(p_values: list[float], correction: str) -> list[float]:
    if len(p_values) < 2 or correction == "none":
        return p_values
    from statsmodels.stats.multitest import multipletests

    # A comparison without a test still counts: it may have one at the next look.
    counted = [1.0 if math.isnan(p) else p for p in p_values]
    adjusted = multipletests(counted, method=_CORRECTIONS[correction])[1]
    return [p if math.isnan(p) else float(new) for p, new in zip(p_values, adjusted, strict=True)]


def _decide(effect: Effect, alpha: float) -> Effect:
    worst, best = effect.gain
    if effect.adjusted_p_value < alpha and (worst > 0 or best < 0):
        effect = replace(effect, verdict="better" if worst > 0 else "worse")
    if effect.margin is not None and worst >= -effect.margin:
        return replace(effect, guardrail="held")
    if effect.margin is not None and best < -effect.margin and effect.verdict == "worse":
        return replace(effect, guardrail="broken")
    return effect


def _with_units_needed(effect: Effect, question: Question, rule: Rule, units: int) -> Effect:
    """For an 80% chance to find the minimum effect; without one, the effect seen, unless that is tiny."""
    half_width = (effect.high - effect.low) / 2
    target = _minimum(question) or max(abs(effect.effect), half_width / 2)
    if _minimum(question) and -target < effect.low and effect.high < target:
        return replace(effect, detectable=target, more_units=0)
    found = question.contrast
    if not found.variance:
        return effect
    growth = 1.0
    while growth < 1e12:
        critical = rule.critical(found.df * growth, _prior(question) * growth)
        growth *= 1.05
        if (critical + _Z_POWER) ** 2 * found.variance / growth <= target**2:
            break
    return replace(effect, detectable=target, more_units=math.ceil(float(f"{units * (growth - 1):.2g}")))


def arm_outcome(effects: Sequence[Effect]) -> Outcome:
    """An arm wins when a metric is better, none is worse, and every guardrail is known to hold."""
    verdicts = {effect.verdict for effect in effects if effect.guardrail is None}
    guardrails = {effect.guardrail for effect in effects}
    if "invalid" in verdicts:
        return "invalid"
    if "broken" in guardrails:
        return "guardrail"
    if "worse" in verdicts:
        return "lost"
    return "won" if "better" in verdicts and "undecided" not in guardrails else "inconclusive"


def by_arm(effects: Sequence[Effect]) -> dict[str, list[Effect]]:
    arms: dict[str, list[Effect]] = {}
    for effect in effects:
        arms.setdefault(effect.arm, []).append(effect)
    return arms


def overall_outcome(effects: Sequence[Effect]) -> Outcome:
    outcomes = {arm_outcome(own) for own in by_arm(effects).values()}
    order: tuple[Outcome, ...] = ("invalid", "won", "inconclusive", "guardrail", "lost")
    return next(outcome for outcome in order if outcome in outcomes)


def settled(effects: Sequence[Effect]) -> bool:
    """Whether an arm has won, or every arm has lost or has had the minimum effect ruled out."""
    return overall_outcome(effects) != "inconclusive" or all(
        arm_outcome(own) != "inconclusive" or all(e.more_units == 0 for e in own if e.guardrail is None)
        for own in by_arm(effects).values()
    )


def figures(effects: Sequence[Effect]) -> dict[str, float]:
    """The defined numbers, flat, as METRIC/ARM/NAME."""
    names = ("control_value", "arm_value", "effect", "low", "high", "adjusted_p_value")
    flat = {f"{e.metric}/{e.arm}/{name}": getattr(e, name) for e in effects for name in names}
    return {name: value for name, value in flat.items() if math.isfinite(value)}
