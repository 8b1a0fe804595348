"""Type aliases shared by every layer."""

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
