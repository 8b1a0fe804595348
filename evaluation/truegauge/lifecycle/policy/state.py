"""What the policy remembers from run to run. It is stored as JSON.

Closed windows are numbered from 1, in order; window 0 stands for "before the first".
"""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import ConfigDict, Field, model_validator

from truegauge.config.project import Settings
from truegauge.models.version import Origin
from truegauge.monitoring.columns.breaks import Break
from truegauge.monitoring.coverage.record import Coverage
from truegauge.monitoring.records import Diagnosis, Number, Point, Record

Cause = Literal["alarm", "refresh", "evaluate"]
# gate: it waits for more windows. approval: it waits for a person. shadow and split: it is on trial.
Stage = Literal["gate", "approval", "shadow", "split"]
Span = Literal["all", "recent", "since_change"]


class Stored(Record):
    model_config = ConfigDict(extra="forbid")


class Judged(Stored):
    """Something that holds values of the deciding metric."""

    metric: str  # as `get_metric` takes it
    costs: tuple[float, float] | None = None  # where the metric takes them from the settings

    def is_comparable_with(self, other: "Judged") -> bool:
        return (self.metric, self.costs) == (other.metric, other.costs)


class Card(Judged):
    """What the policy needs of a version's metadata. Kept with the version, to promote that by hand."""

    baseline: tuple[Point, ...] = ()
    through: int = 0  # the last window whose rows it learned from
    span: Span = "all"
    refreshes: int | None = None  # the version whose recipe it refits, and whose record it carries on
    origin: Origin = "trained"
    seen_rows: int = 0  # of an adopted challenger: the production rows that it may have learned from

    @classmethod
    def of(cls, metric: str, settings: Settings, **fields: Any) -> "Card":
        return cls(metric=metric, costs=settings.selection.costs_of(metric), **fields)

    @model_validator(mode="before")
    @classmethod
    def _from_format_0003(cls, stored: Any) -> Any:
        """That format had a flag for each origin."""
        if not isinstance(stored, dict):
            return stored
        fields = dict(stored)
        for flag, origin in (("adopted", "adopted"), ("external", "logged")):
            if fields.pop(flag, False):
                fields["origin"] = origin
        return fields


class Tracked(Stored):
    """A model version and its record."""

    version: int
    card: Card
    record: tuple[Point, ...] = ()  # the reference windows, then the latest live ones
    floored: dict[str, tuple[Point, ...]] = Field(default_factory=dict)  # by each other metric with a floor
    lineage: tuple[int, ...] = ()  # earlier refits of its recipe, newest first: their windows count too
    provisional: bool = False  # its baseline comes from a stretch of production that may have been bad
    reference: int | None = None  # how many windows form its baseline, once that has risen
    level: Number = None  # when it, or the first of its lineage, was promoted
    at_gate: bool = False  # that level is the gate's figure, and not the mean of its baseline

    @property
    def line(self) -> tuple[int, ...]:
        """The versions that its record speaks of, newest first."""
        return (self.version, *self.lineage)


class Rollout(Stored):
    """A version of a model that is served elsewhere, and its score in each window that it served."""

    name: str
    record: tuple[Point, ...]


class Alarm(Stored):
    kind: Literal["drop", "floor", "business", "version"]
    subject: str  # the metric, column or version
    reason: str
    opened: int  # the window that raised it
    since: int  # the first window after the change

    @property
    def of_the_metric(self) -> bool:
        return self.kind in ("drop", "floor")


class OpenDrop(Stored):
    """A drop that had not recovered when its champion was replaced. It starts no further retrain."""

    kind: Literal["drop", "business", "shortfall"]
    subject: str  # the metric or column
    level: float  # before it
    fell_to: float
    since: int  # the first window after the change,
    raised: int  # the window in which it was noticed,
    handed_over: int = 0  # and the latest closed when the champion changed
    reason: str = ""
    told: bool = False  # that it has not recovered

    @property
    def is_alarm(self) -> bool:
        return self.kind != "shortfall"


class Retrain(Stored):
    number: int
    cause: Literal["alarm", "refresh"]
    since: int | None = None  # the first window after the change, where an alarm dates it


class Notice(Stored):
    key: str  # the same for as long as it is the same trouble
    reason: str
    next_step: str = ""
    passing: bool = False  # it tells of something that happened, so its end is no news


class Gate(Stored):
    """Champion and challenger on rows that neither learned from."""

    against: int  # the champion's version
    champion: Number
    challenger: Number
    standard_error: Number = 0.0  # of their difference; None where the rows are too few to tell
    basis: str  # such as "window 12"
    rows: int = 0
    of_production: bool = False
    failed_check: str | None = None  # what else those rows show against the challenger


