"""Our own copy of each model, with all that it takes to fit it again."""

from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict

from truegauge.data.schema import Schema
from truegauge.monitoring.drift import Profile
from truegauge.retraining.state import Offer
from truegauge.selection.recipe import Recipe
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.tables import models


class History(NamedTuple):
    """Where the rows of [data] lie that a model's successors learn from: first among one model's rows."""

    key: str
    rows: int


class ModelRecord(BaseModel):
    """Stored as JSON for ever: add fields only with defaults."""

    model_config = ConfigDict(frozen=True)

    key: str  # also a tag of the version in MLflow
    columns: Schema
    recipe: Recipe
    offer: Offer
    profile: Profile
    run_id: str
    history: History
    inputs: str | None = None  # a digest of the data and settings that `evaluate` was given
    scikit_learn: str  # the version that wrote the file
    trusted_types: tuple[str, ...]  # what the model held when this project trained it
    probe: list[list[float]]  # its answers on some training rows


def add_draft(db: Transaction, record: ModelRecord, file: bytes, training_rows: bytes) -> None:
    values = {"record": record.model_dump(mode="json"), "file": file, "training_rows": training_rows}
    db.execute(models.insert().values(key=record.key, **values))


def drafts(db: Transaction) -> list[ModelRecord]:
    """Models that were trained, but not yet registered and judged."""
    found = db.scalars(sa.select(models.c.record).where(models.c.version.is_(None)))
    return [ModelRecord.model_validate(record) for record in found]


def update(db: Transaction, record: ModelRecord, **values: Any) -> None:
    same = models.update().where(models.c.key == record.key)
    db.execute(same.values(record=record.model_dump(mode="json"), **values))


def get(db: Transaction, version: int) -> ModelRecord | None:
    record = db.scalar(sa.select(models.c.record).where(models.c.version == version))
    return None if record is None else ModelRecord.model_validate(record)


def content(db: Transaction, key: str, part: Literal["file", "training_rows"]) -> bytes | None:
    """None once retention has dropped it."""
    found: bytes | None = db.scalar(sa.select(models.c[part]).where(models.c.key == key))
    return found


def versions(db: Transaction) -> list[int]:
    """Those that can still serve, oldest first."""
    kept = sa.select(models.c.version).where(models.c.version.is_not(None), models.c.file.is_not(None))
    return list(db.scalars(kept.order_by(models.c.version)))


def made_from(db: Transaction, inputs: str) -> int | None:
    """The latest version, if `evaluate` made it from these same inputs."""
    given = models.c.record["inputs"].as_string()
    evaluated = sa.select(models.c.version, given).where(models.c.version.is_not(None), given.is_not(None))
    latest = db.execute(evaluated.order_by(models.c.version.desc()).limit(1)).first()
    return int(latest[0]) if latest is not None and latest[1] == inputs else None
