"""The segments that a column makes of the tested rows."""

import numpy as np
import pandas as pd

from truegauge.arrays import Ints
from truegauge.comparison.rates import GroupRates, group_rates
from truegauge.data.dataset import Dataset
from truegauge.data.numbers import parse_numbers
from truegauge.metrics.predictions import Predictions
from truegauge.wording import number

MOST_SEGMENTS = 12


def members_of(dataset: Dataset, rows: Ints, column: str) -> list[tuple[str, Ints]]:
    """The column's commonest values, or each quarter of a number, with their positions among these rows."""
    assert dataset.extra is not None
    values = dataset.extra[column].iloc[rows].reset_index(drop=True)
    names = values.value_counts().index
    if len(names) > MOST_SEGMENTS and column not in dataset.schema.categorical:
        numbers, unreadable = parse_numbers(values, dataset.schema.decimal)
        if not unreadable.any():
            ends = np.unique(np.nanquantile(numbers, [0.25, 0.5, 0.75, 1], method="lower"))
            quarter = pd.Series(numbers).groupby(np.searchsorted(ends, numbers))
            spans = quarter.min().map(number) + " to " + quarter.max().map(number)
            values, names = quarter.ngroup().map(spans).where(~np.isnan(numbers)), spans[: len(ends)]
    kept = list(names[:MOST_SEGMENTS])
    members = [(name, values == name) for name in kept]
    members += [("(all others)", values.notna() & ~values.isin(kept)), ("(missing)", values.isna())]
    return [(name, np.flatnonzero(mask)) for name, mask in members if mask.any()]


def rates_of(dataset: Dataset, rows: Ints, predictions: Predictions) -> list[GroupRates]:
    """For each column of `segments`, where there are two classes."""
    columns = dataset.schema.segments if dataset.schema.task == "binary" and len(rows) else ()
    return [group_rates(name, predictions, members_of(dataset, rows, name)) for name in columns]
