"""The retrain flow: train the challenger that the policy asked for, and let the policy judge it."""

from truegauge.arrays import Progress
from truegauge.errors import InputError
from truegauge.report.evaluation import evaluation_page
from truegauge.retraining.challenge import Challenger, challenge
from truegauge.retraining.state import Retrain, RetrainFailed
from truegauge.retraining.timeline import Fits
from truegauge_flows.offline import log_run
from truegauge_flows.runtime import step
from truegauge_tasks import outbox
from truegauge_tasks.deadline import deadline
from truegauge_tasks.errors import Unavailable, detail
from truegauge_tasks.models import champion, files, training
from truegauge_tasks.project import Project
from truegauge_tasks.store import decisions, facts
from truegauge_tasks.store.database import Store
from truegauge_tasks.tracking.client import Tracker
from truegauge_tasks.tracking.runs import new_run

_MOST_ATTEMPTS = 5
_TYPICAL_ROWS = 5000


def retrain(project: Project, progress: Progress) -> None:
    """Does nothing when no retrain is pending, or when another process is training."""
    store, tracker = Store(project), Tracker(project)
    with store.lock("training", wait=False) as taken:
        if not taken:
            return
        step("Finish earlier work", champion.register_drafts, store, tracker)
        step("Find the champion", champion.settle, store, tracker)
        with store.transaction() as db:
            state = decisions.state(db)
        if state.pending and state.champion and not state.problems:
            try:
                _count_attempt(store, state.pending)
                _train(store, tracker, state.champion.version, progress)
            except (Unavailable, OSError):
                raise  # it stays pending, for the next run
            except Exception as error:  # a user's estimator may fail in any way
                reason = str(error) if isinstance(error, InputError) else detail(error)
                with store.transaction() as db:
                    failed = RetrainFailed(retrain=state.pending.number, reason=reason)
                    decisions.submit(db, project.settings, failed)
            step("Register", champion.register_drafts, store, tracker)
            step("Move the alias", champion.settle, store, tracker)
    step("Send alerts", outbox.deliver, store)


def _count_attempt(store: Store, pending: Retrain) -> None:
    """A retrain that kills its process, as by running out of memory, must not do so for ever."""
    with store.transaction() as db:
        number, attempts = facts.get(db, "retrain attempts") or (0, 0)
        attempts = attempts + 1 if number == pending.number else 1
        facts.put(db, "retrain attempts", (pending.number, attempts))
    if attempts > _MOST_ATTEMPTS:
        raise InputError(f"It was cut short {_MOST_ATTEMPTS} times. Check the machine's memory and disk.")


def _train(store: Store, tracker: Tracker, version: int, progress: Progress) -> None:
    serving, record = files.load(store, version)
    settings = store.project.settings
    selection = settings.selection.model_copy(
        update={"metric": settings.selection.metric or record.offer.card.metric}
    )
    settings = settings.model_copy(update={"selection": selection})
    timeline, state = step("Gather the rows", training.timeline, store, files.history(store, record))
    if state.pending is None or state.champion is None or state.champion.version != version:
        return  # a person has stepped in
    fits = Fits(out_of_time=deadline(settings), progress=progress)
    progress("Training a challenger", 0, 1)
    challenger = step("Train a challenger", challenge, timeline, serving, state, settings, fits)
    model, rows = challenger.model, challenger.rows
    dumped = files.dump(model)
    run_id = step("Log to MLflow", _log, tracker, challenger, progress)
    if challenger.selection is None:
        typical = model.predict(rows.take(slice(None, None, -(-len(rows) // _TYPICAL_ROWS))))
    else:
        typical = challenger.selection.out_of_sample
    offer = challenger.offer
    files.save_draft(
        store, model, dumped, rows, offer=offer, typical=typical, run_id=run_id, history=record.history
    )


def _log(tracker: Tracker, challenger: Challenger, progress: Progress) -> str:
    if (selection := challenger.selection) is not None:
        page = evaluation_page(selection, name=tracker.name, progress=progress)
        return log_run(tracker, "retrain", selection, page)
    recipe, gate = challenger.model.recipe, challenger.offer.gate
    with new_run(tracker, f"refresh: {recipe.candidate}", "refresh") as run:
        run.params({"winner": recipe.candidate, "seed": recipe.seed, "rows": len(challenger.rows)})
        run.params({"data_digest": challenger.rows.digest()})
        if gate is not None:
            run.metrics({"gate_champion": gate.champion, "gate_challenger": gate.challenger})
    return run.id
