"""The gate: whether a challenger may replace the champion, from their scores on rows new to both."""

import math
from typing import Literal

import numpy as np

from truegauge.arrays import Array
from truegauge.comparison.difference import by_row, harm, why_too_few
from truegauge.lifecycle.policy.state import Gate
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.wording import number

GateOutcome = Literal["passed", "failed", "undecided"]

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
    found = by_row(metric, champion, challenger, groups, cautious=True, ordered=ordered)
    return Gate(
        against=against,
        champion=found.champion,
        challenger=found.challenger,
        standard_error=None if why_too_few(champion) else found.error,
        basis=basis,
        rows=found.pairs,
    )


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


def verdict(gate: Gate, metric: Metric, tolerance: float) -> GateOutcome:
    """A challenger fails if it looks worse, and passes once real harm is ruled out.

    It need not prove itself better: waiting for that would forgo most of the gain of retraining.
    """
    if gate.failed_check:
        return "failed"
    if gate.champion is None:
        return "undecided"
    if gate.challenger is None:
        return "failed"
    if gate.standard_error is None:
        return "undecided"
    level = metric.distance(gate.champion)
    shortfall = metric.shortfall(gate.challenger, gate.champion)
    if shortfall > tolerance * abs(level) + gate.standard_error:
        return "failed"
    if shortfall + _SURE * gate.standard_error <= harm(metric, gate.champion, tolerance):
        return "passed"
    return "undecided"


def clearly_better(gate: Gate, metric: Metric, tolerance: float) -> bool:
    """Whether the challenger leads by more than both the tolerance and the noise."""
    if gate.champion is None or gate.challenger is None or gate.standard_error is None:
        return False
    level = metric.distance(gate.champion)
    lead = metric.shortfall(gate.champion, gate.challenger)
    return bool(lead > tolerance * abs(level) + _SURE * gate.standard_error)


def finding(gate: Gate, metric: Metric) -> str:
    """A sentence that gives both models' scores, and the rows that they were compared on."""
    noise = "" if gate.standard_error is None else f" (standard error {number(gate.standard_error)})"
    return (
        f"On {gate.rows:,} rows of {gate.basis}, which neither model was trained on, its "
        f"{metric.label} is {number(gate.challenger)} against {number(gate.champion)} for version "
        f"{gate.against}{noise}. {gate.failed_check or ''}"
    ).strip()
