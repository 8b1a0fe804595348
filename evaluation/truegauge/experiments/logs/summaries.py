"""Metrics from rows that each sum up many units, as a warehouse query gives them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from truegauge.arrays import Floats
from truegauge.config.data import DataSettings
from truegauge.config.experiments import Measurement
from truegauge.data.columns import find_column
from truegauge.data.text import bad_cell
from truegauge.errors import InputError
from truegauge.experiments.inference.contrast import Summaries
from truegauge.experiments.logs.columns import read_numbers, read_total
from truegauge.experiments.logs.outcomes import Formula, LogMetric, parse_formula
from truegauge.experiments.logs.remarks import Remark
from truegauge.experiments.logs.units import Units

_MOST_UNITS = 1e13
_FEWEST_RUNNING_TOTALS = 7  # fewer rows may well rise by chance


def read_counts(frame: pd.DataFrame, name: str, reading: DataSettings) -> Floats:
    counts = read_numbers(frame, name, reading)
    bad = ~((counts >= 0) & (counts <= _MOST_UNITS) & (counts % 1 == 0))
    if bad.any():
        problem = "where a number of units is expected. Give a whole number, 0 or more."
        raise bad_cell(frame[find_column(frame, name)], bad, problem)
    return counts


@dataclass(frozen=True)
class SummedOutcomes:
    """Reads the metrics of a table of summaries, one at a time."""

    frame: pd.DataFrame
    units: Units
    settings: Measurement
    reading: DataSettings
    counts: Floats

    def read(self, metric: str) -> LogMetric:
        formula = self._formula(metric)
        values = read_total(self.frame, formula.top, self.reading)
        if metric in self.settings.variances:
            means = self._per_unit(values) if formula.bottom else values
            sample = self._means(np.where(self.counts > 0, means, np.nan), self.settings.variances[metric])
        else:
            sample = self._successes(values, formula)

        remarks = []
        unknown = int(self.counts[np.isnan(values)].sum())
        if unknown:
            sentence = f"{metric} is blank in the rows of {unknown:,} units, which are left out of it."
            remarks.append(Remark(f"{sentence} If a blank means 0, fill it in.", "blanks"))
        sizes = self.units.sizes.values()
        if not sample.binary and 0 < 2 * min(sizes) < max(sizes):
            sentence = (
                f"Summaries do not show whether {metric} is skewed. "
                "If it is, its interval may be too narrow with arms as unequal as these."
            )
            remarks.append(Remark(sentence))
        return LogMetric(metric, sample, remarks)

    def _formula(self, metric: str) -> Formula:
        formula = parse_formula(metric, self.frame.columns)
        assert self.settings.count is not None
        denominator = [find_column(self.frame, name) for name in formula.bottom]
        over_count = denominator in ([], [find_column(self.frame, self.settings.count)])
        if formula.per_unit or formula.quantile or not over_count:
            raise InputError(
                f"The metric {metric!r} needs the rows of single units, but with `count` a row sums up many.",
                "Name a column of successes, or a column of means together with `variance` (--variance).",
            )
        return formula

    def _per_unit(self, totals: Floats) -> Floats:
        return totals / np.where(self.counts > 0, self.counts, np.nan)

    def _successes(self, successes: Floats, formula: Formula) -> Summaries:
        bad = (successes < 0) | (successes > self.counts) | (successes % 1 > 0)
        if bad.any():
            raise bad_cell(
                self.frame[find_column(self.frame, formula.top[0])],
                bad,
                f"where a number of successes from 0 to {self.counts[bad][0]:,.0f} is expected. "
                "If it is a mean, name the column of its variance with `variance` (--variance).",
            )
        rates = self._per_unit(successes)
        return Summaries(self.counts, rates, successes * (1 - rates), binary=True)

    def _means(self, means: Floats, variance_column: str) -> Summaries:
        variances = read_numbers(self.frame, variance_column, self.reading)
        # SQL gives no variance for a single unit.
        variances = np.where(self.counts > 1, variances, 0.0)
        known = ~np.isnan(means)
        bad = known & ~(variances >= 0)
        if bad.any():
            problem = "where a variance is expected. A mean cannot be tested without one, of 0 or more."
            raise bad_cell(self.frame[find_column(self.frame, variance_column)], bad, problem)
        squares = variances * (self.counts - 1)
        return Summaries(self.counts, means, squares, _zeros_and_ones(self.counts * means, means, squares))


def _zeros_and_ones(totals: Floats, means: Floats, squares: Floats) -> bool:
    """Whether these are the summaries of a yes or no, which then gets the tests of proportions."""
    known = ~np.isnan(means)
    whole = np.allclose(totals[known], totals[known].round(), rtol=1e-12, atol=1e-9)
    return whole and np.allclose(squares[known], (totals * (1 - means))[known], rtol=1e-11, atol=0)


def counted_twice(units: Units, times: Floats | None) -> list[Remark]:
    """Rows are added up, so running totals and subtotals would count a unit several times."""
    assert units.weights is not None
    by_arm = []
    for members in units.arms.values():
        order = members if times is None else members[np.argsort(times[members], kind="stable")]
        by_arm.append(units.weights[order])
    if all(map(_only_rise, by_arm)):
        sentence = (
            "Each arm's counts only ever rise from row to row, as running totals do. Rows are added up, "
            "so if each includes the one before, keep only the latest."
        )
    elif all(len(counts) > 2 and 0 < 2 * counts.max() == counts.sum() for counts in by_arm):
        sentence = (
            "In each arm one row counts as many units as all the others, as a subtotal does. "
            "Rows are added up, so if it is one, leave it out."
        )
    else:
        return []
    return [Remark(sentence, "counted_twice")]


def _only_rise(counts: Floats) -> bool:
    steps = np.diff(counts)
    return bool((steps >= 0).all() and np.count_nonzero(steps) >= _FEWEST_RUNNING_TOTALS - 1)
