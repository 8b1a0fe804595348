"""`truegauge.power`: how large a test must be, what it can detect, and how long it takes."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd
from pydantic import Field
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtr, ndtri

from truegauge.config.experiments import Alpha
from truegauge.config.section import SettingsSection
from truegauge.errors import InputError
from truegauge.experiments.baseline import Baseline
from truegauge.result import Result
from truegauge.wording import counted, number

_MOST_UNITS = 1e13
# Crossings between looks are missed. This is Siegmund's allowance for 200 looks that are not on record.
_OVERSHOOT = 0.5826 / math.sqrt(200)


class _Request(SettingsSection):
    baseline: float
    sd: float | None = Field(None, gt=0)
    units: int | None = Field(None, ge=10, le=_MOST_UNITS)
    daily_units: float | None = Field(None, gt=0)
    days: float | None = Field(None, gt=0)
    arms: int = Field(2, ge=2, le=50)
    control_share: float | None = Field(None, ge=0.001, le=0.999)
    alpha: Alpha = 0.05
    power: float = Field(0.8, ge=0.5, le=0.9999)
    sequential: bool = False
    variance_reduction: float = Field(0.0, ge=0, lt=1)
    share_with_value: float = Field(1.0, gt=0, le=1)


@dataclass(frozen=True, repr=False)
class Power(Result):
    """The result of `power`: a test's size in `units`, the `effect` that it can find, and its `power`."""

    baseline: float
    sd: float | None
    effect: float
    relative: float
    units: int  # over all arms
    control_units: int
    units_per_arm: int  # in each of the other arms
    power: float
    alpha: float
    arms: int
    sequential: bool
    days: int | None
    daily_units: float | None = None
    variance_reduction: float = 0.0  # the share of the variance that covariates take out
    notes: tuple[str, ...] = ()  # on the past log, if there is one
    share_with_value: float = 1.0  # the share of the units whose outcome is not blank

    @property
    def summary(self) -> str:
        shown: Callable[[float], str] = number if self.sd else lambda value: f"{number(100 * value)}%"
        relative = f" ({self.relative:+,.1%})" if math.isfinite(self.relative) else ""
        shares = f"{self.units_per_arm:,} per arm"
        if self.control_units != self.units_per_arm:
            shares = f"{self.control_units:,} in the control and {self.units_per_arm:,} per other arm"
        test = "A planned sequential test of at most" if self.sequential else "A test of"
        days = "" if self.days is None else f" That takes {counted(self.days, 'day')}."
        return (
            f"{test} {self.units:,} units ({shares}) has {self.power:.0%} power to detect a change from "
            f"{shown(self.baseline)} to {shown(self.baseline + self.effect)}{relative} "
            f"at alpha {self.alpha:g}.{days}"
        )

    def power_at(self, units: float) -> float:
        """The power for the same effect with another number of units.

        Args:
            units: The size over all arms.

        Example:
            >>> import truegauge as tg
            >>> plan = tg.power(baseline=0.10, effect="20%", daily_units=1000)
            >>> round(plan.power_at(4000), 2)
            0.52
        """
        shared = ("baseline", "sd", "arms", "alpha", "sequential", "variance_reduction", "share_with_value")
        design = {name: getattr(self, name) for name in shared}
        request = _Request.model_construct(**design, control_share=self.control_units / self.units)
        return _power(request, self.effect, max(units, _fewest(request)))

    def to_frame(self) -> pd.DataFrame:
        """The plan's figures, as one row.

        Example:
            >>> import truegauge as tg
            >>> plan = tg.power(baseline=0.10, effect="20%", daily_units=1000)
            >>> plan.to_frame()[["units", "units_per_arm", "days"]]
               units  units_per_arm  days
            0   7682           3841     8
        """
        figures = {name: value for name, value in asdict(self).items() if value is not None}
        del figures["notes"]
        return pd.DataFrame([figures])

    def to_dict(self) -> dict[str, Any]:
        """The plan as plain values, ready for JSON.

        Example:
            >>> import truegauge as tg
            >>> plan = tg.power(baseline=0.10, effect="20%", daily_units=1000)
            >>> plan.to_dict()["units_per_arm"]
            3841
        """
        return {"summary": self.summary} | asdict(self) | {"notes": list(self.notes)}


