"""A replay's charts and page."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from truegauge.monitoring.track_record import track_record
from truegauge.replaying.outcome import Replay
from truegauge.report import style
from truegauge.report.monitor_today import errors_chart
from truegauge.report.page import Block, Code, Note, Picture, Section, Table, page

_COLOURS = {"never": style.GREY, "always": style.ORANGE, "on_drop": style.GREEN, "refresh": style.BLUE}
_MARKS = {
    "promote": ("promoted", "|", style.INK),
    "reject": ("rejected", "x", style.GREY),
    "rollback": ("rolled back", "<", style.PURPLE),
    "alarm": ("alarm", "^", style.RED),
}
_POINTS_DRAWN = 20  # roughly, after smoothing


def score_against_cost(replay: Replay) -> Figure:
    drawing, axes = style.figure(height=3.4)
    frame, recommended = replay.to_frame(), None if replay._too_short else replay.recommended
    for name, colour in _COLOURS.items():
        row = frame.loc[name]
        size = 150 if name == recommended else 60
        label = f"{name} (recommended)" if name == recommended else name
        axes.vlines(row.retrains, row.gain_low, row.gain_high, color=colour, linewidth=2)
        axes.scatter(row.retrains, row.gain, size, colour, label=label, zorder=3 + (name != recommended))
    axes.axhline(0, color=style.GREY, linewidth=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Retrains", ylabel=f"Improvement in {style.short(replay._metric.label)} over never")
    style.legend(axes, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)
    return drawing


def over_time(replay: Replay) -> Figure:
    drawing, (scores, events) = style.panels(2, height=5, sharex=True, height_ratios=(3, 1.2))
    smoothing = max(replay.windows // _POINTS_DRAWN, 1)
    numbers = np.arange(1, replay.windows + 1)
    for name, colour in _COLOURS.items():
        values = pd.Series(replay.policies[name].values).rolling(smoothing, 1, center=True).mean()
        scores.plot(numbers, values, color=colour, label=name, linewidth=1.6)
    label = style.short(replay._metric.label)
    scores.set_ylabel(f"{label}, mean of {smoothing} windows" if smoothing > 1 else label)
    style.legend(scores, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)
    _draw_events(events, replay)
    return drawing


def _draw_events(axes: Axes, replay: Replay) -> None:
    for kind, (label, marker, colour) in _MARKS.items():
        # Alarms sit under the row, since a promotion often follows in the same window.
        points = [
            (window, row + 0.3 * (kind == "alarm"))
            for row, outcome in enumerate(replay.policies.values())
            for window in outcome.windows_with(kind)
        ]
        x, y = np.reshape(points, (-1, 2)).T
        axes.scatter(x, y, 26, colour, marker=marker, label=label, linewidths=1.2)
    style.name_rows(axes, list(replay.policies))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("Window")
    style.legend(axes, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)


def _estimates(replay: Replay) -> list[Block]:
    outcome = replay.policies[replay.recommended]
    record = track_record(outcome._checked)
    if record is None:
        return []
    chart = errors_chart(outcome._checked, replay._metric.label)
    return [Picture(chart, f"The estimate under {replay.recommended}", record.sentence)]


def replay_page(replay: Replay, *, name: str) -> str:
    header, *rows = replay._table()
    recommended = list(replay.policies).index(replay.recommended)
    decisions = [
        Table(
            ("Window", "Action", "Why"),
            [
                (str(w), action.kind, action.reason)
                for w, taken in outcome.actions.items()
                for action in taken
            ],
            folded=policy,
        )
        for policy, outcome in replay.policies.items()
    ]
    gain = "Higher is better. The lines are 95% intervals."
    sections = [
        Section(
            "Score against cost",
            [
                Table(header, rows, [] if replay._too_short else [recommended]),
                Picture(score_against_cost(replay), "Gain by retrains", gain),
            ],
        ),
        Section("For the project file", [Code(replay.settings)]),
        Section("Over time", [Picture(over_time(replay), "The serving model's score, and each decision")]),
        Section("Before the labels came", _estimates(replay)),
        Section("Findings", [Note(each.code, each.message, each.next_step) for each in replay.findings]),
        Section("Every decision", decisions),
    ]
    facts = {
        "Recommended": "no change" if replay._too_short else replay.recommended,
        "Windows replayed": f"{replay.windows:,}",
        "Rows for the first model": f"{replay.history_rows:,}",
        "Label delay in windows": str(replay.label_delay),
    }
    return page(f"Retraining replay: {name}", replay.summary, sections, facts=facts)
