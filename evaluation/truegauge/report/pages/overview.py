"""One page on several projects, with those that need attention first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from truegauge.lifecycle.verdict import Condition, Verdict, gravity
from truegauge.metrics.registry import label_of
from truegauge.report.page import Block, Headline, Link, Note, Section, TextTable, page
from truegauge.report.pages.headlines import TONES
from truegauge.wording import number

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
class ProjectSummary:
    name: str
    verdict: Verdict
    champion: int | None = None
    metric: str | None = None
    level: float | None = None
    level_at_promotion: float | None = None
    last_row: datetime | None = None  # when it was scored
    report: str | None = None  # the address of its monitoring page

    def to_dict(self) -> dict[str, object]:
        last_row = self.last_row and self.last_row.isoformat()
        return vars(self) | self.verdict.to_dict() | {"last_row": last_row}

    @property
    def state(self) -> str:
        if self.verdict.condition == "healthy" and not self.verdict.measured:
            return "no alarm, but not measured yet"
        return _WORDS[self.verdict.condition]

    @property
    def cells(self) -> list[str]:
        known = (self.level, self.level_at_promotion)
        levels = ["not known yet" if each is None else number(each) for each in known]
        label = self.metric and label_of(self.metric)
        figures = [label, *levels] if label else ["", "", ""]
        scored = f"{self.last_row:%Y-%m-%d %H:%M}" if self.last_row else "none yet"
        return [self.name, self.state, str(self.champion or ""), *figures, scored]


HEADER = ["Project", "State", "Version", "Metric", "Present level", "At promotion", "Latest row (UTC)"]


def gravest_first(projects: Sequence[ProjectSummary]) -> list[ProjectSummary]:
    return sorted(projects, key=lambda each: (gravity(each.verdict.condition), each.name))


def overview_page(projects: Sequence[ProjectSummary], now: datetime) -> str:
    def link(project: ProjectSummary) -> list[Block]:
        return [Link(f"The monitoring page of {project.name}", project.report)] if project.report else []

    projects = gravest_first(projects)
    troubled = [each for each in projects if each.verdict.needs_attention]
    notes: list[Block] = []
    for each in troubled:
        own = each.verdict
        text = " ".join([own.sentence, *(reason.text for reason in own.further_reasons)])
        notes += [Note(f"{each.name}: {each.state}", text, own.next_step, TONES[own.condition]), *link(each)]
    others = [block for each in projects[len(troubled) :] for block in link(each)]
    headline = Headline("No project needs attention.", "Nothing has to be done.", "good")
    if unmeasured := [each.name for each in projects if not each.verdict.measured]:
        headline = replace(headline, tone="plain", detail=f"Not measured yet: {', '.join(unmeasured)}.")
    if troubled:
        first, lead = troubled[0], f"Needs attention: {', '.join(each.name for each in troubled)}."
        headline = Headline(lead, f"Start with {first.name}: {first.state}.", TONES[first.verdict.condition])
    sections = [
        Section("Needs attention", notes),
        Section("All projects", [TextTable(HEADER, [each.cells for each in projects]), *others]),
    ]
    return page("Projects in production: overview", headline, sections, now=now)
