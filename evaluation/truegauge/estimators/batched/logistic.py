"""Logistic regression by Newton's method, on all resamples at once.

With a tight tolerance any route ends at the same optimum, so we start from the fit on all rows.
With a loose one the model depends on the route, so we retrace scikit-learn's newton-cholesky solver.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.special import log_softmax, softmax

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
from truegauge.estimators.resamples import Resamples

_TIGHT_TOLERANCE = 1e-8
MOST_STEPS = 30
_MOST_HALVINGS = 20
_SUFFICIENT_DESCENT = 2**-11  # scikit-learn's
# The last step may move a log odds this far. Newton's error is then the square of that; with
# curvature from an earlier point, a small fraction of it.
_LAST_STEP, _LAST_STALE_STEP = 2e-3, 1e-6
_LAST_STEP_TO_START = 0.1  # of the fit on all rows, which is only where the others start


class _Point(NamedTuple):
    """Arrays by resample. There is one output for two classes, and otherwise one per class."""

    coefficients: Floats  # outputs by features
    loss: Floats
    gradient: Floats
    curvature: Floats  # outputs by outputs by base columns by base columns, without the penalty


class _Sets(NamedTuple):
    """The resamples that are still being fitted."""

    numbers: Ints
    matrix: Floats
    penalty: Floats
    weights: Floats
    total: Floats
    tame: Array  # whether curvature in single precision is as good


_Arrays = TypeVar("_Arrays", bound=tuple[Any, ...])
_Finished = Iterator[tuple[_Sets, _Point, Floats]]  # with their last Hessians, as they converge


@dataclass(frozen=True, eq=False)
class Logistic:
    problem: Problem
    strength: float  # 1/C
    tolerance: float

    def __call__(self, resamples: Resamples, rows: Ints | None) -> Outputs:
        sets, exact = self._sets(resamples.counts), np.zeros(len(resamples), bool)
        coefficients = np.zeros((len(resamples), self._outputs, len(self.problem.design.base)))
        tight = self.tolerance <= _TIGHT_TOLERANCE
        finished = self._converge(sets, self._whole) if tight else self._retrace(sets)
        for done, point, hessian in finished if len(sets.numbers) else ():
            coefficients[done.numbers] = point.coefficients @ done.matrix.mT
            exact[done.numbers] = well_conditioned(hessian, self.strength, 1e-14)
        margins = self.problem.design.project(np.moveaxis(coefficients, 1, 0), rows)
        if len(margins) > 1:
            return Outputs(most_probable(margins), softmax(margins, axis=0), exact)
        probabilities = np.empty((2, *margins.shape[1:]))
        np.reciprocal(1 + np.exp(-margins[0]), out=probabilities[1])
        np.subtract(1, probabilities[1], out=probabilities[0])
        return Outputs((margins[0] > 0).astype(np.intp), probabilities, exact)

    @property
    def _outputs(self) -> int:
        return 1 if self.problem.n_classes == 2 else self.problem.n_classes

    @cached_property
    def _extents(self) -> Floats:
        base = self.problem.design.base
        return np.asarray(np.maximum(base.max(axis=1), -base.min(axis=1)))

    @cached_property
    def _whole(self) -> tuple[Floats, Floats] | None:
        """The coefficients of the base for all rows, and the curvature per unit of weight."""
        sets = self._sets(np.ones((1, len(self.problem.y))))
        for _, point, _ in self._converge(sets, None, _LAST_STEP_TO_START) if len(sets.numbers) else ():
            return point.coefficients[0] @ sets.matrix[0].T, point.curvature[0] / sets.total[0]
        return None

    def _sets(self, counts: Array) -> _Sets:
        maps, weights = self.problem.prepare(counts)
        totals = class_totals(weights, self.problem.y, self.problem.n_classes)
        total = totals.sum(1)
        sets = _Sets(
            np.arange(len(counts)),
            maps.matrix,
            penalties(maps, self.strength),
            weights,
            total,
            self._tame(maps.matrix, total),
        )
        return _keep(sets, maps.exact & (totals > 0).all(axis=1))

    def _tame(self, matrix: Floats, total: Floats) -> Array:
        """Newton's method ends at the same optimum with rough curvature, unless rounding swamps that.

        It cannot where the penalty bounds the condition number, and the features are scaled and near centred.
        """
        sizes = self._extents[self._extents > 0]
        fits = self.problem.design.scaled and sizes.min() > 1e-9 and sizes.max() < 1e9
        bounded = (total > 1) & (total < 1e4 * min(self.strength, 1e4))
        near = np.abs(matrix[:, 0]).max(axis=1) < 3
        return np.asarray(bounded & near & (fits and self.tolerance <= _TIGHT_TOLERANCE))

    def _origin(self, sets: _Sets) -> Floats:
        return np.zeros((len(sets.numbers), self._outputs, sets.matrix.shape[2]))

    def _converge(
        self, sets: _Sets, start: tuple[Floats, Floats] | None, last_step: float = _LAST_STEP
    ) -> _Finished:
        """To the optimum. Where curvature is costly, an old one serves while the steps shrink fast."""
        always_fresh = fresh = start is None or self.problem.design.cheap_grams
        if start is None:
            point = self._evaluate(sets, self._origin(sets), None)
        else:
            shared = None if fresh else sets.total.reshape(-1, 1, 1, 1, 1) * start[1]
            point = self._evaluate(sets, _in_features(start[0], sets.matrix), shared)
        last_reach = np.full(len(sets.numbers), np.inf)
        for _ in range(MOST_STEPS):
            step, hessian = _newton_step(sets, point)
            reach = self._reach(step @ sets.matrix.mT)
            done = reach <= (last_step if fresh else _LAST_STALE_STEP)
            if done.any():
                last = point._replace(coefficients=point.coefficients + step)
                yield _keep(sets, done), _keep(last, done), hessian[done]
            going = ~done & np.isfinite(reach)
            if not going.any():
                return
            fresh = always_fresh or bool((reach > 0.1 * last_reach)[going].any())
            sets, last_reach = _keep(sets, going), reach[going]
            point, _ = self._descend(sets, _keep(point, going), step[going], fresh)

    def _reach(self, step: Floats) -> Floats:
        """The most that a step of the base's coefficients moves a log odds; on many rows, a bound on it."""
        bound = (np.abs(step) @ self._extents).max(axis=1)
        near = (bound > _LAST_STEP) & (bound < 1)
        if self.problem.design.cheap_grams and near.any():
            moves = step[near].reshape(-1, step.shape[2]) @ self.problem.design.base
            bound[near] = np.abs(moves).reshape(near.sum(), -1).max(axis=1)
        return np.asarray(bound)

    def _retrace(self, sets: _Sets) -> _Finished:
        """From zero, with scikit-learn's line search and its rule for stopping."""
        point = self._evaluate(sets, self._origin(sets), None)
        for _ in range(MOST_STEPS):
            step, hessian = _newton_step(sets, point)
            limit, decrement = self.tolerance * sets.total, -(step * point.gradient).sum(axis=(1, 2)) / 2
            point, fell = self._descend(sets, point, step, fresh=True)
            done = fell & (np.abs(point.gradient).max(axis=(1, 2)) <= limit) & (decrement <= limit)
            if done.any():
                yield _keep(sets, done), _keep(point, done), hessian[done]
            going = fell & ~done
            if not going.any():
                return
            sets, point = _keep(sets, going), _keep(point, going)

    def _descend(self, sets: _Sets, point: _Point, step: Floats, fresh: bool) -> tuple[_Point, Array]:
        """The step, halved until the loss falls enough; and for which resamples it did."""
        trial = self._evaluate(sets, point.coefficients + step, None if fresh else point.curvature)
        descent = (step * point.gradient).sum(axis=(1, 2))
        length, rounding = 1.0, 2e-7 * (point.loss + sets.total)
        for _ in range(_MOST_HALVINGS):
            long = ~(trial.loss - point.loss <= _SUFFICIENT_DESCENT * length * descent + rounding)
            if not long.any():
                break
            length /= 2
            shorter = self._evaluate(_keep(sets, long), point.coefficients[long] + length * step[long], None)
            for whole, part in zip(trial, shorter, strict=True):
                whole[long] = part
        return trial, ~long

    def _evaluate(self, sets: _Sets, coefficients: Floats, curvature: Floats | None) -> _Point:
        """One pass over the rows. The curvature is computed unless one is given to reuse."""
        design, (count, outputs, _) = self.problem.design, coefficients.shape
        width = len(design.base)
        of_base = (coefficients @ sets.matrix.mT).reshape(-1, width)
        loss, gradient = np.zeros(count), np.zeros((count * outputs, width))
        summed = np.zeros((count, outputs, outputs, width, width)) if curvature is None else curvature
        for block in design.blocks(count * outputs):
            base, weights, y = design.base[:, block], sets.weights[:, block], self.problem.y[block]
            if outputs == 1:
                sign = 1.0 - 2 * y
                chance = of_base @ base  # becomes, in place, the probability of the true class
                chance *= sign
                np.exp(np.minimum(chance, 80, out=chance), out=chance)
                chance += 1
                loss += np.vecdot(weights, np.log(chance, dtype=np.float32))  # only the line search reads it
                np.divide(1, chance, out=chance)
                residuals = 1 - chance
                residuals *= weights
                if curvature is None:
                    chance *= residuals
                    summed[:, 0, 0] += design.grams(chance, block, rough=bool(sets.tame.all()))
                residuals *= sign
            else:
                logs = log_softmax((of_base @ base).reshape(count, outputs, base.shape[1]), axis=1)
                loss -= np.vecdot(weights, logs[:, y, np.arange(len(y))])
                chances = np.exp(logs)
                residuals = (chances - (y == np.arange(outputs)[:, None])) * weights[:, None]
                for first, second in combinations(range(outputs), 2) if curvature is None else ():
                    gram = design.grams(weights * chances[:, first] * chances[:, second], block)
                    summed[:, [first, second], [second, first]] -= gram[:, None]
                    summed[:, [first, second], [first, second]] += gram[:, None]
            gradient += residuals.reshape(count * outputs, base.shape[1]) @ base.T
        pull = sets.penalty[:, None] * coefficients
        loss += (pull * coefficients).sum(axis=(1, 2)) / 2
        return _Point(
            coefficients, loss, gradient.reshape(count, outputs, width) @ sets.matrix + pull, summed
        )


