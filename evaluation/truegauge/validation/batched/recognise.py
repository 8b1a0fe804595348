"""Which estimators can be fitted in batches."""

from collections.abc import Callable

from truegauge.arrays import Array, Floats, Ints
from truegauge.validation.job import Job
from truegauge.validation.resamples import Resamples

BatchFit = Callable[[Resamples, Ints | None], tuple[Array, Floats | None, Array]]


def recognise(job: Job) -> tuple[Job, BatchFit | None]:
    return job, None
