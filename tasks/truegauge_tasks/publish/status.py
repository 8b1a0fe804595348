"""Where a project stands, as plain data."""

from dataclasses import asdict
from typing import Any

from truegauge.lifecycle.policy.levels import levels
from truegauge.lifecycle.policy.state import State
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.estimates.outlook import Outlook
from truegauge.monitoring.estimates.track_record import TrackRecord, checked, track_record
from truegauge.monitoring.records import Window
from truegauge_tasks.alerts.outbox import muted_until
from truegauge_tasks.project import MONITOR_PAGE, Project
from truegauge_tasks.store import decisions, quarantine, rows, windows
from truegauge_tasks.store.database import Store, Transaction
from truegauge_tasks.store.looks import experiment_problem, experiment_state, trial_state

_WINDOWS_SHOWN = 12
_WINDOWS_CHECKED = 100  # for the estimate's record
_ACTIONS_SHOWN = 20


def project_status(project: Project, store: Store | None) -> dict[str, Any]:
    """The same keys whether or not anything has been stored yet."""
    state = State()
    stored: dict[str, Any] = {}
    if store is not None:
        with store.transaction() as db:
            state = decisions.state(db)
            stored = _stored(db, project, state)
    page, level = project.report(MONITOR_PAGE), levels(state, project.settings)
    return {
        "name": project.settings.name,
        "champion": None,
        "challenger": state.challenger.version if state.challenger else None,
        "challenger_at_gate": state.waiting is not None,
        "shadow": state.previous.version if state.previous and state.shadow is not None else None,
        "metric": state.champion.card.metric if state.champion else None,
        "scored": 0,
        "labelled": 0,
        "unmatched_labels": 0,
        "windows": state.window,
        "retrains": state.retrains,
        "retrain_pending": state.pending is not None,
        "warming_up": state.warming_up,
        "alarm": bool(state.alarm_reasons),
        "alarms": state.alarm_reasons,
        "problems": [problem.reason for problem in state.problems],
        "warnings": [notice.reason for notice in (*state.warnings, *state.drifts)] + state.low_levels,
        "cause": cause(state),
        "level": level.present,
        "level_windows": level.windows,
        "shortfall": state.shortfall is not None,
        "level_at_promotion": level.at_promotion,
        **Outlook().to_dict(),
        "estimate_record": None,
        "broken_columns": broken_columns(state),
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


def broken_columns(state: State) -> list[dict[str, Any]]:
    return [
        fault.model_dump(include={"column", "kind", "since", "sentence", "matters"}) for fault in state.broken
    ]


def cause(state: State) -> dict[str, Any] | None:
    if state.cause is None:
        return None
    return state.cause.to_dict() | {"standing": state.fell_from is not None}


def _stored(db: Transaction, project: Project, state: State) -> dict[str, Any]:
    latest = decisions.since(db, decisions.latest_id(db) - _ACTIONS_SHOWN)
    closed, outlook = windows.latest(db, _WINDOWS_CHECKED), windows.outlook(db)
    metric = get_metric(state.champion.card.metric).name if state.champion else ""
    past = checked([window.record for window in closed], metric, state.excluded)
    baseline = levels(state, project.settings).baseline
    return {
        "champion": state.serving,
        "scored": rows.count(db),
        "labelled": rows.count_labelled(db),
        "unmatched_labels": rows.count_early_labels(db),
        "quarantined": quarantine.count(db),
        "muted_until": muted_until(db),
        "alerts_waiting": len(decisions.alerts_due(db)) + len(decisions.undone(db, "event")),
        "trial": _trial(db, project, state),
        "experiments": [
            {"name": name, "problem": experiment_problem(db, name)}
            | experiment_state(db, name).model_dump(
                include={"outcome", "summary", "look", "units", "alpha_spent"}
            )
            for name in project.settings.experiments
        ],
        "latest_windows": [
            _window(window.record) | {"baseline": window.baseline, "alarm": window.alarm}
            for window in closed[-_WINDOWS_SHOWN:]
        ],
        "open_windows": [
            _window(window) | {"baseline": baseline, "alarm": False} for window in outlook.windows
        ],
        **outlook.to_dict(),
        "estimate_record": _record(track_record(past)),
        "actions": [action.to_dict() for action in latest],
    }


def _window(window: Window) -> dict[str, Any]:
    found = window.model_dump(mode="json", exclude={"model_version", "start", "stop"})
    estimate = window.estimate and window.estimate.to_dict()
    return found | {"served_by": window.served_by, "coverage": window.coverage, "estimate": estimate}


def _record(record: TrackRecord | None) -> dict[str, Any] | None:
    return None if record is None else asdict(record) | {"sentence": record.sentence}


def _trial(db: Transaction, project: Project, state: State) -> dict[str, Any] | None:
    if state.trial is None or state.challenger is None:
        return None
    version, settings = state.challenger.version, project.settings.trial
    split = state.trial == "split"
    return {
        "mode": state.trial,
        "summary": trial_state(db, version).summary,
        "salt": settings.salt_for(version) if split else None,
        "split": settings.split if split else None,
    }
