"""The note that an analyst would send: the decision, its size, the guardrails, for whom, and any doubt."""

import math
from collections.abc import Sequence

from truegauge.experiments import phrases
from truegauge.experiments.inference.effects import (
    ArmEffect,
    arm_outcome,
    by_arm,
    overall_outcome,
    reached_goal,
)
from truegauge.experiments.logs.remarks import DOUBTS, Remark
from truegauge.experiments.segments import Interaction, SegmentEffect, UnitSegment
from truegauge.wording import enumerated, inflected

_MOST_NAMED = 3


def decision(
    effects: Sequence[ArmEffect], control: str, *, finished: bool, warnings: Sequence[Remark]
) -> str:
    """What to do, and why, without figures."""
    outcome, arms = overall_outcome(effects), by_arm(effects)
    if outcome == "invalid":
        return "Do not use this result: the sample ratio check failed."
    doubts = enumerated(list(dict.fromkeys(DOUBTS[str(each.kind)] for each in warnings))) if warnings else ""
    if outcome == "won":
        best, *others = winners(effects)
        claim = _claim(arms[best], control)
        if doubts:
            return f"Look closer before you ship {best}: it {claim}, but {doubts}."
        also = f" {enumerated(others)} also won." if others else ""
        return f"Ship {best}: it {claim}.{also}"

    # Of many arms, those that did nothing go unnamed.
    telling = [arm for arm, own in arms.items() if arm_outcome(own) != "inconclusive" or reached_goal(own)]
    named = telling if len(arms) > 1 else list(arms)
    reasons = [f"{arm} {_shortfall(arms[arm], control)}" for arm in named[:_MOST_NAMED]]
    if len(reasons) < len(arms):
        reasons.append("no other arm has been shown to win")
    if any(each.kind == "segment_harm" for each in warnings):
        reasons.append(DOUBTS["segment_harm"])
    why = "; ".join(reasons)
    if outcome != "inconclusive":
        return f"Keep {control}: {why}."
    return f"Keep {control} for now: {why}." if finished else f"Do not decide yet: {why}."


def winners(effects: Sequence[ArmEffect]) -> list[str]:
    """The arms that win, the best first: by the first metric on which one of them is better."""
    won = [arm for arm, own in by_arm(effects).items() if arm_outcome(own) == "won"]
    goals = [each for each in effects if each.arm in won and not each.guardrail and not each.reason]
    deciding = sorted(goals, key=lambda each: each.verdict != "better")[:1]
    gains = {each.arm: each.seen_gain for each in goals if each.metric == deciding[0].metric}
    return sorted(won, key=lambda arm: -gains.get(arm, -math.inf))


def _metrics(own: Sequence[ArmEffect], verdict: str) -> str:
    """The goals on which an arm has this verdict."""
    names = [each.metric for each in own if each.verdict == verdict and not each.guardrail]
    return enumerated(names) if names else ""


def _guardrails(own: Sequence[ArmEffect], state: str) -> str:
    names = [each.metric for each in own if each.guardrail == state]
    return f"the {inflected(len(names), 'guardrail')} {enumerated(names)}"


def _claim(own: Sequence[ArmEffect], control: str) -> str:
    better = _metrics(own, "better")
    if not better:
        return f"is no worse than {control}, within the margin"
    return f"beats {control} on {better}" if len(own) > 1 else f"beats {control}"


def _shortfall(own: Sequence[ArmEffect], control: str) -> str:
    outcome = arm_outcome(own)
    better = _metrics(own, "better")
    though = f", though it is better on {better}" if better else ""
    if outcome == "guardrail":
        return f"breaks {_guardrails(own, 'broken')}{though}"
    if outcome == "lost":
        return f"is worse than {control} on {_metrics(own, 'worse')}{though}"
    if reached_goal(own):
        return f"reaches the goal, but is not yet known to hold {_guardrails(own, 'undecided')}"
    if all(effect.reason for effect in own):
        return "cannot be tested"
    goal = f"beat {control}" if own[0].margin is None else "stay within the margin"
    harmed = [each.metric for each in own if each.guardrail == "undecided" and each.verdict == "worse"]
    return f"has not been shown to {goal}" + (f", and is worse on {enumerated(harmed)}" if harmed else "")


