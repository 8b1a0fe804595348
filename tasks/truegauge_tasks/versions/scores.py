"""What a stored version scored on rows that it had not learned from, under a selection's metric names."""

from contextlib import suppress

import pandas as pd

from truegauge.arrays import Ints
from truegauge.data.dataset import Dataset
from truegauge.errors import InputError
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import default_metrics, metric_for
from truegauge.models.outputs import for_rows
from truegauge.models.version import Tested
from truegauge.monitoring.samples import Sample
from truegauge.validation.intervals import on_test_set
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import blobs
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.models import ModelRecord
from truegauge_tasks.tracking.runs import with_bounds
from truegauge_tasks.tracking.stories import Scores
from truegauge_tasks.versions.builder import WINDOW


def before_serving(work: Workspace, record: ModelRecord) -> Scores:
    metric, schema, gate = record.offer.card.metric, record.columns, record.offer.gate
    with work.store.transaction() as db:
        found = _held_out(db, record)
    if found is None and gate:
        return Scores({metric: gate.challenger}, f"{gate.rows:,} rows of {gate.basis}, at the gate")
    if found is None:
        return Scores({}, "no rows")
    predictions, groups, which = found
    estimates = {}
    for name in dict.fromkeys([metric, *default_metrics(schema.task, naive=bool(schema.naive))]):
        with suppress(InputError):  # a metric of the user's own may be gone
            measured = metric_for(name, schema, work.settings)
            estimates[name] = on_test_set(measured, predictions, groups, work.settings.selection.seed)
    return Scores(with_bounds(estimates), f"{len(predictions):,} {which}")


def _held_out(db: Transaction, record: ModelRecord) -> tuple[Predictions, Ints | None, str] | None:
    """The predictions, their rows' groups, and those rows in words. Retention may have dropped them."""
    if record.sample and blobs.has(db, record.sample):
        sample = Sample.from_frame(blobs.frame(db, record.sample))
        which = "reference rows" if record.reference else f"rows of window {record.offer.card.through}"
        return (sample.predictions, None, which) if len(sample) else None
    if not record.tested or not blobs.has(db, (*record.learned, *record.tested)):
        return None
    frame, tested = blobs.frame(db, record.learned), Tested.from_frame(blobs.frame(db, record.tested))
    if not len(tested.rows):  # all were erased
        return None
    rows = Dataset.from_frame(frame, record.columns).take(tested.rows)
    numbers = frame[WINDOW].to_numpy()[tested.rows] if WINDOW in frame else [0]
    first, last = min(numbers), max(numbers)
    where = f"window {last}" if first == last else f"windows {first} to {last}"
    which = f"rows of {where if last else 'the history'}, before it learned them"
    groups = None if rows.groups is None else pd.factorize(rows.groups)[0]
    return for_rows(tested.predictions, rows), groups, which
