"""A version: a fitted model, and the evidence that lets a successor be compared with it fairly."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd

from truegauge.arrays import Array, Ints
from truegauge.data.dataset import Dataset
from truegauge.data.table import Table
from truegauge.models.predictor import Predictor
from truegauge.models.recipe import Recipe

# trained: here, from a recipe. adopted: elsewhere, and scored here. logged: it is served elsewhere too.
Origin = Literal["trained", "adopted", "logged"]


@dataclass(frozen=True, eq=False)
class Tested:
    """What was predicted for some of a version's rows before it learned them."""

    rows: Ints  # positions among the rows that it learned from
    folds: Ints  # the rows of one fold were left out together; fold 0 is the latest
    predictions: pd.DataFrame  # as `outputs.by_name` gives it
    forward: bool  # each fold was predicted from earlier rows alone

    def to_frame(self) -> pd.DataFrame:
        return self.predictions.assign(row=self.rows, fold=self.folds, forward=self.forward)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> "Tested":
        predictions = frame.drop(columns=["row", "fold", "forward"])
        return cls(
            frame["row"].to_numpy(), frame["fold"].to_numpy(), predictions, bool(frame["forward"].all())
        )


@dataclass(frozen=True, eq=False)
class Training:
    """How a version was trained here."""

    recipe: Recipe
    rows: Dataset  # as it typed them
    windows: Ints  # of those rows; 0 for history
    tested: Tested | None  # None where the rows are too few to leave any out


class Reference(NamedTuple):
    """Labelled rows that an adopted model did not learn from."""

    table: Table
    labels: Array  # as they are stored


@dataclass(frozen=True, eq=False)
class Version:
    model: Predictor
    training: Training | None = None  # None for a model that was trained elsewhere
    reference: Reference | None = None
