"""Wander: how much a healthy metric swings between windows, beyond its sampling error.

It is measured on moving means, where slow swings count and quick ones fade.
"""

import numpy as np

from truegauge.arrays import Array, Floats, Ints

_STRAY = 3  # a lone window this many typical steps from its neighbours says nothing about wander
_SHORT_MEAN, _LONG_MEAN = 3, 10
_FEWEST_MEANS = 15  # that do not overlap, before a span's own windows are trusted

# Chosen by simulation; docs/benchmarks/alarms.md says how.
_PERSISTENCE = 0.9  # the correlation that wander is assumed to keep from one window to the next
_CAUTION = 3.0  # standard errors added to the wander seen, since calm stretches understate it
_DOUBT = 1.5  # over the count of means, the share of their variance added as wander not yet seen
_LONG_SPAN = 24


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
    """From the scatter of `count` moving means. `single` is the variance of one window."""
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
