"""A project without files, a database or MLflow. It runs the same steps as `monitor`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import pandas as pd

from truegauge.config.project import Settings
from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.data.table import Table
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.journal import Fact, Journal
from truegauge.lifecycle.memory.log import MemoryLog
from truegauge.lifecycle.policy.actions import Action
from truegauge.lifecycle.policy.evidence import Offered, RetrainFailed
from truegauge.lifecycle.policy.state import Offer
from truegauge.lifecycle.production import Versions
from truegauge.lifecycle.retraining.challenge import TrainedModel
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.steps import REVIEW, STEPS
from truegauge.lifecycle.steps.retrain import train_challenger
from truegauge.models.band import Band
from truegauge.models.outputs import by_name
from truegauge.models.predictor import Predictor
from truegauge.models.version import Version
from truegauge.monitoring.columns.drift import Profile
from truegauge.monitoring.samples import Sample

T = TypeVar("T")


class MemoryJournal(Journal):
    def __init__(self) -> None:
        self.actions: list[tuple[int, Action]] = []  # each with the latest window that had closed
        self._facts: dict[str, Any] = {}

    def transaction(self) -> AbstractContextManager[object]:
        return nullcontext()

    def recall(self, fact: Fact[T]) -> T | None:
        return self._facts.get(fact.name)

    def remember(self, fact: Fact[T], value: T | None) -> None:
        self._facts[fact.name] = value

    def record(self, action: Action, window: int) -> None:
        self.actions.append((window, action))


@dataclass(frozen=True)
class _Record:
    columns: Schema
    offer: Offer
    profile: Profile | None
    band: Band | None
    probabilities: bool = True
    ranks_only: bool = False
    prediction_columns: tuple[str, ...] = ()


class MemoryVersions(Versions):
    """Models that all descend from one history."""

    def __init__(self, history: Dataset, cells: Table) -> None:
        self._history, self._cells = history, cells
        self._records: dict[int, _Record] = {}
        self._trained: dict[int, TrainedModel] = {}

    def add(self, trained: TrainedModel) -> int:
        version, model = len(self._records) + 1, trained.model
        self._records[version] = _Record(model.schema, trained.offer, trained.profile, model.recipe.band)
        self._trained[version] = trained
        return version

    def keep_only(self, versions: set[int]) -> None:
        self._trained = {version: each for version, each in self._trained.items() if version in versions}

    def record(self, version: int) -> _Record | None:
        return self._records.get(version)

    def newest(self) -> _Record | None:
        return self._records.get(len(self._records))

    def servable(self) -> list[int]:
        return list(self._trained)

    def loads(self, version: int) -> bool:
        return version in self._trained

    def predictor(self, version: int) -> Predictor:
        return self._trained[version].model

    def with_evidence(self, version: int) -> Version:
        return self._trained[version].version

    def usual_rows(self, version: int) -> pd.DataFrame:
        return self._trained[version].learned.X

    def reference(self, version: int) -> tuple[str, Callable[[], Sample]] | None:
        trained = self._trained.get(version)
        tested = trained.training.tested if trained else None
        if trained is None or tested is None:
            return None
        return f"tested {version}", lambda: Sample.tested(trained.learned, tested)

    def history(self, version: int, schema: Schema) -> tuple[Dataset, Table]:
        return self._history.using(schema.used), self._cells


class MemoryProject:
    def __init__(self, settings: Settings, history: Dataset, cells: Table, fits: Fits) -> None:
        self.log, self.journal, self.versions = MemoryLog(), MemoryJournal(), MemoryVersions(history, cells)
        self.now = 0.0
        self.cycle = Cycle(settings, self.log, self.journal, self.versions, lambda: self.now)
        self._fits = fits

    def offer(self, trained: TrainedModel) -> None:
        self.cycle.tell(Offered(version=self.versions.add(trained), offer=trained.offer))
        self.review()

    def deliver(self, table: Table, source: str) -> None:
        """Score new rows with every version that is being watched."""
        models = {version: self.versions.predictor(version) for version in self.cycle.state().scoring}
        outputs = {version: by_name(model.score(table), model.schema) for version, model in models.items()}
        start = self.log.count()
        production = self.cycle.production()
        chances = production.label_chances(table)
        self.log.append(table, source, self.now, outputs)
        self.log.note_scored(start, table, production)
        self.log.note_chances(start, chances)

    def monitor(self) -> None:
        for step in STEPS.values():
            step(self.cycle)

    def review(self) -> None:
        for step in REVIEW:
            step(self.cycle)

    def retrain(self) -> None:
        """If one is due."""
        due = self.cycle.state().retrain_due
        if due is None:
            return
        self._fits.served = self.cycle.production().schema.features
        try:
            trained = train_challenger(self.cycle, due.number, lambda *_: self._fits)
        except ValueError as error:
            self.cycle.tell(RetrainFailed(retrain=due.number, reason=str(error)))
            return
        assert trained is not None  # nobody could step in
        self.offer(trained)
