"""Settles how each column reaches a team's model. Where the answers hang on a guess, it stops."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, combinations, islice
from shlex import quote

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.config.data import DataSettings
from truegauge.data.columns import match_columns, unknown_column
from truegauge.data.table import Table
from truegauge.data.text import BadRows, as_text
from truegauge.errors import InputError, ModelDown
from truegauge.estimators.inputs import LOST_BY_PANDAS
from truegauge.estimators.libraries import is_outage
from truegauge.metrics.predictions import Predictions
from truegauge.models.foreign import Foreign
from truegauge.models.readings import (
    ASPECT_OF,
    ColumnReading,
    FileColumn,
    Padded,
    Possible,
    possible_readings,
    shown_by,
)

Readings = dict[str, ColumnReading]
Rereading = Sequence[tuple[str, str]]  # columns, each with a word
# Whether answers for the rows that are tried equal the team's own.
Proof = Callable[[Predictions], bool]

_ROWS_TRIED = 500
_ODD_ROWS = 20  # of each kind, for each column
_MOST_TRIES = 300
_NEVER_LEARNED = "\N{OBJECT REPLACEMENT CHARACTER}"


def telling_rows(table: Table, names: Sequence[str]) -> Table:
    """Some rows from all over the table, and some of those on which readings can differ."""
    chosen = [np.linspace(0, len(table) - 1, _ROWS_TRIED).astype(np.intp)]
    for column in match_columns(table.cells.columns, names).values():
        text = as_text(table.cells[column])
        for odd in (text.isna(), text.isin(LOST_BY_PANDAS), text.str.match(r"0\d")):
            chosen.append(np.flatnonzero(odd)[:_ODD_ROWS])
    return table.take(np.unique(np.concatenate(chosen)))


def possibilities(
    model: Foreign, table: Table, padded: Mapping[str, Padded], data: DataSettings, *, has_types: bool
) -> dict[str, Possible]:
    """For each column, less what a person has ruled out."""
    contract, learned = model.contract, model.learned
    typed, found = table.features(model.schema).X, match_columns(table.cells.columns, contract.order)
    own = learned.own_names(contract.order)
    stated = match_columns(contract.order, contract.stated)
    for name in contract.stated.keys() - stated:
        raise unknown_column(name, contract.order)
    words_by_column = {column: contract.stated[name] for name, column in stated.items()}
    categorical, numeric = (
        match_columns(contract.order, each).values() for each in (data.categorical, data.numeric)
    )
    possible = {}
    for name in contract.order:
        own_name = own.get(name, name)
        column = FileColumn(
            cells=table.cells[found[name]].reset_index(drop=True),
            typed=typed[name],
            from_text=not has_types,
            padded=padded.get(found[name]),
            signed=contract.columns[name],
            known=(learned.categories | learned.encoded).get(own_name),
            hashed=own_name in learned.hashed,
            has_old_pandas=learned.has_old_pandas,
        )
        usual, rivals, remote = possible_readings(column)
        words = ["category"] if own_name in learned.unrecorded else []
        doubts = {ASPECT_OF[word] for word in rivals}
        words += [word for word in shown_by(learned.wrapped.get(name, [])) if ASPECT_OF[word] in doubts]
        if "text" in rivals and not column.hashed and name in (*categorical, *numeric):
            words.append("text" if name in categorical else usual.kind)
        elif "text" in remote and name in categorical:
            rivals = [*rivals, "text"]
        words += words_by_column.get(name, ())
        is_open = {word for word in ASPECT_OF if ASPECT_OF[word] not in map(ASPECT_OF.get, words)}
        rivals, remote = ([word for word in each if word in is_open] for each in (rivals, remote))
        possible[name] = Possible(usual.but(*words), rivals, remote)
    return possible


class ReadingTrial:
    """Asks a model about the same rows under several readings."""

    def __init__(
        self, model: Foreign, table: Table, possible: dict[str, Possible], proof: Proof | None = None
    ) -> None:
        self._model, self._table, self._possible, self._proof = model, table, possible, proof
        self._typed = table.features(model.schema).X
        self.usual = {name: each.usual for name, each in possible.items()}

    def working(self) -> Readings | None:
        """The readings nearest to the usual under which the model answers, and as the team's own does."""
        for change in islice(self._changes(), _MOST_TRIES):
            readings = _changed(self.usual, change)
            if self._answers(readings) is not None:
                return readings
        return None

    def without_doubt(self, readings: Readings) -> Readings:
        """Raises InputError where another reading is just as possible, and gives other answers."""
        ours = self._answers(readings)
        for name, (usual, rivals, remote) in self._possible.items():
            # Where the usual reading has failed, nothing speaks for one of the remote ones over another.
            moved = {aspect for aspect, word in readings[name] if word != getattr(usual, aspect)}
            for word in [*rivals, *(word for word in remote if ASPECT_OF[word] in moved)]:
                other = _changed(readings, [(name, word)])
                theirs = None if other == readings else self._answers(other)
                if ours is None or theirs is None or _same(ours, theirs):
                    continue
                if self._is_unknown(name, readings, other, ours):
                    readings, ours = other, theirs
                elif not self._is_unknown(name, other, readings, theirs):
                    raise _doubt(name, getattr(readings[name], ASPECT_OF[word]), word)
            if ours is not None and readings[name].holder == "category" and not usual.categories:
                self._check_codes(name, readings, ours)
        return readings

    def _changes(self) -> Iterator[Rereading]:
        """The likeliest first: a team tends to treat all of its dates, or all of its blanks, alike."""
        rival = [(name, word) for name, each in self._possible.items() for word in each.rivals]
        remote = [(name, word) for name, each in self._possible.items() for word in each.remote]
        habits: dict[str, list[tuple[str, str]]] = {}
        for name, word in [*rival, *((name, word) for name, word in remote if word != "text")]:
            habits.setdefault(word, []).append((name, word))
        singles = [[each] for each in dict.fromkeys([*rival, *remote])]
        steps = [*(each for each in habits.values() if len(each) > 1), *singles]
        yield from ([], *steps)
        for among, size in ((list(habits.values()), 2), (list(habits.values()), 3), (steps, 2)):
            yield from (list(chain(*several)) for several in combinations(among, size))

    def _inputs(self, readings: Readings) -> pd.DataFrame:
        return with_readings(self._model, readings).inputs(self._table, self._typed)

    def _answers(self, readings: Readings, X: pd.DataFrame | None = None) -> Array | None:
        """None where it fails, or is proved wrong."""
        try:
            answer = self._model.ask(self._inputs(readings) if X is None else X)
        except BadRows:
            return None
        except (InputError, ModelDown, MemoryError):
            raise
        except Exception as error:  # its own code may fail in any way
            if is_outage(error):
                raise ModelDown(f"The model cannot answer now: {error}") from None
            return None
        if self._proof is not None and not self._proof(self._model.predictions(answer)):
            return None
        outputs = answer.values if answer.probabilities is None else answer.probabilities
        return None if pd.isna(outputs).all() else outputs

    def _is_unknown(self, name: str, readings: Readings, other: Readings, answers: Array) -> bool:
        """Whether CatBoost learned none of the values that only `readings` gives. It keeps only hashes."""
        learned = self._model.learned
        if learned.own_names(list(readings)).get(name) not in learned.hashed:
            return False
        X = self._inputs(readings)
        differs = X[name].astype(object).map(repr) != self._inputs(other)[name].astype(object).map(repr)
        X[name] = X[name].astype(object).mask(differs, _NEVER_LEARNED)
        unknown = self._answers(readings, X)
        return unknown is not None and _same(answers, unknown)

    def _check_codes(self, name: str, readings: Readings, answers: Array) -> None:
        """A model that goes by the categories' codes needs their order, which these rows do not record."""
        X = self._inputs(readings)
        X[name] = X[name].cat.reorder_categories(X[name].cat.categories[::-1])
        reversed_ = self._answers(readings, X)
        if reversed_ is not None and not _same(answers, reversed_):
            raise InputError(
                f"The model goes by the codes of the categories in {name!r}, and does not record them.",
                "Prove their order with adopt --expect, or log it in a Pipeline that fixes its categories.",
            )

    def with_codes(self, readings: Readings) -> Readings:
        """With the categories of these rows written down, so that other rows get the same codes."""
        X = self._inputs(readings)
        return readings | {
            name: readings[name].model_copy(update={"categories": tuple(X[name].cat.categories.tolist())})
            for name in X.select_dtypes("category")
        }


def with_readings(model: Foreign, readings: Readings) -> Foreign:
    return Foreign(model.schema, model.contract.but(readings=readings), model.host, model.threshold)


def _changed(readings: Readings, change: Rereading) -> Readings:
    readings = dict(readings)
    for name, word in change:
        readings[name] = readings[name].but(word)
    return readings


def _same(ours: Array, theirs: Array) -> bool:
    if ours.shape == theirs.shape and ours.dtype.kind == theirs.dtype.kind == "f":
        return bool(np.allclose(ours, theirs, rtol=1e-10, atol=1e-12, equal_nan=True))
    return bool(np.array_equal(ours, theirs))


def _doubt(name: str, ours: str, theirs: str) -> InputError:
    return InputError(
        f"The model does not record how it read the column {name!r}, and its answers differ between the "
        f"readings {ours} and {theirs}.",
        f"Say which with --read {quote(f'{name}={ours}')} or --read {quote(f'{name}={theirs}')}, or let its "
        "own predictions decide with adopt --expect.",
    )
