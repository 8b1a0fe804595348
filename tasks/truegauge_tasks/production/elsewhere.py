"""A model served elsewhere: its predictions come in a column of the production rows."""

from contextlib import suppress

import numpy as np
import pandas as pd

from truegauge.data.build import build_dataset
from truegauge.data.columns import find_column
from truegauge.data.conform import conform
from truegauge.data.dataset import Dataset
from truegauge.data.numbers import as_numbers, parse_numbers
from truegauge.data.schema import Schema
from truegauge.data.served import served_schema
from truegauge.data.target import read_target
from truegauge.data.text import bad_cell
from truegauge.errors import InputError
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import default_metric, get_metric
from truegauge.monitoring.drift import make_profile
from truegauge.monitoring.windows import reference_scores
from truegauge.retraining.state import ELSEWHERE, Card, Offer, Offered, Reading
from truegauge_tasks.production.feeds import feeds
from truegauge_tasks.production.roles import check_roles
from truegauge_tasks.production.watch import Watch
from truegauge_tasks.project import Project
from truegauge_tasks.sources.read import read_table
from truegauge_tasks.store import batches, decisions, facts, rows
from truegauge_tasks.store.database import Store
from truegauge_tasks.store.sources import Role

_FILES_TO_LEARN_FROM = 10


def watch_elsewhere(store: Store, column: str) -> Watch | None:
    """None until there are rows to learn the columns from."""
    project, settings = store.project, store.project.settings
    reference = None
    if settings.production.reference is not None:
        expect = [*settings.data.named_columns, column]
        reference = read_table(
            settings.production.reference, settings.data, folder=project.folder, expect=expect
        )
    with store.transaction() as db:
        known, stored = facts.get(db, "elsewhere"), rows.count(db)
    if known is None or not stored:  # until a row is stored, a wrong setting can simply be corrected
        if (known := _learn(project, column, reference)) is None:
            return None
        with store.transaction() as db:
            facts.put(db, "elsewhere", known)
    schema, probabilities = (
        Schema.model_validate(known["schema"]).reading(settings.data),
        known["probabilities"],
    )
    check_roles(settings.data, schema, stored)
    labels_only = bool(schema.classes) and not probabilities
    name = settings.selection.metric or ("accuracy" if labels_only else default_metric(schema.task))
    metric = get_metric(name, schema.task)
    if labels_only and metric.needs_probabilities:
        raise InputError(
            f"The metric {name!r} needs probabilities, but the column {column!r} holds labels. "
            "Set `metric` in [selection] to one such as accuracy or f1."
        )

    def read(frame: pd.DataFrame, dataset: Dataset) -> Predictions:
        return _predictions(frame[find_column(frame, column)], dataset, probabilities)

    card, profile = Card(metric=name), None
    if reference is not None:
        past = conform(reference, schema)
        order = np.arange(len(past)) if past.times is None else np.argsort(past.times, kind="stable")
        order = order[~np.isnan(past.y[order])]
        past, said = past.take(order), read(reference, past).take(order)
        scores = reference_scores(said, past.times, metric, settings.production, settings.alarm.reference)
        card = card.but(baseline=tuple(Reading(value=each.value, variance=each.variance) for each in scores))
        profile = make_profile(past.X, said)
    with store.transaction() as db:
        decisions.submit(db, settings, Offered(version=ELSEWHERE, offer=Offer(card=card)))

    def score(frame: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
        return batches.as_frame(read(frame, dataset), schema)

    return Watch(settings, ELSEWHERE, schema, profile, {ELSEWHERE: score}, name, not labels_only)


def _learn(project: Project, column: str, reference: pd.DataFrame | None) -> dict[str, object] | None:
    data = project.settings.data
    first = reference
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
    return {"schema": schema.model_dump(mode="json"), "probabilities": schema.task == "binary" and fractions}


def _readable(project: Project, role: Role, column: str) -> list[pd.DataFrame]:
    """The first few tables that have rows. A bad file is reported when it is read for scoring."""
    frames: list[pd.DataFrame] = []
    errors = []
    for feed in feeds(project, role, [*project.settings.data.named_columns, column]):
        try:
            if len(frame := feed.read()):
                frames.append(frame)
        except InputError as error:
            errors.append(error)
        if len(frames) == _FILES_TO_LEARN_FROM:
            break
    if errors and not frames and role == "rows":
        raise errors[0]
    return frames


def _predictions(column: pd.Series, dataset: Dataset, probabilities: bool) -> Predictions:
    schema = dataset.schema
    # A rule such as ">0" is about the truth. Predicted labels are then 0 and 1.
    plain = schema.model_copy(update={"rule": None})
    values = as_numbers(column, schema.decimal) if probabilities else read_target(column, plain)
    if np.isnan(values).any():
        raise bad_cell(column, np.isnan(values), "but every row needs its prediction.")
    if not schema.classes:
        return Predictions(dataset.y, values, None, dataset.weights)
    if not probabilities:
        return Predictions(dataset.y, values.astype(np.intp), None, dataset.weights, len(schema.classes))
    if (outside := (values < 0) | (values > 1)).any():
        raise bad_cell(column, outside, "but a probability lies between 0 and 1.")
    shares = np.column_stack([1 - values, values])
    return Predictions(dataset.y, (values >= 0.5).astype(np.intp), shares, dataset.weights, 2)
