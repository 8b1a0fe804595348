"""How far one model is behind another, and how sure that is. Each caller adds its own rule for deciding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from truegauge.arrays import Array, Floats
from truegauge.metrics.metric import Batch, Metric
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.score import influence, unseen_variance
from truegauge.validation.intervals import corrected_error, summed_error

# With fewer rows than these, a small standard error only means that no hard row has come yet.
_FEWEST_ROWS = 30
_FEWEST_RARE_ROWS = 5
_BLOCKS = 12
_MOST_AUTOCORRELATION = 0.9

# Harm is three tolerances, but no less than these: a share of the champion's distance from the
# ideal, and points of a score that runs from 0 to 1.
_LEAST_HARM_SHARE = 0.1
_LEAST_HARM_POINTS = 0.03


@dataclass(frozen=True)
class Difference:
    """Two models on the same rows, resamples or windows. What cannot be told is NaN."""

    shortfall: float  # how much further from the ideal the challenger is; below 0 if it leads
    pairs: int
    error: float = math.nan  # the shortfall's standard error
    degrees: float = math.nan
    champion: float = math.nan
    challenger: float = math.nan

    def effect(self, metric: Metric) -> float:
        """The challenger's score minus the champion's, or their distances if a metric is best at a value."""
        return 0.0 - self.shortfall if metric.better == "higher" else self.shortfall

    def reach(self, level: float = 0.025) -> float:
        """The distance by which chance alone overstates the shortfall, with that probability."""
        return float(scipy.special.stdtrit(self.degrees, 1 - level)) * self.error


def harm(metric: Metric, value: float, tolerance: float) -> float:
    """How far below a model with this score another must fall for the difference to matter."""
    margin = max(3 * tolerance, _LEAST_HARM_SHARE) * abs(float(metric.distance(value)))
    if metric.bounds == (0, 1) and metric.better == "higher":
        return max(margin, _LEAST_HARM_POINTS)
    return margin


def by_row(
    metric: Metric,
    champion: Predictions,
    challenger: Predictions,
    groups: Array | None = None,
    *,
    cautious: bool = False,
    ordered: bool = False,
) -> Difference:
    """The difference on one set of rows. For AUC this is DeLong's test.

    Rows of one group share their errors. A `cautious` error is the largest of those that treat
    the rows as independent, as grouped and, if they are `ordered` in time, as blocks of neighbours.
    """
    old, new, terms = _paired_terms(metric, champion, challenger)
    rows = len(champion)
    found = Difference(float(metric.shortfall(new, old)), rows, champion=old, challenger=new)
    if not math.isfinite(found.shortfall):
        return found
    error, degrees = summed_error(terms, groups)
    if cautious:
        blocks = np.arange(rows) * _BLOCKS // rows if ordered else None
        error = float(np.max([error, summed_error(terms, None)[0], summed_error(terms, blocks)[0]]))
    if champion.chances is not None:
        error = math.sqrt(error**2 + unseen_variance(metric, Batch.of(champion), Batch.of(challenger))[0])
    return replace(found, error=error, degrees=degrees)


def _paired_terms(metric: Metric, a: Predictions, b: Predictions) -> tuple[float, float, Floats]:
    """Both values, and a term per row whose squares sum to the variance of one model's lead."""
    (value_a, terms_a), (value_b, terms_b) = influence(metric, a), influence(metric, b)
    if metric.name == "rmse" and not metric.custom and value_a + value_b > 0:
        # a - b is exactly (a² - b²) / (a + b). On its model's scale, an outlier hides its own noise.
        return value_a, value_b, 2 * (value_a * terms_a - value_b * terms_b) / (value_a + value_b)
    return value_a, value_b, _side(metric, value_a) * terms_a - _side(metric, value_b) * terms_b


def _side(metric: Metric, value: float) -> int:
    return -1 if metric.better == "closer" and value < metric.ideal else 1


def informative_rows(rows: Predictions) -> int:
    """The effective rows outside the commonest class, or all of them in a regression."""
    if rows.chances is not None:
        rare = rows.truth != np.bincount(rows.truth, rows.weights).argmax() if rows.n_classes else slice(None)
        return round(rows.take(rare).effective_rows)
    return len(rows) - int(np.bincount(rows.truth).max()) if rows.n_classes else len(rows)


