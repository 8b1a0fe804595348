"""A team's own MLflow model as a Predictor. A Host runs it; this gives it its rows, and reads its answers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from truegauge.data.columns import match_columns
from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.data.table import Table
from truegauge.data.text import as_text
from truegauge.data.times import offsets
from truegauge.errors import InputError
from truegauge.estimators import libraries
from truegauge.estimators.inputs import Learned, as_learned
from truegauge.estimators.libraries import Answers
from truegauge.estimators.own_labels import in_positions, own_labels, places_of
from truegauge.metrics.predictions import Predictions
from truegauge.models.readings import ColumnReading, read
from truegauge.wording import listed

_WHOLE_TYPES = {"long": "int64", "integer": "int32", "boolean": "bool"}

# Contracts that earlier releases stored name these.
_SPELLINGS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "padded": lambda text: " " + text,
    "digits": lambda text: text.str.lower().map({"false": "0", "true": "1"}).fillna(text).astype("str"),
    "title": lambda text: text.str.lower().map({"false": "False", "true": "True"}).fillna(text).astype("str"),
}


class Host(Protocol):
    """`libraries.Hosted`, in this process or in another."""

    def describe(self) -> dict[str, Any]: ...

    def learned(self, texts: list[str], nested: bool) -> dict[str, Any]: ...

    def predict(self, X: pd.DataFrame, named: bool, classifies: bool) -> Answers: ...


class Contract(BaseModel):
    """What the model takes and gives. Stored as JSON for ever: add fields only with defaults."""

    model_config = ConfigDict(frozen=True)

    library: str | None = None  # None where only its `predict` can be asked
    columns: dict[str, str | None] = {}  # each with its type, as MLflow names them, where that is known
    order: tuple[str, ...] = ()
    named: bool = True  # False where it takes an array
    classes: tuple[str, ...] = ()  # in its own order, where it tells or a person has
    renamed: bool = False  # a person gave those names to its own classes
    regresses: bool = False
    probability_column: str | None = None
    probabilities: bool = False
    spellings: dict[str, str] = {}  # only where `rows` is "former"

    # read: as `readings` say. typed: as our schema types them. former: as earlier releases gave them.
    rows: Literal["read", "typed", "former"] = "former"
    readings: dict[str, ColumnReading] = {}  # empty until some rows have come
    stated: dict[str, tuple[str, ...]] = {}  # the words for its readings that a person has given

    def but(self, **changes: Any) -> "Contract":
        return self.model_copy(update=changes)


@dataclass(frozen=True, eq=False)
class Foreign:
    schema: Schema
    contract: Contract
    host: Host
    threshold: float | None = None

    @property
    def gives_probabilities(self) -> bool:
        return bool(self.schema.classes) and self.contract.probabilities

    @cached_property
    def learned(self) -> Learned:
        texts = [
            *self.schema.categorical,
            *(each.name for each in self.schema.spare if each.kind != "number"),
        ]
        return Learned(**self.host.learned(texts, nested=self.contract.rows != "former"))

    def score(self, table: Table) -> Predictions:
        rows, classes = table.features(self.schema), len(self.schema.classes)
        if not len(rows):
            shares = np.empty((0, classes)) if self.gives_probabilities else None
            return Predictions(rows.y, np.empty(0, np.intp if classes else float), shares, None, classes)
        predictions = self.predictions(self.ask(self.inputs(table, rows.X)))
        if len(predictions) != len(rows):
            raise InputError(f"The model gives {len(predictions):,} answers for {len(rows):,} rows.")
        return predictions

    def predictions(self, answer: Answers) -> Predictions:
        answer = self._in_our_terms(answer)
        predicted, shares = in_positions(answer, own_labels(self.schema))
        keeps_own_labels = self.contract.rows == "former" and answer.values is not None
        if shares is not None and self.threshold is not None and not keeps_own_labels:
            predicted = (shares[:, 1] >= self.threshold).astype(np.intp)
        return Predictions(np.full(len(predicted), np.nan), predicted, shares, None, len(self.schema.classes))

    def predict(self, dataset: Dataset) -> Predictions:
        return self.score(Table(dataset.X))

    def inputs(self, table: Table, typed: pd.DataFrame) -> pd.DataFrame:
        """Its columns, in its order. `typed` holds the table's features as our schema types them."""
        contract, schema = self.contract, table.reading(self.schema)
        found = match_columns(table.cells.columns, contract.order)
        X = typed[list(contract.order)].copy(deep=False)
        for name in contract.order:
            cells = table.cells[found[name]].set_axis(X.index)
            if contract.rows == "typed":
                cells = X[name]
            if name in contract.readings:
                X[name] = read(cells, X[name], contract.readings[name], schema)
            elif contract.rows != "typed":
                X[name] = _without_reading(cells, X[name], contract.spellings.get(name))
        return X

    def ask(self, X: pd.DataFrame) -> Answers:
        contract = self.contract
        X = _with_own_types(X, contract)
        if contract.rows == "read" and self.learned.has_old_pandas:
            for name in X.select_dtypes(["datetime", "datetimetz"]):
                X[name] = X[name].dt.as_unit("ns")
        if contract.named:
            X = as_learned(X, self.learned, exactly=contract.rows != "former")
        answer = self.host.predict(X, named=contract.named, classifies=bool(self.schema.classes))
        return answer if answer.table is None else _read_table(answer.table, contract)

    def _in_our_terms(self, answer: Answers) -> Answers:
        contract, labels = self.contract, own_labels(self.schema)
        if labels is None:
            return answer
        if contract.probabilities and answer.probabilities is None:
            answer = Answers(None, libraries.both_classes(answer.values))
        if contract.renamed and answer.classes is not None and len(answer.classes) == len(contract.classes):
            places = None if answer.values is None else places_of(answer.values, np.asarray(answer.classes))
            names = np.array(contract.classes, object)
            return Answers(None if places is None else names[places], answer.probabilities, contract.classes)
        if answer.classes is not None:
            return answer
        values, names = answer.values, np.array(contract.classes, object)
        if values is not None and len(names) and (places_of(values, np.array(contract.classes)) < 0).any():
            places = places_of(values, np.arange(len(names)))
            values = np.where(places < 0, values.astype(object), names[places])
        if answer.probabilities is not None and not contract.classes and len(labels) == 2:
            return Answers(values, answer.probabilities, labels.tolist())
        return Answers(values, answer.probabilities, contract.classes or None)


