"""A number that rises or falls with time: when the candidate `trend` competes, and when the winner lags."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from truegauge.data.dataset import Dataset
from truegauge.data.finding import Finding
from truegauge.models.learners.trend import on_a_line
from truegauge.selection.outcome import Selection
from truegauge.validation.outcome import Validation
from truegauge.wording import number, percent

_SURE = 4  # standard errors
_IN_ORDER = 0.99  # the rank correlation of a date with the rows' times, from which it stands for them
_MOST_LAG = 0.25  # its share of the squared error
_FEWEST_TESTED = 30


def time_column(dataset: Dataset) -> str | None:
    """The column that holds the rows' time. A Python caller gives times apart, so a date may stand in."""
    if dataset.times is None:
        return None
    cells, order = dataset.every_column, pd.Series(dataset.times).rank()
    spare = [each for each in dataset.schema.spare if each.name in cells and cells[each.name].nunique() > 1]
    named = [each.name for each in spare if each.reason == "time"]
    dates = (each.name for each in spare if each.kind == "date")
    in_order = (name for name in dates if cells[name].rank().corr(order) > _IN_ORDER)
    return named[0] if named else next(in_order, None)


def has_trend(dataset: Dataset, allowed: Collection[str] | None) -> bool:
    """Whether a numeric target moves with a time column that candidates may use."""
    name = None if dataset.schema.classes else time_column(dataset)
    if name is None or (allowed is not None and name not in allowed):
        return False
    correlation = pd.Series(on_a_line(dataset.every_column[name])).corr(pd.Series(dataset.y))
    return bool(abs(correlation) * np.sqrt(len(dataset)) > _SURE)


def lagging(selection: Selection, validation: Validation) -> Iterator[Finding]:
    """`validation` is the winner's. It lags if it errs to one side in every block of later rows."""
    if selection.dataset.schema.classes or selection.dataset.times is None:
        return
    if isinstance(selection.metric.trains_on, float):  # a quantile errs to one side by design
        return
    blocks = [block for _, block in validation.out_of_sample if len(block)]
    sides = {np.sign(np.mean(block.truth - block.predicted)) for block in blocks}
    tested = validation.out_of_sample.predictions
    if len(sides) != 1 or len(tested) < _FEWEST_TESTED:
        return
    errors = tested.truth - tested.predicted
    lag, squared = np.average([errors, errors**2], axis=1, weights=tested.weights)
    if lag**2 > _MOST_LAG * squared:
        yield Finding(
            "trend",
            f"{selection.dataset.schema.target!r} {'rises' if lag > 0 else 'falls'} with time, and the "
            f"winner does not keep up. On later rows it is too {'low' if lag > 0 else 'high'} by "
            f"{number(abs(lag))} on average, which makes {percent(lag**2 / squared)} of its squared error.",
            "Add a recent value of the target as a feature, or predict its change. The candidate `trend` "
            "follows a straight line, if the time is among its columns.",
        )
