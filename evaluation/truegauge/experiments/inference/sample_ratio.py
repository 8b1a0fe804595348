"""Whether the arms got the shares that they should have. If not, they are not comparable."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import scipy

from truegauge.arrays import Floats

LEVEL = 0.001
_FEWEST_EXPECTED = 20  # below this, chi-squared overstates the evidence at so small a level
# Dirichlet priors for a slight fault (Beta(500, 500) on an even split) and for a gross one.
_CONCENTRATIONS = np.array([[1000.0], [10.0]])


@dataclass(frozen=True)
class SampleRatio:
    p_value: float
    failed: bool
    expected: dict[str, float]  # each arm's share


def check_sample_ratio(
    units: Mapping[str, int], split: Mapping[str, float] | None, *, repeated: bool
) -> SampleRatio:
    """A chi-squared test; or, for `repeated` looks, one over a Bayes factor, which is valid at them all."""
    counts = np.array(list(units.values()), dtype=float)
    shares = np.array([1.0 if split is None else split[arm] for arm in units])
    shares /= shares.sum()
    expected, total = dict(zip(units, shares.tolist(), strict=True)), counts.sum()
    if not total:
        return SampleRatio(math.nan, not repeated, expected)
    if repeated:
        prior = _CONCENTRATIONS * shares
        evidence = (scipy.special.gammaln(prior + counts) - scipy.special.gammaln(prior)).sum(
            axis=1
        ) - counts @ np.log(shares)
        evidence += scipy.special.gammaln(prior.sum(axis=1)) - scipy.special.gammaln(
            prior.sum(axis=1) + total
        )
        p_value = math.exp(min(math.log(len(evidence)) - scipy.special.logsumexp(evidence), 0))
        return SampleRatio(p_value, p_value < LEVEL, expected)
    p_value = float(
        scipy.special.chdtrc(len(counts) - 1, np.sum((counts - total * shares) ** 2 / (total * shares)))
    )
    return SampleRatio(p_value, p_value < LEVEL or not counts.all(), expected)


def check_part(
    units: Mapping[str, int], split: Mapping[str, float] | None, *, repeated: bool, parts: int
) -> SampleRatio:
    """The check of one of several `parts` of a log, such as a segment. It may be small, or lack an arm."""
    found = check_sample_ratio(units, split, repeated=repeated)
    if min(found.expected.values()) * sum(units.values()) < _FEWEST_EXPECTED:
        found = check_sample_ratio(units, split, repeated=True)
    return replace(found, failed=found.p_value < LEVEL / parts)


@dataclass(frozen=True)
class Association:
    """A chi-squared test that the arms have the same shares in every group."""

    chi_squared: float
    df: int
    p_value: float
    oddest: int  # the group that departs most from the others


def check_association(table: Floats) -> Association | None:
    """`table` counts units by arm (rows) and group (columns). None if it is too small to test."""
    table = table[table.any(axis=1)]
    if len(table) < 2:
        return None
    shares = table.sum(axis=1, keepdims=True) / table.sum()
    large = table.sum(axis=0) * shares.min() >= _FEWEST_EXPECTED / 2
    if not large.any():
        return None
    cells = table[:, large]
    rest = table[:, ~large].sum(axis=1, keepdims=True)
    if rest.sum() * shares.min() >= _FEWEST_EXPECTED / 2:
        cells = np.hstack([cells, rest])
    cells = cells[cells.any(axis=1)]
    df = (cells.shape[0] - 1) * (cells.shape[1] - 1)
    if not df:
        return None
    expected = np.outer(cells.sum(axis=1), cells.sum(axis=0)) / cells.sum()
    by_group = ((cells - expected) ** 2 / expected).sum(axis=0)
    chi_squared = float(by_group.sum())
    oddest = np.flatnonzero(large)[by_group[: large.sum()].argmax()]
    return Association(chi_squared, df, float(scipy.special.chdtrc(df, chi_squared)), int(oddest))
