"""Cuts production rows into windows, and says which of them are ready to close.

Cuts follow the order of prediction, never the scheduler. Everything here looks only at the rows
that are in no closed window yet, so the cost does not grow with history.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from truegauge.arrays import Array, Floats, Ints, pick
from truegauge.config.production import ProductionSettings
from truegauge.metrics.groups import edges_between, side_by_side
from truegauge.metrics.metric import Metric
from truegauge.metrics.predictions import Predictions
from truegauge.metrics.score import Score, score_blocks

_MOST_GROWTH = 10  # a window stops waiting for rare rows at this many times its size
_OVERTAKEN_BY = 3  # later windows that labels must have reached before one is given up on
_LEVELLED_OFF = 0.75  # coverage of newer rows, as a share of that of older rows
_FEWEST_REFERENCE_ROWS = 50
_SURE = 3  # standard errors
_STRAY_ROWS = 2  # so many consecutive rows dated in the future do not end a period


def closed_windows(
    y: Floats,
    times: Array | None,
    arrived: Array | None,
    now: datetime | None,
    settings: ProductionSettings,
    n_classes: int,
    groups: Array | None = None,
    chances: Floats | None = None,
) -> list[slice]:
    """The consecutive windows, from the first open row on, that close now.

    `y` is NaN where a row has no label yet. `arrived` (datetime64, UTC) is when each row was
    scored: deadlines count from it, and periods follow it when `times` holds no dates.
    A window ends between `groups`, where they are given. It waits only for the labels that `chances` promise.
    """
    labelled = np.concatenate([[0], np.cumsum(~np.isnan(y))])
    # Labels have reached as far as the last labelled row.
    reached = int(np.searchsorted(labelled, labelled[-1]))
    dates = times if _are_dates(times) else arrived
    closed = []
    for rows in _cuts(y, dates, settings, n_classes, groups, chances):
        if not has_its_labels(y[rows], pick(chances, rows), settings):
            if settings.label_deadline is None:
                given_up = _labels_moved_on(labelled, rows, reached)
            elif arrived is None or now is None:
                given_up = False
            else:
                due = (now.astimezone(UTC) if now.tzinfo else now) - settings.label_deadline
                given_up = arrived[rows.stop - 1] <= np.datetime64(due.replace(tzinfo=None))
            if not given_up:
                break
        closed.append(rows)
    return closed


def has_its_labels(y: Floats, chances: Floats | None, settings: ProductionSettings) -> bool:
    """Whether about as many labels have come as can. Luck decides how many the uncertain rows get."""
    labelled = np.count_nonzero(~np.isnan(y))
    if chances is None:
        return bool(labelled / max(len(y), 1) >= settings.label_coverage)
    fewest = settings.label_coverage * chances.sum() - _SURE * np.sqrt(chances @ (1 - chances))
    return bool(labelled >= fewest and (labelled or not chances.any()))


def whole_windows(
    y: Floats,
    times: Array | None,
    arrived: Array | None,
    settings: ProductionSettings,
    n_classes: int,
    groups: Array | None = None,
    chances: Floats | None = None,
) -> list[slice]:
    """The consecutive open windows that have all their rows.

    One that lacks labels keeps its usual size, since it is not yet known how far it must grow.
    """
    dates = times if _are_dates(times) else arrived
    if not has_its_labels(y, chances, settings):
        settings = settings.updated(rare_rows=0)
    return list(_cuts(y, dates, settings, n_classes, groups, chances))


def reference_scores(
    predictions: Predictions, times: Array | None, metric: Metric, production: ProductionSettings, count: int
) -> list[Score]:
    """The baseline: up to `count` defined windows of out-of-sample predictions, the latest ones.

    A short history is cut into smaller windows than the live ones, so that the alarm need not
    warm up. Each window carries its own variance, so the sizes need not match, unless the metric
    itself moves with the size.
    """
    total = len(predictions)
    if times is None:
        # The file may be sorted by anything, the target included.
        predictions = predictions.take(np.random.default_rng(0).permutation(total))
    if metric.by_group:
        order = side_by_side(np.arange(total), predictions.groups)
        predictions, times = predictions.take(order), pick(times, order)
    truth, groups = predictions.truth.astype(float), predictions.groups if metric.by_group else None
    cuts: list[slice] = []
    if isinstance(production.window, str) and _are_dates(times):
        cuts = list(_cuts(truth, times, production, predictions.n_classes, groups))
    if len(cuts) < count and (isinstance(production.window, int) or not metric.moves_with_size):
        wanted = production.window if isinstance(production.window, int) else total
        rare_share = _rare_rows(truth, predictions.n_classes)[-1] / total if total else 0
        enough = int(np.ceil(production.rare_rows / rare_share)) if rare_share else 0
        short = wanted if metric.moves_with_size else max(total // count, _FEWEST_REFERENCE_ROWS)
        size = max(min(wanted, short), enough, 1)
        edges = np.arange(total % size, total + 1, size)
        if groups is not None:
            between = np.r_[0, edges_between(groups), total]
            edges = np.unique(between[np.searchsorted(between, edges)])
        cuts = [slice(*pair) for pair in pairwise(edges.tolist())]
    cuts = cuts[-count:]
    if not cuts:
        return []
    starts = np.array([rows.start - cuts[0].start for rows in cuts])
    scores = score_blocks([metric], predictions.take(slice(cuts[0].start, cuts[-1].stop)), starts)
    return [score for score in scores[metric.name] if np.isfinite(score.value)]


def _cuts(
    y: Floats,
    dates: Array | None,
    settings: ProductionSettings,
    n_classes: int,
    groups: Array | None,
    chances: Floats | None = None,
) -> Iterator[slice]:
    """Every window that has all its rows, going by the labels that are in."""
    window = settings.window
    ends = None if isinstance(window, int) else _period_ends(dates, window)
    edges = None if groups is None else edges_between(groups)
    start = 0
    while True:
        if isinstance(window, int):
            stops = np.arange(start + window, min(start + _MOST_GROWTH * window, len(y)) + 1)
            full_grown = start + _MOST_GROWTH * window <= len(y)
        else:
            assert ends is not None
            stops = ends[np.searchsorted(ends, start, side="right") :][:_MOST_GROWTH]
            full_grown = len(stops) == _MOST_GROWTH
        if edges is not None and len(stops):
            stops = _between_groups(stops, edges, full_grown=full_grown)
        if not len(stops):
            return
        first = y[start : stops[0]]
        wanted = settings.rare_rows * (
            1 if chances is None else _labels_per_effective_row(chances[start : stops[0]])
        )
        if np.isnan(first).all() or _rare_rows(first, n_classes)[-1] >= wanted:
            stop = stops[0]
        else:
            enough = _rare_rows(y[start : stops[-1]], n_classes)[stops - start - 1] >= wanted
            if not enough.any() and not full_grown:
                return
            stop = stops[enough.argmax() if enough.any() else -1]
        yield slice(start, int(stop))
        start = int(stop)


def _labels_per_effective_row(chances: Floats) -> float:
    """From the chances alone: a window that grew whenever a heavy positive came would be biased."""
    possible = chances[chances > 0]
    return round(float(possible.mean() * (1 / possible).mean()), 6) if len(possible) else 1.0


def _between_groups(stops: Array, edges: Ints, *, full_grown: bool) -> Array:
    """Each stop at the next edge. The last group may lack rows yet, and one that never ends must be cut."""
    ahead = np.searchsorted(edges, stops)
    moved = np.unique(edges[ahead[ahead < len(edges)]])
    if not full_grown:
        return moved
    moved = moved[moved <= stops[-1]]
    return moved if len(moved) else stops


def _rare_rows(y: Floats, n_classes: int) -> Ints:
    """After each row, how many labelled rows are outside the commonest class; in regression, all."""
    labelled: Ints = np.cumsum(~np.isnan(y))
    commonest: Ints = np.zeros_like(labelled)
    for label in range(n_classes):
        np.maximum(commonest, np.cumsum(y == label), out=commonest)
    return labelled - commonest


def in_time_for_period(dates: Array | None, window: int | str, usual_lateness: float = 0) -> Array | None:
    """Which rows count toward windows by period. One that is over a period late says nothing of the open one.

    The rows begin with a window's first, and `usual_lateness` (seconds) is forgiven. None where all count.
    """
    if isinstance(window, int) or dates is None or not _are_dates(dates) or not len(dates):
        return None
    current = _periods(dates, window)[1]
    own = _periods(dates + np.timedelta64(round(usual_lateness), "s"), window)[0]
    timely = own >= current - 1
    return None if timely.all() else np.asarray(timely)


def on_local_clock(times: Array | None, window: int | str, zone: str | None) -> Array | None:
    """The times, moved so that they fall into the periods of that zone."""
    if zone is None or times is None or not _are_dates(times) or are_bare_dates(times):
        return times
    ahead = pd.DatetimeIndex(times, tz=UTC).tz_convert(zone).tz_localize(None).to_numpy() - times
    if window == "hour":  # the hour that comes twice when the clocks go back is two windows
        ahead %= np.timedelta64(1, "h")
    return np.asarray(times + ahead)


def are_bare_dates(times: Array) -> bool:
    """Dates without a time of day are days of the calendar, which no zone moves."""
    return not (times > times.astype("datetime64[D]")).any()


def _period_ends(dates: Array | None, period: str) -> Ints:
    """The first row of each later period. A row that is a little late joins the period that is open."""
    if dates is None or not len(dates):
        return np.array([], dtype=np.intp)
    current = _periods(dates, period)[1]
    return np.flatnonzero(current[1:] > current[:-1]) + 1


def _periods(dates: Array, period: str) -> tuple[Array, Array]:
    """Each row's own period, and the one that is open when it comes."""
    unit = {"hour": "h", "day": "D", "week": "D", "month": "M"}[period]
    # NaT becomes the least integer, so an undated row counts as late.
    periods = dates.astype(f"datetime64[{unit}]").astype(np.int64)
    if period == "week":
        periods = (periods + 3) // 7  # day 0 was a Thursday, and weeks begin on Monday
    ahead = sliding_window_view(np.pad(periods, (0, _STRAY_ROWS), mode="edge"), _STRAY_ROWS + 1).min(axis=1)
    return periods, np.maximum.accumulate(ahead)


def _labels_moved_on(labelled: Ints, rows: slice, reached: int) -> bool:
    """Whether the labels that a window lacks look lost rather than slow.

    While labels are still coming in, older rows have more of them than newer rows. Once rows well
    past the window are about as well covered as those near it, waiting brings nothing more.
    """
    if reached < rows.stop + _OVERTAKEN_BY * (rows.stop - rows.start):
        return False
    middle = (rows.start + reached) // 2
    older, newer = labelled[middle] - labelled[rows.start], labelled[reached] - labelled[middle]
    return bool(newer >= _LEVELLED_OFF * older)


def _are_dates(times: Array | None) -> bool:
    return times is not None and times.dtype.kind == "M"
