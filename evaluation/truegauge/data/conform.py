"""Rows typed as the Schema says. Training rows and production rows both pass through here."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats
from truegauge.data.columns import is_number, match_columns, unknown_column
from truegauge.data.dataset import Dataset
from truegauge.data.numbers import as_numbers, decimal_mark
from truegauge.data.schema import Schema
from truegauge.data.spare import read_or_blank, read_spare
from truegauge.data.target import read_target
from truegauge.data.text import as_text, bad_cell, respell
from truegauge.data.times import read_time
from truegauge.errors import InputError
from truegauge.wording import listed


def conform(
    frame: pd.DataFrame, schema: Schema, *, carry: Sequence[str] = (), spare: bool = False
) -> Dataset:
    """Production rows, all of them and in the frame's order; y is NaN where there is no label yet.

    The features and `carry` must be there.
    With `spare`, the spare columns that no model uses yet are read too, for one that may learn from them.
    """
    unused = schema.unused if spare else []
    wanted = [*schema.columns, *carry, *(each.name for each in unused)]
    columns = find_columns(frame, wanted, required=[*schema.features, *carry])
    reading = schema
    if not schema.decimal_is_set:
        # A file that shows its own decimal mark is believed, as another program may have written it.
        shown = decimal_mark(columns[name] for name in (*schema.numeric, schema.target) if name in columns)
        reading = schema.model_copy(update={"decimal": shown or schema.decimal})
    blank = pd.Series(index=frame.index, dtype="str")

    def text(name: str) -> pd.Series:
        column = columns.get(name, blank)
        if column.dtype.kind in "iuf":
            _refuse_merged_codes(column, schema.categories.get(name, ()))
        values = as_text(column, missing=schema.missing)
        return respell(values, schema.categories[name]) if name in schema.categories else values

    ids = _objects(as_text(columns[schema.id])) if schema.id in columns else None
    times = _times(columns, reading)
    categories = {name: text(name) for name in schema.categorical}
    for name, values in categories.items():
        _refuse_numbers(values, schema.categories.get(name, ()))
    worded = pd.DataFrame({name: values.array for name, values in categories.items()}, range(len(frame)))
    spares = {each.name: each for each in schema.spare}
    used = [read_spare(columns[name], spares[name], reading).rename(name) for name in schema.used]
    X = pd.concat([_numeric(columns, reading, len(frame)), worded, *used], axis=1)
    others = {each.name: read_or_blank(columns.get(each.name), each, reading, len(frame)) for each in unused}

    extra = {name: text(name).array for name in (*schema.segments, *carry)}
    return Dataset(
        schema,
        X,
        read_target(columns.get(schema.target, blank), reading),
        ids=ids,
        times=times,
        groups=_objects(text(schema.group)) if schema.group else None,
        weights=read_weights(columns.get(schema.weight, blank), reading) if schema.weight else None,
        extra=pd.DataFrame(extra) if extra else None,
        spare=pd.DataFrame(others) if others else None,
    )


def row_ids_and_times(frame: pd.DataFrame, schema: Schema) -> tuple[Array | None, Array | None]:
    """The ids and times of production rows, which every row must have."""
    columns = find_columns(frame, schema.key_columns, required=schema.key_columns)
    return _complete_ids_and_times(columns, schema)


def label_ids_and_times(frame: pd.DataFrame, schema: Schema) -> tuple[Array | None, Array | None]:
    """The ids and times of labels that come apart from their rows. Without an id, the time joins them."""
    joined_by = [schema.id] if schema.id else list(schema.time)
    if not joined_by:
        raise InputError("Labels that come apart from their rows need an id.", "Set `id` in [data].")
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


def _numeric(columns: dict[str, pd.Series], schema: Schema, rows: int) -> pd.DataFrame:
    # One block, filled in place: no second copy of a large table.
    block = np.empty((len(schema.numeric), rows))
    boolean = set(schema.boolean)
    for numbers, name in zip(block, schema.numeric, strict=True):
        numbers[:] = as_numbers(columns[name], schema.decimal, missing=schema.missing, truths=name in boolean)
        numbers[np.isinf(numbers)] = np.nan
    return pd.DataFrame(block.T, columns=list(schema.numeric), copy=False)


def _refuse_numbers(text: pd.Series, known: Sequence[str]) -> None:
    """A new category is scored, but a column of words that now holds only numbers has changed its type."""
    values = text.dropna().unique()
    if known and len(values) and all(map(is_number, values)) and not any(map(is_number, known)):
        problem = f"but in training it held words such as {listed(known[:3])}. Export it as it was then."
        raise bad_cell(text, text.notna(), problem)


def _refuse_merged_codes(column: pd.Series, known: Sequence[str]) -> None:
    """Codes such as 01 and 1 are different categories, and a column of numbers cannot tell them apart."""
    values = pd.to_numeric(pd.Series(known, dtype="str"), errors="coerce").dropna()
    merged = column.isin(values[values.duplicated()])
    if merged.any():
        raise bad_cell(column, merged, "which as a number stands for several categories. Read it as text.")


def _complete_ids_and_times(
    columns: dict[str, pd.Series], schema: Schema
) -> tuple[Array | None, Array | None]:
    ids = None
    if schema.id:
        text = as_text(columns[schema.id])
        if text.hasnans:
            raise bad_cell(text, text.isna(), "but every row needs its id.")
        has_nul = text.str.contains("\0", regex=False)
        if has_nul.any():
            raise bad_cell(text, has_nul, "but an id cannot hold the character NUL.")
        ids = _objects(text)
    times = _times(columns, schema)
    if times is not None and pd.isna(times).any():
        blankest = max((columns[name] for name in schema.time), key=lambda part: as_text(part).isna().sum())
        raise bad_cell(blankest, pd.isna(times), "but every row needs its time.")
    return ids, times


def _times(columns: dict[str, pd.Series], schema: Schema) -> Array | None:
    if schema.time_kind is None or schema.time_kind == "row" or not set(schema.time) <= set(columns):
        return None
    parts = [columns[name] for name in schema.time]
    return read_time(parts, schema.time_kind, schema.date_format, schema.decimal, missing=schema.missing)


def _objects(text: pd.Series) -> Array:
    """Python strings, empty where blank, so that they can be sorted and compared."""
    return np.asarray(text.fillna("").to_numpy(dtype=object))


def read_weights(series: pd.Series, schema: Schema) -> Floats:
    weights = as_numbers(series, schema.decimal, missing=schema.missing)
    bad = (weights < 0) | np.isinf(weights)
    if bad.any():
        raise bad_cell(series, bad, "but a weight must be a finite number, zero or more.")
    return np.nan_to_num(weights, nan=1.0)
