"""The drop alarm and the hard floor, on one value per window."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from truegauge.arrays import Floats
from truegauge.config.production import AlarmSettings, BusinessMetric
from truegauge.errors import InputError
from truegauge.metrics.metric import Metric
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.alarms.scan import DropRule, episodes
from truegauge.result import Result
from truegauge.wording import number

_LATEST = 4


@dataclass(frozen=True, repr=False, eq=False)
class Drop(Result):
    """Where a series of windows stands. Positions count from 0 and include the reference windows."""

    metric: str
    alarm: bool  # stands now: raised at some window, and the metric has not recovered since
    since: int | None  # the window at which the standing drop began
    before: float  # the mean before the drop; with no alarm, of the windows outside past drops
    after: float  # the mean since the drop; with no alarm, of the latest windows
    reason: str
    warming_up: bool  # too few windows to fill the reference
    values: Floats
    alarms: NDArray[np.bool_]  # for each window, whether the alarm stood once it had closed

    @property
    def summary(self) -> str:
        return self.reason

    def to_frame(self) -> pd.DataFrame:
        """A row for each window, with its value and whether the alarm stood.

        Example:
            >>> import truegauge as tg
            >>> weekly_auc = [0.80, 0.82] * 6 + [0.70] * 3
            >>> drop = tg.detect_drop(weekly_auc, 0.0001, metric="roc_auc")
            >>> drop.to_frame().tail(4)
                    value  alarm
            window
            11       0.82  False
            12       0.70  False
            13       0.70  False
            14       0.70   True
        """
        return pd.DataFrame({"value": self.values, "alarm": self.alarms}).rename_axis("window")


def detect_drop(
    values: ArrayLike,
    variances: ArrayLike,
    *,
    metric: str | Metric,
    reference: int = 10,
    alpha: float = 0.05,
    tolerance: float = 0.05,
) -> Drop:
    """Has the metric got worse than it was, by more than noise explains?

    Args:
        values: The metric in each window, oldest first, reference windows first. NaN is skipped.
        variances: The sampling variance of each value, or one number for all.
        metric: Its name, which says what the ideal value is.
        reference: How many of the first defined windows are known to be healthy.
        alpha: The chance of any false alarm in 365 healthy windows.
        tolerance: Drops below this share of the baseline's distance from the ideal are ignored.

    Example:
        >>> import truegauge as tg
        >>> weekly_auc = [0.80, 0.82] * 6 + [0.70] * 3
        >>> drop = tg.detect_drop(weekly_auc, 0.0001, metric="roc_auc")
        >>> drop.alarm, drop.since
        (True, 12)
    """
    settings = AlarmSettings.parse(reference=reference, alpha=alpha, tolerance=tolerance)
    metric = metric if isinstance(metric, Metric) else get_metric(metric)
    rule = DropRule(metric.distance, settings.reference, settings.alpha, settings.tolerance)
    return _judge(metric.name, *_series(values, variances), rule)


def business_drop(
    values: ArrayLike, variances: ArrayLike, business: BusinessMetric, settings: AlarmSettings
) -> Drop:
    """The alarm on a column's mean, which has no ideal: the tolerance is a share of its level."""
    distance = np.negative if business.better == "higher" else np.positive
    rule = DropRule(distance, settings.reference, settings.alpha, settings.tolerance, has_ideal=False)
    return _judge(business.column, *_series(values, variances), rule)


def rise_since(
    values: ArrayLike, variances: ArrayLike, metric: Metric, settings: AlarmSettings
) -> int | None:
    """The alarm turned round: the position from which the metric has been clearly better, if it has."""

    def nearness(value: Floats) -> Floats:
        return np.asarray(-metric.distance(value))

    rule = DropRule(nearness, settings.reference, settings.alpha, settings.tolerance)
    return _judge(metric.name, *_series(values, variances), rule).since


def floor_breach(value: float, metric: Metric, floor: float) -> bool:
    """Whether one window's value is past the hard floor. An undefined value breaches nothing."""
    return bool(metric.distance(value) > metric.distance(floor))


def _series(values: ArrayLike, variances: ArrayLike) -> tuple[Floats, Floats]:
    try:
        x, v = np.array(values, dtype=float), np.asarray(variances, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The values and variances must be numbers: {error}.") from None
    if x.ndim != 1 or v.shape not in ((), x.shape):
        raise InputError(
            f"The values have shape {x.shape} and the variances {v.shape}.",
            "Give one value per window, and one variance per window or one for all.",
        )
    if (v < 0).any():
        raise InputError(f"A variance is {np.nanmin(v)}.", "Give each value's squared standard error.")
    # An unknown variance counts as none: the scatter between windows then stands in for it.
    return x, np.broadcast_to(np.where(np.isfinite(v), v, 0.0), x.shape)


def _judge(name: str, values: Floats, variances: Floats, rule: DropRule) -> Drop:
    defined = np.flatnonzero(np.isfinite(values))
    x = values[defined]
    alarms = np.zeros(len(values), dtype=bool)
    if len(x) < rule.reference:
        reason = f"Warming up: {name} has {len(x)} of the {rule.reference} windows that form its baseline."
        return Drop(name, False, None, np.nan, np.nan, reason, True, values, alarms)

    found = episodes(x, variances[defined], rule)
    healthy = np.ones(len(x), dtype=bool)
    for episode in found:
        alarms[defined[episode.raised] : None if episode.cleared is None else defined[episode.cleared]] = True
        healthy[episode.since : episode.cleared] = False
    before = float(x[healthy].mean())
    if not found or found[-1].cleared is not None:
        after = float(x[-_LATEST:].mean())
        reason = f"No drop: {name} is {number(after)} of late, against a baseline of {number(before)}."
        return Drop(name, False, None, before, after, reason, False, values, alarms)

    since = int(defined[found[-1].since])
    after = float(x[found[-1].since :].mean())
    reason = (
        f"{name} {'fell' if after < before else 'rose'} from {number(before)} to {number(after)} "
        f"over the last {len(values) - since} windows."
    )
    return Drop(name, True, since, before, after, reason, False, values, alarms)
