"""Type aliases and small array functions that every layer shares."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Task = Literal["binary", "multiclass", "regression"]

# Called with what is being done, the steps finished and the steps in all.
Progress = Callable[[str, int, int], None]


def silent(step: str, done: int, total: int) -> None:
    """The default Progress."""


def pick(values: Array | None, rows: Array | slice) -> Array | None:
    """Those rows of an array that may be absent, as weights and groups are."""
    return None if values is None else values[rows]


def mean_ranks(values: Array) -> Floats:
    """From 1 on, with ties averaged. scipy.stats has this too, but takes longer to import than pandas."""
    _, places, copies = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(copies) - (copies - 1) / 2)[places])
