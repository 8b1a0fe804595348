"""Charts and the page of an A/B test, and the power curve."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from truegauge.experiments import wording
from truegauge.experiments.analysis import ABTest
from truegauge.experiments.effects import Effect
from truegauge.experiments.planning import Power
from truegauge.report import style
from truegauge.report.page import Note, Picture, Section, Table, Tone, page

_COLOURS = {"better": style.GREEN, "worse": style.RED, "inconclusive": style.GREY, "invalid": style.GREY}
_TONES: dict[str, Tone] = {"won": "good", "lost": "bad", "guardrail": "bad", "invalid": "warning"}


def effects_chart(test: ABTest) -> Figure:
    """A row per metric, since each has its own scale: the effects, and beside them their course in time."""
    metrics = list(dict.fromkeys(effect.metric for effect in test.results))
    columns = 1 if test.timeline is None else 2
    height = max(style.rows_height(len(test.units) - 1), 2.2 * (columns - 1))
    drawing, grid = style.panels(len(metrics), columns, height=height * len(metrics))
    for row, metric in enumerate(metrics):
        effects = [effect for effect in test.results if effect.metric == metric]
        _intervals(grid[row * columns], effects, test.control)
        if test.timeline is not None:
            _course(grid[row * columns + 1], effects, test.timeline[test.timeline["metric"] == metric])
    if test.timeline is not None and len(test.units) > 2:
        style.legend(grid[1], loc="upper left", bbox_to_anchor=(1, 1))
    return drawing


def _scale(effects: list[Effect]) -> float:
    return 100.0 if all(effect.proportion for effect in effects) else 1.0


def _intervals(axes: Axes, effects: list[Effect], control: str) -> None:
    first, scale = effects[0], _scale(effects)
    values, low, high = np.array([(e.effect, e.low, e.high) for e in effects]).T * scale
    style.intervals(axes, [e.arm for e in effects], values, low, high, [_COLOURS[e.verdict] for e in effects])
    axes.axvline(0, color=style.INK, linewidth=1)
    if first.margin is not None:
        limit = first.margin * scale * (1 if first.lower_is_better else -1)
        axes.axvline(limit, color=style.RED, linewidth=1, linestyle="--")
    for row, effect in enumerate(effects):
        axes.text(
            1.01, row, wording.status(effect), transform=axes.get_yaxis_transform(), va="center", size=9
        )
    axes.xaxis.set_major_locator(MaxNLocator(5))
    direction = ", lower is better" if first.lower_is_better else ""
    style.title(axes, style.short(first.metric) + direction)
    axes.set_xlabel(f"change from {style.short(control)}{', in points' if scale > 1 else ''}")


def _course(axes: Axes, effects: list[Effect], points: pd.DataFrame) -> None:
    scale = _scale(effects)
    for effect in effects:
        own = points[points["arm"] == effect.arm]
        [line] = axes.plot(own["time"], own["effect"] * scale, marker=".", label=style.short(effect.arm))
        axes.fill_between(
            own["time"], own["low"] * scale, own["high"] * scale, color=line.get_color(), alpha=0.15, lw=0
        )
    axes.axhline(0, color=style.INK, linewidth=1)
    # The first intervals are so wide that they would flatten the rest.
    later = points[points["units"] >= points["units"].max() / 4][["low", "high"]].to_numpy() * scale
    if np.isfinite(later).any():
        low, high = min(np.nanmin(later), 0), max(np.nanmax(later), 0)
        axes.set_ylim(low - 0.1 * (high - low), high + 0.1 * (high - low))
    if points["time"].dtype.kind == "M":
        dates = ConciseDateFormatter(axes.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(dates)
    style.title(axes, "among the units seen so far")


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


def experiment_page(test: ABTest, *, name: str) -> str:
    header, *rows = wording.table(test.results)
    sentences = [wording.sentence(effect, test.control) for effect in test.results]
    sentences += [] if test.design == "fixed" else [wording.advice(test.finished)]
    sections = [
        Section("Verdict", [test.summary] if test.srm.failed else sentences),
        Section(
            "Effects",
            [Picture(effects_chart(test), "Each arm minus the control", test.caption), Table(header, rows)],
        ),
        Section("Notes", [Note("Note", note, tone="plain") for note in test.notes]),
    ]
    facts = {f"Units in {arm}": f"{count:,}" for arm, count in test.units.items()}
    facts["Sample ratio p"] = wording.probability(test.srm.p_value)
    lead = wording.headline(test.results, test.control)
    return page(f"A/B test: {name}", lead, sections, facts=facts, tone=_TONES.get(test.outcome, "plain"))
