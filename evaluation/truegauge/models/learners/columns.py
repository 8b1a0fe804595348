"""How one date, category or text becomes numbers. Each `learn` also gives the training rows' own."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy

from truegauge.arrays import Array, Floats, Ints
from truegauge.data.times import offsets
from truegauge.errors import InputError

_RECENT = 0.1  # the share of the latest rows whose level is carried into the future
_ERAS = 8
_MOST_MARKED = 12  # categories of one column that get a feature of their own
_FEWEST_MARKED_ROWS = 5
_HASH_BITS, _LONGEST_TEXT = 15, 300
_TEXT_PENALTY, _TEXT_STEPS = 2.0, 12


class Lesson(NamedTuple):
    """The target as encodings see it. A row's encoding never comes from its own fold."""

    targets: Floats  # rows by outputs, standardised
    folds: Ints


def days_of(column: pd.Series, *, local: bool = False) -> Floats:
    """Days since 1970, with NaN for a blank: in UTC, or if `local`, by each time's own clock."""
    ahead = offsets(column) if local else np.timedelta64(0, "us")
    if column.dtype.kind != "M":
        text = column
        column = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)
        if column.count() < text.count() / 2:
            example = text[column.isna()].dropna().iloc[0]
            raise InputError(
                f"Column {text.name!r} holds {example!r}, where it had dates such as 2024-01-31."
            )
    elapsed = column.to_numpy("datetime64[us]") + ahead - np.datetime64(0, "us")
    return np.asarray(elapsed / np.timedelta64(1, "D"))


@dataclass
class Dates:
    """Trend, season, weekday and hour. The trend stays level past the rows that it was learned from."""

    eras: Floats  # where each stretch of the training rows ends
    first: float
    last: float
    in_time: bool
    local: bool = False  # models that were stored without this field learned the hours of UTC

    @classmethod
    def learn(cls, column: pd.Series, in_time: bool) -> tuple[Self, list[Array]]:
        days = days_of(column, local=True)
        known = days[~np.isnan(days)] if not np.isnan(days).all() else np.zeros(1)
        eras = np.quantile(known, np.arange(1, _ERAS) / _ERAS)
        learned = cls(eras, float(known.min()), float(known.max()), in_time, local=True)
        # Later dates would share a leaf with the very last day, and inherit its accidents. So every
        # other recent row poses as one of them.
        recent = np.flatnonzero(days > np.quantile(known, 1 - _RECENT))[::2]
        return learned, learned._parts(days, recent)

    def encode(self, column: pd.Series) -> list[Array]:
        days = days_of(column, local=self.local)
        return self._parts(days, np.flatnonzero(days > self.last))

    def _parts(self, days: Floats, beyond: Ints) -> list[Array]:
        blank = np.where(np.isnan(days), np.nan, 0)
        year, weekday, hour = days / 365.2425 % 1, (np.floor(days) + 3) % 7, days % 1
        parts = [weekday, (weekday >= 5) + blank, hour, *_circle(hour)]
        if not self.in_time:
            trend = np.maximum(days - self.first, 0)
            trend[beyond] = (self.last - self.first) * 1.01 + 1
            return [*parts, trend, year, *_circle(year)]
        # Every row to predict is a later one, so single days are noise. A season must have come round.
        month = (np.floor(year * 12) + 0.5) / 12
        seasons = [month, *_circle(month)] if self.last - self.first >= 365 else []
        return [*parts, np.searchsorted(self.eras, days) + blank, *seasons]


def _circle(turns: Floats) -> list[Array]:
    return [np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)]


@dataclass
class Levels:
    """A mark for each common category; and, of many, each one's frequency and shrunken mean target."""

    keys: Array  # each category's hash, the commonest first
    marked: int
    table: Floats  # by category and then for unseen ones: the log of its count, and its means

    @classmethod
    def learn(cls, column: pd.Series, lesson: Lesson) -> tuple[Self, list[Array]]:
        codes, names = _hashed(column)
        order = np.argsort(-np.bincount(codes), kind="stable")
        codes, size = order.argsort()[codes], len(names) + 1
        counts = np.bincount(codes, minlength=size)
        marked = min(int((counts >= _FEWEST_MARKED_ROWS).sum()), _MOST_MARKED)
        if len(names) <= _MOST_MARKED:
            learned = cls(names[order], 1 if len(names) == 2 else marked, np.empty((size, 0)))
            return learned, learned._marks(codes)

        cells, folds = lesson.folds * size + codes, lesson.folds.max() + 1
        by_fold = np.bincount(cells, minlength=folds * size).reshape(folds, size)
        # A row does not count itself, so that one of a kind looks as an unseen one will.
        table, own = [np.log1p(counts)], [np.log(counts[codes])]
        for target in lesson.targets.T:
            sums = np.bincount(cells, target, folds * size).reshape(folds, size)
            total = sums.sum(axis=0)
            doubt = _prior_rows(total, counts)
            table.append(total / (counts + doubt))
            own.append(((total - sums) / (counts - by_fold + doubt)).ravel()[cells])
        learned = cls(names[order], marked, np.column_stack(table))
        return learned, [*learned._marks(codes), *own]

    def encode(self, column: pd.Series) -> list[Array]:
        codes, names = _hashed(column)
        codes = pd.Index(self.keys).get_indexer(names)[codes]
        if len(self.keys) == 2:  # they share one mark, by which an unseen value would pass for the rarer
            codes = np.maximum(codes, 0)
        return [*self._marks(codes), *self.table[codes].T]

    def _marks(self, codes: Ints) -> list[Array]:
        return [codes == level for level in range(self.marked)]


