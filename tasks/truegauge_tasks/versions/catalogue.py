"""The stored versions as the monitoring cycle asks for them, and the cycle of a run."""

import time
from collections.abc import Callable

import pandas as pd

from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.data.table import Table
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.production import Versions
from truegauge.models.predictor import Predictor
from truegauge.models.version import Tested, Version
from truegauge.monitoring.samples import Sample
from truegauge_tasks.errors import Unloadable
from truegauge_tasks.run.row_log import SqlJournal
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.store import blobs, models
from truegauge_tasks.store.models import ModelRecord
from truegauge_tasks.versions import stored


def cycle_of(work: Workspace) -> Cycle:
    journal, versions = SqlJournal(work.store), StoredVersions(work)
    return Cycle(work.settings, work.log, journal, versions, time.time, work.progress)


class StoredVersions(Versions):
    def __init__(self, work: Workspace) -> None:
        self._work = work

    def record(self, version: int) -> ModelRecord | None:
        with self._work.store.transaction() as db:
            return models.get(db, version)

    def newest(self) -> ModelRecord | None:
        with self._work.store.transaction() as db:
            return models.newest(db)

    def servable(self) -> list[int]:
        with self._work.store.transaction() as db:
            return models.versions(db)

    def loads(self, version: int) -> bool:
        try:
            self.predictor(version)
        except Unloadable:
            return False
        return True

    def predictor(self, version: int) -> Predictor:
        return stored.predictor(self._work, version)

    def with_evidence(self, version: int) -> Version:
        return stored.with_evidence(self._work, version)

    def usual_rows(self, version: int) -> pd.DataFrame | None:
        record = stored.record_of(self._work, version)
        return stored.learned_rows(self._work, record).X if record.learned else None

    def reference(self, version: int) -> tuple[str, Callable[[], Sample]] | None:
        work, record = self._work, stored.record_of(self._work, version)
        needed = record.sample or (record.tested and (*record.learned, *record.tested))
        with work.store.transaction() as db:
            if not needed or not blobs.has(db, needed):  # retention may have dropped them
                return None

        def read() -> Sample:
            with work.store.transaction() as db:
                frame = blobs.frame(db, record.sample or record.tested)
            if record.sample:
                return Sample.from_frame(frame)
            return Sample.tested(stored.learned_rows(work, record), Tested.from_frame(frame))

        return f"reference {needed}", read

    def history(self, version: int, schema: Schema) -> tuple[Dataset, Table]:
        found = stored.history(self._work, stored.record_of(self._work, version), schema)
        return found.dataset, found.table
