"""Makes a version of a team's own MLflow model."""

import hashlib
from dataclasses import dataclass, field, replace
from uuid import uuid4

import pandas as pd

from truegauge.data.columns import name_key
from truegauge.data.table import SetAside, Table
from truegauge.errors import InputError, ModelDown
from truegauge.lifecycle.policy.evidence import PromotedByHand
from truegauge.lifecycle.policy.state import Card, Notice, Offer, State
from truegauge.lifecycle.retraining import evidence
from truegauge.metrics.registry import metric_for
from truegauge.metrics.thresholds import choose_threshold
from truegauge.models.adoption import Hints, usual_metric, with_hints
from truegauge.models.foreign import Foreign, contract_of
from truegauge.models.outputs import labelled_rows
from truegauge.models.predictor import checked_score, gives_only_labels
from truegauge_tasks.errors import Unloadable
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.sources.feeds import first_tables
from truegauge_tasks.sources.read import labelled_history
from truegauge_tasks.store import batches, decisions, models, rows
from truegauge_tasks.store.models import AdoptedOrigin, ModelRecord
from truegauge_tasks.task import service_task
from truegauge_tasks.tracking import registry
from truegauge_tasks.tracking.fetching import Fetched, fetch
from truegauge_tasks.tracking.runs import new_run
from truegauge_tasks.versions import checks, register, stored
from truegauge_tasks.versions.builder import VersionBuilder
from truegauge_tasks.versions.catalogue import cycle_of
from truegauge_tasks.versions.foreign import SAMPLE_ROWS, ExampleRows, as_predictor, gather, production_rows


@dataclass(frozen=True)
class Request:
    uri: str
    reference: str | None = None
    challenger: bool = False
    hints: Hints = field(default_factory=Hints)
    ignore_requirements: bool = False
    python: str | None = None
    expect: str | None = None  # a column of the reference


def take(work: Workspace, request: Request, fetched: Fetched) -> int:
    """Registers and offers the model, unless it is a version already. Hold the training lock."""
    with work.store.transaction() as db:
        state, asked = decisions.state(db), checks.present_schema(work)
        # A row is dated by when it was read, and the team may have had it long before.
        seen = rows.count(db) if request.challenger else batches.arrived_by(db, fetched.made)
        through = work.log.window_of(seen - 1) if seen else 0  # it may have learned from those rows
    if request.challenger and state.serving is None:
        raise InputError("There is no champion to challenge.", "Leave out --challenger.")
    loaded = work.hosts.get(fetched.archive, request.python)
    contract = with_hints(contract_of(loaded), request.hints)
    examples = gather(work, request.reference, contract.order)
    if request.expect and examples.reference is None:
        raise InputError("--expect names a column of the reference rows.", "Give them with --reference.")
    labels = [*examples.labelled, *first_tables(work.project, "labels")]
    if examples.production is not None:
        labels.append(examples.production)
    model = as_predictor(loaded, contract, examples, labels, work.settings, asked, request.expect)
    model = replace(model, threshold=_threshold(work, model, examples))

    card = Card.of(_metric(work, request, model, state), work.settings, origin="adopted", through=through)
    if request.challenger:
        card = card.but(through=max(through, state.window), seen_rows=seen)
    offer = Offer(
        card=card,
        description=f"adopted from {fetched.source}",
        by_hand=not request.challenger,
        revision=state.revision,
        last_rows=work.settings.production.source is None,
    )
    key, in_place = uuid4().hex, None
    if fetched.in_place:
        in_place, key = fetched.in_place
    origin = AdoptedOrigin(contract=contract, in_place=in_place, python=request.python)
    builder = build(
        work, ModelRecord(key=key, origin=origin, columns=model.schema, offer=offer), model, examples
    )
    inputs = _inputs_digest(fetched.archive, model, builder.record.offer.card)

    if state.serving and examples.reference is None and _is_same(work, state.serving, fetched, model, card):
        return state.serving  # adopted again with nothing new, it must keep its baseline and reference rows
    placed = [state.serving]
    if request.challenger and state.challenger:
        placed.append(state.challenger.version)
    for version in filter(None, placed):
        known = stored.record_of(work, version)
        if known.inputs == inputs and known.origin == builder.record.origin:
            return version
    if in_place and _promote_again(work, request, in_place, builder.record):
        return in_place

    offer = builder.record.offer
    if request.challenger and state.serving:
        offer = _meet_champion(work, offer, model, state.serving, examples.reference)
    with new_run(work.tracker, f"adopt: {fetched.source}", "adoption") as run:
        run.params({"source": fetched.source, "library": contract.library or "pyfunc"})
    with work.store.transaction() as db:
        models.add(db, builder.store(db).but(offer=offer, inputs=inputs, run_id=run.id), file=fetched.archive)
    registered = register.register_drafts.fn(work)
    assert registered is not None
    return registered


