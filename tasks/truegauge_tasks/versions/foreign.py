"""Makes a Predictor of somebody's MLflow model, and tries it on the rows at hand."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from truegauge.config.project import Settings
from truegauge.data.columns import match_columns
from truegauge.data.numbers import parse_numbers
from truegauge.data.schema import Schema
from truegauge.data.table import SetAside, Table, find_columns
from truegauge.data.text import BadRows, as_text
from truegauge.data.times import looks_like_dates
from truegauge.errors import InputError
from truegauge.estimators.inputs import Learned
from truegauge.models import adoption, settling
from truegauge.models.foreign import Contract, Foreign
from truegauge.models.outputs import labelled_rows
from truegauge.models.predictor import checked_score
from truegauge.models.proof import Expected
from truegauge.models.readings import TEXTS, Padded, Possible
from truegauge.wording import sentence
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import redact
from truegauge_tasks.sources.feeds import first_tables
from truegauge_tasks.sources.read import read_table, stacked
from truegauge_tasks.store import batches, rows
from truegauge_tasks.tracking.loading import Loaded

SAMPLE_ROWS = 20_000
_ROWS_LOOKED_AT = 200


@dataclass(frozen=True)
class ExampleRows:
    """Rows as they came. Any of them may be lacking."""

    reference: pd.DataFrame | None = None
    history: pd.DataFrame | None = None
    production: pd.DataFrame | None = None
    file: Path | None = None  # where the typical rows may be

    @property
    def labelled(self) -> list[pd.DataFrame]:
        return [each for each in (self.history, self.reference) if each is not None]

    @property
    def typical(self) -> pd.DataFrame | None:
        """The rows that best stand for the model's usual input."""
        best_first = self.reference, self.history, self.production
        return next((each for each in best_first if each is not None), None)

    @property
    def has_types(self) -> bool:
        """Whether the typical rows came with types. A CSV gives only text, but so may a Parquet file."""
        if self.file is not None and self.file.suffix.lower() == ".parquet":
            return True
        return self.typical is not None and bool((self.typical.dtypes != "str").any())


def gather(work: Workspace, reference: str | None, columns: tuple[str, ...]) -> ExampleRows:
    data = work.settings.data

    def read(source: str | None, query: str | None = None) -> pd.DataFrame | None:
        if source is None:
            return None
        expect = [*data.named_columns, *columns]
        frame = read_table(source, data, folder=work.project.folder, query=query, expect=expect)
        _check_columns(frame, [*columns, data.target or ""], source)
        frame = work.suppressed.removed_from(frame).reset_index(drop=True)
        return frame if len(frame) else None

    reference = reference or work.settings.production.reference
    labelled = read(reference)
    if reference and labelled is None:
        raise empty_reference(reference)
    examples = ExampleRows(labelled, read(data.source, data.query), production_rows(work, columns))
    file = work.project.folder / (reference or data.source or "")
    return replace(examples, file=file)


def _padded_columns(file: Path | None, rows: pd.DataFrame | None) -> dict[str, Padded]:
    """The columns of a local CSV whose cells start with a space. pandas keeps it, and our reader does not."""
    if rows is None or file is None or not file.is_file():
        return {}
    try:
        head = pd.read_csv(file, nrows=_ROWS_LOOKED_AT, dtype="str")
    except ValueError:  # it is no plain CSV
        return {}
    return {
        name: "header too" if header.startswith(" ") else "cells"
        for name, (header, cells) in zip(rows.columns, head.items(), strict=False)
        if cells.count() and cells.dropna().str.startswith(" ").all()
    }


def empty_reference(source: str) -> InputError:
    return InputError(f"The reference {redact(source)} has no rows.", "Export it again, or leave it out.")


def production_rows(work: Workspace, columns: tuple[str, ...]) -> pd.DataFrame | None:
    """The latest stored rows, or else the first that wait to be read."""
    with work.store.transaction() as db:
        count = rows.count(db)
        latest = list(batches.tables(db, max(count - SAMPLE_ROWS, 0), count))
        stored = [table.cells[~work.log.erased(start, start + len(table))] for start, table in latest]
    stored = [each for each in stored if len(each)][-1:]
    found = stored or map(work.suppressed.removed_from, first_tables(work.project, "rows", columns))
    frames = [each.reset_index(drop=True) for each in found if len(each)]
    if not frames:
        return None
    _check_columns(frames[-1], list(columns), "the production rows")
    return stacked([each for each in frames if len(match_columns(each.columns, columns)) == len(columns)])


def _check_columns(frame: pd.DataFrame, names: list[str], where: str) -> None:
    try:
        find_columns(frame, names, names)
    except InputError as error:
        raise InputError(f"In {redact(where)}: {error.problem}", error.remedy) from None


