"""How the effects developed: so far, by date, and by time since exposure."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from truegauge.arrays import Floats, Ints
from truegauge.config.experiments import Design
from truegauge.experiments.inference.effects import Question, measure, questions_on
from truegauge.experiments.inference.rules import Fixed, StoppingRule, rule_for
from truegauge.experiments.logs.log import Log
from truegauge.experiments.logs.outcomes import LogMetric
from truegauge.experiments.logs.times import Periods, Times, periods_of

_MOST_POINTS = 24

CoursePoint = dict[str, Any]


@dataclass(frozen=True)
class TimeAxis:
    """A way to place rows in time. A unit can have rows from when it `opens` until it `closes`."""

    name: Literal["date", "exposure"]
    rows: Floats
    opens: dict[str, Floats]  # for each arm's units
    closes: dict[str, Floats]
    periods: Periods


@dataclass(frozen=True)
class Course:
    log: Log
    design: Design
    times: Times
    axes: list[TimeAxis]  # by date; and since exposure, where units have rows at several times

    @classmethod
    def of(cls, log: Log, design: Design, times: Times) -> "Course":
        def by_arm(values: Floats) -> dict[str, Floats]:
            return {arm: values[members] for arm, members in log.units.arms.items()}

        entered, of_row = times.entered, log.outcomes.units.of_row
        periods = periods_of(times.rows, dates=times.dates)
        if of_row is None:
            opens = by_arm(entered)
            return cls(log, design, times, [TimeAxis("date", times.rows, opens, opens, periods)])

        observed = np.minimum(times.end - entered, times.within - 1)
        axes = [TimeAxis("date", times.rows, by_arm(entered), by_arm(entered + observed), periods)]
        since = times.rows - entered[of_row]
        periods = periods_of(since, dates=times.dates)
        if len(periods.starts) > 1:
            axes.append(
                TimeAxis("exposure", since, by_arm(np.zeros(len(entered))), by_arm(observed), periods)
            )
        return cls(log, design, times, axes)

    def present(self, axis: TimeAxis, start: float, end: float) -> dict[str, Ints]:
        """The units that could have rows from `start` until before `end`, whether or not they do."""
        return {
            arm: members[(axis.opens[arm] < end) & (axis.closes[arm] >= start)]
            for arm, members in self.log.units.arms.items()
        }

    def between(
        self, measured: LogMetric, axis: TimeAxis, start: float, end: float, rule: StoppingRule
    ) -> list[Question]:
        """Each arm against the control, on the rows from `start` until before `end`."""
        sample = measured.sample
        if measured.among is not None:
            sample = measured.among((axis.rows >= start) & (axis.rows < end))
        first = measured.name == self.design.metrics[0]
        return questions_on(
            measured.name, sample, self.present(axis, start, end), self.design, rule, first=first
        )

    def so_far(self, measured: LogMetric, whole: list[Question], rule: StoppingRule) -> Iterator[CoursePoint]:
        """The effects on the rows up to each of some times. The last point is the result itself."""
        known = self.times.rows[~np.isnan(self.times.rows)]
        if not len(known):
            return
        *cuts, last = np.unique(np.quantile(known, np.linspace(0, 1, _MOST_POINTS + 1)[1:], method="higher"))
        for cut in cuts:
            end = np.nextafter(cut, math.inf)
            sizes = self.log.units.sizes_of(self.present(self.axes[0], -math.inf, end))
            then = rule_for(self.design, sizes, sequential=not isinstance(rule, Fixed))
            questions = self.between(measured, self.axes[0], -math.inf, end, then)
            yield from _points(questions, then, sizes, time=self.times.moment(cut))
        yield from _points(whole, rule, self.log.units.sizes, time=self.times.moment(last))

    def by_period(self, measured: LogMetric, axis: TimeAxis) -> Iterator[CoursePoint]:
        """The effects on each period's rows alone, with intervals for a single look."""
        rule = Fixed(self.design.alpha)
        place = self.times.moment if axis.name == "date" else self.times.length
        for start in axis.periods.starts:
            end = start + axis.periods.width
            sizes = self.log.units.sizes_of(self.present(axis, start, end))
            questions = self.between(measured, axis, start, end, rule)
            yield from _points(questions, rule, sizes, start=place(start), end=place(end))


def _points(
    questions: list[Question], rule: StoppingRule, sizes: dict[str, int], **when: object
) -> Iterator[CoursePoint]:
    for question in questions:
        found = measure(question, rule)
        figures = {"units": sum(sizes.values()), "effect": found.effect, "low": found.low, "high": found.high}
        yield {"metric": found.metric, "arm": found.arm} | when | figures
