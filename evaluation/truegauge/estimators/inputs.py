"""Gives a fitted model its columns under its own names, with categories as it learned them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from truegauge.arrays import Ints
from truegauge.data.columns import match_columns
from truegauge.data.text import as_text, respell
from truegauge.errors import InputError
from truegauge.estimators import libraries
from truegauge.estimators.libraries import Answers
from truegauge.wording import listed

# Categories that pandas.read_csv turns into blanks, unless it is told not to.
LOST_BY_PANDAS = {
    "None", "NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "<NA>", "#N/A", "#NA", "#N/A N/A",
    "-NaN", "-nan",
}  # fmt: skip
# Each program that writes a file spells these in its own way.
NUMBER_OR_TRUTH = r"(?i)[+-]?\d+(\.\d+)?|true|false"


@dataclass(frozen=True)
class Learned:
    """What a fitted model records of its input. Columns go by its own names."""

    names: Sequence[str] = ()
    categories: dict[str, list[Any]] = field(default_factory=dict)  # that it takes as pandas categories
    dtypes: dict[str, str] = field(default_factory=dict)  # of those categories, where it insists on one
    unrecorded: Sequence[str] = ()  # the columns of which XGBoost has kept only the codes
    hashed: Sequence[str] = ()  # the columns that CatBoost takes as text, and of which it keeps only hashes
    encoded: dict[str, list[Any]] = field(default_factory=dict)  # the categories of its encoders
    wrapped: dict[str, list[Any]] = field(
        default_factory=dict
    )  # those of encoders behind a custom model's code
    has_old_pandas: bool = False  # which reads a blank text from Parquet as None, and parses times to ns

    def own_names(self, columns: Sequence[str]) -> dict[str, str]:
        """By the column. Empty unless all of its own are there."""
        found = match_columns(columns, self.names)
        return {found[name]: name for name in self.names} if len(found) == len(self.names) else {}


def ask(model: Any, X: Any, *, classifies: bool) -> Answers:
    """The answers of a model that was trained here, by a user's function."""
    if isinstance(X, pd.DataFrame):
        texts = list(map(str, X.select_dtypes(exclude=["number", "bool"])))
        learned = Learned(libraries.own_columns(model) or (), **libraries.boosters_categories(model, texts))
        refuse_unrecorded(learned)
        X = as_learned(X, learned, exactly=False)
    return libraries.predict(model, X, classifies=classifies)


def refuse_unrecorded(learned: Learned) -> None:
    if learned.unrecorded:
        raise InputError(
            f"This XGBoost model does not record the categories of {listed(learned.unrecorded)}, so their "
            "codes cannot be known.",
            "Fit it with XGBoost 3.1 or later, or put an encoder before it in a Pipeline.",
        )


def as_learned(X: pd.DataFrame, learned: Learned, *, exactly: bool) -> pd.DataFrame:
    """Unless `exactly`, a category in another letter case or spacing counts as the one that it knows."""
    names = learned.own_names(list(map(str, X.columns)))
    X = X.rename(columns=str)[list(names)].rename(columns=names) if names else X.copy(deep=False)
    for name, known in learned.encoded.items():
        if name in X and X[name].dtype.kind == "O":
            X[name] = _as_encoded(X[name], known, exactly)
    for name, known in learned.categories.items():
        categories = pd.Index(known, dtype=learned.dtypes.get(name))
        X[name] = pd.Categorical.from_codes(_codes(X[name], known, exactly), categories)
    for name in learned.hashed:
        column = X[name].astype(object)
        text = column if is_string_dtype(column.dropna()) else as_text(X[name]).astype(object)
        blank = column.isna()
        X[name] = text.mask(
            blank, "None" if exactly and blank.any() and column[blank].iloc[0] is None else "nan"
        )
    return X


def _as_encoded(column: pd.Series, known: list[Any], exactly: bool) -> pd.Series:
    """An encoder ignores a category in silence unless it is spelled, and typed, exactly as it learned it."""
    own = pd.Series(known, dtype=object).dropna().tolist()
    if exactly and set(column.dropna().unique()) <= set(own):
        return column
    codes = _codes(column, own, exactly)
    unknown = column if exactly else column.mask(as_text(column).isin(LOST_BY_PANDAS))
    spelled = pd.Series(np.array([*own, None], object)[codes], column.index, object)
    return spelled.where(codes >= 0, unknown.astype(object))


def _codes(column: pd.Series, known: list[Any], exactly: bool) -> Ints:
    """Each value's place among the known ones, or -1."""
    codes, distinct = pd.factorize(column)
    values, text = distinct.tolist(), as_text(pd.Series(distinct))
    by_text = {label: place for place, label in enumerate(as_text(pd.Series(known))) if pd.notna(label)}
    alike = respell(text, list(by_text)).map(by_text)
    if exactly:
        alike = alike.where(text.str.fullmatch(NUMBER_OR_TRUTH))
    # Our reader of CSV drops the spaces after a comma, and pandas keeps them.
    unpadded = {label.lstrip(): place for place, label in enumerate(known) if isinstance(label, str)}
    same = unpadded | {label: place for place, label in enumerate(known)}
    places = [same.get(value, place) for value, place in zip(values, alike.fillna(-1), strict=True)]
    return np.asarray(np.array([*places, -1], np.intp)[codes])
