"""The range that a column's signs have had in its sound past, and how far beyond it a break takes them.

Drift is gradual. A break is abrupt, and takes one of these signs far outside that range.
docs/benchmarks/breaks.md says how the limits were chosen.
"""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from operator import lt
from typing import Literal

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats
from truegauge.monitoring.columns.blocks import (
    BLOCK,
    QUANTILES,
    SHORT_BLOCK,
    Blocks,
    Signs,
    as_floats,
    signs_of,
)

Kind = Literal["blank", "new_codes", "scale", "out_of_range", "stuck", "swapped"]

_MEMORY = 0.9  # from one block to the next
_MOST_CODES = 2000  # a column with more names its rows, and new values are its nature
_SLOW = 0.02  # a column that changes its value in fewer rows, such as a month, moves in steps

# How far a sign must pass its past extreme.
_MORE_BLANKS = 0.2
_MORE_STRANGERS = 0.2
_MORE_OF_ONE_VALUE = 0.25
_LEAST_FACTOR, _MOST_FACTOR = math.log(2), math.log(4.5)
_CALENDAR_FACTOR = math.log(35)  # as from day 31 to day 1
_LEAST_JUMP, _LARGER_JUMP = math.log(5), 1.25
_STEPS_TO_KNOW_ALL = 8
_SPARSE = 0.7  # with more of one value, the size of the other numbers jumps by itself
_SLOW_RANGES = 20
_LEAST_MOVE, _LEAST_PACE = 0.15, 0.3  # for a swap: in the values, or in how often they change
_RECENT_BLOCKS, _LEAST_LASTING_GAP = 4, 0.125  # two like columns can differ in one block by chance
_SHORT_ROUGHNESS = 3  # short blocks must move so many times as far
_LONGER_RUN, _SHORTEST_STUCK_RUN = 2.5, 100


def swap_fit(one: Signs, other: Signs, past: "Past", other_past: "Past") -> float | None:
    """How far each of two columns is from what the other was, if they look swapped. Smaller is surer."""
    was, other_was = past.latest, other_past.latest
    if was is None or other_was is None or (past.slow and other_past.slow):
        return None
    if not (one.quantiles and other.quantiles):  # a blank block shows nothing of the other column
        return None
    rough = 1 if one.rows > SHORT_BLOCK else _SHORT_ROUGHNESS

    def view(apart: Callable[[Signs, Signs], float]) -> tuple[float, float]:
        moved = min(apart(one, was), apart(other, other_was), apart(was, other_was))
        return moved, max(apart(one, other_was), apart(other, was))

    moved, crossed = view(lambda a, b: distance(a.quantiles, b.quantiles))
    paced, cross_paced = view(lambda a, b: abs(a.changes - b.changes))
    unusual = past.is_unusual_move(one) or other_past.is_unusual_move(other)
    traded = moved >= _LEAST_MOVE * rough and crossed <= moved / 2 and cross_paced <= _LEAST_PACE
    by_values = unusual and traded and _lastingly_apart(past, other_past)
    by_pace = paced >= _LEAST_PACE * rough and cross_paced <= paced / 3
    return crossed + cross_paced if by_values or by_pace else None


def _lastingly_apart(past: "Past", other_past: "Past") -> bool:
    blocks = min(len(past.recent), len(other_past.recent))
    if not blocks:
        return True
    pooled = [sorted(chain.from_iterable(each.recent[-blocks:])) for each in (past, other_past)]
    return distance(*pooled) >= _LEAST_LASTING_GAP


def distance(first: list[float], second: list[float]) -> float:
    """Kolmogorov's, between two blocks' quantiles."""
    steps = 0
    while _are_apart(first, second, steps + 1):
        steps += 1
    return steps / max(len(first), 1)


def _are_apart(first: list[float], second: list[float], steps: int) -> bool:
    """Whether either has so many more quantiles than the other up to some value."""
    return any(map(lt, first[steps - 1 :], second)) or any(map(lt, second[steps - 1 :], first))


def _steps(gap: float) -> int:
    """A distance as a number of quantiles."""
    return round(gap * len(QUANTILES))


@dataclass
class Extremes:
    """What the signs have reached in blocks of one length."""

    blank: float = 0.0
    strangers: float = 0.0
    least_commonest: float = 1.0
    most_commonest: float = 0.0
    least_size: float = math.inf
    most_size: float = -math.inf
    jump: float = 0.0  # in size, from one block to the next

    def hold(self, blocks: Blocks) -> Array:
        """Which blocks have their blanks, commonest value and size within these."""
        commonest, size = blocks.each("commonest"), blocks.each("size")
        beyond = (commonest < self.least_commonest) | (commonest > self.most_commonest)
        beyond |= (size < self.least_size) | (size > self.most_size)
        return np.asarray(~beyond & (blocks.each("blank") <= self.blank))


