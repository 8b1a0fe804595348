"""The columns of production rows, and what each model said of them, in the batches that they came in."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from truegauge.arrays import Array, Floats
from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.metrics.predictions import Predictions
from truegauge_tasks.store import rows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.parquet import column_names, pack, unpack
from truegauge_tasks.store.tables import batches, predictions


@dataclass(frozen=True)
class Logged:
    """A stretch of production rows with today's labels and the predictions that were logged for them."""

    dataset: Dataset
    champions: Array  # the version that served each row
    said: dict[int, pd.DataFrame]  # by version, indexed by the rows that it scored

    def scored_by(self, version: int) -> Array:
        return np.isin(np.arange(len(self.dataset)), self.said[version].index)

    def predictions(self, versions: int | Array | None = None) -> Predictions:
        """Each row by the given version, or by the one that served it. Rows it never scored hold zeros."""
        wanted = np.broadcast_to(self.champions if versions is None else versions, len(self.dataset))
        parts = [frame[wanted[frame.index] == version] for version, frame in self.said.items()]
        frame = pd.concat(parts).reindex(range(len(self.dataset)))
        y, weights, classes = self.dataset.y, self.dataset.weights, self.dataset.schema.classes
        if not classes:
            return Predictions(y, frame["predicted"].fillna(0.0).to_numpy(float), None, weights)
        predicted = np.maximum(pd.Index(classes).get_indexer(frame["predicted"]), 0)
        shares = frame.reindex(columns=[f"p:{name}" for name in classes]).fillna(0.0).to_numpy(float)
        return Predictions(y, predicted, shares if frame.shape[1] > 1 else None, weights, len(classes))


def add(
    db: Transaction, start: int, dataset: Dataset, champion: int, said: Mapping[int, pd.DataFrame]
) -> None:
    content = pack(dataset.to_frame())
    batch = {"start": start, "stop": start + len(dataset), "arrived": time.time(), "champion": champion}
    db.execute(batches.insert().values(**batch, content=content))
    for version, frame in said.items():
        db.execute(predictions.insert().values(start=start, version=version, content=pack(frame)))


def as_frame(said: Predictions, schema: Schema) -> pd.DataFrame:
    """Predictions by the names of their classes, which another model may order differently."""
    if not schema.classes:
        return pd.DataFrame({"predicted": said.predicted.astype(float)})
    frame = pd.DataFrame(said.probabilities, columns=[f"p:{name}" for name in schema.classes])
    predicted = pd.DataFrame({"predicted": np.array(schema.classes)[said.predicted]})
    return predicted if said.probabilities is None else predicted.join(frame)


def first_kept(db: Transaction) -> int:
    """The first row that retention has not dropped."""
    first = db.scalar(sa.select(sa.func.min(batches.c.start)))
    return rows.count(db) if first is None else int(first)


def first_scored_by(db: Transaction, version: int) -> int | None:
    earliest = sa.select(sa.func.min(predictions.c.start)).where(predictions.c.version == version)
    first: int | None = db.scalar(earliest)
    return first


def arrival(db: Transaction, position: int) -> float | None:
    holding = sa.select(batches.c.arrived).where(batches.c.stop > position)
    arrived: float | None = db.scalar(holding.order_by(batches.c.stop).limit(1))
    return arrived


def clock(db: Transaction, start: int, stop: int, *, timed: bool) -> tuple[Array | None, Array]:
    """The rows' own times, and when they arrived."""
    found = _overlapping(db, start, stop)
    cut = slice(start - found[0].start, stop - found[0].start)
    arrived = (_per_row(found, "arrived")[cut] * 1e6).astype("datetime64[us]")
    if not timed:
        return None, arrived
    return pd.concat([unpack(batch.content, ["times"]) for batch in found])["times"].to_numpy()[cut], arrived


def for_training(db: Transaction, schema: Schema) -> tuple[int, Dataset | None]:
    """The position of the first row, and all rows since the last that lacks one of the features."""
    found = list(db.execute(batches.select().order_by(batches.c.start)))
    wanted = {f"x:{name}" for name in schema.features}
    found = list(takewhile(lambda batch: wanted <= set(column_names(batch.content)), found[::-1]))[::-1]
    if not found:
        return rows.count(db), None
    start = found[0].start
    return start, _dataset(found, start, rows.truth(db, start, found[-1].stop, schema), schema)


def logged(db: Transaction, start: int, stop: int, schema: Schema) -> Logged:
    found = _overlapping(db, start, stop)
    first = found[0].start
    parts: dict[int, list[pd.DataFrame]] = {}
    for row in db.execute(predictions.select().where(predictions.c.start.between(first, stop - 1))):
        frame = unpack(row.content)
        parts.setdefault(row.version, []).append(frame.set_axis(frame.index + row.start - start))
    said = {
        version: pd.concat(frames).sort_index().loc[0 : stop - start - 1] for version, frames in parts.items()
    }
    return Logged(
        _dataset(found, start, rows.truth(db, start, stop, schema), schema),
        _per_row(found, "champion")[start - first : stop - first],
        said,
    )


def _dataset(found: list[sa.Row[Any]], start: int, y: Floats, schema: Schema) -> Dataset:
    frame = pd.concat([unpack(batch.content) for batch in found], ignore_index=True)
    frame = frame.iloc[start - found[0].start :].iloc[: len(y)]
    # The labels that came with the rows have since been corrected, and may name other classes.
    if "label" in frame:
        frame = frame.assign(label=None)
    # Rows stored under other settings count as rows whose weight or group is blank.
    for role, named, blank in (("weights", schema.weight, 1.0), ("groups", schema.group, "")):
        values = frame.pop(role).fillna(blank) if role in frame else blank
        if named:
            frame = frame.assign(**{role: values})
    absent = [f"x:{name}" for name in schema.features if f"x:{name}" not in frame]
    return replace(Dataset.from_frame(frame.assign(**dict.fromkeys(absent, np.nan)), schema), y=y)


def _overlapping(db: Transaction, start: int, stop: int) -> list[sa.Row[Any]]:
    first = sa.select(sa.func.max(batches.c.start)).where(batches.c.start <= start).scalar_subquery()
    stretch = batches.select().where(batches.c.start >= first, batches.c.start < stop)
    return list(db.execute(stretch.order_by(batches.c.start)))


def _per_row(found: list[sa.Row[Any]], column: str) -> Array:
    return np.repeat([getattr(batch, column) for batch in found], [b.stop - b.start for b in found])
