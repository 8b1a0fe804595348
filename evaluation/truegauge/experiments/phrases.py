"""Effects as figures, sentences and tables."""

import math
from collections.abc import Mapping, Sequence

from truegauge.experiments.inference.effects import ArmEffect, EffectFigures
from truegauge.experiments.inference.sample_ratio import SampleRatio
from truegauge.wording import alike, number, percent


def level(effect: EffectFigures, value: float) -> str:
    return f"{number(100 * value)}%" if effect.proportion and math.isfinite(value) else number(value)


def change(effect: EffectFigures, value: float, sign: str = "+") -> str:
    """Proportions change by percentage points."""
    if not math.isfinite(value):
        return "undefined"
    value *= 100 if effect.proportion else 1
    return f"{value:{sign},.0f}" if abs(value) >= 999.5 else f"{value:{sign}.3g}"


def amount(effect: EffectFigures, value: float, sign: str = "") -> str:
    points = " points" if effect.proportion and math.isfinite(value) else ""
    return change(effect, value, sign) + points


def relative(share: float) -> str:
    return percent(share, 1, "+")


def arm_sizes(units: Mapping[str, float]) -> str:
    return ", ".join(f"{arm} {count:,.0f}" for arm, count in units.items())


def probability(value: float) -> str:
    if math.isnan(value):
        return "undefined"
    return "< 0.0001" if value < 1e-4 else f"{value:.2g}"


def stated(value: float, name: str = "p") -> str:
    return f"{name} {'' if value < 1e-4 else '= '}{probability(value)}"


def interval(effect: EffectFigures) -> str:
    return " to ".join(_ends(effect))


def _ends(effect: EffectFigures) -> list[str]:
    scale = 100 if effect.proportion else 1
    return alike(effect.low * scale, effect.high * scale, digits=3, sign="+")


def size(effect: EffectFigures) -> str:
    return f"{amount(effect, effect.effect, '+')} ({interval(effect)})"


def sentence(effect: ArmEffect, control: str) -> str:
    pair = f"{effect.arm} against {control} on {effect.metric}"
    if effect.verdict == "invalid":
        return f"No verdict for {pair}: the sample ratio check failed."
    if effect.reason:
        return f"No test of {pair}: {effect.reason}."
    if effect.guardrail is not None:
        return _guardrail_sentence(effect)
    if effect.margin is not None and effect.verdict != "better":
        return _margin_sentence(effect, control)
    evidence = f"{_values(effect)}, {_p_value(effect)}"
    if effect.verdict != "inconclusive":
        return f"{effect.arm} is {effect.verdict} than {control} on {effect.metric}: {evidence}."
    return f"No clear difference for {pair}: {evidence}. {_ruled_out(effect)}{_needed(effect)}"


def _values(effect: ArmEffect) -> str:
    new, old = level(effect, effect.arm_value), level(effect, effect.control_value)
    return f"{new} against {old}, a change of {size(effect)}"


def _p_value(effect: ArmEffect) -> str:
    corrected = effect.adjusted_p_value != effect.p_value
    return stated(effect.adjusted_p_value, "adjusted p" if corrected else "p")


def with_margin(guardrail: ArmEffect) -> str:
    assert guardrail.margin is not None
    return f"{guardrail.metric} (margin {amount(guardrail, guardrail.margin)})"


def _guardrail_sentence(effect: ArmEffect) -> str:
    assert effect.guardrail is not None
    state = {"held": "holds", "broken": "is broken", "undecided": "is not yet known to hold"}[
        effect.guardrail
    ]
    evidence = _values(effect)
    if effect.verdict != "inconclusive":
        moved = f"{'rose' if effect.effect > 0 else 'fell'} by {amount(effect, abs(effect.effect))}"
        share = f" or {abs(effect.relative):,.1%}" if math.isfinite(effect.relative) else ""
        old, new = level(effect, effect.control_value), level(effect, effect.arm_value)
        evidence = f"it {moved} ({interval(effect)}){share}, from {old} to {new}"
    claimed = f"The guardrail {with_margin(effect)} {state} for {effect.arm}: {evidence}, {_p_value(effect)}."
    return claimed + _to_settle(effect)


def _to_settle(effect: ArmEffect) -> str:
    if not (effect.more_units and effect.detectable):
        return _needed(effect)
    return f" Settling it would take about {effect.more_units:,} more units."


def _margin_sentence(effect: ArmEffect, control: str) -> str:
    assert effect.margin is not None and effect.margin_p_value is not None
    claim = {
        "non_inferior": f"is no worse than {control} on {effect.metric}, within",
        "worse": f"is worse than {control} on {effect.metric}, by more than",
        "inconclusive": f"is not yet known to be no worse than {control} on {effect.metric}, within",
    }[effect.verdict]
    claimed = (
        f"{effect.arm} {claim} the margin of {amount(effect, effect.margin)}: {_values(effect)}, "
        f"{stated(effect.margin_p_value)} against the margin."
    )
    if effect.verdict != "worse" and effect.gain[1] < 0:
        claimed += " The interval does show some loss."
    return claimed + _to_settle(effect)


def _ruled_out(effect: ArmEffect) -> str:
    worst, best = effect.gain
    if worst > 0 or best < 0:
        kind, most = ("gain", best) if worst > 0 else ("loss", -worst)
        return f"That falls short of significance. A {kind} above {amount(effect, most)} is ruled out."
    return f"A gain above {amount(effect, best)} and a loss above {amount(effect, -worst)} are ruled out."


def _needed(effect: ArmEffect) -> str:
    if effect.more_units is None:
        return ""
    if effect.detectable is None:
        return f" The plan has {effect.more_units:,} more units to go."
    sought = amount(effect, effect.detectable)
    if not effect.more_units:
        return f" That is less than the {sought} worth finding, so no more units are needed."
    return f" Finding a change of {sought} would take about {effect.more_units:,} more units."


def mismatch(srm: SampleRatio, units: Mapping[str, int]) -> str:
    counts = ", ".join(
        f"{arm} has {count:,} (planned {srm.expected[arm]:.1%})" for arm, count in units.items()
    )
    return (
        f"The test is invalid: the arms did not get their shares of the units. {counts}; "
        f"{stated(srm.p_value)}. Look for a fault in assignment or logging, or give the intended split."
    )


def status(effect: ArmEffect) -> str:
    guarded = effect.guardrail is not None and effect.verdict != "invalid"
    return f"guardrail {effect.guardrail}" if guarded else effect.verdict.replace("_", "-")


def table(effects: Sequence[ArmEffect]) -> list[list[str]]:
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
            amount(e, e.effect, "+") + _between(*_ends(e)),
            relative(e.relative) + _between(relative(e.relative_low), relative(e.relative_high)),
            *map(probability, (e.p_value, e.adjusted_p_value)[: len(p_values)]),
            status(e),
        ]
        for e in effects
    ]
    return [header, *rows]


def _between(low: str, high: str) -> str:
    return "" if low == "undefined" else f"\n{low} to {high}"
