"""When to retrain, promote and roll back. The online flow and `replay` both decide here."""

from truegauge.config.project import Settings
from truegauge.errors import InputError
from truegauge.metrics.registry import get_metric
from truegauge.result import number
from truegauge.retraining import incidents, succession
from truegauge.retraining.state import (
    ELSEWHERE,
    Action,
    AliasMoved,
    Card,
    Evidence,
    Gate,
    Health,
    Offer,
    Offered,
    PromotedByHand,
    Retrain,
    RetrainFailed,
    RolledBackByHand,
    State,
    TrialEnded,
    WindowClosed,
)
from truegauge.retraining.turn import Turn, sentence, windows

_OFFERS_REMEMBERED = 20


def decide(state: State, evidence: Evidence, settings: Settings) -> tuple[State, list[Action]]:
    """The next state, and what to do. Pure; evidence that was already given changes nothing."""
    turn = Turn(state, settings)
    match evidence:
        case WindowClosed() if evidence.number > state.window:
            _window_closed(turn, evidence)
        case Offered(version=0):
            succession.watch_elsewhere(turn, evidence.offer.card)
        case Offered() if evidence.version not in state.offered:
            _offered(turn, evidence)
        case RetrainFailed() if state.pending and state.pending.number == evidence.retrain:
            turn.set(pending=None)
            turn.cool_down()
            failure = f"Retrain {evidence.retrain} failed: {sentence(evidence.reason)}"
            turn.act("failed", f"{failure} {_champion_stays(turn)}", alert=True)
        case TrialEnded() if state.trial and state.challenger:
            _trial_ended(turn, evidence)
        case PromotedByHand() | AliasMoved():
            succession.promote_by_hand(turn, evidence)
        case RolledBackByHand():
            if state.previous is None:
                raise InputError(
                    "There is no earlier champion to go back to. Name one with: truegauge promote VERSION"
                )
            succession.roll_back(turn, "It was rolled back by hand.")
        case Health():
            incidents.review_health(turn, evidence)

    recorded = turn.state.window != state.window or turn.state.champion is not state.champion
    opened = incidents.review_alarms(turn) if recorded else []
    retrain = _start_retrain(turn) if isinstance(evidence, WindowClosed | Health) else None
    if opened:
        incidents.announce(turn, opened, _what_happens_next(turn))
    return turn.state, turn.actions + ([retrain] if retrain else [])


def _window_closed(turn: Turn, window: WindowClosed) -> None:
    turn.set(window=window.number)
    if turn.state.champion is None and ELSEWHERE in window.scores:
        succession.watch_elsewhere(turn, Card(metric=window.metric))
    succession.record_window(turn, window)
    incidents.record_business(turn, window)


def _obstacle(turn: Turn) -> str | None:
    """Why no retrain can start now."""
    state, settings = turn.state, turn.settings
    if state.champion is None or state.champion.version == ELSEWHERE:
        return "The model is served elsewhere, so an event is emitted for your own retraining."
    if state.pending:
        return "A challenger is being trained."
    if state.problems:
        return "Nothing is retrained until the input is repaired."
    if (challenger := state.challenger) and state.trial:
        return f"Version {challenger.version} is on trial; retraining waits for the result."
    if challenger:
        # One that nobody promotes gives way when it has grown stale, or predates the trouble.
        fresh = state.window - challenger.card.through < settings.retrain.recent_windows
        if fresh and all(alarm.opened <= challenger.card.through for alarm in state.alarms):
            return f"Version {challenger.version} is waiting: truegauge promote {challenger.version}"
    if state.window < state.cooldown:
        return f"Retraining waits {windows(state.cooldown - state.window)} more."
    return None


def _start_retrain(turn: Turn) -> Action | None:
    state, settings = turn.state, turn.settings.retrain
    if state.champion is None or _obstacle(turn):
        return None
    # With late labels, an alarm may stand before any window of the new champion has closed.
    seen = any(reading.window for reading in state.champion.record[-1:])
    age = state.window - state.refreshed
    if settings.on_alarm and state.alarms and seen:
        dated = [alarm.since for alarm in state.alarms if alarm.kind == "drop"]
        retrain = Retrain(number=state.started + 1, cause="alarm", since=min(dated, default=None))
        reason = "An alarm stands, so selection runs again with the labelled production rows."
    elif settings.refresh and age >= settings.refresh:
        retrain = Retrain(number=state.started + 1, cause="refresh")
        reason = "A refresh is due, so the champion's recipe is fitted again with the latest labels."
    else:
        return None
    turn.set(pending=retrain, started=retrain.number, refreshed=state.window)
    return Action(kind="retrain", reason=reason, version=state.champion.version, retrain=retrain.number)


def _what_happens_next(turn: Turn) -> str:
    champion, settings = turn.state.champion, turn.settings.retrain
    if champion and champion.version != ELSEWHERE and not settings.on_alarm and not turn.state.pending:
        if settings.refresh:
            return "Alarms start no retrain (retrain.on_alarm); the periodic refresh goes on."
        return "Alarms start no retrain (retrain.on_alarm). To train a challenger: truegauge evaluate"
    return _obstacle(turn) or "Retraining starts with the next window that the champion scored."


