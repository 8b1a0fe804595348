"""The segments that a column makes of the tested rows."""

from truegauge.arrays import Ints
from truegauge.comparison.rates import GroupRates, group_rates
from truegauge.data.dataset import Dataset
from truegauge.data.segments import MOST_VALUES, segments_in
from truegauge.metrics.predictions import Predictions


def members_of(dataset: Dataset, rows: Ints, column: str) -> list[tuple[str, Ints]]:
    """The column's largest segments and one for the others, with their positions among these rows."""
    assert dataset.extra is not None
    values = dataset.extra[column].iloc[rows]
    if column in dataset.schema.categorical:
        values = values.astype("category")
    return segments_in(values, dataset.schema.decimal).pooled(most=MOST_VALUES).members()


def rates_of(dataset: Dataset, rows: Ints, predictions: Predictions) -> list[GroupRates]:
    """For each column of `segments`, where there are two classes."""
    columns = dataset.schema.segments if dataset.schema.task == "binary" and len(rows) else ()
    return [group_rates(name, predictions, members_of(dataset, rows, name)) for name in columns]
