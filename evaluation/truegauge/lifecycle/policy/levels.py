"""The champion's present level beside its level at promotion, and two warnings that start nothing."""

from statistics import fmean

from truegauge.config.project import Settings
from truegauge.lifecycle.policy.decision import Decision
from truegauge.lifecycle.policy.evidence import CoverageChanged, Estimated
from truegauge.lifecycle.policy.state import Notice, State, Tracked
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.alarms import shortfall
from truegauge.monitoring.records import Point, ScoreLevels, series
from truegauge.wording import counted, number

_LEAST_REFERENCE = 5  # windows


def levels(state: State, settings: Settings) -> ScoreLevels:
    if state.champion is None:
        return ScoreLevels()
    live = [point for point in state.counted(state.champion.record) if point.window]
    latest = live[-shortfall.FEWEST_WINDOWS :]
    if state.dropped_since is not None:
        latest = [point for point in latest if point.window >= state.dropped_since]
    baseline = baseline_level(state, settings)
    promoted = baseline if state.champion.level is None else state.champion.level
    return ScoreLevels(
        at_promotion=promoted,
        at_gate=state.champion.at_gate,
        baseline=baseline,
        present=_mean(latest),
        windows=len(latest),
    )


def baseline_level(state: State, settings: Settings) -> float | None:
    """The mean of the champion's baseline. None while it is warming up."""
    if state.champion is None:
        return None
    reference, _ = _split(state, state.champion, settings)
    return _mean(reference)


def baseline_points(state: State, champion: Tracked, settings: Settings) -> list[Point]:
    """While the champion is warming up, those that it has from before it served."""
    reference, _ = _split(state, champion, settings)
    return reference or [point for point in champion.record if not point.window]


def keep_first_level(decision: Decision) -> None:
    """For a champion that came without one, before its baseline can move."""
    champion = decision.state.champion
    if champion and champion.level is None:
        first = baseline_level(decision.state, decision.settings)
        if first is not None:
            decision.set(champion=champion.but(level=first))


def follow_coverage(decision: Decision, evidence: CoverageChanged) -> None:
    """Like is compared with like, so the champion's record starts again from rows of the new kind."""
    state, champion, new = decision.state, decision.state.champion, evidence.coverage
    decision.set(coverage=new)
    if champion is None or not any(each.narrows for each in (state.coverage, new) if each):
        return
    points = evidence.baseline[-decision.settings.alarm.reference :]
    reference = tuple(point.but(window=0) for point in points)
    # A drop that stood while labels were as partial is no artefact.
    still_partial = state.coverage is not None and new is not None
    since = state.dropped_since if still_partial and reference else None
    fallen = [point for point in champion.record if since and point.window >= since]
    level = _mean(list(reference))
    size = len(reference) if len(reference) >= _LEAST_REFERENCE else None
    champion = champion.but(record=(*reference, *fallen), reference=size, level=level, at_gate=False)
    decision.set(champion=champion, covered_from=state.window + 1, shortfall=None)
    rows = "the kind of rows that get a label" if new else "all rows again"
    how = f"is {number(level)}" if size else "is formed by the next windows"
    decision.act("baseline", f"The baseline now covers {rows}, and {how}.", champion.version)


def review_shortfall(decision: Decision, earlier: Tracked | None) -> None:
    """`earlier` is the champion as it was before this decision."""
    state, champion = decision.state, decision.state.champion
    if champion is None:
        return
    if state.fell_from is not None or state.held:
        # That incident says more, and its windows are no evidence of another.
        decision.set(shortfall=None, outlook=None, calm_from=state.window + 1)
        return
    metric, tolerance = get_metric(champion.card.metric), decision.settings.alarm.tolerance
    reference, live = _split(state, champion, decision.settings)
    live = [point for point in live if point.window >= state.calm_from][-shortfall.MOST_WINDOWS :]
    figures = series(reference)[0], series(live)[0], metric, tolerance
    if earlier and earlier.version not in champion.line:
        decision.set(outlook=None)
    if state.shortfall is None:
        stands = bool(reference) and shortfall.falls_short(*figures)
    else:
        stands = bool(reference and live) and not shortfall.is_back(*figures)

    if stands:
        when = "at promotion" if champion.reference is None else "in its baseline"
        reason = (
            f"{metric.label} has averaged {number(_mean(live))} over the last "
            f"{counted(len(live), 'window')}, against "
            f"{number(_mean(reference))} {when}. This lasting shortfall has raised no alarm."
        )
        decision.set(shortfall=Notice(key="shortfall", reason=reason))
        if state.shortfall is None:
            way_out = "your own retraining" if champion.card.origin == "logged" else "truegauge evaluate"
            then = f"A new model may close the gap: {way_out}. To accept this level: truegauge accept"
            decision.act("warning", reason, champion.version, advice=then, alert=True)
    elif state.shortfall is not None:
        now = _mean(live[-shortfall.FEWEST_WINDOWS :])
        how = f"it is back at {number(now)}" if live else "its windows no longer count"
        decision.set(shortfall=None)
        decision.act(
            "resolved", f"The shortfall in {metric.label} has ended: {how}.", champion.version, alert=True
        )


def accept_shortfall(decision: Decision) -> list[str]:
    """The latest windows become the baseline. Returns what was accepted."""
    state, champion = decision.state, decision.state.champion
    if champion is None or state.shortfall is None:
        return []
    decision.set(shortfall=None, outlook=None)
    points = state.counted(champion.record)[-shortfall.FEWEST_WINDOWS :]
    decision.set(champion=champion.but(record=points, reference=len(points), provisional=True))
    return [f"the level since window {points[0].window}"]


def review_estimate(decision: Decision, evidence: Estimated) -> None:
    """It warns when all of the band is too low, and until an estimate or a real score is high enough."""
    state, champion, estimate = decision.state, decision.state.champion, evidence.estimate
    if champion is None or state.metric_is_down or state.alarms or state.shortfall:
        return
    reference, live = _split(state, champion, decision.settings)
    baseline = _mean(reference)
    metric = get_metric(champion.card.metric)
    latest = estimate.value if estimate else _mean(live[-1:])
    if baseline is None or latest is None or (estimate and estimate.metric != metric.name):
        return

    def too_low(value: float) -> bool:
        return shortfall.excess(value, baseline, metric, decision.settings.alarm.tolerance) > 0

    if state.outlook is not None and not too_low(latest):
        decision.set(outlook=None)
        what = "is now estimated at" if estimate else "has been measured at"
        ended = f"The warning from the estimate has ended: {metric.label} {what} {number(latest)}."
        decision.act("resolved", ended, champion.version, alert=True)
    if estimate is None:
        return
    best = min(max(metric.ideal, estimate.low), estimate.high)
    if too_low(latest if state.outlook else best):
        reason = (
            f"Window {evidence.window} has no score yet. Its {metric.label} is estimated at "
            f"{number(latest)} ({estimate.band}), against a baseline of "
            f"{number(baseline)}. An estimate raises no alarm and starts no retrain."
        )
        decision.set(outlook=Notice(key="estimate", reason=reason))
        if state.outlook is None:
            decision.act("warning", reason, champion.version, alert=True)


def _split(state: State, model: Tracked, settings: Settings) -> tuple[list[Point], list[Point]]:
    """The baseline's windows and those after it; none while it is warming up."""
    record = list(state.counted(model.record))
    count = model.reference or settings.alarm.reference
    if len(record) < count:
        return [], []
    return record[:count], record[count:]


def _mean(points: list[Point]) -> float | None:
    return fmean(series(points)[0]) if points else None
