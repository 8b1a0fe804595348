"""How much of a drop each explanation accounts for, with the slices of rows that a person could name."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import scipy

from truegauge.arrays import Array, Floats, Ints
from truegauge.metrics.metric import Batch, Metric
from truegauge.metrics.score import score
from truegauge.monitoring.estimates.expectation import Expectation, either_way, row_loss
from truegauge.monitoring.samples import Sample, together
from truegauge.wording import shown

_MOST_VALUES = 30  # of a category; the rest share a bin
_FEW_NUMBERS = 24  # a column of no more values than this may hold codes
_QUANTILES = np.linspace(0.1, 0.9, 9)

_FEWEST_ROWS = 30  # of a slice
_LARGEST_SLICE = 0.55  # of the rows
_SHRINK = 10  # rows: a slice with few earlier ones is assumed to have been as expected


@dataclass(frozen=True, eq=False)
class Binned:
    """A column. Its last bin holds the blanks."""

    name: str
    codes: Ints  # each row's bin
    labels: list[str]
    tops: Floats | None  # of numbers: the highest in each bin
    exact: bool  # a bin holds one value

    @classmethod
    def of(cls, column: pd.Series) -> "Binned":
        name, blank = str(column.name), column.isna().to_numpy()
        if not pd.api.types.is_numeric_dtype(column):
            common = column.value_counts().index[:_MOST_VALUES]
            found = common.get_indexer(pd.Index(column))
            codes = np.where(blank, len(common) + 1, np.where(found < 0, len(common), found))
            return cls(name, codes, [*map(shown, common), "a rare value", "blank"], None, True)
        numbers = column.to_numpy(float)
        tops = np.unique(numbers[~blank])
        exact = len(tops) <= _FEW_NUMBERS
        if not exact:
            tops = np.union1d(np.quantile(numbers[~blank], _QUANTILES, method="lower"), tops[-1:])
        codes = np.where(blank, len(tops), np.searchsorted(tops, numbers))
        labels = [_figure(top) if exact else f"up to {_figure(top)}" for top in tops]
        return cls(name, codes, [*labels, "blank"], tops, exact)

    def sums(self, values: Array, rows: Array | slice = slice(None)) -> Floats:
        """The sum of those rows' values in each bin."""
        return np.bincount(self.codes[rows], values, len(self.labels)).astype(float)

    def slices(self) -> Iterator[tuple[str, Array]]:
        """Each as what holds of its rows, and a mask over the bins."""
        bins = np.arange(len(self.labels))
        for at in bins if self.exact else bins[-1:]:
            yield f"is {self.labels[at]}", bins == at
        if self.tops is None or len(self.tops) < 3:
            return
        for at, top in enumerate(self.tops[:-1]):
            above = (bins > at) & (bins < len(self.tops))
            yield f"is at most {_figure(top)}", bins <= at
            yield f"is above {_figure(top)}", above
            for stop in range(at + 1 + self.exact, min(at + 5, len(self.tops) - 1)):
                yield (
                    f"is above {_figure(top)} and at most {_figure(self.tops[stop])}",
                    above & (bins <= stop),
                )


def _figure(value: float) -> str:
    return f"{value:.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


@dataclass(frozen=True, eq=False)
class Slice:
    column: str
    condition: str
    inside: Array  # over the rows before, then those since
    share: float  # of the harm that the population does not explain
    contrast: float  # standard errors by which it fell more than other rows with like predictions


