"""The blend's weights, from its members' out-of-sample predictions."""

from collections.abc import Sequence

import numpy as np

from truegauge.arrays import Array, Floats
from truegauge.data.dataset import Dataset
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.models.learners.boosting import Loss, row_losses
from truegauge.selection.folds import as_held_out, cross_fitted, outputs_of, parts_of
from truegauge.validation.plan import Plan
from truegauge.validation.techniques import OutOfSample

_STEPS = 20
_MOST_ROWS = 30_000
_LEAST_GAIN = 0.002


def loss_for(metric: Metric, data: Dataset) -> Loss:
    """A smooth stand-in for the metric, since a ranking or a count is too noisy to steer by."""
    if data.schema.classes:
        return "log_loss"
    return "absolute_error" if metric.name in ("mae", "mape") else "squared_error"


def blend(
    members: Sequence[OutOfSample], data: Dataset, plan: Plan, loss: Loss
) -> tuple[list[float], OutOfSample]:
    """The weights from all rows; and each row's prediction by weights that were chosen without it."""
    first = members[0]
    outputs, truth = np.array([outputs_of(each.predictions) for each in members]), first.predictions

    def choose(among: Array) -> Floats:
        rows = np.flatnonzero(among)
        rows = rows[:: 1 + len(rows) // _MOST_ROWS]
        return _weights(outputs[:, rows], truth.take(rows), loss)

    parts = parts_of(plan, first.rows, first.sizes)
    blended = cross_fitted(parts, choose, lambda weights, mask: np.tensordot(weights, outputs[:, mask], 1))
    return choose(parts >= 0).tolist(), as_held_out(blended, data, first.rows, first.sizes)


def adds_to(leader: Predictions, other: Predictions, loss: Loss) -> bool:
    """Whether some of the other would improve on the leader alone."""
    shares = np.array([0, 0.1, 0.2, 0.4])[:, None, None]
    alone, *mixed = _totals((1 - shares) * outputs_of(leader) + shares * outputs_of(other), leader, loss)
    return bool(min(mixed) < (1 - _LEAST_GAIN) * alone)


def _weights(outputs: Floats, rows: Predictions, loss: Loss) -> Floats:
    """Ensemble selection (Caruana et al., 2004): a twentieth at a time goes to whoever helps most."""
    truth = rows.truth
    if loss == "log_loss":  # only the true class's chance counts
        outputs, truth = outputs[:, np.arange(len(rows)), rows.truth, None], np.zeros(len(rows), np.intp)
    rows = Predictions(truth, truth, None, rows.weights)
    picks, total = np.zeros(len(outputs)), np.zeros_like(outputs[0])
    for step in range(1, _STEPS + 1):
        best = _totals((total + outputs) / step, rows, loss).argmin()
        picks[best] += 1
        total += outputs[best]
    return picks / _STEPS


def _totals(outputs: Floats, rows: Predictions, loss: Loss) -> Floats:
    losses = row_losses(outputs, rows.truth, loss)
    return np.asarray(losses.sum(axis=-1) if rows.weights is None else losses @ rows.weights)
