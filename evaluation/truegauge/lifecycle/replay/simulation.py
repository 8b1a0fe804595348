"""Plays a history forward, window by window, as the online flow would have met it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from truegauge.arrays import Progress, silent
from truegauge.config.project import Settings
from truegauge.data.dataset import Dataset
from truegauge.data.finding import Finding
from truegauge.errors import InputError
from truegauge.lifecycle.policy.evidence import Offered, PromotedByHand
from truegauge.lifecycle.policy.state import State
from truegauge.lifecycle.replay.outcome import Outcome, Replay
from truegauge.lifecycle.replay.project import Project
from truegauge.lifecycle.replay.samples import Estimators, Served
from truegauge.lifecycle.retraining import challenge
from truegauge.lifecycle.retraining.challenge import metric_name
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.metrics.registry import Metric, get_metric
from truegauge.metrics.score import score
from truegauge.models.recipe import Recipe
from truegauge.monitoring.columns.inspection import Inspector
from truegauge.monitoring.records import Reading
from truegauge.monitoring.samples import Sample
from truegauge.monitoring.windows.cutting import closed_windows
from truegauge.wording import counted

_REFRESH = 4
_START = 10
_FEWEST_WINDOWS = 2
_MOST_WINDOWS = 1000


def policies(settings: Settings) -> dict[str, Settings]:
    """The project's settings, changed only in what sets each policy apart."""
    changes: dict[str, dict[str, object]] = {
        "never": {"on_alarm": False, "refresh": None},
        "always": {"on_alarm": False, "refresh": 1, "cooldown": 0, "gate": False, "rollback": False},
        "on_drop": {"on_alarm": True, "refresh": None},
        "refresh": {"on_alarm": True, "refresh": settings.retrain.refresh or _REFRESH},
    }
    return {
        name: settings.model_copy(update={"retrain": settings.retrain.model_copy(update=change)})
        for name, change in changes.items()
    }


def run_replay(
    dataset: Dataset,
    settings: Settings,
    *,
    start: int | None = None,
    label_delay: int = 0,
    recipes: Sequence[Recipe] | None = None,
    progress: Progress = silent,
) -> Replay:
    """The four policies on a data set. Without a time, its rows are taken to be in order."""
    if label_delay < 0:
        raise InputError(f"The label delay is {label_delay}. Give a number of windows, 0 or more.")
    # Nobody is there to promote or to run a trial, and business outcomes depend on the model that served.
    cheap = ("ridge" if dataset.schema.task == "regression" else "logistic", "gradient_boosting")
    settings = settings.updated(
        selection=settings.selection.updated(candidates=settings.selection.candidates or cheap),
        alarm=settings.alarm.updated(business=()),
        promotion={"mode": "automatic"},
    )
    metric = get_metric(metric_name(settings, dataset), dataset.schema.task)
    timeline = cut(dataset, settings, start)
    if label_delay >= timeline.windows[-1]:
        raise InputError(
            f"With a label delay of {label_delay}, none of the {timeline.windows[-1]} windows would ever "
            "get its labels. Give the delay in windows, or use a longer history."
        )
    fits = Fits(recipes=recipes)
    outcomes, findings = simulate(
        timeline, metric, policies(settings), label_delay, fits, progress, estimates=True
    )
    notes = [
        f if f in dataset.findings else replace(f, message=f"First model: {f.message}") for f in findings
    ]
    return Replay(
        metric=metric.name,
        policies=outcomes,
        history_rows=timeline.start(1),
        label_delay=label_delay,
        findings=(*_grown(timeline, settings), *notes),
        _metric=metric,
        _settings=settings,
    )