def contract_of(host: Host) -> Contract:
    """All that the model tells of itself."""
    told = host.describe()
    columns, own = told.pop("signature"), told.pop("names")
    if own is not None:
        spelled = match_columns(columns, own)
        columns = {spelled.get(name, name): columns.get(spelled.get(name, name)) for name in own}
    classes = as_text(pd.Series(told.pop("classes", None) or [], dtype=object))
    return Contract(columns=columns, order=tuple(columns), classes=tuple(classes), rows="read", **told)


def _without_reading(cells: pd.Series, typed: pd.Series, spelling: str | None) -> pd.Series:
    """Numbers go in as floats, text as it came, and times by their own clock."""
    if typed.dtype.kind == "M":
        return typed + offsets(cells)
    if spelling is not None:
        return _SPELLINGS[spelling](as_text(cells.where(typed.notna()) if cells.dtype == "str" else typed))
    return cells.where(typed.notna()) if cells.dtype == typed.dtype == "str" else typed


def _with_own_types(X: pd.DataFrame, contract: Contract) -> pd.DataFrame:
    """As a signature demands. Whole numbers with blanks among them are left for the model to refuse."""
    X = X.copy(deep=False)
    for name, kind in contract.columns.items():
        column = X[name]
        if column.dtype == "str" and contract.rows == "former":
            X[name] = column.astype(object)
        elif kind == "float" and column.dtype.kind == "f":
            X[name] = column.astype("float32")
        elif kind in _WHOLE_TYPES and column.dtype.kind in "if" and (column % 1 == 0).all():
            X[name] = column.astype(_WHOLE_TYPES[kind])
    return X


def _read_table(table: pd.DataFrame, contract: Contract) -> Answers:
    """The columns that a custom model returns: one value for each row, probabilities, or both."""
    label = next((table[name].to_numpy() for name in ("prediction", "label") if name in table), None)
    chosen = contract.probability_column or ("probability" if "probability" in table else None)
    if chosen is not None:
        if chosen not in table:
            raise InputError(f"The model's output has no column {chosen!r}. It has {listed(list(table))}.")
        return Answers(None if chosen == "prediction" else label, libraries.both_classes(table[chosen]))
    if table.shape[1] == 1:
        return Answers(table.iloc[:, 0].to_numpy())
    shares = table.filter(regex="^probability_")
    if shares.shape[1] > 1:
        return Answers(label, shares.to_numpy(float), [name.removeprefix("probability_") for name in shares])
    if label is not None:
        return Answers(label)
    if all(kind.kind == "f" for kind in table.dtypes) and np.allclose(table.sum(axis=1), 1, atol=0.01):
        named = contract.classes and (places_of(list(table), np.array(contract.classes)) >= 0).all()
        return Answers(None, table.to_numpy(float), list(table) if named or not contract.classes else None)
    raise InputError(
        f"The model answers with the columns {listed(list(table))}.",
        "Name the one that holds the positive class's probability with --probability-column, or call the "
        "one with its answers `prediction`.",
    )
