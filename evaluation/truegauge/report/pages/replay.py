"""A replay's charts and page."""

from datetime import datetime

import numpy as np
import pandas as pd

from truegauge.lifecycle.policy.actions import KINDS
from truegauge.lifecycle.replay.outcome import Replay
from truegauge.monitoring.estimates.track_record import track_record
from truegauge.report.charts.layers import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    RED,
    Axis,
    Chart,
    Dash,
    Dots,
    Hint,
    Layer,
    Line,
    Rule,
    Shape,
    Strokes,
    short,
    some,
)
from truegauge.report.page import Block, Headline, Picture, Section, Snippet, TextTable, finding_notes, page
from truegauge.report.pages.monitor_today import errors_chart
from truegauge.wording import number, span

# Policies often agree for long stretches, so each is drawn smaller than the one beneath it.
_LOOKS: dict[str, tuple[str, float, Dash]] = {
    "never": (GREY, 7, "solid"),
    "always": (ORANGE, 4.5, "solid"),
    "on_drop": (GREEN, 2.5, "solid"),
    "refresh": (BLUE, 1.8, "dashed"),
}
_SYMBOLS: dict[str, tuple[str, Shape, str, float]] = {  # the last is its offset within the policy's row
    "promote": ("promoted", "circle", INK, -0.15),
    "reject": ("rejected", "cross", GREY, -0.15),
    "rollback": ("rolled back", "down", PURPLE, 0.2),
    "alarm": ("alarm", "up", RED, 0.2),
}
_POINTS_DRAWN = 20  # roughly, after smoothing
_POLICIES = (
    "`never` keeps the first model, and `always` retrains after every window. `on_drop` retrains when the "
    "alarm fires, and `refresh` also does so at regular intervals."
)


def score_against_cost(replay: Replay) -> Chart:
    frame, recommended = replay.to_frame(), None if replay._too_short else replay.recommended
    layers: list[Layer] = [Rule(y=0)]
    readouts: dict[float, list[str]] = {}
    for name, (colour, width, _) in _LOOKS.items():
        row = frame.loc[name]
        label = f"{name} (recommended)" if name == recommended else name
        layers.append(
            Strokes((row.retrains, row.retrains), (row.gain_low, row.gain_high), colour, width=width)
        )
        layers.append(Dots(row.retrains, row.gain, colour, label, size=5 + 2.4 * width))
        readout = f"{name}: {number(row.gain)} ({span(row.gain_low, row.gain_high)})"
        readouts.setdefault(row.retrains, [f"Retrains: {row.retrains:.0f}"]).append(readout)
    hints = [Hint("\n".join(lines), retrains) for retrains, lines in readouts.items()]
    up = Axis(f"Improvement in {short(replay._metric.label)} over never", holds=[_notable(replay)])
    return Chart(Axis("Retrains", "whole"), up, layers, hints)


def _notable(replay: Replay) -> float:
    """A change of the score that deserves the height of a chart."""
    return 10 * replay._negligible


def over_time(replay: Replay) -> list[Chart]:
    smoothing = max(replay.windows // _POINTS_DRAWN, 1)
    values = pd.DataFrame({name: replay.policies[name].values for name in _LOOKS})
    values = values.rolling(smoothing, 1, center=True).mean()
    numbers = np.arange(1, replay.windows + 1)
    lines = [
        Line(numbers, values[name], colour, name, dash, width=width)
        for name, (colour, width, dash) in _LOOKS.items()
    ]
    hints = []
    for at in some(replay.windows):
        scores = (f"{name}: {number(value)}" for name, value in values.iloc[at].items())
        hints.append(Hint("\n".join([f"Window {at + 1}", *scores]), at + 1))
    label = short(replay._metric.label)
    around = replay.policies["never"].value + _notable(replay) * np.array([-0.5, 0.5])
    up = Axis(f"{label}, mean of {smoothing} windows" if smoothing > 1 else label, holds=around.tolist())
    across = Axis("Window", "whole", (0, replay.windows + 1))
    return [Chart(across, up, lines, hints), _decisions_chart(replay, across)]


def _decisions_chart(replay: Replay, across: Axis) -> Chart:
    layers = []
    for kind, (label, shape, colour, offset) in _SYMBOLS.items():
        points = [
            (window, row + offset)
            for row, outcome in enumerate(replay.policies.values())
            for window in outcome.windows_with(kind)
        ]
        if points:
            x, y = np.array(points).T
            layers.append(Dots(x, y, colour, label, shape, size=6))
    hints = []
    for row, (name, outcome) in enumerate(replay.policies.items()):
        counts = (f"{label}: {len(outcome.windows_with(kind))}" for kind, (label, *_) in _SYMBOLS.items())
        hints.append(Hint(f"{name}\n{', '.join(counts)}", y=row))
    return Chart(across, Axis(rows=list(replay.policies)), layers, hints)


def _estimates(replay: Replay) -> list[Block]:
    outcome = replay.policies[replay.recommended]
    record = track_record(outcome._checked)
    if record is None:
        return []
    chart = errors_chart(outcome._checked, replay._metric.label)
    return [Picture(chart, f"The estimate under {replay.recommended}", record.sentence)]


def replay_page(replay: Replay, *, name: str, now: datetime | None = None) -> str:
    header, *rows = replay._table()
    recommended = list(replay.policies).index(replay.recommended)
    decisions = [
        TextTable(
            ("Decision", "Why"),
            [
                (f"{KINDS[action.kind].title.capitalize()}\nwindow {w}", action.finding)
                for w, taken in outcome.actions.items()
                for action in taken
            ],
            folded=policy,
        )
        for policy, outcome in replay.policies.items()
    ]
    gain = "Higher is better. The lines are 95% intervals."
    sections = [
        Section("Findings", finding_notes(replay.findings)),
        Section(
            "Score against cost",
            [
                _POLICIES,
                TextTable(header, rows, [] if replay._too_short else [recommended]),
                Picture(score_against_cost(replay), "Gain by retrains", gain),
            ],
        ),
        Section("For the project file", [] if replay._too_short else [Snippet(replay.settings)]),
        Section("Over time", [Picture(over_time(replay), "The serving model's score, and each decision")]),
        Section("Before the labels came", _estimates(replay)),
        Section("Every decision", decisions),
    ]
    facts = {
        "Recommended": "no change" if replay._too_short else replay.recommended,
        "Windows replayed": f"{replay.windows:,}",
        "Rows for the first model": f"{replay.history_rows:,}",
        "Label delay in windows": str(replay.label_delay),
    }
    return page(f"Retraining replay for {name}", _verdict(replay), sections, now=now, facts=facts)


def _verdict(replay: Replay) -> Headline:
    lead, evidence = replay._advice_and_evidence
    if replay._too_short:
        return Headline(lead, "Leave the project file as it is.", "warning", evidence)
    step = "Copy the lines under “For the project file” in place of its `[retrain]` section."
    is_sure = replay.conclusive and not replay._gain_may_be_chance
    return Headline(lead, step, "good" if is_sure else "plain", evidence)