def _hashed(column: pd.Series) -> tuple[Ints, Array]:
    """Each row's category, and each category's hash, which is shorter to store than a text."""
    codes, texts = _distinct(column)
    return codes, np.frombuffer(b"".join(blake2b(text, digest_size=8).digest() for text in texts), "<u8")


def _distinct(column: pd.Series) -> tuple[Ints, list[bytes]]:
    codes, texts = pd.factorize(column.astype("str").fillna(""))
    return codes, [text.encode(errors="replace") for text in texts.tolist()]


def _prior_rows(sums: Floats, counts: Ints) -> float:
    """How many rows the overall mean counts for: the noise over the true spread between categories."""
    seen = counts > 0
    spread = ((sums[seen] ** 2 / counts[seen]).sum() - seen.sum()) / counts.sum()
    return float(np.clip((1 - spread) / max(spread, 1e-9), 1, 50))


@dataclass
class Words:
    """A text's length, and what a ridge regression on its runs of letters makes of the target."""

    rarity: Array  # of each hashed run
    coefficients: Array

    @classmethod
    def learn(cls, column: pd.Series, lesson: Lesson) -> tuple[Self, list[Array]]:
        runs, lengths = letter_runs(column)
        texts = np.bincount(runs.indices, minlength=runs.shape[1])
        rarity = np.where(texts > 1, 1 + np.log(len(column) / np.maximum(texts, 1)), 0).astype(np.float32)
        runs = _weighted(runs, rarity)
        # All folds are solved together, and the last column learns from every row.
        learns = lesson.folds[:, None] != np.arange(lesson.folds.max() + 2)
        solved = [_ridge(runs, target, learns.astype(np.float32)) for target in lesson.targets.T]
        own = [(runs @ each)[np.arange(len(column)), lesson.folds] for each in solved]
        return cls(rarity, np.array([each[:, -1] for each in solved])), [lengths, *own]

    def encode(self, column: pd.Series) -> list[Array]:
        runs, lengths = letter_runs(column)
        return [lengths, *(_weighted(runs, self.rarity) @ self.coefficients.T).T]


def letter_runs(column: pd.Series) -> tuple[Any, Array]:
    """Which runs of three and of five bytes each text has, hashed; and each text's length."""
    codes, texts = _distinct(column.astype("str").str.lower())
    padded = [b" %b " % text[:_LONGEST_TEXT] for text in texts]
    sizes = np.array([len(text) for text in padded], np.intp)
    letters = np.frombuffer(b"".join(padded), np.uint8).astype(np.uint64)
    owner, packed = np.arange(len(texts)).repeat(sizes), letters
    cells = []
    for size in range(2, 6):
        packed = packed[:-1] << np.uint64(8) | letters[size - 1 :]
        if size in (3, 5):
            whole = owner[: len(packed)] == owner[size - 1 :]
            hashed = packed[whole] * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _HASH_BITS)
            cells.append((owner[size - 1 :][whole], hashed.astype(np.intp)))
    rows, columns = np.hstack(cells)
    runs = scipy.sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), (len(texts), 2**_HASH_BITS))
    return runs[codes], sizes[codes] - 2


def _weighted(runs: Any, rarity: Array) -> Any:
    runs = scipy.sparse.csr_array((rarity[runs.indices], runs.indices, runs.indptr), runs.shape)
    runs.data /= np.sqrt(runs.power(2).sum(axis=1) + 1e-9).repeat(np.diff(runs.indptr))
    return runs


def _ridge(runs: Any, target: Floats, learns: Array) -> Array:
    """By conjugate gradients: coefficients for each column of `learns`, which marks its rows."""
    centred = target[:, None] - target @ learns / np.maximum(learns.sum(axis=0), 1)
    left = runs.T @ (learns * centred).astype(np.float32)
    solution, direction, size = np.zeros_like(left), left.copy(), (left**2).sum(axis=0)
    for _ in range(_TEXT_STEPS):
        moved = runs.T @ (learns * (runs @ direction)) + _TEXT_PENALTY * direction
        step = size / ((direction * moved).sum(axis=0) + 1e-20)
        solution += step * direction
        left -= step * moved
        size, before = (left**2).sum(axis=0), size
        direction = left + size / (before + 1e-20) * direction
    return np.asarray(solution)
