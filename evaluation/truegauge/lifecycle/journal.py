"""What a project remembers between runs beside its rows: single facts, and the record of its actions."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from truegauge.experiments.live import ExperimentState
from truegauge.experiments.trial import TrialState
from truegauge.lifecycle.policy.actions import Action
from truegauge.lifecycle.policy.state import State
from truegauge.monitoring.columns.drift import Profile
from truegauge.monitoring.columns.inspection import Inspector
from truegauge.monitoring.columns.wild import Fences
from truegauge.monitoring.estimates.outlook import Outlook
from truegauge.monitoring.records import Record

T = TypeVar("T")


@dataclass(frozen=True)
class Fact(Generic[T]):
    """A value that is stored as JSON under its name for ever, so its type gains fields only with defaults."""

    name: str
    type: Any


class AcceptedProfile(Record):
    """The rows that a person accepted as normal, while that version served."""

    version: int
    profile: Profile


class Lateness(Record):
    seen_to: int = 0  # the rows before it have been judged
    delays: tuple[float, ...] = ()  # seconds by which rows of the latest deliveries were behind


class Look(Record):
    """A look at a trial or an experiment that MLflow has yet to be told of."""

    run: str
    step: int
    summary: str
    figures: dict[str, float]
    at: float


SHARE_THAT_IS_BACK = 0.2  # of a sheet. Fewer labels may have come by another way.


class Sheet(NamedTuple):
    """The rows that one `sample` chose."""

    output: str
    stop: int  # they were drawn among rows before this one
    written: bool = False
    returned: float = 0  # the share of its rows that have a label

    @property
    def is_back(self) -> bool:
        return self.returned >= SHARE_THAT_IS_BACK


STATE = Fact[State]("policy", State)
OUTLOOK = Fact[Outlook]("outlook", Outlook)
INSPECTOR = Fact[Inspector]("inspector", Inspector)
FENCES = Fact[Fences]("fences", Fences)
LATENESS = Fact[Lateness]("lateness", Lateness)
SKEWED_LABELS = Fact[str]("skewed labels", str)  # why windows wait for more
SHEETS = Fact[list[Sheet]]("sheets", list[Sheet])
LABELS_CATCH_UP = Fact[int]("labels catch up", int)  # in how many windows those that seemed lost came
ACCEPTED_PROFILE = Fact[AcceptedProfile]("accepted profile", AcceptedProfile)
DRIFT_BASIS = Fact[str]("drift basis", str)  # the rows and profile that drift was last measured on
WATCHING_SINCE = Fact[float]("watching_since", float)
LAST_LABEL = Fact[float]("last_label", float)  # when it came
LABELLED_BY_DEFAULT_TO = Fact[int]("labelled by default to", int)
SAFEGUARDS = Fact[dict[str, Any]]("safeguards", dict[str, Any])  # as they last ran
REFUSED_SETTINGS = Fact[str]("refused settings", str)  # the latest refusal that was alerted
UNLOGGED_LOOKS = Fact[list[Look]]("unlogged looks", list[Look])


def trial_of(version: int) -> Fact[TrialState]:
    return Fact(f"trial/{version}", TrialState)


def state_of(experiment: str) -> Fact[ExperimentState]:
    return Fact(f"experiment/{experiment}", ExperimentState)


def problem_of(experiment: str) -> Fact[str]:
    return Fact(f"experiment problem/{experiment}", str)


class Journal(ABC):
    @abstractmethod
    def transaction(self) -> AbstractContextManager[object]:
        """All that changes inside, here and in the row log, is kept together or not at all."""

    @abstractmethod
    def recall(self, fact: Fact[T]) -> T | None: ...

    @abstractmethod
    def remember(self, fact: Fact[T], value: T | None) -> None:
        """None forgets it."""

    @abstractmethod
    def record(self, action: Action, window: int) -> None:
        """`window` is the latest that had closed."""

    def queue_look(self, look: Look) -> None:
        self.remember(UNLOGGED_LOOKS, [*(self.recall(UNLOGGED_LOOKS) or ()), look])
