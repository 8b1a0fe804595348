"""A classifier's rates for each group of people, and the gaps between the groups. It judges none of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from truegauge.arrays import Floats, Ints
from truegauge.metrics.groups import group_codes
from truegauge.metrics.predictions import Predictions, weights_of
from truegauge.validation.intervals import Estimate, wilson

RATES = {
    "selection_rate": "Selection rate",
    "true_positive_rate": "True-positive rate",
    "false_positive_rate": "False-positive rate",
}
_TAIL = 0.025


@dataclass(frozen=True)
class GroupRates:
    """For the values of one column. Each mapping is by the name of a rate."""

    column: str
    rows: dict[str, int]  # by value
    rates: dict[str, dict[str, Estimate]]  # then by value
    difference: dict[str, Estimate]  # the highest rate less the lowest
    ratio: dict[str, Estimate]  # the lowest rate over the highest

    def to_dict(self) -> dict[str, Any]:
        def rate(name: str) -> dict[str, Any]:
            groups = {value: each.to_dict() for value, each in self.rates[name].items()}
            gaps = {"difference": self.difference[name].to_dict(), "ratio": self.ratio[name].to_dict()}
            return {"groups": groups} | gaps

        return {"column": self.column, "rows": self.rows} | {name: rate(name) for name in RATES}


def tally(predictions: Predictions, cells: Ints, count: int) -> Floats:
    """By cell and rate: the weight flagged, the whole weight, and the former's variance over p(1 - p).

    These add up over windows. A row without a label counts in the selection rate alone.
    """
    truth, flagged = predictions.truth, predictions.predicted == 1
    weights = weights_of(predictions)
    units, owners = np.arange(len(truth)), cells
    if predictions.groups is not None:  # the rows of one `group` share their luck
        codes = group_codes(predictions.groups)
        units, keys = pd.factorize(np.where(codes < 0, len(codes) + units, codes) * count + cells)
        owners = keys % count

    def squares(terms: Floats) -> Floats:
        return np.bincount(owners, np.bincount(units, terms) ** 2, count).astype(float)

    tallies = []
    for counted in (weights, weights * (truth == 1), weights * (truth == 0)):
        hits, total = np.bincount(cells, counted * flagged, count), np.bincount(cells, counted, count)
        rate = np.divide(hits, total, out=np.zeros(count), where=total > 0)
        spread, seen = rate * (1 - rate), squares(counted * (flagged - rate[cells]))
        # Where no spread is seen, the weights alone say how many cases there are (Kish).
        noise = np.divide(seen, spread, out=squares(counted), where=(spread > 0) & (seen > 1e-12 * total**2))
        tallies.append([hits, total, noise])
    return np.transpose(tallies, (2, 0, 1))


def group_rates(column: str, predictions: Predictions, members: Sequence[tuple[str, Ints]]) -> GroupRates:
    """`members` are the column's values, each with its rows."""
    sizes = [len(rows) for _, rows in members]
    ordered = predictions.take(np.concatenate([rows for _, rows in members]))
    tallies = tally(ordered, np.arange(len(members)).repeat(sizes), len(members))
    return from_tallies(column, {name: len(rows) for name, rows in members}, tallies)


def from_tallies(column: str, rows: Mapping[str, int], tallies: Floats) -> GroupRates:
    found = GroupRates(column, dict(rows), {}, {}, {})
    for name, (hits, total, noise) in zip(RATES, tallies.transpose(1, 2, 0), strict=True):
        known = total > 0
        shares, cases = hits[known] / total[known], total[known] ** 2 / noise[known]
        low, high = wilson(shares, scipy.special.ndtri(_TAIL) ** 2 / cases)
        estimates = (Estimate(*each) for each in np.c_[shares, low, high].tolist())
        absent = Estimate(math.nan, note="no such rows")
        found.rates[name] = {
            value: next(estimates) if ok else absent for value, ok in zip(rows, known, strict=True)
        }
        found.difference[name], found.ratio[name] = _gaps(shares, cases)
    return found


def _gaps(shares: Floats, cases: Floats) -> tuple[Estimate, Estimate]:
    """The largest difference, and the ratio that is furthest from 1.

    Chance alone parts the extremes of many groups. So the end that claims a gap holds for all pairs at
    once (Bonferroni). The other end need only hold for the pair that truly differs most.
    """
    count = len(shares)
    if count < 2:
        alone = Estimate(math.nan, note="fewer than two groups")
        return alone, alone
    pairs = ~np.eye(count, dtype=bool)
    sure_differences, sure_ratios = _lower_limits(shares, cases, _TAIL / pairs.sum())
    differences, ratios = _lower_limits(shares, cases, _TAIL)
    least, most = max(float(sure_differences[pairs].max()), 0), -float(differences[pairs].min())
    difference = Estimate(float(np.ptp(shares)), least, most)
    if not shares.any():
        return difference, Estimate(math.nan, note="every rate is 0")
    lowest, highest = float(ratios[pairs].min()), 1 / max(float(sure_ratios[pairs].max()), 1)
    return difference, Estimate(float(shares.min() / shares.max()), lowest, highest)


def _lower_limits(shares: Floats, cases: Floats, tail: float) -> tuple[Floats, Floats]:
    """Of each group's rate less each other's (Newcombe), and over it (Donner and Zou)."""
    low, high = wilson(shares, scipy.special.ndtri(tail) ** 2 / cases)
    first, low = shares[:, None], low[:, None]
    differences = first - shares - np.hypot(first - low, high - shares)
    product, above = first * shares, low * (2 * first - low)
    below = product + np.sqrt(np.maximum(product**2 - above * high * (2 * shares - high), 0))
    return differences, np.divide(above, below, out=np.zeros_like(below), where=below > 0)
