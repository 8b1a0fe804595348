"""The batched models that need no iteration: the baselines, naive Bayes, ridge and least squares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truegauge.arrays import Array, Floats, Ints
from truegauge.estimators.batched.problem import (
    Outputs,
    Problem,
    class_totals,
    diagonals,
    most_probable,
    penalties,
    well_conditioned,
)
from truegauge.estimators.design import Maps, mapped, variance_of
from truegauge.estimators.job import Job
from truegauge.estimators.resamples import Resamples

# Past this size, rounding in a log likelihood reaches the sixth decimal of a probability.
_LARGEST_TERM = 1e10

_MOST_CORRECTIONS = 50
_LEAST_SHARE_LEFT = 1e-4  # of a variance or of the leverage's complement, without one row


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
    exact = maps.exact & (largest.max(axis=(0, 2)) < _LARGEST_TERM) & (top > -_LARGEST_TERM).all(axis=1)
    return Outputs(most_probable(likelihood), probabilities, exact)


@dataclass(frozen=True, eq=False)
class Ridge:
    problem: Problem
    alpha: float
    least_ratio: float  # of eigenvalues, below which scikit-learn drops a direction

    def __call__(self, resamples: Resamples, rows: Ints | None) -> Outputs:
        design, y = self.problem.design, self.problem.y
        if rows is not None and resamples.single_rows is not None and design.plain:
            predicted, exact = self._leave_one_out
            return Outputs(predicted[rows], None, exact[rows[:, 0]])
        maps, weights, equations, exact = self._equations(resamples.counts)
        targets = mapped((weights * (y - y.mean())) @ design.base.T, maps.matrix)
        coefficients = maps.matrix @ np.linalg.solve(equations, targets[..., None])
        return Outputs(design.project(coefficients[None, ..., 0], rows)[0] + y.mean(), None, exact)

    def _equations(self, counts: Array) -> tuple[Maps, Floats, Floats, Array]:
        maps, weights = self.problem.prepare(counts, centred=True)
        equations = maps.matrix.mT @ self.problem.design.grams(weights) @ maps.matrix
        diagonals(equations)[:] += penalties(maps, self.alpha)
        exact = (
            maps.exact & (equations[:, 0, 0] > 0) & well_conditioned(equations, self.alpha, self.least_ratio)
        )
        equations[~exact] = np.eye(equations.shape[1])
        return maps, weights, equations, exact

    @cached_property
    def _leave_one_out(self) -> tuple[Floats, Array]:
        """Every row's prediction from the one fit on all rows, by Sherman and Morrison's downdate."""
        design, rows, mean = self.problem.design, len(self.problem.y), self.problem.y.mean()
        maps, [weights], [equations], [solvable] = self._equations(np.ones((1, rows)))
        features, y = design.base.T @ maps.matrix[0], self.problem.y - mean
        inverse = np.linalg.inv(equations)
        pulls = features @ inverse * weights[:, None]
        left = 1 - np.vecdot(pulls, features)
        exact = solvable & (left > _LEAST_SHARE_LEFT)

        def without_own_row(solutions: Floats) -> Floats:
            return np.asarray(solutions + pulls * (np.vecdot(features, solutions) / left)[:, None])

        coefficients = first = without_own_row(inverse @ (weights * y @ features) - pulls * y[:, None])
        if design.scaled and self.alpha:
            # Without a row the scaler differs a little, which is a small change to the penalty.
            variance = (rows - features**2 * (rows / (rows - 1))) / (rows - 1)
            exact &= (variance > _LEAST_SHARE_LEFT).all(axis=1)
            change = self.alpha * (variance - 1) * exact[:, None]
            change[:, 0] = 0
            for _ in range(_MOST_CORRECTIONS):
                previous, coefficients = (
                    coefficients,
                    first - without_own_row((change * coefficients) @ inverse),
                )
                moved = coefficients - previous
                settled = ~(np.vecdot(moved, moved) > 1e-22 * (y @ y) / rows)
                if settled.all():
                    break
            exact &= settled
        return np.vecdot(features, coefficients) + mean, exact
