"""The rule behind the drop alarm, for every window of a series at once.

A window looks back over several spans, and fires when the mean of one is worse than noise can
explain. Noise is sampling error plus wander: the slow swings of a healthy metric, measured on moving
means. A gradual decline looks like wander too, so there is a ceiling on what wander may excuse.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from truegauge.arrays import Array, Floats, Ints

_SPANS = np.array([3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256])[:, None]
_SHORTEST = 3
_QUICKEST_RECOVERY = 4

# Chosen by simulation and on real streams; docs/benchmarks/alarms.md says how.
_TESTS_A_YEAR = 2000  # alpha is divided among this many tests
_CEILING = 0.45  # no wander excuses ending this much further from the ideal than the reference was,
_CEILING_SPAN = 8  # for this many windows; shorter spans must go further
_AGREEMENT = 1.5  # standard errors of a span's own scatter; one stray window reaches only 1

_STRAY = 3  # a lone window this many typical steps from its neighbours says nothing about wander
_SHORT_MEAN, _LONG_MEAN = 3, 10
_FEWEST_MEANS = 15  # that do not overlap, before a span's own windows are trusted

# Chosen by simulation; docs/benchmarks/alarms.md says how.
_PERSISTENCE = 0.9  # the correlation that wander is assumed to keep from one window to the next
_CAUTION = 3.0  # standard errors added to the wander seen, since calm stretches understate it
_DOUBT = 1.5  # over the count of means, the share of their variance added as wander not yet seen
_LONG_SPAN = 24


@dataclass(frozen=True)
class DropRule:
    distance: Callable[[Floats], Floats]  # lower is better
    reference: int
    alpha: float
    tolerance: float
    has_ideal: bool = True


@dataclass(frozen=True)
class Episode:
    """Positions in the series. The alarm stood from `raised` up to, but not at, `cleared`."""

    since: int
    raised: int
    cleared: int | None


def episodes(values: Floats, variances: Floats, rule: DropRule) -> list[Episode]:
    """Every alarm so far. Later windows never change what was decided at an earlier one."""
    found: list[Episode] = []
    start, removed = rule.reference, 0
    while (raised := _first_firing(values, variances, rule, start)) is not None:
        since = _change_point(rule.distance(values[: raised + 1]), start)
        cleared = _recovery(values, variances, rule, since, raised)
        if cleared is None:
            return [*found, Episode(since + removed, raised + removed, None)]
        found.append(Episode(since + removed, raised + removed, cleared + removed))
        # A past drop is neither evidence of a new one nor normal wander, so it leaves the series.
        past = slice(since, cleared + 1)
        values, variances = np.delete(values, past), np.delete(variances, past)
        start, removed = since, removed + cleared + 1 - since
    return found


def _first_firing(values: Floats, variances: Floats, rule: DropRule, start: int) -> int | None:
    """The first window that fires, among spans that begin at `start` or later."""
    if len(values) < start + _SHORTEST:
        return None
    centre = values[: rule.reference].mean()
    x = values - centre
    sums, squares, sampling = running(x), running(x * x), running(variances)

    # What the first 0, 1, 2, ... windows say.
    seen = np.arange(len(x) + 1.0).clip(1)
    baseline = rule.distance(centre + sums / seen)
    usual = sampling / seen
    share = share_left(seen)

    # A row for each span, a column for each window that it ends at.
    ends = np.arange(start + _SHORTEST, len(x) + 1)
    splits = np.maximum(ends - _SPANS, start)
    spans = ends - splits
    mean = (sums[ends] - sums[splits]) / spans
    after, before = rule.distance(centre + mean), baseline[splits]
    scatter = np.sqrt(((squares[ends] - squares[splits]) / spans - mean**2).clip(0) / (spans - 1))
    # A window that happens to hold no errors reports no variance, hence the maximum.
    noise = np.maximum((sampling[ends] - sampling[splits]) / spans, usual[splits]) / spans
    z = -scipy.special.ndtri(rule.alpha / _TESTS_A_YEAR)

    def error(count: Ints | int, excused: Floats | float) -> Floats:
        """The standard error of the gap between each span and the first `count` windows."""
        variance: Floats = noise + usual[count] / count + excused * (share[spans] + share[count])
        return np.sqrt(variance)

    least = rule.tolerance * np.abs(before) + _AGREEMENT * scatter + 1e-9 * abs(centre)  # and rounding

    def fires(swings: Floats | float) -> Array:
        """For each window, where wander has that variance."""
        limit = before + np.maximum(least, z * error(splits, swings))
        if rule.has_ideal:
            level = baseline[rule.reference]
            far = _CEILING * abs(level) * np.sqrt(np.maximum(_CEILING_SPAN / spans, 1))
            # Near the ideal that is a tiny step, so wander as large as the sampling error is still excused.
            sure = z * error(rule.reference, np.minimum(swings, usual[rule.reference]))
            limit = np.minimum(limit, level + np.maximum(least, np.maximum(far, sure)))
        return np.asarray((after > limit).any(axis=0))

    if not fires(0).any():  # wander can only excuse, and takes most of the time to measure
        return None
    firing = fires(wander(x, usual[splits], splits, ends))
    return int(ends[firing.argmax()]) - 1 if firing.any() else None


def _change_point(distances: Floats, start: int) -> int:
    """The split, from `start` on, that best explains the series as one step for the worse."""
    count = len(distances)
    splits = np.arange(start, count - 1)
    shortfall = -running(distances - distances.mean())[splits]
    return int(splits[np.argmax(shortfall / np.sqrt(splits * (count - splits)))])


def _recovery(values: Floats, variances: Floats, rule: DropRule, since: int, raised: int) -> int | None:
    """The first window by which enough windows after the alarm are, on average, back at the baseline."""
    before = values[:since].mean()
    level = rule.distance(before)
    allowed = level + rule.tolerance * abs(level)
    # The fainter the drop, the more windows it takes to tell its end from luck: four standard errors.
    depth = rule.distance(values[since : raised + 1].mean()) - allowed
    noise = max(values[:since].var(), variances[: raised + 1].mean())
    needed = np.ceil(16 * noise / depth**2) if depth > 0 else np.inf
    span = int(max(min(needed, 2 * (raised + 1 - since)), _QUICKEST_RECOVERY))

    sums = running(values[raised + 1 :] - before)
    back = rule.distance(before + (sums[span:] - sums[:-span]) / span) <= allowed + 1e-9 * abs(before)
    return raised + span + int(back.argmax()) if back.any() else None


def wander(values: Floats, sampling: Floats, splits: Ints, ends: Ints) -> Floats:
    """A cautious estimate of wander's variance, for each span from a split to an end.

    Rows of `splits` run from short spans to long. `sampling` is the mean sampling variance before each.
    """
    x = _without_strays(values)
    single = np.maximum(sampling, _scatter(running(x), running(x * x), 0, splits) / splits)
    means = {length: _moving(x, length) for length in (_SHORT_MEAN, _LONG_MEAN)}

    # The windows before the span cannot have been inflated by a decline within it.
    count = splits - _SHORT_MEAN + 1
    found = _estimate(_scatter(*means[_SHORT_MEAN], 0, count), count, _SHORT_MEAN, sampling, single)

    # A long span may lower the estimate, by showing that earlier swings were chance, but never raise it.
    long = ends - splits >= _LONG_SPAN
    split, end = splits[long], np.broadcast_to(ends, splits.shape)[long]
    for length, sums in means.items():
        # The last window is left out: whether it is a stray depends on the next.
        before, stop = (split - length + 1).clip(1), end - length
        count = before + stop - split
        scatter = _scatter(*sums, 0, before) + _scatter(*sums, split, stop)
        pooled = _estimate(scatter, count, length, sampling[long], single[long])
        found[long] = np.minimum(found[long], np.where(count >= _FEWEST_MEANS * length, pooled, np.inf))
    return found


def share_left(windows: Array | int) -> Floats:
    """The share of wander's variance that is left in a mean of so many consecutive windows."""
    rho = _PERSISTENCE
    edge = 2 * rho * (1 - rho**windows) / (windows * (1 - rho) ** 2)
    return np.asarray(((1 + rho) / (1 - rho) - edge) / windows)


