"""The offline flow: validate, select, refit on all rows, log, register, and offer to the policy."""

from dataclasses import dataclass
from pathlib import Path

from truegauge.arrays import Progress
from truegauge.data.dataset import Dataset
from truegauge.report.evaluation import evaluation_page
from truegauge.retraining.challenge import offer_selection
from truegauge.retraining.state import State
from truegauge.selection.model import Model
from truegauge.selection.outcome import Selection
from truegauge.selection.select import run_selection
from truegauge_flows.runtime import step, summarise
from truegauge_tasks import outbox
from truegauge_tasks.deadline import deadline
from truegauge_tasks.errors import Unloadable
from truegauge_tasks.models import champion, files, training
from truegauge_tasks.project import Project
from truegauge_tasks.store import decisions, facts, models
from truegauge_tasks.store.database import Store
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.tracking.client import Tracker
from truegauge_tasks.tracking.runs import new_run
from truegauge_tasks.tracking.selection import log_selection

REPORT = "evaluation.html"


@dataclass(frozen=True)
class Evaluation:
    selection: Selection
    report: Path
    version: int
    registered: bool  # False when an earlier run made this version from the same data and settings
    run_id: str
    link: str | None
    champion: int | None
    actions: list[Entry]


def evaluate(project: Project, history: Dataset, progress: Progress) -> Evaluation:
    store, tracker, settings = Store(project), Tracker(project), project.settings
    with store.lock("training"):
        step("Finish earlier work", _finish_earlier_work, store, tracker)
        change = training.changed_question(store, history.schema)
        timeline, state = step("Add labelled production rows", training.timeline, store, history)
        selection = step(
            "Validate and select",
            run_selection,
            timeline.dataset,
            settings,
            out_of_time=deadline(settings),
            progress=progress,
        )
        page = step("Write the report", evaluation_page, selection, name=settings.name, progress=progress)
        report = project.write_report(REPORT, page)
        inputs = training.inputs_digest(selection, settings)
        with store.transaction() as db:
            earlier, last_action = models.made_from(db, inputs), decisions.latest_id(db)
        version = earlier = earlier if earlier and not change and _usable(store, earlier) else None
        if version is None:
            progress("Logging to MLflow", 0, 1)
            model, state = selection.model, State() if change else state
            dumped = files.dump(model)
            rival = _usable(store, state.champion.version) if state.champion else None
            offer = step("Gate", offer_selection, selection, timeline, rival, state, settings)
            run_id = step("Log to MLflow", log_run, tracker, "evaluate", selection, page)
            if change:
                training.start_afresh(store, change)
            files.save_draft(
                store,
                model,
                dumped,
                timeline.dataset,
                offer=offer,
                typical=selection.out_of_sample,
                run_id=run_id,
                history=timeline.start(1),
                inputs=inputs,
            )
            [version] = step("Register", champion.register_drafts, store, tracker)
            step("Move the alias", champion.settle, store, tracker)
    step("Send alerts", outbox.deliver, store)
    with store.transaction() as db:
        record, serving = models.get(db, version), facts.get(db, "serving")
        actions = decisions.since(db, last_action)
    assert record is not None
    link = tracker.link(record.run_id)
    summarise(project, "evaluate", [selection.summary, *(action.reason for action in actions)], link)
    return Evaluation(selection, report, version, earlier is None, record.run_id, link, serving, actions)


def log_run(tracker: Tracker, kind: str, selection: Selection, page: str) -> str:
    with new_run(tracker, f"{kind}: {selection.winner.name}", kind) as run:
        log_selection(run, selection, tracker.project.settings)
        run.text(REPORT, page)
    return run.id


def _finish_earlier_work(store: Store, tracker: Tracker) -> None:
    """Also fails before any training if MLflow cannot take its result."""
    champion.register_drafts(store, tracker)
    champion.settle(store, tracker)


def _usable(store: Store, version: int) -> Model | None:
    try:
        return files.load(store, version)[0]
    except Unloadable:
        return None
