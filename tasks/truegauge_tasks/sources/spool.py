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
        self._places: dict[int, list[int]] = {}

    def __enter__(self) -> "Spool":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, frame: pd.DataFrame, pile: int = 0) -> None:
        self._places.setdefault(pile, []).append(self._file.seek(0, 2))
        pickle.dump(frame, self._file, protocol=5)

    def frames(self, pile: int = 0) -> Iterator[pd.DataFrame]:
        for place in self._places.get(pile, ()):
            self._file.seek(place)
            yield pickle.load(self._file)


class TimeOrder:
    """Cuts a spooled table anew, so that no part holds a row that is older than one in the part before."""

    _TIMES = -1  # the pile of each part's times

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._samples: list[Array] = []
        self._latest, self._in_order, self._largest = -np.inf, True, 0

    def note(self, lines: pd.Index, times: pd.Series) -> None:
        """For each part as it is spooled. `times` are numbers, of those of its lines that have one."""
        if len(times):
            self._in_order &= bool(times.min() >= self._latest)
            self._latest = max(self._latest, times.max())
        # Rows without a time go with a neighbour, since together they would pass the limit on bad rows.
        times = times.reindex(lines).ffill().bfill().fillna(-np.inf)
        self._spool.add(times.to_frame("time"), self._TIMES)
        self._largest = max(self._largest, len(times))
        self._samples.append(np.sort(_ranks(times))[:: self._step])

    def parts(self) -> Iterator[pd.DataFrame]:
        if self._in_order:
            yield from self._spool.frames()
            return
        edges = np.sort(np.concatenate(self._samples))[:: self._largest // self._step][1:]
        for cells, times in zip(self._spool.frames(), self._spool.frames(self._TIMES), strict=True):
            for pile, rows in cells.groupby(np.searchsorted(edges, _ranks(times["time"]), side="right")):
                self._spool.add(rows, pile + 1)
        for pile in range(len(edges) + 1):
            if frames := list(self._spool.frames(pile + 1)):
                yield pd.concat(frames)

    @property
    def _step(self) -> int:
        return max(self._largest // _SAMPLES_PER_PART, 1)


def _ranks(times: pd.Series) -> Array:
    """Complex numbers sort by the time and then by the line, so that even a long tie can be cut."""
    ranks = times.to_numpy(complex, copy=True)
    ranks.imag = times.index
    return np.asarray(ranks)