class Offer(Stored):
    """A trained model that is put forward for promotion, with what the policy judges it by."""

    card: Card
    cause: Cause = "evaluate"
    retrain: int | None = None  # the number of the retrain that made it
    description: str = ""
    gate: Gate | None = None  # None where no rows allow a fair comparison
    unopposed: str | None = None  # why it need not meet the champion
    by_hand: bool = False  # a person has chosen it as the champion
    new_question: str | None = None  # how its target differs from the champion's
    last_rows: bool = False  # no production rows will come to compare them on
    blocked: str | None = None  # why it may not be promoted, except by hand
    failed_check: str | None = None  # it is then rejected, whatever the gate says
    holds_up: bool = False  # on rows like those that get no label in production
    revision: int = 0  # State.revision when its training began
    recent_lead: float | None = None  # the new State.recent_lead
    fresh_lead: float | None = None  # the share of the loss that each newer window of training rows saved


class Challenger(Stored):
    """A version that may yet replace the champion."""

    version: int
    offer: Offer
    stage: Stage
    since: int = 0  # at the gate: the latest closed window when it began to wait,
    looked: int = 0  # and when it last met the champion

    @property
    def card(self) -> Card:
        return self.offer.card

    @property
    def on_trial(self) -> bool:
        return self.stage in ("shadow", "split")


class BrokenColumn(Stored):
    fault: Break
    window: int  # the first that it reaches
    told_at: int  # how many rows had come when it was alerted
    waited: int = 0  # windows since then
    normal: bool = False  # it has lasted, or a person has accepted it
    champion: Tracked | None = None  # the one that served when it began

    @property
    def holds(self) -> bool:
        return self.fault.matters and not self.normal


