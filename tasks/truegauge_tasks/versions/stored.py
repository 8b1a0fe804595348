"""Reads a version back from the store: its record, its predictor and its rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.dataset import Dataset
from truegauge.data.label_chances import weighted_history
from truegauge.data.labels import read_labels
from truegauge.data.schema import Schema
from truegauge.data.table import Notation, Table
from truegauge.errors import InputError, ModelDown
from truegauge.models.foreign import Foreign
from truegauge.models.logged import Logged
from truegauge.models.model import Model
from truegauge.models.predictor import Predictor
from truegauge.models.version import Reference, Tested, Training, Version
from truegauge_tasks.errors import Unavailable, Unloadable
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import detail
from truegauge_tasks.sources.read import TrainingTable
from truegauge_tasks.store import batches, blobs, models
from truegauge_tasks.store.models import AdoptedOrigin, LoggedOrigin, ModelRecord
from truegauge_tasks.versions.builder import LABEL, WINDOW, probe


def record_of(work: Workspace, version: int) -> ModelRecord:
    with work.store.transaction() as db:
        record = models.get(db, version)
    if record is None:
        raise Unloadable(f"Version {version} is not in this project's store.")
    return record


def predictor(work: Workspace, version: int) -> Predictor:
    """The version's own model, and never a refit. Raises Unloadable if its answers have changed."""
    if version not in work.predictors:
        work.predictors[version] = _load(work, version)
    return work.predictors[version]


def learned_rows(work: Workspace, record: ModelRecord) -> Dataset:
    with work.store.transaction() as db:
        return models.learned_rows(db, record)


def with_evidence(work: Workspace, version: int) -> Version:
    """A version, with all that the gate needs of a champion."""
    model, record = predictor(work, version), record_of(work, version)
    if isinstance(model, Model):
        return Version(model, _training(work, record, model))
    if not record.reference:
        return Version(model)
    with work.store.transaction() as db:
        frame = blobs.frame(db, record.reference)
    labels = frame.pop(LABEL).to_numpy(object)
    table = batches.from_frame(frame, Notation.of(record.columns))
    return Version(model, reference=Reference(table, labels))


def history(work: Workspace, record: ModelRecord, schema: Schema) -> TrainingTable:
    """The rows of [data], as the `evaluate` that a version descends from read them."""
    if record.history:
        with work.store.transaction() as db:
            frame = blobs.frame(db, record.history)
    else:  # production had every one of its rows, or it was adopted without any
        frame = pd.DataFrame(columns=[*schema.columns, LABEL], dtype="str")
        if schema.time:
            frame[batches.TIME] = np.empty(0, float if schema.time_kind == "number" else "datetime64[us]")
    y = read_labels(frame.pop(LABEL).to_numpy(object), schema)
    table = batches.from_frame(frame, Notation.of(record.columns))
    if record.columns.time != schema.time:
        table = replace(table, times=None)
    dataset = table.typed(schema, y.astype(np.intp) if schema.classes else y, spare=True)
    dataset = weighted_history(dataset, table, work.settings.production.label_chance)
    return TrainingTable(replace(dataset, source_rows=np.arange(len(table))), table)


def _training(work: Workspace, record: ModelRecord, model: Model) -> Training:
    from truegauge_tasks.versions import format_0001

    with work.store.transaction() as db:
        frame = blobs.frame(db, record.learned)
        tested = Tested.from_frame(blobs.frame(db, record.tested)) if record.tested else None
    learned = Dataset.from_frame(frame, record.columns)
    windows = frame[WINDOW].to_numpy() if WINDOW in frame else np.zeros(len(frame), np.intp)
    tested = tested or format_0001.missing_tests(record, model, learned, work.settings)
    return Training(model.recipe, learned, windows, tested)


def _load(work: Workspace, version: int) -> Predictor:
    record = record_of(work, version)
    origin = record.origin
    if isinstance(origin, LoggedOrigin):
        return Logged(
            record.columns, origin.prediction, record.probabilities, origin.threshold, origin.ranks_only
        )
    return _load_file(work, version)


def _load_file(work: Workspace, version: int) -> Model | Foreign:
    from truegauge_tasks.versions import format_0001, trained  # they load scikit-learn

    format_0001.freeze_code(work, version)
    record = record_of(work, version)
    origin = record.origin
    assert not isinstance(origin, LoggedOrigin)
    with work.store.transaction() as db:
        file, code = models.file(db, record.key), models.code(db, record)
    if file is None:
        raise Unloadable(f"Version {version} is not in this project's store.")
    if isinstance(origin, AdoptedOrigin):
        return load_adopted(work, version, record, origin, file)
    if code is not None:
        code.install()
    return trained.load(work, version, record, origin, file)


def load_adopted(
    work: Workspace, version: int, record: ModelRecord, origin: AdoptedOrigin, archive: bytes
) -> Foreign:
    """It has no recipe to be fitted again from, so one whose answers have changed does not serve."""
    model = Foreign(record.columns, origin.contract, work.hosts.get(archive, origin.python), origin.threshold)
    if not record.learned:
        return model
    try:
        if np.allclose(_answers_again(work, record, model), record.probe, atol=1e-6):
            return model
        why = "its answers on stored rows have changed"
    except Unavailable:
        raise
    except ModelDown as error:
        raise Unloadable(f"Version {version} cannot answer. {error}") from None
    except InputError as error:
        why = error.problem
    except Exception as error:  # its own code may fail in any way
        why = detail(error)
    raise Unloadable(
        f"Version {version} cannot be used as it was adopted ({why}). Restore the code and libraries that it "
        "had then, or adopt it again."
    )


def _answers_again(work: Workspace, record: ModelRecord, model: Foreign) -> Array:
    if not record.probed:
        return probe(model, learned_rows(work, record), record.probe_at)
    with work.store.transaction() as db:
        cells = blobs.frame(db, record.probed)
    return model.score(Table.of(cells, model.schema)).outputs
