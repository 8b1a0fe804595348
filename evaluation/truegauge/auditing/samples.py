"""How large the audit's samples are, and drawing them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Ints
from truegauge.data.dataset import Dataset
from truegauge.errors import InputError

FEWEST_ROWS = 20  # in a sample, and unseen
FEWEST_UNSEEN_EVENTS = 10
_FEWEST_EVENTS = 4
_FEWEST_GROUPS = 4
_MOST_UNSEEN = 50_000  # more would cost time and change the truth little


@dataclass(frozen=True)
class Size:
    rows: int
    epv: float | None = None  # rows of the rarer class per feature, when that set the size

    def __str__(self) -> str:
        return f"{self.rows:,} rows" if self.epv is None else f"EPV {self.epv:g}"


def size_for_epv(dataset: Dataset, epv: float) -> Size:
    if dataset.schema.task != "binary":
        raise InputError(
            f"Events per variable need two classes, and this is a {dataset.schema.task} task. "
            "Size the samples with rows (--rows)."
        )
    features, events = len(dataset.schema.features), int(np.bincount(dataset.y).min())
    rows_per_event = len(dataset) / events
    most = min(events - FEWEST_UNSEEN_EVENTS, int(_most_rows(dataset) / rows_per_event))
    fewest = max(_FEWEST_EVENTS, int(np.ceil(FEWEST_ROWS / rows_per_event)))
    wanted = round(epv * features)
    if not fewest <= wanted <= most:
        low, high = np.ceil(100 * fewest / features) / 100, np.floor(100 * most / features) / 100
        possible = f"An EPV (--epv) from {low:g} to {high:g} is possible here."
        if most < fewest:
            possible = f"An audit needs at least {fewest + FEWEST_UNSEEN_EVENTS} rows of that class."
        raise InputError(
            f"EPV {epv:g} with {features:,} features means samples with {wanted:,} rows of the rarer class. "
            f"The table has {events:,}, and some must stay unseen. {possible}"
        )
    return _with_enough_groups(dataset, Size(round(wanted * rows_per_event), epv))


def size_for_rows(dataset: Dataset, rows: int) -> Size:
    most = _most_rows(dataset)
    if not FEWEST_ROWS <= rows <= most:
        possible = f"Samples of {FEWEST_ROWS} to {most:,} rows (--rows) are possible here."
        if most < FEWEST_ROWS:
            possible = f"An audit needs at least {2 * FEWEST_ROWS} rows."
        raise InputError(
            f"Cannot draw samples of {rows:,} rows from {len(dataset):,} and leave enough unseen. {possible}"
        )
    return _with_enough_groups(dataset, Size(rows))


def draw(dataset: Dataset, size: Size, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The positions of a sample, and of the unseen rows on which its model meets the truth."""
    if dataset.times is not None:
        start = int(rng.integers(len(dataset) - size.rows - size.rows // 2 + 1))
        stretch = np.arange(start, min(start + 2 * size.rows, len(dataset)))
        return stretch[: size.rows], stretch[size.rows :]
    if dataset.groups is None:
        chosen = _keeping_class_shares(dataset, size.rows, rng)
    else:
        chosen = _whole_groups(pd.factorize(dataset.groups)[0], size.rows, rng)
    unseen = np.flatnonzero(~chosen)
    if len(unseen) > _MOST_UNSEEN:
        unseen = rng.choice(unseen, _MOST_UNSEEN, replace=False)
    return np.flatnonzero(chosen), unseen


def _keeping_class_shares(dataset: Dataset, rows: int, rng: np.random.Generator) -> Array:
    classes = dataset.y if dataset.schema.classes else np.zeros(len(dataset), np.intp)
    quotas = np.diff(np.round(np.bincount(classes).cumsum() * rows / len(dataset)), prepend=0)
    chosen = np.zeros(len(dataset), bool)
    for each, quota in enumerate(quotas):
        chosen[rng.choice(np.flatnonzero(classes == each), int(quota), replace=False)] = True
    return chosen


def _whole_groups(groups: Ints, rows: int, rng: np.random.Generator) -> Array:
    order = rng.permutation(groups.max() + 1)
    totals = np.bincount(groups)[order].cumsum()[:-1]  # one group always stays unseen
    return np.isin(groups, order[: np.abs(totals - rows).argmin() + 1])


def _most_rows(dataset: Dataset) -> int:
    return min(len(dataset) - FEWEST_ROWS, len(dataset) if dataset.times is None else 2 * len(dataset) // 3)


def _with_enough_groups(dataset: Dataset, size: Size) -> Size:
    if dataset.groups is not None and dataset.times is None:
        groups = len(pd.unique(dataset.groups))
        if groups * size.rows / len(dataset) < _FEWEST_GROUPS:
            raise InputError(
                f"The table has {groups:,} groups, so a sample of {size.rows:,} rows would hold fewer than "
                f"{_FEWEST_GROUPS} to resample. Draw larger samples (--rows), or leave out the group."
            )
    return size