class State(Stored):
    window: int = 0  # the latest closed
    champion: Tracked | None = None
    challenger: Challenger | None = None
    displaced: int | None = None  # the version that served until a person chose this champion,
    displaced_level: Number = None  # and its figure at promotion
    previous: Tracked | None = None  # what a rollback restores
    predecessors: tuple[Tracked, ...] = ()  # the latest champions, without their records
    shadow: tuple[float, ...] | None = None  # while it is in shadow: its lead on each shared window
    alarms: tuple[Alarm, ...] = ()
    open_drops: tuple[OpenDrop, ...] = ()
    warming_up: int = 0  # windows still missing from the champion's reference
    business: dict[str, tuple[Point, ...]] = Field(default_factory=dict)
    rollouts: tuple[Rollout, ...] = ()  # oldest first
    problems: tuple[Notice, ...] = ()
    silences: tuple[Notice, ...] = ()
    drifts: tuple[Notice, ...] = ()
    warnings: tuple[Notice, ...] = ()
    shortfall: Notice | None = None
    accepted_at: int = 0  # the window that raised the latest open drop which a person has accepted
    calm_from: int = 0  # the first window after the latest alarm or break
    outlook: Notice | None = None  # a warning from the estimate
    cause: Diagnosis | None = None  # of the latest drop
    coverage: Coverage | None = None  # where the labelled rows do not stand for all,
    covered_from: int = 1  # and the first window since that last changed
    breaks: tuple[BrokenColumn, ...] = ()
    excluded: tuple[int, ...] = ()  # windows that count toward no alarm, baseline or rollback
    revision: int = 0  # how often rows that were fit to learn from have been excluded
    relearn: int | None = None  # the first window of a new normal, until a retrain has started
    repair: Literal["alarm", "refresh"] | None = None  # the champion learned from rows that have changed
    pending: Retrain | None = None
    failure: str | None = None  # of the latest retrain, until a model is offered again
    started: int = 0  # the number of the latest retrain
    retried: int = 0  # the number of the retrain that is a rejected refresh's second try
    retrains: int = 0  # challengers trained
    refreshed: int = 0  # the window from which the next refresh is counted
    cooldown: int = 0  # the window before which nothing is retrained
    recent_lead: float = 0.0  # how far models of recent rows have beaten models of all rows
    fresh_lead: float | None = None  # Offer.fresh_lead, faded
    offered: tuple[int, ...] = ()  # the latest versions judged, so that none is judged twice

    @model_validator(mode="before")
    @classmethod
    def _from_format_0003(cls, stored: Any) -> Any:
        """Up to that format, a challenger's stage was told by `waiting` and `trial`."""
        if not isinstance(stored, dict) or "trial" not in stored:
            return stored
        fields = dict(stored)
        waiting, trial = fields.pop("waiting", None), fields.pop("trial")
        if old := fields["challenger"]:
            stage = {"stage": "gate", **waiting} if waiting else {"stage": trial or "approval"}
            fields["challenger"] = {"version": old["version"], "offer": {"card": old["card"]}} | stage
        return fields

    @property
    def has_open_alarm(self) -> bool:
        """Whether the champion's own alarm stands, or that of an earlier one which it has yet to repair."""
        return bool(self.alarms) or any(drop.is_alarm for drop in self.open_drops)

    @property
    def leaves_rows_out(self) -> bool:
        """Whether the figures are those of only some kinds of rows."""
        return self.coverage is not None and self.coverage.narrows

    @property
    def calls_for_retrain(self) -> bool:
        """A floor that was set for all rows may be out of any model's reach on those that get a label."""
        return any(alarm.kind != "floor" or not self.leaves_rows_out for alarm in self.alarms)

    @property
    def metric_is_down(self) -> bool:
        own = any(alarm.of_the_metric for alarm in self.alarms)
        return own or any(drop.kind == "drop" for drop in self.open_drops)

    @property
    def on_trial(self) -> Challenger | None:
        return self.challenger if self.challenger and self.challenger.on_trial else None

    @property
    def recalled(self) -> bool:
        """Whether the challenger is an earlier champion."""
        return bool(self.challenger and self.champion and self.challenger.version < self.champion.version)

    @property
    def in_doubt(self) -> bool:
        """Whether the champion learned from rows that have since been corrected or excluded."""
        return self.repair is not None or self.recalled

    @property
    def may_learn(self) -> bool:
        """Whether the input is fit for a retrain."""
        return not self.problems and not self.held

    @property
    def retrain_due(self) -> Retrain | None:
        return self.pending if self.may_learn else None

    @property
    def serving(self) -> int | None:
        """The champion's version, unless it is served elsewhere."""
        return (
            None if self.champion is None or self.champion.card.origin == "logged" else self.champion.version
        )

    @property
    def dropped_since(self) -> int | None:
        """The first window after the change, where a standing alarm dates it."""
        return min((alarm.since for alarm in self.alarms if alarm.kind == "drop"), default=None)

    @property
    def fell_from(self) -> int | None:
        """`dropped_since`, or else the window that broke the floor."""
        floor = min((alarm.since for alarm in self.alarms if alarm.kind == "floor"), default=None)
        return self.dropped_since or floor

    def fallen(self, windows: Iterable[int]) -> int:
        """How many of these belong to a standing drop."""
        since = self.dropped_since
        return 0 if since is None else sum(number >= since for number in windows)

    @property
    def broken(self) -> list[Break]:
        """The breaks that stand, harmless ones too."""
        return [each.fault for each in self.breaks if not each.normal]

    @property
    def latest_breaks(self) -> dict[str, BrokenColumn]:
        """By column. One whose change has become normal can break once more."""
        return {each.fault.column: each for each in self.breaks}

    def broken_rows(self, mended_at: Mapping[str, int]) -> dict[str, range]:
        """The rows that each of these columns spoiled, up to its first sound row. Harmless ones do not."""
        return {
            name: range(each.fault.start, mended_at[name])
            for name, each in self.latest_breaks.items()
            if name in mended_at and each.fault.matters
        }

    @property
    def normal_columns(self) -> list[str]:
        return [name for name, each in self.latest_breaks.items() if each.normal]

    @property
    def held(self) -> dict[str, int]:
        """The first row of each break that holds retraining, by column."""
        return {each.fault.column: each.fault.start for each in self.breaks if each.holds}

    def reaches_break(self, stop: int) -> bool:
        """Whether a window that ends at this row has rows of a break that holds retraining."""
        return any(stop > start for start in self.held.values())

    def counted(self, record: tuple[Point, ...]) -> tuple[Point, ...]:
        """A record less its excluded windows."""
        excluded = set(self.excluded)
        return tuple(point for point in record if point.window not in excluded) if excluded else record

    @property
    def in_use(self) -> set[int]:
        """The versions that the policy may yet call on."""
        models = (self.champion, self.challenger, self.previous, *(each.champion for each in self.breaks))
        return {model.version for model in (*models, *self.predecessors) if model}

    @property
    def scoring(self) -> tuple[int, ...]:
        """The versions that must score each new row, the champion first."""
        models = (
            self.champion,
            self.on_trial,
            self.previous if self.shadow is not None else None,
        )
        return tuple(dict.fromkeys(model.version for model in models if model))
