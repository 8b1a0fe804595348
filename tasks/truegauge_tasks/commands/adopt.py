"""Takes a team's own MLflow model as champion or challenger."""

import hashlib
from dataclasses import dataclass, field, replace
from statistics import fmean
from uuid import uuid4

import pandas as pd

from truegauge.data.table import SetAside, Table
from truegauge.errors import InputError
from truegauge.lifecycle.policy.evidence import PromotedByHand
from truegauge.lifecycle.policy.state import Card, Gate, Notice, Offer, State
from truegauge.lifecycle.retraining import baseline, evidence
from truegauge.metrics.registry import default_metric, get_metric
from truegauge.models.adoption import Hints, guesses_classes, with_hints
from truegauge.models.foreign import Foreign
from truegauge.models.outputs import labelled_rows
from truegauge.models.predictor import checked_score
from truegauge.monitoring.columns.drift import make_profile
from truegauge.monitoring.samples import Sample
from truegauge.wording import listed, number
from truegauge_tasks.alerts import outbox
from truegauge_tasks.errors import Unloadable
from truegauge_tasks.ingest import new_rows
from truegauge_tasks.publish.pages import publish
from truegauge_tasks.run import checks
from truegauge_tasks.run.policy import submit
from truegauge_tasks.run.production import present_schema
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.sources.feeds import first_tables
from truegauge_tasks.sources.read import labelled_history
from truegauge_tasks.store import batches, blobs, decisions, models, rows, windows
from truegauge_tasks.store.decisions import Entry
from truegauge_tasks.store.models import AdoptedOrigin, ModelRecord
from truegauge_tasks.task import service_task
from truegauge_tasks.tracking import registry
from truegauge_tasks.tracking.archives import check_requirements
from truegauge_tasks.tracking.fetching import Fetched, fetch
from truegauge_tasks.tracking.loading import Loaded
from truegauge_tasks.tracking.runs import new_run
from truegauge_tasks.versions import alias, register, stored
from truegauge_tasks.versions.example_rows import SAMPLE_ROWS, ExampleRows, gather, production_rows
from truegauge_tasks.versions.foreign import as_predictor


@dataclass(frozen=True)
class Request:
    uri: str
    reference: str | None = None
    challenger: bool = False
    hints: Hints = field(default_factory=Hints)
    ignore_requirements: bool = False


@dataclass(frozen=True)
class Adopted:
    version: int
    state: State
    actions: list[Entry]
    notes: list[str]


def adopt(work: Workspace, request: Request) -> Adopted:
    """Nothing is stored or registered until the model has passed every check."""
    checks.check_adopt(work)
    fetched = fetch(work.tracker, request.uri)
    notes = check_requirements(fetched.archive, ignore=request.ignore_requirements)
    if request.challenger:
        _read_waiting_rows(work)
    with work.store.lock("training"):
        register.register_drafts.fn(work)  # those of a run that was cut short
        with work.store.transaction() as db:
            last_action = decisions.latest_id(db)
        version = _take(work, request, fetched)
        trouble = alias.sync(work, force=not request.challenger)
    outbox.deliver(work.store, work.project)
    publish.fn(work)
    notes += [*_notes(stored.record_of(work, version)), *filter(None, [trouble])]
    with work.store.transaction() as db:
        return Adopted(version, decisions.state(db), decisions.since(db, last_action), notes)


@service_task("Follow the alias")
def follow_alias(work: Workspace) -> tuple[Notice, ...]:
    """Adopts a version of the team's own to which they have moved the alias."""
    aliased = registry.champion(work.tracker)
    with work.store.transaction() as db:
        known = aliased is None or models.get(db, aliased.version) is not None
    with work.store.lock("training", wait=False) as taken:
        if aliased is None or known or not taken or registry.is_ours(aliased):
            return ()
        try:
            fetched = fetch(work.tracker, f"models:/{work.settings.name}/{aliased.version}")
            check_requirements(fetched.archive, ignore=False)
            _take(work, Request(fetched.source), fetched)
        except InputError as error:
            reason = f"The alias champion was moved to version {aliased.version}, which cannot serve. {error}"
            return (Notice(key="alias", reason=reason),)
    return ()


