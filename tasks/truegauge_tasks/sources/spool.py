"""Frames that wait on disk, so that a table of any size takes the memory of one part."""

import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from truegauge.arrays import Array

_SAMPLES_PER_PART = 100


class Spool:
    """Its file has no name, so a kill leaves nothing behind. /tmp may be memory, hence `folder`."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (closed by `with Spool()`)
        self._places: dict[str, list[int]] = {}

    def __enter__(self) -> "Spool":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, frame: pd.DataFrame, pile: str = "cells") -> None:
        self._places.setdefault(pile, []).append(self._file.seek(0, 2))
        pickle.dump(frame, self._file, protocol=5)

    def frames(self, pile: str = "cells") -> Iterator[pd.DataFrame]:
        for place in self._places.get(pile, ()):
            self._file.seek(place)
            yield pickle.load(self._file)


class TimeOrder:
    """Cuts a table anew, so that no part holds a row that is older than one in the part before."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._samples: list[Array] = []
        self._latest, self._in_order, self._largest = -np.inf, True, 0

    def add(self, cells: pd.DataFrame, times: pd.Series) -> None:
        """Spool a part. `times` are numbers, of those of its lines that have one."""
        self._spool.add(cells)
        if len(times):
            self._in_order &= bool(times.min() >= self._latest)
            self._latest = max(self._latest, times.max())
        # Rows without a time go with a neighbour, since together they would pass the limit on bad rows.
        times = times.reindex(cells.index).ffill().bfill().fillna(-np.inf)
        self._spool.add(times.to_frame("time"), "times")
        self._largest = max(self._largest, len(times))
        self._samples.append(np.sort(_ranks(times))[:: self._step])

    def parts(self) -> Iterator[pd.DataFrame]:
        if self._in_order:
            yield from self._spool.frames()
            return
        edges = np.sort(np.concatenate(self._samples))[:: self._largest // self._step][1:]
        for cells, times in zip(self._spool.frames(), self._spool.frames("times"), strict=True):
            for number, rows in cells.groupby(np.searchsorted(edges, _ranks(times["time"]), side="right")):
                self._spool.add(rows, f"part {number}")
        for number in range(len(edges) + 1):
            if frames := list(self._spool.frames(f"part {number}")):
                yield pd.concat(frames)

    @property
    def _step(self) -> int:
        return max(self._largest // _SAMPLES_PER_PART, 1)


def _ranks(times: pd.Series) -> Array:
    """Complex numbers sort by the time and then by the line, so that even a long tie can be cut."""
    ranks = times.to_numpy(complex, copy=True)
    ranks.imag = times.index
    return np.asarray(ranks)
