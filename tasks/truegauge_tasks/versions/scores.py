"""What a stored version scored before it served. MLflow and the model card both show these figures."""

from contextlib import suppress

import numpy as np

from truegauge.data.dataset import Dataset
from truegauge.data.text import as_text
from truegauge.errors import InputError
from truegauge.metrics.registry import default_metrics, metric_for
from truegauge.models.outputs import for_rows
from truegauge.models.version import Tested
from truegauge.monitoring.samples import Sample
from truegauge.validation.intervals import Estimate
from truegauge.validation.scored_rows import ScoredRows
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import blobs
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.models import ModelRecord, TrainedOrigin
from truegauge_tasks.tracking.runs import with_bounds
from truegauge_tasks.tracking.stories import RunScores
from truegauge_tasks.versions.builder import WINDOW


def before_serving(work: Workspace, record: ModelRecord) -> RunScores:
    metric, schema, gate = record.offer.card.metric, record.columns, record.offer.gate
    with work.store.transaction() as db:
        found = held_out(db, record)
    if found is None and gate:
        return RunScores({metric: gate.challenger}, f"{gate.rows:,} rows of {gate.basis}, at the gate")
    if found is None:
        return RunScores({}, "no rows")
    estimates = {}
    for name in dict.fromkeys([metric, *default_metrics(schema.task, naive=bool(schema.naive))]):
        with suppress(InputError):  # a metric of the user's own may be gone
            estimates[name] = found.estimate(metric_for(name, schema, work.settings))
    return RunScores(with_bounds(estimates), found.source)


def held_out(db: Transaction, record: ModelRecord) -> ScoredRows | None:
    """None if there are no such rows, or retention or an erasure has taken them."""
    if not blobs.has(db, (*record.learned, *record.tested, *record.sample)):
        return None
    if record.sample:
        return _on_sample(db, record)
    return _in_validation(db, record) if record.tested else None


def _on_sample(db: Transaction, record: ModelRecord) -> ScoredRows | None:
    frame = blobs.frame(db, record.sample)
    if frame.empty:
        return None
    sample = Sample.from_frame(frame).labelled()
    segments = tuple(name for name in record.columns.segments if name in sample.columns)
    schema = record.columns.model_copy(update={"segments": segments})
    extra = sample.columns[list(segments)].apply(as_text)
    rows = Dataset(schema, sample.columns, sample.predictions.truth, extra=extra)
    remark = "Their groups are not stored, so these intervals may be too narrow. " if schema.group else ""
    if record.offer.retrain is not None:
        source = f"{len(rows):,} rows of window {record.offer.card.through}, kept back from its training"
        return ScoredRows("In validation", source, rows, sample.predictions, remark)
    remark += "That it did not learn from them is the word of whoever gave them."
    return ScoredRows("On reference rows", f"{len(rows):,} reference rows", rows, sample.predictions, remark)


def _in_validation(db: Transaction, record: ModelRecord) -> ScoredRows | None:
    frame = blobs.frame(db, record.learned)
    tested = Tested.from_frame(blobs.frame(db, record.tested))
    if not len(tested.rows):
        return None
    rows = Dataset.from_frame(frame, record.columns).take(tested.rows)
    numbers = frame[WINDOW].to_numpy()[tested.rows] if WINDOW in frame else np.zeros(1, int)
    first, last = numbers.min(), numbers.max()
    where = f"window {last}" if first == last else f"windows {first} to {last}"
    source = f"{len(rows):,} rows of {where if last else 'the history'}, before it learned them"
    remark = "They may have helped to choose its recipe, which flatters it."
    choice = record.origin.choice if isinstance(record.origin, TrainedOrigin) else None
    selected = {}
    if choice and not record.offer.card.through:  # else its latest windows say more than the selection
        selected = {
            name: Estimate(*np.array(each, float).tolist()) for name, each in choice.estimates.items()
        }
        remark = f"Charts and groups use {source}. {remark}"
        source = f"{choice.rows:,} rows, by {choice.technique}"
    return ScoredRows("In validation", source, rows, for_rows(tested.predictions, rows), remark, selected)
