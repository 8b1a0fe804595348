"""Holds an adopted model's answers against those that it gave at home."""

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats
from truegauge.data.table import Table
from truegauge.errors import InputError
from truegauge.metrics.predictions import Predictions
from truegauge.models.foreign import Foreign
from truegauge.models.logged import Logged
from truegauge.models.predictor import checked_score

_TOLERANCE = 1e-6  # some libraries answer in 32 bits
_ROWS_SHOWN = 3
_BINS = 10
_LEAST_EXPLAINED = 0.1


class Expected:
    """The team's own labels, numbers or probabilities, in a column of the reference."""

    def __init__(self, model: Foreign, table: Table, column: str) -> None:
        self._column = column
        self._theirs = Logged.seen_in(table.cells, model.schema.without_features(), column)
        self._by_probability = bool(model.schema.classes) and self._theirs.gives_probabilities
        # A file may hold them rounded.
        values = self._values(self._theirs.score(table))
        decimals = next((places for places in range(1, 7) if (values.round(places) == values).all()), 7)
        self._rounding = 0.5 * 10.0**-decimals

    def differs(self, ours: Predictions, table: Table) -> Array:
        """A mask of the table's rows."""
        if self._by_probability and ours.probabilities is None:
            raise InputError(f"{self._column!r} holds probabilities, and the model gives none.")
        theirs = self._values(self._theirs.score(table))
        return ~np.isclose(self._values(ours), theirs, rtol=_TOLERANCE, atol=self._rounding + _TOLERANCE / 10)

    def check(self, model: Foreign, table: Table) -> None:
        predictions = checked_score(model, table)
        wrong = self.differs(predictions, table)
        if not wrong.any():
            return
        ours, theirs = self._values(predictions), self._values(self._theirs.score(table))

        def shown(value: float) -> str:
            is_label = model.schema.classes and not self._by_probability
            return repr(model.schema.classes[int(value)]) if is_label else f"{value:.7g}"

        examples = ", ".join(
            f"row {table.cells.index[row] + 1} ({shown(ours[row])} here, {shown(theirs[row])} there)"
            for row in np.flatnonzero(wrong)[:_ROWS_SHOWN]
        )
        problem = (
            f"The model's answers differ from {self._column!r} in {wrong.sum():,} of {len(wrong):,} rows, "
            f"such as {examples}."
        )
        if self._by_probability and np.allclose(ours, 1 - theirs, atol=self._rounding + _TOLERANCE):
            raise InputError(
                f"{problem} That column is the probability of the class other than "
                f"{model.schema.positive!r}.",
                "Set `positive` in [data], or name the model's classes with --classes.",
            )
        if self._by_probability:
            ours, theirs = _log_odds(ours), _log_odds(theirs)
        cause = _likely_cause(table.features(model.schema).X, wrong, ours - theirs)
        if cause is None:
            remedy = "Check that this very model made those predictions, from these very rows."
            raise InputError(f"{problem} No one column explains it.", remedy)
        remedy = "Any preparation of it must be inside the model, or else in the file."
        raise InputError(f"{problem} The likely cause is the column {cause!r}.", remedy)

    def _values(self, predictions: Predictions) -> Floats:
        return np.asarray(
            predictions.outputs[:, -1] if self._by_probability else predictions.predicted, float
        )


def _log_odds(shares: Floats) -> Floats:
    shares = shares.clip(1e-12, 1 - 1e-12)
    return np.asarray(np.log(shares / (1 - shares)))


def _likely_cause(X: pd.DataFrame, wrong: Array, gaps: Floats) -> str | None:
    """The column whose values best tell which rows differ, or else by how much."""
    explained = {
        name: max(_explained(column, wrong.astype(float)), _explained(column, gaps))
        for name, column in X.items()
    }
    best = max(explained, key=explained.__getitem__)
    return str(best) if explained[best] > _LEAST_EXPLAINED else None


def _explained(column: pd.Series, outcome: Floats) -> float:
    """The adjusted share of the outcome's variance that lies between the column's values, or its ranges."""
    if column.dtype.kind in "fM" and column.nunique() > 2 * _BINS:
        column = np.ceil(column.rank(pct=True) * _BINS)
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    freedom = len(codes) - codes.max() - 1
    if freedom < len(codes) / 2 or not outcome.var():
        return 0.0
    within = outcome - pd.Series(outcome).groupby(codes).transform("mean")
    return float(1 - (within**2).sum() / freedom / outcome.var(ddof=1))