def running(values: Floats) -> Floats:
    """Sums of the first 0, 1, 2, ... values."""
    return np.concatenate([[0.0], np.cumsum(values)])


def _estimate(scatter: Floats, count: Ints, length: int, sampling: Floats, single: Floats) -> Floats:
    """Wander's variance, from the scatter of `count` moving means. `single` is one window's variance."""
    spread, independent = scatter / count, count / length
    seen = (spread - sampling / length).clip(0) * (1 + _CAUTION / np.sqrt(independent))
    unseen = _DOUBT * np.maximum(spread, single / length) / independent
    estimate: Floats = (seen + unseen) / share_left(length)
    return estimate


def _moving(x: Floats, length: int) -> tuple[Floats, Floats]:
    """Running sums of the moving means, and of their squares."""
    sums = running(x)
    means = (sums[length:] - sums[:-length]) / length
    return running(means), running(means * means)


def _scatter(sums: Floats, squares: Floats, start: Ints | int, stop: Ints) -> Floats:
    """Sums of squares about the mean of each stretch."""
    scatter: Floats = squares[stop] - squares[start] - (sums[stop] - sums[start]) ** 2 / (stop - start)
    return scatter.clip(0)


def _without_strays(x: Floats) -> Floats:
    left, middle, right = x[:-2], x[1:-1], x[2:]
    step = (np.cumsum(np.abs(np.diff(x))) / np.arange(1, len(x)))[1:]
    stray = np.abs(middle - middle.clip(np.minimum(left, right), np.maximum(left, right))) > _STRAY * step
    return np.concatenate([x[:1], np.where(stray, (left + right) / 2, middle), x[-1:]])