def champions_python(work: Workspace) -> str | None:
    with work.store.transaction() as db:
        record = models.serving(db)
    return record.origin.python if record and isinstance(record.origin, AdoptedOrigin) else None


@service_task("Follow the alias")
def follow_alias(work: Workspace) -> tuple[Notice, ...]:
    """Adopts a version of the team's own to which they have moved the alias, if the settings say so."""
    settings = cycle_of(work).settings_in_force()
    if not settings.promotion.follow_alias or settings.production.prediction is not None:
        return ()
    aliased = registry.champion(work.tracker)
    if aliased is None or registry.is_ours(aliased):
        return ()
    with work.store.transaction() as db:
        known = models.get(db, aliased.version) is not None
    with work.store.lock("training", wait=False) as locked:
        if known or not locked:
            return ()
        try:
            fetched = fetch(work.tracker, f"models:/{work.settings.name}/{aliased.version}")
            python = champions_python(work)
            work.hosts.get(fetched.archive, python).check_requirements(ignore=False)
            take(work, Request(fetched.source, python=python), fetched)
        except (InputError, ModelDown) as error:
            reason = f"The alias champion was moved to version {aliased.version}, which cannot serve. {error}"
            return (Notice(key="alias", reason=reason),)
    return ()


@service_task("Learn the columns")
def complete(work: Workspace) -> bool:
    """A model that was adopted before any row had come learns from the first how they are written.

    Returns False while there are none.
    """
    with work.store.transaction() as db:
        record = models.serving(db)
        if record is None or not isinstance(record.origin, AdoptedOrigin) or record.learned:
            return True
        archive, origin = models.file(db, record.key), record.origin
    production = production_rows(work, origin.contract.order)
    if production is None or archive is None:
        return False
    labels = [production, *first_tables(work.project, "labels")]
    # It has not answered yet, so one that an earlier release adopted has no answers to keep.
    contract, examples = origin.contract.but(rows="read"), ExampleRows(production=production)
    model = as_predictor(work.hosts.get(archive, origin.python), contract, examples, labels, work.settings)
    builder = build(work, record, replace(model, threshold=origin.threshold), examples)
    with work.store.transaction() as db:
        models.update(db, builder.store(db))
    work.predictors.clear()
    return True


def _metric(work: Workspace, request: Request, model: Foreign, state: State) -> str:
    """A challenger is judged as the champion is."""
    default = usual_metric(model)
    if request.challenger and state.champion:
        default = state.champion.card.metric
    name = work.settings.selection.metric or default
    if gives_only_labels(model) and metric_for(name, model.schema, work.settings).needs_probabilities:
        raise InputError(
            f"The metric {name!r} needs probabilities, and this model gives none.",
            "Name their column with --probability-column, or set `metric` in [selection] to one such as "
            "accuracy or f1.",
        )
    return name


def _threshold(work: Workspace, model: Foreign, examples: ExampleRows) -> float | None:
    goal = work.settings.selection.threshold
    if goal is None:
        return None
    if model.schema.task != "binary" or not model.gives_probabilities:
        raise InputError(
            "`threshold` needs the probabilities of two classes, which this model does not give."
        )
    if isinstance(goal, float):
        return goal
    if examples.reference is None:
        raise InputError(
            "To choose a threshold, give labelled rows with --reference.", "Or give it as a number."
        )
    table = Table.of(examples.reference, model.schema)
    return choose_threshold(labelled_rows(model, table, model.schema)[1], goal)


