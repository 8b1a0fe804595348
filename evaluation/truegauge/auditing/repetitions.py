"""An audit's repetitions: a sample, each technique's estimate for its model, and how that really does."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from truegauge.arrays import Progress, silent
from truegauge.auditing.design import Case, draw
from truegauge.config.validation import ValidationSettings
from truegauge.data.dataset import Dataset
from truegauge.errors import InputError
from truegauge.metrics.metric import Metric
from truegauge.validation.engine import fitter_for
from truegauge.validation.intervals import Estimate
from truegauge.validation.outcome import Validation
from truegauge.validation.parallel import run_calls
from truegauge.validation.plan import Plan, make_plan, plan_for
from truegauge.validation.techniques import TECHNIQUES


@dataclass(frozen=True)
class Repetition:
    """Plain lists, to be kept as JSON. An undefined number is NaN."""

    truth: list[float]  # by metric
    estimates: list[list[list[float]]]  # by technique and metric: value, low, high
    fits: list[int]  # by technique, were it run alone
    failed: list[int]
    reasons: dict[str, str]  # why a gap is undefined, by "technique metric"


def repeat(
    estimator: Any,
    rows: Dataset,
    sampled: int,
    techniques: Sequence[str],
    metrics: Sequence[Metric],
    seed: int,
) -> Repetition:
    """The first `sampled` of `rows` are the sample, and the rest are unseen."""
    whole_sample = make_plan(
        rows.y, rows.schema.task, ValidationSettings(), seed=seed, resamples=[np.arange(sampled)]
    )
    truth = fitter_for(estimator, rows).run(whole_sample, metrics)
    found = _validate(estimator, rows.take(slice(sampled)), techniques, metrics, seed)
    estimates = [[_estimate(each, metric) for metric in metrics] for each in found]
    reasons = {}
    for technique, by_metric in zip(techniques, estimates, strict=True):
        for metric, estimate in zip(metrics, by_metric, strict=True):
            if np.isnan(truth[metric.name].value):
                reasons[f"{technique} {metric.name}"] = f"on the unseen rows, {truth[metric.name].note}"
            elif np.isnan(estimate.value):
                reasons[f"{technique} {metric.name}"] = str(estimate.note)
    return Repetition(
        [truth[metric.name].value for metric in metrics],
        [[[each.value, each.low, each.high] for each in by_metric] for by_metric in estimates],
        [0 if isinstance(each, str) else fits_of(each.plan) for each in found],
        [0 if isinstance(each, str) else each.failed for each in found],
        reasons,
    )


def fits_of(plan: Plan) -> int:
    return len(plan.resamples) + TECHNIQUES[plan.technique].fits_all_rows


def plans_for(sample: Dataset, techniques: Sequence[str], seed: int) -> dict[str, Plan | str]:
    """Each technique's plan, or why it has none. Bootstraps with equally many rounds share one."""
    splits = {technique: _splits(technique) for technique in techniques}
    users = Counter(splits.values())
    plans: dict[str, Plan | str] = {}
    for technique, label in splits.items():
        if label in plans:
            continue
        settings = ValidationSettings(technique=label if users[label] > 1 else technique)
        try:
            plans[label] = plan_for(sample, settings, zlib.crc32(f"{seed} {label}".encode()))
        except InputError as error:
            plans[label] = str(error)
    return plans


def _splits(technique: str) -> str:
    name, bracket, rounds = technique.partition("(")
    return f"bootstrap_optimism{bracket}{rounds}" if name.startswith("bootstrap") else technique


def _validate(
    estimator: Any, sample: Dataset, techniques: Sequence[str], metrics: Sequence[Metric], seed: int
) -> list[Validation | str]:
    fitter = fitter_for(estimator, sample)
    runs = {
        label: plan if isinstance(plan, str) else fitter.run(plan, metrics)
        for label, plan in plans_for(sample, techniques, seed).items()
    }

    def seen_as(technique: str) -> Validation | str:
        run = runs[_splits(technique)]
        if isinstance(run, str) or not technique.startswith("bootstrap"):
            return run
        return run.as_technique(technique.partition("(")[0])

    return [seen_as(technique) for technique in techniques]


def _estimate(found: Validation | str, metric: Metric) -> Estimate:
    return Estimate(np.nan, note=found) if isinstance(found, str) else found[metric.name]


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
