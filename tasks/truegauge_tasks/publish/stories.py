"""What has become of each version, why, and who decided it. MLflow is told whenever that changes."""

from collections import defaultdict
from functools import partial
from statistics import fmean

from truegauge.lifecycle.policy.state import State
from truegauge.metrics.registry import label_of
from truegauge.wording import counted, number
from truegauge_tasks.publish import reports
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import decisions, facts, handovers, models, windows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.tracking import registry
from truegauge_tasks.tracking.stories import Story, tell_project, tell_version
from truegauge_tasks.versions import scores, stored

_TOLD = "told to mlflow"  # a digest of each story
_KINDS = (*handovers.KINDS, "reject", "wait", "hold", "trial", "alarm")
_STAGES = {"gate": "waiting", "approval": "awaiting approval", "shadow": "on trial", "split": "on trial"}
_MOST_ENTRIES = 5
_MOST_VERSIONS = 10


def tell(work: Workspace) -> None:
    """Loads no MLflow unless a story has changed."""
    with work.store.transaction() as db:
        stories = _stories(db)
        told = facts.get(db, _TOLD) or {}
    digests = {str(story.version): work.tracker.digest(story) for story in stories}
    if digests == told:
        return
    for story in stories:
        if told.get(str(story.version)) != digests[str(story.version)]:
            record = stored.record_of(work, story.version)
            measure = partial(scores.before_serving, work, record)
            dated = partial(reports.as_evaluated, work, story.version)
            tell_version(work.tracker, record, story, measure, dated)
    newest = registry.Identity(stories[0].version, stored.record_of(work, stories[0].version).key)
    tell_project(work.tracker, _overview(stories), own_model=registry.is_ours(newest))
    with work.store.transaction() as db:
        facts.put(db, _TOLD, digests)


def _stories(db: Transaction) -> list[Story]:
    """The newest version's first. A model that is served elsewhere is version 0, and not registered."""
    state = decisions.state(db)
    entries, outcomes = _histories(db)
    served = _served(db, state)
    if state.challenger:
        outcomes[state.challenger.version] = _STAGES[state.challenger.stage]
    if state.serving:
        outcomes[state.serving] = "champion"
    stories = []
    for version in sorted(filter(None, models.numbers(db)), reverse=True):
        status = outcomes.get(version, "not serving")
        own = entries[version]
        decided = [entry for entry in own if entry.kind != "alarm"]
        # Whoever noticed that the alias was moved need not have moved it.
        actor = decided[-1].actor if decided and decided[-1].kind != "adopt" else None
        record = served.get(version, "no closed window")
        # Its first entry has the gate's sentence, so that one always stays.
        shown = [*own[:1], *own[1:][-_MOST_ENTRIES:]]
        history = [reports.dated(entry) for entry in reversed(shown)]
        paragraphs = [f"Version {version}: {status}. Served: {record}.", *history]
        stories.append(Story(version, status, actor or "not recorded", record, paragraphs))
    return stories


def _histories(db: Transaction) -> tuple[dict[int, list[Entry]], dict[int, str]]:
    """Each version's actions, among them those that took its place, and how it last left the contest."""
    entries: dict[int, list[Entry]] = defaultdict(list)
    outcomes: dict[int, str] = {}
    for entry, _, displaced in handovers.trace(db, decisions.of_kinds(db, *_KINDS)):
        if entry.version is None:
            continue
        entries[entry.version].append(entry)
        if entry.kind == "reject":
            outcomes[entry.version] = "rejected"
        if displaced and displaced != entry.version:
            entries[displaced].append(entry)
            outcomes[displaced] = "rolled back" if entry.kind == "rollback" else "replaced"
    return entries, outcomes


def _served(db: Transaction, state: State) -> dict[int, str]:
    """Each version's scores in the windows that it served, by today's deciding metric."""
    if state.champion is None:
        return {}
    metric = state.champion.card.metric
    excluded = set(state.excluded)
    values: dict[int, dict[int, float]] = defaultdict(dict)
    for window, versions, by_version in windows.served(db):
        for version in versions:
            value, _ = by_version.get(str(version), {}).get(metric, (None, None))
            if value is not None and window not in excluded:
                values[version][window] = value
    return {version: _in_words(metric, by_window) for version, by_window in values.items()}


def _in_words(metric: str, by_window: dict[int, float]) -> str:
    last = max(by_window)
    latest = f"{label_of(metric)} {number(by_window[last])} in window {last}"
    if len(by_window) == 1:
        return latest
    return f"{latest}, mean {number(fmean(by_window.values()))} over {counted(len(by_window), 'window')}"


def _overview(stories: list[Story]) -> list[str]:
    """How the champion came to serve, and a line for each of the latest others."""
    champion = next((story.paragraphs for story in stories if story.status == "champion"), None)
    others = [story.paragraphs[0] for story in stories if story.status != "champion"]
    return [*(champion or ["No version serves."]), *others[:_MOST_VERSIONS]]
