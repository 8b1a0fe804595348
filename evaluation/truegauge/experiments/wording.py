"""Effects and outcomes as sentences."""

import math
from collections.abc import Mapping, Sequence

from truegauge.experiments.effects import Effect, arm_outcome, by_arm
from truegauge.experiments.sample_ratio import SampleRatio
from truegauge.result import number


def level(effect: Effect, value: float) -> str:
    return f"{number(100 * value)}%" if effect.proportion and math.isfinite(value) else number(value)


def change(effect: Effect, value: float, sign: str = "+") -> str:
    """Proportions change by percentage points."""
    if not math.isfinite(value):
        return "undefined"
    value *= 100 if effect.proportion else 1
    return f"{value:{sign},.0f}" if abs(value) >= 999.5 else f"{value:{sign}.3g}"


def amount(effect: Effect, value: float, sign: str = "") -> str:
    points = " points" if effect.proportion and math.isfinite(value) else ""
    return change(effect, value, sign) + points


def percent(value: float) -> str:
    return f"{value:+,.1%}" if math.isfinite(value) else "undefined"


def probability(value: float) -> str:
    return "undefined" if math.isnan(value) else "< 0.0001" if value < 1e-4 else f"{value:.2g}"


def stated(value: float, name: str = "p") -> str:
    return f"{name} {'' if value < 1e-4 else '= '}{probability(value)}"


def sentence(effect: Effect, control: str) -> str:
    pair = f"{effect.arm} against {control} on {effect.metric}"
    if effect.verdict == "invalid":
        return f"No verdict for {pair}: the sample ratio check failed."
    if effect.reason:
        return f"No test of {pair}: {effect.reason}."
    corrected = effect.adjusted_p_value != effect.p_value
    evidence = (
        f"{level(effect, effect.arm_value)} against {level(effect, effect.control_value)}, a change of "
        f"{amount(effect, effect.effect, '+')} "
        f"({change(effect, effect.low)} to {change(effect, effect.high)}), "
        f"{stated(effect.adjusted_p_value, 'adjusted p' if corrected else 'p')}"
    )
    if effect.margin is not None:
        state = {"held": "holds", "broken": "is broken"}.get(
            str(effect.guardrail), "is not yet known to hold"
        )
        margin = amount(effect, effect.margin)
        return f"The guardrail {effect.metric} (margin {margin}) {state} for {effect.arm}: {evidence}."
    if effect.verdict != "inconclusive":
        return f"{effect.arm} is {effect.verdict} than {control} on {effect.metric}: {evidence}."
    return f"No clear difference for {pair}: {evidence}. {_ruled_out(effect)}{_needed(effect)}"


def _ruled_out(effect: Effect) -> str:
    worst, best = effect.gain
    if worst > 0 or best < 0:
        kind, size = ("gain", best) if worst > 0 else ("loss", -worst)
        return f"That falls short of significance. A {kind} above {amount(effect, size)} is ruled out."
    return f"A gain above {amount(effect, best)} and a loss above {amount(effect, -worst)} are ruled out."


def _needed(effect: Effect) -> str:
    if effect.more_units is None:
        return ""
    if effect.detectable is None:
        return f" The plan has {effect.more_units:,} more units to go."
    size = amount(effect, effect.detectable)
    if not effect.more_units:
        return f" That is less than the {size} worth finding, so no more units are needed."
    return f" Finding a change of {size} would take about {effect.more_units:,} more units."


def mismatch(srm: SampleRatio, units: Mapping[str, int]) -> str:
    counts = ", ".join(
        f"{arm} has {count:,} (planned {srm.expected[arm]:.1%})" for arm, count in units.items()
    )
    return (
        f"The test is invalid: the arms did not get their shares of the units. {counts}; "
        f"{stated(srm.p_value)}. Look for a fault in assignment or logging, or give the intended split."
    )


def conclusion(effects: Sequence[Effect], control: str) -> str:
    """For each arm, the sentences that decide its outcome."""
    said = []
    for own in by_arm(effects).values():
        goals = [effect for effect in own if effect.guardrail is None]
        decided = [effect for effect in goals if effect.verdict != "inconclusive"]
        if arm_outcome(own) == "guardrail":
            chosen = [effect for effect in own if effect.guardrail == "broken"] + decided
        elif decided:
            chosen = decided + [effect for effect in own if effect.guardrail == "undecided"]
        else:
            chosen = goals[:1]
        said += [sentence(effect, control) for effect in chosen]
    return " ".join(said)


def headline(effects: Sequence[Effect], control: str) -> str:
    """Each arm's outcome, without figures."""
    said = {
        "won": f"beats {control}",
        "lost": f"is worse than {control}",
        "guardrail": "breaks a guardrail",
        "inconclusive": f"has not been shown to beat {control}",
        "invalid": "cannot be judged: the sample ratio check failed",
    }
    return " ".join(f"{arm} {said[arm_outcome(own)]}." for arm, own in by_arm(effects).items())


def advice(finished: bool) -> str:
    return "The test can stop." if finished else "The test should go on."


def status(effect: Effect) -> str:
    guarded = effect.guardrail is not None and effect.verdict != "invalid"
    return f"guardrail {effect.guardrail}" if guarded else effect.verdict


def table(effects: Sequence[Effect]) -> list[list[str]]:
    """A header, and a row per effect."""
    corrected = any(effect.adjusted_p_value > effect.p_value for effect in effects)
    p_values = ["p", "adjusted p"] if corrected else ["p"]
    header = ["metric", "arm", "control", "value", "change", "relative", *p_values, "verdict"]
    rows = [
        [
            e.metric,
            e.arm,
            level(e, e.control_value),
            level(e, e.arm_value),
            amount(e, e.effect, "+") + _between(change(e, e.low), change(e, e.high)),
            percent(e.relative) + _between(percent(e.relative_low), percent(e.relative_high)),
            *map(probability, (e.p_value, e.adjusted_p_value)[: len(p_values)]),
            status(e),
        ]
        for e in effects
    ]
    return [header, *rows]


def _between(low: str, high: str) -> str:
    return "" if low == "undefined" else f"\n{low} to {high}"
