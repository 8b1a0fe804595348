"""What scores raw rows. No other code asks which kind of predictor it has."""

from typing import Protocol

import numpy as np

from truegauge.data.schema import Schema
from truegauge.data.table import Table
from truegauge.data.text import BadRows
from truegauge.errors import InputError, ModelDown
from truegauge.estimators.libraries import is_outage
from truegauge.estimators.training import CodeFailed
from truegauge.metrics.predictions import Predictions

_MOST_FAILURES = 100  # each takes a search
_LONGEST_REASON = 200


class Predictor(Protocol):
    @property
    def schema(self) -> Schema:
        """The columns that it reads, their types, and its classes."""

    @property
    def gives_probabilities(self) -> bool: ...

    def score(self, table: Table) -> Predictions:
        """A prediction for each row, in order. Their truth is NaN."""


def gives_only_labels(predictor: Predictor) -> bool:
    return bool(predictor.schema.classes) and not predictor.gives_probabilities


def checked_score(predictor: Predictor, table: Table) -> Predictions:
    """Where a model's own code fails on some rows, or gives no number for them, those rows are named."""
    whole = _attempt(predictor, table)
    if not isinstance(whole, str):
        return whole
    reasons: dict[int, str] = {}
    failing = [(table, whole)]
    while failing and len(reasons) <= _MOST_FAILURES:
        part, why = failing.pop()
        if len(part) <= 1:
            reasons |= dict.fromkeys(part.cells.index, f"The model fails on it: {why}")
            continue
        for half in (part.take(slice(len(part) // 2, None)), part.take(slice(len(part) // 2))):
            outcome = _attempt(predictor, half)
            if isinstance(outcome, str):
                failing.append((half, outcome))
    if failing or not reasons:
        raise InputError(f"The model fails on these rows: {whole}")
    raise BadRows(f"The model fails on row {min(reasons) + 1}: {whole}", list(reasons), reasons.__getitem__)


def _attempt(predictor: Predictor, table: Table) -> Predictions | str:
    try:
        predictions = predictor.score(table)
    except (ModelDown, MemoryError):
        raise
    except Exception as error:  # a user's code may fail in any way
        if isinstance(error, InputError) and not isinstance(error, CodeFailed):
            raise
        reason = str(error) if isinstance(error, CodeFailed) else reason_of(error)
        if is_outage(error):
            raise ModelDown(f"The model cannot answer now: {reason}") from None
        return reason
    return predictions if np.isfinite(predictions.outputs).all() else "its prediction is not a number."


def reason_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:_LONGEST_REASON]}"
