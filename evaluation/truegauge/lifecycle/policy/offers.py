"""What becomes of a trained model: it is rejected, waits at the gate, goes on trial, or serves."""

from truegauge.lifecycle.policy import gate, pace, succession
from truegauge.lifecycle.policy.decision import Decision
from truegauge.lifecycle.policy.evidence import Compared, TrialEnded
from truegauge.lifecycle.policy.state import Challenger, Gate, Offer, State
from truegauge.metrics.registry import get_metric
from truegauge.wording import counted, sentence

_OFFERS_REMEMBERED = 20
_LONGEST_WAIT = 4  # windows


def offered(decision: Decision, version: int, offer: Offer) -> None:
    mode = decision.settings.promotion.mode
    if offer.new_question and not offer.blocked and mode != "automatic":
        offer = offer.but(blocked=f'{offer.new_question}, and promotion.mode is "{mode}".')
    if offer.new_question and not offer.blocked:
        decision.state = State(offered=decision.state.offered)
        decision.act("baseline", f"{offer.new_question}, so the new model is not compared with the champion.")
    state = decision.state
    first = state.champion is None or state.champion.card.origin == "logged"
    awaited = state.pending is not None and state.pending.number == offer.retrain
    decision.set(offered=(*state.offered, version)[-_OFFERS_REMEMBERED:], failure=None)
    if offer.by_hand:
        model = succession.tracked(decision, version, offer.card)
        succession.promote(decision, model, f"{_name(version, offer)} is the champion.", alert=not first)
        decision.set(refreshed=state.window)
        return
    if not first:
        decision.set(retrains=state.retrains + 1)
    if awaited:
        decision.set(pending=None, refreshed=max(state.refreshed, offer.card.through))
        if offer.recent_lead is not None:
            decision.set(recent_lead=offer.recent_lead)
        if offer.fresh_lead is not None:
            decision.set(fresh_lead=pace.faded(state.fresh_lead, offer.fresh_lead))

    name = _name(version, offer)
    overtaken = _overtaken(state, offer, awaited)
    if overtaken:
        reason = f"{name} is not promoted: {overtaken}."
        _reject(decision, version, reason, alert=_is_news(decision, offer))
    elif offer.blocked:
        if awaited:
            decision.pause()
        reason = f"{name} is registered but does not serve: {sentence(offer.blocked)}"
        _reject(decision, version, reason, alert=True)
    elif first:
        model = succession.tracked(decision, version, offer.card)
        succession.promote(decision, model, f"{name} is the first champion.", alert=False)
    elif not decision.settings.retrain.gate or (offer.unopposed and not offer.failed_check):
        _admit(decision, version, offer, offer.unopposed or "The gate is off.")
    else:
        _judge(decision, version, offer, offer.gate)
    if not overtaken:
        decision.set(repair=None)


def compared(decision: Decision, evidence: Compared) -> None:
    """A challenger that waits at the gate has met the champion on the windows that closed since."""
    waiting = decision.state.challenger
    if waiting is None or waiting.stage != "gate" or waiting.version != evidence.version:
        return
    offer, version = waiting.offer, evidence.version
    scores = offer.gate if evidence.gate is None else gate.pooled(offer.gate, evidence.gate)
    if not decision.settings.retrain.gate:
        _admit(decision, version, offer, "The gate is off.")
    elif _verdict(decision, offer, scores) != "undecided":
        decision.dismiss_challenger()
        _judge(decision, version, offer, scores)
    elif decision.state.window - waiting.since < _LONGEST_WAIT:
        decision.set(challenger=waiting.but(looked=decision.state.window))
    elif scores and scores.champion is None and scores.challenger is not None:
        # A champion that never has a score cannot keep its place by that.
        _admit(decision, version, offer.but(gate=scores), _finding(offer, scores))
    else:
        decision.dismiss_challenger()
        reason = (
            f"{_name(version, offer)} is rejected: after {counted(_LONGEST_WAIT, 'window')} more, it could "
            "still be "
            f"worse. {_finding(offer, scores)} {champion_stays(decision)}"
        )
        _reject(decision, version, reason, alert=_is_news(decision, offer))


def trial_ended(decision: Decision, result: TrialEnded) -> None:
    challenger = decision.state.challenger
    if challenger is None or challenger.version != result.version:
        return
    reason = sentence(result.reason)
    if result.won and result.needs_approval:
        _hold(decision, result.version, challenger.offer, f"It won its trial. {reason}")
        return
    if result.won:
        won = f"Version {result.version} won its trial and is promoted. {reason}"
        model = succession.tracked(decision, challenger.version, challenger.card, challenger.offer.gate)
        succession.promote(decision, model, won, alert=True)
        return
    decision.dismiss_challenger()
    decision.pause()
    lost = f"The trial of version {result.version} has ended. {reason} {champion_stays(decision)}"
    decision.act("reject", lost, result.version, alert=True)


def champion_stays(decision: Decision) -> str:
    state = decision.state
    stays = f"Version {state.champion.version} keeps serving" if state.champion else "No model serves"
    if state.calls_for_retrain and decision.settings.retrain.on_alarm:
        wait = max(state.cooldown - state.window, 1)
        return (
            f"{stays}; if the alarm is still active in {counted(wait, 'window')}, retraining is tried again."
        )
    return f"{stays}."


