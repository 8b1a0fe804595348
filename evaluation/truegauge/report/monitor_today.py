"""The parts of the monitoring page that speak of today: why the score fell, and the open windows."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from truegauge.monitoring.history import History
from truegauge.monitoring.records import Diagnosis, OpenWindow
from truegauge.monitoring.track_record import Checked, checked, track_record
from truegauge.report import style
from truegauge.report.page import Block, Note, Picture, Table
from truegauge.result import number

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
    height = style.rows_height(max(len(found.changes), len(found.shares), 4)) + 0.3
    if found.shares:
        caption = "Explanations can overlap, so the shares need not add up."
        blocks.append(Picture(shares_chart(found, height), "How much each explains", caption))
    if found.changes:
        blocks.append(Picture(changes_chart(found, height), "Before the drop, and since"))
    return blocks


def open_windows(history: History) -> list[Block]:
    """And how the estimate has fared, which outlasts them."""
    blocks: list[Block] = []
    windows, label = history.outlook.windows, history.metric.label
    if windows:
        header = ["Window", "Rows", "Labelled", "Moved most", "Predicted", f"Estimated {label}\nnot measured"]
        blocks.append(Table(header, [_row(window) for window in windows[-_MOST_ROWS:][::-1]]))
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
        moved = "nothing" if top is None else f"{style.short(top.column)}\n{top.size:.0%} of rows"
    return [
        f"{window.number}\n{began}",
        f"{window.rows:,}" + ("" if window.complete else "\nstill filling"),
        f"{window.coverage:.0%}",
        moved,
        "\n".join(window.predictions.in_words()),
        f"≈ {number(estimate.value)}\n{estimate.band}" if estimate else f"none\n{window.withheld}",
    ]


def shares_chart(found: Diagnosis, height: float) -> Figure:
    drawing, axes = style.figure(width=style.HALF, height=height)
    colours = [style.RED if name == found.named else style.GREY for name in found.shares]
    axes.barh(range(len(found.shares)), list(found.shares.values()), color=colours, height=0.6)
    style.name_rows(axes, list(found.shares))
    axes.set(xlabel="share of the drop", xlim=(0, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return drawing


def changes_chart(found: Diagnosis, height: float) -> Figure:
    drawing, axes = style.figure(width=style.HALF, height=height)
    rows = np.arange(len(found.changes))
    before, after = np.array([(each.before, each.after) for each in found.changes], dtype=float).T
    axes.hlines(rows, before, after, color=style.GREY, lw=1)
    axes.scatter(before, rows, 46, style.GREY, label="before", zorder=3)
    axes.scatter(after, rows, 30, style.RED, marker="D", label="since", zorder=3)
    style.name_rows(axes, [each.label for each in found.changes])
    axes.set_xlabel(style.short(found.measure, 44))
    if found.measure.startswith("share"):
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    style.legend(axes, ncols=2, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    return drawing


def errors_chart(past: Sequence[Checked], label: str) -> Figure:
    drawing, axes = style.figure(height=2.4)
    at = [each.window for each in past]
    figures = [(each.real, each.estimate.value, each.estimate.low, each.estimate.high) for each in past]
    real, value, low, high = np.array(figures).T
    axes.vlines(at, low, high, color=style.ORANGE, alpha=0.45, lw=2, label="its 95% band")
    axes.plot(at, value, "o", color=style.ORANGE, mfc="white", ms=5, label="the estimate, as first made")
    axes.plot(at, real, ".", color=style.BLUE, ms=7, label="measured later")
    axes.set(xlabel="window", ylabel=style.short(label))
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    style.legend(axes, ncols=3, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
    return drawing
