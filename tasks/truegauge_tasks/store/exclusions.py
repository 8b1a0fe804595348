"""Stretches of production rows that are kept out of something, by cause."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
import sqlalchemy as sa

from truegauge.arrays import Array
from truegauge.lifecycle.policy.state import EXCLUDED_SHARE
from truegauge_tasks.store import decisions, windows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.tables import exclusions

# hand:   a person excluded them.
# break:  a feature was broken in them.
# reread: a feature was corrected in them. They may be learned from, but were predicted from the old cells.
# late:   they came long after their period, and count toward no window.
Cause = Literal["hand", "break", "reread", "late"]


def add(db: Transaction, start: int, marked: Array, cause: Cause, feature: str | None = None) -> None:
    """`marked` is a mask over the rows from `start` on."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2) + start
    if len(edges):
        stretches = [
            {"start": first, "stop": stop, "cause": cause, "feature": feature}
            for first, stop in edges.tolist()
        ]
        db.execute(exclusions.insert(), stretches)


def lift(db: Transaction, start: int, marked: Array, *causes: Cause) -> None:
    for old in _overlapping(db, start, start + len(marked), causes):
        kept = np.ones(old.stop - old.start, bool)
        lifted = np.flatnonzero(marked) + start - old.start
        kept[lifted[(lifted >= 0) & (lifted < len(kept))]] = False
        if not kept.all():
            db.execute(exclusions.delete().where(exclusions.c.id == old.id))
            add(db, old.start, kept, old.cause, old.feature)


def note_late(db: Transaction, start: int, late: Array) -> None:
    add(db, start, late & ~mask(db, start, start + len(late), "late"), "late")


def mask(db: Transaction, start: int, stop: int, *causes: Cause, feature: str | None = None) -> Array:
    marked = np.zeros(max(stop - start, 0), bool)
    for found in _overlapping(db, start, stop, causes):
        if feature in (None, found.feature):
            marked[max(found.start - start, 0) : found.stop - start] = True
    return marked


def digest(db: Transaction, start: int, stop: int) -> str:
    """Changes when other rows of this stretch are excluded."""
    found = _overlapping(db, start, stop, ("hand", "break", "reread"))
    return repr(sorted((each.start, each.stop) for each in found))


def unfit(db: Transaction, start: int, stop: int) -> Array:
    """The rows that feed no training or gate: excluded by hand, or from a break and not corrected since."""
    marked = mask(db, start, stop, "hand")
    standing = {each.fault.column: each.fault.start for each in decisions.state(db).breaks if each.holds}
    for feature in {*standing, *(found.feature for found in _overlapping(db, start, stop, ("break",)))}:
        broken = mask(db, start, stop, "break", feature=feature)
        broken[max(standing.get(feature, stop) - start, 0) :] = True
        marked |= broken & ~mask(db, start, stop, "reread", feature=feature)
    return marked


def broken_features(db: Transaction) -> set[str]:
    """Those that are broken, or have been."""
    past = db.scalars(sa.select(exclusions.c.feature).where(exclusions.c.cause == "break"))
    return {*past, *(each.fault.column for each in decisions.state(db).breaks)}


def covers(db: Transaction, edges: Sequence[int]) -> Array:
    """Of the windows between these edges, which say too little to count toward an alarm or a baseline."""
    marked = mask(db, edges[0], edges[-1], "hand", "break", "reread")
    counts = [np.count_nonzero(marked[start - edges[0] : stop - edges[0]]) for start, stop in pairwise(edges)]
    return np.asarray(np.array(counts) >= EXCLUDED_SHARE * np.diff(edges))


def covered_windows(db: Transaction) -> tuple[int, ...]:
    return tuple((np.flatnonzero(covers(db, [0, *windows.stops(db)])) + 1).tolist())


def _overlapping(
    db: Transaction, start: int, stop: int, causes: tuple[Cause, ...]
) -> list[sa.Row[tuple[int]]]:
    wanted = exclusions.c.start < stop, exclusions.c.stop > start, exclusions.c.cause.in_(causes)
    return list(db.execute(exclusions.select().where(*wanted)))
