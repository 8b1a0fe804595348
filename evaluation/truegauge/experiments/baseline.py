"""`truegauge.baseline`: what a past log says about a metric, for planning a test of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd

from truegauge.arrays import Ints
from truegauge.config.experiments import Design, Measurement
from truegauge.errors import InputError
from truegauge.experiments.inference.contrast import AnySample, UnitSample
from truegauge.experiments.inference.quantiles import Values, estimate_quantile
from truegauge.experiments.logs.columns import PLAIN
from truegauge.experiments.logs.log import Log, check_tables, open_log, require_units
from truegauge.experiments.logs.times import DAY, Times
from truegauge.wording import number

_FEWEST_UNITS = 30
_MOST_REDUCTION = 0.999
_MOST_NUMBERED_DAYS = 3660


@dataclass(frozen=True)
class Baseline:
    """The result of `baseline`, to pass to `power`."""

    metric: str
    value: float
    sd: float | None  # per unit, before any covariate; None for a proportion
    variance_reduction: float
    units: int
    daily_units: float | None
    notes: tuple[str, ...]
    share_with_value: float = 1.0  # of a proportion's units. For a mean, `sd` allows for the blanks

    @property
    def summary(self) -> str:
        level = f"{number(100 * self.value)}%"
        if self.sd is not None:
            level = f"{number(self.value)}, with a standard deviation of {number(self.sd)} per unit"
        sentences = [f"Among {self.units:,} units of the log, {self.metric} is {level}."]
        if self.share_with_value < 1:
            share = number(100 * self.share_with_value)
            sentences.append(f"{share}% of the units have a value, and the others must be enrolled too.")
        if self.variance_reduction:
            sentences.append(f"The covariates take out {self.variance_reduction:.1%} of its variance.")
        if self.daily_units is not None:
            sentences.append(f"The log has {number(self.daily_units)} new units a day.")
        return " ".join(sentences)


def baseline(
    log: pd.DataFrame,
    *,
    metric: str,
    unit: str | None = None,
    covariate: str | Sequence[str] | None = None,
    cap: float | None = None,
    time: str | None = None,
    arm: str | None = None,
    control: str | int | None = None,
    count: str | None = None,
    variance: str | None = None,
    events: pd.DataFrame | None = None,
    within: str | timedelta | None = None,
    event_time: str | None = None,
) -> Baseline:
    """Measure a metric's level and spread in a past log, to pass to `power` as its baseline.

    Args:
        log: One or more rows per unit; summaries, with `count`; or exposures, with `events`.
        metric: A column or a formula, as in `ab_test`.
        unit: The column of what will be randomised, such as the user. Default: each row.
        covariate: Columns from before the log. The plan counts on the variance that they take out.
        cap: The quantile of non-zero values at which to cap each unit, such as 0.99.
        time: A column of times, to measure the new units per day.
        arm: The column of arms, if the log is of an experiment.
        control: With `arm`, the one arm from which the metric is taken.
        count: The column of how many units each row sums up. The metric is then their number of successes.
        variance: With `count`, the column of sample variances that makes the metric a mean.
        events: The table that the metric comes from, with the columns `unit` and `time`.
        within: How long after its first exposure a unit's events count, such as "7d".
        event_time: The events' column of times, if it is not named as `time` is.

    Example:
        >>> import pandas as pd
        >>> import truegauge as tg
        >>> log = pd.DataFrame({"bought": [1] * 100 + [0] * 900})
        >>> tg.power(baseline=tg.baseline(log, metric="bought"), effect="20%").units
        7682
    """
    check_tables(log, events)
    settings = past_settings(
        arm=arm, control=control, metrics=metric, unit=unit, covariate=covariate, cap=cap, time=time,
        count=count, variance=variance, within=within, event_time=event_time,
    )  # fmt: skip
    return measure_baseline(open_log(log, settings, PLAIN, events), settings)


def past_settings(*, arm: str | None, control: str | int | None, **values: object) -> Measurement:
    if arm is None and control is None:
        return Measurement.parse(**values)
    return Design.parse(arm=arm, control=control, **values)


def measure_baseline(log: Log, settings: Measurement) -> Baseline:
    require_units(log)
    if len(settings.metrics) > 1:
        raise InputError(
            f"A plan is for one metric, and {len(settings.metrics)} are given.", "Plan for each in turn."
        )
    measured = log.outcomes.read(settings.metrics[0])
    members = next(iter(log.units.arms.values()))
    units = next(iter(log.units.sizes.values()))
    value, variance, support = _estimate(measured.sample, members)
    if support < _FEWEST_UNITS:
        raise InputError(
            f"Only {support} units have a value of {measured.name}, and a plan needs {_FEWEST_UNITS}.",
            "Give a longer log or, if its rows sum up many units, name their number with `count` (--count).",
        )
    if not variance > 0:
        raise InputError(
            f"{measured.name} is {value:g} throughout the log.", "Give a log in which it varies."
        )

    notes = [remark.sentence for remark in (*log.remarks, *measured.remarks)]
    own = measured.sample.take(members)
    proportion = not isinstance(own, Values) and own.binary
    notes += _caveats(log, own, value)
    sd, share_with_value = (None, support / units) if proportion else (math.sqrt(variance * units), 1.0)
    terms = 0 if log.covariates is None else log.covariates.terms
    daily_units = None if log.times is None else _daily_units(log, log.times)
    return Baseline(
        metric=measured.name,
        value=value,
        sd=sd,
        variance_reduction=_reduction(own, terms),
        units=units,
        daily_units=daily_units,
        notes=tuple(notes),
        share_with_value=share_with_value,
    )


def _caveats(log: Log, sample: AnySample, value: float) -> list[str]:
    notes, of_row = [], log.outcomes.units.of_row
    if log.times is not None and math.isfinite(log.times.within):
        wait = log.times.format_length(log.times.within)
        notes.append(f"The days count enrolment only. The last units must then be followed for {wait}.")
    elif of_row is not None and (np.bincount(of_row[log.units.assigned[of_row]]) > 1).any():
        notes.append("Units have several rows, so these figures hold for a test about as long as the log.")
    if isinstance(sample, Values) and (sample.values == value).sum() > math.sqrt(len(sample.values)):
        notes.append("Many values tie with the quantile, so it moves in steps and this plan is only rough.")
    return notes


def _estimate(sample: AnySample, members: Ints) -> tuple[float, float, int]:
    """The metric among these units, the variance of that estimate, and the units that it rests on."""
    own = sample.take(members)
    if isinstance(own, Values):
        quantile = estimate_quantile(own)
        if quantile.units < _FEWEST_UNITS:
            return math.nan, math.nan, quantile.units
        if not math.isfinite(quantile.variance):
            raise InputError("Too few units of the log lie beyond the quantile.", "Give a longer log.")
        return quantile.value, quantile.variance, quantile.units
    if own.support < _FEWEST_UNITS:
        return math.nan, math.nan, own.support
    return own.value, own.spread().squares / (own.units - 1) / own.units, own.support


def _reduction(sample: AnySample, terms: int) -> float:
    """Adjusted R²: each fitted term explains a little by chance."""
    if not isinstance(sample, UnitSample) or sample.covariate is None or not np.ptp(sample.covariate):
        return 0.0
    explained = float(np.corrcoef(sample.residuals(sample.value), sample.covariate)[0, 1]) ** 2
    left = (1 - explained) * (sample.units - 1) / max(sample.units - 1 - terms, 1)
    return min(max(1 - left, 0.0), _MOST_REDUCTION)


def _daily_units(log: Log, times: Times) -> float:
    """The new units a day, over all arms. A date without a time of day stands for the whole day."""
    entered = times.entered[log.units.assigned]
    entered = entered[~np.isnan(entered)] / (DAY if times.dates else 1)
    last = entered.max()
    if log.outcomes.frame is log.frame:
        last = times.end / (DAY if times.dates else 1)
    whole = not (entered % 1).any()
    days = float(last - entered.min()) + whole
    if not times.dates and (not whole or days > _MOST_NUMBERED_DAYS):
        raise InputError(
            f"The column {times.column!r} holds plain numbers that do not look like days.",
            "Set `date_format` (--date-format), or give `daily_units` (--daily-units) in place of `time`.",
        )
    if days <= 0:
        raise InputError(
            f"Every row has the same {times.column!r}.", "Give `daily_units` (--daily-units) instead."
        )
    return sum(log.units.sizes.values()) / days
