"""Rows with what a model predicted for them: what estimates and causes are worked out from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, Ints
from truegauge.data.dataset import FEATURE, Dataset
from truegauge.data.text import as_text
from truegauge.metrics.predictions import Predictions, joined, output_of, weights_of
from truegauge.models.outputs import for_rows
from truegauge.models.version import Tested

MOST_ROWS = 2000  # that stand for one window
_REFERENCE_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Sample:
    columns: pd.DataFrame  # numbers, and text for categories
    predictions: Predictions  # the truth is NaN where a row has no label

    @classmethod
    def of(cls, rows: Dataset, predictions: Predictions, segments: Sequence[str] = ()) -> "Sample":
        """The features, the segments that the user has named, and any further `segments`."""
        columns = rows.X[rows.schema.plain]
        extra = pd.DataFrame() if rows.extra is None else rows.extra
        for name in (*rows.schema.segments, *segments):
            if name in extra and name not in columns:
                columns = columns.assign(**{name: as_text(extra[name])})
        return cls(columns, predictions)

    @classmethod
    def tested(cls, learned: Dataset, tested: Tested) -> "Sample":
        """What a version predicted for rows that it had not learned from."""
        kept = some_of(len(tested.rows), _REFERENCE_ROWS)
        kept = kept[np.argsort(tested.rows[kept])]
        rows = learned.take(tested.rows[kept])
        return cls.of(rows, for_rows(tested.predictions.iloc[kept], rows))

    @classmethod
    def reference(cls, rows: Dataset, predictions: Predictions) -> "Sample":
        """The same for a model that was trained elsewhere, from its reference rows."""
        return cls.of(rows, predictions).thinned(_REFERENCE_ROWS)

    def to_frame(self) -> pd.DataFrame:
        predictions = self.predictions
        parts = {
            "truth": predictions.truth,
            "predicted": predictions.predicted,
            "classes": predictions.n_classes,
        }
        optional = {
            "weights": predictions.weights,
            "naive": predictions.naive,
            "chances": predictions.chances,
        }
        frame = pd.DataFrame(parts | {name: each for name, each in optional.items() if each is not None})
        chances = pd.DataFrame(predictions.probabilities).add_prefix("p:")
        return pd.concat([frame, chances, self.columns.add_prefix(FEATURE).reset_index(drop=True)], axis=1)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> "Sample":
        columns, chances = (
            frame[[name for name in frame if name.startswith(kind)]] for kind in (FEATURE, "p:")
        )
        predictions = Predictions(
            frame["truth"].to_numpy(),
            frame["predicted"].to_numpy(),
            chances.to_numpy() if chances.shape[1] else None,
            frame["weights"].to_numpy() if "weights" in frame else None,
            int(frame["classes"].iloc[0]),
            naive=frame["naive"].to_numpy() if "naive" in frame else None,
            chances=frame["chances"].to_numpy() if "chances" in frame else None,
        )
        return cls(columns.rename(columns=lambda name: name[2:]), predictions)

    def __len__(self) -> int:
        return len(self.predictions)

    def take(self, rows: Array | slice) -> "Sample":
        return Sample(self.columns.iloc[rows].reset_index(drop=True), self.predictions.take(rows))

    def thinned(self, most: int = MOST_ROWS) -> "Sample":
        return self if len(self) <= most else self.some_among(np.arange(len(self)), most)

    def some_among(self, rows: Ints, most: int = MOST_ROWS) -> "Sample":
        return self.take(rows[some_of(len(rows), most)])

    def labelled(self) -> "Sample":
        known = ~np.isnan(self.predictions.truth)
        rows = self if known.all() else self.take(known)
        if not self.predictions.n_classes:
            return rows
        return replace(
            rows, predictions=replace(rows.predictions, truth=rows.predictions.truth.astype(np.intp))
        )

    def unlabelled(self) -> "Sample":
        return replace(self, predictions=replace(self.predictions, truth=np.full(len(self), np.nan)))

    @property
    def weights(self) -> Floats:
        return weights_of(self.predictions)

    @property
    def output(self) -> Floats:
        return output_of(self.predictions)


def some_of(count: int, most: int) -> Ints:
    """Positions in order. They are random, since every nth row may be the same hour of each day."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def together(samples: Sequence[Sample]) -> Sample:
    columns = pd.concat([each.columns for each in samples], ignore_index=True)
    return Sample(columns, joined([each.predictions for each in samples]))


def alike(samples: Sequence[Sample]) -> list[Sample]:
    """With the columns of the last, and all the classes. Models differ in both, and labels add classes."""
    model, classes = samples[-1], max(each.predictions.n_classes for each in samples)
    numeric = set(model.columns.select_dtypes("number"))
    weighted = any(each.predictions.weights is not None for each in samples)
    ranked = all(each.predictions.probabilities is not None for each in samples)

    def conformed(sample: Sample) -> Sample:
        columns, chances = sample.columns, sample.predictions.probabilities if ranked else None
        if not columns.dtypes.equals(model.columns.dtypes):
            retyped = (set(columns.select_dtypes("number")) ^ numeric) & set(columns)
            columns = columns.drop(columns=list(retyped)).reindex(columns=model.columns.columns)
            columns = columns.astype(model.columns.dtypes.to_dict())
        if chances is not None and chances.shape[1] < classes:
            chances = np.pad(chances, ((0, 0), (0, classes - chances.shape[1])))
        weights = sample.weights if weighted else None
        return Sample(
            columns, replace(sample.predictions, probabilities=chances, weights=weights, n_classes=classes)
        )

    return [conformed(each) for each in samples]
