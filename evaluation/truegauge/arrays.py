"""Type aliases, constants and small array functions that every layer shares."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Task = Literal["binary", "multiclass", "regression"]

T = TypeVar("T")
R = TypeVar("R")

Z_95 = 1.96  # standard errors from a value to either end of its 95% interval
_MOST_THREADS = 4

# Called with what is being done, the steps finished and the steps in all.
Progress = Callable[[str, int, int], None]


def silent(step: str, done: int, total: int) -> None:
    """The default Progress."""


def pick(values: Array | None, rows: Array | slice) -> Array | None:
    """Those rows of an array that may be absent, as weights and groups are."""
    return None if values is None else values[rows]


def in_threads(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The results in order. For work in NumPy or Arrow, which let other threads run meanwhile."""
    if len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(min(len(items), os.cpu_count() or 1, _MOST_THREADS)) as threads:
        return list(threads.map(function, items))
