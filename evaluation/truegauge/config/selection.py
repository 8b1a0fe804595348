"""The [selection] and [search] sections: who competes, and how the winner is chosen."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from truegauge.config.section import SettingsSection
from truegauge.errors import InputError


class Threshold(SettingsSection):
    """What the decision threshold is chosen for. An empty table asks for the best F1."""

    least_recall: float | None = Field(None, gt=0, le=1)
    least_precision: float | None = Field(None, gt=0, le=1)
    false_positive_cost: float | None = Field(None, gt=0)
    false_negative_cost: float | None = Field(None, gt=0)
    # The share of rows to flag. Stored digests of these settings know no such key.
    top: float | None = Field(None, gt=0, lt=1, exclude_if=lambda value: value is None)

    @property
    def costs(self) -> tuple[float, float] | None:
        if self.false_positive_cost is None or self.false_negative_cost is None:
            return None
        return self.false_positive_cost, self.false_negative_cost

    @model_validator(mode="after")
    def _one_goal(self) -> Self:
        if (self.false_positive_cost is None) != (self.false_negative_cost is None):
            raise InputError("give both false_positive_cost and false_negative_cost.")
        goals = (self.least_recall, self.least_precision, self.top, self.false_positive_cost)
        if sum(goal is not None for goal in goals) > 1:
            raise InputError("give only one of least_recall, least_precision, top and the two costs.")
        return self


def _threshold_form(value: Any) -> str:
    # The tags are not identifiers, so they stay out of error messages.
    if isinstance(value, dict | Threshold):
        return "a table"
    return "a name" if isinstance(value, str) else "0-1"


ThresholdSetting = Annotated[
    Annotated[Literal["f1"], Tag("a name")]
    | Annotated[float, Field(gt=0, lt=1), Tag("0-1")]
    | Annotated[Threshold, Tag("a table")],
    Discriminator(_threshold_form),
]


class SelectionSettings(SettingsSection):
    metric: str | None = None
    candidates: tuple[str, ...] | None = Field(None, min_length=1)
    params: dict[str, dict[str, Any]] = Field(default_factory=dict)
    seed: int = Field(0, ge=0, lt=2**32)
    choose: Literal["best", "simplest"] = "best"
    estimate: Literal["auto", "bbc", "test", "nested"] = "auto"
    threshold: ThresholdSetting | None = None
    calibration: Literal["sigmoid", "isotonic"] | None = None
    minimum_score: float | None = None
    interval: float | None = Field(None, gt=0, lt=1)
    dates_and_texts: bool | None = None  # unset: yes, unless a champion serves without them

    def costs_of(self, metric: str) -> tuple[float, float] | None:
        """The costs that this metric takes from the threshold, if it takes any."""
        return self.threshold.costs if metric == "cost" and isinstance(self.threshold, Threshold) else None


class Range(SettingsSection):
    """Numbers from low to high: whole numbers if both ends are."""

    low: int | float
    high: int | float
    log: bool = False
    steps: int = Field(5, ge=2)  # the values that a grid takes

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high:
            raise InputError(f"low ({self.low}) must be below high ({self.high}).")
        if self.log and self.low <= 0:
            raise InputError(f"a log range needs low above 0, not {self.low}.")
        return self

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)


Dimension = Annotated[
    Annotated[Range, Tag("a range")] | Annotated[tuple[Any, ...], Field(min_length=1), Tag("a list")],
    Discriminator(lambda value: "a range" if isinstance(value, dict | Range) else "a list"),
]
Space = dict[str, Dimension]


class SearchSettings(SettingsSection):
    method: Literal["off", "grid", "random", "smart"] = "off"
    trials: int | None = Field(None, ge=1)
    seconds: float | None = Field(None, gt=0)
    racing: bool = True
    spaces: dict[str, Space] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _spaces_are_used(self) -> Self:
        if self.spaces and "method" not in self.model_fields_set:
            raise InputError('spaces need a search method: "grid", "random", "smart" or "off".')
        return self
