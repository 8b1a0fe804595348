"""Rows as they came, and as a Schema types them. Training rows and production rows both pass through here."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Literal, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict

from truegauge.arrays import Array, Floats
from truegauge.data.columns import is_number, match_columns, unknown_column
from truegauge.data.dataset import Dataset
from truegauge.data.labels import read_target
from truegauge.data.limits import LONGEST_ID
from truegauge.data.numbers import as_numbers, decimal_mark
from truegauge.data.schema import Schema
from truegauge.data.spare import read_or_blank, read_spare
from truegauge.data.text import BadRows, as_text, bad_cell, respell
from truegauge.data.times import read_time
from truegauge.errors import InputError
from truegauge.wording import listed

T = TypeVar("T")

_LARGEST = float(np.finfo(np.float32).max)  # trees hold their numbers in 32 bits


class Notation(BaseModel):
    """How a source writes numbers and blanks. It is stored with the rows, since settings change."""

    model_config = ConfigDict(frozen=True)

    decimal: Literal[".", ","] | None = None
    decimal_is_set: bool = False
    missing: tuple[str, ...] = ()

    @classmethod
    def of(cls, schema: Schema) -> "Notation":
        return cls(decimal=schema.decimal, decimal_is_set=schema.decimal_is_set, missing=schema.missing)


@dataclass(frozen=True, eq=False)
class Table:
    cells: pd.DataFrame
    notation: Notation = Notation()  # noqa: RUF009 (frozen)
    times: Array | None = None  # read once, as the rows arrive, because they are part of each row's key
    _features: dict[str, pd.DataFrame] = field(default_factory=dict, init=False, repr=False)  # by typing

    @classmethod
    def of(cls, cells: pd.DataFrame, schema: Schema) -> "Table":
        """A whole file, whose notation is that of the schema unless it shows another decimal mark."""
        return cls(cells, Notation.of(_with_shown_decimal(schema, cells)))

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: Array | slice) -> "Table":
        times = None if self.times is None else self.times[rows]
        return replace(self, cells=self.cells.iloc[rows], times=times)

    def reading(self, schema: Schema) -> Schema:
        """A model's schema, told how this table is written."""
        missing = tuple(dict.fromkeys([*schema.missing, *self.notation.missing]))
        decimal = self.notation.model_dump(exclude={"missing"}) if self.notation.decimal else {}
        return schema.model_copy(update=decimal | {"missing": missing})

    def features(self, schema: Schema) -> Dataset:
        """The features alone, for scoring. They are typed once for all schemas that type them alike."""
        schema = self.reading(schema).features_only()
        typing = schema.feature_typing
        if typing not in self._features:
            X = conform(self.cells, schema).X
            for name in schema.numeric:
                too_large = np.abs(X[name].to_numpy()) > _LARGEST
                if too_large.any():
                    column = X[name].set_axis(self.cells.index)
                    raise bad_cell(
                        column, too_large, "which is too large for a model to read.", "Correct it."
                    )
            self._features[typing] = X
        # A copy, since a model may change its input in place.
        return Dataset(schema, self._features[typing].copy(), np.full(len(self), np.nan))

    def typed(self, schema: Schema, y: Array, carry: Sequence[str] = (), *, spare: bool = False) -> Dataset:
        """Stored rows, whose labels and times are kept beside their cells."""
        cells_only = self.reading(schema).model_copy(update={"target": "", "time": (), "time_kind": None})
        X = self._features.get(cells_only.feature_typing)
        rows = conform(self.cells, cells_only, carry=carry, spare=spare, X=None if X is None else X.copy())
        return replace(rows, schema=schema, y=y, times=self.times)


def features_or_blank(table: Table, schema: Schema) -> pd.DataFrame:
    """The features alone, as `typed_or_blank` reads them."""
    return typed_or_blank(table, schema, np.zeros(len(table))).X


def typed_or_blank(table: Table, schema: Schema, y: Array, carry: Sequence[str] = ()) -> Dataset:
    """For measuring rows that another model took in. What this one cannot read counts as blank."""
    wanted = list(dict.fromkeys([*schema.columns, *carry]))
    found = match_columns(table.cells.columns, wanted)
    cells = table.cells[list(found.values())].set_axis(list(found), axis=1).reindex(columns=wanted)
    cells = cells.reset_index(drop=True)
    blanked = replace(table, cells=cells)
    blanked._features.update(table._features)  # what was scored has no feature to blank
    while True:
        try:
            return blanked.typed(schema, y, carry)
        except BadRows as error:
            cells[error.column] = cells[error.column].mask(cells.index.isin(error.rows))


