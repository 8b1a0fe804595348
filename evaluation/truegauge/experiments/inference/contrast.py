"""Two arms on one metric: what a test needs to know of each, and their difference with its variance."""

import math
from dataclasses import dataclass, replace

import numpy as np

from truegauge.arrays import Floats, Ints, pick
from truegauge.experiments.inference.quantiles import QuantileGap, Values, estimate_quantile


@dataclass(frozen=True)
class Spread:
    """Sums of powers of the units' residuals."""

    squares: float
    cubes: float

    @classmethod
    def of(cls, residuals: Floats) -> "Spread":
        return cls(float(residuals @ residuals), float((residuals * residuals) @ residuals))


@dataclass(frozen=True)
class UnitSample:
    """One entry per unit. The metric is the mean of `top`, or the sum of `top` over the sum of `bottom`."""

    top: Floats
    bottom: Floats | None = None
    covariate: Floats | None = None

    def take(self, units: Ints | slice) -> "UnitSample":
        """Some of the units, less those that have no value."""
        taken = [pick(part, units) for part in (self.bottom, self.covariate)]
        top = self.top[units]
        blank = np.isnan(top)
        if blank.any():
            return UnitSample(top[~blank], *(None if part is None else part[~blank] for part in taken))
        return UnitSample(top, *taken)

    @property
    def units(self) -> int:
        return len(self.top)

    @property
    def support(self) -> int:
        """The units that tell something about the metric."""
        return self.units if self.bottom is None else int(np.count_nonzero(self.bottom))

    @property
    def value(self) -> float:
        total = self.units if self.bottom is None else self.bottom.sum()
        return float(self.top.sum() / total) if total else math.nan

    @property
    def binary(self) -> bool:
        return self.bottom is None and bool(((self.top == 0) | (self.top == 1)).all())

    def residuals(self, value: float) -> Floats:
        """Each unit's distance from the value. A ratio gets its linear terms, as in the delta method."""
        if self.bottom is None:
            return self.top - value
        return (self.top - value * self.bottom) / float(self.bottom.mean())

    def spread(self) -> Spread:
        return Spread.of(self.residuals(self.value))


@dataclass(frozen=True)
class Summaries:
    """One entry per group of units. The metric is the mean over all their units."""

    counts: Floats
    means: Floats
    squares: Floats  # the sum of squares about the group's own mean
    binary: bool  # every unit has 0 or 1

    def take(self, groups: Ints) -> "Summaries":
        """Some of the groups, less those that have no value."""
        groups = groups[~np.isnan(self.means[groups])]
        return Summaries(self.counts[groups], self.means[groups], self.squares[groups], self.binary)

    @property
    def units(self) -> int:
        return int(self.counts.sum())

    @property
    def support(self) -> int:
        return self.units

    @property
    def value(self) -> float:
        return float(self.counts @ self.means) / self.units if self.units else math.nan

    def spread(self) -> Spread:
        """A mean and a variance do not show skew, so it counts as none unless the values are 0 and 1."""
        squares = float(self.squares.sum() + self.counts @ (self.means - self.value) ** 2)
        return Spread(squares, squares * (1 - 2 * self.value) if self.binary else 0.0)


AnySample = UnitSample | Summaries | Values

_FEWEST_UNITS = 5
_FEWEST_BEYOND_QUANTILE = 5
_FEWEST_FOR_CUPED = 30
_FEWEST_FOR_OWN_VARIANCE = 50
_MOST_SKEW = 0.1
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Contrast:
    control: float
    treated: float
    control_variance: float = math.nan
    treated_variance: float = math.nan
    df: float = math.nan
    size: float = math.nan  # the effect's variance is that of one unit over this
    method: str = ""
    proportion: bool = False
    reason: str = ""  # why there is no test
    # From a test that does not rest on the variances above.
    p_value: float | None = None
    intervals: tuple[float, float, float, float] | None = None  # absolute, then relative
    quantiles: QuantileGap | None = None

    @property
    def variance(self) -> float:
        return self.control_variance + self.treated_variance

    @property
    def variance_df(self) -> float:
        if self.quantiles is None:
            return self.df
        return min(self.df, self.quantiles.control.variance_df + self.quantiles.treated.variance_df)

    @property
    def change(self) -> float:
        return self.treated - self.control


