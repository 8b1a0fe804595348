"""A row's label chance is the probability that its outcome becomes known. Labels then stand for more rows."""

import numpy as np

from truegauge.arrays import Floats


def uncertain(chances: Floats | None) -> Floats | None:
    """The chances, with 1 for those that are NaN. None if every label was certain to come."""
    return None if chances is None or not (chances < 1).any() else np.nan_to_num(chances, nan=1.0)


def weights_by_chance(weights: Floats | None, chances: Floats | None) -> Floats | None:
    """Each weight over its row's chance. A row that had no chance stands for none, and weighs 0."""
    known = uncertain(chances)
    if known is None:
        return weights
    return np.divide(1.0 if weights is None else weights, known, out=np.zeros(len(known)), where=known > 0)


def effective_rows(weights: Floats) -> float:
    """Kish's number of unweighted rows that would tell as much."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0
