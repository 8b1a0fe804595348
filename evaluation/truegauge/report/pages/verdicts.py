"""What the monitoring page and a version's report say at the top."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truegauge.lifecycle.policy.state import State
from truegauge.monitoring.alarms.shortfall import excess
from truegauge.monitoring.records import Reading, Window, series
from truegauge.monitoring.windows.history import Event, History
from truegauge.report.page import Verdict, when
from truegauge.wording import alike, counted, number

_RETRAIN_EVENTS = ("retrain", "failed", "promotion", "rollback", "reject", "wait", "hold", "trial")
_WAIT = "Nothing yet. This page changes when the next window has its labels."


@dataclass(frozen=True)
class Situation:
    """What holds now, beside the history of the windows."""

    state: State = State()  # noqa: RUF009 (frozen)
    failing: Sequence[str] = ()  # a sentence on each job that fails
    dated_by_arrival: bool = False  # the rows carry no dates of their own


def production_verdict(history: History, situation: Situation) -> Verdict:
    """The gravest thing that holds. It is green only when the latest figures are good too."""
    state = situation.state
    if situation.failing:
        return runs_fail(situation.failing)
    if history.standing:
        return _alarm(history, state)
    if history.low_levels:
        step = "Watch the next windows. `truegauge evaluate` trains a challenger now."
        return Verdict(history.low_levels[0], _under_way(state) or step, "warning", _serving(history, state))
    if failure := _retrain_ended(history, "failed"):
        step = "Fix the cause. Then wait for the next retrain, or run `truegauge evaluate`."
        return Verdict("The latest retrain failed.", step, "warning", failure.reason)
    if state.challenger and not state.waiting and not state.trial:
        lead = f"Version {state.challenger.version} waits for a person."
        return Verdict(lead, _under_way(state), "warning", _serving(history, state))
    return _on_the_figures(history, state)


def runs_fail(reasons: Sequence[str]) -> Verdict:
    step = "Fix the cause, which the run's log in Prefect gives in full. A run that works clears this."
    return Verdict("Runs are failing, so this page may be out of date.", step, "bad", " ".join(reasons))


def version_verdict(version: int, state: State, latest: Event | None) -> Verdict:
    """`latest` is the last thing that was decided about this version."""
    detail = "" if latest is None else f"{when(latest.at)} UTC: {latest.reason}"
    watch = "`truegauge monitor` watches it in production, and writes the monitoring page."
    if version == state.serving:
        return Verdict(f"Version {version} is the champion.", watch, detail=detail)
    if state.champion and version in state.champion.lineage:
        return Verdict(f"Version {state.serving}, a refit of this model, is the champion.", watch)
    serving = "" if state.serving is None else f" Version {state.serving} is the champion."
    if state.challenger and version == state.challenger.version:
        return Verdict(
            f"Version {version} does not serve yet.{serving}", _under_way(state), "warning", detail
        )
    if latest is not None and latest.kind == "reject":
        step = (
            "Nothing has to be done." if serving else "Read the findings, and run `truegauge evaluate` again."
        )
        return Verdict(f"Version {version} was not promoted.{serving}", step, "bad", detail)
    step = f"Nothing has to be done. `truegauge promote {version}` makes it serve."
    return Verdict(f"Version {version} does not serve now.{serving}", step)


def untested(history: History, state: State) -> bool:
    """Whether the latest closed window was served, wholly or in part, by another version."""
    versions = history.windows[-1].served_by if history.windows else []
    return state.serving is not None and bool(versions) and versions != [state.serving]


def served_by(window: Window) -> str:
    versions = " and ".join(map(str, window.served_by))
    return f"versions {versions}" if len(window.served_by) > 1 else f"version {versions}"


def baseline_now(history: History) -> float | None:
    if history.levels.baseline is None and history.baselines:
        return history.baselines[-1]
    return history.levels.baseline


def _alarm(history: History, state: State) -> Verdict:
    lead, *rest = re.split(r"(?<=\.) (?=[A-Z])", history.standing[0], maxsplit=1)
    rejected = "The latest challenger was not promoted." if _retrain_ended(history, "reject") else ""
    detail = " ".join(filter(None, [*rest, _serving(history, state), rejected]))
    return Verdict(lead, _after_alarm(history, state), "bad", detail)


def _on_the_figures(history: History, state: State) -> Verdict:
    label, under_way = history.metric.label, _under_way(state)
    if not history.windows:
        detail = f"{_serving(history, state)} A window closes once its rows and their labels are in."
        step = under_way or "Run `truegauge monitor` when production rows have come."
        return Verdict("No window has closed yet.", step, detail=detail.strip())
    latest = history.windows[-1]
    reading, baseline = _reading(history, latest), baseline_now(history)
    if untested(history, state):
        detail = (
            f"No window of its own has closed yet. The latest {label}, {number(reading.value)}, "
            f"comes from {served_by(latest)}."
        )
        return Verdict(
            f"Version {state.serving} serves, and is untested so far.", under_way or _WAIT, detail=detail
        )
    if history.baselines[-1] is None or baseline is None:
        lead = "Warming up: the first windows are forming the baseline, so a drop cannot be told yet."
        return Verdict(lead, under_way or _WAIT, "warning", _serving(history, state))
    if latest.number in history.excluded:
        return Verdict(
            f"There is no alarm. The latest window, {latest.number}, is excluded.", under_way or _WAIT
        )
    if reading.value is None:
        lead = f"There is no alarm, but {label} is undefined in the latest window."
        return Verdict(lead, "Check that labels are arriving.", "warning", reading.reason or "")
    if low := _too_low(history, baseline):
        step = under_way or "Watch the next windows. An alarm is raised if the drop is lasting and clear."
        return Verdict(f"There is no alarm yet, but {low}", step, "warning", _serving(history, state))
    found, usual = alike(reading.value, baseline)
    figures = f"{label} is {found} in the latest window, against a baseline of {usual}."
    if history.metric.distance(reading.value) > history.metric.distance(baseline):
        figures += " That gap is within what tolerance and chance allow."
    if notices := [notice.reason for notice in (*state.warnings, *state.drifts)]:
        step = under_way or "Check the input. If the change is expected, run `truegauge accept`."
        detail = " ".join([*notices, figures])
        return Verdict("There is no alarm, but a warning is active.", step, "warning", detail)
    step = under_way or (
        "Read the notes on rows and labels below." if history.notes else "Nothing has to be done."
    )
    return Verdict("There is no alarm.", step, "good", f"{_serving(history, state)} {figures}".strip())


def _too_low(history: History, baseline: float) -> str | None:
    """A clause, if the latest window or the present level is worse than tolerance and chance allow."""
    metric, levels = history.metric, history.levels
    sound = [window for window in history.windows if window.number not in history.excluded]
    values, variances = series([_reading(history, window) for window in sound[-max(levels.windows, 1) :]])
    stretches = [(values[-1], variances[-1], "in the latest window")]
    if levels.present is not None and levels.windows > 1:  # a lasting loss is the graver news
        variance = np.nansum(variances) / len(variances) ** 2
        stretches.insert(0, (levels.present, variance, f"over the last {counted(levels.windows, 'window')}"))
    for value, variance, where in stretches:
        if excess(value, baseline, metric, history.settings.tolerance) > 1.96 * math.sqrt(
            np.nan_to_num(variance)
        ):
            found, usual = alike(value, baseline)
            return f"{metric.label} is {found} {where}, against a baseline of {usual}."
    return None


def _reading(history: History, window: Window) -> Reading:
    return window.metrics.get(history.metric.name, Reading())


def _serving(history: History, state: State) -> str:
    if state.serving is None:
        return ""
    return f"Version {state.serving} serves{', and is untested so far' if untested(history, state) else ''}."


def _retrain_ended(history: History, kind: str) -> Event | None:
    """The latest retrain's last event, if it is of this kind."""
    latest = next((event for event in reversed(history.events) if event.kind in _RETRAIN_EVENTS), None)
    return latest if latest and latest.kind == kind else None