class SetAside:
    """The rows of one table that cannot be read, each with its reason."""

    def __init__(self, most: float = math.inf) -> None:
        self.most = most
        self.reasons: dict[int, str] = {}  # by the row's label in its frame

    def add(self, error: BadRows) -> None:
        """Raises the error if it takes the count past the limit, before any reason is worded."""
        if len(self.reasons) + len(error.rows) > self.most:
            raise error
        self.reasons |= {row: error.why(row) for row in error.rows}

    def read(self, table: Table, read: Callable[[Table], T]) -> tuple[T, Table]:
        """What `read` makes of the rows that it can read, and those rows."""
        while True:
            bad = table.cells.index.isin(list(self.reasons))
            table = table.take(np.flatnonzero(~bad)) if bad.any() else table
            try:
                return read(table), table
            except BadRows as error:
                self.add(error)


def conform(
    frame: pd.DataFrame,
    schema: Schema,
    *,
    carry: Sequence[str] = (),
    spare: bool = False,
    X: pd.DataFrame | None = None,
) -> Dataset:
    """All rows in the frame's order, typed; y is NaN where there is no label yet.

    The features and `carry` must be there. `X` holds the features, where they are typed already.
    With `spare`, the spare columns that no model uses yet are read too, for one that may learn from them.
    """
    unused = schema.unused if spare else []
    wanted = [*schema.columns, *carry, *(each.name for each in unused)]
    columns = find_columns(frame, wanted, required=[*schema.features, *carry])
    reading = _with_shown_decimal(schema, frame)
    blank = pd.Series(index=frame.index, dtype="str")

    def text(name: str) -> pd.Series:
        return _categories(columns.get(name, blank), schema)

    has_ids = schema.id and set(schema.id_columns) <= set(columns)
    ids = joined_ids([columns[name] for name in schema.id_columns]) if has_ids else None
    times = _times(columns, reading)
    if X is None:
        X = _type_features(columns, reading, len(frame))
    others = {each.name: read_or_blank(columns.get(each.name), each, reading, len(frame)) for each in unused}
    extra = {name: text(name).array for name in (*schema.segments, *carry)}
    target = columns.get(schema.target)
    y = np.full(len(frame), np.nan) if target is None else read_target(target, reading)
    return Dataset(
        schema,
        X,
        y,
        ids=ids,
        times=times,
        groups=_objects(text(schema.group)) if schema.group else None,
        weights=read_weights(columns.get(schema.weight, blank), reading) if schema.weight else None,
        naive=read_naive(columns.get(schema.naive, blank), reading) if schema.naive else None,
        extra=pd.DataFrame(extra) if extra else None,
        spare=pd.DataFrame(others) if others else None,
    )


def _with_shown_decimal(schema: Schema, frame: pd.DataFrame) -> Schema:
    """A table that shows its own decimal mark is believed, as another program may have written it."""
    if schema.decimal_is_set:
        return schema
    numeric = match_columns(frame.columns, filter(None, [*schema.numeric, schema.target])).values()
    shown = decimal_mark(frame[name] for name in numeric)
    return schema.model_copy(update={"decimal": shown or schema.decimal})


def row_ids_and_times(frame: pd.DataFrame, schema: Schema) -> tuple[Array | None, Array | None]:
    """The ids and times of production rows, which every row must have."""
    columns = find_columns(frame, schema.key_columns, required=schema.key_columns)
    return _complete_ids_and_times(columns, schema)


def label_ids_and_times(frame: pd.DataFrame, schema: Schema) -> tuple[Array | None, Array | None]:
    """The ids and times of labels that come apart from their rows. Without an id, the time joins them."""
    joined_by = schema.id_columns or schema.time
    if not joined_by:
        raise InputError(
            "Labels that come apart from their rows need an id.",
            "Set `id` in [data], or a `time` that no two rows share.",
        )
    required = [*joined_by, schema.target]
    return _complete_ids_and_times(find_columns(frame, [*required, *schema.time], required), schema)


def find_columns(frame: pd.DataFrame, names: Sequence[str], required: Sequence[str]) -> dict[str, pd.Series]:
    """The columns that are there, under these names. The `required` ones must be."""
    found = match_columns(frame.columns, names)
    if absent := [name for name in required if name not in found]:
        unused = [column for column in frame.columns if column not in found.values()]
        if not found:
            raise unknown_column(absent[0], unused)
        others = f" Not used: {listed(unused)}." if unused else ""
        which = "column {} is" if len(absent) == 1 else "columns {} are"
        raise InputError(
            f"The {which.format(listed(absent))} missing.", f"Add or rename to match training.{others}"
        )
    return {name: frame[column].rename(name) for name, column in found.items()}


