"""Which arm a unit belongs to. Live traffic depends on this recipe: it never changes."""

import math
from collections.abc import Iterable, Mapping
from hashlib import sha256

import numpy as np

from truegauge.arrays import Array
from truegauge.errors import InputError


def assign_arm(unit: object, *, salt: str, split: Mapping[str, float]) -> str:
    """The arm of a user or other unit: the same in every process, on every machine and in every release.

    Args:
        unit: The unit's id. 7, 7.0 and "7" are one unit, and "007" is another.
        salt: A name for the experiment. Another salt gives an independent assignment.
        split: Each arm's share. The order of the arms does not matter.

    Example:
        >>> import truegauge as tg
        >>> tg.assign_arm("user-17", salt="checkout", split={"old": 0.9, "new": 0.1})
        'old'
    """
    return str(assign_arms([unit], salt=salt, split=split)[0])


def assign_arms(units: Iterable[object], *, salt: str, split: Mapping[str, float]) -> Array:
    """`assign_arm` for many units."""
    names = sorted(split)
    shares = np.array([split[name] for name in names], dtype=float)
    if not (np.all(shares >= 0) and 0 < shares.sum() < math.inf):
        raise InputError(f"The split is {dict(split)!r}.", "Give each arm a share, such as 0.5.")
    digests = b"".join(sha256(f"{salt}:{_text(unit)}".encode()).digest()[:4] for unit in units)
    points = np.frombuffer(digests, dtype=">u4") / 2**32
    edges = np.cumsum(shares)[:-1] / shares.sum()
    arms: Array = np.array(names, dtype=object)[np.searchsorted(edges, points, side="right")]
    return arms


def _text(unit: object) -> str:
    # An integer column turns into floats as soon as it holds a blank.
    if isinstance(unit, float | np.floating) and unit.is_integer():
        unit = int(unit)
    if not isinstance(unit, str) and (unit is None or str(unit) in ("nan", "<NA>", "NaT")):
        unit = ""
    text = str(unit).strip()
    if not text:
        raise InputError("A unit id is blank.", "Every row needs one to be given an arm.")
    return text
