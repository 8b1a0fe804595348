"""A team's own MLflow model as a Predictor. MLflow loads it; this asks it, and reads its answers."""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from truegauge.data.columns import match_columns
from truegauge.data.dataset import Dataset
from truegauge.data.schema import Schema
from truegauge.data.table import Table
from truegauge.data.text import as_text, respell
from truegauge.data.times import offsets
from truegauge.errors import InputError
from truegauge.estimators import libraries
from truegauge.estimators.libraries import Answers
from truegauge.estimators.own_labels import in_positions, own_labels, places_of
from truegauge.metrics.predictions import Predictions
from truegauge.wording import listed

LIBRARIES = ("sklearn", "lightgbm", "xgboost", "catboost")
# Categories that pandas.read_csv turns into blanks, unless it is told not to.
LOST_BY_PANDAS = {"None", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>", "#N/A"}
_WHOLE_TYPES = {"long": "int64", "integer": "int32", "boolean": "bool"}

SPELLINGS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "padded": lambda text: " " + text,  # as pandas reads "a, b"
    "digits": lambda text: text.str.lower().map({"false": "0", "true": "1"}).fillna(text).astype("str"),
    "title": lambda text: text.str.lower().map({"false": "False", "true": "True"}).fillna(text).astype("str"),
}


class Contract(BaseModel):
    """What the model takes and gives. Stored as JSON for ever: add fields only with defaults."""

    model_config = ConfigDict(frozen=True)

    library: str | None = None  # None where only MLflow's `predict` can be asked
    columns: dict[str, str | None] = {}  # each with its type, as MLflow names them, where that is known
    order: tuple[str, ...] = ()
    named: bool = True  # False where it takes an array
    classes: tuple[str, ...] = ()  # in its own order, where it tells or a person has
    renamed: bool = False  # a person gave those names to its own classes
    regresses: bool = False
    probability_column: str | None = None
    probabilities: bool = False
    spellings: dict[str, str] = {}  # for the columns whose values it knows only in one of SPELLINGS


@dataclass(frozen=True, eq=False)
class Foreign:
    schema: Schema
    contract: Contract
    ask: Callable[[pd.DataFrame, Contract], Answers]  # `ask` below, perhaps in another process
    threshold: float | None = None  # for a model that gives only probabilities

    @property
    def gives_probabilities(self) -> bool:
        return bool(self.schema.classes) and self.contract.probabilities

    def score(self, table: Table) -> Predictions:
        rows, classes = table.features(self.schema), len(self.schema.classes)
        if not len(rows):
            shares = np.empty((0, classes)) if self.gives_probabilities else None
            return Predictions(rows.y, np.empty(0, np.intp if classes else float), shares, None, classes)
        answer = self._in_our_terms(self.ask(self.inputs(table, rows.X), self.contract))
        predicted, shares = in_positions(answer, own_labels(self.schema))
        if answer.values is None and shares is not None and self.threshold is not None:
            predicted = (shares[:, 1] >= self.threshold).astype(np.intp)
        return Predictions(rows.y, predicted, shares, None, classes)

    def predict(self, dataset: Dataset) -> Predictions:
        return self.score(Table(dataset.X))

    def inputs(self, table: Table, typed: pd.DataFrame) -> pd.DataFrame:
        """Text goes in as it came, since the model may know ' Private'. Times go in by their own clock."""
        found = match_columns(table.cells.columns, self.contract.order)
        X = typed[list(self.contract.order)].copy(deep=False)
        for name in X.select_dtypes("str"):
            cells = table.cells[found[name]]
            if cells.dtype == "str":
                X[name] = cells.set_axis(X.index).where(X[name].notna())
        for name, spelling in self.contract.spellings.items():
            X[name] = SPELLINGS[spelling](as_text(X[name]))
        for name in X.select_dtypes("datetime"):
            X[name] += offsets(table.cells[found[name]])
        return X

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


