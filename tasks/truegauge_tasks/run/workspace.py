"""What the tasks of one run share: the project, and its connections, each opened when first needed."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from time import monotonic
from typing import TYPE_CHECKING

from truegauge.arrays import Progress, silent
from truegauge.errors import InputError
from truegauge_tasks.project import Project
from truegauge_tasks.store.signature import sign

if TYPE_CHECKING:
    import pandas as pd

    from truegauge.models.predictor import Predictor
    from truegauge_tasks.run.row_log import SqlLog
    from truegauge_tasks.sources.read import TrainingTable
    from truegauge_tasks.store.database import Store
    from truegauge_tasks.store.suppression import SuppressionList
    from truegauge_tasks.tracking.client import Tracker
    from truegauge_tasks.tracking.loading import Hosts

_current: ContextVar["Workspace | None"] = ContextVar("workspace", default=None)


class Workspace:
    """No dataclass, so that Prefect never looks inside: settings hold secrets."""

    def __init__(
        self, project: Project, progress: Progress = silent, *, note: str = "", deployment: str | None = None
    ) -> None:
        self.project = project
        self.settings = project.settings
        self.progress = progress
        self.signature = sign(note, deployment)
        self.predictors: dict[int, Predictor] = {}  # by version, once loaded
        self.tells_mlflow = True  # if not, MLflow catches up with a later command
        self.erasures_seen = 0  # how often `forget` had run when the history was read

    @cached_property
    def store(self) -> "Store":
        from truegauge_tasks.store.database import Store

        return Store(self.project, self.signature)

    @cached_property
    def log(self) -> "SqlLog":
        from truegauge_tasks.run.row_log import SqlLog

        return SqlLog(self.store)

    @cached_property
    def tracker(self) -> "Tracker":
        from truegauge_tasks.tracking.client import Tracker

        return Tracker(self.project, actor=self.signature.actor)

    @cached_property
    def hosts(self) -> "Hosts":
        from truegauge_tasks.tracking.loading import Hosts

        return Hosts(self.project.folder, self.settings.production.model_seconds)

    @cached_property
    def history(self) -> "TrainingTable":
        from truegauge_tasks.sources.read import training_cells

        return self.history_from(training_cells(self.project))

    def history_from(self, cells: "pd.DataFrame") -> "TrainingTable":
        from truegauge_tasks.sources.read import history_of

        if not self.has_store:
            return history_of(cells, self.settings)
        suppressed = self.suppressed
        kept = suppressed.removed_from(cells)
        self.erasures_seen = suppressed.requests
        return history_of(kept, self.settings, erased=len(cells) - len(kept))

    @property
    def suppressed(self) -> "SuppressionList":
        """The rows that no table may bring back."""
        from truegauge_tasks.store.suppression import SuppressionList

        if not self.has_store:
            return SuppressionList()
        with self.store.transaction() as db:
            return SuppressionList.of(db)

    @property
    def has_store(self) -> bool:
        """Whether `store` can be opened without creating a file."""
        return bool(self.settings.store.url) or self.project.store_file.is_file()

    def require_store(self) -> None:
        if not self.has_store:
            remedy = "Run truegauge evaluate or truegauge monitor first."
            raise InputError("This project has stored nothing yet.", remedy)

    def search_deadline(self) -> Callable[[], bool]:
        """Whether the search's budget in seconds, counted from now, is spent. The library has no clock."""
        end = monotonic() + (self.settings.search.seconds or math.inf)
        return lambda: monotonic() > end

    @contextmanager
    def handed_on(self) -> Iterator[None]:
        """Flows that start inside use this workspace, with whatever flags were laid over its settings."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            if "hosts" in vars(self):
                self.hosts.close()

    @staticmethod
    def handed() -> "Workspace | None":
        return _current.get()
