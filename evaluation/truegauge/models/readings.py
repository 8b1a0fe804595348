"""The ways in which a program may read one column of a file, and those that a team's model may have met."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from truegauge.data.numbers import as_numbers, parse_numbers
from truegauge.data.schema import Schema
from truegauge.data.text import as_text
from truegauge.data.times import offsets
from truegauge.estimators.inputs import LOST_BY_PANDAS, NUMBER_OR_TRUTH

# whole-text is 7 and 1 for true, as CatBoost spells what it is given. decimal-text is 7.0 and True, as str().
ColumnKind = Literal[
    "text", "whole-text", "decimal-text", "integer", "float", "float32", "boolean", "time", "zoned-time"
]
Blank = Literal["nan", "none", "empty"]
NaWords = Literal["na-blank", "na-text"]  # what becomes of words such as NA and None
Padding = Literal["unpadded", "padded"]
Holder = Literal["plain", "category"]
# Where a CSV has a space after the comma, which our reader drops. With the header, it may be the separator's.
Padded = Literal["cells", "header too"]

_ASPECTS = {"kind": ColumnKind, "blank": Blank, "na_words": NaWords, "padding": Padding, "holder": Holder}
ASPECT_OF = {word: aspect for aspect, words in _ASPECTS.items() for word in get_args(words)}
TEXTS = ("text", "whole-text", "decimal-text")

_BLANKS = {"nan": np.nan, "none": None, "empty": ""}
_SIGNED: dict[str, ColumnKind] = {
    "string": "text", "long": "integer", "integer": "integer", "double": "float", "float": "float32",
    "boolean": "boolean", "datetime": "time",
}  # fmt: skip
_LEADING_ZERO = r"[+-]?0\d"
_LARGEST_EXACT = 2**53


class ColumnReading(BaseModel):
    """How one column reaches a model. Stored as JSON for ever: add fields only with defaults."""

    model_config = ConfigDict(frozen=True)

    kind: ColumnKind = "text"
    blank: Blank = "nan"
    na_words: NaWords = "na-text"
    padding: Padding = "unpadded"
    holder: Holder = "plain"
    categories: tuple[Any, ...] = ()  # in the order of their codes
    zone: str = "UTC"

    def but(self, *words: str) -> "ColumnReading":
        return self.model_copy(update={ASPECT_OF[word]: word for word in words})


class FileColumn(NamedTuple):
    """One column of the team's file, and what the model records of it."""

    cells: pd.Series
    typed: pd.Series
    from_text: bool  # the file has no types of its own
    padded: Padded | None
    signed: str | None  # its type in the signature
    known: list[Any] | None  # the categories that the model learned
    hashed: bool
    has_old_pandas: bool


class Possible(NamedTuple):
    usual: ColumnReading  # as the model records it, or else as pandas reads the file
    rivals: list[str]  # words for what the team may just as well have done
    remote: list[str]  # words that count only where the usual reading is shown to be wrong


