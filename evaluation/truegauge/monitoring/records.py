"""What is kept of a closed window. These are stored as JSON for ever: add fields only with defaults."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict

from truegauge.arrays import Floats
from truegauge.metrics.score import Score
from truegauge.wording import counted, number, shown, span


def _defined(value: Any) -> Any:
    return None if value is None or not math.isfinite(value) else value


Number = Annotated[float | None, BeforeValidator(_defined)]  # JSON has no NaN


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)  # a command uses few of them

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Reading(Record):
    """A value with its sampling variance, or None with the reason why it is undefined."""

    value: Number = None
    variance: Number = None
    reason: str | None = None

    @classmethod
    def of(cls, score: Score) -> Self:
        if not math.isfinite(score.value):
            return cls(reason=score.reason or "The value is not finite.")
        return cls(value=score.value, variance=score.variance)


class Point(Reading):
    """A reading's place in a model's record. In a baseline, the window is 0."""

    window: int = 0
    label: str = ""  # when the window began, for people


def series(readings: Sequence[Reading | None]) -> tuple[Floats, Floats]:
    """Values and variances as the alarms take them, with NaN for what is undefined or absent."""
    pairs = [(None, None) if reading is None else (reading.value, reading.variance) for reading in readings]
    values, variances = np.array(pairs, dtype=float).reshape(-1, 2).T
    return values, variances


class Segment(Record):
    """The deciding metric on the labelled rows that share a value of one column."""

    column: str
    value: str
    labelled: int
    score: Reading


class GroupTally(Record):
    """What the rates of the rows that share a value of one column follow from."""

    column: str
    value: str
    rows: int
    sums: tuple[tuple[float, float, float], ...]  # as `comparison.rates.tally` gives them


class Effect(Record):
    column: str  # empty for the predictions
    size: float  # the share of rows that moved, from 0 to 1
    sure: bool  # beyond chance, counting how many columns were looked at


class Drift(Record):
    features: tuple[Effect, ...] = ()  # the largest few, largest first
    prediction: Effect | None = None
    unseen_share: float = 0.0  # of rows with a category that training never saw

    @property
    def most_moved(self) -> Effect | None:
        return next((effect for effect in self.features if effect.sure), None)


class ExpectedScore(Record):
    """A window's score as it was expected before its labels came, with a 95% band."""

    metric: str
    value: float
    low: float
    high: float
    level: float  # of the labelled windows that it started from
    modelled: float  # what the rows alone suggested
    variance: float  # that chance alone gives the real score

    @property
    def band(self) -> str:
        return span(self.low, self.high)

    def to_dict(self) -> dict[str, float]:
        return {"value": self.value, "low": self.low, "high": self.high}


class LabelSigns(Record):
    """What a window's labels are judged by. Skill is 1 for a perfect model, and 0 for chance."""

    rows: int
    commonest: float  # a number, or the position of a class
    variety: float  # the share of other labels
    loss: Number
    skill: Number
    error: Number  # that chance alone gives the skill
    renamed_skill: Number = None  # with more than two classes: if their names could be exchanged
    design_effect: float = 1.0  # how many rows count as one, because those of a group share their luck
    variance: float
    left_by_model: float  # the share of that variance
    left_by: dict[str, float]  # each feature that explains much of it
    # Of numbers:
    low: float = 0.0
    middle: float = 0.0
    high: float = 0.0
    size: Number = None
    predicted_size: Number = None


class Window(Record):
    number: int
    first_time: datetime | None = None
    last_time: datetime | None = None
    rows: int
    labelled: int
    effective: Number = None  # the rows that those labels are worth, where they have weights
    late: int = 0  # further rows that came with it, but are of a period long past
    model_version: str | None = None
    metrics: dict[str, Reading]
    business: dict[str, Reading] = {}
    segments: tuple[Segment, ...] = ()
    tallies: tuple[GroupTally, ...] = ()
    drift: Drift | None = None
    estimate: ExpectedScore | None = None  # of a closed window: the one made when its rows had come
    label_signs: LabelSigns | None = None
    label_fault: str | None = None

    @property
    def coverage(self) -> float:
        return self.labelled / self.rows

    @property
    def is_partial(self) -> bool:
        """Whether its labels are worth less than its rows."""
        return self.labelled < self.rows or round(self.effective or self.rows) < self.rows

    @property
    def evidence(self) -> str:
        """How many labels its figures rest on, and what those are worth."""
        worth = round(self.labelled if self.effective is None else self.effective)
        return counted(self.labelled, "label") + (
            f", worth {worth:,} effective rows" if worth != self.labelled else ""
        )

    @property
    def served_by(self) -> list[int]:
        return [int(version) for version in (self.model_version or "").split(",") if version]

    def version_names(self, column: str | None) -> list[str]:
        """Those that served it, as that column of logged predictions names them, or else by number."""
        if column is None:
            return [*map(str, self.served_by)]
        return [each.value for each in self.segments if each.column == column]

    def is_of_another(self, champion: int | None) -> bool:
        """Whether it was served, wholly or in part, by another version."""
        return champion is not None and self.served_by not in ([], [champion])


class Predicted(Record):
    """What was predicted in a window: the mean, or the share of each of the commonest classes."""

    mean: Number = None  # the prediction, or the chance of the positive class
    classes: dict[str, float] = {}

    def in_words(self) -> list[str]:
        shares = ", ".join(f"{share:.0%} {shown(name)}" for name, share in list(self.classes.items())[:2])
        mean = "" if self.mean is None else f"mean {'chance ' if shares else ''}{number(self.mean)}"
        return [part for part in (shares, mean) if part]


class OpenWindow(Window):
    """It lacks rows or labels. Its number may yet change, as a window grows to hold its rare rows."""

    start: int
    stop: int
    complete: bool = False  # it has all its rows
    predictions: Predicted = Predicted()
    withheld: str | None = None  # why it has no estimate


class ScoreLevels(Record):
    at_promotion: Number = None
    at_gate: bool = False  # that is the gate's figure, and not the mean of a baseline
    baseline: Number = None  # that the alarm holds it to
    present: Number = None
    windows: int = 0  # that the present level is the mean of


class Change(Record):
    label: str
    before: Number
    after: Number


CauseKind = Literal["broken_column", "population", "class_balance", "segment", "relationship", "unclear"]
EXPLANATIONS = {
    "broken_column": "the broken column",
    "population": "a different population",
    "class_balance": "class balance",
    "segment": "one segment",
    "relationship": "a changed relationship",
}


class Diagnosis(Record):
    """Why the metric fell."""

    kind: CauseKind
    column: str | None = None
    finding: str
    next_step: str
    share: Number = None  # of the drop, from 0 to 1
    since: int = 0  # the first window of the drop,
    through: int = 0  # and the latest that was looked at
    # For the picture: what each explanation accounts for, and what the finding rests on.
    shares: dict[str, float] = {}
    measure: str = ""
    changes: tuple[Change, ...] = ()

    @property
    def named(self) -> str | None:
        """Its key in `shares`."""
        return EXPLANATIONS.get(self.kind)

    @property
    def sentence(self) -> str:
        return f"{self.finding} {self.next_step}"

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(include={"kind", "column", "share", "since"}) | {"sentence": self.sentence}
