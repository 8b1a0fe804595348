"""What the policy remembers from run to run. It is stored as JSON.

Closed windows are numbered from 1, in order; window 0 stands for "before the first".
"""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import ConfigDict, Field, model_validator

from truegauge.models.version import Origin
from truegauge.monitoring.columns.breaks import Break, sentences
from truegauge.monitoring.records import Diagnosis, Number, Point, Record

EXCLUDED_SHARE = 0.1  # of a window's rows, for the window to count as excluded

Cause = Literal["alarm", "refresh", "evaluate"]
Span = Literal["all", "recent", "since_change"]


class Stored(Record):
    model_config = ConfigDict(extra="forbid")


class Card(Stored):
    """What the policy needs of a version's metadata. Kept with the version, to promote that by hand."""

    metric: str  # as `get_metric` takes it
    baseline: tuple[Point, ...] = ()
    through: int = 0  # the last window whose rows it learned from
    span: Span = "all"
    refreshes: int | None = None  # the version whose recipe it refits, and whose record it carries on
    origin: Origin = "trained"
    seen_rows: int = 0  # of an adopted challenger: the production rows that it may have learned from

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
    lineage: tuple[int, ...] = ()  # earlier refits of its recipe, newest first: their windows count too
    provisional: bool = False  # its baseline comes from a stretch of production that may have been bad
    reference: int | None = None  # how many windows form its baseline, once that has risen
    level: Number = None  # its baseline when it, or the first of its lineage, was promoted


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


class Retrain(Stored):
    number: int
    cause: Literal["alarm", "refresh"]
    since: int | None = None  # the first window after the change, where an alarm dates it


class Notice(Stored):
    key: str  # the same for as long as it is the same trouble
    reason: str


class Gate(Stored):
    """Champion and challenger on rows that neither learned from."""

    against: int  # the champion's version
    champion: Number
    challenger: Number
    standard_error: Number = 0.0  # of their difference; None where the rows are too few to tell
    basis: str  # such as "window 12"
    rows: int = 0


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
    revision: int = 0  # State.revision when its training began
    recent_lead: float | None = None  # the new State.recent_lead


class Waiting(Stored):
    """A challenger on which the gate could not decide yet."""

    offer: Offer
    since: int  # the latest closed window when it began to wait,
    looked: int  # and when it last met the champion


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
    challenger: Tracked | None = None  # at the gate, on trial, or waiting for a person
    waiting: Waiting | None = None
    trial: Literal["shadow", "split"] | None = None
    previous: Tracked | None = None  # what a rollback restores
    shadow: tuple[float, ...] | None = None  # while it is in shadow: its lead on each shared window
    alarms: tuple[Alarm, ...] = ()
    warming_up: int = 0  # windows still missing from the champion's reference
    business: dict[str, tuple[Point, ...]] = Field(default_factory=dict)
    rollouts: tuple[Rollout, ...] = ()  # oldest first
    problems: tuple[Notice, ...] = ()
    silences: tuple[Notice, ...] = ()
    drifts: tuple[Notice, ...] = ()
    warnings: tuple[Notice, ...] = ()
    shortfall: Notice | None = None
    calm_from: int = 0  # the first window after the latest alarm or break
    outlook: Notice | None = None  # a warning from the estimate
    cause: Diagnosis | None = None  # of the latest drop
    breaks: tuple[BrokenColumn, ...] = ()
    excluded: tuple[int, ...] = ()  # windows that count toward no alarm, baseline or rollback
    revision: int = 0  # how often rows that were fit to learn from have been excluded
    relearn: int | None = None  # the first window of a new normal, until a retrain has started
    pending: Retrain | None = None
    started: int = 0  # the number of the latest retrain
    retried: int = 0  # the number of the retrain that is a rejected refresh's second try
    retrains: int = 0  # challengers trained
    refreshed: int = 0  # the window from which the next refresh is counted
    cooldown: int = 0  # the window before which nothing is retrained
    recent_lead: float = 0.0  # how far models of recent rows have beaten models of all rows
    offered: tuple[int, ...] = ()  # the latest versions judged, so that none is judged twice

    @property
    def alarm(self) -> bool:
        return bool(self.alarms)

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
    def low_levels(self) -> list[str]:
        """Warnings that the metric is, or seems to be, below its baseline."""
        return [notice.reason for notice in (self.shortfall, self.outlook) if notice]

    @property
    def alarm_reasons(self) -> list[str]:
        """Of every alarm that people hear of, silence too, though that starts no retrain."""
        return [alarm.reason for alarm in self.alarms] + [silence.reason for silence in self.silences]

    @property
    def troubles(self) -> list[str]:
        broken = sentences([each.fault for each in self.breaks if each.holds])
        return broken + self.alarm_reasons + [problem.reason for problem in self.problems]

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
    def held_from(self) -> int | None:
        """The first row of any break that holds retraining."""
        return min((each.fault.start for each in self.breaks if each.holds), default=None)

    def reaches_break(self, stop: int) -> bool:
        """Whether a window that ends at this row has rows of a break that holds retraining."""
        return self.held_from is not None and stop > self.held_from

    def sound(self, record: tuple[Point, ...]) -> tuple[Point, ...]:
        """A record less its excluded windows."""
        excluded = set(self.excluded)
        return tuple(point for point in record if point.window not in excluded) if excluded else record

    @property
    def in_use(self) -> set[int]:
        """The versions that the policy may yet call on."""
        models = (self.champion, self.challenger, self.previous, *(each.champion for each in self.breaks))
        return {model.version for model in models if model}

    @property
    def scoring(self) -> tuple[int, ...]:
        """The versions that must score each new row, the champion first."""
        models = (
            self.champion,
            self.challenger if self.trial else None,
            self.previous if self.shadow is not None else None,
        )
        return tuple(dict.fromkeys(model.version for model in models if model))
