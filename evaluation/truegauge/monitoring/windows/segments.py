"""Scores by the values of a column, to show where the trouble is."""

import numpy as np
import pandas as pd

from truegauge.arrays import Ints
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.registry import Metric
from truegauge.metrics.score import score_blocks
from truegauge.monitoring.records import Reading, Segment

_MOST_SEGMENTS = 12  # of one column in one window: the largest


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
