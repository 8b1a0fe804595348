"""Rows that cannot be trusted: broken columns, exclusions, and a person's word that all is well."""

from collections.abc import Sequence
from shlex import join

from truegauge.lifecycle.policy import levels, undo
from truegauge.lifecycle.policy.decision import Decision
from truegauge.lifecycle.policy.evidence import ColumnsBroke, ColumnsMended, Excluded, WindowClosed
from truegauge.lifecycle.policy.state import BrokenColumn
from truegauge.monitoring.columns.breaks import sentences
from truegauge.monitoring.columns.label_signs import NEVER_NORMAL
from truegauge.wording import counted

QUERY = "The query for rows"  # the name of the rows' source, where that is no file

_MOST_TOLD = 4
_MOST_FILES_NAMED = 8
_LEAST_REFERENCE = 3


def broke(decision: Decision, evidence: ColumnsBroke) -> None:
    state, hold = decision.state, decision.settings.alarm.hold
    earlier = state.champion and state.champion.but(record=(), lineage=())
    new = [
        BrokenColumn(fault=fault, window=window, told_at=evidence.rows, champion=earlier)
        for fault, window in zip(evidence.breaks, evidence.windows, strict=True)
    ]
    names = {fault.column for fault in evidence.breaks}
    kept = (each for each in state.breaks if each.normal or each.fault.column not in names)
    decision.set(breaks=(*kept, *new))
    told = sentences(evidence.breaks)
    more = [f"{len(told) - _MOST_TOLD} more columns broke with them."] if len(told) > _MOST_TOLD else []
    labels = next((fault for fault in evidence.breaks if fault.of_labels), None)
    then = (
        f"{'Correct the labels' if labels else 'Fix the data source'}, or if the change is intended: "
        "truegauge accept"
    )
    harmless = not any(fault.matters for fault in evidence.breaks)
    held = []
    if not harmless and state.serving is not None:
        wait = (
            "for as long as this lasts"
            if labels and labels.kind in NEVER_NORMAL
            else f"up to {counted(hold, 'window')}"
        )
        held = [f"The rows are scored but not used for training, and retraining waits {wait}."]
    reason = " ".join([*told[:_MOST_TOLD], *more, *held])
    decision.act("broken", reason, state.serving, advice=then, alert=True, harmless=harmless)


def count_window(decision: Decision, window: WindowClosed) -> None:
    """Only windows that came after the alert count, so that one large file cannot use up the hold."""
    breaks = []
    for each in decision.state.breaks:
        if window.stop <= each.fault.start:
            each = each.but(window=window.number + 1)
        if each.fault.of_labels and window.teaches_nothing:
            each = each.but(waited=0)
        elif window.start >= each.told_at and not each.normal:
            each = each.but(waited=each.waited + 1)
        breaks.append(each)
    decision.set(breaks=tuple(breaks))
    hold = decision.settings.alarm.hold
    lasting = [
        each for each in breaks if not each.normal and each.waited >= hold and window.stop > each.fault.start
    ]
    if lasting:
        matters = any(each.fault.matters for each in lasting)
        learn = " The changed rows are now used for training." if matters and decision.state.serving else ""
        reason = (
            f"The change in {_names(lasting)} has lasted {counted(hold, 'window')} more, so it is the new "
            f"normal.{learn}"
        )
        _make_normal(decision, lasting)
        decision.act("new_normal", reason, decision.state.serving, alert=matters)


