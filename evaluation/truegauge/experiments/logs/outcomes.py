"""A metric for every unit, by a formula such as `a/b` or `sum(a)`, from the rows of a log or from events."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, pick
from truegauge.config.data import DataSettings
from truegauge.config.experiments import Criteria
from truegauge.data.columns import find_column
from truegauge.errors import InputError
from truegauge.experiments.inference.contrast import AnySample, UnitSample
from truegauge.experiments.inference.quantiles import Values
from truegauge.experiments.logs.columns import read_total
from truegauge.experiments.logs.covariates import Covariates
from truegauge.experiments.logs.remarks import Remark
from truegauge.experiments.logs.units import Units

_PER_UNIT = "sum|mean|max"
_QUANTILE = r"median|p\d+(?:\.\d+)?"

# A log of summaries gives itself away by few rows with large denominators.
_MOST_SUMMED_ROWS = 500
_FEWEST_PER_SUMMED_ROW = 20


@dataclass(frozen=True)
class Formula:
    top: tuple[str, ...]  # columns to add up
    bottom: tuple[str, ...] = ()
    per_unit: str | None = None
    quantile: float | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return self.top + self.bottom


def columns_of(*metrics: str | None) -> list[str]:
    """The columns that these names and formulas seem to use, for reading no more of a file than that."""
    between_names = rf"\b(?:{_PER_UNIT}|{_QUANTILE})\(|[/+)]|(?<![^/])\("
    names = [name for metric in metrics if metric for name in re.split(between_names, metric)]
    return list(dict.fromkeys(name.strip() for name in names if name.strip()))


def parse_formula(text: str, columns: Iterable[object]) -> Formula:
    """A name among `columns`, such as "km/h", is that column and not a formula."""
    known = {str(column).strip().casefold() for column in columns}

    def terms(part: str) -> tuple[str, ...]:
        part = part.strip()
        if part.casefold() in known:
            return (part,)
        inner = part[1:-1] if part.startswith("(") and part.endswith(")") else part
        names = tuple(name.strip() for name in inner.split("+"))
        if not all(names) or (len(names) > 1 and inner == part and "/" in text):
            raise InputError(
                f"Cannot read the metric {text!r}.",
                "Write a, a/b, a/(a+b), sum(a), mean(a), max(a), median(a) or p90(a).",
            )
        return names

    if text.strip().casefold() in known:
        return Formula((text.strip(),))
    quantile = re.fullmatch(rf"\s*({_QUANTILE})\((.+)\)\s*", text)
    if quantile:
        inner = parse_formula(quantile[2], known)
        if inner.bottom or inner.quantile:
            raise InputError(
                f"Cannot read the metric {text!r}.",
                "A quantile is of a column, as in p90(a), or of one value for each unit, as in p90(sum(a)).",
            )
        return replace(inner, quantile=_level(quantile[1], text))
    per_unit = re.fullmatch(rf"\s*({_PER_UNIT})\(([^/]+)\)\s*", text)
    if per_unit:
        return Formula(terms(per_unit[2]), per_unit=per_unit[1])
    top, slash, bottom = text.partition("/")
    return Formula(terms(top), terms(bottom) if slash else ())


def _level(function: str, metric: str) -> float:
    if function == "median":
        return 0.5
    percent = float(function.removeprefix("p"))
    if not 0 < percent < 100:
        raise InputError(
            f"The metric {metric!r} asks for percentile {percent:g}.",
            "Give one between 0 and 100, such as p90 or p99.9.",
        )
    return percent / 100


@dataclass(frozen=True)
class LogMetric:
    """One metric of a log."""

    name: str
    sample: AnySample
    remarks: list[Remark]
    among: Callable[[Array], AnySample] | None = None  # from a mask of rows, where a unit has several
    accumulates: bool = False  # it grows with the time that a unit has had


@dataclass(frozen=True)
class Outcomes:
    """Reads a log's metrics one at a time, so that only one is in memory."""

    frame: pd.DataFrame
    units: Units
    criteria: Criteria
    reading: DataSettings
    covariates: Covariates | None = None
    events: bool = False  # the rows are events, and a unit without any has 0

    def read(self, metric: str) -> LogMetric:
        formula = self._formula(metric)
        top, bottom, blank = self._rows(metric, formula)
        whole = self._combine(formula, self.units, top, bottom)
        # Among events, a blank marks an event of another kind.
        remarks = [] if self.events else _blank_remarks(metric, formula, top, blank)
        remarks += self._remarks(metric, formula, whole)

        limit, covariate = np.inf, None
        if isinstance(whole, UnitSample):
            # A guardrail is there to catch the few units that suffer, which a cap would hide.
            if self.criteria.cap is not None and metric not in self.criteria.guardrails:
                limit = _limit(whole, self.criteria.cap)
                whole, capped = _cap(whole, limit)
                if capped:
                    remarks.append(Remark(f"{metric} is capped for {capped:,} units."))
            if self.covariates is not None:
                whole = self.covariates.explain(whole)
                covariate = whole.covariate
        of_row = self.units.of_row
        if of_row is None:
            return LogMetric(metric, whole, remarks)

        def among(rows: Array) -> AnySample:
            units = replace(self.units, of_row=of_row[rows])
            part = self._combine(formula, units, top[rows], pick(bottom, rows))
            if isinstance(part, Values):
                return part
            return replace(_cap(part, limit)[0], covariate=covariate)

        return LogMetric(metric, whole, remarks, among, accumulates=formula.per_unit in ("sum", "max"))

    def _formula(self, metric: str) -> Formula:
        formula = parse_formula(metric, self.frame.columns)
        used = {find_column(self.frame, name) for name in formula.columns}
        for name in self.criteria.covariates:
            if not self.events and find_column(self.frame, name) in used:
                raise InputError(
                    f"The covariate {name!r} is part of the metric {metric!r}.",
                    "Choose a column that was measured before the experiment began.",
                )
        if self.events and formula == Formula(formula.top):
            return replace(formula, per_unit="sum")
        return formula

    def _rows(self, metric: str, formula: Formula) -> tuple[Floats, Floats | None, Array]:
        """Each row's numerator and denominator, and which rows are blank. Those add to neither."""
        top = read_total(self.frame, formula.top, self.reading)
        if not formula.bottom:
            return top, None, np.isnan(top)
        bottom = read_total(self.frame, formula.bottom, self.reading)
        if (bottom < 0).any():
            raise InputError(
                f"The denominator of {metric!r} holds {np.nanmin(bottom):g}.", "It must be 0 or more."
            )
        blank = np.isnan(top) | np.isnan(bottom)
        if blank.any():
            top, bottom = np.where(blank, np.nan, top), np.where(blank, np.nan, bottom)
        return top, bottom, blank

    def _combine(
        self, formula: Formula, units: Units, top: Floats, bottom: Floats | None
    ) -> UnitSample | Values:
        """Each unit's value, from those of its rows."""
        if formula.per_unit is not None:
            values = self._per_unit(formula.per_unit, units, top)
            return UnitSample(values) if formula.quantile is None else Values(formula.quantile, values)
        if formula.quantile is not None:
            return Values(formula.quantile, top, units.of_row, units.count)
        if bottom is not None:
            return UnitSample(units.total(top), units.total(bottom))
        if units.of_row is None:
            return UnitSample(top)
        totals, rows = units.total(top), units.total(1.0 - np.isnan(top))
        if (rows[units.assigned] > 1).any():
            return UnitSample(totals, rows)
        return UnitSample(np.where(rows == 0, np.nan, totals))

    def _per_unit(self, function: str, units: Units, values: Floats) -> Floats:
        if function == "sum":
            return units.total(values)
        if function == "mean":
            return units.mean(values)
        largest = units.extreme(values, np.fmax)
        return np.nan_to_num(largest) if self.events else largest

    def _remarks(self, metric: str, formula: Formula, sample: UnitSample | Values) -> list[Remark]:
        if isinstance(sample, Values):
            if self.covariates is None and self.criteria.cap is None:
                return []
            return [Remark(f"{metric} is a quantile, so neither a covariate nor a cap applies to it.")]
        if sample.bottom is not None and not formula.bottom:
            return [Remark(f"{metric} is a mean per row. For each unit's total, write sum({metric}).")]
        if self.events and formula.per_unit == "mean":
            return [Remark(f"{metric} leaves out the units that have no event.")]
        if self.criteria.unit is None and _looks_summed(sample, self.units):
            sentence = (
                f"Each row counts as one unit, but those of {metric} look like totals. If they sum up many "
                "units, name the column that counts those with `count` (--count), and the successes as "
                "the metric. If each is one unit, say so with `unit` (--unit)."
            )
            return [Remark(sentence, "summed_rows")]
        return []