def power(
    *,
    baseline: float | Baseline,
    effect: float | str | None = None,
    sd: float | None = None,
    units: int | None = None,
    daily_units: float | None = None,
    days: float | None = None,
    arms: int = 2,
    control_share: float | None = None,
    alpha: float = 0.05,
    power: float = 0.8,
    sequential: bool = False,
) -> Power:
    """Give an effect to get the sample size, a size to get the detectable effect, or both to get the power.

    Args:
        baseline: The control's rate, such as 0.1; its mean, with `sd`; or the result of `baseline()`.
        effect: The change to detect: 0.02, or "20%" of the baseline. It may be negative.
        sd: The standard deviation per unit, for a metric that is not a proportion.
        units: The size over all arms.
        daily_units: New units per day over all arms, to get the duration.
        days: With `daily_units`, in place of `units`.
        arms: How many, with the control. Alpha is shared among the comparisons with the control.
        control_share: The control's share of the units. Default: the same as each other arm's.
        alpha: The accepted chance of a false finding, two-sided.
        power: The wanted chance of finding the effect.
        sequential: Size a planned sequential test, which may stop early.

    Example:
        >>> import truegauge as tg
        >>> plan = tg.power(baseline=0.10, effect="20%", daily_units=1000)
        >>> plan.units, plan.days
        (7682, 8)
    """
    reduction, share_with_value = 0.0, 1.0
    notes: tuple[str, ...] = ()
    if isinstance(baseline, Baseline):
        past = baseline
        baseline, reduction, notes = past.value, past.variance_reduction, (past.summary, *past.notes)
        share_with_value = past.share_with_value
        sd = past.sd if sd is None else sd
        daily_units = past.daily_units if daily_units is None else daily_units
    request = _Request.parse(
        baseline=baseline, sd=sd, units=units, daily_units=daily_units, days=days, arms=arms,
        control_share=control_share, alpha=alpha, power=power, sequential=sequential,
        variance_reduction=reduction, share_with_value=share_with_value,
    )  # fmt: skip
    if request.sd is None and not 0 < request.baseline < 1:
        raise InputError(
            f"The baseline is {baseline}.", "Give a rate between 0 and 1, or a mean with its sd."
        )
    size, reached = _given_size(request), request.power
    control, other = _shares(request)
    if effect is None:
        if size is None:
            raise InputError("Give an effect to get the sample size, or units to get the detectable effect.")
        change = _detectable(request, size)
    else:
        change = _change(effect, request)
        if size is not None:
            reached = _power(request, change, size)
    if size is None:
        needed = _needed(request, change)
        control_units, per_arm = math.ceil(needed * control), math.ceil(needed * other)
        size = control_units + per_arm * (request.arms - 1)
    else:
        control_units, per_arm = round(size * control), round(size * other)
    return Power(
        baseline=request.baseline,
        sd=request.sd,
        effect=change,
        relative=change / abs(request.baseline) if request.baseline else math.nan,
        units=size,
        control_units=control_units,
        units_per_arm=per_arm,
        power=reached,
        alpha=request.alpha,
        arms=request.arms,
        sequential=request.sequential,
        days=None if request.daily_units is None else math.ceil(size / request.daily_units - 1e-9),
        daily_units=request.daily_units,
        variance_reduction=reduction,
        notes=notes,
        share_with_value=share_with_value,
    )


def _given_size(request: _Request) -> int | None:
    if request.days is not None and (request.daily_units is None or request.units is not None):
        raise InputError("The number of days goes with the daily units, in place of the units.")
    size = request.units if request.days is None else int(request.days * (request.daily_units or 0))
    if size is not None and size < _fewest(request):
        raise InputError(f"{size:,} units leave an arm with fewer than 2.", "Give more.")
    return size


def _shares(request: _Request) -> tuple[float, float]:
    if request.control_share is None:
        return 1 / request.arms, 1 / request.arms
    return request.control_share, (1 - request.control_share) / (request.arms - 1)


def _fewest(request: _Request) -> float:
    return 2 / min(_shares(request)) / request.share_with_value


def _change(effect: float | str, request: _Request) -> float:
    text = str(effect).strip()
    try:
        change = float(text.removesuffix("%")) * (abs(request.baseline) / 100 if text.endswith("%") else 1)
    except ValueError:
        change = math.nan
    if change == 0 and text.endswith("%") and not request.baseline:
        raise InputError(f"The baseline is 0, and so is {text} of it.", "Give the effect as a plain number.")
    if not math.isfinite(change) or not change:
        raise InputError(f"The effect is {effect!r}.", "Give a change other than 0, such as 0.02 or 20%.")
    if request.sd is None and not 0 < request.baseline + change < 1:
        raise InputError(
            f"An effect of {effect} takes the rate to {request.baseline + change:g}, outside 0 to 1.",
            "Give a smaller one: 0.02 is two points, and 2% is 2% of the baseline.",
        )
    return change


def _power(request: _Request, effect: float, units: float) -> float:
    """The chance of finding the effect in its true direction."""
    from statsmodels.stats.power import TTestIndPower
    from statsmodels.stats.proportion import power_proportions_2indep

    control, other = _shares(request)
    tail = request.alpha / (request.arms - 1) / 2
    worth = units * request.share_with_value / (1 - request.variance_reduction)
    design = {"nobs1": worth * other, "ratio": control / other, "alpha": tail}
    if request.sd is None:
        side = "larger" if effect > 0 else "smaller"
        fixed = power_proportions_2indep(effect, request.baseline, alternative=side, **design).power
    else:
        fixed = TTestIndPower().power(abs(effect) / request.sd, alternative="larger", **design)
    fixed = min(float(fixed), 1 - 1e-15)
    if not request.sequential:
        return fixed
    # The chance that Brownian motion with drift reaches the boundary.
    drift, edge = ndtri(fixed) - ndtri(tail), _OVERSHOOT - ndtri(tail / 2)
    return float(ndtr(drift - edge) + math.exp(2 * drift * edge + log_ndtr(-drift - edge)))


def _needed(request: _Request, effect: float) -> float:
    def shortfall(units: float) -> float:
        return request.power - _power(request, effect, units)

    high = _fewest(request)
    while shortfall(high) > 0:
        high *= 2
        if high > _MOST_UNITS:
            raise InputError(
                f"An effect of {effect:g} needs over {_MOST_UNITS:.0e} units.", "Give a larger one."
            )
    return high if high == _fewest(request) else float(brentq(shortfall, high / 2, high))


def _detectable(request: _Request, units: int) -> float:
    def shortfall(effect: float) -> float:
        return request.power - _power(request, effect, units)

    ceiling = math.inf if request.sd else (1 - request.baseline) * (1 - 1e-9)
    high = min((request.sd or math.sqrt(request.baseline)) / math.sqrt(units), ceiling)
    while shortfall(high) > 0:
        if high == ceiling:
            raise InputError(
                f"{units:,} units cannot detect any rise from {request.baseline:g}.", "Give more."
            )
        high = min(2 * high, ceiling)
    return float(brentq(shortfall, high * 1e-6, high, xtol=high * 1e-12))