def cut(dataset: Dataset, settings: Settings, start: int | None) -> Timeline:
    """History, then the windows that the monitor would cut. Rows that fill no last window are left over."""
    window, classes = settings.production.window, len(dataset.schema.classes)
    if isinstance(window, str) and (dataset.times is None or dataset.times.dtype.kind != "M"):
        raise InputError(f"Windows of a {window} need dates. Name their column with `time` (--time).")
    if start is not None and start < 1:
        raise InputError(f"The start is {start}. The first model needs at least 1 window of history.")
    if dataset.times is None:
        schema = dataset.schema.model_copy(update={"time_kind": "row"})
        dataset = replace(dataset, schema=schema, times=np.arange(len(dataset)))

    def stops(first: int) -> list[int]:
        rest = dataset.take(slice(first, None))
        cuts = closed_windows(rest.y.astype(float), rest.times, None, None, settings.production, classes)
        return [first + rows.stop for rows in cuts]

    whole = list(range(window, len(dataset) + 1, window)) if isinstance(window, int) else stops(0)
    start = start or max(min(_START, len(whole) // 3), 1)
    ends = [whole[start - 1], *stops(whole[start - 1])] if start <= len(whole) else [0]
    if ends[0] and np.ptp(dataset.y[: ends[0]]) == 0:
        raise InputError(
            f"The first {ends[0]:,} rows all have the same {dataset.schema.target!r}, so there is nothing to "
            "learn. If the rows are not in time order, name the time (--time); or use a larger start."
        )
    count = len(ends) - 1
    if not _FEWEST_WINDOWS <= count <= _MOST_WINDOWS:
        way_out = "a larger window" if count > _MOST_WINDOWS else "a smaller window or start, or more rows"
        rare = f", each with {settings.production.rare_rows} rows of the rarer class" if classes else ""
        raise InputError(
            f"With window = {window} and start = {start}, the {len(dataset):,} rows leave "
            f"{counted(count, 'window')} "
            f"to replay{rare}. Replay takes from {_FEWEST_WINDOWS} to {_MOST_WINDOWS:,}: use {way_out}."
        )
    numbers = np.repeat(np.arange(count + 1), np.diff(ends, prepend=0))
    return Timeline(dataset.take(slice(ends[-1])), numbers)


def _grown(timeline: Timeline, settings: Settings) -> list[Finding]:
    window, size = settings.production.window, np.bincount(timeline.windows)[1:].mean()
    if isinstance(window, str) or size < 1.1 * window:
        return []
    message = f"Windows grew from {window:,} to {size:,.0f} rows on average, to hold enough rows to score."
    return [Finding("windows_grew", message, "Lower `rare_rows` in [production] to keep them small.")]


def simulate(
    timeline: Timeline,
    metric: Metric,
    settings: Mapping[str, Settings],
    label_delay: int,
    fits: Fits,
    progress: Progress = silent,
    inspected: Collection[str] = ("on_drop", "refresh"),
    *,
    estimates: bool = False,
) -> tuple[dict[str, Outcome], tuple[Finding, ...]]:
    """Each policy's outcome, and what the first selection found. They move in step to share their fits.

    Only the `inspected` policies look for broken columns. The others are yardsticks.
    With `estimates`, each window gets one, and each alarm its cause. Neither changes a decision.
    """
    count, shared = int(timeline.windows[-1]), next(iter(settings.values()))
    progress("Selecting the first model", 0, 1)
    selection = fits.selection(timeline, timeline.window(0), shared)
    first = challenge.from_selection(selection, timeline.until(0), None, State(), shared, fits)
    offer = first.offer
    runs = {
        name: Project(each, timeline, metric, {1: first.version}, selection.fits)
        for name, each in settings.items()
    }
    for name, run in runs.items():
        run.inspector = Inspector() if name in inspected else None
        run.served = Served(metric, timeline.dataset.schema) if estimates else None
        run.tell(Offered(version=1, offer=offer))
        # A blocked first model is reported as a finding; without one there is nothing to replay.
        run.tell(PromotedByHand(version=1, card=offer.card))

    for number in range(1, count + 1):
        progress("Replaying windows", number - 1, count)
        rows = timeline.take(timeline.window(number))
        serving = {id(run.model(v)): run.model(v) for run in runs.values() for v in run.state.scoring}
        said = {key: model.predict(rows) for key, model in serving.items()}
        scores = {key: score(metric, each) for key, each in said.items()}
        samples = {key: Sample.of(rows, each).thinned() for key, each in said.items()}
        estimators: Estimators = {}
        readings = {key: Reading(value=each.value, variance=each.variance) for key, each in scores.items()}
        for run in runs.values():
            run.inspect(number)
            run.logged.append({version: readings[id(run.model(version))] for version in run.state.scoring})
            sample = samples[id(run.model(run.state.scoring[0]))]
            run.estimate(number, sample, estimators, late_labels=label_delay > 0)
        labelled = number - label_delay
        if labelled >= 1:
            for run in runs.values():
                run.close(labelled, fits)
    sizes = np.bincount(timeline.windows)[1:]
    return {name: run.outcome(sizes) for name, run in runs.items()}, tuple(selection.findings)