def contrast(control: AnySample, treated: AnySample, *, fixed_alpha: float | None = None) -> Contrast:
    """The two arms compared. With `fixed_alpha` there is one look, which allows the tests of proportions."""
    if isinstance(control, Values) or isinstance(treated, Values):
        assert isinstance(control, Values) and isinstance(treated, Values)
        return _quantiles(control, treated)
    if _without_events(control) and _without_events(treated):
        # A rate of events that have not happened yet is bounded by the share of units that have one.
        control, treated = UnitSample(np.zeros(control.support)), UnitSample(np.zeros(treated.support))
    found = Contrast(control.value, treated.value, proportion=control.binary and treated.binary)
    support = min(control.support, treated.support)
    adjust = (
        isinstance(control, UnitSample) and control.covariate is not None and support >= _FEWEST_FOR_CUPED
    )
    if found.proportion and support:
        units = np.array([control.units, treated.units])
        events = np.rint(units * [found.control, found.treated]).astype(int)
        if fixed_alpha is not None and (not adjust or _sparse(events, units)):
            return _proportions(found, events, units, fixed_alpha)
        if support >= _FEWEST_UNITS and min(*events, *(units - events)) < _FEWEST_UNITS:
            return _few_events(found, events, units)
    if support < _FEWEST_UNITS:
        return replace(found, reason=_too_few(support))
    return _means(found, control, treated, support, adjust)


def _without_events(sample: UnitSample | Summaries) -> bool:
    return isinstance(sample, UnitSample) and sample.bottom is not None and not sample.top.any()


def _too_few(support: int) -> str:
    return f"each arm needs {_FEWEST_UNITS} units with a value, and one has {support}"


def _quantiles(control: Values, treated: Values) -> Contrast:
    old, new = estimate_quantile(control), estimate_quantile(treated)
    found = Contrast(old.value, new.value)
    support = min(old.units, new.units)
    if support < _FEWEST_UNITS:
        return replace(found, reason=_too_few(support))
    if min(old.beyond, new.beyond) < _FEWEST_BEYOND_QUANTILE:
        reason = f"each arm needs {_FEWEST_BEYOND_QUANTILE} units on either side of the quantile"
        return replace(found, reason=reason)
    return replace(
        found,
        control_variance=old.variance,
        treated_variance=new.variance,
        df=min(old.df, new.df),
        size=old.units * new.units / (old.units + new.units),
        method="order statistics",
        quantiles=QuantileGap(old, new),
    )


def _sparse(events: Ints, units: Ints) -> bool:
    """Whether a count, seen or expected, is too small for the normal approximation."""
    table = np.array([events, units - events])
    return bool(min(table.min(), table.sum(axis=1).min() * (units.min() / units.sum())) < _FEWEST_UNITS)


def _with_spread(found: Contrast, spread: Floats, units: Ints, df: float, method: str) -> Contrast:
    v0, v1 = (spread / units).tolist()
    size = float(units.astype(float).prod() / units.sum())
    return replace(found, control_variance=v0, treated_variance=v1, df=df, size=size, method=method)


def _proportions(found: Contrast, events: Ints, units: Ints, alpha: float) -> Contrast:
    from scipy.stats import fisher_exact
    from statsmodels.stats.proportion import confint_proportions_2indep, proportions_ztest

    found = _with_spread(found, events / units * (1 - events / units), units, math.inf, "z-test")
    if not _sparse(events, units):
        return replace(found, p_value=float(proportions_ztest(events, units)[1]))
    counts = events[1], units[1], events[0], units[0]
    low, high = confint_proportions_2indep(*counts, method="newcomb", alpha=alpha)
    least, most = confint_proportions_2indep(*counts, compare="ratio", alpha=alpha)
    if not events[1]:
        least = 0.0
    if not events[0]:
        least = most = math.nan
    return replace(
        found,
        method="Fisher's exact test",
        p_value=float(fisher_exact([events, units - events]).pvalue),
        intervals=(float(low), float(high), float(least - 1), float(most - 1)),
    )