def build(work: Workspace, record: ModelRecord, model: Foreign, examples: ExampleRows) -> VersionBuilder:
    schema = model.schema
    origin = record.origin.but(contract=model.contract, threshold=model.threshold)
    builder = VersionBuilder(
        record.but(origin=origin, columns=schema, probabilities=not gives_only_labels(model))
    )
    if examples.typical is None:
        return builder
    table = Table.of(examples.typical, schema).take(slice(-SAMPLE_ROWS, None))
    predictions, table = SetAside().read(table, lambda part: checked_score(model, part))
    usual = replace(table.features(schema), schema=schema)
    builder.add_usual_rows(usual, predictions, in_sample=examples.typical is examples.history)
    if examples.labelled:
        builder.add_raw_rows("history", labelled_history(examples.labelled, schema))
    if examples.reference is not None:
        labelled, predictions = labelled_rows(model, Table.of(examples.reference, schema), schema)
        builder.add_baseline(labelled, predictions, work.settings)
        builder.add_raw_rows("reference", labelled_history([examples.reference], schema))
    builder.add_raw_probe(model, table)
    return builder


def _inputs_digest(archive: bytes, model: Foreign, card: Card) -> str:
    """Stored digests are compared with this one, so its recipe must not change."""
    contract = model.contract.model_dump_json(exclude={"rows", "readings", "stated"})
    use = f'{{"columns":{model.schema.model_dump_json()},"contract":{contract}}}'
    return hashlib.sha256(repr((archive, use, card.baseline)).encode()).hexdigest()[:16]


def _is_same(work: Workspace, version: int, fetched: Fetched, model: Foreign, card: Card) -> bool:
    """Whether a version is this model, used and judged in the same way, and still loads."""
    record = stored.record_of(work, version)
    with work.store.transaction() as db:
        if models.file(db, record.key) != fetched.archive or not record.offer.card.is_comparable_with(card):
            return False
    try:
        known = stored.predictor(work, version)
    except Unloadable:
        return False
    if not isinstance(known, Foreign) or known.host is not model.host:
        return False
    from_rows = {
        "columns",
        "order",
        "named",
        "probabilities",
        "spellings",
        "rows",
        "readings",
    }  # it keeps its own
    old, new = (each.contract.model_dump(exclude=from_rows) for each in (known, model))
    same_columns = [*map(name_key, known.contract.order)] == [*map(name_key, model.contract.order)]
    return same_columns and old == new and known.threshold == model.threshold


def _promote_again(work: Workspace, request: Request, version: int, record: ModelRecord) -> bool:
    """A model in place cannot have a second number. Returns whether it was adopted before."""
    with work.store.transaction() as db:
        known = models.get(db, version)
        if known is None:
            return False
        if known.key != record.key or request.challenger or models.file(db, record.key) is None:
            raise InputError(f"This project has a version {version} already.", "See: truegauge status")
        if known.origin != record.origin and (request.python or request.expect or request.hints.read):
            raise InputError(
                f"Version {version} was adopted in another way, and keeps its answers.",
                "Register the model again and adopt that version, or use: truegauge move --python",
            )
        cycle_of(work).tell(PromotedByHand(version=version, card=known.offer.card))
    return True


def _meet_champion(
    work: Workspace, offer: Offer, model: Foreign, serving: int, reference: pd.DataFrame | None
) -> Offer:
    """They meet on the reference rows that are new to both. Without any, it waits for the next windows."""
    champion = stored.with_evidence(work, serving)
    if reference is None:
        return offer
    table, metric = (
        Table.of(reference, model.schema),
        metric_for(offer.card.metric, model.schema, work.settings),
    )
    return offer.but(gate=evidence.meet_on_reference(table, model, champion, serving, metric))
