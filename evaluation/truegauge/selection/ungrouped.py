"""Customers, patients and the like that have several rows each, where no `group` names them.

Shuffled splits test a model on the ones that it has learned, so it scores less on new ones.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from truegauge.arrays import Floats, Ints
from truegauge.config.validation import ValidationSettings
from truegauge.data.finding import Finding
from truegauge.selection.outcome import Selection
from truegauge.selection.trials import Contest
from truegauge.validation.plan import Plan, plan_for
from truegauge.wording import number

_FEWEST_VALUES = 30  # a column with fewer is a plain category, which new rows share
_FEWEST_ROWS_EACH = 1.3
_LARGEST_SHARE = 0.1  # of the rows. A commoner value is a default, such as 0 or "unknown"
_LEAST_LIKENESS = 0.1
_SURE = 4  # standard errors
_MOST_TRIED = 2
_ROWS_FOR_A_FIRST_LOOK, _MOST_ROWS_FOR_FOLDS = 2_000, 20_000
_MOST_LOST = 0.25  # of the gain over a constant guess


def ungrouped(selection: Selection, contest: Contest, guess: float) -> Iterator[Finding]:
    """Tests the winner on new values of the likeliest columns. `guess` is a constant guess's score."""
    rows, metric, estimate = contest.dataset, selection.metric, selection.estimate
    gain = metric.distance(guess) - metric.distance(estimate.value)
    if rows.groups is not None or rows.times is not None or not gain > 0:
        return
    target = 1.0 * (rows.y == np.bincount(rows.y).argmax()) if rows.schema.classes else rows.y
    columns = rows.every_column.select_dtypes(exclude=["datetime", "datetimetz"])
    likeness = pd.Series({name: _likeness(column, target) for name, column in columns.items()}, dtype=float)
    for name in likeness[likeness > _LEAST_LIKENESS].nlargest(_MOST_TRIED).index:
        plan = _plan_by(_units(columns[name]), contest)
        if len(rows) >= _ROWS_FOR_A_FIRST_LOOK:  # which spares the other fits, where little is lost
            first = _score(plan.first(1), selection, contest)
            if metric.shortfall(first, estimate.value) < _MOST_LOST * gain / 2:
                continue
        value = _score(plan, selection, contest)
        beyond_noise = value < estimate.low or value > estimate.high
        if beyond_noise and metric.shortfall(value, estimate.value) > _MOST_LOST * gain:
            each = columns[name].count() / columns[name].nunique()
            yield Finding(
                "ungrouped",
                f"Each value of {name!r} has about {each:.0f} rows, and the winner was tested on values that "
                f"it had learned. Its {metric.label} is {number(estimate.value)} on those, but "
                f"{number(value)} on new ones.",
                f"If it is to predict for new ones, name {name!r} as `group` (--group).",
            )
            return


def _units(column: pd.Series) -> Ints:
    """Numbers the values in sorted order. Each blank is a unit of its own."""
    codes, values = pd.factorize(column, sort=True)
    return np.asarray(np.where(codes < 0, len(values) + np.cumsum(codes < 0) - 1, codes))


def _likeness(column: pd.Series, target: Floats) -> float:
    """The share of the target's variance that the rows of one value have in common; 0 if not beyond chance.

    Each value is compared with the next, so a smooth effect, such as that of an age, does not count.
    """
    if column.dtype.kind == "f" and (column.dropna() % 1).any():
        return 0.0
    known = (column.map(column.value_counts()) <= _LARGEST_SHARE * len(column)).to_numpy()
    count = column[known].nunique()
    if count < _FEWEST_VALUES or known.sum() < max(_FEWEST_ROWS_EACH * count, len(column) / 2):
        return 0.0
    units, target = _units(column[known]), target[known]
    sizes = np.bincount(units)
    means = np.bincount(units, target) / sizes
    within = np.square(target - means[units]).sum() / (len(units) - count)
    noise = 1 / sizes[1:] + 1 / sizes[:-1]
    between = np.mean(np.diff(means) ** 2 / noise)
    chance = math.sqrt(3 / count + 2 / (len(units) - count))
    if between <= within * (1 + _SURE * chance):
        return 0.0
    return float((between - within) / np.mean(2 / noise) / target.var())


def _plan_by(units: Ints, contest: Contest) -> Plan:
    rows = contest.dataset
    technique = "kfold(5)" if len(rows) <= _MOST_ROWS_FOR_FOLDS else "holdout(0.8)"
    plan = plan_for(replace(rows, groups=units), ValidationSettings(technique=technique), contest.plan.seed)
    # Only the splits know the units. The fits must not, as the winner's did not.
    return replace(plan, resamples=replace(plan.resamples, groups=None), pooling=contest.plan.pooling)


def _score(plan: Plan, selection: Selection, contest: Contest) -> float:
    again = Contest(contest.dataset, plan, (selection.metric,), contest.settings, contest.out_of_time)
    return again.validate(selection.winner.recipe)[selection.metric.name].value
