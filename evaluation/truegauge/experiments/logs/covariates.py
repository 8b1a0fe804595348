"""Columns from before the experiment, which explain part of a metric's spread."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy

from truegauge.arrays import Floats
from truegauge.config.data import DataSettings
from truegauge.data.columns import find_column
from truegauge.data.segments import Categories, categories_in
from truegauge.errors import InputError
from truegauge.experiments.inference.contrast import UnitSample, contrast
from truegauge.experiments.inference.rules import Fixed
from truegauge.experiments.inference.sample_ratio import LEVEL, check_association
from truegauge.experiments.logs.columns import holds_numbers, holds_truths, read_numbers
from truegauge.experiments.logs.remarks import Remark
from truegauge.experiments.logs.units import Units

# Each category takes up a little of the effect too, so the small ones are pooled.
_MOST_CATEGORIES = 50
_FEWEST_IN_CATEGORY = 30


@dataclass(frozen=True)
class Covariates:
    """One entry per unit."""

    units: Units
    numeric: dict[str, Floats]
    categorical: dict[str, Categories]

    @property
    def terms(self) -> int:
        """The coefficients that `explain` fits, besides the mean."""
        categories = [np.count_nonzero(np.bincount(each.codes)) for each in self.categorical.values()]
        return len(self.numeric) + int(sum(categories)) - len(categories)

    def explain(self, sample: UnitSample) -> UnitSample:
        """The sample with one covariate: the least-squares prediction of its values from all of them.

        The fit does not see the arms, so it cannot make up a difference between them.
        """
        if len(self.numeric) == 1 and not self.categorical:
            return replace(sample, covariate=next(iter(self.numeric.values())))
        known = np.flatnonzero(self.units.assigned & ~np.isnan(sample.top))
        fitted = sample.take(known)
        if not fitted.support:
            return sample
        everyone = self._matrix()
        predictors = everyone[known]
        products = (predictors.T @ predictors).toarray()
        slopes = np.linalg.lstsq(products, predictors.T @ fitted.residuals(fitted.value), rcond=1e-12)[0]
        return replace(sample, covariate=everyone @ slopes)

    def _matrix(self) -> "scipy.sparse.csr_array":
        count = self.units.count
        scaled = [(values - values.mean()) / (values.std() or 1) for values in self.numeric.values()]
        blocks = [scipy.sparse.csr_array(np.column_stack([np.ones(count), *scaled]))]
        for each in self.categorical.values():
            entries = np.ones(count), each.codes, np.arange(count + 1)
            blocks.append(scipy.sparse.csr_array(entries, shape=(count, len(each.labels))))
        return scipy.sparse.hstack(blocks, format="csr")

    def imbalances(self) -> list[Remark]:
        names = [name for name, values in self.numeric.items() if self._means_differ(values)]
        for name, each in self.categorical.items():
            found = check_association(self.units.tally(each.codes, len(each.labels)))
            if found and found.p_value < LEVEL:
                names.append(name)
        advice = "If the experiment can affect it, the adjusted effects are wrong: leave it out."
        return [
            Remark(f"The covariate {name} differs between the arms (p < {LEVEL}). {advice}", "covariate")
            for name in names
        ]

    def _means_differ(self, values: Floats) -> bool:
        control, *others = (UnitSample(values[members]) for members in self.units.arms.values())
        for other in others:
            found = contrast(control, other)
            critical = Fixed(LEVEL / len(others)).critical(found.df, 0)
            if not found.reason and abs(found.change) > critical * math.sqrt(found.variance):
                return True
        return False


def read_covariates(
    frame: pd.DataFrame,
    names: Sequence[str],
    units: Units,
    reading: DataSettings,
    times: Floats | None = None,
) -> Covariates | None:
    """A unit's number is the mean of its rows, and its category is that of its first row."""
    if not names:
        return None
    numeric, categorical = {}, {}
    for name in names:
        column = frame[find_column(frame, name)]
        if column.dtype.kind == "M":
            raise InputError(f"The covariate {name!r} holds times.", "Give a number, such as an age in days.")
        if holds_numbers(column, reading) or holds_truths(column, reading):
            numeric[name] = _filled(units.mean(read_numbers(frame, name, reading)))
        else:
            rows = categories_in(column, reading.missing)
            each = replace(rows, codes=units.first(rows.codes, times))
            categorical[name] = each.pooled(most=_MOST_CATEGORIES, fewest=_FEWEST_IN_CATEGORY)
    return Covariates(units, numeric, categorical)


def _filled(means: Floats) -> Floats:
    """A unit without a value, such as a new user, gets the overall mean."""
    blank = np.isnan(means)
    return np.where(blank, 0 if blank.all() else np.nanmean(means), means)
