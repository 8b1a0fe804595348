"""What the batched models share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from truegauge.arrays import Array, Floats, Ints
from truegauge.estimators.design import DesignMatrix, Maps
from truegauge.estimators.resamples import Resamples


class Outputs(NamedTuple):
    predicted: Array  # resamples by rows
    probabilities: Floats | None  # classes by resamples by rows
    exact: Array  # False where a resample needs a real fit


# Fits the resamples, and predicts the given rows of each, or all rows.
BatchFit = Callable[[Resamples, Ints | None], Outputs]


@dataclass(frozen=True, eq=False)
class Problem:
    design: DesignMatrix
    y: Array
    n_classes: int
    weights: Floats | None

    def prepare(self, counts: Array, *, centred: bool = False) -> tuple[Maps, Floats]:
        """Each resample's preprocessing, which is unweighted, and the weights that its model sees."""
        weights = counts.astype(float)
        maps = self.design.maps(weights, centred=centred)
        if self.weights is not None:
            weights *= self.weights
        return maps, weights


def class_totals(weights: Floats, y: Ints, n_classes: int) -> Floats:
    return np.stack([weights @ (y == position) for position in range(n_classes)], axis=1)


def penalties(maps: Maps, strength: float) -> Floats:
    """Each coefficient's penalty. The intercept has none. An unused feature gets one, to stay solvable."""
    penalty = np.where(maps.used, strength, 1.0)
    penalty[:, 0] = 0
    return penalty


def diagonals(matrices: Floats) -> Floats:
    """A view that can be written to."""
    return np.asarray(np.einsum("...ii->...i", matrices))


def well_conditioned(matrices: Floats, penalty: float, least_ratio: float) -> Array:
    """Whether any solver finds the same solution, and the eigenvalues' ratio is at least `least_ratio`."""
    diagonal = diagonals(matrices)
    exact = penalty > 1e-8 * diagonal.max(axis=1)
    doubtful = ~exact & (diagonal > 0).all(axis=1) & np.isfinite(matrices).all(axis=(1, 2))
    if doubtful.any():
        diagonal = diagonal[doubtful]
        scale = diagonal**-0.5
        least = np.linalg.eigvalsh(matrices[doubtful] * scale[:, None] * scale[:, :, None])[:, 0]
        exact[doubtful] = (least > 1e-8) & (least * diagonal.min(axis=1) > least_ratio * diagonal.sum(axis=1))
    return np.asarray(exact)


def most_probable(scores: Floats) -> Ints:
    return (scores[1] > scores[0]).astype(np.intp) if len(scores) == 2 else np.asarray(scores.argmax(axis=0))
