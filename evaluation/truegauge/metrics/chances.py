"""A row's label chance is the probability that its outcome becomes known. Labels then stand for more rows."""

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats

_FEW_THINNED = 0.1  # of the labelled groups, as where a person stopped halfway through one
_ENOUGH_DUE = 36  # labels, for half of them to be three standard errors
LABELS_LOST = "most labels of the sampled rows are missing, so the others would mislead; deliver those"


def uncertain(chances: Floats | None) -> Floats | None:
    """The chances, with 1 for those that are NaN. None if every label was certain to come."""
    return None if chances is None or not (chances < 1).any() else np.nan_to_num(chances, nan=1.0)


def weights_by_chance(weights: Floats | None, chances: Floats | None) -> Floats | None:
    """Each weight over its row's chance. A row that had no chance stands for none, and weighs 0."""
    known = uncertain(chances)
    if known is None:
        return weights
    return np.divide(1.0 if weights is None else weights, known, out=np.zeros(len(known)), where=known > 0)


def are_thinned(groups: Array, labelled: Array) -> bool:
    """Whether it was each row that was drawn, and not each group. Equal chances do not show that."""
    shares = pd.Series(labelled).groupby(groups).mean()
    return bool((shares[shares > 0] < 1).mean() > _FEW_THINNED)


def are_lost(chances: Floats, labelled: Array) -> bool:
    """Whether the rows that were sure of a label got theirs, and the sampled ones mostly did not."""
    sure = chances == 1
    due = chances[~sure].sum() * labelled[sure].sum() / max(sure.sum(), 1)
    return bool(due >= _ENOUGH_DUE and labelled[~sure].sum() < due / 2)


def effective_rows(weights: Floats) -> float:
    """Kish's number of unweighted rows that would tell as much."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0