@service_task("Learn the columns")
def complete(work: Workspace) -> bool:
    """A model that was adopted before any row had come learns from the first how they are written.

    False while there are none.
    """
    with work.store.transaction() as db:
        record = models.serving(db)
        if record is None or record.origin.kind != "adopted" or record.learned:
            return True
        archive, contract = models.file(db, record.key), record.origin.contract
    examples = ExampleRows(production=production_rows(work, contract.order))
    if examples.production is None or archive is None:
        return False
    labels = [examples.production, *first_tables(work.project, "labels")]
    model = as_predictor(Loaded(archive), contract, examples.production, labels, work.settings)
    record, frames = _describe(work, record, model, examples)
    with work.store.transaction() as db:
        parts = {name: blobs.put(db, blobs.parts(frame)) for name, frame in frames.items()}
        models.update(db, record.model_copy(update=parts))
    work.predictors.clear()
    return True


def _read_waiting_rows(work: Workspace) -> None:
    """So that none of them can later pass for a row that the challenger has never seen."""
    with work.store.lock("monitor"):
        with work.store.transaction() as db:
            serving = decisions.state(db).serving
        if serving is not None and work.settings.production.source and complete.fn(work):
            register.load_models.fn(work)
            problems = new_rows.ingest_rows.fn(work).problems
            if problems:
                raise InputError(f"A challenger waits until production can be read. {problems[0].reason}")


def _take(work: Workspace, request: Request, fetched: Fetched) -> int:
    with work.store.transaction() as db:
        state, asked = decisions.state(db), present_schema(db)
        # A row is dated by when it was read, and the team may have had it long before.
        seen = rows.count(db) if request.challenger else batches.arrived_by(db, fetched.made)
        through = windows.number_holding(db, seen - 1) if seen else 0  # it may have learned from those rows
    if request.challenger and state.serving is None:
        raise InputError("There is no champion to challenge. Leave out --challenger.")
    loaded = Loaded(fetched.archive)
    contract = with_hints(loaded.contract(), request.hints)
    examples = gather(work, request.reference, contract.order)
    labels = [*examples.labelled, *first_tables(work.project, "labels")]
    if examples.production is not None:
        labels.append(examples.production)
    model = as_predictor(loaded, contract, examples.typical, labels, work.settings, asked)

    card = Card(
        metric=_metric(work, model, state if request.challenger else None),
        origin="adopted",
        through=through,
        seen_rows=seen if request.challenger else 0,
    )
    offer = Offer(card=card, description=f"adopted from {fetched.source}", by_hand=not request.challenger)
    record = ModelRecord(
        key=fetched.in_place.key if fetched.in_place else uuid4().hex,
        columns=model.schema,
        offer=offer.but(revision=state.revision, last_rows=work.settings.production.source is None),
        origin=AdoptedOrigin(
            contract=contract, in_place=fetched.in_place.version if fetched.in_place else None
        ),
    )
    record, frames = _describe(work, record, model, examples)
    same = (
        fetched.archive,
        f'{{"columns":{model.schema.model_dump_json()},"contract":{model.contract.model_dump_json()}}}',
        record.offer.card.baseline,
    )
    record = record.model_copy(update={"inputs": hashlib.sha256(repr(same).encode()).hexdigest()[:16]})
    if examples.reference is None and _serves_already(work, state, fetched, record):
        assert state.serving is not None
        return state.serving
    known = _known(work, record, state)
    if known is not None:
        return known
    if request.challenger:
        met = _meet_champion(work, model, card, state, examples.reference)
        card = record.offer.card.but(through=max(through, state.window))
        record = record.model_copy(update={"offer": record.offer.but(gate=met, card=card)})

    with new_run(work.tracker, f"adopt: {fetched.source}", "adoption") as run:
        run.params({"source": fetched.source, "library": contract.library or "pyfunc"})
    with work.store.transaction() as db:
        parts = {name: blobs.put(db, blobs.parts(frame)) for name, frame in frames.items()}
        models.add(db, record.model_copy(update=parts | {"run_id": run.id}), file=fetched.archive)
    version = register.register_drafts.fn(work)
    assert version is not None
    return version


def _serves_already(work: Workspace, state: State, fetched: Fetched, record: ModelRecord) -> bool:
    """Adopted again with nothing new, it must keep its baseline and reference rows."""
    if state.serving is None:
        return False
    champion = stored.record_of(work, state.serving)
    with work.store.transaction() as db:
        same_model = models.file(db, champion.key) == fetched.archive
    same_use = champion.origin.model_dump(exclude={"in_place"}) == record.origin.model_dump(
        exclude={"in_place"}
    )
    return (
        same_model
        and same_use
        and champion.offer.card.metric == record.offer.card.metric
        and _loads(work, state.serving)
    )


