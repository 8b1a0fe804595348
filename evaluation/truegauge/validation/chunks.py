"""Fitting a chunk of resamples, and laying out its predictions for the metrics."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from truegauge.arrays import Array, Floats, Ints
from truegauge.estimators.batched.problem import BatchFit
from truegauge.estimators.job import Fitted, Job
from truegauge.estimators.resamples import Resamples
from truegauge.metrics.batch import Batch, along
from truegauge.metrics.predictions import Predictions
from truegauge.validation.held_out import OutOfSample
from truegauge.validation.techniques import View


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
class Predicted:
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


def predict_chunk(
    job: Job,
    batch_fit: BatchFit | None,
    chunk: Resamples,
    everywhere: bool,
    tally: Tally,
    real_fit: Callable[[int], Fitted],
) -> Predicted:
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
    return Predicted(job, chunk, rows, real & fitted[:, None], fitted, everywhere, predicted, probabilities)
