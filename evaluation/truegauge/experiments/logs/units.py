"""From the rows of a log to one observation per unit, since units are what was randomised."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, Ints, pick
from truegauge.data.text import as_text, label_key
from truegauge.errors import InputError, unknown_name

_MOST_ARMS = 50
_IDS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Units:
    arms: dict[str, Ints]  # each arm's units, by position; the control comes first
    of_row: Ints | None  # each row's unit; None when every row is a unit of its own
    count: int  # positions in all, with those of units that are left out
    excluded: int  # units seen in several arms
    blank_rows: int  # rows without an arm or a unit id
    weights: Floats | None = None  # in a table of summaries, the units that each position stands for

    @property
    def sizes(self) -> dict[str, int]:
        return self.sizes_of(self.arms)

    @property
    def assigned(self) -> Array:
        """Whether each position is in an arm."""
        assigned = np.zeros(self.count, dtype=bool)
        for members in self.arms.values():
            assigned[members] = True
        return assigned

    def sizes_of(self, arms: dict[str, Ints]) -> dict[str, int]:
        """The units in these parts of the arms."""
        if self.weights is None:
            return {arm: len(members) for arm, members in arms.items()}
        return {arm: int(self.weights[members].sum()) for arm, members in arms.items()}

    def tally(self, codes: Array, groups: int) -> Floats:
        """The units of each arm (rows) in each group (columns), given each position's group or -1."""
        table = []
        for members in self.arms.values():
            weights = pick(self.weights, members)
            table.append(np.bincount(codes[members] + 1, weights, groups + 1)[1:])
        return np.array(table, dtype=float)

    def total(self, values: Floats) -> Floats:
        """Sums per unit; blanks add nothing."""
        blank = np.isnan(values)
        if blank.any():
            values = np.where(blank, 0.0, values)
        if self.of_row is None:
            return values
        return np.bincount(self.of_row, values, self.count).astype(float, copy=False)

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

    def first(self, values: Array, times: Floats | None) -> Array:
        """The value in each unit's earliest row; among equals or without times, the first in the log."""
        if self.of_row is None:
            return values
        rows = np.arange(len(values))
        if times is not None:
            earliest = self.extreme(times, np.fmin)[self.of_row]
            rows = rows[(times == earliest) | np.isnan(earliest)]
        first = np.full(self.count, len(values) - 1)
        np.minimum.at(first, self.of_row[rows], rows)
        return np.take(values, first)


def find_units(
    arms: pd.Series, ids: pd.Series | None, control: str, planned: Collection[str] | None
) -> Units:
    return _group_rows(*_arm_codes(arms, control, planned), ids)


def ungrouped_units(rows: int, ids: pd.Series | None) -> Units:
    """The units of a log that has no arms."""
    return _group_rows(np.zeros(rows, dtype=np.int8), ["all"], ids)


def _group_rows(arm_of: Array, names: Sequence[str], ids: pd.Series | None) -> Units:
    blank = arm_of < 0
    of_row, excluded = None, 0
    if ids is not None:
        codes, distinct = pd.factorize(ids if pd.api.types.is_numeric_dtype(ids) else hashed(ids))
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


def hashed(ids: pd.Series) -> pd.Series:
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
            f"The column {arms.name!r} holds {len(distinct):,} values, and a test has at most {_MOST_ARMS} "
            "arms.",
            "Name the column that holds each row's arm.",
        )
    # Spellings that differ only in case or spacing are one arm, named as the user names it.
    named = [control, *(planned or ())]
    spelled = {label_key(name): name for name in named}

    def arm_named(label: str) -> str:
        return label if label in named else spelled.setdefault(label_key(label), label)

    labels = [None if pd.isna(label) else arm_named(label) for label in as_text(pd.Series(distinct))]
    seen = {label for label in labels if label is not None}
    names = sorted(seen if planned is None else planned, key=lambda name: (name != control, name))
    if not names:
        raise InputError(f"The column {arms.name!r} is blank.", "Name the column that holds each row's arm.")
    if control not in names:
        raise unknown_name("control arm", control, names)
    if unplanned := sorted(seen.difference(names)):
        raise InputError(
            f"The log has the arm {unplanned[0]!r}, but the split names only {', '.join(names)}.",
            "Give every arm a share, spelled as in the log.",
        )
    if len(names) < 2:
        raise InputError(f"The column {arms.name!r} holds only {control!r}.", "A test needs a second arm.")
    positions = [-1 if label is None else names.index(label) for label in labels]
    return np.array([*positions, -1], dtype=np.int8)[codes], names
