"""What scores raw rows. No other code asks which kind of predictor it has."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from truegauge.data.columns import find_column
from truegauge.data.numbers import as_numbers
from truegauge.data.schema import Schema
from truegauge.data.table import Table
from truegauge.data.target import read_target
from truegauge.data.text import BadRows, bad_cell
from truegauge.errors import InputError
from truegauge.metrics.predictions import Predictions
from truegauge.validation.training import CodeFailed

_MOST_FAILURES = 100  # each takes a search
_LONGEST_REASON = 200


class Predictor(Protocol):
    @property
    def schema(self) -> Schema:
        """The columns that it reads, their types, and its classes."""

    @property
    def gives_probabilities(self) -> bool: ...

    def score(self, table: Table) -> Predictions:
        """A prediction for each row, in order. Their truth is NaN."""


def checked_score(predictor: Predictor, table: Table) -> Predictions:
    """Where a model's own code fails on some rows, or gives no number for them, those rows are named."""
    said = _attempt(predictor, table)
    if not isinstance(said, str):
        return said
    reasons: dict[int, str] = {}
    failing = [(table, said)]
    while failing and len(reasons) <= _MOST_FAILURES:
        part, why = failing.pop()
        if len(part) <= 1:
            reasons |= dict.fromkeys(part.cells.index, f"The model fails on it: {why}")
            continue
        for half in (part.take(slice(len(part) // 2, None)), part.take(slice(len(part) // 2))):
            if isinstance(outcome := _attempt(predictor, half), str):
                failing.append((half, outcome))
    if failing or not reasons:
        raise InputError(f"The model fails on these rows: {said}")
    raise BadRows(f"The model fails on row {min(reasons) + 1}: {said}", list(reasons), reasons.__getitem__)


def _attempt(predictor: Predictor, table: Table) -> Predictions | str:
    try:
        said = predictor.score(table)
    except CodeFailed as error:
        return str(error)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a user's code may fail in any way
        return f"{type(error).__name__}: {' '.join(str(error).split())[:_LONGEST_REASON]}"
    numbers = said.predicted if said.probabilities is None else said.probabilities
    return said if np.isfinite(numbers).all() else "its prediction is not a number."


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
