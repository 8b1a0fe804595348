"""Each model's record, and how one champion follows another: promotion, shadow and rollback."""

from math import isclose
from statistics import fmean

from truegauge.comparison.difference import by_window
from truegauge.lifecycle.policy import recovery, undo
from truegauge.lifecycle.policy.decision import Decision
from truegauge.lifecycle.policy.evidence import AliasMoved, PromotedByHand, Refitted, WindowClosed
from truegauge.lifecycle.policy.incidents import appended, revised
from truegauge.lifecycle.policy.state import Card, Gate, Tracked
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.alarms.drop import rise_since
from truegauge.monitoring.records import Reading, series
from truegauge.wording import counted, number

_LINEAGE = 50
_FLOORED_WINDOWS = 20  # a floor looks at the last two that are not excluded
# The paired test looks after each of these windows, at a level that keeps all its looks within 5%.
_FIRST_LOOK, _LAST_LOOK, _LEVEL = 4, 12, 0.01
_SHORTEST_RISE = 4


def tracked(decision: Decision, version: int, card: Card, gate: Gate | None = None) -> Tracked:
    """A model whose record starts from its own baseline."""
    defined = [point.but(window=0) for point in card.baseline if point.value is not None]
    baseline = tuple(defined[-decision.settings.alarm.reference :])
    model = Tracked(
        version=version, card=card.but(baseline=baseline), record=baseline, provisional=card.through > 0
    )
    if gate and gate.challenger is not None:
        return model.but(level=gate.challenger, at_gate=True)
    return model.but(level=fmean(series(baseline)[0])) if baseline else model


def watch_external(decision: Decision, version: int, card: Card) -> None:
    model = tracked(decision, version, card)
    champion = decision.state.champion
    if champion is None or champion.version != version or not _same_card(champion.card, model.card):
        decision.dismiss_challenger()
        recovery.hand_over(decision)
        decision.set(champion=model, previous=None, shadow=None, pending=None)
        source = "the reference rows" if model.record else "its first windows"
        decision.act("baseline", f"A model served elsewhere is monitored against {source}.", version)


def _same_card(old: Card, new: Card) -> bool:
    """Another processor rounds the same reference differently, and that must not end an alarm."""
    if old.but(baseline=()) != new.but(baseline=()) or len(old.baseline) != len(new.baseline):
        return False
    pairs = zip(old.baseline, new.baseline, strict=True)
    return all(isclose(a.value or 0, b.value or 0, abs_tol=1e-12) for a, b in pairs)


def record_window(decision: Decision, window: WindowClosed) -> None:
    """Add a window to the records, and roll back if the old champion has proved better."""
    state = decision.state
    if state.champion is None:
        return
    challenger = state.challenger
    if challenger and challenger.stage == "gate" and window.start < challenger.card.seen_rows:
        offer = challenger.offer.but(card=challenger.card.but(through=window.number))
        decision.set(challenger=challenger.but(offer=offer, since=window.number))
    if not state.champion.card.is_comparable_with(window):
        business = tuple(alarm for alarm in state.alarms if alarm.kind == "business")
        drops = tuple(drop for drop in state.open_drops if drop.kind == "business")
        decision.set(shadow=None, shortfall=None, alarms=business, open_drops=drops)
        name = "cost({:g}:{:g})".format(*window.costs) if window.costs else window.metric
        changed = f"The deciding metric is now {name}, so a new baseline starts."
        decision.act("baseline", changed, state.champion.version, alert=bool(state.alarms))
    broken = state.reaches_break(window.stop)
    # The harm of a broken column is real, so it counts toward the alarm. It forms no baseline, though.
    if not broken or not state.warming_up:
        decision.set(champion=_with_window(decision, state.champion, window))
    if broken or window.excluded:
        return
    _raise_baseline(decision)
    if state.previous and decision.state.shadow is not None and state.previous.version in window.scores:
        decision.set(previous=_with_window(decision, state.previous, window))
        _compare_with_shadow(decision, window, state.champion.version, state.previous.version)


def _with_window(decision: Decision, model: Tracked, window: WindowClosed) -> Tracked:
    if not model.card.is_comparable_with(window):
        card = model.card.but(metric=window.metric, costs=window.costs, baseline=())
        model = model.but(card=card, record=(), reference=None, level=None, at_gate=False)
    reading = _reading(model, window)
    if reading is None:
        return model
    floored = {
        name: appended(decision, model.floored.get(name, ()), each, window)[-_FLOORED_WINDOWS:]
        for name, each in _floored(model, window).items()
    }
    return model.but(record=appended(decision, model.record, reading, window), floored=floored)


def revise_window(decision: Decision, window: WindowClosed) -> None:
    """A closed window has other labels now."""

    def revise(model: Tracked | None) -> Tracked | None:
        reading = _reading(model, window) if model else None
        if model is None or reading is None or not model.card.is_comparable_with(window):
            return model
        floored = {
            name: revised(model.floored.get(name, ()), each, window)
            for name, each in _floored(model, window).items()
        }
        return model.but(record=revised(model.record, reading, window), floored=floored)

    decision.set(champion=revise(decision.state.champion), previous=revise(decision.state.previous))


def _reading(model: Tracked, window: WindowClosed) -> Reading | None:
    """With late labels, the window may have been scored before this model served.

    An earlier fit of the same recipe speaks for it; any other champion does not.
    """
    return next((window.scores[version] for version in model.line if version in window.scores), None)


def _floored(model: Tracked, window: WindowClosed) -> dict[str, Reading]:
    return next((window.floored[version] for version in model.line if version in window.floored), {})


