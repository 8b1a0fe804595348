"""Scores a table in batches: here, or on the Dask cluster that validation uses."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, lru_cache, partial
from itertools import cycle
from math import ceil
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from truegauge.data.table import SetAside, Table
from truegauge.errors import InputError
from truegauge.frozen import with_code
from truegauge.models.predictor import Predictor
from truegauge.validation.parallel import connect
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import detail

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
        workers = self._workers() if len(table) >= 2 * FEWEST_ROWS_SENT else []
        size = _batch_size(len(table), len(workers))
        parts = [table.take(slice(start, start + size)) for start in range(0, len(table), size)]
        answers = self._from_cluster(score, table, parts, workers) if workers else {}
        scored = []
        for number, part in enumerate(parts):
            said = answers.get(number)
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

    def _workers(self) -> list[str]:
        """Their addresses."""
        try:
            workers = list(self._client.nthreads()) if self._address else []
        except (InputError, OSError) as error:
            self._give_up(str(error))
            return []
        if self._address and not workers:
            self._give_up("It has no worker.")
        return workers

    def _from_cluster(
        self, score: Score, table: Table, parts: list[Table], workers: list[str]
    ) -> dict[int, Said]:
        """By the batch's number. The first rows of each are scored here too, all in one call, as a check."""
        futures = [self._send(score, part, worker) for part, worker in zip(parts, cycle(workers))]
        fetched = enumerate(self._fetch(future) for future in futures)
        answers = {number: said for number, said in fetched if said is not None}
        if not answers:
            return {}
        size = len(parts[0])
        first_rows = [number * size + np.arange(len(parts[number]))[:_ROWS_CHECKED] for number in answers]
        here = score(self._models, table.take(np.concatenate(first_rows)))
        if _agree(list(answers.values()), here):
            return answers
        self._give_up("Its answers differ from those here. Install the same libraries on it.")
        return {}

    def _send(self, score: Score, part: Table, worker: str) -> Any:
        """Left to itself, Dask queues most batches on the worker that got the model first."""
        call = pickle.dumps((score, part))  # or Dask would look through the table for its own objects
        return self._client.submit(
            _score_there, self._key, self._shipped, call, workers=worker, allow_other_workers=True, pure=False
        )

    def _fetch(self, future: Any) -> Said | None:
        while self._address is not None:
            try:
                said: Said | None = future.result(_SECONDS_BETWEEN_LOOKS)
            except TimeoutError:
                self._workers()
            except Exception as error:  # a worker may fail in any way
                self._give_up(f"{type(error).__name__}: {detail(error)}.")
            else:
                return said
        future.cancel()
        return None

    def _give_up(self, why: str) -> None:
        self._address = None
        self.notes += (f"Rows were scored here and not on the Dask cluster. {why}",)


def _batch_size(rows: int, workers: int) -> int:
    """So that each worker gets as many batches as the others."""
    sharing = max(1, min(workers, rows // FEWEST_ROWS_SENT))
    rounds = max(1, ceil(rows / (sharing * BATCH_ROWS)))
    return max(1, ceil(rows / (sharing * rounds)))


def _agree(batches: list[Said], here: Said) -> bool:
    def same(ours: pd.Series, theirs: pd.Series) -> bool:
        if ours.dtype.kind == "f":
            return bool(np.allclose(ours, theirs, equal_nan=True))
        return bool(ours.tolist() == theirs.tolist())

    for version, ours in here.items():
        if any(version not in said for said in batches):
            return False
        theirs = pd.concat([said[version].head(_ROWS_CHECKED) for said in batches])
        if not all(same(column, theirs[name]) for name, column in ours.items()):
            return False
    return True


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
