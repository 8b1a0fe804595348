"""Builds the record of a version from what its model predicts, whatever its origin."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from truegauge.arrays import Floats, Ints
from truegauge.config.project import Settings
from truegauge.data.columns import match_columns
from truegauge.data.dataset import Dataset
from truegauge.data.labels import texts_of
from truegauge.data.table import Table
from truegauge.lifecycle.retraining import baseline
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import metric_for
from truegauge.models.foreign import Foreign
from truegauge.models.model import Model
from truegauge.monitoring.columns.drift import make_profile
from truegauge.monitoring.samples import Sample
from truegauge_tasks.sources.read import TrainingTable
from truegauge_tasks.store import batches, blobs
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.models import ModelRecord

LABEL, WINDOW = " label", " window"  # columns that are stored beside the rows
_PROBE_ROWS = 500


class VersionBuilder:
    """Nothing is written before `store`."""

    def __init__(self, record: ModelRecord) -> None:
        self.record = record
        self.frames: dict[str, pd.DataFrame] = {}  # by the field of the record that will name their blobs

    def add_usual_rows(self, rows: Dataset, predictions: Predictions, *, in_sample: bool = False) -> None:
        """Drift and broken columns are told by comparison with these rows."""
        profile = make_profile(rows.plain, predictions, rows.texts)
        if in_sample:  # predictions for rows that it may have learned show no drift
            profile = profile.but(predicted_rows=1)
        self.record = self.record.but(profile=profile)
        self.frames["learned"] = rows.to_frame()

    def add_probe(self, model: Model, usual_rows: Dataset) -> None:
        """Each later load must give these outputs again."""
        self.record = self.record.but(probe=probe(model, usual_rows).tolist())

    def add_raw_probe(self, model: Foreign, table: Table) -> None:
        """As `add_probe`, for a model that gets its cells as they came."""
        table = table.take(slice(None, None, math.ceil(len(table) / _PROBE_ROWS)))
        features = match_columns(table.cells.columns, model.contract.order).values()
        cells = self.frames["probed"] = table.cells[list(features)].reset_index(drop=True)
        self.record = self.record.but(probe=model.score(Table.of(cells, model.schema)).outputs.tolist())

    def add_baseline(self, reference: Dataset, predictions: Predictions, settings: Settings) -> None:
        """Alarms and estimates start from the reference rows of a model that was trained elsewhere."""
        offer = self.record.offer
        metric = metric_for(offer.card.metric, reference.schema, settings)
        points = baseline.points(predictions, reference.times, metric, settings)
        self.record = self.record.but(offer=offer.but(card=offer.card.but(baseline=points)))
        self.frames["sample"] = Sample.reference(reference, predictions).to_frame()

    def add_raw_rows(self, field: str, rows: TrainingTable) -> None:
        labels = texts_of(rows.dataset.y, rows.dataset.schema)
        self.frames[field] = batches.to_frame(rows.table).assign(**{LABEL: labels})

    def store(self, db: Transaction) -> ModelRecord:
        """Stores the frames, and returns the record that names them."""
        digests = {field: blobs.put(db, blobs.parts(frame)) for field, frame in self.frames.items()}
        return self.record.but(**digests)


def probe_rows(rows: Dataset) -> Dataset:
    return rows.take(probe_positions(len(rows)))


def probe_positions(count: int, at: Sequence[int] | None = None) -> Ints:
    """`at` is a record's `probe_at`."""
    return np.arange(0, count, math.ceil(count / _PROBE_ROWS)) if at is None else np.array(at, np.intp)


def probe(model: Model | Foreign, rows: Dataset, at: Sequence[int] | None = None) -> Floats:
    return np.asarray(model.predict(rows.take(probe_positions(len(rows), at))).outputs, float)
