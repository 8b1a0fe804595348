"""Where a project stands, as plain data."""

from dataclasses import asdict
from typing import Any, NamedTuple

from truegauge.experiments.live import ExperimentState
from truegauge.experiments.trial import TrialState
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.journal import problem_of, state_of, trial_of
from truegauge.lifecycle.policy.levels import levels
from truegauge.lifecycle.policy.pace import next_refresh
from truegauge.lifecycle.policy.state import Notice, State
from truegauge.lifecycle.verdict import Verdict, failing_runs, no_model_yet, verdict
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.columns.breaks import sentences
from truegauge.monitoring.estimates.outlook import Outlook
from truegauge.monitoring.estimates.track_record import TrackRecord, checked, track_record
from truegauge.monitoring.records import Window
from truegauge_tasks.alerts import failures
from truegauge_tasks.alerts.outbox import BACKLOG, muted_until
from truegauge_tasks.project import MONITOR_PAGE
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import decisions, facts, models, quarantine, rows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.versions.catalogue import cycle_of

_WINDOWS_SHOWN = 12
_WINDOWS_CHECKED = 100  # for the estimate's record
_ACTIONS_SHOWN = 20


class Bookmark(NamedTuple):
    """How far the record had come."""

    action: int
    window: int


def bookmark(work: Workspace) -> Bookmark:
    with work.store.transaction() as db:
        return Bookmark(decisions.latest_id(db), decisions.state(db).window)


def actions_since(work: Workspace, start: Bookmark) -> list[Entry]:
    with work.store.transaction() as db:
        return decisions.since(db, start.action)


def serving(work: Workspace) -> int | None:
    return cycle_of(work).state().serving


def problems(work: Workspace) -> tuple[Notice, ...]:
    return cycle_of(work).state().problems


def retrain_due(work: Workspace) -> bool:
    """Also if a run was cut short before it had registered its model."""
    with work.store.transaction() as db:
        state = decisions.state(db)
        return bool(state.retrain_due or (state.may_learn and models.drafts(db)))


def verdict_of(work: Workspace) -> Verdict:
    failing = failures.standing(work.project)
    if work.has_store:
        return verdict(cycle_of(work), failing)
    return Verdict.of(failing_runs(failing)) if failing else no_model_yet(work.settings)


def verdict_lines(verdict: Verdict, cause: dict[str, Any] | None) -> list[str]:
    """The verdict in a terminal or a log. `cause` is as `project_status` gives it."""
    further = [reason.text for reason in verdict.further_reasons]
    why = [f"Why, from window {cause['since']}: {cause['sentence']}"] if cause and cause["standing"] else []
    return [verdict.sentence, *further, *why, f"Next: {verdict.next_step}"]


def notes(work: Workspace, state: State) -> list[tuple[str, str]]:
    """Lesser things that stand now, each with a title. They change no verdict."""
    harmless = sentences([fault for fault in state.broken if not fault.matters])
    found = [("Broken, but harmless", sentence) for sentence in harmless]
    with work.store.transaction() as db:
        if count := quarantine.count(db):
            found.append(
                ("Set aside", f"Rows that cannot be read: {count:,}. See them with: {quarantine.EXPORT}")
            )
        if rows.count_early_labels(db):
            found.append(("Unmatched labels", rows.unmatched_labels(db)))
        if until := muted_until(db):
            found.append(("Muted", f"Alerts are held back until {until}. To end that: truegauge mute off"))
        elif backlog := facts.get(db, BACKLOG):
            text = (
                f"Alerts not delivered yet: {backlog}. The next run tries again. To test the addresses: "
                "truegauge alert"
            )
            found.append(("Undelivered alerts", text))
    return found


