"""Running the repetitions that are still missing, in an order that can stop at any point."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from truegauge.arrays import Progress, silent
from truegauge.auditing.design import Case
from truegauge.auditing.repetition import Repetition, fits_of, fitter_for, plans_for, repeat
from truegauge.auditing.samples import draw
from truegauge.data.dataset import Dataset
from truegauge.validation.parallel import run_calls

Finished = Mapping[Case, Sequence[Repetition]]

_ROWS_TO_REHEARSE_IN_FULL = 1_000
_REHEARSED_BATCHED, _REHEARSED_ONE_BY_ONE = 100, 3


def missing(cases: Sequence[Case], finished: Finished) -> list[tuple[Case, int]]:
    """Every case gets its first repetition before any gets its second."""
    wanted = [
        (case, index) for case in cases for index in range(len(finished.get(case, ())), case.repetitions)
    ]
    return sorted(wanted, key=lambda pair: pair[1])


def run_missing(
    cases: Sequence[Case],
    finished: Finished,
    *,
    n_jobs: int = 1,
    dask: str | None = None,
    progress: Progress = silent,
) -> Iterator[tuple[Case, Repetition]]:
    """Each repetition as it ends, in order. Its numbers do not depend on where or when it runs."""
    wanted = missing(cases, finished)
    calls = (_call(case, index) for case, index in wanted)

    def report(done: int) -> None:
        # A log gets a line whenever the name of the step changes.
        fifths = min(5 * done // len(wanted), 4) if done else 0
        progress(f"Repeating, past {20 * fifths}%" if fifths else "Repeating", done, len(wanted))

    report(0)
    with closing(run_calls(calls, n_jobs=n_jobs, dask=dask)) as results:
        for done, (repetition, (case, _)) in enumerate(zip(results, wanted, strict=True), 1):
            yield case, repetition
            report(done)


def rehearse(case: Case) -> float:
    """Do a little of the case's work, for the caller to time. Returns the share of a repetition done."""
    if case.batched and case.size.rows <= _ROWS_TO_REHEARSE_IN_FULL:
        _call(case, 0)()
        return 1.0
    rows, sampled, seed = _drawn(case, 0)
    sample = rows.take(slice(sampled))
    plans = [plan for plan in plans_for(sample, case.techniques, seed).values() if not isinstance(plan, str)]
    if not plans:
        return 1.0
    part = max(plans, key=fits_of).first(_REHEARSED_BATCHED if case.batched else _REHEARSED_ONE_BY_ONE)
    return fitter_for(case.estimator, sample).run(part, case.metrics).fits / (1 + sum(map(fits_of, plans)))


def _call(case: Case, index: int) -> Callable[[], Repetition]:
    rows, sampled, seed = _drawn(case, index)
    return partial(repeat, case.estimator, rows, sampled, case.techniques, case.metrics, seed)


def _drawn(case: Case, index: int) -> tuple[Dataset, int, int]:
    """The sample followed by the unseen rows, its length, and a seed. All candidates get the same."""
    rng = np.random.default_rng([case.recipe.seed, case.size.rows, index])
    sample, unseen = draw(case.dataset, case.size, rng)
    return case.dataset.take(np.r_[sample, unseen]), len(sample), int(rng.integers(2**31))
