"""Charts of an A/B test, and the power curve."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from truegauge.arrays import Floats
from truegauge.experiments import memo, wording
from truegauge.experiments.analysis import ABTest
from truegauge.experiments.effects import Effect
from truegauge.experiments.planning import Power
from truegauge.experiments.segments import Interaction
from truegauge.report import style

Course = Literal["timeline", "by_date", "by_exposure"]

COURSE_TITLES: dict[Course, str] = {
    "timeline": "so far",
    "by_date": "by date",
    "by_exposure": "by time since exposure",
}
_COLOURS = {"better": style.GREEN, "non_inferior": style.GREEN, "worse": style.RED}
_GUARDRAIL_COLOURS = {"held": style.GREEN, "undecided": style.ORANGE, "broken": style.RED}
_FINDING_COLOURS = {"gain": style.GREEN, "harm": style.RED, None: style.GREY}
_COURSE_HEIGHT = 2.5
_SMALL_SEGMENT = 0.01  # of the units
_MOST_BANDS = 3  # more would hide each other


def effects_chart(test: ABTest) -> Figure:
    """A row per metric, since each has its own scale, with its course beside it. Then the segments."""
    metrics = metrics_of(test)
    courses = courses_of(test)[-1:]
    columns = 1 + len(courses)
    height = max(style.rows_height(len(test.units) - 1), _COURSE_HEIGHT * len(courses))
    heights = [height] * len(metrics) + [_forest_height(test, found) for found in test.interactions]
    drawing, grid = style.panels(len(heights), columns, height=sum(heights), height_ratios=heights)
    rows = [grid[at : at + columns] for at in range(0, len(grid), columns)]
    for metric, (left, *right) in zip(metrics, rows, strict=False):
        _draw_effects(left, test, metric)
        style.title(left, style.short(metric))
        for axes, course in zip(right, courses, strict=True):
            _draw_course(axes, test, metric, course)
            style.title(axes, COURSE_TITLES[course])
    for found, (left, *right) in zip(test.interactions, rows[len(metrics) :], strict=True):
        _draw_forest(left, test, found)
        style.title(
            left, f"{style.short(found.arm)} on {style.short(found.metric)}, by {style.short(found.column)}"
        )
        for axes in right:
            axes.remove()
    return drawing


def metric_chart(test: ABTest, metric: str) -> Figure:
    drawing, axes = style.figure(width=style.HALF, height=style.rows_height(len(test.units) - 1))
    _draw_effects(axes, test, metric)
    return drawing


def forest_chart(test: ABTest, found: Interaction) -> Figure:
    drawing, axes = style.figure(width=style.HALF, height=_forest_height(test, found))
    _draw_forest(axes, test, found)
    return drawing


def course_chart(test: ABTest, metric: str, course: Course) -> Figure:
    drawing, axes = style.figure(width=style.HALF, height=_COURSE_HEIGHT)
    _draw_course(axes, test, metric, course)
    return drawing


def metrics_of(test: ABTest) -> list[str]:
    return list(dict.fromkeys(effect.metric for effect in test.results))


def courses_of(test: ABTest) -> list[Course]:
    return [course for course in COURSE_TITLES if getattr(test, course) is not None]


def _effects_on(test: ABTest, metric: str) -> list[Effect]:
    return [effect for effect in test.results if effect.metric == metric]


def _scale(effects: Sequence[Effect]) -> float:
    return 100.0 if all(effect.proportion for effect in effects) else 1.0


def _colour(effect: Effect) -> str:
    if effect.guardrail is not None and effect.verdict != "invalid":
        return _GUARDRAIL_COLOURS[effect.guardrail]
    return _COLOURS.get(effect.verdict, style.GREY)


def _draw_intervals(
    axes: Axes, test: ABTest, whole: Effect, rows: dict[str, wording.Scaled], colours: list[str]
) -> None:
    scale = _scale(_effects_on(test, whole.metric))
    values, low, high = np.array([(each.effect, each.low, each.high) for each in rows.values()]).T * scale
    style.intervals(axes, [style.short(label, 22) for label in rows], values, low, high, colours)
    axes.axvline(0, color=style.INK, linewidth=1)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    points = ", in points" if scale > 1 else ""
    direction = "\nlower is better" if whole.lower_is_better else ""
    axes.set_xlabel(f"change from {style.short(test.control, 18)}{points}{direction}")


def _draw_effects(axes: Axes, test: ABTest, metric: str) -> None:
    effects = _effects_on(test, metric)
    first = effects[0]
    _draw_intervals(axes, test, first, {each.arm: each for each in effects}, list(map(_colour, effects)))
    if first.margin is not None:
        limit = first.margin * _scale(effects) * (1 if first.lower_is_better else -1)
        axes.axvline(limit, color=style.RED, linewidth=1, linestyle="--")
    for row, effect in enumerate(effects):
        status = wording.status(effect).replace(" ", "\n")
        axes.text(1.02, row, status, transform=axes.get_yaxis_transform(), va="center", size=9)


def _forest_height(test: ABTest, found: Interaction) -> float:
    return 0.95 + 0.22 * (len(memo.segments_of(found, test.segments)) + 1)


def _draw_forest(axes: Axes, test: ABTest, found: Interaction) -> None:
    """The dotted line is the overall effect: what matters is whether a segment departs from that."""
    segments = memo.segments_of(found, test.segments)
    effects = _effects_on(test, found.metric)
    whole = next(effect for effect in effects if effect.arm == found.arm)
    rows: dict[str, wording.Scaled] = {"(all units)": whole}
    rows |= {each.value: each for each in segments}
    colours = [style.ORANGE if each.srm.failed else _FINDING_COLOURS[each.finding] for each in segments]
    _draw_intervals(axes, test, whole, rows, [style.BLUE, *colours])
    axes.axvline(whole.effect * _scale(effects), color=style.BLUE, linewidth=1, linestyle=":")
    fewest = _SMALL_SEGMENT * sum(test.units.values())
    large = [each for each in segments if sum(each.units.values()) >= fewest]
    shown: list[wording.Scaled] = [whole, *large]
    axes.set_xlim(_limits(np.array([(each.low, each.high) for each in shown]) * _scale(effects)))


def _draw_course(axes: Axes, test: ABTest, metric: str, course: Course) -> None:
    effects = _effects_on(test, metric)
    scale = _scale(effects)
    points: pd.DataFrame = getattr(test, course)
    points = points[points["metric"] == metric]
    when = "time" if course == "timeline" else "start"
    for effect in effects:
        own = points[points["arm"] == effect.arm]
        [line] = axes.plot(own[when], own["effect"] * scale, marker=".", label=style.short(effect.arm, 18))
        if len(effects) <= _MOST_BANDS:
            low, high = own["low"] * scale, own["high"] * scale
            axes.fill_between(own[when], low, high, color=line.get_color(), alpha=0.15, lw=0)
    axes.axhline(0, color=style.INK, linewidth=1)
    axes.set_ylabel("change, in points" if scale > 1 else "change")
    widths = points["high"] - points["low"]
    telling = (widths <= 2 * widths.median()) | (points["low"] * points["high"] > 0)
    axes.set_ylim(_limits(points[telling][["low", "high"]].to_numpy() * scale))
    if points[when].dtype.kind == "M":
        locator = AutoDateLocator(  # type: ignore[no-untyped-call]
            minticks=2, maxticks=7, interval_multiples=False
        )
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif not (points[when] % 1).any():
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    if course == "by_exposure":
        dated = test.timeline is not None and test.timeline["time"].dtype.kind == "M"
        axes.set_xlabel(f"{'days' if dated else 'time'} since exposure")
    if len(effects) > 1:
        style.legend(axes, fontsize=8, ncols=1 + len(effects) // 5)


def _limits(ends: Floats) -> tuple[float, float]:
    """An axis for 0 and these ends of intervals. Callers leave out those that would flatten the rest."""
    known = np.append(ends[np.isfinite(ends)], 0)
    room = 0.08 * float(np.ptp(known)) or 1.0
    return float(known.min()) - room, float(known.max()) + room


def power_chart(plan: Power) -> Figure:
    drawing, axes = style.figure(width=1.4 * style.HALF)
    sizes = np.linspace(0.05, 2, 40) * plan.units
    axes.plot(sizes, [plan.power_at(size) for size in sizes])
    axes.scatter([plan.units], [plan.power], color=style.ORANGE, zorder=3)
    axes.set(xlabel="units over all arms", ylabel="power", xlim=(0, None), ylim=(0, 1.02))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    style.title(axes, f"Chance of detecting a change of {plan.effect:+.3g}")
    return drawing
