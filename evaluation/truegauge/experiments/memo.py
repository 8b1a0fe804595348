"""The note that an analyst would send: the decision, its size, the guardrails, for whom, and any doubt."""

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
    if outcome == "won":
        winners = [arm for arm, own in arms.items() if arm_outcome(own) == "won"]
        better = all(any(e.verdict == "better" for e in arms[arm] if not e.guardrail) for arm in winners)
        claim = f"beats {control}" if better else f"is no worse than {control}, within the margin"
        names, subject = enumerated(winners, "or"), inflected(len(winners), "it", "each")
        if warnings:
            doubts = enumerated(list(dict.fromkeys(DOUBTS[str(each.kind)] for each in warnings)))
            return f"Look closer before you ship {names}: {subject} {claim}, but {doubts}."
        return f"Ship {names}: {subject} {claim}."

    shortfalls = {arm: _shortfall(own, control) for arm, own in arms.items()}
    why = "; ".join(f"{arm} {shortfall}" for arm, shortfall in shortfalls.items())
    if len(arms) > 1 and not any(map(reached_goal, arms.values())):
        why = "no other arm has been shown to reach the goal"
    if outcome != "inconclusive":
        return f"Keep {control}: {why}."
    return f"Keep {control} for now: {why}." if finished else f"Do not decide yet: {why}."


def _shortfall(own: Sequence[ArmEffect], control: str) -> str:
    outcome = arm_outcome(own)
    if outcome == "guardrail":
        return "breaks a guardrail"
    if outcome == "lost":
        return f"is worse than {control}"
    if reached_goal(own):
        return "reaches the goal, but a guardrail is not yet known to hold"
    if all(effect.reason for effect in own):
        return "cannot be tested"
    goal = f"beat {control}" if own[0].margin is None else "stay within the margin"
    harmed = any(effect.guardrail == "undecided" and effect.verdict == "worse" for effect in own)
    return f"has not been shown to {goal}{', and is worse on a guardrail' if harmed else ''}"


def advice(finished: bool) -> str:
    return "The test can stop." if finished else "The test should go on."


def deciding_sentences(effects: Sequence[ArmEffect], control: str) -> list[str]:
    """The sentences on the metrics that decide each arm's outcome, and on every guardrail."""
    sentences = []
    for arm, own in by_arm(effects).items():
        goals = [effect for effect in own if effect.guardrail is None]
        deciding = [e for e in goals if e.verdict != "inconclusive" or e.margin is not None] or goals[:1]
        broken = [effect for effect in own if effect.guardrail == "broken"]
        quiet = [effect for effect in own if _holds_quietly(effect)]
        others = [effect for effect in own if effect.guardrail and effect not in broken + quiet]
        sentences += [phrases.sentence(effect, control) for effect in (*broken, *deciding, *others)]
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
    """A sentence on the arm that did best on the first metric, if several win."""
    firsts = [own[0] for own in by_arm(effects).values() if arm_outcome(own) == "won" and not own[0].reason]
    if len(firsts) < 2:
        return []
    best = max(firsts, key=lambda effect: effect.seen_gain)
    return [f"{best.arm} did best on {best.metric}, though the arms are tested only against the control."]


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