def why_too_few(rows: Predictions) -> str | None:
    """Why an error from these rows cannot be trusted, or None if it can."""
    if (len(rows) if rows.chances is None else rows.effective_rows) < _FEWEST_ROWS:
        return f"fewer than {_FEWEST_ROWS} rows"
    if informative_rows(rows) < _FEWEST_RARE_ROWS:
        return f"fewer than {_FEWEST_RARE_ROWS} rows outside the commonest class"
    return None


def by_resample(metric: Metric, champion: Floats, challenger: Floats, test_ratio: float) -> Difference:
    """The difference over resamples that share their rows, for the corrected resampled t-test."""
    planned = len(champion)
    defined = np.isfinite(champion - challenger)
    champion, challenger = champion[defined], challenger[defined]
    pairs = len(champion)
    if pairs < max(2, planned / 2):
        return Difference(math.nan, pairs)
    old, new = float(champion.mean()), float(challenger.mean())
    if metric.better == "closer":
        # The distance of each model's mean counts, and not how far its single resamples stray.
        ours, theirs = challenger - metric.ideal, champion - metric.ideal
        shortfalls = _side(metric, new) * ours - _side(metric, old) * theirs
    else:
        shortfalls = metric.shortfall(challenger, champion)
    error = corrected_error(shortfalls, test_ratio)
    return Difference(float(shortfalls.mean()), pairs, error, pairs - 1, old, new)


def by_window(shortfalls: Floats | Sequence[float]) -> Difference:
    """The mean of the windows' shortfalls, with an error that allows for leads that come in spells."""
    series = np.asarray(shortfalls, dtype=float)
    count = len(series)
    if count < 2:
        return Difference(float(series[0]) if count else math.nan, count)
    carry = _carry_over(series)
    error = _error_of_mean(series) * math.sqrt((1 + carry) / (1 - carry))
    return Difference(float(series.mean()), count, error, count - 1)


def _carry_over(series: Floats) -> float:
    """A cautious estimate of the correlation between neighbouring windows."""
    centred = series - series.mean()
    squares = float(centred @ centred)
    seen = float(centred[1:] @ centred[:-1]) / squares if squares else 0.0
    # A short series understates its autocorrelation, and a test stops just when it understates it most.
    # This allowance is set by simulation, so that 20 windows hold their level up to a correlation of 0.6.
    allowance = (5 + 10 * max(seen, 0)) / len(series)
    return min(max(seen + allowance, 0), _MOST_AUTOCORRELATION)


def by_long_runs(shortfalls: Floats, sizes: Array) -> Difference:
    """The mean shortfall per row over a whole history, with an error from the means of long runs of windows.

    Such windows share models and seasons, which reach further than their neighbours.
    """
    defined = np.isfinite(shortfalls)
    series, count = shortfalls[defined], int(defined.sum())
    if count < 2:
        return by_window(series)
    runs = np.array([run.mean() for run in np.array_split(series, max(math.isqrt(count), 2))])
    mean = float(np.average(series, weights=sizes[defined]))
    return Difference(mean, count, _error_of_mean(runs), len(runs) - 1)


def by_own_rows(
    metric: Metric, champion: tuple[Floats, Floats], challenger: tuple[Floats, Floats], *, paired: bool
) -> Difference:
    """Two models that each served rows of their own, as each window's value and its sampling variance.

    They are `paired` if the windows are the same. The error is never below what sampling alone gives.
    """
    (old, old_noise), (new, new_noise) = champion, challenger
    if paired:
        variance = max(_pooled_variance(new - old), float((new_noise + old_noise).mean())) / len(new)
    else:
        swing = _pooled_variance(new, old)
        variance = max(swing, new_noise.mean()) / len(new) + max(swing, old_noise.mean()) / len(old)
    level, value = float(old.mean()), float(new.mean())
    return Difference(metric.shortfall(value, level), len(new), math.sqrt(variance), math.inf, level, value)


def _error_of_mean(values: Floats) -> float:
    return math.sqrt(_pooled_variance(values) / len(values))


def _pooled_variance(*samples: Floats) -> float:
    degrees = sum(len(each) - 1 for each in samples)
    return float(sum(np.sum((each - each.mean()) ** 2) for each in samples) / max(degrees, 1))
