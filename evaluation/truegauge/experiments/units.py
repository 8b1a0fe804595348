"""From the rows of a log to one observation per unit, since units are what was randomised."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, Ints
from truegauge.config.data import DataSettings
from truegauge.data.columns import find_column
from truegauge.data.numbers import as_numbers, decimal_mark
from truegauge.data.text import as_text, bad_cell, label_key
from truegauge.errors import InputError, unknown_name
from truegauge.experiments.contrast import Sample
from truegauge.experiments.formula import parse_formula

PLAIN = DataSettings()  # nothing is said about decimal marks, dates or words for "missing"

_MOST_ARMS = 50
_IDS_AT_ONCE = 100_000
_LARGEST_VALUE = 1e90  # its cube must be a float


@dataclass(frozen=True)
class Units:
    arms: dict[str, Ints]  # each arm's units, by position; the control comes first
    of_row: Ints | None  # each row's unit; None when every row is a unit of its own
    count: int  # positions in all, with those of units that are left out
    excluded: int  # units seen in several arms
    blank_rows: int  # rows without an arm or a unit id

    @property
    def sizes(self) -> dict[str, int]:
        return {arm: len(members) for arm, members in self.arms.items()}

    def total(self, values: Floats) -> Floats:
        """Sums per unit; blanks add nothing."""
        filled = np.where(np.isnan(values), 0.0, values)
        totals: Array = filled if self.of_row is None else np.bincount(self.of_row, filled, self.count)
        return totals

    def mean(self, values: Floats) -> Floats:
        """Means per unit; NaN for one with nothing but blanks."""
        if self.of_row is None:
            return values
        with np.errstate(invalid="ignore"):
            return self.total(values) / self.total(1.0 - np.isnan(values))

    def extreme(self, values: Floats, pick: np.ufunc) -> Floats:
        """np.fmin or np.fmax per unit."""
        if self.of_row is None:
            return values
        found = np.full(self.count, np.nan)
        pick.at(found, self.of_row, values)
        return found


def find_units(
    arms: pd.Series, ids: pd.Series | None, control: str, planned: Collection[str] | None
) -> Units:
    arm_of, names = _arm_codes(arms, control, planned)
    blank = arm_of < 0
    of_row, excluded = None, 0
    if ids is not None:
        codes, distinct = pd.factorize(ids if pd.api.types.is_numeric_dtype(ids) else _hashed(ids))
        blank |= codes < 0
        arm_of[blank] = -1
        if len(distinct) < len(ids):
            # Blank rows share one spare position, which belongs to no arm.
            of_row = np.where(blank, len(distinct), codes)
            arm_of_row, arm_of = arm_of, np.full(len(distinct) + 1, -1, dtype=np.int8)
            arm_of[of_row] = arm_of_row
            mixed = np.unique(of_row[arm_of[of_row] != arm_of_row])
            arm_of[mixed], excluded = -1, len(mixed)
    members = {name: np.flatnonzero(arm_of == code) for code, name in enumerate(names)}
    return Units(members, of_row, len(arm_of), excluded, int(blank.sum()))


def _hashed(ids: pd.Series) -> pd.Series:
    """64 bits for each id, since a table of ten million distinct texts would take a gigabyte."""
    hashes, blank = np.empty(len(ids), np.uint64), np.empty(len(ids), bool)
    for start in range(0, len(ids), _IDS_AT_ONCE):
        part = slice(start, start + _IDS_AT_ONCE)
        text = as_text(ids.iloc[part])
        blank[part] = text.isna()
        hashes[part] = pd.util.hash_array(text.to_numpy(dtype=object, na_value=""), categorize=False)
    return pd.Series(pd.arrays.IntegerArray(hashes, blank), copy=False)


def _arm_codes(arms: pd.Series, control: str, planned: Collection[str] | None) -> tuple[Array, list[str]]:
    codes, distinct = pd.factorize(arms)
    if len(distinct) > _MOST_ARMS:
        raise InputError(
            f"The column {arms.name!r} holds {len(distinct):,} values, and a test has at most "
            f"{_MOST_ARMS} arms. Name the column that holds each row's arm."
        )
    # Spellings that differ only in case or spacing are one arm, named as the user names it.
    named = [control, *(planned or ())]
    spelled = {label_key(name): name for name in named}
    labels = [
        None if pd.isna(label) else label if label in named else spelled.setdefault(label_key(label), label)
        for label in as_text(pd.Series(distinct))
    ]
    seen = {label for label in labels if label is not None}
    names = sorted(seen if planned is None else planned, key=lambda name: (name != control, name))
    if not names:
        raise InputError(f"The column {arms.name!r} is blank. Name the column that holds each row's arm.")
    if control not in names:
        raise unknown_name("control arm", control, names)
    if unplanned := sorted(seen.difference(names)):
        raise InputError(
            f"The log has the arm {unplanned[0]!r}, but the split names only {', '.join(names)}. "
            "Give every arm a share, spelled as in the log."
        )
    if len(names) < 2:
        raise InputError(f"The column {arms.name!r} holds only {control!r}. A test needs a second arm.")
    positions = [-1 if label is None else names.index(label) for label in labels]
    return np.array([*positions, -1], dtype=np.int8)[codes], names


def read_numbers(frame: pd.DataFrame, name: str, reading: DataSettings) -> Floats:
    column = frame[find_column(frame, name)]
    decimal = reading.decimal or decimal_mark(other for _, other in frame.items())
    values = as_numbers(column, decimal, missing=reading.missing)
    if (huge := (values > _LARGEST_VALUE) | (values < -_LARGEST_VALUE)).any():
        raise bad_cell(column, huge, "which is too large to average. Correct it or leave it blank.")
    return values


def read_covariate(frame: pd.DataFrame, name: str, units: Units, reading: DataSettings) -> Floats:
    """Each unit's mean. A unit without one, such as a new user, gets the overall mean."""
    means = units.mean(read_numbers(frame, name, reading))
    blank = np.isnan(means)
    return np.where(blank, 0 if blank.all() else np.nanmean(means), means)


