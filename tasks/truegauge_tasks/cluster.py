"""Scores a table in batches: here, or on the Dask cluster that validation uses."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, lru_cache, partial
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from truegauge.data.table import SetAside, Table
from truegauge.errors import InputError
from truegauge.frozen import with_code
from truegauge.models.predictor import Predictor
from truegauge.validation.parallel import connect
from truegauge_tasks.secrets import detail
from truegauge_tasks.workspace import Workspace

Said = dict[int, pd.DataFrame]  # by version
Score = Callable[[Mapping[int, Predictor], Table], Said]

BATCH_ROWS = 50_000
FEWEST_ROWS_SENT = 10_000
_ROWS_CHECKED = 20
_SECONDS_BETWEEN_LOOKS = 10


class Scorer:
    """A batch that the cluster fails on is scored here, so that no trouble there stops the work."""

    def __init__(self, work: Workspace, versions: Sequence[int]) -> None:
        self._address = work.settings.validation.dask
        self._models = {
            version: work.predictors[version] for version in versions if version in work.predictors
        }
        self._stack, self._key = ExitStack(), uuid4().hex
        self.notes: tuple[str, ...] = ()

    def __enter__(self) -> "Scorer":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def batches(self, table: Table, score: Score, bad: SetAside) -> list[tuple[Table, Said]]:
        """The rows that can be scored, with what was said of them."""
        workers = self._workers() if len(table) >= 2 * FEWEST_ROWS_SENT else 0
        count = max(-(-len(table) // BATCH_ROWS), min(workers, len(table) // FEWEST_ROWS_SENT))
        size = -(-len(table) // max(count, 1))
        parts = [table.take(slice(start, start + size)) for start in range(0, len(table), size or 1)]
        futures = [self._send(score, part) if workers else None for part in parts]
        scored = []
        for part, future in zip(parts, futures, strict=True):
            said = None if future is None else self._fetch(future, score, part)
            if said is None:
                said, part = bad.read(part, partial(score, self._models))
            if len(part):
                scored.append((part, said))
        return scored

    @cached_property
    def _client(self) -> Any:
        assert self._address is not None
        return connect(self._address, self._stack)

    @cached_property
    def _shipped(self) -> Any:
        """As a task and not as scattered data, so that it outlives the worker that holds it."""
        from cloudpickle import dumps

        return self._client.submit(bytes, dumps(with_code(partial(dict, self._models))), pure=False)

    def _workers(self) -> int:
        try:
            count = len(self._client.nthreads()) if self._address else 0
        except (InputError, OSError) as error:
            self._give_up(str(error))
            return 0
        if self._address and not count:
            self._give_up("It has no worker.")
        return count

    def _send(self, score: Score, part: Table) -> Any:
        # Pickled here, since Dask would look through a table for its own objects.
        return self._client.submit(
            _score_there, self._key, self._shipped, pickle.dumps((score, part)), pure=False
        )

    def _fetch(self, future: Any, score: Score, part: Table) -> Said | None:
        while self._address is not None:
            try:
                said: Said | None = future.result(_SECONDS_BETWEEN_LOOKS)
            except TimeoutError:
                self._workers()
                continue
            except Exception as error:  # a worker may fail in any way
                self._give_up(f"{type(error).__name__}: {detail(error)}.")
                break
            if said is None or _agree(said, score(self._models, part.take(slice(_ROWS_CHECKED)))):
                return said
            self._give_up("Its answers differ from those here. Install the same libraries on it.")
        future.cancel()
        return None

    def _give_up(self, why: str) -> None:
        self._address = None
        self.notes += (f"Rows were scored here and not on the Dask cluster. {why}",)


def _agree(there: Said, here: Said) -> bool:
    def same(ours: pd.Series, theirs: pd.Series) -> bool:
        if ours.dtype.kind == "f":
            return bool(np.allclose(ours, theirs, equal_nan=True))
        return bool(ours.tolist() == theirs.tolist())

    return all(
        version in there and same(column, there[version][name].iloc[: len(column)])
        for version, frame in here.items()
        for name, column in frame.items()
    )


def _score_there(key: str, shipped: bytes, call: bytes) -> Said | None:
    """None for a batch with bad rows, which are set aside where their file is known."""
    score, part = pickle.loads(call)
    models = _kept(key)
    if not models:
        models.update(pickle.loads(shipped)())
    try:
        said: Said = score(models, part)
    except InputError:
        return None
    return said


@lru_cache(maxsize=2)
def _kept(key: str) -> dict[int, Predictor]:
    return {}
