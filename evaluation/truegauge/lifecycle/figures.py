"""The champion's latest measurements beside its baseline, and what can be said of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import fmean

import numpy as np

from truegauge.arrays import Z_95
from truegauge.comparison.difference import harm
from truegauge.lifecycle.cycle import Cycle
from truegauge.lifecycle.policy.levels import baseline_points, levels
from truegauge.lifecycle.policy.state import State, Tracked
from truegauge.lifecycle.row_log import ClosedWindow
from truegauge.metrics.metric import Metric
from truegauge.metrics.registry import get_metric
from truegauge.monitoring.alarms.shortfall import FEWEST_WINDOWS, excess
from truegauge.monitoring.records import Point, Reading, ScoreLevels, Window, series
from truegauge.wording import alike, counted, number, span

_WINDOWS_SEARCHED = 100  # for the scores of a version that a person has brought back


@dataclass(frozen=True)
class Figures:
    state: State
    champion: Tracked
    metric: Metric
    tolerance: float
    levels: ScoreLevels
    baseline: Sequence[Point]
    windows: Sequence[ClosedWindow]  # the latest
    unlabelled: int  # rows after them

    @classmethod
    def of(cls, cycle: Cycle, state: State) -> "Figures | None":
        if state.champion is None:
            return None
        log, first_open = cycle.log, cycle.log.open_from()
        return cls(
            state,
            state.champion,
            get_metric(state.champion.card.metric),
            cycle.settings_in_force().alarm.tolerance,
            levels(state, cycle.settings),
            baseline_points(state, state.champion, cycle.settings),
            cycle.latest_windows(state, _WINDOWS_SEARCHED if state.displaced else 1),
            log.count_awaited(first_open),
        )

    @property
    def latest(self) -> Window | None:
        return self.windows[-1].record if self.windows else None

    @property
    def untested(self) -> bool:
        return self.latest is not None and self.latest.is_of_another(self.state.serving)

    @property
    def are_the_champions(self) -> bool:
        """Whether the latest window says how the champion is doing."""
        return self.latest is not None and not self.untested and self.latest.number not in self.state.excluded

    @property
    def undefined(self) -> str | None:
        """Why the champion's latest window has no score, if it has none."""
        reading = self._latest_reading
        return (reading.reason or "") if self.are_the_champions and reading.value is None else None

    @property
    def headline(self) -> str:
        """For when nothing is wrong."""
        if self.latest is None:
            return "No window has closed yet."
        if self.untested:
            return f"Version {self.state.serving} serves, and is untested so far."
        if self.latest.number in self.state.excluded:
            return f"There is no alarm. The latest window, {self.latest.number}, is excluded."
        return "There is no alarm."

    @property
    def sentences(self) -> str:
        """Which version serves, what was last measured, and how old that is."""
        serving, latest = self.state.serving, self.latest
        told = [] if serving is None else [f"Version {serving} serves."]
        if latest is None:
            return " ".join([*told, "A window closes once its rows and their labels are in."])
        value, baseline = self._latest_reading.value, self.levels.baseline
        dated = f" (up to {latest.last_time:%Y-%m-%d})" if latest.last_time else ""
        where = f"in the latest closed window, {latest.number}{dated}"
        if self.untested:
            told = [f"Version {serving} has no closed window of its own since it took over."]
            told.append(f"{self.metric.label} was {number(value)} {where}, which {served_by(latest)} served.")
        elif value is not None and baseline is not None and self.are_the_champions:
            found, usual = alike(value, baseline)
            told.append(f"{self.metric.label} is {found} {where}, against a baseline of {usual}.")
        if latest.is_partial:
            told.append(f"That window rests on {latest.evidence}.")
        if self.state.coverage and self.state.coverage.ground == "stated":
            told.append(self.state.coverage.sentence)
        if self.unlabelled:
            told.append(f"Labels have yet to come for {counted(self.unlabelled, 'later row')}.")
        return " ".join(told)

    def too_low(self) -> str | None:
        """A sentence, if the champion's latest windows are worse than tolerance and chance allow."""
        recent = self._recent
        if not self.baseline or not recent:
            return None
        baseline = _mean(self.baseline)

        def is_low(points: Sequence[Point], usual: Sequence[Point] = self.baseline) -> bool:
            noise = math.hypot(_error(points), _error(usual))
            return excess(_mean(points), _mean(usual), self.metric, self.tolerance) > Z_95 * noise

        low = list(takewhile(lambda point: is_low([point]), reversed(recent)))[::-1]
        collapsed = bool(low) and self._harmed(_mean(low), baseline)
        if not collapsed and is_low(recent):
            worst = max(recent, key=lambda point: self.metric.distance(_mean([point])))
            others = [point for point in recent if point is not worst]
            stands_out = bool(others) and not is_low(others) and is_low([worst], others)
            low = [worst] if stands_out else recent
        if not low:
            return None
        found, usual = alike(_mean(low), baseline)
        where = (
            f"over windows {low[0].window} to {low[-1].window}"
            if len(low) > 1
            else f"in window {low[0].window}"
        )
        return f"{self.metric.label} was {found} {where}, against a baseline of {usual}."

    def too_vague(self) -> str | None:
        """A sentence, if a sample of labels cannot tell the baseline's loss from twice as much."""
        latest, recent, baseline = self.latest, self._recent, self.levels.baseline
        is_sampled = latest and latest.effective and latest.labelled < latest.rows
        if not (is_sampled and recent) or baseline is None or self.too_low():
            return None
        level, reach = _mean(recent), Z_95 * _error(recent)
        doubling = max(abs(self.metric.distance(baseline)), harm(self.metric, baseline, self.tolerance))
        if min(reach, reach + self.metric.shortfall(level, baseline)) <= doubling:
            return None
        low, high = np.clip([level - reach, level + reach], *self.metric.bounds)
        return (
            f"Over the last {counted(len(recent), 'window')}, {self.metric.label} could be anywhere from "
            f"{span(low, high)}, against a baseline of {number(baseline)}."
        )

    def did_better(self, version: int) -> bool:
        """Whether that version's latest figure, served or else at the gate, is well above the champion's."""
        ours, theirs = self._recent[-1:], self._scores_of(version)[-1:]
        level = _mean(theirs) if theirs else self.state.displaced_level
        return bool(ours) and level is not None and self._harmed(_mean(ours), level)

    def _harmed(self, value: float, level: float) -> bool:
        return bool(self.metric.shortfall(value, level) > harm(self.metric, level, self.tolerance))

    @property
    def _latest_reading(self) -> Reading:
        return self.latest.metrics.get(self.metric.name, Reading()) if self.latest else Reading()

    @property
    def _recent(self) -> list[Point]:
        """The champion's latest scores. One that a person has brought back has those from before."""
        own = [point for point in self.state.counted(self.champion.record) if point.window]
        return (own or self._scores_of(self.champion.version))[-FEWEST_WINDOWS:]

    def _scores_of(self, version: int) -> list[Point]:
        points = []
        for window in self.windows:
            value, variance = window.scores.get(str(version), {}).get(self.champion.card.metric, (None, None))
            if value is not None and window.record.number not in self.state.excluded:
                points.append(Point(value=value, variance=variance, window=window.record.number))
        return points


def served_by(window: Window) -> str:
    versions = " and ".join(map(str, window.served_by))
    return f"versions {versions}" if len(window.served_by) > 1 else f"version {versions}"


def _mean(points: Sequence[Point]) -> float:
    return fmean(series(points)[0])


def _error(points: Sequence[Point]) -> float:
    """The standard error of their mean."""
    return math.sqrt(np.nansum(series(points)[1])) / len(points)