def _under_way(state: State) -> str:
    """The next step while a challenger is on its way, or else nothing."""
    if state.pending and not state.problems and state.held_from is None:
        return "Wait: a challenger is being trained."
    if state.challenger is None:
        return ""
    version = state.challenger.version
    if state.trial:
        return f"Wait for the trial of version {version}. `truegauge status` shows how it stands."
    if state.waiting:
        return f"Version {version} waits for more labels. `truegauge promote {version}` serves it now."
    return f"Run `truegauge promote {version}` to serve version {version}, which has passed the gate."


def _after_alarm(history: History, state: State) -> str:
    if state.held_from is not None:
        return (
            "Fix the column at its source, and run `truegauge reread` on the corrected file. "
            "If the change is intended, run `truegauge accept`."
        )
    if state.problems:
        return "Repair the input. Nothing is retrained until then."
    if state.silences and not state.alarms:
        return "Check the job that delivers the rows and labels."
    if under_way := _under_way(state):
        return under_way
    if failure := _retrain_ended(history, "failed"):
        return f"Fix what stopped the retrain. {failure.reason}"
    if _retrain_ended(history, "reject"):
        return (
            "Read why under “What happened, and why”. Then wait for the next retrain, try other "
            "candidates with `truegauge evaluate`, or run `truegauge accept` if this level will do."
        )
    if untested(history, state):
        return _WAIT
    if state.champion and state.champion.card.origin == "logged":
        return "Retrain the model where it is served. If this level will do, run `truegauge accept`."
    return "Run `truegauge evaluate` to train a challenger now, or `truegauge accept` if this level will do."