def _raise_baseline(decision: Decision) -> None:
    """A baseline that the model has clearly outgrown would hide a fall from its real level."""
    champion, settings = decision.state.champion, decision.settings.alarm
    if champion is None or not champion.provisional or decision.state.alarms:
        return
    metric, reference = get_metric(champion.card.metric), decision.reference(champion)
    record = decision.state.counted(champion.record)
    since = rise_since(*series(record), metric, settings.updated(reference=reference))
    if since is None or len(record) - since < _SHORTEST_RISE:
        return
    low, high = record[:since], record[since:]
    decision.set(champion=champion.but(record=high, reference=min(len(high), settings.reference)))
    before, after = (number(fmean(series(points)[0])) for points in (low, high))
    reason = (
        f"Version {champion.version} has done better than its baseline since window {high[0].window}, so "
        f"the baseline for its {metric.label} moves from {before} to {after}."
    )
    decision.act("baseline", reason, champion.version)


def _compare_with_shadow(decision: Decision, window: WindowClosed, champion: int, previous: int) -> None:
    if champion not in window.scores or previous not in window.scores:
        return
    new, old = window.scores[champion].value, window.scores[previous].value
    if new is None or old is None:
        return
    metric = get_metric(window.metric)
    leads = (*(decision.state.shadow or ()), float(metric.shortfall(new, old)))
    decision.set(shadow=leads if len(leads) < _LAST_LOOK else None)
    if len(leads) < _FIRST_LOOK or not decision.settings.retrain.rollback:
        return
    found = by_window(leads)
    matters = found.shortfall > decision.settings.alarm.tolerance * abs(metric.distance(old))
    if matters and found.shortfall > found.reach(_LEVEL):
        by = f"by {number(found.shortfall)} on average over {counted(len(leads), 'window')}"
        roll_back(decision, f"In shadow, its {metric.label} was better than that of version {champion} {by}.")


def promote(decision: Decision, model: Tracked, reason: str, *, alert: bool, moved: bool = False) -> None:
    state, old = decision.state, decision.state.champion
    if old and old.card.origin == "logged":
        old = None
    if old and model.card.refreshes == old.version and model.card.is_comparable_with(old.card):
        # A baseline that began again at every refresh would never show a decline.
        level = model if state.metric_is_down else old  # that of the line is from before the drop
        model = old.but(version=model.version, card=model.card, lineage=old.line[:_LINEAGE])
        model = model.but(level=level.level, at_gate=level.at_gate)
    else:
        recovery.hand_over(decision)
        if state.alarms:
            decision.cool_down()
    if old and model.version > old.version and not state.in_doubt:
        undo.remember_predecessor(decision, old)
    # Nothing goes back by itself to a model whose rows have changed.
    shadow = () if old and not state.in_doubt else None
    if state.repair and old and model.version < old.version:  # its recipe is from before those rows
        decision.set(repair="refresh")
    decision.dismiss_challenger()
    decision.set(champion=model, previous=old, shadow=shadow, displaced=None, failure=None)
    decision.set(refreshed=max(state.refreshed, model.card.through), pending=None)
    decision.act("adopt" if moved else "promote", reason, model.version, alert=alert)


def promote_by_hand(decision: Decision, evidence: PromotedByHand | AliasMoved) -> None:
    state, version = decision.state, evidence.version
    if state.champion and state.champion.version == version:
        return
    moved = isinstance(evidence, AliasMoved)
    how = "serves, because the alias was moved outside truegauge" if moved else "is promoted by hand"
    gate = None if isinstance(evidence, AliasMoved) else evidence.gate
    if state.challenger and state.challenger.version == version:
        gate = state.challenger.offer.gate
    model = tracked(decision, version, evidence.card, gate)
    promote(decision, model, f"Version {version} {how}.", alert=True, moved=moved)
    # A person's choice is not undone by a refresh that was about to fall due.
    decision.set(refreshed=state.window, repair=None)
    note_displaced(decision, state.champion)


def note_displaced(decision: Decision, model: Tracked | None) -> None:
    """A person has replaced this champion, and is told if it did better."""
    if model and model.card.origin != "logged":
        decision.set(displaced=model.version, displaced_level=model.level)


def roll_back(decision: Decision, why: str) -> None:
    state = decision.state
    assert state.champion is not None and state.previous is not None
    if state.previous.version not in state.champion.lineage:  # else they share their record
        recovery.hand_over(decision)
    decision.set(
        champion=state.previous, previous=None, shadow=None, pending=None, displaced=None, repair=None
    )
    _end_trial(decision)
    decision.dismiss_challenger()
    decision.pause()
    version = state.previous.version
    decision.act("rollback", f"Version {version} serves again. {why}", version, alert=True)


def replace_with_refit(decision: Decision, refit: Refitted) -> None:
    """The refit takes its original's place and record. It is no repair, so alarms stand."""
    decision.act("refit", refit.reason, refit.version, alert=True)
    if decision.state.serving == refit.original:
        _end_trial(decision)
    for place in ("champion", "previous"):
        model: Tracked | None = getattr(decision.state, place)
        if model and model.version == refit.original:
            decision.set(**{place: model.but(version=refit.version, lineage=model.line[:_LINEAGE])})
    challenger = decision.state.challenger
    if challenger and challenger.version == refit.original:
        decision.set(challenger=challenger.but(version=refit.version))


def _end_trial(decision: Decision) -> None:
    if trial := decision.state.on_trial:
        ended = f"The trial of version {trial.version} ends, because the champion has changed."
        decision.act("reject", ended, trial.version)
        decision.dismiss_challenger()
