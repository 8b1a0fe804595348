"""The rule behind the drop alarm, for every window of a series at once.

A window looks back over several spans. It fires when the mean of a span is further from the
ideal than the mean of all windows before that span, by more than noise explains. Noise is
sampling error plus wander: the slow swings that the windows before the span showed. Learning
wander only from those keeps a decline from passing as noise.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from truegauge.arrays import Array, Floats, Ints

SPANS = np.array([3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 48, 64, 128])[:, None]
RECOVERY = 4  # windows whose mean must be back at the baseline

# Chosen by simulation; docs/benchmarks/alarms.md says on what.
_TESTS_A_YEAR = 600  # independent tests that the overlapping spans of 365 windows amount to
_PERSISTENCE = 0.8  # lag-one correlation assumed of wander
_SMOOTHING = 3  # wander is measured on means of this many windows
_DOUBT = 3.0  # the wander that few windows may have hidden, in units of their own variance
_CEILING = 0.4  # wander never excuses ending this much further from the ideal than the reference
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
    before: float


def episodes(values: Floats, variances: Floats, rule: Rule) -> list[Episode]:
    """Every alarm so far. Later windows never change what was decided at an earlier one."""
    found: list[Episode] = []
    kept = np.arange(len(values))
    start = rule.reference
    while (fired := _first_firing(values[kept], variances[kept], rule, start)) is not None:
        since, raised = fired
        before = values[kept[:since]].mean()
        cleared = _recovery(values[kept], raised, before, rule)
        found.append(
            Episode(
                int(kept[since]), int(kept[raised]), None if cleared is None else int(kept[cleared]), before
            )
        )
        if cleared is None:
            break
        # A past drop is neither evidence of a new one nor normal wander, so it leaves the series.
        kept = np.delete(kept, slice(since, cleared + 1))
        start = since
    return found


def _first_firing(values: Floats, variances: Floats, rule: Rule, start: int) -> tuple[int, int] | None:
    """Where the first drop began and the window that first shows it. No span begins before `start`."""
    count = len(values)
    if count < start + SPANS[0, 0]:
        return None
    centre = values[: rule.reference].mean()
    x = values - centre
    sums, squares, sampling = _running(x), _running(x * x), _running(variances)
    seen = np.arange(count + 1).clip(1)
    wander = _wander(x, sampling / seen)

    ends = np.arange(start + SPANS[0, 0], count + 1)
    splits = np.maximum(ends - SPANS, start)
    spans = ends - splits
    mean = (sums[ends] - sums[splits]) / spans
    after = rule.distance(centre + mean)
    before = rule.distance(centre + sums / seen)[splits]
    scatter = np.sqrt(((squares[ends] - squares[splits]) / spans - mean**2).clip(0) / (spans - 1))

    # A window that happens to hold no errors reports no variance, hence the maximum.
    usual = (sampling / seen)[splits]
    noise = np.maximum((sampling[ends] - sampling[splits]) / spans, usual) / spans
    kept_by_mean = _wander_share(seen)
    error = np.sqrt(noise + usual / splits + wander[splits] * (kept_by_mean[spans] + kept_by_mean[splits]))
    z = -ndtri(rule.alpha / _TESTS_A_YEAR)
    margin = rule.tolerance * np.abs(before) + _AGREEMENT * scatter
    excess = after - before - np.maximum(z * error, margin)
    if rule.has_ideal:
        level = rule.distance(centre)
        sure = z * np.sqrt(noise + variances[: rule.reference].mean() / rule.reference)
        far = np.maximum(_CEILING * level * np.sqrt(np.maximum(8 / spans, 1)), sure)
        excess = np.maximum(excess, after - level - np.maximum(far, margin))

    firing = (excess > 0).any(axis=0)
    if not firing.any():
        return None
    raised = int(ends[firing.argmax()]) - 1
    return _change_point(rule.distance(values[: raised + 1]), start), raised


def _wander(x: Floats, sampling: Floats) -> Floats:
    """For each count of first windows, a cautious estimate of their variance beyond sampling error."""
    sums = _running(x)
    smooth = (sums[_SMOOTHING:] - sums[:-_SMOOTHING]) / _SMOOTHING
    seen = np.arange(1, len(smooth) + 1)
    spread = np.cumsum(smooth**2) / seen - (np.cumsum(smooth) / seen) ** 2
    floor = sampling[_SMOOTHING:] / _SMOOTHING
    wander = (spread - floor).clip(0) + _DOUBT * np.maximum(spread, floor) / seen
    return np.concatenate([np.zeros(_SMOOTHING), wander / _wander_share(np.array(_SMOOTHING))])


def _wander_share(windows: Ints) -> Floats:
    """The share of wander's variance that is left in a mean of so many consecutive windows."""
    rho = _PERSISTENCE
    share: Floats = (
        (1 + rho) / (1 - rho) - 2 * rho * (1 - rho**windows) / (windows * (1 - rho) ** 2)
    ) / windows
    return share


def _change_point(distances: Floats, start: int) -> int:
    """The split, from `start` on, that best explains the series as one step for the worse."""
    count = len(distances)
    splits = np.arange(start, count - SPANS[0, 0] + 1)
    shortfall = -_running(distances - distances.mean())[splits]
    return int(splits[np.argmax(shortfall / np.sqrt(splits * (count - splits)))])


def _recovery(values: Floats, raised: int, before: float, rule: Rule) -> int | None:
    """The first window by which enough windows after the alarm are, on average, back at the baseline."""
    sums = _running(values[raised + 1 :] - before)
    level = rule.distance(np.asarray(before))
    recent = rule.distance(before + (sums[RECOVERY:] - sums[:-RECOVERY]) / RECOVERY)
    back = recent <= level + rule.tolerance * abs(level)
    return raised + RECOVERY + int(back.argmax()) if back.any() else None


def _running(values: Array) -> Floats:
    """Sums of the first 0, 1, 2, ... values."""
    return np.concatenate([[0.0], np.cumsum(values)])
