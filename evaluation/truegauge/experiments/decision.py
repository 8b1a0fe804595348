"""From the verdicts on single metrics to the outcome of an arm and of a whole test."""

from collections.abc import Sequence
from typing import Literal

from truegauge.experiments.effects import Effect

Outcome = Literal["won", "lost", "guardrail", "invalid", "inconclusive"]


def arm_outcome(effects: Sequence[Effect]) -> Outcome:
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


def reached_goal(effects: Sequence[Effect]) -> bool:
    goals = [effect for effect in effects if effect.guardrail is None]
    with_margin = {effect.verdict for effect in goals if effect.margin is not None}
    if with_margin:
        return with_margin <= {"better", "non_inferior"}
    return any(effect.verdict == "better" for effect in goals)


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
