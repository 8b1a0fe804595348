"""The fitting engine. Each resample is fitted once, in a chunk, and serves every metric and estimate."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from truegauge.arrays import Array, Floats, Ints, Progress, pick, silent
from truegauge.data.dataset import Dataset
from truegauge.errors import InputError
from truegauge.estimators.batched.problem import BatchFit
from truegauge.estimators.batched.recognise import recognise
from truegauge.estimators.fitting import check_takes_weights, final_step, gives_probabilities
from truegauge.estimators.job import Fitted, Job
from truegauge.estimators.resamples import Resamples
from truegauge.estimators.training import Roles
from truegauge.metrics.metric import Batch, Metric, along
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.score import score_batch
from truegauge.validation.outcome import Validation
from truegauge.validation.parallel import run_calls, worth_a_pool
from truegauge.validation.plan import Plan
from truegauge.validation.techniques import TECHNIQUES, FitResults, OutOfSample, View, on_one_test_set

_CELLS_PER_CHUNK = 2**18  # resamples times rows
_FEWEST_OUTPUTS_PER_CHUNK = 16  # resamples times classes
_KEPT_VALUES = 4_000_000  # of out-of-sample predictions, unless the estimate needs them all
_MOST_VALUES = 100_000_000


@dataclass
class Tally:
    report: Callable[[int], None]
    done: int = 0
    batched: int = 0
    failures: list[str] = field(default_factory=list)

    def add(self, fits: int) -> None:
        self.done += fits
        self.report(self.done)


@dataclass(frozen=True, eq=False)
class ChunkPredictions:
    """A chunk's predictions, for all rows or else for its padded test rows."""

    job: Job
    chunk: Resamples
    rows: Ints
    real: Array  # False on padding, and where the fit failed
    fitted: Array
    everywhere: bool
    predicted: Array
    probabilities: Floats | None

    def batch(self, view: View) -> Batch:
        job, predicted, probabilities = self.job, self.predicted, self.probabilities
        groups, naive = job.roles.get("groups"), job.naive
        if view == "test":
            weights = self.real * (1.0 if job.weights is None else job.weights[self.rows])
            if self.everywhere:
                predicted = along(predicted, self.rows)
                if probabilities is not None:
                    probabilities = np.array([along(each, self.rows) for each in probabilities])
            groups, naive = pick(groups, self.rows), pick(naive, self.rows)
            return Batch(job.y[self.rows], predicted, probabilities, weights, job.n_classes, groups, naive)
        weights = self.fitted[:, None] * (np.ones(len(job.y)) if job.weights is None else job.weights)
        if view == "train":
            weights *= self.chunk.counts
        groups, naive = (None if each is None else each[None] for each in (groups, naive))
        return Batch(job.y[None], predicted, probabilities, weights, job.n_classes, groups, naive)

    def out_of_sample(self) -> OutOfSample:
        batch, real = self.batch("test"), self.real
        probabilities = batch.probabilities
        predictions = Predictions(
            batch.truth[real],
            batch.predicted[real],
            None if probabilities is None else np.stack([each[real] for each in probabilities], axis=1),
            None if self.job.weights is None else batch.weights[real],
            batch.n_classes,
            pick(batch.groups, real),
            pick(batch.naive, real),
        )
        return OutOfSample(self.rows[real], predictions, real.sum(axis=1))


def predict_chunk(
    job: Job,
    batch_fit: BatchFit | None,
    chunk: Resamples,
    everywhere: bool,
    tally: Tally,
    real_fit: Callable[[int], Fitted],
) -> ChunkPredictions:
    """Batched fits, then a real fit for each resample where they would not give the same model."""
    rows, real = chunk.test_rows()
    shape = (len(chunk), chunk.rows if everywhere else rows.shape[1])
    if batch_fit:
        with np.errstate(all="ignore"):
            predicted, probabilities, fitted = batch_fit(chunk, None if everywhere else rows)
        tally.batched += int(fitted.sum())
        tally.add(int(fitted.sum()))
    else:
        predicted, probabilities, fitted = np.zeros(shape, job.y.dtype), None, np.zeros(len(chunk), bool)
    for index in np.flatnonzero(~fitted).tolist():
        result = real_fit(index)
        tally.add(1)
        predicted[index] = 0
        if probabilities is not None:
            probabilities[:, index] = 0
        if isinstance(result, str):
            tally.failures.append(result)
            continue
        fitted[index] = True
        size = shape[1] if everywhere else real[index].sum()
        predicted[index, :size] = result[0][:size]
        if result[1] is not None:
            if probabilities is None:
                probabilities = np.zeros((job.n_classes, *shape))
            probabilities[:, index, :size] = result[1][:size].T
    if job.floor is not None:
        predicted = predicted.clip(job.floor)
    return ChunkPredictions(
        job, chunk, rows, real & fitted[:, None], fitted, everywhere, predicted, probabilities
    )


