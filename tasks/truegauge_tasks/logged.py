"""Puts a model that is served elsewhere on the record, as version 0."""

from contextlib import suppress

import numpy as np
import pandas as pd

from truegauge.data.build import build_dataset
from truegauge.data.columns import find_column
from truegauge.data.conform import conform
from truegauge.data.dataset import Dataset
from truegauge.data.numbers import parse_numbers
from truegauge.data.served import served_schema
from truegauge.data.table import Table
from truegauge.errors import InputError
from truegauge.metrics.registry import default_metric, get_metric
from truegauge.models.outputs import by_name, for_rows
from truegauge.models.predictor import Logged
from truegauge.monitoring.drift import make_profile
from truegauge.policy.state import Card, Offer, Offered
from truegauge.retraining import baseline
from truegauge_tasks.checks import check_roles, declared_roles
from truegauge_tasks.policy import submit
from truegauge_tasks.project import Project
from truegauge_tasks.sources.feeds import Role, feeds
from truegauge_tasks.sources.read import read_table
from truegauge_tasks.store import blobs, models, rows
from truegauge_tasks.store.models import ModelRecord
from truegauge_tasks.task import service_task
from truegauge_tasks.workspace import Workspace

_VERSION = 0
_FILES_TO_LEARN_FROM = 10


@service_task("Read the reference")
def register_logged(work: Workspace, column: str) -> bool:
    """False until there are rows to learn the columns from."""
    settings, reference = work.settings, None
    if settings.production.reference is not None:
        expect = [*settings.data.named_columns, column]
        reference = read_table(
            settings.production.reference, settings.data, folder=work.project.folder, expect=expect
        )
    check_roles(work, declared_roles(work))
    with work.store.transaction() as db:
        known, stored = models.get(db, _VERSION), rows.count(db)
    if known is not None and stored:  # until a row is stored, a wrong setting can simply be corrected
        model: Logged | None = Logged(known.columns, column, known.probabilities or not known.columns.classes)
    else:
        model = _learn(work.project, column, reference)
    if model is None:
        return False
    record, past = _describe(work, model, reference)
    with work.store.transaction() as db:
        if past is not None:  # what broken columns are told from
            record = record.model_copy(update={"learned": blobs.put(db, blobs.parts(past.to_frame()))})
        if known is None:
            models.add(db, record, file=None, version=_VERSION)
        elif record != known:
            models.update(db, record)
        submit(db, settings, Offered(version=_VERSION, offer=record.offer))
    return True


def _describe(
    work: Workspace, model: Logged, reference: pd.DataFrame | None
) -> tuple[ModelRecord, Dataset | None]:
    settings, schema = work.settings, model.schema
    name = settings.selection.metric or (
        default_metric(schema.task) if model.gives_probabilities else "accuracy"
    )
    metric = get_metric(name, schema.task)
    if metric.needs_probabilities and not model.gives_probabilities:
        raise InputError(
            f"The metric {name!r} needs probabilities, but the column {model.column!r} holds labels. "
            "Set `metric` in [selection] to one such as accuracy or f1."
        )
    card, profile, past = Card(metric=name, external=True), None, None
    if reference is not None:
        table = Table.of(reference, schema.reading(settings.data))
        past = conform(reference, table.reading(schema.reading(settings.data)))
        order = np.arange(len(past)) if past.times is None else np.argsort(past.times, kind="stable")
        order = order[~np.isnan(past.y[order])]
        said = for_rows(by_name(model.score(table), schema), past).take(order)
        past = past.take(order)
        card = card.but(baseline=baseline.points(said, past.times, metric, settings))
        profile = make_profile(past.X, said)
    record = ModelRecord(
        key="logged",
        columns=schema,
        offer=Offer(card=card),
        profile=profile,
        prediction=model.column,
        probabilities=model.gives_probabilities,
    )
    return record, past


def _learn(project: Project, column: str, reference: pd.DataFrame | None) -> Logged | None:
    data, first = project.settings.data, reference
    if first is None:
        frames = _readable(project, "rows", column)
        if not frames:
            return None
        first = pd.concat(frames, ignore_index=True)
    schema = served_schema(first, data, prediction=column, labels=_readable(project, "labels", column))
    if reference is not None:
        # Its other columns, if it has any, are features whose drift can be followed.
        with suppress(InputError):
            business = [each.column for each in project.settings.alarm.business]
            ignored = [column, *(name for name in business if name in reference), *data.ignore]
            schema = build_dataset(reference, data.updated(ignore=ignored, task=schema.task)).schema
    numbers = parse_numbers(first[find_column(first, column)], schema.decimal)[0]
    fractions = bool((numbers[np.isfinite(numbers)] % 1).any())
    return Logged(schema, column, not schema.classes or (schema.task == "binary" and fractions))


def _readable(project: Project, role: Role, column: str) -> list[pd.DataFrame]:
    """The first few tables that have rows. A bad file is reported when it is read for scoring."""
    frames: list[pd.DataFrame] = []
    errors = []
    try:
        found = feeds(project, role, [*project.settings.data.named_columns, column])
    except InputError:  # reported with the other problems
        return []
    for feed in found:
        try:
            if len(frame := feed.read({})):
                frames.append(frame)
        except InputError as error:
            errors.append(error)
        if len(frames) == _FILES_TO_LEARN_FROM:
            break
    if errors and not frames and role == "rows":
        raise errors[0]
    return frames
