"""Looks at the trial of a challenger, and tells the policy when it has ended."""

from truegauge.arrays import Array
from truegauge.config.project import Settings
from truegauge.experiments.assignment import assign_arms
from truegauge.experiments.trial import TrialPlan, TrialState, look_at_shadow, look_at_split
from truegauge.retraining.state import TrialEnded
from truegauge_tasks.production.watch import Watch
from truegauge_tasks.store import batches, decisions, facts, looks, windows
from truegauge_tasks.store.database import Store, Transaction
from truegauge_tasks.store.windows import Closed


def arms_of(units: Array, settings: Settings, challenger: int) -> Array:
    return assign_arms(units, salt=settings.trial.salt_for(challenger), split=settings.trial.split)


def trial_state(db: Transaction, challenger: int) -> TrialState:
    return TrialState.model_validate(facts.get(db, f"trial/{challenger}") or {})


def look_at_trial(store: Store, watch: Watch) -> None:
    with store.transaction() as db:
        state, plan = decisions.state(db), watch.trial
        if state.trial is None or state.challenger is None or state.champion is None:
            return
        champion, challenger = state.champion.version, state.challenger.version
        if plan is None or state.trial != watch.settings.promotion.mode:
            ended = TrialEnded(version=challenger, won=False, reason="promotion.mode was changed")
            decisions.submit(db, watch.settings, ended)
            return
        start = batches.first_scored_by(db, challenger)
        closed = [] if start is None else windows.from_row(db, start)
        closed = [window for window in closed if {str(champion), str(challenger)} <= set(window.scores)]
        before = trial_state(db, challenger)
        if start is None or len(closed) <= before.windows:
            return
        if state.trial == "shadow":
            old, new = _values(closed, plan, champion), _values(closed, plan, challenger)
            after = look_at_shadow(before, plan, champion=old, challenger=new)
        else:
            logged = batches.logged(db, start, closed[-1].stop, watch.schema)
            rows, unit = logged.dataset, plan.settings.unit
            units = rows.extra[unit].to_numpy(object) if unit and rows.extra is not None else rows.ids
            assert units is not None  # `trial_plan` has checked
            arms = arms_of(units, watch.settings, challenger)
            served = logged.predictions((arms == "challenger") * (challenger - champion) + champion)
            after = look_at_split(
                before,
                plan,
                windows=len(closed),
                units=units,
                arms=arms,
                predictions=served,
                business=rows.extra,
            )
        facts.put(db, f"trial/{challenger}", after.model_dump(mode="json"))
        looks.queue(
            db, looks.Look(f"trial of version {challenger}", after.look, after.summary, after.figures)
        )
        if after.concluded:
            ended = TrialEnded(version=challenger, won=after.outcome == "won", reason=after.summary)
            decisions.submit(db, watch.settings, ended)


def _values(closed: list[Closed], plan: TrialPlan, version: int) -> dict[str, list[float | None]]:
    scores = [window.scores[str(version)] for window in closed]
    return {name: [window.get(name, (None,))[0] for window in scores] for name in plan.metrics}