def _newton_step(sets: _Sets, point: _Point) -> tuple[Floats, Floats]:
    """The step, and the Hessian that gave it."""
    matrix, (count, outputs) = sets.matrix[:, None, None], point.curvature.shape[:2]
    blocks = matrix.mT @ point.curvature @ matrix
    if outputs > 1:  # adding one number to every intercept changes nothing, so forbid it
        blocks[..., 0, 0] += blocks[:, :1, :1, 0, 0].copy()
    hessian = blocks.transpose(0, 1, 3, 2, 4).reshape(count, outputs * matrix.shape[-1], -1)
    diagonal = diagonals(hessian)
    diagonal += np.tile(sets.penalty, outputs) + 1e-14 * diagonal + 1e-100  # never exactly singular
    step = np.linalg.solve(hessian, -point.gradient.reshape(count, -1, 1))
    return np.asarray(step, float).reshape(point.gradient.shape), hessian


def _in_features(of_base: Floats, matrix: Floats) -> Floats:
    """Coefficients of each resample's features that come close to the given ones of the base."""
    source = (matrix[:, 1:] != 0).argmax(axis=1) + 1  # the first base column behind each feature
    factor = np.take_along_axis(matrix, source[:, None], axis=1)
    coefficients = np.where(factor != 0, np.moveaxis(of_base[:, source], 0, 1) / factor, 0)
    coefficients[..., 0] = of_base[:, 0] - np.vecdot(coefficients, matrix[:, :1])
    return np.asarray(coefficients)


def _keep(arrays: _Arrays, kept: Array) -> _Arrays:
    return arrays if kept.all() else type(arrays)(*(each[kept] for each in arrays))
