"""The online flow: score new rows, join labels, close windows, decide, alert, and start a retrain."""

from collections.abc import Callable
from dataclasses import dataclass

from prefect.events import emit_event
from prefect.events.worker import EventsWorker

from truegauge.arrays import Progress
from truegauge.retraining.state import Notice, State
from truegauge_flows.runtime import run_flow, step, summarise
from truegauge_tasks import outbox
from truegauge_tasks.errors import Unavailable, Unloadable
from truegauge_tasks.models import champion
from truegauge_tasks.production.closing import close_windows
from truegauge_tasks.production.elsewhere import watch_elsewhere
from truegauge_tasks.production.experiments import update_experiments
from truegauge_tasks.production.feeds import Intake
from truegauge_tasks.production.health import review_health
from truegauge_tasks.production.intake import join_labels, score_new_rows
from truegauge_tasks.production.publishing import draw_page, publish
from truegauge_tasks.production.trials import look_at_trial
from truegauge_tasks.production.watch import watch_models
from truegauge_tasks.project import Project
from truegauge_tasks.store import decisions, facts, models, retention
from truegauge_tasks.store.database import Store
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.tracking.client import Tracker

ALARM_EVENT = "truegauge.alarm"


@dataclass(frozen=True)
class Monitoring:
    intake: Intake
    windows: int  # closed in this run
    state: State
    champion: int | None
    actions: list[Entry]
    alerts_waiting: int
    link: str | None

    @property
    def summary(self) -> str:
        rows = self.intake
        counts = {"Rows scored": rows.scored, "Labels joined": rows.labelled, "Windows closed": self.windows}
        said = " ".join(f"{what}: {count:,}." for what, count in counts.items())
        repeated = f" Rows passed over, as their id (and time, if set) was scored before: {rows.repeated:,}."
        return (said if any(counts.values()) else "No new data.") + (repeated if rows.repeated else "")


def monitor(project: Project, progress: Progress, hand_over: Callable[[], bool] | None = None) -> Monitoring:
    """`hand_over` may start the retrain elsewhere, and says whether it did."""
    store, tracker = Store(project), Tracker(project)
    with store.lock("monitor"):
        with store.transaction() as db:
            before, last_action = decisions.state(db), decisions.latest_id(db)
        try:
            intake = _watch(store, tracker, progress)
        finally:
            if project.settings.experiments:
                step("Update experiments", update_experiments, store)
            step("Send alerts", _announce, store)
    link = None
    with store.transaction() as db:
        state = decisions.state(db)
        retrain_is_due = not state.problems and bool(state.pending or models.drafts(db))
    if retrain_is_due and not (hand_over and hand_over()):
        from truegauge_flows.retrain import retrain

        run_flow(project, "retrain", lambda: retrain(project, progress))
    if any(problem.key == "mlflow" for problem in state.problems):
        step("Draw the page", draw_page, store)
    else:
        step("Log to MLflow", publish, store, tracker)
        link = tracker.link()
    with store.transaction() as db:
        if project.settings.store.keep_rows is not None:
            retention.prune(db, project.settings.store.keep_rows)
        state, serving = decisions.state(db), facts.get(db, "serving")
        actions, waiting = decisions.since(db, last_action), len(decisions.alerts_due(db))
    closed = state.window - before.window
    done = Monitoring(intake, closed, state, serving, actions, waiting, link)
    reasons = dict.fromkeys([*(action.reason for action in actions), *state.troubles])
    summarise(project, "monitor", [done.summary, *reasons], link)
    return done


def _watch(store: Store, tracker: Tracker, progress: Progress) -> Intake:
    production = store.project.settings.production
    if production.source is None:
        return Intake()
    problems = step("Find the champion", _settle, store, tracker)
    with store.transaction() as db:
        serving = facts.get(db, "serving")
    try:
        if production.prediction is not None:
            watch = step("Read the reference", watch_elsewhere, store, production.prediction)
        elif serving is None:
            raise champion.no_champion(store)
        else:
            watch = step("Load the models", watch_models, store, serving)
    except Unloadable as error:
        review_health(store, None, (*problems, Notice(key="model", reason=str(error))), new_rows=False)
        raise
    intake = Intake()
    if watch is not None:
        intake = step("Score new rows", score_new_rows, store, watch, progress)
        intake += step("Join labels", join_labels, store, watch)
    step(
        "Check the input", review_health, store, watch, problems + intake.problems, new_rows=intake.scored > 0
    )
    if watch is not None:
        step("Close windows", close_windows, store, watch, progress)
        step("Look at the trial", look_at_trial, store, watch)
        with store.transaction() as db:
            moves = decisions.undone(db, *decisions.MOVES_ALIAS)
        if moves and not problems:
            step("Move the alias", _settle, store, tracker)
    return intake


def _settle(store: Store, tracker: Tracker) -> tuple[Notice, ...]:
    try:
        foreign = champion.settle(store, tracker)
    except Unavailable as error:
        meanwhile = "Scoring goes on with the last known champion; logging and promotions wait."
        return (Notice(key="mlflow", reason=f"{str(error).rstrip('.')}. {meanwhile}"),)
    return () if foreign is None else (Notice(key="alias", reason=foreign),)


def _announce(store: Store) -> None:
    name = store.project.settings.name
    with store.transaction() as db:
        events = decisions.undone(db, "event")
    for event in events:
        resource = {"prefect.resource.id": f"truegauge.project.{name}", "prefect.resource.name": name}
        emit_event(ALARM_EVENT, resource, payload={"reason": event.reason, "window": event.after_window})
    if events:
        EventsWorker.drain_all()
        with store.transaction() as db:
            decisions.update(db, events, done=True)
    outbox.deliver(store)
