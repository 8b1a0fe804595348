"""What one run of the online flow watches: the models that score, and what is measured of them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from truegauge.config.project import Settings
from truegauge.data.conform import conform
from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.errors import InputError
from truegauge.experiments.trial import TrialPlan, plan_trial
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import Metric, default_metrics, get_metric
from truegauge.monitoring.drift import Profile
from truegauge.selection.model import Model
from truegauge_tasks.errors import Unloadable
from truegauge_tasks.models.files import load
from truegauge_tasks.store import batches, decisions
from truegauge_tasks.store.database import Store

# From rows as they were read and as the champion types them, to the frame that is logged.
Scorer = Callable[[pd.DataFrame, Dataset], pd.DataFrame]


@dataclass(frozen=True)
class Watch:
    settings: Settings
    champion: int
    schema: Schema
    profile: Profile | None
    scorers: dict[int, Scorer]
    metric: str  # the deciding one, as `get_metric` takes it
    probabilities: bool = True
    shadow: int | None = None  # the old champion, while it scores for a rollback

    def score(self, frame: pd.DataFrame, dataset: Dataset) -> dict[int, pd.DataFrame]:
        """What each version says. An old champion that needs a column which has gone sits out."""
        said = {}
        for version, scorer in self.scorers.items():
            try:
                said[version] = scorer(frame, dataset)
            except InputError:
                if version != self.shadow:
                    raise
        return said

    @property
    def metrics(self) -> list[Metric]:
        """The deciding one first."""
        task = self.schema.task
        others = self.settings.production.metrics or default_metrics(task)
        metrics = [get_metric(name, task) for name in dict.fromkeys([self.metric, *others])]
        return [metric for metric in metrics if self.probabilities or not metric.needs_probabilities]

    @property
    def trial(self) -> TrialPlan | None:
        return trial_plan(self.settings, self.metric)

    @property
    def business(self) -> list[str]:
        return [business.column for business in self.settings.alarm.business]

    @property
    def carried(self) -> list[str]:
        return list(dict.fromkeys([*self.business, *(self.trial.columns if self.trial else ())]))


def trial_plan(settings: Settings, metric: str) -> TrialPlan | None:
    mode = settings.promotion.mode
    if mode == "split" and settings.trial.unit is None and settings.data.id is None:
        raise InputError("A split assigns traffic by a unit. Set `unit` in [trial], or `id` in [data].")
    return plan_trial(settings.trial, mode, metric=metric) if mode in ("shadow", "split") else None


def watch_models(store: Store, serving: int) -> Watch:
    """Load the champion, and the models in shadow or on trial."""
    settings = store.project.settings
    with store.transaction() as db:
        state = decisions.state(db)
    others = [version for version in state.scoring if version != serving]
    champion, record = load(store, serving)
    schema = record.columns.reading(settings.data)
    models = {serving: champion}
    for version in others:
        # An old champion that no longer loads must not stop its successor.
        with suppress(Unloadable):
            models[version] = load(store, version)[0]
    scorers = {version: _scorer(model, settings, champion.schema) for version, model in models.items()}
    metric = settings.selection.metric or record.offer.card.metric
    shadow = state.previous.version if state.previous and state.previous.version != serving else None
    return Watch(settings, serving, schema, record.profile, scorers, metric, shadow=shadow)


def features_only(schema: Schema, settings: Settings) -> Schema:
    """For scoring alone, where no other column can be at fault."""
    roles = {"id": None, "time": (), "time_kind": None, "weight": None, "target": "\0"}
    return schema.reading(settings.data).model_copy(update=roles)


def predict_frame(model: Model, frame: pd.DataFrame, settings: Settings) -> Predictions:
    return model.predict(conform(frame, features_only(model.schema, settings)))


def _scorer(model: Model, settings: Settings, typed_as: Schema) -> Scorer:
    def score(frame: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
        same = model.schema == typed_as
        said = model.predict(dataset) if same else predict_frame(model, frame, settings)
        return batches.as_frame(said, model.schema)

    return score
