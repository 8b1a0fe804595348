"""Scott-Knott ESD: ordered means in groups that differ both significantly and by enough to matter.

Scott and Knott (1974) split; Tantithamthavorn et al. (2017) add the merging by effect size.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import chdtrc

from truegauge.arrays import Floats

ALPHA = 0.05
NEGLIGIBLE = 0.2  # Cohen's d


@dataclass(frozen=True)
class Node:
    """Names in order of their means, and the two parts that they split into, if they do."""

    names: tuple[str, ...]
    p_value: float = math.nan
    parts: tuple["Node", ...] = ()

    @property
    def leaves(self) -> list[tuple[str, ...]]:
        return [leaf for part in self.parts for leaf in part.leaves] or [self.names]


@dataclass(frozen=True)
class Ranking:
    ranks: dict[str, int]  # 1 is the group with the lowest mean
    tree: Node  # before negligible differences are merged


def rank(samples: Mapping[str, Floats]) -> Ranking:
    """Rank samples by their means, lowest first. Each needs at least two values, all finite."""
    if not samples:
        return Ranking({}, Node(()))
    names = tuple(sorted(samples, key=lambda name: samples[name].mean()))
    freedom = sum(len(values) - 1 for values in samples.values())
    error = sum(_squares(values) for values in samples.values()) / freedom
    tree = _split(names, samples, error, freedom)
    groups = _merge_negligible(tree.leaves, samples)
    return Ranking({name: place for place, group in enumerate(groups, 1) for name in group}, tree)


def _split(names: tuple[str, ...], samples: Mapping[str, Floats], error: float, freedom: int) -> Node:
    means = np.array([samples[name].mean() for name in names])
    if math.isclose(means[0], means[-1]):
        return Node(names)
    count, left = len(names), np.arange(1, len(names))
    between = np.cumsum(means - means.mean())[:-1] ** 2 * count / (left * (count - left))
    error_of_a_mean = np.mean([error / len(samples[name]) for name in names])
    variance = (_squares(means) + freedom * error_of_a_mean) / (count + freedom)
    statistic = math.pi / (2 * (math.pi - 2)) * between.max() / variance
    p_value = float(chdtrc(count / (math.pi - 2), statistic))
    if p_value >= ALPHA:
        return Node(names, p_value)
    cut = int(between.argmax()) + 1
    parts = tuple(_split(part, samples, error, freedom) for part in (names[:cut], names[cut:]))
    return Node(names, p_value, parts)


def _merge_negligible(groups: list[tuple[str, ...]], samples: Mapping[str, Floats]) -> list[tuple[str, ...]]:
    """Join the closest neighbours first, and measure again, so that small steps do not chain."""
    while len(groups) > 1:
        pooled = [np.concatenate([samples[name] for name in group]) for group in groups]
        effects = [_cohens_d(*pair) for pair in pairwise(pooled)]
        closest = int(np.argmin(effects))
        if effects[closest] >= NEGLIGIBLE:
            break
        groups = [*groups[:closest], groups[closest] + groups[closest + 1], *groups[closest + 2 :]]
    return groups


def _cohens_d(first: Floats, second: Floats) -> float:
    spread = math.sqrt((_squares(first) + _squares(second)) / (len(first) + len(second) - 2))
    return float(abs(first.mean() - second.mean())) / spread if spread else math.inf


def _squares(values: Floats) -> float:
    return float(np.sum((values - values.mean()) ** 2))
