"""Keeping the rows of a group together, wherever rows are cut or sampled."""

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Ints


def group_codes(groups: Array) -> Ints:
    """A number for each group, in order of first appearance. A blank is -1."""
    codes, names = pd.factorize(groups.ravel())
    blank = np.array([*(name == "" for name in names), True]) if names.dtype == object else None
    return (codes if blank is None else np.where(blank[codes], -1, codes)).reshape(groups.shape)


def side_by_side(rows: Ints, groups: Array | None) -> Ints:
    """These rows with each group's moved up to its first, so that the first so many are whole groups."""
    return rows if groups is None else rows[np.argsort(group_codes(groups[rows]), kind="stable")]


def edges_between(groups: Array) -> Ints:
    """The rows before which a cut splits no group."""
    codes, positions = group_codes(groups), np.arange(len(groups))
    last = np.zeros(codes.max(initial=0) + 2, np.intp)
    np.maximum.at(last, codes, positions)
    reach = np.maximum.accumulate(np.where(codes < 0, positions, last[codes]))
    return np.flatnonzero(reach[:-1] == positions[:-1]) + 1
