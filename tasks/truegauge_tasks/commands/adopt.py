"""Takes a team's own MLflow model as champion or challenger."""

from dataclasses import dataclass
from statistics import fmean

from truegauge.errors import InputError
from truegauge.lifecycle.policy.state import State
from truegauge.metrics.registry import get_metric
from truegauge.models.adoption import guesses_classes
from truegauge.wording import listed, number
from truegauge_tasks.ingest.rows import ingest_rows
from truegauge_tasks.publish import notify, status
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import decisions
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.store.models import AdoptedOrigin, ModelRecord
from truegauge_tasks.tracking.fetching import fetch
from truegauge_tasks.versions import adopted, alias, checks, register, stored
from truegauge_tasks.versions.adopted import Request


@dataclass(frozen=True)
class Adoption:
    version: int
    state: State
    actions: list[Entry]
    notes: list[str]


def adopt(work: Workspace, request: Request) -> Adoption:
    """Nothing is stored or registered until the model has passed every check."""
    checks.check_adopt(work)
    fetched = fetch(work.tracker, request.uri)
    notes = work.hosts.get(fetched.archive, request.python).check_requirements(
        ignore=request.ignore_requirements
    )
    if request.challenger:
        _read_waiting_rows(work)
    with work.store.lock("training"):
        register.register_drafts.fn(work)  # those of a run that was cut short
        start = status.bookmark(work)
        if request.challenger:
            register.load_champion.fn(work)
        version = adopted.take(work, request, fetched)
        trouble = alias.sync(work, force=not request.challenger)
    notify.settle(work)
    if request.expect:
        notes.append(f"On every reference row, its answer equals {request.expect!r}.")
    notes += _notes(stored.record_of(work, version))
    if trouble:
        notes.append(trouble)
    with work.store.transaction() as db:
        return Adoption(version, decisions.state(db), decisions.since(db, start.action), notes)


def _read_waiting_rows(work: Workspace) -> None:
    """So that none of them can later pass for a row that the challenger has never seen."""
    with work.store.lock("monitor"):
        if status.serving(work) is not None and work.settings.production.source and adopted.complete.fn(work):
            register.load_models.fn(work)
            problems = ingest_rows.fn(work).problems
            if problems:
                raise InputError("A challenger waits until production can be read.", problems[0].reason)


def _blank_columns(record: ModelRecord) -> list[str]:
    """Those of a model that tells no types become spare columns, which have no profile."""
    profiled = record.profile.features if record.profile else {}
    blank = [name for name, bins in profiled.items() if bins.shares[-1] == 1]
    return blank + [each.name for each in record.columns.spare if each.reason == "empty_column"]


def _notes(record: ModelRecord) -> list[str]:
    schema, origin, notes = record.columns, record.origin, []
    assert isinstance(origin, AdoptedOrigin)
    if schema.positive is not None:
        notes.append(f"The positive class is {schema.positive!r}.")
    if guesses_classes(origin.contract, schema):
        notes.append(
            f"The model does not name its classes, so its 1, or its one probability, is taken for "
            f"{schema.positive!r}. If it stands for the other class, adopt it again with --classes."
        )
    if not record.probabilities:
        notes.append("The model gives no probabilities, so only metrics of its labels are measured.")
    if origin.threshold is not None:
        notes.append(f"It predicts {schema.positive!r} from a probability of {number(origin.threshold)}.")
    if blank := _blank_columns(record):
        notes.append(
            f"In the rows that it was tried on, these columns are blank throughout: {listed(blank)}."
        )
    scores = [point.value for point in record.offer.card.baseline if point.value is not None]
    if scores:
        metric = get_metric(record.offer.card.metric, schema.task)
        notes.append(f"Its mean {metric.label} over parts of the reference rows is {number(fmean(scores))}.")
    else:
        notes.append(
            "Without labelled --reference rows, its first windows form its baseline, "
            "and no drop is told until then."
        )
    return notes
