"""Charts of an A/B test, and the power curve."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import Literal

import numpy as np
import pandas as pd

from truegauge.arrays import Floats
from truegauge.experiments import memo, phrases
from truegauge.experiments.analysis import ABTest
from truegauge.experiments.inference.effects import ArmEffect, EffectFigures
from truegauge.experiments.planning import Power
from truegauge.experiments.segments import Interaction
from truegauge.report.charts.layers import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    RED,
    Axis,
    Chart,
    Dots,
    Hint,
    Layer,
    Line,
    Ribbon,
    Row,
    Rule,
    Shape,
    intervals,
    short,
    some,
)
from truegauge.wording import number, with_span

CourseName = Literal["timeline", "by_date", "by_exposure"]

COURSE_TITLES: dict[CourseName, str] = {
    "timeline": "so far",
    "by_date": "by date",
    "by_exposure": "by time since exposure",
}
_COLOURS = {"better": GREEN, "non_inferior": GREEN, "worse": RED}
_GUARDRAIL_COLOURS = {"held": GREEN, "undecided": ORANGE, "broken": RED}
_SEGMENT_LOOKS: dict[str | None, tuple[str, str, Shape]] = {
    "harm": (RED, "harmed", "down"),
    "gain": (GREEN, "helped", "up"),
    "split": (PURPLE, "split is off", "cross"),
    None: (GREY, "no finding", "circle"),
}
_SMALL_SEGMENT = 0.01  # of the units
_MOST_BANDS = 3  # more would hide each other


def effects_charts(test: ABTest) -> list[list[Chart]]:
    """A row per metric, since each has its own scale, with its course beside it. Then the segments."""
    rows = [
        [
            metric_chart(test, metric),
            *(course_chart(test, metric, course) for course in courses_of(test)[-1:]),
        ]
        for metric in metrics_of(test)
    ]
    return rows + [[forest_chart(test, found)] for found in test.interactions]


def metric_chart(test: ABTest, metric: str) -> Chart:
    effects = _effects_on(test, metric)
    first, scale = effects[0], _scale(effects)
    rows = [_row(f"{each.arm}\n{phrases.status(each)}", each, scale, _colour(each)) for each in effects]
    rules = [Rule(x=0, colour=INK)]
    if first.margin is not None:
        limit = first.margin * scale * (1 if first.lower_is_better else -1)
        rules.append(Rule(x=limit, colour=RED, dash="dashed"))
    return replace(intervals(rows, _change_axis(test, first, scale), rules, short(metric)), row_height=38)


def forest_chart(test: ABTest, found: Interaction) -> Chart:
    """The dotted line is the overall effect: what matters is whether a segment departs from that."""
    segments, effects = memo.segments_of(found, test.segments), _effects_on(test, found.metric)
    whole, scale = next(effect for effect in effects if effect.arm == found.arm), _scale(effects)
    rows = [_row("(all units)", whole, scale, BLUE)]
    for each in segments:
        colour, label, shape = _SEGMENT_LOOKS["split" if each.srm.failed else each.finding]
        rows.append(replace(_row(each.value, each, scale, colour), label=label, shape=shape))
    fewest = _SMALL_SEGMENT * sum(test.units.values())
    telling = [each for each in segments if each.finding or sum(each.units.values()) >= fewest]
    limits = _limits(np.array([(each.low, each.high) for each in (whole, *telling)]) * scale)
    rules = [Rule(x=0, colour=INK), Rule(x=whole.effect * scale, colour=BLUE, dash="dotted")]
    title = f"{short(found.arm)} on {short(found.metric)}, by {short(found.column)}"
    return intervals(rows, replace(_change_axis(test, whole, scale), limits=limits), rules, title)


def course_chart(test: ABTest, metric: str, course: CourseName) -> Chart:
    effects = _effects_on(test, metric)
    scale, several = _scale(effects), len(effects) > 1
    points: pd.DataFrame = getattr(test, course)
    points = points[points["metric"] == metric]
    times = points["time" if course == "timeline" else "start"]
    points = points.assign(at=_places(times), when=_in_words(times))
    points[["effect", "low", "high"]] *= scale

    layers: list[Layer] = [Rule(y=0, colour=INK)]
    for effect, colour in zip(effects, cycle(COLOURS)):
        own = points[points["arm"] == effect.arm]
        if len(effects) <= _MOST_BANDS:
            layers.append(Ribbon(own["at"], (own["low"], own["high"]), colour))
        label = short(effect.arm, 18) if several else ""
        layers.append(Line(own["at"], own["effect"], colour, label, dotted_points=True))
    widths = points["high"] - points["low"]
    telling = (widths <= 2 * widths.median()) | (points["low"] * points["high"] > 0)
    up = Axis(
        "Change, in points" if scale > 1 else "Change", limits=_limits(points[telling][["low", "high"]])
    )
    across = _time_axis(test, times, course)
    return Chart(across, up, layers, _course_hints(points), height=170, title=COURSE_TITLES[course])


def power_chart(plan: Power) -> Chart:
    sizes = np.linspace(0.05, 2, 40) * plan.units
    return Chart(
        Axis("Units over all arms", "whole", (0, 2.1 * plan.units)),
        Axis("Power", "percent", (0, 1.02)),
        [Line(sizes, [plan.power_at(size) for size in sizes]), Dots(plan.units, plan.power, ORANGE)],
        title=f"Chance of detecting a change of {plan.effect:+.3g}",
    )


def metrics_of(test: ABTest) -> list[str]:
    return list(dict.fromkeys(effect.metric for effect in test.results))


def courses_of(test: ABTest) -> list[CourseName]:
    return [course for course in COURSE_TITLES if getattr(test, course) is not None]


def _effects_on(test: ABTest, metric: str) -> list[ArmEffect]:
    return [effect for effect in test.results if effect.metric == metric]


def _scale(effects: Sequence[ArmEffect]) -> float:
    return 100.0 if all(effect.proportion for effect in effects) else 1.0


def _colour(effect: ArmEffect) -> str:
    if effect.guardrail is not None and effect.verdict != "invalid":
        return _GUARDRAIL_COLOURS[effect.guardrail]
    return _COLOURS.get(effect.verdict, GREY)


def _row(name: str, effect: EffectFigures, scale: float, colour: str) -> Row:
    return Row(name, effect.effect * scale, effect.low * scale, effect.high * scale, colour)


def _change_axis(test: ABTest, effect: ArmEffect, scale: float) -> Axis:
    points = ", in points" if scale > 1 else ""
    direction = " (lower is better)" if effect.lower_is_better else ""
    return Axis(f"Change from {short(test.control, 18)}{points}{direction}")


def _time_axis(test: ABTest, times: pd.Series, course: CourseName) -> Axis:
    if times.dtype.kind == "M":
        return Axis(kind="date")
    dated = test.timeline is not None and test.timeline["time"].dtype.kind == "M"
    label = ""
    if course == "by_exposure":
        label = "Days since exposure" if dated else "Time since exposure"
    return Axis(label, "number" if (times % 1).any() else "whole")


def _places(times: pd.Series) -> pd.Series:
    if times.dtype.kind != "M":
        return times
    return (times.dt.tz_localize(None) - pd.Timestamp(0)) / pd.Timedelta(days=1)


def _in_words(times: pd.Series) -> pd.Series:
    if times.dtype.kind != "M":
        return times.map(number)
    return times.dt.strftime("%Y-%m-%d %H:%M").str.removesuffix(" 00:00")


def _course_hints(points: pd.DataFrame) -> list[Hint]:
    readouts: dict[float, list[str]] = {}
    for point in points.itertuples():
        effect = with_span(point.effect, point.low, point.high)
        readouts.setdefault(point.at, [point.when]).append(f"{point.arm}: {effect}")
    hints = [Hint("\n".join(lines), at) for at, lines in readouts.items()]
    return [hints[at] for at in some(len(hints))]


def _limits(ends: Floats | pd.DataFrame) -> tuple[float, float]:
    """An axis for 0 and these ends of intervals. Callers leave out those that would flatten the rest."""
    ends = np.asarray(ends, dtype=float)
    known = np.append(ends[np.isfinite(ends)], 0)
    room = 0.08 * float(np.ptp(known)) or 1.0
    return float(known.min()) - room, float(known.max()) + room
