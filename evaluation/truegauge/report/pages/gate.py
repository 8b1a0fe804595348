"""The result of `gate`: a page, and a summary in Markdown for a pull request."""

import math
import re
from dataclasses import replace
from datetime import datetime

from truegauge.comparison.gating import GateResult, GateRow
from truegauge.comparison.rates import RATES
from truegauge.report.charts.layers import BLUE, INK, RED, Axis, Chart, Row, Rule, intervals, short
from truegauge.report.page import Block, Headline, Picture, Section, TextTable, Tone, page
from truegauge.report.pages import rates
from truegauge.wording import number, span

_MOST_SHOWN = 40
_ROLES = ("champion", "challenger")


def differences(result: GateResult) -> Chart:
    lines = [each for each in _shown(result) if math.isfinite(each.low)] or [result.overall]
    rows = list(map(_row, lines))
    serious, rules = result._loss(result._serious), [Rule(x=0, colour=INK)]
    label = "margin" if result.margin else "a loss that matters"
    rules.append(Rule(x=serious, colour=RED, label=label, dash="dotted"))
    side = "left" if result.metric.better == "higher" else "right"
    across = Axis(f"{_compared(result)}, challenger minus champion ({side} is worse)")
    return replace(intervals(rows, across, rules), row_height=34)


def _row(line: GateRow) -> Row:
    name = line.name if line.column is None else f"{line.value}\n{line.column}"
    return Row(name, line.effect, line.low, line.high, RED if line.worse else BLUE)


def _compared(result: GateResult) -> str:
    label = short(result.metric.label)
    return f"{label}'s distance from {result.metric.ideal:g}" if result.metric.better == "closer" else label


def _header(result: GateResult) -> tuple[str, ...]:
    change = f"Further from {result.metric.ideal:g} by" if result.metric.better == "closer" else "Difference"
    return "", "Rows", "Champion", "Challenger", change, "Interval", "Verdict"


def gate_page(result: GateResult, *, champion: str, challenger: str, now: datetime | None = None) -> str:
    lines = _worst_first(result)
    worse = [at for at, each in enumerate(lines) if each.worse]
    table = TextTable(_header(result), [_cells(each) for each in lines], worse, tone="bad")
    sections = [
        Section(
            "The difference", [Picture(differences(result), "Challenger minus champion", _how(result)), table]
        ),
        Section("Bear in mind", result._other_notes),
        Section(rates.TITLE, _rates(result)),
    ]
    facts = {
        f"Champion's {result.metric.label}": f"{number(result.overall.champion)}\n{champion}",
        f"Challenger's {result.metric.label}": f"{number(result.overall.challenger)}\n{challenger}",
        "Rows": f"{result.overall.rows:,}",
    }
    for worst in [] if result.overall.worse else result._troubled[:1]:
        scores = f"{number(worst.challenger)} against {number(worst.champion)}"
        facts = {"The challenger's worst segment": f"{scores}\n{worst.name}"} | facts
    title = f"Gate: {challenger.removeprefix('column:')} against {champion.removeprefix('column:')}"
    return page(title, _verdict(result), sections, now=now, facts=facts)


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
    tone: Tone = "good" if result.conclusive else "warning"
    return Headline(result._verdict, result._next_step, tone if result.passed else "bad", result._evidence)


def gate_markdown(result: GateResult, *, champion: str, challenger: str) -> str:
    shown = _shown(result)
    left = len(result.segments) + 1 - len(shown)
    rows = [_header(result), ("---", *["---:"] * 5, "---"), *(map(_plain, _cells(each)) for each in shown)]
    doubt = "" if result.conclusive else ", but it is not conclusive"
    paragraphs = [
        f"## Model gate: {'passed' if result.passed else 'failed'}{doubt}",
        _plain(result.summary),
        _plain(f"Champion: {champion}. Challenger: {challenger}."),
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        _how(result) + (f" The page has {left:,} smaller segments." if left else ""),
        *map(_plain, result._other_notes),
        *_gaps_in_markdown(result),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _worst_first(result: GateResult) -> list[GateRow]:
    troubled, whole = result._troubled, result.overall
    leading = [whole, *troubled] if whole.worse else [*troubled, whole]
    return leading + [each for each in result.segments if each not in troubled]


def _shown(result: GateResult) -> list[GateRow]:
    troubled = result._troubled
    kept = sorted(result.segments, key=lambda each: (not each.worse, each not in troubled, -each.rows))
    return [each for each in _worst_first(result) if each in (result.overall, *kept[:_MOST_SHOWN])]


def _how(result: GateResult) -> str:
    tested = sum(each.note is None for each in result.segments)
    widened = f" Those of the segments are widened, since {tested} are tested." if tested > 1 else ""
    return f"Intervals are 95%.{widened}"


def _cells(each: GateRow) -> tuple[str, ...]:
    interval = each.note or span(each.low, each.high)
    verdict = "not tested" if each.note else "not shown worse"
    if each.alike:
        interval, verdict = "none", "no difference"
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