def _loads(work: Workspace, version: int) -> bool:
    try:
        stored.predictor(work, version)
    except Unloadable:
        return False
    return True


def _known(work: Workspace, record: ModelRecord, state: State) -> int | None:
    """The version that this model is already, if it is in its place or cannot have a second one."""
    placed = [state.serving]
    if state.challenger and not record.offer.by_hand:
        placed.append(state.challenger.version)
    for version in filter(None, placed):
        if stored.record_of(work, version).inputs == record.inputs:
            return version
    in_place = record.origin.in_place if record.origin.kind == "adopted" else None
    if in_place is None:
        return None
    with work.store.transaction() as db:
        known = models.get(db, in_place)
        if known is None:
            return None
        if known.key != record.key or not record.offer.by_hand or models.file(db, known.key) is None:
            raise InputError(f"This project has a version {in_place} already. See: truegauge status")
        submit(db, work.settings, PromotedByHand(version=in_place, card=known.offer.card))
    return in_place


def _metric(work: Workspace, model: Foreign, state: State | None) -> str:
    """A challenger is judged as the champion is."""
    task = model.schema.task
    blind = bool(model.schema.classes) and not model.gives_probabilities
    name = work.settings.selection.metric
    if not name and state and state.champion:
        name = state.champion.card.metric
    if not name:
        name = "accuracy" if blind else default_metric(task)
    if blind and get_metric(name, task).needs_probabilities:
        raise InputError(
            f"The metric {name!r} needs probabilities, and this model gives none. Name their column with "
            "--probability-column, or set `metric` in [selection] to one such as accuracy or f1."
        )
    return name


def _describe(
    work: Workspace, record: ModelRecord, model: Foreign, examples: ExampleRows
) -> tuple[ModelRecord, dict[str, pd.DataFrame]]:
    """The record with what the rows show, and the frames to store with it, by their fields."""
    schema, card, frames = model.schema, record.offer.card, {}
    origin = record.origin.model_copy(update={"contract": model.contract, "threshold": model.threshold})
    changes = {"columns": schema, "origin": origin}
    record = record.model_copy(
        update=changes | {"probabilities": model.gives_probabilities or not schema.classes}
    )
    if examples.typical is None:
        return record, {}
    table = Table.of(examples.typical, schema).take(slice(-SAMPLE_ROWS, None))
    said, table = SetAside().read(table, lambda part: checked_score(model, part))
    sample = replace(table.features(schema), schema=schema)
    profile = make_profile(sample.plain, said)
    if examples.typical is examples.history:  # it may have learned these, so their predictions show no drift
        profile = profile.but(predicted_rows=1)
    frames["learned"] = sample.to_frame()
    if examples.labelled:
        frames["history"] = stored.history_frame(labelled_history(examples.labelled, schema))
    if examples.reference is not None:
        known, said = labelled_rows(model, Table.of(examples.reference, schema), schema)
        metric = get_metric(card.metric, schema.task)
        card = card.but(baseline=baseline.points(said, known.times, metric, work.settings))
        frames["sample"] = Sample.reference(known, said).to_frame()
        frames["reference"] = stored.history_frame(labelled_history([examples.reference], schema))
    seen = {"profile": profile, "probe": stored.answers(model, sample).tolist()}
    return record.model_copy(update=seen | {"offer": record.offer.but(card=card)}), frames


def _meet_champion(
    work: Workspace, model: Foreign, card: Card, state: State, reference: pd.DataFrame | None
) -> Gate | None:
    """On those reference rows that are new to both. Without any, it waits for the next windows."""
    assert state.serving is not None
    champion, metric = stored.with_evidence(work, state.serving), get_metric(card.metric, model.schema.task)
    if reference is None:
        return None
    return evidence.meet_on_reference(
        Table.of(reference, model.schema), model, champion, state.serving, metric
    )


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
    if origin.threshold is not None and origin.contract.classes:
        notes.append("Its labels are its own, so `threshold` in [selection] applies only to its successors.")
    if blank := _blank_columns(record):
        notes.append(
            f"In the rows that it was tried on, these columns are blank throughout: {listed(blank)}."
        )
    scores = [point.value for point in record.offer.card.baseline if point.value is not None]
    if scores:
        metric = get_metric(record.offer.card.metric, schema.task)
        notes.append(f"On the reference rows, its {metric.label} is about {number(fmean(scores))}.")
    else:
        notes.append(
            "Without labelled --reference rows, its first windows form its baseline, "
            "and no drop is told until then."
        )
    return notes
