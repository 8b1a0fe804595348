"""The [experiments.NAME] and [trial] sections: A/B tests that the online flow keeps up to date."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from truegauge.config.section import Duration, SettingsSection
from truegauge.errors import InputError, unknown_name


def _amount(value: object) -> float | str:
    text = str(value).strip()
    try:
        size = float(text.removesuffix("%"))
    except ValueError:
        size = math.nan
    if not 0 <= size < math.inf:
        raise InputError(
            f"{value!r} is not a size.", "Give 0 or more, as a number (0.01) or a percentage (5%)."
        )
    return f"{size:g}%" if text.endswith("%") else size


# A number in the metric's own units, or a percentage of the control's value, such as "5%".
EffectSize = Annotated[float | str, BeforeValidator(_amount)]
Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
]
Alpha = Annotated[float, Field(ge=1e-6, le=0.5)]
Share = Annotated[float, Field(gt=0)]


def absolute(amount: float | str, baseline: float) -> float:
    return abs(baseline) * float(amount.removesuffix("%")) / 100 if isinstance(amount, str) else amount


class Criteria(SettingsSection):
    """What experiments and trials both judge by."""

    guardrails: dict[str, EffectSize] = Field(default_factory=dict)
    lower_is_better: Names = ()
    minimum_effect: EffectSize | None = None
    margin: EffectSize | None = None  # makes it the goal to be no worse by this much
    alpha: Alpha = 0.05
    cap: float | None = Field(None, ge=0.5, lt=1)
    covariate: str | tuple[str, ...] | None = None
    unit: str | None = None

    @property
    def covariates(self) -> tuple[str, ...]:
        if isinstance(self.covariate, str):
            return (self.covariate,)
        return self.covariate or ()

    @field_validator("covariate")
    @classmethod
    def _spell_one_way(cls, names: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
        """A live experiment compares its settings with those of its first look, where ["x"] was "x"."""
        if isinstance(names, tuple) and len(names) < 2:
            return names[0] if names else None
        return names

    @model_validator(mode="after")
    def _check_amounts(self) -> Self:
        if self.minimum_effect is not None and absolute(self.minimum_effect, 1) == 0:
            raise InputError(
                "minimum_effect is 0.", "Give the smallest change worth finding, or leave it out."
            )
        if self.margin is not None and absolute(self.margin, 1) == 0:
            raise InputError("margin is 0.", "Give the largest loss that you would accept, or leave it out.")
        return self

    def check_against(self, metrics: Sequence[str]) -> None:
        """`metrics` are those that the test is to improve."""
        if both := [name for name in metrics if name in self.guardrails]:
            raise InputError(f"{both[0]!r} is both a metric and a guardrail.", "Keep one of the two.")
        measured = [*metrics, *self.guardrails]
        for name in self.lower_is_better:
            if name not in measured:
                raise unknown_name("metric in lower_is_better", name, measured)


class Measurement(Criteria):
    """How to get the metrics from a log, whether or not it has arms."""

    metrics: Names = Field(min_length=1)
    time: str | None = None
    count: str | None = None
    variance: str | dict[str, str] | None = None
    within: Duration | None = None
    event_time: str | None = None

    @property
    def measured(self) -> list[str]:
        """The metrics, then the guardrails."""
        return list(dict.fromkeys([*self.metrics, *self.guardrails]))

    @property
    def variances(self) -> dict[str, str]:
        """The column of variances for each metric that has one. A lone column is the first metric's."""
        if isinstance(self.variance, str):
            return {self.metrics[0]: self.variance}
        return self.variance or {}

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        if self.variance and self.count is None:
            raise InputError("`variance` needs `count` (--count): the column that counts each row's units.")
        for name in self.variances:
            if name not in self.measured:
                raise unknown_name("metric in variance", name, self.measured)
        for key in ("unit", "covariate", "cap"):
            if self.count is not None and getattr(self, key) is not None:
                raise InputError(
                    f"`{key}` needs the rows of single units, but with `count` a row sums up many.",
                    f"Leave out `{key}`, or give the log in full.",
                )
        if self.within is not None and not self.within.total_seconds():
            raise InputError("within is 0.", 'Give the time that a unit has for its events, such as "7d".')
        return self


class Design(Measurement):
    """An A/B test, as `ab_test` and the project file describe it."""

    arm: str
    control: str = Field(coerce_numbers_to_str=True)
    split: dict[str, Share] | None = None
    correction: Literal["holm", "fdr", "none"] = "holm"
    planned_units: int | None = Field(None, ge=20)
    segments: Names = ()

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if self.split is not None and (self.control not in self.split or len(self.split) < 2):
            raise InputError(
                f"split names {', '.join(self.split) or 'no arm'}.",
                f"It must name the control {self.control!r} and every other arm.",
            )
        self.check_against(self.metrics)
        return self


class ExperimentSettings(Design):
    source: str = Field(repr=False)
    query: str | None = None
    events: str | None = Field(None, repr=False)
    events_query: str | None = None
    # Required here: the number of arms decides how alpha is shared from the first look on.
    split: dict[str, Share]

    @model_validator(mode="after")
    def _check_events(self) -> Self:
        if self.events_query is not None and self.events is None:
            raise InputError("`events_query` needs `events`: the URL of the database to ask.")
        return self


class TrialSettings(Criteria):
    """Champion against challenger, when promotion.mode is "shadow" or "split"."""

    metric: str | None = None
    share: float = Field(0.5, gt=0, lt=1)
    salt: str | None = None
    deadline: int = Field(20, ge=1)

    @property
    def split(self) -> dict[str, float]:
        return {"champion": 1 - self.share, "challenger": self.share}

    def salt_for(self, challenger_version: int | str) -> str:
        """Unless a salt is set, each trial reshuffles, so that one's effects do not carry into the next."""
        return f"trial-{challenger_version}" if self.salt is None else self.salt
