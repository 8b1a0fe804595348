"""Ridge regression and least squares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truegauge.arrays import Array, Floats, Ints
from truegauge.estimators.batched.problem import Outputs, Problem, diagonals, penalties, well_conditioned
from truegauge.estimators.design import Maps, mapped
from truegauge.estimators.resamples import Resamples

_MOST_CORRECTIONS = 50
_LEAST_SHARE_LEFT = 1e-4  # of a variance or of the leverage's complement, without one row


@dataclass(frozen=True, eq=False)
class Ridge:
    problem: Problem
    alpha: float
    least_ratio: float  # of eigenvalues, below which scikit-learn drops a direction

    def __call__(self, resamples: Resamples, rows: Ints | None) -> Outputs:
        design, y = self.problem.design, self.problem.y
        if rows is not None and resamples.single_rows is not None and design.plain:
            predicted, sound = self._leave_one_out
            return Outputs(predicted[rows], None, sound[rows[:, 0]])
        maps, weights, equations, sound = self._equations(resamples.counts)
        targets = mapped((weights * (y - y.mean())) @ design.base.T, maps.matrix)
        coefficients = maps.matrix @ np.linalg.solve(equations, targets[..., None])
        return Outputs(design.project(coefficients[None, ..., 0], rows)[0] + y.mean(), None, sound)

    def _equations(self, counts: Array) -> tuple[Maps, Floats, Floats, Array]:
        maps, weights = self.problem.prepare(counts, centred=True)
        equations = maps.matrix.mT @ self.problem.design.grams(weights) @ maps.matrix
        diagonals(equations)[:] += penalties(maps, self.alpha)
        sound = (
            maps.sound & (equations[:, 0, 0] > 0) & well_conditioned(equations, self.alpha, self.least_ratio)
        )
        equations[~sound] = np.eye(equations.shape[1])
        return maps, weights, equations, sound

    @cached_property
    def _leave_one_out(self) -> tuple[Floats, Array]:
        """Every row's prediction from the one fit on all rows, by Sherman and Morrison's downdate."""
        design, rows, mean = self.problem.design, len(self.problem.y), self.problem.y.mean()
        maps, [weights], [equations], [solvable] = self._equations(np.ones((1, rows)))
        features, y = design.base.T @ maps.matrix[0], self.problem.y - mean
        inverse = np.linalg.inv(equations)
        pulls = features @ inverse * weights[:, None]
        left = 1 - np.vecdot(pulls, features)
        sound = solvable & (left > _LEAST_SHARE_LEFT)

        def without_own_row(solutions: Floats) -> Floats:
            return np.asarray(solutions + pulls * (np.vecdot(features, solutions) / left)[:, None])

        coefficients = first = without_own_row(inverse @ (weights * y @ features) - pulls * y[:, None])
        if design.scaled and self.alpha:
            # Without a row the scaler differs a little, which is a small change to the penalty.
            variance = (rows - features**2 * (rows / (rows - 1))) / (rows - 1)
            sound &= (variance > _LEAST_SHARE_LEFT).all(axis=1)
            change = self.alpha * (variance - 1) * sound[:, None]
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
            sound &= settled
        return np.vecdot(features, coefficients) + mean, sound