def read_metric(
    frame: pd.DataFrame, metric: str, units: Units, *, cap: float | None, reading: DataSettings
) -> tuple[Sample, list[str]]:
    """A metric for every unit (NaN where it has none), and notes on what was done to get it."""
    formula = parse_formula(metric, frame.columns)

    def add(names: tuple[str, ...]) -> Floats:
        first, *others = (read_numbers(frame, name, reading) for name in names)
        return sum(others, first)

    top = add(formula.top)
    bottom = add(formula.bottom) if formula.bottom else None
    if bottom is not None and (bottom < 0).any():
        raise InputError(f"The denominator of {metric!r} holds {np.nanmin(bottom):g}. It must be 0 or more.")
    blank = np.isnan(top) if bottom is None else np.isnan(top + bottom)
    notes = []
    if blank.any():
        fate = "add nothing to it" if formula.per_unit == "sum" else "are left out of it"
        plain = bottom is None and formula.per_unit is None
        hint = f" If a blank means 0, write sum({metric})." if plain else ""
        notes.append(f"{metric} is blank in {blank.sum():,} of {len(blank):,} rows, which {fate}.{hint}")

    if formula.per_unit == "sum":
        top = units.total(top)
    elif formula.per_unit == "mean":
        top = units.mean(top)
    elif formula.per_unit == "max":
        top = units.extreme(top, np.fmax)
    elif bottom is not None:
        top, bottom = (units.total(np.where(blank, 0.0, values)) for values in (top, bottom))
    elif units.of_row is not None:
        top, rows = units.total(top), units.total((~blank).astype(float))
        if any((rows[members] > 1).any() for members in units.arms.values()):
            bottom = rows
            notes.append(f"{metric} is a mean per row. For each unit's total, write sum({metric}).")
        else:
            top[rows == 0] = np.nan

    if cap is not None:
        top, capped = _cap(top, bottom, cap)
        notes += [f"{metric} is capped for {capped:,} units."] if capped else []
    return Sample(top, bottom), notes


def _cap(top: Floats, bottom: Floats | None, quantile: float) -> tuple[Floats, int]:
    """One limit for all arms, on each unit's own ratio. Zeros do not count: revenue is mostly zeros."""
    counted = (np.abs(top) > 0) if bottom is None else (top != 0) & (bottom > 0)
    if not counted.any():
        return top, 0
    scale = 1.0 if bottom is None else bottom[counted]
    limit = np.quantile(np.abs(top[counted]) / scale, quantile) * scale
    capped = top.copy()
    capped[counted] = np.clip(top[counted], -limit, limit)
    return capped, int(np.sum(np.abs(top[counted]) > limit * (1 + 1e-12)))
