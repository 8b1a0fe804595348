"""A self-contained HTML page: a verdict, then sentences, tables and charts. All text is escaped."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from truegauge.data.finding import Finding
from truegauge.report.charts.inline import Drawing
from truegauge.report.charts.layers import Chart

Tone = Literal["plain", "good", "warning", "bad"]

_LONGEST_WORD = 14  # letters, in a third of a phone's width

# Any other code reads well enough with spaces in it.
_TITLES = {
    "below_minimum": "Below the minimum score",
    "class_keys": "Class keys were read as labels",
    "date_column": "Dates were left out",
    "dates_as_text": "Dates were given as text",
    "few_events": "Few events for so many features",
    "id_like_column": "Row ids were left out",
    "in_sample_technique": "Tested on its training rows",
    "leak": "The target may have leaked",
    "memorises": "A candidate memorises its rows",
    "naive_not_beaten": "Not clearly better than the naive forecast",
    "new_columns": "Columns that the champion does without",
    "no_lightgbm": "LightGBM does not load",
    "not_in_production": "Columns that production lacks",
    "not_ranked": "A candidate could not be ranked",
    "sampled_rows": "Only a sample was used",
    "shuffled_dates": "Shuffled dates may flatter the score",
    "single_holdout": "One small test set decided",
    "underfitting": "Not clearly better than a guess",
    "weak_segment": "The winner fails in a segment",
    "windows_grew": "Windows were made larger",
}


@dataclass(frozen=True)
class Headline:
    """What a page comes to. In these texts and in a note's, `backticks` mark code."""

    lead: str  # the conclusion, in a sentence
    next_step: str
    tone: Tone = "plain"
    detail: str = ""


@dataclass(frozen=True)
class TextTable:
    """On a phone, one of more than three columns becomes a card for each row."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]  # a cell's second line is set small, as for an interval
    strong: Collection[int] = ()  # positions of the rows to stress
    folded: str | None = None  # when set, the table opens on a click on this text
    tone: Tone = "plain"  # of the stressed rows


@dataclass(frozen=True)
class Cell:
    text: str
    hint: str
    shade: float  # from 0 to 1


@dataclass(frozen=True)
class Heatmap:
    rows: Sequence[str]
    columns: Sequence[str]
    cells: Sequence[Sequence[Cell]]
    colour: str
    down: str = ""  # what the rows are
    across: str = ""


@dataclass(frozen=True)
class Picture:
    """Several charts are stacked, and share the last one's x axis."""

    content: Chart | Sequence[Chart] | Heatmap
    title: str
    caption: str = ""
    half: bool = False  # such pictures sit two abreast

    @property
    def drawings(self) -> list[Drawing]:
        if isinstance(self.content, Heatmap):
            return []
        return list(map(Drawing, [self.content] if isinstance(self.content, Chart) else self.content))


@dataclass(frozen=True)
class Note:
    """A boxed remark, such as a finding or an alarm."""

    title: str
    text: str
    next_step: str = ""
    tone: Tone = "warning"


@dataclass(frozen=True)
class Snippet:
    """Lines to copy."""

    text: str


@dataclass(frozen=True)
class Link:
    text: str
    address: str


Block = str | TextTable | Picture | Note | Snippet | Link


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]  # a section without any is left out


def page(
    title: str,
    verdict: Headline,
    sections: Sequence[Section],
    *,
    now: datetime | None = None,
    facts: Mapping[str, str] | None = None,
    note: Note | None = None,
    links: Sequence[Link] = (),
) -> str:
    """`facts` are a few headline figures, by their labels. They, `note` and `links` go under the verdict."""
    return (
        _templates()
        .get_template("page.html")
        .render(
            title=title,
            verdict=_verdict(verdict),
            sections=[section for section in sections if section.blocks],
            as_of=when(now),
            facts=facts or {},
            top_note=note,
            links=links,
            has_charts=any(isinstance(block, Picture) for section in sections for block in section.blocks),
        )
    )


def with_headline(html: str, verdict: Headline) -> str:
    """A page that was written earlier, under another headline."""
    return re.sub(r'(?s)<div class="verdict .*?</div>', lambda _: str(_verdict(verdict)), html, count=1)


def with_time(html: str, now: datetime) -> str:
    """A page that was written earlier, and holds as of now too."""
    return re.sub(r"(?<=<time>As of ).*?(?= UTC</time>)", when(now), html, count=1)


def without_links(html: str) -> str:
    """The page without its links, which lead nowhere in the viewer of MLflow."""
    return re.sub(r'(?s)<p class="links">.*?</p>', "", html, count=1)


def when(time: datetime | None) -> str:
    if time is None:
        return ""
    return f"{time.astimezone(UTC) if time.tzinfo else time:%Y-%m-%d %H:%M}"


def _verdict(verdict: Headline) -> Markup:
    return Markup(_templates().get_template("verdict.html").render(verdict=verdict).strip())


def _with_code(text: str) -> Markup:
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


def _breakable(text: str) -> Markup:
    """A cell breaks between words. A name too long for that breaks at its joints, or else anywhere."""

    def piece(word: str) -> Markup:
        if len(word) <= _LONGEST_WORD:
            return escape(word)
        joints = re.split(r"(?<=[_/])|(?=\()", word)
        return Markup("<wbr>").join(
            Markup('<span class="long">{}</span>').format(each) if len(each) > _LONGEST_WORD else each
            for each in joints
        )

    return Markup(" ").join(map(piece, text.split(" ")))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("truegauge.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.filters["prose"] = _with_code
    templates.filters["breakable"] = _breakable
    templates.filters["pc"] = lambda place: f"{place:.4g}%"
    return templates


def finding_notes(findings: Sequence[Finding]) -> list[Block]:
    """A note for each finding. Those that block a promotion come first."""
    return [
        Note(
            _TITLES.get(each.code, each.code.replace("_", " ").capitalize()),
            each.message,
            each.next_step,
            "bad" if each.blocks_promotion else "warning",
        )
        for each in sorted(findings, key=lambda finding: not finding.blocks_promotion)
    ]
