"""Our own copy of each model, with all that it takes to fit it again."""

from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict

from truegauge.config.production import PredictionColumns
from truegauge.data.schema import Schema
from truegauge.lifecycle.policy.state import Offer
from truegauge.models.foreign import Contract
from truegauge.models.recipe import Recipe
from truegauge.models.serving import describe
from truegauge.monitoring.columns.drift import Profile
from truegauge_tasks.store import decisions
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.tables import models


class ModelRecord(BaseModel):
    """Stored as JSON for ever: add fields only with defaults."""

    model_config = ConfigDict(frozen=True)

    key: str  # also a tag of the version in MLflow
    columns: Schema
    offer: Offer
    profile: Profile | None = None
    run_id: str = ""
    format: int = 2  # of the store that it was trained in

    # Of a model that was trained here.
    recipe: Recipe | None = None
    inputs: str | None = None  # a digest of the data and settings that `evaluate` was given
    context: str | None = None  # and of the champion and rules that it was judged by
    offered_columns: tuple[str, ...] = ()  # the dates and texts that the candidates could learn from
    scikit_learn: str = ""  # the version that wrote the file
    trusted_types: tuple[str, ...] = ()  # what the model held when this project trained it
    pickled: bool = False  # where skops cannot hold it
    probe: list[list[float]] = []  # its answers on some training rows

    # Digests of blobs.
    history: tuple[str, ...] = ()  # the rows of [data] as they came, which its successors learn from
    learned: tuple[str, ...] = ()  # the rows that it learned from, as it typed them
    tested: tuple[str, ...] = ()  # what it predicted for some of those before it learned them
    code: str | None = None
    sample: tuple[str, ...] = ()  # of a model trained elsewhere: reference rows with its predictions

    # Of an adopted model. Its `learned` rows are a sample of its usual input.
    contract: Contract | None = None
    reference: tuple[str, ...] = ()  # blobs of labelled rows that it did not learn from
    in_place: int | None = None  # its version, where the team registered it under this project's name

    # Of a model served elsewhere.
    prediction: PredictionColumns | None = None
    threshold: float | None = None
    probabilities: bool = True

    @property
    def description(self) -> dict[str, Any]:
        """What `serving.restore` needs beside the file."""
        if self.recipe is None:
            return self.model_dump(mode="json", include={"columns", "contract", "threshold"})
        return describe(self.columns, self.recipe, self.trusted_types, self.pickled)

    @property
    def blobs(self) -> list[str]:
        return [
            *self.history,
            *self.learned,
            *self.tested,
            *self.reference,
            *self.sample,
            *([self.code] if self.code else []),
        ]


def add(db: Transaction, record: ModelRecord, *, file: bytes | None, version: int | None = None) -> None:
    """Without a version it is a draft."""
    values = {"record": record.model_dump(mode="json"), "file": file, "version": version}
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


def serving(db: Transaction) -> ModelRecord | None:
    """The champion's, unless it is served elsewhere."""
    version = decisions.state(db).serving
    return None if version is None else get(db, version)


def newest(db: Transaction) -> ModelRecord | None:
    registered = sa.select(models.c.record).where(models.c.version.is_not(None))
    record = db.scalar(registered.order_by(models.c.version.desc()).limit(1))
    return None if record is None else ModelRecord.model_validate(record)


def file(db: Transaction, key: str) -> bytes | None:
    """None once retention has dropped it."""
    found: bytes | None = db.scalar(sa.select(models.c.file).where(models.c.key == key))
    return found


def numbers(db: Transaction) -> list[int]:
    return list(db.scalars(sa.select(models.c.version).where(models.c.version.is_not(None))))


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
