"""The part of the monitoring page that compares the versions of a model served elsewhere."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from truegauge.monitoring.history import History, series
from truegauge.monitoring.records import Segment
from truegauge.report import style
from truegauge.report.page import Block, Picture, Table
from truegauge.result import number


def by_version(history: History) -> list[Block]:
    versions: dict[str, dict[int, Segment]] = {}
    for window in history.windows:
        for each in window.segments:
            if each.column == history.version_column and each.score.value is not None:
                versions.setdefault(each.value, {})[window.number] = each
    if not versions:
        return []
    drawing, axes = style.figure(height=3.2)
    rows = []
    for name, windows in list(versions.items())[-len(style.COLOURS) :]:
        numbers, sizes = list(windows), [each.labelled for each in windows.values()]
        values, variances = series([each.score for each in windows.values()])
        reach = 1.96 * np.sqrt(variances)
        [line] = axes.plot(numbers, values, marker="o", markersize=3, linewidth=1.4)
        line.set_label(f" {style.short(name)}")  # a label that began with _ would be hidden
        axes.vlines(numbers, values - reach, values + reach, color=line.get_color(), alpha=0.35)
        mean = float(np.average(values, weights=sizes))
        rows.append((name, f"{numbers[0]} to {numbers[-1]}", f"{sum(sizes):,}", number(mean)))
    label = history.metric.label
    axes.set(xlabel="Window", ylabel=style.short(label))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.legend(axes, loc="lower left", bbox_to_anchor=(0, 1), ncols=4)
    return [
        Picture(
            drawing, f"{label} of each model version", "On the rows that each served, with 95% intervals."
        ),
        Table(("Version", "Windows", "Labelled rows", f"Mean {label}"), rows),
    ]
