"""The page of an A/B test: the decision first, then what it rests on."""

import math
from datetime import datetime

from truegauge.experiments import memo, phrases
from truegauge.experiments.analysis import ABTest
from truegauge.experiments.logs.remarks import DOUBTS
from truegauge.report.charts import experiment_charts as charts
from truegauge.report.page import Block, Headline, Note, Picture, Section, TextTable, Tone, page

_TONES: dict[str, Tone] = {"won": "good", "lost": "bad", "guardrail": "bad", "invalid": "warning"}
_MOST_HEADLINE_ARMS = 3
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
    return page(f"{name}: A/B test", _verdict(test), sections, now=now, facts=_facts(test))


def _verdict(test: ABTest) -> Headline:
    tone = _TONES.get(test.outcome, "plain")
    if test.warnings and tone != "bad":
        tone = "warning"
    if test.srm.failed:
        step = "Find the fault in assignment or logging, and run the test again."
    elif test.warnings:
        step = "Read the warnings below before you act."
    elif not test.finished:
        step = "Let the test run, and analyse it again when more units have come."
    elif test.outcome == "won":
        step = "End the test, and roll the winner out."
    elif test.outcome == "inconclusive":
        step = "End the test. `truegauge power` says how many units a smaller effect would need."
    else:
        step = f"End the test, and move every unit back to {test.control}."
    return Headline(test.decision, step, tone)


def _facts(test: ABTest) -> dict[str, str]:
    facts = {}
    first = [effect for effect in test.results if effect.metric == test.results[0].metric]
    for effect in first if len(first) <= _MOST_HEADLINE_ARMS and not test.srm.failed else ():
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


def _in_short(test: ABTest) -> list[Block]:
    blocks: list[Block] = [*test.findings]
    if test.design != "fixed" and not test.srm.failed:
        blocks.append(memo.advice(test.finished))
    return blocks + [Note(DOUBTS[str(each.kind)].capitalize(), each.sentence) for each in test.warnings]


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
        "out 0 by chance, so only findings that stand after a correction for their number are coloured "
        "green or red. Orange marks a segment whose split is off. No segment can make an arm win."
    )
    pictures, tables = [], []
    for found in test.interactions:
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
