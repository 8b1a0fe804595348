"""The gate: whether a challenger may replace the champion, from their scores on rows new to both."""

import math
from typing import Literal

import numpy as np

from truegauge.arrays import Array
from truegauge.lifecycle.policy.state import Gate
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.validation.comparison import paired_terms
from truegauge.validation.intervals import summed_error
from truegauge.wording import number

Verdict = Literal["passed", "failed", "undecided"]

# With fewer rows than these, a small standard error only means that no hard row has come yet.
_FEWEST_ROWS = 30
_FEWEST_RARE_ROWS = 5
_BLOCKS = 12

# Harm is three tolerances, but no less than these: a share of the champion's distance from the
# ideal, and points of a score that runs from 0 to 1.
_LEAST_HARM_SHARE = 0.1
_LEAST_HARM_POINTS = 0.03
_SURE = 2  # standard errors


def compare(
    metric: Metric,
    champion: Predictions,
    challenger: Predictions,
    *,
    against: int,
    basis: str,
    groups: Array | None = None,
    ordered: bool = False,
) -> Gate:
    """Two models on the same rows. Rows of one group share their errors, and so do neighbours in time."""
    old, new, terms = paired_terms(metric, champion, challenger)
    rows = len(terms)
    errors = [summed_error(terms, None)[0]]
    if groups is not None:
        errors.append(summed_error(terms, groups)[0])
    if ordered:
        errors.append(summed_error(terms, np.arange(rows) * _BLOCKS // rows)[0])
    error = float(np.max(errors)) if _enough(champion) else None
    return Gate(against=against, champion=old, challenger=new, standard_error=error, basis=basis, rows=rows)


def _enough(rows: Predictions) -> bool:
    rare = len(rows) - np.bincount(rows.truth).max() if rows.n_classes else len(rows)
    return len(rows) >= _FEWEST_ROWS and bool(rare >= _FEWEST_RARE_ROWS)


def pooled(earlier: Gate | None, later: Gate) -> Gate:
    """Two comparisons on different rows as one, each weighted by its rows."""
    if earlier is None or None in (earlier.champion, earlier.challenger, earlier.standard_error):
        return later
    if None in (later.champion, later.challenger, later.standard_error):
        return later
    rows = earlier.rows + later.rows
    shares = np.array([earlier.rows, later.rows]) / rows
    return later.but(
        champion=float(shares @ [earlier.champion, later.champion]),
        challenger=float(shares @ [earlier.challenger, later.challenger]),
        standard_error=math.hypot(*(shares * [earlier.standard_error, later.standard_error])),
        basis=f"{earlier.basis} and {later.basis}",
        rows=rows,
    )


def verdict(gate: Gate, metric: Metric, tolerance: float) -> Verdict:
    """A challenger fails if it looks worse, and passes once real harm is ruled out.

    It need not prove itself better: waiting for that would forgo most of the gain of retraining.
    """
    if gate.champion is None:
        return "undecided"
    if gate.challenger is None:
        return "failed"
    if gate.standard_error is None:
        return "undecided"
    level = metric.distance(gate.champion)
    shortfall = metric.distance(gate.challenger) - level
    if shortfall > tolerance * abs(level) + gate.standard_error:
        return "failed"
    if shortfall + _SURE * gate.standard_error <= harm(metric, gate.champion, tolerance):
        return "passed"
    return "undecided"


def harm(metric: Metric, value: float, tolerance: float) -> float:
    """How far below a model with this score another must fall for the difference to matter."""
    margin = max(3 * tolerance, _LEAST_HARM_SHARE) * abs(float(metric.distance(value)))
    if metric.bounds == (0, 1) and metric.better == "higher":
        return max(margin, _LEAST_HARM_POINTS)
    return margin


def clearly_better(gate: Gate, metric: Metric, tolerance: float) -> bool:
    """Whether the challenger leads by more than both the tolerance and the noise."""
    if gate.champion is None or gate.challenger is None or gate.standard_error is None:
        return False
    level = metric.distance(gate.champion)
    lead = level - metric.distance(gate.challenger)
    return bool(lead > tolerance * abs(level) + _SURE * gate.standard_error)


def finding(gate: Gate, metric: Metric) -> str:
    """Which two models met, on which rows, and how each did."""
    noise = "" if gate.standard_error is None else f" (standard error {number(gate.standard_error)})"
    return (
        f"On {gate.rows:,} rows of {gate.basis}, which neither model was trained on, its "
        f"{metric.label} is {number(gate.challenger)} against {number(gate.champion)} for version "
        f"{gate.against}{noise}."
    )