@dataclass
class Past:
    """One column's sound past."""

    categorical: bool
    blocks: int = 0
    long: Extremes = field(default_factory=Extremes)
    short: Extremes = field(default_factory=Extremes)
    low: float = math.inf
    high: float = -math.inf
    codes: set[float] = field(default_factory=set)
    run: int = 0
    changes: float = 0.0  # of late
    known_steps: int = 0  # how often it has moved on to a known value since the last new one
    move: float = 0.0  # the largest distance between two blocks in a row
    latest: Signs | None = None
    recent: list[list[float]] = field(default_factory=list)  # the quantiles of the latest blocks

    @classmethod
    def of(cls, column: pd.Series) -> "Past":
        past, values = cls(categorical=column.dtype.kind != "f"), as_floats(column)
        rows = min(BLOCK, len(values))
        starts = list(range(len(values) % rows, len(values), rows)) if len(values) >= SHORT_BLOCK else []
        short = signs_of(values, starts, SHORT_BLOCK)
        for start, signs, first_rows in zip(starts, signs_of(values, starts, rows), short, strict=True):
            past.learn_extremes(first_rows)
            past.learn(signs, values[start : start + rows])
        return past

    @property
    def slow(self) -> bool:
        return self.changes < _SLOW

    def learn(self, signs: Signs, values: Floats) -> None:
        self.learn_extremes(signs)
        self._count_block(signs.changes)
        if self._follows_codes:
            self._learn_codes(signs, set(values[~np.isnan(values)].tolist()))
        self.run = max(self.run, signs.run)
        if signs.quantiles:
            self.low, self.high = min(self.low, signs.quantiles[0]), max(self.high, signs.quantiles[-1])
            if self.is_unusual_move(signs):
                assert self.latest is not None
                self.move = distance(signs.quantiles, self.latest.quantiles)
            self.latest = signs
            self.recent = [*self.recent, signs.quantiles][-_RECENT_BLOCKS:]

    def _count_block(self, changes: float) -> None:
        self.blocks += 1
        self.changes += (changes - self.changes) * max(1 / self.blocks, 1 - _MEMORY)

    def learn_usual(self, blocks: Blocks) -> None:
        """As `learn`, for blocks that `are_usual`. They move no extreme, so all can be taken at once."""
        assert self.latest is not None
        for changes in blocks.each("changes").tolist():
            self._count_block(changes)
            self.long.strangers *= _MEMORY
            self.short.strangers *= _MEMORY
        if self._follows_codes:
            steps = np.diff(blocks.each("value"), prepend=self.latest.value)
            self.known_steps += int(np.count_nonzero(steps))
        self.latest = blocks.at(-1)
        self.recent = [*self.recent, *blocks.quantiles[-_RECENT_BLOCKS:].tolist()][-_RECENT_BLOCKS:]

    def are_usual(self, long: Blocks, short: Blocks, values: Floats) -> Array:
        """Which of these consecutive blocks set no record. They are sound, whatever is learned before them.

        `short` are their first rows, and `values` have a line for each. The first two are never usual: a
        block is learned beside the last one, and judged beside the one before that.
        """
        usual = self.long.hold(long) & self.short.hold(short) & (long.each("run") <= self.run)
        # Short blocks teach no range, so they need only hold no stranger.
        for blocks, slack in ((long, 0), (short, (self.high - self.low) / 2)):
            usual &= blocks.quantiles[:, 0] >= self.low - slack
            usual &= blocks.quantiles[:, -1] <= self.high + slack
        if self._follows_codes:
            usual &= pd.Index(values.ravel()).isin([*self.codes, np.nan]).reshape(values.shape).all(axis=1)
        for before in (long.between(0, -2), long.between(1, -1)):
            usual[2:] &= self._follow(long.between(2, len(long)), short.between(2, len(long)), before)
        usual[:2] = False
        return usual

    def _follow(self, long: Blocks, short: Blocks, before: Blocks) -> Array:
        """Whether each block is as near to an earlier one as blocks in a row have been."""
        jumped = np.abs(long.each("size") - before.each("size")) > self.long.jump
        jumped |= np.abs(short.each("size") - before.each("size")) > self.short.jump
        paced = np.abs(long.each("changes") - before.each("changes")) >= _LEAST_PACE
        steps = _steps(self.move)
        moved = long.quantiles[:, steps:] < before.quantiles[:, : len(QUANTILES) - steps]
        moved |= before.quantiles[:, steps:] < long.quantiles[:, : len(QUANTILES) - steps]
        return np.asarray(~(jumped | paced | moved.any(axis=1)) & (before.each("blank") < 1))

    @property
    def _follows_codes(self) -> bool:
        return self.categorical and len(self.codes) < _MOST_CODES

    def _learn_codes(self, signs: Signs, codes: set[float]) -> None:
        if not codes <= self.codes:
            self.known_steps = 0
            self.codes |= codes
        elif self.latest is not None and signs.value != self.latest.value:
            self.known_steps += 1

    def learn_extremes(self, signs: Signs) -> None:
        reached = self._extremes(signs)
        reached.blank = max(reached.blank, signs.blank)
        reached.least_commonest = min(reached.least_commonest, signs.commonest)
        reached.most_commonest = max(reached.most_commonest, signs.commonest)
        if not math.isnan(signs.size):
            reached.least_size = min(reached.least_size, signs.size)
            reached.most_size = max(reached.most_size, signs.size)
        if self.latest is not None and not math.isnan(signs.size - self.latest.size):
            reached.jump = max(reached.jump, abs(signs.size - self.latest.size))
        if self.blocks:
            # Only the latest blocks say how often new values come. At first, all are new.
            reached.strangers = max(_MEMORY * reached.strangers, self._strangers(signs))

    def fault(self, signs: Signs) -> Kind | None:
        """What is wrong with a block, going by this column alone."""
        if not self.blocks:
            return None
        reached = self._extremes(signs)
        if signs.blank > max(reached.blank, self.long.blank) + _MORE_BLANKS:
            return "blank"
        if self.latest is None:  # it has always been blank
            return None
        stuck = not self.slow and self._stuck(signs, reached)
        strange = self._strangers(signs) > max(reached.strangers, self.long.strangers) + _MORE_STRANGERS
        if self.categorical and strange and (not self.slow or self.known_steps >= _STEPS_TO_KNOW_ALL):
            return "new_codes"
        if not self.categorical and not stuck and self._rescaled(signs, reached, self.latest):
            return "scale"
        if not self.categorical and strange:
            return "out_of_range"
        return "stuck" if stuck else None

    def has_moved(self, signs: Signs) -> bool:
        """Enough to be one half of a swap."""
        if self.latest is None:
            return False
        paced = abs(signs.changes - self.latest.changes) >= _LEAST_PACE
        return paced or _are_apart(signs.quantiles, self.latest.quantiles, _steps(_LEAST_MOVE))

    def is_unusual_move(self, signs: Signs) -> bool:
        """Whether the values are further from the latest block's than those of any two blocks in a row."""
        if self.latest is None:
            return False
        return _are_apart(signs.quantiles, self.latest.quantiles, _steps(self.move) + 1)

    def may_be_swapped(self, signs: Signs) -> bool:
        """One half of any swap is so. It is rare, which spares most blocks the search among pairs."""
        if self.latest is None:
            return False
        return abs(signs.changes - self.latest.changes) >= _LEAST_PACE or self.is_unusual_move(signs)

    def limits(self) -> tuple[float, float]:
        """Numbers beyond these are strangers."""
        reach = (self.high - self.low) or max(abs(self.high), 1.0)
        reach *= _SLOW_RANGES if self.slow else 1
        return self.low - reach, self.high + reach

    def _extremes(self, signs: Signs) -> Extremes:
        return self.short if signs.rows <= SHORT_BLOCK else self.long

    def _strangers(self, signs: Signs) -> float:
        """The share of unseen categories, or of numbers far outside the range."""
        quantiles = signs.quantiles
        if not quantiles or self.latest is None or len(self.codes) >= _MOST_CODES:
            return 0.0
        if self.categorical:
            unseen = sum(value not in self.codes for value in quantiles)
        else:
            low, high = self.limits()
            unseen = bisect_right(quantiles, low) + len(quantiles) - bisect_right(quantiles, high)
        return unseen / len(quantiles) * (1 - signs.blank)

    def _stuck(self, signs: Signs, reached: Extremes) -> bool:
        # A column that is mostly one value anyway shows only in how long that value has lasted.
        if signs.run >= max(_LONGER_RUN * self.run, _SHORTEST_STUCK_RUN):
            return True
        most = max(reached.most_commonest, self.long.most_commonest)
        return signs.commonest > most + max(_MORE_OF_ONE_VALUE, most - reached.least_commonest)

    def _rescaled(self, signs: Signs, reached: Extremes, before: Signs) -> bool:
        least, most = (
            min(reached.least_size, self.long.least_size),
            max(reached.most_size, self.long.most_size),
        )
        above = below = min(max(_LEAST_FACTOR, most - least), _MOST_FACTOR)
        jump = max(_LEAST_JUMP, _LARGER_JUMP * max(reached.jump, self.long.jump))
        if self.slow:
            above, below, jump = _LEAST_JUMP, _CALENDAR_FACTOR, max(jump, _CALENDAR_FACTOR)
        beyond = signs.size > most + above or signs.size < least - below
        outside = not least - _LEAST_FACTOR / 2 <= signs.size <= most + _LEAST_FACTOR / 2
        steady = self.slow or signs.commonest < _SPARSE
        if least > most or not (beyond or (outside and steady and abs(signs.size - before.size) > jump)):
            return False
        # A new unit stretches the spread too. A shift away from zero does not.
        stretch = (signs.spread - before.spread) / (signs.size - before.size)
        return not math.isfinite(stretch) or stretch > 0.5
