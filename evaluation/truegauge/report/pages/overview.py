"""One page on several projects, with those that need attention first."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

from truegauge.metrics.registry import METRICS
from truegauge.report.page import Block, Link, Note, Section, TextTable, Tone, Verdict, page
from truegauge.wording import number

Condition = Literal["failing", "alarm", "input", "waiting", "warning", "new", "healthy"]  # gravest first

_WORDS: dict[Condition, str] = {
    "failing": "runs fail",
    "alarm": "an alarm is active",
    "input": "its input needs attention",
    "waiting": "a challenger waits for a person",
    "warning": "a warning is active",
    "new": "no model serves yet",
    "healthy": "no alarm",
}


@dataclass(frozen=True)
class Glance:
    name: str
    condition: Condition
    reasons: Sequence[str] = ()
    champion: int | None = None
    metric: str | None = None
    level: float | None = None
    level_at_promotion: float | None = None
    last_row: datetime | None = None  # when it was scored
    report: str | None = None  # the address of its monitoring page

    @property
    def needs_attention(self) -> bool:
        return self.condition not in ("new", "healthy")

    @property
    def verdict(self) -> str:
        return _WORDS[self.condition]

    @property
    def cells(self) -> list[str]:
        known = (self.level, self.level_at_promotion)
        levels = ["not known yet" if each is None else number(each) for each in known]
        label = METRICS[self.metric].label if self.metric in METRICS else self.metric
        figures = [label, *levels] if label else ["", "", ""]
        scored = f"{self.last_row:%Y-%m-%d %H:%M}" if self.last_row else "none yet"
        return [self.name, self.verdict, str(self.champion or ""), *figures, scored]


HEADER = ["Project", "State", "Version", "Metric", "Present level", "At promotion", "Latest row (UTC)"]


def gravest_first(projects: Sequence[Glance]) -> list[Glance]:
    return sorted(projects, key=lambda each: (get_args(Condition).index(each.condition), each.name))


def overview_page(projects: Sequence[Glance], now: datetime) -> str:
    def tone(project: Glance) -> Tone:
        return "warning" if project.condition in ("waiting", "warning") else "bad"

    def link(project: Glance) -> list[Block]:
        return [Link(f"The monitoring page of {project.name}", project.report)] if project.report else []

    projects = gravest_first(projects)
    troubled = [each for each in projects if each.needs_attention]
    notes: list[Block] = []
    for each in troubled:
        notes += [Note(f"{each.name}: {each.verdict}", " ".join(each.reasons), tone=tone(each)), *link(each)]
    others = [block for each in projects[len(troubled) :] for block in link(each)]
    verdict = Verdict("No project needs attention.", "Nothing has to be done.", "good")
    if troubled:
        lead = f"Needs attention: {', '.join(each.name for each in troubled)}."
        verdict = Verdict(lead, f"Start with {troubled[0].name}: {troubled[0].verdict}.", tone(troubled[0]))
    sections = [
        Section("Needs attention", notes),
        Section("All projects", [TextTable(HEADER, [each.cells for each in projects]), *others]),
    ]
    return page("Projects in production: overview", verdict, sections, now=now)
