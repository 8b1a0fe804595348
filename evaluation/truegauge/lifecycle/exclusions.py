"""Stretches of production rows that are left out of something, and on what ground."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from truegauge.arrays import Array

# hand:   a person excluded them.
# break:  a feature was broken in them, or the target.
# reread: a feature was corrected in them. They may be learned from, but were predicted from the old cells.
# late:   they came long after their period, and count toward no window.
# wild:   they would decide a fit by themselves. They are measured, but not learned from.
# trusted: they look wild, but a person has let them in.
# erased: only their places are left, blank and without a label. They count toward nothing.
# declined: their outcome seems never to have become known, so their `label_default` counts as no label.
Ground = Literal["hand", "break", "reread", "late", "wild", "trusted", "declined", "erased"]

MISLEADING: tuple[Ground, ...] = ("hand", "break", "reread")  # their predictions say nothing of the model


class Exclusion(NamedTuple):
    start: int
    stop: int
    ground: Ground
    feature: str | None = None


def mask_of(exclusions: Sequence[Exclusion], start: int, stop: int) -> Array:
    """Which of the rows from `start` to `stop` they reach."""
    marked = np.zeros(max(stop - start, 0), bool)
    for each in exclusions:
        marked[max(each.start - start, 0) : max(each.stop - start, 0)] = True
    return marked


def exclusions_of(start: int, marked: Array, ground: Ground, feature: str | None) -> list[Exclusion]:
    """One for each run of marked rows. `marked` is a mask over the rows from `start` on."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2) + start
    return [Exclusion(first, stop, ground, feature) for first, stop in edges.tolist()]
