"""The result of `gate`: a page, and a summary in Markdown for a pull request."""

import math
import re
from datetime import datetime

from truegauge.comparison.gating import GateResult, GateRow
from truegauge.comparison.rates import RATES
from truegauge.report.charts.layers import BLUE, INK, RED, Axis, Chart, Row, Rule, intervals, short
from truegauge.report.page import Block, Headline, Picture, Section, TextTable, page
from truegauge.report.pages import rates
from truegauge.wording import number, span

_HEADER = ("", "Rows", "Champion", "Challenger", "Difference", "Interval", "Verdict")
_MOST_SHOWN = 40
_ROLES = ("champion", "challenger")


def differences(result: GateResult) -> Chart:
    lines = [each for each in _shown(result) if math.isfinite(each.low)] or [result.overall]
    rows = [Row(each.name, each.effect, each.low, each.high, RED if each.worse else BLUE) for each in lines]
    higher, rules = result.metric.better == "higher", [Rule(x=0, colour=INK)]
    if result.margin:
        rules.append(
            Rule(x=-result.margin if higher else result.margin, colour=RED, label="margin", dash="dotted")
        )
    side = "left" if higher else "right"
    return intervals(
        rows, Axis(f"{short(result.metric.label)}, challenger minus champion ({side} is worse)"), rules
    )


def gate_page(result: GateResult, *, champion: str, challenger: str, now: datetime | None = None) -> str:
    lines = (result.overall, *result.segments)
    worse = [at for at, each in enumerate(lines) if each.worse]
    table = TextTable(_HEADER, [_cells(each) for each in lines], worse, tone="bad")
    sections = [
        Section("Bear in mind", result.notes),
        Section(
            "The difference", [Picture(differences(result), "Challenger minus champion", _how(result)), table]
        ),
        Section(rates.TITLE, _rates(result)),
    ]
    facts = {
        f"Champion's {result.metric.label}": f"{number(result.overall.champion)}\n{champion}",
        f"Challenger's {result.metric.label}": f"{number(result.overall.challenger)}\n{challenger}",
        "Rows": f"{result.overall.rows:,}",
    }
    return page(f"{challenger} against {champion}: gate", _verdict(result), sections, now=now, facts=facts)


def _rates(result: GateResult) -> list[Block]:
    tables = [rates.rates_table(*each) for pair in result.rates for each in zip(pair, _ROLES, strict=True)]
    return ["They have no part in the verdict.", *tables, rates.HOW_TO_READ] if tables else []


def _gaps_in_markdown(result: GateResult) -> list[str]:
    """The page has each group's rates."""
    lines = []
    for pair in result.rates:
        for name, title in RATES.items():
            gaps = (
                f"{role} {rates.gaps_in_words(found, name)}" for found, role in zip(pair, _ROLES, strict=True)
            )
            lines.append(f"- {title} by {_plain(pair[0].column)}: {'; '.join(gaps)}")
    lead = "The largest difference between groups, and the lowest rate over the highest:"
    return [f"### {rates.TITLE}", lead, "\n".join(lines), rates.HOW_TO_READ] if lines else []


def _verdict(result: GateResult) -> Headline:
    if result.passed:
        return Headline(result._verdict, "The challenger can go ahead.", "good", result._evidence)
    step = "Keep the champion. The red rows below show where the challenger loses."
    return Headline(result._verdict, step, "bad", result._evidence)


def gate_markdown(result: GateResult, *, champion: str, challenger: str) -> str:
    shown = _shown(result)
    left = len(result.segments) + 1 - len(shown)
    rows = [_HEADER, ("---", *["---:"] * 5, "---"), *(map(_plain, _cells(each)) for each in shown)]
    paragraphs = [
        f"## Model gate: {'passed' if result.passed else 'failed'}",
        _plain(result.summary),
        _plain(f"Champion: {champion}. Challenger: {challenger}."),
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        _how(result) + (f" The page has {left:,} smaller segments." if left else ""),
        *map(_plain, result.notes),
        *_gaps_in_markdown(result),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _shown(result: GateResult) -> list[GateRow]:
    kept = sorted(result.segments, key=lambda each: (not each.worse, -each.rows))[:_MOST_SHOWN]
    return [result.overall, *(each for each in result.segments if any(each is one for one in kept))]


def _how(result: GateResult) -> str:
    tested = sum(each.note is None for each in result.segments)
    widened = f" Those of the segments are widened, since {tested} are tested." if tested > 1 else ""
    return f"Intervals are 95%.{widened}"


def _cells(each: GateRow) -> tuple[str, ...]:
    interval = each.note or span(each.low, each.high)
    verdict = "not tested" if each.note else "not shown worse"
    if each.worse:
        verdict = "worse"
    return (
        each.name,
        f"{each.rows:,}",
        *map(number, (each.champion, each.challenger, each.effect)),
        interval,
        verdict,
    )


def _plain(text: str) -> str:
    """Users' text stays text: no markup, link or mention, and no new cell or line."""
    escaped = re.sub(r"([\\`*_\[\]<>|~&$!#])", r"\\\1", " ".join(text.split()))
    return re.sub(r"(@|://|www\.|\\#(?=\d))", "\\1\u200b", escaped)
