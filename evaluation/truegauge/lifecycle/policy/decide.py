"""The one function that decides. The online flow and `replay` both call it."""

from collections.abc import Callable

from truegauge.config.project import Settings
from truegauge.errors import InputError
from truegauge.lifecycle.policy import incidents, levels, offers, rollouts, succession, trouble
from truegauge.lifecycle.policy.decision import Action, Decision
from truegauge.lifecycle.policy.evidence import (
    Accepted,
    AliasMoved,
    ColumnsBroke,
    ColumnsMended,
    Compared,
    Diagnosed,
    Estimated,
    Evidence,
    Excluded,
    Health,
    Offered,
    PromotedByHand,
    Refitted,
    RetrainFailed,
    RolledBackByHand,
    TrialEnded,
    WindowClosed,
)
from truegauge.lifecycle.policy.state import Retrain, State
from truegauge.monitoring.records import Diagnosis
from truegauge.wording import counted, sentence

Explain = Callable[[State], Diagnosis]


def decide(
    state: State, evidence: Evidence, settings: Settings, explain: Explain | None = None
) -> tuple[State, list[Action]]:
    """The next state, and what to do. Pure; evidence that was already given changes nothing.

    `explain` is asked for the cause when the metric raises an alarm, so that the alert can give it.
    """
    decision = Decision(state, settings)
    match evidence:
        case WindowClosed() if evidence.number > state.window:
            levels.keep_first_level(decision)
            decision.set(window=evidence.number)
            if evidence.excluded:
                decision.set(excluded=(*state.excluded, evidence.number))
            rollouts.record_window(decision, evidence)
            succession.record_window(decision, evidence)
            incidents.record_business(decision, evidence)
            trouble.count_window(decision, evidence)
        case Offered() if evidence.offer.card.origin == "logged":
            succession.watch_external(decision, evidence.version, evidence.offer.card)
        case Offered() if evidence.version not in state.offered:
            offers.offered(decision, evidence.version, evidence.offer)
        case Compared():
            offers.compared(decision, evidence)
        case RetrainFailed() if state.pending and state.pending.number == evidence.retrain:
            decision.set(pending=None)
            decision.cool_down()
            failure = f"Retrain {evidence.retrain} failed: {sentence(evidence.reason)}"
            decision.act("failed", f"{failure} {offers.champion_stays(decision)}", alert=True)
        case TrialEnded() if state.trial:
            offers.trial_ended(decision, evidence)
        case PromotedByHand() | AliasMoved():
            succession.promote_by_hand(decision, evidence)
        case RolledBackByHand():
            if state.previous is None:
                raise InputError(
                    "There is no earlier champion to go back to. Name one with: truegauge promote VERSION"
                )
            succession.roll_back(decision, "It was rolled back by hand.")
        case Refitted():
            succession.replace_with_refit(decision, evidence)
        case ColumnsBroke():
            trouble.broke(decision, evidence)
        case ColumnsMended():
            trouble.mended(decision, evidence)
        case Excluded():
            trouble.excluded(decision, evidence)
        case Accepted():
            levels.keep_first_level(decision)
            trouble.accepted(decision, evidence)
        case Estimated():
            levels.review_estimate(decision, evidence)
        # A recovery dilutes the evidence, and retention drops it. What was found then stands.
        case Diagnosed() if state.cause is None or evidence.cause.named or not state.cause.named:
            decision.set(cause=evidence.cause)
        case Health():
            incidents.review_health(decision, evidence)

    window_closed = decision.state.window != state.window
    champion_changed = decision.state.champion is not state.champion
    opened = []
    if window_closed or champion_changed or isinstance(evidence, Excluded):
        opened = incidents.review_alarms(decision, state.champion)
        levels.review_shortfall(decision, state.champion)
    if any(alarm.of_the_metric for alarm in opened):
        _find_cause(decision, state, explain)
    retrain = None
    if isinstance(evidence, WindowClosed | Health | Compared):
        retrain = _start_retrain(decision)
    # The alert says whether a retrain has started, but comes before it on the record.
    if opened:
        incidents.announce(decision, opened, _what_happens_next(decision))
    if retrain:
        decision.actions.append(retrain)
    return decision.state, decision.actions


def _find_cause(decision: Decision, before: State, explain: Explain | None) -> None:
    """A second alarm on the same drop keeps the earlier cause, unless one can be named now."""
    found = explain(decision.state) if explain else None
    same_drop = before.fell_from is not None and before.fell_from == decision.state.fell_from
    if same_drop and before.cause and not (found and found.named):
        found = before.cause
    decision.set(cause=found)


def _obstacle(decision: Decision) -> str | None:
    """Why no retrain can start now."""
    state, challenger = decision.state, decision.state.challenger
    if state.champion is None or state.champion.card.origin == "logged":
        return "The model is served elsewhere, so an event is emitted for your own retraining."
    if state.pending:
        return "A challenger is being trained."
    if state.problems:
        return "Nothing is retrained until the input is repaired."
    holding = [each.fault.column for each in state.breaks if each.holds]
    if holding:
        waits = f"Column {holding[0]!r} is broken, so retraining waits."
        return f"{waits} If the change is intended: truegauge accept"
    if challenger and state.trial:
        return f"Version {challenger.version} is on trial; retraining waits for the result."
    if challenger:
        # One that does not get through gives way when it has grown stale, or predates the trouble.
        fresh = state.window - challenger.card.through < decision.settings.retrain.recent_windows
        if fresh and all(alarm.opened <= challenger.card.through for alarm in state.alarms):
            return f"Version {challenger.version} is waiting: truegauge promote {challenger.version}"
    if state.window < state.cooldown:
        return f"Retraining waits {counted(state.cooldown - state.window, 'window')} more."
    return None


def _start_retrain(decision: Decision) -> Action | None:
    state, settings = decision.state, decision.settings.retrain
    if state.champion is None or _obstacle(decision):
        return None
    # With late labels, an alarm may stand before any window of the new champion has closed.
    seen = any(reading.window for reading in decision.state.sound(state.champion.record)[-1:])
    age = state.window - state.refreshed
    if settings.on_alarm and state.relearn is not None and state.window > state.relearn:
        retrain = Retrain(number=state.started + 1, cause="alarm", since=state.relearn)
        reason = f"The inputs have changed since window {state.relearn}, so model selection runs again."
    elif settings.on_alarm and state.alarms and seen:
        retrain = Retrain(number=state.started + 1, cause="alarm", since=state.dropped_since)
        reason = "An alarm is active, so model selection runs again with the labelled production rows."
    elif settings.refresh and age >= settings.refresh:
        retrain = Retrain(number=state.started + 1, cause="refresh")
        how = (
            "model selection runs" if state.champion.card.origin == "adopted" else "the champion is refitted"
        )
        reason = f"A refresh is due, so {how} with the latest labels."
    else:
        return None
    decision.set(pending=retrain, started=retrain.number, refreshed=state.window)
    if retrain.cause == "alarm":
        decision.set(relearn=None)
    return Action(kind="retrain", reason=reason, version=state.champion.version, retrain=retrain.number)


def _what_happens_next(decision: Decision) -> str:
    champion, settings = decision.state.champion, decision.settings.retrain
    if champion and champion.card.origin != "logged" and not settings.on_alarm and not decision.state.pending:
        if settings.refresh:
            return "Alarms start no retrain (retrain.on_alarm); the periodic refresh goes on."
        return "Alarms start no retrain (retrain.on_alarm). To train a challenger: truegauge evaluate"
    return _obstacle(decision) or "Retraining starts once a window of the champion has its labels."
