"""Whether the arms got the shares that they should have. If not, they are not comparable."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, gammaln, logsumexp

_LEVEL = 0.001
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
        evidence = (gammaln(prior + counts) - gammaln(prior)).sum(axis=1) - counts @ np.log(shares)
        evidence += gammaln(prior.sum(axis=1)) - gammaln(prior.sum(axis=1) + total)
        p_value = math.exp(min(math.log(len(evidence)) - logsumexp(evidence), 0))
        return SampleRatio(p_value, p_value < _LEVEL, expected)
    p_value = float(chdtrc(len(counts) - 1, np.sum((counts - total * shares) ** 2 / (total * shares))))
    return SampleRatio(p_value, p_value < _LEVEL or not counts.all(), expected)