def possible_readings(column: FileColumn) -> Possible:
    text = as_text(column.cells).dropna().drop_duplicates()
    usual, rivals, remote = _possible_kinds(column, text)
    is_text, known = usual.kind in TEXTS, column.known
    may_be_text = is_text or bool({*rivals, *remote} & set(TEXTS))
    # A record shows how the model met blanks and words such as NA. Without one, a file cannot.
    if known is not None:
        blanks = _blanks_among(known)
        keeps_na = not column.from_text or bool(LOST_BY_PANDAS.intersection(known))
        usual = usual.but(*blanks[:1], "na-text" if keeps_na else "na-blank")
        return Possible(usual, rivals + blanks[1:], [*remote, *_BLANKS])
    if column.from_text:
        usual = usual.but("na-blank")
        rivals += ["na-text"] if may_be_text and text.isin(LOST_BY_PANDAS).any() else []
    elif column.has_old_pandas and (is_text or usual.kind == "boolean"):
        usual = usual.but("none")
    if (may_be_text or usual.kind == "boolean") and (column.typed.hasnans or "na-text" in rivals):
        # An empty text stays one only in a file with types, or where pandas is told to keep it.
        is_empty = bool((column.cells.astype(object) == "").any())
        if is_empty and not column.from_text and not column.cells.hasnans:
            usual = usual.but("empty")
        (rivals if is_text or usual.kind == "boolean" else remote).extend(["nan", "none"])
        (rivals if column.hashed else remote).append("empty")
    if is_text and len(text) and column.cells.dropna().astype("str").str.startswith(" ").all():
        usual = usual.but("padded")  # for when the same words come in a CSV
    elif is_text and column.padded:
        usual = usual.but("padded")
        (rivals if column.padded == "header too" else remote).append("unpadded")
    if isinstance(column.cells.dtype, pd.CategoricalDtype) and not column.hashed:
        categories = tuple(column.cells.cat.categories.tolist())
        usual = usual.model_copy(update={"categories": categories})
        usual = usual.but("category") if column.signed is None else usual
        return Possible(usual, rivals, [*remote, "plain"])
    return Possible(usual, rivals, remote + (["padded", "category"] if is_text else []))


def shown_by(known: list[Any]) -> list[str]:
    """The readings that must have led to these categories, whatever code lay between."""
    texts = pd.Series([each for each in known if isinstance(each, str)], dtype="str")
    blanks = _blanks_among(known)
    words = blanks if blanks in (["nan"], ["none"]) else []
    if texts.isin(LOST_BY_PANDAS - {"None", "nan", "<NA>"}).any():  # str() of a blank gives those three
        words.append("na-text")
    return [*words, "text"] if texts.str.match(_LEADING_ZERO).any() else words


def _blanks_among(known: list[Any]) -> list[str]:
    return [word for word, blank in _BLANKS.items() if repr(blank) in map(repr, known)]


def _possible_kinds(column: FileColumn, text: pd.Series) -> Possible:
    cells, typed = column.cells, column.typed
    if column.known is not None and any(isinstance(each, str) for each in column.known):
        return Possible(ColumnReading(), [], [])
    by_pandas = _as_pandas_reads(column, text)
    if column.hashed:
        if not text.str.fullmatch(NUMBER_OR_TRUTH).any():
            return Possible(ColumnReading(), [], [])
        spellings: dict[str, ColumnKind] = {"integer": "whole-text", "float": "decimal-text"}
        return Possible(ColumnReading(kind=spellings.get(by_pandas, "text")), list(TEXTS), [])
    if column.signed in _SIGNED:
        return Possible(ColumnReading(kind=_SIGNED[column.signed]), [], [])
    if column.known is not None:
        return Possible(ColumnReading(kind=by_pandas), [], [])
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        return Possible(ColumnReading(kind="zoned-time", zone=str(cells.dtype.tz)), [], ["time"])
    if cells.dtype.kind == "M":
        return Possible(ColumnReading(kind="time"), [], ["text", "zoned-time"])
    if typed.dtype.kind == "M":
        is_plain = column.from_text and not text.str.contains(r":\d\d[\d.]* ?[Z+-]").any()
        return Possible(ColumnReading(), ["time"] if is_plain else [], ["time", "zoned-time"])
    if by_pandas == "text":
        return Possible(ColumnReading(), [], ["float"] if typed.dtype.kind == "f" else [])
    has_codes = column.from_text and text.str.match(_LEADING_ZERO).any()
    return Possible(ColumnReading(kind=by_pandas), ["text"] if has_codes else [], ["text"])


