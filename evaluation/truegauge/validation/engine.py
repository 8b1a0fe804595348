"""The fitting engine. Each resample is fitted once, and serves every metric and estimate."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from truegauge.arrays import Array, Floats, Ints, Progress, silent
from truegauge.errors import InputError
from truegauge.metrics.batch import Batch, along
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.score import score_batch
from truegauge.validation.batched.problem import BatchFit
from truegauge.validation.batched.recognise import recognise
from truegauge.validation.fitting import check_takes_weights, final_step
from truegauge.validation.held_out import OutOfSample
from truegauge.validation.job import Job
from truegauge.validation.outcome import Validation
from truegauge.validation.parallel import run_calls
from truegauge.validation.plan import Plan
from truegauge.validation.resamples import Resamples
from truegauge.validation.techniques import TECHNIQUES, Evidence, View, on_one_test_set

__all__ = ["Fitter", "Validation", "prepare", "run"]

_CELLS_PER_CHUNK = 2**18  # resamples times rows
_FEWEST_OUTPUTS_PER_CHUNK = 16  # resamples times classes
_KEPT_VALUES = 4_000_000  # of out-of-sample predictions, unless the estimate needs them all
_MOST_VALUES = 100_000_000

Fitted = tuple[Array, Floats | None] | str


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
        apparent: bool = False,
        n_jobs: int = 1,
        dask: str | None = None,
        progress: Progress = silent,
    ) -> Validation:
        """`apparent` asks for the fit on all rows, even if the technique does not need it."""
        job, resamples, technique = self.job, plan.resamples, TECHNIQUES[plan.technique]
        step = max(1, _FEWEST_OUTPUTS_PER_CHUNK // max(job.n_classes, 2), _CELLS_PER_CHUNK // resamples.rows)
        chunks = [resamples.part(start, start + step) for start in range(0, len(resamples), step)]
        whole = [Resamples.whole(resamples.rows, resamples.groups)] * (apparent or technique.fits_all_rows)
        everywhere = len(technique.views) > 1
        fits = len(resamples) + len(whole)
        to_keep = _predictions_to_keep(plan, job.n_classes)

        def call(chunk: Resamples, index: int) -> Callable[[], Fitted]:
            train, test = chunk[index]
            asked = np.arange(chunk.rows) if everywhere or not len(test) else test
            return partial(job.fit_and_predict, train, asked, chunk.groups, plan.seed)

        calls = (call(chunk, index) for chunk in chunks + whole for index in range(len(chunk)))
        workers = n_jobs if n_jobs != -1 or _worth_a_pool(job, fits) else 1
        tally = _Tally(lambda done: progress("Fitting", done, fits))
        scores: dict[View, list[Floats]] = {view: [] for view in technique.views}
        kept: list[OutOfSample] = []
        with closing(run_calls(calls, n_jobs=workers, dask=dask)) as pool:

            def predict(chunk: Resamples) -> _Predicted:
                return _predict(
                    self,
                    chunk,
                    everywhere,
                    tally,
                    lambda at: call(chunk, at)() if self.batch_fit else next(pool),
                )

            for chunk in chunks:
                predicted = predict(chunk)
                for view, found in scores.items():
                    batch = predicted.batch(view)
                    found.append(np.array([score_batch(metric, batch) for metric in metrics]))
                if sum(len(each.rows) for each in kept) < to_keep:
                    kept.append(predicted.out_of_sample())
            on_all_rows = predict(whole[0]).out_of_sample().predictions if whole else None
            next(iter(()) if self.batch_fit else pool, None)  # lets the pool finish in good order

        unavailable = [
            metric.name
            for metric in metrics
            if metric.needs == "probabilities"
            and job.n_classes
            and not hasattr(job.estimator, "predict_proba")
        ]
        by_view = {
            view: {
                metric.name: np.full_like(values, np.nan) if metric.name in unavailable else values
                for metric, values in zip(metrics, np.hstack(found), strict=True)
            }
            for view, found in scores.items()
        }
        evidence = Evidence(plan, job.y, by_view, OutOfSample.join(kept), on_all_rows or None)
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
) -> Fitter:
    """`y` holds class positions or numbers. The estimator is shown `labels[y]`, if there are labels."""
    if weights is not None:
        check_takes_weights(estimator)
    job = Job(estimator, X, np.asarray(y, np.intp if n_classes else float), n_classes, weights, labels)
    return Fitter(*recognise(job))


def run(
    estimator: Any,
    X: Any,
    y: Array,
    plan: Plan,
    metrics: Sequence[Metric],
    *,
    n_classes: int,
    weights: Floats | None = None,
    apparent: bool = False,
    n_jobs: int = 1,
    dask: str | None = None,
    progress: Progress = silent,
) -> Validation:
    fitter = prepare(estimator, X, y, n_classes=n_classes, weights=weights)
    return fitter.run(plan, metrics, apparent=apparent, n_jobs=n_jobs, dask=dask, progress=progress)


@dataclass
class _Tally:
    report: Callable[[int], None]
    done: int = 0
    batched: int = 0
    failures: list[str] = field(default_factory=list)

    def add(self, fits: int) -> None:
        self.done += fits
        self.report(self.done)


@dataclass(frozen=True, eq=False)
class _Predicted:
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
        if view == "test":
            weights = self.real * (1.0 if job.weights is None else job.weights[self.rows])
            if self.everywhere:
                predicted = along(predicted, self.rows)
                if probabilities is not None:
                    probabilities = np.array([along(each, self.rows) for each in probabilities])
            return Batch(job.y[self.rows], predicted, probabilities, weights, job.n_classes)
        weights = self.fitted[:, None] * (np.ones(len(job.y)) if job.weights is None else job.weights)
        if view == "train":
            weights *= self.chunk.counts
        return Batch(job.y[None], predicted, probabilities, weights, job.n_classes)

    def out_of_sample(self) -> OutOfSample:
        batch, real = self.batch("test"), self.real
        probabilities = batch.probabilities
        predictions = Predictions(
            batch.truth[real],
            batch.predicted[real],
            None if probabilities is None else np.stack([each[real] for each in probabilities], axis=1),
            None if self.job.weights is None else batch.weights[real],
            batch.n_classes,
        )
        return OutOfSample(self.rows[real], predictions, real.sum(axis=1))


def _predict(
    fitter: Fitter, chunk: Resamples, everywhere: bool, tally: _Tally, real_fit: Callable[[int], Fitted]
) -> _Predicted:
    """Batched fits, then a real fit for each resample where they would not give the same model."""
    job = fitter.job
    rows, real = chunk.test_rows()
    shape = (len(chunk), chunk.rows if everywhere else rows.shape[1])
    if fitter.batch_fit:
        with np.errstate(all="ignore"):
            predicted, probabilities, fitted = fitter.batch_fit(chunk, None if everywhere else rows)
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
    return _Predicted(job, chunk, rows, real & fitted[:, None], fitted, everywhere, predicted, probabilities)


def _predictions_to_keep(plan: Plan, n_classes: int) -> float:
    resamples, width = plan.resamples, max(n_classes, 1)
    if on_one_test_set(plan):
        return np.inf
    if plan.pooling == "resample":
        return max(_KEPT_VALUES // width, 2 * resamples.rows)
    ratio = resamples.test_ratio()
    if len(resamples) * resamples.rows * ratio / (1 + ratio) * width > _MOST_VALUES:
        raise InputError(
            f"Pooling by row keeps every prediction, and here there are over {_MOST_VALUES:,}. "
            "Use fewer repeats, or pool by resample."
        )
    return np.inf


def _worth_a_pool(job: Job, fits: int) -> bool:
    """A rough guess at whether the fits take longer than starting processes, which is a few seconds."""
    model = final_step(job.estimator)
    members = getattr(model, "n_estimators", None) or (100 if "Boosting" in type(model).__name__ else 10)
    return bool(fits * members * (1e-3 + 5e-7 * len(job.y)) > 4)
