"""`truegauge.sample`: the rows that are most worth labelling."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from truegauge.arrays import Array
from truegauge.data.frames import as_frame
from truegauge.errors import InputError
from truegauge.metrics.registry import get_metric
from truegauge.validation import inputs
from truegauge.validation.drawing import Draw, draw_rows, expected_margin
from truegauge.validation.inputs import MetricChoice
from truegauge.validation.scored import score


def sample(
    predictions: Any,
    *,
    rows: int,
    metric: MetricChoice,
    threshold: float | Mapping[str, float] | None = None,
    groups: Any = None,
    weights: Any = None,
    earlier: pd.DataFrame | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Which rows to label, so that few labels tell most about a metric.

    The frame says whether each row is `chosen`, and its `label_chance`, which `score` needs.
    `attrs["margin"]` is half the width that the 95% interval will have if the probabilities are right,
    and None if there are none. For a model that has drifted, the interval can be twice as wide.

    Args:
        predictions: Numbers, the positive class's probabilities, or a column of probabilities for each class.
        rows: How many rows can be labelled.
        metric: The name or function that the labels are for. Others can be scored too, less precisely.
        threshold: As in `score`.
        groups: Each row's group. For a metric that ranks within groups, whole groups are chosen.
        weights: Each row's weight.
        earlier: The last plan for these rows, to choose `rows` more. The new plan holds both rounds.
        seed: The same seed chooses the same rows.

    Example:
        >>> import truegauge as tg
        >>> plan = tg.sample([0.01, 0.02, 0.1, 0.6] * 500, rows=100, metric="f1")
        >>> int(plan.chosen.sum()), plan.label_chance[:4].round(2).tolist()
        (100, [0.03, 0.03, 0.04, 0.1])
    """
    inputs.require_one_order(predictions=predictions, earlier=earlier, groups=groups, weights=weights)
    truth, task = _stand_in_truth(predictions, metric)
    options = {"threshold": threshold, "groups": groups, "weights": weights}
    naive = np.zeros(len(truth)) if task == "regression" else None
    table = np.asarray(predictions) if task is None else predictions  # the classes' names do not matter
    scored = score(truth, table, metrics=[metric], task=task, naive=naive, **options)
    before = Draw.none(len(truth)) if earlier is None else _draw_of(earlier, len(truth))
    random = np.random.default_rng([seed, int(before.asked.sum())])
    drawn = draw_rows(scored.metrics[0], scored.predictions, rows, random, before)
    index = predictions.index if isinstance(predictions, pd.Series | pd.DataFrame) else None
    plan = pd.DataFrame({"chosen": drawn.asked, "label_chance": drawn.chances}, index)
    plan.attrs["margin"] = expected_margin(scored.metrics[0], scored.predictions, drawn.chances, even=True)
    return plan


def _stand_in_truth(predictions: Any, metric: MetricChoice) -> tuple[Array, str | None]:
    """Labels that fit the predictions, so that `score` can read those. And the task, for a single column."""
    table = as_frame(predictions)
    shape = np.shape(predictions if table is None else table)
    if len(shape) == 2 and shape[1] > 1:
        return np.arange(shape[0]) % shape[1], None
    way_out = "Give probabilities, or 0 and 1 for two classes."
    values = inputs.numbers(inputs.column(predictions, "predictions", None), "predictions", way_out)
    tasks = get_metric(metric).tasks
    if "binary" in tasks and (abs(values - 0.5) <= 0.5).all():
        return np.arange(len(values)) % 2, "binary"
    if "regression" not in tasks:
        raise InputError("This metric is about classes, and the predictions are not from 0 to 1.", way_out)
    return values, "regression"


def _draw_of(plan: pd.DataFrame, rows: int) -> Draw:
    if len(plan) != rows or not {"chosen", "label_chance"} <= set(getattr(plan, "columns", ())):
        raise InputError(f"`earlier` must be what `sample` returned for these {rows:,} rows.")
    return Draw(plan["chosen"].to_numpy(bool), plan["label_chance"].to_numpy(float))