def _looks_summed(sample: UnitSample, units: Units) -> bool:
    rows = max(units.sizes.values())
    if rows == 1:
        return True
    if sample.bottom is None or rows > _MOST_SUMMED_ROWS:
        return False
    whole = not (sample.top % 1).any() and not (sample.bottom % 1).any()
    shares = bool(((sample.top >= 0) & (sample.top <= sample.bottom)).all())
    return whole and shares and float(sample.bottom.mean()) >= _FEWEST_PER_SUMMED_ROW


def _blank_remarks(metric: str, formula: Formula, top: Floats, blank: Array) -> list[Remark]:
    if not blank.any():
        return []
    counted = f"{metric} is blank in {blank.sum():,} of {len(blank):,} rows"
    if formula.per_unit == "sum":
        return [Remark(f"{counted}, which add nothing to it.")]
    total = f"sum({'+'.join(formula.top)})"
    if formula.bottom or formula.quantile:
        hint = "fill it in"
    elif formula.per_unit:
        hint = f"fill it in, or write {total} for each unit's total"
    else:
        hint = f"write {total}"
    sentence = f"{counted}, which are left out of it. If a blank means 0, {hint}."
    only_successes = not blank.all() and bool((top[~blank] == 1).all())
    return [Remark(sentence, "blanks" if only_successes else None)]


def _limit(sample: UnitSample, quantile: float) -> float:
    """One limit for all arms, on each unit's own ratio. Zeros do not count: revenue is mostly zeros."""
    sizes = _sizes(sample)
    counted = sizes[sizes > 0]
    return float(np.quantile(counted, quantile)) if len(counted) else np.inf


def _cap(sample: UnitSample, limit: float) -> tuple[UnitSample, int]:
    """The sample within the limit, and the number of units that were beyond it."""
    if np.isinf(limit):
        return sample, 0
    sizes = _sizes(sample)
    beyond = sizes > limit * (1 + 1e-12)
    scale = 1.0 if sample.bottom is None else sample.bottom[beyond]
    top = sample.top.copy()
    top[beyond] = np.sign(top[beyond]) * limit * scale
    return replace(sample, top=top), int(beyond.sum())


def _sizes(sample: UnitSample) -> Floats:
    """How far each unit's own value is from 0."""
    sizes = np.abs(sample.top)
    if sample.bottom is None:
        return sizes
    ratios: Floats = np.divide(sizes, sample.bottom, out=np.zeros(len(sizes)), where=sample.bottom > 0)
    return ratios
