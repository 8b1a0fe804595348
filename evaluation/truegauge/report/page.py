"""A self-contained HTML page, from sections of sentences, tables and figures. All text is escaped."""

from base64 import b64encode
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from truegauge.report.style import HALF, svg

Tone = Literal["plain", "good", "warning", "bad"]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]  # a cell's second line is set small, as for an interval
    strong: Collection[int] = ()  # positions of the rows to stress
    folded: str | None = None  # when set, the table opens on a click on this text


@dataclass(frozen=True)
class Picture:
    """Figures no wider than `style.HALF` sit two abreast. Draw many points with `rasterized=True`."""

    figure: Figure
    title: str
    caption: str = ""

    @property
    def half(self) -> bool:
        return self.figure.get_figwidth() <= HALF

    @property
    def source(self) -> str:
        return f"data:image/svg+xml;base64,{b64encode(svg(self.figure).encode()).decode()}"


@dataclass(frozen=True)
class Note:
    """A boxed remark, such as a finding or an alarm."""

    title: str
    text: str
    next_step: str = ""
    tone: Tone = "warning"


@dataclass(frozen=True)
class Code:
    """Lines to copy."""

    text: str


@dataclass(frozen=True)
class Link:
    text: str
    address: str


Block = str | Table | Picture | Note | Code | Link


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]  # a section without any is left out


def page(
    title: str,
    lead: str,
    sections: Sequence[Section],
    *,
    facts: Mapping[str, str] | None = None,
    tone: Tone = "plain",
) -> str:
    """`lead` is the conclusion in a sentence. `facts` are a few headline figures, by their labels."""
    templates = Environment(
        loader=PackageLoader("truegauge.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    shown = [section for section in sections if section.blocks]
    return templates.get_template("page.html").render(
        title=title, lead=lead, sections=shown, facts=facts or {}, tone=tone
    )