class Attribution:
    """Rows are those before, then those since. A row's harm is its part in the distance from the ideal."""

    def __init__(self, metric: Metric, before: Sample, after: Sample) -> None:
        self.metric, self.before, self.after = metric, before, after
        self.rows = together([before, after])
        self.late = np.arange(len(self.rows)) >= len(before)
        self.old, self.new = score(metric, before.predictions), score(metric, after.predictions)
        self.drop = self._worse(self.new.value, self.old.value)
        self.error = float(np.sqrt(self.old.variance + self.new.variance))

    @cached_property
    def columns(self) -> list[Binned]:
        return [Binned.of(column) for _, column in self.rows.columns.items()]

    @cached_property
    def outputs(self) -> Binned:
        """The predictions, in bins."""
        predictions = self.rows.predictions
        return Binned.of(
            pd.Series(predictions.predicted.astype(float) if predictions.n_classes > 2 else self.rows.output)
        )

    @cached_property
    def population(self) -> float:
        """The share of the drop that follows if rows of each kind turn out as they did before."""
        expectation, per_row = self._expected
        old, new = (
            expectation.value(rows, per_row[self.late == late])
            for late, rows in enumerate((self.before, self.after))
        )
        return float(np.nan_to_num(self._worse(new, old) / self.drop))

    @property
    def population_moved(self) -> float:
        """By how many standard errors the rows have become harder."""
        old, new = self._harms[1][~self.late], self._harms[1][self.late]
        return float(
            (new.mean() - old.mean()) / np.sqrt(old.var() / len(old) + new.var() / len(new) + 1e-300)
        )

    def most_moved(self) -> tuple[Binned, float] | None:
        """The column whose mix says most about the harder rows, and the share of them that it explains."""
        expected, found = self._harms[1], []
        for column in self.columns:
            old, new = (self.mix(column, late) for late in (False, True))
            each = column.sums(expected) / column.sums(np.ones(len(expected))).clip(1)
            # Columns that go with the one that moved explain nearly as much, but have moved less.
            found.append((float((new - old) @ each), float(np.abs(new - old).sum()), column))
        if not found:
            return None
        explained, _, column = max(found, key=lambda each: each[0] * each[1])
        return column, explained / (expected[self.late].mean() - expected[~self.late].mean())

    def mix(self, column: Binned, late: bool) -> Floats:
        rows = self.late == late
        return column.sums(np.ones(rows.sum()), rows) / int(rows.sum())

    @cached_property
    def class_shares(self) -> tuple[Floats, Floats]:
        old, new = (
            np.bincount(rows.predictions.truth, rows.weights, rows.predictions.n_classes) / rows.weights.sum()
            for rows in (self.before, self.after)
        )
        return old, new

    @cached_property
    def balance(self) -> float:
        """The share of the drop that follows if the earlier rows get today's mix of classes."""
        if not self.rows.predictions.n_classes:
            return 0.0
        old, new = self.class_shares
        weights = self.before.weights * (new / old.clip(1e-12))[self.before.predictions.truth]
        predictions = replace(self.before.predictions, weights=weights)
        if self.metric.custom and self.before.predictions.weights is None:  # it may take no weights
            evenly = (np.arange(len(weights)) + 0.5) * weights.mean()
            predictions = self.before.predictions.take(np.searchsorted(weights.cumsum(), evenly))
        reweighted = score(self.metric, predictions).value
        return float(np.nan_to_num(self._worse(reweighted, self.old.value) / self.drop))

    def misfits(self) -> tuple[float, float]:
        """How far the rows contradict a mere change of class balance, and a mere change of population.

        The first keeps each class's predictions as they were, the second each prediction's classes.
        """
        truth, outputs = self.rows.predictions.truth, self.outputs.codes
        return _misfit(truth, outputs, self.late), _misfit(outputs, truth, self.late)

    @cached_property
    def search(self) -> tuple[Slice | None, float]:
        """The slice that fell most beside the rest, and by how many standard errors the rest of any fell."""
        excess = self._harms[0] - self._harms[1]
        # A change throughout also harms some predictions more than others, and columns go with those.
        cells = 2 * self.outputs.codes + self.late
        beside_like = excess - (np.bincount(cells, excess) / np.bincount(cells).clip(1))[cells]
        best, best_gain, elsewhere = None, 0.0, np.inf
        for column in self.columns:
            conditions, masks = zip(*column.slices(), strict=True)
            inside = np.array(masks)
            count, rise, _ = self._rise(column, inside, excess)
            others, other_rise, other_variance = self._rise(column, ~inside, excess)
            fit = (count >= _FEWEST_ROWS) & (count <= _LARGEST_SLICE * len(self.after))
            if not fit.any():
                continue
            elsewhere = min(elsewhere, float((other_rise / np.sqrt(other_variance))[fit].min()))
            gains = np.where(fit, (rise - other_rise) * np.sqrt(count * others), 0)
            at = int(gains.argmax())
            if gains[at] > best_gain:
                mask, best_gain = inside[at], float(gains[at])
                _, rises, variances = self._rise(column, np.array([mask, ~mask]), beside_like)
                harm = count[at] * rise[at]
                best = Slice(
                    column.name,
                    conditions[at],
                    mask[column.codes],
                    share=float(harm / max(harm + max(others[at] * other_rise[at], 0), 1e-300)),
                    contrast=float((rises[0] - rises[1]) / np.sqrt(variances.sum())),
                )
        return best, elsewhere

    def _rise(self, column: Binned, masks: Array, values: Floats) -> tuple[Floats, Floats, Floats]:
        """For each slice: its rows since, how far their mean has risen, and the variance of that."""
        counts, means, variances = [], [], []
        for rows, shrink in ((~self.late, _SHRINK), (self.late, 1e-9)):
            count, total, squares = (masks @ column.sums(values[rows] ** power, rows) for power in range(3))
            counts.append(count)
            means.append(total / (count + shrink))
            variances.append((squares - total * means[-1]).clip(0) / (count + shrink) ** 2)
        return counts[1], means[1] - means[0], variances[0] + variances[1] + 1e-300

    @cached_property
    def _expected(self) -> tuple[Expectation, Floats]:
        expectation = Expectation(self.metric, self.before)
        return expectation, expectation.per_row(self.rows)

    @cached_property
    def _harms(self) -> tuple[Floats, Floats]:
        """Each row's harm, and the harm that was to be expected of it."""
        predictions, per_row, weights = self.rows.predictions, self._expected[1], self.rows.weights
        if predictions.n_classes != 2:
            return row_loss(self.metric, predictions) * weights, per_row * weights
        # The outcome that did not come gets next to no weight, and so has an influence without exerting it.
        both = either_way(self.rows, predictions.truth.clip(1e-9, 1 - 1e-9))
        if self.metric.custom:
            harms = row_loss(self.metric, both)
        else:
            with np.errstate(all="ignore"):
                value, influence = self.metric.measure(Batch.of(both))
                harms = np.nan_to_num(influence()[0]) * np.sign(self._worse(value[0] + 1e-6, value[0]))
        positive, negative = harms.reshape(2, -1) * weights
        return np.where(predictions.truth, positive, negative), per_row * positive + (1 - per_row) * negative

    def _worse(self, value: float, other: float) -> float:
        return float(self.metric.distance(value) - self.metric.distance(other))


def _misfit(given: Ints, outcome: Ints, late: Array) -> float:
    """How far a G-test exceeds chance, that the outcome is spread alike in both periods for each `given`."""
    counts = np.zeros((given.max() + 1, outcome.max() + 1, 2))
    np.add.at(counts, (given, outcome, late.astype(np.intp)), 1)
    outcomes, periods = counts.sum(axis=2, keepdims=True), counts.sum(axis=1, keepdims=True)
    expected = outcomes * periods / counts.sum(axis=(1, 2), keepdims=True).clip(1)
    freedom = ((outcomes > 0).sum(axis=(1, 2)) - 1).clip(0) @ ((periods > 0).sum(axis=(1, 2)) - 1).clip(0)
    return float(2 * scipy.special.xlogy(counts, counts / expected.clip(1e-12)).sum() - freedom)
