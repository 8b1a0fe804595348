"""Rows as they came, before any model has typed them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from truegauge.arrays import Array
from truegauge.data.columns import match_columns
from truegauge.data.conform import conform
from truegauge.data.dataset import Dataset
from truegauge.data.numbers import decimal_mark
from truegauge.data.schema import Schema
from truegauge.data.text import BadRows, bad_cell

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

    @classmethod
    def of(cls, cells: pd.DataFrame, schema: Schema) -> "Table":
        """A whole file. One that shows its own decimal mark is believed, unless a mark is set."""
        notation = Notation.of(schema)
        if not schema.decimal_is_set:
            numeric = match_columns(cells.columns, [*schema.numeric, schema.target]).values()
            shown = decimal_mark(cells[name] for name in numeric)
            notation = notation.model_copy(update={"decimal": shown or schema.decimal})
        return cls(cells, notation)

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
        """For scoring, where no other column can be at fault."""
        rows = conform(self.cells, self.reading(schema).features_only())
        for name in schema.numeric:
            too_large = np.abs(rows.X[name].to_numpy()) > _LARGEST
            if too_large.any():
                column = rows.X[name].set_axis(self.cells.index)
                raise bad_cell(column, too_large, "which is too large for a model to read. Correct it.")
        return rows

    def typed(self, schema: Schema, y: Array, carry: Sequence[str] = (), *, spare: bool = False) -> Dataset:
        """Stored rows, whose labels and times are kept beside their cells."""
        cells_only = self.reading(schema).model_copy(update={"target": "", "time": (), "time_kind": None})
        rows = conform(self.cells, cells_only, carry=carry, spare=spare)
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
    while True:
        try:
            return replace(table, cells=cells).typed(schema, y, carry)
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
