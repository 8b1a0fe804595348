"""Trains models: for `evaluate`, and when the policy asks for a challenger."""

import hashlib
import logging
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

import numpy as np
from prefect import get_run_logger
from prefect.context import TaskRunContext

from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.errors import InputError
from truegauge.lifecycle.policy.evidence import RetrainFailed, RetrainRetried
from truegauge.lifecycle.policy.state import State
from truegauge.lifecycle.retraining import challenge, gathering
from truegauge.lifecycle.retraining import command as by_command
from truegauge.lifecycle.retraining.challenge import TrainedModel
from truegauge.lifecycle.retraining.command import CommandsModel
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.lifecycle.steps import retrain as retrain_steps
from truegauge.models.recipe import Recipe
from truegauge.models.version import Version
from truegauge.report.pages.evaluation import evaluation_page
from truegauge.selection.candidates import BUILT_IN
from truegauge.selection.explain import explain
from truegauge.selection.outcome import Selection
from truegauge_tasks.errors import Unloadable
from truegauge_tasks.freezing import frozen_recipes
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import decisions, facts, models
from truegauge_tasks.task import service_task, task, whole
from truegauge_tasks.versions import checks, command, register, stored
from truegauge_tasks.versions.catalogue import cycle_of

_MOST_ATTEMPTS = 5


@dataclass(frozen=True)
class TrainingRows:
    timeline: Timeline
    state: State  # of the policy at that same moment
    new_question: str | None = None  # how the target differs from the champion's


@service_task("Read the data")
def read_history(work: Workspace) -> None:
    checks.check_evaluate(work)


@service_task("Add labelled production rows")
def gather_rows(work: Workspace) -> TrainingRows:
    schema = work.history.dataset.schema
    change = checks.check_roles(work, checks.roles_of(schema, checks.QUESTION))
    with work.store.transaction() as db:
        state, history = decisions.state(db), work.history
        timeline = gathering.with_history(
            work.log, state, history.dataset, history.table, work.settings.retrain
        )
    return TrainingRows(timeline, State() if change else state, change)


@task("Validate and select")
def select_model(work: Workspace, rows: TrainingRows) -> Selection:
    everything = range(len(rows.timeline.dataset))
    fits = _fits(work, rows.timeline.dataset.schema, rows.state)
    if rows.state.serving is not None:
        champion = stored.record_of(work, rows.state.serving)
        # So that an unchanged run repeats its contest, though the winner did without some of the columns.
        offered = champion.origin.offered_columns if champion.origin.kind == "trained" else ()
        if offered and _has_same_inputs(work, champion, rows.timeline):
            fits.served = offered
    return fits.selection(rows.timeline, everything, work.settings)


def offer_selection(work: Workspace, rows: TrainingRows, selection: Selection) -> tuple[int, bool]:
    """Takes a winner to the gate and registers it, unless it is a version already. Hold the training lock.

    Returns its version, and whether that is new.
    """
    version = None if rows.new_question else same_version(work, whole(rows.state), whole(selection))
    is_new = version is None
    if is_new:
        challenger = meet_champion(work, whole(rows), whole(selection))
        inputs = inputs_digest(work, selection)
        context = context_digest(work, rows.state)
        register.save_challenger(work, whole(challenger), inputs=inputs, context=context)
        version = register.register_drafts(work)
    assert version is not None
    register.claim_alias(work)
    return version, is_new


@service_task("Look for the same model")
def same_version(work: Workspace, state: State, selection: Selection) -> int | None:
    """The latest version of `evaluate`, if it is this one again and would be judged as it was then."""
    with work.store.transaction() as db:
        version = models.made_from(db, inputs_digest(work, selection))
    if version is None:
        return None
    record = stored.record_of(work, version)
    unread = {"spare", "order"}
    if record.columns.model_dump(exclude=unread) != selection.dataset.schema.model_dump(exclude=unread):
        return None
    if record.origin.kind != "trained" or _defaults(record.origin.recipe) != _defaults(
        selection.model.recipe
    ):
        return None
    placed = version in (state.serving, state.challenger and state.challenger.version)
    if not placed and record.origin.context not in (None, context_digest(work, state)):
        return None
    try:
        stored.predictor(work, version)
    except Unloadable:
        return None
    return version


@task("Meet the champion")
def meet_champion(work: Workspace, rows: TrainingRows, selection: Selection) -> TrainedModel:
    champion = _champion(work, rows.state)
    settings = cycle_of(work).settings_in_force()
    found = challenge.from_selection(selection, rows.timeline, champion, rows.state, settings)
    offer = found.offer.but(new_question=rows.new_question, last_rows=work.settings.production.source is None)
    return replace(found, offer=offer)


@service_task("Retry after a failure")
def retry_failed(work: Workspace) -> None:
    """Monitoring starts no retrain that is not due, so after a failure it is a person who has."""
    cycle_of(work).tell(RetrainRetried())


