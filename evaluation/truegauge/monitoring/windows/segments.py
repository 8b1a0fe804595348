"""Scores by the values of a column, to show where the trouble is."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd

from truegauge.arrays import Ints
from truegauge.comparison.difference import harm
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.score import score_blocks
from truegauge.monitoring.records import Reading, Segment, Window
from truegauge.wording import number

_MOST_SEGMENTS = 12  # of one column in one window: the largest
RECENT, EARLIER = 4, 50  # windows that segments are compared over
_FEWEST_ROWS = 100  # in those recent windows, for a warning
_CHANCE = 0.001  # that any of them seems to have got worse, when none has


def segment_scores(
    metric: Metric, predictions: Predictions, windows: Ints, column: pd.Series
) -> list[tuple[int, Segment]]:
    """Each window's segments, from labelled rows and the window of each."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    keys = windows * len(values) + codes
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    sizes = np.diff(starts, append=len(order))
    window, code = np.divmod(keys[order[starts]], len(values))

    kept = pd.Series(sizes).groupby(window).rank(method="first", ascending=False).to_numpy() <= _MOST_SEGMENTS
    rows, sizes = order[np.repeat(kept, sizes)], sizes[kept]
    scores = score_blocks([metric], predictions.take(rows), np.cumsum(sizes) - sizes)[metric.name]
    names = {
        at: "(missing)" if pd.isna(values[at]) else str(values[at]) for at in np.unique(code[kept]).tolist()
    }
    return [
        (at, Segment(column=str(column.name), value=names[value], labelled=size, score=Reading.of(score)))
        for at, value, size, score in zip(
            window[kept].tolist(), code[kept].tolist(), sizes.tolist(), scores, strict=True
        )
    ]


class SegmentChange(NamedTuple):
    key: tuple[str, str]  # its column and value
    labelled: int
    before: float
    after: float
    variance: float  # of `after`
    loss: float
    noise: float  # the most loss that chance gives


def segment_changes(metric: Metric, before: Sequence[Window], now: Sequence[Window]) -> list[SegmentChange]:
    """What worsened most comes first, and a loss beyond chance before any other."""
    old, new, changes = _pooled(before), _pooled(now), []
    for key, (value, variance, labelled) in new.items():
        past, past_variance, _ = old.get(key, (np.nan, np.nan, 0))
        noise = -NormalDist().inv_cdf(_CHANCE / len(new)) * np.sqrt(variance + past_variance)
        loss = metric.shortfall(value, past)
        changes.append(SegmentChange(key, labelled, past, value, variance, loss, noise))
    return sorted(changes, key=lambda c: (c.loss > c.noise, np.nan_to_num(c.loss, nan=-np.inf)), reverse=True)


def harm_in_segments(metric: Metric, windows: Sequence[Window], but: str | None) -> str | None:
    """A sentence on the worst segment that has lost much more than its peers. Column `but` is left out."""
    latest = windows[-RECENT:]
    changes = segment_changes(metric, windows[:-RECENT], latest) if len(windows) >= 2 * RECENT else []
    for each in changes:
        peers = [other.loss for other in changes if other.key[0] == each.key[0] and other is not each]
        own_loss = each.loss - max(np.median(np.nan_to_num(peers or [each.loss])), 0)
        is_judged = each.key[0] != but and each.labelled >= _FEWEST_ROWS
        if is_judged and own_loss > max(each.noise, harm(metric, each.before, 0)):
            return (
                f"{metric.label} was {number(each.after)} where {' = '.join(each.key)} over windows "
                f"{latest[0].number} to {latest[-1].number}, against {number(each.before)} before."
            )
    return None


def _pooled(windows: Sequence[Window]) -> dict[tuple[str, str], tuple[float, float, int]]:
    """Each segment's value, variance and rows over several windows, weighted by rows."""
    found: dict[tuple[str, str], list[Segment]] = defaultdict(list)
    for window in windows:
        for segment in window.segments:
            found[segment.column, segment.value].append(segment)
    pooled = {}
    for key, segments in found.items():
        defined = [
            (s.score.value, s.score.variance, s.labelled) for s in segments if s.score.value is not None
        ]
        values, variances, rows = np.array(defined or [(np.nan, np.nan, 1)], dtype=float).T
        shares = rows / rows.sum()
        pooled[key] = (shares @ values, shares**2 @ variances, sum(segment.labelled for segment in segments))
    return pooled