def project_status(work: Workspace, verdict: Verdict) -> dict[str, Any]:
    """The same keys whether or not anything has been stored yet."""
    project, state = work.project, State()
    stored: dict[str, Any] = {}
    if work.has_store:
        with work.store.transaction() as db:
            state = decisions.state(db)
            stored = _stored(db, cycle_of(work), state)
            stored["notes"] = [text for _, text in notes(work, state)]
    page, level = project.report(MONITOR_PAGE), levels(state, project.settings)
    return {
        "name": project.settings.name,
        **verdict.to_dict(),
        "champion": None,
        "challenger": state.challenger.version if state.challenger else None,
        "challenger_at_gate": state.challenger is not None and state.challenger.stage == "gate",
        "shadow": state.previous.version if state.previous and state.shadow is not None else None,
        "metric": state.champion.card.metric if state.champion else None,
        "scored": 0,
        "labelled": 0,
        "unmatched_labels": 0,
        "windows": state.window,
        "retrains": state.retrains,
        "retrain_pending": state.pending is not None,
        "next_refresh": next_refresh(state, work.project.settings.retrain) or None,
        "warming_up": state.warming_up,
        "alarm": bool(verdict.alarms),
        "alarms": verdict.alarms,
        "problems": [problem.reason for problem in state.problems],
        "warnings": verdict.texts("warning", "drift", "safeguard"),
        "notes": [],
        "figures_cover": state.coverage and state.coverage.sentence,
        "cause": _cause(state),
        "level": level.present,
        "level_windows": level.windows,
        "shortfall": bool(state.shortfall) or any(not drop.is_alarm for drop in state.open_drops),
        "level_at_promotion": level.at_promotion,
        "level_is_the_gates": level.at_gate,
        **Outlook().to_dict(),
        "estimate_record": None,
        "broken_columns": _broken_columns(state),
        "quarantined": 0,
        "excluded_windows": list(state.excluded),
        "muted_until": None,
        "alerts_waiting": 0,
        "trial": None,
        "experiments": [],
        "latest_windows": [],
        "open_windows": [],
        "actions": [],
        "report": page if page.is_file() else None,
    } | stored


def _broken_columns(state: State) -> list[dict[str, Any]]:
    return [
        fault.model_dump(include={"column", "kind", "since", "sentence", "matters"}) for fault in state.broken
    ]


def _cause(state: State) -> dict[str, Any] | None:
    if state.cause is None:
        return None
    return state.cause.to_dict() | {"standing": state.metric_is_down}


def _stored(db: Transaction, cycle: Cycle, state: State) -> dict[str, Any]:
    latest = decisions.since(db, decisions.latest_id(db) - _ACTIONS_SHOWN)
    closed, outlook = cycle.latest_windows(state, _WINDOWS_CHECKED), cycle.outlook(state)
    metric = get_metric(state.champion.card.metric).name if state.champion else ""
    past = checked([window.record for window in closed], metric, state.excluded)
    baseline = levels(state, cycle.settings).baseline
    return {
        "champion": state.serving,
        "scored": rows.count(db),
        "labelled": rows.count_labelled(db),
        "unmatched_labels": rows.count_early_labels(db),
        "quarantined": quarantine.count(db),
        "muted_until": muted_until(db),
        "alerts_waiting": decisions.count_undelivered(db),
        "trial": _trial(cycle, state),
        "experiments": [
            {"name": name, "problem": cycle.journal.recall(problem_of(name))}
            | (cycle.journal.recall(state_of(name)) or ExperimentState()).model_dump(
                include={"outcome", "summary", "look", "units", "alpha_spent"}
            )
            for name in cycle.settings.experiments
        ],
        "latest_windows": [
            _window(window.record, cycle.settings.production.version)
            | {"baseline": window.baseline, "alarm": window.alarm}
            for window in closed[-_WINDOWS_SHOWN:]
        ],
        "open_windows": [
            _window(window, cycle.settings.production.version) | {"baseline": baseline, "alarm": False}
            for window in outlook.windows
        ],
        **outlook.to_dict(),
        "estimate_record": _record(track_record(past)),
        "actions": [action.to_dict() for action in latest],
    }


def _window(window: Window, version_column: str | None) -> dict[str, Any]:
    found = window.model_dump(
        mode="json", exclude={"model_version", "start", "stop", "tallies", "label_signs", "label_fault"}
    )
    estimate = window.estimate and window.estimate.to_dict()
    found["version_names"] = window.version_names(version_column)
    return found | {"served_by": window.served_by, "coverage": window.coverage, "estimate": estimate}


def _record(record: TrackRecord | None) -> dict[str, Any] | None:
    return None if record is None else asdict(record) | {"sentence": record.sentence}


def _trial(cycle: Cycle, state: State) -> dict[str, Any] | None:
    trial, settings = state.on_trial, cycle.settings.trial
    if trial is None:
        return None
    split = trial.stage == "split"
    return {
        "mode": trial.stage,
        "summary": (cycle.journal.recall(trial_of(trial.version)) or TrialState()).summary,
        "salt": settings.salt_for(trial.version) if split else None,
        "split": settings.split if split else None,
    }
