"""A challenger's way to serving: further looks at the gate, and its trial."""

import numpy as np

from truegauge.experiments.trial import TrialPlan, TrialState, look_at_shadow, look_at_split
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.journal import Look, trial_of
from truegauge.lifecycle.policy.evidence import Compared, TrialEnded
from truegauge.lifecycle.policy.state import Challenger
from truegauge.lifecycle.production import Production
from truegauge.lifecycle.retraining import gathering
from truegauge.lifecycle.retraining.evidence import meet_again
from truegauge.lifecycle.row_log import ClosedWindow, predictions_by
from truegauge.metrics.registry import metric_for


def judge_challenger(cycle: Cycle) -> None:
    production = cycle.production()
    challenger = production.state.challenger
    if challenger is None:
        return
    if challenger.stage == "gate" and challenger.looked < production.state.window:
        _look_at_gate(cycle, production, challenger)
    elif challenger.on_trial:
        with cycle.transaction():
            _look_at_trial(cycle, production, challenger)


def _look_at_gate(cycle: Cycle, production: Production, challenger: Challenger) -> None:
    """It meets the champion on the windows that have closed since it was trained."""
    state, versions, schema = production.state, cycle.versions, production.schema
    with cycle.transaction():
        timeline = gathering.after_window(
            cycle.log, state, schema, challenger.card.through, cycle.settings.retrain
        )
    comparison = None
    if timeline is not None and versions.loads(challenger.version):  # one that does not runs out of time
        new, old = versions.predictor(challenger.version), versions.predictor(production.champion)
        metric = metric_for(challenger.card.metric, schema, cycle.settings)
        comparison = meet_again(timeline, new, old, state, metric)
    cycle.tell(Compared(version=challenger.version, gate=comparison))


def _look_at_trial(cycle: Cycle, production: Production, challenger: Challenger) -> None:
    log, state, plan, version = cycle.log, production.state, production.trial_plan(), challenger.version
    if plan is None or challenger.stage != production.settings.promotion.mode:
        cycle.tell(TrialEnded(version=version, won=False, reason="promotion.mode was changed"))
        return
    start = log.first_scored_by(version)
    if start is None:
        return
    shared = [
        window
        for window in log.windows(log.window_of(start), state.window)
        if {str(production.champion), str(version)} <= set(window.scores)
        and not state.reaches_break(window.stop)
        and window.record.number not in state.excluded
    ]
    before = cycle.journal.recall(trial_of(version)) or TrialState()
    if len(shared) <= before.windows:
        return
    if challenger.stage == "shadow":
        old, new = _values(shared, plan, production.champion), _values(shared, plan, version)
        after = look_at_shadow(before, plan, champion=old, challenger=new)
    else:
        traffic = range(start, shared[-1].stop)
        after = _look_at_split(cycle, production, before, plan, version, traffic, len(shared))
    cycle.journal.remember(trial_of(version), after)
    run = f"trial of version {version}"
    cycle.journal.queue_look(
        Look(run=run, step=after.look, summary=after.summary, figures=after.figures, at=cycle.clock())
    )
    if after.concluded:
        ended = TrialEnded(version=version, won=after.outcome == "won", reason=after.summary)
        cycle.tell(ended.but(needs_approval=cycle.settings.promotion.mode == "manual"))


def _look_at_split(
    cycle: Cycle,
    production: Production,
    before: TrialState,
    plan: TrialPlan,
    challenger: int,
    traffic: range,
    windows: int,
) -> TrialState:
    log, start, stop, unit = cycle.log, traffic.start, traffic.stop, plan.settings.unit
    rows = log.rows(start, stop, production)
    units = rows.extra[unit].to_numpy(object) if unit and rows.extra is not None else rows.ids
    assert units is not None  # `trial_plan` has checked
    arms = production.arms(np.where(log.erased(start, stop), "erased", units), challenger)
    served_by = np.where(arms == "challenger", challenger, production.champion)
    served = predictions_by(served_by, log.outputs(start, stop), rows)
    fit = log.fit_to_learn(start, stop, production.state.held)
    return look_at_split(
        before,
        plan,
        windows=windows,
        units=units[fit],
        arms=arms[fit],
        predictions=served.take(fit),
        business=rows.take(fit).extra,
    )


def _values(windows: list[ClosedWindow], plan: TrialPlan, version: int) -> dict[str, list[float | None]]:
    scores = [window.scores[str(version)] for window in windows]
    return {name: [window.get(name, (None,))[0] for window in scores] for name in plan.metrics}
