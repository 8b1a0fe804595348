"""Measures closed windows, and holds the record of them that `status` and the page show."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import product
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from truegauge.arrays import Array, Floats, Ints, pick
from truegauge.config.production import AlarmSettings
from truegauge.data.dataset import Dataset
from truegauge.data.numbers import numbers_or_blank
from truegauge.data.schema import Schema
from truegauge.metrics.chances import LABELS_LOST, are_lost, are_thinned, effective_rows
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.score import PART_OF_A_GROUP, Score, score_blocks
from truegauge.monitoring.columns.drift import Profile, drift_blocks
from truegauge.monitoring.estimates.outlook import Outlook
from truegauge.monitoring.records import (
    Diagnosis,
    Drift,
    GroupTally,
    Reading,
    Record,
    ScoreLevels,
    Segment,
    Window,
)
from truegauge.monitoring.windows.cutting import are_bare_dates
from truegauge.monitoring.windows.rates import group_tallies
from truegauge.monitoring.windows.segments import segment_scores


class Event(Record):
    kind: str  # some have marks of their own in the chart
    reason: str
    window: int | None = None  # the number of the latest closed window at the time
    at: datetime | None = None
    actor: str | None = None
    note: str | None = None


@dataclass(frozen=True)
class History:
    metric: Metric
    windows: Sequence[Window]  # oldest first
    baselines: Sequence[float | None]  # for each window, the baseline in force; None while warming up
    events: Sequence[Event] = ()  # oldest first
    settings: AlarmSettings = AlarmSettings()  # noqa: RUF009 (frozen)
    notes: Sequence[tuple[str, str]] = ()  # lesser things that stand now, each a title and a text
    excluded: Collection[int] = ()  # the numbers of windows
    version_column: str | None = None  # of logged predictions; its values are among the segments
    outlook: Outlook = Outlook()  # noqa: RUF009 (frozen)
    levels: ScoreLevels = ScoreLevels()  # noqa: RUF009 (frozen)
    cause: Diagnosis | None = None  # of the latest drop
    fallen: bool = False  # that drop's alarm stands
    serving: int | None = None
    rows: int = 0  # all that have been scored,
    labelled: int = 0  # and those of them that have a label
    dated_by_arrival: bool = False  # the rows carry no dates of their own

    @property
    def untested(self) -> bool:
        return bool(self.windows) and self.windows[-1].is_of_another(self.serving)


def measure_windows(
    dataset: Dataset,
    predictions: Predictions,
    cuts: Sequence[slice],
    *,
    metrics: Sequence[Metric],
    first_number: int = 1,
    business: Sequence[str] = (),
    segments: Sequence[str] = (),
    profile: Profile | None = None,
    chances: Floats | None = None,
) -> list[Window]:
    """Records for consecutive windows of production rows and the predictions logged for them.

    The truth is `dataset.y`, and only labelled rows are scored. The first metric is the deciding
    one, which segments use. `business` and `segments` name columns of `dataset.extra`.
    `chances` are those of all rows, with a label or without.
    """
    if not cuts:
        return []
    rows = slice(cuts[0].start, cuts[-1].stop)
    dataset, predictions = dataset.take(rows), predictions.take(rows)
    starts = np.array([cut.start - rows.start for cut in cuts])
    sizes = np.diff(starts, append=len(dataset))
    window = np.repeat(np.arange(len(cuts)), sizes)

    known = ~np.isnan(dataset.y)
    if not known.all():
        scored, truth, owner = predictions.take(known), dataset.y[known], window[known]
    else:
        scored, truth, owner = predictions, dataset.y, window
    scored = replace(scored, truth=truth.astype(np.intp) if scored.n_classes else truth)
    labelled = np.bincount(owner, minlength=len(cuts))
    readings = _readings(metrics, scored, labelled)
    weights = None if scored.weights is None else np.split(scored.weights, np.cumsum(labelled))
    _undefine_one_sided(readings, scored, owner, labelled < sizes)
    if chances is not None:
        for (at, cut), metric in product(enumerate(cuts), metrics):
            own = slice(starts[at], starts[at] + sizes[at])
            if reason := _why_unfair(metric, chances[cut], known[own], pick(predictions.groups, own)):
                readings[metric.name][at] = Reading.of(Score(np.nan, reason=reason))

    extra = pd.DataFrame() if dataset.extra is None else dataset.extra
    means = {name: _means(extra.get(name), dataset.schema, window, len(cuts)) for name in business}
    parts: list[list[Segment]] = [[] for _ in cuts]
    for name in segments:
        if name in extra and len(scored):
            for at, segment in segment_scores(metrics[0], scored, owner, extra[name][known]):
                parts[at].append(segment)
    tallies: list[list[GroupTally]] = [[] for _ in cuts]
    for name in segments:
        if name in extra and name in dataset.schema.segments and predictions.n_classes == 2:
            for at, each in group_tallies(replace(predictions, truth=dataset.y), window, extra[name]):
                tallies[at].append(each)
    drifts: Sequence[Drift | None] = (
        drift_blocks(profile, dataset.X, predictions, starts) if profile else [None] * len(cuts)
    )
    first, last = _dates(dataset, np.fmin, starts), _dates(dataset, np.fmax, starts)
    return [
        Window(
            number=first_number + at,
            first_time=first[at],
            last_time=last[at],
            rows=int(sizes[at]),
            labelled=int(labelled[at]),
            effective=None if weights is None else effective_rows(weights[at]),
            metrics={name: column[at] for name, column in readings.items()},
            business={name: column[at] for name, column in means.items()},
            segments=tuple(parts[at]),
            tallies=tuple(tallies[at]),
            drift=drifts[at],
        )
        for at in range(len(cuts))
    ]


def _readings(metrics: Sequence[Metric], scored: Predictions, labelled: Ints) -> dict[str, list[Reading]]:
    unlabelled = Reading(reason="No row of this window has a label.")
    readings = {metric.name: [unlabelled] * len(labelled) for metric in metrics}
    filled = np.flatnonzero(labelled)
    if len(filled):
        for name, scores in score_blocks(metrics, scored, (np.cumsum(labelled) - labelled)[filled]).items():
            for at, score in zip(filled.tolist(), scores, strict=True):
                readings[name][at] = Reading.of(score)
    return readings


def _why_unfair(metric: Metric, chances: Floats, known: Array, groups: Array | None) -> str | None:
    """Why no weight makes a window's labels stand for its rows."""
    if metric.by_group and groups is not None and (chances < 1).any() and are_thinned(groups, known):
        return PART_OF_A_GROUP
    return LABELS_LOST if are_lost(chances, known) else None