def _overtaken(state: State, offer: Offer, awaited: bool) -> str | None:
    """What happened during training that makes an offer void."""
    if offer.retrain is not None and not awaited:
        return f"retrain {offer.retrain} was cancelled"
    if state.champion and offer.gate and offer.gate.against != state.champion.version:
        return f"it was compared with version {offer.gate.against}, which no longer serves"
    if offer.revision != state.revision and offer.card.through:
        return "rows were excluded while it was being trained"
    if state.on_trial:
        return f"version {state.on_trial.version} is on trial"
    return None


def _verdict(decision: Decision, offer: Offer, scores: Gate | None) -> gate.GateOutcome:
    if offer.failed_check:
        return "failed"
    if scores is None:
        return "undecided"
    return gate.verdict(scores, get_metric(offer.card.metric), decision.settings.alarm.tolerance)


def _judge(decision: Decision, version: int, offer: Offer, scores: Gate | None) -> None:
    name = _name(version, offer)
    finding = _finding(offer, scores)
    verdict = _verdict(decision, offer, scores)
    alert = _is_news(decision, offer)
    if offer.failed_check:
        finding = f"{offer.failed_check} {finding}" if scores else offer.failed_check
    if verdict == "passed":
        _admit(decision, version, offer.but(gate=scores), finding)
    elif verdict == "failed":
        if offer.retrain is not None:
            _wait_after_rejection(decision, offer)
        reason = f"{name} is rejected. {finding} {champion_stays(decision)}"
        _reject(decision, version, reason, alert=alert)
    else:
        now = decision.state.window
        decision.set(challenger=Challenger(version=version, offer=offer, stage="gate", since=now, looked=now))
        doubt = f"{finding} It could still be worse than the champion." if scores else finding
        if offer.last_rows:
            then, advice = "[production] names no source, so no more rows will come.", _serve_anyway(version)
        else:
            then, advice = "It is compared with the champion again when the next window closes.", ""
        decision.act("wait", f"{name} waits at the gate. {doubt} {then}", version, advice=advice, alert=alert)


def _admit(decision: Decision, version: int, offer: Offer, finding: str) -> None:
    """What follows the gate depends on promotion.mode."""
    name = _name(version, offer)
    mode = decision.settings.promotion.mode
    alert = _is_news(decision, offer)
    if _is_unproven(decision, version, offer):
        mode = "manual"
        finding += " But some kinds of rows get no label, and nothing shows that it holds up on those."
    if mode == "automatic":
        model = succession.tracked(decision, version, offer.card, offer.gate)
        succession.promote(decision, model, f"{name} is promoted. {finding}", alert=alert)
    elif mode == "manual":
        _hold(decision, version, offer, finding)
    else:
        decision.set(challenger=Challenger(version=version, offer=offer, stage=mode))
        decision.act("trial", f"{name} starts a {mode} trial. {finding}", version, alert=alert)


def _hold(decision: Decision, version: int, offer: Offer, finding: str) -> None:
    decision.set(challenger=Challenger(version=version, offer=offer, stage="approval"))
    reason = f"{_name(version, offer)} waits for your approval. {finding}"
    decision.act("hold", reason, version, advice=f"To serve it: truegauge promote {version}", alert=True)


def _is_unproven(decision: Decision, version: int, offer: Offer) -> bool:
    """Whether it was trained or judged on production's labels alone, while those leave rows out."""
    state = decision.state
    if state.coverage is None or offer.holds_up or not decision.settings.retrain.gate:
        return False
    has_served = state.champion is not None and version < state.champion.version
    return not has_served and bool(offer.card.through or (offer.gate and offer.gate.of_production))


def _wait_after_rejection(decision: Decision, offer: Offer) -> None:
    """One window can mislead the gate, so a routine refresh gets a second try before it cools down."""
    state = decision.state
    if offer.cause == "refresh" and not state.alarms and state.retried != offer.retrain:
        every = pace.interval(state, decision.settings.retrain) or 0
        decision.set(refreshed=state.window + 1 - every, retried=state.started + 1)
    else:
        decision.cool_down()


def _is_news(decision: Decision, offer: Offer) -> bool:
    """A routine refresh is not, unless someone is waiting to hear how an incident goes."""
    return bool(decision.state.alarms) or offer.cause != "refresh"


def _name(version: int, offer: Offer) -> str:
    return f"Version {version} ({offer.description})" if offer.description else f"Version {version}"


def _finding(offer: Offer, scores: Gate | None) -> str:
    if scores is None:
        return "There are no usable rows yet that both models can read and neither was trained on."
    return gate.finding(scores, get_metric(offer.card.metric))


def _reject(decision: Decision, version: int, reason: str, *, alert: bool) -> None:
    decision.act("reject", reason, version, advice=_serve_anyway(version), alert=alert)


def _serve_anyway(version: int) -> str:
    return f"To serve it anyway: truegauge promote {version}"
