"""Puts a model that is served elsewhere on the record, as version 0."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from truegauge.config.production import PredictionColumns, column_names
from truegauge.data.build import build_dataset, data_settings
from truegauge.data.columns import find_column, match_columns
from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.data.served import served_schema
from truegauge.data.table import Table
from truegauge.errors import InputError
from truegauge.lifecycle.policy.evidence import Offered
from truegauge.lifecycle.policy.state import Card, Offer
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import is_import_path, metric_for
from truegauge.metrics.thresholds import choose_threshold
from truegauge.models.adoption import usual_metric
from truegauge.models.logged import Logged
from truegauge.models.outputs import labelled_rows
from truegauge_tasks.project import Project
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.sources.feeds import first_tables
from truegauge_tasks.sources.files import list_files
from truegauge_tasks.sources.read import read_table
from truegauge_tasks.store import models, rows
from truegauge_tasks.store.models import LoggedOrigin, ModelRecord
from truegauge_tasks.task import service_task
from truegauge_tasks.versions.builder import VersionBuilder
from truegauge_tasks.versions.catalogue import cycle_of
from truegauge_tasks.versions.checks import check_roles, declared_roles
from truegauge_tasks.versions.foreign import empty_reference

_VERSION = 0
_ADDRESSES: Any = {"alerts": True, "store": True, "experiments": True, "production": {"source", "labels"}}
_OF_FEATURES = ("numeric", "boolean", "categorical", "categories", "spare", "order")


@service_task("Read the reference")
def register_logged(work: Workspace, column: PredictionColumns) -> bool:
    """False until there are rows to learn the columns from."""
    settings = work.settings
    reference = None
    inputs = _inputs(work)
    with work.store.transaction() as db:
        known = models.get(db, _VERSION)
        stored = rows.count(db)
    if known is not None and stored and inputs is not None and known.inputs == inputs:
        return True
    if settings.production.reference is not None:
        expect = [*settings.data.named_columns, *column_names(column)]
        reference = read_table(
            settings.production.reference, settings.data, folder=work.project.folder, expect=expect
        )
        reference = work.suppressed.removed_from(reference).reset_index(drop=True)
        if reference.empty:
            raise empty_reference(settings.production.reference)
    check_roles(work, declared_roles(work))
    if known is not None and stored:  # until a row is stored, a wrong setting can simply be corrected
        schema = _with_todays_roles(work, known.columns, stored)
        if reference is not None and not _features_stand(work, schema, reference):
            schema = _with_features(work, schema, column, reference, stored)
        model: Logged | None = Logged(
            schema, column, known.probabilities or not schema.classes, ranks_only=known.ranks_only
        )
    else:
        model = _learn(work.project, column, reference)
    if model is None:
        return False
    builder = _build(work, _with_threshold(model, work, reference), reference)
    with work.store.transaction() as db:
        record = builder.store(db).but(inputs=inputs)
        if known is None:
            models.add(db, record, file=None, version=_VERSION)
        elif record != known:
            models.update(db, record)
        cycle_of(work).tell(Offered(version=_VERSION, offer=record.offer))
    return True


def _inputs(work: Workspace) -> str | None:
    """A digest of the settings and the reference's files. None where a change might not show in it."""
    settings, reference = work.settings, work.settings.production.reference
    try:
        files = [] if reference is None else list_files(reference, work.project.folder)
    except InputError:  # reading it says why
        return None
    if is_import_path(settings.selection.metric or "") or any(file.fingerprint is None for file in files):
        return None
    return hashlib.sha256(repr((settings.model_dump(exclude=_ADDRESSES), files)).encode()).hexdigest()[:16]


def _with_todays_roles(work: Workspace, schema: Schema, stored: int) -> Schema:
    """`segments` and `weight` may be set once rows are stored, if the latest row has those columns."""
    data = work.settings.data
    named = [name for name in (data.weight, *data.segments) if name]
    spelled = match_columns(schema.columns, named)
    if new := [name for name in named if name not in spelled]:
        for _, latest in list(work.log.tables(stored - 1, stored)):
            spelled |= {name: find_column(latest.cells, name) for name in new}
    segments = tuple(spelled.get(name, name) for name in data.segments)
    weight = data.weight and spelled.get(data.weight, data.weight)
    return schema.model_copy(update={"segments": segments, "weight": weight})


