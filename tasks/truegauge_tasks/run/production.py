"""Production as the present champion sees it: the columns that are read, and the rows that are stored."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.config.project import Settings
from truegauge.data.dataset import Dataset, concat
from truegauge.data.labels import label_texts, read_labels, with_classes
from truegauge.data.numbers import numbers_or_blank
from truegauge.data.schema import Schema
from truegauge.data.table import Table, features_or_blank, typed_or_blank
from truegauge.errors import InputError
from truegauge.experiments.trial import TrialPlan, plan_trial
from truegauge.lifecycle.policy.state import State
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import Metric, default_metrics, get_metric
from truegauge.models.band import Band
from truegauge.models.outputs import for_rows
from truegauge.monitoring.columns.drift import Profile
from truegauge.wording import listed
from truegauge_tasks.store import batches, decisions, facts, models, rows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.models import ModelRecord


def present_schema(db: Transaction) -> Schema | None:
    """The champion's columns. The id and time are the project's, as its latest model was told them."""
    state, newest = decisions.state(db), models.newest(db)
    if state.champion is None:
        return None
    record = models.get(db, state.champion.version)
    if record is None or newest is None:
        return None
    if state.champion.card.origin == "logged" or newest.offer.new_question:
        return record.columns
    return record.columns.with_keys_of(newest.columns)


@dataclass(frozen=True)
class Stretch:
    """Stored rows with today's labels, and the predictions that were logged for them."""

    dataset: Dataset
    champions: Array  # the version that served each row
    said: dict[int, pd.DataFrame]  # by version, indexed by the rows that it scored

    def take(self, rows: Array) -> "Stretch":
        """The rows that a mask marks."""
        renumbered = np.cumsum(rows) - 1
        said = {}
        for version, frame in self.said.items():
            kept = frame[rows[frame.index]]
            said[version] = kept.set_axis(renumbered[kept.index])
        return Stretch(self.dataset.take(rows), self.champions[rows], said)

    def scored_by(self, version: int) -> Array:
        return np.isin(np.arange(len(self.dataset)), self.said[version].index)

    def predictions(self, versions: int | Array | None = None) -> Predictions:
        """Each row by the given version, or by the one that served it. Rows it never scored hold zeros."""
        wanted = np.broadcast_to(self.champions if versions is None else versions, len(self.dataset))
        parts = [frame[wanted[frame.index] == version] for version, frame in self.said.items()]
        frame = pd.concat(parts).reindex(range(len(self.dataset)))
        return for_rows(frame if self.dataset.schema.classes else frame.fillna(0.0), self.dataset)


@dataclass(frozen=True)
class Production:
    settings: Settings
    state: State
    champion: int
    record: ModelRecord  # the champion's
    schema: Schema

    @classmethod
    def of(cls, db: Transaction, settings: Settings) -> "Production":
        state, schema = decisions.state(db), present_schema(db)
        if state.champion is None or schema is None:
            versions = models.versions(db)
            if not versions:
                raise InputError("This project has no model yet, so no row is stored. See: truegauge status")
            version = versions[-1]
            raise InputError(
                f"No model serves: version {version} was held back, and truegauge status says why. "
                f"To serve it anyway: truegauge promote {version}"
            )
        record = models.get(db, state.champion.version)
        assert record is not None
        return cls(settings, state, state.champion.version, record, schema.reading(settings.data))

    @property
    def metric(self) -> str:
        """The deciding one, as `get_metric` takes it."""
        return self.settings.selection.metric or self.record.offer.card.metric

    @property
    def metrics(self) -> list[Metric]:
        """The deciding one first."""
        task = self.schema.task
        others = self.settings.production.metrics or default_metrics(task)
        metrics = [get_metric(name, task) for name in dict.fromkeys([self.metric, *others])]
        return [metric for metric in metrics if self.record.probabilities or not metric.needs_probabilities]

    @property
    def business(self) -> list[str]:
        return [business.column for business in self.settings.alarm.business]

    @property
    def carried(self) -> list[str]:
        """The columns that alarms and trials need beside the model's own."""
        plan = self.trial_plan()
        version = filter(None, [self.settings.production.version])
        return list(dict.fromkeys([*self.business, *(plan.columns if plan else ()), *version]))

    @property
    def expected(self) -> list[str]:
        """The columns that a reader looks for, in a header or among partition folders."""
        return [*self.schema.columns, *self.carried]

    @property
    def carried_text(self) -> dict[str | None, str]:
        """Those of them that hold no numbers, and what they name."""
        return {self.settings.trial.unit: "unit", self.settings.production.version: "model version"}

    @property
    def segments(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.schema.segments, self.settings.production.version])))

    def profile(self, db: Transaction) -> Profile | None:
        """What drift is measured against: the champion's training rows, unless later ones were accepted."""
        accepted = facts.get(db, "accepted profile")
        if accepted and accepted["version"] == self.champion:
            return Profile.model_validate(accepted["profile"])
        return self.record.profile

    def bands(self, db: Transaction, versions: Array) -> dict[int, Band]:
        """The prediction intervals of those of these versions that have any."""
        wanted = [] if self.schema.classes else np.unique(versions).tolist()
        bands = {}
        for version in wanted:
            record = models.get(db, version)
            if record and record.band:
                bands[version] = record.band
        return bands

    def default_label(self) -> str | None:
        given = self.settings.production.label_default
        if given is None:
            return None
        try:
            [label] = label_texts(pd.Series([given], name=self.schema.target), self.schema)
        except InputError:
            label = None
        if label is None:
            expected = "a number"
            if self.schema.classes and not self.schema.rule:
                expected = f"one of {listed(self.schema.classes)}"
            raise InputError(f"label_default in [production] is {given!r}. It must be {expected}.")
        return str(label)

    def trial_plan(self) -> TrialPlan | None:
        settings, mode = self.settings, self.settings.promotion.mode
        if mode == "split" and settings.trial.unit is None and settings.data.id is None:
            raise InputError("A split assigns traffic by a unit. Set `unit` in [trial], or `id` in [data].")
        return plan_trial(settings.trial, mode, metric=self.metric) if mode in ("shadow", "split") else None

    def features(self, db: Transaction, start: int, stop: int) -> pd.DataFrame:
        """Of stored rows, as the champion types them."""
        schema = self.schema.features_only()
        parts = [features_or_blank(table, schema) for _, table in batches.tables(db, start, stop)]
        return pd.concat(parts, ignore_index=True)

    def stretch(self, db: Transaction, start: int, stop: int) -> Stretch:
        labels = rows.labels(db, start, stop)
        schema = with_classes(self.schema, labels)
        y = read_labels(labels, schema)
        parts = [
            self._typed(table, schema, y[first - start :][: len(table)])
            for first, table in batches.tables(db, start, stop)
        ]
        dataset = parts[0] if len(parts) == 1 else concat(parts)
        return Stretch(dataset, batches.champions(db, start, stop), batches.said(db, start, stop))

    def _typed(self, table: Table, schema: Schema, y: Array) -> Dataset:
        dataset = typed_or_blank(table, schema, y, self.carried)
        if dataset.extra is None:
            return dataset
        # As numbers now, while it is known how this table writes them.
        numeric = [name for name in self.carried if name not in self.carried_text]
        numbers = {name: numbers_or_blank(dataset.extra[name], table.notation.decimal) for name in numeric}
        return replace(dataset, extra=dataset.extra.assign(**numbers))