def _undefine_one_sided(
    readings: dict[str, list[Reading]], scored: Predictions, owner: Ints, partial: Array
) -> None:
    """Where only one class was ever reported, any metric but its recall would flatter the model."""
    if not scored.n_classes or not partial.any():
        return
    classes = pd.Series(scored.truth).groupby(owner).nunique()
    reason = (
        "Every label is of one class, and the other rows have none. If only that class is ever reported, "
        "set label_default and label_deadline in [production]."
    )
    for window in classes.index[(classes == 1) & partial[classes.index]]:
        for name in readings.keys() - {"recall"}:
            readings[name][window] = Reading(reason=reason)


def _means(column: pd.Series | None, schema: Schema, window: Ints, count: int) -> list[Reading]:
    blank = Reading(reason="No row of this window holds a number.")
    if column is None:
        return [blank] * count
    numbers = numbers_or_blank(column, schema.decimal, schema.missing)
    groups = pd.Series(np.where(np.isfinite(numbers), numbers, np.nan)).groupby(window)
    return [
        Reading(value=mean, variance=variance / rows if rows > 1 else None) if rows else blank
        for mean, variance, rows in zip(groups.mean(), groups.var(), groups.count(), strict=True)
    ]


def _dates(rows: Dataset, pick: np.ufunc, starts: Ints) -> list[datetime | None]:
    times, name = rows.times, rows.schema.timezone
    if times is None or times.dtype.kind != "M":
        return [None] * len(starts)
    zone = UTC if name is None or are_bare_dates(times) else ZoneInfo(name)
    picked = pick.reduceat(times.astype("datetime64[us]"), starts).tolist()
    return [None if time is None else time.replace(tzinfo=UTC).astimezone(zone) for time in picked]