def as_predictor(
    loaded: Loaded,
    contract: Contract,
    examples: ExampleRows,
    labels: Sequence[pd.DataFrame],
    settings: Settings,
    asked: Schema | None = None,
    expect: str | None = None,
) -> Foreign:
    """`labels` are any tables that may hold the target. InputError if the model fails on the rows.

    `expect` is a column of the rows, with the answers that the model must give.
    """
    target, rows = settings.data.target or "", examples.typical
    found = [(table, match_columns(table.columns, [target])) for table in labels]
    truths = [as_text(table[names[target]]) for table, names in found if names]
    seen = pd.concat([pd.Series(dtype="str"), *truths], ignore_index=True)

    def typed(contract: Contract) -> Foreign:
        return Foreign(adoption.learn_schema(contract, rows, seen, settings.data, asked), contract, loaded)

    if rows is not None:
        contract = adoption.with_spelling(contract, rows)
    model = typed(adoption.with_texts(contract, _text_columns(loaded, contract, examples)))
    adoption.check_coding(model.contract, seen, model.schema, None)
    if rows is None:
        return model
    table = Table.of(rows, model.schema)
    try:
        contract = _settled(model, table, examples, settings, expect)
        # A code that it reads as text is a category to us too.
        codes = [name for name in model.schema.numeric if contract.readings[name].kind in TEXTS]
        model = typed(adoption.with_texts(contract, codes))
        _check_answers(model, table, seen)
    except InputError as error:
        if cause := adoption.stray_word(model.contract, model.schema, rows):
            remedy = "Mend that, or list the column under `numeric` in [data]."
            raise InputError(f"{sentence(str(error))} {cause}", remedy) from None
        raise
    if expect is not None:
        Expected(model, table, expect).check(model, table)
    return model


def _text_columns(loaded: Loaded, contract: Contract, examples: ExampleRows) -> list[str]:
    """Those that the model records as categories of text, or that a file with types holds as text."""
    rows = examples.typical
    columns = {} if rows is None else find_columns(rows, contract.order, contract.order)
    worded = [name for name, cells in columns.items() if parse_numbers(cells[:SAMPLE_ROWS])[1].mean() > 0.5]
    learned = Learned(**loaded.learned(worded, nested=True))
    texts = [name for name, known in learned.encoded.items() if any(isinstance(each, str) for each in known)]
    if examples.has_types:
        held = [
            name for name, cells in columns.items() if cells.dtype == "str" and not contract.columns[name]
        ]
        texts += [name for name in held if not looks_like_dates(columns[name])]
    return [*texts, *learned.categories, *learned.hashed, *learned.unrecorded]


def _settled(
    model: Foreign, table: Table, examples: ExampleRows, settings: Settings, expect: str | None
) -> Contract:
    """The contract, with how each column is read, and what the model's answers add."""
    tried = settling.telling_rows(table, model.contract.order)
    bad = SetAside(most=len(tried) // 10)  # a few bad rows are no fault of the model
    tried = bad.read(tried, lambda part: part.features(model.schema))[1]
    padded = _padded_columns(examples.file, examples.typical)
    possible = settling.possibilities(model, tried, padded, settings.data, has_types=examples.has_types)
    readings = settling.ReadingTrial(model, tried, possible).working()
    if readings is None:
        model, tried = _without_failures(model, tried, possible, bad)
        readings = settling.ReadingTrial(model, tried, possible).usual
    model = with_answers(settling.with_readings(model, readings), tried)
    trial = settling.ReadingTrial(model, tried, possible)
    if expect is not None:
        expected = Expected(model, table, expect)
        trial = settling.ReadingTrial(
            model, tried, possible, lambda ours: not expected.differs(ours, tried).any()
        )
        readings = trial.working() or readings
    return model.contract.but(readings=trial.with_codes(trial.without_doubt(readings)))


def _without_failures(
    model: Foreign, tried: Table, possible: dict[str, Possible], bad: SetAside
) -> tuple[Foreign, Table]:
    """No reading suits every row. The usual ones must suit nearly all, or the model must want an array."""
    model = settling.with_readings(model, {name: each.usual for name, each in possible.items()})
    on_array = replace(model, contract=model.contract.but(named=False))
    if (
        model.contract.library
        and not model.learned.names
        and settling.ReadingTrial(on_array, tried, possible).working()
    ):
        return on_array, tried
    return model, bad.read(tried, lambda part: checked_score(model, part))[1]


def with_answers(model: Foreign, rows: Table) -> Foreign:
    """A custom model shows only in its answers whether they are probabilities."""
    if model.contract.library is not None:
        return model
    answer = model.ask(model.inputs(rows, rows.features(model.schema).X))
    return replace(model, contract=adoption.with_answers(model.contract, answer))


def _check_answers(model: Foreign, table: Table, seen: pd.Series) -> None:
    """`seen` are the labels at hand."""
    schema, tried = model.schema, settling.telling_rows(table, ())
    tried = SetAside(most=len(tried) // 10).read(tried, lambda part: checked_score(model, part))[1]
    if adoption.guesses_classes(model.contract, schema):
        with suppress(BadRows):  # reported where the labels are read in earnest
            truth = schema.features_only().model_copy(update={"target": schema.target})
            known, answers = labelled_rows(model, tried, truth)
            adoption.check_coding(model.contract, seen, schema, answers if len(known) else None)
