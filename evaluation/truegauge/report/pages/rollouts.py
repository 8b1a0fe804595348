"""The part of the monitoring page that compares the versions of a model served elsewhere."""

import numpy as np

from truegauge.arrays import Z_95
from truegauge.monitoring.records import Segment, series
from truegauge.monitoring.windows.history import History
from truegauge.report.charts.layers import COLOURS, Axis, Chart, Hint, Layer, Line, Strokes, short, some
from truegauge.report.charts.monitor_charts import window_axis
from truegauge.report.page import Block, Picture, TextTable
from truegauge.wording import number


def by_version(history: History) -> list[Block]:
    versions: dict[str, dict[int, Segment]] = {}
    for window in history.windows:
        for each in window.segments:
            if each.column == history.version_column and each.score.value is not None:
                versions.setdefault(each.value, {})[window.number] = each
    if not versions:
        return []
    marks: list[Layer] = []
    rows, hints = [], []
    for (name, windows), colour in zip(list(versions.items())[-len(COLOURS) :], COLOURS, strict=False):
        numbers, sizes = list(windows), [each.labelled for each in windows.values()]
        values, variances = series([each.score for each in windows.values()])
        reach = Z_95 * np.sqrt(variances)
        marks.append(Strokes((numbers, numbers), (values - reach, values + reach), colour, opacity=0.35))
        marks.append(Line(numbers, values, colour, short(name), dotted_points=True))
        for at in some(len(numbers)):
            hints.append(Hint(f"{name}, window {numbers[at]}\n{number(values[at])}", numbers[at], values[at]))
        mean = float(np.average(values, weights=sizes))
        rows.append((name, f"{numbers[0]} to {numbers[-1]}", f"{sum(sizes):,}", number(mean)))
    label = history.metric.label
    chart = Chart(window_axis(history.windows), Axis(short(label)), marks, hints)
    return [
        Picture(chart, f"{label} of each model version", "On the rows that each served, with 95% intervals."),
        TextTable(("Version", "Windows", "Labelled rows", f"Mean {label}"), rows),
    ]
