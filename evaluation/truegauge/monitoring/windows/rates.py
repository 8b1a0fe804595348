"""Rates by group in production: tallied for each window, and added up for the page."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from truegauge.arrays import Ints
from truegauge.comparison.rates import GroupRates, from_tallies, tally
from truegauge.metrics.predictions import Predictions
from truegauge.monitoring.records import GroupTally, Window

MOST_GROUPS = 20  # of one column in one window: the largest


def group_tallies(
    predictions: Predictions, windows: Ints, column: pd.Series
) -> Iterator[tuple[int, GroupTally]]:
    """Each window's tallies, from all rows and the window of each. The truth is NaN without a label."""
    codes, values = pd.factorize(column.fillna("(missing)"))
    cells, keys = pd.factorize(windows * len(values) + codes, sort=True)
    tallies, sizes = tally(predictions, cells, len(keys)), np.bincount(cells)
    if predictions.chances is not None:  # the selection rate is known of every row
        tallies[:, 0] = tally(predictions.without_chances(), cells, len(keys))[:, 0]
    window, code = np.divmod(keys, len(values))
    kept = pd.Series(sizes).groupby(window).rank(method="first", ascending=False) <= MOST_GROUPS
    for at in np.flatnonzero(kept):
        value, sums = str(values[code[at]]), tallies[at].tolist()
        yield int(window[at]), GroupTally(column=str(column.name), value=value, rows=sizes[at], sums=sums)


def pooled_rates(windows: Sequence[Window]) -> Iterator[GroupRates]:
    columns: dict[str, dict[str, list[GroupTally]]] = {}
    for each in (each for window in windows for each in window.tallies):
        columns.setdefault(each.column, {}).setdefault(each.value, []).append(each)
    for column, by_value in columns.items():
        values = sorted(by_value)
        rows = {value: sum(each.rows for each in by_value[value]) for value in values}
        sums = [np.sum([each.sums for each in by_value[value]], axis=0) for value in values]
        yield from_tallies(column, rows, np.array(sums))
