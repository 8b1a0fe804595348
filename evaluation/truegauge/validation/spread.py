"""How the labels that came lie along the predictions, against what their chances lead one to expect."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from truegauge.arrays import Array, Floats, Ints
from truegauge.metrics.predictions import Predictions, output_of

_MOST_BANDS = 20
_VARIANCE_PER_BAND = 5  # of its number of labels, for that to be about normal
_SURE = 0.001


class LabelSpread(NamedTuple):
    evenness: float  # 0 for rows that were drawn one by one, and near 1 for a systematic sample
    is_lopsided: bool  # whether a label came depends on the prediction, beyond what the chances say


def line_up(rows: Predictions, random: np.random.Generator) -> Ints:
    """The order in which neighbours have much the same prediction."""
    keys = [random.random(len(rows))]
    if rows.probabilities is not None:
        keys.append(output_of(rows))
    return np.lexsort([*keys, rows.predicted])


def spread_of(rows: Predictions, labelled: Array, chances: Floats) -> LabelSpread:
    """`rows` are all rows, with a label or without."""
    order = line_up(rows, np.random.default_rng(0))
    expected = chances[order] * min(labelled.sum() / chances.sum(), 1)
    variance = expected * (1 - expected)
    count = int(min(variance.sum() // _VARIANCE_PER_BAND, _MOST_BANDS))
    if count < 2:
        return LabelSpread(0, False)
    bands = np.minimum(variance.cumsum() * count // variance.sum(), count - 1).astype(np.intp)
    squares = np.sum(np.bincount(bands, labelled[order] - expected) ** 2 / np.bincount(bands, variance))
    return LabelSpread(max(1 - squares / (count - 1), 0), bool(chdtrc(count, squares) < _SURE))


def shared_by_neighbours(rows: Predictions, terms: Floats) -> float:
    """The part of the variance that a systematic sample avoids: what rows with like predictions share."""
    assert rows.chances is not None
    order = line_up(rows, np.random.default_rng(0))
    drawn = (terms * np.sqrt(1 - rows.chances))[order]
    return max(float(drawn[1:] @ drawn[:-1]), 0)
