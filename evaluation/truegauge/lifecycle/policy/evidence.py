"""What the policy is told."""

from typing import Annotated, Literal

from pydantic import Field

from truegauge.lifecycle.policy.state import Card, Gate, Judged, Notice, Offer, Stored
from truegauge.monitoring.columns.breaks import Break
from truegauge.monitoring.coverage.record import Coverage
from truegauge.monitoring.records import Diagnosis, ExpectedScore, Point, Reading


class WindowClosed(Judged):
    kind: Literal["window"] = "window"
    number: int = Field(ge=1)
    scores: dict[int, Reading]  # by model version, for those that scored every row of it
    floored: dict[int, dict[str, Reading]] = Field(default_factory=dict)  # likewise, and then by metric
    business: dict[str, Reading] = Field(default_factory=dict)  # the mean of each column
    models: dict[str, Reading] = Field(default_factory=dict)  # by the version that the rows name
    label: str = ""  # when it began, for people
    start: int = 0  # its rows
    stop: int = 0
    excluded: bool = False
    teaches_nothing: bool = False  # its labels do not, so it brings their break no nearer to being normal


class Remeasured(Stored):
    """Closed windows whose labels have changed."""

    kind: Literal["remeasured"] = "remeasured"
    windows: tuple[WindowClosed, ...]
    corrected: int | None = None  # the first that was fit to learn from, and has changed materially


class CoverageChanged(Stored):
    """From the next window on, other kinds of rows have labels."""

    kind: Literal["coverage"] = "coverage"
    coverage: Coverage | None
    baseline: tuple[Point, ...]  # the champion's, on such rows


class ColumnsBroke(Stored):
    kind: Literal["broke"] = "broke"
    breaks: tuple[Break, ...]
    windows: tuple[int, ...]  # for each, the first window that it may reach
    rows: int  # how many have come


class ColumnsMended(Stored):
    kind: Literal["mended"] = "mended"
    columns: tuple[str, ...]
    origin: str | None  # when and where; None where the champion just no longer reads them
    sources: tuple[str, ...] = ()  # that still hold broken rows
    windows: tuple[int, ...] = ()  # that still hold broken labels


class Excluded(Stored):
    kind: Literal["excluded"] = "excluded"
    windows: tuple[int, ...]  # all the closed ones that are excluded now
    first: int | None = None  # the first whose rows were fit to learn from until now


class Accepted(Stored):
    kind: Literal["accepted"] = "accepted"


class Offered(Stored):
    kind: Literal["offered"] = "offered"
    version: int
    offer: Offer


class Compared(Stored):
    """The waiting challenger against the champion, on all windows that are newer than both."""

    kind: Literal["compared"] = "compared"
    version: int
    gate: Gate | None


class RetrainFailed(Stored):
    kind: Literal["retrain_failed"] = "retrain_failed"
    retrain: int
    reason: str


class RetrainRetried(Stored):
    """A person asks for the retrain that failed once more."""

    kind: Literal["retrain_retried"] = "retrain_retried"


class TrialEnded(Stored):
    kind: Literal["trial_ended"] = "trial_ended"
    version: int
    won: bool
    reason: str
    needs_approval: bool = False  # the project file asks for one, though the store remembers a trial


class PromotedByHand(Stored):
    kind: Literal["promoted"] = "promoted"
    version: int
    card: Card
    gate: Gate | None = None  # that it once met


class RolledBackByHand(Stored):
    kind: Literal["rolled_back"] = "rolled_back"


class AliasMoved(Stored):
    kind: Literal["alias_moved"] = "alias_moved"
    version: int
    card: Card


class Refitted(Stored):
    """A version no longer loads, and was fitted again from its recipe and rows as a new one."""

    kind: Literal["refitted"] = "refitted"
    original: int
    version: int
    reason: str


class InputRead(Stored):
    """All that a run could not read or reach. What is no longer listed has ended."""

    kind: Literal["input_read"] = "input_read"
    problems: tuple[Notice, ...] = ()


class Health(Stored):
    """All that is amiss with the rows and labels at present. What is no longer listed has ended."""

    kind: Literal["health"] = "health"
    silences: tuple[Notice, ...] = ()
    drifts: tuple[Notice, ...] = ()
    warnings: tuple[Notice, ...] = ()


class RunGoesOn(Stored):
    """A run of `monitor` is under way, so a retrain that is due can start."""

    kind: Literal["run_goes_on"] = "run_goes_on"


class Estimated(Stored):
    """Of the newest window that has all its rows, if it has an estimate."""

    kind: Literal["estimated"] = "estimated"
    window: int = 0
    estimate: ExpectedScore | None = None


class Diagnosed(Stored):
    kind: Literal["diagnosed"] = "diagnosed"
    cause: Diagnosis


Evidence = Annotated[
    WindowClosed
    | Offered
    | Compared
    | RetrainFailed
    | RetrainRetried
    | TrialEnded
    | PromotedByHand
    | RolledBackByHand
    | AliasMoved
    | Refitted
    | CoverageChanged
    | ColumnsBroke
    | ColumnsMended
    | Excluded
    | Accepted
    | Estimated
    | Diagnosed
    | Remeasured
    | InputRead
    | RunGoesOn
    | Health,
    Field(discriminator="kind"),
]