def next_step(effects: Sequence[ArmEffect], control: str, *, finished: bool, units: int) -> str:
    """For a valid test without warnings."""
    outcome = overall_outcome(effects)
    if not finished:
        return "Let the test run, and analyse it again when more units have come."
    if outcome == "won":
        return f"End the test, and roll {winners(effects)[0]} out."
    if outcome != "inconclusive":
        return f"End the test, and move every unit back to {control}."
    for own in by_arm(effects).values():
        if reached_goal(own) and arm_outcome(own) == "inconclusive":
            # Adding units to a test that has had its last look would spoil its error rate.
            more = max(each.more_units or 0 for each in own if each.guardrail)
            size = (
                f"a new test with about {float(f'{units + more:.2g}'):,.0f} units"
                if more
                else "a larger test"
            )
            return (
                f"To settle {_guardrails(own, 'undecided')}, run {size}. Or ship {own[0].arm}, if you can "
                "bear the worst loss that the interval allows."
            )
    return "End the test. `truegauge power` says how many units a smaller effect would need."


def worst_first(effects: Sequence[ArmEffect]) -> list[ArmEffect]:
    """Losses, then open guardrails, then gains, and the rest as they were."""
    return sorted(
        effects,
        key=lambda each: (
            each.guardrail != "broken",
            each.verdict != "worse",
            each.guardrail != "undecided",
            each.verdict != "better",
        ),
    )


def advice(finished: bool) -> str:
    return "The test can stop." if finished else "The test should go on."


def deciding_sentences(effects: Sequence[ArmEffect], control: str) -> list[str]:
    """The sentences on the metrics that decide each arm's outcome, and on every guardrail."""
    sentences = []
    for arm, own in by_arm(effects).items():
        goals = [effect for effect in own if effect.guardrail is None]
        deciding = [e for e in goals if e.verdict != "inconclusive" or e.margin is not None] or goals[:1]
        quiet = [effect for effect in own if _holds_quietly(effect)]
        guarding = [effect for effect in own if effect.guardrail and effect not in quiet]
        sentences += [phrases.sentence(effect, control) for effect in worst_first(deciding + guarding)]
        names = [phrases.with_margin(effect) for effect in quiet]
        if names:
            guardrails, hold = inflected(len(names), "guardrail"), inflected(len(names), "holds", "hold")
            sentences.append(f"The {guardrails} {enumerated(names)} {hold} for {arm}.")
    return sentences


def other_sentences(effects: Sequence[ArmEffect], control: str) -> list[str]:
    """The sentences on the effects that `deciding_sentences` does not mention."""
    deciding = deciding_sentences(effects, control)
    every = [phrases.sentence(effect, control) for effect in effects if not _holds_quietly(effect)]
    return [sentence for sentence in every if sentence not in deciding]


def _holds_quietly(effect: ArmEffect) -> bool:
    return effect.guardrail == "held" and effect.verdict != "worse"


def best_of_winners(effects: Sequence[ArmEffect]) -> list[str]:
    """A sentence on the arm that did best, if several win."""
    won = winners(effects)
    if len(won) < 2:
        return []
    return [f"{won[0]} did best, though the arms are tested only against the control."]