@service_task("Count the attempt")
def start_retrain(work: Workspace) -> int | None:
    """The number of the retrain that is due, if one is."""
    with work.store.transaction() as db:
        due = decisions.state(db).retrain_due
        if due is None:
            return None
        number, attempts = facts.get(db, "retrain attempts") or (0, 0)
        attempts = attempts + 1 if number == due.number else 1
        facts.put(db, "retrain attempts", (due.number, attempts))
        if attempts <= _MOST_ATTEMPTS:
            return due.number
        # A retrain that kills its process, as by running out of memory, must not do so for ever.
        reason = f"It was cut short {_MOST_ATTEMPTS} times. Check the machine's memory and disk."
        cycle_of(work).tell(RetrainFailed(retrain=due.number, reason=reason))
    return None


@task("Train a challenger")
def train_challenger(
    work: Workspace, retrain: int
) -> tuple[TrainedModel | CommandsModel, tuple[str, ...]] | None:
    """With the blobs of the history that it learned from. None if a person has stepped in."""
    work.progress("Training a challenger", 0, 1)
    start = retrain_steps.prepare_retrain(cycle_of(work), retrain)
    if start is None or start.state.serving is None:
        return None
    history = stored.record_of(work, start.state.serving).history
    theirs = None
    if work.settings.retrain.command:
        train = partial(command.train, work, _run_log().info)
        theirs = by_command.retrain(start.timeline, start.champion, start.state, start.settings, train)
        if not work.settings.selection.candidates:
            return theirs, history
    ours = retrain_steps.train_candidates(
        start, lambda schema, compete: _fits(work, schema, start.state) if compete else Fits()
    )
    return theirs if theirs and by_command.beats(theirs, ours, start.settings) else ours, history


def _run_log() -> "logging.Logger | logging.LoggerAdapter[logging.Logger]":
    return get_run_logger() if TaskRunContext.get() else logging.getLogger(__name__)


@service_task("Record the failure")
def record_failure(work: Workspace, retrain: int, reason: str) -> None:
    cycle_of(work).tell(RetrainFailed(retrain=retrain, reason=reason))


@task("Write the report")
def write_report(work: Workspace, selection: Selection, version: int) -> str:
    explanation, now = explain(selection, work.progress), datetime.now(UTC)
    return evaluation_page(selection, explanation, name=work.settings.subject, now=now, version=version)


def inputs_digest(work: Workspace, selection: Selection) -> str:
    """Equal for two evaluations when the second has nothing new to register."""
    digest = hashlib.sha256(_inputs(work, selection.dataset))
    recipe, predictions = selection.model.recipe, selection.out_of_sample
    if recipe.candidate not in BUILT_IN:
        # Its code can change while the settings do not, and so can a library or file that the code reads.
        digest.update((recipe.code or "").encode())
        digest.update(np.float32(predictions.outputs).tobytes())
    return digest.hexdigest()[:16]


def _inputs(work: Workspace, dataset: Dataset) -> bytes:
    # So that a version from before these keys is still known.
    unset = {key for key in ("interval", "dates_and_texts") if getattr(work.settings.selection, key) is None}
    sections = work.settings.model_dump_json(
        include={"selection": True, "search": True, "validation": True},
        exclude={"validation": {"n_jobs", "dask"}, "selection": unset},
    )
    return f"{dataset.digest()}{sections}".encode()


def _has_same_inputs(work: Workspace, record: models.ModelRecord, timeline: Timeline) -> bool:
    """Whether `evaluate` made this built-in model from today's rows and settings."""
    try:
        dataset = timeline.in_time_order(range(len(timeline.dataset))).using(record.columns.used)
    except InputError:  # a column of the model is gone
        return False
    return record.inputs == hashlib.sha256(_inputs(work, dataset)).hexdigest()[:16]


def context_digest(work: Workspace, state: State) -> str:
    settings = cycle_of(work).settings_in_force()
    rules = settings.retrain, settings.alarm.tolerance
    trial = state.on_trial and state.on_trial.stage
    return hashlib.sha256(repr((state.serving, trial, state.revision, rules)).encode()).hexdigest()[:16]


def _defaults(recipe: Recipe) -> object:
    """What another release or machine may choose differently on the same data and settings."""
    own = {"params", "floor", "marks_blanks"} if recipe.candidate in BUILT_IN else set()
    return recipe.model_dump(mode="json", include={"candidate", *own}), list(map(_defaults, recipe.members))


def _fits(work: Workspace, schema: Schema, state: State) -> Fits:
    recipes = frozen_recipes(work.settings, schema, work.project.folder)
    served = None if state.serving is None else stored.record_of(work, state.serving).columns.features
    return Fits(work.search_deadline(), work.progress, recipes, served)


def _champion(work: Workspace, state: State) -> Version | None:
    try:
        return None if state.serving is None else stored.with_evidence(work, state.serving)
    except Unloadable:
        return None
