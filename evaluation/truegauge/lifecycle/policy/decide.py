"""The one function that decides. It is pure, and evidence that was already given changes nothing."""

from truegauge.config.project import Settings
from truegauge.errors import InputError
from truegauge.lifecycle.policy import (
    incidents,
    levels,
    offers,
    pace,
    recovery,
    rollouts,
    succession,
    trouble,
    undo,
)
from truegauge.lifecycle.policy.actions import Action
from truegauge.lifecycle.policy.decision import Decision
from truegauge.lifecycle.policy.evidence import (
    Accepted,
    AliasMoved,
    ColumnsBroke,
    ColumnsMended,
    Compared,
    CoverageChanged,
    Diagnosed,
    Estimated,
    Evidence,
    Excluded,
    Health,
    InputRead,
    Offered,
    PromotedByHand,
    Refitted,
    Remeasured,
    RetrainFailed,
    RetrainRetried,
    RolledBackByHand,
    RunGoesOn,
    TrialEnded,
    WindowClosed,
)
from truegauge.lifecycle.policy.state import Retrain, State
from truegauge.monitoring.records import Diagnosis
from truegauge.wording import counted, sentence


def decide(
    state: State, evidence: Evidence, settings: Settings, cause: Diagnosis | None = None
) -> tuple[State, list[Action]]:
    """The next state, and what to do. `cause` is that of the drop which this evidence shows, if it does."""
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
        case Remeasured():
            for window in evidence.windows:
                succession.revise_window(decision, window)
                rollouts.revise_window(decision, window)
            if evidence.corrected is not None:
                undo.withdraw(decision, evidence.corrected, "corrected")
        case Offered() if evidence.offer.card.origin == "logged":
            succession.watch_external(decision, evidence.version, evidence.offer.card)
        case Offered() if evidence.version not in state.offered:
            offers.offered(decision, evidence.version, evidence.offer)
        case Compared():
            offers.compared(decision, evidence)
        case RetrainFailed() if state.pending and state.pending.number == evidence.retrain:
            failure = f"Retrain {evidence.retrain} failed: {sentence(evidence.reason)}"
            decision.set(pending=None, failure=failure, repair=None)
            decision.pause()
            decision.act("failed", f"{failure} {offers.champion_stays(decision)}", alert=True)
        case RetrainRetried() if state.failure and not _obstacle(decision, cools_down=False):
            _retry(decision)
        case TrialEnded() if state.on_trial:
            offers.trial_ended(decision, evidence)
        case PromotedByHand() | AliasMoved():
            succession.promote_by_hand(decision, evidence)
        case RolledBackByHand():
            if state.previous is None:
                raise InputError(
                    "There is no earlier champion to go back to.", "Name one with: truegauge promote VERSION"
                )
            succession.roll_back(decision, "It was rolled back by hand.")
            succession.note_displaced(decision, state.champion)
        case Refitted():
            succession.replace_with_refit(decision, evidence)
        case CoverageChanged() if evidence.coverage != state.coverage:
            levels.follow_coverage(decision, evidence)
        case ColumnsBroke():
            trouble.broke(decision, evidence)
        case ColumnsMended():
            trouble.mended(decision, evidence)
        case Excluded():
            trouble.excluded(decision, evidence)
        case Accepted():
            levels.keep_first_level(decision)
            trouble.accepted(decision)
        case Estimated():
            levels.review_estimate(decision, evidence)
        # A recovery dilutes the evidence, and retention drops it. What was found then stands.
        case Diagnosed() if state.cause is None or evidence.cause.named or not state.cause.named:
            decision.set(cause=evidence.cause)
        case InputRead():
            incidents.review_problems(decision, evidence)
        case Health():
            incidents.review_health(decision, evidence)

    window_closed = decision.state.window != state.window
    champion_changed = decision.state.champion is not state.champion
    opened = []
    if window_closed or champion_changed or isinstance(evidence, Excluded | Remeasured | RunGoesOn):
        opened = incidents.review_alarms(decision)
        levels.review_shortfall(decision, state.champion)
        recovery.review(decision)
    if any(alarm.of_the_metric for alarm in opened):
        _note_cause(decision, state, cause)
    retrain = None
    if isinstance(evidence, WindowClosed | Remeasured | RunGoesOn | Compared):
        retrain = _start_retrain(decision)
    # The alert says whether a retrain has started, but comes before it on the record.
    if opened:
        incidents.announce(decision, opened, _what_happens_next(decision))
    if retrain:
        decision.actions.append(retrain)
    return decision.state, decision.actions


