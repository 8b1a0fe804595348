"""Bounds what the store holds. Row keys stay, so that no row is ever scored twice."""

import sqlalchemy as sa

from truegauge_tasks.store import blobs, decisions, rows, windows
from truegauge_tasks.store.batches import first_scored_by
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.models import ModelRecord
from truegauge_tasks.store.tables import batches, models, predictions


def prune(db: Transaction, keep_rows: int) -> None:
    state = decisions.state(db)
    needed = min(rows.count(db) - keep_rows, windows.open_from(db))
    if state.on_trial:
        trial = first_scored_by(db, state.on_trial.version)
        if trial is not None:
            needed = min(needed, trial)
    old = sa.select(batches.c.start).where(batches.c.stop <= needed)
    db.execute(predictions.delete().where(predictions.c.start.in_(old)))
    db.execute(batches.delete().where(batches.c.stop <= needed))

    if state.champion is not None:
        # Versions newer than the champion may yet be promoted by hand.
        in_use = sorted(state.in_use)
        retired = models.c.version < state.champion.version, models.c.version.not_in(in_use)
        drop_files = models.update().where(*retired, models.c.file.is_not(None)).values(file=None)
        if db.execute(drop_files).rowcount:
            kept = db.scalars(sa.select(models.c.record).where(models.c.file.is_not(None)))
            blobs.keep_only(db, {blob for record in kept for blob in ModelRecord(**record).blobs})
