"""Our own copy of each model, with all that it takes to fit it again.

Records are stored as JSON for ever: add fields only with defaults.
"""

from typing import Any, Literal

import sqlalchemy as sa
from pydantic import Field, model_validator

from truegauge.config.production import PredictionColumns, column_names
from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.frozen import Code
from truegauge.lifecycle.policy.state import Offer
from truegauge.lifecycle.retraining.choice import Choice
from truegauge.models.band import Band
from truegauge.models.foreign import Contract
from truegauge.models.recipe import Recipe
from truegauge.monitoring.columns.drift import Profile
from truegauge.monitoring.records import Record
from truegauge_tasks.store import blobs, decisions
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.tables import models

_REFIT_OF = models.c.record["origin", "refit_of"].as_integer()


class TrainedOrigin(Record):
    """The model was trained here, from a recipe."""

    kind: Literal["trained"] = "trained"
    recipe: Recipe
    code: str | None = None  # the blob of the user's frozen modules
    scikit_learn: str = ""  # the version that wrote the file
    trusted_types: tuple[str, ...] = ()  # what the model held when this project trained it
    pickled: bool = False  # where skops cannot hold it
    context: str | None = None  # a digest of the champion and rules that it was judged by
    offered_columns: tuple[str, ...] = ()  # the dates and texts that the candidates could learn from
    refit_of: int | None = None  # the version that no longer loaded, and whose place it took
    choice: Choice | None = None  # None for a refresh, and before format 0004
    format: int = 2  # of the store that it was trained in


class AdoptedOrigin(Record):
    """The model was trained elsewhere, and is scored here."""

    kind: Literal["adopted"] = "adopted"
    contract: Contract
    threshold: float | None = None
    in_place: int | None = None  # its version, where the team registered it under this project's name
    python: str | None = None  # the interpreter that runs it, unless that is ours


class LoggedOrigin(Record):
    """The model is served elsewhere, and its predictions come in the rows."""

    kind: Literal["logged"] = "logged"
    prediction: PredictionColumns
    threshold: float | None = None
    ranks_only: bool = False  # the predictions are scores, and no probabilities


class ModelRecord(Record):
    key: str  # also a tag of the version in MLflow
    origin: TrainedOrigin | AdoptedOrigin | LoggedOrigin = Field(discriminator="kind")
    columns: Schema
    offer: Offer
    probabilities: bool = True  # False for a classifier from elsewhere that gives only labels
    profile: Profile | None = None
    probe: list[list[float]] = Field(default_factory=list)  # its outputs for some of the `learned` rows
    probe_at: tuple[int, ...] | None = None  # their positions, once an erasure has upset their even steps
    inputs: str | None = None  # a digest of what `evaluate` or `adopt` was given
    run_id: str = ""

    # Digests of blobs.
    history: tuple[str, ...] = ()  # the rows of [data] as they came, which its successors learn from
    learned: tuple[str, ...] = ()  # the rows that it learned from, or else some of its usual input, typed
    tested: tuple[str, ...] = ()  # what it predicted for some of those before it learned them
    reference: tuple[str, ...] = ()  # labelled rows that it did not learn from, as they came
    sample: tuple[str, ...] = ()  # some of those, with its predictions
    probed: tuple[
        str, ...
    ] = ()  # the features, as they came, that `probe` is for; or else `learned` has them

    @model_validator(mode="before")
    @classmethod
    def _from_format_0003(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Up to that format, the fields of all three origins lay in the record itself."""
        if "origin" in stored:
            return stored
        kind = "trained"
        if stored.get("contract") is not None:
            kind = "adopted"
        elif stored.get("prediction") is not None:
            kind = "logged"
        return stored | {"origin": stored | {"kind": kind}}

    @property
    def band(self) -> Band | None:
        """Its prediction interval."""
        return self.origin.recipe.band if isinstance(self.origin, TrainedOrigin) else None

    @property
    def ranks_only(self) -> bool:
        return isinstance(self.origin, LoggedOrigin) and self.origin.ranks_only

    @property
    def prediction_columns(self) -> tuple[str, ...]:
        """The columns that hold its predictions, if it is served elsewhere."""
        return tuple(column_names(self.origin.prediction)) if isinstance(self.origin, LoggedOrigin) else ()

    @property
    def blobs(self) -> list[str]:
        digests = [*self.history, *self.learned, *self.tested, *self.reference, *self.sample, *self.probed]
        if isinstance(self.origin, TrainedOrigin) and self.origin.code:
            digests.append(self.origin.code)
        return digests


def add(db: Transaction, record: ModelRecord, *, file: bytes | None, version: int | None = None) -> None:
    """Without a version it is a draft."""
    values = {"record": record.model_dump(mode="json"), "file": file, "version": version}
    db.execute(models.insert().values(key=record.key, **values))


def drafts(db: Transaction) -> list[ModelRecord]:
    """Models that were trained, but not yet registered and judged."""
    found = db.scalars(sa.select(models.c.record).where(models.c.version.is_(None)))
    return [ModelRecord.model_validate(record) for record in found]


def everything(db: Transaction) -> dict[str, tuple[int | None, ModelRecord]]:
    """Each model's version and record, by its key. A draft has no version."""
    found = db.execute(sa.select(models.c.key, models.c.version, models.c.record).order_by(models.c.version))
    return {key: (version, ModelRecord.model_validate(record)) for key, version, record in found}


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
    """The latest to be trained or adopted. A refit is as old as its original."""
    registered = sa.select(models.c.record).where(models.c.version.is_not(None), _REFIT_OF.is_(None))
    record = db.scalar(registered.order_by(models.c.version.desc()).limit(1))
    return None if record is None else ModelRecord.model_validate(record)


def file(db: Transaction, key: str) -> bytes | None:
    """None once retention has dropped it."""
    found: bytes | None = db.scalar(sa.select(models.c.file).where(models.c.key == key))
    return found


def code(db: Transaction, record: ModelRecord) -> Code | None:
    """The user's modules, as they were when the model was trained."""
    origin = record.origin
    if isinstance(origin, TrainedOrigin) and origin.code and origin.recipe.code:
        return Code(origin.recipe.code, blobs.get(db, origin.code))
    return None


def learned_rows(db: Transaction, record: ModelRecord) -> Dataset:
    return Dataset.from_frame(blobs.frame(db, record.learned), record.columns)


def refit_of(db: Transaction, original: int, *, after: int) -> int | None:
    later = sa.select(models.c.version).where(models.c.version > after, _REFIT_OF.in_([original]))
    found: int | None = db.scalar(later.limit(1))
    return found


def original_of(db: Transaction, refit: int) -> int | None:
    found: int | None = db.scalar(sa.select(_REFIT_OF).where(models.c.version == refit))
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
