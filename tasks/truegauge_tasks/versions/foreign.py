"""Makes a Predictor of somebody's MLflow model, and tries it on the rows at hand."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from truegauge.config.project import Settings
from truegauge.data.columns import match_columns
from truegauge.data.schema import Schema
from truegauge.data.table import SetAside, Table
from truegauge.data.text import BadRows, as_text
from truegauge.errors import InputError
from truegauge.models import adoption
from truegauge.models.foreign import Contract, Foreign
from truegauge.models.outputs import labelled_rows
from truegauge.models.predictor import checked_score
from truegauge_tasks.secrets import detail
from truegauge_tasks.tracking.loading import Loaded

_ROWS_TRIED = 500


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
            raise InputError(f"{str(error).rstrip('.')}. {cause}") from None
        raise


def _tried(model: Foreign, loaded: Loaded, rows: pd.DataFrame, seen: pd.Series) -> Foreign:
    """With what its answers show. `seen` are the labels at hand."""
    schema = model.schema
    step = math.ceil(len(rows) / _ROWS_TRIED)
    tried = Table.of(rows, schema).take(np.arange(0, len(rows), step))
    bad = SetAside(most=len(tried) // 10)  # a few bad rows are no fault of the model
    typed, tried = bad.read(tried, lambda part: part.features(schema))
    model = replace(model, contract=adoption.with_known_spellings(model, model.inputs(tried, typed.X)))
    if model.contract.library is None:
        try:
            said = loaded.ask(model.inputs(tried, typed.X), model.contract)
        except InputError:
            raise
        except Exception as error:  # its own code may fail in any way
            raise InputError(
                f"The model fails on these rows: {type(error).__name__}: {detail(error)}"
            ) from None
        model = replace(model, contract=adoption.with_answers(model.contract, said))
    tried = bad.read(tried, lambda part: checked_score(model, part))[1]
    if adoption.guesses_classes(model.contract, schema):
        with suppress(BadRows):  # reported where the labels are read in earnest
            truth = model.schema.features_only().model_copy(update={"target": schema.target})
            known, answers = labelled_rows(model, tried, truth)
            adoption.check_coding(model.contract, seen, schema, answers if len(known) else None)
    return model