def _offered(turn: Turn, evidence: Offered) -> None:
    state, offer, version = turn.state, evidence.offer, evidence.version
    first = state.champion is None or state.champion.version == ELSEWHERE
    awaited = state.pending is not None and state.pending.number == offer.retrain
    turn.set(offered=(*state.offered, version)[-_OFFERS_REMEMBERED:], retrains=state.retrains + (not first))
    if awaited:
        turn.set(pending=None, refreshed=max(state.refreshed, offer.card.through))
        if offer.recent_lead is not None:
            turn.set(recent_lead=offer.recent_lead)

    name = f"Version {version} ({offer.description})" if offer.description else f"Version {version}"
    by_hand = f"To serve it anyway: truegauge promote {version}"
    # A routine refresh is not news, unless someone is waiting to hear how an incident goes.
    news = state.alarm or offer.cause != "refresh"
    if overtaken := _overtaken(state, evidence, awaited):
        turn.act("reject", f"{name} is set aside: {overtaken}. {by_hand}", version, alert=news)
        return
    if offer.blocked:
        if awaited:
            turn.cool_down()
        blocked = f"{name} is registered but does not serve: {sentence(offer.blocked)}"
        turn.act("reject", f"{blocked} {by_hand}", version, alert=True)
        return
    model = succession.tracked(turn, version, offer.card)
    if first:
        succession.promote(turn, model, f"{name} is the first champion.", alert=False)
        return
    passed, finding = _judge(turn, offer.gate, offer.card.metric)
    mode = turn.settings.promotion.mode
    if not passed:
        if awaited:
            _wait_after_rejection(turn, offer)
        turn.act("reject", f"{name} is rejected.{finding} {_champion_stays(turn)}", version, alert=news)
    elif mode == "automatic":
        succession.promote(turn, model, f"{name} is promoted.{finding}", alert=news)
    elif mode == "manual":
        turn.set(challenger=model)
        waits = f"{name} waits for a person.{finding} To serve it: truegauge promote {version}"
        turn.act("hold", waits, version, alert=True)
    else:
        turn.set(challenger=model, trial=mode)
        turn.act("trial", f"{name} starts a {mode} trial.{finding}", version, alert=news)


def _overtaken(state: State, evidence: Offered, awaited: bool) -> str | None:
    """What happened during training that makes an offer void."""
    offer = evidence.offer
    if offer.retrain is not None and not awaited:
        return f"retrain {offer.retrain} was called off"
    if state.champion and offer.gate and offer.gate.against != state.champion.version:
        return f"it was compared with version {offer.gate.against}, which no longer serves"
    if state.trial and state.challenger:
        return f"version {state.challenger.version} is on trial"
    return None


def _judge(turn: Turn, gate: Gate | None, metric_name: str) -> tuple[bool, str]:
    """The gate is light, because waiting for proof costs more than the odd rollback."""
    if gate is None or not turn.settings.retrain.gate:
        return True, ""
    metric = get_metric(metric_name)
    scores = f"{number(gate.challenger)} against the champion's {number(gate.champion)}"
    finding = f" Its {metric.label} on {gate.basis} is {scores}."
    if gate.challenger is None or gate.champion is None:
        return gate.challenger is not None, finding
    level = metric.distance(gate.champion)
    allowed = level + turn.settings.alarm.tolerance * abs(level)
    return bool(metric.distance(gate.challenger) <= allowed + (gate.standard_error or 0.0)), finding


def _wait_after_rejection(turn: Turn, offer: Offer) -> None:
    """One window can mislead the gate, so a routine refresh gets a second try before it cools down."""
    state, every = turn.state, turn.settings.retrain.refresh
    if offer.cause == "refresh" and every and not state.alarm and state.retried != offer.retrain:
        turn.set(refreshed=offer.card.through + 1 - every, retried=state.started + 1)
    else:
        turn.cool_down()


def _trial_ended(turn: Turn, result: TrialEnded) -> None:
    challenger = turn.state.challenger
    if challenger is None or challenger.version != result.version:
        return
    reason = sentence(result.reason)
    if result.won:
        won = f"Version {result.version} won its trial and is promoted. {reason}"
        succession.promote(turn, challenger, won, alert=True)
        return
    turn.set(challenger=None, trial=None)
    turn.cool_down()
    lost = f"The trial of version {result.version} has ended. {reason} {_champion_stays(turn)}"
    turn.act("reject", lost, result.version, alert=True)


def _champion_stays(turn: Turn) -> str:
    state = turn.state
    stays = f"Version {state.champion.version} goes on serving" if state.champion else "No model serves"
    if state.alarm and turn.settings.retrain.on_alarm:
        wait = max(state.cooldown - state.window, 1)
        return f"{stays}; if the alarm still stands in {windows(wait)}, retraining is tried again."
    return f"{stays}."
