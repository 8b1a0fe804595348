"""The models that are sums over the rows: the do-nothing baselines and Gaussian naive Bayes."""

import numpy as np

from truegauge.arrays import Ints
from truegauge.estimators.batched.problem import Outputs, Problem, class_totals, most_probable
from truegauge.estimators.design import mapped, variance_of
from truegauge.estimators.job import Job
from truegauge.estimators.resamples import Resamples

# Past this size, rounding in a log likelihood reaches the sixth decimal of a probability.
_LARGEST_TERM = 1e10


def baseline(job: Job, resamples: Resamples, rows: Ints | None) -> Outputs:
    weights = resamples.counts * (1.0 if job.weights is None else job.weights)
    total, width = weights.sum(axis=1), resamples.rows if rows is None else rows.shape[1]
    if not job.n_classes:
        return Outputs((weights @ job.y / total)[:, None].repeat(width, axis=1), None, total > 0)
    shares = class_totals(weights, job.y, job.n_classes).T / total
    order = np.arange(job.n_classes) if job.labels is None else np.argsort(job.labels)  # decides a tie
    predicted = order[shares[order].argmax(axis=0)]
    return Outputs(
        predicted[:, None].repeat(width, axis=1), shares[..., None].repeat(width, axis=2), total > 0
    )


def naive_bayes(problem: Problem, smoothing: float, resamples: Resamples, rows: Ints | None) -> Outputs:
    maps, weights = problem.prepare(resamples.counts)
    matrix, used = maps.matrix[:, :, 1:], maps.used[:, 1:]
    matrix[:, 0] = 0  # shifting a feature changes nothing
    squared = matrix**2
    by_class = [problem.design.moments(weights * (problem.y == each)) for each in range(problem.n_classes)]
    sums, squares = np.moveaxis(np.array(by_class), 1, 0)
    totals = sums[..., :1]
    mean = mapped(sums / totals, matrix)
    variance = variance_of(mean, mapped(squares / totals, squared))
    variance += smoothing * maps.variance[:, 1:].max(axis=1, keepdims=True)
    variance[:, ~used] = 1 / (2 * np.pi)  # adds nothing to the likelihood

    linear = mapped(mean / variance, matrix.mT)
    largest = mean**2 / variance
    constant = np.log(totals / totals.sum(axis=0))[..., 0]
    linear[..., 0] = constant - 0.5 * (np.log(2 * np.pi * variance) + largest).sum(axis=2)
    likelihood = problem.design.project(linear, rows, mapped(-0.5 / variance, squared.mT))

    # scikit-learn's own order of operations, which decides what rounds to exactly 1 and so ties.
    top = likelihood.max(axis=0)
    if problem.n_classes == 2:
        others = np.exp(likelihood.min(axis=0) - top)
    else:
        best = likelihood == top
        others = (np.exp(likelihood - top) * ~best).sum(axis=0) + (best.sum(axis=0) - 1)
    probabilities = np.exp(likelihood - (top + np.log1p(others)))
    sound = maps.sound & (largest.max(axis=(0, 2)) < _LARGEST_TERM) & (top > -_LARGEST_TERM).all(axis=1)
    return Outputs(most_probable(likelihood), probabilities, sound)
