"""What the policy remembers, what it is told, and what it decides. All of it is stored as JSON.

Closed windows are numbered from 1, in order; window 0 stands for "before the first".
"""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

ELSEWHERE = 0  # the version of a model that is served elsewhere

Cause = Literal["alarm", "refresh", "evaluate"]
Span = Literal["all", "recent", "since_change"]


def _defined(value: Any) -> Any:
    return None if value is None or not math.isfinite(value) else value


Number = Annotated[float | None, BeforeValidator(_defined)]  # JSON has no NaN


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Reading(Stored):
    """A metric on one window, with its sampling variance."""

    value: Number
    variance: Number = 0.0
    window: int = 0  # this and the label are set by the policy; 0 in a baseline
    label: str = ""


class Card(Stored):
    """What the policy needs to know of a model. Keep it with the version, to promote that by hand."""

    metric: str  # as `get_metric` takes it
    baseline: tuple[Reading, ...] = ()
    through: int = 0  # the last window whose rows it learned from
    span: Span = "all"
    refreshes: int | None = None  # the version whose recipe it refits, and whose record it carries on


class Tracked(Stored):
    """A model version and its record."""

    version: int
    card: Card
    record: tuple[Reading, ...] = ()  # the reference windows, then the latest live ones
    lineage: tuple[int, ...] = ()  # earlier refits of its recipe, newest first: their windows count too


class Alarm(Stored):
    kind: Literal["drop", "floor", "business"]
    subject: str  # the metric or column
    reason: str
    opened: int  # the window that raised it
    since: int  # the first window after the change


class Retrain(Stored):
    number: int
    cause: Literal["alarm", "refresh"]
    since: int | None = None  # the first window after the change, where an alarm dates it


class Notice(Stored):
    key: str  # the same for as long as it is the same trouble
    reason: str


class State(Stored):
    window: int = 0  # the latest closed
    champion: Tracked | None = None
    challenger: Tracked | None = None  # on trial, or waiting for a person
    trial: Literal["shadow", "split"] | None = None
    previous: Tracked | None = None  # what a rollback restores
    shadow: tuple[float, ...] | None = None  # while it is in shadow: its lead on each shared window
    alarms: tuple[Alarm, ...] = ()
    warming_up: int = 0  # windows still missing from the champion's reference
    business: dict[str, tuple[Reading, ...]] = Field(default_factory=dict)
    problems: tuple[Notice, ...] = ()
    silences: tuple[Notice, ...] = ()
    drifts: tuple[Notice, ...] = ()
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
    def alarm_reasons(self) -> list[str]:
        """Of every alarm that people hear of, silence too, though that starts no retrain."""
        return [alarm.reason for alarm in self.alarms] + [silence.reason for silence in self.silences]

    @property
    def troubles(self) -> list[str]:
        return self.alarm_reasons + [problem.reason for problem in self.problems]

    @property
    def scoring(self) -> tuple[int, ...]:
        """The versions that must score each new row, the champion first."""
        models = (
            self.champion,
            self.challenger if self.trial else None,
            self.previous if self.shadow is not None else None,
        )
        return tuple(dict.fromkeys(model.version for model in models if model))


class WindowClosed(Stored):
    kind: Literal["window"] = "window"
    number: int = Field(ge=1)
    metric: str
    scores: dict[int, Reading]  # by model version, for those that scored every row of it
    business: dict[str, Reading] = Field(default_factory=dict)  # the mean of each column
    label: str = ""  # when it began, for people


class Gate(Stored):
    """Champion and challenger on rows that neither learned from."""

    against: int  # the champion's version
    champion: Number
    challenger: Number
    standard_error: Number = 0.0  # of their difference
    basis: str  # such as "window 12"


class Offer(Stored):
    """A trained model, before it has a version."""

    card: Card
    cause: Cause = "evaluate"
    retrain: int | None = None  # the number of the retrain that made it
    description: str = ""
    gate: Gate | None = None
    blocked: str | None = None  # why it may not be promoted, except by hand
    recent_lead: float | None = None  # the new State.recent_lead


class Offered(Stored):
    kind: Literal["offered"] = "offered"
    version: int
    offer: Offer


class RetrainFailed(Stored):
    kind: Literal["retrain_failed"] = "retrain_failed"
    retrain: int
    reason: str


class TrialEnded(Stored):
    kind: Literal["trial_ended"] = "trial_ended"
    version: int
    won: bool
    reason: str


class PromotedByHand(Stored):
    kind: Literal["promoted"] = "promoted"
    version: int
    card: Card


class RolledBackByHand(Stored):
    kind: Literal["rolled_back"] = "rolled_back"


class AliasMoved(Stored):
    kind: Literal["alias_moved"] = "alias_moved"
    version: int
    card: Card


class Health(Stored):
    """All that is wrong with the input at present. What is no longer listed has ended."""

    kind: Literal["health"] = "health"
    problems: tuple[Notice, ...] = ()
    silences: tuple[Notice, ...] = ()
    drifts: tuple[Notice, ...] = ()


Evidence = Annotated[
    WindowClosed
    | Offered
    | RetrainFailed
    | TrialEnded
    | PromotedByHand
    | RolledBackByHand
    | AliasMoved
    | Health,
    Field(discriminator="kind"),
]

Kind = Literal[
    # To be carried out.
    "promote", "rollback", "retrain", "trial", "event",
    # For the record.
    "alarm", "resolved", "reject", "hold", "failed", "adopt", "baseline", "problem", "silence", "drift",
]  # fmt: skip


class Action(Stored):
    kind: Kind
    reason: str
    version: int | None = None
    alert: bool = False
    retrain: int | None = None  # the number of the retrain to start
