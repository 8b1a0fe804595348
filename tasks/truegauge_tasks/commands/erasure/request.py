"""The rows that `forget` is asked to erase: by ids, a file of ids, or the values of other columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from truegauge.config.data import DataSettings
from truegauge.data.columns import match_columns, name_key
from truegauge.data.schema import Schema
from truegauge.data.table import joined_ids
from truegauge.errors import InputError
from truegauge.wording import listed, shown
from truegauge_tasks.sources.read import read_table
from truegauge_tasks.store import rows
from truegauge_tasks.store.database import Transaction
from truegauge_tasks.store.suppression import Subjects, values_in

_SCIENTIFIC = re.compile(r"\d([.,]\d+)?E\+\d\d")
_HEADING = re.compile(r"[^\W\d]+( [^\W\d]+)*")  # words, with no digit or sign
_LONGEST_PADDED = 20


@dataclass(frozen=True)
class ErasureRequest:
    ids: Sequence[str] = ()
    file: Path | None = None
    where: Sequence[str] = ()  # each as COLUMN=VALUE; a row must meet them all
    is_confirmed: bool = False


def subjects_of(schema: Schema, request: ErasureRequest) -> Subjects:
    if bool(request.ids or request.file) == bool(request.where):
        raise InputError("Name the rows in one way: by ids, a --file of them, or --where COLUMN=VALUE.")
    if request.where:
        return _where(schema, request.where)
    columns = schema.id_columns
    if not columns:
        raise InputError("This project's rows have no id.", "Name them with --where COLUMN=VALUE.")
    ids = list(joined_ids([pd.Series(request.ids, dtype="str")]))
    for id in ids if len(columns) > 1 else ():
        if re.sub(r"\\.", "", id).count("|") != len(columns) - 1:
            raise InputError(f"{shown(id)} is no id of this project.", f"Write it as '{'|'.join(columns)}'.")
    if request.file:
        ids += _ids_in(request.file, columns)
    if not any(ids):
        raise InputError("No id was given, so nothing was erased.")
    return Subjects(columns, list(dict.fromkeys(filter(None, ids))))


def _where(schema: Schema, conditions: Sequence[str]) -> Subjects:
    parts = [each.partition("=") for each in conditions]
    cells = pd.DataFrame({name.strip(): [value] for name, _, value in parts}, dtype="str")
    if not all(name.strip() and value.strip() for name, _, value in parts):
        raise InputError("Write each --where as COLUMN=VALUE, with a value that is not blank.")
    if len({*map(name_key, cells.columns)}) < len(parts):
        raise InputError("--where names a column twice, and no row has two values.", "Run it for each.")
    if match_columns(cells.columns, [schema.target]):
        raise InputError(f"--where names the target {schema.target!r}.", "Name whose rows they are instead.")
    is_id = len(match_columns(cells.columns, schema.id_columns)) == len(schema.id_columns) == len(parts)
    columns = schema.id_columns if is_id else tuple(cells.columns)
    values = values_in(cells, columns)
    assert values is not None
    return Subjects(columns, list(values))


def _ids_in(file: Path, columns: tuple[str, ...]) -> list[str]:
    """A table with the id's columns, or a bare list."""
    cells = read_table(str(file), DataSettings(), folder=Path.cwd(), expect=columns)
    ids = values_in(cells, columns)
    if ids is not None:
        return list(ids)
    if len(columns) > 1 or cells.shape[1] > 1:
        raise InputError(f"{file} lacks {listed(columns)}.", "Name its columns as in the rows.")
    [first] = joined_ids([pd.Series(cells.columns, dtype="str")])
    others = joined_ids([cells.iloc[:, 0]])
    if len(others) and _HEADING.fullmatch(first) and not any(map(_HEADING.fullmatch, others)):
        raise InputError(f"{file} seems to list {shown(first)}, not ids.", f"Head it {listed(columns)}.")
    return [first, *others]


def stored_id_column(schema: Schema) -> str:
    """Where the store has a row's id. With a time, its key holds that too."""
    return "id" if schema.time else "key"


def refuse_lost_digits(db: Transaction, schema: Schema, unmatched: Sequence[str]) -> None:
    """A spreadsheet takes ids for numbers. The rows that were meant would stay, unnoticed."""
    remedy = "Save the ids as text. Nothing was erased."
    if shortened := next(filter(_SCIENTIFIC.fullmatch, unmatched), None):
        raise InputError(f"The id {shown(shortened)} has lost digits, as in a spreadsheet.", remedy)
    numbers = [id for id in unmatched if id.isdigit()]
    padded = [id.zfill(width) for id in numbers for width in range(len(id) + 1, _LONGEST_PADDED + 1)]
    column = stored_id_column(schema)
    for id in rows.find(db, column, padded)[column][:1]:
        raise InputError(f"No row has the id {shown(id.lstrip('0'))}, but one has {shown(id)}.", remedy)
