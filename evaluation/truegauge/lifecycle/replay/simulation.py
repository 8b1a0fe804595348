"""Plays a history through the monitoring cycle. All that it supplies is the order of arrivals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from truegauge.arrays import Ints, Progress, silent
from truegauge.comparison.chance import served_loss
from truegauge.config.project import Settings
from truegauge.data.dataset import Dataset
from truegauge.data.finding import Finding
from truegauge.data.labels import texts_of
from truegauge.data.table import Notation, Table
from truegauge.errors import InputError
from truegauge.lifecycle.labelled import LabelledSamples
from truegauge.lifecycle.memory.project import MemoryProject
from truegauge.lifecycle.policy.actions import Action
from truegauge.lifecycle.policy.evidence import PromotedByHand
from truegauge.lifecycle.policy.state import State
from truegauge.lifecycle.replay.outcome import Outcome, Replay
from truegauge.lifecycle.retraining import challenge
from truegauge.lifecycle.retraining.fits import Fits
from truegauge.lifecycle.retraining.timeline import Timeline
from truegauge.lifecycle.row_log import predictions_by
from truegauge.lifecycle.steps.columns import inspect_columns
from truegauge.lifecycle.steps.estimates import describe_open_windows
from truegauge.metrics.metric import Metric
from truegauge.metrics.registry import deciding_metric, get_metric, metric_for
from truegauge.metrics.score import score
from truegauge.models.recipe import Recipe
from truegauge.monitoring.estimates.outlook import blended
from truegauge.monitoring.records import ExpectedScore
from truegauge.monitoring.windows.cutting import closed_windows, on_local_clock
from truegauge.wording import counted

_REFRESH = 4
_START = 10
_FEWEST_WINDOWS = 2
_MOST_WINDOWS = 1000
# A history holds no logged predictions, and all its labels come.
_ROWS_AS_THEY_ARE = dict.fromkeys(
    ["prediction", "version", "label_deadline", "label_default", "label_chance"]
)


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
        production=settings.production.model_copy(update=_ROWS_AS_THEY_ARE),
    )
    if dataset.chances is not None:  # its rows without a label are gone, so the others keep their weights
        schema = dataset.schema.model_copy(update={"weight": dataset.schema.weight or "label weight"})
        dataset = replace(dataset, schema=schema)
    metric = metric_for(deciding_metric(settings, dataset.schema.task), dataset.schema, settings)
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
        _loss="Brier score" if dataset.schema.classes else "RMSE",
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

    by_group = get_metric(deciding_metric(settings, dataset.schema.task)).by_group

    def stops(first: int) -> list[int]:
        rest = dataset.take(slice(first, None))
        times = on_local_clock(rest.times, window, settings.data.timezone)
        y, groups = rest.y.astype(float), rest.groups if by_group else None
        cuts = closed_windows(y, times, None, None, settings.production, classes, groups)
        return [first + rows.stop for rows in cuts]

    whole = (
        list(range(window, len(dataset) + 1, window))
        if isinstance(window, int) and not by_group
        else stops(0)
    )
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
    *,
    estimates: bool = False,
) -> tuple[dict[str, Outcome], tuple[Finding, ...]]:
    """Each policy's outcome, and what the first selection found. They move in step to share their fits.

    With `estimates`, even a window whose labels come with it gets one first. That changes no decision.
    """
    count, offset = int(timeline.windows[-1]), timeline.start(1)
    history = replace(timeline.take(timeline.window(0)), source_rows=np.arange(offset))
    past, shared = Timeline.of(history), next(iter(settings.values()))
    progress("Selecting the first model", 0, 1)
    selection = fits.selection(past, range(offset), shared)
    first = challenge.from_selection(selection, past, None, State(), shared, fits)
    runs = {
        name: _Run(MemoryProject(each, history, as_cells(history), fits)) for name, each in settings.items()
    }
    for run in runs.values():
        run.project.log.ends_between_groups = True
        run.project.offer(first)
        # A blocked first model is reported as a finding; without one there is nothing to replay.
        run.project.cycle.tell(PromotedByHand(version=1, card=first.offer.card))
        run.fits = selection.fits

    labels = texts_of(timeline.dataset.y[offset:], timeline.dataset.schema)
    for number in range(1, count + 1):
        progress("Replaying windows", number - 1, count)
        rows = timeline.take(timeline.window(number))
        table = as_cells(rows)
        labelled = (
            np.array(timeline.window(number - label_delay) if number > label_delay else [], int) - offset
        )
        for run in runs.values():
            project = run.project
            project.deliver(table, f"window {number}")
            if estimates and not label_delay:
                run.look_before_labels()
                run.note_estimate(len(rows))
            project.log.label(labelled, labels[labelled])
            project.monitor()
            if label_delay or not estimates:
                run.note_estimate(len(rows))
            run.note_score(metric, rows)
            run.retrain(fits)
    sizes = np.bincount(timeline.windows)[1:]
    return {name: run.outcome(sizes) for name, run in runs.items()}, tuple(selection.findings)


def as_cells(rows: Dataset) -> Table:
    """Typed rows as they might have come."""
    schema = rows.schema
    roles = {schema.group: rows.groups, schema.weight: rows.weights, schema.naive: rows.naive}
    roles |= dict.fromkeys(schema.id_columns, rows.ids)  # the whole id stands in for each of its parts
    cells = pd.concat(
        [rows.every_column, rows.extra, pd.DataFrame({k: v for k, v in roles.items() if k})], axis=1
    )
    times = None if schema.time_kind == "row" else rows.times
    return Table(cells.loc[:, ~cells.columns.duplicated()], Notation(decimal=".", decimal_is_set=True), times)


@dataclass
class _Run:
    """One policy's project, and the figures that are taken from it as it goes."""

    project: MemoryProject
    fits: int = 0
    values: list[float] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    held: int = 0
    estimates: list[ExpectedScore | None] = field(default_factory=list)

    def look_before_labels(self) -> None:
        cycle = self.project.cycle
        inspect_columns(cycle)
        describe_open_windows(cycle, LabelledSamples(cycle.log, cycle.versions, cycle.production()))

    def note_estimate(self, rows: int) -> None:
        """Of the latest rows, which may lie in several open windows, as those have yet to grow."""
        cycle = self.project.cycle
        start = cycle.log.count() - rows
        windows = cycle.outlook(cycle.state()).windows
        parts = [(each.estimate, each.stop - max(each.start, start)) for each in windows if each.estimate]
        parts = [(estimate, shared) for estimate, shared in parts if shared > 0]
        self.estimates.append(blended(*zip(*parts, strict=True)) if parts else None)

    def note_score(self, metric: Metric, rows: Dataset) -> None:
        """Of the latest rows, whose labels the project itself may never get."""
        log = self.project.log
        span = log.count() - len(rows), log.count()
        served = predictions_by(log.champions(*span), log.outputs(*span), rows)
        self.values.append(score(metric, served).value)
        self.losses.append(served_loss(served))
        self.held += bool(self.project.cycle.state().held)

    def retrain(self, fits: Fits) -> None:
        fits.used = {}
        self.project.retrain()
        self.fits += sum(fits.used.values())
        state = self.project.cycle.state()
        assert state.champion is not None
        self.project.versions.keep_only({*state.in_use, state.champion.line[-1]})

    def outcome(self, sizes: Ints) -> Outcome:
        cycle = self.project.cycle
        actions: dict[int, tuple[Action, ...]] = {}
        for window, action in self.project.journal.actions:
            actions[window] = (*actions.get(window, ()), action)
        values, retrains = np.array(self.values), cycle.state().retrains
        return Outcome(
            values,
            retrains,
            self.fits,
            actions,
            sizes,
            cycle.settings.retrain,
            tuple(self.estimates),
            np.array(self.losses),
            self.held,
        )