def opens_a_drop(before: State, after: State) -> bool:
    """Whether the metric has raised an alarm between these states."""
    standing = {alarm.kind for alarm in before.alarms}
    return any(alarm.of_the_metric and alarm.kind not in standing for alarm in after.alarms)


def _note_cause(decision: Decision, before: State, found: Diagnosis | None) -> None:
    """A second alarm on the same drop keeps the earlier cause, unless one can be named now."""
    same_drop = before.fell_from is not None and before.fell_from == decision.state.fell_from
    if same_drop and before.cause and not (found and found.named):
        found = before.cause
    decision.set(cause=found)


def _obstacle(decision: Decision, *, cools_down: bool = True) -> str | None:
    """Why no retrain can start now."""
    state, challenger = decision.state, decision.state.challenger
    if state.champion is None or state.champion.card.origin == "logged":
        return "The model is served elsewhere, so an event is emitted for your own retraining."
    if state.pending:
        return "A challenger is being trained."
    if state.problems:
        return "Nothing is retrained until the input is repaired."
    if not state.may_learn:
        waits = f"Column {next(iter(state.held))!r} is broken, so retraining waits."
        return f"{waits} If the change is intended: truegauge accept"
    if challenger and challenger.on_trial:
        return f"Version {challenger.version} is on trial; retraining waits for the result."
    if state.repair:
        meets_now = challenger and state.recalled and challenger.looked < state.window
        return "The champion first meets its predecessor again." if meets_now else None
    if challenger:
        # One that does not get through gives way when it has grown stale, or predates the trouble.
        fresh = state.window - challenger.card.through < decision.settings.retrain.recent_windows
        if fresh and all(alarm.opened <= challenger.card.through for alarm in state.alarms):
            return f"Version {challenger.version} is waiting: truegauge promote {challenger.version}"
    if cools_down and state.window < state.cooldown:
        return f"Retraining waits {counted(state.cooldown - state.window, 'window')} more."
    return None


def _start_retrain(decision: Decision) -> Action | None:
    state, settings = decision.state, decision.settings.retrain
    if state.champion is None or _obstacle(decision, cools_down=settings.refresh != "auto"):
        return None
    selects = settings.on_alarm and state.window >= state.cooldown
    # With late labels, an alarm may stand before any window of the new champion has closed.
    seen = any(reading.window for reading in decision.state.counted(state.champion.record)[-1:])
    age, every = state.window - state.refreshed, pace.interval(state, settings)
    runs = "the training command runs" if settings.command else "model selection runs"
    if state.repair:
        retrain = Retrain(number=state.started + 1, cause=state.repair, since=state.dropped_since)
        reason = "The champion learned from rows that have changed since, so it is trained again."
    elif selects and state.relearn is not None and state.window > state.relearn:
        retrain = Retrain(number=state.started + 1, cause="alarm", since=state.relearn)
        reason = f"The data has changed since window {state.relearn}, so {runs} again."
    elif selects and state.calls_for_retrain and seen:
        retrain = Retrain(number=state.started + 1, cause="alarm", since=state.dropped_since)
        reason = f"An alarm is active, so {runs} again with the labelled production rows."
    elif every and age >= every:
        retrain = Retrain(number=state.started + 1, cause="refresh")
        how = (
            runs
            if settings.command or state.champion.card.origin == "adopted"
            else "the champion is refitted"
        )
        reason = f"A refresh is due, so {how} with the latest labels."
    else:
        return None
    decision.set(pending=retrain, started=retrain.number, refreshed=state.window)
    if retrain.cause == "alarm":
        decision.set(relearn=None)
    return Action(kind="retrain", finding=reason, version=state.champion.version, retrain=retrain.number)


def _retry(decision: Decision) -> None:
    state, number = decision.state, decision.state.started + 1
    retrain = Retrain(number=number, cause="alarm" if state.alarms else "refresh", since=state.dropped_since)
    decision.set(pending=retrain, started=number, refreshed=state.window)
    decision.act("retrain", "The retrain that failed is tried again.", state.serving)


def _what_happens_next(decision: Decision) -> str:
    champion, settings = decision.state.champion, decision.settings.retrain
    if champion and champion.card.origin != "logged" and not settings.on_alarm and not decision.state.pending:
        if settings.refresh:
            return "Alarms start no retrain (retrain.on_alarm); the periodic refresh goes on."
        return "Alarms start no retrain (retrain.on_alarm). To train a challenger: truegauge evaluate"
    if not decision.state.calls_for_retrain:
        return "It starts no retrain, unless the score also falls below its baseline."
    return _obstacle(decision) or "Retraining starts once a window of the champion has its labels."