def _as_pandas_reads(column: FileColumn, text: pd.Series) -> ColumnKind:
    cells = column.cells
    if not column.from_text:
        held = cells.dropna().astype(object).infer_objects() if cells.dtype.kind == "O" else cells
        kinds: dict[str, ColumnKind] = {"b": "boolean", "i": "integer", "u": "integer", "f": "float"}
        return "float32" if held.dtype == "float32" else kinds.get(held.dtype.kind, "text")
    written = cells.drop_duplicates().str.strip()
    is_blank = written.isna() | written.isin([*LOST_BY_PANDAS, ""])
    written = written[~is_blank]
    if len(written) and written.str.lower().isin(["true", "false"]).all():
        return "boolean"
    if column.typed.dtype.kind != "f" and not text.str.fullmatch(NUMBER_OR_TRUTH).all():
        return "text"
    return "integer" if not is_blank.any() and written.str.fullmatch(r"[+-]?\d+").all() else "float"


def read(cells: pd.Series, typed: pd.Series, reading: ColumnReading, schema: Schema) -> pd.Series:
    """The column as the model gets it. `typed` is how `schema` reads the same `cells`."""
    if reading.kind in TEXTS:
        column = _read_text(cells, typed, reading, schema)
    elif reading.kind == "time":
        column = typed + offsets(cells)
    elif reading.kind == "zoned-time":
        column = typed.dt.tz_localize("UTC").dt.tz_convert(reading.zone)
    else:
        column = _read_numbers(cells, typed, reading, schema)
    if reading.holder == "category":
        new = sorted(set(column.dropna().unique().tolist()) - set(reading.categories))
        return column.astype(pd.CategoricalDtype([*reading.categories, *new]))
    if reading.blank != "nan" and column.dtype.kind != "M" and column.hasnans:
        return column.astype(object).where(column.notna(), _BLANKS[reading.blank])
    return column


def _read_text(cells: pd.Series, typed: pd.Series, reading: ColumnReading, schema: Schema) -> pd.Series:
    if cells.dtype in ("str", "category"):
        text = cells.astype("str")
        text = text.mask(as_text(text, missing=schema.missing).isna() if schema.missing else text == "")
    else:  # another program has typed it, and our schema knows how its categories were spelled
        formats = [each.date_format for each in schema.spare if each.name == typed.name and each.date_format]
        text = typed.dt.strftime(formats[0]) if formats else as_text(typed)
    if reading.na_words == "na-blank":
        text = text.mask(text.isin(LOST_BY_PANDAS))
    if reading.kind != "text":
        distinct = pd.Series(text.dropna().unique())
        spelled = distinct[distinct.str.fullmatch(NUMBER_OR_TRUTH)]
        text = text.map(_spellings(spelled, reading.kind)).astype("str").fillna(text)
    return text.where(text.str.startswith(" "), " " + text) if reading.padding == "padded" else text


def _spellings(values: pd.Series, kind: str) -> Mapping[str, str]:
    def spell(value: str) -> str:
        if value.isalpha():
            return value.title() if kind == "decimal-text" else str(int(value.lower() == "true"))
        whole, _, fraction = value.partition(".")
        return str(int(whole)) if kind == "whole-text" and not fraction.strip("0") else str(float(value))

    return {value: spell(value) for value in values}


def _read_numbers(cells: pd.Series, typed: pd.Series, reading: ColumnReading, schema: Schema) -> pd.Series:
    numbers = typed
    if typed.dtype.kind != "f":
        numbers = pd.Series(as_numbers(typed, schema.decimal), typed.index)
    blank = numbers.isna()
    if blank.any():  # our own models take an infinite number for a blank
        numbers = numbers.copy()
        numbers[blank] = parse_numbers(cells[blank], schema.decimal, missing=schema.missing)[0]
    if reading.kind == "boolean" and numbers.dropna().isin([0, 1]).all():
        return (numbers == 1).astype(object).mask(blank) if blank.any() else numbers == 1
    if reading.kind == "integer" and (numbers % 1 == 0).all():
        is_exact = numbers.abs().max() < _LARGEST_EXACT
        return numbers.astype("int64") if is_exact else pd.to_numeric(as_text(cells))
    return numbers.astype("float32") if reading.kind == "float32" else numbers
