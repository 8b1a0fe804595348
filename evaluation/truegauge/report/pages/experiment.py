"""The page of an A/B test: the decision first, then what it rests on."""

import math
from datetime import datetime

from truegauge.experiments import memo, phrases
from truegauge.experiments.analysis import ABTest
from truegauge.experiments.inference.effects import ArmEffect
from truegauge.experiments.logs.remarks import DOUBTS, Remark
from truegauge.report.charts import experiment_charts as charts
from truegauge.report.page import Block, Headline, Note, Picture, Section, TextTable, Tone, page

_TONES: dict[str, Tone] = {"won": "good", "lost": "bad", "guardrail": "bad", "invalid": "warning"}
_MOST_HEADLINE_EFFECTS = 3
_COURSES: dict[charts.CourseName, str] = {
    "timeline": "The effect on all rows up to each time.",
    "by_date": "The effect on each period's rows alone.",
    "by_exposure": "The effect on the rows that came this long after their unit's first exposure.",
}


def experiment_page(test: ABTest, *, name: str, now: datetime | None = None) -> str:
    sections = [
        Section("In short", _in_short(test)),
        Section("Effects", _effects(test)),
        Section("For whom", _segments(test)),
        Section("Over time", _courses(test)),
        Section("Notes", test.other_notes),
    ]
    gravest = _warning(test.warnings[0]) if test.warnings else None
    return page(f"A/B test of {name}", _verdict(test), sections, now=now, facts=_facts(test), note=gravest)


def _verdict(test: ABTest) -> Headline:
    tone = _TONES.get(test.outcome, "plain")
    if test.warnings and tone != "bad":
        tone = "warning"
    return Headline(test.decision, test.next_step, tone)


def _facts(test: ABTest) -> dict[str, str]:
    facts = {}
    for effect in _headline_effects(test):
        figure = phrases.amount(effect, effect.effect, "+")
        if math.isfinite(effect.relative):
            figure += f" ({phrases.relative(effect.relative)})"
        detail = "no test is possible" if effect.reason else phrases.interval(effect)
        facts[f"{effect.arm} on {effect.metric}"] = f"{figure}\n{detail}"
    guardrails = [effect.guardrail for effect in test.results if effect.guardrail]
    if guardrails and not test.srm.failed:
        states = [state for state in ("broken", "undecided", "held") if state in guardrails]
        facts["Guardrails"] = ", ".join(f"{guardrails.count(state)} {state}" for state in states)
    facts["Units"] = f"{sum(test.units.values()):,}\n{phrases.arm_sizes(test.units)}"
    facts["Sample ratio check"] = f"{test.srm_status}\n{phrases.stated(test.srm.p_value)}"
    return facts


def _headline_effects(test: ABTest) -> list[ArmEffect]:
    """The effects that the decision rests on: the best arm's if one wins, and the worst first."""
    if test.srm.failed:
        return []
    arms = memo.winners(test.results)
    effects = [each for arm in arms for each in test.results if each.arm == arm] or list(test.results)
    telling = [
        each
        for each in effects
        if each.verdict in ("worse", "better") or each.guardrail in ("broken", "undecided")
    ]
    first = [each for each in effects if each.metric == effects[0].metric and each not in telling]
    return memo.worst_first(telling + first)[:_MOST_HEADLINE_EFFECTS]


def _warning(remark: Remark) -> Note:
    tone: Tone = "bad" if remark.kind == "segment_harm" else "warning"
    return Note(DOUBTS[str(remark.kind)].capitalize(), remark.sentence, tone=tone)


def _in_short(test: ABTest) -> list[Block]:
    blocks: list[Block] = [*map(_warning, test.warnings[1:]), *test.findings]
    if test.design != "fixed" and not test.srm.failed:
        blocks.append(memo.advice(test.finished))
    return blocks


def _effects(test: ABTest) -> list[Block]:
    blocks: list[Block] = [f"Each arm minus {test.control}, with {test.caption}"]
    with_margin = {effect.metric for effect in test.results if effect.margin is not None}
    for metric in charts.metrics_of(test):
        caption = "The dashed line is the margin." if metric in with_margin else ""
        blocks.append(Picture(charts.metric_chart(test, metric), metric, caption, half=True))
    header, *rows = phrases.table(test.results)
    return [*blocks, _brief_table(test), *test.other_findings, TextTable(header, rows, folded="All figures")]


def _brief_table(test: ABTest) -> TextTable:
    """Narrow enough for a phone."""
    rows = []
    for effect in test.results:
        bounds = "" if effect.reason else phrases.interval(effect)
        change = f"{phrases.amount(effect, effect.effect, '+')}\n{bounds}"
        relative = phrases.relative(effect.relative)
        rows.append([f"{effect.metric}\n{effect.arm}", change, f"{phrases.status(effect)}\n{relative}"])
    return TextTable(["metric\narm", "change\ninterval", "verdict\nrelative change"], rows)


def _segments(test: ABTest) -> list[Block]:
    if not test.interactions:
        return []
    guide = (
        "The dotted line is the effect on all units. Among many segments, some intervals miss it or leave "
        "out 0 by chance, so a segment counts as harmed or helped only if that stands after a correction "
        "for their number. No segment can make an arm win."
    )
    pictures, tables = [], []
    harmed = {(each.arm, each.metric, each.column) for each in test.segments if each.finding == "harm"}
    for found in sorted(
        test.interactions, key=lambda each: (each.arm, each.metric, each.column) not in harmed
    ):
        title = f"{found.arm} on {found.metric}, by {found.column}"
        pictures.append(
            Picture(charts.forest_chart(test, found), title, memo.interaction_sentence(found), half=True)
        )
        header, *rows = memo.segment_table(memo.segments_of(found, test.segments))
        tables.append(TextTable(header, rows, folded=f"Figures for {title}"))
    return [guide, *pictures, *tables]


def _courses(test: ABTest) -> list[Block]:
    return [
        Picture(
            charts.course_chart(test, metric, course),
            f"{metric}, {charts.COURSE_TITLES[course]}",
            _COURSES[course],
            half=True,
        )
        for metric in charts.metrics_of(test)
        for course in charts.courses_of(test)
    ]
