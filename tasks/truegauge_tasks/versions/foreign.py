"""Makes a Predictor of somebody's MLflow model, and tries it on the rows at hand."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from truegauge.config.project import Settings
from truegauge.data.columns import match_columns
from truegauge.data.schema import Schema
from truegauge.data.table import SetAside, Table, find_columns
from truegauge.data.text import BadRows, as_text
from truegauge.errors import InputError
from truegauge.models import adoption
from truegauge.models.foreign import Contract, Foreign
from truegauge.models.outputs import labelled_rows
from truegauge.models.predictor import checked_score
from truegauge.wording import sentence
from truegauge_tasks.run.workspace import Workspace
from truegauge_tasks.secrets import detail, redact
from truegauge_tasks.sources.feeds import first_tables
from truegauge_tasks.sources.read import read_table, stacked
from truegauge_tasks.store import batches, rows
from truegauge_tasks.tracking.loading import Loaded

SAMPLE_ROWS = 20_000
_ROWS_TRIED = 500


@dataclass(frozen=True)
class ExampleRows:
    """Rows as they came. Any of them may be lacking."""

    reference: pd.DataFrame | None = None
    history: pd.DataFrame | None = None
    production: pd.DataFrame | None = None

    @property
    def labelled(self) -> list[pd.DataFrame]:
        return [each for each in (self.history, self.reference) if each is not None]

    @property
    def typical(self) -> pd.DataFrame | None:
        """The rows that best stand for the model's usual input."""
        best_first = self.reference, self.history, self.production
        return next((each for each in best_first if each is not None), None)


def gather(work: Workspace, reference: str | None, columns: tuple[str, ...]) -> ExampleRows:
    data = work.settings.data

    def read(source: str | None, query: str | None = None) -> pd.DataFrame | None:
        if source is None:
            return None
        expect = [*data.named_columns, *columns]
        frame = read_table(source, data, folder=work.project.folder, query=query, expect=expect)
        _check_columns(frame, [*columns, data.target or ""], source)
        return frame if len(frame) else None

    reference = reference or work.settings.production.reference
    labelled = read(reference)
    if reference and labelled is None:
        raise empty_reference(reference)
    return ExampleRows(labelled, read(data.source, data.query), production_rows(work, columns))


def empty_reference(source: str) -> InputError:
    return InputError(f"The reference {redact(source)} has no rows.", "Export it again, or leave it out.")


def production_rows(work: Workspace, columns: tuple[str, ...]) -> pd.DataFrame | None:
    """The latest stored rows, or else the first that wait to be read."""
    with work.store.transaction() as db:
        count = rows.count(db)
        stored = [table.cells for _, table in batches.tables(db, max(count - SAMPLE_ROWS, 0), count)][-1:]
    frames = stored or first_tables(work.project, "rows", columns)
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
    rows: pd.DataFrame | None,
    labels: Sequence[pd.DataFrame],
    settings: Settings,
    asked: Schema | None = None,
) -> Foreign:
    """`labels` are any tables that may hold the target. InputError if the model fails on the rows."""
    target = settings.data.target or ""
    found = [(table, match_columns(table.columns, [target])) for table in labels]
    truths = [as_text(table[names[target]]) for table, names in found if names]
    seen = pd.concat([pd.Series(dtype="str"), *truths], ignore_index=True)
    if rows is not None:
        contract = adoption.with_spelling(contract, rows)
    schema = adoption.learn_schema(contract, rows, seen, settings.data, asked)
    threshold = settings.selection.threshold
    fixed = threshold if isinstance(threshold, float) and schema.task == "binary" else None
    model = Foreign(schema, contract, loaded.ask, fixed)
    adoption.check_coding(contract, seen, schema, None)
    if rows is None:
        return model
    try:
        return _tried(model, loaded, rows, seen)
    except InputError as error:
        if cause := adoption.stray_word(contract, schema, rows):
            remedy = "Mend that, or list the column under `numeric` in [data]."
            raise InputError(f"{sentence(str(error))} {cause}", remedy) from None
        raise


def _tried(model: Foreign, loaded: Loaded, rows: pd.DataFrame, seen: pd.Series) -> Foreign:
    """The model, with what its answers add to its contract. `seen` are the labels at hand."""
    schema = model.schema
    step = math.ceil(len(rows) / _ROWS_TRIED)
    tried = Table.of(rows, schema).take(np.arange(0, len(rows), step))
    bad = SetAside(most=len(tried) // 10)  # a few bad rows are no fault of the model
    typed, tried = bad.read(tried, lambda part: part.features(schema))
    model = replace(model, contract=adoption.with_known_spellings(model, model.inputs(tried, typed.X)))
    if model.contract.library is None:
        try:
            answer = loaded.ask(model.inputs(tried, typed.X), model.contract)
        except InputError:
            raise
        except Exception as error:  # its own code may fail in any way
            raise InputError(
                f"The model fails on these rows: {type(error).__name__}: {detail(error)}"
            ) from None
        model = replace(model, contract=adoption.with_answers(model.contract, answer))
    tried = bad.read(tried, lambda part: checked_score(model, part))[1]
    if adoption.guesses_classes(model.contract, schema):
        with suppress(BadRows):  # reported where the labels are read in earnest
            truth = model.schema.features_only().model_copy(update={"target": schema.target})
            known, answers = labelled_rows(model, tried, truth)
            adoption.check_coding(model.contract, seen, schema, answers if len(known) else None)
    return model