def _type_features(columns: dict[str, pd.Series], schema: Schema, rows: int) -> pd.DataFrame:
    categories = {name: _categories(columns[name], schema) for name in schema.categorical}
    for name, values in categories.items():
        _refuse_numbers(values, schema.categories.get(name, ()))
    worded = pd.DataFrame({name: values.array for name, values in categories.items()}, range(rows))
    spares = {each.name: each for each in schema.spare}
    used = [read_spare(columns[name], spares[name], schema).rename(name) for name in schema.used]
    # One block, filled in place: no second copy of a large table.
    block = np.empty((len(schema.numeric), rows))
    boolean = set(schema.boolean)
    for numbers, name in zip(block, schema.numeric, strict=True):
        numbers[:] = as_numbers(columns[name], schema.decimal, missing=schema.missing, truths=name in boolean)
        numbers[np.isinf(numbers)] = np.nan
    numeric = pd.DataFrame(block.T, columns=list(schema.numeric), copy=False)
    return pd.concat([numeric, worded, *used], axis=1)


def _categories(column: pd.Series, schema: Schema) -> pd.Series:
    """The column as text, in the spellings that training saw."""
    known = schema.categories.get(column.name)
    text = as_text(column, missing=schema.missing)
    if known is None:
        return text
    if column.dtype.kind in "iuf":
        _refuse_merged_codes(column, known)
    return respell(text, known)


def _refuse_numbers(text: pd.Series, known: Sequence[str]) -> None:
    """A new category is scored, but a column of words that now holds only numbers has changed its type."""
    values = text.dropna().unique()
    if known and len(values) and all(map(is_number, values)) and not any(map(is_number, known)):
        problem = f"but in training it held words such as {listed(known[:3])}."
        raise bad_cell(text, text.notna(), problem, "Export it as it was then.")


def _refuse_merged_codes(column: pd.Series, known: Sequence[str]) -> None:
    """Codes such as 01 and 1 are different categories, and a column of numbers cannot tell them apart."""
    values = pd.to_numeric(pd.Series(known, dtype="str"), errors="coerce").dropna()
    merged = column.isin(values[values.duplicated()])
    if merged.any():
        raise bad_cell(column, merged, "which as a number stands for several categories.", "Read it as text.")


def _complete_ids_and_times(
    columns: dict[str, pd.Series], schema: Schema
) -> tuple[Array | None, Array | None]:
    parts = [as_text(columns[name]) for name in schema.id_columns]
    for text in parts:
        if text.hasnans:
            raise bad_cell(text, text.isna(), "but every row needs its id.")
        has_nul = text.str.contains("\0", regex=False)
        if has_nul.any():
            raise bad_cell(text, has_nul, "but an id cannot hold the character NUL.")
    ids = _joined(parts) if parts else None
    if ids is not None:
        is_long = pc.binary_length(pa.array(ids)).to_numpy() > LONGEST_ID
        if is_long.any():
            raise bad_cell(parts[0], is_long, f"but an id may have at most {LONGEST_ID:,} bytes.")
    times = _times(columns, schema)
    if times is not None and pd.isna(times).any():
        blankest = max((columns[name] for name in schema.time), key=lambda part: as_text(part).isna().sum())
        raise bad_cell(blankest, pd.isna(times), "but every row needs its time.")
    return None if ids is None else _objects(ids), times


def joined_ids(columns: Sequence[pd.Series]) -> Array:
    """Each row's id, from its one column or several. It is empty where a part is blank."""
    return _objects(_joined([as_text(column) for column in columns]))


def _joined(parts: Sequence[pd.Series]) -> pd.Series:
    """Stored keys and the arms of a trial are made of this text, so its recipe is fixed."""
    if len(parts) == 1:
        return parts[0]
    escaped = [part.str.replace("\\", "\\\\").str.replace("|", "\\|") for part in parts]
    return reduce(lambda left, right: left + "|" + right, escaped)


def _times(columns: dict[str, pd.Series], schema: Schema) -> Array | None:
    if schema.time_kind is None or schema.time_kind == "row" or not set(schema.time) <= set(columns):
        return None
    parts = [columns[name] for name in schema.time]
    return read_time(parts, schema.time_kind, schema.date_format, schema.decimal, missing=schema.missing)


def _objects(text: pd.Series) -> Array:
    """Python strings, empty where blank, so that they can be sorted and compared."""
    return np.asarray(text.fillna("").to_numpy(dtype=object))


def read_naive(series: pd.Series, schema: Schema) -> Floats:
    numbers = as_numbers(series, schema.decimal, missing=schema.missing)
    return np.where(np.isinf(numbers), np.nan, numbers)


def read_weights(series: pd.Series, schema: Schema) -> Floats:
    weights = as_numbers(series, schema.decimal, missing=schema.missing)
    bad = (weights < 0) | np.isinf(weights)
    if bad.any():
        raise bad_cell(series, bad, "but a weight must be a finite number, zero or more.")
    return np.nan_to_num(weights, nan=1.0)
