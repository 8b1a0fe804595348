"""The rule behind the drop alarm, for every window of a series at once.

A window looks back over several spans, and fires when the mean of one is worse than noise can
explain. Noise is sampling error plus wander: the slow swings of the windows before the span.
Learning wander only from those, and capping what it may excuse, keeps a decline from hiding in it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from truegauge.arrays import Floats

_SPANS = np.array([3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 48, 64, 128])[:, None]
_SHORTEST = 3
_STRAY = 3  # a lone window this many typical steps from its neighbours says nothing about wander
_QUICKEST_RECOVERY = 4

# Chosen by simulation and on real streams; docs/benchmarks/alarms.md says how.
_TESTS_A_YEAR = 2000  # alpha is divided among this many tests
_PERSISTENCE = 0.9  # the correlation that wander is assumed to keep from one window to the next
_CAUTION = 1.8  # multiplies the wander seen, since calm stretches understate it
_DOUBT = 4.5  # over the count of windows, the share of their variance added as wander not yet seen
_CEILING = 0.45  # no wander excuses ending this much further from the ideal than the reference was,
_CEILING_SPAN = 8  # for this many windows; shorter spans must go further
_AGREEMENT = 1.5  # standard errors of a span's own scatter; one stray window reaches only 1


@dataclass(frozen=True)
class Rule:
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


def episodes(values: Floats, variances: Floats, rule: Rule) -> list[Episode]:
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


def _first_firing(values: Floats, variances: Floats, rule: Rule, start: int) -> int | None:
    """The first window that fires, among spans that begin at `start` or later."""
    if len(values) < start + _SHORTEST:
        return None
    centre = values[: rule.reference].mean()
    x = values - centre
    sums, squares, sampling = _running(x), _running(x * x), _running(variances)

    # What the first 0, 1, 2, ... windows say.
    seen = np.arange(len(x) + 1.0).clip(1)
    baseline = rule.distance(centre + sums / seen)
    usual = sampling / seen
    wander = _wander(x, usual)
    share = _share_left(seen)

    # A row for each span, a column for each window that it ends at.
    ends = np.arange(start + _SHORTEST, len(x) + 1)
    splits = np.maximum(ends - _SPANS, start)
    spans = ends - splits
    mean = (sums[ends] - sums[splits]) / spans
    after, before = rule.distance(centre + mean), baseline[splits]
    scatter = np.sqrt(((squares[ends] - squares[splits]) / spans - mean**2).clip(0) / (spans - 1))
    # A window that happens to hold no errors reports no variance, hence the maximum.
    noise = np.maximum((sampling[ends] - sampling[splits]) / spans, usual[splits]) / spans
    z = -ndtri(rule.alpha / _TESTS_A_YEAR)

    def error(count: int | np.ndarray, swings: Floats) -> Floats:
        """Of the gap between each span and the first `count` windows."""
        return np.sqrt(noise + usual[count] / count + swings * (share[spans] + share[count]))

    least = rule.tolerance * np.abs(before) + _AGREEMENT * scatter + 1e-9 * abs(centre)  # and rounding
    limit = before + np.maximum(least, z * error(splits, wander[splits]))
    if rule.has_ideal:
        level = baseline[rule.reference]
        far = _CEILING * abs(level) * np.sqrt(np.maximum(_CEILING_SPAN / spans, 1))
        # Near the ideal that is a tiny step, so wander as large as the sampling error is still excused.
        sure = z * error(rule.reference, np.minimum(wander[splits], usual[rule.reference]))
        limit = np.minimum(limit, level + np.maximum(least, np.maximum(far, sure)))

    firing = (after > limit).any(axis=0)
    return int(ends[firing.argmax()]) - 1 if firing.any() else None


def _wander(x: Floats, sampling: Floats) -> Floats:
    """For each count of first windows, a cautious estimate of their variance beyond sampling error.

    It is measured on means of three windows, where slow swings count and quick ones fade.
    """
    steps = np.abs(np.diff(x))
    reach = _STRAY * (np.cumsum(steps) / np.arange(1, len(x)))[1:]
    stray = np.abs(x[1:-1] - x[1:-1].clip(np.minimum(x[:-2], x[2:]), np.maximum(x[:-2], x[2:]))) > reach
    x = np.concatenate([x[:1], np.where(stray, (x[:-2] + x[2:]) / 2, x[1:-1]), x[-1:]])

    spread = _running_variance((x[:-2] + x[1:-1] + x[2:]) / 3)
    expected = sampling[3:] / 3
    hidden = np.maximum(np.maximum(spread, expected), _running_variance(x)[2:] / 3)
    wander = _CAUTION * (spread - expected).clip(0) + _DOUBT * hidden / np.arange(1, len(spread) + 1)
    return np.concatenate([np.zeros(3), wander / _share_left(np.array(3.0))])


def _share_left(windows: Floats) -> Floats:
    """The share of wander's variance that is left in a mean of so many consecutive windows."""
    rho = _PERSISTENCE
    edge: Floats = 2 * rho * (1 - rho**windows) / (windows * (1 - rho) ** 2)
    return ((1 + rho) / (1 - rho) - edge) / windows


def _change_point(distances: Floats, start: int) -> int:
    """The split, from `start` on, that best explains the series as one step for the worse."""
    count = len(distances)
    splits = np.arange(start, count - 1)
    shortfall = -_running(distances - distances.mean())[splits]
    return int(splits[np.argmax(shortfall / np.sqrt(splits * (count - splits)))])


def _recovery(values: Floats, variances: Floats, rule: Rule, since: int, raised: int) -> int | None:
    """The first window by which enough windows after the alarm are, on average, back at the baseline."""
    before = values[:since].mean()
    level = rule.distance(before)
    allowed = level + rule.tolerance * abs(level)
    # The fainter the drop, the more windows it takes to tell its end from luck: four standard errors.
    depth = rule.distance(values[since : raised + 1].mean()) - allowed
    noise = max(values[:since].var(), variances[: raised + 1].mean())
    needed = np.ceil(16 * noise / depth**2) if depth > 0 else np.inf
    span = int(max(min(needed, 2 * (raised + 1 - since)), _QUICKEST_RECOVERY))

    sums = _running(values[raised + 1 :] - before)
    back = rule.distance(before + (sums[span:] - sums[:-span]) / span) <= allowed + 1e-9 * abs(before)
    return raised + span + int(back.argmax()) if back.any() else None


def _running(values: Floats) -> Floats:
    """Sums of the first 0, 1, 2, ... values."""
    return np.concatenate([[0.0], np.cumsum(values)])


def _running_variance(values: Floats) -> Floats:
    """Variances of the first 1, 2, 3, ... values."""
    seen = np.arange(1, len(values) + 1)
    variance: Floats = np.cumsum(values**2) / seen - (np.cumsum(values) / seen) ** 2
    return variance.clip(0)
