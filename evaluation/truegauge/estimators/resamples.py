"""Resamples as arrays of counts beside the shared data."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from truegauge.arrays import Array, Ints


class Resample(NamedTuple):
    train: Ints  # a bootstrap sample repeats positions
    test: Ints


@dataclass(frozen=True, eq=False)
class Resamples:
    """A sequence of Resample. Those of leave-one-out are implied, as their counts would fill memory."""

    rows: int
    stored: Array | None = None  # counts, resamples by rows
    left_out: Ints | None = None  # or the row, or group, that each resample omits
    tests: Array | None = None  # masks, unless the test rows are all those not trained on
    groups: Ints | None = None
    given: tuple[Ints, ...] | None = None  # a user's training positions, in the user's order

    @classmethod
    def whole(cls, rows: int, groups: Ints | None = None) -> "Resamples":
        """The fit on all rows, tested on them too."""
        return cls(rows, np.ones((1, rows), np.uint8), tests=np.ones((1, rows), bool), groups=groups)

    def __len__(self) -> int:
        return len(self.counts if self.left_out is None else self.left_out)

    def __getitem__(self, index: int) -> Resample:
        start = range(len(self))[index]
        one = self.part(start, start + 1)
        train = one.given[0] if one.given else np.arange(self.rows).repeat(one.counts[0])
        return Resample(train, one.test_rows()[0][0])

    def __iter__(self) -> Iterator[Resample]:
        return (self[index] for index in range(len(self)))

    def part(self, start: int, stop: int) -> "Resamples":
        return replace(
            self,
            stored=None if self.stored is None else self.stored[start:stop],
            left_out=None if self.left_out is None else self.left_out[start:stop],
            tests=None if self.tests is None else self.tests[start:stop],
            given=None if self.given is None else self.given[start:stop],
        )

    def same_as(self, other: "Resamples") -> bool:
        fields = ("rows", "stored", "left_out", "tests", "groups")
        return all(np.array_equal(getattr(self, field), getattr(other, field)) for field in fields)

    @property
    def counts(self) -> Array:
        """How often each resample trains on each row."""
        if self.stored is not None:
            return self.stored
        assert self.left_out is not None
        units = np.arange(self.rows) if self.groups is None else self.groups
        return np.asarray(units != self.left_out[:, None]).view(np.uint8)

    @property
    def single_rows(self) -> Ints | None:
        """The row that each resample omits, if each omits just one."""
        return self.left_out if self.groups is None else None

    def test_rows(self) -> tuple[Ints, Array]:
        """Each resample's test positions, padded to one length, and a mask that is False on the padding."""
        if self.single_rows is not None:
            return self.single_rows[:, None], np.ones((len(self), 1), bool)
        mask = self.counts == 0 if self.tests is None else self.tests
        flat = np.flatnonzero(mask)
        starts = np.arange(0, mask.size + 1, self.rows)
        sizes = np.diff(np.searchsorted(flat, starts))
        real = np.arange(sizes.max()) < sizes[:, None]
        rows = np.zeros(real.shape, np.intp)
        rows[real] = flat - starts[:-1].repeat(sizes)
        return rows, real

    @cached_property
    def test_ratio(self) -> float:
        """Test rows over distinct training rows, on average."""
        if self.stored is None:
            return 1 / max(len(self) - 1, 1)
        trained = np.count_nonzero(self.stored)
        return float(
            (self.stored.size - trained if self.tests is None else np.count_nonzero(self.tests)) / trained
        )
