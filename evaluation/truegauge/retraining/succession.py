"""Each model's record, and how one champion follows another: promotion, shadow and rollback."""

import numpy as np
from scipy.special import stdtrit

from truegauge.metrics.registry import get_metric
from truegauge.result import number
from truegauge.retraining.incidents import appended
from truegauge.retraining.state import (
    ELSEWHERE,
    AliasMoved,
    Card,
    PromotedByHand,
    Tracked,
    WindowClosed,
)
from truegauge.retraining.turn import Turn, windows

_LINEAGE = 50
# The paired test looks after each of these windows, at a level that keeps all its looks within 5%.
_FIRST_LOOK, _LAST_LOOK, _LEVEL = 4, 12, 0.01


def tracked(turn: Turn, version: int, card: Card) -> Tracked:
    """A model whose record starts from its own baseline."""
    defined = [reading.but(window=0) for reading in card.baseline if reading.value is not None]
    baseline = tuple(defined[-turn.settings.alarm.reference :])
    return Tracked(version=version, card=card.but(baseline=baseline), record=baseline)


def watch_elsewhere(turn: Turn, card: Card) -> None:
    model, champion = tracked(turn, ELSEWHERE, card), turn.state.champion
    if champion is None or (champion.version, champion.card) != (ELSEWHERE, model.card):
        turn.set(champion=model, challenger=None, trial=None, previous=None, shadow=None, pending=None)
        source = "the reference rows" if model.record else "its first windows"
        turn.act("baseline", f"A model served elsewhere is monitored against {source}.", ELSEWHERE)


def record_window(turn: Turn, window: WindowClosed) -> None:
    """Add a window to the records, and roll back if the old champion has proved better."""
    state = turn.state
    if state.champion is None:
        return
    if state.champion.card.metric != window.metric:
        turn.set(shadow=None, alarms=tuple(alarm for alarm in state.alarms if alarm.kind == "business"))
        changed = f"The deciding metric is now {window.metric}, so the baseline starts anew."
        turn.act("baseline", changed, state.champion.version, alert=state.alarm)
    turn.set(champion=_with_window(turn, state.champion, window))
    if state.previous and turn.state.shadow is not None and state.previous.version in window.scores:
        turn.set(previous=_with_window(turn, state.previous, window))
        _compare_with_shadow(turn, window, state.champion.version, state.previous.version)


def _with_window(turn: Turn, model: Tracked, window: WindowClosed) -> Tracked:
    if model.card.metric != window.metric:
        model = model.but(card=model.card.but(metric=window.metric, baseline=()), record=())
    # With late labels, the window may have been scored before this model served. A refit of the
    # same recipe speaks for it; any other champion does not.
    for version in (model.version, *model.lineage):
        if version in window.scores:
            return model.but(record=appended(turn, model.record, window.scores[version], window))
    return model


def _compare_with_shadow(turn: Turn, window: WindowClosed, champion: int, previous: int) -> None:
    new, old = (window.scores[v].value if v in window.scores else None for v in (champion, previous))
    if new is None or old is None:
        return
    metric = get_metric(window.metric)
    leads = (*(turn.state.shadow or ()), float(metric.distance(new) - metric.distance(old)))
    turn.set(shadow=leads if len(leads) < _LAST_LOOK else None)
    if len(leads) < _FIRST_LOOK or not turn.settings.retrain.rollback:
        return
    lead, error = np.mean(leads), np.std(leads, ddof=1) / np.sqrt(len(leads))
    matters = lead > turn.settings.alarm.tolerance * abs(metric.distance(old))
    if matters and lead > stdtrit(len(leads) - 1, 1 - _LEVEL) * error:
        by = f"by {number(float(lead))} on average over {windows(len(leads))}"
        roll_back(turn, f"In shadow, its {metric.label} was better than that of version {champion} {by}.")


def promote(turn: Turn, model: Tracked, reason: str, *, alert: bool, moved: bool = False) -> None:
    state, old = turn.state, turn.state.champion
    if old and old.version == ELSEWHERE:
        old = None
    if old and model.card.refreshes == old.version and model.card.metric == old.card.metric:
        # A baseline that began again at every refresh would never show a decline.
        model = model.but(record=old.record, lineage=(old.version, *old.lineage)[:_LINEAGE])
    else:
        # Business columns have no offline baseline; one that has fallen learns its new level.
        fallen = {alarm.subject for alarm in state.alarms if alarm.kind == "business"}
        turn.set(business={name: record for name, record in state.business.items() if name not in fallen})
        if state.alarm:
            turn.cool_down()
    turn.set(champion=model, previous=old, shadow=() if old else None, challenger=None, trial=None)
    turn.set(refreshed=max(state.refreshed, model.card.through), pending=None)
    turn.act("adopt" if moved else "promote", reason, model.version, alert=alert)


def promote_by_hand(turn: Turn, evidence: PromotedByHand | AliasMoved) -> None:
    state, version = turn.state, evidence.version
    if state.champion and state.champion.version == version:
        return
    moved = isinstance(evidence, AliasMoved)
    how = "serves, because the alias was moved outside truegauge" if moved else "is promoted by hand"
    promote(turn, tracked(turn, version, evidence.card), f"Version {version} {how}.", alert=True, moved=moved)
    # A person's choice is not undone by a refresh that was about to fall due.
    turn.set(refreshed=state.window)


def roll_back(turn: Turn, why: str) -> None:
    state = turn.state
    assert state.previous is not None
    turn.set(champion=state.previous, previous=None, shadow=None, pending=None)
    if state.trial and state.challenger:
        ended = f"The trial of version {state.challenger.version} ends, because the champion has changed."
        turn.act("reject", ended, state.challenger.version)
    turn.set(challenger=None, trial=None)
    turn.cool_down()
    version = state.previous.version
    turn.act("rollback", f"Version {version} serves again. {why}", version, alert=True)
