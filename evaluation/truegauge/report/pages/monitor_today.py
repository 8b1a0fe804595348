"""The parts of the monitoring page that speak of today: why the score fell, and the open windows."""

from collections.abc import Sequence

import numpy as np

from truegauge.monitoring.estimates.track_record import Checked, checked, track_record
from truegauge.monitoring.records import Diagnosis, OpenWindow
from truegauge.monitoring.windows.history import History
from truegauge.report.charts.layers import (
    BLUE,
    GREY,
    ORANGE,
    RED,
    Axis,
    Chart,
    Dots,
    Hint,
    Layer,
    Row,
    Strokes,
    shares,
    short,
    some,
)
from truegauge.report.page import Block, Note, Picture, TextTable
from truegauge.wording import number, percent

_MOST_ROWS = 12


def cause(found: Diagnosis | None, *, standing: bool) -> list[Block]:
    if found is None:
        return []
    when = (
        f"Windows {found.since} to {found.through}"
        if found.through > found.since
        else f"Window {found.since}"
    )
    title = when if standing else f"{when}; that alarm has ended"
    next_step = found.next_step if standing else ""
    blocks: list[Block] = [Note(title, found.finding, next_step, "bad" if standing else "plain")]
    if found.shares:
        caption = "Explanations can overlap, so the shares need not add up."
        blocks.append(Picture(shares_chart(found), "How much each explains", caption, half=True))
    if found.changes:
        blocks.append(Picture(changes_chart(found), "Before the drop, and since", half=True))
    return blocks


def open_windows(history: History) -> list[Block]:
    """And how the estimate has fared, which outlasts them."""
    blocks: list[Block] = []
    windows, label = history.outlook.windows, history.metric.label
    if windows:
        header = ["Window", "Rows", "Labelled", "Moved most", "Predicted", f"Estimated {label}\nnot measured"]
        blocks.append(TextTable(header, [_row(window) for window in windows[-_MOST_ROWS:][::-1]]))
    if len(windows) > _MOST_ROWS:
        blocks.append(f"These are the latest {_MOST_ROWS} of {len(windows):,} open windows.")
    estimated = any(window.estimate for window in windows)
    if estimated:
        blocks.append(
            "An estimate starts from the latest labelled windows, and moves as far as the new rows look "
            "easier or harder. It cannot see a change that shows only in the labels, and it raises no alarm."
        )
    past = checked(history.windows, history.metric.name, history.excluded)
    if record := track_record(past):
        blocks.append(
            Picture(errors_chart(past, label), "How far off the estimate has been", record.sentence)
        )
    elif estimated:
        blocks.append(
            "No estimated window has its labels yet, so it is not known how far off the estimate is."
        )
    return blocks


def _row(window: OpenWindow) -> list[str]:
    began = "" if window.first_time is None else f"from {window.first_time:%Y-%m-%d %H:%M}"
    moved, estimate = "undefined\nno rows to compare with", window.estimate
    if window.drift is not None:
        top = window.drift.most_moved
        moved = "nothing" if top is None else f"{short(top.column)}\n{top.size:.0%} of rows"
    return [
        f"{window.number}\n{began}",
        f"{window.rows:,}" + ("" if window.complete else "\nstill filling"),
        f"{window.coverage:.0%}",
        moved,
        "\n".join(window.predictions.in_words()),
        f"≈ {number(estimate.value)}\n{estimate.band}" if estimate else f"none\n{window.withheld}",
    ]


def shares_chart(found: Diagnosis) -> Chart:
    rows = [
        Row(name, share, colour=RED if name == found.named else GREY) for name, share in found.shares.items()
    ]
    return shares(rows, Axis("Share of the drop", "percent", (0, 1)))


def changes_chart(found: Diagnosis) -> Chart:
    names, rows = [each.label for each in found.changes], np.arange(len(found.changes))
    before, after = np.array([(each.before, each.after) for each in found.changes], dtype=float).T
    marks: list[Layer] = [
        Strokes((before, after), (rows, rows), GREY, width=1),
        Dots(before, rows, GREY, "before", size=11),
        Dots(after, rows, RED, "since", "diamond", size=8),
    ]
    of_shares = found.measure.startswith("share")
    written = percent if of_shares else number
    hints = [
        Hint(f"{name}\n{written(before[at])} before, {written(after[at])} since", y=at)
        for at, name in enumerate(names)
    ]
    return Chart(Axis(found.measure, "percent" if of_shares else "number"), Axis(rows=names), marks, hints)


def errors_chart(past: Sequence[Checked], label: str) -> Chart:
    at = [each.window for each in past]
    figures = [(each.real, each.estimate.value, each.estimate.low, each.estimate.high) for each in past]
    real, value, low, high = np.array(figures).T
    marks: list[Layer] = [
        Strokes((at, at), (low, high), ORANGE, "estimate's 95% band", opacity=0.45),
        Dots(at, value, ORANGE, "estimate, as first made", size=7, hollow=True),
        Dots(at, real, BLUE, "measured later", size=6),
    ]
    hints = [
        Hint(f"Window {at[each]}\nestimated {number(value[each])}, measured {number(real[each])}", at[each])
        for each in some(len(past))
    ]
    return Chart(Axis("Window", "whole"), Axis(short(label)), marks, hints, height=170)
