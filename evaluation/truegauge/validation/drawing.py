"""Chooses the rows whose labels would tell most about a metric, each with a known chance."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from truegauge.arrays import Array, Floats, Ints
from truegauge.errors import InputError
from truegauge.metrics.groups import group_codes
from truegauge.metrics.metric import Batch, Metric
from truegauge.metrics.predictions import Predictions, joined, weights_of
from truegauge.metrics.score import score, with_doubt
from truegauge.validation.intervals import critical_value
from truegauge.validation.spread import line_up

_EVEN_SHARE = 0.2  # of the labels, so that a model which is sure and wrong is found out
_RIGHT = 0.9  # how often a model that gives no probabilities is taken to be right


@dataclass(frozen=True)
class Draw:
    """All rounds so far on some rows."""

    asked: Array
    chances: Floats  # of having been asked for

    @classmethod
    def none(cls, rows: int) -> "Draw":
        return cls(np.zeros(rows, bool), np.zeros(rows))


class _Stakes(NamedTuple):
    """What each row's label may do to a metric, if the model's probabilities are right."""

    swing: Floats  # from its likeliest class to its second
    likeliest: Floats  # the probability of the first, of those two
    mean: Floats  # its expected influence


def draw_rows(
    metric: Metric, rows: Predictions, count: int, random: np.random.Generator, earlier: Draw
) -> Draw:
    """Ask for `count` more rows."""
    if count < 1:
        raise InputError(f"The number of rows to label is {count}.", "It must be at least 1.")
    if metric.custom and not metric.by_group:  # raises now if it takes no weights, before anyone labels
        score(metric, replace(rows, truth=rows.predicted).by_chance(np.full(len(rows), 0.3)))
    if metric.by_group:
        return _whole_groups(rows, count, random, earlier)
    return _top_up(earlier, _worth(metric, rows), count, line_up(rows, random), random)


def _whole_groups(rows: Predictions, count: int, random: np.random.Generator, earlier: Draw) -> Draw:
    """About that many rows, in groups that all have the same chance."""
    assert rows.groups is not None
    codes = pd.factorize(group_codes(rows.groups))[0]
    first = np.unique(codes, return_index=True)[1]
    before = Draw(earlier.asked[first], earlier.chances[first])
    groups = max(round(count * len(first) / len(rows)), 1)
    drawn = _top_up(before, np.ones(len(first)), groups, random.permutation(len(first)), random)
    return Draw(drawn.asked[codes], drawn.chances[codes])


def _worth(metric: Metric, rows: Predictions) -> Floats:
    """The variance is least if chances follow the standard deviation of each row's influence."""
    stakes = _stakes(metric, rows)
    if stakes is None:
        spread = weights_of(rows)
    else:
        first = stakes.likeliest
        if rows.n_classes == 2:
            first = with_doubt(np.where(_ranked_classes(rows)[0] == 1, first, 1 - first), np.ones(len(rows)))
        spread = stakes.swing * np.sqrt(first * (1 - first))
    if not spread.any():
        return np.ones(len(rows))
    return np.asarray(_EVEN_SHARE + (1 - _EVEN_SHARE) * spread / spread.mean())


def _ranked_classes(rows: Predictions) -> tuple[Ints, Ints, Floats]:
    """Each row's two likeliest classes, and the probability of the first."""
    if rows.probabilities is None:
        return rows.predicted, (rows.predicted + 1) % rows.n_classes, np.full(len(rows), _RIGHT)
    order = np.argsort(-rows.probabilities, axis=1)
    return order[:, 0], order[:, 1], rows.probabilities.max(axis=1)


def _stakes(metric: Metric, rows: Predictions) -> _Stakes | None:
    """None where the predictions do not say which rows are in doubt."""
    if not rows.n_classes or metric.custom or metric.by_group:
        return None
    if metric.needs_probabilities and rows.probabilities is None:
        return None
    first, second, likeliest = _ranked_classes(rows)
    weights = weights_of(rows)
    outcomes = (first, likeliest), (second, 1 - likeliest)
    both = joined([replace(rows, truth=truth, weights=weights * share) for truth, share in outcomes])
    with np.errstate(all="ignore"):
        expected, surprising = metric.measure(Batch.of(both)).influence().reshape(2, -1) * weights
    if not np.isfinite(expected - surprising).all():
        return None
    mean = likeliest * expected + (1 - likeliest) * surprising
    return _Stakes(np.abs(expected - surprising), likeliest, mean)


def _top_up(earlier: Draw, worth: Floats, count: int, order: Ints, random: np.random.Generator) -> Draw:
    """Raise the chances toward a multiple of each row's worth, and draw the rows that this adds."""
    left = ~earlier.asked
    if count >= left.sum():
        return Draw(np.ones(len(worth), bool), np.ones(len(worth)))

    def in_all(scale: float) -> Floats:
        return np.clip(scale * worth, earlier.chances, 1)

    def this_round(scale: float) -> Floats:
        gain = in_all(scale) - earlier.chances
        return np.divide(gain, 1 - earlier.chances, out=np.zeros(len(worth)), where=left & (gain > 0))

    scale = brentq(lambda scale: this_round(scale).sum() - count, 0, 2 / worth.min())
    return Draw(earlier.asked | draw_evenly(this_round(scale), order, random), in_all(scale))


def draw_evenly(chances: Floats, order: Ints, random: np.random.Generator) -> Array:
    """A systematic sample along the predictions, so that no stretch of them gets more than its share."""
    # Shuffled within each step, since a fixed order allows only a few different samples.
    steps = np.floor(chances[order].cumsum())
    order = order[np.lexsort((random.random(len(order)), steps))]
    marks = np.floor(np.r_[0, chances[order].cumsum()] + random.random())
    chosen = np.zeros(len(order), bool)
    chosen[order] = np.diff(marks) > 0
    return chosen


def expected_margin(
    metric: Metric, rows: Predictions, chances: Floats, labelled: Predictions | None = None, *, even: bool
) -> float | None:
    """Half the width of the 95% interval that labels at these chances will give. None if it is unknown.

    It rests on the model's probabilities, or else on how the metric varies in other, `labelled` rows.
    `even` is whether that interval allows for a systematic sample, as `score` does and a window does not.
    """
    stakes = None if rows.probabilities is None else _stakes(metric, rows)
    if stakes is not None:
        noise = stakes.likeliest * (1 - stakes.likeliest) * stakes.swing**2 / chances
        jumps = (stakes.swing / chances) ** 2 * (1 - chances)
        surprise = np.average(jumps, weights=noise) if noise.any() else 0
        variance = noise.sum() + np.sum(stakes.mean**2 / (1 if even else chances)) + surprise
    elif labelled is not None:
        variance = score(metric, labelled).variance * len(labelled) * np.mean(1 / chances) / len(rows)
    else:
        return None
    return critical_value(math.inf) * math.sqrt(variance) if variance > 0 else None
