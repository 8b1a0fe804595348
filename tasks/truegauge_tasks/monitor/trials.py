"""Looks at the trial of a challenger, and tells the policy when it has ended."""

import numpy as np

from truegauge.experiments.trial import TrialPlan, TrialState, look_at_shadow, look_at_split
from truegauge.lifecycle.policy.evidence import TrialEnded
from truegauge.lifecycle.policy.state import State
from truegauge_tasks.ingest.scoring import arms_of
from truegauge_tasks.run.policy import submit
from truegauge_tasks.run.production import Production
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import batches, exclusions, facts, looks, windows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.windows import Closed
from truegauge_tasks.task import service_task


@service_task("Look at the trial")
def look_at_trial(work: Workspace) -> None:
    with work.store.transaction() as db:
        production = Production.of(db, work.settings)
        state, plan = production.state, production.trial_plan()
        if state.trial is None or state.challenger is None:
            return
        champion, challenger = production.champion, state.challenger.version
        if plan is None or state.trial != work.settings.promotion.mode:
            submit(
                db,
                work.settings,
                TrialEnded(version=challenger, won=False, reason="promotion.mode was changed"),
            )
            return
        start = batches.first_scored_by(db, challenger)
        if start is None:
            return
        both = {str(champion), str(challenger)}
        closed = [
            window
            for window in windows.from_row(db, start)
            if both <= set(window.scores) and _is_sound(window, state)
        ]
        before = looks.trial_state(db, challenger)
        if len(closed) <= before.windows:
            return
        if state.trial == "shadow":
            old, new = _values(closed, plan, champion), _values(closed, plan, challenger)
            after = look_at_shadow(before, plan, champion=old, challenger=new)
        else:
            after = _look_at_split(db, production, before, plan, challenger, start, closed)
        facts.put(db, f"trial/{challenger}", after.model_dump(mode="json"))
        looks.queue(
            db, looks.Look(f"trial of version {challenger}", after.look, after.summary, after.figures)
        )
        if after.concluded:
            submit(
                db,
                work.settings,
                TrialEnded(version=challenger, won=after.outcome == "won", reason=after.summary),
            )


def _look_at_split(
    db: Transaction,
    production: Production,
    before: TrialState,
    plan: TrialPlan,
    challenger: int,
    start: int,
    closed: list[Closed],
) -> TrialState:
    stretch = production.stretch(db, start, closed[-1].stop)
    stretch = stretch.take(~exclusions.unfit(db, start, closed[-1].stop))
    rows, unit = stretch.dataset, plan.settings.unit
    units = rows.extra[unit].to_numpy(object) if unit and rows.extra is not None else rows.ids
    assert units is not None  # `trial_plan` has checked
    arms = arms_of(units, production.settings, challenger)
    served = stretch.predictions(np.where(arms == "challenger", challenger, production.champion))
    return look_at_split(
        before, plan, windows=len(closed), units=units, arms=arms, predictions=served, business=rows.extra
    )


def _is_sound(window: Closed, state: State) -> bool:
    return not state.reaches_break(window.stop) and window.record.number not in state.excluded


def _values(closed: list[Closed], plan: TrialPlan, version: int) -> dict[str, list[float | None]]:
    scores = [window.scores[str(version)] for window in closed]
    return {name: [window.get(name, (None,))[0] for window in scores] for name in plan.metrics}