def mended(decision: Decision, evidence: ColumnsMended) -> None:
    state = decision.state
    over = [each for name, each in state.latest_breaks.items() if name in evidence.columns]
    if not over:
        return
    decision.set(breaks=tuple(each for each in state.breaks if each not in over))
    if evidence.origin is None:
        reason = f"The champion no longer reads {_names(over)}, so retraining can go on."
        decision.act("mended", reason, state.serving, alert=any(each.holds for each in over))
        return
    harmful = [each for each in over if each.fault.matters]
    reason = f"Back to normal: {_names(over)}, since {evidence.origin}."
    advice = ""
    if harmful and evidence.sources:
        reason += (
            " Rows that still hold broken values are not used for training, model comparisons or baselines."
        )
        advice = f"Correct their source, and run: {reread_command(evidence.sources)}"
    if evidence.windows:
        first, last = evidence.windows[0], evidence.windows[-1]
        which = (
            f"Window {first} stays" if first == last else f"The broken windows from {first} to {last} stay"
        )
        reason += f" {which} out of training, model comparisons and baselines until the labels are corrected."
    if not any(each.normal and each.fault.matters for each in decision.state.breaks):
        decision.set(relearn=None)
    decision.act("mended", reason, state.serving, advice=advice, alert=True)
    learned = [each for each in harmful if each.normal]
    if learned:
        oldest = min(learned, key=lambda each: each.window)
        undo.withdraw(decision, oldest.window, "known to be broken", oldest.champion)


def reread_command(sources: Sequence[str]) -> str:
    """Without any name, `reread` takes all that hold broken rows."""
    names = ["query" if name == QUERY else name for name in sources]
    plain = len(names) <= _MOST_FILES_NAMED and not any("://" in name or "`" in name for name in names)
    return join(["truegauge", "reread", *(names if plain else [])])


def excluded(decision: Decision, evidence: Excluded) -> None:
    decision.set(excluded=evidence.windows)
    if evidence.first is not None:
        undo.withdraw(decision, evidence.first, "excluded or corrected")


def accepted(decision: Decision) -> None:
    state, champion = decision.state, decision.state.champion
    standing = [each for each in state.breaks if not each.normal]
    what = [f"the change in {_names(standing)}"] if standing else []
    _make_normal(decision, standing)
    what += levels.accept_shortfall(decision)
    if champion is not None and state.dropped_since is not None:
        points = tuple(
            point for point in decision.state.counted(champion.record) if point.window >= state.dropped_since
        )
        reference = max(min(len(points), decision.settings.alarm.reference), _LEAST_REFERENCE)
        decision.set(champion=champion.but(record=points, reference=reference, provisional=True))
        what.append(f"the level since window {state.dropped_since}")
    what += [f"the level of {drop.subject} since window {drop.since}" for drop in state.open_drops]
    worse = [f"model version {alarm.subject!r}" for alarm in state.alarms if alarm.kind == "version"]
    fallen = {alarm.subject for alarm in state.alarms if alarm.kind == "business"}
    what += [f"the level of {name}" for name in sorted(fallen)] + worse
    decision.set(
        business={name: record for name, record in state.business.items() if name not in fallen},
        alarms=tuple(alarm for alarm in state.alarms if alarm.kind == "floor"),
        drifts=(),
        open_drops=(),
        accepted_at=max([state.accepted_at, *(drop.raised for drop in state.open_drops)]),
        displaced=None,
        failure=None,
        rollouts=state.rollouts[-1:] if worse else state.rollouts,
    )
    if state.alarms and not standing and state.pending and state.pending.cause == "alarm":
        decision.set(pending=None)
    reason = f"Accepted as the new normal: {', '.join([*what, 'the present inputs'])}."
    if decision.state.alarms:
        reason += " The floor still applies; change alarm.floor to end its alarm."
    ends_an_incident = any(
        [standing, state.alarms, state.open_drops, state.drifts, state.shortfall, state.outlook]
    )
    decision.act("accept", reason, state.serving, alert=ends_an_incident)


def _make_normal(decision: Decision, lasting: list[BrokenColumn]) -> None:
    state = decision.state
    names = {each.fault.column for each in lasting}
    others = (each for each in state.breaks if each.fault.column not in names)
    decision.set(breaks=(*others, *(each.but(normal=True) for each in lasting)))
    since = [each.window for each in lasting if each.fault.matters]
    if since:
        decision.set(relearn=max(since))


def _names(breaks: list[BrokenColumn]) -> str:
    names = ", ".join(repr(each.fault.column) for each in breaks)
    return f"column {names}" if len(breaks) == 1 else f"columns {names}"
