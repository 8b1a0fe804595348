"""What scores raw rows. No other code asks which kind of predictor it has."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from truegauge.data.columns import find_column
from truegauge.data.numbers import as_numbers
from truegauge.data.schema import Schema
from truegauge.data.table import Table
from truegauge.data.target import read_target
from truegauge.data.text import bad_cell
from truegauge.metrics.predictions import Predictions


class Predictor(Protocol):
    @property
    def schema(self) -> Schema:
        """The columns that it reads, their types, and its classes."""

    @property
    def gives_probabilities(self) -> bool: ...

    def score(self, table: Table) -> Predictions:
        """A prediction for each row, in order. Their truth is NaN."""


@dataclass(frozen=True)
class Logged:
    """A model that is served elsewhere. Its predictions come in a column of the rows."""

    schema: Schema
    column: str
    gives_probabilities: bool

    def score(self, table: Table) -> Predictions:
        unknown = table.features(self.schema).y  # also refuses rows whose drift could not be followed
        column, classes = table.cells[find_column(table.cells, self.column)], len(self.schema.classes)
        # A rule such as ">0" is about the truth. Predicted labels are then 0 and 1.
        schema = table.reading(self.schema).model_copy(update={"rule": None})
        values = (
            as_numbers(column, schema.decimal)
            if self.gives_probabilities and classes
            else read_target(column, schema)
        )
        if np.isnan(values).any():
            raise bad_cell(column, np.isnan(values), "but every row needs its prediction.")
        if not classes:
            return Predictions(unknown, values)
        if not self.gives_probabilities:
            return Predictions(unknown, values.astype(np.intp), n_classes=classes)
        outside = (values < 0) | (values > 1)
        if outside.any():
            raise bad_cell(column, outside, "but a probability lies between 0 and 1.")
        shares = np.column_stack([1 - values, values])
        return Predictions(unknown, (values >= 0.5).astype(np.intp), shares, n_classes=classes)
