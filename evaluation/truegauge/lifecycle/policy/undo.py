"""Rows that a model learned from have been corrected or excluded, so what was decided on them is reopened."""

from truegauge.lifecycle.policy.decision import Decision
from truegauge.lifecycle.policy.state import Challenger, Offer, Tracked

_PREDECESSORS = 4


def remember_predecessor(decision: Decision, model: Tracked) -> None:
    """Only what it takes to bring it back."""
    others = (each for each in decision.state.predecessors if each.version != model.version)
    decision.set(predecessors=(*others, Tracked(version=model.version, card=model.card))[-_PREDECESSORS:])


def withdraw(decision: Decision, first: int, how: str, earlier: Tracked | None = None) -> None:
    """Rows of that window were fit to learn from until now. `earlier` served before them, if it is known."""
    state = decision.state
    sound = tuple(each for each in state.predecessors if each.card.through < first)
    decision.set(revision=state.revision + 1, predecessors=sound)
    if state.challenger and state.challenger.card.through >= first:
        decision.dismiss_challenger()
        reason = f"Version {state.challenger.version} is rejected: it was trained on rows that are now {how}."
        decision.act("reject", reason, state.challenger.version)
    champion = state.champion
    if champion is None or champion.card.through < first:
        return
    # A recipe that was chosen on those rows must be chosen again.
    earlier = sound[-1] if sound else earlier
    same_recipe = earlier is not None and earlier.version in champion.lineage
    retrain = decision.settings.retrain
    if retrain.on_alarm or retrain.refresh:
        decision.set(repair="refresh" if same_recipe and state.repair != "alarm" else "alarm")
    if state.previous and state.previous.card.through >= first:
        decision.set(shadow=None)  # it is no safer to go back to
    if earlier is not None and earlier.version != champion.version:
        _recall(decision, champion, earlier, how)


def _recall(decision: Decision, champion: Tracked, earlier: Tracked, how: str) -> None:
    if decision.state.challenger is not None:  # it learned from none of them either
        return
    offer = Offer(card=earlier.card.but(refreshes=None), description="which served before those rows came")
    waiting = Challenger(
        version=earlier.version,
        offer=offer,
        stage="gate",
        since=decision.state.window,
        looked=champion.card.through,
    )
    decision.set(challenger=waiting)
    reason = (
        f"Version {champion.version} was trained on rows that are now {how}, so it meets version "
        f"{earlier.version} again, on windows that neither has learned from."
    )
    decision.act("wait", reason, earlier.version)
