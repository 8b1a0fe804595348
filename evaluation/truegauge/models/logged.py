"""A model that is served elsewhere. Its predictions come in the rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats
from truegauge.config.production import PredictionColumns
from truegauge.data.columns import find_column
from truegauge.data.labels import class_positions, read_target
from truegauge.data.numbers import as_numbers, parse_numbers
from truegauge.data.schema import Schema
from truegauge.data.served import are_scores, class_columns
from truegauge.data.table import Table
from truegauge.data.text import bad_cell
from truegauge.errors import InputError
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.wording import listed

_ROUNDING = 0.02  # by which a row's probabilities may miss 1


@dataclass(frozen=True)
class Logged:
    schema: Schema
    column: PredictionColumns
    gives_probabilities: bool
    threshold: float | None = None
    ranks_only: bool = False  # its scores, such as 0 to 1,000, stand where probabilities would

    @classmethod
    def seen_in(cls, frame: pd.DataFrame, schema: Schema, column: PredictionColumns) -> "Logged":
        """Whole numbers are labels, and fractions are probabilities, unless they are scores."""
        if not isinstance(column, str):
            return cls(schema, column, True)
        numbers = parse_numbers(frame[find_column(frame, column)], schema.decimal)[0]
        are_labels = np.isin(numbers, _numbers([*schema.classes, *schema.negatives])).all()
        if schema.task == "binary" and not are_labels and are_scores(numbers[np.isfinite(numbers)]):
            return cls(schema, column, True, ranks_only=True)
        fractions = bool((numbers[np.isfinite(numbers)] % 1).any())
        if fractions and schema.task == "multiclass" and not np.isin(numbers, _numbers(schema.classes)).all():
            raise InputError(
                f"Column {column!r} holds fractions, but there are {len(schema.classes)} classes.",
                "Name a column of labels, or a column of probabilities for each class.",
            )
        return cls(schema, column, not schema.classes or (schema.task == "binary" and fractions))

    def check_metric(self, metric: Metric) -> None:
        if self.ranks_only and metric.needs != "ranking":
            raise InputError(
                f"{self.column!r} holds scores outside 0 to 1, which only rank the rows, so {metric.name} "
                "cannot be measured.",
                "Choose a metric such as roc_auc or average_precision, or give probabilities.",
            )

    def score(self, table: Table) -> Predictions:
        unknown = table.features(self.schema).y  # also refuses rows whose drift could not be followed
        # A rule such as ">0" is about the truth. Predicted labels are then 0 and 1.
        schema = table.reading(self.schema).model_copy(update={"rule": None})
        classes = len(schema.classes)
        if not isinstance(self.column, str):
            shares = _by_class(table.cells, class_columns(self.column), schema)
        elif classes and self.gives_probabilities:
            column = table.cells[find_column(table.cells, self.column)]
            positive = _scores(column, schema) if self.ranks_only else _probabilities(column, schema)
            shares = np.column_stack([1 - positive, positive])
        else:
            column = table.cells[find_column(table.cells, self.column)]
            values = _complete(column, read_target(column, schema))
            return Predictions(unknown, values.astype(np.intp) if classes else values, n_classes=classes)
        threshold = 0.5 if self.threshold is None else self.threshold
        predicted = (shares[:, 1] >= threshold).astype(np.intp) if classes == 2 else shares.argmax(axis=1)
        return Predictions(unknown, predicted, shares, n_classes=classes)


def _numbers(classes: Sequence[str]) -> Array:
    return np.asarray(pd.to_numeric(pd.Series(classes), errors="coerce"))


def _by_class(cells: pd.DataFrame, columns: dict[str, str], schema: Schema) -> Floats:
    places = class_positions(list(columns), schema)
    if not (places >= 0).all():
        raise InputError(
            f"`prediction` is for the classes {listed(list(columns))}, not {listed(schema.classes)}."
        )
    found = [cells[find_column(cells, name)] for name in columns.values()]
    shares = np.column_stack([_probabilities(column, schema) for column in found])
    off = abs(shares.sum(axis=1) - 1) > _ROUNDING
    if off.any():
        raise bad_cell(found[0], off, "and the probabilities of that row's classes do not sum to 1.")
    return np.asarray(shares @ (places[:, None] == np.arange(len(schema.classes))))


def _scores(column: pd.Series, schema: Schema) -> Floats:
    return _complete(column, as_numbers(column, schema.decimal))


def _probabilities(column: pd.Series, schema: Schema) -> Floats:
    values = _scores(column, schema)
    outside = (values < 0) | (values > 1)
    if outside.any():
        raise bad_cell(column, outside, "but a probability lies between 0 and 1.")
    return values


def _complete(column: pd.Series, values: Floats) -> Floats:
    if np.isnan(values).any():
        raise bad_cell(column, np.isnan(values), "but every row needs its prediction.")
    return values