def contract_of(pyfunc: Any) -> Contract:
    """All that the model tells of itself."""
    flavors = pyfunc.metadata.flavors
    library = next((name for name in LIBRARIES if name in flavors), None)
    inputs = pyfunc.metadata.get_input_schema()
    named = inputs is not None and not inputs.is_tensor_spec() and inputs.has_input_names()
    columns = {str(each.name): getattr(each.type, "name", None) for each in inputs.inputs} if named else {}
    if library is None:
        outputs = pyfunc.metadata.get_output_schema()
        kinds = [getattr(each.type, "name", "") for each in outputs.inputs] if outputs else []
        floats = any(kind in ("double", "float", "float64", "float32") for kind in kinds)
        return Contract(
            columns=columns, order=tuple(columns), named=named or inputs is None, probabilities=floats
        )
    model = pyfunc.get_raw_model()
    own = libraries.own_columns(model) or libraries.own_columns(libraries.innermost(model))
    if own is not None:
        spelled = match_columns(columns, own)
        columns = {spelled.get(name, name): columns.get(spelled.get(name, name)) for name in own}
    encoded = _encoded(model, list(columns))
    texts = {name for name, known in encoded.items() if any(isinstance(each, str) for each in known)}
    texts = libraries.text_columns(model, list(columns)) | texts
    return Contract(
        library=library,
        columns=columns | dict.fromkeys(texts, "string"),
        order=tuple(columns),
        named=own is not None,
        classes=tuple(as_text(pd.Series(libraries.own_classes(model) or [], dtype=object))),
        regresses=libraries.regresses(model),
        probabilities=libraries.has_probabilities(model),
    )


def ask(pyfunc: Any, X: pd.DataFrame, contract: Contract) -> Answers:
    with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):  # stdout may be JSON
        X = _with_own_types(X, contract)
        if contract.library is None:
            return _read(pyfunc.predict(X if contract.named else X.to_numpy()), contract)
        model = pyfunc.get_raw_model()
        if contract.named:
            X = libraries.as_input(model, X)
        for name, known in _encoded(model, list(X)).items():
            X[name] = _as_encoded(X[name], known)
        return libraries.ask(model, X if contract.named else X.to_numpy(), classifies=not contract.regresses)


def _with_own_types(X: pd.DataFrame, contract: Contract) -> pd.DataFrame:
    """As a signature demands. Whole numbers with blanks among them are left for the model to refuse."""
    X = X.copy(deep=False)
    for name, kind in contract.columns.items():
        column = X[name]
        if column.dtype == "str":
            X[name] = column.astype(object)
        elif kind == "float":
            X[name] = column.astype("float32")
        elif kind in _WHOLE_TYPES and column.dtype.kind == "f" and (column % 1 == 0).all():
            X[name] = column.astype(_WHOLE_TYPES[kind])
    return X


def _encoded(model: Any, names: Sequence[str]) -> dict[str, list[Any]]:
    """The categories that scikit-learn's encoders learned, for the columns that reach them as they are."""
    found: dict[str, list[Any]] = {}
    for encoder, columns in _first_steps(model, getattr(model, "feature_names_in_", ())):
        with suppress(AttributeError, ValueError):
            found |= {name: known.tolist() for name, known in zip(columns, encoder.categories_, strict=True)}
    return {name: known for name, known in found.items() if name in names}


def _first_steps(model: Any, columns: Sequence[str]) -> Iterator[tuple[Any, Sequence[str]]]:
    if hasattr(model, "best_estimator_"):
        yield from _first_steps(model.best_estimator_, columns)
    elif hasattr(model, "calibrated_classifiers_"):
        yield from _first_steps(model.calibrated_classifiers_[0].estimator, columns)
    elif hasattr(model, "steps"):
        steps = (step for _, step in model.steps if type(step).__name__ != "SimpleImputer")
        yield from _first_steps(next(steps, None), columns)
    elif hasattr(model, "transformers_"):
        for _, step, _ in model.transformers_:
            yield from _first_steps(step, getattr(step, "feature_names_in_", ()))
    else:
        yield model, columns


def _as_encoded(column: pd.Series, known: list[Any]) -> pd.Series:
    """An encoder ignores a category in silence unless it is spelled, and typed, exactly as it learned it."""
    own = pd.Series(known, dtype=object).dropna()
    if column.dtype.kind != "O":
        return column
    by_text, text = dict(zip(as_text(own), own, strict=True)), as_text(column)
    spelled = respell(text, list(by_text)).map(by_text).astype(object)
    unknown = column.mask(text.isin(LOST_BY_PANDAS))
    return column.where(column.isin(own), spelled.where(spelled.notna(), unknown))


def _read(output: Any, contract: Contract) -> Answers:
    """What a custom model returns: one value for each row, a table of probabilities, or both."""
    records = isinstance(output, list) and isinstance(output[0], dict)
    if not records and not isinstance(output, pd.DataFrame | dict):
        values = np.asarray(output)
        one_each = values.ndim == 1 or values.shape[1] == 1
        return Answers(values.ravel()) if one_each else Answers(None, values.astype(float))
    table = pd.DataFrame(output).rename(columns=str)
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