def _features_stand(work: Workspace, schema: Schema, reference: pd.DataFrame) -> bool:
    """Whether there are any, and none has since been ignored or left out of the reference."""
    is_whole = len(match_columns(reference.columns, schema.features)) == len(schema.features) > 0
    return is_whole and not match_columns(schema.features, work.settings.data.ignore)


def _with_features(
    work: Workspace, schema: Schema, column: PredictionColumns, reference: pd.DataFrame, stored: int
) -> Schema:
    """A reference that is set or cut late brings those of its columns that the latest row has."""
    latest = [name for _, row in work.log.tables(stored - 1, stored) for name in row.cells]
    shared = dict.fromkeys(match_columns(reference.columns, [*latest, *schema.columns]).values())
    learned = _learn_features(work.project, schema, column, reference[list(shared)])
    return schema.model_copy(update={name: getattr(learned, name) for name in _OF_FEATURES})


def _with_threshold(model: Logged, work: Workspace, reference: pd.DataFrame | None) -> Logged:
    goal = work.settings.selection.threshold
    if goal is None:
        return model
    if model.schema.task != "binary" or not model.gives_probabilities or model.ranks_only:
        raise InputError(
            "`threshold` needs the probabilities of two classes, which `prediction` does not hold."
        )
    if isinstance(goal, float):
        return replace(model, threshold=goal)
    if reference is None:
        raise InputError("To choose a threshold, set `reference` in [production].", "Or give it as a number.")
    return replace(model, threshold=choose_threshold(_on_reference(model, work, reference)[1], goal))


def _on_reference(model: Logged, work: Workspace, reference: pd.DataFrame) -> tuple[Dataset, Predictions]:
    schema = model.schema.reading(work.settings.data)
    return labelled_rows(model, Table.of(reference, schema), schema)


def _build(work: Workspace, model: Logged, reference: pd.DataFrame | None) -> VersionBuilder:
    name = work.settings.selection.metric or usual_metric(model)
    metric = metric_for(name, model.schema.reading(work.settings.data), work.settings)
    if metric.needs_probabilities and not model.gives_probabilities:
        raise InputError(
            f"The metric {name!r} needs probabilities, but the column {model.column!r} holds labels.",
            "Set `metric` in [selection] to one such as accuracy or f1.",
        )
    for chosen in (name, *work.settings.production.metrics):
        model.check_metric(metric_for(chosen, model.schema.reading(work.settings.data), work.settings))
    record = ModelRecord(
        key="logged",
        origin=LoggedOrigin(prediction=model.column, threshold=model.threshold, ranks_only=model.ranks_only),
        columns=model.schema,
        offer=Offer(card=Card.of(name, work.settings, origin="logged")),
        probabilities=model.gives_probabilities,
    )
    builder = VersionBuilder(record)
    if reference is not None:
        labelled, predictions = _on_reference(model, work, reference)
        builder.add_usual_rows(labelled, predictions)
        builder.add_baseline(labelled, predictions, work.settings)
    return builder


def _learn(project: Project, column: PredictionColumns, reference: pd.DataFrame | None) -> Logged | None:
    data, first = project.settings.data, reference
    if first is None:
        frames = first_tables(project, "rows", column_names(column))
        if not frames:
            return None
        first = pd.concat(frames, ignore_index=True)
    data = data_settings(first, project.settings)
    schema = served_schema(first, data, prediction=column, labels=first_tables(project, "labels"))
    if reference is not None:
        schema = _learn_features(project, schema, column, reference)
    return Logged.seen_in(first, schema, column)


def _learn_features(
    project: Project, schema: Schema, column: PredictionColumns, reference: pd.DataFrame
) -> Schema:
    """The reference's other columns, if it has any, are features whose drift can be followed."""
    data, version = project.settings.data, project.settings.production.version
    others = [version, *(each.column for each in project.settings.alarm.business), *data.ignore]
    ignored = [*column_names(column), *match_columns(reference.columns, filter(None, others))]
    with suppress(InputError):
        return build_dataset(reference, data.updated(ignore=ignored, task=schema.task)).schema
    return schema
