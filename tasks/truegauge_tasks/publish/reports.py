"""Keeps each version's report under the gate's present verdict, and the champion's as evaluation.html."""

from datetime import UTC, datetime
from pathlib import Path

from truegauge.monitoring.windows.history import Event
from truegauge.report.page import Headline, when, with_headline
from truegauge.report.pages.headlines import version_headline
from truegauge.wording import byline, sentence
from truegauge_tasks.project import Project, write_whole
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import decisions
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.tracking.stories import REPORT

VERDICTS = ("promote", "adopt", "rollback", "reject", "wait", "hold", "trial")
_RECENT_ACTIONS = 100


def keep(work: Workspace, version: int, page: str) -> Path:
    """Returns where a person finds it."""
    with work.store.lock("reports"):
        file = write_whole(version_report(work.project, version), page)
    return work.project.report(REPORT) if refresh(work, version) == file else file


def refresh(work: Workspace, *also: int) -> Path | None:
    """Renews the verdicts that may have changed. Returns the champion's own report, if it has one."""
    shared = work.project.report(REPORT)
    with work.store.lock("reports"):
        with work.store.transaction() as db:
            state = decisions.state(db)
            recent = decisions.since(db, decisions.latest_id(db) - _RECENT_ACTIONS)
            versions = {*also, *state.in_use, *(entry.version for entry in recent if entry.version)}
            lineage = (state.champion.version, *state.champion.lineage) if state.champion else ()
            kept = [each for each in {*versions, *lineage} if version_report(work.project, each).is_file()]
            latest = {each: decisions.latest_about(db, each, VERDICTS) for each in kept}
        shown = _text(shared)
        for version, entry in latest.items():
            file = version_report(work.project, version)
            before = _text(file)
            headline = version_headline(version, state, as_event(entry) if entry else None)
            after = with_headline(before, headline)
            if after != before:
                write_whole(file, after)
                if before == shown:  # a former champion's stays there until a successor has a report
                    write_whole(shared, after)
        # A refit has no report of its own, and shares that of the model that it refits.
        champions = next((version_report(work.project, each) for each in lineage if each in kept), None)
        if champions is not None and _text(champions) != _text(shared):
            write_whole(shared, _text(champions))
    return champions


def as_evaluated(work: Workspace, version: int, page: str) -> str:
    """The report under a headline that stays true, for the copy in MLflow."""
    with work.store.transaction() as db:
        first = [entry for entry in decisions.of_kinds(db, *VERDICTS) if entry.version == version][:1]
    step = "Whether it serves now is in the description of this run, and of the version in the registry."
    lead = f"This is version {version} as it was evaluated."
    return with_headline(page, Headline(lead, step, detail="".join(map(dated, first))))


def dated(entry: Entry) -> str:
    at = when(datetime.fromtimestamp(entry.at, UTC))
    return f"{at} UTC: {sentence(entry.reason)} {byline(entry.actor, entry.note)}".strip()


def as_event(entry: Entry) -> Event:
    at = datetime.fromtimestamp(entry.at, UTC)
    kind = "promote" if entry.kind == "adopt" else entry.kind
    return Event(
        kind=kind, reason=entry.reason, window=entry.after_window, at=at, actor=entry.actor, note=entry.note
    )


def version_report(project: Project, version: int) -> Path:
    return project.report(f"evaluation-v{version}.html")


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8") if file.is_file() else ""
