"""Logs trained models, registers them in MLflow, offers them to the policy, and loads those that serve."""

from contextlib import suppress
from typing import TYPE_CHECKING

from truegauge.data.table import Notation
from truegauge.errors import InputError
from truegauge.lifecycle.policy.evidence import Offered
from truegauge.lifecycle.policy.state import Notice
from truegauge_tasks.errors import MLFLOW_OUTAGE, Unavailable, Unloadable
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import decisions, facts, models
from truegauge_tasks.task import service_task, task
from truegauge_tasks.tracking import registry
from truegauge_tasks.versions import alias, refits
from truegauge_tasks.versions.catalogue import cycle_of

if TYPE_CHECKING:
    from truegauge.lifecycle.retraining.challenge import TrainedModel


@service_task("Log and store the model")
def save_challenger(
    work: Workspace,
    challenger: "TrainedModel",
    history: tuple[str, ...] | None = None,
    *,
    inputs: str | None = None,
    context: str | None = None,
) -> str:
    """The id of its run. `history` names stored blobs, where it did not learn from the rows of [data] now."""
    from truegauge_tasks.tracking.selection import log_challenger
    from truegauge_tasks.versions import trained

    work.progress("Logging to MLflow", 0, 1)
    saved = trained.dump(challenger.model)  # first, so that a failure to save leaves no run
    run_id = log_challenger(work.tracker, challenger)
    rows = work.history if history is None else history
    trained.save_draft(work, challenger, saved, run_id=run_id, history=rows, inputs=inputs, context=context)
    return run_id


@task("Log the failure")
def log_failure(work: Workspace, reason: str) -> str | None:
    """A link to a failed run that gives the reason."""
    from truegauge_tasks.tracking.selection import log_failed_retrain

    try:
        return work.tracker.link(log_failed_retrain(work.tracker, reason))
    except Unavailable:  # the store has the failure on record, and an outage must not hide it
        return None


@service_task("Register")
def register_drafts(work: Workspace) -> int | None:
    """Register each trained model once, and offer it to the policy. Hold the training lock.

    Returns the version of the last.
    """
    version = None
    for record, version in upload_drafts(work):
        with work.store.transaction() as db:
            models.update(db, record, version=version)
            cycle_of(work).tell(Offered(version=version, offer=record.offer))
    return version


def upload_drafts(work: Workspace) -> list[tuple[models.ModelRecord, int]]:
    """Each draft with its version in MLflow, which it gets only once. Hold the training lock."""
    with work.store.transaction() as db:
        drafts = [(draft, models.file(db, draft.key), models.code(db, draft)) for draft in models.drafts(db)]
    uploaded = []
    for record, file, code in drafts:
        assert file is not None
        in_place = record.origin.in_place if record.origin.kind == "adopted" else None
        uploaded.append((record, in_place or registry.register(work.tracker, record, file, code)))
    return uploaded


@service_task("Keep the alias in step")
def sync_alias(work: Workspace) -> tuple[Notice, ...]:
    trouble = alias.sync(work)
    if trouble is not None:
        return (Notice(key="alias", reason=trouble),)
    _share_notation(work)
    return ()


def _share_notation(work: Workspace) -> None:
    """`missing` and `decimal` need no retraining, so MLflow's copy of the champion must follow them too."""
    with work.store.transaction() as db:
        version, record = decisions.state(db).serving, models.serving(db)
        shared = facts.get(db, "notations") or {}
    if not version or record is None:
        return
    if record.origin.kind == "adopted" and (record.origin.in_place or record.origin.python):
        return  # MLflow has the team's own model, unchanged
    if record.origin.kind == "trained" and record.origin.format == 1:
        return  # that format's copy has no description to change
    wanted = Notation.of(record.columns.reading(work.settings.data))
    if wanted != Notation.model_validate(shared.get(str(version), Notation.of(record.columns))):
        registry.set_notation(work.tracker, version, wanted)
        with work.store.transaction() as db:
            facts.put(db, "notations", shared | {str(version): wanted.model_dump(mode="json")})


@service_task("Move the alias")
def carry_out_moves(work: Workspace) -> None:
    """The promotions and rollbacks of this run. While MLflow is away, they wait for a later one."""
    with work.store.transaction() as db:
        due = decisions.undone(db, *decisions.MOVES_ALIAS)
        away = any(problem.key in (MLFLOW_OUTAGE, "alias") for problem in decisions.state(db).problems)
    if due and not away:
        alias.follow(work)


@service_task("Check the experiment")
def check_experiment(work: Workspace) -> None:
    work.tracker.check_uploads()


@service_task("Check the alias")
def claim_alias(work: Workspace) -> None:
    """As `sync_alias`, where going on would be in vain. So would it be with a deleted experiment."""
    check_experiment.fn(work)
    trouble = alias.sync(work)
    if trouble is not None:
        raise InputError(trouble)


@service_task("Load the models")
def load_models(work: Workspace) -> None:
    """Loads the champion, and those that are compared with it. A refit may take the place of any."""
    refits.load_champion(work)
    state = cycle_of(work).production().state
    others = list(state.scoring[1:])
    if state.challenger and state.challenger.stage == "gate":
        others.append(state.challenger.version)
    for version in dict.fromkeys(others):
        with suppress(Unloadable):  # an old champion that no longer loads must not stop its successor
            refits.load(work, version)


@service_task("Load the champion")
def load_champion(work: Workspace) -> None:
    """Comes before training, which goes on even if the champion can neither load nor be refitted."""
    with suppress(Unloadable):
        refits.load_champion(work)


@service_task("Find the run")
def run_of(work: Workspace, version: int) -> tuple[str, str | None]:
    """The id of the run that made a version, and a link to it."""
    run_id = registry.run_of(work.tracker, version)  # the store keeps the id from before any move
    return run_id, work.tracker.link(run_id)