def for_whom(segments: Sequence[SegmentEffect], interactions: Sequence[Interaction]) -> list[str]:
    """Sentences on where the effects differ between segments, or that they have not been shown to."""
    sentences = []
    for found in interactions:
        if found.differs:
            own = [each for each in segments_of(found, segments) if not each.reason and not each.srm.failed]
            # The extremes of small segments are mostly noise, so the intervals choose which to name.
            least, most = min(own, key=lambda each: each.high), max(own, key=lambda each: each.low)
            ends = ", and ".join(
                f"{phrases.size(each)} where {each.column} is {each.value}" for each in (least, most)
            )
            sentences.append(
                f"The effect of {found.arm} on {found.metric} differs by {found.column} "
                f"({phrases.stated(found.adjusted_p_value, 'adjusted p')}): {ends}."
            )
    differing = {found.column for found in interactions if found.differs}
    tested = dict.fromkeys(found.column for found in interactions if not found.reason)
    alike = [column for column in tested if column not in differing]
    if alike:
        sentences.append(f"No effect has been shown to differ by {enumerated(alike, 'or')}.")
    return sentences


def segments_of(found: Interaction, segments: Sequence[SegmentEffect]) -> list[SegmentEffect]:
    wanted = found.column, found.metric, found.arm
    return [each for each in segments if (each.column, each.metric, each.arm) == wanted]


def segment_remarks(
    segments: Sequence[UnitSegment], effects: Sequence[SegmentEffect], overall: Sequence[ArmEffect]
) -> list[Remark]:
    """Segments whose split is off, and findings that go against the overall verdict."""
    remarks = []
    failed = [
        f"{each.column} is {each.value} ({phrases.arm_sizes(each.units)})"
        for each in segments
        if each.srm.failed
    ]
    if failed:
        sentence = (
            f"The sample ratio check fails where {_some(failed)}. The arms are not comparable there: "
            "look for a fault in assignment or logging, or a column that the arm can change."
        )
        remarks.append(Remark(sentence, "segment_split"))
    for whole in overall:
        own = [each for each in effects if (each.metric, each.arm) == (whole.metric, whole.arm)]
        harmed = [_placed(each) for each in own if _beyond_margin(each, whole)]
        helped = [_placed(each) for each in own if each.finding == "gain"]
        # A guardrail may be worse overall and still hold.
        known = whole.guardrail == "broken" if whole.guardrail else whole.verdict == "worse"
        if harmed and not known:
            remarks.append(Remark(f"{whole.arm} harms {whole.metric} where {_some(harmed)}.", "segment_harm"))
        if helped and whole.verdict != "better" and whole.guardrail is None:
            sentence = f"{whole.arm} improves {whole.metric} where {_some(helped)}."
            remarks.append(Remark(f"{sentence} Confirm that in a new test before acting on it."))
    return remarks


def _beyond_margin(segment: SegmentEffect, whole: ArmEffect) -> bool:
    return segment.finding == "harm" and abs(segment.effect) > (whole.margin or 0)


def _placed(each: SegmentEffect) -> str:
    return f"{each.column} is {each.value}, by {phrases.size(each)}"


def _some(places: Sequence[str]) -> str:
    named = "; where ".join(places[:_MOST_NAMED])
    left = len(places) - _MOST_NAMED
    return f"{named}; and in {left} more" if left > 0 else named


def segment_table(segments: Sequence[SegmentEffect]) -> list[list[str]]:
    """A header, and a row for each of one column's segments."""
    header = [segments[0].column, "units", "control", "change", "interval", "adjusted p", "finding"]
    rows = [
        [
            each.value,
            f"{sum(each.units.values()):,}",
            phrases.level(each, each.control_value),
            phrases.amount(each, each.effect, "+"),
            "undefined" if each.reason else phrases.interval(each),
            phrases.probability(each.adjusted_p_value),
            "split is off" if each.srm.failed else each.reason or each.finding or "",
        ]
        for each in segments
    ]
    return [header, *rows]


def interaction_sentence(found: Interaction) -> str:
    subject = f"{found.arm} on {found.metric}"
    if found.reason:
        return f"No test that the effect of {subject} differs by {found.column}: {found.reason}."
    claim = "differs" if found.differs else "has not been shown to differ"
    evidence = phrases.stated(found.adjusted_p_value, "adjusted p")
    return f"The effect of {subject} {claim} by {found.column} ({evidence})."
