"""The scores that a new champion is held to."""

import math
from typing import TYPE_CHECKING

import numpy as np

from truegauge.arrays import Array
from truegauge.comparison.difference import harm
from truegauge.config.project import Settings
from truegauge.lifecycle.retraining.trainer import Trainer
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions, joined
from truegauge.metrics.score import score
from truegauge.monitoring.records import Point
from truegauge.monitoring.windows.cutting import on_local_clock, reference_scores

if TYPE_CHECKING:
    from truegauge.selection.outcome import Selection


_SURE = 2  # standard errors


def from_selection(selection: "Selection", settings: Settings) -> tuple[Point, ...]:
    times = selection.dataset.times
    tested = None if times is None else times[selection.out_of_sample_rows]
    return points(selection.out_of_sample, tested, selection.metric, settings)


def settled_windows(trainer: Trainer, numbers: list[int], metric: Metric, changed: int | None) -> list[int]:
    """The latest windows, as far back as they show what the model can do now.

    Those before window `changed` describe another world. Just after it, a model had next to no rows of the
    new one to learn from, and an alarm may date it late. So all that clearly differ from the latest go too.
    """
    settings, since = trainer.settings.alarm, trainer.since or changed or 0
    earlier = [number for number in numbers[-settings.reference : -1] if number >= since]
    settled, latest = [numbers[-1]], score(metric, trainer.ahead(numbers[-1]))
    for number in reversed(earlier):
        if trainer.span == "since_change" and not trainer.rows(number - 1).start:
            break
        then = score(metric, trainer.ahead(number))
        gap = metric.distance(then.value) - metric.distance(latest.value)
        noise = _SURE * math.sqrt(then.variance + latest.variance)
        if abs(gap) > harm(metric, latest.value, settings.tolerance) + noise:
            break
        settled.insert(0, number)
    return settled


def from_windows(trainer: Trainer, windows: list[int], metric: Metric) -> tuple[Point, ...]:
    """From the scores one window ahead."""
    predictions = joined([trainer.ahead(number) for number in windows])
    rows = trainer.timeline.start(windows[0]) + np.arange(len(predictions))
    times = trainer.timeline.dataset.times
    return points(predictions, rows if times is None else times[rows], metric, trainer.settings)


def points(
    predictions: Predictions, times: Array | None, metric: Metric, settings: Settings
) -> tuple[Point, ...]:
    times = on_local_clock(times, settings.production.window, settings.data.timezone)
    scores = reference_scores(predictions, times, metric, settings.production, settings.alarm.reference)
    return tuple(Point(value=each.value, variance=each.variance) for each in scores)
