"""Production as the present champion sees it: the columns that are read, and the metrics that are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats
from truegauge.config.project import Settings
from truegauge.data.columns import match_columns
from truegauge.data.dataset import Dataset
from truegauge.data.label_chances import read_chances
from truegauge.data.labels import label_texts
from truegauge.data.numbers import numbers_or_blank
from truegauge.data.schema import Schema
from truegauge.data.table import Table, typed_or_blank
from truegauge.errors import InputError
from truegauge.experiments.assignment import assign_arms
from truegauge.experiments.trial import TrialPlan, plan_trial
from truegauge.lifecycle.policy.state import Offer, State
from truegauge.metrics.metric import Metric
from truegauge.metrics.registry import default_metrics, metric_for
from truegauge.models.band import Band
from truegauge.models.predictor import Predictor
from truegauge.models.version import Version
from truegauge.monitoring.columns.drift import Profile
from truegauge.monitoring.samples import Sample
from truegauge.wording import listed


class VersionRecord(Protocol):
    """What is known of a version without loading it."""

    @property
    def columns(self) -> Schema: ...
    @property
    def offer(self) -> Offer: ...
    @property
    def profile(self) -> Profile | None: ...
    @property
    def band(self) -> Band | None: ...
    @property
    def probabilities(self) -> bool: ...
    @property
    def ranks_only(self) -> bool: ...
    @property
    def prediction_columns(self) -> tuple[str, ...]: ...


class Versions(ABC):
    """A project's model versions, by number."""

    @abstractmethod
    def record(self, version: int) -> VersionRecord | None: ...

    @abstractmethod
    def newest(self) -> VersionRecord | None: ...

    @abstractmethod
    def servable(self) -> list[int]:
        """Those whose model is still kept, oldest first."""

    @abstractmethod
    def loads(self, version: int) -> bool: ...

    @abstractmethod
    def predictor(self, version: int) -> Predictor: ...

    @abstractmethod
    def with_evidence(self, version: int) -> Version:
        """With all that the gate needs of a champion."""

    @abstractmethod
    def usual_rows(self, version: int) -> pd.DataFrame | None:
        """The features that it learned from, or else a sample of its usual input."""

    @abstractmethod
    def reference(self, version: int) -> tuple[str, Callable[[], Sample]] | None:
        """What it predicted for labelled rows before it served: a name for them, and a way to read them."""

    @abstractmethod
    def history(self, version: int, schema: Schema) -> tuple[Dataset, Table]:
        """The rows of [data] that it descends from: typed by that schema, and as they came."""

    def present_schema(self, state: State) -> Schema | None:
        """The champion's columns. The id and time are the project's, as its latest model was told them."""
        record = self.record(state.champion.version) if state.champion else None
        newest = self.newest()
        if record is None or newest is None:
            return None
        if state.serving is None or newest.offer.new_question:
            return record.columns
        return record.columns.with_keys_of(newest.columns)


