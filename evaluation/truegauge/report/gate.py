"""The result of `gate`: a page, and a summary in Markdown for a pull request."""

import math
import re

from matplotlib.figure import Figure

from truegauge.report import style
from truegauge.report.page import Note, Picture, Section, Table, page
from truegauge.result import number
from truegauge.validation.gating import Difference, GateResult

_HEADER = ("", "Rows", "Champion", "Challenger", "Difference", "Interval", "Verdict")
_MOST_SHOWN = 40


def differences(result: GateResult) -> Figure:
    lines = [each for each in _shown(result) if math.isfinite(each.low)] or [result.overall]
    drawing, axes = style.figure(width=7.2, height=style.rows_height(len(lines)) + 0.3)
    axes.axvline(0, color=style.INK, linewidth=1)
    higher = result.metric.better == "higher"
    if result.margin:
        axes.axvline(-result.margin if higher else result.margin, color=style.RED, linewidth=1, linestyle=":")
    effects, lows, highs = zip(*((each.effect, each.low, each.high) for each in lines), strict=True)
    colours = [style.RED if each.worse else style.BLUE for each in lines]
    style.intervals(axes, [each.name for each in lines], effects, lows, highs, colours)
    side = "left" if higher else "right"
    axes.set_xlabel(f"{style.short(result.metric.label)}, challenger minus champion ({side} is worse)")
    return drawing


def gate_page(result: GateResult, *, champion: str, challenger: str) -> str:
    lines = (result.overall, *result.segments)
    table = Table(
        _HEADER, [_cells(each) for each in lines], [at for at, each in enumerate(lines) if each.worse]
    )
    sections = [
        Section("Bear in mind", [Note("Note", note) for note in result.notes]),
        Section(
            "The difference", [Picture(differences(result), "Challenger minus champion", _how(result)), table]
        ),
    ]
    facts = {
        f"Champion's {result.metric.label}": f"{number(result.overall.champion)}\n{champion}",
        f"Challenger's {result.metric.label}": f"{number(result.overall.challenger)}\n{challenger}",
        "Rows": f"{result.overall.rows:,}",
    }
    return page("Model gate", result.summary, sections, facts=facts, tone="good" if result.passed else "bad")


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
    ]
    return "\n\n".join(paragraphs) + "\n"


def _shown(result: GateResult) -> list[Difference]:
    kept = sorted(result.segments, key=lambda each: (not each.worse, -each.rows))[:_MOST_SHOWN]
    return [result.overall, *(each for each in result.segments if any(each is one for one in kept))]


def _how(result: GateResult) -> str:
    tested = sum(each.note is None for each in result.segments)
    widened = f" Those of the segments are widened, since {tested} are tested." if tested > 1 else ""
    return f"Intervals are 95%.{widened}"


def _cells(each: Difference) -> tuple[str, ...]:
    interval = each.note or f"{number(each.low)} to {number(each.high)}"
    verdict = "worse" if each.worse else "not tested" if each.note else "not shown worse"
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
