"""Which way a user's metric is better, and how far it can go, learned by trying it on made-up rows."""

import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from truegauge.arrays import Array

Better = Literal["higher", "lower", "closer"]

_LOSS_ENDINGS = ("loss", "error", "deviance", "cost")
_ROUNDING = 1e-9


class _Trial(NamedTuple):
    """The function's values for exact predictions, and for ones that are too high and too low."""

    exact: float
    over: float
    under: float


@dataclass(frozen=True)
class Probe:
    """What the function says of itself, in `greater_is_better`, `ideal` and `bounds`, comes first."""

    function: Callable[..., float]
    takes_scores: bool
    asked: Sequence[str]  # its further arguments

    def direction(self, label: str) -> tuple[Better, float]:
        """Which way is better, and the ideal."""
        higher, ideal = (getattr(self.function, name, None) for name in ("greater_is_better", "ideal"))
        if higher is None:
            for target in (0.0, 1.0) if ideal is None else (float(ideal),):
                if self._is_exactly(target) and self._strays_above(target) and self._strays_below(target):
                    return "closer", target
            higher = self._rewards_right_answers(label)
        return "higher" if higher else "lower", float(bool(higher) if ideal is None else ideal)

    def bounds(self, better: Better, ideal: float) -> tuple[float, float]:
        """The ideal is a bound if exact predictions reach it on any rows, and no others pass it."""
        if hasattr(self.function, "bounds"):
            low, high = self.function.bounds
            return float(low), float(high)
        if better == "lower" and self._is_exactly(ideal) and not self._strays_below(ideal):
            return ideal, math.inf
        if better == "higher" and self._is_exactly(ideal) and not self._strays_above(ideal):
            return -math.inf, ideal
        return -math.inf, math.inf

    def _is_exactly(self, value: float) -> bool:
        return len(self._trials) > 1 and all(abs(each.exact - value) < _ROUNDING for each in self._trials)

    def _strays_above(self, value: float) -> bool:
        return any(np.fmax(each.over, each.under) > value + _ROUNDING for each in self._trials)

    def _strays_below(self, value: float) -> bool:
        return any(np.fmin(each.over, each.under) < value - _ROUNDING for each in self._trials)

    @cached_property
    def _trials(self) -> list[_Trial]:
        """On unlike rows, so that a value that depends on them is not taken for an ideal."""
        tried: list[tuple[Array, Array, Array]] = []
        for rows, every in ((20, 2), (30, 3)):
            classes = 1 * (np.arange(rows) % every == 1)
            numbers = 1.0 + every * classes
            if self.takes_scores:
                tried.append((classes, 0.2 + 0.8 * classes, 0.8 * classes))
            else:
                tried += [(classes, 1 + 0 * classes, 0 * classes), (numbers, 1.5 * numbers, numbers / 2)]
        trials = [_Trial(*(self._value(each[0], predicted) for predicted in each)) for each in tried]
        return [each for each in trials if math.isfinite(each.exact)]

    def _rewards_right_answers(self, label: str) -> bool:
        """Whether right answers score above wrong ones. The name decides where that cannot be seen."""
        truth = np.arange(20) % 2
        # Classes first, then numbers that no metric of errors divides by zero.
        trials: list[tuple[Array, Array, Array]] = [
            (truth, truth, 1 - truth),
            (truth + 1.0, truth + 1.0, 2.0 - truth),
        ]
        if self.takes_scores:
            trials = [(truth, 0.1 + 0.8 * truth, 0.9 - 0.8 * truth)]
        for actual, right, wrong in trials:
            gain = self._value(actual, right) - self._value(actual, wrong)
            if math.isfinite(gain) and gain:
                return gain > 0
        return not label.endswith(_LOSS_ENDINGS)

    def _value(self, truth: Array, predicted: Array) -> float:
        offered = {"groups": np.arange(len(truth)) // 10, "naive": np.roll(truth, 1)}
        # These rows may not suit a user's function, and it may object in any way.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            return float(self.function(truth.copy(), predicted.copy(), **{k: offered[k] for k in self.asked}))
        return math.nan