@dataclass(frozen=True)
class Production:
    settings: Settings
    state: State
    champion: int
    record: VersionRecord  # the champion's
    schema: Schema

    @classmethod
    def of(cls, state: State, versions: Versions, settings: Settings) -> "Production":
        schema = versions.present_schema(state)
        if state.champion is None or schema is None:
            raise _no_champion(versions.servable())
        record = versions.record(state.champion.version)
        assert record is not None
        return cls(settings, state, state.champion.version, record, schema.reading(settings.data))

    @property
    def metric(self) -> str:
        """The deciding one, as `get_metric` takes it."""
        return self.settings.selection.metric or self.record.offer.card.metric

    @cached_property
    def metrics(self) -> list[Metric]:
        """The deciding one first."""
        usual = default_metrics(self.schema.task, naive=bool(self.schema.naive))
        names = [self.metric, *(self.settings.production.metrics or usual)]
        metrics = {name: metric_for(name, self.schema, self.settings) for name in names} | self.floored
        return [each for each in metrics.values() if self._can_measure(each)]

    @cached_property
    def floored(self) -> dict[str, Metric]:
        """The metrics that have a floor, beside the deciding one."""
        names = [name for name in self.settings.alarm.floors(self.metric) if name != self.metric]
        metrics = {name: metric_for(name, self.schema, self.settings) for name in names}
        for name, metric in metrics.items():
            if not self._can_measure(metric):
                raise InputError(
                    f"The floor for {name} needs probabilities, and the champion gives none.", "Remove it."
                )
        return metrics

    def check_metrics(self) -> None:
        """Raises InputError if the rows lack what one of them requires."""
        _ = self.metrics

    def _can_measure(self, metric: Metric) -> bool:
        if self.record.ranks_only:
            return metric.needs == "ranking"
        return self.record.probabilities or not metric.needs_probabilities

    @cached_property
    def keeps_groups_whole(self) -> bool:
        plan = self.trial_plan()
        return any(each.by_group for each in (*self.metrics, *(plan.metrics.values() if plan else ())))

    @property
    def business(self) -> list[str]:
        return [business.column for business in self.settings.alarm.business]

    @cached_property
    def carried(self) -> list[str]:
        """The columns that alarms and trials need beside the model's own."""
        plan = self.trial_plan()
        named = filter(None, [self.settings.production.version, self.settings.production.label_chance])
        return list(dict.fromkeys([*self.business, *(plan.columns if plan else ()), *named]))

    @property
    def expected(self) -> list[str]:
        """The columns that a reader looks for, in a header or among partition folders."""
        return [*self.schema.columns, *self.carried]

    @property
    def carried_text(self) -> dict[str | None, str]:
        """The carried columns that hold no numbers, and what they name."""
        return {self.settings.trial.unit: "unit", self.settings.production.version: "model version"}

    @property
    def segments(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*self.schema.segments, self.settings.production.version])))

    @property
    def needs_ids(self) -> bool:
        """Of stored rows, to tell their arms."""
        return self.settings.promotion.mode == "split"

    def typed(self, table: Table) -> Dataset:
        """Stored rows, without their labels. What this champion cannot read counts as blank."""
        # Ids take longer to type than twenty numbers.
        schema = self.schema if self.needs_ids else self.schema.model_copy(update={"id": None})
        rows = typed_or_blank(table, schema, np.full(len(table), np.nan), self.carried)
        rows = replace(rows, schema=self.schema)
        if rows.extra is None:
            return rows
        # As numbers now, while it is known how this table writes them.
        numeric = [name for name in self.carried if name not in self.carried_text]
        numbers = {name: numbers_or_blank(rows.extra[name], table.notation.decimal) for name in numeric}
        return replace(rows, extra=rows.extra.assign(**numbers))

    def label_chances(self, table: Table) -> Floats | None:
        """Those that these new rows bring."""
        column = self.settings.production.label_chance
        if column and self.state.serving is not None and match_columns(self.schema.features, [column]):
            raise InputError(
                f"Version {self.champion} reads {column!r}, which is the label chance and gives away what "
                "another model predicted.",
                "Run `truegauge evaluate`, which leaves it out, or adopt a model that does not read it.",
            )
        return read_chances(table, column)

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
            raise InputError(f"label_default in [production] is {given!r}.", f"It must be {expected}.")
        return str(label)

    def trial_plan(self) -> TrialPlan | None:
        settings, mode = self.settings, self.settings.promotion.mode
        if mode == "split" and settings.trial.unit is None and settings.data.id is None:
            raise InputError(
                "A split assigns traffic by a unit.", "Set `unit` in [trial], or `id` in [data]."
            )
        if mode not in ("shadow", "split"):
            return None
        plan = plan_trial(settings.trial, mode, metric=self.metric, measured=settings.production.metrics)
        metrics = {name: metric_for(name, self.schema, settings) for name in plan.metrics}
        if (
            mode == "split"
            and settings.trial.unit is None
            and any(each.by_group for each in metrics.values())
        ):
            raise InputError(
                "A split by `id` would give the rows of one group to both models.",
                "Set `unit` in [trial] to the group, or to what holds whole groups, such as the user.",
            )
        return replace(plan, metrics=metrics)

    def arms(self, units: Array, challenger: int) -> Array:
        """The arm of each unit in that version's split trial."""
        trial = self.settings.trial
        return assign_arms(units, salt=trial.salt_for(challenger), split=trial.split)


def with_metric(settings: Settings, metric: str) -> Settings:
    """The settings with that deciding metric, whichever the project file names."""
    selection = settings.selection.model_copy(update={"metric": metric})
    return settings.model_copy(update={"selection": selection})


def _no_champion(versions: list[int]) -> InputError:
    if not versions:
        return InputError("This project has no model yet, so no row is stored.", "See: truegauge status")
    return InputError(
        f"No model serves: version {versions[-1]} was held back, and truegauge status says why.",
        f"To serve it anyway: truegauge promote {versions[-1]}",
    )