def _few_events(found: Contrast, events: Ints, units: Ints) -> Contrast:
    """No events so far is not certainty: add one of each kind, and go no lower than the pooled spread."""
    own, pooled = (events + 1) / (units + 2), events.sum() / units.sum()
    spread = np.maximum(own * (1 - own), pooled * (1 - pooled))
    return _with_spread(found, spread, units, float(units.min() - 1), "z-test, widened for few events")


def _means(
    found: Contrast,
    control: UnitSample | Summaries,
    treated: UnitSample | Summaries,
    support: int,
    adjust: bool,
) -> Contrast:
    n0, n1 = control.units, treated.units
    old, new = control.spread(), treated.spread()
    ratio = isinstance(control, UnitSample) and control.bottom is not None
    method = "delta method" if ratio else "Welch's test"
    rounding = _ROUNDING * max(abs(found.control), abs(found.treated))
    if adjust:
        assert isinstance(control, UnitSample) and isinstance(treated, UnitSample)
        adjusted = _cuped(found, control, treated)
        if adjusted:
            rounding = max(rounding, 1e-6 * math.sqrt((old.squares + new.squares) / (n0 + n1)))
            found, old, new = adjusted
            method = f"{method} with CUPED"
    s0, s1 = old.squares, new.squares
    pooled = (s0 + s1) / (n0 + n1 - 2)
    if math.sqrt(pooled) <= rounding:
        return replace(found, reason="the metric does not vary within the arms")
    v0, v1 = s0 / (n0 - 1) / n0, s1 / (n1 - 1) / n1
    df = 1 / ((v0 / (v0 + v1)) ** 2 / (n0 - 1) + (v1 / (v0 + v1)) ** 2 / (n1 - 1))
    size = n0 * n1 / (n0 + n1)

    # A small arm that has not yet met a big spender looks both low and certain, and Welch's test calls
    # it a loser. Where the difference is that skewed, the variance may not fall below the pooled one.
    third = (old.cubes + new.cubes) / (n0 + n1)
    skew = third / pooled / math.sqrt(pooled) * (1 / n1**2 - 1 / n0**2) * size**1.5
    if abs(skew) > _MOST_SKEW or support < min(_FEWEST_FOR_OWN_VARIANCE, max(n0, n1) / 2):
        shortfall = max(pooled / size - v0 - v1, 0)
        v0, v1 = (v0 + shortfall, v1) if n0 < n1 else (v0, v1 + shortfall)
        df, method = min(df, support - 1), f"{method}, widened for a small arm"
    return replace(found, control_variance=v0, treated_variance=v1, df=df, size=size, method=method)


def _cuped(
    found: Contrast, control: UnitSample, treated: UnitSample
) -> tuple[Contrast, Spread, Spread] | None:
    """Takes out what the covariate explains, with one slope for both arms."""
    assert control.covariate is not None and treated.covariate is not None
    m0, m1 = float(control.covariate.mean()), float(treated.covariate.mean())
    c0, c1 = control.covariate - m0, treated.covariate - m1
    # The gap between the arms counts as spread, so that an imbalance cannot be extrapolated far.
    share = len(c1) / (len(c0) + len(c1))
    between = len(c0) * share * (m1 - m0)
    spread = float(c0 @ c0 + c1 @ c1) + between * (m1 - m0)
    if math.sqrt(spread / (len(c0) + len(c1))) <= _ROUNDING * abs(m0):
        return None
    r0, r1 = control.residuals(found.control), treated.residuals(found.treated)
    slope = (float(c0 @ r0 + c1 @ r1) + between * found.change) / spread
    gap = slope * (m1 - m0)
    moved = replace(found, control=found.control + share * gap, treated=found.treated - (1 - share) * gap)
    return moved, Spread.of(r0 - slope * c0), Spread.of(r1 - slope * c1)