@dataclass(frozen=True, eq=False)
class Fitter:
    """An estimator and its data, prepared once for any number of plans."""

    job: Job
    batch_fit: BatchFit | None

    def run(
        self,
        plan: Plan,
        metrics: Sequence[Metric],
        *,
        n_jobs: int = 1,
        dask: str | None = None,
        progress: Progress = silent,
    ) -> Validation:
        job, resamples, technique = self.job, plan.resamples, TECHNIQUES[plan.technique]
        step = max(1, _FEWEST_OUTPUTS_PER_CHUNK // max(job.n_classes, 2), _CELLS_PER_CHUNK // resamples.rows)
        chunks = [resamples.part(start, start + step) for start in range(0, len(resamples), step)]
        whole = [Resamples.whole(resamples.rows, resamples.groups)] * technique.fits_all_rows
        everywhere = len(technique.views) > 1
        fits = len(resamples) + len(whole)
        to_keep = _predictions_to_keep(plan, job.n_classes)

        def call(chunk: Resamples, index: int) -> Callable[[], Fitted]:
            train, test = chunk[index]
            asked = np.arange(chunk.rows) if everywhere or not len(test) else test
            return partial(job.fit_and_predict, train, asked, chunk.groups, plan.seed)

        calls = (call(chunk, index) for chunk in chunks + whole for index in range(len(chunk)))
        alone = (
            self.batch_fit or fits == 1 or (n_jobs == -1 and not worth_a_pool(fits * _seconds_per_fit(job)))
        )
        tally = Tally(lambda done: progress("Fitting", done, fits))
        scores: dict[View, list[Floats]] = {view: [] for view in technique.views}
        kept: list[OutOfSample] = []
        with closing(run_calls(calls, n_jobs=1 if alone else n_jobs, dask=dask)) as pool:

            def predict(chunk: Resamples) -> ChunkPredictions:
                def real_fit(index: int) -> Fitted:
                    return call(chunk, index)() if self.batch_fit else next(pool)

                return predict_chunk(job, self.batch_fit, chunk, everywhere, tally, real_fit)

            for chunk in chunks:
                predicted = predict(chunk)
                for view, found in scores.items():
                    batch = predicted.batch(view)
                    found.append(np.array([score_batch(metric, batch) for metric in metrics]))
                if sum(len(each.rows) for each in kept) < to_keep:
                    kept.append(predicted.out_of_sample())
            on_all_rows = predict(whole[0]).out_of_sample().predictions if whole else None
            if not self.batch_fit:
                next(pool, None)  # closing it before its end would kill the processes

        unavailable = [
            metric.name
            for metric in metrics
            if metric.needs == "probabilities" and job.n_classes and not gives_probabilities(job.estimator)
        ]
        by_view = {
            view: {
                metric.name: np.full_like(values, np.nan) if metric.name in unavailable else values
                for metric, values in zip(metrics, np.hstack(found), strict=True)
            }
            for view, found in scores.items()
        }
        evidence = FitResults(plan, job.y, by_view, OutOfSample.join(kept), on_all_rows or None)
        return Validation(
            evidence, tuple(metrics), fits, tally.batched, tuple(tally.failures), tuple(unavailable)
        )


def prepare(
    estimator: Any,
    X: Any,
    y: Array,
    *,
    n_classes: int,
    weights: Floats | None = None,
    labels: Array | None = None,
    roles: Roles | None = None,
    floor: float | None = None,
    naive: Floats | None = None,
) -> Fitter:
    """`y` holds class positions or numbers. The estimator is shown `labels[y]`, if there are labels."""
    if weights is not None:
        check_takes_weights(estimator)
    y = np.asarray(y, np.intp if n_classes else float)
    return Fitter(
        *recognise(
            Job(estimator, X, y, n_classes, weights, labels, roles=roles or {}, floor=floor, naive=naive)
        )
    )


def fitter_for(estimator: Any, rows: Dataset, floor: float | None = None) -> Fitter:
    """`prepare`, for a typed table."""
    classes = len(rows.schema.classes)
    return prepare(
        estimator,
        rows.X,
        rows.y,
        n_classes=classes,
        weights=rows.weights,
        roles=rows.roles,
        floor=floor,
        naive=rows.naive,
    )


def _predictions_to_keep(plan: Plan, n_classes: int) -> float:
    resamples, width = plan.resamples, max(n_classes, 1)
    if on_one_test_set(plan):
        return np.inf
    if plan.pooling == "resample":
        return max(_KEPT_VALUES // width, 2 * resamples.rows)
    ratio = resamples.test_ratio
    if len(resamples) * resamples.rows * ratio / (1 + ratio) * width > _MOST_VALUES:
        raise InputError(
            f"Pooling by row keeps every prediction, and here there are over {_MOST_VALUES:,}.",
            "Use fewer repeats, or pool by resample.",
        )
    return np.inf


def _seconds_per_fit(job: Job) -> float:
    """A rough guess, to decide whether a pool of processes pays."""
    model = final_step(job.estimator)
    slow = "Boosting" in type(model).__name__ or hasattr(model, "cv")
    members = getattr(model, "n_estimators", None) or (100 if slow else 10)
    return float(members * (1e-3 + 5e-7 * len(job.y)))
