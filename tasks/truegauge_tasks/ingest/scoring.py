"""Scores rows in batches with the versions that are watched: here, or on validation's Dask cluster."""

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
from truegauge.errors import InputError, ModelDown
from truegauge.frozen import with_code
from truegauge.lifecycle.policy.state import State
from truegauge.models.outputs import by_name
from truegauge.models.predictor import Predictor, checked_score
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import detail

Outputs = dict[int, pd.DataFrame]  # by version
Scored = list[tuple[Table, Outputs]]  # the rows that can be scored, in batches
ScoreFunction = Callable[[Mapping[int, Predictor], Table], Outputs]

BATCH_ROWS = 50_000
FEWEST_ROWS_SENT = 10_000
_ROWS_CHECKED = 20
_SECONDS_BETWEEN_LOOKS = 10


def score_with_all(state: State, predictors: Mapping[int, Predictor], table: Table) -> Outputs:
    """The outputs of each loaded version. An old champion that cannot score the rows sits out."""
    outputs = {}
    for version in state.scoring:
        if version not in predictors:
            continue
        predictor = predictors[version]
        try:
            outputs[version] = by_name(checked_score(predictor, table), predictor.schema)
        except (InputError, ModelDown):
            is_old_champion = state.previous is not None and version == state.previous.version
            if version == state.scoring[0] or not is_old_champion:
                raise
    return outputs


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

    def score(self, table: Table, score: ScoreFunction, bad: SetAside) -> Scored:
        return self.start(table, score, bad)()

    def start(self, table: Table, score: ScoreFunction, bad: SetAside) -> Callable[[], Scored]:
        """Sets the cluster to work. The function that is returned waits for it, and scores the rest here."""
        workers = self._workers() if len(table) >= 2 * FEWEST_ROWS_SENT else []
        size = _batch_size(len(table), len(workers))
        parts = [table.take(slice(start, start + size)) for start in range(0, len(table), size)]
        futures = [self._send(score, part, worker) for part, worker in zip(parts, cycle(workers))]
        return lambda: self._completed(self._from_cluster(score, table, parts, futures), score, parts, bad)

    def _completed(
        self, answers: dict[int, Outputs], score: ScoreFunction, parts: list[Table], bad: SetAside
    ) -> Scored:
        scored = []
        for number, part in enumerate(parts):
            outputs = answers.get(number)
            if outputs is None:
                outputs, part = bad.read(part, partial(score, self._models))
            if len(part):
                scored.append((part, outputs))
        return scored

    @cached_property
    def _client(self) -> Any:
        from truegauge.validation.parallel import connect

        assert self._address is not None
        return connect(self._address, self._stack)

    @cached_property
    def _shipped(self) -> Any:
        """As a task and not as scattered data, so that it outlives the worker that holds it."""
        from cloudpickle import dumps

        return self._client.submit(bytes, dumps(with_code(partial(dict, self._models))), pure=False)

    def _workers(self) -> list[str]:
        """The addresses of the cluster's workers."""
        if not self._address:
            return []
        try:
            workers = list(self._client.nthreads())
        except (InputError, OSError) as error:
            self._give_up(str(error))
            return []
        if not workers:
            self._give_up("It has no worker.")
        return workers

    def _from_cluster(
        self, score: ScoreFunction, table: Table, parts: list[Table], futures: list[Any]
    ) -> dict[int, Outputs]:
        """By the batch's number. The first rows of each are scored here too, all in one call, as a check."""
        fetched = enumerate(self._fetch(future) for future in futures)
        answers = {number: outputs for number, outputs in fetched if outputs is not None}
        if not answers:
            return {}
        size = len(parts[0])
        first_rows = [number * size + np.arange(len(parts[number]))[:_ROWS_CHECKED] for number in answers]
        here = score(self._models, table.take(np.concatenate(first_rows)))
        if _agree(list(answers.values()), here):
            return answers
        self._give_up("Its answers differ from those here. Install the same libraries on it.")
        return {}

    def _send(self, score: ScoreFunction, part: Table, worker: str) -> Any:
        """Left to itself, Dask queues most batches on the worker that got the model first."""
        call = pickle.dumps((score, part))  # or Dask would look through the table for its own objects
        return self._client.submit(
            _score_there, self._key, self._shipped, call, workers=worker, allow_other_workers=True, pure=False
        )

    def _fetch(self, future: Any) -> Outputs | None:
        while self._address is not None:
            try:
                outputs: Outputs | None = future.result(_SECONDS_BETWEEN_LOOKS)
            except TimeoutError:
                self._workers()
            except Exception as error:  # a worker may fail in any way
                self._give_up(f"{type(error).__name__}: {detail(error)}.")
            else:
                return outputs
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


def _agree(batches: list[Outputs], here: Outputs) -> bool:
    def same(ours: pd.Series, theirs: pd.Series) -> bool:
        if ours.dtype.kind == "f":
            return bool(np.allclose(ours, theirs, equal_nan=True))
        return bool(ours.tolist() == theirs.tolist())

    for version, ours in here.items():
        if any(version not in outputs for outputs in batches):
            return False
        theirs = pd.concat([outputs[version].head(_ROWS_CHECKED) for outputs in batches])
        if not all(same(column, theirs[name]) for name, column in ours.items()):
            return False
    return True


def _score_there(key: str, shipped: bytes, call: bytes) -> Outputs | None:
    """None for a batch with bad rows, which are set aside where their file is known."""
    score, part = pickle.loads(call)
    models = _kept(key)
    if not models:
        models.update(pickle.loads(shipped)())
    try:
        outputs: Outputs = score(models, part)
    except InputError:
        return None
    return outputs


@lru_cache(maxsize=2)
def _kept(key: str) -> dict[int, Predictor]:
    return {}
